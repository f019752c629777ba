//! Cutting, joining and rewriting texts.

use std::collections::BTreeSet;

use num_bigint::BigInt;
use num_traits::Signed;

use super::{Byte, MAX_CHARACTER_BYTES, NUL, Text, flags, is_continuation, masked, overlay};
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::math::integers::{assume, at_most, binary_of_width, clamp, shift_down};

/// The planes of a byte on its way through [`Text::replace`]: its own, the mark of an occurrence, then its distance.
const MARK: usize = 8;

/// Moves each item by `unit` places times the number in its planes after [`MARK`]. No two items may meet or change
/// their order, and an empty place is all zero. Then none collide if short steps come first when they close up, and
/// last when they spread out.
fn travel(graph: &Graph, mut items: Vec<Vec<Bit>>, unit: isize) -> Vec<Vec<Bit>> {
    let width = items.first().map_or(0, Vec::len);
    let mut levels: Vec<usize> = (MARK + 1..width).collect();
    if unit > 0 {
        levels.reverse();
    }
    for level in levels {
        let step = unit << (level - MARK - 1);
        let next = |(at, here): (usize, &Vec<Bit>)| {
            let source = at.checked_add_signed(-step).and_then(|at| items.get(at));
            let arriving = |plane: usize| source.map(|source| (source[level], source[plane]));
            let staying = |plane: usize| (graph.not(here[level]), here[plane]);
            (0..width).map(|plane| graph.and_sum(arriving(plane).into_iter().chain([staying(plane)]))).collect()
        };
        items = items.iter().enumerate().map(next).collect();
    }
    items
}

impl Text {
    /// The characters from place `from`, counted from one, to before place `from + count`.
    pub fn substring(&self, graph: &Graph, from: &Int, count: Option<&Int>) -> Text {
        let skipped = from.plus(&BigInt::from(-1));
        let skipped_bytes = flags::run_length(graph, &self.first_characters(graph, &skipped));
        let Some(count) = count else { return self.without_bytes(graph, &skipped_bytes) };
        let head = self.keeping(graph, &self.first_characters(graph, &skipped.add(graph, count)));
        head.without_bytes(graph, &skipped_bytes).limited(count.high())
    }

    /// The first `count` characters, or all but the last `-count`.
    pub fn left(&self, graph: &Graph, count: &Int) -> Text {
        let kept = match count.is_negative(graph) {
            Bit::ZERO => count.clone(),
            negative => Int::select(graph, negative, &self.length(graph).add(graph, count), count),
        };
        self.keeping(graph, &self.first_characters(graph, &kept))
    }

    /// The last `count` characters, or all but the first `-count`.
    pub fn right(&self, graph: &Graph, count: &Int) -> Text {
        let end = Int::select(graph, count.is_negative(graph), &Int::constant(0), &self.length(graph));
        let tail = self.substring(graph, &end.subtract(graph, count).plus(&BigInt::from(1)), None);
        if count.low().is_negative() { tail } else { tail.limited(count.high()) }
    }

    pub fn concat(&self, graph: &Graph, other: &Text) -> Text {
        let length = self.octet_length(graph);
        // Backwards, moving up by the length is moving down.
        let mut backwards = other.padded(other.max_bytes() + at_most(length.high(), self.max_bytes())).planes();
        let planes = backwards.len();
        backwards.reverse();
        let mut moved = shift_down(graph, &backwards, &length, 8);
        moved.resize(planes, Bit::ZERO);
        let own = self.planes().into_iter().chain(std::iter::repeat(Bit::ZERO));
        let joined: Vec<Bit> = moved.into_iter().rev().zip(own).map(|(a, b)| graph.xor(a, b)).collect();
        Text::from_planes(&joined).compact()
    }

