//! The plans of one joint stage, with the sorts that an agent does in the clear.
//!
//! An agent may sort if it could compute the key itself, which leaks nothing, or if every column that the key depends
//! on may be shown to it. The second gives Conclave's hybrid join and hybrid aggregation. The key is read off the
//! graph of gates, so nothing that it depends on can be overlooked.

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Fingerprint, Graph, Input, NodeId, Nodes, Op, Order, Vector};
use orq_cost::{Keep, Operation, Route, Tally, bits_for};
use orq_policy::Leak;
use rustc_hash::FxHashSet;

use super::lineage::Sources;
use super::members::{Disclosure, Holders};
use super::stage::AgentSort;
use crate::explain::Explanation;
use crate::logical::Names;
use crate::lower::{Delivery, Derived, Lowering, Prices, shallow_rows};
use crate::rules::Rules;
use crate::schedule::schedule;
use crate::{BatchKind, Context, Ending, Plan};

/// Each takes one more pass of the planner.
const MAX_AGENT_SORTS: usize = 8;

/// The rounds and the nanoseconds a row that an agent's sort takes, besides those of the protocol's own operations.
const AGENT_ROUNDS: u64 = 3;
const AGENT_WORK: f64 = 150.0;

type Lower<'a> = dyn FnMut(&mut Lowering<'_>) -> Result<Delivery, SqlError> + 'a;

pub(super) struct Builder<'a> {
    pub holders: Holders<'a>,
    /// With the derived tables.
    pub schema: &'a Schema,
    pub derived: &'a [Derived],
    pub context: &'a Context<'a>,
    pub rules: &'a Rules,
    pub names: &'a Names,
    pub sources: &'a dyn Fn(Input) -> Sources,
}

/// A plan, its full sorts with their keys, and the names after lowering.
type Built = (Plan, Vec<(Vec<Bit>, Order)>, Names);

