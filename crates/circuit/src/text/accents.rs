//! Letters without their accents.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;

use super::mapping::{CharacterMap, MappedText};
use super::string::Text;
use crate::graph::Graph;

const COMBINING_ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';

/// These hold the accented letters of Latin and Greek, the accents by themselves, and the two cases of Cyrillic `ё`.
/// Cyrillic's other marks make letters of their own.
const ACCENTED: [RangeInclusive<char>; 6] =
    ['\u{c0}'..='\u{24f}', COMBINING_ACCENTS, '\u{386}'..='\u{3ce}', 'Ё'..='Ё', 'ё'..='ё', '\u{1e00}'..='\u{1ffc}'];

/// Unicode does not decompose these letters. Each word is one of them, followed by what it becomes.
const SPELLINGS: &str =
    "ÆAE æae ÐD ðd ØO øo ÞTH þth ßss ẞSS ĐD đd ĦH ħh ıi ĲIJ ĳij ĸq ĿL ŀl ŁL łl ŊN ŋn ŒOE œoe ŦT ŧt ſs";

static WITHOUT_ACCENTS: LazyLock<CharacterMap> =
    LazyLock::new(|| CharacterMap::new(ACCENTED.into_iter().flatten().map(|letter| (letter, without_accent(letter)))));

fn without_accent(character: char) -> String {
    if COMBINING_ACCENTS.contains(&character) {
        return String::new();
    }
    if !character.is_alphabetic() || !ACCENTED.iter().any(|letters| letters.contains(&character)) {
        return character.into();
    }
    let base = std::iter::once(character).nfd().next().unwrap_or(character);
    let spelling = SPELLINGS.split(' ').find_map(|word| word.strip_prefix(base));
    spelling.map_or_else(|| base.into(), String::from)
}

impl Text {
    /// Takes the accents off Latin and Greek letters, and spells letters such as `ß` and `ø` in ASCII.
    pub fn unaccent(&self, graph: &Graph) -> Text {
        match self.as_constant() {
            Some(constant) => Text::constant(&constant.chars().map(without_accent).collect::<String>()),
            None => WITHOUT_ACCENTS.apply(graph, self, MappedText::unchanged(self)).close_gaps(graph),
        }
    }
}
