//! Takes one chunk of rows through a pipeline.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Mutex;

use orq_circuit::{NodeId, Op};
use orq_error::lock;
use orq_mpc::blocks::{NoticeReader, NoticeWriter, Portable, Space};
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
    /// The nodes that are sums over all rows go by their indexes.
    pub sums: BTreeMap<usize, Value>,
    pub batches: BTreeMap<usize, Spent>,
}

impl Totals {
    /// Adds what another worker's chunks came to.
    pub fn add(&mut self, other: Totals) {
        for (node, term) in other.sums {
            self.add_term(node, term);
        }
        for (batch, spent) in other.batches {
            self.add_spent(batch, spent);
        }
    }

    fn add_term(&mut self, node: usize, term: Value) {
        let sum = match (self.sums.get(&node), &term) {
            (None, _) => term,
            (Some(Value::Numbers(sum)), Value::Numbers(term)) => sum.add(term).into(),
            (Some(sum), _) => sum.bits().xor(term.bits()).into(),
        };
        self.sums.insert(node, sum);
    }

    fn add_spent(&mut self, batch: usize, more: Spent) {
        let spent = self.batches.entry(batch).or_default();
        spent.bytes_sent += more.bytes_sent;
        spent.seconds += more.seconds;
    }
}

impl Portable for Totals {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(Vec::from_iter(self.sums));
        let batches =
            self.batches.into_iter().map(|(batch, spent)| (batch, (spent.bytes_sent, spent.seconds.to_bits())));
        notice.put(Vec::from_iter(batches));
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Totals> {
        let mut totals = Totals { sums: notice.take::<Vec<_>>()?.into_iter().collect(), batches: BTreeMap::new() };
        for (batch, (bytes_sent, seconds)) in notice.take::<Vec<(usize, (u64, u64))>>()? {
            totals.add_spent(batch, Spent { bytes_sent, seconds: f64::from_bits(seconds) });
        }
        Ok(totals)
    }
}

/// A pipeline with all that its chunks have in common.
#[derive(Clone, Copy)]
pub struct PipelineRun<'a> {
    pub program: &'a Program,
    pub pipeline: &'a Pipeline,
    pub space: &'a Space<'a>,
    /// These are the chunks of its longest nodes.
    pub chunks: &'a [Range<usize>],
    /// The values that earlier steps have left, by their nodes.
    pub earlier: &'a [Kept<'a>],
    pub totals: &'a Mutex<Totals>,
}

struct Chunk<'a> {
    run: PipelineRun<'a>,
    place: usize,
    values: FxHashMap<NodeId, Value>,
    kept: Vec<(usize, Blocks)>,
}

impl PipelineRun<'_> {
    /// Computes one chunk of each node that has rows in it, and gives those of the nodes that are kept, by their
    /// indexes. The first chunk computes the nodes without rows too.
    pub fn run(self, protocol: &mut dyn Protocol, place: usize) -> Result<Vec<(usize, Blocks)>> {
        let program = self.program;
        let has_rows = |id: &NodeId| place == 0 || !self.rows_of(*id, place).is_empty();
        let mut chunk = Chunk { run: self, place, values: FxHashMap::default(), kept: Vec::new() };
        for instruction in &self.pipeline.instructions {
            match *instruction {
                Instruction::Local(id) if has_rows(&id) => {
                    chunk.read_args(id)?;
                    let rows = self.rows_of(id, place);
                    let value = compute(program, id, rows, |arg| &chunk.values[&arg], protocol.layout());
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

    /// Gives the rows that a node works through in one chunk. Where a plan is spread, a short node is cut into as many
    /// as a long one, or the first workers would have all of it.
    fn rows_of(self, id: NodeId, place: usize) -> Range<usize> {
        let workspace = self.space.workspace;
        let rows = self.program.input_rows(id);
        if workspace.is_spread {
            return workspace.even_part(rows, self.pipeline.chunk_rows, place, self.chunks.len());
        }
        self.chunks[place].start..self.chunks[place].end.min(rows)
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
        let rows = self.run.rows_of(id, self.place);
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
            lock(self.run.totals).add_term(id.index(), value);
            return Ok(());
        }
        if pipeline.kept.contains(&id) {
            self.kept.push((id.index(), Blocks::new(space, value.clone())?));
        }
        self.values.insert(id, value);
        Ok(())
    }
}
