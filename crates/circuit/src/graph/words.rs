//! Bit-sliced comparators, adders and decoders on unsigned words.
//!
//! A word is a list of planes, lowest first. A shorter word is taken to have zeros on top.

use num_bigint::BigInt;
use orq_meter::spend;

use super::builder::Graph;
use super::handle::Bit;
use crate::scan::prefix_scan;

/// A parallel-prefix adder has several times the extra gates of a comparison tree, so it pays for fewer rows.
const PREFIX_ADDER_FACTOR: usize = 3;

/// Returns a word's plane at `index`, or zero past its top.
pub(crate) fn bit_at(word: &[Bit], index: usize) -> Bit {
    word.get(index).copied().unwrap_or(Bit::ZERO)
}

fn bit_pairs<'a>(a: &'a [Bit], b: &'a [Bit]) -> impl Iterator<Item = (Bit, Bit)> + 'a {
    (0..a.len().max(b.len())).map(|index| (bit_at(a, index), bit_at(b, index)))
}

/// The carry-lookahead signals of a span of bits. At most one of the two is set.
#[derive(Clone, Copy)]
struct Lookahead {
    /// The span makes a carry of its own.
    generate: Bit,
    /// The span passes on a carry that comes in.
    propagate: Bit,
}

impl Lookahead {
    /// Joins two adjacent spans.
    fn combine(graph: &Graph, low: Lookahead, high: Lookahead) -> Lookahead {
        let generate = graph.xor(high.generate, graph.and(high.propagate, low.generate));
        let propagate = graph.and(high.propagate, low.propagate);
        Lookahead { generate, propagate }
    }
}

impl Graph {
    /// Returns the lowest `width` bits of `value`, in two's complement.
    pub fn constant_word(value: &BigInt, width: usize) -> Vec<Bit> {
        spend(width);
        (0..width as u64).map(|index| Bit::constant(value.bit(index))).collect()
    }

    pub fn equal_words(&self, a: &[Bit], b: &[Bit]) -> Bit {
        self.all(bit_pairs(a, b).map(|(a, b)| self.not(self.xor(a, b))))
    }

    /// Returns whether `a < b`, which is the borrow out of `a - b`.
    pub fn less_words(&self, a: &[Bit], b: &[Bit]) -> Bit {
        if self.prefers_shallow(a.iter().chain(b).copied(), 1) {
            self.tree_comparator(a, b)
        } else {
            self.ripple_comparator(a, b)
        }
    }

    fn ripple_comparator(&self, a: &[Bit], b: &[Bit]) -> Bit {
        let mut borrow = Bit::ZERO;
        for (a, b) in bit_pairs(a, b) {
            borrow = self.majority(self.not(a), b, borrow);
        }
        borrow
    }

    fn tree_comparator(&self, a: &[Bit], b: &[Bit]) -> Bit {
        let mut spans = Vec::with_capacity(a.len().max(b.len()));
        for (a, b) in bit_pairs(a, b) {
            let generate = self.and_not(b, a);
            let propagate = self.not(self.xor(a, b));
            spans.push(Lookahead { generate, propagate });
        }
        let combine = |pair: &[Lookahead]| match *pair {
            [low, high] => Lookahead::combine(self, low, high),
            _ => pair[0],
        };
        while spans.len() > 1 {
            spans = spans.chunks(2).map(combine).collect();
        }
        spans.first().map_or(Bit::ZERO, |span| span.generate)
    }

    pub fn mux_words(&self, condition: Bit, then: &[Bit], otherwise: &[Bit]) -> Vec<Bit> {
        bit_pairs(then, otherwise).map(|(then, otherwise)| self.mux(condition, then, otherwise)).collect()
    }

    /// Returns the lowest `width` bits of `a + b + carry`, by a ripple-carry adder or a parallel-prefix one.
    pub(crate) fn add_words(&self, a: &[Bit], b: &[Bit], carry: Bit, width: usize) -> Vec<Bit> {
        let half_sums: Vec<Bit> = (0..width).map(|index| self.xor(bit_at(a, index), bit_at(b, index))).collect();
        let carries = if self.prefers_shallow(a.iter().chain(b).copied(), PREFIX_ADDER_FACTOR) {
            self.prefix_carries(a, b, carry, &half_sums)
        } else {
            self.ripple_carries(a, b, carry, width)
        };
        half_sums.iter().zip(carries).map(|(&half_sum, carry)| self.xor(half_sum, carry)).collect()
    }

    /// Returns the carry into each bit, with one AND and one round for each.
    fn ripple_carries(&self, a: &[Bit], b: &[Bit], carry: Bit, width: usize) -> Vec<Bit> {
        let mut carries = vec![carry];
        for index in 0..width.saturating_sub(1) {
            carries.push(self.majority(bit_at(a, index), bit_at(b, index), carries[index]));
        }
        carries
    }

