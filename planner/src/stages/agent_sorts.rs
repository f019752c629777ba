//! Hands the sorts of an MPC stage to agents, who do them in the clear.
//!
//! An agent may sort if it could compute the key itself, which leaks nothing, or if every column that the key depends
//! on may be shown to it. The second gives Conclave's hybrid join and hybrid aggregation. The key is read off the
//! graph of gates, so nothing that it depends on can be overlooked.
//!
//! Others' keys are shuffled before an agent sees them, since a row's place in its owner's file can tell of columns that
//! were never shown. Equal keys then come out in a random order, which only some sorts can bear.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Fingerprint, Input, NodeId, Nodes, Op, Permutation, Vector};
use orq_cost::{Cost, Keep, Network, Operation, Route, bits_for};
use orq_policy::Leak;
use rustc_hash::FxHashSet;

use super::lineage::Sources;
use super::members::Members;
use super::stage::AgentSort;
use crate::context::{Context, Disclosure};
use crate::operators::FullSort;
use crate::plan::{Built, Lower, PlanBuilder, Variant};
use crate::schedule::{BatchKind, Ending, Program};

/// Each sort at an agent takes one more pass of the planner.
const MAX_AGENT_SORTS: usize = 8;

/// The rounds and the nanoseconds a row that an agent's sort takes, besides those of the protocol's own operations.
const AGENT_ROUNDS: u64 = 3;
const AGENT_WORK: f64 = 150.0;

/// A stage's plan, and the sorts that come before it. The plan's explanation counts those sorts.
pub(super) struct WithAgentSorts<T> {
    pub sorts: Vec<AgentSort>,
    pub built: Built<T>,
}

/// Finds who may sort by a key.
pub(super) struct AgentFinder<'a> {
    pub members: Members<'a>,
    /// The stored columns behind an input of the stage.
    pub sources: &'a dyn Fn(Input) -> Sources,
}

pub(super) struct SortingAgent {
    agent: usize,
    /// There is no disclosure if the agent knows the key already.
    disclosure: Option<Disclosure>,
}

/// A sort that an agent may do, for less than the parties' price if its key costs nothing.
struct Offer {
    sorter: SortingAgent,
    name: Fingerprint,
    shuffled_blocks: Option<Vec<usize>>,
    cost: Cost,
    parties_seconds: f64,
}

/// Builds the plan without agents, tries each of its sorts at an agent, and builds it again with those that pay.
pub(super) fn build_with_agents<T>(
    agents: &AgentFinder<'_>,
    builder: &PlanBuilder<'_>,
    ending: Ending,
    lower: &Lower<'_, T>,
) -> Result<WithAgentSorts<T>, SqlError> {
    let plain = builder.fastest(ending, lower)?;
    let variant = Variant::plain(ending, plain.round_share);
    let network = builder.context.options.network;
    let mut sorts = Vec::new();
    let mut costs = Vec::new();
    let mut orders = Vec::new();
    let mut given = Vec::new();
    // A sort that was left to the parties stays theirs, since later sorts have been planned on its ties.
    let mut considered = FxHashSet::default();
    for sort in &plain.sorts {
        if !considered.insert(sort.order.id()) || sorts.len() == MAX_AGENT_SORTS {
            continue;
        }
        let Some(offer) = offer_for(agents, builder.context, &plain, sort) else { continue };
        let only_key = Variant {
            ending: Ending::Deliver,
            only_key: Some(&sort.key),
            given: &given,
            agent_sorts: &orders,
            ..variant
        };
        let key = builder.build(only_key, lower)?.plan;
        // The stage computes the key again, except for the permutations that are kept.
        let seconds = network.seconds(&offer.cost) + key.explanation.seconds() - kept_seconds(&key.program, network);
        if seconds < offer.parties_seconds {
            let Offer { sorter: SortingAgent { agent, disclosure }, name, shuffled_blocks, cost, .. } = offer;
            given.extend(key.kept_permutations().into_iter().map(|(name, _)| name));
            given.push(name);
            orders.push(sort.order);
            costs.push(cost);
            sorts.push(AgentSort { key, agent, name, disclosure, shuffled_blocks });
        }
    }
    if sorts.is_empty() {
        return Ok(WithAgentSorts { sorts, built: plain });
    }

    let mut built = builder.build(Variant { given: &given, agent_sorts: &orders, ..variant }, lower)?;
    let explanation = &mut built.plan.explanation;
    for (index, sort) in sorts.iter().enumerate() {
        let node = plain.plan.program.nodes.get(orders[index].id());
        explanation.count_earlier(&sort.key.explanation);
        explanation.count_cost(&costs[index]);
        explanation.plan.use_agent_sort(node.owner, node.rows, &agents.members.online.agents[sort.agent]);
        if let Some(disclosure) = &sort.disclosure {
            explanation.disclose(disclosure);
        }
    }
    Ok(WithAgentSorts { sorts, built })
}

