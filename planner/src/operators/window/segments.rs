//! Aggregates over the rows that come before each row in its segment.

use orq_circuit::{Bit, Graph, Int, Num};
use orq_cost::Pattern;

use crate::operators::reduce::Partial;
use crate::operators::sort::run_ends;

/// Sorted rows cut into segments, and read in one direction.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    pub graph: &'a Graph,
    pub starts: Bit,
    pub rows: usize,
}

impl Segments<'_> {
    /// The same segments, when the rows are reversed.
    pub fn reversed(self) -> Self {
        let ends = run_ends(self.graph, self.starts, self.rows);
        Segments { starts: self.graph.take(ends, Pattern::Reverse), ..self }
    }

    /// For each row, how many rows of its segment up to it are `counted`.
    pub fn running_count(self, counted: Bit) -> Num {
        let ones = Partial::of_sum(self.graph.bits_to_arithmetic(&[counted]));
        ones.segmented_scan(self.graph, self.starts, self.rows).sum
    }

    /// The aggregate of the rows from `farthest` to `nearest` before each row.
    pub fn preceding(self, partial: &Partial, farthest: i64, nearest: i64) -> Partial {
        if farthest < nearest || nearest as u64 >= self.rows as u64 {
            return partial.emptied(self.graph);
        }
        let length = (farthest - nearest).saturating_add(1) as usize;
        self.shifted(&self.trailing(partial, length), nearest as usize)
    }

    /// Each row takes the partial aggregate of the row `by` before it in its segment.
    fn shifted(self, partial: &Partial, by: usize) -> Partial {
        let graph = self.graph;
        let has_such_a_row = match by {
            0 => return partial.clone(),
            1 => graph.not(self.starts),
            _ => {
                let place = Int::from_num(graph, self.running_count(Bit::ONE), &1.into(), &self.rows.into());
                Int::constant(by).less(graph, &place)
            }
        };
        partial.delayed(graph, by, self.rows).masked(graph, has_such_a_row)
    }

    /// The aggregate of the `length` rows that end at each row, by doubling.
    fn trailing(self, partial: &Partial, length: usize) -> Partial {
        if length == 1 {
            partial.clone()
        } else if length >= self.rows {
            partial.segmented_scan(self.graph, self.starts, self.rows)
        } else if length % 2 == 1 {
            self.shifted(&self.trailing(partial, length - 1), 1).followed_by(self.graph, partial)
        } else {
            let half = self.trailing(partial, length / 2);
            self.shifted(&half, length / 2).followed_by(self.graph, &half)
        }
    }
}
