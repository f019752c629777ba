//! One party's run of a plan.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Instant;

use orq_circuit::{NodeId, Op};
use orq_error::{Error, ErrorKind, Result};
use orq_mpc::{Bits, Layout, Protocol, Reason};
use orq_planner::{Ending, Instruction, Plan, Program};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch;
use super::local::{Inputs, compute, expand};
use super::store::Store;
use super::values::Value;

/// Local nodes that do not read each other run on rayon when they have this many rows, up to this many at once.
const PARALLEL_ROWS: usize = 1 << 19;
const MAX_WAVE: usize = 16;

/// Hears how a run goes, from any of its threads.
pub trait Watcher: Sync {
    /// The predicted seconds of what is done, and of all.
    fn progress(&self, _done: f64, _total: f64) {}

    /// Told as soon as a lane fails. It must abort the job, or the other lanes would wait for ever.
    fn failed(&self, error: &Error);
}

#[derive(Debug, Default)]
pub struct Execution {
    /// For each batch, the bytes that this party sent and the seconds that it took.
    pub batches: Vec<(u64, f64)>,
    /// For a check of keys, whether each key repeats.
    pub verdicts: Vec<bool>,
    /// For a plan that has a result, this party's share of it.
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
                let mut next = || opened.next().is_some_and(|(_, words)| words[0] & 1 == 1);
                verdicts
                    .extend(plan.delivery.planes.iter().map(|(bit, _)| bit.as_constant().unwrap_or_else(&mut next)));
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
        let plane = |&(bit, rows): &(orq_circuit::Bit, usize)| match bit.as_constant() {
            Some(value) => Ok(Bits::constant(protocol.layout(), rows, value)),
            None => outputs.next().map(|&plane| plane.clone()).ok_or_else(internal),
        };
        plan.delivery.planes.iter().map(plane).collect()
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
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(internal())).inspect_err(|error| watcher.failed(error))
}

fn internal() -> Error {
    Error::new(ErrorKind::Failed, "a party met an internal fault")
}

/// A batch's values, with the bytes that it sent and the seconds that it took.
type Done = (Vec<Value>, (u64, f64));

fn timed(protocol: &mut dyn Protocol, program: &Program, index: usize, args: &[Value]) -> Result<Done> {
    let start = Instant::now();
    let sent = protocol.counters().bytes_sent;
    let values = batch::run(protocol, program, &program.batches[index], args)?;
    Ok((values, (protocol.counters().bytes_sent - sent, start.elapsed().as_secs_f64())))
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
                        let no_thread = |why| Error::new(ErrorKind::Failed, format!("cannot start a thread: {why}"));
                        self.started
                            .insert(index, thread::Builder::new().spawn_scoped(scope, lane).map_err(no_thread)?);
                    }
                }
                Instruction::Finish(index) => {
                    let (done, fork) =
                        self.started.remove(&index).and_then(|it| it.join().ok()).ok_or_else(internal)??;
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

    fn complete(&mut self, batch: usize, (values, figures): Done) {
        for (&id, value) in self.program.batches[batch].nodes.iter().zip(values) {
            if let Value::Permutation(permutation) = &value
                && let Some(name) = self.program.stored_name(id)
            {
                self.store.keep(name, &tables_under(self.program, id), permutation);
            }
            self.values[id.index()] = value;
        }
        self.batches[batch] = figures;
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
            wave.push((id, if let Op::Input(input) = node.op { Some(self.inputs.sources(input)?) } else { None }));
        }
        let values = &self.values;
        let store = self.store;
        let value = |(id, sources): &(NodeId, Option<std::sync::Arc<[_]>>)| match (program.nodes.get(*id).op, sources) {
            (Op::Input(input), Some(sources)) => expand(program, *id, input, sources, layout),
            (Op::Sort(shape), _) => {
                let stored = store.permutation(&program.stored_name(*id).ok_or_else(internal)?)?;
                let damaged = || Error::new(ErrorKind::Failed, "a stored permutation has the wrong size");
                (stored.rows() == shape.rows).then_some(Value::Permutation(stored)).ok_or_else(damaged)
            }
            _ => Ok(compute(program, *id, values, layout)),
        };
        let computed: Vec<Result<Value>> =
            if wave.len() > 1 { wave.par_iter().map(value).collect() } else { wave.iter().map(value).collect() };
        for ((id, _), value) in wave.iter().zip(computed) {
            self.values[id.index()] = value?;
        }
        for id in freed {
            self.values[id.index()] = Value::Absent;
        }
        Ok(taken)
    }
}

/// The tables from which a node is computed.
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
