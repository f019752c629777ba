//! Plans the steps of a cut one after another, each once the sizes that came before it are known.

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Input, InputVector};
use orq_cost::{Cost, INPUT_RING_BITS, MAX_ROWS, Operation};

use super::cut::{Action, Step, Task};
use super::joint::Sorters;
use super::lineage::{PADDING, Sources};
use super::members::{Disclosure, Holders, LivePart};
use super::site::Site;
use super::stage::{Local, Match, MpcStage, Purpose, Stage, Work, derive_alone};
use crate::context::{Context, TableSize};
use crate::explain::Explanation;
use crate::keys::KeyChecks;
use crate::limits::MAX_PAIRS;
use crate::logical::{self, Names};
use crate::operators::{Delivery, Derived, Lowering};
use crate::plan::{Builder, Built, Lower, Lowered};
use crate::rewrite::{Rule, Rules};
use crate::schedule::Ending;

/// Before it is opened, a size is taken to be this part of its bound.
pub(super) const GUESSED_PART: usize = 4;

/// The nanoseconds that matching takes for a row of either side: with two multiplications on the curve, and without.
const BLIND_WORK: f64 = 55_000.0;
pub(super) const OPEN_WORK: f64 = 300.0;

/// A query as steps and the rest.
#[derive(Clone)]
pub(super) struct Cut {
    pub checks: KeyChecks,
    pub steps: Vec<Step>,
    /// Those that shaped the steps.
    pub rules: Vec<Rule>,
    pub rest: logical::Query,
}

pub(super) struct Course<'a> {
    pub holders: Holders<'a>,
    pub context: Context<'a>,
    pub state: &'a mut Progress,
}

/// How far the stages of a cut have been planned.
pub(super) struct Progress {
    pub cut: Cut,
    /// These three grow with each derived table.
    schema: Schema,
    sizes: Vec<TableSize>,
    derived: Vec<Derived>,
    /// How each derived table is made, until a plan reads it.
    earlier: Vec<Option<Explanation>>,
    checked: Vec<Explanation>,
    pub names: Names,
    /// If the last stage made several tables, how many of the sizes that it opens are of each.
    pub opening: Vec<usize>,
    planned: usize,
    /// The time of the work and the messages that are not the parties'.
    pub agent_seconds: f64,
}

impl Stage {
    /// The plan that delivers the result, if this is the last stage.
    pub fn result(&self) -> Option<&crate::plan::Plan> {
        if let Stage::Mpc(MpcStage { plan, purpose: Purpose::Result, .. }) = self { Some(plan) } else { None }
    }

    /// The bound on each size that is opened when the stage has run.
    pub fn opens(&self) -> Vec<usize> {
        match self {
            Stage::Local(Local { parts, disclosure: Some(_), .. }) => parts.iter().map(|part| part.rows).collect(),
            Stage::Match(Match { padded_to: None, limit, .. }) => vec![*limit],
            Stage::Mpc(MpcStage { plan, purpose: Purpose::Keep(..), .. }) => vec![plan.delivery.rows()],
            Stage::Publish(publish) => publish.bounds(),
            Stage::Local(_) | Stage::Match(_) | Stage::Mpc(_) => Vec::new(),
        }
    }

    pub(super) fn guesses(&self) -> Vec<usize> {
        match self {
            Stage::Match(Match { padded_to: None, sides, limit, .. }) => {
                vec![sides[0].0.rows.max(sides[1].0.rows).min(*limit)]
            }
            Stage::Publish(publish) => publish.guesses(),
            _ => self.opens().into_iter().map(|rows| rows.div_ceil(GUESSED_PART)).collect(),
        }
    }
}

impl Progress {
    pub fn new(holders: Holders<'_>, cut: Cut) -> Progress {
        Progress {
            schema: holders.schema.clone(),
            sizes: holders.tables.to_vec(),
            derived: Vec::new(),
            earlier: Vec::new(),
            checked: Vec::new(),
            names: cut.rest.names.clone(),
            opening: Vec::new(),
            planned: 0,
            agent_seconds: 0.0,
            cut,
        }
    }
}

