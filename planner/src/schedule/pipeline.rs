//! A run of gates and local steps that takes each chunk of rows from its start to its end.

use orq_circuit::{NodeId, Nodes, Op};
use orq_cost::{CostModel, Workspace};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::instruction::{Batch, Instruction};
use super::liveness::Liveness;
use super::memory::value_bytes;

/// Each of its nodes has rows that follow from the same rows of its arguments, or is a sum of such rows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pipeline {
    /// These are `Local`, `Run` and `Free`. An argument from an earlier step is read when it is first needed.
    pub instructions: Vec<Instruction>,
    /// Later steps read these nodes. Of the others no more than a chunk is ever held.
    pub kept: FxHashSet<NodeId>,
    /// The most rows that any of its nodes works through.
    pub rows: usize,
    pub chunk_rows: usize,
}

/// The nodes and the batches of a program, with what sizes them.
#[derive(Clone, Copy)]
pub(super) struct Graph<'a> {
    pub nodes: &'a Nodes,
    pub liveness: &'a Liveness,
    pub batches: &'a [Batch],
    pub model: &'a dyn CostModel,
}

pub(super) fn folds_rows(op: Op) -> bool {
    matches!(op, Op::Total | Op::Dot | Op::SelectTotal | Op::Count | Op::Tabulate)
}

pub(super) fn input_rows(nodes: &Nodes, id: NodeId) -> usize {
    let node = nodes.get(id);
    if folds_rows(node.op) { nodes.get(node.args[0]).rows } else { node.rows }
}

impl<'a> Graph<'a> {
    pub fn args(self, id: NodeId) -> &'a [NodeId] {
        self.liveness.args(self.nodes, id)
    }

    /// The nodes that an instruction of a pipeline computes.
    pub fn computed(self, instruction: &'a Instruction) -> &'a [NodeId] {
        match instruction {
            Instruction::Local(id) => std::slice::from_ref(id),
            Instruction::Run(batch) => &self.batches[*batch].nodes,
            _ => &[],
        }
    }

    /// The bytes that a party holds of up to so many rows of a node's value.
    pub fn bytes(self, id: NodeId, most_rows: usize) -> u64 {
        let node = self.nodes.get(id);
        value_bytes(self.model, node, self.liveness.width(id), node.rows.min(most_rows))
    }

    /// The most rows that any of these nodes works through.
    pub fn most_rows(self, nodes: &[NodeId]) -> usize {
        nodes.iter().map(|&id| input_rows(self.nodes, id)).max().unwrap_or(0)
    }
}

impl Pipeline {
    /// Frees each value after its last reader, and takes the largest chunk that a lane has room for.
    pub(super) fn finish(&mut self, graph: Graph, workspace: Workspace) {
        let mut read_later = FxHashSet::default();
        let mut backwards = Vec::new();
        for instruction in self.instructions.iter().rev() {
            let nodes = graph.computed(instruction);
            self.rows = self.rows.max(graph.most_rows(nodes));
            for &id in nodes.iter().chain(nodes.iter().flat_map(|&id| graph.args(id))) {
                if read_later.insert(id) {
                    backwards.push(Instruction::Free(id));
                }
            }
            backwards.push(instruction.clone());
        }
        backwards.reverse();
        self.instructions = backwards;

        let least = workspace.round_chunk(0);
        self.chunk_rows = self.rows.max(1).next_multiple_of(workspace.block_rows);
        while self.chunk_rows > least {
            let fraction = workspace.lane_bytes() as f64 / self.peak_bytes(graph) as f64;
            if fraction >= 1.0 {
                break;
            }
            self.chunk_rows = workspace.round_chunk((self.chunk_rows as f64 * fraction.min(0.9)) as usize);
        }
    }

    /// The most bytes that a lane holds for one chunk.
    pub(super) fn peak_bytes(&self, graph: Graph) -> u64 {
        let mut held = FxHashSet::default();
        let mut bytes = 0;
        let mut peak = 0;
        for instruction in &self.instructions {
            let nodes = graph.computed(instruction);
            // A value is copied as it is read, narrowed or cut into blocks.
            let mut copy = 0;
            for &id in nodes.iter().chain(nodes.iter().flat_map(|&id| graph.args(id))) {
                let size = graph.bytes(id, self.chunk_rows);
                copy = copy.max(size);
                if held.insert(id) {
                    bytes += size;
                }
            }
            let mut scratch = 0;
            match *instruction {
                Instruction::Run(batch) => {
                    let part = (self.chunk_rows as f64 / graph.most_rows(nodes) as f64).min(1.0);
                    scratch = (graph.batches[batch].cost.scratch as f64 * part) as u64;
                }
                Instruction::Free(id) => bytes -= graph.bytes(id, self.chunk_rows),
                _ => {}
            }
            peak = peak.max(bytes + scratch + copy);
        }
        peak
    }
}
