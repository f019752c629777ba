//! Partial aggregates, and the two ways to combine many of them: a tree and a segmented scan.

use std::ops::Range;
use std::rc::Rc;

use orq_circuit::{Bit, Graph, Num, Vector};
use orq_cost::Pattern;

use crate::udf::Combiner;
use crate::value::Movement;

/// How the words of two partial aggregates combine. Their sums always add.
#[derive(Clone, Debug)]
pub enum Combine {
    Greatest,
    First,
    Last,
    Xor,
    /// The circuit of a user-defined aggregate combines them.
    User(Rc<Combiner>),
}

impl Combine {
    /// The same operation when the rows are read backwards.
    fn reversed(&self) -> Combine {
        match self {
            Combine::First => Combine::Last,
            Combine::Last => Combine::First,
            other => other.clone(),
        }
    }

    /// Whether no prefix sum can stand in for a segmented scan.
    pub fn needs_scan(&self) -> bool {
        matches!(self, Combine::Greatest | Combine::User(_))
    }
}

/// For each row, an aggregate over some rows.
#[derive(Clone, Debug)]
pub struct Partial {
    /// Whether the aggregate is over any row. If not, the word may be anything, except that of an XOR.
    pub present: Bit,
    pub word: Vec<Bit>,
    /// The sum is zero over no rows.
    pub sum: Num,
    pub combine: Combine,
}

impl Partial {
    pub fn of_sum(sum: Num) -> Partial {
        Partial { present: Bit::ZERO, word: Vec::new(), sum, combine: Combine::First }
    }

    pub fn of_word(graph: &Graph, present: Bit, word: Vec<Bit>, combine: Combine) -> Partial {
        Partial { present, word, sum: graph.num(0), combine }
    }

    /// Applies the same change to each of its vectors.
    pub fn map(&self, bits: impl Fn(Bit) -> Bit, numbers: impl Fn(Num) -> Num) -> Partial {
        let word = self.word.iter().map(|&bit| bits(bit)).collect();
        Partial { present: bits(self.present), word, sum: numbers(self.sum), combine: self.combine.clone() }
    }

    /// The same kind of aggregate over no rows.
    pub fn emptied(&self, graph: &Graph) -> Partial {
        self.map(|_| Bit::ZERO, |_| graph.num(0))
    }

    pub fn moved(&self, graph: &Graph, movement: Movement) -> Partial {
        self.map(|bit| movement.apply(graph, bit), |num| movement.apply(graph, num))
    }

    pub fn reversed(&self, graph: &Graph) -> Partial {
        Partial { combine: self.combine.reversed(), ..self.moved(graph, Movement::Take(Pattern::Reverse)) }
    }

    pub fn delayed(&self, graph: &Graph, by: usize, rows: usize) -> Partial {
        self.map(|bit| graph.delay(bit, by, rows), |num| graph.delay(num, by, rows))
    }

    /// Puts `before` and `after` empty rows around its `rows`.
    pub fn padded(&self, graph: &Graph, before: usize, rows: usize, after: usize) -> Partial {
        let zero = graph.num(0);
        self.map(
            |bit| graph.concat(&[(Bit::ZERO, before), (bit, rows), (Bit::ZERO, after)]),
            |num| graph.concat(&[(zero, before), (num, rows), (zero, after)]),
        )
    }

    /// Empties the rows where `keep` is not set.
    pub fn masked(&self, graph: &Graph, keep: Bit) -> Partial {
        let present = graph.and(self.present, keep);
        let sum = self.sum.masked(graph, keep);
        let word = match self.combine {
            Combine::Xor => self.word.iter().map(|&bit| graph.and(bit, keep)).collect(),
            _ => self.word.clone(),
        };
        Partial { present, word, sum, combine: self.combine.clone() }
    }

    /// The aggregate over these rows and then `later`'s.
    pub fn followed_by(&self, graph: &Graph, later: &Partial) -> Partial {
        let with_presence = |partial: &Partial| [&partial.word[..], &[partial.present]].concat();
        let word = match &self.combine {
            Combine::Xor => self.word.iter().zip(&later.word).map(|(&a, &b)| graph.xor(a, b)).collect(),
            Combine::First => graph.mux_words(self.present, &self.word, &later.word),
            Combine::Last => graph.mux_words(later.present, &later.word, &self.word),
            Combine::Greatest => {
                let later_is_greater = graph.less_words(&with_presence(self), &with_presence(later));
                graph.mux_words(later_is_greater, &later.word, &self.word)
            }
            Combine::User(combiner) => {
                let either = graph.mux_words(self.present, &self.word, &later.word);
                let both = combiner.combine(graph, &self.word, &later.word);
                graph.mux_words(graph.and(self.present, later.present), &both, &either)
            }
        };
        Partial {
            present: graph.or(self.present, later.present),
            word,
            sum: graph.add(self.sum, later.sum),
            combine: self.combine.clone(),
        }
    }

