//! Oblivious substring search.
//!
//! Two occurrences of a literal start at least its period apart. So among that many neighbouring starts a few bits of
//! the text single out the only candidate (the duels of Vishkin, 1985), and only that candidate is compared in full.

use orq_meter::spend;

use super::byte::{Byte, byte_is, constant_byte, is_continuation, is_present, partial_matches};
use super::flags;
use super::string::Text;
use crate::graph::{Bit, Graph};
use crate::int::Int;
use crate::int::binary::{assume, clamp};

/// Testing one byte at one start takes this many further steps of planning. Many patterns on one text share most of
/// their gates, and finding those all over a large graph takes longer than the graph counts.
const STEPS_TO_TEST_BYTE: usize = 500;

/// A start at which an occurrence may be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    start: usize,
    /// This start has won the duels of its window. Exactly one does in each row.
    wins: Bit,
}

/// Neighbouring starts, of which at most one begins an occurrence.
struct SearchWindow {
    candidates: Vec<Candidate>,
    /// The winner does begin an occurrence.
    found: Bit,
}

/// Lists the distances at which two occurrences can overlap, least first.
fn overlaps(literal: &[u8]) -> impl Iterator<Item = usize> {
    (1..literal.len()).filter(move |&shift| literal.starts_with(&literal[shift..]))
}

/// Returns the least distance between two occurrences.
fn period(literal: &[u8]) -> usize {
    overlaps(literal).next().unwrap_or(literal.len())
}

/// Returns the winning candidate's value, given one value for each.
fn value_of_winner(graph: &Graph, candidates: &[Candidate], values: &[Bit]) -> Bit {
    if let Some(&first) = values.first()
        && values.iter().all(|&value| value == first)
    {
        return first;
    }
    graph.and_sum(candidates.iter().zip(values).map(|(candidate, &value)| (candidate.wins, value)))
}

