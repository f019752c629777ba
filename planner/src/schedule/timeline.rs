//! A simulation of the query on the cost model, which decides, round by round, what runs next.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use orq_circuit::{Bit, NodeId, Nodes, Op, Vector};
use orq_cost::{Cost, Operation};
use orq_meter::spend;

use super::batch::{PermutationGroups, bits_sent, kind_of, operation};
use super::instruction::{Batch, BatchKind, Instruction};
use super::lanes::Lanes;
use super::liveness::Liveness;
use super::memory::PartyMemory;
use crate::context::Context;

/// A batch is full when sending it takes this many times the link's delay, or has at least this many bytes. Smaller
/// batches finish one expression before they begin the next, so less is held, and that in cache.
const FULL_BATCH_DELAYS: f64 = 64.0;
const MIN_FULL_BATCH_BYTES: f64 = 1e6;

/// Lookups in one batch read their selectors together, so a batch takes this many times more of them.
const LOOKUPS_TOGETHER: u64 = 16;

/// Batches start beside others only while their working memory is below this.
const MAX_SIDE_BYTES: u64 = 1 << 30;

/// The steps of planning that it takes to schedule a node, to follow an argument, and to price a batch.
const STEPS_FOR_NODE: usize = 40;
const STEPS_FOR_ARGUMENT: usize = 4;
const STEPS_FOR_BATCH: usize = 300;

/// The bytes that the simulation's tables take for each node, needed or not, and that a batch takes.
const BYTES_FOR_NODE: usize = 20;
const BYTES_FOR_BATCH: usize = 2 * size_of::<Batch>();

pub(super) struct Schedule {
    pub instructions: Vec<Instruction>,
    pub batches: Vec<Batch>,
    pub cost: Cost,
    pub memory: u64,
    pub milestones: Vec<f64>,
}

/// For each node, the nodes that read it, once for each reading.
struct Readers {
    starts: Vec<u32>,
    all: Vec<NodeId>,
}

impl Readers {
    fn new(nodes: &Nodes, liveness: &Liveness) -> Readers {
        let live = || liveness.live_nodes(nodes);
        let mut starts = vec![0u32; nodes.count() + 1];
        for arg in live().flat_map(|id| liveness.args(nodes, id)) {
            starts[arg.index()] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut all = vec![Bit::ZERO.id(); starts[nodes.count()] as usize];
        for id in live().rev() {
            for arg in liveness.args(nodes, id) {
                starts[arg.index()] -= 1;
                all[starts[arg.index()] as usize] = id;
            }
        }
        Readers { starts, all }
    }

    fn of(&self, id: NodeId) -> &[NodeId] {
        &self.all[self.starts[id.index()] as usize..self.starts[id.index() + 1] as usize]
    }
}

/// A batch that has started.
struct Running {
    batch: usize,
    /// The cost on its lane by the time that it ends.
    cost: Cost,
    memory: u64,
}

struct Timeline<'a> {
    nodes: &'a Nodes,
    liveness: &'a Liveness,
    context: &'a Context<'a>,
    readers: &'a Readers,
    /// For each node, how many of its arguments are not ready.
    waiting: Vec<u32>,
    permutations: PermutationGroups,
    /// For each of those groups, how many of its nodes are not ready.
    group_waiting: Vec<usize>,
    /// For each of the `POOLED` kinds, the ready nodes. The oldest come first.
    pools: [BinaryHeap<Reverse<NodeId>>; 3],
    /// The ready sorts and coin tosses, and the first node of each ready group of permutations.
    singles: BTreeSet<NodeId>,
    running: Vec<Running>,
    lanes: Lanes,
    memory: PartyMemory<'a>,
    batches: Vec<Batch>,
    cost: Cost,
    milestones: Vec<f64>,
    /// The memory that the simulation itself takes, without its batches.
    planning_bytes: usize,
}

/// Ready nodes of these kinds wait in pools, from which batches of any size are taken.
const POOLED: [BatchKind; 3] = [BatchKind::Gates, BatchKind::Convert, BatchKind::ArithmeticToBits];
const GATE_POOL: usize = 0;
const CONVERT_POOL: usize = 1;
const TO_BITS_POOL: usize = 2;

