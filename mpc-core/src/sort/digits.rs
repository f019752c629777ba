//! Expands a sort's keys to one-hot digits, once, so that each of their many comparisons sends two bits for a digit.

use std::sync::Arc;

use orq_cost::{Cost, DIGIT_BITS};

use super::one_hot::{charge_one_hot, one_hot};
use super::planes::Planes;
use crate::blocks::{Blocked, SharedRows, Space, borrowed, read_each, refs};
use crate::error::Result;
use crate::protocol::Protocol;
use crate::share::{LIMB_DIGITS, RowMajorBits};
use crate::simulation::{AndLayers, CostSimulation, TRANSPOSE_NS, need_scratch};

/// The time for one limb of one pair: reading and moving its rows, and the cross terms of its digits.
const LIMB_NS: f64 = 3.0;

/// Counts the limbs of an expanded key.
pub(super) fn limbs_for(key_bits: usize) -> usize {
    key_bits.div_ceil(DIGIT_BITS * LIMB_DIGITS)
}

/// Returns the limbs of the expanded key, lowest first.
pub(super) fn expand(
    protocol: &mut dyn Protocol,
    space: &Space,
    key: Planes<'static>,
) -> Result<Vec<SharedRows<'static, RowMajorBits>>> {
    let row_bytes = 24 * limbs_for(key.len()) * protocol.layout().components();
    let chunks = space.chunks(key[0].row_count(), row_bytes);
    let chunks = space.on_lanes(protocol, chunks, |protocol, rows| {
        let mut planes = one_hot(protocol, &refs(&read_each(&borrowed(&key), rows)?), DIGIT_BITS)?.into_iter();
        let mut limbs = Vec::new();
        while planes.len() > 0 {
            let of_limb = Vec::from_iter(planes.by_ref().take(u64::BITS as usize));
            limbs.push(space.keep(RowMajorBits::new(&Vec::from_iter(&of_limb)))?);
        }
        Ok(limbs)
    })?;
    Ok(Blocked::join_each(chunks).into_iter().map(|limb| Arc::new(limb) as SharedRows<RowMajorBits>).collect())
}

pub(super) fn charge_expansion(model: &dyn CostSimulation, rows: usize, bits: usize, cost: &mut Cost) {
    charge_one_hot(model, rows, bits, DIGIT_BITS, cost);
    cost.work += (rows * limbs_for(bits) * model.components()) as f64 * TRANSPOSE_NS;
}

/// Charges the comparison of `pairs` pairs, out of `rows` keys of `bits` bits.
pub(super) fn charge(
    model: &dyn CostSimulation,
    rows: usize,
    bits: usize,
    pairs: usize,
    shallow: bool,
    cost: &mut Cost,
) {
    let limbs = limbs_for(bits);
    let mut spans = bits.div_ceil(DIGIT_BITS);
    cost.work += pairs as f64 * (limbs as f64 * LIMB_NS + TRANSPOSE_NS);
    need_scratch(cost, (3 * spans * pairs.div_ceil(8) + (limbs * 8 * model.components() + 12) * rows) as u64);
    if !shallow && spans > 1 {
        model.charge_and_layers(pairs, AndLayers { times: spans - 1, ..AndLayers::once(2) }, cost);
    }
    while shallow && spans > 1 {
        model.charge_and_layers(pairs, AndLayers::once(spans / 2 * 3 - 1), cost);
        spans = spans.div_ceil(2);
    }
    model.charge_and_layers(pairs, AndLayers::once(1), cost);
}
