//! Whose policies bind a query: those of the owners whose rows it reads, except on the analyst's own rows.

use orq_catalog::SqlError;
use orq_policy::Governance;

use super::govern::govern_scans;
use super::request::Request;
use super::verdict::Verdict;
use crate::logical::{Plan, Query, Variant};

/// Frees each owner of the tables in which the query reads none of its rows. An analyst approves its own query, and
/// waives its own thresholds, which protect only rows that it may read anyway.
pub(crate) fn among_owners_read(mut governance: Governance, reads_owner: &dyn Fn(usize, &str) -> bool) -> Governance {
    for owner in &mut governance.owners {
        owner.tables.retain(|&table| reads_owner(table, &owner.name));
        owner.approves |= owner.name == governance.analyst;
        owner.waives_thresholds |= owner.name == governance.analyst;
    }
    governance
}

/// Refuses the query, or gives it back with its thresholds or its noise in place.
///
/// Other scans of the same table may read other owners' rows. So while the policies are applied, a scan of the analyst's
/// rows alone reads a twin of its table, which has no owners.
pub(crate) fn govern(query: Query, request: &Request<'_>) -> Result<(Query, Verdict), SqlError> {
    let analyst = &request.governance.analyst;
    if !reads_own_rows(&query.plan, analyst) {
        return govern_scans(query, request);
    }
    let tables = request.schema.tables.len();
    let mut schema = request.schema.clone();
    schema.tables.extend_from_within(..);
    let set_apart = |mut query: Query| {
        query.plan = query.plan.rewrite(&mut |mut plan| {
            if let Plan::Scan { table, parts, .. } = &mut plan
                && parts.owners.is_within(analyst)
            {
                *table += tables;
            }
            plan
        });
        query
    };
    let rebind = &|variant: &Variant| (request.rebind)(variant).map(set_apart);
    let (mut query, mut verdict) = govern_scans(set_apart(query), &Request { schema: &schema, rebind, ..*request })?;
    query.plan = query.plan.rewrite(&mut |mut plan| {
        if let Plan::Scan { table, parts, .. } = &mut plan {
            parts.is_own = *table >= tables;
            *table %= tables;
        }
        plan
    });
    verdict.tables = verdict.tables.iter().map(|table| table % tables).collect();
    verdict.uses.retain(|column, _| column.table < tables);
    Ok((query, verdict))
}

fn reads_own_rows(plan: &Plan, analyst: &str) -> bool {
    match plan {
        Plan::Scan { parts, .. } => parts.owners.is_within(analyst),
        _ => plan.inputs().into_iter().any(|input| reads_own_rows(input, analyst)),
    }
}