pub(super) fn simulate(
    nodes: &Nodes,
    liveness: &Liveness,
    outputs: &[NodeId],
    delivered: Option<&[NodeId]>,
    context: &Context,
) -> Schedule {
    let mut live = 0;
    let mut arguments = 0;
    for id in liveness.live_nodes(nodes) {
        live += 1;
        arguments += liveness.args(nodes, id).len();
    }
    // Most nodes are computed by one instruction and freed by another.
    let instructions = 2 * live;
    let planning_bytes = nodes.bytes()
        + nodes.count() * BYTES_FOR_NODE
        + arguments * size_of::<NodeId>()
        + instructions * size_of::<Instruction>();
    spend(nodes.count() + live * STEPS_FOR_NODE + arguments * STEPS_FOR_ARGUMENT);
    orq_meter::hold(planning_bytes);

    let readers = Readers::new(nodes, liveness);
    let mut reads: Vec<u32> = nodes.ids().map(|id| readers.of(id).len() as u32).collect();
    for output in outputs {
        reads[output.index()] += 1;
    }
    let permutations = PermutationGroups::new(nodes, liveness);
    let mut timeline = Timeline {
        nodes,
        liveness,
        context,
        readers: &readers,
        waiting: nodes.ids().map(|id| liveness.args(nodes, id).len() as u32).collect(),
        group_waiting: permutations.groups.iter().map(Vec::len).collect(),
        permutations,
        pools: Default::default(),
        singles: BTreeSet::new(),
        running: Vec::new(),
        lanes: Lanes::new(context.model.has_cheap_forks()),
        memory: PartyMemory::new(nodes, liveness, context.model, reads),
        batches: Vec::new(),
        cost: context.start.clone(),
        milestones: Vec::new(),
        planning_bytes,
    };
    timeline.memory.instructions.reserve_exact(instructions);
    timeline.make_ready(liveness.live_nodes(nodes).filter(|&id| liveness.args(nodes, id).is_empty()).collect());
    while timeline.step() {}

    let Timeline { mut memory, batches, mut cost, milestones, .. } = timeline;
    for &output in outputs {
        memory.require(output);
    }
    if let Some(delivered) = delivered {
        context.model.charge(&Operation::Deliver(delivered.iter().map(|&id| nodes.get(id).rows).collect()), &mut cost);
    }
    cost.work += memory.work;
    let resident = memory.resident();
    Schedule { instructions: memory.instructions, batches, cost, memory: resident, milestones }
}

