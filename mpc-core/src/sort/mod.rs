//! Sorting, against the protocol interface alone. A sort gives a secret permutation and carries no payload.

mod compare;
mod effort;
mod network;
mod order;
mod partition;
mod quick;
mod radix;

use orq_cost::{Cost, Keep, Operation, Route, SortAlgorithm, SortShape, Ties, bits_for};

pub use order::{compose, permutation_after_shuffle, permutation_from_sources};

use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::protocol::Protocol;
use crate::share::{Bits, Layout, Numbers};
use crate::simulation::{CostSimulation, random_access_ns};

/// The widest digit of a radix sort, whose work and memory double with each bit.
const MAX_DIGIT: u32 = 16;

/// The permutation whose [`Route::Forward`] puts the rows in ascending order of `key`, given from its lowest plane up.
///
/// The rows past `shape.limit` are in no particular order.
pub fn sort(protocol: &mut dyn Protocol, shape: &SortShape, key: &[&Bits]) -> Result<Permutation> {
    if key.len() != shape.key_bits || key.iter().any(|plane| plane.rows() != shape.rows) {
        return Err(Error::Misuse("the key does not have the sort's shape"));
    }
    match (is_trivial(shape), shape.ties, shape.algorithm) {
        (true, Ties::Stable, _) => Ok(protocol.identity(shape.rows)),
        (true, Ties::Random, _) => Ok(protocol.shuffle(shape.rows)),
        (_, _, SortAlgorithm::Quick { shallow }) => quick::sort(protocol, shape, shallow, key),
        (_, _, SortAlgorithm::Radix { digit }) => radix::sort(protocol, shape, digit_bits(digit), key),
        (_, _, SortAlgorithm::Network { shallow }) => network::sort(protocol, shape, shallow, key),
        (_, _, SortAlgorithm::Merge { shallow }) => network::merge(protocol, shape, shallow, key),
    }
}

pub(crate) fn charge(model: &dyn CostSimulation, shape: &SortShape, tally: &mut Cost) {
    match (is_trivial(shape), shape.ties, shape.algorithm) {
        (true, Ties::Stable, _) => tally.work += (shape.rows * model.components()) as f64,
        (true, Ties::Random, _) => charge_shuffle(model, shape.rows, tally),
        (_, _, SortAlgorithm::Quick { shallow }) => quick::charge(model, shape, shallow, tally),
        (_, _, SortAlgorithm::Radix { digit }) => radix::charge(model, shape, digit_bits(digit), tally),
        (_, _, SortAlgorithm::Network { shallow }) => network::charge(model, shape, shallow, tally),
        (_, _, SortAlgorithm::Merge { shallow }) => network::charge_merge(model, shape, shallow, tally),
    }
}

fn is_trivial(shape: &SortShape) -> bool {
    shape.rows <= 1 || shape.key_bits == 0 || shape.limit == 0
}

fn digit_bits(digit: u32) -> usize {
    digit.clamp(1, MAX_DIGIT) as usize
}

/// The planes of 0, 1, 2, ..., for at least two rows.
fn row_number_planes(layout: Layout, rows: usize) -> Vec<Bits> {
    let planes = Numbers::row_numbers(Layout::WHOLE, rows, bits_for(rows)).to_planes(0, 1, 0);
    planes.iter().map(|plane| Bits::public(layout, rows, plane.component(0))).collect()
}

fn move_planes<'a>(
    protocol: &mut dyn Protocol,
    by: &Permutation,
    route: Route,
    planes: impl IntoIterator<Item = &'a Bits>,
) -> Result<Vec<Bits>> {
    Ok(protocol.permute(by, route, Keep::all(by.rows()), &Vec::from_iter(planes), &[])?.0)
}

fn charge_move(model: &dyn CostSimulation, rows: usize, route: Route, planes: usize, widths: &[u32], tally: &mut Cost) {
    model.charge(
        &Operation::ApplyPermutation { rows, route, keep: Keep::all(rows), planes, widths: widths.to_vec() },
        tally,
    );
}

fn charge_shuffle(model: &dyn CostSimulation, rows: usize, tally: &mut Cost) {
    tally.work += (rows * model.components()) as f64 * (4.0 + random_access_ns(4 * rows));
}
