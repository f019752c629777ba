//! Takes one chunk of rows through a pipeline.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Mutex;

use orq_circuit::{NodeId, Op};
use orq_error::lock;
use orq_mpc::blocks::Space;
use orq_mpc::{Protocol, Result};
use orq_planner::{Instruction, Pipeline, Program};
use rustc_hash::FxHashMap;

use super::batch;
use super::local::compute;
use super::run::{Spent, timed};
use super::values::Value;
use super::vectors::{Blocks, Kept};

/// What all chunks of a pipeline add to, in any order.
#[derive(Default)]
pub struct Totals {
    /// The nodes that are sums over all rows.
    pub sums: BTreeMap<NodeId, Value>,
    pub batches: BTreeMap<usize, Spent>,
}

impl Totals {
    fn add_term(&mut self, id: NodeId, term: Value) {
        let sum = match (self.sums.get(&id), &term) {
            (None, _) => term,
            (Some(Value::Numbers(sum)), Value::Numbers(term)) => sum.add(term).into(),
            (Some(sum), _) => sum.bits().xor(term.bits()).into(),
        };
        self.sums.insert(id, sum);
    }

    fn add_spent(&mut self, batch: usize, more: Spent) {
        let spent = self.batches.entry(batch).or_default();
        spent.bytes_sent += more.bytes_sent;
        spent.seconds += more.seconds;
    }
}

/// A pipeline with all that its chunks have in common.
#[derive(Clone, Copy)]
pub struct PipelineRun<'a> {
    pub program: &'a Program,
    pub pipeline: &'a Pipeline,
    pub space: &'a Space<'a>,
    /// The values that earlier steps have left, by their nodes.
    pub earlier: &'a [Kept<'a>],
    pub totals: &'a Mutex<Totals>,
}

struct Chunk<'a> {
    run: PipelineRun<'a>,
    rows: Range<usize>,
    values: FxHashMap<NodeId, Value>,
    kept: Vec<(NodeId, Blocks)>,
}

impl PipelineRun<'_> {
    /// Computes these rows of each node that has any of them, and gives those of the nodes that are kept. The first
    /// chunk computes the nodes without rows too.
    pub fn run(self, protocol: &mut dyn Protocol, rows: Range<usize>) -> Result<Vec<(NodeId, Blocks)>> {
        let program = self.program;
        let has_rows = |id: &NodeId| rows.start == 0 || program.input_rows(*id) > rows.start;
        let mut chunk = Chunk { run: self, rows: rows.clone(), values: FxHashMap::default(), kept: Vec::new() };
        for instruction in &self.pipeline.instructions {
            match *instruction {
                Instruction::Local(id) if has_rows(&id) => {
                    chunk.read_args(id)?;
                    let value = compute(program, id, rows.clone(), |arg| &chunk.values[&arg], protocol.layout());
                    chunk.take(id, value)?;
                }
                Instruction::Run(batch) => {
                    let nodes = Vec::from_iter(program.batches[batch].nodes.iter().copied().filter(has_rows));
                    if !nodes.is_empty() {
                        chunk.run_batch(protocol, batch, &nodes)?;
                    }
                }
                Instruction::Free(id) => drop(chunk.values.remove(&id)),
                _ => {}
            }
        }
        Ok(chunk.kept)
    }
}

impl Chunk<'_> {
    /// Gives the arguments that a node reads row by row. A lookup reads all of its table.
    fn aligned_args(program: &Program, id: NodeId) -> &[NodeId] {
        &program.args(id)[usize::from(program.nodes.get(id).op == Op::Lookup)..]
    }

    /// Reads the chunk's rows of those arguments that it does not hold yet.
    fn read_args(&mut self, id: NodeId) -> Result<()> {
        let PipelineRun { program, earlier, .. } = self.run;
        let rows = self.rows.start..self.rows.end.min(program.input_rows(id));
        for &arg in Chunk::aligned_args(program, id) {
            if let Entry::Vacant(place) = self.values.entry(arg) {
                place.insert(earlier[arg.index()].read(rows.clone())?);
            }
        }
        Ok(())
    }

    fn run_batch(&mut self, protocol: &mut dyn Protocol, batch: usize, nodes: &[NodeId]) -> Result<()> {
        let PipelineRun { program, earlier, .. } = self.run;
        let mut args = Vec::new();
        for &id in nodes {
            self.read_args(id)?;
            if program.nodes.get(id).op == Op::Lookup {
                let table = program.args(id)[0];
                args.push(earlier[table.index()].read(0..program.nodes.get(table).rows)?);
            }
            args.extend(Chunk::aligned_args(program, id).iter().map(|arg| self.values[arg].clone()));
        }
        let kind = program.batches[batch].kind;
        let (values, spent) = timed(protocol, |protocol| batch::run(protocol, program, kind, nodes, &args))?;
        lock(self.run.totals).add_spent(batch, spent);
        for (&id, value) in nodes.iter().zip(values) {
            self.take(id, value)?;
        }
        Ok(())
    }

    fn take(&mut self, id: NodeId, value: Value) -> Result<()> {
        let PipelineRun { program, pipeline, space, .. } = self.run;
        if program.folds_rows(id) {
            lock(self.run.totals).add_term(id, value);
            return Ok(());
        }
        if pipeline.kept.contains(&id) {
            self.kept.push((id, Blocks::new(space, value.clone())?));
        }
        self.values.insert(id, value);
        Ok(())
    }
}
