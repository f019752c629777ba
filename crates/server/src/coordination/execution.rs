//! Runs a plan under MPC on the shares of a snapshot.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_engine::exec::{Execution, Piece, Store, Watcher, execute};
use orq_engine::federation::id::Hex;
use orq_engine::federation::wire::JobState;
use orq_engine::query::Peers;
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::Space;
use orq_mpc::{Permutation, SharedInput};
use orq_planner::Plan;

use super::joint::JointRequest;
use super::shares::CommittedPart;
use super::snapshot::Snapshot;
use crate::state::semaphore::Permit;
use crate::store::{PermutationKey, StoredPermutation, UploadPart};

pub(crate) struct PlanOutcome {
    pub execution: Execution,
    /// These permutations are on disk, and not yet published.
    pub built: Vec<StoredPermutation>,
}

/// Runs a plan that no analyst wrote, such as that of an index, once there is memory for it.
pub(crate) fn run_internal_plan(joint: &JointRequest<'_>, snapshot: &Snapshot, plan: &Plan) -> Result<PlanOutcome> {
    let _memory = queue_for_memory(joint, snapshot, plan.memory())?;
    let environment = ExecutionEnvironment::new(joint, snapshot);
    environment.progress(0.0, plan.explanation.seconds());
    let computed = joint.peers.compute(|protocol| execute(plan, protocol, &environment, &environment))?;
    Ok(PlanOutcome { execution: computed.outcome, built: environment.into_built() })
}

/// Waits until so many bytes of memory are free. The job shows as queued meanwhile.
pub(crate) fn queue_for_memory<'a>(joint: &JointRequest<'a>, snapshot: &Snapshot, bytes: u64) -> Result<Permit<'a>> {
    joint.context.job.set_progress(JobState::Queued { bytes });
    joint.peers.acquire(&joint.context.party.memory, bytes, snapshot.memory_limit.bytes)
}

/// Gives a running plan the shares and permutations of a snapshot, and takes its progress and its new permutations.
pub(crate) struct ExecutionEnvironment<'a> {
    joint: &'a JointRequest<'a>,
    snapshot: &'a Snapshot,
    started: Instant,
    built: Mutex<Vec<StoredPermutation>>,
}

impl<'a> ExecutionEnvironment<'a> {
    pub(crate) fn new(joint: &'a JointRequest<'a>, snapshot: &'a Snapshot) -> ExecutionEnvironment<'a> {
        ExecutionEnvironment { joint, snapshot, started: Instant::now(), built: Mutex::default() }
    }

    /// Returns the permutations that the plan has built.
    pub(crate) fn into_built(self) -> Vec<StoredPermutation> {
        std::mem::take(&mut lock(&self.built))
    }

    fn table_name(&self, table: usize) -> &str {
        &self.joint.context.table(table).name
    }

    fn upload_parts(&self, table: usize) -> impl Iterator<Item = UploadPart<'_>> {
        self.snapshot.manifest().parts(self.table_name(table))
    }

    fn part(&self, table: usize, place: usize) -> Result<CommittedPart<'_>> {
        let part = self.upload_parts(table).nth(place).ok_or_else(|| Error::failed("a part of a table is missing"))?;
        CommittedPart::new(self.joint.context, self.snapshot, table, part)
    }
}

impl Store for ExecutionEnvironment<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.upload_parts(table).map(|part| (part.rows, part.upload.padded)).collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        self.part(table, part)?.piece(piece).map(Arc::new)
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.part(order.table as usize, order.part as usize)?.order(order.order as usize, space).map(Arc::new)
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let Some(stored) = self.snapshot.permutations.get(&Hex(name.0)) else {
            return Err(Error::failed("a permutation is missing"));
        };
        self.joint.context.party.store.permutations.read(stored, space).map(Arc::new)
    }

    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        let context = self.joint.context;
        let key = PermutationKey { name: Hex(name.0), build: self.snapshot.id };
        let mut versions = BTreeMap::new();
        for &LeadingRows { table, rows } in tables {
            let name = self.table_name(table);
            versions.insert(name.to_owned(), self.snapshot.manifest().version_of_first(name, rows));
        }
        match context.party.store.permutations.write(key, versions, permutation) {
            Ok(Some(stored)) => lock(&self.built).push(stored),
            Ok(None) => {}
            Err(error) => tracing::warn!(job = %context.job.id, %error, "a permutation is not stored"),
        }
        Ok(())
    }

    fn temp_dir(&self) -> &Path {
        &self.joint.context.party.temp_dir
    }
}

impl Watcher for ExecutionEnvironment<'_> {
    fn progress(&self, done: f64, total: f64) {
        let elapsed = self.started.elapsed().as_secs_f64();
        self.joint.context.job.set_progress(JobState::Running { done, total, elapsed });
    }

    fn failed(&self, error: &Error) {
        self.joint.peers.fail(error.clone());
    }
}
