//! Upper and lower case, by Unicode's mapping of one character to one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::byte::{Byte, MAX_CHARACTER_BYTES, byte_is, is_continuation, is_digit};
use super::string::Text;
use crate::graph::{Bit, Graph};

/// The bit in which the cases of an ASCII letter differ.
const CASE_BIT: usize = 5;
/// The payload of a continuation byte is its low bits, which tell it from others.
const PAYLOAD_BITS: usize = 6;
/// No later character has a case.
const LAST_LETTER: char = '\u{1ffff}';

/// After a byte's own planes comes one that says whether the byte has become a gap.
const GAP: usize = 8;

/// What a mapping does to the letters past ASCII. The keys are all of a letter's bytes but the last.
type CaseMap = BTreeMap<Vec<u8>, Flips>;

/// For each byte of a letter and each plane, this holds the set of payloads of the last byte for which that plane
/// flips. A set is a bit mask.
type Flips = [[u64; GAP + 1]; MAX_CHARACTER_BYTES];

static TO_LOWER: LazyLock<CaseMap> = LazyLock::new(|| case_map('\u{80}'..=LAST_LETTER, lower_character));
static TO_UPPER: LazyLock<CaseMap> = LazyLock::new(|| case_map('\u{80}'..=LAST_LETTER, upper_character));

/// The only letters past ASCII whose lower case is in it: a dotted I and the sign for kelvin.
const LOWER_IN_ASCII: [char; 2] = ['\u{130}', '\u{212a}'];

/// A text has a fixed room, so a letter stays as it is if its other case has more bytes.
fn unless_longer(character: char, mapped: Option<char>) -> char {
    mapped.filter(|mapped| mapped.len_utf8() <= character.len_utf8()).unwrap_or(character)
}

pub(super) fn lower_character(character: char) -> char {
    // Only the dotted I becomes two characters, of which the second is its dot.
    unless_longer(character, character.to_lowercase().next())
}

fn upper_character(character: char) -> char {
    let mut upper = character.to_uppercase();
    let mapped = match character {
        _ if upper.len() == 1 => upper.next(),
        // A Greek letter with an iota below it has a capital that keeps the iota there.
        '\u{1f80}'..='\u{1ff3}' => {
            (character..'\u{2000}').skip(1).find(|&capital| lower_character(capital) == character)
        }
        _ => None,
    };
    unless_longer(character, mapped)
}

