//! Which keys of an upload may be compared with other owners' rows, and which such comparisons are running.
//!
//! That follows from the manifest alone. So without the consent of all owners concerned, nothing about an upload
//! depends on the rows of another owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use orq_catalog::Table;
use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Id, JobId};
use orq_error::{Error, ErrorCode, Result, lock};

use crate::store::Manifest;

/// The comparison of one owner's upload with the other owners' rows, as far as they have agreed to it.
#[derive(Clone)]
pub(crate) struct KeyComparison {
    pub table: usize,
    pub owner: String,
    /// The other owners' uploads that hold rows, each with its owner.
    others: BTreeMap<Id, String>,
    /// The places among the table's keys of those that are compared.
    keys: BTreeSet<usize>,
}

/// The comparisons that are running at this party.
#[derive(Default)]
pub(crate) struct RunningComparisons(Mutex<BTreeMap<JobId, KeyComparison>>);

/// A comparison that stays among the [`RunningComparisons`] until this is dropped.
pub(crate) struct RunningComparison<'a> {
    comparisons: &'a RunningComparisons,
    job: JobId,
}

impl KeyComparison {
    /// Returns the comparison with nothing, which is that of an upload without rows.
    pub(crate) fn none(table: usize, owner: &str) -> KeyComparison {
        KeyComparison { table, owner: owner.into(), others: BTreeMap::new(), keys: BTreeSet::new() }
    }

    /// Returns the comparison that the policies in `manifest` allow for an upload of `owner`.
    pub(crate) fn allowed(federation: &Federation, manifest: &Manifest, table: usize, owner: &str) -> KeyComparison {
        let mut comparison = KeyComparison::none(table, owner);
        for upload in manifest.stored_uploads(&federation.schema.tables[table].name) {
            if upload.owner != owner {
                comparison.others.insert(upload.id, upload.owner.clone());
            }
        }
        comparison.keys = comparison.agreed_keys(federation, manifest);
        comparison
    }

    pub(crate) fn keys(&self) -> &BTreeSet<usize> {
        &self.keys
    }

    /// Whether the comparison tells the owner anything of another's rows.
    pub(crate) fn reveals(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Returns the keys that nobody will have compared across owners, once the upload has passed.
    pub(crate) fn unverified_keys(&self, table: &Table) -> BTreeSet<usize> {
        &keys_across_owners(table) - &self.keys
    }

    /// Refuses the upload if an owner has since taken back its consent, or the rows that are compared.
    pub(crate) fn check_still_allowed(&self, federation: &Federation, manifest: &Manifest) -> Result {
        if !self.reveals() {
            return Ok(());
        }
        let table = &federation.schema.tables[self.table].name;
        let present: BTreeSet<Id> = manifest.uploads(table).iter().map(|upload| upload.id).collect();
        let rows_remain = self.others.keys().all(|id| present.contains(id));
        if rows_remain && self.keys.is_subset(&self.agreed_keys(federation, manifest)) {
            return Ok(());
        }
        let message = format!("an owner of {table} withdrew its rows or its consent while the keys were compared");
        Err(Error::refused(message).with_code(ErrorCode::Policy).with_help("nothing was stored, so upload again"))
    }

    /// Returns the keys for which every owner concerned lets a collision be revealed.
    fn agreed_keys(&self, federation: &Federation, manifest: &Manifest) -> BTreeSet<usize> {
        let table = &federation.schema.tables[self.table];
        if self.others.is_empty() || table.keys.is_empty() {
            return BTreeSet::new();
        }
        // The parties open the verdict, and the table's owners read it in the audit log.
        let mut learners = BTreeSet::from([self.owner.as_str()]);
        learners.extend(federation.server_names());
        learners.extend(manifest.uploads(&table.name).iter().map(|upload| upload.owner.as_str()));

        let concerned: BTreeSet<&String> = self.others.values().chain([&self.owner]).collect();
        let mut keys = keys_across_owners(table);
        for owner in concerned {
            keys = &keys & &manifest.registry.revealable_keys(federation, owner, self.table, &learners);
        }
        keys
    }
}

/// Returns the places of the keys in which two owners' rows could agree.
fn keys_across_owners(table: &Table) -> BTreeSet<usize> {
    (0..table.keys.len()).filter(|&key| !table.tells_owners_apart(&table.keys[key])).collect()
}

impl RunningComparisons {
    pub(crate) fn register(&self, job: JobId, comparison: KeyComparison) -> RunningComparison<'_> {
        lock(&self.0).insert(job, comparison);
        RunningComparison { comparisons: self, job }
    }

    /// Refuses the job if it runs a comparison that `manifest` no longer allows.
    pub(super) fn check(&self, job: JobId, federation: &Federation, manifest: &Manifest) -> Result {
        lock(&self.0).get(&job).map_or(Ok(()), |comparison| comparison.check_still_allowed(federation, manifest))
    }
}

impl Drop for RunningComparison<'_> {
    fn drop(&mut self) {
        lock(&self.comparisons.0).remove(&self.job);
    }
}
