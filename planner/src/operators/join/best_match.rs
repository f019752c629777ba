//! The rule `best-match`: where only the first of a row's matches in some order is kept, no pairs are formed.
//!
//! The right rows are numbered in that order. Each left row gets the least number among its matches, and looks that row
//! up. This is how latest-before and first-after joins take `n log n`, however they are written: by now each is a
//! `row_number` over a join, of which a filter keeps the first.
//!
//! The rule is sound because the left row decides the partition. So all pairs of one left row are in one partition,
//! whose first pair is the first of some left row.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Int};
use orq_cost::Ties;

use super::binary::{join, join_operator};
use super::condition::{JoinCondition, describe_predicate};
use super::equivalence::{add_condition, best_order};
use super::group_join::group_join;
use super::tree::join_tree;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, JoinKind, Reducer, Selection, SortKey, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::sort::{describe_selection, order_word};
use crate::physical::{Band, Demand, Disjunction, JoinGraph, LEFT, OperatorKind, RIGHT, is_sortable, residual_of};
use crate::rewrite::{Rule, Rules};
use crate::value::{Column, Data, Number};

/// Of a join's rows, only the first in each partition is wanted.
pub struct FirstRows<'a> {
    pub partition: &'a [Expr],
    pub order: &'a [SortKey],
}

/// Whether the condition is false for every row number but the first.
pub fn keeps_only_first(condition: &Expr, row_number: ColumnId) -> bool {
    let number = Expr::from(row_number);
    let one = Expr::integer(1);
    let forms = [
        number.with(Func::Equal, &one),
        one.with(Func::Equal, &number),
        one.with(Func::Less, &number).negated(),
        number.with(Func::Less, &Expr::integer(2)),
    ];
    forms.contains(condition)
}