    /// Returns the carry into each bit, in logarithmic depth (Sklansky's adder).
    fn prefix_carries(&self, a: &[Bit], b: &[Bit], carry: Bit, half_sums: &[Bit]) -> Vec<Bit> {
        let mut spans = vec![Lookahead { generate: carry, propagate: Bit::ZERO }];
        let below_top = &half_sums[..half_sums.len().saturating_sub(1)];
        for (index, &propagate) in below_top.iter().enumerate() {
            let generate = self.and(bit_at(a, index), bit_at(b, index));
            spans.push(Lookahead { generate, propagate });
        }
        let prefixes = prefix_scan(spans, true, |&low, &high| Lookahead::combine(self, low, high));
        prefixes.into_iter().map(|prefix| prefix.generate).collect()
    }

    /// Sums all the bits, where those of `columns[i]` weigh `2^i`, to as many bits as there are columns.
    ///
    /// A carry-save tree (a Wallace tree) reduces the columns to two words, and one adder sums those.
    pub fn add_columns(&self, mut columns: Vec<Vec<Bit>>) -> Vec<Bit> {
        while columns.iter().any(|column| column.len() > 2) {
            columns = self.carry_save_layer(&columns);
        }
        let word = |row: usize| columns.iter().map(|column| bit_at(column, row)).collect::<Vec<Bit>>();
        self.add_words(&word(0), &word(1), Bit::ZERO, columns.len())
    }

    /// Applies one layer of full adders, each of which turns three bits into two.
    fn carry_save_layer(&self, columns: &[Vec<Bit>]) -> Vec<Vec<Bit>> {
        let width = columns.len();
        let mut next = vec![Vec::new(); width + 1];
        for (index, column) in columns.iter().enumerate() {
            // A carry would make this pair a triple, and so ripple on through a run of pairs, a layer each. A half
            // adder prevents that.
            let has_carry = !next[index].is_empty();
            if has_carry && let [a, b] = column[..] {
                next[index].push(self.xor(a, b));
                next[index + 1].push(self.and(a, b));
                continue;
            }
            let (triples, rest) = column.as_chunks::<3>();
            next[index].extend(rest);
            for &[a, b, c] in triples {
                next[index].push(self.parity([a, b, c]));
                if index + 1 < width {
                    next[index + 1].push(self.majority(a, b, c));
                }
            }
        }
        next.truncate(width);
        next
    }

    /// Decodes a word: returns, for each value below `size`, whether `word` is that value. At most one selector is set,
    /// whatever the word holds.
    pub fn one_hot(&self, word: &[Bit], size: usize) -> Vec<Bit> {
        spend(size);
        let mut selectors = match word {
            [] => vec![Bit::ONE],
            [bit] => vec![self.not(*bit), *bit],
            _ => self.one_hot_by_halves(word, size),
        };
        selectors.resize(size, Bit::ZERO);
        selectors
    }

    /// Decodes each half of the word, and takes the outer product of the two.
    fn one_hot_by_halves(&self, word: &[Bit], size: usize) -> Vec<Bit> {
        let low_bits = (word.len() / 2).min(orq_cost::bits_for(size).max(1) as usize);
        let low_selectors = self.one_hot(&word[..low_bits], 1 << low_bits);
        let high_selectors = self.one_hot(&word[low_bits..], size.div_ceil(low_selectors.len()));
        let mut selectors = Vec::with_capacity(size);
        for high in high_selectors {
            let start = selectors.len();
            for &low in &low_selectors[..low_selectors.len() - 1] {
                selectors.push(self.and(high, low));
            }
            // The last of a full run is whatever the others leave, which saves a gate.
            let others = self.parity(selectors[start..].iter().copied());
            selectors.push(self.xor(high, others));
        }
        selectors
    }

    /// Returns `entries[word]`, by a tree of multiplexers. A word past the last entry gives any bit.
    pub fn table(&self, word: &[Bit], entries: &[bool]) -> Bit {
        spend(1 + entries.len() / 8);
        let first = Bit::constant(entries.first() == Some(&true));
        let Some((&top, rest)) = word.split_last() else { return first };
        if entries.iter().all(|&entry| entry == entries[0]) {
            return first;
        }
        if rest.len() >= usize::BITS as usize - 1 || entries.len() <= 1 << rest.len() {
            return self.table(rest, entries);
        }
        let (low, high) = entries.split_at(1 << rest.len());
        self.mux(top, self.table(rest, high), self.table(rest, low))
    }
}
