//! One aggregate function on the rows of a relation: how a row becomes a partial aggregate, and that a value.

use std::rc::Rc;

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Vector};
use orq_cost::bits_for;

use super::partial::{Combine, Partial};
use crate::logical::{Aggregate, Expr, Reducer};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::udf::Combiner;
use crate::value::{Column, Data, Number, Range};

pub struct Reduction {
    reducer: Reducer,
    pub argument: Column,
    /// The rows that count, if they are valid.
    pub counts: Bit,
    /// The argument's expression names the aggregate in an error.
    expr: Expr,
    combiner: Option<Rc<Combiner>>,
}

impl Reduction {
    pub fn new(evaluator: &mut Evaluator<'_>, relation: &Relation, aggregate: &Aggregate) -> Result<Self, SqlError> {
        let graph = evaluator.graph;
        let passes = evaluator.holds(relation, std::slice::from_ref(&aggregate.filter))?;
        let passing = Relation { valid: graph.and(relation.valid, passes), ..relation.clone() };
        let argument = evaluator.evaluate(&passing, &aggregate.argument)?;
        let skips_nulls = !matches!(aggregate.reducer, Reducer::Only | Reducer::First | Reducer::Last);
        let counts = if skips_nulls { graph.and_not(passes, argument.null) } else { passes };
        let combiner = match aggregate.reducer {
            Reducer::User(place) => {
                Some(Rc::new(Combiner::new(graph, evaluator.names.functions.get(place), &argument)?))
            }
            Reducer::Noisy(_) => return Err(SqlError::new("an estimate was left without its noise")),
            _ => None,
        };
        Ok(Reduction { reducer: aggregate.reducer, argument, counts, expr: aggregate.argument.clone(), combiner })
    }

    pub fn is_sum(&self) -> bool {
        matches!(self.reducer, Reducer::Sum | Reducer::Count)
    }

    /// A constant that is set if every valid row counts.
    pub fn counts_always(&self) -> Bit {
        Bit::constant(self.counts == Bit::ONE)
    }

    /// The bits that its partial aggregates have over `terms` rows.
    pub fn width(&self, terms: usize) -> usize {
        let value = self.combiner.as_ref().map_or(self.argument.width(), |combiner| combiner.width());
        let extra = if self.is_sum() { bits_for(terms + 1) as usize } else { 1 };
        value + extra
    }

    /// Each row's own partial aggregate, which is empty where `valid` is not set.
    pub fn start(&self, graph: &Graph, valid: Bit) -> Partial {
        let present = graph.and(valid, self.counts);
        if self.is_sum() {
            let sum = self.argument.number(graph).num(graph).masked(graph, present);
            return Partial { present, ..Partial::of_sum(sum) };
        }
        if let Some(combiner) = &self.combiner {
            let state = combiner.start(graph, &self.argument);
            return Partial::of_word(graph, present, state, Combine::User(combiner.clone()));
        }
        let mut word = self.flipped_for_min(graph, &self.argument.word(graph));
        if matches!(self.reducer, Reducer::Min | Reducer::Max) {
            return Partial::of_word(graph, present, word, Combine::Greatest);
        }
        word.push(self.argument.null);
        match self.reducer {
            Reducer::Last => Partial::of_word(graph, present, word, Combine::Last),
            Reducer::First => Partial::of_word(graph, present, word, Combine::First),
            _ => Partial::of_word(graph, Bit::ONE, word, Combine::Xor).masked(graph, present),
        }
    }

    /// The aggregate's column, from a partial aggregate over at most `terms` rows. If no row is in two of the results,
    /// `all_terms` bounds the rows in all of them.
    pub fn finish(
        &self,
        evaluator: &Evaluator<'_>,
        partial: &Partial,
        terms: usize,
        all_terms: Option<usize>,
    ) -> Result<Column, SqlError> {
        let graph = evaluator.graph;
        let absent = graph.not(partial.present);
        let column = if let Some(combiner) = &self.combiner {
            Column::new(combiner.finish(graph, &partial.word), absent)
        } else if self.is_sum() {
            let sum = self.finish_sum(graph, partial, terms, all_terms);
            Column::new(Data::Number(sum), if self.reducer == Reducer::Sum { absent } else { Bit::ZERO })
        } else {
            let mut word = self.flipped_for_min(graph, &partial.word);
            let null = if partial.combine.needs_scan() { Bit::ZERO } else { word.pop().unwrap_or(Bit::ZERO) };
            self.argument.with_word(graph, word, graph.or(null, absent))
        };
        evaluator.check_width(&column, &self.expr)?;
        Ok(column)
    }

    fn finish_sum(&self, graph: &Graph, partial: &Partial, terms: usize, all_terms: Option<usize>) -> Number {
        let term = self.argument.number(graph);
        let range_over = |count: usize| -> Range {
            let low = (&term.low * count).min(BigInt::ZERO);
            let high = (&term.high * count).max(BigInt::ZERO);
            match term.total.clone() {
                Some((least, most)) => (low.max(least), high.min(most)),
                None => (low, high),
            }
        };
        let mut sum = Number::from_num(graph, partial.sum, range_over(terms), term.scale);
        sum.terms = Some(term.range());
        sum.total = all_terms.map(range_over);
        sum
    }

    /// A minimum is the maximum of the complements.
    fn flipped_for_min(&self, graph: &Graph, word: &[Bit]) -> Vec<Bit> {
        word.iter().map(|&bit| graph.not_if(bit, self.reducer == Reducer::Min)).collect()
    }
}
