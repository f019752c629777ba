//! An inner or outer join of two relations, whose rows are wanted.
//!
//! If the keys are unique on one side, each row of the other looks its match up, and the join has no more rows than
//! that side. Otherwise the pairs must be formed.

use orq_catalog::SqlError;

use super::condition::{JoinCondition, describe_predicate};
use super::group_join::group_join;
use super::look_up::{LookedUp, look_up};
use super::many_to_many::many_to_many;
use crate::logical::{Aggregate, ColumnSet, Expr, JoinKind, Reducer, columns_of};
use crate::operators::dependencies::KeyDomain;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::{assume, filter};
use crate::operators::union::concat;
use crate::physical::{Disjunction, LEFT, OperatorKind, RIGHT, residual_of};

pub fn join_operator(
    cx: &mut Lowering<'_>,
    kind: JoinKind,
    left: Relation,
    right: Relation,
    on: &[Expr],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    cx.recorder.begin(OperatorKind::Join { kind, on: describe_predicate(&cx.evaluator.names, on) }, &[&left, &right]);
    let joined = join(cx, kind, left, right, on, wanted)?;
    Ok(cx.recorder.end(joined.keeping(wanted)))
}

pub fn join(
    cx: &mut Lowering<'_>,
    kind: JoinKind,
    mut left: Relation,
    mut right: Relation,
    on: &[Expr],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let condition = JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, on)?;
    if kind == JoinKind::Inner {
        return inner_join(cx, left, right, &condition, wanted);
    }
    if kind == JoinKind::Full && !condition.finds_one(&right, RIGHT) && condition.finds_one(&left, LEFT) {
        return join(cx, kind, right, left, on, wanted);
    }
    let mut parts = Vec::new();
    if condition.finds_one(&right, RIGHT) {
        parts.push(left_lookup(cx, &left, &right, &condition, wanted)?);
    } else {
        parts.push(inner_join(cx, left.clone(), right.clone(), &condition, wanted)?.keeping(wanted));
        parts.push(anti_join(cx, &left, &right, on, wanted)?);
    }
    if kind == JoinKind::Full {
        parts.push(anti_join(cx, &right, &left, on, wanted)?);
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { concat(&mut cx.evaluator, &parts) }
}

/// The rows of `kept` that match no row of `other`.
fn anti_join(
    cx: &mut Lowering<'_>,
    kept: &Relation,
    other: &Relation,
    on: &[Expr],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let matches = cx.evaluator.names.fresh("matches");
    // A count is the cheaper test, unless the branches of an OR could find a match twice.
    let has_or = !Disjunction::all(cx.rules, &residual_of(on, &[kept.ids(), other.ids()])).is_empty();
    let test = if has_or { Aggregate::of(Reducer::Max, Expr::integer(1)) } else { Aggregate::count() };
    let counted = group_join(cx, kept.clone(), other.clone(), on, &[(matches, test)])?;
    let has_none = Expr::from(matches).is_positive().is_not_true();
    Ok(filter(&mut cx.evaluator, counted, &[has_none])?.keeping(wanted))
}

fn inner_join(
    cx: &mut Lowering<'_>,
    left: Relation,
    right: Relation,
    condition: &JoinCondition,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let left = filter(&mut cx.evaluator, left, &condition.one_sided[LEFT])?;
    let right = filter(&mut cx.evaluator, right, &condition.one_sided[RIGHT])?;
    let condition = condition.without_one_sided();
    if condition.finds_one(&right, RIGHT) {
        inner_lookup(cx, left, &right, &condition, wanted)
    } else if condition.finds_one(&left, LEFT) {
        inner_lookup(cx, right, &left, &condition.swapped(), wanted)
    } else {
        many_to_many(cx, left, right, &condition, wanted)
    }
}

fn inner_lookup(
    cx: &mut Lowering<'_>,
    left: Relation,
    right: &Relation,
    condition: &JoinCondition,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let most_rows = right.bound.saturating_mul(condition.most_matches(&left, LEFT));
    let LookedUp { mut joined, matched } = look_up(cx, left, right, condition, wanted)?;
    joined.valid = matched;
    joined.bound = joined.bound.min(most_rows);
    joined.dependencies.absorb(&right.dependencies);
    // A key that has found a match has no more values than the right side has rows.
    for id in condition.key_columns(LEFT) {
        if let Some(key) = joined.columns.get_mut(&id) {
            key.distinct = key.distinct.min(right.bound);
            if right.bound < joined.bound {
                joined.dependencies.domains.push(KeyDomain { column: id, size: right.bound });
            }
        }
    }
    for term in &condition.across() {
        assume(&mut cx.evaluator, &mut joined, term)?;
    }
    Ok(joined)
}

/// All left rows, with NULLs where there is no match.
fn left_lookup(
    cx: &mut Lowering<'_>,
    left: &Relation,
    right: &Relation,
    condition: &JoinCondition,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    let LookedUp { mut joined, matched } = look_up(cx, left.clone(), right, condition, wanted)?;
    let mut decided_by = columns_of(condition.across().iter().chain(&condition.one_sided[LEFT]));
    decided_by.retain(|id| left.columns.contains_key(id));
    for (id, column) in &mut joined.columns {
        if right.columns.contains_key(id) {
            *column = column.or_null(graph, graph.not(matched));
            joined.dependencies.add(decided_by.iter().copied(), [*id]);
        }
    }
    Ok(joined.keeping(wanted))
}
