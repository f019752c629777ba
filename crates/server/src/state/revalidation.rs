//! Checks that the owners still allow what they allowed when it began.
//!
//! A new policy, a revocation and a withdrawal hold at once. So every running query is revalidated after each such
//! change, and every result before it leaves.

use std::collections::BTreeSet;

use orq_engine::federation::config::{Federation, parse_schema};
use orq_engine::federation::consent::QueryRules;
use orq_engine::federation::facts::PartitionsRead;
use orq_engine::federation::wire::QueryRecord;
use orq_engine::query::Task;
use orq_error::{Error, ErrorKind, Result};
use orq_planner::{Budget, Prepared};
use orq_policy::Relaxation;

use super::context::RequestContext;
use crate::store::Manifest;

/// Whether a query has yet to make its disclosures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueryPhase {
    Running,
    Computed,
}

/// Stops the queries and the comparisons of keys that the owners no longer allow. This follows each committed change to
/// their consent or their rows, before the member who asked for that change is told.
pub(crate) fn stop_disallowed_jobs(context: &RequestContext<'_>) {
    let RequestContext { process, party, .. } = *context;
    let manifest = party.store.manifest();
    for job in process.jobs.all() {
        let federation = &job.home.federation;
        let verdict = match job.query() {
            Some(query) => check_against(federation, &manifest, &query, QueryPhase::Running),
            None => party.comparisons.check(job.id, federation, &manifest),
        };
        if let Err(refusal) = verdict {
            job.fail(refusal);
        }
    }
}

/// Deletes the stored results that were made from withdrawn rows. The check at a fetch is not enough, since the owner
/// could upload again before that, and the withdrawal would then no longer show.
pub(crate) fn delete_results_of_withdrawn_rows(context: &RequestContext<'_>, manifest: &Manifest) {
    let results = &context.party.store.results;
    for stored in results.list() {
        let Ok(finished) = stored.finished() else { continue };
        let query = &finished.query_record;
        let Some(rules) = &query.facts.rules else { continue };
        let Ok(task) = bind_again(context.federation, query, rules) else { continue };
        if check_no_withdrawal(&task, rules, manifest).and(check_partitions_remain(query, manifest)).is_err() {
            tracing::info!(job = %stored.info.id, "a result is deleted, since its rows were withdrawn");
            results.remove(stored.info.id);
        }
    }
}

/// Refuses the query unless the present rules give the very answer that it has been planned to give.
pub(crate) fn check_query(context: &RequestContext<'_>, query: &QueryRecord, phase: QueryPhase) -> Result {
    check_against(context.federation, &context.party.store.manifest(), query, phase)
}

fn check_against(federation: &Federation, manifest: &Manifest, query: &QueryRecord, phase: QueryPhase) -> Result {
    let Some(old_rules) = &query.facts.rules else { return Ok(()) };
    check_partitions_remain(query, manifest)?;
    // A result that the first release stored names its proposal only in the request.
    let invoked = query.query_request.invocation.as_ref().map(|invocation| invocation.proposal);
    let new_rules = old_rules.renewed(&manifest.registry, old_rules.proposal.or(invoked));

    // Mostly nothing has changed, and the query need not be bound again.
    let holders = manifest.holders(&federation.schema);
    let still_holds =
        |owner: &String, tables: &BTreeSet<usize>| holders.get(owner).is_some_and(|held| held.is_superset(tables));
    if query.schema_sql == federation.schema_sql
        && new_rules == *old_rules
        && old_rules.owners.iter().all(|(owner, consent)| still_holds(owner, &consent.tables))
    {
        return Ok(());
    }

    let task = bind_again(federation, query, old_rules)?;
    check_no_withdrawal(&task, old_rules, manifest)?;
    if new_rules.over(task.tables()).eq(old_rules.over(task.tables())) {
        return Ok(());
    }
    let before = old_rules.prepare(&task).map_err(refused_by_new_rules)?;
    let after = new_rules.prepare(&task).map_err(refused_by_new_rules)?;
    let may_disclose = phase == QueryPhase::Running && query.facts.online.is_some();
    let allows_same_leaks = new_rules.approved_leaks(task.tables()) == old_rules.approved_leaks(task.tables())
        && relaxations(&after) == relaxations(&before);
    if !after.computes_same_as(&before) || (may_disclose && !allows_same_leaks) {
        return Err(Error::refused("an owner's rules have changed since this query began: ask it again"));
    }
    // Only planning finds whether the query is a use of a key.
    if query.facts.unverified_keys.iter().any(|key| key.analyst_may_upload) {
        task.plan(&after, query.facts.inputs(task.schema())?).map_err(refused_by_new_rules)?;
    }
    Ok(())
}

fn refused_by_new_rules(error: Error) -> Error {
    let message = format!("an owner's rules have changed since this query began; it is {}", error.message());
    error.with_message(message).with_kind(ErrorKind::Refused)
}

/// Binds the query to the schema that it ran on. It has been bound within a party's limits before.
fn bind_again(federation: &Federation, query: &QueryRecord, rules: &QueryRules) -> Result<Task> {
    let schema = parse_schema(&query.schema_sql, query.text_bytes)?;
    query.query_request.task(federation.scheme, &schema, &Budget::default(), rules.analyst(), true)
}

/// Refuses the task if an owner has withdrawn from one of its tables.
fn check_no_withdrawal(task: &Task, old_rules: &QueryRules, manifest: &Manifest) -> Result {
    for &table in task.tables() {
        let name = &task.schema().tables[table].name;
        for (owner, _) in old_rules.over(&[table]) {
            if manifest.uploads(name).iter().all(|upload| upload.owner != *owner) {
                return Err(Error::refused(format!(
                    "{owner} has withdrawn its rows from {name} since this query began"
                )));
            }
        }
    }
    Ok(())
}

/// Refuses the query if an owner has withdrawn a partition that it reads.
fn check_partitions_remain(query: &QueryRecord, manifest: &Manifest) -> Result {
    for PartitionsRead { table, owner, withdrawals, partitions } in &query.facts.partitions_read {
        if manifest.withdrawals_of(table, owner) == *withdrawals {
            continue;
        }
        let present = BTreeSet::from_iter(manifest.uploads_of(table, owner).flat_map(|upload| &upload.partition));
        if partitions.as_ref().is_none_or(|read| read.iter().any(|partition| !present.contains(partition))) {
            return Err(Error::refused(format!("{owner} has withdrawn rows from {table} since this query began")));
        }
    }
    Ok(())
}

/// Returns the relaxations of the owners whose tables the query reads, each with its owner's name.
fn relaxations(prepared: &Prepared) -> Vec<(&String, &Relaxation)> {
    let mut relaxations = Vec::new();
    for owner in prepared.governance.iter().flat_map(|governance| &governance.owners) {
        if prepared.reads.iter().any(|read| owner.tables.contains(&read.table)) {
            relaxations.extend(owner.policy.relaxations.iter().map(|rule| (&owner.name, rule)));
        }
    }
    relaxations
}
