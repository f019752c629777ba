//! What the parties held at one moment, as they have agreed on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use orq_catalog::Table;
use orq_cost::Network;
use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::{MemoryLimit, PartFacts, PublicFacts, TableFacts};
use orq_engine::federation::id::{Digest, Id};
use orq_planner::PartyMemory;

use crate::store::{Manifest, StoredPermutation, Tables};

/// A snapshot is the same at all parties, but for the shares behind it.
pub(crate) struct Snapshot {
    /// The parties draw this jointly. It names what the job makes.
    pub id: Id,
    /// The median of the parties' clocks, in seconds since 1970.
    pub time: u64,
    pub tables: Tables,
    /// The permutations that every party has, by name.
    pub permutations: BTreeMap<Digest, Arc<StoredPermutation>>,
    pub memory_limit: MemoryLimit,
    /// This has every party if one of them has workers.
    pub parties: Vec<PartyMemory>,
    /// The parties have measured their links as this profile.
    pub network: Network,
    /// Whether the job's `federation.toml` is still the latest at every party.
    pub has_latest_file: bool,
}

impl Snapshot {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.tables.manifest
    }

    /// Returns the snapshot as it would be if the parties held these tables.
    pub(crate) fn with_tables(&self, tables: Tables) -> Snapshot {
        Snapshot {
            tables,
            permutations: self.permutations.clone(),
            memory_limit: self.memory_limit.clone(),
            parties: self.parties.clone(),
            ..*self
        }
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

    /// Returns the public facts that hold for any query.
    pub(crate) fn facts(&self, federation: &Federation) -> PublicFacts {
        PublicFacts {
            tables: federation.schema.tables.iter().map(|table| self.table_facts(table)).collect(),
            stored: self.permutations.keys().copied().collect(),
            memory_limit: self.memory_limit.clone(),
            rules: None,
            online: None,
            unverified_keys: Vec::new(),
            absent_owners: BTreeMap::new(),
            parties: self.parties.clone(),
            network: Some(self.network.to_string()),
        }
    }

    fn table_facts(&self, table: &Table) -> TableFacts {
        let uploads = self.manifest().uploads(&table.name);
        let parts = self.manifest().parts(&table.name);
        TableFacts {
            parts: parts.map(|part| PartFacts { rows: part.rows as u32, orders: part.upload.orders.clone() }).collect(),
            settled: self.manifest().settled(&table.name),
            rows: uploads.iter().map(|upload| upload.rows as u32).sum(),
            padded: uploads.iter().any(|upload| upload.padded),
            version: self.manifest().version(&table.name),
        }
    }

    /// Hashes all that a plan on this snapshot may depend on.
    pub(crate) fn digest(&self) -> Digest {
        let permutations = Vec::from_iter(self.permutations.values().map(|stored| stored.key()));
        let machines = (&self.memory_limit, &self.parties, self.network.to_string());
        Digest::of("snapshot", &(self.id, self.time, self.manifest().digest(), permutations, machines))
    }
}
