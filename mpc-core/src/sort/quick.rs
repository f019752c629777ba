//! Shuffle-then-sort: a secret shuffle, and then quicksort on opened comparisons.
//!
//! After Hamada, Kikuchi, Ikarashi, Chida and Takahashi, "Practically Efficient Multi-party Sorting Protocols from
//! Comparison Sort Algorithms" (ICISC 2012). A secret index makes the keys distinct before the shuffle, so that the
//! opened comparisons are those of a uniform permutation. Deviations: pivots are sampled, all segments advance
//! together, and the result is a permutation: the public order is folded into the shuffle.

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::compare::{self, Comparer, Pairs};
use super::partition::Partition;
use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes};
use super::quick_estimate::{self, QuicksortWork};
use crate::bundle::BundleShape;
use crate::error::Result;
use crate::opening::Reason;
use crate::permutation::Permutation;
use crate::protocol::{Protocol, single};
use crate::share::{Bits, RowMajorBits};
use crate::simulation::{CostSimulation, need_scratch};

/// The time for listing one pair and placing its row.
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
        index = permute_planes(protocol, &ties, Route::Forward, &index)?;
    }
    let mut shuffle = protocol.shuffle(shape.rows);
    // The index forms the lowest bits of the key.
    let shuffled = permute_planes(protocol, &shuffle, Route::Forward, index.iter().chain(key.iter().copied()))?;
    let mut keys = RowMajorBits::split(&shuffled);
    drop(shuffled);
    drop(index);

    let mut partition = Partition::new(shape.rows, shape.limit);
    let mut pairs = Pairs::default();
    let mut comparer = Comparer::new(shallow);
    protocol
        .reserve(ands_per_comparison(shape, shallow) * quick_estimate::bound(shape.rows, shape.limit).div_ceil(8))?;
    while partition.next_level(&mut pairs) {
        let less = comparer.less(protocol, &keys, &pairs)?;
        let opened = protocol.open(Reason::ShuffledComparison, &[&less], &[])?;
        let (_, answers) = single(opened.planes)?;
        // The keys move with their rows, so that the next level reads them in order.
        partition.apply_answers(&answers, |swaps| {
            for limb in &mut keys {
                limb.swap(swaps);
            }
            shuffle.then_swap(swaps);
        });
    }
    protocol.reserve(0)?;
    Ok(shuffle)
}

/// Counts the single ANDs of one comparison.
fn ands_per_comparison(shape: &SortShape, shallow: bool) -> usize {
    let layers = compare::layers(shape.key_bits + bits_for(shape.rows) as usize, shallow);
    layers.iter().map(|layers| layers.terms * layers.times).sum()
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, cost: &mut Cost) {
    let rows = shape.rows;
    let width = bits_for(shape.rows) as usize;
    let bits = shape.key_bits + width;
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, cost);
        charge_permutation(model, rows, Route::Forward, width, &[], cost);
    }
    charge_shuffle(model, rows, cost);
    charge_permutation(model, rows, Route::Forward, bits, &[], cost);

    let QuicksortWork { comparisons, levels } = quick_estimate::mean(rows, shape.limit);
    // One level splits all rows. If few rows are wanted, the others are far smaller.
    let first = if levels > 1.0 { rows } else { comparisons as usize };
    let pairs = ((comparisons - first as f64) / (levels - 1.0).max(1.0)).round() as usize;
    let mean = first.div_ceil(8) + (pairs.div_ceil(8) as f64 * (levels - 1.0)) as usize;
    let each = ands_per_comparison(shape, shallow);
    let bound = quick_estimate::bound(rows, shape.limit).div_ceil(8);
    let reserved = model.charge_reserve(each * mean, each * bound, cost);
    let model = reserved.as_deref().unwrap_or(model);
    let charge_level = |pairs, cost: &mut Cost| {
        compare::charge(model, rows, bits, pairs, shallow, cost);
        model.charge_opening(&BundleShape::planes(1, pairs), cost);
        cost.work += pairs as f64 * PAIR_NS;
    };
    charge_level(first, cost);
    // The mean number of further levels is not whole.
    let mut level = Cost::new(model.senders());
    charge_level(pairs, &mut level);
    need_scratch(cost, level.scratch);
    let further = |count: u64| (count as f64 * (levels - 1.0)).round() as u64;
    for (bytes, &more) in cost.bytes.iter_mut().zip(&level.bytes) {
        *bytes += further(more);
    }
    for clock in &mut cost.clocks[..model.parties()] {
        *clock += further(level.rounds());
    }
    cost.and_gates += further(level.and_gates);
    cost.work += level.work * (levels - 1.0);
}