    /// Without any of `characters` at the chosen ends.
    pub fn trim(&self, graph: &Graph, characters: &str, leading: bool, trailing: bool) -> Text {
        let listed = self.belongs_to(graph, characters);
        let mut trimmed = self.clone();
        if trailing {
            let others = self.presence(graph).into_iter().zip(&listed).map(|(byte, &listed)| graph.xor(byte, listed));
            trimmed = self.keeping(graph, &flags::any_from_here(graph, others.collect()));
        }
        if leading {
            let begun = flags::any_so_far(graph, listed.into_iter().map(|listed| graph.not(listed)).collect());
            let skipped: Vec<Bit> = begun.into_iter().map(|begun| graph.not(begun)).collect();
            trimmed = trimmed.without_bytes(graph, &flags::run_length(graph, &skipped));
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
        let mut marks = self.separate_occurrences(graph, from.as_bytes());
        let mut bytes = self.bytes.clone();
        for (start, &mark) in marks.iter().enumerate() {
            overlay(graph, &mut bytes[start..], from.as_bytes(), mark);
        }
        if from.len() != to.len() {
            (bytes, marks) = make_room(graph, &bytes, &marks, from.len(), to.len());
        }
        for (start, &mark) in marks.iter().enumerate() {
            overlay(graph, &mut bytes[start..], to.as_bytes(), mark);
        }
        Text { bytes }.compact()
    }

    /// The field with this number, counted from one, or from the end if it is negative. There is no field zero.
    pub fn split_part(&self, graph: &Graph, delimiter: &str, field: i64) -> Text {
        if delimiter.is_empty() || delimiter.contains('\0') {
            return if field.unsigned_abs() == 1 { self.clone() } else { Text::constant("") };
        }
        let begun =
            flags::counts_so_far(graph, &self.separate_occurrences(graph, delimiter.as_bytes()), delimiter.len());
        let Some(total) = begun.last() else { return self.clone() };
        // The field's number from the left. Any number below one gives no text.
        let number = if field < 0 { total.plus(&(BigInt::from(field) + 2)) } else { Int::constant(field) };
        let number = clamp(graph, &number, total.high() + 2);
        let kept: Vec<Bit> = begun.iter().map(|count| count.less(graph, &number)).collect();
        let none = Int::constant(0);
        let before = clamp(graph, &number.plus(&BigInt::from(-1)), total.high() + 1);
        let ended = std::iter::repeat_n(&none, delimiter.len()).chain(&begun).take(self.max_bytes());
        let skipped: Vec<Bit> = ended.map(|count| count.less(graph, &before)).collect();
        self.keeping(graph, &kept).without_bytes(graph, &flags::run_length(graph, &skipped))
    }

    /// For each byte, whether its character is one of `characters`.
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

    pub(super) fn without_bytes(&self, graph: &Graph, count: &Int) -> Text {
        Text::from_planes(&shift_down(graph, &self.planes(), count, 8)).compact()
    }

    /// Without the marked bytes, which are zero.
    pub(super) fn without_gaps(&self, graph: &Graph, gaps: &[Bit]) -> Text {
        Text { bytes: make_room(graph, &self.bytes, gaps, 1, 0).0 }.compact()
    }

    /// The first bytes, as far as their flags are set.
    fn keeping(&self, graph: &Graph, kept: &[Bit]) -> Text {
        Text { bytes: self.bytes.iter().zip(kept).map(|(byte, &keep)| masked(graph, byte, keep)).collect() }.compact()
    }

    /// For each byte that may be among the first `count` characters, whether it is. Padding counts as characters.
    fn first_characters(&self, graph: &Graph, count: &Int) -> Vec<Bit> {
        let count = clamp(graph, count, self.max_bytes());
        let reach = at_most(&(count.high() * MAX_CHARACTER_BYTES), self.max_bytes());
        let begins = |at: usize| if at == 0 { Bit::ONE } else { graph.not(is_continuation(graph, &self.bytes[at])) };
        let places = flags::counts_so_far(graph, &(0..reach).map(begins).collect::<Vec<Bit>>(), 1);
        let is_early = |(at, place)| graph.not(count.less(graph, &assume(place, at / MAX_CHARACTER_BYTES + 1, at + 1)));
        places.iter().enumerate().map(is_early).collect()
    }
}

/// Moves the bytes and marks so that the gap of `old` zeros at each mark becomes one of `new`.
fn make_room(graph: &Graph, bytes: &[Byte], marks: &[Bit], old: usize, new: usize) -> (Vec<Byte>, Vec<Bit>) {
    let counts = flags::counts_so_far(graph, marks, old);
    let most = counts.last().map_or(0, |total| at_most(total.high(), bytes.len()));
    let width = orq_cost::bits_for(most + 1) as usize;
    let none = Int::constant(0);
    let item = |(at, earlier): (usize, &Int)| {
        let mark = if new == 0 { Bit::ZERO } else { marks[at] };
        let in_gap = graph.parity(marks[(at + 1).saturating_sub(old)..=at].iter().copied());
        let empty = graph.xor(in_gap, mark);
        let distance = binary_of_width(graph, earlier, width).into_iter().map(|bit| graph.and_not(bit, empty));
        bytes[at].into_iter().chain([mark]).chain(distance).collect()
    };
    let mut items: Vec<Vec<Bit>> = [&none].into_iter().chain(&counts).take(bytes.len()).enumerate().map(item).collect();
    items.resize(bytes.len() + most * new.saturating_sub(old), vec![Bit::ZERO; MARK + 1 + width]);
    let moved = travel(graph, items, new as isize - old as isize);
    moved.iter().map(|item| (item.first_chunk().copied().unwrap_or(NUL), item[MARK])).unzip()
}
