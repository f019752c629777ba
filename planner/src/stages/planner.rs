//! Plans the next stage of a query. The stages that the parties run are here, and the owners' in `owner_stages`.

use orq_catalog::SqlError;
use orq_circuit::{Input, InputVector};
use orq_cost::{Cost, INPUT_RING_BITS, Operation};
use orq_error::ErrorCode;
use orq_policy::ColumnRef;

use super::agent_sorts::{AgentFinder, WithAgentSorts, build_with_agents};
use super::fragment::{Action, Fragment};
use super::lineage::{PADDING, Sources};
use super::owner_stages::{local_stage, match_stage, publish_stage};
use super::progress::StagePlanner;
use super::stage::{MpcStage, Purpose, Stage, inputs_of};
use crate::context::{Context, Disclosure, KeyChecks, UnverifiedKey};
use crate::logical::{self, Expr};
use crate::operators::{DerivedTable, deliver, drop_repeats, grouped_rows, guard_key, repeated_key, shuffled_rows};
use crate::plan::{Built, Lower, Plan, PlanBuilder};
use crate::policy::Verdict;
use crate::rewrite::Rules;
use crate::schedule::Ending;

impl StagePlanner<'_> {
    /// The checks of keys come first, then the fragments, and last the result. `opened` are the sizes that the stage
    /// before has opened.
    pub fn next_stage(&mut self, opened: &[usize]) -> Result<Stage, SqlError> {
        self.progress.resize_last_tables(opened)?;
        let progress = &*self.progress;
        if let Some(key) = progress.checks.opened.get(progress.key_checks.len()).cloned() {
            return self.key_check_stage(key);
        }
        let Some(Fragment { action, disclosure, .. }) = progress.fragments.steps.get(progress.derived.len()).cloned()
        else {
            return self.result_stage();
        };
        match (action, disclosure) {
            (Action::Local(task), disclosure) => local_stage(self, &task, disclosure),
            (Action::Match(task), Some(disclosure)) => match_stage(self, &task, disclosure),
            (Action::Publish { sides, is_aligned }, Some(disclosure)) => {
                publish_stage(self, &sides, is_aligned, disclosure)
            }
            (Action::Trim { plan, columns }, Some(disclosure)) => {
                self.keep_stage(disclosure, &|cx| Ok(shuffled_rows(cx, plan.clone(), &columns)?.into()))
            }
            (Action::OpenGroups { plan, keys, aggregates }, Some(disclosure)) => {
                self.keep_stage(disclosure, &|cx| Ok(grouped_rows(cx, plan.clone(), &keys, &aggregates)?.into()))
            }
            (_, None) | (Action::Published, _) => Err(SqlError::new("a step would show something without consent")),
        }
    }

    fn key_check_stage(&mut self, key: UnverifiedKey) -> Result<Stage, SqlError> {
        let WithAgentSorts { sorts, built } = self.build(Ending::Verdict, &|cx| Ok(repeated_key(cx, &key)?.into()))?;
        self.progress.key_checks.push(built.plan.explanation.clone());
        Ok(Stage::Mpc(MpcStage { sorts, plan: built.plan, purpose: Purpose::Key(key) }))
    }

    /// The parties open which rows are valid, and keep those as a table.
    fn keep_stage(&mut self, disclosure: Disclosure, lower: &Lower<'_, DerivedTable>) -> Result<Stage, SqlError> {
        let WithAgentSorts { sorts, built: Built { mut plan, table, .. } } = self.build(Ending::Deliver, lower)?;
        // Of the planes that were priced as sent, only the first is.
        let unsent = plan.delivery.planes.iter().skip(1).filter(|(bit, _)| bit.as_constant().is_none());
        let unsent = Operation::Deliver(unsent.map(|&(_, rows)| rows).collect());
        plan.explanation.discount(&self.context.model.price(&unsent));
        plan.explanation.disclose(&disclosure);
        let purpose = Purpose::Keep(table.definition.clone(), disclosure);
        self.progress.add_table(table, plan.delivery.rows(), plan.explanation.clone());
        Ok(Stage::Mpc(MpcStage { sorts, plan, purpose }))
    }

    fn result_stage(&mut self) -> Result<Stage, SqlError> {
        let logical::Query { plan: rest, outputs, selection, .. } = self.progress.fragments.rest.clone();
        let KeyChecks { guarded, deduplicated, .. } = self.progress.checks.clone();
        let WithAgentSorts { sorts, built: Built { mut plan, .. } } = self.build(Ending::Deliver, &|cx| {
            for key in &guarded {
                guard_key(cx, key)?;
            }
            for key in &deduplicated {
                drop_repeats(cx, key)?;
            }
            Ok(deliver(cx, rest.clone(), &outputs, Some(&selection))?.into())
        })?;
        refuse_faults_under_threshold(self.members.verdict, &plan)?;

        let explanation = &mut plan.explanation;
        explanation.notices.clone_from(&self.members.verdict.notices);
        explanation.noise.clone_from(&self.members.verdict.noise);
        explanation.plan.attach_key_checks();
        // A table that no plan scans has been made all the same.
        for earlier in self.progress.unread.iter().flatten().chain(&self.progress.key_checks) {
            explanation.count_earlier(earlier);
        }
        if !self.is_only_stage() {
            explanation.count_cost(self.context.start);
        }
        explanation.count_rules(&self.progress.fragments.rules);
        Ok(Stage::Mpc(MpcStage { sorts, plan, purpose: Purpose::Result }))
    }

    /// Whether the parties run one plan, and nothing comes before it.
    fn is_only_stage(&self) -> bool {
        self.members.online.agents.is_empty() && self.progress.checks.opened.is_empty()
    }

    /// Builds a plan for the parties, on the tables that earlier stages have made too.
    fn build<T>(&mut self, ending: Ending, lower: &Lower<'_, T>) -> Result<WithAgentSorts<T>, SqlError> {
        // One protocol serves all stages, so its start is counted once.
        let started = Cost::new(self.context.model.senders());
        let start = if self.is_only_stage() { self.context.start } else { &started };
        // Workers read only the store, and not what agents send or an earlier stage has left in a party's memory.
        let reads_only_the_store = self.is_only_stage() && self.progress.fragments.steps.is_empty();
        let parties = if reads_only_the_store { self.context.parties } else { &[] };
        let agents = AgentFinder { members: self.members, sources: &|input| self.sources_of(input) };
        let builder = PlanBuilder {
            schema: &self.progress.schema,
            derived: &self.progress.derived,
            context: &Context { tables: &self.progress.sizes, start, parties, ..self.context },
            rules: &Rules::without(&self.context.options.disabled),
            names: &self.progress.names,
            has_agent: &|nodes, key| agents.agent_for(nodes, key).is_some(),
        };
        let WithAgentSorts { sorts, mut built } = build_with_agents(&agents, &builder, ending, lower)?;
        self.progress.names = std::mem::take(&mut built.names);

        let plan = &mut built.plan;
        let first_derived = self.members.schema.tables.len();
        for (index, unread) in self.progress.unread.iter_mut().enumerate() {
            if let Some(earlier) = unread
                && plan.explanation.graft(first_derived + index, earlier)
            {
                *unread = None;
            }
        }
        let shared_bits: f64 = inputs_of(&sorts, plan).into_iter().map(|input| self.shared_bits(input)).sum();
        let shared_bytes = shared_bits / 8.0;
        plan.explanation.hold(shared_bytes as u64 / self.context.model.components() as u64);
        self.progress.agent_seconds += shared_bytes * self.context.options.network.seconds_per_byte();
        Ok(WithAgentSorts { sorts, built })
    }

    /// The stored columns behind an input of a stage.
    fn sources_of(&self, input: Input) -> Sources {
        let table = input.table as usize;
        let column = match input.part {
            InputVector::Valid => PADDING,
            InputVector::Null { column } | InputVector::Plane { column, .. } | InputVector::Number { column } => {
                column as usize
            }
        };
        let Some(index) = table.checked_sub(self.members.schema.tables.len()) else {
            return Sources::from([ColumnRef { table, column }]);
        };
        // The first column of a derived table is its valid bit, which depends only on what decides its rows.
        let fragment = &self.progress.fragments.steps[index];
        let id = column.checked_sub(1).and_then(|place| fragment.columns.get(place));
        fragment.lineage.behind(&id.copied().map(Expr::from))
    }

    /// About the bits that agents send of one vector.
    fn shared_bits(&self, input: Input) -> f64 {
        let table = input.table as usize;
        let parts = &self.members.online.parts;
        let rows = match table.checked_sub(parts.len()) {
            Some(index) if self.progress.derived[index].from_owners => self.progress.sizes[table].rows,
            Some(_) => 0,
            None => parts[table].iter().map(|part| part.rows).sum(),
        };
        let width = if matches!(input.part, InputVector::Number { .. }) { INPUT_RING_BITS } else { 1 };
        rows as f64 * f64::from(width) * self.context.model.components() as f64
    }
}

/// The last check of the owners' policies, once it is known whether the plan can fail on a count of rows. Under a
/// threshold it must not. A key that two owners have is no such failure, since the analyst does not choose what it
/// tests.
fn refuse_faults_under_threshold(verdict: &Verdict, plan: &Plan) -> Result<(), SqlError> {
    // Under noise, each release has refused the faults below it, and those above it tell of no person.
    let Some(notice) = verdict.notices.first().filter(|_| verdict.noise.is_none()) else { return Ok(()) };
    let Some(fault) = plan.delivery.faults.iter().find(|fault| fault.error.code != ErrorCode::RepeatedKey) else {
        return Ok(());
    };
    let fault = fault.error.message.lines().next().unwrap_or_default();
    let why = format!("this query could fail with `{fault}`, which would tell of fewer people");
    Err(SqlError::policy(format!("refused by policy:\n  {notice}\n  {why}"))
        .help("join and look up on declared keys, or aggregate inside the subquery"))
}
