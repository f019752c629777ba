//! The owners' rules, applied to the bound plan before any rewrite can hide a use.
//!
//! `uses` finds what the query does with each stored column, and the [`PolicyChecker`] holds that against every owner's
//! policy. `thresholds` rewrites the plan so that it withholds what stands on too few people.

mod checker;
mod refusal;
mod thresholds;
mod uses;
mod verdict;

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError};
use orq_policy::{ColumnRef, Governance};

pub use verdict::Verdict;

use crate::logical::{Aggregate, ColumnId, Names, Plan, Query};
use crate::rewrite::{Rules, eager_projection};
use checker::PolicyChecker;

/// The name under which the binder notes the counts that tell whether an `IN` that looks up a row's values is NULL.
pub(crate) const NULL_CHECK: &str = "null check";

/// Refuses the query, or gives it back with its thresholds in place.
pub(crate) fn govern(mut query: Query, schema: &Schema, governance: &Governance) -> Result<(Query, Verdict), SqlError> {
    // What nothing reads is no use. It goes for good, whatever rules are off, so that just what was checked runs.
    let wanted = query.wanted();
    query.plan = eager_projection::apply(query.plan, &wanted, &Rules::default()).rewrite(&mut without_idle_limit);

    let mut checker = PolicyChecker::new(schema, governance, &query.plan);
    let enforced = thresholds::enforce(query.clone(), schema, &mut checker);
    uses::report(&mut query, schema, &enforced.personal, &mut checker);
    let verdict = checker.verdict()?;
    Ok((enforced.query, verdict))
}

/// The `LIMIT 1` that people write in an `EXISTS` changes nothing, and singles no row out.
fn without_idle_limit(mut plan: Plan) -> Plan {
    if let Plan::GroupJoin { right, aggregates, .. } = &mut plan
        && aggregates.iter().all(|(_, call)| *call == Aggregate::count())
        && let Plan::Limit { input, selection } = &mut **right
        && selection.offset == 0
        && selection.count != Some(0)
    {
        **right = std::mem::take(input);
    }
    plan
}

impl Plan {
    /// The tables that the plan reads, by their places in the schema.
    fn tables(&self) -> BTreeSet<usize> {
        match self {
            Plan::Scan { table, .. } => [*table].into(),
            _ => self.inputs().into_iter().flat_map(Plan::tables).collect(),
        }
    }

    fn scanned_columns(&self) -> BTreeSet<ColumnRef> {
        match self {
            Plan::Scan { table, columns } => {
                columns.iter().map(|&(_, column)| ColumnRef { table: *table, column }).collect()
            }
            _ => self.inputs().into_iter().flat_map(Plan::scanned_columns).collect(),
        }
    }
}

/// Whether the column is a part of a median, a percentile or a mode. The binder writes those as windows that number
/// each group's values, under aggregates that pick by number.
fn is_ordered_set(names: &Names, column: ColumnId) -> bool {
    let is_one = |name: &str| matches!(name, "median" | "percentile_cont" | "percentile_disc" | "mode");
    names.calls(column).iter().any(|(name, _)| is_one(name))
}