fn case_map(letters: impl Iterator<Item = char>, map: fn(char) -> char) -> CaseMap {
    let mut case_map = CaseMap::new();
    for letter in letters.filter(|&letter| map(letter) != letter) {
        let old = String::from(letter).into_bytes();
        let mut new = [0; MAX_CHARACTER_BYTES];
        map(letter).encode_utf8(&mut new);
        let last = old.len() - 1;
        let flips = case_map.entry(old[..last].to_vec()).or_default();
        for offset in 0..old.len() {
            let flipped = u64::from(old[offset] ^ new[offset]) | u64::from(new[offset] == 0) << GAP;
            for (plane, payloads) in flips[offset].iter_mut().enumerate() {
                *payloads |= (flipped >> plane & 1) << payload(old[last]);
            }
        }
    }
    case_map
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

/// Returns whether the byte is an ASCII letter, in lower case if `lower` and else in upper.
fn is_letter(graph: &Graph, byte: &Byte, lower: bool) -> Bit {
    let [a, b, c, d, e, ..] = *byte;
    // The low five bits of a letter count from 1 to 26.
    let past_z = graph.all([e, d, graph.or(c, graph.and(a, b))]);
    let in_alphabet = graph.xor(graph.any([a, b, c, d, e]), past_z);
    graph.all([graph.not(byte[7]), byte[6], graph.not_if(byte[CASE_BIT], !lower), in_alphabet])
}

/// A text whose letters have been mapped where they stand. One that got shorter is followed by gaps.
struct MappedText {
    bytes: Vec<Byte>,
    gaps: Vec<Bit>,
}

impl MappedText {
    fn close_gaps(self, graph: &Graph) -> Text {
        let text = Text { bytes: self.bytes };
        if self.gaps.iter().all(|&gap| gap == Bit::ZERO) { text } else { text.without_gaps(graph, &self.gaps) }
    }
}

impl Text {
    /// A letter whose other case is several characters or has more bytes, such as `ß` or `ɐ`, stays as it is.
    pub fn lower(&self, graph: &Graph) -> Text {
        match self.as_constant() {
            Some(constant) => Text::constant(&constant.chars().map(lower_character).collect::<String>()),
            None => self.map_letters(graph, &TO_LOWER, false).close_gaps(graph),
        }
    }

    /// This covers the same letters as [`lower`](Text::lower).
    pub fn upper(&self, graph: &Graph) -> Text {
        match self.as_constant() {
            Some(constant) => Text::constant(&constant.chars().map(upper_character).collect::<String>()),
            None => self.map_letters(graph, &TO_UPPER, true).close_gaps(graph),
        }
    }

    /// Puts the start of each word in upper case, and the rest in lower case. Past ASCII, only the signs of Latin-1
    /// below U+00C0 and those from U+2000 to U+2FFF separate words.
    pub fn initcap(&self, graph: &Graph) -> Text {
        let upper = self.map_letters(graph, &TO_UPPER, true);
        let mut mapped = self.map_letters(graph, &TO_LOWER, false);
        let follows_word = |at: usize| if at == 0 { Bit::ZERO } else { self.is_in_word(graph, at - 1) };
        let follows_word: Vec<Bit> = (0..self.max_bytes()).map(follows_word).collect();
        for at in 0..self.max_bytes() {
            // The last byte up to this one that starts a character decides.
            let mut inside = Bit::ZERO;
            let earliest = at.saturating_sub(MAX_CHARACTER_BYTES - 1);
            for (byte, &follows) in self.bytes[earliest..=at].iter().zip(&follows_word[earliest..]) {
                inside = graph.mux(is_continuation(graph, byte), inside, follows);
            }
            mapped.bytes[at] =
                std::array::from_fn(|bit| graph.mux(inside, mapped.bytes[at][bit], upper.bytes[at][bit]));
            mapped.gaps[at] = graph.mux(inside, mapped.gaps[at], upper.gaps[at]);
        }
        mapped.close_gaps(graph)
    }

    /// Returns whether a character that ends at this byte is part of a word.
    fn is_in_word(&self, graph: &Graph, at: usize) -> Bit {
        // A sign is known by its leading byte, which stands one or two bytes before its last.
        let mut leads_sign = Vec::new();
        for (back, lead) in [(1, 0xc2), (2, 0xe2)] {
            if at >= back {
                leads_sign.push(byte_is(graph, &self.bytes[at - back], lead));
            }
        }
        let is_sign = graph.any(leads_sign);
        let byte = &self.bytes[at];
        let ascii = [is_letter(graph, byte, true), is_letter(graph, byte, false), is_digit(graph, byte)];
        graph.xor(graph.parity(ascii), graph.and_not(byte[7], is_sign))
    }

    /// Lowers just those letters that could then match a pattern of ASCII.
    pub(super) fn lower_for_ascii(&self, graph: &Graph, pattern: &str) -> Text {
        let pattern = pattern.to_ascii_lowercase();
        let letters = LOWER_IN_ASCII.into_iter().filter(|&letter| pattern.contains(lower_character(letter)));
        self.map_letters(graph, &case_map(letters, lower_character), false).close_gaps(graph)
    }

    fn map_letters(&self, graph: &Graph, case_map: &CaseMap, from_lower: bool) -> MappedText {
        let mut mapped = MappedText { bytes: self.bytes.clone(), gaps: vec![Bit::ZERO; self.max_bytes()] };
        for byte in &mut mapped.bytes {
            byte[CASE_BIT] = graph.xor(byte[CASE_BIT], is_letter(graph, byte, from_lower));
        }
        if case_map.is_empty() {
            return mapped;
        }
        let payloads: Vec<DecodedPayload> = self.bytes.iter().map(|byte| DecodedPayload::of(graph, byte)).collect();
        // Each plane of each byte gets pairs of conditions, and flips where both of a pair hold.
        let mut flips: Vec<[Vec<(Bit, Bit)>; GAP + 1]> = vec![Default::default(); self.max_bytes()];
        for start in 0..self.max_bytes() {
            for (prefix, sets) in case_map.iter().filter(|(prefix, _)| start + prefix.len() < self.max_bytes()) {
                let mut has_prefix = graph.and(self.bytes[start][7], self.bytes[start][6]);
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
