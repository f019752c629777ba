//! Lowers a tree of inner joins: builds its join graph, has its order chosen, and emits the joins in that order.

use std::collections::BTreeMap;

use orq_catalog::SqlError;

use super::binary::join_operator;
use super::defer_repeats::CountedJoin;
use super::equivalence::{add_condition, best_order};
use super::evaluate_at_source::evaluate_at_source;
use super::group_both_sides::group_both_sides;
use super::group_join::group_join_operator;
use super::limit_before_pairs::limit_before_pairs;
use crate::logical::{ColumnId, ColumnSet, Expr, JoinKind, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::relation::{Relation, ids_of};
use crate::operators::scalar::{filter, filter_operator};
use crate::physical::{Demand, JoinGraph, JoinKey, JoinTree, SplitAggregates, split_aggregates};
use crate::rewrite::Rule;

/// For each equivalence class that some tables have, by its place in the join graph, the column that stands for it.
type Representatives = BTreeMap<usize, ColumnId>;

/// Some of the tables, joined.
struct Subtree {
    relation: Relation,
    tables: Vec<usize>,
    representatives: Representatives,
}

pub fn join_tree(
    cx: &mut Lowering<'_>,
    tables: Vec<Relation>,
    mut conditions: Vec<Expr>,
    demand: &mut Demand,
) -> Result<Relation, SqlError> {
    fix_constant_keys(&tables, demand);
    let tables = evaluate_at_source(cx.recorder, &mut cx.evaluator, tables, &mut conditions, demand)?;
    let mut joins = JoinGraph { tables, classes: Vec::new(), conditions: Vec::new() };
    for condition in conditions {
        add_condition(&mut cx.evaluator, &mut joins, condition)?;
    }
    let order = best_order(&cx.sorter, &joins, demand);
    if let Some(mut counted) = CountedJoin::plan(cx, &joins, demand, &order) {
        let rows = emit(cx, &mut joins, &counted.order.tree, &mut counted.demand)?.relation;
        return counted.repeat(cx, rows, demand);
    }
    let order = group_both_sides(cx, &mut joins, demand, order)?;
    Ok(emit(cx, &mut joins, &order.tree, demand)?.relation)
}

/// A group key that a filter has left one value is that constant. It then need not travel, and its table can be
/// pre-aggregated.
fn fix_constant_keys(tables: &[Relation], demand: &mut Demand) {
    if demand.aggregates.is_none() {
        return;
    }
    let only_value = |id: ColumnId| tables.iter().find_map(|table| table.columns.get(&id))?.only_value();
    for key in &mut demand.exprs {
        if let Some(value) = key.as_column().and_then(only_value) {
            *key = Expr::Constant(value);
        }
    }
}

/// Emits a subtree. The conditions that it applies leave the join graph.
fn emit(
    cx: &mut Lowering<'_>,
    joins: &mut JoinGraph<Relation>,
    tree: &JoinTree,
    demand: &mut Demand,
) -> Result<Subtree, SqlError> {
    let (left, right) = match tree {
        JoinTree::Table(table) => return single_table(cx, joins, *table),
        JoinTree::Join(left, right) | JoinTree::Reduce(left, right) => (left, right),
    };
    let left = emit(cx, joins, left, demand)?;
    let right = emit(cx, joins, right, demand)?;
    let tables = [&left.tables[..], &right.tables].concat();

    let mut on = Vec::new();
    let mut representatives = left.representatives;
    let mut readable_on_the_left = ColumnSet::new();
    for (&index, &theirs) in &right.representatives {
        let class = &joins.classes[index];
        let ours = *representatives.entry(index).or_insert(theirs);
        if ours != theirs {
            on.push(JoinKey { columns: [ours, theirs], nulls_match: class.nulls_match }.as_expr());
            readable_on_the_left.extend(class.columns_in(&right.tables));
        }
    }
    let right_columns = right.relation.ids();
    let present = &left.relation.ids() | &right_columns;
    on.extend(joins.conditions.extract_if(.., |condition| condition.within(&present)));

    let mut split = None;
    if matches!(tree, JoinTree::Reduce(..)) {
        split = pre_aggregate(cx, demand, &[&(&right_columns - &readable_on_the_left), &right_columns]);
    }
    let wanted = needed_later(joins, demand, &tables, &representatives);
    let mut relation = match split {
        Some(SplitAggregates { partials, has_match, .. }) => {
            let with_partials = wanted.iter().copied().chain(ids_of(&partials)).collect();
            let reduced = group_join_operator(cx, left.relation, right.relation, &on, &partials, &with_partials)?;
            filter(&mut cx.evaluator, reduced, &[has_match])?.keeping(&wanted)
        }
        None => {
            let mut sides = [left.relation, right.relation];
            if tables.len() == joins.tables.len()
                && let Some(selection) = demand.rewritten_selection().filter(|selection| selection.count.is_some())
            {
                sides = limit_before_pairs(cx, sides, &on, &selection)?;
            }
            let [left, right] = sides;
            join_operator(cx, JoinKind::Inner, left, right, &on, &wanted)?
        }
    };

    // The other members of each class are copies of its representative.
    representatives.retain(|_, representative| relation.columns.contains_key(representative));
    for (&index, &representative) in &representatives {
        for id in joins.classes[index].columns_in(&tables).filter(|&id| id != representative) {
            relation.columns.insert(id, relation.columns[&representative].clone());
            relation.dependencies.add_equal(id, representative);
        }
    }
    Ok(Subtree { relation, tables, representatives })
}

/// Splits the demanded aggregates over a side with one of these sets of columns. The demand then combines the partial
/// aggregates.
fn pre_aggregate(cx: &mut Lowering<'_>, demand: &mut Demand, candidates: &[&ColumnSet]) -> Option<SplitAggregates> {
    let names = &mut cx.evaluator.names;
    let split = split_aggregates(candidates, demand.aggregates.as_ref()?, &mut |partial| names.aggregating(partial))?;
    if !cx.rules.fire(Rule::PreAggregate) {
        return None;
    }
    demand.aggregates = Some(split.outer.clone());
    Some(split)
}

/// The columns that later steps read of these tables' join. Of each class, only its representative is needed.
fn needed_later(
    joins: &JoinGraph<Relation>,
    demand: &Demand,
    tables: &[usize],
    representatives: &Representatives,
) -> ColumnSet {
    let mut wanted = &demand.columns() | &columns_of(&joins.conditions);
    for (&index, &representative) in representatives {
        let class = &joins.classes[index];
        let is_needed =
            class.members.iter().any(|member| !tables.contains(&member.table) || wanted.contains(&member.column));
        for id in class.columns() {
            wanted.remove(&id);
        }
        if is_needed {
            wanted.insert(representative);
        }
    }
    wanted
}

/// One table, with the conditions that read it alone and the equalities among its own columns.
fn single_table(cx: &mut Lowering<'_>, joins: &mut JoinGraph<Relation>, table: usize) -> Result<Subtree, SqlError> {
    let mut relation = joins.tables[table].clone();
    let tables = vec![table];
    let own = relation.ids();
    let mut representatives = Representatives::new();
    let mut conditions: Vec<Expr> = joins.conditions.extract_if(.., |condition| condition.within(&own)).collect();
    for (index, class) in joins.classes.iter().enumerate() {
        let Some(first) = class.column_in(table) else { continue };
        representatives.insert(index, first);
        for other in class.columns_in(&tables).filter(|&id| id != first) {
            conditions.push(JoinKey { columns: [first, other], nulls_match: class.nulls_match }.as_expr());
        }
    }
    if !conditions.is_empty() {
        relation = filter_operator(cx.recorder, &mut cx.evaluator, relation, &conditions, &own)?;
    }
    Ok(Subtree { relation, tables, representatives })
}
