//! Secret text: valid UTF-8 without NUL, padded with zeros to a public number of bytes.
//!
//! Functions follow PostgreSQL under the C collation, and count characters.

mod case;
mod cast;
mod edit;
mod flags;
mod like;
mod search;

use orq_meter::spend;

use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::math::integers::at_most;

/// Eight planes, lowest first.
type Byte = [Bit; 8];

const NUL: Byte = [Bit::ZERO; 8];
const MAX_CHARACTER_BYTES: usize = 4;
/// Testing every byte for the end takes this many times the usual extra gates for the rounds that it saves.
const FLAT_END_FACTOR: usize = 8;

/// For each row, a text of hidden length. Every byte after its end is zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Text {
    bytes: Vec<Byte>,
}

fn constant_byte(value: u8) -> Byte {
    std::array::from_fn(|bit| Bit::constant(value >> bit & 1 == 1))
}

fn is_present(graph: &Graph, byte: &Byte) -> Bit {
    if byte.contains(&Bit::ONE) { Bit::ONE } else { graph.any(*byte) }
}

/// Whether the byte is a later one of its character.
fn is_continuation(graph: &Graph, byte: &Byte) -> Bit {
    graph.and_not(byte[7], byte[6])
}

fn masked(graph: &Graph, byte: &Byte, keep: Bit) -> Byte {
    byte.map(|bit| graph.and(bit, keep))
}

/// XORs `literal` over the start of `bytes` in the rows where `condition` is set.
fn overlay(graph: &Graph, bytes: &mut [Byte], literal: &[u8], condition: Bit) {
    for (byte, value) in bytes.iter_mut().zip(literal) {
        for bit in (0..8).filter(|bit| value >> bit & 1 == 1) {
            byte[bit] = graph.xor(byte[bit], condition);
        }
    }
}

impl Text {
    /// The same text in every row. A NUL ends it.
    pub fn constant(text: &str) -> Text {
        spend(text.len());
        Text { bytes: text.bytes().take_while(|&byte| byte != 0).map(constant_byte).collect() }
    }

    pub fn as_constant(&self) -> Option<String> {
        spend(self.max_bytes());
        let value = |byte: &Byte| byte.iter().try_rfold(0, |high, bit| Some(high << 1 | u8::from(bit.as_constant()?)));
        let mut bytes = self.bytes.iter().map(value).collect::<Option<Vec<u8>>>()?;
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Plane `8 * j + k` is bit `k` of byte `j`.
    pub fn from_planes(planes: &[Bit]) -> Text {
        spend(planes.len() / 4);
        let byte = |planes: &[Bit]| std::array::from_fn(|bit| planes.get(bit).copied().unwrap_or(Bit::ZERO));
        Text { bytes: planes.chunks(8).map(byte).collect() }
    }

    pub fn planes(&self) -> Vec<Bit> {
        spend(self.max_bytes());
        self.bytes.as_flattened().to_vec()
    }

    pub fn max_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The same text in at least `bytes` bytes.
    pub fn padded(&self, bytes: usize) -> Text {
        self.resized(bytes.max(self.max_bytes()))
    }

    /// An unsigned word, lowest first, whose order among texts of equal [`max_bytes`](Text::max_bytes) is theirs.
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

    /// The number of characters.
    pub fn length(&self, graph: &Graph) -> Int {
        let bytes = self.octet_length(graph);
        let continuations = flags::count(graph, self.bytes.iter().map(|byte| is_continuation(graph, byte)).collect());
        let least = self.min_bytes().div_ceil(MAX_CHARACTER_BYTES);
        bytes.subtract(graph, &continuations).within(&least.into(), bytes.high()).tight(graph)
    }

    pub fn octet_length(&self, graph: &Graph) -> Int {
        flags::run_length(graph, &self.presence(graph))
    }

    /// Both texts up to the byte after the shorter one's last. Later bytes cannot change a comparison.
    fn deciding_bytes(&self, other: &Text) -> [Text; 2] {
        let bytes = self.max_bytes().min(other.max_bytes()) + 1;
        [self.resized(bytes), other.resized(bytes)]
    }

    fn byte(&self, index: usize) -> &Byte {
        spend(1);
        self.bytes.get(index).unwrap_or(&NUL)
    }

    fn resized(&self, bytes: usize) -> Text {
        spend(bytes);
        Text { bytes: (0..bytes).map(|index| *self.byte(index)).collect() }
    }

    /// Without the last bytes that are known to be zero.
    fn compact(mut self) -> Text {
        self.bytes.truncate(self.bytes.iter().position(|byte| *byte == NUL).unwrap_or(self.bytes.len()));
        self
    }

    /// For a caller who knows that the text has at most `characters`.
    fn limited(mut self, characters: &num_bigint::BigInt) -> Text {
        self.bytes.truncate(at_most(characters, self.bytes.len()) * MAX_CHARACTER_BYTES);
        self
    }

    /// The bytes that every row is known to have.
    fn min_bytes(&self) -> usize {
        self.bytes.iter().rposition(|byte| byte.contains(&Bit::ONE)).map_or(0, |last| last + 1)
    }

    /// For each byte, whether it lies before the end.
    fn presence(&self, graph: &Graph) -> Vec<Bit> {
        let (known, unknown) = self.bytes.split_at(self.min_bytes());
        let mut present = vec![Bit::ONE; known.len()];
        if unknown.len() <= 4 || graph.prefers_shallow(unknown.iter().flatten().copied(), FLAT_END_FACTOR) {
            present.extend(unknown.iter().map(|byte| is_present(graph, byte)));
            return present;
        }
        // A binary search. Each step fetches one byte from the middle of the span where the end lies, and tests it.
        present.resize(self.max_bytes(), Bit::ZERO);
        let found = &mut present[known.len()..];
        for step in (0..orq_cost::bits_for(unknown.len() + 1)).rev().map(|level| 1 << level) {
            let before = |at: usize| at.checked_sub(step).map_or(Bit::ONE, |at| found[at]);
            let after = |at: usize| found.get(at + step).copied().unwrap_or(Bit::ZERO);
            let middles = (step - 1..unknown.len()).step_by(2 * step);
            let spans: Vec<_> = middles.map(|at| (at, graph.xor(before(at), after(at)), after(at))).collect();
            let plane = |bit: usize| graph.and_sum(spans.iter().map(|&(at, inside, _)| (inside, unknown[at][bit])));
            let fetched = is_present(graph, &std::array::from_fn(plane));
            for (at, inside, beyond) in spans {
                found[at] = graph.xor(beyond, graph.and(inside, fetched));
            }
        }
        present
    }

    /// For each length from zero to [`max_bytes`](Text::max_bytes), whether the text has that many bytes.
    fn ends(&self, graph: &Graph) -> Vec<Bit> {
        let present = [&[Bit::ONE], &self.presence(graph)[..], &[Bit::ZERO]].concat();
        present.windows(2).map(|pair| graph.xor(pair[0], pair[1])).collect()
    }
}