impl FirstRows<'_> {
    /// Some rows of the inner join of the tables, among which are the first of each partition.
    pub fn of_inner_joins(
        &self,
        cx: &mut Lowering<'_>,
        tables: Vec<Relation>,
        mut conditions: Vec<Expr>,
        wanted: &ColumnSet,
    ) -> Result<Relation, SqlError> {
        let sides = self.divide(&tables, &conditions);
        let sides = sides.filter(|sides| self.right_order(cx.rules, sides, &conditions).is_some());
        let Some(sides) = sides else { return join_all(cx, tables, conditions, wanted) };
        if !forms_pairs(cx, &tables, &conditions, wanted)? {
            return join_all(cx, tables, conditions, wanted);
        }
        let (left, right) = tables.into_iter().partition(|table| !table.ids().is_disjoint(&sides[LEFT]));
        let [of_left, of_right] =
            sides.each_ref().map(|side| conditions.extract_if(.., |condition| condition.within(side)).collect());
        let needed = wanted | &columns_of(&conditions);
        let left = join_all(cx, left, of_left, &needed)?;
        let right = join_all(cx, right, of_right, &needed)?;
        self.of_join(cx, JoinKind::Inner, left, right, &conditions, wanted)
    }

    /// Some rows of an inner or left join, among which are the first of each partition.
    pub fn of_join(
        &self,
        cx: &mut Lowering<'_>,
        kind: JoinKind,
        mut left: Relation,
        mut right: Relation,
        on: &[Expr],
        wanted: &ColumnSet,
    ) -> Result<Relation, SqlError> {
        let Some(order) = self.right_order(cx.rules, &[left.ids(), right.ids()], on) else {
            return join_operator(cx, kind, left, right, on, wanted);
        };
        let condition = JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, on)?;
        if condition.is_lookup(&left, &right) || right.rows == 0 {
            return join_operator(cx, kind, left, right, on, wanted);
        }
        cx.rules.fire(Rule::BestMatch);
        let mut predicate = describe_predicate(&cx.evaluator.names, on);
        let selection = Selection { order, ..Selection::default() };
        predicate.text += &match describe_selection(&cx.evaluator.names, &selection).order {
            keys if keys.is_empty() => "; any one match".to_owned(),
            keys => format!("; the first match by {keys}"),
        };
        cx.recorder.begin(OperatorKind::Join { kind, on: predicate }, &[&left, &right]);

        let place = add_places(cx, &mut right, &selection.order)?;
        let best = cx.evaluator.names.fresh("best");
        let left = group_join(cx, left, right.clone(), on, &[(best, Aggregate::of(Reducer::Min, place.into()))])?;
        let joined = join(cx, kind, left, right, &[Expr::from(best).with(Func::Equal, &place.into())], wanted)?;
        Ok(cx.recorder.end(joined.keeping(wanted)))
    }

    /// The order of the right rows in which each left row's first match comes first, if sorting can find that match.
    fn right_order(&self, rules: &Rules, sides: &[ColumnSet; 2], on: &[Expr]) -> Option<Vec<SortKey>> {
        // A key that is the same in all pairs of a left row does not tell them apart.
        let is_of_left =
            |key: &Expr| key.within(&sides[LEFT]) || equals(key, on).any(|other| other.within(&sides[LEFT]));
        if !self.partition.iter().all(is_of_left) || !sorts_first_match(rules, sides, on) {
            return None;
        }
        let keys = Vec::from_iter(self.order.iter().filter(|key| !is_of_left(&key.expr)));
        let mut order = Vec::new();
        for (place, &key) in keys.iter().enumerate() {
            if key.expr.within(&sides[RIGHT]) {
                order.push(key.clone());
                continue;
            }
            // A gap such as `left - right` rises or falls with its right part, unless its left part is NULL. Then all
            // pairs tie, which matters only to a later key.
            let band = Band::of(&[key.expr.with(Func::Less, &Expr::integer(0))], sides, RIGHT)?;
            let falls = band.low.is_some();
            let left_part = band.low.or(band.high)?.expr;
            if place + 1 < keys.len() && !is_present_in_matches(&left_part, on) {
                return None;
            }
            order.push(SortKey { expr: band.point, descending: key.descending != falls, ..key.clone() });
        }
        Some(order)
    }

    /// Divides the tables' columns into two sides, each of which its own conditions connect. The left has the tables of
    /// the partition, and those that are joined to them without passing a table of the order.
    fn divide(&self, tables: &[Relation], conditions: &[Expr]) -> Option<[ColumnSet; 2]> {
        let (single_rows, tables): (Vec<&Relation>, Vec<&Relation>) = tables.iter().partition(|table| table.rows <= 1);
        let tables = Vec::from_iter(tables.into_iter().map(Relation::ids));
        // A key that equals one of another table could be read on either side.
        let mut partition = columns_of(self.partition.iter().filter(|key| equals(key, conditions).next().is_none()));
        if partition.is_empty() {
            partition = columns_of(self.partition);
        }
        let order = columns_of(self.order.iter().map(|key| &key.expr).filter(|key| !self.partition.contains(key)));
        let is_partitioned = |table: &ColumnSet| !table.is_disjoint(&partition);
        let is_ordered = |table: &ColumnSet| !is_partitioned(table) && !table.is_disjoint(&order);
        let has_order = tables.iter().any(is_ordered);
        let may_be_left = |table: &&ColumnSet| is_partitioned(table) || (has_order && !is_ordered(table));
        let start = tables.iter().find(|table| is_partitioned(table))?;
        let left = connected(start, tables.iter().filter(may_be_left).collect(), conditions);
        let others = Vec::from_iter(tables.iter().filter(|table| table.is_disjoint(&left)));
        let mut right = connected(others.first()?, others.clone(), conditions);
        if others.iter().any(|table| table.is_disjoint(&right)) {
            return None;
        }
        // A table of one row joins any other at no cost.
        right.extend(single_rows.into_iter().flat_map(Relation::ids));
        Some([left, right])
    }
}

