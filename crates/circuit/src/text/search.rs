//! Finding one text in another.
//!
//! Two occurrences of a literal start at least its period apart. So among that many neighbouring starts a few bits of
//! the text single out the only candidate (the duels of Vishkin, 1985), and only that candidate is compared in full.

use orq_meter::spend;

use super::{Byte, Text, constant_byte, flags, is_continuation, is_present};
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::math::integers::{assume, clamp};

/// The further steps of planning for testing one byte at one start. Many patterns on one text share most of their
/// gates, and finding those all over a large graph takes longer than the graph counts.
const STEPS_TO_TEST_BYTE: usize = 500;

/// Neighbouring starts, of which at most one begins an occurrence.
struct Block {
    /// Each start, and whether it is the candidate.
    candidates: Vec<(usize, Bit)>,
    found: Bit,
}

/// Three bits that are all set if `byte` is `value`. All values share the products, five for lower-case letters.
fn byte_tests(graph: &Graph, byte: &Byte, value: u8) -> [Bit; 3] {
    let is_set = |bit: usize| value >> bit & 1 == 1;
    let and_bit = |a: Bit, bit: usize| {
        let product = graph.and(a, byte[bit]);
        if is_set(bit) { product } else { graph.xor(a, product) }
    };
    let pair = |low: usize| {
        let product = and_bit(byte[low], low + 1);
        if is_set(low) { product } else { graph.xor(graph.not_if(byte[low + 1], !is_set(low + 1)), product) }
    };
    let top = graph.all([7, 6, 5].map(|bit| graph.not_if(byte[bit], !is_set(bit))));
    [pair(0), pair(2), and_bit(top, 4)]
}

pub(super) fn byte_is(graph: &Graph, byte: &Byte, value: u8) -> Bit {
    if byte.iter().zip(constant_byte(value)).any(|(&own, wanted)| own.as_constant().is_some() && own != wanted) {
        return Bit::ZERO;
    }
    graph.all(byte_tests(graph, byte, value))
}

/// The least distance between two occurrences.
fn period(literal: &[u8]) -> usize {
    (1..literal.len()).find(|&shift| literal.starts_with(&literal[shift..])).unwrap_or(literal.len())
}

/// The value beside the one selector that is set.
fn pick(graph: &Graph, options: impl Iterator<Item = (Bit, Bit)>) -> Bit {
    let options: Vec<(Bit, Bit)> = options.collect();
    let same = options.windows(2).all(|pair| pair[0].1 == pair[1].1);
    options.first().filter(|_| same).map_or_else(|| graph.and_sum(options.iter().copied()), |option| option.1)
}

impl Text {
    /// The place of the first occurrence, counted in characters from one, or zero.
    pub fn position(&self, graph: &Graph, needle: &Text) -> Int {
        let starts = (self.max_bytes().max(1) + 1).saturating_sub(needle.min_bytes().max(1));
        let seen = match needle.as_constant() {
            Some(literal) if literal.is_empty() => return Int::constant(1),
            Some(literal) => {
                let passed = self.passed(graph, literal.as_bytes(), &self.anywhere());
                passed.into_iter().skip(literal.len()).collect()
            }
            None => flags::any_so_far(graph, (0..starts).map(|start| self.has_at(graph, start, needle)).collect()),
        };
        let Some(&found) = seen.last() else { return Int::constant(0) };
        let skips = |(byte, &seen)| graph.and_not(graph.xor(found, seen), is_continuation(graph, byte));
        let counted = self.bytes.iter().zip(&seen).map(skips).chain([found]);
        assume(&flags::count(graph, counted.collect()), 0, starts)
    }

    pub fn starts_with(&self, graph: &Graph, prefix: &Text) -> Bit {
        self.has_at(graph, 0, prefix)
    }

    pub fn ends_with(&self, graph: &Graph, suffix: &Text) -> Bit {
        match suffix.as_constant() {
            Some(literal) if literal.is_empty() => Bit::ONE,
            Some(literal) => self.ends_with_literal(graph, literal.as_bytes(), &self.anywhere()),
            None => {
                let excess = self.octet_length(graph).subtract(graph, &suffix.octet_length(graph));
                self.without_bytes(graph, &clamp(graph, &excess, self.max_bytes())).equal(graph, suffix)
            }
        }
    }

    /// A set flag for each place, from before the first byte to after the last.
    fn anywhere(&self) -> Vec<Bit> {
        vec![Bit::ONE; self.max_bytes() + 1]
    }

    fn has_at(&self, graph: &Graph, start: usize, needle: &Text) -> Bit {
        let deciding = needle.bytes.iter().take(self.max_bytes().saturating_sub(start) + 1);
        graph.all(deciding.zip(start..).map(|(wanted, at)| {
            graph.or(graph.not(is_present(graph, wanted)), graph.equal_words(self.byte(at), wanted))
        }))
    }

    pub(super) fn has_literal_at(&self, graph: &Graph, start: usize, literal: &[u8]) -> Bit {
        graph.all(literal.iter().zip(start..).map(|(&value, at)| byte_is(graph, self.byte(at), value)))
    }

