//! One secret byte of UTF-8, and the tests on it.

use crate::graph::{Bit, Graph};

/// The eight planes of a byte, lowest first.
pub(super) type Byte = [Bit; 8];

pub(super) const NUL: Byte = [Bit::ZERO; 8];
pub(super) const MAX_CHARACTER_BYTES: usize = 4;
/// This many low bits of an ASCII digit hold its value.
pub(super) const DIGIT_BITS: usize = 4;
/// The bit in which the cases of an ASCII letter differ.
pub(super) const CASE_BIT: usize = 5;
/// The payload of a continuation byte is its low bits, which tell it from others.
pub(super) const PAYLOAD_BITS: usize = 6;

pub(super) fn constant_byte(value: u8) -> Byte {
    std::array::from_fn(|bit| Bit::constant(value >> bit & 1 == 1))
}

/// Returns the byte's value, if all its planes are constants.
pub(super) fn byte_as_constant(byte: &Byte) -> Option<u8> {
    let mut value = 0;
    for (index, bit) in byte.iter().enumerate() {
        value |= u8::from(bit.as_constant()?) << index;
    }
    Some(value)
}

/// Returns whether the byte belongs to the text and is no padding.
pub(super) fn is_present(graph: &Graph, byte: &Byte) -> Bit {
    if byte.contains(&Bit::ONE) { Bit::ONE } else { graph.any(*byte) }
}

/// Returns whether the byte is a later one of its character.
pub(super) fn is_continuation(graph: &Graph, byte: &Byte) -> Bit {
    graph.and_not(byte[7], byte[6])
}

pub(super) fn is_digit(graph: &Graph, byte: &Byte) -> Bit {
    let past_nine = graph.and(byte[3], graph.or(byte[2], byte[1]));
    graph.and_not(graph.equal_words(&byte[DIGIT_BITS..], &constant_byte(b'0')[DIGIT_BITS..]), past_nine)
}

/// Returns, for each number of bytes from one, whether this byte starts a character of that many.
pub(super) fn character_width(graph: &Graph, byte: &Byte) -> [Bit; MAX_CHARACTER_BYTES] {
    let two_up = graph.and(byte[7], byte[6]);
    let three_up = graph.and(two_up, byte[5]);
    let four = graph.and(three_up, byte[4]);
    [graph.xor(is_present(graph, byte), byte[7]), graph.xor(two_up, three_up), graph.xor(three_up, four), four]
}

/// Returns whether the byte is an ASCII letter, in lower case if `lower` and else in upper.
pub(super) fn is_letter(graph: &Graph, byte: &Byte, lower: bool) -> Bit {
    let [a, b, c, d, e, ..] = *byte;
    // The low five bits of a letter count from 1 to 26.
    let past_z = graph.all([e, d, graph.or(c, graph.and(a, b))]);
    let in_alphabet = graph.xor(graph.any([a, b, c, d, e]), past_z);
    graph.all([graph.not(byte[7]), byte[6], graph.not_if(byte[CASE_BIT], !lower), in_alphabet])
}

pub(super) fn byte_is(graph: &Graph, byte: &Byte, value: u8) -> Bit {
    if byte.iter().zip(constant_byte(value)).any(|(&own, wanted)| own.as_constant().is_some() && own != wanted) {
        return Bit::ZERO;
    }
    graph.all(partial_matches(graph, byte, value))
}

/// Returns three bits that are all set if `byte` is `value`. Tests for different values share their AND gates, of which
/// all lower-case letters need five.
pub(super) fn partial_matches(graph: &Graph, byte: &Byte, value: u8) -> [Bit; 3] {
    let is_set = |bit: usize| value >> bit & 1 == 1;
    // `a AND NOT b` is `a XOR (a AND b)`, so both values of a bit use one product.
    let and_matches = |a: Bit, bit: usize| {
        let product = graph.and(a, byte[bit]);
        if is_set(bit) { product } else { graph.xor(a, product) }
    };
    let pair_matches = |low: usize| {
        let product = and_matches(byte[low], low + 1);
        if is_set(low) { product } else { graph.xor(graph.not_if(byte[low + 1], !is_set(low + 1)), product) }
    };
    let top_matches = graph.all([7, 6, 5].map(|bit| graph.not_if(byte[bit], !is_set(bit))));
    [pair_matches(0), pair_matches(2), and_matches(top_matches, 4)]
}
