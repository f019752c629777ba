//! `ORDER BY`, `OFFSET` and `LIMIT`. A limit puts only its own rows in order.
//!
//! The rule is sound because the rows past the limit are dropped, so their order is never read.

use orq_catalog::SqlError;
use orq_cost::{Pattern, Ties};

use super::late_fetch::span_of;
use super::ranks::ranked_order_word;
use super::reduce_keys::order_word;
use super::sorter::Sorter;
use crate::logical::{ColumnId, ColumnSet, Names, Selection, SortKey};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::physical::{OperatorKind, RowSelection};
use crate::rewrite::Rule;
use crate::value::Movement;

pub struct SelectedRows {
    pub relation: Relation,
    /// The columns that hold the sort keys, which the relation keeps. A key that the sort has not needed has none, since
    /// it is cheaper to compute on the selected rows.
    pub keys: Vec<Option<ColumnId>>,
}

pub fn limit_operator(
    sorter: &mut Sorter<'_>,
    evaluator: &mut Evaluator<'_>,
    input: Relation,
    selection: &Selection,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    sorter.recorder.begin(OperatorKind::Limit(describe_selection(&evaluator.names, selection)), &[&input]);
    let selected = select_rows(sorter, evaluator, input, selection, wanted)?;
    Ok(sorter.recorder.end(selected.relation.keeping(wanted)))
}

/// The selected rows in their order. Valid rows come first, and ties in the order of a fresh shuffle.
pub fn select_rows(
    sorter: &mut Sorter<'_>,
    evaluator: &mut Evaluator<'_>,
    mut input: Relation,
    selection: &Selection,
    wanted: &ColumnSet,
) -> Result<SelectedRows, SqlError> {
    let graph = sorter.graph;
    let rows = input.rows;
    let end = selection.offset.saturating_add(selection.count.unwrap_or(usize::MAX)).min(input.bound);
    let start = selection.offset.min(end);
    let count = end - start;
    let by_keys = order_word(evaluator, &mut input, &[], &selection.order)?;
    let is_sorted_by = |id: &ColumnId| by_keys.parts.iter().any(|part| part.column == *id);
    let keys = Vec::from_iter(by_keys.columns.iter().map(|&id| Some(id).filter(is_sorted_by)));
    let input = input.keeping(&wanted.iter().chain(keys.iter().flatten()).copied().collect());
    if rows <= 1 || count == 0 {
        let slice = Movement::Take(Pattern::Stride { start, step: 1, count });
        return Ok(SelectedRows { relation: input.moved(graph, slice, count), keys });
    }
    let limit = if end < rows && sorter.rules.fire(Rule::TopK) { end } else { rows };
    let mut word = ranked_order_word(sorter, &input, &by_keys, limit)?;
    word.push(graph.not(input.valid));
    let order = sorter.sort(&word, rows, limit, Ties::Random)?;
    Ok(SelectedRows { relation: span_of(sorter, &input, order, start, count)?, keys })
}

pub fn describe_selection(names: &Names, selection: &Selection) -> RowSelection {
    let describe = |key: &SortKey| names.describe(&key.expr) + if key.descending { " DESC" } else { "" };
    let order = Vec::from_iter(selection.order.iter().map(describe)).join(", ");
    RowSelection { order, count: selection.count, offset: selection.offset }
}