    /// Whether the text ends with a literal that is not empty and starts at an `allowed` place.
    pub(super) fn ends_with_literal(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Bit {
        let starts = self.possible_starts(literal, allowed);
        if let [start] = starts[..] {
            return graph.and(allowed[start], self.has_literal_at(graph, start, &[literal, &[0]].concat()));
        }
        let ends = self.ends(graph);
        let fetch = |value: &dyn Fn(usize) -> Bit| {
            graph.and_sum(starts.iter().map(|&start| (ends[start + literal.len()], value(start))))
        };
        let byte_matches = |(offset, &value): (usize, &u8)| {
            let byte: Byte = std::array::from_fn(|bit| fetch(&|start| self.bytes[start + offset][bit]));
            graph.equal_words(&byte, &constant_byte(value))
        };
        graph.all(literal.iter().enumerate().map(byte_matches).chain([fetch(&|start| allowed[start])]))
    }

    /// For each place, whether an occurrence starts there and the place is `allowed`.
    pub(super) fn occurrences(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<Bit> {
        let mut hits = vec![Bit::ZERO; allowed.len()];
        for block in self.blocks(graph, literal, allowed) {
            for (start, chosen) in block.candidates {
                hits[start] = graph.and(block.found, chosen);
            }
        }
        hits
    }

    /// For each byte, whether an occurrence starts there, taking them from the left so that none overlap.
    pub(super) fn separate_occurrences(&self, graph: &Graph, literal: &[u8]) -> Vec<Bit> {
        let mut hits = self.occurrences(graph, literal, &self.anywhere());
        hits.truncate(self.max_bytes());
        let overlaps: Vec<usize> = (1..literal.len()).filter(|&shift| literal.starts_with(&literal[shift..])).collect();
        for start in 0..hits.len() {
            let earlier = overlaps.iter().filter_map(|&shift| start.checked_sub(shift)).map(|at| hits[at]);
            hits[start] = graph.and_not(hits[start], graph.parity(earlier));
        }
        hits
    }

    /// For each place, whether an occurrence that starts at an `allowed` place has ended by then.
    pub(super) fn passed(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<Bit> {
        let blocks = self.blocks(graph, literal, allowed);
        let found_so_far = flags::any_so_far(graph, blocks.iter().map(|block| block.found).collect());
        let mut passed = Vec::new();
        let mut latest = Bit::ZERO;
        for (block, after) in blocks.iter().zip(found_so_far) {
            let before = latest;
            let mut reached = Bit::ZERO;
            for (index, &(start, chosen)) in block.candidates.iter().enumerate() {
                passed.resize(start + literal.len(), latest);
                reached = graph.xor(reached, chosen);
                latest = if index + 1 == block.candidates.len() { after } else { graph.mux(reached, after, before) };
            }
        }
        passed.resize(allowed.len(), latest);
        passed
    }

    fn possible_starts(&self, literal: &[u8], allowed: &[Bit]) -> Vec<usize> {
        spend(self.max_bytes() + literal.len());
        (0..(self.max_bytes() + 1).saturating_sub(literal.len())).filter(|&at| allowed[at] != Bit::ZERO).collect()
    }

    fn blocks(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<Block> {
        let starts = self.possible_starts(literal, allowed);
        let period = period(literal);
        let block = |starts: &[usize]| {
            let mut candidates = Vec::new();
            self.single_out(graph, literal, starts, Bit::ONE, &mut candidates);
            candidates.retain(|&(_, chosen)| chosen != Bit::ZERO);
            candidates.sort_unstable();
            let mut tests = Vec::new();
            for (offset, &value) in literal.iter().enumerate() {
                spend(STEPS_TO_TEST_BYTE * candidates.len());
                let tested =
                    |&(start, chosen): &(usize, Bit)| (chosen, byte_tests(graph, self.byte(start + offset), value));
                let options: Vec<(Bit, [Bit; 3])> = candidates.iter().map(tested).collect();
                let part = |part: usize| pick(graph, options.iter().map(|(chosen, tests)| (*chosen, tests[part])));
                tests.push(graph.all((0..3).map(part)));
            }
            let is_allowed = pick(graph, candidates.iter().map(|&(start, chosen)| (chosen, allowed[start])));
            Block { found: graph.and(graph.all(tests), is_allowed), candidates }
        };
        starts.chunk_by(|a, b| a / period == b / period).map(block).collect()
    }

    /// Divides the `rows` among `starts`, which lie within a period, so that an occurrence goes to its own start.
    fn single_out(&self, graph: &Graph, literal: &[u8], starts: &[usize], rows: Bit, chosen: &mut Vec<(usize, Bit)>) {
        let first = starts[0];
        let last = starts[starts.len() - 1];
        if first == last || rows == Bit::ZERO {
            return chosen.push((first, rows));
        }
        spend(4 * starts.len() * (first + literal.len() - last));
        // All the starts expect something of the planes where the first and the last overlap, and those two disagree.
        let expects = |start: usize, plane: usize| literal[plane / 8 - start] >> (plane % 8) & 1 == 1;
        let imbalance =
            |&plane: &usize| (2 * starts.iter().filter(|&&at| expects(at, plane)).count()).abs_diff(starts.len());
        let plane = (8 * last..8 * (first + literal.len())).min_by_key(imbalance).unwrap_or(8 * last);
        let (set, clear): (Vec<usize>, Vec<usize>) = starts.iter().partition(|&&start| expects(start, plane));
        let where_set = graph.and(rows, self.bytes[plane / 8][plane % 8]);
        self.single_out(graph, literal, &set, where_set, chosen);
        self.single_out(graph, literal, &clear, graph.xor(rows, where_set), chosen);
    }
}