fn offer_for<T>(agents: &AgentFinder<'_>, context: &Context<'_>, plain: &Built<T>, sort: &FullSort) -> Option<Offer> {
    let program = &plain.plan.program;
    let id = sort.order.id();
    let rows = program.nodes.get(id).rows;
    if rows < 2 || sort.key.is_empty() {
        return None;
    }
    let sorter = agents.agent_for(&program.nodes, &sort.key)?;
    let batch = program.batches.iter().find(|batch| batch.kind == BatchKind::Sort && batch.nodes == [id])?;
    let name = context.stored_name(&program.nodes, sort.order)?.name;
    let mut shuffled_blocks = None;
    if sorter.disclosure.is_some() {
        shuffled_blocks = Some(common_blocks(&plain.sorts, sort.order)?);
    }
    let network = context.options.network;
    let parties_seconds = network.seconds(&batch.cost);
    let cost = agent_cost(context, rows, sort.key.len(), shuffled_blocks.as_deref());
    (network.seconds(&cost) < parties_seconds).then_some(Offer { sorter, name, shuffled_blocks, cost, parties_seconds })
}

/// The time of the sorts whose permutations a program leaves in the store.
fn kept_seconds(program: &Program, network: Network) -> f64 {
    let kept = program.batches.iter().filter(|batch| program.stored_name(batch.nodes[0]).is_some());
    kept.map(|batch| network.seconds(&batch.cost)).sum()
}

impl AgentFinder<'_> {
    /// The agent that may see this key and learns least by it.
    pub fn agent_for(&self, nodes: &Nodes, key: &[Bit]) -> Option<SortingAgent> {
        let agents = &self.members.online.agents;
        if !self.members.agents_may_work() {
            return None;
        }
        let inputs = inputs_behind(nodes, key);
        let sources: Sources = inputs.iter().flat_map(|&input| (self.sources)(input)).collect();
        // Sorts of uploaded rows are stored with those that follow from them, so their ties must be repeatable.
        let may_shuffle_ties = inputs.iter().any(|input| self.members.is_transient(input.table as usize));
        let mut best = None;
        let mut fewest_learned = usize::MAX;
        for (agent, name) in agents.iter().enumerate() {
            let learned = self.members.foreign(&sources, name);
            if learned.is_empty() {
                return Some(SortingAgent { agent, disclosure: None });
            }
            if !may_shuffle_ties {
                continue;
            }
            let disclosure =
                self.members.permit(Leak::Values, &learned, std::slice::from_ref(name), "the key of a sort");
            if disclosure.is_some() && learned.len() < fewest_learned {
                fewest_learned = learned.len();
                best = Some(SortingAgent { agent, disclosure });
            }
        }
        best
    }
}

/// The inputs that these planes are computed from.
fn inputs_behind(nodes: &Nodes, planes: &[Bit]) -> Vec<Input> {
    let mut unvisited: Vec<NodeId> = planes.iter().map(|bit| bit.id()).collect();
    let mut seen = FxHashSet::default();
    let mut inputs = Vec::new();
    while let Some(id) = unvisited.pop() {
        let node = nodes.get(id);
        if let Op::Input(input) = node.op {
            inputs.push(input);
        }
        for &arg in node.args {
            if seen.insert(arg) {
                unvisited.push(arg);
            }
        }
    }
    inputs
}

/// The blocks within which every user of this order lets equal keys change places, if there are such.
fn common_blocks(sorts: &[FullSort], order: Permutation) -> Option<Vec<usize>> {
    let mut common: Option<&Vec<usize>> = None;
    for sort in sorts.iter().filter(|sort| sort.order == order) {
        let blocks = sort.blocks.as_ref()?;
        match common {
            Some(earlier) if blocks.len() == 1 || blocks == earlier => {}
            Some(earlier) if earlier.len() > 1 => return None,
            _ => common = Some(blocks),
        }
    }
    common.cloned()
}

/// The cost besides computing and opening the masked key: one shuffle, passing the key on, and opening the order.
fn agent_cost(context: &Context<'_>, rows: usize, key_bits: usize, shuffled_blocks: Option<&[usize]>) -> Cost {
    let order_bits = bits_for(rows) as usize;
    let (route, planes) = match shuffled_blocks {
        Some(blocks) => (Route::Forward, key_bits + AgentSort::block_bits(blocks)),
        None => (Route::Backward, order_bits),
    };
    let shuffle = Operation::ApplyPermutation { rows, route, keep: Keep::all(rows), planes, widths: Vec::new() };
    let mut cost = context.model.price(&shuffle);
    context.model.charge(&Operation::Deliver(vec![rows; order_bits]), &mut cost);
    cost.bytes[0] += (key_bits * rows.div_ceil(8)) as u64;
    let rounds = cost.rounds() + AGENT_ROUNDS;
    cost.clocks.fill(rounds);
    cost.work += rows as f64 * AGENT_WORK;
    cost
}
