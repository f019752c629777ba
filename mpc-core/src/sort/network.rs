//! Batcher's odd-even merge sort, as Knuth's merge exchange (The Art of Computer Programming, 5.2.2, Algorithm M),
//! which fits any number of rows. It sorts the key with the row numbers, and opens nothing until the end.
//! His bitonic merge joins two runs in the same way.

use orq_cost::{Cost, Route, SortShape, Ties, bits_for};

use super::compare::{self, Comparer, Pairs};
use super::order::{charge_from_sources, permutation_from_sources};
use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes};
use crate::error::{Error, Result};
use crate::permutation::Permutation;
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

    /// Counts the layer's comparisons.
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
    // Row numbers break stable ties. After a shuffle the network may order ties as it likes, so they are not compared.
    let uncompared = if shape.ties == Ties::Random { width } else { 0 };
    if shape.ties == Ties::Random {
        let shuffle = protocol.shuffle(rows);
        planes = permute_planes(protocol, &shuffle, Route::Forward, &planes)?;
    }
    run_network(protocol, planes, uncompared, Layer::odd_even(rows), shallow)
}

pub(super) fn merge(
    protocol: &mut dyn Protocol,
    shape: &SortShape,
    shallow: bool,
    key: &[&Bits],
) -> Result<Permutation> {
    let uncompared = bits_for(shape.rows) as usize;
    if key.len() <= uncompared {
        return Err(Error::Misuse("a merge needs a key above the row numbers"));
    }
    run_network(protocol, key.iter().copied().cloned().collect(), uncompared, Layer::bitonic(shape.rows), shallow)
}

/// Runs layers of compare-exchanges. `planes` start with the row numbers, and the first `uncompared` of them are
/// swapped with their rows but are no part of the key.
fn run_network(
    protocol: &mut dyn Protocol,
    planes: Vec<Bits>,
    uncompared: usize,
    layers: impl Iterator<Item = Layer>,
    shallow: bool,
) -> Result<Permutation> {
    let rows = planes[0].rows();
    let width = bits_for(rows) as usize;
    let mut table = RowMajorBits::split(&planes[..uncompared]);
    let first_key = table.len();
    table.extend(RowMajorBits::split(&planes[uncompared..]));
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
    let sorted = table[0].pick(&Vec::from_iter(0..rows as u32));
    permutation_from_sources(protocol, &sorted[..width])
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
