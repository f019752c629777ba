//! A sort brings each group together, and a segmented scan leaves its aggregates in its last row.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::{Keep, Pattern, Route};

use super::groups::Groups;
use crate::logical::ColumnId;
use crate::operators::reduce::{Combine, Partial, Reduction};
use crate::operators::relation::Relation;
use crate::operators::scan::is_unfiltered;
use crate::operators::sort::{Gathered, Sorter, independent_keys, ranked_group_word, run_ends, run_starts};
use crate::physical::{Method, prefers_keys_in_place};
use crate::rewrite::Rule;
use crate::value::Movement;

/// An order in which each group's rows are adjacent.
pub struct SortedGroups {
    order: Permutation,
    rows: usize,
    /// In that order, the first row of each group.
    pub starts: Bit,
    word: Vec<Bit>,
}

impl SortedGroups {
    /// Sorts the rows so that the invalid ones come last.
    pub fn new(sorter: &mut Sorter<'_>, input: &Relation, keys: &[ColumnId]) -> Result<SortedGroups, SqlError> {
        let rows = input.rows;
        let word = ranked_group_word(sorter, input, keys)?;
        let order = sorter.gather(&word, rows)?;
        Ok(SortedGroups { order, rows, starts: run_starts(sorter.graph, order, &word, rows), word })
    }

    /// The groups along the owners' orders, if the keys have such. A group's invalid rows stay among its valid ones.
    fn along_owners(sorter: &mut Sorter<'_>, input: &Relation, keys: &[ColumnId]) -> Result<Option<Self>, SqlError> {
        let rows = input.rows;
        let keys = independent_keys(sorter.rules, input, keys);
        let columns = Vec::from_iter(keys.iter().map(|id| input.columns[id].clone()));
        // A NULL that the query has made is no part of an owner's order.
        if !sorter.orders.has_stored_nulls(&columns) {
            return Ok(None);
        }
        let Some(Gathered { order, word }) = sorter.gather_stored(&columns)? else { return Ok(None) };
        Ok(Some(SortedGroups { order, rows, starts: run_starts(sorter.graph, order, &word, rows), word }))
    }

    /// In that order, each group's last valid row, which has all of its keys and all of its terms before it.
    fn last_valid_rows(&self, graph: &Graph, valid: Bit) -> Bit {
        let rows = self.rows;
        let reversed = |bit: Bit| graph.take(bit, Pattern::Reverse);
        let valid = reversed(graph.forward(self.order, valid));
        let starts = reversed(run_ends(graph, self.starts, rows));
        let so_far = Partial::of_word(graph, valid, Vec::new(), Combine::First).segmented_scan(graph, starts, rows);
        reversed(graph.and_not(valid, graph.and_not(graph.delay(so_far.present, 1, rows), starts)))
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

/// Later operators read only the keys that are `wanted`.
pub fn group_by_sorting(
    sorter: &mut Sorter<'_>,
    input: &Relation,
    keys: &[ColumnId],
    wanted: &[ColumnId],
    reductions: &[Reduction],
) -> Result<Groups, SqlError> {
    let graph = sorter.graph;
    let rows = input.rows;
    let is_unfiltered = is_unfiltered(graph, input);
    let (sorted, mask) = match SortedGroups::along_owners(sorter, input, keys)? {
        Some(sorted) => (sorted, if is_unfiltered { Bit::ONE } else { input.valid }),
        None => (SortedGroups::new(sorter, input, keys)?, Bit::ONE),
    };
    if is_unfiltered {
        sorter.store(sorted.order);
    }
    let valid =
        if mask == Bit::ONE { sorted.last_rows(graph, input.valid) } else { sorted.last_valid_rows(graph, mask) };
    let scan = |reduction: &Reduction| {
        reduction.start(graph, mask).moved(graph, sorted.movement()).segmented_scan(graph, sorted.starts, rows)
    };
    let mut partials: Vec<Partial> = reductions.iter().map(scan).collect();
    for (partial, reduction) in partials.iter_mut().zip(reductions) {
        partial.present = graph.or(reduction.counts_always(), partial.present);
    }

    // The planes of the sort's own word have moved already.
    let columns = Vec::from_iter(keys.iter().map(|id| input.columns[id].clone()));
    let planes = wanted.iter().flat_map(|id| input.columns[id].key(graph, false, false));
    let key_bits = planes.filter(|plane| !sorted.word.contains(plane)).count();
    let aggregate_bits = reductions.iter().map(|reduction| reduction.width(input.bound)).sum();
    if !prefers_keys_in_place(sorter.rules, key_bits, aggregate_bits) {
        let keys = columns.iter().map(|column| column.moved(graph, sorted.movement())).collect();
        return Ok(Groups { rows, valid, keys, partials });
    }
    sorter.rules.fire(Rule::KeysInPlace);
    sorter.recorder.note(Method::KeysInPlace);
    let back = Movement::Route(sorted.order, Route::Backward, Keep::all(rows));
    let partials = partials.iter().map(|partial| partial.moved(graph, back)).collect();
    Ok(Groups { rows, valid: back.apply(graph, valid), keys: columns, partials })
}
