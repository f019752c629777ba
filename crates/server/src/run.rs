//! Runs a plan on the shares of a snapshot, once there is memory for it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use orq_circuit::Fingerprint;
use orq_engine::exec::{Execution, Piece, Store, Watcher, execute};
use orq_engine::federation::id::Hex;
use orq_engine::federation::wire::JobState;
use orq_engine::query::Peers;
use orq_error::{Error, Result, lock};
use orq_mpc::{Permutation, SharedInput};
use orq_planner::Plan;

use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::{Folder, Part, StoredPermutation};

pub(crate) struct Outcome {
    pub execution: Execution,
    /// On disk, and not yet published.
    pub built: Vec<StoredPermutation>,
}

/// Runs a plan that no analyst wrote, such as an index.
pub(crate) fn run(
    session: &Session<'_>,
    peers: &PeerGroup<'_>,
    snapshot: &Snapshot,
    (plan, memory): (&Plan, u64),
) -> Result<Outcome> {
    let federation = session.federation;
    let job = session.job;
    job.set_progress(JobState::Queued { bytes: memory });
    let _memory = peers.enter(&session.party.memory, memory, snapshot.facts(federation).memory_limit.0)?;
    let run = Run::new(session, peers, snapshot);
    run.progress(0.0, plan.explanation.seconds());
    let execution = peers.compute(|protocol| execute(plan, protocol, &run, &run))?.outcome;
    Ok(Outcome { execution, built: run.into_built() })
}

/// Reads one piece of an upload, and tests its checksum.
pub(crate) fn read_piece(
    session: &Session<'_>,
    folder: &Folder,
    (table, rows): (usize, usize),
    piece: Piece,
) -> Result<SharedInput> {
    let file = folder.file(&piece.name());
    let federation = session.federation;
    let form = piece.form(&federation.schema.tables[table]);
    SharedInput::from_bytes(federation.scheme, session.node.home.me, rows, form, file.read()?)
        .map_err(|_| file.damaged())
}

/// Like [`read_piece`], of a committed upload, with a message that says who can mend it.
pub(crate) fn read_upload(
    session: &Session<'_>,
    snapshot: &Snapshot,
    (table, Part { upload, folder: id, rows }): (usize, Part<'_>),
    piece: Piece,
) -> Result<SharedInput> {
    let folder = snapshot.tables.folders.get(&id);
    let folder = folder.ok_or_else(|| Error::failed(format!("store/uploads/{id} is missing")));
    folder.and_then(|folder| read_piece(session, folder, (table, rows), piece)).map_err(|error| {
        let owner = &upload.owner;
        let table = &session.federation.schema.tables[table].name;
        Error::failed(format!("{error}: restore it, or have {owner} upload {table} again with --replace"))
    })
}

pub(crate) struct Run<'a> {
    session: &'a Session<'a>,
    peers: &'a PeerGroup<'a>,
    snapshot: &'a Snapshot,
    started: Instant,
    built: Mutex<Vec<StoredPermutation>>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(session: &'a Session<'a>, peers: &'a PeerGroup<'a>, snapshot: &'a Snapshot) -> Run<'a> {
        Run { session, peers, snapshot, started: Instant::now(), built: Mutex::default() }
    }

    pub(crate) fn into_built(self) -> Vec<StoredPermutation> {
        std::mem::take(&mut lock(&self.built))
    }

    fn name(&self, table: usize) -> &str {
        &self.session.federation.schema.tables[table].name
    }

    fn uploaded(&self, table: usize) -> impl Iterator<Item = Part<'_>> {
        self.snapshot.tables.manifest.parts(self.name(table))
    }
}

impl Store for Run<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.uploaded(table).map(|part| (part.rows, part.upload.padded)).collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> orq_error::Result<Arc<SharedInput>> {
        let part = self.uploaded(table).nth(part).ok_or_else(|| Error::failed("a part of a table is missing"));
        part.and_then(|part| read_upload(self.session, self.snapshot, (table, part), piece)).map(Arc::new)
    }

    fn permutation(&self, name: &Fingerprint) -> orq_error::Result<Arc<Permutation>> {
        let stored =
            self.snapshot.permutations.get(&Hex(name.0)).ok_or_else(|| Error::failed("a permutation is missing"));
        stored.and_then(|stored| self.session.party.store.permutations.read(stored)).map(Arc::new)
    }

    fn keep(&self, name: Fingerprint, tables: &[usize], permutation: &Arc<Permutation>) {
        let key = (Hex(name.0), self.snapshot.id);
        let manifest = &self.snapshot.tables.manifest;
        let versions = tables.iter().map(|&table| (self.name(table).into(), manifest.version(self.name(table))));
        match self.session.party.store.permutations.write(key, versions.collect(), permutation) {
            Ok(stored) => lock(&self.built).extend(stored),
            Err(error) => tracing::warn!(job = %self.session.job.id, %error, "a permutation is not stored"),
        }
    }
}

impl Watcher for Run<'_> {
    fn progress(&self, done: f64, total: f64) {
        self.session.job.set_progress(JobState::Running { done, total, elapsed: self.started.elapsed().as_secs_f64() });
    }

    fn failed(&self, error: &orq_error::Error) {
        self.peers.fail(error.clone());
    }
}
