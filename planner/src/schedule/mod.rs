//! From a graph of gates to the steps that a party takes, with their exact cost.
//!
//! Gates run on the main lane, a layer a round. Sorts, moves and conversions take several rounds, so they start on
//! lanes of their own as soon as they can, and the main lane goes on. Local nodes are computed as late as memory
//! gains by it, and every value is freed after its last reader.

mod batch;
mod demand;
mod lanes;
mod locals;
mod timeline;

use std::hash::{Hash, Hasher};
use std::ops::Range;

use orq_catalog::SqlError;
use orq_circuit::{Fingerprint, Input, NodeId, Nodes, Op, Permutation};
use orq_cost::Cost;
use rustc_hash::FxHashMap;

use crate::context::Context;
use demand::Demand;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    /// Computes a node that needs no message, or reads it from the store.
    Local(NodeId),
    /// Runs a batch on the main lane.
    Run(usize),
    /// Starts batches on lanes of their own.
    Start(Range<usize>),
    /// Waits for a started batch.
    Finish(usize),
    Free(NodeId),
}

/// Which call of the protocol a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BatchKind {
    Gates,
    Convert,
    ArithmeticToBits,
    /// Along one order by one route.
    ApplyPermutation,
    Sort,
    CoinToss,
}

/// Nodes that do not depend on each other and share their messages.
#[derive(Clone, Debug)]
pub struct Batch {
    pub kind: BatchKind,
    pub nodes: Vec<NodeId>,
    /// Its cost alone, with clocks that start at zero.
    pub cost: Cost,
}

/// What becomes of a program's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// They go to the analyst.
    Deliver,
    /// They are opened to the parties, as a constraint's verdict.
    Verdict,
    /// There are none: the program only builds permutations to keep.
    Store,
}

#[derive(Debug)]
pub struct Program {
    pub nodes: Nodes,
    pub instructions: Vec<Instruction>,
    pub batches: Vec<Batch>,
    pub outputs: Vec<NodeId>,
    pub ending: Ending,
    pub cost: Cost,
    pub memory: u64,
    /// The predicted seconds up to the end of each instruction that is a `Run` or a `Finish`.
    pub milestones: Vec<f64>,
    demand: Demand,
}

impl Program {
    /// The arguments that a node reads, which may be fewer than it has.
    pub fn args(&self, id: NodeId) -> &[NodeId] {
        self.demand.args(&self.nodes, id)
    }

    /// The bits of the ring in which a number is computed or decomposed.
    pub fn width(&self, id: NodeId) -> u32 {
        self.demand.width(id)
    }

    /// The name under which a sort is read from the store, or is to be kept.
    pub fn stored_name(&self, id: NodeId) -> Option<Fingerprint> {
        self.demand.names.get(&id).map(|(name, _)| *name)
    }

    /// The nodes that are computed or read.
    pub fn live_nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.nodes.ids().filter(|&id| self.demand.is_live(id))
    }

    /// The vectors that it reads of the owners' tables.
    pub fn inputs(&self) -> impl Iterator<Item = Input> + '_ {
        self.live_nodes().filter_map(|id| if let Op::Input(input) = self.nodes.get(id).op { Some(input) } else { None })
    }

    /// About the bits that an interactive node adds to its batch's messages.
    pub(crate) fn bits_sent(&self, id: NodeId) -> u64 {
        batch::bits_sent(&self.nodes, &self.demand, id)
    }

    /// The sorts that come from the store.
    pub fn loaded(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.live_nodes().filter(|&id| self.demand.is_loaded(id))
    }

    pub(crate) fn digest(&self) -> [u8; 32] {
        let mut hasher = Digest(blake3::Hasher::new());
        for id in self.live_nodes() {
            let node = self.nodes.get(id);
            (id, node.op, node.rows, self.args(id), self.width(id), self.stored_name(id)).hash(&mut hasher);
            match node.op {
                Op::Integer(at) | Op::Scale(at) | Op::AddConstant(at) => self.nodes.integer(at).hash(&mut hasher),
                Op::Public(at) => self.nodes.plane(at).hash(&mut hasher),
                _ => {}
            }
        }
        for batch in self.batches.iter() {
            batch.nodes.hash(&mut hasher);
        }
        (&self.instructions, &self.outputs, self.ending).hash(&mut hasher);
        *hasher.0.finalize().as_bytes()
    }
}

struct Digest(blake3::Hasher);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finalize().as_bytes().iter().take(8).fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

pub(crate) fn schedule(
    mut nodes: Nodes,
    mut outputs: Vec<NodeId>,
    ending: Ending,
    reusable: &[Permutation],
    context: &Context<'_>,
) -> Result<Program, SqlError> {
    let mut names = FxHashMap::default();
    for &order in reusable.iter().filter(|order| !nodes.get(order.id()).args.is_empty()) {
        if !names.contains_key(&order.id()) {
            names.extend(context.stored_name(&nodes, order).map(|name| (order.id(), name)));
        }
    }
    nodes.forget_hashes();
    let mut roots = outputs.clone();
    if ending == Ending::Store {
        outputs.clear();
        roots = names.iter().filter(|(_, (_, is_stored))| !is_stored).map(|(&id, _)| id).collect();
    }
    let demand = Demand::new(&nodes, &roots, names)?;
    let timeline::Outcome { instructions, batches, cost, memory, milestones } =
        timeline::lay_out(&nodes, &demand, &outputs, ending, context);
    Ok(Program { nodes, instructions, batches, outputs, ending, cost, memory, milestones, demand })
}
