//! For each left row, aggregates over the right rows that match it. No pairs are formed wherever a sort can do.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Int};

use super::condition::{JoinCondition, describe_predicate};
use super::look_up::{LookedUp, look_up};
use super::many_to_many::{all_pairs, many_to_many};
use super::matcher::{Matcher, aggregate_matches};
use super::split_or::{BranchAggregates, BranchJoins};
use crate::limits::MAX_PAIRS;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::recorder::describe_columns;
use crate::operators::reduce::{Reduction, without_distinct};
use crate::operators::relation::{Relation, ids_of};
use crate::operators::scalar::filter;
use crate::physical::{
    ExtremeTest, JoinKey, LEFT, OperatorKind, Payload, RIGHT, ResidualMatch, choose_residual, prefers_several_sorts,
    split_aggregates,
};
use crate::rewrite::Rule;
use crate::value::{Column, Data, Number};

pub fn group_join_operator(
    cx: &mut Lowering<'_>,
    left: Relation,
    right: Relation,
    on: &[Expr],
    aggregates: &[(ColumnId, Aggregate)],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let names = &cx.evaluator.names;
    let kind =
        OperatorKind::GroupJoin { aggregates: describe_columns(names, aggregates), on: describe_predicate(names, on) };
    cx.recorder.begin(kind, &[&left, &right]);
    let joined = group_join(cx, left, right, on, aggregates)?;
    Ok(cx.recorder.end(joined.keeping(wanted)))
}

pub fn group_join(
    cx: &mut Lowering<'_>,
    mut left: Relation,
    mut right: Relation,
    on: &[Expr],
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Relation, SqlError> {
    let mut decided_by = &columns_of(on) | &read_by(aggregates);
    decided_by.retain(|id| left.columns.contains_key(id));
    let mut condition = JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, on)?;
    let right_conditions = std::mem::take(&mut condition.one_sided[RIGHT]);
    let right = filter(&mut cx.evaluator, right, &right_conditions)?;
    let columns = over_matches(cx, &left, right, condition, aggregates)?;
    left.add_all(aggregates, columns);
    left.dependencies.add(decided_by, ids_of(aggregates));
    Ok(left)
}

fn read_by(aggregates: &[(ColumnId, Aggregate)]) -> ColumnSet {
    columns_of(aggregates.iter().flat_map(|(_, aggregate)| aggregate.exprs()))
}

