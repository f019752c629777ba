//! Batcher's odd-even merge sort, as Knuth's merge exchange (The Art of Computer Programming, 5.2.2, Algorithm M),
//! which fits any number of rows. It sorts the key with the row numbers, and opens nothing until the end.
//! His bitonic merge joins two runs in the same way.

use std::ops::Range;

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::compare::{self, Comparator, Comparer, Pairs};
use super::order::{charge_from_sources, from_sources};
use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes, transposed};
use crate::blocks::{Blocked, Rows, Space, Vector, borrowed, readers};
use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::permute::shuffle_in;
use crate::protocol::{Protocol, multiply_bits};
use crate::share::{Bits, Product, RowMajorBits};
use crate::simulation::{AndLayers, CostSimulation, TRANSPOSE_NS};

/// One layer of a sorting network, which compares row `i` with row `i + distance` wherever `i & bit == wanted`.
#[derive(Clone, Copy)]
struct Layer {
    bit: usize,
    wanted: usize,
    distance: usize,
}

impl Layer {
    /// Lists the layers of the odd-even merge sort.
    fn odd_even(rows: usize) -> impl Iterator<Item = Layer> {
        let width = bits_for(rows);
        (0..width).rev().flat_map(move |p| {
            let bit = 1 << p;
            let merges = (p + 1..width).rev().map(move |q| Layer { bit, wanted: bit, distance: (1 << q) - bit });
            std::iter::once(Layer { bit, wanted: 0, distance: bit }).chain(merges)
        })
    }

    /// Lists the layers of the bitonic merge. The missing rows up to a power of two count as the largest, and so never
    /// move.
    fn bitonic(rows: usize) -> impl Iterator<Item = Layer> {
        (0..bits_for(rows)).rev().map(|p| Layer { bit: 1 << p, wanted: 0, distance: 1 << p })
    }

    /// Lists those of the rows that are compared with a later one, counted from the first.
    fn lows(self, rows: Range<usize>) -> Vec<u32> {
        let first = rows.start;
        rows.filter(|row| row & self.bit == self.wanted).map(|row| (row - first) as u32).collect()
    }

    /// Counts the layer's comparisons.
    fn pairs(self, rows: usize) -> usize {
        let span = rows - self.distance;
        let period = 2 * self.bit;
        span / period * self.bit + (span % period).saturating_sub(self.wanted).min(self.bit)
    }
}

pub(super) fn sort(
    protocol: &mut dyn Protocol,
    space: &Space,
    shape: &SortShape,
    shallow: bool,
    key: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    let rows = shape.rows;
    let numbers = row_number_planes(protocol.layout(), rows);
    let planes = [&borrowed(&numbers), key].concat();
    // Row numbers break stable ties. After a shuffle the network may order ties as it likes, so they are not compared.
    let table = if shape.ties == Ties::Random {
        let shuffle = shuffle_in(protocol, space, rows)?;
        let shuffled = permute_planes(protocol, space, &shuffle, Route::Forward, &planes)?;
        Table::new(space, &borrowed(&shuffled), numbers.len())?
    } else {
        Table::new(space, &planes, 0)?
    };
    table.run(protocol, space, Layer::odd_even(rows), shallow)
}

pub(super) fn merge(
    protocol: &mut dyn Protocol,
    space: &Space,
    shape: &SortShape,
    shallow: bool,
    key: &[&dyn Rows<Bits>],
) -> Result<Permutation> {
    let uncompared = bits_for(shape.rows) as usize;
    if key.len() <= uncompared {
        return Err(Error::Misuse("a merge needs a key above the row numbers"));
    }
    Table::new(space, key, uncompared)?.run(protocol, space, Layer::bitonic(shape.rows), shallow)
}

/// The rows that a network exchanges. They start with their numbers.
struct Table {
    limbs: Vec<Blocked<RowMajorBits>>,
    /// The limbs before this one are swapped with their rows, but are no part of the key.
    first_key: usize,
}

impl Table {
    /// The first `uncompared` of the planes are no part of the key.
    fn new(space: &Space, planes: &[&dyn Rows<Bits>], uncompared: usize) -> Result<Table> {
        let mut limbs = Vec::new();
        for group in planes[..uncompared].chunks(64).chain(planes[uncompared..].chunks(64)) {
            limbs.push(space.build(group[0].row_count(), |rows| transposed(group, rows))?);
        }
        Ok(Table { limbs, first_key: uncompared.div_ceil(64) })
    }

    /// Runs layers of compare-exchanges.
    fn run(
        self,
        protocol: &mut dyn Protocol,
        space: &Space,
        layers: impl Iterator<Item = Layer>,
        shallow: bool,
    ) -> Result<Permutation> {
        let Table { mut limbs, first_key } = self;
        let rows = limbs[0].row_count();
        let comparator = Comparator::of_bits(shallow);
        let row_bytes = 96 * limbs.len() * protocol.layout().components();
        if !space.workspace.is_spread && rows <= space.with_lanes(1).workspace.chunk_rows(row_bytes) {
            let mut exchanger = Exchanger::new(comparator, first_key);
            let mut whole = limbs.into_iter().map(Blocked::into_whole).collect::<Result<Vec<_>>>()?;
            for layer in layers {
                let lows = layer.lows(0..rows - layer.distance);
                let changes = exchanger.changes(protocol, &whole, &lows, layer.distance)?;
                apply(&mut whole, &changes, |pair| [lows[pair] as usize, lows[pair] as usize + layer.distance]);
            }
            limbs = vec![Blocked::whole(whole.swap_remove(0))];
        } else {
            for layer in layers {
                let chunks = space.chunks(rows - layer.distance, row_bytes);
                let changes = space.on_lanes(protocol, chunks, |protocol, chunk| {
                    let mut exchanger = Exchanger::new(comparator, first_key);
                    space.keep_each(exchanger.changes_of_chunk(protocol, &limbs, layer, chunk)?)
                })?;
                for (limb, changes) in limbs.iter_mut().zip(Blocked::join_each(changes)) {
                    *limb = space.build(rows, |block| exchanged(limb, &changes, layer, block))?;
                }
            }
        }
        let sources = space.build_each(rows, |block| {
            Ok(limbs[0].read(block)?.to_planes().into_iter().take(bits_for(rows) as usize).collect())
        })?;
        drop(limbs);
        from_sources(protocol, space, &readers(&sources))
    }
}

