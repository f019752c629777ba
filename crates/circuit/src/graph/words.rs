//! Circuits on unsigned words: lists of planes, lowest first. A shorter word is taken to have zeros on top.

use num_bigint::BigInt;
use orq_meter::spend;

use super::{Bit, Graph};

/// A parallel-prefix adder has several times the extra gates of a comparison tree, so it pays for fewer rows.
const PREFIX_ADDER_FACTOR: usize = 3;

fn at(word: &[Bit], index: usize) -> Bit {
    word.get(index).copied().unwrap_or(Bit::ZERO)
}

fn pairs<'a>(a: &'a [Bit], b: &'a [Bit]) -> impl Iterator<Item = (Bit, Bit)> + 'a {
    (0..a.len().max(b.len())).map(|index| (at(a, index), at(b, index)))
}

impl Graph {
    /// The lowest `width` bits of `value`, in two's complement.
    pub fn constant_word(value: &BigInt, width: usize) -> Vec<Bit> {
        spend(width);
        (0..width as u64).map(|index| Bit::constant(value.bit(index))).collect()
    }

    /// Whether a circuit on these planes should trade `factor` times the usual extra gates for less depth.
    pub fn prefers_shallow(&self, planes: impl IntoIterator<Item = Bit>, factor: usize) -> bool {
        let secret = planes.into_iter().find(|bit| bit.as_constant().is_none());
        let shallow = secret.is_some_and(|bit| self.rows(bit.0).saturating_mul(factor) < self.shallow_below);
        self.chose_shallow.set(self.chose_shallow.get() || shallow);
        shallow
    }

    pub fn equal_words(&self, a: &[Bit], b: &[Bit]) -> Bit {
        self.all(pairs(a, b).map(|(a, b)| self.not(self.xor(a, b))))
    }

    pub fn less_words(&self, a: &[Bit], b: &[Bit]) -> Bit {
        if !self.prefers_shallow(a.iter().chain(b).copied(), 1) {
            return pairs(a, b).fold(Bit::ZERO, |less, (a, b)| self.majority(self.not(a), b, less));
        }
        let mut spans: Vec<(Bit, Bit)> =
            pairs(a, b).map(|(a, b)| (self.and_not(b, a), self.not(self.xor(a, b)))).collect();
        while spans.len() > 1 {
            let join = |pair: &[(Bit, Bit)]| pair.get(1).map_or(pair[0], |&high| self.chain(pair[0], high));
            spans = spans.chunks(2).map(join).collect();
        }
        spans.first().map_or(Bit::ZERO, |span| span.0)
    }

    /// Joins two spans of bits, each given as (makes a carry, passes one on).
    fn chain(&self, low: (Bit, Bit), high: (Bit, Bit)) -> (Bit, Bit) {
        (self.xor(high.0, self.and(high.1, low.0)), self.and(high.1, low.1))
    }

    pub fn mux_words(&self, condition: Bit, then: &[Bit], otherwise: &[Bit]) -> Vec<Bit> {
        pairs(then, otherwise).map(|(then, otherwise)| self.mux(condition, then, otherwise)).collect()
    }

    /// The lowest `width` bits of `a + b + carry`.
    pub fn add_words(&self, a: &[Bit], b: &[Bit], carry: Bit, width: usize) -> Vec<Bit> {
        let differ: Vec<Bit> = (0..width).map(|index| self.xor(at(a, index), at(b, index))).collect();
        let mut carries = vec![carry];
        if self.prefers_shallow(a.iter().chain(b).copied(), PREFIX_ADDER_FACTOR) {
            // Sklansky's adder.
            let spans = (1..width).map(|index| (self.and(at(a, index - 1), at(b, index - 1)), differ[index - 1]));
            let mut spans: Vec<(Bit, Bit)> = std::iter::once((carry, Bit::ZERO)).chain(spans).collect();
            for step in (0..orq_cost::bits_for(width)).map(|level| 1 << level) {
                for index in (0..width).filter(|index| index & step != 0) {
                    spans[index] = self.chain(spans[(index & !(step - 1)) - 1], spans[index]);
                }
            }
            carries = spans.into_iter().map(|span| span.0).collect();
        } else {
            for index in 1..width {
                carries.push(self.majority(at(a, index - 1), at(b, index - 1), carries[index - 1]));
            }
        }
        differ.iter().zip(carries).map(|(&differ, carry)| self.xor(differ, carry)).collect()
    }

    /// The sum of all the bits, where those of `columns[i]` weigh `2^i`, in as many bits as there are columns.
    pub fn add_columns(&self, mut columns: Vec<Vec<Bit>>) -> Vec<Bit> {
        let width = columns.len();
        // Each layer of full adders turns three bits into two.
        while columns.iter().any(|column| column.len() > 2) {
            let mut next = vec![Vec::new(); width + 1];
            for (index, column) in columns.iter().enumerate() {
                let (triples, rest) = column.as_chunks::<3>();
                next[index].extend(rest);
                for &[a, b, c] in triples {
                    next[index].push(self.parity([a, b, c]));
                    if index + 1 < width {
                        next[index + 1].push(self.majority(a, b, c));
                    }
                }
                // A carry would make this pair a triple, and so ripple on through a run of pairs, a layer each.
                if let ([], &[a, b], 3..) = (triples, rest, next[index].len()) {
                    let held = next[index].len() - 2;
                    next[index].truncate(held);
                    next[index].push(self.xor(a, b));
                    next[index + 1].push(self.and(a, b));
                }
            }
            next.truncate(width);
            columns = next;
        }
        let word = |row: usize| columns.iter().map(|column| at(column, row)).collect::<Vec<Bit>>();
        self.add_words(&word(0), &word(1), Bit::ZERO, width)
    }

    /// For each value below `size`, whether `word` is that value. At most one is set, whatever the word holds.
    pub fn one_hot(&self, word: &[Bit], size: usize) -> Vec<Bit> {
        spend(size);
        let mut selectors = match word {
            [] => vec![Bit::ONE],
            [bit] => vec![self.not(*bit), *bit],
            _ => {
                let (low, high) = word.split_at((word.len() / 2).min(orq_cost::bits_for(size).max(1) as usize));
                let low = self.one_hot(low, 1 << low.len());
                let high = self.one_hot(high, size.div_ceil(low.len()));
                let mut selectors = Vec::with_capacity(size);
                for high in high {
                    // The last of a full run is whatever the others leave, which saves a gate.
                    let start = selectors.len();
                    selectors.extend(low[..low.len() - 1].iter().map(|&low| self.and(high, low)));
                    selectors.push(self.xor(high, self.parity(selectors[start..].iter().copied())));
                }
                selectors
            }
        };
        selectors.resize(size, Bit::ZERO);
        selectors
    }

    /// `entries[word]`. A word past the last entry gives any bit.
    pub fn table(&self, word: &[Bit], entries: &[bool]) -> Bit {
        spend(1 + entries.len() / 8);
        let Some((&top, rest)) = word.split_last().filter(|_| entries.iter().any(|&entry| entry != entries[0])) else {
            return Bit::constant(entries.first() == Some(&true));
        };
        if rest.len() >= usize::BITS as usize - 1 || entries.len() <= 1 << rest.len() {
            return self.table(rest, entries);
        }
        let (low, high) = entries.split_at(1 << rest.len());
        self.mux(top, self.table(rest, high), self.table(rest, low))
    }
}
