//! Turns shared row numbers into a secret permutation.
//!
//! The numbers are opened under a fresh shuffle, where they are a uniform permutation, and that is folded into the
//! shuffle (Asharov et al., "Efficient Secure Three-Party Sorting", CCS 2022).

use std::ops::Range;

use orq_cost::{Cost, Keep, Route, bits_for};

use super::planes::{Planes, charge_permutation, charge_shuffle, limbs, permute_planes, row_number_planes, shared};
use crate::blocks::{
    Blocked, Rows, SharedRows, Space, borrowed, computed, read_each, readers, refs, scatter_each, scatter_to_blocks,
};
use crate::bundle::BundleShape;
use crate::error::{Error, Result};
use crate::factor::Factor;
use crate::opening::Reason;
use crate::permutation::Permutation;
use crate::permute::{Payload, permute_in, shuffle_in};
use crate::protocol::{Protocol, single};
use crate::share::reorder::invert;
use crate::share::{Bits, Layout, Numbers, Values};
use crate::simulation::{CostSimulation, random_access_ns};

/// Opening a row's number takes about this much memory.
const OPENING_BYTES: usize = 40;

/// Returns the permutation that applies `first` and then `then`.
pub fn compose(protocol: &mut dyn Protocol, first: &Permutation, then: &Permutation) -> Result<Permutation> {
    let rows = first.rows();
    if rows != then.rows() {
        return Err(Error::Misuse("the permutations differ in rows"));
    }
    if rows <= 1 {
        return Ok(protocol.identity(rows));
    }
    let space = &Space::UNLIMITED;
    let mut sources = row_number_planes(protocol.layout(), rows);
    for by in [first, then] {
        sources = permute_planes(protocol, space, by, Route::Forward, &borrowed(&sources))?;
    }
    from_sources(protocol, space, &borrowed(&sources))
}

/// Returns the permutation that takes row `sources[i]` to position `i`, given just the planes that row numbers need.
///
/// The numbers are opened in a random order, so they must be each row's once.
pub fn permutation_from_sources(protocol: &mut dyn Protocol, sources: &[Bits]) -> Result<Permutation> {
    from_sources(protocol, &Space::UNLIMITED, &readers(sources))
}

/// Returns the permutation that takes each row to its destination, for at least two rows.
///
/// The numbers are opened in a random order, so they must be each position once.
pub fn permutation_from_destinations(
    protocol: &mut dyn Protocol,
    space: &Space,
    destinations: SharedRows<Numbers>,
) -> Result<Permutation> {
    route(protocol, space, destinations, &[])?.into_permutation(space)
}

pub(super) fn from_sources(
    protocol: &mut dyn Protocol,
    space: &Space,
    sources: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    let mut shuffle = shuffle_in(protocol, space, numbered_rows(sources)?)?;
    let shuffled = permute_planes(protocol, space, &shuffle, Route::Backward, sources)?;
    let order = open_order(protocol, space, &borrowed(&shuffled))?;
    if let Some(first) = shuffle.first_factor() {
        *first = order.then(space, first)?;
    }
    Ok(shuffle)
}

/// Returns the permutation that applies `shuffle`, and then takes row `sources[i]` of those to position `i`.
///
/// The numbers are opened as they are. So they must sort rows that this fresh shuffle has moved, with equal rows in a
/// random order.
pub fn permutation_after_shuffle(
    protocol: &mut dyn Protocol,
    mut shuffle: Permutation,
    sources: &[Bits],
) -> Result<Permutation> {
    let sources = readers(sources);
    if numbered_rows(&sources)? != shuffle.rows() {
        return Err(Error::Misuse("the shuffle and the order differ in rows"));
    }
    let order = open_order(protocol, &Space::UNLIMITED, &sources)?;
    if let Some(last) = shuffle.last_factor() {
        *last = last.then(&Space::UNLIMITED, &order)?;
    }
    Ok(shuffle)
}

/// Counts the rows, and checks that there are just enough planes to number them.
fn numbered_rows(sources: &[&dyn Rows<Bits>]) -> Result<usize> {
    let rows = sources.first().map_or(0, |plane| plane.row_count());
    if rows < 2 || sources.len() != bits_for(rows) as usize {
        return Err(Error::Misuse("the planes do not number two rows or more"));
    }
    Ok(rows)
}

/// Opens row numbers that a fresh shuffle hides, and checks that they are each row's once.
fn open_order(protocol: &mut dyn Protocol, space: &Space, shuffled: &[&dyn Rows<Bits>]) -> Result<Factor> {
    let sources = open_positions(protocol, space, numbered_rows(shuffled)?, |protocol, rows| {
        let planes = read_each(shuffled, rows)?;
        let opened = protocol.open(Reason::ShuffledPermutation, &refs(&planes), &[])?.planes;
        let planes = Vec::from_iter(opened.iter().map(|(rows, words)| Bits::public(Layout::PLAIN, *rows, words)));
        Ok(Values(Numbers::from_planes(&Vec::from_iter(&planes), 0..1, planes.len() as u32)))
    })?;
    check_each_once(space, &sources)?;
    Factor::new(space, sources)
}

