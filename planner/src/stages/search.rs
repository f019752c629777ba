//! Looks for the cheapest way to cut a query into stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::SqlError;

use super::course::{Course, Cut, Progress};
use super::cut::{Choice, Cutter, Kind};
use super::members::Holders;
use super::site::{Site, into_unions};
use super::stage::Stage;
use crate::context::Context;
use crate::explain::Explanation;
use crate::keys::KeyChecks;
use crate::logical::{self, Expr, Selection};
use crate::prepare::Prepared;
use crate::rewrite::Rules;

/// The most choices that the search tries to reverse.
const MAX_TRIALS: usize = 24;

/// A leak, or more work for the parties, must bring the cost below this part of what it was.
const WORTHWHILE: f64 = 0.9;

/// All stages of one cut, with the sizes that they open guessed.
pub(super) struct Trial {
    pub progress: Progress,
    pub stages: Vec<Arc<Stage>>,
    pub explanation: Explanation,
    seconds: f64,
}

pub(super) struct Search<'a> {
    pub holders: Holders<'a>,
    pub context: Context<'a>,
    pub prepared: &'a Prepared,
    pub checks: &'a KeyChecks,
    pub offered: BTreeSet<Choice>,
}

impl Search<'_> {
    fn cut(&mut self, reversed: &BTreeSet<Choice>) -> Cut {
        let mut rest = self.prepared.logical.clone();
        let checks = self.checks.clone();
        if self.holders.members.agents.is_empty() {
            return Cut { checks, steps: Vec::new(), rules: self.prepared.rules.clone(), rest };
        }
        let names = std::mem::take(&mut rest.names);
        let mut plan = std::mem::take(&mut rest.plan);
        let rules = Rules::without(&self.context.options.disabled);
        let mut cutter =
            Cutter { holders: self.holders, names, rules, reversed, offered: BTreeSet::new(), steps: Vec::new() };
        if cutter.allows(Kind::LocalWork) {
            plan = plan.rewrite(&mut into_unions);
        }
        let selection = &mut rest.selection;
        if let Some(count) = selection.count.filter(|_| matches!(cutter.site(&mut plan), Site::Agent(_))) {
            let count = Some(count.saturating_add(selection.offset));
            plan = logical::Plan::Limit {
                input: Box::new(plan),
                selection: Selection { count, offset: 0, ..selection.clone() },
            };
        }
        let keys = selection.order.iter_mut().map(|key| &mut key.expr);
        let mut exprs: Vec<&mut Expr> = rest.outputs.iter_mut().map(|output| &mut output.expr).chain(keys).collect();
        let mut reads: Vec<Expr> = exprs.iter().map(|expr| (*expr).clone()).collect();
        rest.plan = cutter.place(plan, &mut reads);
        for (expr, placed) in exprs.iter_mut().zip(reads) {
            **expr = placed;
        }
        self.offered.extend(cutter.offered);
        rest.names = cutter.names;
        let rules = [&self.prepared.rules[..], &cutter.rules.fired()].concat();
        Cut { checks, steps: cutter.steps, rules, rest }
    }

    fn trial(&mut self, reversed: &BTreeSet<Choice>) -> Result<Trial, SqlError> {
        let mut progress = Progress::new(self.holders, self.cut(reversed));
        let mut course = Course { holders: self.holders, context: self.context, state: &mut progress };
        let mut stages: Vec<Arc<Stage>> = Vec::new();
        loop {
            let stage = Arc::new(course.next(&stages.last().map(|stage| stage.guesses()).unwrap_or_default())?);
            stages.push(stage.clone());
            if let Some(plan) = stage.result() {
                let seconds = plan.explanation.seconds() + progress.agent_seconds;
                return Ok(Trial { progress, stages, explanation: plan.explanation.clone(), seconds });
            }
        }
    }

    pub fn best(&mut self) -> Result<Trial, SqlError> {
        if self.holders.members.agents.is_empty() {
            return self.trial(&BTreeSet::new());
        }
        let mut reversed = BTreeSet::new();
        let mut tried = BTreeSet::new();
        let mut best = self.trial(&reversed);
        while let Some(choice) = self.offered.difference(&tried).next().cloned().filter(|_| tried.len() < MAX_TRIALS) {
            tried.insert(choice.clone());
            reversed.insert(choice.clone());
            match orq_meter::optional(|| self.trial(&reversed)) {
                Some(Ok(trial)) if best.as_ref().ok().is_none_or(|best| trial.seconds < WORTHWHILE * best.seconds) => {
                    best = Ok(trial);
                }
                _ => drop(reversed.remove(&choice)),
            }
        }
        // What cannot be planned with the owners' help is planned, or refused, as if they had uploaded.
        best.or_else(|_| self.trial(&BTreeSet::from([Choice::everywhere(Kind::LocalWork)])))
    }
}
