//! Under a limit, a join that would form too many pairs first cuts one side to as many rows as the limit keeps.
//!
//! The rule `top-k` is sound here because the side is cut among its rows that have a match, in the order's leading
//! keys. Rows that tie in those can stand for each other, if no key follows or if they have the same matches.

use orq_catalog::SqlError;

use super::condition::JoinCondition;
use super::group_join::group_join_operator;
use super::many_to_many::PairingPlan;
use crate::logical::{Aggregate, Expr, Selection, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::filter_operator;
use crate::operators::sort::{describe_selection, select_rows};
use crate::physical::{LEFT, OperatorKind, RIGHT};
use crate::rewrite::Rule;

/// The sides of an inner join of whose rows only those of the `selection` are read.
pub fn limit_before_pairs(
    cx: &mut Lowering<'_>,
    mut sides: [Relation; 2],
    on: &[Expr],
    selection: &Selection,
) -> Result<[Relation; 2], SqlError> {
    if on.iter().any(Expr::may_fail) || !is_past_the_limit(cx, sides.clone(), on)? {
        return Ok(sides);
    }
    for [side, other] in [[LEFT, RIGHT], [RIGHT, LEFT]] {
        let Some(first) = first_rows_of(&sides[side], on, selection) else { continue };
        if !cx.rules.fire(Rule::TopK) {
            break;
        }
        let own = sides[side].ids();
        let matches = cx.evaluator.names.fresh("matches");
        let with_count = own.iter().copied().chain([matches]).collect();
        let count = [(matches, Aggregate::count())];
        let counted = group_join_operator(cx, sides[side].clone(), sides[other].clone(), on, &count, &with_count)?;
        let has_match = [Expr::from(matches).is_positive()];
        let matched = filter_operator(cx.recorder, &mut cx.evaluator, counted, &has_match, &own)?;
        cx.recorder.begin(OperatorKind::Limit(describe_selection(&cx.evaluator.names, &first)), &[&matched]);
        let selected = select_rows(&mut cx.sorter, &mut cx.evaluator, matched, &first, &own)?;
        sides[side] = cx.recorder.end(selected.relation.keeping(&own));
        break;
    }
    Ok(sides)
}

fn is_past_the_limit(cx: &mut Lowering<'_>, sides: [Relation; 2], on: &[Expr]) -> Result<bool, SqlError> {
    let [mut left, mut right] = sides;
    let condition = cx.graph.tentatively(|| JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, on))?;
    let forms_pairs = !condition.finds_one(&left, LEFT) && !condition.finds_one(&right, RIGHT);
    Ok(forms_pairs && PairingPlan::new(cx, &left, &right, &condition).pairing.algorithm.is_none())
}

/// The selection of a side's matched rows that is enough for that of the join, if there is one.
fn first_rows_of(side: &Relation, on: &[Expr], selection: &Selection) -> Option<Selection> {
    let count = selection.count?.saturating_add(selection.offset);
    let own = side.ids();
    let leading = selection.order.iter().take_while(|key| key.expr.within(&own) && !key.expr.may_fail()).count();
    let (order, rest) = selection.order.split_at(leading);
    let known = side.determined(&Vec::from_iter(order.iter().filter_map(|key| key.expr.as_column())), &[]);
    let ties_match_alike = (&columns_of(on) & &own).is_subset(&known);
    let is_enough = rest.is_empty() || (ties_match_alike && rest.iter().all(|key| key.expr.avoids(&own)));
    is_enough.then(|| Selection { order: order.to_vec(), offset: 0, count: Some(count) })
}
