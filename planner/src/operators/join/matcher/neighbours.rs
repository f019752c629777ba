//! A join on stored keys that are unique on both sides sorts each row once, with no brackets, and a row takes its match
//! from the row before it.
//!
//! The rule is sound because a stable sort of `senders ++ receivers` puts a sender right before the one receiver with
//! its key. The keys must be unique among all rows, valid or not, so they are a table's own and it has no padding.

use orq_catalog::SqlError;
use orq_circuit::{Graph, Permutation};
use orq_cost::{Keep, Route};

use super::keys::JoinSide;
use crate::operators::limits::within_row_limit;
use crate::operators::reduce::Partial;
use crate::operators::sort::{Sorter, matching_word, run_starts};
use crate::physical::{JoinAlgorithm, Method};
use crate::value::Movement;

#[derive(Clone, Copy, Debug)]
pub struct Neighbours {
    order: Permutation,
    senders: usize,
    receivers: usize,
}

impl Neighbours {
    /// Sorts both sides, and marks as not usable the receivers whose neighbour has another key.
    pub fn new(sorter: &mut Sorter<'_>, sides: &mut [JoinSide; 2]) -> Result<Neighbours, SqlError> {
        let graph = sorter.graph;
        let [receiver, sender] = sides;
        let rows = within_row_limit(sender.rows as u128 + receiver.rows as u128)?;
        sorter.recorder.note(Method::Join(JoinAlgorithm::Neighbours));
        let mut both = Vec::new();
        for (&sent, &sought) in sender.word.iter().zip(&receiver.word) {
            both.push(graph.concat(&[(sent, sender.rows), (sought, receiver.rows)]));
        }
        let word = matching_word(graph, sorter.rules, &both, rows);
        let order = sorter.sort_blocks(&word, &[sender.rows, receiver.rows])?;
        sorter.store(order);
        let neighbours = Neighbours { order, senders: sender.rows, receivers: receiver.rows };
        let is_alone = neighbours.back_to_receivers().apply(graph, run_starts(graph, order, &word, rows));
        receiver.usable = graph.and_not(receiver.usable, is_alone);
        Ok(neighbours)
    }

    /// For each receiver, the partial aggregate of the row before it.
    pub fn carry(self, graph: &Graph, partial: &Partial) -> Partial {
        let rows = self.senders + self.receivers;
        let list = partial.padded(graph, 0, self.senders, self.receivers);
        let sorted = list.moved(graph, Movement::Route(self.order, Route::Forward, Keep::all(rows)));
        sorted.delayed(graph, 1, rows).moved(graph, self.back_to_receivers())
    }

    fn back_to_receivers(self) -> Movement {
        Movement::Route(self.order, Route::Backward, Keep::Span { start: self.senders, count: self.receivers })
    }
}
