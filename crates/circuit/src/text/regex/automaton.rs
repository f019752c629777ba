//! Matching, as the oblivious simulation of a position automaton (Glushkov, 1961).
//!
//! The text is read once, and each character or class of the pattern has a flag for each place in it. So the cost is
//! the pattern's size times the text's, and no pattern makes it explode.

use orq_meter::spend;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};
use regex_syntax::utf8::Utf8Sequences;

use super::syntax::parse;
use crate::graph::{Bit, Graph};
use crate::text::Text;
use crate::text::byte::{Byte, MAX_CHARACTER_BYTES, character_width, is_continuation, is_present};

/// The most parts of a pattern, once its counted repetitions are written out.
const MAX_PARTS: usize = 2000;

/// A parsed regular expression.
#[derive(Clone, Debug)]
pub struct Regex {
    /// A part comes after those that it is made of, so the last is the whole pattern.
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    /// One character of this class.
    Character(ClassUnicode),
    /// No character, at a place where this holds.
    Assertion(Look),
    Sequence(Vec<usize>),
    Choice(Vec<usize>),
    Optional(usize),
    OneOrMore(usize),
}

/// What a part of the pattern does at one place in the text.
#[derive(Clone, Copy)]
struct PartState {
    /// The part matches the empty text here.
    is_skipped: Bit,
    /// The pattern matches up to here, and its last character is the last of this part.
    has_ended: Bit,
}

impl PartState {
    /// Returns whether the pattern matches up to this part's end, given whether it does up to its start.
    fn passed(self, graph: &Graph, is_entered: Bit) -> Bit {
        graph.or(self.has_ended, graph.and(self.is_skipped, is_entered))
    }
}

impl Regex {
    /// The error says what is wrong with the pattern.
    pub fn parse(pattern: &str, ignore_case: bool) -> Result<Regex, String> {
        spend(200 * pattern.len());
        if pattern.chars().count() > MAX_PARTS {
            return Err(format!("it is over the limit of {MAX_PARTS} characters"));
        }
        let mut regex = Regex { parts: Vec::new() };
        regex.add(&parse(pattern, ignore_case)?)?;
        Ok(regex)
    }

    fn push(&mut self, part: Part) -> Result<usize, String> {
        spend(50);
        if self.parts.len() == MAX_PARTS {
            return Err(format!("with its repetitions written out, it is over the limit of {MAX_PARTS} parts"));
        }
        self.parts.push(part);
        Ok(self.parts.len() - 1)
    }

    fn add_all(&mut self, patterns: &[Hir]) -> Result<Vec<usize>, String> {
        patterns.iter().map(|pattern| self.add(pattern)).collect()
    }

    fn add(&mut self, pattern: &Hir) -> Result<usize, String> {
        let part = match pattern.kind() {
            HirKind::Empty => Part::Sequence(Vec::new()),
            HirKind::Literal(literal) => {
                let text = String::from_utf8_lossy(&literal.0);
                let only = |character| ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
                let characters = text.chars().map(|character| self.push(Part::Character(only(character))));
                Part::Sequence(characters.collect::<Result<_, _>>()?)
            }
            HirKind::Class(Class::Unicode(class)) => Part::Character(class.clone()),
            HirKind::Class(Class::Bytes(class)) => {
                Part::Character(class.to_unicode_class().ok_or("a class of bytes is not supported")?)
            }
            HirKind::Look(
                look @ (Look::Start
                | Look::End
                | Look::WordAscii
                | Look::WordAsciiNegate
                | Look::WordStartAscii
                | Look::WordEndAscii),
            ) => Part::Assertion(*look),
            HirKind::Look(_) => return Err("matching line by line is not supported".to_owned()),
            HirKind::Capture(group) => return self.add(&group.sub),
            HirKind::Concat(patterns) => Part::Sequence(self.add_all(patterns)?),
            HirKind::Alternation(patterns) => Part::Choice(self.add_all(patterns)?),
            HirKind::Repetition(repetition) => {
                let copies = repetition.max.unwrap_or(repetition.min.max(1));
                let mut sequence = Vec::new();
                for copy in 1..=copies {
                    let mut part = self.add(&repetition.sub)?;
                    if repetition.max.is_none() && copy == copies {
                        part = self.push(Part::OneOrMore(part))?;
                    }
                    if copy > repetition.min {
                        part = self.push(Part::Optional(part))?;
                    }
                    sequence.push(part);
                }
                Part::Sequence(sequence)
            }
        };
        self.push(part)
    }

    /// Returns whether the pattern matches some part of the text.
    pub fn is_match(&self, graph: &Graph, text: &Text) -> Bit {
        let mut entries = Vec::new();
        let mut matches = Vec::new();
        for place in 0..=text.max_bytes() {
            spend(10 * self.parts.len());
            let states = self.states(graph, text, &entries, place);
            matches.extend(states.last().map(|whole| whole.passed(graph, Bit::ONE)));
            entries.push(self.entries(graph, &states));
        }
        graph.any(matches)
    }

