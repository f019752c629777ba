//! Functions of single characters: their code points, their order, and their replacement by others.

use std::collections::BTreeMap;

use num_bigint::BigInt;

use super::byte::{Byte, MAX_CHARACTER_BYTES, NUL, PAYLOAD_BITS, character_width, constant_byte};
use super::flags;
use super::string::Text;
use crate::graph::{Bit, Graph, bit_at};
use crate::int::Int;
use crate::int::binary::{assume, clamp};

const CODE_POINT_BITS: usize = 21;
const SURROGATES: [u32; 2] = [0xd800, 0xdfff];

/// How UTF-8 writes the characters of one width.
struct Encoding {
    first: u32,
    last: u32,
    /// The leading byte has these high bits, and this many bits of the code point below them.
    lead: u8,
    lead_bits: usize,
}

const ENCODINGS: [Encoding; MAX_CHARACTER_BYTES] = [
    Encoding { first: 1, last: 0x7f, lead: 0, lead_bits: 7 },
    Encoding { first: 0x80, last: 0x7ff, lead: 0xc0, lead_bits: 5 },
    Encoding { first: 0x800, last: 0xffff, lead: 0xe0, lead_bits: 4 },
    Encoding { first: 0x1_0000, last: char::MAX as u32, lead: 0xf0, lead_bits: 3 },
];

/// For each plane of a result, the choices of which at most one is taken: when it is, and the bit that it gives.
type Choices = Vec<(Bit, Bit)>;

fn chosen_bytes(graph: &Graph, choices: Vec<[Choices; 8]>) -> Vec<Byte> {
    choices.into_iter().map(|byte| byte.map(|plane| graph.and_sum(plane))).collect()
}

impl Text {
    /// Returns the code point of the first character, or zero.
    pub fn first_code_point(&self, graph: &Graph) -> Int {
        let mut planes: [Choices; CODE_POINT_BITS] = Default::default();
        for (later, has_width) in character_width(graph, self.byte(0)).into_iter().enumerate().take(self.max_bytes()) {
            let payloads = (1..=later).rev().flat_map(|at| &self.byte(at)[..PAYLOAD_BITS]);
            for (plane, &bit) in planes.iter_mut().zip(payloads.chain(&self.byte(0)[..ENCODINGS[later].lead_bits])) {
                plane.push((has_width, bit));
            }
        }
        assume(&Int::unsigned(planes.map(|plane| graph.and_sum(plane)).to_vec()), 0, u32::from(char::MAX))
    }

    /// Returns the text of one character, and a bit that is set if no text can hold this code point.
    pub fn from_code_point(graph: &Graph, code: &Int) -> (Text, Bit) {
        let word = clamp(graph, code, u32::from(char::MAX)).word_above(graph, &BigInt::ZERO);
        let is_surrogate = code.between(graph, &SURROGATES[0].into(), &SURROGATES[1].into());
        let mut choices = vec![<[Choices; 8]>::default(); MAX_CHARACTER_BYTES];
        let mut is_undefined = Bit::ONE;
        for (later, encoding) in ENCODINGS.iter().enumerate() {
            let has_width =
                graph.and_not(code.between(graph, &encoding.first.into(), &encoding.last.into()), is_surrogate);
            is_undefined = graph.xor(is_undefined, has_width);
            for (at, planes) in choices.iter_mut().enumerate().take(later + 1) {
                let (mark, bits) = if at == 0 { (encoding.lead, encoding.lead_bits) } else { (0x80, PAYLOAD_BITS) };
                for (bit, (plane, marked)) in planes.iter_mut().zip(constant_byte(mark)).enumerate() {
                    let value = if bit < bits { bit_at(&word, (later - at) * PAYLOAD_BITS + bit) } else { marked };
                    plane.push((has_width, value));
                }
            }
        }
        (Text { bytes: chosen_bytes(graph, choices) }.compact(), is_undefined)
    }

    /// Puts the characters in the opposite order.
    pub fn reverse(&self, graph: &Graph) -> Text {
        // Each character goes to the mirror image of its place, which leaves the padding in front.
        let room = self.max_bytes();
        let mut choices = vec![<[Choices; 8]>::default(); room];
        for (start, lead) in self.bytes.iter().enumerate() {
            for (width, has_width) in (1..=room - start).zip(character_width(graph, lead)) {
                for (planes, byte) in choices[room - start - width..].iter_mut().zip(&self.bytes[start..start + width])
                {
                    for (plane, &bit) in planes.iter_mut().zip(byte) {
                        plane.push((has_width, bit));
                    }
                }
            }
        }
        let padding = self.presence(graph).into_iter().rev().map(|present| graph.not(present));
        let padding = flags::run_length(graph, &padding.collect::<Vec<Bit>>());
        Text { bytes: chosen_bytes(graph, choices) }.skip_bytes(graph, &padding)
    }

    /// Replaces each character of `from` by the one at its place in `to`, and drops it if `to` is too short.
    pub fn translate(&self, graph: &Graph, from: &str, to: &str) -> Text {
        let growth = Text::translation_growth(from, to);
        // Each byte is followed by gaps, which make room for a longer character.
        let mut bytes = vec![NUL; self.max_bytes() * growth];
        let mut gaps = vec![Bit::ONE; bytes.len()];
        for (at, byte) in self.bytes.iter().enumerate() {
            bytes[at * growth] = *byte;
            gaps[at * growth] = Bit::ZERO;
        }
        for (old, new) in translations(from, to) {
            for start in 0..(self.max_bytes() + 1).saturating_sub(old.len()) {
                let is_here = self.has_literal_at(graph, start, old.as_bytes());
                for offset in 0..old.len() * growth {
                    let before = if offset % growth == 0 { old.as_bytes()[offset / growth] } else { 0 };
                    let after = new.as_bytes().get(offset).copied().unwrap_or(0);
                    let at = start * growth + offset;
                    for bit in (0..8).filter(|bit| (before ^ after) >> bit & 1 == 1) {
                        bytes[at][bit] = graph.xor(bytes[at][bit], is_here);
                    }
                    if (before == 0) != (after == 0) {
                        gaps[at] = graph.xor(gaps[at], is_here);
                    }
                }
            }
        }
        Text { bytes }.without_gaps(graph, &gaps)
    }

    /// Returns how many times as long [`translate`](Text::translate) can make a text.
    pub fn translation_growth(from: &str, to: &str) -> usize {
        translations(from, to).iter().map(|(old, new)| new.len().div_ceil(old.len())).fold(1, usize::max)
    }
}

/// Of a character that `from` repeats, the first place counts.
fn translations(from: &str, to: &str) -> BTreeMap<String, String> {
    let mut replacements = to.chars();
    let mut translations = BTreeMap::new();
    for old in from.chars() {
        let new = replacements.next().map(String::from).unwrap_or_default();
        translations.entry(String::from(old)).or_insert(new);
    }
    translations
}