fn check_each_once(space: &Space, numbers: &Blocked<Vec<u32>>) -> Result<()> {
    let rows = numbers.row_count();
    if space.crew().is_some() && !space.workspace.permutes_whole(rows) {
        return check_each_once_on_workers(space, numbers);
    }
    let mut seen = vec![0u64; rows.div_ceil(64)];
    for block in space.workspace.blocks(0..rows) {
        for &row in numbers.read(block)?.iter().filter(|&&row| (row as usize) < rows) {
            seen[row as usize / 64] |= 1 << (row % 64);
        }
    }
    let distinct: usize = seen.iter().map(|word| word.count_ones() as usize).sum();
    if distinct == rows { Ok(()) } else { Err(Error::NO_PERMUTATION) }
}

/// No worker sees all numbers. Each marks the row that it names, and then every row must be marked.
fn check_each_once_on_workers(space: &Space, numbers: &Blocked<Vec<u32>>) -> Result<()> {
    let rows = numbers.row_count();
    let marks = scatter_to_blocks(space, numbers, computed(rows, |rows| Ok(vec![1u32; rows.len()])))?;
    space.on_workers(space.stretches(rows), |stretch| {
        for block in space.workspace.blocks(stretch) {
            if marks.read(block)?.contains(&0) {
                return Err(Error::NO_PERMUTATION);
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// Has `open` open a position for each of so many rows, a chunk at a time.
fn open_positions(
    protocol: &mut dyn Protocol,
    space: &Space,
    rows: usize,
    open: impl Fn(&mut dyn Protocol, Range<usize>) -> Result<Values> + Sync,
) -> Result<Blocked<Vec<u32>>> {
    let chunks = space.chunks(rows, OPENING_BYTES);
    Ok(Blocked::join(space.on_lanes(protocol, chunks, |protocol, rows| space.keep(open(protocol, rows)?.positions()))?))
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
    shuffle: Permutation,
    order: PublicOrder,
    /// The payload is shuffled, but not yet in that order.
    payload: Planes<'static>,
}

enum PublicOrder {
    /// For each destination, the shuffled row that goes there.
    Sources(Vec<u32>),
    /// For each shuffled row, its destination.
    Targets(Blocked<Vec<u32>>),
}

/// Shuffles the payload together with its destinations, and opens the shuffled destinations.
pub(super) fn route(
    protocol: &mut dyn Protocol,
    space: &Space,
    destinations: SharedRows<Numbers>,
    payload: &[&dyn Rows<Bits>],
) -> Result<Routing> {
    let rows = destinations.row_count();
    let shuffle = shuffle_in(protocol, space, rows)?;
    let both = Payload { planes: payload, numbers: &[&*destinations] };
    let shuffled = permute_in(protocol, space, &shuffle, Route::Forward, Keep::all(rows), both)?;
    drop(destinations);
    let destinations = single(shuffled.numbers)?;
    let targets = open_positions(protocol, space, rows, |protocol, rows| {
        single(protocol.open(Reason::ShuffledPermutation, &[], &[&*destinations.read(rows)?])?.numbers)
    })?;
    let order = if shuffle.is_whole() {
        PublicOrder::Sources(invert(&targets.into_whole()?)?)
    } else {
        PublicOrder::Targets(targets)
    };
    Ok(Routing { shuffle, order, payload: shared(shuffled.planes) })
}

impl Routing {
    pub fn into_permutation(self, space: &Space) -> Result<Permutation> {
        let Routing { mut shuffle, order, .. } = self;
        if let Some(last) = shuffle.last_factor() {
            *last = match order {
                PublicOrder::Sources(sources) => last.then(space, &Factor::Whole(sources))?,
                PublicOrder::Targets(targets) => last.then_to(space, &targets)?,
            };
        }
        Ok(shuffle)
    }

    /// Returns the payload with each row at its destination.
    pub fn into_payload(self, space: &Space) -> Result<Planes<'static>> {
        let Routing { shuffle, order, payload } = self;
        drop(shuffle);
        let mut moved = Vec::new();
        for limb in limbs(payload) {
            moved.extend(match &order {
                PublicOrder::Sources(sources) => space.keep_each(limb.read_all()?.pick(sources))?,
                PublicOrder::Targets(targets) => {
                    scatter_each(space, targets, vec![limb], 0..targets.row_count(), |rows| rows[0].to_planes())?
                }
            });
        }
        Ok(shared(moved))
    }
}

pub(super) fn charge_route(model: &dyn CostSimulation, rows: usize, payload: usize, cost: &mut Cost) {
    let width = bits_for(rows);
    charge_shuffle(model, rows, cost);
    charge_permutation(model, rows, Route::Forward, payload, &[width], cost);
    model.charge_opening(&BundleShape::shares(rows, 0, &[width]), cost);
    cost.work += rows as f64 * 3.0 * random_access_ns(4 * rows);
}
