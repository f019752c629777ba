//! What the parties held at one moment, as they have agreed on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_cost::Network;
use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::{MemoryLimit, PublicFacts, TableFacts};
use orq_engine::federation::id::{Digest, Id};
use orq_planner::PartyMemory;

use super::partitions::{table_facts, table_size};
use crate::store::{Manifest, StoredPermutation, Tables, Upload};

/// A snapshot is the same at all parties, but for the shares behind it.
pub(crate) struct Snapshot {
    /// The parties draw this jointly. It names what the job makes.
    pub id: Id,
    /// The median of the parties' clocks, in seconds since 1970.
    pub time: u64,
    pub tables: Tables,
    /// The parties hold more uploads of these tables, which the job does not read.
    pub narrowed: BTreeSet<String>,
    /// The permutations that every party has, by name.
    pub permutations: BTreeMap<Digest, Arc<StoredPermutation>>,
    pub memory_limit: MemoryLimit,
    /// This has every party if one of them has workers.
    pub parties: Vec<PartyMemory>,
    /// The parties have measured their links as this profile.
    pub network: Network,
    /// Whether the job's `federation.toml` is still the latest at every party.
    pub has_latest_file: bool,
    /// Whether every party was started with `--discard-unlisted`.
    pub discards_unlisted: bool,
}

impl Snapshot {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.tables.manifest
    }

    /// Returns the snapshot as it would be if the parties held these tables.
    pub(crate) fn with_tables(&self, tables: Tables) -> Snapshot {
        Snapshot {
            tables,
            narrowed: self.narrowed.clone(),
            permutations: self.permutations.clone(),
            memory_limit: self.memory_limit.clone(),
            parties: self.parties.clone(),
            ..*self
        }
    }

    /// Leaves out the uploads of a table that the job does not read. All that follows from the snapshot then treats them
    /// as absent, so it must not become the parties' next manifest.
    pub(crate) fn narrow(&mut self, table: &str, is_read: impl Fn(&Upload) -> bool) {
        if self.manifest().uploads(table).iter().all(&is_read) {
            return;
        }
        // Shares that the job does not read must not stay on disk for its sake.
        let Tables { manifest, folders } = &mut self.tables;
        for part in manifest.parts(table).filter(|part| !is_read(part.upload)) {
            folders.remove(&part.folder);
        }
        Arc::make_mut(manifest).remove(|name, upload| name == table && !is_read(upload));
        self.narrowed.insert(table.to_owned());
    }

    /// Lets go of the files, and keeps the public facts.
    pub(crate) fn without_shares(mut self) -> Snapshot {
        self.tables.folders.clear();
        self.permutations.clear();
        self
    }

    /// Returns the tables that follow from these by one change, which `edit` makes.
    pub(crate) fn next_tables(&self, edit: impl FnOnce(&mut Manifest)) -> Tables {
        let mut tables = self.tables.clone();
        let manifest = Arc::make_mut(&mut tables.manifest);
        edit(manifest);
        manifest.changes += 1;
        manifest.last_change = self.id;
        tables
    }

    /// Returns the public facts that hold for any query. They have the size of each partition, and are for the parties.
    pub(crate) fn facts(&self, federation: &Federation) -> PublicFacts {
        let tables = federation.schema.tables.iter().map(|table| table_facts(self.manifest(), table, |_| None));
        self.facts_with(tables.collect())
    }

    /// Returns the same facts, with only the size of each table.
    pub(crate) fn facts_without_parts(&self, federation: &Federation) -> PublicFacts {
        self.facts_with(federation.schema.tables.iter().map(|table| table_size(self.manifest(), table)).collect())
    }

    fn facts_with(&self, tables: Vec<TableFacts>) -> PublicFacts {
        PublicFacts {
            tables,
            stored: self.permutations.keys().copied().collect(),
            memory_limit: self.memory_limit.clone(),
            rules: None,
            online: None,
            unverified_keys: Vec::new(),
            absent_owners: BTreeMap::new(),
            partitions_read: Vec::new(),
            notes: Vec::new(),
            parties: self.parties.clone(),
            network: Some(self.network.to_string()),
        }
    }

    /// Hashes all that a plan on this snapshot may depend on.
    pub(crate) fn digest(&self) -> Digest {
        let permutations = Vec::from_iter(self.permutations.values().map(|stored| stored.key()));
        let machines = (&self.memory_limit, &self.parties, self.network.to_string());
        Digest::of("snapshot", &(self.id, self.time, self.manifest().digest(), permutations, machines))
    }
}
