//! The order in which the rewrites run.

use orq_catalog::SqlError;

use super::rule::Rules;
use super::{
    constant_pushdown, decorrelate, eager_projection, existence, factor_or, faults, filter_pushdown, limit_pushdown,
    pre_aggregate, subquery_pushdown,
};
use crate::logical::Query;

pub(crate) fn rewrite(query: Query, rules: &Rules) -> Result<Query, SqlError> {
    rewrite_observed(query, rules, &mut |_, _| {})
}

/// Runs the passes, and shows `observe` the name and the outcome of each.
pub(crate) fn rewrite_observed(
    mut query: Query,
    rules: &Rules,
    observe: &mut dyn FnMut(&str, &Query),
) -> Result<Query, SqlError> {
    // Pruning first spares the later passes the subqueries that only NULL handling asked for.
    let wanted = query.wanted();
    query.plan = eager_projection::apply(query.plan, &wanted, rules);
    observe("eager_projection", &query);

    query.plan = factor_or::apply(query.plan, rules);
    observe("factor_or", &query);

    query.plan = decorrelate::apply(query.plan, &mut query.names, rules)?;
    observe("decorrelate", &query);

    query.plan = filter_pushdown::apply(query.plan, rules);
    observe("filter_pushdown", &query);

    // After this pass, a rule may evaluate a step on rows that the query does not ask it for.
    faults::apply(&mut query)?;
    observe("faults", &query);

    query.plan = pre_aggregate::apply_to_outer_joins(query.plan, &mut query.names, rules);
    observe("pre_aggregate", &query);

    query.plan = subquery_pushdown::apply(query.plan, rules);
    observe("subquery_pushdown", &query);

    query.plan = filter_pushdown::apply(query.plan, rules);
    observe("filter_pushdown", &query);

    existence::apply(&mut query, rules);
    observe("existence", &query);

    query.plan = constant_pushdown::apply(query.plan, rules);
    observe("constant_pushdown", &query);

    limit_pushdown::apply(&mut query, rules);
    observe("limit_pushdown", &query);

    let wanted = query.wanted();
    query.plan = eager_projection::apply(query.plan, &wanted, rules);
    observe("eager_projection", &query);
    Ok(query)
}
