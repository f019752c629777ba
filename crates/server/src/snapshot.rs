//! The parties agree on what they hold. A change that a crash left in doubt is settled on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::{PublicFacts, Size};
use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::units;
use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::peers::PeerGroup;
use crate::session::Session;
use crate::store::{StoredPermutation, Tables};

/// The same at all parties, but for the shares behind it.
pub(crate) struct Snapshot {
    /// Jointly drawn. It names what the job makes.
    pub id: Id,
    /// The middle one of the parties' clocks, in seconds since 1970.
    pub time: u64,
    pub tables: Tables,
    pub permutations: BTreeMap<Digest, Arc<StoredPermutation>>,
    memory_limit: (u64, String),
}

#[derive(Serialize, Deserialize)]
struct PartyState {
    nonce: Id,
    time: u64,
    manifest: Digest,
    changes: u64,
    pending: Option<Digest>,
    permutations: BTreeSet<(Digest, Id)>,
    memory_limit: u64,
}

impl Snapshot {
    /// With the stored permutations that follow from `tables` alone.
    pub(crate) fn take(session: &Session<'_>, peers: &PeerGroup<'_>, tables: &[usize]) -> Result<Snapshot> {
        // While every party holds the lock, none is in the middle of a commit.
        let manifest_lock = peers.lock(&session.party.manifest)?;
        let store = &session.party.store;
        let federation = session.federation;
        let held = store.permutations.over(|name| tables.iter().any(|&it| federation.schema.tables[it].name == name));
        let manifest = store.tables().manifest;
        let pending = store.pending();
        let all = peers.exchange(PartyState {
            nonce: Id::random(),
            time: units::now(),
            manifest: manifest.digest(),
            changes: manifest.changes,
            pending,
            permutations: held.iter().map(|stored| stored.key()).collect(),
            memory_limit: session.party.memory_limit,
        })?;
        let settled = recover_in_doubt(&all).ok_or_else(|| disagreement(federation, &all))?;
        if pending.is_some() {
            let commits = pending == Some(settled);
            if commits { store.commit() } else { store.discard_pending() }?;
            session.node.consent_changed();
            crate::standing::delete_results_of_withdrawn_rows(session, &store.tables().manifest);
            tracing::info!(committed = commits, "settled an interrupted change");
        }

        let mut common =
            Vec::from_iter(held.iter().filter(|it| all.iter().all(|party| party.permutations.contains(&it.key()))));
        common.sort_by_key(|stored| stored.key());
        let mut permutations = BTreeMap::new();
        // Two jobs may have built the same one side by side.
        let twins = common.into_iter().filter_map(|stored| permutations.insert(stored.key().0, stored.clone()));
        for twin in twins {
            store.permutations.forget(&twin);
        }
        let mut times: Vec<u64> = all.iter().map(|party| party.time).collect();
        times.sort_unstable();
        store.results.set_clocks(&times);
        let limits = all.iter().enumerate().map(|(party, it)| (it.memory_limit, federation.name(party).to_owned()));
        let snapshot = Snapshot {
            id: Id::of("snapshot", &Vec::from_iter(all.iter().map(|party| party.nonce))),
            time: times[times.len() / 2],
            tables: store.tables(),
            permutations,
            memory_limit: limits.min().unwrap_or_default(),
        };
        if crate::migration::migrate(session, peers, &snapshot)? {
            drop((snapshot, manifest_lock));
            return Snapshot::take(session, peers, tables);
        }
        Ok(snapshot)
    }

    /// As it would be if the parties held these tables.
    pub(crate) fn with(&self, tables: Tables) -> Snapshot {
        Snapshot { tables, permutations: self.permutations.clone(), memory_limit: self.memory_limit.clone(), ..*self }
    }

    pub(crate) fn facts(&self, federation: &Federation) -> PublicFacts {
        let size = |table: &orq_catalog::Table| {
            let uploads = self.tables.manifest.uploads(&table.name);
            let version = self.tables.manifest.version(&table.name);
            Size {
                rows: uploads.iter().map(|it| it.rows as u32).sum(),
                padded: uploads.iter().any(|it| it.padded),
                version,
            }
        };
        PublicFacts {
            tables: federation.schema.tables.iter().map(size).collect(),
            stored: self.permutations.keys().copied().collect(),
            memory_limit: self.memory_limit.clone(),
            rules: None,
            online: None,
            unverified_keys: Vec::new(),
            absent_owners: BTreeMap::new(),
        }
    }

    /// All that a plan on this snapshot may depend on.
    pub(crate) fn digest(&self) -> Digest {
        let permutations = Vec::from_iter(self.permutations.values().map(|stored| stored.key()));
        Digest::of("snapshot", &(self.id, self.time, self.tables.manifest.digest(), permutations, &self.memory_limit))
    }
}

/// The manifest that some party has committed, and every other has committed or prepared.
fn recover_in_doubt(all: &[PartyState]) -> Option<Digest> {
    let can_reach = |manifest: &Digest| all.iter().all(|it| it.manifest == *manifest || it.pending == Some(*manifest));
    all.iter().map(|party| party.manifest).find(can_reach)
}

fn disagreement(federation: &Federation, all: &[PartyState]) -> Error {
    let standing = |(party, it): (usize, &PartyState)| {
        format!("{} is at change {} ({:.8})", federation.name(party), it.changes, it.manifest.to_string())
    };
    Error::failed(format!(
        "the parties' stores disagree: {}. Was one lost, or restored from an old backup?",
        all.iter().enumerate().map(standing).collect::<Vec<_>>().join(", ")
    ))
}