struct Exchanger {
    comparer: Comparer,
    pairs: Pairs,
    first_key: usize,
}

impl Exchanger {
    fn new(comparator: Comparator, first_key: usize) -> Exchanger {
        Exchanger { comparer: Comparer::new(comparator), pairs: Pairs::default(), first_key }
    }

    /// Compares each of the rows `lows` with the row `distance` after it. Gives the planes that put the smaller first,
    /// once they are XORed into both.
    fn changes(
        &mut self,
        protocol: &mut dyn Protocol,
        table: &[RowMajorBits],
        lows: &[u32],
        distance: usize,
    ) -> Result<Vec<Bits>> {
        self.pairs.clear();
        for low in lows.iter().map(|&low| low as usize) {
            self.pairs.push(low + distance..low + distance + 1, low);
        }
        let swap = self.comparer.less(protocol, &table[self.first_key..], &self.pairs)?;
        let differences = Vec::from_iter(table.iter().flat_map(|limb| limb.differences(lows, distance as u32)));
        let products = Vec::from_iter(differences.iter().map(|plane| Product::And(vec![(&swap, plane)])));
        multiply_bits(protocol, &products)
    }

    /// Gives a chunk's rows of each limb, with the change of each row that is first in its pair, and else zero.
    fn changes_of_chunk(
        &mut self,
        protocol: &mut dyn Protocol,
        limbs: &[Blocked<RowMajorBits>],
        layer: Layer,
        chunk: Range<usize>,
    ) -> Result<Vec<RowMajorBits>> {
        let mut changed = Vec::new();
        for limb in limbs {
            changed.push(limb.read(0..0)?.zeros(chunk.len()));
        }
        let lows = layer.lows(chunk.clone());
        if lows.is_empty() {
            return Ok(changed);
        }
        // The rows between the chunk and its partners are left out.
        let distance = layer.distance.min(chunk.len());
        let own = chunk.start..chunk.start + distance;
        let partners = chunk.start + layer.distance..chunk.end + layer.distance;
        let mut table = Vec::new();
        for limb in limbs {
            table.push(RowMajorBits::join(&[&*limb.read(own.clone())?, &*limb.read(partners.clone())?]));
        }
        apply(&mut changed, &self.changes(protocol, &table, &lows, distance)?, |pair| [lows[pair] as usize]);
        Ok(changed)
    }
}

/// XORs row `i` of the changes into the rows `targets(i)` of a table.
fn apply<const N: usize>(table: &mut [RowMajorBits], changes: &[Bits], targets: impl Fn(usize) -> [usize; N]) {
    let mut changes = changes.iter();
    for limb in table {
        limb.xor_rows(&Vec::from_iter(changes.by_ref().take(limb.bits())), &targets);
    }
}

/// Gives some rows of a limb after a layer. Each takes its own change, and that of the row `distance` before it.
fn exchanged(
    limb: &Blocked<RowMajorBits>,
    changes: &Blocked<RowMajorBits>,
    layer: Layer,
    block: Range<usize>,
) -> Result<RowMajorBits> {
    let mut rows = limb.read(block.clone())?.into_owned();
    for distance in [0, layer.distance] {
        let start = block.start.max(distance);
        let end = block.end.min(changes.row_count() + distance);
        if start < end {
            rows.xor_at(start - block.start, &*changes.read(start - distance..end - distance)?);
        }
    }
    Ok(rows)
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, cost: &mut Cost) {
    let rows = shape.rows;
    let all = shape.key_bits + bits_for(shape.rows) as usize;
    let compared = if shape.ties == Ties::Random { shape.key_bits } else { all };
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, cost);
        charge_permutation(model, rows, Route::Forward, all, &[], cost);
    }
    charge_network(model, rows, all, compared, Layer::odd_even(rows), shallow, cost);
}

pub(super) fn charge_merge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, cost: &mut Cost) {
    let compared = shape.key_bits.saturating_sub(bits_for(shape.rows) as usize).max(1);
    charge_network(model, shape.rows, shape.key_bits, compared, Layer::bitonic(shape.rows), shallow, cost);
}

fn charge_network(
    model: &dyn CostSimulation,
    rows: usize,
    all: usize,
    compared: usize,
    layers: impl Iterator<Item = Layer>,
    shallow: bool,
    cost: &mut Cost,
) {
    for pairs in layers.map(|layer| layer.pairs(rows)) {
        compare::charge(model, rows, compared, pairs, shallow, cost);
        model.charge_and_layers(pairs, AndLayers::once(all), cost);
        cost.work += (pairs * all.div_ceil(64) * model.components()) as f64 * 2.0 * TRANSPOSE_NS;
    }
    charge_from_sources(model, rows, cost);
}
