//! From a parsed query to its plan.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Schema, SqlError};
use orq_circuit::Graph;
use orq_cost::Tally;
use orq_policy::{Audience, ColumnRef, Governance, Leak};

use crate::bind::{bind_query, check_view};
use crate::explain::{Explanation, advice};
use crate::logical::{self, Names};
use crate::lower::{Delivery, Lowering, Prices, shallow_rows};
use crate::policy::{Verdict, govern};
use crate::rules::{Rules, rewrite};
use crate::schedule::{Ending, Program, schedule};
use crate::{Budget, Context, Members, Options, Placement, Query, Rule};

/// The part of its rounds that a step is charged, in a first plan and in a second.
pub(crate) const ROUND_SHARES: [f64; 2] = [1.0 / 7.0, 0.75];
const LONG_WAIT_SECONDS: f64 = 0.5;

/// The columns that a query needs of one table, by their places in the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRead {
    pub table: usize,
    pub columns: BTreeSet<usize>,
}

/// A query that makes sense over a schema.
#[derive(Debug)]
pub struct Prepared<'a> {
    schema: &'a Schema,
    query: &'a Query,
    governance: Option<Governance>,
    /// Empty without a policy.
    pub verdict: Verdict,
    /// In the order of the schema.
    pub reads: Vec<TableRead>,
}

#[derive(Debug)]
pub struct Plan {
    /// What each party runs.
    pub program: Program,
    /// How the analyst reads what the parties send.
    pub delivery: Delivery,
    pub explanation: Explanation,
}

/// Checks what the catalog cannot: that the views and the general `CHECK`s make sense.
pub fn check_schema(schema: &Schema) -> Result<(), SqlError> {
    Budget::default().within(|| {
        schema.views.iter().try_for_each(|view| check_view(schema, view))?;
        (0..schema.tables.len()).try_for_each(|table| crate::bind::bind_checks(schema, table).map(drop))
    })
}

pub fn prepare<'a>(schema: &'a Schema, query: &'a Query, options: &Options) -> Result<Prepared<'a>, SqlError> {
    prepare_under(schema, query, options, None)
}

/// Refuses a query that the owners' policies do not allow. Its plans will enforce their thresholds.
pub fn prepare_under<'a>(
    schema: &'a Schema,
    query: &'a Query,
    options: &Options,
    governance: Option<Governance>,
) -> Result<Prepared<'a>, SqlError> {
    query.budget.within(|| {
        let (rewritten, verdict) =
            logical_query(schema, query, governance.as_ref(), &Rules::without(&options.disabled))?;
        let mut reads = BTreeMap::new();
        gather_reads(&rewritten.plan, &mut reads);
        let reads = reads.into_iter().map(|(table, columns)| TableRead { table, columns }).collect();
        Ok(Prepared { schema, query, governance, verdict, reads })
    })
}

/// The query as it is lowered: bound, judged, given its thresholds and rewritten.
pub(crate) fn logical_query(
    schema: &Schema,
    query: &Query,
    governance: Option<&Governance>,
    rules: &Rules,
) -> Result<(logical::Query, Verdict), SqlError> {
    let bound = bind_query(schema, query)?;
    let (allowed, verdict) = match governance {
        Some(governance) => govern(bound, schema, governance)?,
        None => (bound, Verdict::default()),
    };
    Ok((rewrite(allowed, rules)?, verdict))
}

pub(crate) fn gather_reads(plan: &logical::Plan, reads: &mut BTreeMap<usize, BTreeSet<usize>>) {
    if let logical::Plan::Scan { table, columns } = plan {
        reads.entry(*table).or_default().extend(columns.iter().map(|(_, place)| *place));
    }
    plan.inputs().into_iter().for_each(|input| gather_reads(input, reads));
}

impl Prepared<'_> {
    pub fn governance(&self) -> Option<&Governance> {
        self.governance.as_ref()
    }

    pub fn plan(&self, context: &Context<'_>) -> Result<Plan, SqlError> {
        let mut plan = plan_query(self.schema, self.query, self.governance(), context, Ending::Deliver)?;
        plan.explanation.input_rows = self.reads.iter().map(|read| context.tables[read.table].rows as u64).sum();
        Ok(plan)
    }

    /// Adds to the plan's explanation which constraints would make it cheaper. This plans the query several times.
    pub fn advise(&self, plan: &mut Plan, context: &Context<'_>) {
        let replan = |schema: &Schema| plan_query(schema, self.query, self.governance(), context, Ending::Deliver).ok();
        let advise = || Ok(advice(plan, self.schema, &self.reads, &self.query.text(), context, &replan));
        plan.explanation.advice = context.budget.within(advise).unwrap_or_default();
    }
}

