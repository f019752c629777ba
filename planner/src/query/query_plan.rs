//! A whole query as stages.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Fingerprint, OwnerOrder};

use super::advice::advice;
use super::deep::Deep;
use super::materialize::WithViews;
use super::prepare::Prepared;
use super::scans::Scans;
use crate::context::{Context, Costs, KeyChecks, PlanningInputs, TableRead, UnverifiedKey};
use crate::context::{TableSize, reads_of};
use crate::explain::Explanation;
use crate::plan::Plan;
use crate::stages::{Members, Progress, Stage, StagePlanner, StageSearch, StagedPlan};

/// What all members do for one query. Members in one process may share it, since it holds only public facts.
pub struct QueryPlan {
    /// The explanation guesses the sizes that stages open. It has the memory and the disclosures of all stages.
    pub explanation: Explanation,
    /// The stored columns that the query and its checks of keys read.
    pub reads: Vec<TableRead>,
    /// The owners' orders that it applies.
    pub orders: BTreeSet<OwnerOrder>,
    /// What the analyst is told beside the answer.
    pub notes: Vec<String>,
    /// The disclosures that the owners allow this query, as they are printed. Prices decide which of them it makes.
    pub permitted: BTreeSet<String>,
    facts: QueryFacts,
    checks: KeyChecks,
    digest: [u8; 32],
    /// The last stage, as it would be if the guesses were right.
    guessed_result: Option<Arc<Stage>>,
    planned: Mutex<Deep<Planned>>,
}

/// All that the stages follow from.
struct QueryFacts {
    prepared: Arc<Prepared>,
    costs: Costs,
    inputs: Arc<PlanningInputs>,
}

/// The stages that have been planned so far.
struct Planned {
    progress: Progress,
    stages: Vec<Arc<Stage>>,
}

impl QueryFacts {
    fn with<T>(&self, work: impl FnOnce(Members<'_>, Context<'_>) -> T) -> T {
        let QueryFacts { prepared, costs, inputs } = self;
        let members = Members {
            online: &inputs.online,
            clear: &*costs.clear,
            schema: &prepared.schema,
            sizes: &inputs.sizes,
            governance: prepared.governance.as_ref(),
            verdict: &prepared.verdict,
            permitted: &RefCell::default(),
        };
        let options = &prepared.options.on_links(inputs.measured_network);
        // An agent's sort is not verified, so no merge may rest on one. Nor may an agent sort by what an order decides.
        let parts = if inputs.online.agents.is_empty() { &inputs.parts[..] } else { &[] };
        let context = Context {
            model: &*costs.model,
            start: &costs.start,
            options,
            budget: &prepared.query.budget,
            memory: inputs.memory,
            parties: &inputs.parties,
            tables: &inputs.sizes,
            parts,
            labels: &inputs.labels,
            earlier_codes: &inputs.earlier_codes,
            stored: &|name| inputs.stored.contains(name),
        };
        work(members, context)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.prepared.verdict.notices.clone();
        notes.extend(self.prepared.absences(&self.inputs));
        notes.extend_from_slice(&self.inputs.notes);
        notes
    }
}

/// Plans a query on its materialized views, unless owners hold some of its rows or the views cannot be planned whole.
fn plan_with_views(
    cut: &WithViews,
    members: Members<'_>,
    context: Context<'_>,
    checks: &KeyChecks,
) -> Option<StagedPlan> {
    if !members.online.agents.is_empty() {
        return None;
    }
    let mut sizes = members.sizes.to_vec();
    for view in cut.query.names.materialized.iter() {
        let rows = reads_of(&view.plan).iter().map(|read| members.sizes[read.table].rows).max();
        sizes.push(TableSize { rows: rows.unwrap_or(0), ..TableSize::default() });
    }
    let members = Members { sizes: &sizes, ..members };
    orq_meter::optional(|| StageSearch { members, context, query: &cut.query, rules: &cut.rules, checks }.best())?.ok()
}

/// A whole view may pass `max_join_rows` where the part that the query asks for does not. So the plan with its views
/// written out is given unless it makes each test of that bound which the `kept` one makes, and so fails whenever that does.
fn plain_if_safer(
    kept: &StagedPlan,
    written_out: impl FnOnce() -> Result<StagedPlan, SqlError>,
) -> Option<Result<StagedPlan, SqlError>> {
    let overflows = |plan: &StagedPlan| -> BTreeSet<Fingerprint> {
        plan.stages.iter().filter_map(|stage| stage.result()).flat_map(|plan| plan.overflows.clone()).collect()
    };
    let tested = overflows(kept);
    if tested.is_empty() {
        return None;
    }
    let plain = written_out();
    let fails_alike = plain.as_ref().is_ok_and(|plain| tested.is_subset(&overflows(plain)));
    (!fails_alike).then_some(plain)
}

/// Whether a plan may take a materialized view whole.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Views {
    Kept,
    WrittenOut,
}

