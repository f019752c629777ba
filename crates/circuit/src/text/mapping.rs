//! Replaces many characters past ASCII at once, each by a text that is no longer.

use std::collections::BTreeMap;

use super::byte::{Byte, MAX_CHARACTER_BYTES, PAYLOAD_BITS};
use super::string::Text;
use crate::graph::{Bit, Graph};

/// After a byte's own planes comes one that says whether the byte has become a gap.
const GAP: usize = 8;

/// For each byte of a character and each plane, this holds the set of payloads of the last byte for which that plane
/// flips. A set is a bit mask.
type Flips = [[u64; GAP + 1]; MAX_CHARACTER_BYTES];

/// What a mapping does to the characters past ASCII.
pub(super) struct CharacterMap {
    /// The keys are all of a character's bytes but the last.
    flips: BTreeMap<Vec<u8>, Flips>,
}

impl CharacterMap {
    pub(super) fn new(replacements: impl Iterator<Item = (char, String)>) -> CharacterMap {
        let mut map = CharacterMap { flips: BTreeMap::new() };
        for (character, new) in replacements {
            let old = String::from(character).into_bytes();
            debug_assert!(new.len() <= old.len(), "{character} would grow");
            let last = old.len() - 1;
            let flips = map.flips.entry(old[..last].to_vec()).or_default();
            for offset in 0..old.len() {
                let new = new.as_bytes().get(offset).copied().unwrap_or(0);
                let flipped = u64::from(old[offset] ^ new) | u64::from(new == 0) << GAP;
                for (plane, payloads) in flips[offset].iter_mut().enumerate() {
                    *payloads |= (flipped >> plane & 1) << payload(old[last]);
                }
            }
        }
        map
    }

    /// Replaces the characters of `text` in `mapped`, which differs from it only in ASCII.
    pub(super) fn apply(&self, graph: &Graph, text: &Text, mut mapped: MappedText) -> MappedText {
        if self.flips.is_empty() {
            return mapped;
        }
        let payloads: Vec<DecodedPayload> = text.bytes.iter().map(|byte| DecodedPayload::of(graph, byte)).collect();
        // Each plane of each byte gets pairs of conditions, and flips where both of a pair hold.
        let mut flips: Vec<[Vec<(Bit, Bit)>; GAP + 1]> = vec![Default::default(); text.max_bytes()];
        for start in 0..text.max_bytes() {
            for (prefix, sets) in self.flips.iter().filter(|(prefix, _)| start + prefix.len() < text.max_bytes()) {
                let mut has_prefix = graph.and(text.bytes[start][7], text.bytes[start][6]);
                for (own, &byte) in payloads[start..].iter().zip(prefix) {
                    has_prefix = graph.and(has_prefix, own.equals[payload(byte)]);
                }
                let last = &payloads[start + prefix.len()];
                for (of_byte, sets) in flips[start..].iter_mut().zip(sets) {
                    for (pairs, &set) in of_byte.iter_mut().zip(sets) {
                        if set != 0 {
                            pairs.push((has_prefix, last.is_among(graph, set)));
                        }
                    }
                }
            }
        }
        for (at, [planes @ .., gap]) in flips.into_iter().enumerate() {
            for (plane, pairs) in mapped.bytes[at].iter_mut().zip(planes) {
                *plane = graph.xor(*plane, graph.and_sum(pairs));
            }
            mapped.gaps[at] = graph.and_sum(gap);
        }
        mapped
    }
}

fn payload(byte: u8) -> usize {
    usize::from(byte) % (1 << PAYLOAD_BITS)
}

/// The payload of one byte, decoded to a flag for each value.
struct DecodedPayload {
    /// The payload is this value.
    equals: Vec<Bit>,
    /// The payload is this value, or a lower one of the same parity.
    reaches: Vec<Bit>,
}

impl DecodedPayload {
    fn of(graph: &Graph, byte: &Byte) -> DecodedPayload {
        let equals = graph.one_hot(&byte[..PAYLOAD_BITS], 1 << PAYLOAD_BITS);
        let mut reaches = equals.clone();
        for value in 2..reaches.len() {
            reaches[value] = graph.xor(reaches[value], reaches[value - 2]);
        }
        DecodedPayload { equals, reaches }
    }

    /// Letters of one case come in runs, or take turns with the other case, so a set has few edges.
    fn is_among(&self, graph: &Graph, set: u64) -> Bit {
        let edges = set ^ set >> 2;
        graph.parity((0..self.reaches.len()).filter(|value| edges >> value & 1 == 1).map(|value| self.reaches[value]))
    }
}

/// A text whose characters have been replaced where they stand. One that got shorter is followed by gaps.
pub(super) struct MappedText {
    pub bytes: Vec<Byte>,
    pub gaps: Vec<Bit>,
}

impl MappedText {
    pub(super) fn unchanged(text: &Text) -> MappedText {
        MappedText { bytes: text.bytes.clone(), gaps: vec![Bit::ZERO; text.max_bytes()] }
    }

    pub(super) fn close_gaps(self, graph: &Graph) -> Text {
        Text { bytes: self.bytes }.without_gaps(graph, &self.gaps)
    }
}
