//! Looks for the cheapest way to cut a query into stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::SqlError;

use super::fragment::{Decision, DecisionKind, Fragments, fragment_query};
use super::members::Members;
use super::progress::{Progress, StagePlanner};
use super::stage::Stage;
use crate::context::{Context, KeyChecks};
use crate::explain::Explanation;
use crate::logical;
use crate::rewrite::{Rule, Rules};

/// The most decisions that the search tries to reverse.
const MAX_TRIALS: usize = 24;

/// A leak, or more work for the parties, must bring the cost below this part of what it was.
const WORTHWHILE: f64 = 0.9;

/// All stages of one way to cut a query, with the sizes that they open guessed.
pub(crate) struct StagedPlan {
    pub progress: Progress,
    pub stages: Vec<Arc<Stage>>,
    pub explanation: Explanation,
    seconds: f64,
}

pub(crate) struct StageSearch<'a> {
    pub members: Members<'a>,
    pub context: Context<'a>,
    pub query: &'a logical::Query,
    /// The rules that have rewritten the query.
    pub rules: &'a [Rule],
    pub checks: &'a KeyChecks,
}

impl StageSearch<'_> {
    pub fn best(&self) -> Result<StagedPlan, SqlError> {
        if !self.members.agents_may_work() {
            return self.plan(Fragments { steps: Vec::new(), rules: Vec::new(), rest: self.query.clone() });
        }
        let mut offered = BTreeSet::new();
        let mut reversed = BTreeSet::new();
        let mut tried = BTreeSet::new();
        let mut best = self.plan_with(&reversed, &mut offered);
        while tried.len() < MAX_TRIALS
            && let Some(decision) = offered.difference(&tried).next().cloned()
        {
            tried.insert(decision.clone());
            reversed.insert(decision.clone());
            let seconds_to_beat = best.as_ref().ok().map(|best| WORTHWHILE * best.seconds);
            match orq_meter::optional(|| self.plan_with(&reversed, &mut offered)) {
                Some(Ok(trial)) if seconds_to_beat.is_none_or(|seconds| trial.seconds < seconds) => best = Ok(trial),
                _ => {
                    reversed.remove(&decision);
                }
            }
        }
        // What cannot be planned with the owners' help is planned, or refused, as if they had uploaded.
        best.or_else(|_| self.plan_with(&BTreeSet::from([Decision::everywhere(DecisionKind::LocalWork)]), &mut offered))
    }

    /// Plans the query with these decisions reversed. All the decisions that come up are added to `offered`.
    fn plan_with(
        &self,
        reversed: &BTreeSet<Decision>,
        offered: &mut BTreeSet<Decision>,
    ) -> Result<StagedPlan, SqlError> {
        let rules = Rules::without(&self.context.options.disabled);
        self.plan(fragment_query(self.members, rules, self.query.clone(), reversed, offered))
    }

    fn plan(&self, mut fragments: Fragments) -> Result<StagedPlan, SqlError> {
        fragments.rules.extend(self.rules);
        let mut progress = Progress::new(self.members, fragments, self.checks.clone());
        let mut planner = StagePlanner { members: self.members, context: self.context, progress: &mut progress };
        let mut stages = Vec::new();
        let mut guesses = Vec::new();
        loop {
            let stage = Arc::new(planner.next_stage(&guesses)?);
            stages.push(stage.clone());
            if let Some(plan) = stage.result() {
                let seconds = plan.explanation.seconds() + progress.agent_seconds;
                return Ok(StagedPlan { progress, stages, explanation: plan.explanation.clone(), seconds });
            }
            guesses = stage.guesses();
        }
    }
}