impl QueryPlan {
    pub(super) fn new(
        prepared: &Arc<Prepared>,
        costs: &Costs,
        inputs: &Arc<PlanningInputs>,
        checks: &KeyChecks,
        views: Views,
    ) -> Result<QueryPlan, SqlError> {
        let facts = QueryFacts { prepared: prepared.clone(), costs: costs.clone(), inputs: inputs.clone() };
        let mut reads = prepared.reads.clone();
        let (best, permitted) = facts.with(|members, context| {
            let written_out =
                || StageSearch { members, context, query: &prepared.logical, rules: &prepared.rules, checks }.best();
            let cut = prepared.with_views.as_ref().filter(|_| views == Views::Kept);
            let kept = cut.and_then(|cut| Some((cut, plan_with_views(cut, members, context, checks)?)));
            let best = match kept {
                None => written_out(),
                Some((cut, kept)) => match plain_if_safer(&kept, written_out) {
                    Some(plain) => plain,
                    None => {
                        reads.clone_from(&cut.reads);
                        Ok(kept)
                    }
                },
            };
            (best, members.permitted.take())
        });
        let StagedPlan { mut progress, mut stages, mut explanation, .. } = best?;
        explanation.set_input_rows(prepared.reads.iter().map(|read| inputs.sizes[read.table].rows as u64).sum());
        let mut hasher = blake3::Hasher::new();
        for stage in &stages {
            stage.digest_into(&mut hasher);
        }
        let guessed_result = stages.last().cloned();
        // Stages that stood on a guess are planned again once the sizes are known.
        if stages.iter().any(|stage| !stage.opens().is_empty()) {
            progress = facts.with(|members, _| progress.restarted(members));
            stages.clear();
        }
        for key in checks.opened.iter().chain(&checks.guarded).chain(&checks.deduplicated) {
            if let Some(read) = reads.iter_mut().find(|read| read.table == key.table) {
                read.columns.extend(&key.columns);
            }
        }
        let mut orders = BTreeSet::new();
        for stage in &stages {
            if let Stage::Mpc(stage) = &**stage {
                orders.extend(stage.plan.program.owner_orders());
            }
        }
        for order in &orders {
            let table = order.table as usize;
            if let Some(read) = reads.iter_mut().find(|read| read.table == table) {
                read.columns
                    .extend(&inputs.parts[table].parts[order.part as usize].orders[order.order as usize].columns);
            }
        }
        Ok(QueryPlan {
            explanation,
            reads,
            orders,
            notes: facts.notes(),
            permitted,
            facts,
            checks: checks.clone(),
            digest: hasher.finalize().into(),
            guessed_result,
            planned: Mutex::new(Deep::new(Planned { progress, stages })),
        })
    }

    /// The digest is equal at all members exactly if they are about to do the same.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    pub(super) fn prepared(&self) -> &Arc<Prepared> {
        &self.facts.prepared
    }

    pub fn scans(&self) -> &Scans {
        &self.facts.prepared.scans
    }

    pub fn schema(&self) -> &Schema {
        &self.facts.prepared.schema
    }

    pub fn inputs(&self) -> &PlanningInputs {
        &self.facts.inputs
    }

    /// The keys on which the first stages open a verdict.
    pub fn checked_keys(&self) -> &[UnverifiedKey] {
        &self.checks.opened
    }

    /// The keys whose collision fails the query at the analyst.
    pub fn guarded_keys(&self) -> &[UnverifiedKey] {
        &self.checks.guarded
    }

    /// The plan that delivers the result, with the sizes that earlier stages open guessed.
    pub fn guessed_result(&self) -> Option<&Plan> {
        self.guessed_result.as_ref()?.result()
    }

    /// The permutations that the parties have after the query. Of a query with agents, only some of these last.
    pub fn kept_permutations(&self) -> Vec<(Fingerprint, usize)> {
        let mut kept = Vec::new();
        for stage in &self.planned.lock().unwrap_or_else(PoisonError::into_inner).stages {
            if let Stage::Mpc(stage) = &**stage {
                kept.extend(stage.plan.kept_permutations());
            }
        }
        kept
    }

    /// The stage at this place. Those before it must have been asked for, and `opened` is what the last of them opened.
    /// There is none after that of [`Purpose::Result`](crate::stages::Purpose::Result).
    pub fn stage(&self, index: usize, opened: &[usize]) -> Result<Arc<Stage>, SqlError> {
        let Planned { progress, stages } = &mut **self.planned.lock().unwrap_or_else(PoisonError::into_inner);
        if index == stages.len() {
            let facts = &self.facts;
            let plan_next =
                || facts.with(|members, context| StagePlanner { members, context, progress }.next_stage(opened));
            stages.push(Arc::new(facts.prepared.query.budget.within(plan_next)?));
        }
        stages.get(index).cloned().ok_or_else(|| SqlError::new("a stage was asked for out of turn"))
    }

    /// What would narrow the margins, and which constraints would make the query cheaper. This plans it several times.
    pub fn advice(&self) -> Vec<String> {
        let QueryFacts { prepared, costs, inputs } = &self.facts;
        let Some(result) = self.guessed_result() else { return Vec::new() };
        let bytes_under = |schema: Schema| {
            // The owners would upload again, with the orders that this schema asks for.
            let mut inputs = PlanningInputs::clone(inputs);
            inputs.earlier_codes.clear();
            for (table, parts) in inputs.parts.iter_mut().enumerate() {
                for part in &mut parts.parts {
                    part.orders = schema.orders(table, part.rows);
                }
            }
            let prepared = prepared.over(schema).ok()?;
            let plan = QueryPlan::new(&prepared, costs, &Arc::new(inputs), &self.checks, Views::Kept).ok()?;
            Some(plan.explanation.bytes())
        };
        let mut all = prepared.verdict.noise.as_ref().map_or(Vec::new(), |noise| noise.advice.clone());
        let cheaper = prepared.query.budget.within(|| Ok(advice(result, prepared, inputs, &bytes_under)));
        all.extend(cheaper.unwrap_or_default());
        all
    }
}
