//! A table of which a many-to-many join reads nothing only repeats the other tables' rows. So its matches are counted,
//! and the rows are repeated last: after their expressions have been computed, and after a limit has chosen among them.
//!
//! The rule is sound because the copies of a row are alike in all that is read. Each row is there at least once, so the
//! first rows of an order are copies of as many first rows.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::Vector;

use super::equivalence::best_order;
use super::slots::{SlotRuns, require_at_most};
use crate::limits::MAX_PAIRS;
use crate::logical::{Aggregate, ColumnSet, Expr, Func, Selection};
use crate::operators::limits::within_row_limit;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::compute_operator;
use crate::operators::sort::limit_operator;
use crate::physical::{Demand, JoinGraph, JoinOrder, OperatorKind, repeating_price};
use crate::rewrite::Rule;

/// A join whose rows each come with the number of their copies.
pub struct CountedJoin {
    pub order: JoinOrder,
    /// Its one aggregate is that number.
    pub demand: Demand,
    /// The rows that a limit keeps, if there is one. No later copy is formed.
    first: Option<Selection>,
    /// That limit, or else the stated bound.
    most_slots: usize,
}

impl CountedJoin {
    /// The join with counts, if that is cheaper than the `plain` order.
    pub fn plan(
        cx: &mut Lowering<'_>,
        joins: &JoinGraph<Relation>,
        demand: &Demand,
        plain: &JoinOrder,
    ) -> Option<Self> {
        if !plain.forms_pairs || demand.aggregates.is_some() || !cx.rules.allows(Rule::DeferRepeats) {
            return None;
        }
        let first = demand.rewritten_selection().and_then(leading_rows);
        let limit = first.as_ref().and_then(|first| first.count);
        let most_slots = limit.or(cx.optimizer.options.max_join_rows).filter(|&slots| slots > 0)?;
        if limit.is_none() && has_few_matches(joins) {
            return None;
        }
        let copies = (cx.evaluator.names.fresh("copies"), Aggregate::count());
        let demand = Demand { aggregates: Some(vec![copies]), ..demand.clone() };
        let order = best_order(&cx.sorter, joins, &demand);
        let pays = order.tree.reduces() && order.price + repeating_price(cx.optimizer, most_slots) < plain.price;
        (pays && cx.rules.fire(Rule::DeferRepeats)).then_some(CountedJoin { order, demand, first, most_slots })
    }

    /// Repeats the `rows` that have been joined in this order. The `demand` then reads what has been computed on them.
    pub fn repeat(self, cx: &mut Lowering<'_>, mut rows: Relation, demand: &mut Demand) -> Result<Relation, SqlError> {
        if let Some(first) = &self.first {
            rows = limit_operator(&mut cx.sorter, &mut cx.evaluator, rows, first, &self.demand.columns())?;
        }
        let mut computed = Vec::new();
        for expr in &mut demand.exprs {
            if expr.as_call().is_some() && !expr.may_fail() {
                let id = cx.evaluator.names.holding(expr);
                computed.push((id, std::mem::replace(expr, id.into())));
            }
        }
        let wanted = demand.columns();
        if !computed.is_empty() {
            let with_counts = &wanted | &self.demand.columns();
            rows = compute_operator(cx.recorder, &mut cx.evaluator, rows, &computed, &with_counts)?;
        }
        cx.recorder.begin(OperatorKind::Repeat { column: "match".to_owned() }, &[&rows]);
        let copies = self.copies_of(cx, &rows, &wanted)?;
        Ok(cx.recorder.end(copies))
    }

    fn copies_of(&self, cx: &mut Lowering<'_>, rows: &Relation, wanted: &ColumnSet) -> Result<Relation, SqlError> {
        let graph = cx.graph;
        // One copy past the slots is enough to fail the query, and keeps the sums narrow.
        let mut counts = vec![Expr::integer(BigInt::from(self.most_slots) + 1)];
        counts.extend(self.demand.aggregates.iter().flatten().map(|(_, count)| count.over_one_row(&Expr::TRUE)));
        let counts = cx.evaluator.evaluate(rows, &Expr::call(Func::Least, counts))?.number(graph);
        let most = &counts.high * rows.bound;
        let most_rows = usize::try_from(&most).unwrap_or(usize::MAX);
        if most_rows == 0 {
            return Ok(rows.clone().keeping(wanted));
        }
        let slots = within_row_limit(most_rows.min(self.most_slots) as u128)?;
        let lengths = counts.num(graph).masked(graph, rows.valid);
        let mut runs = SlotRuns { rows: rows.rows, lengths, last_end: most_rows };
        if self.first.is_none() {
            require_at_most(cx, graph.total(lengths, rows.rows), &most, slots);
            runs.last_end = slots;
        }
        let matcher = runs.fill(&mut cx.sorter, slots)?;
        let mut copies = Relation { valid: matcher.found(graph), ..Relation::new(&mut cx.evaluator.names, slots) };
        copies.dependencies.absorb(&rows.dependencies);
        for (&id, column) in rows.columns.iter().filter(|(id, _)| wanted.contains(id)) {
            copies.add(id, matcher.fetch(graph, column));
        }
        Ok(copies)
    }
}

/// Whether domains allow some table few rows for each key. Its pairs may then be far fewer than the stated bound, which
/// the search does not see.
fn has_few_matches(joins: &JoinGraph<Relation>) -> bool {
    joins.tables.iter().enumerate().any(|(place, table)| {
        let keys = Vec::from_iter(joins.classes.iter().filter_map(|class| class.column_in(place)));
        (2..table.bound).contains(&table.most_alike(&keys, &keys))
    })
}

/// The rows up to the end of a limit, if those are few and can be chosen early.
fn leading_rows(selection: Selection) -> Option<Selection> {
    let end = selection.count?.saturating_add(selection.offset);
    let may_fail = selection.order.iter().any(|key| key.expr.may_fail());
    (end <= MAX_PAIRS && !may_fail).then_some(Selection { offset: 0, count: Some(end), ..selection })
}