impl<'a> Prepared<'a> {
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// The members whom an owner trusts by name with values that the query reads.
    pub fn trusted(&self) -> BTreeSet<&str> {
        let is_read =
            |it: &ColumnRef| self.reads.iter().any(|read| read.table == it.table && read.columns.contains(&it.column));
        let rules = self.governance.iter().flat_map(|it| &it.owners).flat_map(|owner| &owner.policy.relaxations);
        let rules = rules.filter(|rule| rule.reveal == Leak::Values && rule.columns.iter().any(is_read));
        let named = rules.filter_map(|rule| if let Audience::Only(members) = &rule.to { Some(members) } else { None });
        named.flatten().map(String::as_str).collect()
    }

    /// Plans the query for owners that are online. The context's tables count their rows too.
    pub fn place<'b>(&'b self, context: &Context<'b>, members: &Members<'b>) -> Result<Placement<'b>, SqlError> {
        context.budget.within(|| {
            let rules = Rules::without(&context.options.disabled);
            let (query, _) = logical_query(self.schema, self.query, self.governance(), &rules)?;
            Placement::new(self, query, context, members)
        })
    }
}

impl Plan {
    pub fn cost(&self) -> &Tally {
        &self.program.cost
    }

    /// The most bytes that a party holds at once, without the stored inputs.
    pub fn memory(&self) -> u64 {
        self.program.memory
    }

    /// Equal at all parties exactly if they are about to do the same.
    pub fn digest(&self) -> [u8; 32] {
        self.program.digest()
    }
}

pub(crate) fn plan_query(
    schema: &Schema,
    query: &Query,
    governance: Option<&Governance>,
    context: &Context<'_>,
    ending: Ending,
) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        let rules = Rules::without(&context.options.disabled);
        let (logical::Query { plan, outputs, selection, names }, verdict) =
            logical_query(schema, query, governance, &rules)?;
        let built = build(schema, context, &rules, names, ending, |lowering| {
            lowering.deliver(plan.clone(), &outputs, Some(&selection))
        });
        verdict.seal(built?)
    })
}

/// Lowers with `lower`, then schedules and explains what that made.
///
/// How far a step's rounds hide behind those of others is known only once all are scheduled. So where rounds take
/// long, the query is planned again with rounds dearer, and the faster plan wins.
pub(crate) fn build(
    schema: &Schema,
    context: &Context<'_>,
    rules: &Rules,
    names: Names,
    ending: Ending,
    lower: impl Fn(&mut Lowering<'_>) -> Result<Delivery, SqlError>,
) -> Result<Plan, SqlError> {
    let network = context.options.network;
    let with_share = |round_share: f64| {
        let (prices, rules) = (Prices::new(context, round_share), rules.clone());
        let graph = Graph::new(shallow_rows(&prices, &rules), context.model.summands());
        let mut lowering = Lowering::new(&graph, schema, context, &rules, prices, names.clone());
        let delivery = lower(&mut lowering)?;
        let (operators, reusable) = (std::mem::take(&mut lowering.operators), std::mem::take(&mut lowering.reusable));
        drop(lowering);
        if graph.chose_shallow() {
            rules.fire(Rule::ShallowCircuits);
        }
        let outputs = delivery.secret_planes().map(|(id, _)| id).collect();
        let program = schedule(graph.into_nodes(), outputs, ending, &reusable, context)?;
        let explanation = Explanation::new(operators, &program, rules.fired(), network);
        Ok::<Plan, SqlError>(Plan { program, delivery, explanation })
    };
    let first = with_share(ROUND_SHARES[0])?;
    let waiting = first.cost().rounds() as f64 * network.seconds_per_round();
    if waiting <= LONG_WAIT_SECONDS.max(first.explanation.seconds() / 2.0) {
        return Ok(first);
    }
    let second = orq_meter::optional(|| with_share(ROUND_SHARES[1]));
    let faster =
        second.and_then(Result::ok).filter(|second| second.explanation.seconds() < first.explanation.seconds());
    Ok(faster.unwrap_or(first))
}
