//! The plans of one joint stage, with the sorts that an agent does in the clear.
//!
//! An agent may sort if it could compute the key itself, which leaks nothing, or if every column that the key depends
//! on may be shown to it. The second gives Conclave's hybrid join and hybrid aggregation. The key is read off the
//! graph of gates, so nothing that it depends on can be overlooked.
//!
//! Others' keys are shuffled before an agent sees them, since a row's place in its owner's file can tell of columns that
//! were never shown. Equal keys then come out in a random order, which only some sorts can bear.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Input, NodeId, Nodes, Op, Permutation, Vector};
use orq_cost::{Cost, Keep, Operation, Route, bits_for};
use orq_policy::Leak;
use rustc_hash::FxHashSet;

use super::lineage::Sources;
use super::members::{Disclosure, Holders};
use super::stage::AgentSort;
use crate::context::Context;
use crate::operators::FullSort;
use crate::plan::{Builder, Built, Target};
use crate::schedule::{Batch, BatchKind, Ending};

/// Each takes one more pass of the planner.
const MAX_AGENT_SORTS: usize = 8;

/// The rounds and the nanoseconds a row that an agent's sort takes, besides those of the protocol's own operations.
const AGENT_ROUNDS: u64 = 3;
const AGENT_WORK: f64 = 150.0;

/// Finds who may sort by a key.
pub(super) struct Sorters<'a> {
    pub holders: Holders<'a>,
    /// The stored columns behind an input of the stage.
    pub sources: &'a dyn Fn(Input) -> Sources,
}

pub(super) struct Sorter {
    agent: usize,
    /// There is none if the agent knows the key already.
    disclosure: Option<Disclosure>,
}

/// What an agent's sort adds to the explanation.
struct Note {
    cost: Cost,
    operator: usize,
    rows: usize,
}

impl Sorters<'_> {
    /// The stage's plan and the sorts before it. The plan's explanation counts those sorts.
    pub fn plans(&self, builder: &Builder<'_>, ending: Ending) -> Result<(Vec<AgentSort>, Built), SqlError> {
        let plain = builder.fastest(ending)?;
        let program = &plain.plan.program;
        let network = builder.context.options.network;
        let mut sorts = Vec::new();
        let mut notes = Vec::new();
        let mut given = Vec::new();
        let mut orders = Vec::new();
        // A sort that was left to the parties stays theirs, since later sorts have been planned on its ties.
        let mut considered = FxHashSet::default();
        for FullSort { key, order, .. } in &plain.sorts {
            let node = program.nodes.get(order.id());
            if !considered.insert(order.id()) || sorts.len() == MAX_AGENT_SORTS || node.rows < 2 || key.is_empty() {
                continue;
            }
            let Some(Sorter { agent, disclosure }) = self.sorter(&program.nodes, key) else { continue };
            let is_own_batch = |batch: &&Batch| batch.kind == BatchKind::Sort && batch.nodes == [order.id()];
            let Some(batch) = program.batches.iter().find(is_own_batch) else { continue };
            let Some((name, _)) = builder.context.stored_name(&program.nodes, *order) else { continue };
            let blocks = if disclosure.is_some() { common_blocks(&plain.sorts, *order) } else { None };
            if disclosure.is_some() && blocks.is_none() {
                continue;
            }
            let saved = network.seconds(&batch.cost);
            let cost = agent_cost(builder.context, node.rows, key.len(), blocks.as_deref());
            if network.seconds(&cost) >= saved {
                continue;
            }
            let target =
                Target { ending: Ending::Deliver, key: Some(key), given: &given, agent_sorts: &orders, ..plain.target };
            let key_plan = builder.build(target)?.plan;
            // The stage computes the key again, except for the permutations that are kept.
            let is_kept = |batch: &&Batch| key_plan.program.stored_name(batch.nodes[0]).is_some();
            let kept: f64 = key_plan.program.batches.iter().filter(is_kept).map(|it| network.seconds(&it.cost)).sum();
            if network.seconds(&cost) + key_plan.explanation.seconds() - kept < saved {
                given.extend(key_plan.kept_permutations().into_iter().map(|(name, _)| name));
                given.push(name);
                orders.push(*order);
                notes.push(Note { cost, operator: node.owner as usize, rows: node.rows });
                sorts.push(AgentSort { key: key_plan, agent, name, disclosure, shuffled_blocks: blocks });
            }
        }
        if sorts.is_empty() {
            return Ok((sorts, plain));
        }
        let mut built = builder.build(Target { given: &given, agent_sorts: &orders, ..plain.target })?;
        let explanation = &mut built.plan.explanation;
        for (sort, note) in sorts.iter().zip(notes) {
            explanation.count_earlier(&sort.key.explanation);
            explanation.count_tally(&note.cost);
            explanation.note_agent_sort(note.operator, note.rows, &self.holders.members.agents[sort.agent]);
            explanation.disclose(sort.disclosure.clone());
        }
        Ok((sorts, built))
    }

    /// The agent that may see this key and learns least by it.
    pub fn sorter(&self, nodes: &Nodes, key: &[Bit]) -> Option<Sorter> {
        let agents = &self.holders.members.agents;
        if agents.is_empty() {
            return None;
        }
        let mut stack: Vec<NodeId> = key.iter().map(|bit| bit.id()).collect();
        let mut seen = FxHashSet::default();
        let mut sources = Sources::new();
        let mut is_transient = false;
        while let Some(node) = stack.pop().map(|id| nodes.get(id)) {
            if let Op::Input(input) = node.op {
                sources.extend((self.sources)(input));
                is_transient |= self.holders.is_transient(input.table as usize);
            }
            stack.extend(node.args.iter().filter(|&&arg| seen.insert(arg)));
        }
        let mut offers = Vec::new();
        for (agent, name) in agents.iter().enumerate() {
            let foreign = self.holders.foreign(&sources, name);
            if foreign.is_empty() {
                return Some(Sorter { agent, disclosure: None });
            }
            // Sorts of uploaded rows are stored with those that follow from them, so their ties must be repeatable.
            if is_transient
                && let Some(disclosure) =
                    self.holders.permit(Leak::Values, &foreign, std::slice::from_ref(name), "the key of a sort")
            {
                offers.push((foreign.len(), Sorter { agent, disclosure: Some(disclosure) }));
            }
        }
        offers.into_iter().min_by_key(|(learned, _)| *learned).map(|(_, sorter)| sorter)
    }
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
    let mut cost = context.model.price(&Operation::ApplyPermutation {
        rows,
        route,
        keep: Keep::all(rows),
        planes,
        widths: Vec::new(),
    });
    context.model.charge(&Operation::Deliver(vec![rows; order_bits]), &mut cost);
    cost.bytes[0] += (key_bits * rows.div_ceil(8)) as u64;
    let rounds = cost.rounds() + AGENT_ROUNDS;
    cost.clocks.fill(rounds);
    cost.work += rows as f64 * AGENT_WORK;
    cost
}