impl Timeline<'_> {
    /// Takes note of nodes whose arguments are all ready. A local one is then ready itself.
    fn make_ready(&mut self, mut ready: Vec<NodeId>) {
        while let Some(id) = ready.pop() {
            match kind_of(self.nodes, self.liveness, id) {
                None => {
                    self.memory.consider(id);
                    self.tell_readers(id, &mut ready);
                }
                Some(BatchKind::Gates) => self.pools[GATE_POOL].push(Reverse(id)),
                Some(BatchKind::Convert) => self.pools[CONVERT_POOL].push(Reverse(id)),
                Some(BatchKind::ArithmeticToBits) => self.pools[TO_BITS_POOL].push(Reverse(id)),
                Some(BatchKind::ApplyPermutation) => {
                    let group = self.permutations.group_of[&id];
                    self.group_waiting[group] -= 1;
                    if self.group_waiting[group] == 0 {
                        self.singles.insert(self.permutations.groups[group][0]);
                    }
                }
                Some(BatchKind::Sort | BatchKind::CoinToss | BatchKind::SecretSeed) => {
                    self.singles.insert(id);
                }
            }
        }
    }

    fn tell_readers(&mut self, id: NodeId, ready: &mut Vec<NodeId>) {
        for &reader in self.readers.of(id) {
            self.waiting[reader.index()] -= 1;
            if self.waiting[reader.index()] == 0 {
                ready.push(reader);
            }
        }
    }

    /// Takes the shortest of the `side` batches for a main lane that has no gates to run. That saves a thread, unless
    /// the batch would keep the lane from one that ends sooner.
    fn take_for_idle_lane(&self, side: &mut Vec<Batch>) -> Option<Batch> {
        let shortest = (0..side.len()).min_by_key(|&index| side[index].cost.rounds())?;
        let end = self.cost.rounds() + side[shortest].cost.rounds();
        let ends_first = self.running.iter().all(|running| end <= running.cost.rounds());
        if ends_first || side.len() > self.lanes.room() { Some(side.remove(shortest)) } else { None }
    }

    /// Starts what can start and takes one step on the main lane. Returns false once nothing is left.
    fn step(&mut self) -> bool {
        let gates = self.take_pool(GATE_POOL);
        let mut side = self.take_side(self.lanes.room() + usize::from(gates.is_none()));
        let main = gates.or_else(|| self.take_for_idle_lane(&mut side));
        if !side.is_empty() {
            self.start(side);
        }
        if let Some(batch) = main {
            self.run(batch);
        } else if let Some(first) = (0..self.running.len()).min_by_key(|&index| self.running[index].cost.rounds()) {
            self.finish(first);
        } else {
            return false;
        }
        while let Some(done) = self.running.iter().position(|running| running.cost.rounds() <= self.cost.rounds()) {
            self.finish(done);
        }
        true
    }

    fn batch(&self, kind: BatchKind, nodes: Vec<NodeId>) -> Batch {
        spend(STEPS_FOR_BATCH + nodes.len());
        orq_meter::hold(self.planning_bytes + self.batches.len() * BYTES_FOR_BATCH);
        let cost = self.context.model.price(&operation(self.nodes, self.liveness, kind, &nodes));
        Batch { kind, nodes, cost }
    }

    /// Takes a batch of the oldest nodes in a pool, unless that is empty.
    fn take_pool(&mut self, pool: usize) -> Option<Batch> {
        let network = self.context.options.network;
        let full =
            (FULL_BATCH_DELAYS * network.seconds_per_round() / network.seconds_per_byte()).max(MIN_FULL_BATCH_BYTES);
        let mut nodes = Vec::new();
        let mut bits = 0;
        while (bits as f64) < 8.0 * full
            && let Some(Reverse(id)) = self.pools[pool].pop()
        {
            let together = if self.nodes.get(id).op == Op::Lookup { LOOKUPS_TOGETHER } else { 1 };
            bits += bits_sent(self.nodes, self.liveness, id).div_ceil(together);
            nodes.push(id);
        }
        if nodes.is_empty() { None } else { Some(self.batch(POOLED[pool], nodes)) }
    }

    /// Takes at most `room` ready batches other than gates, and at most one from each pool.
    fn take_side(&mut self, room: usize) -> Vec<Batch> {
        let mut side = Vec::new();
        let mut memory = self.side_memory();
        let mut pools = [CONVERT_POOL, TO_BITS_POOL].into_iter();
        while side.len() < room && memory < MAX_SIDE_BYTES {
            let batch = if let Some(id) = self.singles.pop_first() {
                let nodes = match self.permutations.group_of.get(&id) {
                    Some(&group) => self.permutations.groups[group].clone(),
                    None => vec![id],
                };
                self.batch(kind_of(self.nodes, self.liveness, id).unwrap_or(BatchKind::CoinToss), nodes)
            } else if let Some(batch) = pools.find_map(|pool| self.take_pool(pool)) {
                batch
            } else {
                break;
            };
            memory += self.memory_of(&batch);
            side.push(batch);
        }
        side
    }

    fn side_memory(&self) -> u64 {
        self.running.iter().map(|running| running.memory).sum()
    }

    fn memory_of(&self, batch: &Batch) -> u64 {
        let results: u64 = batch.nodes.iter().map(|&id| self.memory.size(id)).sum();
        batch.cost.scratch + self.memory.narrowed_copies(&batch.nodes) + results
    }

    /// Computes the batch's arguments, gives it its number and charges it to `cost`.
    fn admit(&mut self, mut batch: Batch, mut cost: Cost) -> Running {
        for &arg in batch.nodes.iter().flat_map(|&id| self.liveness.args(self.nodes, id)) {
            self.memory.require(arg);
        }
        let before = cost.bytes.clone();
        self.context.model.charge(&operation(self.nodes, self.liveness, batch.kind, &batch.nodes), &mut cost);
        // What an operation sends can depend on what its lane has prepared earlier.
        batch.cost.bytes = cost.bytes.iter().zip(before).map(|(after, before)| after - before).collect();
        let running = Running { batch: self.batches.len(), cost, memory: self.memory_of(&batch) };
        self.batches.push(batch);
        self.memory.peak = self.memory.peak.max(self.memory.bytes + self.side_memory() + running.memory);
        running
    }

    fn start(&mut self, batches: Vec<Batch>) {
        let numbers = self.batches.len()..self.batches.len() + batches.len();
        for batch in batches {
            let running = self.admit(batch, self.cost.branch());
            self.running.push(running);
        }
        self.lanes.start(numbers.clone());
        self.memory.instructions.push(Instruction::Start(numbers));
    }

    fn run(&mut self, batch: Batch) {
        let running = self.admit(batch, self.cost.clone());
        self.cost = running.cost;
        self.memory.instructions.push(Instruction::Run(running.batch));
        self.complete(running.batch);
    }

    fn finish(&mut self, index: usize) {
        let running = self.running.remove(index);
        self.lanes.finish(running.batch);
        self.memory.instructions.push(Instruction::Finish(running.batch));
        self.cost.merge(&running.cost);
        self.complete(running.batch);
    }

    fn complete(&mut self, batch: usize) {
        self.milestones.push(self.context.options.network.seconds(&self.cost) + self.memory.work / 1e9);
        let nodes = self.batches[batch].nodes.clone();
        let beside = self.side_memory();
        let mut ready = Vec::new();
        for &id in &nodes {
            self.memory.hold(id, beside);
        }
        for &id in &nodes {
            self.memory.release_args(id);
        }
        for &id in &nodes {
            self.tell_readers(id, &mut ready);
        }
        self.make_ready(ready);
    }
}
