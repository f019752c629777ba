//! Turns shared row numbers into a secret permutation.
//!
//! The numbers are opened under a fresh shuffle, where they are a uniform permutation, and that is folded into the
//! shuffle (Asharov et al., "Efficient Secure Three-Party Sorting", CCS 2022).

use orq_cost::{Cost, Keep, Route, bits_for};

use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes};
use crate::bundle::BundleShape;
use crate::error::{Error, Result};
use crate::opening::Reason;
use crate::permutation::Permutation;
use crate::protocol::{Protocol, single};
use crate::share::reorder::invert;
use crate::share::{Bits, Layout, Numbers, Values};
use crate::simulation::{CostSimulation, random_access_ns};

/// Returns the permutation that applies `first` and then `then`.
pub fn compose(protocol: &mut dyn Protocol, first: &Permutation, then: &Permutation) -> Result<Permutation> {
    let rows = first.rows();
    if rows != then.rows() {
        return Err(Error::Misuse("the permutations differ in rows"));
    }
    if rows <= 1 {
        return Ok(protocol.identity(rows));
    }
    let mut sources = row_number_planes(protocol.layout(), rows);
    for by in [first, then] {
        sources = permute_planes(protocol, by, Route::Forward, &sources)?;
    }
    permutation_from_sources(protocol, &sources)
}

/// Returns the permutation that takes row `sources[i]` to position `i`, given just the planes that row numbers need.
///
/// The numbers are opened in a random order, so they must be each row's once.
pub fn permutation_from_sources(protocol: &mut dyn Protocol, sources: &[Bits]) -> Result<Permutation> {
    let shuffle = protocol.shuffle(numbered_rows(sources)?);
    let shuffled = permute_planes(protocol, &shuffle, Route::Backward, sources)?;
    let order = open_order(protocol, &shuffled)?;
    Ok(shuffle.after_public(&order))
}

/// Returns the permutation that applies `shuffle`, and then takes row `sources[i]` of those to position `i`.
///
/// The numbers are opened as they are. So they must sort rows that this fresh shuffle has moved, with equal rows in a
/// random order.
pub fn permutation_after_shuffle(
    protocol: &mut dyn Protocol,
    shuffle: Permutation,
    sources: &[Bits],
) -> Result<Permutation> {
    if numbered_rows(sources)? != shuffle.rows() {
        return Err(Error::Misuse("the shuffle and the order differ in rows"));
    }
    let order = open_order(protocol, sources)?;
    Ok(shuffle.then_public(&order))
}

/// Counts the rows, and checks that there are just enough planes to number them.
fn numbered_rows(sources: &[Bits]) -> Result<usize> {
    let rows = sources.first().map_or(0, Bits::rows);
    if rows < 2 || sources.len() != bits_for(rows) as usize {
        return Err(Error::Misuse("the planes do not number two rows or more"));
    }
    Ok(rows)
}

/// Opens row numbers that a fresh shuffle hides, and checks that they are each row's once.
fn open_order(protocol: &mut dyn Protocol, shuffled: &[Bits]) -> Result<Vec<u32>> {
    let rows = numbered_rows(shuffled)?;
    let opened = protocol.open(Reason::ShuffledPermutation, &Vec::from_iter(shuffled), &[])?;
    let planes = Vec::from_iter(opened.planes.iter().map(|(_, words)| Bits::public(Layout::PLAIN, rows, words)));
    let order = Values(Numbers::from_planes(&Vec::from_iter(&planes), 0..1, bits_for(rows))).positions();
    invert(&order)?;
    Ok(order)
}

pub(super) fn charge_from_sources(model: &dyn CostSimulation, rows: usize, cost: &mut Cost) {
    let width = bits_for(rows) as usize;
    charge_shuffle(model, rows, cost);
    charge_permutation(model, rows, Route::Backward, width, &[], cost);
    model.charge_opening(&BundleShape::planes(width, rows), cost);
    cost.work += rows as f64 * 3.0 * random_access_ns(4 * rows);
}

/// A permutation that takes each row to its destination: a fresh shuffle, then a public order.
pub(super) struct Routing {
    pub shuffle: Permutation,
    /// The order gives, for each destination, the shuffled row that goes there.
    pub order: Vec<u32>,
    /// The payload is shuffled, but not yet in that order.
    pub payload: Vec<Bits>,
}

/// Shuffles the payload together with its destinations, and opens the shuffled destinations.
pub(super) fn route(protocol: &mut dyn Protocol, destinations: &Numbers, payload: &[Bits]) -> Result<Routing> {
    let rows = destinations.rows();
    let shuffle = protocol.shuffle(rows);
    let (payload, shuffled) =
        protocol.permute(&shuffle, Route::Forward, Keep::all(rows), &Vec::from_iter(payload), &[destinations])?;
    let opened = protocol.open(Reason::ShuffledPermutation, &[], &[&single(shuffled)?])?;
    let order = invert(&single(opened.numbers)?.positions())?;
    Ok(Routing { shuffle, order, payload })
}

pub(super) fn charge_route(model: &dyn CostSimulation, rows: usize, payload: usize, cost: &mut Cost) {
    let width = bits_for(rows);
    charge_shuffle(model, rows, cost);
    charge_permutation(model, rows, Route::Forward, payload, &[width], cost);
    model.charge_opening(&BundleShape::shares(rows, 0, &[width]), cost);
    cost.work += rows as f64 * 3.0 * random_access_ns(4 * rows);
}
