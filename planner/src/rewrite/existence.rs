//! A subquery's count that is only compared with zero becomes `max(1)`, which says that repeats do not matter.
//!
//! A join can then take the branches of an `OR` one by one, and answer an inequality from the greatest match. The
//! counts of `INTERSECT` and `EXCEPT` are such too, so their sides need not be made distinct. Sound because
//! the count is positive exactly where there is a maximum.

use super::rule::{Rule, Rules};
use crate::logical::{Aggregate, ColumnSet, Expr, Func, Plan, Query, Reducer};

pub fn apply(query: &mut Query, rules: &Rules) {
    if !rules.allows(Rule::SplitOr) && !rules.allows(Rule::BandJoin) {
        return;
    }
    let mut read_in_full = ColumnSet::new();
    query.change_exprs(&mut |expr| {
        collect_read_in_full(expr, &mut read_in_full);
        expr.clone()
    });
    query.plan = std::mem::take(&mut query.plan).rewrite(&mut |mut plan| {
        let (aggregates, gains) = match &mut plan {
            Plan::GroupJoin { right, on, aggregates, .. } => (aggregates, is_hard_to_count(on, &right.outputs())),
            Plan::Aggregate { input, aggregates, .. } => (aggregates, matches!(**input, Plan::Union { .. })),
            _ => return plan,
        };
        let asks_existence = aggregates.iter().all(|(id, aggregate)| {
            !read_in_full.contains(id) && *aggregate == Aggregate::count().filtered(aggregate.filter.clone())
        });
        if !asks_existence || !gains {
            return plan;
        }
        let mut counts = Vec::new();
        for (id, aggregate) in aggregates {
            let exists = query.names.fresh("exists");
            counts.push((*id, Expr::from(exists).with(Func::Coalesce, &Expr::integer(0))));
            *id = exists;
            aggregate.reducer = Reducer::Max;
        }
        plan.extend(counts)
    });
}

/// Collects the columns of which the expression asks more than whether they are positive.
fn collect_read_in_full(expr: &Expr, into: &mut ColumnSet) {
    match expr.as_call() {
        Some((Func::Less, [zero, Expr::Column(_)])) if *zero == Expr::integer(0) => {}
        Some((_, args)) => {
            for arg in args {
                collect_read_in_full(arg, into);
            }
        }
        None => into.extend(expr.as_column()),
    }
}

/// Whether the conditions go beyond keys and one comparison or band, whose matches a prefix sum counts more cheaply.
fn is_hard_to_count(on: &[Expr], right: &ColumnSet) -> bool {
    let is_residual = |term: &&Expr| {
        !term.within(right) && !term.avoids(right) && !matches!(term.as_call(), Some((Func::Equal | Func::Same, _)))
    };
    let residual = Vec::from_iter(on.iter().filter(is_residual));
    if residual.iter().any(|term| term.terms(Func::Or).len() > 1) {
        return true;
    }
    let [first, second] = residual[..] else { return residual.len() > 2 };
    // The two ends of a band read the same columns of one side.
    let differing = &first.columns() ^ &second.columns();
    let is_band = differing.is_subset(right) || differing.is_disjoint(right);
    !is_band || [first, second].into_iter().any(is_unequal)
}

fn is_unequal(term: &Expr) -> bool {
    matches!(term.negated().as_call(), Some((Func::Equal, _)))
}
