//! Whether a program runs in blocks, and the memory, disk and rounds that it then takes. Its bytes stay about the same.

use orq_circuit::{Kind, NodeId, Op};
use orq_cost::{Keep, Operation, Route, SortAlgorithm, SortShape, Workspace, bits_for};
use rustc_hash::FxHashMap;

use super::block_plan::{BlockPlan, BlockWork, Whole};
use super::instruction::Instruction;
use super::memory::word_bytes;
use super::pipeline::{Graph, Pipeline};
use crate::context::PlanMemory;

/// With less memory than this, rounds would be all that a party does.
const LEAST_BYTES: u64 = 16_000_000;

/// Threads, buffers and the allocator's gaps take about this part of a party's limit.
pub(super) const OVERHEAD_PART: u64 = 10;

/// A party's nanoseconds for each byte that it seals, writes, reads and opens.
const SPILL_NS: f64 = 1.2;

/// A column that goes through a permutation is up to this many planes, or one vector of numbers.
const COLUMN_PLANES: usize = 64;

/// A pile takes this much memory wherever its rows are.
const PILE_BYTES: u64 = 200;

#[derive(Clone, Copy, Default)]
pub(super) struct BlockCost {
    pub memory: u64,
    pub disk: u64,
    pub rounds: u64,
    /// The nanoseconds that spilling adds.
    pub work: f64,
}

/// What one step takes beside the vectors that it reads and leaves.
#[derive(Default)]
struct StepCost {
    memory: u64,
    disk: u64,
    rounds: u64,
}

/// Plans the program in blocks, if on whole vectors it takes more memory than it has and in blocks it takes less.
pub(super) fn fit_to_memory(whole: Whole, whole_bytes: u64, limit: PlanMemory) -> Option<(BlockPlan, BlockCost)> {
    let model = whole.graph.model;
    if let Some(rows) = limit.block_rows {
        let plan = BlockPlan::new(whole, Workspace::of_small_blocks(rows, model));
        let cost = cost_of(whole, &plan);
        return Some((plan, cost));
    }
    let bytes = limit.bytes.max(LEAST_BYTES);
    if whole_bytes <= bytes {
        return None;
    }
    let plan = BlockPlan::new(whole, Workspace::within(bytes, model));
    let mut cost = cost_of(whole, &plan);
    cost.memory += bytes / OVERHEAD_PART;
    (cost.memory < whole_bytes).then_some((plan, cost))
}

pub(super) fn cost_of(whole: Whole, plan: &BlockPlan) -> BlockCost {
    let graph = whole.graph;
    let workspace = plan.workspace;
    let mut cost = BlockCost::default();
    let mut holdings = Holdings { graph, workspace, values: FxHashMap::default(), waiting: 0, whole: 0 };
    for step in &plan.steps {
        let own = match &step.work {
            BlockWork::Pipeline(pipeline) => pipeline_cost(graph, workspace, pipeline),
            BlockWork::Batch(batch) => batch_cost(graph, workspace, *batch),
            _ => StepCost::default(),
        };
        let before = holdings.waiting;
        for id in step.work.nodes(graph) {
            match &step.work {
                BlockWork::Pipeline(pipeline) if !pipeline.kept.contains(&id) => {}
                work => holdings.hold(id, matches!(work, BlockWork::View(_))),
            }
        }
        cost.memory = cost.memory.max(holdings.whole + own.memory.max(workspace.working_bytes));
        cost.disk = cost.disk.max(holdings.waiting + own.disk);
        cost.rounds += own.rounds;
        cost.work += (holdings.waiting - before + own.disk) as f64 * SPILL_NS;
        for &id in &step.frees {
            holdings.release(id);
        }
    }
    cost.memory = cost.memory.max(result_bytes(whole)) + workspace.waiting_bytes;
    cost.disk = cost.disk.saturating_sub(workspace.waiting_bytes / 2);
    cost
}

/// The result is read whole, and its share is as large as one component.
pub(super) fn result_bytes(whole: Whole) -> u64 {
    let result: u64 = whole.outputs.iter().map(|&id| whole.graph.bytes(id, usize::MAX)).sum();
    result + result / whole.graph.model.components() as u64
}

/// The values that a party has between steps.
struct Holdings<'a> {
    graph: Graph<'a>,
    workspace: Workspace,
    values: FxHashMap<NodeId, Held>,
    /// The bytes of the blocks that wait, in memory or on the disk.
    waiting: u64,
    /// The bytes of the permutations that are held whole.
    whole: u64,
}

struct Held {
    /// The plan has the value until it frees it, and so does each view of it.
    holders: usize,
    is_view: bool,
}

impl Holdings<'_> {
    fn hold(&mut self, id: NodeId, is_view: bool) {
        self.values.insert(id, Held { holders: 1, is_view });
        if !is_view {
            let (account, bytes) = self.account(id);
            *account += bytes;
            return;
        }
        for arg in self.graph.args(id) {
            if let Some(held) = self.values.get_mut(arg) {
                held.holders += 1;
            }
        }
    }

    fn release(&mut self, id: NodeId) {
        let Some(held) = self.values.get_mut(&id) else { return };
        held.holders -= 1;
        if held.holders > 0 {
            return;
        }
        if held.is_view {
            for &arg in self.graph.args(id) {
                self.release(arg);
            }
        } else {
            let (account, bytes) = self.account(id);
            *account -= bytes;
        }
        self.values.remove(&id);
    }

    /// Gives the sum that a value counts in, and its bytes there.
    fn account(&mut self, id: NodeId) -> (&mut u64, u64) {
        let node = self.graph.nodes.get(id);
        let bytes = self.graph.bytes(id, usize::MAX);
        match node.kind {
            // Under additive shares, a party has up to three factors or a switching network.
            Kind::Permutation if self.workspace.permutes_whole(node.rows) => (&mut self.whole, 3 * bytes),
            // A factor in blocks is kept with its inverse.
            Kind::Permutation => (&mut self.waiting, 2 * bytes),
            _ => (&mut self.waiting, bytes),
        }
    }
}

