//! Expands the digits of a key to one-hot planes.

use orq_cost::{Cost, bits_for};

use crate::error::Result;
use crate::protocol::{Protocol, multiply_bits};
use crate::share::{Bits, Product};
use crate::simulation::{AndLayers, CostSimulation};

/// The AND of some of a digit's bits.
#[derive(Clone, Copy)]
struct Monomial {
    digit: usize,
    set: usize,
}

/// Returns the round in which the AND of a set of bits is taken.
fn round_of(set: usize) -> u32 {
    bits_for(set.count_ones() as usize)
}

/// Lists the ANDs that one round takes, for a key of so many bits.
fn monomials(key_bits: usize, digit_bits: usize, round: u32) -> Vec<Monomial> {
    let mut all = Vec::new();
    for (digit, first) in (0..key_bits).step_by(digit_bits).enumerate() {
        let sets = 1..1 << digit_bits.min(key_bits - first);
        all.extend(sets.filter(|&set| round_of(set) == round).map(|set| Monomial { digit, set }));
    }
    all
}

/// Returns, for one digit after another, a plane for each of its values that marks the rows that have it.
pub(super) fn one_hot(protocol: &mut dyn Protocol, key: &[&Bits], digit_bits: usize) -> Result<Vec<Bits>> {
    // First comes the AND of every set of a digit's bits, from two halves of the set.
    let mut digits = Vec::new();
    for bits in key.chunks(digit_bits) {
        let mut planes = vec![Bits::zero(0, 0); 1 << bits.len()];
        planes[0] = Bits::constant(protocol.layout(), bits[0].rows(), true);
        for (place, &bit) in bits.iter().enumerate() {
            planes[1 << place] = bit.clone();
        }
        digits.push(planes);
    }
    for round in 1..=bits_for(digit_bits.min(key.len())) {
        let wanted = monomials(key.len(), digit_bits, round);
        let product = |&Monomial { digit, set }: &Monomial| {
            let high = (0..set.count_ones() / 2).fold(set, |set, _| set & (set - 1));
            Product::And(vec![(&digits[digit][high], &digits[digit][set ^ high])])
        };
        let results = multiply_bits(protocol, &Vec::from_iter(wanted.iter().map(product)))?;
        for (Monomial { digit, set }, result) in wanted.into_iter().zip(results) {
            digits[digit][set] = result;
        }
    }
    // Inclusion and exclusion then turns "at least these bits" into "just these bits".
    for planes in &mut digits {
        for place in 0..planes.len().ilog2() {
            for block in planes.chunks_mut(2 << place) {
                let (without, with) = block.split_at_mut(1 << place);
                for (without, with) in without.iter_mut().zip(with) {
                    without.xor_assign(with);
                }
            }
        }
    }
    Ok(digits.into_iter().flatten().collect())
}

pub(super) fn charge_one_hot(
    model: &dyn CostSimulation,
    rows: usize,
    key_bits: usize,
    digit_bits: usize,
    cost: &mut Cost,
) {
    for round in 1..=bits_for(digit_bits.min(key_bits)) {
        let in_whole_digits = key_bits / digit_bits * monomials(digit_bits, digit_bits, round).len();
        let gates = in_whole_digits + monomials(key_bits % digit_bits, digit_bits, round).len();
        model.charge_and_layers(rows, AndLayers::once(gates), cost);
    }
}