    /// Works upwards from the characters that end at this place. `entries` has those of each earlier place.
    fn states(&self, graph: &Graph, text: &Text, entries: &[Vec<Bit>], place: usize) -> Vec<PartState> {
        let mut states: Vec<PartState> = Vec::with_capacity(self.parts.len());
        for (index, part) in self.parts.iter().enumerate() {
            let state = match part {
                Part::Character(class) => {
                    let mut arrivals = Vec::new();
                    for (start, earlier) in entries.iter().enumerate().rev().take(MAX_CHARACTER_BYTES) {
                        let is_entered = earlier[index];
                        if is_entered != Bit::ZERO {
                            arrivals.push((is_entered, is_in_class(graph, &text.bytes[start..place], class)));
                        }
                    }
                    PartState { is_skipped: Bit::ZERO, has_ended: graph.and_sum(arrivals) }
                }
                Part::Assertion(look) => {
                    PartState { is_skipped: holds(graph, text, place, *look), has_ended: Bit::ZERO }
                }
                Part::Sequence(parts) => PartState {
                    is_skipped: graph.all(parts.iter().map(|&part| states[part].is_skipped)),
                    has_ended: parts.iter().fold(Bit::ZERO, |has_ended, &part| states[part].passed(graph, has_ended)),
                },
                Part::Choice(parts) => PartState {
                    is_skipped: graph.any(parts.iter().map(|&part| states[part].is_skipped)),
                    has_ended: graph.any(parts.iter().map(|&part| states[part].has_ended)),
                },
                Part::Optional(part) => PartState { is_skipped: Bit::ONE, ..states[*part] },
                Part::OneOrMore(part) => states[*part],
            };
            states.push(state);
        }
        states
    }

    /// Works downwards, and returns for each part whether the pattern matches up to its start. A match may begin
    /// anywhere.
    fn entries(&self, graph: &Graph, states: &[PartState]) -> Vec<Bit> {
        let mut entries = vec![Bit::ONE; self.parts.len()];
        for (index, part) in self.parts.iter().enumerate().rev() {
            let mut is_entered = entries[index];
            match part {
                Part::Character(_) | Part::Assertion(_) => {}
                Part::Sequence(parts) => {
                    for &part in parts {
                        entries[part] = is_entered;
                        is_entered = states[part].passed(graph, is_entered);
                    }
                }
                Part::Choice(parts) => {
                    for &part in parts {
                        entries[part] = is_entered;
                    }
                }
                Part::Optional(part) => entries[*part] = is_entered,
                Part::OneOrMore(part) => entries[*part] = graph.or(is_entered, states[*part].has_ended),
            }
        }
        entries
    }
}

/// Returns whether the assertion holds before the byte at `place`.
fn holds(graph: &Graph, text: &Text, place: usize, look: Look) -> Bit {
    let next = text.byte(place);
    let previous = place.checked_sub(1).map(|before| text.byte(before));
    let is_reached = || previous.map_or(Bit::ONE, |byte| is_present(graph, byte));
    let is_word = |byte: &Byte| is_among(graph, byte, |value| value.is_ascii_alphanumeric() || value == b'_');
    let follows_word = || previous.map_or(Bit::ZERO, is_word);
    match look {
        Look::Start => Bit::constant(place == 0),
        Look::End => graph.xor(is_reached(), is_present(graph, next)),
        Look::WordStartAscii => graph.and_not(is_word(next), follows_word()),
        Look::WordEndAscii => graph.and_not(follows_word(), is_word(next)),
        Look::WordAscii => graph.xor(follows_word(), is_word(next)),
        _ => {
            let is_between_characters = graph.xor(is_reached(), is_continuation(graph, next));
            graph.and_not(is_between_characters, graph.xor(follows_word(), is_word(next)))
        }
    }
}

/// Returns whether the bytes are one whole character of the class.
fn is_in_class(graph: &Graph, bytes: &[Byte], class: &ClassUnicode) -> Bit {
    let ranges = class.ranges();
    spend(20 * ranges.len());
    if let [byte] = bytes {
        let has = |character: char| ranges.iter().any(|range| (range.start()..=range.end()).contains(&character));
        return is_among(graph, byte, |value| (1..0x80).contains(&value) && has(value.into()));
    }
    if ranges.last().is_some_and(|range| range.start() <= '\u{80}' && range.end() == char::MAX) {
        return character_width(graph, &bytes[0])[bytes.len() - 1];
    }
    let sequences = ranges.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
    let mut tests = Vec::new();
    for sequence in sequences.filter(|sequence| sequence.len() == bytes.len()) {
        let pairs = bytes.iter().zip(sequence.as_slice());
        tests.push(graph.all(pairs.map(|(byte, range)| is_among(graph, byte, |value| range.matches(value)))));
    }
    graph.parity(tests)
}

/// Returns whether the byte has one of some values. All such tests share the decoding of the byte's two halves, after
/// which each is one inner product.
fn is_among(graph: &Graph, byte: &Byte, has: impl Fn(u8) -> bool) -> Bit {
    spend(256);
    let lows = graph.one_hot(&byte[..4], 16);
    let highs = graph.one_hot(&byte[4..], 16);
    let mut rows = Vec::new();
    for (high, &selector) in (0..16).zip(&highs) {
        let members = (0..16).zip(&lows).filter(|(low, _)| has(high << 4 | low));
        let members: Vec<Bit> = members.map(|(_, &low)| low).collect();
        rows.push((selector, if members.len() == lows.len() { Bit::ONE } else { graph.parity(members) }));
    }
    graph.and_sum(rows)
}
