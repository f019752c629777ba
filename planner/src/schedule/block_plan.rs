//! The steps by which a party runs a program whose vectors do not fit its memory.
//!
//! Gates and local nodes are gathered into a pipeline for as long as possible. A step that needs whole vectors goes
//! before the pipeline that is being gathered, unless it reads one of that pipeline's nodes, which ends it.

use orq_circuit::{NodeId, Op};
use orq_cost::Workspace;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::instruction::{BatchKind, Instruction};
use super::pipeline::{Graph, Pipeline, folds_rows};

/// Reading a view reads those below it, so a longer chain is copied.
const MAX_VIEW_DEPTH: u32 = 8;

/// A view keeps its arguments, so one that has less than this part of their rows is copied.
const MIN_VIEW_PART: usize = 4;

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockPlan {
    pub workspace: Workspace,
    pub steps: Vec<BlockStep>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BlockStep {
    pub work: BlockWork,
    /// No later step reads these nodes.
    pub frees: Vec<NodeId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum BlockWork {
    /// The node is an input, public, or a public rearrangement of others. Its rows are made whenever they are read.
    View(NodeId),
    /// The node is such a rearrangement too, but is made once and kept.
    Copy(NodeId),
    RunningSum(NodeId),
    /// The node is an owner's order, or a sort whose permutation is stored.
    Load(NodeId),
    /// The batch is a permutation, a sort or a seed.
    Batch(usize),
    Pipeline(Pipeline),
}

/// A program as it would run on whole vectors.
#[derive(Clone, Copy)]
pub(super) struct Whole<'a> {
    pub graph: Graph<'a>,
    pub instructions: &'a [Instruction],
    pub outputs: &'a [NodeId],
}

impl BlockWork {
    /// The nodes that the step computes.
    pub(super) fn nodes<'a>(&'a self, graph: Graph<'a>) -> Vec<NodeId> {
        match self {
            BlockWork::View(id) | BlockWork::Copy(id) | BlockWork::RunningSum(id) | BlockWork::Load(id) => vec![*id],
            BlockWork::Batch(batch) => graph.batches[*batch].nodes.clone(),
            BlockWork::Pipeline(pipeline) => {
                pipeline.instructions.iter().flat_map(|instruction| graph.computed(instruction)).copied().collect()
            }
        }
    }
}

struct Gatherer<'a> {
    graph: Graph<'a>,
    workspace: Workspace,
    works: Vec<BlockWork>,
    pipeline: Pipeline,
    /// The nodes of that pipeline.
    unfinished: FxHashSet<NodeId>,
    /// The nodes that pick a plane of each node that has several. They follow it at once, so that it is never kept.
    picks: FxHashMap<NodeId, Vec<NodeId>>,
    view_depths: FxHashMap<NodeId, u32>,
}

impl BlockPlan {
    pub(super) fn new(whole: Whole, workspace: Workspace) -> BlockPlan {
        let graph = whole.graph;
        let mut gatherer = Gatherer {
            graph,
            workspace,
            works: Vec::new(),
            pipeline: Pipeline::default(),
            unfinished: FxHashSet::default(),
            picks: FxHashMap::default(),
            view_depths: FxHashMap::default(),
        };
        for id in graph.liveness.live_nodes(graph.nodes) {
            if let Op::Pick { .. } = graph.nodes.get(id).op {
                gatherer.picks.entry(graph.args(id)[0]).or_default().push(id);
            }
        }
        for instruction in whole.instructions {
            match *instruction {
                Instruction::Local(id) => gatherer.add_local(id),
                Instruction::Run(batch) | Instruction::Finish(batch) => gatherer.add_batch(batch),
                Instruction::Start(_) | Instruction::Free(_) => {}
            }
        }
        gatherer.end_pipeline();
        BlockPlan { workspace, steps: with_frees(whole, gatherer.works) }
    }
}

