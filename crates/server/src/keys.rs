//! Checks an upload's keys under MPC: always against its owner's other uploads, and against other owners' rows only
//! where they all allow what that reveals.
//!
//! Which checks run follows from the manifest alone. So without that consent, nothing about an upload depends on the
//! rows of another owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use orq_catalog::Table;
use orq_engine::federation::config::Federation;
use orq_engine::federation::id::{Id, JobId};
use orq_error::{Error, ErrorCode, Result, lock};
use orq_planner::{Options, plan_key_check};

use crate::peers::PeerGroup;
use crate::run::run;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::{Manifest, StoredPermutation};

/// The comparison of one owner's upload with the other owners' rows, as far as they have agreed to it.
#[derive(Clone)]
pub(crate) struct Comparison {
    table: usize,
    owner: String,
    /// The other owners' uploads that hold rows, each with its owner.
    others: BTreeMap<Id, String>,
    /// The places among the table's keys of those that are compared.
    keys: BTreeSet<usize>,
}

/// The comparisons that are running at this party.
#[derive(Default)]
pub(crate) struct Comparisons(Mutex<BTreeMap<JobId, Comparison>>);

/// Keeps a comparison listed while it runs.
struct Listed<'a> {
    comparisons: &'a Comparisons,
    job: JobId,
}

/// What a check found.
#[derive(Default)]
pub(crate) struct Finding {
    /// The place of the first key in which two rows agree.
    pub repeated: Option<usize>,
    pub built: Vec<StoredPermutation>,
}

/// Runs the checks of one upload.
pub(crate) struct Checker<'a> {
    pub session: &'a Session<'a>,
    pub peers: &'a PeerGroup<'a>,
    /// The tables as they would be with the upload.
    pub next: &'a Snapshot,
    pub comparison: &'a Comparison,
}

impl Comparison {
    /// An upload without rows is compared with nothing.
    pub(crate) fn none(table: usize, owner: &str) -> Comparison {
        Comparison { table, owner: owner.into(), others: BTreeMap::new(), keys: BTreeSet::new() }
    }

    /// The comparison that the policies in `manifest` allow for an upload of `owner`.
    pub(crate) fn allowed(federation: &Federation, manifest: &Manifest, table: usize, owner: &str) -> Comparison {
        let uploads = manifest.stored_uploads(&federation.schema.tables[table].name);
        let others = uploads.filter(|upload| upload.owner != owner).map(|upload| (upload.id, upload.owner.clone()));
        let mut comparison = Comparison { others: others.collect(), ..Comparison::none(table, owner) };
        comparison.keys = comparison.agreed_keys(federation, manifest);
        comparison
    }

    /// Whether it tells the owner anything of another's rows.
    pub(crate) fn reveals(&self) -> bool {
        !self.keys.is_empty()
    }

    /// The keys that nobody has compared across owners, once the upload has passed.
    pub(crate) fn unverified_keys(&self, table: &Table) -> BTreeSet<usize> {
        (0..table.keys.len()).filter(|key| !self.keys.contains(key)).collect()
    }

    /// Refuses the upload if an owner has since taken back its consent, or the rows that are compared.
    pub(crate) fn check_still_allowed(&self, federation: &Federation, manifest: &Manifest) -> Result {
        let table = &federation.schema.tables[self.table].name;
        let present: BTreeSet<Id> = manifest.uploads(table).iter().map(|upload| upload.id).collect();
        let rows_remain = self.others.keys().all(|id| present.contains(id));
        if !self.reveals() || (rows_remain && self.keys.is_subset(&self.agreed_keys(federation, manifest))) {
            return Ok(());
        }
        let message = format!("an owner of {table} withdrew its rows or its consent while the keys were compared");
        Err(Error::refused(message).with_code(ErrorCode::Policy).with_help("nothing was stored, so upload again"))
    }

