//! Cutting, joining and rewriting texts.

use std::collections::BTreeSet;

use num_bigint::BigInt;
use num_traits::Signed;

use super::byte::{Byte, MAX_CHARACTER_BYTES, is_continuation};
use super::compaction::resize_gaps;
use super::flags;
use super::string::Text;
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{assume, at_most, clamp, shift_down};

impl Text {
    /// Returns the characters from position `from`, counted from one, to before position `from + count`.
    pub fn substring(&self, graph: &Graph, from: &Int, count: Option<&Int>) -> Text {
        let skipped = from.plus(&BigInt::from(-1));
        let skipped_bytes = flags::run_length(graph, &self.first_characters(graph, &skipped));
        let Some(count) = count else { return self.skip_bytes(graph, &skipped_bytes) };
        let head = self.keep_prefix(graph, &self.first_characters(graph, &skipped.add(graph, count)));
        head.skip_bytes(graph, &skipped_bytes).limited(count.high())
    }

    /// Returns the first `count` characters, or all but the last `-count`.
    pub fn left(&self, graph: &Graph, count: &Int) -> Text {
        let kept = match count.is_negative(graph) {
            Bit::ZERO => count.clone(),
            negative => Int::select(graph, negative, &self.length(graph).add(graph, count), count),
        };
        self.keep_prefix(graph, &self.first_characters(graph, &kept))
    }

    /// Returns the last `count` characters, or all but the first `-count`.
    pub fn right(&self, graph: &Graph, count: &Int) -> Text {
        let end = Int::select(graph, count.is_negative(graph), &Int::constant(0), &self.length(graph));
        let tail = self.substring(graph, &end.subtract(graph, count).plus(&BigInt::from(1)), None);
        if count.low().is_negative() { tail } else { tail.limited(count.high()) }
    }

    pub fn concat(&self, graph: &Graph, other: &Text) -> Text {
        let length = self.octet_length(graph);
        // The other text must move up by this length. The shifter moves down, so it works on the reversed planes.
        let mut backwards = other.padded(other.max_bytes() + at_most(length.high(), self.max_bytes())).planes();
        let planes = backwards.len();
        backwards.reverse();
        let mut moved = shift_down(graph, &backwards, &length, 8);
        moved.resize(planes, Bit::ZERO);
        let own = self.planes().into_iter().chain(std::iter::repeat(Bit::ZERO));
        let joined: Vec<Bit> = moved.into_iter().rev().zip(own).map(|(a, b)| graph.xor(a, b)).collect();
        Text::from_planes(&joined).compact()
    }

    /// Removes any of `characters` from the chosen ends.
    pub fn trim(&self, graph: &Graph, characters: &str, leading: bool, trailing: bool) -> Text {
        let listed = self.belongs_to(graph, characters);
        let mut trimmed = self.clone();
        if trailing {
            let others = self.presence(graph).into_iter().zip(&listed).map(|(byte, &listed)| graph.xor(byte, listed));
            trimmed = self.keep_prefix(graph, &flags::suffix_or(graph, others.collect()));
        }
        if leading {
            let others = listed.into_iter().map(|listed| graph.not(listed)).collect();
            trimmed = trimmed.skip_bytes(graph, &flags::leading_zeros(graph, others));
        }
        trimmed
    }

    pub fn replace(&self, graph: &Graph, from: &str, to: &str) -> Text {
        if from.is_empty() || from.contains('\0') {
            return self.clone();
        }
        if let Some(constant) = self.as_constant() {
            return Text::constant(&constant.replace(from, to));
        }
        let mut marks = self.disjoint_occurrences(graph, from.as_bytes());
        let mut bytes = self.bytes.clone();
        // Each occurrence is cleared to a gap, which is resized and then filled.
        xor_at_marks(graph, &mut bytes, &marks, from);
        if from.len() != to.len() {
            (bytes, marks) = resize_gaps(graph, &bytes, &marks, from.len(), to.len());
        }
        xor_at_marks(graph, &mut bytes, &marks, to);
        Text { bytes }.compact()
    }

