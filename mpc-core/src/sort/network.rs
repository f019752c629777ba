//! Batcher's odd-even merge sort, as Knuth's merge exchange (The Art of Computer Programming, 5.2.2, Algorithm M),
//! which fits any number of rows. It sorts the key with the row numbers, and opens nothing until the end.
//! His bitonic merge joins two runs in the same way.

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::compare::{self, Comparer, Pairs};
use super::order::{charge_from_sources, permutation_from_sources};
use super::{charge_move, charge_shuffle, move_planes, row_number_planes};
use crate::error::{Error, Result};
use crate::permutation::Permutation;
use crate::protocol::{Product, Protocol, multiply_bits};
use crate::share::{Bits, Records};
use crate::simulation::{CostSimulation, Layers, TRANSPOSE_NS};

/// Compares row `i` with row `i + distance` wherever `i & bit == wanted`.
#[derive(Clone, Copy)]
struct Layer {
    bit: usize,
    wanted: usize,
    distance: usize,
}

impl Layer {
    fn all(rows: usize) -> impl Iterator<Item = Layer> {
        let width = bits_for(rows);
        (0..width).rev().flat_map(move |p| {
            let bit = 1 << p;
            let merges = (p + 1..width).rev().map(move |q| Layer { bit, wanted: bit, distance: (1 << q) - bit });
            std::iter::once(Layer { bit, wanted: 0, distance: bit }).chain(merges)
        })
    }

    /// The missing rows up to a power of two count as the largest, and so never move.
    fn bitonic(rows: usize) -> impl Iterator<Item = Layer> {
        (0..bits_for(rows)).rev().map(|p| Layer { bit: 1 << p, wanted: 0, distance: 1 << p })
    }

    fn pairs(self, rows: usize) -> usize {
        let span = rows - self.distance;
        let period = 2 * self.bit;
        span / period * self.bit + (span % period).saturating_sub(self.wanted).min(self.bit)
    }
}

pub(super) fn sort(
    protocol: &mut dyn Protocol,
    shape: &SortShape,
    shallow: bool,
    key: &[&Bits],
) -> Result<Permutation> {
    let rows = shape.rows;
    let mut planes = row_number_planes(protocol.layout(), rows);
    let width = planes.len();
    planes.extend(key.iter().copied().cloned());
    // Row numbers break stable ties. After a shuffle the network may order ties as it likes, and they only ride along.
    let riders = if shape.ties == Ties::Random { width } else { 0 };
    if shape.ties == Ties::Random {
        let shuffle = protocol.shuffle(rows);
        planes = move_planes(protocol, &shuffle, Route::Forward, &planes)?;
    }
    exchange(protocol, planes, riders, Layer::all(rows), shallow)
}

pub(super) fn merge(
    protocol: &mut dyn Protocol,
    shape: &SortShape,
    shallow: bool,
    key: &[&Bits],
) -> Result<Permutation> {
    let riders = bits_for(shape.rows) as usize;
    if key.len() <= riders {
        return Err(Error::Misuse("a merge needs a key above the row numbers"));
    }
    exchange(protocol, key.iter().copied().cloned().collect(), riders, Layer::bitonic(shape.rows), shallow)
}

/// `planes` start with the row numbers, and the first `riders` of them are not compared.
fn exchange(
    protocol: &mut dyn Protocol,
    planes: Vec<Bits>,
    riders: usize,
    layers: impl Iterator<Item = Layer>,
    shallow: bool,
) -> Result<Permutation> {
    let rows = planes[0].rows();
    let width = bits_for(rows) as usize;
    let mut table = Records::split(&planes[..riders]);
    let first_key = table.len();
    table.extend(Records::split(&planes[riders..]));
    drop(planes);

    let mut pairs = Pairs::default();
    let mut comparer = Comparer::new(shallow);
    for Layer { bit, wanted, distance } in layers {
        let lows = Vec::from_iter((0..rows - distance).filter(|row| row & bit == wanted).map(|row| row as u32));
        pairs.clear();
        for low in lows.iter().map(|&low| low as usize) {
            pairs.push(low + distance..low + distance + 1, low);
        }
        let swap = comparer.less(protocol, &table[first_key..], &pairs)?;
        let differences = Vec::from_iter(table.iter().flat_map(|limb| limb.differences(&lows, distance as u32)));
        let products = Vec::from_iter(differences.iter().map(|plane| Product::And(vec![(&swap, plane)])));
        let changes = multiply_bits(protocol, &products)?;
        let mut changes = &changes[..];
        for limb in &mut table {
            let (these, rest) = changes.split_at(limb.bits());
            limb.xor_rows(these, |pair| [lows[pair] as usize, lows[pair] as usize + distance]);
            changes = rest;
        }
    }
    permutation_from_sources(protocol, &table[0].pick(&Vec::from_iter(0..rows as u32))[..width])
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, tally: &mut Cost) {
    let rows = shape.rows;
    let all = shape.key_bits + bits_for(shape.rows) as usize;
    let compared = if shape.ties == Ties::Random { shape.key_bits } else { all };
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, tally);
        charge_move(model, rows, Route::Forward, all, &[], tally);
    }
    charge_exchange(model, rows, [all, compared], Layer::all(rows), shallow, tally);
}

pub(super) fn charge_merge(model: &dyn CostSimulation, shape: &SortShape, shallow: bool, tally: &mut Cost) {
    let compared = shape.key_bits.saturating_sub(bits_for(shape.rows) as usize).max(1);
    charge_exchange(model, shape.rows, [shape.key_bits, compared], Layer::bitonic(shape.rows), shallow, tally);
}

fn charge_exchange(
    model: &dyn CostSimulation,
    rows: usize,
    [all, compared]: [usize; 2],
    layers: impl Iterator<Item = Layer>,
    shallow: bool,
    tally: &mut Cost,
) {
    for pairs in layers.map(|layer| layer.pairs(rows)) {
        compare::charge(model, rows, compared, pairs, shallow, tally);
        model.and_layers(pairs, Layers::once(all), tally);
        tally.work += (pairs * all.div_ceil(64) * model.components()) as f64 * 2.0 * TRANSPOSE_NS;
    }
    charge_from_sources(model, rows, tally);
}
