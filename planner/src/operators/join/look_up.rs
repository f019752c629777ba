//! Each left row fetches the columns of the one right row that it can match.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::condition::JoinCondition;
use super::matcher::Matcher;
use super::rank_text::rank_texts;
use crate::logical::{ColumnSet, columns_of};
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::scalar::filter;
use crate::physical::{LEFT, Payload, RIGHT};
use crate::value::Column;

pub struct LookedUp {
    /// The left rows, with the fetched columns. Those hold anything in a row without a match.
    pub joined: Relation,
    /// The valid left rows that have a match.
    pub matched: Bit,
}

pub fn look_up(
    cx: &mut Lowering<'_>,
    mut left: Relation,
    right: &Relation,
    condition: &JoinCondition,
    wanted: &ColumnSet,
) -> Result<LookedUp, SqlError> {
    let graph = cx.graph;
    let right = filter(&mut cx.evaluator, right.clone(), &condition.one_sided[RIGHT])?;
    let condition = condition.with_fewest_keys(cx.rules, &right);
    let mut payload = right.clone().keeping(&(&columns_of(&condition.residual) | wanted));
    rank_texts(&mut cx.sorter, &mut payload, left.rows, cx.scanner.largest_table)?;
    // One more plane tells whether there is a match.
    let planes = Payload::Planes(payload.width() + 1);
    let matcher = Matcher::between(cx, [&left, &right], &condition.keys, None, planes)?;
    for (&id, column) in &payload.columns {
        left.add(id, Column { distinct: column.distinct.min(right.bound), ..matcher.fetch(graph, column) });
    }
    let found = Relation { valid: graph.and(left.valid, matcher.found(graph)), ..left.clone() };
    let rest = [&condition.one_sided[LEFT][..], &condition.residual].concat();
    let matched = filter(&mut cx.evaluator, found, &rest)?.valid;
    Ok(LookedUp { joined: left, matched })
}
