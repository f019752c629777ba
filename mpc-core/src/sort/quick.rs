//! Shuffle, then quicksort on opened comparisons.
//!
//! After Hamada, Kikuchi, Ikarashi, Chida and Takahashi, "Practically Efficient Multi-party Sorting Protocols from
//! Comparison Sort Algorithms" (ICISC 2012). A secret index makes the keys distinct before the shuffle, so that the
//! opened comparisons are those of a uniform permutation. Deviations: pivots are sampled, all segments advance
//! together, and the result is a permutation: the public order is folded into the shuffle.

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::compare::{self, Comparer, Pairs};
use super::effort::{self, Effort};
use super::partition::Partition;
use super::{charge_move, charge_shuffle, move_planes, row_number_planes};
use crate::bundle::Outline;
use crate::error::Result;
use crate::permutation::Permutation;
use crate::protocol::{Protocol, Reason, only};
use crate::share::{Bits, Records};
use crate::simulation::{CostSimulation, need};

/// For listing one pair and placing its row.
const PAIR_NS: f64 = 4.0;

pub(super) fn sort(
    protocol: &mut dyn Protocol,
    shape: &SortShape,
    shallow: bool,
    key: &[&Bits],
) -> Result<Permutation> {
    let mut index = row_number_planes(protocol.layout(), shape.rows);
    if shape.ties == Ties::Random {
        let ties = protocol.shuffle(shape.rows);
        index = move_planes(protocol, &ties, Route::Forward, &index)?;
    }
    let mut shuffle = protocol.shuffle(shape.rows);
    let mut keys =
        Records::split(&move_planes(protocol, &shuffle, Route::Forward, index.iter().chain(key.iter().copied()))?);
    drop(index);

    let mut partition = Partition::new(shape.rows, shape.limit);
    let mut pairs = Pairs::default();
    let mut comparer = Comparer::new(shallow);
    protocol.reserve(conjunctions(shape, shallow) * effort::bound(shape.rows, shape.limit).div_ceil(8))?;
    while partition.ask(&mut pairs) {
        let less = comparer.less(protocol, &keys, &pairs)?;
        // The keys move with their rows, so that the next level reads them in order.
        partition.learn(&only(protocol.open(Reason::ShuffledComparison, &[&less], &[])?.planes)?.1, |swaps| {
            for limb in keys.iter_mut() {
                limb.swap(swaps);
            }
            shuffle.then_swap(swaps);
        });
    }
    protocol.reserve(0)?;
    Ok(shuffle)
}

/// The single ANDs of one comparison.
fn conjunctions(shape: &SortShape, shallow: bool) -> usize {
    let layers = compare::layers(shape.key_bits + bits_for(shape.rows) as usize, shallow);
    layers.iter().map(|layers| layers.terms * layers.times).sum()
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, tally: &mut Cost) {
    let rows = shape.rows;
    let width = bits_for(shape.rows) as usize;
    let bits = shape.key_bits + width;
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, tally);
        charge_move(model, rows, Route::Forward, width, &[], tally);
    }
    charge_shuffle(model, rows, tally);
    charge_move(model, rows, Route::Forward, bits, &[], tally);

    let Effort { comparisons, levels } = effort::mean(rows, shape.limit);
    // One level splits all rows. If few rows are wanted, the others are far smaller.
    let first = if levels > 1.0 { rows } else { comparisons as usize };
    let pairs = ((comparisons - first as f64) / (levels - 1.0).max(1.0)).round() as usize;
    let mean = first.div_ceil(8) + (pairs.div_ceil(8) as f64 * (levels - 1.0)) as usize;
    let each = conjunctions(shape, shallow);
    let bound = effort::bound(rows, shape.limit).div_ceil(8);
    let reserved = model.reserve(each * mean, each * bound, tally);
    let model = reserved.as_deref().unwrap_or(model);
    let charge_level = |pairs, tally: &mut Cost| {
        compare::charge(model, rows, bits, pairs, shallow, tally);
        model.open(&Outline::planes(1, pairs), tally);
        tally.work += pairs as f64 * PAIR_NS;
    };
    charge_level(first, tally);
    // The mean number of further levels is not whole.
    let mut level = Cost::new(model.senders());
    charge_level(pairs, &mut level);
    need(tally, level.scratch);
    let further = |count: u64| (count as f64 * (levels - 1.0)).round() as u64;
    for (bytes, &more) in tally.bytes.iter_mut().zip(&level.bytes) {
        *bytes += further(more);
    }
    for clock in tally.clocks[..model.parties()].iter_mut() {
        *clock += further(level.rounds());
    }
    tally.and_gates += further(level.and_gates);
    tally.work += level.work * (levels - 1.0);
}
