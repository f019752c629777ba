//! A scheduled graph of gates, which each party runs.

use std::hash::{Hash, Hasher};

use orq_catalog::SqlError;
use orq_circuit::{Fingerprint, Input, NodeId, Nodes, Op, OwnerOrder, Permutation, Vector};
use orq_cost::Cost;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::batch::bits_sent;
use super::block_cost::{BlockCost, fit_to_memory};
use super::block_plan::{BlockPlan, Whole};
use super::instruction::{Batch, Ending, Instruction};
use super::liveness::Liveness;
use super::pipeline::{Graph, folds_rows, input_rows};
use super::spread::{WorkerNeeds, spread};
use super::stored_view::StoredView;
use super::timeline::{Schedule, simulate};
use crate::context::Context;

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub nodes: Nodes,
    pub instructions: Vec<Instruction>,
    pub batches: Vec<Batch>,
    pub outputs: Vec<NodeId>,
    pub views: Vec<StoredView>,
    pub ending: Ending,
    pub cost: Cost,
    pub memory: u64,
    /// The most that a party spills at once.
    pub disk: u64,
    /// A program that has this follows it in place of the instructions.
    pub blocks: Option<Box<BlockPlan>>,
    /// A program that is spread has an entry for each party with workers.
    pub(crate) workers: Vec<WorkerNeeds>,
    /// The predicted seconds up to the end of each instruction that is a `Run` or a `Finish`.
    pub milestones: Vec<f64>,
    liveness: Liveness,
}

/// Schedules the nodes that the outputs need. The sorts that are `worth_storing` are loaded if the parties have them,
/// and kept if not.
pub(crate) fn schedule(
    mut nodes: Nodes,
    mut outputs: Vec<NodeId>,
    ending: Ending,
    worth_storing: &[Permutation],
    views: Vec<StoredView>,
    context: &Context<'_>,
) -> Result<Program, SqlError> {
    let mut stored_names = FxHashMap::default();
    for &sort in worth_storing {
        let has_key = !nodes.get(sort.id()).args.is_empty();
        if has_key
            && !stored_names.contains_key(&sort.id())
            && let Some(name) = context.stored_name(&nodes, sort)
        {
            stored_names.insert(sort.id(), name);
        }
    }
    nodes.forget_hashes();
    let delivered = outputs.len();
    for view in views.iter().filter(|view| !view.is_stored) {
        outputs.extend(view.planes.iter().map(|plane| plane.id()));
    }
    let mut roots = outputs.clone();
    if ending == Ending::Store {
        outputs.clear();
        roots = stored_names.iter().filter(|(_, name)| !name.is_stored).map(|(&id, _)| id).collect();
    }
    let liveness = Liveness::new(&nodes, &roots, stored_names)?;
    let Schedule { instructions, batches, mut cost, mut memory, milestones } =
        simulate(&nodes, &liveness, &outputs, (ending != Ending::Store).then(|| &outputs[..delivered]), context);
    let graph = Graph { nodes: &nodes, liveness: &liveness, batches: &batches, model: context.model };
    let mut disk = 0;
    let mut blocks = None;
    let mut workers = Vec::new();
    let whole = Whole { graph, instructions: &instructions, outputs: &outputs };
    let in_blocks = match spread(whole, memory, context) {
        Some(spread) => {
            workers = spread.workers;
            Some((spread.plan, spread.cost))
        }
        None => fit_to_memory(whole, memory, context.memory),
    };
    if let Some((plan, needs)) = in_blocks {
        BlockCost { memory, disk, .. } = needs;
        let rounds = needs.rounds.max(cost.rounds());
        cost.clocks.fill(rounds);
        cost.work += needs.work;
        blocks = Some(Box::new(plan));
    }
    Ok(Program {
        nodes,
        instructions,
        batches,
        outputs,
        views,
        ending,
        cost,
        memory,
        disk,
        blocks,
        workers,
        milestones,
        liveness,
    })
}

impl Program {
    /// Whether its lanes run at the parties' sites, and not in the process that runs its ending.
    pub fn is_spread(&self) -> bool {
        self.blocks.as_ref().is_some_and(|plan| plan.workspace.is_spread)
    }

    /// The arguments that a node reads, which may be fewer than it has.
    pub fn args(&self, id: NodeId) -> &[NodeId] {
        self.liveness.args(&self.nodes, id)
    }

    /// The bits of the ring in which a number is computed, or from which it is converted to bits.
    pub fn width(&self, id: NodeId) -> u32 {
        self.liveness.width(id)
    }

    /// The rows that a node of a pipeline works through, which are those of its arguments.
    pub fn input_rows(&self, id: NodeId) -> usize {
        input_rows(&self.nodes, id)
    }

    /// Whether a node's value is a sum over all rows, of which each chunk gives a term.
    pub fn folds_rows(&self, id: NodeId) -> bool {
        folds_rows(self.nodes.get(id).op)
    }

    /// The name under which a sort is read from the store, or is to be kept.
    pub fn stored_name(&self, id: NodeId) -> Option<Fingerprint> {
        self.liveness.stored_names.get(&id).map(|stored| stored.name)
    }

    /// The nodes that are computed or read.
    pub fn live_nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.liveness.live_nodes(&self.nodes)
    }

    /// The vectors that it reads of the owners' tables.
    pub fn inputs(&self) -> impl Iterator<Item = Input> + '_ {
        self.live_nodes().filter_map(|id| if let Op::Input(input) = self.nodes.get(id).op { Some(input) } else { None })
    }

    /// The owners' orders that it applies.
    pub fn owner_orders(&self) -> impl Iterator<Item = OwnerOrder> + '_ {
        self.live_nodes().filter_map(|id| if let Op::Order(order) = self.nodes.get(id).op { Some(order) } else { None })
    }

    /// The sorts that come from the store.
    pub fn loaded(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.live_nodes().filter(|&id| self.liveness.is_loaded(id))
    }

    /// About the bits that an interactive node adds to its batch's messages.
    pub(crate) fn bits_sent(&self, id: NodeId) -> u64 {
        bits_sent(&self.nodes, &self.liveness, id)
    }

    pub(crate) fn digest(&self) -> [u8; 32] {
        let mut hasher = Blake3Hasher(blake3::Hasher::new());
        for id in self.live_nodes() {
            let node = self.nodes.get(id);
            (id, node.op, node.rows, self.args(id), self.width(id), self.stored_name(id)).hash(&mut hasher);
            match node.op {
                Op::Integer(at) | Op::Scale(at) | Op::AddConstant(at) => self.nodes.integer(at).hash(&mut hasher),
                Op::Public(at) => self.nodes.plane(at).hash(&mut hasher),
                _ => {}
            }
        }
        for batch in &self.batches {
            batch.nodes.hash(&mut hasher);
        }
        (&self.instructions, &self.outputs, &self.views, self.ending).hash(&mut hasher);
        if let Some(blocks) = &self.blocks {
            blocks.workspace.hash(&mut hasher);
        }
        *hasher.0.finalize().as_bytes()
    }
}

/// Lets anything that implements `Hash` feed a cryptographic digest.
struct Blake3Hasher(blake3::Hasher);

impl Hasher for Blake3Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finalize().as_bytes().iter().take(8).fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}
