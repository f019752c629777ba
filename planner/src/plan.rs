//! Builds one plan: lowers it to gates, schedules those and explains them.

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Fingerprint, Graph, Nodes, Permutation};
use orq_cost::Cost;

use crate::context::Context;
use crate::explain::Explanation;
use crate::logical::Names;
use crate::operators::{Delivery, Derived, FullSort, Lowering, Prices, shallow_rows};
use crate::rewrite::{Rule, Rules};
use crate::schedule::{Ending, Program, schedule};

/// The part of its rounds that a step is charged, in a first plan and in a second.
const ROUND_SHARES: [f64; 2] = [1.0 / 7.0, 0.75];
const LONG_WAIT_SECONDS: f64 = 0.5;

/// What the parties compute together without a pause: one stage of a query, or a check.
#[derive(Debug)]
pub struct Plan {
    /// What each party runs.
    pub program: Program,
    /// How the analyst reads what the parties send.
    pub delivery: Delivery,
    pub explanation: Explanation,
}

impl Plan {
    pub fn cost(&self) -> &Cost {
        &self.program.cost
    }

    /// The most bytes that a party holds at once, without the stored inputs.
    pub fn memory(&self) -> u64 {
        self.program.memory
    }

    /// The digest is equal at all parties exactly if they are about to do the same.
    pub fn digest(&self) -> [u8; 32] {
        self.program.digest()
    }

    /// The permutations that the plan loads or leaves in the store, each with its rows.
    pub fn kept_permutations(&self) -> Vec<(Fingerprint, usize)> {
        let named = |id| Some((self.program.stored_name(id)?, self.program.nodes.get(id).rows));
        self.program.live_nodes().filter_map(named).collect()
    }

    /// The length of a party's share of the result.
    pub fn share_bytes(&self) -> usize {
        self.delivery.secret_planes().map(|(_, rows)| rows.div_ceil(8)).sum()
    }
}

/// What lowering gives.
pub(crate) struct Lowered {
    pub delivery: Delivery,
    /// The table that the delivered rows make, if a later stage reads them.
    pub table: Option<Derived>,
}

impl From<Delivery> for Lowered {
    fn from(delivery: Delivery) -> Lowered {
        Lowered { delivery, table: None }
    }
}

/// Writes a plan's operators. Each call with the same prices gives the same graph.
pub(crate) type Lower<'a> = dyn Fn(&mut Lowering<'_>) -> Result<Lowered, SqlError> + 'a;

pub(crate) struct Builder<'a> {
    /// The schema ends with the `derived` tables.
    pub schema: &'a Schema,
    pub derived: &'a [Derived],
    pub context: &'a Context<'a>,
    pub rules: &'a Rules,
    pub names: &'a Names,
    /// Whether an online member may sort by this key in the clear.
    pub has_sorter: &'a dyn Fn(&Nodes, &[Bit]) -> bool,
    pub lower: &'a Lower<'a>,
}

/// Which of the plans that one lowering allows is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub ending: Ending,
    pub round_share: f64,
    /// With a key, the plan computes just that.
    pub key: Option<&'a [Bit]>,
    /// These permutations exist by the time that the plan runs.
    pub given: &'a [Fingerprint],
    /// Agents do these sorts.
    pub agent_sorts: &'a [Permutation],
}

pub(crate) struct Built {
    pub plan: Plan,
    pub table: Option<Derived>,
    pub sorts: Vec<FullSort>,
    pub names: Names,
    pub target: Target<'static>,
}

impl Builder<'_> {
    /// How far a step's rounds hide behind those of others is known only once all are scheduled. So where rounds take
    /// long, the plan is built again with rounds dearer, and the faster one wins.
    pub fn fastest(&self, ending: Ending) -> Result<Built, SqlError> {
        let [hidden, exposed] =
            ROUND_SHARES.map(|round_share| Target { ending, round_share, key: None, given: &[], agent_sorts: &[] });
        let first = self.build(hidden)?;
        let seconds = first.plan.explanation.seconds();
        let waiting = first.plan.cost().rounds() as f64 * self.context.options.network.seconds_per_round();
        if waiting > LONG_WAIT_SECONDS.max(seconds / 2.0)
            && let Some(Ok(second)) = orq_meter::optional(|| self.build(exposed))
            && second.plan.explanation.seconds() < seconds
        {
            return Ok(second);
        }
        Ok(first)
    }

    pub fn build(&self, target: Target<'_>) -> Result<Built, SqlError> {
        let context = self.context;
        let rules = self.rules.clone();
        let prices = Prices::new(context, target.round_share);
        let graph = Graph::new(shallow_rows(&prices, &rules), context.model.summands());
        let mut lowering = Lowering::new(&graph, self.schema, context, &rules, prices, self.names.clone());
        lowering.derived = self.derived;
        lowering.has_sorter = self.has_sorter;
        let Lowered { mut delivery, table } = (self.lower)(&mut lowering)?;
        if let Some(key) = target.key {
            let rows = graph.rows_of(key).unwrap_or(0);
            delivery = Delivery { planes: key.iter().map(|&bit| (bit, rows)).collect(), ..Delivery::default() };
        }
        let sorts = lowering.full_sorts();
        let names = lowering.take_names();
        let reusable = [&lowering.reusable, target.agent_sorts].concat();
        let operators = std::mem::take(&mut lowering.operators);
        drop(lowering);
        if graph.chose_shallow() {
            rules.fire(Rule::ShallowCircuits);
        }

        let outputs = delivery.secret_planes().map(|(id, _)| id).collect();
        let stored = |name: &Fingerprint| target.given.contains(name) || (context.stored)(name);
        let with_given = Context { stored: &stored, ..*context };
        let program = schedule(graph.into_nodes(), outputs, target.ending, &reusable, &with_given)?;
        let explanation = Explanation::new(operators, &program, rules.fired(), context.options.network);
        let Target { ending, round_share, .. } = target;
        let target = Target { ending, round_share, key: None, given: &[], agent_sorts: &[] };
        Ok(Built { plan: Plan { program, delivery, explanation }, table, sorts, names, target })
    }
}

/// Builds a plan that is no stage of a query.
pub(crate) fn build(
    schema: &Schema,
    context: &Context<'_>,
    rules: &Rules,
    names: Names,
    ending: Ending,
    lower: impl Fn(&mut Lowering<'_>) -> Result<Delivery, SqlError>,
) -> Result<Plan, SqlError> {
    let lower = |lowering: &mut Lowering<'_>| lower(lowering).map(Lowered::from);
    let builder =
        Builder { schema, derived: &[], context, rules, names: &names, has_sorter: &|_, _| false, lower: &lower };
    Ok(builder.fastest(ending)?.plan)
}
