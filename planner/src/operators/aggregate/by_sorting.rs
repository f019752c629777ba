//! A sort brings each group together, and a segmented scan leaves its aggregates in its last row.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::{Keep, Route};

use super::groups::Groups;
use crate::logical::ColumnId;
use crate::operators::reduce::{Partial, Reduction};
use crate::operators::relation::Relation;
use crate::operators::scan::is_unfiltered;
use crate::operators::sort::{Sorter, group_word, run_ends, run_starts};
use crate::value::Movement;

/// An order in which each group's rows are adjacent, and the invalid rows come last.
pub struct SortedGroups {
    order: Permutation,
    rows: usize,
    /// In that order, the first row of each group.
    pub starts: Bit,
}

impl SortedGroups {
    pub fn new(sorter: &mut Sorter<'_>, input: &Relation, keys: &[ColumnId]) -> Result<SortedGroups, SqlError> {
        let rows = input.rows;
        let word = group_word(sorter.graph, sorter.rules, input, keys);
        let order = sorter.gather(&word, rows)?;
        Ok(SortedGroups { order, rows, starts: run_starts(sorter.graph, order, &word, rows) })
    }

    /// Puts the input's rows in that order.
    pub fn movement(&self) -> Movement {
        Movement::Route(self.order, Route::Forward, Keep::all(self.rows))
    }

    /// In that order, the last row of each group of valid rows.
    pub fn last_rows(&self, graph: &Graph, valid: Bit) -> Bit {
        graph.and(graph.forward(self.order, valid), run_ends(graph, self.starts, self.rows))
    }

    /// Each row's own partial aggregate, in that order. Invalid rows are in groups of their own, so they need no mask.
    pub fn terms(&self, graph: &Graph, reduction: &Reduction) -> Partial {
        reduction.start(graph, Bit::ONE).moved(graph, self.movement())
    }
}

pub fn group_by_sorting(
    sorter: &mut Sorter<'_>,
    input: &Relation,
    keys: &[ColumnId],
    reductions: &[Reduction],
) -> Result<Groups, SqlError> {
    let graph = sorter.graph;
    let rows = input.rows;
    let sorted = SortedGroups::new(sorter, input, keys)?;
    if is_unfiltered(graph, input) {
        sorter.store(sorted.order);
    }
    let keys = keys.iter().map(|id| input.columns[id].moved(graph, sorted.movement())).collect();
    let valid = sorted.last_rows(graph, input.valid);
    let scan = |reduction| sorted.terms(graph, reduction).segmented_scan(graph, sorted.starts, rows);
    Ok(Groups { rows, valid, keys, partials: reductions.iter().map(scan).collect() })
}
