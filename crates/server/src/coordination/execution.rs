//! Runs a plan under MPC on the shares of a snapshot.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use orq_circuit::Fingerprint;
use orq_engine::exec::{Execution, Piece, Store, Watcher, execute};
use orq_engine::federation::id::Hex;
use orq_engine::federation::wire::JobState;
use orq_engine::query::Peers;
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::{Space, computed};
use orq_mpc::{Permutation, SharedInput};
use orq_planner::Plan;

use super::joint::JointRequest;
use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::state::semaphore::Permit;
use crate::store::{BlockReader, Folder, PermutationKey, StoredPermutation, UploadPart};

/// A piece of up to so many bytes is read at once, since its planes lie in the same few blocks.
const WHOLE_PIECE_BYTES: usize = 1 << 18;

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

/// Opens one piece of the shares in a folder. Each block is tested against its checksum when it is read, and any error
/// ends with `advice`.
pub(crate) fn open_piece(
    context: &RequestContext<'_>,
    folder: &Folder,
    table: usize,
    rows: usize,
    piece: Piece,
    advice: String,
) -> Result<SharedInput> {
    let advised = move |error: Error| Error::failed(format!("{error}{advice}"));
    let file = folder.file(&piece.name());
    let reader = BlockReader::open(&file).map_err(&advised)?;
    let form = piece.form(context.table(table));
    let scheme = context.federation.scheme;
    let me = context.process.home.me;
    let length = reader.length();
    if SharedInput::byte_length(scheme, me, rows, form) != Some(length) {
        return Err(advised(file.damaged()));
    }
    if length <= WHOLE_PIECE_BYTES {
        return Ok(SharedInput::from_bytes(scheme, me, rows, form, reader.bytes(0..length).map_err(advised)?)?);
    }
    let bytes = computed(length, move |range| Ok(reader.bytes(range).map_err(&advised)?));
    Ok(SharedInput::open(scheme, me, rows, form, bytes)?)
}

/// Opens one piece of a committed upload. An error says who can mend it.
pub(crate) fn open_committed_piece(
    context: &RequestContext<'_>,
    snapshot: &Snapshot,
    table: usize,
    part: UploadPart<'_>,
    piece: Piece,
) -> Result<SharedInput> {
    let owner = &part.upload.owner;
    let advice = format!(": restore it, or have {owner} upload {} again with --replace", context.table(table).name);
    match snapshot.tables.folders.get(&part.folder) {
        Some(folder) => open_piece(context, folder, table, part.rows, piece, advice),
        None => Err(Error::failed(format!("store/uploads/{} is missing{advice}", part.folder))),
    }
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
}

impl Store for ExecutionEnvironment<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.upload_parts(table).map(|part| (part.rows, part.upload.padded)).collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        let part = self.upload_parts(table).nth(part).ok_or_else(|| Error::failed("a part of a table is missing"))?;
        open_committed_piece(self.joint.context, self.snapshot, table, part, piece).map(Arc::new)
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let Some(stored) = self.snapshot.permutations.get(&Hex(name.0)) else {
            return Err(Error::failed("a permutation is missing"));
        };
        self.joint.context.party.store.permutations.read(stored, space).map(Arc::new)
    }

    fn keep(&self, name: Fingerprint, tables: &[usize], permutation: &Arc<Permutation>) -> Result {
        let context = self.joint.context;
        let key = PermutationKey { name: Hex(name.0), build: self.snapshot.id };
        let names = tables.iter().map(|&table| self.table_name(table));
        let versions = names.map(|table| (table.into(), self.snapshot.manifest().version(table))).collect();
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