impl Text {
    /// Returns the position of the first occurrence, counted in characters from one, or zero.
    pub fn position(&self, graph: &Graph, needle: &Text) -> Int {
        let starts = (self.max_bytes().max(1) + 1).saturating_sub(needle.min_bytes().max(1));
        let seen = match needle.as_constant() {
            Some(literal) if literal.is_empty() => return Int::constant(1),
            Some(literal) => {
                let seen = self.seen_by(graph, literal.as_bytes(), &self.anywhere());
                seen.into_iter().skip(literal.len()).collect()
            }
            None => flags::prefix_or(graph, (0..starts).map(|start| self.has_at(graph, start, needle)).collect()),
        };
        let Some(&found) = seen.last() else { return Int::constant(0) };
        // The position counts the characters that begin before the first occurrence, and one more.
        let mut counted = Vec::with_capacity(seen.len() + 1);
        for (byte, &seen) in self.bytes.iter().zip(&seen) {
            let is_before = graph.xor(found, seen);
            counted.push(graph.and_not(is_before, is_continuation(graph, byte)));
        }
        counted.push(found);
        assume(&flags::count(graph, counted), 0, starts)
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
                self.skip_bytes(graph, &clamp(graph, &excess, self.max_bytes())).equal(graph, suffix)
            }
        }
    }

    /// Returns a set flag for each position, from before the first byte to after the last.
    fn anywhere(&self) -> Vec<Bit> {
        vec![Bit::ONE; self.max_bytes() + 1]
    }

    fn has_at(&self, graph: &Graph, start: usize, needle: &Text) -> Bit {
        let deciding = needle.bytes.iter().take(self.max_bytes().saturating_sub(start) + 1);
        let mut matches = Vec::new();
        for (wanted, at) in deciding.zip(start..) {
            let is_padding = graph.not(is_present(graph, wanted));
            matches.push(graph.or(is_padding, graph.equal_words(self.byte(at), wanted)));
        }
        graph.all(matches)
    }

    pub(super) fn has_literal_at(&self, graph: &Graph, start: usize, literal: &[u8]) -> Bit {
        graph.all(literal.iter().zip(start..).map(|(&value, at)| byte_is(graph, self.byte(at), value)))
    }

    /// Returns whether the text ends with a literal that is not empty and starts at an `allowed` position.
    pub(super) fn ends_with_literal(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Bit {
        let starts = self.possible_starts(literal, allowed);
        if let [start] = starts[..] {
            return graph.and(allowed[start], self.has_literal_at(graph, start, &[literal, &[0]].concat()));
        }
        let ends = self.ends(graph);
        // This selects the value for the one start from which the literal would reach the end.
        let fetch = |value: &dyn Fn(usize) -> Bit| {
            graph.and_sum(starts.iter().map(|&start| (ends[start + literal.len()], value(start))))
        };
        let mut matches = Vec::new();
        for (offset, &value) in literal.iter().enumerate() {
            let byte: Byte = std::array::from_fn(|bit| fetch(&|start| self.bytes[start + offset][bit]));
            matches.push(graph.equal_words(&byte, &constant_byte(value)));
        }
        matches.push(fetch(&|start| allowed[start]));
        graph.all(matches)
    }

    /// Returns, for each position, whether an occurrence starts there and the position is `allowed`.
    pub(super) fn occurrences(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<Bit> {
        let mut hits = vec![Bit::ZERO; allowed.len()];
        for window in self.search_windows(graph, literal, allowed) {
            for candidate in window.candidates {
                hits[candidate.start] = graph.and(window.found, candidate.wins);
            }
        }
        hits
    }

    /// Returns, for each byte, whether an occurrence starts there. They are taken from the left, so that none overlap.
    pub(super) fn disjoint_occurrences(&self, graph: &Graph, literal: &[u8]) -> Vec<Bit> {
        let mut hits = self.occurrences(graph, literal, &self.anywhere());
        hits.truncate(self.max_bytes());
        let overlaps: Vec<usize> = overlaps(literal).collect();
        for start in 0..hits.len() {
            let earlier = overlaps.iter().filter_map(|&shift| start.checked_sub(shift)).map(|at| hits[at]);
            hits[start] = graph.and_not(hits[start], graph.parity(earlier));
        }
        hits
    }

    /// Returns, for each position, whether an occurrence that starts at an `allowed` position has ended by then.
    pub(super) fn seen_by(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<Bit> {
        let windows = self.search_windows(graph, literal, allowed);
        let found_so_far = flags::prefix_or(graph, windows.iter().map(|window| window.found).collect());
        let mut seen = Vec::new();
        let mut latest = Bit::ZERO;
        for (window, after) in windows.iter().zip(found_so_far) {
            let before = latest;
            let mut winner_reached = Bit::ZERO;
            for (index, candidate) in window.candidates.iter().enumerate() {
                seen.resize(candidate.start + literal.len(), latest);
                winner_reached = graph.xor(winner_reached, candidate.wins);
                let is_last = index + 1 == window.candidates.len();
                latest = if is_last { after } else { graph.mux(winner_reached, after, before) };
            }
        }
        seen.resize(allowed.len(), latest);
        seen
    }

    fn possible_starts(&self, literal: &[u8], allowed: &[Bit]) -> Vec<usize> {
        spend(self.max_bytes() + literal.len());
        (0..(self.max_bytes() + 1).saturating_sub(literal.len())).filter(|&at| allowed[at] != Bit::ZERO).collect()
    }

    fn search_windows(&self, graph: &Graph, literal: &[u8], allowed: &[Bit]) -> Vec<SearchWindow> {
        let starts = self.possible_starts(literal, allowed);
        let period = period(literal);
        let windows = starts.chunk_by(|a, b| a / period == b / period);
        windows.map(|starts| self.search_window(graph, literal, allowed, starts)).collect()
    }

    /// Finds the winner among `starts`, which lie within a period, and compares it with the whole literal.
    fn search_window(&self, graph: &Graph, literal: &[u8], allowed: &[Bit], starts: &[usize]) -> SearchWindow {
        let mut candidates = Vec::new();
        self.duel(graph, literal, starts, Bit::ONE, &mut candidates);
        candidates.retain(|candidate| candidate.wins != Bit::ZERO);
        candidates.sort_unstable();
        let mut byte_matches = Vec::new();
        for (offset, &value) in literal.iter().enumerate() {
            spend(STEPS_TO_TEST_BYTE * candidates.len());
            let mut parts: [Vec<Bit>; 3] = Default::default();
            for candidate in &candidates {
                let matches = partial_matches(graph, self.byte(candidate.start + offset), value);
                for (part, bit) in parts.iter_mut().zip(matches) {
                    part.push(bit);
                }
            }
            byte_matches.push(graph.all(parts.map(|part| value_of_winner(graph, &candidates, &part))));
        }
        let allowed: Vec<Bit> = candidates.iter().map(|candidate| allowed[candidate.start]).collect();
        let is_allowed = value_of_winner(graph, &candidates, &allowed);
        SearchWindow { found: graph.and(graph.all(byte_matches), is_allowed), candidates }
    }

    /// Divides the `rows` among `starts`, which lie within a period, so that an occurrence goes to its own start.
    fn duel(&self, graph: &Graph, literal: &[u8], starts: &[usize], rows: Bit, candidates: &mut Vec<Candidate>) {
        let first = starts[0];
        let last = starts[starts.len() - 1];
        if first == last || rows == Bit::ZERO {
            candidates.push(Candidate { start: first, wins: rows });
            return;
        }
        spend(4 * starts.len() * (first + literal.len() - last));
        // All the starts expect something of the planes where the first and the last overlap, and those two disagree.
        let expects = |start: usize, plane: usize| literal[plane / 8 - start] >> (plane % 8) & 1 == 1;
        let imbalance =
            |&plane: &usize| (2 * starts.iter().filter(|&&at| expects(at, plane)).count()).abs_diff(starts.len());
        // The witness is the plane that splits the starts most evenly.
        let plane = (8 * last..8 * (first + literal.len())).min_by_key(imbalance).unwrap_or(8 * last);
        let (set, clear): (Vec<usize>, Vec<usize>) = starts.iter().partition(|&&start| expects(start, plane));
        let where_set = graph.and(rows, self.bytes[plane / 8][plane % 8]);
        self.duel(graph, literal, &set, where_set, candidates);
        self.duel(graph, literal, &clear, graph.xor(rows, where_set), candidates);
    }
}
