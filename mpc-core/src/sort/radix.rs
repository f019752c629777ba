//! Radix sort from the lowest digit up, whose traffic follows from its shape alone.
//!
//! After Hamada, Ikarashi, Chida and Takahashi, "Oblivious Radix Sort" (ePrint 2014/121), with the digits of several
//! bits of Asharov et al. (CCS 2022). Deviations: the one-hot vector is made from boolean shares, positions live in
//! the narrowest ring, and the rest of the key and the row numbers are permuted in each pass, which saves rounds.

use ethnum::U256;
use orq_cost::{Conversion, Cost, Keep, Operation, Pattern, Route, SortShape, Ties, bits_for};

use super::order::{self, Routing};
use super::planes::{charge_permutation, charge_shuffle, permute_planes, row_number_planes};
use crate::error::Result;
use crate::permutation::Permutation;
use crate::protocol::{Protocol, multiply_bits, single};
use crate::share::{Bits, Convert, Numbers, Product, RowMajorBits};
use crate::simulation::{AndLayers, CostSimulation, TRANSPOSE_NS, need_scratch, random_access_ns};

pub(super) fn sort(protocol: &mut dyn Protocol, shape: &SortShape, digit: usize, key: &[&Bits]) -> Result<Permutation> {
    let rows = shape.rows;
    let one_pass = key.len() <= digit;
    let mut planes: Vec<Bits> = key.iter().copied().cloned().collect();
    if !one_pass {
        planes.extend(row_number_planes(protocol.layout(), rows));
    }
    let mut ties = None;
    if shape.ties == Ties::Random {
        let shuffle = protocol.shuffle(rows);
        planes = permute_planes(protocol, &shuffle, Route::Forward, &planes)?;
        ties = Some(shuffle);
    }

    if one_pass {
        let mut destinations = destinations(protocol, &planes)?;
        if let Some(ties) = &ties {
            let (_, unshuffled) = protocol.permute(ties, Route::Backward, Keep::all(rows), &[], &[&destinations])?;
            destinations = single(unshuffled)?;
        }
        let Routing { shuffle, order, .. } = order::route(protocol, &destinations, &[])?;
        return Ok(shuffle.then_public(&order));
    }
    drop(ties);
    for bits in key.chunks(digit).map(<[_]>::len) {
        let destinations = destinations(protocol, &planes[..bits])?;
        let Routing { order, payload, .. } = order::route(protocol, &destinations, &planes[bits..])?;
        planes = RowMajorBits::split(&payload).iter().flat_map(|limb| limb.pick(&order)).collect();
    }
    order::permutation_from_sources(protocol, &planes)
}

/// Returns the round in which the AND of a set of `size` bits is taken.
fn round_of(size: u32) -> u32 {
    bits_for(size as usize)
}

/// Returns a plane for each value of the digit, which marks the rows that have it.
fn one_hot(protocol: &mut dyn Protocol, digit: &[Bits]) -> Result<Vec<Bits>> {
    // First comes the AND of every set of bits, from two halves of the set.
    let mut planes = vec![Bits::zero(0, 0); 1 << digit.len()];
    planes[0] = Bits::constant(protocol.layout(), digit[0].rows(), true);
    for (place, bit) in digit.iter().enumerate() {
        planes[1 << place] = bit.clone();
    }
    for round in 1..=round_of(digit.len() as u32) {
        let sets = Vec::from_iter((1..planes.len()).filter(|set| round_of(set.count_ones()) == round));
        let product = |&set: &usize| {
            let high = (0..set.count_ones() / 2).fold(set, |set, _| set & (set - 1));
            Product::And(vec![(&planes[high], &planes[set ^ high])])
        };
        let results = multiply_bits(protocol, &Vec::from_iter(sets.iter().map(product)))?;
        for (set, result) in sets.into_iter().zip(results) {
            planes[set] = result;
        }
    }
    // Inclusion and exclusion then turns "at least these bits" into "just these bits".
    for place in 0..digit.len() {
        for block in planes.chunks_mut(2 << place) {
            let (without, with) = block.split_at_mut(1 << place);
            for (without, with) in without.iter_mut().zip(with) {
                without.xor_assign(with);
            }
        }
    }
    Ok(planes)
}

