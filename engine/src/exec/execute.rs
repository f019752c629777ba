//! One party's run of a plan.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Instant;

use orq_circuit::{NodeId, Op};
use orq_error::{Error, Result};
use orq_mpc::{Bits, Layout, Protocol, Reason};
use orq_planner::{Ending, Instruction, Plan, Program};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch;
use super::local::{Inputs, Source, compute, expand};
use super::store::Store;
use super::values::Value;

/// Local nodes that do not read each other run on rayon when they have this many rows, up to this many at once.
const PARALLEL_ROWS: usize = 1 << 19;
const MAX_WAVE: usize = 16;

/// Hears how a run goes, from any of its threads.
pub trait Watcher: Sync {
    /// Hears the predicted seconds of what is done, and of all.
    fn progress(&self, _done: f64, _total: f64) {}

    /// Hears as soon as a lane fails. It must abort the job, or the other lanes would wait for ever.
    fn failed(&self, error: &Error);
}

#[derive(Debug, Default)]
pub struct Execution {
    /// Each batch has the bytes that this party sent and the seconds that it took.
    pub batches: Vec<(u64, f64)>,
    /// A check of keys says whether each key repeats.
    pub verdicts: Vec<bool>,
    /// This is the party's share of the result, if the plan has one.
    pub share: Vec<u8>,
}

/// Runs the plan to its ending.
pub fn execute(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
) -> Result<Execution> {
    with_outputs(plan, protocol, store, watcher, |protocol, outputs, batches| {
        let mut verdicts = Vec::new();
        let mut share = Vec::new();
        match plan.program.ending {
            Ending::Deliver => share = protocol.result_share(outputs),
            Ending::Verdict => {
                let mut opened = protocol.open(Reason::Verdict, outputs, &[])?.planes.into_iter();
                for (bit, _) in &plan.delivery.planes {
                    let next_opened = || opened.next().is_some_and(|(_, words)| words[0] & 1 == 1);
                    verdicts.push(bit.as_constant().unwrap_or_else(next_opened));
                }
            }
            Ending::Store => {}
        }
        Ok(Execution { batches, verdicts, share })
    })
}

/// Runs the plan for a later stage. Gives this party's shares of the planes of its delivery, and sends none.
pub fn evaluate(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
) -> Result<Vec<Bits>> {
    with_outputs(plan, protocol, store, watcher, |protocol, outputs, _| {
        let mut outputs = outputs.iter();
        let mut planes = Vec::new();
        for &(bit, rows) in &plan.delivery.planes {
            planes.push(match bit.as_constant() {
                Some(value) => Bits::constant(protocol.layout(), rows, value),
                None => Bits::clone(outputs.next().ok_or_else(internal)?),
            });
        }
        Ok(planes)
    })
}

/// Follows the plan, and hands `end` its outputs and each batch's figures.
fn with_outputs<T>(
    plan: &Plan,
    protocol: &mut dyn Protocol,
    store: &dyn Store,
    watcher: &dyn Watcher,
    end: impl FnOnce(&mut dyn Protocol, &[&Bits], Vec<(u64, f64)>) -> Result<T>,
) -> Result<T> {
    let program = &plan.program;
    thread::scope(|scope| {
        watched(watcher, || {
            let mut party = Party {
                program,
                layout: protocol.layout(),
                store,
                watcher,
                inputs: Inputs::new(program, store),
                values: vec![Value::Absent; program.nodes.count()],
                started: FxHashMap::default(),
                batches: vec![(0, 0.0); program.batches.len()],
                completed: 0,
            };
            party.follow(protocol, scope)?;
            let outputs: Vec<&Bits> = program.outputs.iter().map(|id| party.values[id.index()].bits()).collect();
            end(protocol, &outputs, party.batches)
        })
    })
}

/// Tells the watcher of a failure, and of a panic too, which must not leave the peers waiting.
fn watched<T>(watcher: &dyn Watcher, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(internal()));
    if let Err(error) = &outcome {
        watcher.failed(error);
    }
    outcome
}

fn internal() -> Error {
    Error::failed("a party met an internal fault")
}

/// A batch's values, with the bytes that it sent and the seconds that it took.
struct Done {
    values: Vec<Value>,
    bytes_sent: u64,
    seconds: f64,
}

fn timed(protocol: &mut dyn Protocol, program: &Program, index: usize, args: &[Value]) -> Result<Done> {
    let start = Instant::now();
    let sent = protocol.counters().bytes_sent;
    let values = batch::run(protocol, program, &program.batches[index], args)?;
    Ok(Done { values, bytes_sent: protocol.counters().bytes_sent - sent, seconds: start.elapsed().as_secs_f64() })
}

type Lane<'scope> = ScopedJoinHandle<'scope, Result<(Done, Box<dyn Protocol>)>>;

struct Party<'scope> {
    program: &'scope Program,
    layout: Layout,
    store: &'scope dyn Store,
    watcher: &'scope dyn Watcher,
    inputs: Inputs<'scope>,
    values: Vec<Value>,
    started: FxHashMap<usize, Lane<'scope>>,
    batches: Vec<(u64, f64)>,
    completed: usize,
}