    fn agreed_keys(&self, federation: &Federation, manifest: &Manifest) -> BTreeSet<usize> {
        let table = &federation.schema.tables[self.table];
        if self.others.is_empty() || table.keys.is_empty() {
            return BTreeSet::new();
        }
        // The parties open the verdict, and the table's owners read it in the audit log.
        let mut learners = BTreeSet::from([self.owner.as_str()]);
        learners.extend((0..federation.scheme.members()).map(|member| federation.name(member)));
        learners.extend(manifest.uploads(&table.name).iter().map(|upload| upload.owner.as_str()));

        let concerned: BTreeSet<&String> = self.others.values().chain([&self.owner]).collect();
        let mut keys: BTreeSet<usize> = (0..table.keys.len()).collect();
        for owner in concerned {
            keys = &keys & &manifest.registry.revealable_keys(federation, owner, self.table, &learners);
        }
        keys
    }
}

impl Comparisons {
    /// The jobs whose comparison `manifest` no longer allows, each with its refusal.
    pub(crate) fn lapsed(&self, federation: &Federation, manifest: &Manifest) -> Vec<(JobId, Error)> {
        let mut lapsed = Vec::new();
        for (&job, comparison) in lock(&self.0).iter() {
            if let Err(refusal) = comparison.check_still_allowed(federation, manifest) {
                lapsed.push((job, refusal));
            }
        }
        lapsed
    }

    fn list(&self, job: JobId, comparison: Comparison) -> Listed<'_> {
        lock(&self.0).insert(job, comparison);
        Listed { comparisons: self, job }
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.comparisons.0).remove(&self.job);
    }
}

impl Checker<'_> {
    /// Checks the owner's uploads against each other. Its client has checked the keys within each.
    pub(crate) fn check_own_rows(&self) -> Result<Finding> {
        let table = self.table();
        let mut own = self.next.tables.clone();
        let is_foreign = |name: &str, owner: &str| name == table.name && owner != self.comparison.owner;
        Arc::make_mut(&mut own.manifest).remove(|name, upload| is_foreign(name, &upload.owner));
        if table.keys.is_empty() || own.manifest.stored_uploads(&table.name).count() < 2 {
            return Ok(Finding::default());
        }
        self.find_repeat(&self.next.with(own), Vec::from_iter(0..table.keys.len()))
    }

    /// Checks all owners' rows against each other, in the keys that they have agreed to.
    pub(crate) fn compare_owners(&self) -> Result<Finding> {
        let Checker { session, comparison, .. } = *self;
        if !comparison.reveals() {
            return Ok(Finding::default());
        }
        // A change of consent stops a listed comparison. One that came before the listing is noticed here.
        let _listed = session.party.comparisons.list(session.job.id, comparison.clone());
        comparison.check_still_allowed(session.federation, &session.party.store.tables().manifest)?;
        // An owner who could hang up in time would learn the verdict from the clock, and not have it counted.
        session.job.make_uncancellable();
        self.find_repeat(self.next, comparison.keys.iter().copied().collect())
    }

    fn table(&self) -> &Table {
        &self.session.federation.schema.tables[self.comparison.table]
    }

    /// Opens one bit for each of these keys, which says whether two of the snapshot's rows agree in it.
    fn find_repeat(&self, snapshot: &Snapshot, keys: Vec<usize>) -> Result<Finding> {
        let federation = self.session.federation;
        let place = self.comparison.table;
        let mut schema = federation.schema().clone();
        schema.tables[place].keys = keys.iter().map(|&key| self.table().keys[key].clone()).collect();

        let facts = snapshot.facts(federation);
        let plan = facts.plan(federation.scheme, &Options::default(), |it| plan_key_check(&schema, place, it));
        let plan = plan.map_err(|error| error.in_source(""))?;
        let memory = facts.within_limit(plan.memory(), "checking this upload's keys")?;
        self.peers.agree("the check of keys", &(snapshot.digest(), plan.digest()))?;
        let outcome = run(self.session, self.peers, snapshot, (&plan, memory))?;
        let repeated = keys.into_iter().zip(outcome.execution.verdicts).find(|(_, repeats)| *repeats);
        Ok(Finding { repeated: repeated.map(|(key, _)| key), built: outcome.built })
    }
}

/// The error for a key that repeats. `how` says between which rows.
pub(crate) fn repeated_key(table: &Table, key: usize, how: &str) -> Error {
    let columns = Vec::from_iter(table.keys[key].iter().map(|&place| table.columns[place].name.as_str()));
    let message = format!("the key ({}) of table {} must be unique, but {how}", columns.join(", "), table.name);
    Error::invalid(message).with_code(ErrorCode::RepeatedKey)
}
