//! Whether a program is spread over the parties' workers, and what each of those then needs.

use orq_cost::Workspace;
use serde::{Deserialize, Serialize};

use super::block_cost::{BlockCost, OVERHEAD_PART, cost_of, result_bytes};
use super::block_plan::{BlockPlan, Whole};
use crate::context::{Context, PartyMemory};

/// A program with no vector of so many rows is done before workers would have met.
const MIN_SPREAD_ROWS: usize = 1 << 17;

/// With less memory for a lane, as beside a party that has next to none, the driver does better alone.
const LEAST_LANE_BYTES: u64 = 2_000_000;

/// What each worker of one party needs for a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerNeeds {
    pub party: String,
    pub workers: usize,
    pub memory: u64,
    pub disk: u64,
}

pub(super) struct Spread {
    pub plan: BlockPlan,
    /// The memory is that part of the least limit which the plan takes of its tightest, so that plans queue alike.
    pub cost: BlockCost,
    pub workers: Vec<WorkerNeeds>,
}

/// Plans the program for workers, if some party has them and the program is large enough.
pub(super) fn spread(whole: Whole, whole_bytes: u64, context: &Context<'_>) -> Option<Spread> {
    let Context { parties, memory, .. } = *context;
    let graph = whole.graph;
    let most_workers = parties.iter().map(|party| party.workers).max().filter(|&workers| workers > 0)?;
    let rows = graph.liveness.live_nodes(graph.nodes).map(|id| graph.nodes.get(id).rows).max()?;
    if rows < MIN_SPREAD_ROWS && whole_bytes <= memory.bytes && memory.block_rows.is_none() {
        return None;
    }
    let lanes = Workspace::spread_lanes(party_limit(parties, most_workers), most_workers, rows);
    let limit = party_limit(parties, lanes);
    let mut workspace = Workspace::spread(limit, lanes, whole_bytes);
    if workspace.lane_bytes() < LEAST_LANE_BYTES {
        return None;
    }
    if let Some(block_rows) = memory.block_rows {
        workspace = Workspace { lanes, is_spread: true, ..Workspace::of_small_blocks(block_rows, graph.model) };
    }
    // The blocks that wait get no more than they can use, which leaves room for other plans.
    let mut plan = BlockPlan::new(whole, Workspace { waiting_bytes: 0, ..workspace });
    plan.workspace.waiting_bytes = workspace.waiting_bytes.min(2 * cost_of(whole, &plan).disk);
    let mut cost = cost_of(whole, &plan);
    cost.memory += cost.memory / OVERHEAD_PART;

    let mut workers = Vec::new();
    for party in parties.iter().filter(|party| party.workers > 0) {
        let lanes = lanes.div_ceil(party.workers);
        workers.push(WorkerNeeds {
            party: party.name.clone(),
            workers: party.workers,
            memory: workspace.part_of(cost.memory, lanes),
            disk: workspace.part_of(cost.disk, lanes),
        });
    }
    let part = (u128::from(cost.memory) * u128::from(memory.bytes) / u128::from(limit.max(1))) as u64;
    // A party's result is held whole, by the process that delivers it.
    cost.memory = part.max(result_bytes(whole));
    Some(Spread { plan, cost, workers })
}

/// Gives the memory that every party has for so many lanes, if each lane takes the same.
fn party_limit(parties: &[PartyMemory], lanes: usize) -> u64 {
    let of_one_lane = |party: &PartyMemory| party.bytes / lanes.div_ceil(party.workers.max(1)) as u64;
    parties.iter().map(of_one_lane).min().unwrap_or(u64::MAX).saturating_mul(lanes as u64)
}