    /// Returns the field with this number, counted from one, or from the end if it is negative. There is no field zero.
    pub fn split_part(&self, graph: &Graph, delimiter: &str, field: i64) -> Text {
        if delimiter.is_empty() || delimiter.contains('\0') {
            return if field.unsigned_abs() == 1 { self.clone() } else { Text::constant("") };
        }
        let delimiters = self.disjoint_occurrences(graph, delimiter.as_bytes());
        // This counts, for each byte, the delimiters that have begun by then.
        let begun = flags::prefix_sums(graph, &delimiters, delimiter.len());
        let Some(total) = begun.last() else { return self.clone() };
        // Fields are numbered from the left here. Any number below one gives no text.
        let number = if field < 0 { total.plus(&(BigInt::from(field) + 2)) } else { Int::constant(field) };
        let number = clamp(graph, &number, total.high() + 2);
        let kept: Vec<Bit> = begun.iter().map(|count| count.less(graph, &number)).collect();
        let zero = Int::constant(0);
        let before = clamp(graph, &number.plus(&BigInt::from(-1)), total.high() + 1);
        let ended = std::iter::repeat_n(&zero, delimiter.len()).chain(&begun).take(self.max_bytes());
        let skipped: Vec<Bit> = ended.map(|count| count.less(graph, &before)).collect();
        self.keep_prefix(graph, &kept).skip_bytes(graph, &flags::run_length(graph, &skipped))
    }

    /// Returns, for each byte, whether its character is one of `characters`.
    pub(super) fn belongs_to(&self, graph: &Graph, characters: &str) -> Vec<Bit> {
        let mut listed = vec![Bit::ZERO; self.max_bytes()];
        for character in characters.chars().filter(|&character| character != '\0').collect::<BTreeSet<char>>() {
            let literal = String::from(character);
            for start in 0..listed.len() {
                let here = self.has_literal_at(graph, start, literal.as_bytes());
                for flag in listed[start..].iter_mut().take(literal.len()) {
                    *flag = graph.xor(*flag, here);
                }
            }
        }
        listed
    }

    pub(super) fn skip_bytes(&self, graph: &Graph, count: &Int) -> Text {
        Text::from_planes(&shift_down(graph, &self.planes(), count, 8)).compact()
    }

    /// Removes the marked bytes, which are zero.
    pub(super) fn without_gaps(&self, graph: &Graph, gaps: &[Bit]) -> Text {
        if gaps.iter().all(|&gap| gap == Bit::ZERO) {
            return self.clone();
        }
        let (bytes, _) = resize_gaps(graph, &self.bytes, gaps, 1, 0);
        Text { bytes }.compact()
    }

    /// Keeps the first bytes, as far as their flags are set.
    fn keep_prefix(&self, graph: &Graph, kept: &[Bit]) -> Text {
        let bytes = self.bytes.iter().zip(kept).map(|(byte, &keep)| byte.map(|bit| graph.and(bit, keep))).collect();
        Text { bytes }.compact()
    }

    /// Returns, for each byte that may be among the first `count` characters, whether it is. Padding counts as
    /// characters.
    fn first_characters(&self, graph: &Graph, count: &Int) -> Vec<Bit> {
        let count = clamp(graph, count, self.max_bytes());
        let reach = at_most(&(count.high() * MAX_CHARACTER_BYTES), self.max_bytes());
        let begins = |at: usize| if at == 0 { Bit::ONE } else { graph.not(is_continuation(graph, &self.bytes[at])) };
        let positions = flags::prefix_sums(graph, &(0..reach).map(begins).collect::<Vec<Bit>>(), 1);
        let mut is_among_first = Vec::with_capacity(reach);
        for (at, position) in positions.iter().enumerate() {
            let position = assume(position, at / MAX_CHARACTER_BYTES + 1, at + 1);
            is_among_first.push(graph.not(count.less(graph, &position)));
        }
        is_among_first
    }
}

/// XORs `literal` over the bytes from each mark on.
fn xor_at_marks(graph: &Graph, bytes: &mut [Byte], marks: &[Bit], literal: &str) {
    for (start, &mark) in marks.iter().enumerate() {
        for (byte, value) in bytes[start..].iter_mut().zip(literal.bytes()) {
            for bit in (0..8).filter(|bit| value >> bit & 1 == 1) {
                byte[bit] = graph.xor(byte[bit], mark);
            }
        }
    }
}
