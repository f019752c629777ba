//! Upper and lower case, by Unicode's mapping of one character to one.

use std::sync::LazyLock;

use super::byte::{CASE_BIT, MAX_CHARACTER_BYTES, byte_is, is_continuation, is_digit, is_letter};
use super::mapping::{CharacterMap, MappedText};
use super::string::Text;
use crate::graph::{Bit, Graph};

/// No later character has a case.
const LAST_LETTER: char = '\u{1ffff}';

static TO_LOWER: LazyLock<CharacterMap> = LazyLock::new(|| case_map('\u{80}'..=LAST_LETTER, lower_character));
static TO_UPPER: LazyLock<CharacterMap> = LazyLock::new(|| case_map('\u{80}'..=LAST_LETTER, upper_character));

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

fn case_map(letters: impl Iterator<Item = char>, map: fn(char) -> char) -> CharacterMap {
    let changed = letters.filter(|&letter| map(letter) != letter);
    CharacterMap::new(changed.map(|letter| (letter, map(letter).into())))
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

    fn map_letters(&self, graph: &Graph, case_map: &CharacterMap, from_lower: bool) -> MappedText {
        let mut mapped = MappedText::unchanged(self);
        for byte in &mut mapped.bytes {
            byte[CASE_BIT] = graph.xor(byte[CASE_BIT], is_letter(graph, byte, from_lower));
        }
        case_map.apply(graph, self, mapped)
    }
}