/// The expressions that the conditions equate with the key.
fn equals<'a>(key: &'a Expr, conditions: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
    conditions.iter().filter_map(move |term| match term.as_call()? {
        (Func::Equal | Func::Same, [a, b]) if a == key => Some(b),
        (Func::Equal | Func::Same, [a, b]) if b == key => Some(a),
        _ => None,
    })
}

/// Whether the conditions pass no row in which this sum of columns is NULL.
fn is_present_in_matches(sum: &Expr, conditions: &[Expr]) -> bool {
    sum.apply(Func::IsNull).terms(Func::Or).iter().all(|way| match way.as_call() {
        Some((Func::IsNull, [Expr::Column(id)])) => {
            conditions.iter().any(|term| term.with_nulls(&[*id].into()).as_condition() == Expr::FALSE)
        }
        _ => false,
    })
}

/// Whether sorting finds the least number among each left row's matches.
fn sorts_first_match(rules: &Rules, sides: &[ColumnSet; 2], on: &[Expr]) -> bool {
    let unnamed = ColumnId(u32::MAX);
    let least = [(unnamed, Aggregate::of(Reducer::Min, unnamed.into()))];
    let sorts = |on: &[Expr]| is_sortable(rules, on, sides, &least);
    let sorts_branches = |split: &Disjunction| split.branches.iter().all(|branch| sorts(&split.with(branch)));
    sorts(on) || Disjunction::all(rules, &residual_of(on, sides)).iter().any(sorts_branches)
}

/// The columns of `start`, and of those `tables` that a chain of conditions on two tables each links to it.
fn connected(start: &ColumnSet, mut tables: Vec<&ColumnSet>, conditions: &[Expr]) -> ColumnSet {
    let mut reached = start.clone();
    loop {
        let is_linked = |table: &&ColumnSet| {
            let both = &reached | table;
            conditions.iter().any(|term| term.within(&both) && !term.avoids(table) && !term.avoids(&reached))
        };
        let Some(next) = tables.iter().position(is_linked) else { return reached };
        reached.extend(tables.remove(next));
    }
}

fn demand_for(wanted: &ColumnSet) -> Demand {
    Demand::rows(wanted.iter().copied().map(Expr::from).collect())
}

fn join_all(
    cx: &mut Lowering<'_>,
    tables: Vec<Relation>,
    conditions: Vec<Expr>,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let present = ColumnSet::from_iter(tables.iter().flat_map(Relation::ids));
    join_tree(cx, tables, conditions, &mut demand_for(&(wanted & &present)))
}

/// Whether the best order of the joins has a many-to-many step.
fn forms_pairs(
    cx: &mut Lowering<'_>,
    tables: &[Relation],
    conditions: &[Expr],
    wanted: &ColumnSet,
) -> Result<bool, SqlError> {
    let mut joins = JoinGraph { tables: tables.to_vec(), classes: Vec::new(), conditions: Vec::new() };
    for condition in conditions {
        add_condition(&mut cx.evaluator, &mut joins, condition.clone())?;
    }
    Ok(best_order(&cx.sorter, &joins, &demand_for(wanted)).forms_pairs)
}

/// Adds a key that holds each row's place in the order.
fn add_places(cx: &mut Lowering<'_>, relation: &mut Relation, order: &[SortKey]) -> Result<ColumnId, SqlError> {
    let graph = cx.graph;
    let rows = relation.rows;
    let word = order_word(&mut cx.evaluator, relation, &[], order)?.word;
    // Ties must not show the order of the owners' files.
    let sorted = cx.sorter.sort(&word, rows, rows, Ties::Random)?;
    let planes = graph.row_bits(rows).into_iter().map(|plane| graph.backward(sorted, plane)).collect();
    let place = cx.evaluator.names.fresh("place");
    relation.add(place, Column::new(Data::Number(Number::from_int(Int::unsigned(planes), 0)), Bit::ZERO));
    relation.dependencies.add_key(vec![place], Vec::new());
    Ok(place)
}