impl Gatherer<'_> {
    fn add_local(&mut self, id: NodeId) {
        match self.graph.nodes.get(id).op {
            Op::Pick { .. } => {}
            Op::Sort(_) | Op::Order(_) => self.add_step(BlockWork::Load(id)),
            Op::RunningSum => self.add_step(BlockWork::RunningSum(id)),
            Op::Take(_) | Op::Concat | Op::Interleave => self.add_rearrangement(id),
            Op::Random(_) => self.add_step(BlockWork::View(id)),
            _ if self.graph.args(id).is_empty() => self.add_step(BlockWork::View(id)),
            _ => self.add_to_pipeline(Instruction::Local(id)),
        }
    }

    fn add_batch(&mut self, batch: usize) {
        match self.graph.batches[batch].kind {
            BatchKind::Gates | BatchKind::Convert | BatchKind::ArithmeticToBits => {
                self.add_to_pipeline(Instruction::Run(batch));
            }
            _ => self.add_step(BlockWork::Batch(batch)),
        }
    }

    fn add_rearrangement(&mut self, id: NodeId) {
        let graph = self.graph;
        let rows = graph.nodes.get(id).rows;
        let depth = 1 + graph.args(id).iter().filter_map(|arg| self.view_depths.get(arg)).max().unwrap_or(&0);
        let is_small_part = MIN_VIEW_PART * rows < graph.nodes.get(graph.args(id)[0]).rows;
        if rows <= self.workspace.block_rows || depth > MAX_VIEW_DEPTH || is_small_part {
            self.add_step(BlockWork::Copy(id));
        } else {
            self.view_depths.insert(id, depth);
            self.add_step(BlockWork::View(id));
        }
    }

    fn add_step(&mut self, work: BlockWork) {
        let graph = self.graph;
        if work.nodes(graph).iter().flat_map(|&id| graph.args(id)).any(|arg| self.unfinished.contains(arg)) {
            self.end_pipeline();
        }
        self.works.push(work);
    }

    fn add_to_pipeline(&mut self, instruction: Instruction) {
        let graph = self.graph;
        let nodes = graph.computed(&instruction).to_vec();
        if nodes.iter().any(|&id| self.needs_end_of_pipeline(id)) {
            self.end_pipeline();
        }
        self.pipeline.instructions.push(instruction);
        for id in nodes {
            self.unfinished.insert(id);
            for pick in self.picks.remove(&id).unwrap_or_default() {
                self.unfinished.insert(pick);
                self.pipeline.instructions.push(Instruction::Local(pick));
            }
        }
    }

    /// Whether the node reads what is not known until the pipeline has seen all rows: a sum, or a lookup's table.
    fn needs_end_of_pipeline(&self, id: NodeId) -> bool {
        let graph = self.graph;
        let args = graph.args(id);
        let is_unfinished_sum = |arg: &NodeId| self.unfinished.contains(arg) && folds_rows(graph.nodes.get(*arg).op);
        args.iter().any(is_unfinished_sum) || graph.nodes.get(id).op == Op::Lookup && self.unfinished.contains(&args[0])
    }

    fn end_pipeline(&mut self) {
        let mut pipeline = std::mem::take(&mut self.pipeline);
        if !pipeline.instructions.is_empty() {
            pipeline.finish(self.graph, self.workspace);
            self.works.push(BlockWork::Pipeline(pipeline));
        }
        self.unfinished = FxHashSet::default();
    }
}

/// Finds which nodes each pipeline must keep, and after which step each kept node is let go.
fn with_frees(whole: Whole, works: Vec<BlockWork>) -> Vec<BlockStep> {
    let graph = whole.graph;
    let mut is_read_later = vec![false; graph.nodes.count()];
    for output in whole.outputs {
        is_read_later[output.index()] = true;
    }
    let mut steps = Vec::with_capacity(works.len());
    for mut work in works.into_iter().rev() {
        let nodes = work.nodes(graph);
        let mut frees = Vec::new();
        if let BlockWork::Pipeline(pipeline) = &mut work {
            pipeline.kept = nodes.iter().copied().filter(|id| is_read_later[id.index()]).collect();
        } else {
            frees.extend(nodes.iter().filter(|id| !is_read_later[id.index()]));
        }
        for id in &nodes {
            is_read_later[id.index()] = true;
        }
        for &arg in nodes.iter().flat_map(|&id| graph.args(id)) {
            if !std::mem::replace(&mut is_read_later[arg.index()], true) {
                frees.push(arg);
            }
        }
        steps.push(BlockStep { work, frees });
    }
    steps.reverse();
    steps
}
