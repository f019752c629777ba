//! An analyst's run of a proposal, which may be a script of several queries.

use std::collections::BTreeMap;

use orq_error::{Error, Result};
use orq_planner::Noise;

use super::base::Client;
use crate::exec::Answer;
use crate::federation::consent::Proposal;
use crate::federation::facts::QueryRequest;
use crate::federation::id::JobId;
use crate::federation::units;
use crate::federation::wire::RunMode;
use crate::query::{Task, hand_out};

/// One query of a run, with the request that asks the parties for it.
struct Step {
    task: Task,
    request: QueryRequest,
}

impl Client {
    /// Runs a proposal, which uses up one of its approved runs, and hands over each answer as soon as it is ready. With
    /// `explains`, nothing runs, and the answers are the plans.
    pub fn run_proposal(
        &self,
        proposal: &Proposal,
        values: &BTreeMap<String, String>,
        explains: bool,
        take: &mut dyn FnMut(Answer) -> Result,
    ) -> Result {
        let steps = self.steps(proposal, values, !explains)?;
        if !explains {
            self.check_ahead(&steps)?;
        }
        hand_out(steps.iter().map(|step| self.answer(&step.task, &step.request)), take).outcome
    }

    /// Starts a run of a proposal, as [`detach`](Client::detach) does.
    pub fn detach_proposal<E: From<Error>>(
        &self,
        proposal: &Proposal,
        values: &BTreeMap<String, String>,
        mut started: impl FnMut(JobId) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let steps = self.steps(proposal, values, true)?;
        self.check_ahead(&steps)?;
        for Step { task, request } in &steps {
            started(self.start_detached(request).map_err(|error| task.within_script(error))?)?;
        }
        Ok(())
    }

    /// Fails if a query does not bind with these values.
    fn steps(&self, proposal: &Proposal, values: &BTreeMap<String, String>, runs: bool) -> Result<Vec<Step>> {
        let steps_at = |time: u64| -> Result<Vec<Step>> {
            let mut steps = Vec::new();
            for (request, excerpt) in QueryRequest::of_proposal(proposal, values, &self.options, time)? {
                let mut task = self.task_of(&request, self.home.name(), runs).map_err(|error| excerpt.locate(error))?;
                task.excerpt.start = excerpt.start;
                steps.push(Step { task, request });
            }
            Ok(steps)
        };
        let steps = steps_at(units::now())?;
        if steps.iter().any(|step| step.task.reads_clock()) { steps_at(self.agreed_time()?) } else { Ok(steps) }
    }

    /// Has every query of a script judged and planned before the first runs, so that a refusal spends nothing.
    fn check_ahead(&self, steps: &[Step]) -> Result {
        if steps.len() == 1 {
            return Ok(());
        }
        let mut earlier_noise = Vec::new();
        for (place, step) in steps.iter().enumerate() {
            self.check_step(step, &mut earlier_noise).map_err(|error| {
                let message =
                    format!("{}\n  this is query {} of the proposal, and none has run", error.message, place + 1);
                step.task.within_script(error.with_message(message))
            })?;
        }
        Ok(())
    }

    fn check_step(&self, step: &Step, earlier_noise: &mut Vec<Noise>) -> Result {
        let Step { task, request } = step;
        let (_, facts) = self.ask(request, RunMode::Check)?;
        let plan = facts.plan_task(task)?;
        facts.memory_limit.check(plan.explanation.memory(), "this query")?;
        // The budgets must pay for all the queries together.
        if let Some(mut governance) = facts.rules.and_then(|rules| rules.governance(task.schema())) {
            for noise in earlier_noise.iter() {
                governance.charge(&noise.owners, noise.charge);
            }
            earlier_noise.extend(task.prepare(Some(governance))?.verdict.noise.clone());
        }
        Ok(())
    }
}
