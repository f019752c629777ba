//! Runs a plan under MPC on the shares of a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_engine::exec::{Execution, Piece, SpreadOutcome, Store, Watcher, execute};
use orq_engine::federation::id::Hex;
use orq_engine::federation::wire::JobState;
use orq_engine::query::Peers;
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::Space;
use orq_mpc::{Permutation, Protocol, SharedInput};
use orq_planner::{Plan, Program};

use super::joint::JointRequest;
use super::shares::CommittedPart;
use super::snapshot::Snapshot;
use super::spread::SpreadRun;
use crate::state::semaphore::Permit;
use crate::store::{PermutationKey, ProgramFiles, StoredPermutation, UploadPart};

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
    /// These are the parts of each table of the schema.
    parts: Vec<Vec<UploadPart<'a>>>,
    started: Instant,
    built: Mutex<Vec<StoredPermutation>>,
}

impl<'a> ExecutionEnvironment<'a> {
    pub(crate) fn new(joint: &'a JointRequest<'a>, snapshot: &'a Snapshot) -> ExecutionEnvironment<'a> {
        let tables = joint.context.federation.schema.tables.iter();
        let parts = tables.map(|table| snapshot.manifest().parts(&table.name).collect()).collect();
        ExecutionEnvironment { joint, snapshot, parts, started: Instant::now(), built: Mutex::default() }
    }

    /// Returns the permutations that the plan has built.
    pub(crate) fn into_built(self) -> Vec<StoredPermutation> {
        std::mem::take(&mut lock(&self.built))
    }

    fn table_name(&self, table: usize) -> &str {
        &self.joint.context.table(table).name
    }

    fn upload_parts(&self, table: usize) -> impl Iterator<Item = UploadPart<'_>> {
        self.parts[table].iter().copied()
    }

    fn part(&self, table: usize, place: usize) -> Result<CommittedPart<'_>> {
        let part = *self.parts[table].get(place).ok_or_else(|| Error::failed("a part of a table is missing"))?;
        CommittedPart::new(self.joint.context, self.snapshot, table, part)
    }

    fn stored(&self, name: &Fingerprint) -> Result<&Arc<StoredPermutation>> {
        self.snapshot.permutations.get(&Hex(name.0)).ok_or_else(|| Error::failed("a permutation is missing"))
    }

    /// Makes the folder for a new permutation of so many bytes. The plan goes on without one that cannot be stored.
    fn create(&self, name: Fingerprint, tables: &[LeadingRows], bytes: usize) -> Option<StoredPermutation> {
        let key = PermutationKey { name: Hex(name.0), build: self.snapshot.id };
        let manifest = self.snapshot.manifest();
        let mut versions = BTreeMap::new();
        let mut uploads = BTreeMap::new();
        for &LeadingRows { table, rows } in tables {
            let name = self.table_name(table);
            if !self.snapshot.narrowed.contains(name) {
                versions.insert(name.to_owned(), manifest.version_of_first(name, rows));
            } else {
                versions.insert(name.to_owned(), manifest.version(name));
                uploads.insert(name.to_owned(), manifest.uploads(name).iter().map(|upload| upload.id).collect());
            }
        }
        let created = self.joint.context.party.store.permutations.create(key, versions, uploads, bytes as u64);
        created.inspect_err(|error| self.warn_not_stored(error)).ok()?
    }

    fn build(
        &self,
        name: Fingerprint,
        tables: &[LeadingRows],
        bytes: usize,
        write: impl FnOnce(&StoredPermutation) -> Result,
    ) {
        if let Some(stored) = self.create(name, tables, bytes) {
            match write(&stored) {
                Ok(()) => lock(&self.built).push(stored),
                Err(error) => self.warn_not_stored(&error),
            }
        }
    }

    fn warn_not_stored(&self, error: &Error) {
        tracing::warn!(job = %self.joint.context.job.id, %error, "a permutation is not stored");
    }

    /// Lists the files that a program reads.
    fn files_of(&self, program: &Program) -> Result<ProgramFiles> {
        let mut files = ProgramFiles::default();
        for (table, piece) in
            BTreeSet::from_iter(program.inputs().map(|input| (input.table as usize, Piece::holding(input.part).0)))
        {
            files.parts.entry(table).or_insert_with(|| self.parts(table));
            for (place, part) in self.upload_parts(table).enumerate().filter(|(_, part)| part.rows > 0) {
                let part = CommittedPart::new(self.joint.context, self.snapshot, table, part)?;
                files.pieces.insert((table, place, piece), part.piece(piece)?);
            }
        }
        for order in program.owner_orders() {
            files
                .orders
                .insert(order, self.part(order.table as usize, order.part as usize)?.order(order.order as usize)?);
        }
        let views = program.views.iter().filter(|view| view.is_stored).map(|view| view.name);
        for name in program.loaded().filter_map(|sort| program.stored_name(sort)).chain(views) {
            files.stored.insert(name, self.stored(&name)?.file());
        }
        Ok(files)
    }
}

impl Store for ExecutionEnvironment<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.upload_parts(table).map(|part| (part.rows, part.upload.padded)).collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        let context = self.joint.context;
        self.part(table, part)?.piece(piece)?.open(context.federation.scheme, context.process.home.me).map(Arc::new)
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.part(order.table as usize, order.part as usize)?
            .order(order.order as usize)?
            .read_order(space)
            .map(Arc::new)
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        self.joint.context.party.store.permutations.read(self.stored(name)?, space).map(Arc::new)
    }

    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        self.build(name, tables, permutation.held_bytes(), |stored| stored.write(permutation));
        Ok(())
    }

    fn view_bytes(&self, name: &Fingerprint, range: Range<usize>) -> Result<Vec<u8>> {
        self.joint.context.party.store.permutations.read_view(self.stored(name)?, range)
    }

    fn keep_view(&self, name: Fingerprint, tables: &[LeadingRows], planes: &[&[u8]]) -> Result {
        self.build(name, tables, planes.iter().map(|plane| plane.len()).sum(), |stored| stored.write_view(planes));
        Ok(())
    }

    fn temp_dir(&self) -> &Path {
        &self.joint.context.party.temp_dir
    }

    fn follow_at_sites(&self, program: &Program, protocol: &mut dyn Protocol) -> Result<SpreadOutcome> {
        let permutations = &self.joint.context.party.store.permutations;
        let mut files = self.files_of(program)?;
        let mut created = BTreeMap::new();
        for sort in program.live_nodes() {
            // A party knows as many factors as it holds components.
            let bytes = 4 * protocol.layout().components() * program.nodes.get(sort).rows;
            if let Some(name) = program.stored_name(sort)
                && !files.stored.contains_key(&name)
                && !created.contains_key(&name)
                && let Some(stored) = self.create(name, &program.nodes.rows_under(sort), bytes)
            {
                files.to_write.insert(name, stored.file());
                created.insert(name, stored);
            }
        }

        for name in files.stored.keys() {
            permutations.mark_used(self.stored(name)?);
        }
        let unreadable = &|name: Fingerprint| {
            if let Ok(stored) = self.stored(&name) {
                permutations.forget(stored);
            }
        };
        let ExecutionEnvironment { joint, snapshot, .. } = *self;
        let run = SpreadRun { joint, snapshot, program, files: &files, watcher: self, unreadable };
        let (outcome, written) = run.follow(protocol)?;
        lock(&self.built).extend(written.iter().filter_map(|name| created.remove(name)));
        Ok(outcome)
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
