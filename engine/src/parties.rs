//! The parties of one process. Each has its own store and threads, and learns of the others only over its links.

mod stages;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use orq_catalog::{Table, TableData};
use orq_circuit::Fingerprint;
use orq_mpc::{Counters, InputCheck, Observer, SharedInput};
use orq_net::{Mesh, Stream, StreamId};
use orq_planner::Plan;
use orq_runtime::{Execution, MemoryStore, Piece, Watcher, execute, share};

use crate::apart::apart;
use crate::{Canceller, Error, ErrorKind, Event, Result, Scheme, Stats};

/// The rows of all the permutations that the parties keep. Those used longest ago go first.
pub(crate) const MAX_STORED_ROWS: usize = 1 << 26;

pub(crate) struct Parties {
    scheme: Scheme,
    /// The parties', the dealer's, and last that of the owners and the analyst. Linked when first needed.
    pub meshes: Vec<Mesh>,
    pub observers: BTreeMap<usize, Observer>,
    pub canceller: Canceller,
    stores: Vec<MemoryStore>,
    /// The permutations that every party holds, each with the last job that used it.
    stored: BTreeMap<Fingerprint, u64>,
    jobs: u64,
}

/// One job, as one member sees it.
struct Job<'a> {
    mesh: &'a Mesh,
    number: u64,
    /// The failure that came first is the cause of the others, unless one of those tells of a cheat.
    failure: &'a Mutex<Option<Error>>,
    tell: Option<&'a (dyn Fn(Event) + Sync)>,
}

impl Job<'_> {
    fn stream(&self) -> Stream {
        self.mesh.stream(StreamId { job: self.number, shard: 0, lane: 0 })
    }

    fn attempt<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Option<T> {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(self)));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Failed, "a member met an internal fault")));
        outcome.inspect_err(|error| self.failed(error)).ok()
    }
}

impl Watcher for Job<'_> {
    fn progress(&self, done: f64, total: f64) {
        self.tell.inspect(|tell| tell(Event::Progress { done, total }));
    }

    fn failed(&self, error: &Error) {
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if failure.as_ref().is_none_or(|first| first.kind() != error.kind() && error.kind() == ErrorKind::Cheating) {
            *failure = Some(error.clone());
        }
        drop(failure);
        self.mesh.abort(self.number, &error.to_string());
    }
}

impl Parties {
    pub fn new(scheme: Scheme) -> Parties {
        let stores = (0..scheme.parties()).map(|_| MemoryStore::default()).collect();
        let (meshes, observers, stored) = Default::default();
        Parties { scheme, meshes, observers, canceller: Canceller::new(), stores, stored, jobs: 0 }
    }

    pub fn has_stored(&self, name: &Fingerprint) -> bool {
        self.stored.contains_key(name)
    }

    /// Forgets a table's shares and permutations, and expects parts of these rows.
    pub fn reset(&mut self, table: usize, parts: &[usize]) {
        self.stores.iter_mut().for_each(|store| store.reset(table, parts.iter().copied()));
        self.agree_on_stored();
    }

