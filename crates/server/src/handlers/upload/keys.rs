//! Checks an upload's keys under MPC: always against its owner's other uploads, and against other owners' rows only
//! where they all allow what that reveals.

use std::sync::Arc;

use orq_catalog::Table;
use orq_error::{Error, ErrorCode, Result};
use orq_planner::plan_key_check;

use super::portions::OfferedPartitions;
use crate::coordination::execution::run_internal_plan;
use crate::coordination::joint::JointRequest;
use crate::coordination::partitions::PartitionView;
use crate::coordination::snapshot::Snapshot;
use crate::state::comparison::KeyComparison;
use crate::store::{StoredPermutation, Upload};

/// Runs the checks of one upload.
pub(super) struct KeyChecker<'a> {
    pub joint: &'a JointRequest<'a>,
    /// The tables as they would be with the upload.
    pub candidate: &'a Snapshot,
    pub comparison: &'a KeyComparison,
    pub partitions: &'a OfferedPartitions<'a>,
}

#[derive(Default)]
pub(super) struct KeyCheckOutcome {
    /// The place of the first key in which two rows agree.
    pub repeated_key: Option<usize>,
    /// The permutations that the check's sorts have built, which later queries can use.
    pub built: Vec<StoredPermutation>,
}

impl KeyChecker<'_> {
    /// Checks the owner's uploads against each other. Its client has checked the keys within each, and across the
    /// `new` ones, so many of which it has sent together.
    pub(super) fn check_own_rows(&self, new: usize) -> Result<KeyCheckOutcome> {
        let table = self.table();
        let owner = &self.comparison.owner;
        let mut own = self.candidate.tables.clone();
        let is_apart = |upload: &Upload| upload.owner != *owner || self.partitions.rule_out_collision_with(upload);
        Arc::make_mut(&mut own.manifest).remove(|name, upload| name == table.name && is_apart(upload));
        if table.keys.is_empty() || own.manifest.stored_uploads(&table.name).count() <= new {
            return Ok(KeyCheckOutcome::default());
        }
        self.find_repeat(&self.candidate.with_tables(own), Vec::from_iter(0..table.keys.len()))
    }

    /// Checks all owners' rows against each other, in the keys that they have agreed to. If the earlier rows
    /// `are_verified`, partitions that cannot hold a new row's key are skipped, where this owner may see them.
    pub(super) fn compare_owners(&self, are_verified: bool) -> Result<KeyCheckOutcome> {
        let context = self.joint.context;
        let comparison = self.comparison;
        if !comparison.reveals() {
            return Ok(KeyCheckOutcome::default());
        }
        // A change of consent stops a registered comparison. One that came before the registration is noticed here.
        let _running = context.party.comparisons.register(context.job.id, comparison.clone());
        comparison.check_still_allowed(context.federation, &context.party.store.manifest())?;
        // An owner who could hang up in time would learn the verdict from the clock, and not have it counted.
        context.job.make_uncancellable();
        let mut compared = self.candidate.tables.clone();
        if are_verified {
            let learners = [&*comparison.owner].into();
            let view = PartitionView::of(context.federation, self.candidate.manifest(), comparison.table, &learners);
            let is_apart = |upload: &Upload| {
                view.partition_of(upload).is_some() && self.partitions.rule_out_collision_with(upload)
            };
            Arc::make_mut(&mut compared.manifest).remove(|name, upload| name == self.table().name && is_apart(upload));
        }
        self.find_repeat(&self.candidate.with_tables(compared), comparison.keys().iter().copied().collect())
    }

    fn table(&self) -> &Table {
        self.joint.context.table(self.comparison.table)
    }

    /// Opens one bit for each of these keys, which says whether two of the snapshot's rows agree in it.
    fn find_repeat(&self, snapshot: &Snapshot, keys: Vec<usize>) -> Result<KeyCheckOutcome> {
        let federation = self.joint.context.federation;
        let place = self.comparison.table;
        let mut schema = federation.schema().clone();
        schema.tables[place].keys = keys.iter().map(|&key| self.table().keys[key].clone()).collect();

        let facts = snapshot.facts(federation);
        let plan = facts.plan_internal(federation.scheme, &federation.schema, |planning| {
            plan_key_check(&schema, place, planning).map_err(|error| error.in_source(""))
        })?;
        facts.memory_limit.check(plan.memory(), "checking this upload's keys")?;
        self.joint.peers.agree("the check of keys", &(snapshot.digest(), plan.digest()))?;
        let outcome = run_internal_plan(self.joint, snapshot, &plan)?;
        let first_repeat = keys.into_iter().zip(outcome.execution.verdicts).find(|(_, repeats)| *repeats);
        Ok(KeyCheckOutcome { repeated_key: first_repeat.map(|(key, _)| key), built: outcome.built })
    }
}

/// Returns the error for a key that repeats. `how` says between which rows.
pub(super) fn repeated_key(table: &Table, key: usize, how: &str) -> Error {
    let columns = Vec::from_iter(table.keys[key].iter().map(|&place| table.columns[place].name.as_str()));
    let message = format!("the key ({}) of table {} must be unique, but {how}", columns.join(", "), table.name);
    Error::invalid(message).with_code(ErrorCode::RepeatedKey)
}
