//! Aggregates as associative operations, and the two ways to run one over many rows: a tree and a scan.

use std::rc::Rc;

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Num, Vector};
use orq_cost::Pattern;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, Reducer};
use crate::udf::Combiner;
use crate::value::{Column, Data, Movement, Number, Range};

/// How the words of two partial aggregates combine. Their sums always add.
#[derive(Clone, Debug)]
pub enum Choice {
    Greatest,
    First,
    Last,
    /// XOR.
    Parity,
    /// By a program's own circuit.
    User(Rc<Combiner>),
}

impl Choice {
    /// The same choice when the rows are read backwards.
    pub fn reversed(&self) -> Choice {
        match self {
            Choice::First => Choice::Last,
            Choice::Last => Choice::First,
            other => other.clone(),
        }
    }

    /// Whether no running sum can stand in for it.
    pub fn needs_scan(&self) -> bool {
        matches!(self, Choice::Greatest | Choice::User(_))
    }
}

/// For each row, an aggregate over some rows.
#[derive(Clone, Debug)]
pub struct Partial {
    /// Whether it is over any row. If not, the word may be anything, except that of a parity.
    pub present: Bit,
    pub word: Vec<Bit>,
    /// Zero over no rows.
    pub sum: Num,
    pub choice: Choice,
}

impl Partial {
    pub fn of_sum(sum: Num) -> Partial {
        Partial { present: Bit::ZERO, word: Vec::new(), sum, choice: Choice::First }
    }

    pub fn of_word(graph: &Graph, present: Bit, word: Vec<Bit>, choice: Choice) -> Partial {
        Partial { present, word, sum: graph.num(0), choice }
    }

    /// Applies the same change to each of its vectors.
    pub fn map(&self, bits: impl Fn(Bit) -> Bit, numbers: impl Fn(Num) -> Num) -> Partial {
        let word = self.word.iter().map(|&bit| bits(bit)).collect();
        Partial { present: bits(self.present), word, sum: numbers(self.sum), choice: self.choice.clone() }
    }

    pub fn moved(&self, graph: &Graph, movement: Movement) -> Partial {
        self.map(|bit| movement.apply(graph, bit), |num| movement.apply(graph, num))
    }

    pub fn reversed(&self, graph: &Graph) -> Partial {
        Partial { choice: self.choice.reversed(), ..self.moved(graph, Movement::Take(Pattern::Reverse)) }
    }

    pub fn delayed(&self, graph: &Graph, by: usize, rows: usize) -> Partial {
        self.map(|bit| graph.delay(bit, by, rows), |num| graph.delay(num, by, rows))
    }

    /// With `before` and `after` rows of nothing around its `rows`.
    pub fn padded(&self, graph: &Graph, before: usize, rows: usize, after: usize) -> Partial {
        let zero = graph.num(0);
        self.map(
            |bit| graph.concat(&[(Bit::ZERO, before), (bit, rows), (Bit::ZERO, after)]),
            |num| graph.concat(&[(zero, before), (num, rows), (zero, after)]),
        )
    }

    /// Over no rows where `keep` is not set.
    pub fn masked(&self, graph: &Graph, keep: Bit) -> Partial {
        let word =
            self.word.iter().map(|&bit| if matches!(self.choice, Choice::Parity) { graph.and(bit, keep) } else { bit });
        let present = graph.and(self.present, keep);
        let sum = self.sum.masked(graph, keep);
        Partial { present, word: word.collect(), sum, choice: self.choice.clone() }
    }

    /// The aggregate over these rows and then `later`'s.
    pub fn then(&self, graph: &Graph, later: &Partial) -> Partial {
        let with_presence = |partial: &Partial| [&partial.word[..], &[partial.present]].concat();
        let word = match &self.choice {
            Choice::Parity => self.word.iter().zip(&later.word).map(|(&a, &b)| graph.xor(a, b)).collect(),
            Choice::First => graph.mux_words(self.present, &self.word, &later.word),
            Choice::Last => graph.mux_words(later.present, &later.word, &self.word),
            Choice::Greatest => {
                graph.mux_words(graph.less_words(&with_presence(self), &with_presence(later)), &later.word, &self.word)
            }
            Choice::User(combiner) => {
                let either = graph.mux_words(self.present, &self.word, &later.word);
                let both = combiner.combine(graph, &self.word, &later.word);
                graph.mux_words(graph.and(self.present, later.present), &both, &either)
            }
        };
        Partial {
            present: graph.or(self.present, later.present),
            word,
            sum: graph.add(self.sum, later.sum),
            choice: self.choice.clone(),
        }
    }

