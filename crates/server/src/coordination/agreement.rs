//! The parties agree on a snapshot of their stores. On the way they recover a two-phase commit that a crash left in
//! doubt, and make the migrations that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::MemoryLimit;
use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::units;
use orq_error::{Error, Result};
use orq_planner::PartyMemory;
use serde::{Deserialize, Serialize};

use super::joint::JointRequest;
use super::links;
use super::migration::Migration;
use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::state::revalidation;
use crate::store::{PermutationKey, Store, StoredPermutation, describe_position};

/// What each party tells the others of itself.
#[derive(Serialize, Deserialize)]
struct PartyReport {
    nonce: Id,
    time: u64,
    /// The fingerprint of the job's `federation.toml`. A greeting may have been checked against another.
    fingerprint: String,
    has_latest_file: bool,
    discards_unlisted: bool,
    /// The digest of the manifest that it has committed.
    manifest: Digest,
    changes: u64,
    /// The digest of a manifest that it has prepared, and neither committed nor discarded.
    pending: Option<Digest>,
    permutations: BTreeSet<PermutationKey>,
    memory_limit: u64,
    workers: usize,
    /// The profile of the links, if it has measured them lately.
    network: Option<String>,
}

/// Takes a snapshot. It has those stored permutations that follow from `tables` alone.
pub(crate) fn take_snapshot(joint: &JointRequest<'_>, tables: &[usize]) -> Result<Snapshot> {
    let party = joint.context.party;
    {
        // While every party holds the lock, none is in the middle of a commit.
        let _manifest_lock = joint.peers.lock(&party.manifest_lock)?;
        let snapshot = compare_stores(joint, tables)?;
        if Migration::due(joint.context, &snapshot).is_none() {
            return Ok(snapshot);
        }
    }
    // A transaction that began before a reload would undo the migration when it commits.
    let _transaction_lock = joint.peers.lock(&party.transaction_lock)?;
    take_snapshot_for_transaction(joint, tables)
}

/// Takes a snapshot for a caller who holds the lock of transactions.
pub(super) fn take_snapshot_for_transaction(joint: &JointRequest<'_>, tables: &[usize]) -> Result<Snapshot> {
    loop {
        let _manifest_lock = joint.peers.lock(&joint.context.party.manifest_lock)?;
        let snapshot = compare_stores(joint, tables)?;
        match Migration::due(joint.context, &snapshot) {
            Some(migration) => migration.commit(joint, &snapshot)?,
            None => return Ok(snapshot),
        }
    }
}

fn compare_stores(joint: &JointRequest<'_>, tables: &[usize]) -> Result<Snapshot> {
    let JointRequest { context, peers } = joint;
    let store = &context.party.store;
    let held = store.permutations.over(|name| tables.iter().any(|&table| context.table(table).name == name));
    let manifest = store.manifest();
    let pending = store.pending();
    let measured = links::recent(context.party);
    let reports = peers.exchange(PartyReport {
        nonce: Id::random(),
        time: units::now(),
        fingerprint: context.federation.fingerprint(),
        has_latest_file: context.process.is_latest(),
        discards_unlisted: store.discards_unlisted.load(SeqCst),
        manifest: manifest.digest(),
        changes: manifest.changes,
        pending,
        permutations: held.iter().map(|stored| stored.key()).collect(),
        memory_limit: context.party.memory_limit,
        workers: context.party.worker_count(),
        network: measured.map(|network| network.to_string()),
    })?;
    check_same_file(context.federation, &reports)?;
    let Some(agreed) = agreed_manifest(&reports) else {
        return Err(disagreement(context.federation, &reports));
    };
    if let Some(pending) = pending {
        recover_in_doubt(context, pending == agreed)?;
    }
    store.delete_leftovers();
    context.process.learn_joined_keys()?;

    let network = match measured {
        Some(network) if reports.iter().all(|report| report.network == reports[0].network) => network,
        _ => links::measure(joint)?,
    };
    let permutations = common_permutations(store, &held, &reports);
    let mut times = Vec::from_iter(reports.iter().map(|report| report.time));
    times.sort_unstable();
    store.results.set_clocks(&times);
    let limits = reports.iter().enumerate().map(|(party, report)| MemoryLimit {
        bytes: report.memory_limit,
        party: context.federation.name(party).to_owned(),
    });
    Ok(Snapshot {
        id: Id::of("snapshot", &Vec::from_iter(reports.iter().map(|report| report.nonce))),
        time: times[times.len() / 2],
        tables: store.tables(),
        narrowed: BTreeSet::new(),
        permutations,
        memory_limit: limits.min().unwrap_or_default(),
        parties: parties_with_workers(context.federation, &reports),
        network,
        has_latest_file: reports.iter().all(|report| report.has_latest_file),
        discards_unlisted: reports.iter().all(|report| report.discards_unlisted),
    })
}

