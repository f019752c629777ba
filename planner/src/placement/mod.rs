//! Leaves work to owners that are online, and takes the leaks that they allow, where that is cheaper.
//!
//! 1. `site` finds who can compute each relation alone, and `lineage` which stored columns each value depends on.
//! 2. `cut`, with `joins`, `aggregates`, `rank_keys` and `public`, turns the logical plan into steps that each make a
//!    derived table. Where it has a choice, it names it. A leak is offered only if every owner of every column behind it
//!    allows it.
//! 3. `course` plans those steps as [`Stage`]s, with the same lowering and prices as any plan. `joint` hands sorts to
//!    the agents that may know their keys.
//! 4. The search here reverses one choice at a time, and keeps what is cheaper. It guesses the sizes that are not yet
//!    known, so no choice depends on a value. A run plans each stage again once the real sizes are open.

mod aggregates;
mod course;
mod cut;
mod joins;
mod joint;
mod lineage;
mod members;
mod public;
mod publish;
mod pushdown;
mod rank_keys;
mod site;
mod stage;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use orq_catalog::{Schema, SqlError};

pub use members::{Disclosure, LivePart, Members};
pub use pushdown::Grouping;
pub use stage::{AgentSort, Equality, Joint, Local, Match, Publish, Purpose, Role, Side, Stage, Work, planes_of};

use crate::logical::{self, Expr, Selection};
use crate::rules::Rules;
use crate::{Context, Explanation, Prepared};
use course::{Course, Cut};
use cut::{Choice, Cutter, Kind};
use members::Holders;
use site::{Site, into_unions};

/// The most choices that the search tries to reverse.
const MAX_TRIALS: usize = 24;

/// A leak, or more work for the parties, must bring the cost below this part of what it was.
const WORTHWHILE: f64 = 0.9;

/// A query as stages. Members in one process may share it, since it holds only public facts.
pub struct Placement<'a> {
    /// With the sizes that stages open guessed.
    pub explanation: Explanation,
    /// The tables whose keys the first stages check across their parts.
    pub key_checks: Vec<usize>,
    holders: Holders<'a>,
    planned: Mutex<(Course<'a>, Vec<Arc<Stage>>)>,
}

struct Trial<'a> {
    course: Course<'a>,
    stages: Vec<Arc<Stage>>,
    explanation: Explanation,
    seconds: f64,
}

struct Search<'a> {
    holders: Holders<'a>,
    context: Context<'a>,
    query: logical::Query,
    checks: Vec<usize>,
    offered: BTreeSet<Choice>,
}

impl<'a> Search<'a> {
    fn cut(&mut self, reversed: &BTreeSet<Choice>) -> Cut {
        let mut rest = self.query.clone();
        let (names, mut plan) = (std::mem::take(&mut rest.names), std::mem::take(&mut rest.plan));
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
        exprs.iter_mut().zip(reads).for_each(|(expr, placed)| **expr = placed);
        self.offered.extend(cutter.offered);
        rest.names = cutter.names;
        Cut { checks: self.checks.clone(), steps: cutter.steps, rules: cutter.rules.fired(), rest }
    }

    fn trial(&mut self, reversed: &BTreeSet<Choice>) -> Result<Trial<'a>, SqlError> {
        let mut course = Course::new(self.holders, self.context, self.cut(reversed));
        let mut stages: Vec<Arc<Stage>> = Vec::new();
        loop {
            let stage = Arc::new(course.next(&stages.last().map(|stage| stage.guesses()).unwrap_or_default())?);
            stages.push(stage.clone());
            if let Some(plan) = stage.result() {
                let seconds = plan.explanation.seconds() + course.agent_seconds;
                return Ok(Trial { course, stages, explanation: plan.explanation.clone(), seconds });
            }
        }
    }

    fn best(&mut self) -> Result<Trial<'a>, SqlError> {
        let (mut reversed, mut tried) = (BTreeSet::new(), BTreeSet::new());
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

impl<'a> Placement<'a> {
    pub(crate) fn new(
        prepared: &'a Prepared<'a>,
        query: logical::Query,
        context: &Context<'a>,
        members: &Members<'a>,
    ) -> Result<Placement<'a>, SqlError> {
        let (schema, consent, verdict) = (prepared.schema(), prepared.governance(), &prepared.verdict);
        let holders = Holders { members: *members, schema, tables: context.tables, consent, verdict };
        let reads: Vec<usize> = prepared.reads.iter().map(|read| read.table).collect();
        // The parties have checked what was uploaded, and each owner its own part.
        let needs_check = |&table: &usize| {
            let parts = members.parts[table].iter().filter(|part| part.rows > 0).count();
            !schema.tables[table].keys.is_empty() && parts > 0 && holders.live(table).len() != 1
        };
        let checks = reads.iter().copied().filter(needs_check).collect();
        let mut search = Search { holders, context: *context, query, checks, offered: BTreeSet::new() };
        let Trial { course, stages, mut explanation, .. } = search.best()?;
        explanation.input_rows = reads.iter().map(|&table| context.tables[table].rows as u64).sum();
        let planned = match stages.iter().all(|stage| stage.opens().is_empty()) {
            true => (course, stages),
            false => (Course::new(holders, *context, course.into_cut()), Vec::new()),
        };
        Ok(Placement { explanation, key_checks: search.checks, holders, planned: Mutex::new(planned) })
    }

    pub fn schema(&self) -> &'a Schema {
        self.holders.schema
    }

    pub fn members(&self) -> &Members<'a> {
        &self.holders.members
    }

    /// The stage at this place. Those before it must have been asked for, and `opened` is what the last of them opened.
    /// There is none after that of [`Purpose::Result`].
    pub fn stage(&self, index: usize, opened: &[usize]) -> Result<Arc<Stage>, SqlError> {
        let (course, stages) = &mut *self.planned.lock().unwrap_or_else(PoisonError::into_inner);
        if index == stages.len() {
            let budget = course.context.budget;
            stages.push(Arc::new(budget.within(|| course.next(opened))?));
        }
        stages.get(index).cloned().ok_or_else(|| SqlError::new("a stage was asked for out of turn"))
    }
}
