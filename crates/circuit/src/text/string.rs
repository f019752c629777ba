//! The text type, with its comparisons and its length.

use num_bigint::BigInt;
use orq_meter::spend;

use super::byte::{Byte, MAX_CHARACTER_BYTES, NUL, byte_as_constant, constant_byte, is_continuation, is_present};
use super::flags;
use crate::graph::{Bit, Graph, bit_at};
use crate::int::Int;
use crate::int::binary::at_most;

/// Testing every byte for the end takes this many times the usual extra gates for the rounds that it saves.
const FLAT_END_FACTOR: usize = 8;

/// A text of hidden length for each row. Every byte after its end is zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Text {
    pub(super) bytes: Vec<Byte>,
}

impl Text {
    /// Makes the same text in every row. A NUL ends it.
    pub fn constant(text: &str) -> Text {
        spend(text.len());
        Text { bytes: text.bytes().take_while(|&byte| byte != 0).map(constant_byte).collect() }
    }

    pub fn as_constant(&self) -> Option<String> {
        spend(self.max_bytes());
        let mut bytes = self.bytes.iter().map(byte_as_constant).collect::<Option<Vec<u8>>>()?;
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Makes a text whose byte `j` has plane `8 * j + k` as its bit `k`.
    pub fn from_planes(planes: &[Bit]) -> Text {
        spend(planes.len() / 4);
        let byte = |planes: &[Bit]| std::array::from_fn(|bit| bit_at(planes, bit));
        Text { bytes: planes.chunks(8).map(byte).collect() }
    }

    pub fn planes(&self) -> Vec<Bit> {
        spend(self.max_bytes());
        self.bytes.as_flattened().to_vec()
    }

    pub fn max_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the same text in at least `bytes` bytes.
    pub fn padded(&self, bytes: usize) -> Text {
        self.resized(bytes.max(self.max_bytes()))
    }

    /// Returns a sort key: an unsigned word, lowest first, whose order among texts of equal
    /// [`max_bytes`](Text::max_bytes) is theirs.
    pub fn key(&self) -> Vec<Bit> {
        spend(self.max_bytes());
        self.bytes.iter().rev().flatten().copied().collect()
    }

    pub fn equal(&self, graph: &Graph, other: &Text) -> Bit {
        let [a, b] = self.deciding_bytes(other);
        graph.equal_words(&a.planes(), &b.planes())
    }

    pub fn less(&self, graph: &Graph, other: &Text) -> Bit {
        let [a, b] = self.deciding_bytes(other);
        graph.less_words(&a.key(), &b.key())
    }

    pub fn select(graph: &Graph, condition: Bit, then: &Text, otherwise: &Text) -> Text {
        Text::from_planes(&graph.mux_words(condition, &then.planes(), &otherwise.planes())).compact()
    }

    /// Counts the characters.
    pub fn length(&self, graph: &Graph) -> Int {
        let bytes = self.octet_length(graph);
        let continuations = flags::count(graph, self.bytes.iter().map(|byte| is_continuation(graph, byte)).collect());
        let least = self.min_bytes().div_ceil(MAX_CHARACTER_BYTES);
        bytes.subtract(graph, &continuations).within(&least.into(), bytes.high()).tight(graph)
    }

    pub fn octet_length(&self, graph: &Graph) -> Int {
        flags::run_length(graph, &self.presence(graph))
    }

    /// Returns both texts up to the byte after the shorter one's last. Later bytes cannot change a comparison.
    fn deciding_bytes(&self, other: &Text) -> [Text; 2] {
        let bytes = self.max_bytes().min(other.max_bytes()) + 1;
        [self.resized(bytes), other.resized(bytes)]
    }

    pub(super) fn byte(&self, index: usize) -> &Byte {
        spend(1);
        self.bytes.get(index).unwrap_or(&NUL)
    }

    pub(super) fn resized(&self, bytes: usize) -> Text {
        spend(bytes);
        Text { bytes: (0..bytes).map(|index| *self.byte(index)).collect() }
    }

    /// Drops the last bytes that are known to be zero.
    pub(super) fn compact(mut self) -> Text {
        self.bytes.truncate(self.bytes.iter().position(|byte| *byte == NUL).unwrap_or(self.bytes.len()));
        self
    }

    /// Drops spare bytes, for a caller who knows that the text has at most `characters`.
    pub(super) fn limited(mut self, characters: &BigInt) -> Text {
        self.bytes.truncate(at_most(characters, self.bytes.len()) * MAX_CHARACTER_BYTES);
        self
    }

    /// Counts the bytes that every row is known to have.
    pub(super) fn min_bytes(&self) -> usize {
        self.bytes.iter().rposition(|byte| byte.contains(&Bit::ONE)).map_or(0, |last| last + 1)
    }

    /// Returns, for each byte, whether it lies before the end.
    pub(super) fn presence(&self, graph: &Graph) -> Vec<Bit> {
        let (known, unknown) = self.bytes.split_at(self.min_bytes());
        let mut present = vec![Bit::ONE; known.len()];
        if unknown.len() <= 4 || graph.prefers_shallow(unknown.iter().flatten().copied(), FLAT_END_FACTOR) {
            present.extend(unknown.iter().map(|byte| is_present(graph, byte)));
        } else {
            present.extend(search_for_end(graph, unknown));
        }
        present
    }

    /// Returns the length in one-hot form, with a flag for each length from zero to [`max_bytes`](Text::max_bytes).
    pub(super) fn ends(&self, graph: &Graph) -> Vec<Bit> {
        let present = [&[Bit::ONE], &self.presence(graph)[..], &[Bit::ZERO]].concat();
        present.windows(2).map(|pair| graph.xor(pair[0], pair[1])).collect()
    }
}

/// One of the spans of bytes in which a binary search may find itself.
struct SearchSpan {
    middle: usize,
    /// The text ends inside this span.
    holds_end: Bit,
    /// The text goes on past this span.
    ends_later: Bit,
}

/// Returns, for each byte, whether it lies before the end, by an oblivious binary search. Each step fetches one byte
/// from the middle of the span where the end lies, and tests it.
fn search_for_end(graph: &Graph, bytes: &[Byte]) -> Vec<Bit> {
    let mut present = vec![Bit::ZERO; bytes.len()];
    for level in (0..orq_cost::bits_for(bytes.len() + 1)).rev() {
        let step: usize = 1 << level;
        let mut spans = Vec::new();
        for middle in (step - 1..bytes.len()).step_by(2 * step) {
            let reaches_span = middle.checked_sub(step).map_or(Bit::ONE, |before| present[before]);
            let ends_later = bit_at(&present, middle + step);
            spans.push(SearchSpan { middle, holds_end: graph.xor(reaches_span, ends_later), ends_later });
        }
        let fetch = |bit: usize| graph.and_sum(spans.iter().map(|span| (span.holds_end, bytes[span.middle][bit])));
        let middle_is_present = is_present(graph, &std::array::from_fn(fetch));
        for span in spans {
            present[span.middle] = graph.xor(span.ends_later, graph.and(span.holds_end, middle_is_present));
        }
    }
    present
}
