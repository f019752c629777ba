//! From shared row numbers to a secret permutation.
//!
//! The numbers are opened under a fresh shuffle, where they are a uniform permutation, and that is folded into the
//! shuffle (Asharov et al., "Efficient Secure Three-Party Sorting", CCS 2022).

use orq_cost::{Cost, Keep, Route, bits_for};

use super::{charge_move, charge_shuffle, move_planes, row_number_planes};
use crate::bundle::Outline;
use crate::error::{Error, Result};
use crate::permutation::{Permutation, invert};
use crate::protocol::{Protocol, Reason, only};
use crate::share::{Bits, Layout, Numbers, Values};
use crate::simulation::{CostSimulation, random_access_ns};

/// The permutation that moves rows along `first` and then along `then`.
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
        sources = move_planes(protocol, by, Route::Forward, &sources)?;
    }
    permutation_from_sources(protocol, &sources)
}

/// The permutation that takes row `sources[i]` to position `i`, given just the planes that the row numbers need.
///
/// The numbers are opened in a random order, so they must be each row's once.
pub fn permutation_from_sources(protocol: &mut dyn Protocol, sources: &[Bits]) -> Result<Permutation> {
    let shuffle = protocol.shuffle(numbered_rows(sources)?);
    let shuffled = move_planes(protocol, &shuffle, Route::Backward, sources)?;
    Ok(shuffle.after_public(&open_order(protocol, &shuffled)?))
}

/// The permutation that moves rows along `shuffle`, and then takes row `sources[i]` of those to position `i`.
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
    Ok(shuffle.then_public(&open_order(protocol, sources)?))
}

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
    let planes = Vec::from_iter(opened.planes.iter().map(|(_, words)| Bits::public(Layout::WHOLE, rows, words)));
    let order = Values(Numbers::from_planes(&Vec::from_iter(&planes), 0..1, bits_for(rows))).positions();
    invert(&order)?;
    Ok(order)
}

pub(super) fn charge_from_sources(model: &dyn CostSimulation, rows: usize, tally: &mut Cost) {
    let width = bits_for(rows) as usize;
    charge_shuffle(model, rows, tally);
    charge_move(model, rows, Route::Backward, width, &[], tally);
    model.open(&Outline::planes(width, rows), tally);
    tally.work += rows as f64 * 3.0 * random_access_ns(4 * rows);
}

/// A move that takes each row to its destination: a fresh shuffle, then a public order.
pub(super) struct Routing {
    pub shuffle: Permutation,
    /// For each destination, the shuffled row that goes there.
    pub order: Vec<u32>,
    /// Shuffled, but not yet in that order.
    pub cargo: Vec<Bits>,
}

pub(super) fn route(protocol: &mut dyn Protocol, destinations: &Numbers, cargo: &[Bits]) -> Result<Routing> {
    let rows = destinations.rows();
    let shuffle = protocol.shuffle(rows);
    let (cargo, shuffled) =
        protocol.permute(&shuffle, Route::Forward, Keep::all(rows), &Vec::from_iter(cargo), &[destinations])?;
    let opened = protocol.open(Reason::ShuffledPermutation, &[], &[&only(shuffled)?])?;
    Ok(Routing { shuffle, order: invert(&only(opened.numbers)?.positions())?, cargo })
}

pub(super) fn charge_route(model: &dyn CostSimulation, rows: usize, cargo: usize, tally: &mut Cost) {
    let width = bits_for(rows);
    charge_shuffle(model, rows, tally);
    charge_move(model, rows, Route::Forward, cargo, &[width], tally);
    model.open(&Outline::shares(rows, 0, &[width]), tally);
    tally.work += rows as f64 * 3.0 * random_access_ns(4 * rows);
}
