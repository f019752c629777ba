//! Follows a program's instructions, on vectors that are whole and in memory.

use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};

use orq_circuit::{NodeId, Op};
use orq_error::{Error, Result};
use orq_mpc::Protocol;
use orq_mpc::blocks::Space;
use orq_planner::{Instruction, Program};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::batch;
use super::inputs::{OpenPieces, Source, expand};
use super::local::compute;
use super::run::{Run, Spent, internal, timed, watched};
use super::values::Value;
use super::views::read_plane;

/// Local nodes that do not read each other run on rayon when they have this many rows, up to this many at once.
const PARALLEL_ROWS: usize = 1 << 19;
const MAX_WAVE: usize = 16;

/// A batch's values, and what it took.
type Done = (Vec<Value>, Spent);

type Lane<'scope> = ScopedJoinHandle<'scope, Result<(Done, Box<dyn Protocol>)>>;

struct Party<'run, 'scope, 'env> {
    run: &'run mut Run<'env>,
    pieces: OpenPieces<'env>,
    values: Vec<Value>,
    started: FxHashMap<usize, Lane<'scope>>,
}

/// Gives the program's outputs.
pub(super) fn follow<'scope, 'env: 'scope>(
    run: &mut Run<'env>,
    protocol: &mut dyn Protocol,
    scope: &'scope Scope<'scope, '_>,
) -> Result<Vec<Value>> {
    let program = run.program;
    let watcher = run.watcher;
    let mut party = Party {
        pieces: OpenPieces::new(program, run.store),
        run,
        values: vec![Value::Absent; program.nodes.count()],
        started: FxHashMap::default(),
    };
    let mut rest = &program.instructions[..];
    while let Some(instruction) = rest.first() {
        let mut taken = 1;
        match *instruction {
            Instruction::Local(_) => taken = party.locals(rest)?,
            Instruction::Free(id) => party.values[id.index()] = Value::Absent,
            Instruction::Run(index) => {
                party.complete(index, run_batch(protocol, program, index, &party.args(index))?)?
            }
            Instruction::Start(ref batches) => {
                for (index, mut fork) in batches.clone().zip(protocol.fork(batches.len())) {
                    let args = party.args(index);
                    let lane = move || watched(watcher, || Ok((run_batch(&mut *fork, program, index, &args)?, fork)));
                    let started = thread::Builder::new().spawn_scoped(scope, lane);
                    let started = started.map_err(|why| Error::failed(format!("cannot start a thread: {why}")))?;
                    party.started.insert(index, started);
                }
            }
            Instruction::Finish(index) => {
                let lane = party.started.remove(&index).ok_or_else(internal)?;
                let (done, fork) = lane.join().map_err(|_| internal())??;
                protocol.join(vec![fork]);
                party.complete(index, done)?;
            }
        }
        rest = &rest[taken..];
    }
    Ok(program.outputs.iter().map(|id| party.values[id.index()].clone()).collect())
}

fn run_batch(protocol: &mut dyn Protocol, program: &Program, index: usize, args: &[Value]) -> Result<Done> {
    let batch = &program.batches[index];
    Ok(timed(protocol, |protocol| batch::run(protocol, program, batch.kind, &batch.nodes, args))?)
}

impl Party<'_, '_, '_> {
    fn args(&self, batch: usize) -> Vec<Value> {
        let program = self.run.program;
        let args = program.batches[batch].nodes.iter().flat_map(|&id| program.args(id));
        args.map(|arg| self.values[arg.index()].clone()).collect()
    }

    fn complete(&mut self, batch: usize, done: Done) -> Result {
        let (values, spent) = done;
        for (&id, value) in self.run.program.batches[batch].nodes.iter().zip(values) {
            if let Value::Permutation(permutation) = &value {
                self.run.offer(id, permutation)?;
            }
            self.values[id.index()] = value;
        }
        self.run.complete(batch, spent);
        Ok(())
    }

    /// Follows the first instruction, and with it those large local ones after it that are independent. Gives their count.
    fn locals(&mut self, instructions: &[Instruction]) -> Result<usize> {
        let program = self.run.program;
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
            let sources = if let Op::Input(input) = node.op { Some(self.pieces.sources(input)?) } else { None };
            wave.push(LocalNode { id, sources });
        }
        let run = &*self.run;
        let values = &self.values;
        let value = |node: &LocalNode| node.value(run, values);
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
    fn value(&self, run: &Run, values: &[Value]) -> Result<Value> {
        let Run { program, layout, .. } = *run;
        let node = program.nodes.get(self.id);
        match (node.op, &self.sources) {
            (_, Some(sources)) => expand(program, self.id, sources, layout),
            (Op::Sort(_) | Op::Order(_), _) => Ok(Value::Permutation(run.load(self.id, &Space::UNLIMITED)?)),
            (Op::StoredPlane { view, plane }, _) => {
                Ok(read_plane(program, run.store, layout, view, plane, 0..node.rows)?.into())
            }
            _ => Ok(compute(program, self.id, 0..node.rows, |arg| &values[arg.index()], layout)),
        }
    }
}
