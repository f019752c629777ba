//! Shuffle-then-sort: a secret shuffle, and then quicksort on opened comparisons.
//!
//! After Hamada, Kikuchi, Ikarashi, Chida and Takahashi, "Practically Efficient Multi-party Sorting Protocols from
//! Comparison Sort Algorithms" (ICISC 2012). A secret index makes the keys distinct before the shuffle, so that the
//! opened comparisons are those of a uniform permutation. Deviations: pivots are sampled, all segments advance
//! together, and the result is a permutation: the public order is folded into the shuffle. Rows that do not fit a
//! lane's memory are first divided into `buckets` that do.

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::buckets::{Bucket, BucketSort};
use super::compare::{self, Comparator};
use super::digits;
use super::planes::{charge_permutation, charge_shuffle, limbs, permute_planes, row_number_planes};
use super::quick_estimate::{self, QuicksortWork};
use crate::blocks::{Rows, Space, borrowed};
use crate::bundle::BundleShape;
use crate::error::Result;
use crate::factor::Factor;
use crate::permutation::Permutation;
use crate::permute::shuffle_in;
use crate::protocol::Protocol;
use crate::share::Bits;
use crate::simulation::{CostSimulation, need_scratch};

/// The time for listing one pair and placing its row.
const PAIR_NS: f64 = 4.0;

pub(super) fn sort(
    protocol: &mut dyn Protocol,
    space: &Space,
    shape: &SortShape,
    comparator: Comparator,
    key: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    let mut index = row_number_planes(protocol.layout(), shape.rows);
    if shape.ties == Ties::Random {
        let ties = shuffle_in(protocol, space, shape.rows)?;
        index = permute_planes(protocol, space, &ties, Route::Forward, &borrowed(&index))?;
    }
    let mut shuffle = shuffle_in(protocol, space, shape.rows)?;
    // The index forms the lowest bits of the key.
    let shuffled = permute_planes(protocol, space, &shuffle, Route::Forward, &[&borrowed(&index), key].concat())?;
    drop(index);
    let sorter = BucketSort::new(shuffled.len(), protocol.layout(), comparator);
    let keys = if comparator.by_digits { digits::expand(protocol, space, shuffled)? } else { limbs(shuffled) };
    // The last factor moves with the rows, which folds their order into it.
    let sources = shuffle.last_factor().take().map(Factor::into_sources).transpose()?;
    let all = Bucket { keys, sources, sorted: 1, wanted: shape.limit };

    // What is reserved serves one lane alone.
    let has_lanes = protocol.forks_freely() || space.workspace.is_spread;
    let bucket_space = if has_lanes { space.clone() } else { space.with_lanes(1) };
    let most_comparisons = quick_estimate::bound(shape.rows, shape.limit);
    protocol.reserve(ands_per_comparison(shape, comparator.shallow) * most_comparisons.div_ceil(8))?;
    let sources = sorter.sort(protocol, &bucket_space, all)?;
    protocol.reserve(0)?;
    *shuffle.last_factor() = sources.map(|sources| Factor::new(space, sources)).transpose()?;
    Ok(shuffle)
}

/// Counts the single ANDs of one comparison.
fn ands_per_comparison(shape: &SortShape, shallow: bool) -> usize {
    let layers = compare::layers(shape.key_bits + bits_for(shape.rows) as usize, shallow);
    layers.iter().map(|layers| layers.terms * layers.times).sum()
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, comparator: Comparator, cost: &mut Cost) {
    let Comparator { shallow, by_digits } = comparator;
    let rows = shape.rows;
    let width = bits_for(shape.rows) as usize;
    let bits = shape.key_bits + width;
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, cost);
        charge_permutation(model, rows, Route::Forward, width, &[], cost);
    }
    charge_shuffle(model, rows, cost);
    charge_permutation(model, rows, Route::Forward, bits, &[], cost);
    if by_digits {
        digits::charge_expansion(model, rows, bits, cost);
    }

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
        let charge_comparisons = if by_digits { digits::charge } else { compare::charge };
        charge_comparisons(model, rows, bits, pairs, shallow, cost);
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
