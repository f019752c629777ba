//! Whether the owners still allow a query that they allowed when it began.
//!
//! A new policy, a revocation and a withdrawal hold at once. So this is asked of every running query after each such
//! change, and of every result before it leaves.

use std::collections::BTreeSet;

use orq_engine::federation::config::{Federation, parse_schema};
use orq_engine::federation::consent::QueryRules;
use orq_engine::federation::wire::QueryRecord;
use orq_engine::query::Task;
use orq_error::{Error, ErrorKind, Result};
use orq_planner::{Budget, Prepared};
use orq_policy::Relaxation;

use crate::server::Node;
use crate::session::Session;
use crate::store::Manifest;

/// Whether a query has yet to make its disclosures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    Computed,
}

pub(crate) fn stop_lapsed_queries(node: &Node, manifest: &Manifest) {
    for job in node.jobs.all() {
        if let Some(query) = job.query()
            && let Err(refusal) = check(&node.home.federation, manifest, &query, Phase::Running)
        {
            job.fail(refusal);
        }
    }
}

/// The owner could upload again before a fetch, and the withdrawal would then no longer show.
pub(crate) fn delete_results_of_withdrawn_rows(session: &Session<'_>, manifest: &Manifest) {
    let results = &session.party.store.results;
    for kept in results.list() {
        let Ok(finished) = kept.finished() else { continue };
        let Ok(task) = task_of(session.federation, &finished.query_record) else { continue };
        if finished.query_record.facts.rules.is_some_and(|rules| check_holders(&task, &rules, manifest).is_err()) {
            tracing::info!(job = %kept.info.id, "a result is deleted, since its rows were withdrawn");
            results.remove(kept.info.id);
        }
    }
}

/// Refuses the query unless the present rules give the very answer that it has been planned to give.
pub(crate) fn check(federation: &Federation, manifest: &Manifest, query: &QueryRecord, phase: Phase) -> Result {
    let Some(then) = &query.facts.rules else { return Ok(()) };
    let now =
        then.renewed(&manifest.registry, query.query_request.invocation.as_ref().map(|invocation| invocation.proposal));
    let holders = manifest.holders(&federation.schema);
    let holds_same =
        |owner: &String, tables: &BTreeSet<usize>| holders.get(owner).is_some_and(|now| now.is_superset(tables));
    if query.schema_sql == federation.schema_sql
        && now == *then
        && then.owners.iter().all(|(owner, owner_consent)| holds_same(owner, &owner_consent.tables))
    {
        return Ok(());
    }

    let task = task_of(federation, query)?;
    check_holders(&task, then, manifest)?;
    if now.over(task.tables()).eq(then.over(task.tables())) {
        return Ok(());
    }
    let lapsed = |error: Error| {
        let message = format!("an owner's rules have changed since this query began; it is {}", error.message());
        error.with_message(message).with_kind(ErrorKind::Refused)
    };
    let before = then.prepare(&task).map_err(lapsed)?;
    let after = now.prepare(&task).map_err(lapsed)?;
    let may_disclose = phase == Phase::Running && query.facts.online.is_some();
    let allows_same_leaks = now.approved_leaks(task.tables()) == then.approved_leaks(task.tables())
        && relaxations(&after) == relaxations(&before);
    if !after.computes_same_as(&before) || (may_disclose && !allows_same_leaks) {
        return Err(Error::refused("an owner's rules have changed since this query began: ask it again"));
    }
    // Only planning finds whether the query is a use of a key.
    if query.facts.unverified_keys.iter().any(|key| key.analyst_may_upload) {
        task.plan(&after, query.facts.inputs(task.schema())?).map_err(lapsed)?;
    }
    Ok(())
}

/// The query over the schema that it ran on. It has been bound within a party's limits before.
fn task_of(federation: &Federation, query: &QueryRecord) -> Result<Task> {
    let schema = parse_schema(&query.schema_sql, query.text_bytes)?;
    query.query_request.task(federation.scheme, &schema, &Budget::default(), true)
}

/// Refuses the task if an owner has withdrawn from one of its tables.
fn check_holders(task: &Task, then: &QueryRules, manifest: &Manifest) -> Result {
    for &table in task.tables() {
        let name = &task.schema().tables[table].name;
        for (owner, _) in then.over(&[table]) {
            if manifest.uploads(name).iter().all(|upload| upload.owner != *owner) {
                return Err(Error::refused(format!(
                    "{owner} has withdrawn its rows from {name} since this query began"
                )));
            }
        }
    }
    Ok(())
}

fn relaxations(prepared: &Prepared) -> Vec<(&String, &Relaxation)> {
    let mut relaxations = Vec::new();
    for owner in prepared.governance.iter().flat_map(|governance| &governance.owners) {
        if prepared.reads.iter().any(|read| owner.tables.contains(&read.table)) {
            relaxations.extend(owner.policy.relaxations.iter().map(|rule| (&owner.name, rule)));
        }
    }
    relaxations
}
