//! The one entry to the policy pass.

use orq_catalog::{Schema, SqlError};
use orq_policy::Governance;

use super::checker::PolicyChecker;
use super::verdict::Verdict;
use super::{thresholds, uses};
use crate::logical::{Aggregate, Plan, Query};
use crate::rewrite::{Rules, eager_projection};

/// Refuses the query, or gives it back with its thresholds in place.
pub(crate) fn govern(mut query: Query, schema: &Schema, governance: &Governance) -> Result<(Query, Verdict), SqlError> {
    // What nothing reads is no use. It goes for good, whatever rules are off, so that just what was checked runs.
    let wanted = query.wanted();
    let pruned = eager_projection::apply(query.plan, &wanted, &Rules::default());
    query.plan = pruned.rewrite(&mut without_idle_limit);

    let mut checker = PolicyChecker::new(schema, governance, &query.plan);
    let enforced = thresholds::enforce(query.clone(), schema, &mut checker);
    // The uses are those of the query as the analyst wrote it, without the counts that the thresholds add.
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
