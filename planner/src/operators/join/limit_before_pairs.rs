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
use crate::operators::sort::limit_operator;
use crate::physical::{LEFT, PairingAlgorithm, RIGHT};
use crate::rewrite::Rule;

/// A cut takes a join of its own, so it must leave an expansion at most one slot in so many.
const MIN_SHRINKAGE: usize = 16;

/// The sides of an inner join of whose rows only those of the `selection` are read.
pub fn limit_before_pairs(
    cx: &mut Lowering<'_>,
    mut sides: [Relation; 2],
    on: &[Expr],
    selection: &Selection,
) -> Result<[Relation; 2], SqlError> {
    if on.iter().any(Expr::may_fail) {
        return Ok(sides);
    }
    let worthwhile = worthwhile_cuts(cx, sides.clone(), on)?;
    for [side, other] in [[LEFT, RIGHT], [RIGHT, LEFT]] {
        let Some(most_rows) = worthwhile[side] else { continue };
        let first = first_rows_of(&sides[side], on, selection);
        let Some(first) = first.filter(|first| first.count <= Some(most_rows)) else { continue };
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
        sides[side] = limit_operator(&mut cx.sorter, &mut cx.evaluator, matched, &first, &own)?;
        break;
    }
    Ok(sides)
}

/// For each side, the most rows that are worth cutting it to. A join that is past the limit is worth any cut, and a
/// large expansion one after which its keys allow far fewer pairs.
fn worthwhile_cuts(cx: &mut Lowering<'_>, sides: [Relation; 2], on: &[Expr]) -> Result<[Option<usize>; 2], SqlError> {
    let [mut left, mut right] = sides;
    let condition = cx.graph.tentatively(|| JoinCondition::analyse(&mut cx.evaluator, &mut left, &mut right, on))?;
    if condition.finds_one(&left, LEFT) || condition.finds_one(&right, RIGHT) {
        return Ok([None; 2]);
    }
    let pairing = PairingPlan::new(cx, &left, &right, &condition).pairing;
    Ok(match pairing.algorithm {
        None => [Some(usize::MAX); 2],
        Some(PairingAlgorithm::Expansion)
            if condition.residual.is_empty() && pairing.bound >= left.rows.min(right.rows) =>
        {
            let matches = [condition.most_matches(&right, RIGHT), condition.most_matches(&left, LEFT)];
            matches.map(|matches| Some(pairing.bound / matches / MIN_SHRINKAGE))
        }
        Some(_) => [None; 2],
    })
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