impl<'scope> Party<'scope> {
    fn follow(&mut self, protocol: &mut dyn Protocol, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        let program = self.program;
        let watcher = self.watcher;
        let mut rest = &program.instructions[..];
        while let Some(instruction) = rest.first() {
            let mut taken = 1;
            match *instruction {
                Instruction::Local(_) => taken = self.locals(rest)?,
                Instruction::Free(id) => self.values[id.index()] = Value::Absent,
                Instruction::Run(index) => self.complete(index, timed(protocol, program, index, &self.args(index))?),
                Instruction::Start(ref batches) => {
                    for (index, mut fork) in batches.clone().zip(protocol.fork(batches.len())) {
                        let args = self.args(index);
                        let lane = move || watched(watcher, || Ok((timed(&mut *fork, program, index, &args)?, fork)));
                        let started = thread::Builder::new().spawn_scoped(scope, lane);
                        let started = started.map_err(|why| Error::failed(format!("cannot start a thread: {why}")))?;
                        self.started.insert(index, started);
                    }
                }
                Instruction::Finish(index) => {
                    let lane = self.started.remove(&index).ok_or_else(internal)?;
                    let (done, fork) = lane.join().map_err(|_| internal())??;
                    protocol.join(vec![fork]);
                    self.complete(index, done);
                }
            }
            rest = &rest[taken..];
        }
        Ok(())
    }

    fn args(&self, batch: usize) -> Vec<Value> {
        let args = self.program.batches[batch].nodes.iter().flat_map(|&id| self.program.args(id));
        args.map(|arg| self.values[arg.index()].clone()).collect()
    }

    fn complete(&mut self, batch: usize, done: Done) {
        for (&id, value) in self.program.batches[batch].nodes.iter().zip(done.values) {
            if let Value::Permutation(permutation) = &value
                && let Some(name) = self.program.stored_name(id)
            {
                self.store.keep(name, &tables_under(self.program, id), permutation);
            }
            self.values[id.index()] = value;
        }
        self.batches[batch] = (done.bytes_sent, done.seconds);
        let milestones = &self.program.milestones;
        self.watcher.progress(milestones[self.completed], milestones[milestones.len() - 1]);
        self.completed += 1;
    }

    /// Follows the first instruction, and with it those large local ones after it that are independent. Gives their count.
    fn locals(&mut self, instructions: &[Instruction]) -> Result<usize> {
        let program = self.program;
        let layout = self.layout;
        let mut wave = Vec::new();
        let mut freed = Vec::new();
        let mut taken = 0;
        for instruction in instructions {
            let id = match *instruction {
                Instruction::Local(id) => id,
                Instruction::Free(id) => {
                    freed.push(id);
                    taken += 1;
                    continue;
                }
                _ => break,
            };
            let node = program.nodes.get(id);
            let is_ready = || program.args(id).iter().all(|arg| !matches!(self.values[arg.index()], Value::Absent));
            if taken > 0 && (node.rows < PARALLEL_ROWS || wave.len() == MAX_WAVE || !is_ready()) {
                break;
            }
            taken += 1;
            let sources = if let Op::Input(input) = node.op { Some(self.inputs.sources(input)?) } else { None };
            wave.push(LocalNode { id, sources });
        }
        let value = |node: &LocalNode| node.value(program, &self.values, self.store, layout);
        let computed: Vec<Result<Value>> =
            if wave.len() > 1 { wave.par_iter().map(value).collect() } else { wave.iter().map(value).collect() };
        for (node, value) in wave.iter().zip(computed) {
            self.values[node.id.index()] = value?;
        }
        for id in freed {
            self.values[id.index()] = Value::Absent;
        }
        Ok(taken)
    }
}

/// A node that needs no message. An input comes with the shares that it is expanded from.
struct LocalNode {
    id: NodeId,
    sources: Option<Arc<[Source]>>,
}

impl LocalNode {
    fn value(&self, program: &Program, values: &[Value], store: &dyn Store, layout: Layout) -> Result<Value> {
        match (program.nodes.get(self.id).op, &self.sources) {
            (Op::Input(input), Some(sources)) => expand(program, self.id, input, sources, layout),
            (Op::Sort(shape), _) => {
                let stored = store.permutation(&program.stored_name(self.id).ok_or_else(internal)?)?;
                if stored.rows() != shape.rows {
                    return Err(Error::failed("a stored permutation has the wrong size"));
                }
                Ok(Value::Permutation(stored))
            }
            _ => Ok(compute(program, self.id, values, layout)),
        }
    }
}

/// Gives the tables from which a node is computed.
fn tables_under(program: &Program, root: NodeId) -> Vec<usize> {
    let mut tables = BTreeSet::new();
    let mut seen = FxHashSet::default();
    let mut stack = vec![root];
    while let Some(node) = stack.pop().map(|id| program.nodes.get(id)) {
        if let Op::Input(input) = node.op {
            tables.insert(input.table as usize);
        }
        stack.extend(node.args.iter().filter(|&&arg| seen.insert(arg)));
    }
    tables.into_iter().collect()
}
