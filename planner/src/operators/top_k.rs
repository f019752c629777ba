//! `ORDER BY`, `OFFSET` and `LIMIT`. A limit puts only its own rows in order.
//!
//! Sound because the rows past the limit are dropped, so their order is never read.

use orq_cost::Ties;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnId, ColumnSet, Expr, Selection, SortKey};
use crate::rewrite::Rule;
use crate::value::Movement;

impl Lowering<'_> {
    /// Valid rows come first, and ties in the order of a fresh shuffle. The sort
    /// keys stay as columns, which are returned beside their expressions.
    pub(super) fn sorted_rows(
        &mut self,
        mut relation: Relation,
        selection: &Selection,
        wanted: &ColumnSet,
    ) -> Result<(Relation, Vec<(Expr, ColumnId)>)> {
        let end =
            selection.count.map_or(usize::MAX, |count| selection.offset.saturating_add(count)).min(relation.bound);
        let start = selection.offset.min(end);
        let rows = relation.rows;
        let (mut word, ids) = self.order_word(&mut relation, &[], &selection.order)?;
        word.push(self.graph.not(relation.valid));
        let relation = relation.keeping(&wanted.iter().chain(&ids).copied().collect());
        let keys = selection.order.iter().map(|key| key.expr.clone()).zip(ids).collect();
        if rows <= 1 || start == end {
            let slice = orq_cost::Pattern::Stride { start, step: 1, count: end - start };
            return Ok((relation.moved(self.graph, Movement::Take(slice), end - start), keys));
        }
        let limit = if end < rows && self.rules.fire(Rule::TopK) { end } else { rows };
        let order = self.sort(&word, rows, limit, Ties::Random)?;
        Ok((self.span_of(&relation, order, start, end - start), keys))
    }

    pub(super) fn select_rows(
        &mut self,
        relation: Relation,
        selection: &Selection,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        Ok(self.sorted_rows(relation, selection, wanted)?.0.keeping(wanted))
    }

    pub(super) fn describe_selection(&self, selection: &Selection) -> String {
        let key = |key: &SortKey| self.names.describe(&key.expr) + if key.descending { " DESC" } else { "" };
        let keys = selection.order.iter().map(key).collect::<Vec<_>>().join(", ");
        let parts = [
            (!keys.is_empty()).then(|| format!("by {keys}")),
            selection.count.map(|count| format!("first {count}")),
            (selection.offset > 0).then(|| format!("after {}", selection.offset)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