    fn strided(&self, graph: &Graph, start: usize, step: usize, count: usize) -> Partial {
        self.moved(graph, Movement::Take(Pattern::Stride { start, step, count }))
    }

    /// Combines `blocks` blocks of `rows` rows each into one, in no particular order.
    pub fn folded(&self, graph: &Graph, blocks: usize, rows: usize) -> Partial {
        match blocks {
            0 => self.map(|_| Bit::ZERO, |_| graph.num(0)),
            1 => self.clone(),
            _ => {
                let first = blocks.div_ceil(2) * rows;
                let second = blocks / 2 * rows;
                let rest = self.strided(graph, first, 1, second).padded(graph, 0, second, first - second);
                self.strided(graph, 0, 1, first).then(graph, &rest).folded(graph, blocks.div_ceil(2), rows)
            }
        }
    }

    /// For each row, the aggregate from the last row where `starts` is set up to it. This is Brent and Kung's scan:
    /// two combinations a row, in `2 log n` steps.
    pub fn scanned(&self, graph: &Graph, starts: Bit, rows: usize) -> Partial {
        if rows < 2 {
            return self.clone();
        }
        let odds = rows / 2;
        let evens = rows.div_ceil(2);
        let starts_at = |start, count| graph.take(starts, Pattern::Stride { start, step: 2, count });
        let first_of_pair = self.strided(graph, 0, 2, odds).masked(graph, graph.not(starts_at(1, odds)));
        let pairs = first_of_pair.then(graph, &self.strided(graph, 1, 2, odds));
        let odd = pairs.scanned(graph, graph.or(starts_at(0, odds), starts_at(1, odds)), odds);
        let before = odd.strided(graph, 0, 1, evens - 1).padded(graph, 1, evens - 1, 0);
        let even = before.masked(graph, graph.not(starts_at(0, evens))).then(graph, &self.strided(graph, 0, 2, evens));
        Partial {
            present: graph.interleave(even.present, odd.present, rows),
            word: even.word.iter().zip(&odd.word).map(|(&even, &odd)| graph.interleave(even, odd, rows)).collect(),
            sum: graph.interleave(even.sum, odd.sum, rows),
            choice: self.choice.clone(),
        }
    }

    /// For each row, the aggregate over the whole of its run.
    pub fn over_runs(&self, graph: &Graph, starts: Bit, ends: Bit, rows: usize) -> Partial {
        let backwards = graph.take(ends, Pattern::Reverse);
        let after = self
            .reversed(graph)
            .scanned(graph, backwards, rows)
            .delayed(graph, 1, rows)
            .masked(graph, graph.not(backwards));
        self.scanned(graph, starts, rows).then(graph, &after.reversed(graph))
    }
}

/// One aggregate's argument on the rows of a relation.
pub struct Reduction {
    pub reducer: Reducer,
    pub argument: Column,
    /// The rows that count, if they are valid.
    pub counts: Bit,
    call: crate::logical::Expr,
    combiner: Option<Rc<Combiner>>,
}