impl Builder<'_> {
    /// Lowers the stage, always to the same graph. With a `key`, the plan computes just that. The permutations in
    /// `given` exist by the time that it runs, and `extra` are the sorts that agents do.
    fn build(
        &self,
        lower: &mut Lower<'_>,
        (key, ending): (Option<&[Bit]>, Ending),
        (given, extra): (&[Fingerprint], &[Order]),
    ) -> Result<Built, SqlError> {
        let (context, rules) = (self.context, self.rules);
        let prices = Prices::new(context, crate::plan::ROUND_SHARES[0]);
        let graph = Graph::new(shallow_rows(&prices, rules), context.model.summands());
        let has_sorter = |nodes: &Nodes, key: &[Bit]| self.sorter(nodes, key).is_some();
        let mut lowering = Lowering::new(&graph, self.schema, context, rules, prices, self.names.clone());
        (lowering.derived, lowering.has_sorter) = (self.derived, &has_sorter);
        let mut delivery = lower(&mut lowering)?;
        if let Some(key) = key {
            let rows = graph.rows_of(key).unwrap_or(0);
            delivery = Delivery { planes: key.iter().map(|&bit| (bit, rows)).collect(), ..Delivery::default() };
        }
        let (sorts, names, reusable) =
            (lowering.full_sorts(), lowering.take_names(), [&lowering.reusable, extra].concat());
        let operators = std::mem::take(&mut lowering.operators);
        drop(lowering);
        let outputs = delivery.secret_planes().map(|(id, _)| id).collect();
        let stored = |name: &Fingerprint| given.contains(name) || (context.stored)(name);
        let program =
            schedule(graph.into_nodes(), outputs, ending, &reusable, &Context { stored: &stored, ..*context })?;
        let explanation = Explanation::new(operators, &program, rules.fired(), context.options.network);
        Ok((Plan { program, delivery, explanation }, sorts, names))
    }

    /// The stage's plan, the sorts before it, and the names after it. The plan's explanation counts those sorts.
    pub fn plans(&self, lower: &mut Lower<'_>, ending: Ending) -> Result<(Vec<AgentSort>, Plan, Names), SqlError> {
        let (plain, candidates, names) = self.build(lower, (None, ending), (&[], &[]))?;
        let (program, network) = (&plain.program, self.context.options.network);
        let (mut sorts, mut given, mut orders, mut costs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (key, order) in candidates {
            let is_own_batch = |batch: &&crate::Batch| batch.kind == BatchKind::Sort && batch.nodes == [order.id()];
            let Some(batch) = program.batches.iter().find(is_own_batch) else { continue };
            let (rows, saved) = (program.nodes.get(order.id()).rows, network.seconds(&batch.cost));
            let cost = self.agent_cost(rows, key.len());
            let is_new = !orders.contains(&order) && sorts.len() < MAX_AGENT_SORTS;
            if !is_new || rows < 2 || key.is_empty() || network.seconds(&cost) >= saved {
                continue;
            }
            let Some((agent, disclosure)) = self.sorter(&program.nodes, &key) else { continue };
            let Some((name, _)) = self.context.stored_name(&program.nodes, order) else { continue };
            let (key_plan, ..) = self.build(lower, (Some(&key), Ending::Deliver), (&given, &orders))?;
            // The stage computes the key again, except for the permutations that are kept.
            let is_kept = |it: &&crate::Batch| key_plan.program.stored_name(it.nodes[0]).is_some();
            let kept: f64 = key_plan.program.batches.iter().filter(is_kept).map(|it| network.seconds(&it.cost)).sum();
            if network.seconds(&cost) + key_plan.explanation.seconds() - kept < saved {
                given.extend(key_plan.program.live_nodes().filter_map(|id| key_plan.program.stored_name(id)));
                given.push(name);
                orders.push(order);
                costs.push((cost, program.nodes.get(order.id()).owner as usize, rows));
                sorts.push(AgentSort { key: key_plan, agent, name, disclosure });
            }
        }
        let mut plan = if sorts.is_empty() { plain } else { self.build(lower, (None, ending), (&given, &orders))?.0 };
        for (sort, (cost, operator, rows)) in sorts.iter().zip(costs) {
            plan.explanation.count_earlier(&sort.key.explanation);
            plan.explanation.count_tally(&cost);
            plan.explanation.note_agent_sort(operator, rows, &self.holders.members.agents[sort.agent]);
            plan.explanation.disclose(sort.disclosure.clone());
        }
        Ok((sorts, plan, names))
    }

    /// After the masked key is opened: passing it on, and turning the shared order into a permutation.
    fn agent_cost(&self, rows: usize, key_bits: usize) -> Tally {
        let (model, planes) = (self.context.model, bits_for(rows) as usize);
        let mut cost = model.price(&Operation::Move {
            rows,
            route: Route::Backward,
            keep: Keep::all(rows),
            planes,
            widths: Vec::new(),
        });
        model.charge(&Operation::Deliver(vec![rows; planes]), &mut cost);
        cost.bytes[0] += (key_bits * rows.div_ceil(8)) as u64;
        let rounds = cost.rounds() + AGENT_ROUNDS;
        cost.clocks.fill(rounds);
        cost.work += rows as f64 * AGENT_WORK;
        cost
    }

    /// The agent that may see this key and learns least by it.
    fn sorter(&self, nodes: &Nodes, key: &[Bit]) -> Option<(usize, Option<Disclosure>)> {
        let mut stack: Vec<NodeId> = key.iter().map(|bit| bit.id()).collect();
        let (mut seen, mut sources) = (FxHashSet::default(), Sources::new());
        while let Some(node) = stack.pop().map(|id| nodes.get(id)) {
            if let Op::Input(input) = node.op {
                sources.extend((self.sources)(input));
            }
            stack.extend(node.args.iter().filter(|&&arg| seen.insert(arg)));
        }
        let offer = |(agent, name): (usize, &String)| {
            let foreign = self.holders.foreign(&sources, name);
            let permit =
                || self.holders.permit(Leak::Values, &foreign, std::slice::from_ref(name), "the key of a sort");
            Some((foreign.len(), agent, if foreign.is_empty() { None } else { Some(permit()?) }))
        };
        let offers = self.holders.members.agents.iter().enumerate().filter_map(offer);
        offers.min_by_key(|(learned, ..)| *learned).map(|(_, agent, disclosure)| (agent, disclosure))
    }
}