/// Returns the position of each row after a stable sort by one digit.
fn destinations(protocol: &mut dyn Protocol, digit: &[Bits]) -> Result<Numbers> {
    let layout = protocol.layout();
    let rows = digit[0].rows();
    let width = bits_for(rows);
    let planes = one_hot(protocol, digit)?;
    let items = Vec::from_iter(planes[1..].iter().map(|plane| Convert::BitsToArithmetic { bits: vec![plane], width }));
    let mut flags = protocol.convert(&items)?;
    // The flag of the value 0 is one minus all the others, which spares its conversion.
    let mut zero_flag = Numbers::constant(layout, rows, width, U256::ONE);
    for flag in &flags {
        zero_flag = zero_flag.sub(flag);
    }
    flags.insert(0, zero_flag);

    // A prefix sum over one value's flags after another's counts the rows that come no later. It starts at minus one.
    let mut before = Numbers::constant(layout, 1, width, U256::MAX);
    let mut positions = Vec::with_capacity(flags.len());
    for flag in &flags {
        let sums = flag.prefix_sum_from(&before);
        before = sums.take(Pattern::Stride { start: rows - 1, step: 1, count: 1 });
        positions.push(sums);
    }
    let own_position = Product::MultiplyAdd(flags.iter().zip(&positions).collect());
    Ok(single(protocol.multiply(&[own_position])?)?.into_numbers())
}

pub(super) fn charge(model: &dyn CostSimulation, shape: &SortShape, digit: usize, cost: &mut Cost) {
    let rows = shape.rows;
    let width = bits_for(shape.rows);
    let one_pass = shape.key_bits <= digit;
    let mut planes = shape.key_bits + if one_pass { 0 } else { width as usize };
    if shape.ties == Ties::Random {
        charge_shuffle(model, rows, cost);
        charge_permutation(model, rows, Route::Forward, planes, &[], cost);
    }
    for bits in (0..shape.key_bits).step_by(digit).map(|done| digit.min(shape.key_bits - done)) {
        charge_destinations(model, rows, bits as u32, cost);
        if one_pass && shape.ties == Ties::Random {
            charge_permutation(model, rows, Route::Backward, 0, &[width], cost);
        }
        planes -= bits;
        order::charge_route(model, rows, planes, cost);
        let words = rows * planes.div_ceil(64) * model.components();
        cost.work += words as f64 * (2.0 * TRANSPOSE_NS + random_access_ns(16 * rows) / 2.0);
        need_scratch(cost, (4 * 8 * words + 24 * rows) as u64);
    }
    if !one_pass {
        order::charge_from_sources(model, rows, cost);
    }
}

fn charge_destinations(model: &dyn CostSimulation, rows: usize, bits: u32, cost: &mut Cost) {
    let width = bits_for(rows);
    let choose = |size: u32| (0..size as usize).fold(1, |ways, taken| ways * (bits as usize - taken) / (taken + 1));
    for round in 1..=round_of(bits) {
        let gates = (2..=bits).filter(|&size| round_of(size) == round).map(choose).sum();
        model.charge_and_layers(rows, AndLayers::once(gates), cost);
    }
    let flag = Conversion::BitsToArithmetic { rows, bits: 1, width };
    model.charge(&Operation::Convert(vec![flag; (1 << bits) - 1]), cost);
    model.charge_multiply_add(rows, width, 1 << bits, cost);
    // A party holds the flags and the positions.
    let bytes = (2 * 4 * rows * model.components()) << bits;
    cost.work += bytes as f64 * 0.5;
    need_scratch(cost, bytes as u64);
}
