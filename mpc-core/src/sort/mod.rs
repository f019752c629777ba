//! Sorting, against the protocol interface alone. A sort gives a secret permutation and carries no payload.
//!
//! A sort opens only what a fresh secret shuffle has made independent of the keys: the comparisons of `quick`, and the
//! permutations of `order`.

mod buckets;
mod compare;
mod digits;
mod network;
mod one_hot;
mod order;
mod partition;
mod planes;
mod quick;
mod quick_estimate;
mod radix;

use orq_cost::{Cost, SortAlgorithm, SortShape, Ties};

use compare::Comparator;
pub use order::{compose, permutation_after_shuffle, permutation_from_destinations, permutation_from_sources};
use planes::charge_shuffle;

use crate::blocks::{Rows, Space};
use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::permute::{identity_in, shuffle_in};
use crate::protocol::Protocol;
use crate::share::Bits;
use crate::simulation::CostSimulation;

/// The widest digit of a radix sort, whose work and memory double with each bit.
const MAX_DIGIT: u32 = 16;

/// Returns the permutation whose [`Forward`](orq_cost::Route::Forward) route puts the rows in ascending order of `key`,
/// which is given from its lowest plane up.
///
/// The rows past `shape.limit` are in no particular order.
pub fn sort(protocol: &mut dyn Protocol, shape: &SortShape, key: &[&Bits]) -> Result<Permutation> {
    let key = Vec::from_iter(key.iter().map(|&plane| plane as &dyn Rows<Bits>));
    sort_in(protocol, &Space::UNLIMITED, shape, &key)
}

/// Does what [`sort`] does, within a space.
pub fn sort_in(
    protocol: &mut dyn Protocol,
    space: &Space,
    shape: &SortShape,
    key: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    if key.len() != shape.key_bits || key.iter().any(|plane| plane.row_count() != shape.rows) {
        return Err(Error::Misuse("the key does not have the sort's shape"));
    }
    if is_trivial(shape) {
        return match shape.ties {
            Ties::Stable => identity_in(protocol, space, shape.rows),
            Ties::Random => shuffle_in(protocol, space, shape.rows),
        };
    }
    if space.workspace.is_spread && space.workspace.permutes_whole(shape.rows) {
        return space.on_one_lane(protocol, |protocol, lane| sort_in(protocol, lane, shape, key));
    }
    match shape.algorithm {
        SortAlgorithm::Quick { shallow } => quick::sort(protocol, space, shape, Comparator::of_bits(shallow), key),
        SortAlgorithm::Digits { shallow } => quick::sort(protocol, space, shape, Comparator::of_digits(shallow), key),
        SortAlgorithm::Sources => order::from_sources(protocol, space, key),
        SortAlgorithm::Destinations => Err(Error::Misuse("destinations are numbers, and no planes")),
        SortAlgorithm::Radix { digit } => radix::sort(protocol, space, shape, digit_bits(digit), key),
        SortAlgorithm::Network { shallow } => network::sort(protocol, space, shape, shallow, key),
        SortAlgorithm::Merge { shallow } => network::merge(protocol, space, shape, shallow, key),
    }
}

/// Charges [`sort`].
pub(crate) fn charge(model: &dyn CostSimulation, shape: &SortShape, cost: &mut Cost) {
    if is_trivial(shape) {
        match shape.ties {
            Ties::Stable => cost.work += (shape.rows * model.components()) as f64,
            Ties::Random => charge_shuffle(model, shape.rows, cost),
        }
        return;
    }
    match shape.algorithm {
        SortAlgorithm::Quick { shallow } => quick::charge(model, shape, Comparator::of_bits(shallow), cost),
        SortAlgorithm::Digits { shallow } => quick::charge(model, shape, Comparator::of_digits(shallow), cost),
        SortAlgorithm::Sources => order::charge_from_sources(model, shape.rows, cost),
        SortAlgorithm::Destinations => order::charge_route(model, shape.rows, 0, cost),
        SortAlgorithm::Radix { digit } => radix::charge(model, shape, digit_bits(digit), cost),
        SortAlgorithm::Network { shallow } => network::charge(model, shape, shallow, cost),
        SortAlgorithm::Merge { shallow } => network::charge_merge(model, shape, shallow, cost),
    }
}

fn is_trivial(shape: &SortShape) -> bool {
    shape.rows <= 1 || shape.key_bits == 0 || shape.limit == 0
}

fn digit_bits(digit: u32) -> usize {
    digit.clamp(1, MAX_DIGIT) as usize
}
