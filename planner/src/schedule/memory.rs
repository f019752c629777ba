//! The values that a party holds: when local nodes are computed, and when each value is freed.

use orq_circuit::{Kind, Node, NodeId, Nodes, Op};
use orq_cost::{CostModel, INPUT_RING_BITS};
use rustc_hash::FxHashSet;

use super::instruction::Instruction;
use super::liveness::Liveness;

/// A party's nanoseconds for each local node, and for each byte that it writes or draws from a seed.
const NODE_NS: f64 = 80.0;
const WRITE_NS: f64 = 0.15;
const INPUT_NS: f64 = 0.4;

/// Threads, network buffers and the allocator's partly used pages add about this much to all but the smallest plans.
const MAX_OVERHEAD: u64 = 45_000_000;
/// The gaps between large blocks add one part in this many. Both are fitted to measured processes.
const GAPS: u64 = 8;

/// Simulates a party's memory, and writes the instructions that compute local nodes and free values.
pub(super) struct PartyMemory<'a> {
    nodes: &'a Nodes,
    liveness: &'a Liveness,
    model: &'a dyn CostModel,
    held: Vec<bool>,
    reads_left: Vec<u32>,
    pub bytes: u64,
    pub peak: u64,
    /// The local work so far, in nanoseconds.
    pub work: f64,
    pub instructions: Vec<Instruction>,
}

impl<'a> PartyMemory<'a> {
    pub fn new(nodes: &'a Nodes, liveness: &'a Liveness, model: &'a dyn CostModel, reads: Vec<u32>) -> Self {
        let held = vec![false; nodes.count()];
        let instructions = Vec::new();
        PartyMemory { nodes, liveness, model, held, reads_left: reads, bytes: 0, peak: 0, work: 0.0, instructions }
    }

    /// The bytes that a party holds of a node's value.
    pub fn size(&self, id: NodeId) -> u64 {
        let node = self.nodes.get(id);
        value_bytes(self.model, node, self.liveness.width(id), node.rows)
    }

    /// The most that a party's process grows by. It may hold all the stored planes that it reads.
    pub fn resident(&self) -> u64 {
        let live = self.liveness.live_nodes(self.nodes).map(|id| self.nodes.get(id));
        let planes = live.filter(|node| matches!((node.op, node.kind), (Op::Input(_), Kind::Bits)));
        let stored: u64 = planes.map(|node| node.rows.div_ceil(8) as u64).sum();
        self.peak + self.peak / GAPS + (6 * self.peak).min(MAX_OVERHEAD) + stored
    }

    /// The bytes of the copies in narrower words that these nodes need of their operands.
    pub fn narrowed_copies(&self, nodes: &[NodeId]) -> u64 {
        let word = |id: NodeId| word_bytes(self.liveness.width(id) as usize);
        let mut copies = FxHashSet::default();
        let mut bytes = 0;
        for &id in nodes {
            for &arg in self.liveness.args(self.nodes, id) {
                let operand = self.nodes.get(arg);
                if operand.kind == Kind::Numbers && word(id) < word(arg) && copies.insert((arg, word(id))) {
                    bytes += (operand.rows * word(id) * self.model.components()) as u64;
                }
            }
        }
        bytes
    }

    /// Computes a node whose interactive ancestors are all done, with the local nodes that it needs.
    pub fn require(&mut self, id: NodeId) {
        let mut stack = vec![(id, 0)];
        while let Some((id, next)) = stack.pop() {
            if self.held[id.index()] {
                continue;
            }
            let args = self.liveness.args(self.nodes, id);
            match args[next..].iter().position(|arg| !self.held[arg.index()]) {
                Some(at) => stack.extend([(id, next + at + 1), (args[next + at], 0)]),
                None => self.compute(id),
            }
        }
    }

    /// Computes a local node ahead of need if that frees memory, or may soon.
    pub fn consider(&mut self, id: NodeId) {
        let args = self.liveness.args(self.nodes, id);
        if args.is_empty() || !args.iter().all(|arg| self.held[arg.index()]) {
            return;
        }
        let frees = |&arg: &NodeId| if self.reads_left[arg.index()] == 1 { self.size(arg) } else { self.size(arg) / 8 };
        if matches!(self.nodes.get(id).op, Op::Pick { .. }) || self.size(id) <= args.iter().map(frees).sum() {
            self.compute(id);
        }
    }

    fn compute(&mut self, id: NodeId) {
        self.instructions.push(Instruction::Local(id));
        let node = self.nodes.get(id);
        let size = self.size(id);
        if let Op::Pick { .. } = node.op {
            // It shares the planes that it picks from, which are about to be freed.
            self.held[id.index()] = true;
            self.bytes += size;
        } else {
            let is_input = matches!(node.op, Op::Input(_));
            self.work += NODE_NS + size as f64 * if is_input { INPUT_NS } else { WRITE_NS };
            let beside = match node.kind {
                // The stored form is held until it has been expanded.
                Kind::Numbers if is_input => node.rows as u64 * u64::from(INPUT_RING_BITS / 8),
                Kind::Numbers => self.narrowed_copies(&[id]),
                _ => 0,
            };
            self.hold(id, beside);
        }
        self.release_args(id);
    }

    /// Records a node's value, made while `beside` more bytes were in use.
    pub fn hold(&mut self, id: NodeId, beside: u64) {
        self.held[id.index()] = true;
        self.bytes += self.size(id);
        self.peak = self.peak.max(self.bytes + beside);
    }

    /// Frees the arguments whose last reader this node is.
    pub fn release_args(&mut self, id: NodeId) {
        for &arg in self.liveness.args(self.nodes, id) {
            self.reads_left[arg.index()] -= 1;
            if self.reads_left[arg.index()] == 0 {
                self.instructions.push(Instruction::Free(arg));
                self.bytes -= self.size(arg);
            }
        }
    }
}

/// The bytes that a party holds of so many rows of a node's value.
pub(super) fn value_bytes(model: &dyn CostModel, node: Node, width: u32, rows: usize) -> u64 {
    let width = width as usize;
    let plane = rows.div_ceil(64) * 8;
    let component = match (node.kind, node.op) {
        (Kind::Planes, Op::Digest { bits }) => plane * bits as usize,
        (Kind::Planes, _) => plane * width * model.summands(),
        (Kind::Numbers, _) => rows * word_bytes(width),
        (Kind::Permutation, _) => rows * 4,
        (Kind::Bits | Kind::Seed, _) => plane,
    };
    (component * model.components()) as u64
}

/// The size of the machine word that holds a number of `width` bits.
pub(super) fn word_bytes(width: usize) -> usize {
    width.next_power_of_two().max(32) / 8
}
