//! A user-defined aggregate as an operation on words, for reduction trees and segmented scans.
//!
//! A word is a value and a bit that tells that some step did not fit. In a column, that state is a value outside the
//! type's range and not NULL, so that it lasts when partial aggregates are aggregated again. The binder turns it into
//! NULL at the very end.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Input, InputVector, Int};

use super::evaluate::{to_data, units};
use crate::logical::Function;
use crate::value::{Column, Data, Range};

/// A range that still grows after this many steps is taken to reach its type's end.
const STEPS_BEFORE_WIDENING: usize = 2;

#[derive(Debug)]
pub(crate) struct Combiner {
    function: Function,
    /// This range holds the argument, and is closed under the function as far as its results fit.
    range: Range,
}

fn width(range: &Range) -> usize {
    let (low, high) = range;
    (high - low).bits() as usize
}

fn int_of(bits: &[Bit], range: &Range) -> Int {
    let (low, high) = range;
    Int::new(low.clone(), bits.to_vec()).within(low, high)
}

/// Returns an input that may have any value in the range.
fn any_value(graph: &Graph, column: u32, range: &Range) -> Int {
    let plane = |bit: u32| graph.input_bit(Input { table: 0, part: InputVector::Plane { column, bit } }, 1);
    int_of(&Vec::from_iter((0..width(range) as u32).map(plane)), range)
}

impl Combiner {
    /// Finds the range of the aggregate's steps, as the fixed point of applying the function to the argument's range.
    pub fn new(graph: &Graph, function: &Function, argument: &Column) -> Result<Combiner, SqlError> {
        let int = units(graph, argument, function.result);
        let (least, most) = function.range();
        let clamped = |end: &BigInt| end.clamp(&least, &most).clone();
        let mut range = (clamped(int.low()), clamped(int.high()));
        for step in 0.. {
            let scratch = Graph::new(0, 1);
            let operands = vec![any_value(&scratch, 0, &range), any_value(&scratch, 1, &range)];
            let (result, _) = function.build(&scratch, operands)?;
            let low = clamped(result.low());
            let high = clamped(result.high());
            if range.0 <= low && high <= range.1 {
                break;
            }
            if low < range.0 {
                range.0 = if step < STEPS_BEFORE_WIDENING { low } else { least.clone() };
            }
            if high > range.1 {
                range.1 = if step < STEPS_BEFORE_WIDENING { high } else { most.clone() };
            }
        }
        Ok(Combiner { function: function.clone(), range })
    }

    pub fn width(&self) -> usize {
        width(&self.range) + 1
    }

    fn word(&self, graph: &Graph, int: &Int, overflowed: Bit) -> Vec<Bit> {
        [int.word(graph, &self.range.0, width(&self.range)), vec![overflowed]].concat()
    }

    fn parts(&self, word: &[Bit]) -> (Int, Bit) {
        (int_of(&word[..word.len() - 1], &self.range), word[word.len() - 1])
    }

    /// Returns each row's word before any is combined.
    pub fn start(&self, graph: &Graph, argument: &Column) -> Vec<Bit> {
        let int = units(graph, argument, self.function.result);
        let (least, most) = self.function.range();
        self.word(graph, &int, graph.not(int.between(graph, &least, &most)))
    }

    pub fn combine(&self, graph: &Graph, a: &[Bit], b: &[Bit]) -> Vec<Bit> {
        let (a, a_overflowed) = self.parts(a);
        let (b, b_overflowed) = self.parts(b);
        // It has been built on this range before. What can still fail is the limit on gates, which refuses the query.
        let (int, overflowed) = self.function.build(graph, vec![a, b]).unwrap_or((Int::constant(0), Bit::ONE));
        self.word(graph, &int, graph.any([a_overflowed, b_overflowed, overflowed]))
    }

    pub fn finish(&self, graph: &Graph, word: &[Bit]) -> Data {
        let (int, overflowed) = self.parts(word);
        let beyond = Int::constant(self.function.range().1 + 1);
        to_data(graph, Int::select(graph, overflowed, &beyond, &int), self.function.result)
    }
}