impl Course<'_> {
    /// `opened` are the sizes that the stage before has opened.
    pub fn next(&mut self, opened: &[usize]) -> Result<Stage, SqlError> {
        let mut counts = std::mem::take(&mut self.state.opening);
        counts.extend((counts.is_empty() && !opened.is_empty()).then_some(opened.len()));
        let first = self.state.sizes.len() - counts.len();
        let mut opened = opened.iter();
        for (size, count) in self.state.sizes[first..].iter_mut().zip(counts) {
            size.rows = opened.by_ref().take(count).sum();
            if size.rows > MAX_ROWS {
                return Err(SqlError::limit(format!("a step has {} rows, over the limit of {MAX_ROWS}", size.rows)));
            }
        }
        self.state.planned += 1;
        if let Some(key) = self.state.cut.checks.opened.get(self.state.planned - 1).cloned() {
            let (sorts, built) =
                self.joint(&|lowering| lowering.repeated_key(&key).map(Lowered::from), Ending::Verdict)?;
            self.state.checked.push(built.plan.explanation.clone());
            return Ok(Stage::Mpc(MpcStage { sorts, plan: built.plan, purpose: Purpose::Key(key) }));
        }
        let Some(Step { action, disclosure, .. }) = self.state.cut.steps.get(self.state.derived.len()).cloned() else {
            return self.result();
        };
        match (action, disclosure) {
            (Action::Local(task), disclosure) => self.local(&task, disclosure),
            (Action::Match { sides, keys, is_blind, is_padded }, Some(disclosure)) => {
                self.matched(&sides, keys, (is_blind, is_padded), disclosure)
            }
            (Action::Publish { shares, is_aligned }, Some(disclosure)) => {
                self.published(&shares, is_aligned, disclosure)
            }
            (Action::Trim { plan, columns }, Some(disclosure)) => {
                self.kept(|lowering| lowering.shuffled_rows(plan.clone(), &columns), disclosure)
            }
            (Action::Groups { plan, keys, aggregates }, Some(disclosure)) => {
                self.kept(|lowering| lowering.grouped_rows(plan.clone(), &keys, &aggregates), disclosure)
            }
            (_, None) | (Action::Published, _) => Err(SqlError::new("a step would show something without consent")),
        }
    }

    pub fn add_table(&mut self, mut derived: Derived, rows: usize, explanation: Explanation) {
        derived.definition.name = format!("step {}", self.state.derived.len() + 1);
        self.state.schema.tables.push(derived.definition.clone());
        self.state.sizes.push(TableSize { rows, ..TableSize::default() });
        self.state.derived.push(derived);
        self.state.earlier.push(Some(explanation));
    }

    /// The task, each owner's padded rows, and how one of them does it.
    pub fn work(&mut self, task: &Task) -> Result<(Work, Vec<LivePart>, Explanation), SqlError> {
        let Holders { members, clear, schema, tables, .. } = self.holders;
        let max_join_rows = self.context.options.max_join_rows;
        let names = self.state.names.clone();
        // What holds for any subset of all rows holds for each owner's.
        let mut any_subset = tables.to_vec();
        if let Site::Parts(table) = task.site {
            any_subset[table].padded = true;
        }
        let whole = (task.plan.clone(), &task.columns[..]);
        let (mut derived, after) = derive_alone((schema, &any_subset), clear, max_join_rows, names.clone(), whole)?;
        self.state.names = after;
        if task.is_partial && matches!(task.site, Site::Parts(_)) {
            derived.forget_keys();
        }
        derived.all_valid = true;
        let mut work = Work { plan: task.plan.clone(), names, derived, max_join_rows };
        let mut parts = Vec::new();
        let mut slowest = None::<Explanation>;
        for LivePart { agent, rows, padded } in task.runners(&self.holders) {
            let mut own = tables.to_vec();
            if let Site::Parts(table) = task.site {
                own[table] = TableSize { rows, padded, version: 0 };
            }
            let (plan, (rows, all_valid)) = work.bounded_plan(schema, &own, clear)?;
            work.derived.all_valid &= all_valid;
            parts.push(LivePart { agent, rows, padded: false });
            slowest = slowest.filter(|it| it.seconds() >= plan.explanation.seconds()).or(Some(plan.explanation));
        }
        let slowest = slowest.ok_or_else(|| SqlError::new("a local step has no owner"))?;
        self.state.agent_seconds += slowest.seconds();
        let place = Vec::from_iter(parts.iter().map(|part| members.agents[part.agent].as_str())).join(", ");
        Ok((work, parts, slowest.done_at(place, self.context.model.senders())))
    }

    fn local(&mut self, task: &Task, disclosure: Option<Disclosure>) -> Result<Stage, SqlError> {
        let (work, parts, mut explanation) = self.work(task)?;
        let mut derived = work.derived.clone();
        derived.all_valid |= disclosure.is_some();
        explanation.disclose(disclosure.clone());
        self.add_table(derived, parts.iter().map(|part| part.rows).sum(), explanation);
        Ok(Stage::Local(Local { work, parts, disclosure }))
    }

    fn matched(
        &mut self,
        tasks: &[Task; 2],
        keys: usize,
        (is_blind, is_padded): (bool, bool),
        disclosure: Disclosure,
    ) -> Result<Stage, SqlError> {
        let (left, first, ours) = self.work(&tasks[0])?;
        let (right, second, theirs) = self.work(&tasks[1])?;
        let rows = [first[0].rows, second[0].rows];
        let ids = tasks.each_ref().map(|task| &task.columns[..keys]);
        let bounds =
            [right.derived.is_unique(ids[1]).then_some(rows[0]), left.derived.is_unique(ids[0]).then_some(rows[1])];
        let bound = bounds.into_iter().flatten().min();
        if is_padded && bound.is_none() {
            return Err(SqlError::new("a join whose size stays hidden needs a key on one side"));
        }
        let limit = bound.unwrap_or(self.context.options.max_join_rows.unwrap_or(MAX_PAIRS));
        let mut derived = Derived::joined([&left.derived, &right.derived], ids, &mut self.state.names);
        derived.all_valid = !is_padded;
        let definition = derived.definition.clone();
        let all = (rows[0] + rows[1]) as f64;

        // The first party passes on what the owners send each other.
        let mut relayed = Cost::new(self.context.model.senders());
        relayed.bytes[0] = all as u64 * if is_blind { 48 } else { 16 } + 8 * rows[0].min(rows[1]) as u64;
        relayed.clocks.fill(if is_blind { 6 } else { 4 });
        self.state.agent_seconds += all * if is_blind { BLIND_WORK } else { OPEN_WORK } / 1e9;
        let method = if is_blind { "private set intersection" } else { "keys in the open" };
        let mut explanation = ours.matched_with(theirs, method, limit);
        explanation.count_tally(&relayed);
        explanation.disclose(Some(disclosure.clone()));
        self.add_table(derived, limit, explanation);
        let sides = [(first[0], left), (second[0], right)];
        let padded_to = bound.filter(|_| is_padded);
        Ok(Stage::Match(Match { sides, definition, keys, is_blind, padded_to, limit, disclosure }))
    }

    fn kept(
        &mut self,
        lower: impl Fn(&mut Lowering<'_>) -> Result<(Delivery, Derived), SqlError>,
        disclosure: Disclosure,
    ) -> Result<Stage, SqlError> {
        let rows = |lowering: &mut Lowering<'_>| {
            let (delivery, derived) = lower(lowering)?;
            Ok(Lowered { delivery, table: Some(derived) })
        };
        let (sorts, Built { mut plan, table, .. }) = self.joint(&rows, Ending::Deliver)?;
        let derived = table.ok_or_else(|| SqlError::new("a stage made no table"))?;
        // Of the planes that were priced as sent, only the first is.
        let unsent = plan.delivery.planes.iter().skip(1).filter(|(bit, _)| bit.as_constant().is_none());
        plan.explanation.discount(&self.context.model.price(&Operation::Deliver(unsent.map(|it| it.1).collect())));
        plan.explanation.disclose(Some(disclosure.clone()));
        let purpose = Purpose::Keep(derived.definition.clone(), disclosure);
        self.add_table(derived, plan.delivery.rows(), plan.explanation.clone());
        Ok(Stage::Mpc(MpcStage { sorts, plan, purpose }))
    }

    fn result(&mut self) -> Result<Stage, SqlError> {
        let logical::Query { plan, outputs, selection, .. } = self.state.cut.rest.clone();
        let guarded = self.state.cut.checks.guarded.clone();
        let deliver = |lowering: &mut Lowering<'_>| {
            for key in guarded.iter() {
                lowering.guard_key(key)?;
            }
            lowering.deliver(plan.clone(), &outputs, Some(&selection)).map(Lowered::from)
        };
        let (sorts, built) = self.joint(&deliver, Ending::Deliver)?;
        let mut plan = self.holders.verdict.seal(built.plan)?;
        plan.explanation.show_key_checks();
        // A table that no plan scans has been made all the same.
        for earlier in self.state.earlier.iter().flatten().chain(&self.state.checked) {
            plan.explanation.count_stage(earlier);
        }
        if !self.is_only_stage() {
            plan.explanation.count_tally(self.context.start);
        }
        plan.explanation.count_rules(&self.state.cut.rules);
        Ok(Stage::Mpc(MpcStage { sorts, plan, purpose: Purpose::Result }))
    }

    /// Whether the parties run one plan, and nothing comes before it.
    fn is_only_stage(&self) -> bool {
        self.holders.members.agents.is_empty() && self.state.cut.checks.opened.is_empty()
    }

    fn joint(&mut self, lower: &Lower<'_>, ending: Ending) -> Result<(Vec<super::stage::AgentSort>, Built), SqlError> {
        let first_derived = self.holders.schema.tables.len();
        let rules = Rules::without(&self.context.options.disabled);
        let sources = |Input { table, part }: Input| -> Sources {
            let column = match part {
                InputVector::Valid => PADDING,
                InputVector::Null { column } | InputVector::Plane { column, .. } | InputVector::Number { column } => {
                    column as usize
                }
            };
            let Some(step) = (table as usize).checked_sub(first_derived).map(|step| &self.state.cut.steps[step]) else {
                return [(table as usize, column)].into();
            };
            let id = column.checked_sub(1).and_then(|place| step.columns.get(place)).map(|&id| id.into());
            step.lineage.behind(&id)
        };
        // One protocol serves all stages, so its start is counted once.
        let started = Cost::new(self.context.model.senders());
        let start = if self.is_only_stage() { self.context.start } else { &started };
        let sorters = Sorters { holders: self.holders, sources: &sources };
        let builder = Builder {
            schema: &self.state.schema,
            derived: &self.state.derived,
            context: &Context { tables: &self.state.sizes, start, ..self.context },
            rules: &rules,
            names: &self.state.names,
            has_sorter: &|nodes, key| sorters.sorter(nodes, key).is_some(),
            lower,
        };
        let (sorts, mut built) = sorters.plans(&builder, ending)?;
        self.state.names = std::mem::take(&mut built.names);
        let plan = &mut built.plan;
        for (table, earlier) in self.state.schema.tables[first_derived..].iter().zip(&mut self.state.earlier) {
            earlier.take_if(|earlier| plan.explanation.graft(&table.name, earlier));
        }
        let inputs = sorts.iter().map(|sort| &sort.key).chain([&*plan]).flat_map(|plan| plan.program.inputs());
        let bits: f64 = BTreeSet::from_iter(inputs).into_iter().map(|input| self.shared_bits(input)).sum();
        plan.explanation.hold((bits / 8.0) as u64 / self.context.model.components() as u64);
        self.state.agent_seconds += bits / 8.0 * self.context.options.network.seconds_per_byte();
        Ok((sorts, built))
    }

    /// About what agents send of one vector.
    fn shared_bits(&self, input: Input) -> f64 {
        let table = input.table as usize;
        let parts = &self.holders.members.parts;
        let rows = match table.checked_sub(parts.len()) {
            Some(step) => self.state.sizes[table].rows * usize::from(self.state.derived[step].from_owners),
            None => parts[table].iter().map(|part| part.rows).sum(),
        };
        let width = if matches!(input.part, InputVector::Number { .. }) { INPUT_RING_BITS } else { 1 };
        rows as f64 * f64::from(width) * self.context.model.components() as f64
    }
}
