//! Builds one plan: lowers it to gates, schedules those and explains them.

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Fingerprint, Graph, Permutation, Vector};

use super::stage_plan::Plan;
use crate::context::Context;
use crate::explain::Explanation;
use crate::logical::{self, ColumnId, Names};
use crate::operators::{Delivery, DerivedTable, FullSort, HasAgent, Lowering, Recorder, StageTable, describe_rows};
use crate::physical::Optimizer;
use crate::rewrite::{Rule, Rules};
use crate::schedule::{Ending, schedule};

/// The part of its rounds that a step is charged if other steps hide most of them, and if they do not.
const HIDDEN_ROUND_SHARE: f64 = 1.0 / 7.0;
const EXPOSED_ROUND_SHARE: f64 = 0.75;

/// A plan that waits less than this for its rounds is not built again.
const LONG_WAIT_SECONDS: f64 = 0.5;

/// Emits a plan's operators. Each call with the same prices gives the same graph.
pub(crate) type Lower<'a, T> = dyn Fn(&mut Lowering<'_>) -> Result<Lowered<T>, SqlError> + 'a;

/// How a lowered plan ends.
pub(crate) struct Lowered<T> {
    delivery: Delivery,
    /// The table that the delivered rows make, or `()` if no later stage reads them.
    table: T,
}

impl From<Delivery> for Lowered<()> {
    fn from(delivery: Delivery) -> Self {
        Lowered { delivery, table: () }
    }
}

impl From<StageTable> for Lowered<DerivedTable> {
    fn from(output: StageTable) -> Self {
        Lowered { delivery: output.delivery, table: output.table }
    }
}

pub(crate) struct PlanBuilder<'a> {
    /// The schema ends with the `derived` tables.
    pub schema: &'a Schema,
    pub derived: &'a [DerivedTable],
    pub context: &'a Context<'a>,
    pub rules: &'a Rules,
    pub names: &'a Names,
    pub has_agent: &'a HasAgent<'a>,
}

/// Which of the plans that one lowering allows is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Variant<'a> {
    pub ending: Ending,
    pub round_share: f64,
    /// With a sort's key, the plan computes and delivers just that.
    pub only_key: Option<&'a [Bit]>,
    /// These permutations exist by the time that the plan runs.
    pub given: &'a [Fingerprint],
    /// Agents do these sorts.
    pub agent_sorts: &'a [Permutation],
}

impl Variant<'_> {
    /// The whole plan, with no help from agents.
    pub fn plain(ending: Ending, round_share: f64) -> Variant<'static> {
        Variant { ending, round_share, only_key: None, given: &[], agent_sorts: &[] }
    }
}

pub(crate) struct Built<T> {
    pub plan: Plan,
    pub table: T,
    pub sorts: Vec<FullSort>,
    /// The names, with those that lowering has made.
    pub names: Names,
    pub round_share: f64,
}

impl<'a> PlanBuilder<'a> {
    /// A builder for plans that read no earlier stage, and that no agent helps.
    pub fn standalone(schema: &'a Schema, context: &'a Context<'a>, rules: &'a Rules, names: &'a Names) -> Self {
        PlanBuilder { schema, derived: &[], context, rules, names, has_agent: &|_, _| false }
    }

    /// How far a step's rounds hide behind those of others is known only once all are scheduled. So where rounds take
    /// long, the plan is built again with rounds dearer, and the faster one wins.
    pub fn fastest<T>(&self, ending: Ending, lower: &Lower<'_, T>) -> Result<Built<T>, SqlError> {
        let first = self.build(Variant::plain(ending, HIDDEN_ROUND_SHARE), lower)?;
        let seconds = first.plan.explanation.seconds();
        let waiting = first.plan.cost().rounds() as f64 * self.context.options.network.seconds_per_round();
        if waiting > LONG_WAIT_SECONDS.max(seconds / 2.0)
            && let Some(Ok(second)) =
                orq_meter::optional(|| self.build(Variant::plain(ending, EXPOSED_ROUND_SHARE), lower))
            && second.plan.explanation.seconds() < seconds
        {
            return Ok(second);
        }
        Ok(first)
    }

    pub fn build<T>(&self, variant: Variant<'_>, lower: &Lower<'_, T>) -> Result<Built<T>, SqlError> {
        let context = self.context;
        let rules = self.rules.clone();
        let optimizer = Optimizer::new(context.model, context.options, &rules, variant.round_share);
        let graph = Graph::new(optimizer.shallow_rows(), context.model.summands());
        let recorder = Recorder::new(&graph);

        let mut lowering = self.lowering(&recorder, &optimizer);
        let Lowered { mut delivery, table } = lower(&mut lowering)?;
        if let Some(key) = variant.only_key {
            delivery = Delivery::of_planes(key, graph.rows_of(key).unwrap_or(0));
        }
        let mut overflows = Vec::new();
        if self.schema.views.iter().any(|view| view.is_materialized) {
            // They are compared only with those of a plan on the same rows, so any version will do.
            overflows.extend(lowering.overflows.iter().map(|bit| graph.nodes().fingerprint(bit.id(), &|_| 0)));
        }
        let names = lowering.evaluator.names;
        let views = lowering.views;
        let sorts = lowering.sorter.full_sorts;
        let worth_storing = [&lowering.sorter.worth_storing, variant.agent_sorts].concat();
        let mut physical = recorder.into_plan();
        if graph.chose_shallow() {
            rules.fire(Rule::ShallowCircuits);
        }

        let outputs = delivery.secret_planes().map(|(id, _)| id).collect();
        let stored = |name: &Fingerprint| variant.given.contains(name) || (context.stored)(name);
        let with_given = Context { stored: &stored, ..*context };
        let program = schedule(graph.into_nodes(), outputs, variant.ending, &worth_storing, views, &with_given)?;
        for node in program.loaded().map(|id| program.nodes.get(id)) {
            physical.use_stored_sort(node.owner, node.rows);
        }

        let explanation = Explanation::new(physical, &program, rules.fired(), context.options.network);
        let plan = Plan { program, delivery, explanation, overflows };
        Ok(Built { plan, table, sorts, names, round_share: variant.round_share })
    }

    /// The table that would hold these columns of the plan's rows, and the names after it. The gates are thrown away.
    pub fn describe_rows(&self, plan: logical::Plan, columns: &[ColumnId]) -> Result<(DerivedTable, Names), SqlError> {
        let optimizer = Optimizer::new(self.context.model, self.context.options, self.rules, 0.0);
        let graph = Graph::new(0, 1);
        let recorder = Recorder::new(&graph);
        let mut lowering = self.lowering(&recorder, &optimizer);
        let table = describe_rows(&mut lowering, plan, columns)?;
        Ok((table, lowering.evaluator.names))
    }

    fn lowering<'b>(&'b self, recorder: &'b Recorder<'b>, optimizer: &'b Optimizer<'b>) -> Lowering<'b> {
        Lowering::new(recorder, optimizer, self.context, self.schema, self.derived, self.has_agent, self.names.clone())
    }
}