    /// The aggregate over the rows of both, as a sweep or a scan over all of them would give it.
    pub fn plus(&self, graph: &Graph, other: &Partial) -> Partial {
        if self.combine.needs_scan() {
            return self.followed_by(graph, other);
        }
        Partial {
            present: graph.xor(self.present, other.present),
            word: self.word.iter().zip(&other.word).map(|(&a, &b)| graph.xor(a, b)).collect(),
            sum: graph.add(self.sum, other.sum),
            combine: self.combine.clone(),
        }
    }

    pub fn within(&self, graph: &Graph, rows: Range<usize>) -> Partial {
        self.strided(graph, rows.start, 1, rows.len())
    }

    pub fn strided(&self, graph: &Graph, start: usize, step: usize, count: usize) -> Partial {
        self.moved(graph, Movement::Take(Pattern::Stride { start, step, count }))
    }

    /// Combines `blocks` blocks of `rows` rows each into one by a tree, in no particular order.
    pub fn folded(&self, graph: &Graph, blocks: usize, rows: usize) -> Partial {
        match blocks {
            0 => self.emptied(graph),
            1 => self.clone(),
            _ => {
                let first_rows = blocks.div_ceil(2) * rows;
                let second_rows = blocks / 2 * rows;
                let second = self.strided(graph, first_rows, 1, second_rows);
                let second = second.padded(graph, 0, second_rows, first_rows - second_rows);
                let first = self.strided(graph, 0, 1, first_rows);
                first.followed_by(graph, &second).folded(graph, blocks.div_ceil(2), rows)
            }
        }
    }

    /// For each row, the aggregate from the last row where `starts` is set up to it. This is Brent and Kung's scan:
    /// two combinations a row, in `2 log n` steps.
    pub fn segmented_scan(&self, graph: &Graph, starts: Bit, rows: usize) -> Partial {
        if rows < 2 {
            return self.clone();
        }
        let odds = rows / 2;
        let evens = rows.div_ceil(2);
        let starts_at = |start, count| graph.take(starts, Pattern::Stride { start, step: 2, count });
        // The scan of the pairs gives the odd rows their results.
        let first_of_pair = self.strided(graph, 0, 2, odds).masked(graph, graph.not(starts_at(1, odds)));
        let pairs = first_of_pair.followed_by(graph, &self.strided(graph, 1, 2, odds));
        let odd = pairs.segmented_scan(graph, graph.or(starts_at(0, odds), starts_at(1, odds)), odds);
        // Each even row adds itself to the result of the row before it.
        let before = odd.strided(graph, 0, 1, evens - 1).padded(graph, 1, evens - 1, 0);
        let before = before.masked(graph, graph.not(starts_at(0, evens)));
        let even = before.followed_by(graph, &self.strided(graph, 0, 2, evens));
        even.interleaved(graph, &odd, rows)
    }

    /// Makes `rows` rows, of which these are the even ones.
    pub fn interleaved(&self, graph: &Graph, odd: &Partial, rows: usize) -> Partial {
        Partial {
            present: graph.interleave(self.present, odd.present, rows),
            word: self.word.iter().zip(&odd.word).map(|(&even, &odd)| graph.interleave(even, odd, rows)).collect(),
            sum: graph.interleave(self.sum, odd.sum, rows),
            combine: self.combine.clone(),
        }
    }

    /// For each row, the aggregate over the whole of its run.
    pub fn over_runs(&self, graph: &Graph, starts: Bit, ends: Bit, rows: usize) -> Partial {
        let reversed_starts = graph.take(ends, Pattern::Reverse);
        let from_the_end = self.reversed(graph).segmented_scan(graph, reversed_starts, rows);
        let later_rows = from_the_end.delayed(graph, 1, rows).masked(graph, graph.not(reversed_starts));
        self.segmented_scan(graph, starts, rows).followed_by(graph, &later_rows.reversed(graph))
    }
}
