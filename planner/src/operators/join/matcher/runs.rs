//! A self-join sorts its rows once.
//!
//! That is sound because on the same rows with the same keys, a row's matches are just its own run.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::{Keep, Route};

use super::key_columns::KeyColumns;
use super::keys::JoinSide;
use crate::operators::reduce::Partial;
use crate::operators::sort::{Gathered, Sorter, matching_word, run_ends, run_starts, secret_planes};
use crate::value::Movement;

#[derive(Clone, Copy, Debug)]
pub struct KeyRuns {
    order: Permutation,
    starts: Bit,
    ends: Bit,
    rows: usize,
}

impl KeyRuns {
    pub fn new(
        sorter: &mut Sorter<'_>,
        side: &JoinSide,
        columns: Option<&[KeyColumns; 2]>,
    ) -> Result<KeyRuns, SqlError> {
        let graph = sorter.graph;
        let rows = side.rows;
        // The sides may agree only in the low bits of a stored column, as `k` and `k % 16` do.
        let columns = columns.filter(|[left, right]| left.stored == right.stored);
        // A longer sort that the query has anyway is free.
        let stored = columns.filter(|_| sorter.longer_sort(&secret_planes(&side.word)).is_none());
        let Gathered { order, word } = match stored.map(|sides| sorter.gather_stored(&sides[0].columns)).transpose()? {
            Some(Some(gathered)) => gathered,
            _ => {
                let word = matching_word(graph, sorter.rules, &side.word, rows);
                Gathered { order: sorter.gather(&word, rows)?, word }
            }
        };
        sorter.store(order);
        let starts = run_starts(graph, order, &word, rows);
        Ok(KeyRuns { order, starts, ends: run_ends(graph, starts, rows), rows })
    }

    /// For each row, the aggregate over its run.
    pub fn carry(self, graph: &Graph, partial: &Partial) -> Partial {
        let along = |route| Movement::Route(self.order, route, Keep::all(self.rows));
        let sorted = partial.moved(graph, along(Route::Forward));
        sorted.over_runs(graph, self.starts, self.ends, self.rows).moved(graph, along(Route::Backward))
    }
}