    /// Runs `member` on a thread for each party, with its store, and for the dealer, with none. Meanwhile this thread
    /// plays the `client`.
    fn job<M: Send, C>(
        &mut self,
        tell: &(dyn Fn(Event) + Sync),
        member: impl Fn(&Job<'_>, Option<&mut MemoryStore>) -> Result<M> + Sync,
        client: impl FnOnce(&mut Stream) -> Result<C>,
    ) -> Result<(Vec<M>, C)> {
        let members = self.scheme.members();
        if self.meshes.is_empty() {
            self.meshes = apart(|| orq_net::loopback(members, 1))?;
        }
        self.jobs += 1;
        let (number, failure, meshes, member) = (self.jobs, Mutex::new(None), &self.meshes, &member);
        let job = |me: usize| Job { mesh: &meshes[me], number, failure: &failure, tell: (me == 0).then_some(tell) };
        let (_armed, mut stores) = (self.canceller.arm(meshes, number), self.stores.iter_mut());
        let outcome = thread::scope(|scope| {
            let spawn = |(job, store): (Job<'_>, _)| job.attempt(|job| member(job, store));
            let roles = (0..members).map(|me| (job(me), stores.next()));
            let threads: Vec<_> = roles.map(|role| scope.spawn(move || spawn(role))).collect();
            let client = job(members).attempt(|job| client(&mut job.stream()));
            let members: Vec<Option<M>> = threads.into_iter().map(|thread| thread.join().ok().flatten()).collect();
            members.into_iter().collect::<Option<Vec<M>>>().zip(client)
        });
        meshes.iter().for_each(|mesh| mesh.finish(number));
        let failure = failure.into_inner().unwrap_or_else(PoisonError::into_inner);
        let stopped = || Error::new(ErrorKind::Failed, "a member stopped");
        outcome.ok_or_else(|| self.canceller.cause(failure.unwrap_or_else(stopped)))
    }

    /// The owners send these pieces of their parts.
    pub fn share(
        &mut self,
        (index, table): (usize, &Table),
        parts: &[Arc<TableData>],
        pieces: &[Piece],
        stats: &mut Stats,
    ) -> Result<()> {
        let (scheme, owner) = (self.scheme, self.scheme.members());
        let sizes: Vec<usize> = parts.iter().map(|part| part.rows).collect();
        let all = || (0..sizes.len()).flat_map(|part| pieces.iter().map(move |&piece| (part, piece)));
        let receive = |job: &Job<'_>, store: Option<&mut MemoryStore>| {
            let (mut stream, me) = (job.stream(), job.mesh.me());
            let Some(store) = store else { return Ok(Counters::default()) };
            let mut check = InputCheck::new(scheme, me);
            for (part, piece) in all() {
                let (rows, form) = (sizes[part], piece.form(table));
                let bytes = stream.receive(owner, SharedInput::byte_length(scheme, me, rows, form).unwrap_or(0))?;
                let input = SharedInput::from_bytes(scheme, me, rows, form, bytes)?;
                check.add(&input);
                store.insert(index, part, piece, input);
            }
            check.finish(&mut stream)?;
            Ok(Counters::default())
        };
        let send = |stream: &mut Stream| {
            for (part, piece) in all() {
                let inputs = share(scheme, &parts[part], piece, sizes[part])?.into_iter().enumerate();
                inputs.into_iter().try_for_each(|(party, input)| stream.send(party, input.into_bytes()))?;
            }
            Ok(stream.bytes_sent())
        };
        stats.sharing_bytes += self.job(&|_| {}, receive, send)?.1;
        Ok(())
    }

    /// The parties run the plan, and this thread plays the analyst.
    pub fn run<T>(
        &mut self,
        plan: &Plan,
        stats: &mut Stats,
        tell: &(dyn Fn(Event) + Sync),
        analyst: impl FnOnce(&mut Stream) -> Result<T>,
    ) -> Result<(Vec<Execution>, T)> {
        let (scheme, observers) = (self.scheme, self.observers.clone());
        let compute = |job: &Job<'_>, store: Option<&mut MemoryStore>| {
            let Some(store) = store else { return Ok((scheme.deal(job.stream())?, None)) };
            let mut protocol = scheme.start(job.stream())?;
            observers.get(&job.mesh.me()).inspect(|&observer| protocol.observe(observer.clone()));
            let execution = execute(plan, &mut *protocol, store, scheme.members(), job)?;
            Ok((protocol.counters(), Some(execution)))
        };
        let outcome = self.job(tell, compute, analyst);
        if outcome.is_ok() {
            let names = plan.program.live_nodes().filter_map(|id| plan.program.stored_name(id));
            self.stored.extend(names.map(|name| (name, self.jobs)));
        }
        self.agree_on_stored();
        let (members, result) = outcome?;
        let (counters, executions): (Vec<Counters>, Vec<_>) = members.into_iter().unzip();
        stats.count_job(&counters);
        Ok((executions.into_iter().flatten().collect(), result))
    }

    /// Keeps the latest of the permutations that come from a finished job, as far as there is room.
    fn agree_on_stored(&mut self) {
        let mut held = self.stores[0].permutations();
        held.sort_by_key(|(name, _)| std::cmp::Reverse(self.stored.get(name).copied()));
        let (mut all, mut before) = (0, std::mem::take(&mut self.stored));
        for (name, rows) in held {
            all += rows;
            self.stored.extend(before.remove_entry(&name).filter(|_| all <= MAX_STORED_ROWS));
        }
        self.stores.iter().for_each(|store| store.keep_only(|name| self.stored.contains_key(name)));
    }
}