fn check_same_file(federation: &Federation, reports: &[PartyReport]) -> Result {
    let Some(other) = reports.iter().position(|report| report.fingerprint != reports[0].fingerprint) else {
        return Ok(());
    };
    let names = format!("{} and {}", federation.name(0), federation.name(other));
    let error = Error::failed(format!("{names} had different copies of federation.toml when this request began"));
    Err(error.with_help("ask again once all parties have taken the same one"))
}

/// Describes every party, if one has workers that the protocol can use.
fn parties_with_workers(federation: &Federation, reports: &[PartyReport]) -> Vec<PartyMemory> {
    let mut parties = Vec::new();
    if federation.scheme.runs_on_workers() && reports.iter().any(|report| report.workers > 0) {
        for (party, report) in reports.iter().enumerate() {
            let name = federation.name(party).to_owned();
            parties.push(PartyMemory { name, workers: report.workers, bytes: report.memory_limit });
        }
    }
    parties
}

/// Finds the manifest that some party has committed, and every other has committed or prepared.
fn agreed_manifest(reports: &[PartyReport]) -> Option<Digest> {
    let all_can_reach =
        |digest: &Digest| reports.iter().all(|report| report.manifest == *digest || report.pending == Some(*digest));
    reports.iter().map(|report| report.manifest).find(all_can_reach)
}

/// Commits or discards this party's pending manifest.
fn recover_in_doubt(context: &RequestContext<'_>, commits: bool) -> Result {
    let store = &context.party.store;
    if commits {
        store.commit()?;
    } else {
        store.discard_pending()?;
    }
    revalidation::stop_disallowed_jobs(context);
    revalidation::delete_results_of_withdrawn_rows(context, &store.manifest());
    tracing::info!(committed = commits, "settled an interrupted change");
    Ok(())
}

/// Returns, by name, those of the `held` permutations that every party has.
fn common_permutations(
    store: &Store,
    held: &[Arc<StoredPermutation>],
    reports: &[PartyReport],
) -> BTreeMap<Digest, Arc<StoredPermutation>> {
    let mut common = Vec::from_iter(held);
    common.retain(|stored| reports.iter().all(|report| report.permutations.contains(&stored.key())));
    common.sort_by_key(|stored| stored.key());
    let mut by_name = BTreeMap::new();
    for stored in common {
        // Two jobs may have built the same one side by side.
        if let Some(duplicate) = by_name.insert(stored.key().name, stored.clone()) {
            store.permutations.forget(&duplicate);
        }
    }
    by_name
}

fn disagreement(federation: &Federation, reports: &[PartyReport]) -> Error {
    let mut positions = Vec::new();
    for (party, report) in reports.iter().enumerate() {
        positions.push(describe_position(federation.name(party), report.changes, report.manifest));
    }
    Error::failed(format!(
        "the parties' stores disagree: {}. If one was lost, or restored from an old backup, start that party with \
         --rebuild",
        positions.join(", ")
    ))
}