impl Lowering<'_> {
    pub(super) fn reduction(&mut self, relation: &Relation, aggregate: &Aggregate) -> Result<Reduction> {
        let passes = self.holds(relation, std::slice::from_ref(&aggregate.filter))?;
        let counted = Relation { valid: self.graph.and(relation.valid, passes), ..relation.clone() };
        let argument = self.evaluate(&counted, &aggregate.argument)?;
        let skips_nulls = !matches!(aggregate.reducer, Reducer::Only | Reducer::First | Reducer::Last);
        let counts = if skips_nulls { self.graph.and_not(passes, argument.null) } else { passes };
        let combiner = match aggregate.reducer {
            Reducer::User(place) => {
                Some(Rc::new(Combiner::new(self.graph, self.names.functions.get(place), &argument)?))
            }
            _ => None,
        };
        Ok(Reduction { reducer: aggregate.reducer, argument, counts, call: aggregate.argument.clone(), combiner })
    }

    /// The aggregate's column, from a partial over at most `terms` rows. If no row is in two of the results,
    /// `all_terms` bounds the rows in all of them.
    pub(super) fn finished(
        &self,
        reduction: &Reduction,
        partial: &Partial,
        terms: usize,
        all_terms: Option<usize>,
    ) -> Result<Column> {
        let column = reduction.finish(self.graph, partial, terms, all_terms);
        self.check_width(&column, &reduction.call).map(|()| column)
    }
}

impl Reduction {
    pub fn is_sum(&self) -> bool {
        matches!(self.reducer, Reducer::Sum | Reducer::Count)
    }

    /// Set if every valid row counts.
    pub fn counts_always(&self) -> Bit {
        Bit::constant(self.counts == Bit::ONE)
    }

    /// The bits that its partials have over `terms` rows.
    pub fn width(&self, terms: usize) -> usize {
        self.combiner.as_ref().map_or(self.argument.width(), |combiner| combiner.width())
            + if self.is_sum() { orq_cost::bits_for(terms + 1) as usize } else { 1 }
    }

    /// Each row's own partial, where `valid` is set.
    pub fn start(&self, graph: &Graph, valid: Bit) -> Partial {
        let present = graph.and(valid, self.counts);
        if self.is_sum() {
            return Partial {
                present,
                ..Partial::of_sum(self.argument.number(graph).num(graph).masked(graph, present))
            };
        } else if let Some(combiner) = &self.combiner {
            return Partial::of_word(
                graph,
                present,
                combiner.start(graph, &self.argument),
                Choice::User(combiner.clone()),
            );
        }
        let word = self.argument.word(graph).into_iter().map(|bit| graph.not_if(bit, self.reducer == Reducer::Min));
        match self.reducer {
            Reducer::Min | Reducer::Max => Partial::of_word(graph, present, word.collect(), Choice::Greatest),
            Reducer::Last => Partial::of_word(graph, present, word.chain([self.argument.null]).collect(), Choice::Last),
            Reducer::First => {
                Partial::of_word(graph, present, word.chain([self.argument.null]).collect(), Choice::First)
            }
            _ => {
                let whole =
                    Partial::of_word(graph, Bit::ONE, word.chain([self.argument.null]).collect(), Choice::Parity);
                whole.masked(graph, present)
            }
        }
    }

    fn finish(&self, graph: &Graph, partial: &Partial, terms: usize, all_terms: Option<usize>) -> Column {
        let absent = graph.not(partial.present);
        if let Some(combiner) = &self.combiner {
            return Column::new(combiner.finish(graph, &partial.word), absent);
        } else if !self.is_sum() {
            let mut word: Vec<Bit> =
                partial.word.iter().map(|&bit| graph.not_if(bit, self.reducer == Reducer::Min)).collect();
            let null = if partial.choice.needs_scan() { Bit::ZERO } else { word.pop().unwrap_or(Bit::ZERO) };
            return self.argument.with_word(graph, word, graph.or(null, absent));
        }
        let term = self.argument.number(graph);
        let over = |count: usize| -> Range {
            let low = (&term.low * count).min(BigInt::ZERO);
            let high = (&term.high * count).max(BigInt::ZERO);
            let Some((least, most)) = term.total.clone() else { return (low, high) };
            (low.max(least), high.min(most))
        };
        let mut sum = Number::from_num(graph, partial.sum, over(terms), term.scale);
        (sum.terms, sum.total) = (Some(term.range()), all_terms.map(over));
        Column::new(Data::Number(sum), if self.reducer == Reducer::Sum { absent } else { Bit::ZERO })
    }
}