fn pipeline_cost(graph: Graph, workspace: Workspace, pipeline: &Pipeline) -> StepCost {
    let chunk_rows = workspace.even_chunk(pipeline.rows, pipeline.chunk_rows);
    let memory = pipeline.peak_bytes(graph) * workspace.lanes.min(pipeline.rows.div_ceil(chunk_rows)) as u64;
    let mut rounds = 0;
    for instruction in &pipeline.instructions {
        if let Instruction::Run(batch) = *instruction {
            let batch = &graph.batches[batch];
            // Where a plan is spread, a shorter vector is cut into as many chunks as the longest.
            let rows = graph.most_rows(&batch.nodes);
            let is_cut_alike = workspace.is_spread && rows > workspace.block_rows;
            let own_chunks = if is_cut_alike { pipeline.rows } else { rows }.div_ceil(chunk_rows).max(1);
            rounds += batch.cost.rounds() * own_chunks.div_ceil(workspace.lanes) as u64;
        }
    }
    StepCost { memory, disk: 0, rounds }
}

fn batch_cost(graph: Graph, workspace: Workspace, batch: usize) -> StepCost {
    let batch = &graph.batches[batch];
    let first = graph.nodes.get(batch.nodes[0]);
    match first.op {
        Op::Sort(shape) => {
            let passes = batch.cost.scratch.div_ceil(workspace.working_bytes.max(1)).max(1);
            let planes = shape.key_bits + bits_for(shape.rows) as usize;
            let moving = column_cost(graph, workspace, shape.rows, planes.min(COLUMN_PLANES) as u32);
            let disk = moving.disk + sort_bytes(shape) * graph.model.components() as u64;
            StepCost { memory: moving.memory, disk, rounds: batch.cost.rounds() * passes }
        }
        Op::ApplyPermutation(..) => {
            let numbers = Vec::from_iter(batch.nodes.iter().filter(|&&id| graph.nodes.get(id).kind == Kind::Numbers));
            let planes = batch.nodes.len() - numbers.len();
            let widths = numbers.iter().map(|&&id| graph.liveness.width(id));
            let widest = widths.fold(planes.min(COLUMN_PLANES) as u32, u32::max);
            let rows = graph.nodes.get(first.args[0]).rows;
            let columns = if rows <= workspace.block_rows { 1 } else { numbers.len() + planes.div_ceil(COLUMN_PLANES) };
            StepCost { rounds: batch.cost.rounds() * columns as u64, ..column_cost(graph, workspace, rows, widest) }
        }
        _ => StepCost { rounds: batch.cost.rounds(), ..StepCost::default() },
    }
}

/// What it takes to move one column of this width through a permutation.
fn column_cost(graph: Graph, workspace: Workspace, rows: usize, width: u32) -> StepCost {
    let model = graph.model;
    let bytes = (rows * word_bytes(width as usize) * model.components()) as u64;
    if !workspace.permutes_whole(rows) {
        // The column is kept before and after each step, and an outsider's component is in neither.
        let held = bytes - if model.components() > 1 { bytes / model.components() as u64 } else { 0 };
        let dealing = if workspace.is_spread { dealing_cost(workspace, rows, held) } else { StepCost::default() };
        return StepCost { disk: 2 * held + dealing.disk, ..dealing };
    }
    let route = Route::Forward;
    let moving = Operation::ApplyPermutation { rows, route, keep: Keep::all(rows), planes: 0, widths: vec![width] };
    StepCost { memory: 2 * bytes + model.price(&moving).scratch, ..StepCost::default() }
}

/// Workers deal each chunk of a column into a padded pile for each window, with each row's place. With little memory
/// for so many rows, the piles are many and mostly padding.
fn dealing_cost(workspace: Workspace, rows: usize, column_bytes: u64) -> StepCost {
    let record_bytes = column_bytes / rows as u64 + 4;
    let chunk_rows = workspace.dealt_rows(record_bytes as usize).min(rows.div_ceil(workspace.lanes));
    let piles = (rows.div_ceil(chunk_rows) as u64).pow(2);
    let pile_bytes = Workspace::pile_rows(chunk_rows, chunk_rows, rows) as u64 * record_bytes;
    StepCost { memory: piles * PILE_BYTES, disk: piles * pile_bytes, rounds: 0 }
}

/// The bytes of one component of all that a sort keeps at once, beside its key and its result.
fn sort_bytes(shape: SortShape) -> u64 {
    let planes = shape.key_bits + bits_for(shape.rows) as usize;
    let table = 8 * planes.div_ceil(64);
    let row_bytes = match shape.algorithm {
        SortAlgorithm::Quick { .. } => planes.div_ceil(8) + table + 4,
        SortAlgorithm::Digits { .. } => 8 * planes.div_ceil(16) + 4,
        SortAlgorithm::Sources | SortAlgorithm::Destinations => 8,
        SortAlgorithm::Radix { digit } => 2 * planes.div_ceil(8) + (4 << digit) + 8,
        SortAlgorithm::Network { .. } | SortAlgorithm::Merge { .. } => planes.div_ceil(8) + table + 8,
    };
    shape.rows as u64 * row_bytes as u64
}