/// The aggregates' columns, by the first of several ways that applies. The cheaper ways come first.
fn over_matches(
    cx: &mut Lowering<'_>,
    left: &Relation,
    right: Relation,
    condition: JoinCondition,
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Vec<Column>, SqlError> {
    let sides = [left.ids(), right.ids()];
    if right.valid != Bit::ZERO && condition.finds_one(&right, RIGHT) {
        return by_lookup(cx, left, &right, &condition, aggregates);
    }
    if let Some(residual) = choose_residual(cx.rules, &condition.residual, &sides, [left.rows, right.rows], aggregates)
    {
        if read_by(aggregates).is_subset(&sides[RIGHT]) {
            return by_sorting(cx, left.clone(), right, &condition, &residual, aggregates);
        }
        if let Some(columns) = by_splitting(cx, left, &right, &condition, aggregates)? {
            return Ok(columns);
        }
    }
    let filtered_left = filter(&mut cx.evaluator, left.clone(), &condition.one_sided[LEFT])?;
    let needed = &read_by(aggregates) | &columns_of(&condition.across());
    if condition.finds_one(&filtered_left, LEFT) {
        // Each right row has one left row, so it can fetch that and decide for itself.
        let LookedUp { joined, matched } = look_up(cx, right, left, &condition.swapped(), &needed)?;
        let pairs = Relation { valid: matched, ..joined };
        let on_keys = JoinCondition { residual: Vec::new(), ..condition };
        return by_sorting(cx, left.clone(), pairs, &on_keys, &ResidualMatch::KeysOnly, aggregates);
    }
    if prefers_several_sorts([left.rows, right.rows]) {
        if let Some(test) = ExtremeTest::find(cx.rules, &condition.residual, &sides, aggregates) {
            return by_extremes(cx, left, &right, &condition, &test, aggregates);
        }
        if let Some(branches) = BranchAggregates::plan(cx, left, &right, &condition, aggregates)? {
            if read_by(aggregates).is_subset(&sides[RIGHT]) {
                return branches.emit(cx, left, &right, aggregates);
            }
            if let Some(columns) = by_splitting(cx, left, &right, &condition, aggregates)? {
                return Ok(columns);
            }
        }
    }
    by_pairs(cx, filtered_left, right, &condition.without_one_sided(), aggregates, needed)
}

/// With at most one match, each aggregate is an expression on that row.
fn by_lookup(
    cx: &mut Lowering<'_>,
    left: &Relation,
    right: &Relation,
    condition: &JoinCondition,
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Vec<Column>, SqlError> {
    let LookedUp { mut joined, matched } = look_up(cx, left.clone(), right, condition, &read_by(aggregates))?;
    let exists = cx.evaluator.names.fresh("matches");
    joined.add(exists, Column::boolean(matched));
    let exprs: Vec<Expr> = aggregates.iter().map(|(_, aggregate)| aggregate.over_one_row(&exists.into())).collect();
    cx.evaluator.evaluate_all(&joined, &exprs)
}

/// Aggregates that read both sides become the left row's factors times partial aggregates of the right, if they can.
fn by_splitting(
    cx: &mut Lowering<'_>,
    left: &Relation,
    right: &Relation,
    condition: &JoinCondition,
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Option<Vec<Column>>, SqlError> {
    let names = &mut cx.evaluator.names;
    let Some(split) = split_aggregates(&[&right.ids()], aggregates, &mut |partial| names.aggregating(partial)) else {
        return Ok(None);
    };
    let mut joined = left.clone();
    joined.add_all(&split.partials, over_matches(cx, left, right.clone(), condition.clone(), &split.partials)?);
    let exprs: Vec<Expr> = split.outer.iter().map(|(_, aggregate)| aggregate.over_one_row(&split.has_match)).collect();
    cx.evaluator.evaluate_all(&joined, &exprs).map(Some)
}

/// Whether there is a match follows from the extremes of the rows that pass all conditions but one.
fn by_extremes(
    cx: &mut Lowering<'_>,
    left: &Relation,
    right: &Relation,
    condition: &JoinCondition,
    test: &ExtremeTest,
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Vec<Column>, SqlError> {
    cx.rules.fire(Rule::BandJoin);
    let mut extremes = Vec::new();
    let mut exprs = Vec::new();
    for (_, aggregate) in aggregates {
        let mut passes = Vec::new();
        for comparison in &test.comparisons {
            let extreme = Aggregate::of(comparison.reducer, test.value.clone()).filtered(aggregate.filter.clone());
            let id = cx.evaluator.names.aggregating(&extreme);
            extremes.push((id, extreme));
            passes.push(comparison.on(id));
        }
        exprs.push(Expr::when(Expr::any(passes), aggregate.argument.clone(), Expr::NULL));
    }
    let without_test = JoinCondition { residual: test.rest.clone(), ..condition.clone() };
    let mut joined = left.clone();
    joined.add_all(&extremes, over_matches(cx, left, right.clone(), without_test, &extremes)?);
    cx.evaluator.evaluate_all(&joined, &exprs)
}

/// A matcher carries aggregates that read only the right side.
fn by_sorting(
    cx: &mut Lowering<'_>,
    mut left: Relation,
    mut right: Relation,
    condition: &JoinCondition,
    residual: &ResidualMatch,
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Vec<Column>, SqlError> {
    let graph = cx.graph;
    let payload = Payload::of(aggregates);
    let keys = &condition.keys;
    let right_keys = condition.key_columns(RIGHT);
    let aggregates = without_distinct(&mut cx.sorter, &mut cx.evaluator, &mut right, &right_keys, aggregates)?;
    let is_keys_only = matches!(residual, ResidualMatch::KeysOnly);
    let matches_are_disjoint = is_keys_only && condition.finds_one(&left, LEFT);

    let mut excluded = None;
    let mut matcher = match residual {
        ResidualMatch::KeysOnly => Matcher::between(cx, [&left, &right], keys, None, payload)?,
        ResidualMatch::Band(band) => Matcher::between(cx, [&left, &right], keys, Some(band), payload)?,
        ResidualMatch::Unequal([a, b]) => {
            let columns = [cx.evaluator.column_of(&mut left, a)?, cx.evaluator.column_of(&mut right, b)?];
            // The longer key comes first, so that its sort can serve the shorter.
            let longer_keys = [&keys[..], &[JoinKey { columns, nulls_match: false }]].concat();
            excluded = Some(Matcher::between(cx, [&left, &right], &longer_keys, None, payload)?);
            let mut all = Matcher::between(cx, [&left, &right], keys, None, payload)?;
            all.receiver.usable = graph.and_not(all.receiver.usable, left.columns[&columns[LEFT]].null);
            all.sender.usable = graph.and_not(all.sender.usable, right.columns[&columns[RIGHT]].null);
            all
        }
    };
    if !is_keys_only {
        cx.rules.fire(Rule::BandJoin);
    }
    let receives = cx.evaluator.holds(&left, &condition.one_sided[LEFT])?;
    matcher.receiver.usable = graph.and(matcher.receiver.usable, receives);
    if let Some(excluded) = &mut excluded {
        excluded.receiver.usable = graph.and(excluded.receiver.usable, receives);
    }

    let most = condition.most_matches(&right, RIGHT);
    let all_terms = matches_are_disjoint.then_some(right.bound);
    let mut columns = Vec::new();
    for (_, aggregate) in &aggregates {
        let reduction = Reduction::new(&mut cx.evaluator, &right, aggregate)?;
        let partial = aggregate_matches(graph, &matcher, excluded.as_ref(), &reduction, most);
        columns.push(reduction.finish(&cx.evaluator, &partial, most, all_terms)?);
    }
    Ok(columns)
}

/// Serves any condition and any aggregate, at the price of forming the pairs. `left` has lost the rows that fail its
/// own conditions, and those get the aggregates of no rows.
fn by_pairs(
    cx: &mut Lowering<'_>,
    mut left: Relation,
    right: Relation,
    condition: &JoinCondition,
    aggregates: &[(ColumnId, Aggregate)],
    mut needed: ColumnSet,
) -> Result<Vec<Column>, SqlError> {
    let graph = cx.graph;
    let row_number = cx.evaluator.names.fresh("row_number");
    let numbers = Number::from_int(Int::unsigned(graph.row_bits(left.rows)), 0);
    left.add(row_number, Column::new(Data::Number(numbers), Bit::ZERO));
    left.dependencies.add_key(vec![row_number], Vec::new());
    needed.insert(row_number);
    let most = condition.most_matches(&right, RIGHT);
    let left_rows = left.rows;
    let right_rows = right.rows;
    if left_rows.saturating_mul(right_rows) > MAX_PAIRS || BranchJoins::plan(cx, &left, &right, condition)?.is_some() {
        // The pairs come in no fixed places, so they find their left rows again by number.
        let mut pairs = many_to_many(cx, left.clone(), right, condition, &needed)?;
        let copy = cx.evaluator.names.fresh("row_number");
        cx.evaluator.define(&mut pairs, copy, &row_number.into())?;
        let keys = vec![JoinKey { columns: [row_number, copy], nulls_match: false }];
        let by_number = JoinCondition { keys, ..JoinCondition::default() };
        return by_sorting(cx, left, pairs, &by_number, &ResidualMatch::KeysOnly, aggregates);
    }
    let pairs = all_pairs(cx, &left.keeping(&needed), &right.keeping(&needed))?;
    let mut pairs = filter(&mut cx.evaluator, pairs, &condition.across())?;
    let aggregates = without_distinct(&mut cx.sorter, &mut cx.evaluator, &mut pairs, &[row_number], aggregates)?;
    let mut columns = Vec::new();
    for (_, aggregate) in &aggregates {
        let reduction = Reduction::new(&mut cx.evaluator, &pairs, aggregate)?;
        let partial = reduction.start(graph, pairs.valid).folded(graph, right_rows, left_rows);
        columns.push(reduction.finish(&cx.evaluator, &partial, most, None)?);
    }
    Ok(columns)
}
