//! One query on its way from text to plan.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use orq_catalog::Schema;
use orq_error::{Error, Result, lock};
use orq_mpc::Scheme;
use orq_planner::{Bound, Budget, Functions, Location, Options, PlanningInputs, Prepared, Query, QueryPlan, Scans};
use orq_policy::Governance;

use crate::exec::costs_of;

/// What is asked of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It runs, and the answer is its rows.
    Run,
    /// Nothing runs, and the answer is its plan.
    Explain,
    /// It runs, and the answer is its plan with the measured figures.
    Analyze,
}

impl Mode {
    pub fn runs(self) -> bool {
        self != Mode::Explain
    }
}

/// A query that makes sense over the schema, with the options that hold for it.
///
/// It remembers how it was last prepared and planned. So members in one process that share a task, and have the same
/// public facts, do that work once.
pub struct Task {
    pub mode: Mode,
    pub options: Options,
    pub excerpt: Excerpt,
    /// This is what `now()` gives, in seconds since 1970.
    pub time: u64,
    analyst: String,
    scheme: Scheme,
    script: Arc<str>,
    bound: Bound,
    budget: Budget,
    judged: Mutex<Option<Judged>>,
    planned: Mutex<Option<Planned>>,
}

struct Judged {
    governance: Option<Governance>,
    prepared: Arc<Prepared>,
}

struct Planned {
    prepared: Arc<Prepared>,
    plan: Arc<QueryPlan>,
}

/// The part of a script that has one query, and the settings since the query before it.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub(super) bytes: Range<usize>,
    pub(crate) start: Location,
    /// This is the place of the query among the excerpt's statements.
    pub statement: usize,
}

impl Excerpt {
    /// Gives its text.
    pub(crate) fn of<'a>(&self, script: &'a str) -> &'a str {
        &script[self.bytes.clone()]
    }

    /// Makes an error that points into its text point into the whole script.
    pub(crate) fn locate(&self, error: Error) -> Error {
        error.within_script(self.start.line, self.start.column)
    }
}

/// What SQL is bound against.
#[derive(Clone, Copy)]
pub struct BindContext<'a> {
    pub scheme: Scheme,
    pub schema: &'a Arc<Schema>,
    pub functions: &'a Functions,
    pub budget: &'a Budget,
    /// This is what `current_user` gives.
    pub analyst: &'a str,
    /// This is what `now()` gives, in seconds since 1970.
    pub time: u64,
}

impl Task {
    /// Binds a query that was parsed from `script`.
    pub fn new(context: BindContext<'_>, script: Arc<str>, query: Query, mode: Mode, options: Options) -> Result<Task> {
        let query = query.at_time(context.time).for_analyst(context.analyst).with_budget(context.budget.clone());
        let bound = Bound::new(context.schema, query).map_err(|error| error.in_source(&script))?;
        Ok(Task {
            mode,
            options,
            excerpt: Excerpt { bytes: 0..script.len(), start: Location::new(1, 1), statement: 0 },
            time: context.time,
            analyst: context.analyst.to_owned(),
            scheme: context.scheme,
            script,
            bound,
            budget: context.budget.clone(),
            judged: Mutex::default(),
            planned: Mutex::default(),
        })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn schema(&self) -> &Schema {
        self.bound.schema()
    }

    /// Gives the places in the schema of the tables that it names.
    pub fn tables(&self) -> &[usize] {
        &self.bound.tables
    }

    /// Says which parts of those tables it reads.
    pub fn scans(&self) -> &Scans {
        &self.bound.scans
    }

    /// Whether the query depends on its [`time`](Task::time).
    pub fn reads_clock(&self) -> bool {
        self.bound.reads_clock()
    }

    /// Gives the query in a standard spelling, without comments.
    pub fn text(&self) -> String {
        self.bound.query().text()
    }

    /// Whether its query is this one, but for spacing, comments and the case of keywords and names.
    pub fn asks(&self, query: Query) -> bool {
        let bind = |query: Query| {
            let query = query.at_time(self.time).for_analyst(&self.analyst).with_budget(self.budget.clone());
            Bound::new(self.bound.schema(), query)
        };
        // Comparing the texts first saves binding every other query.
        query.text().eq_ignore_ascii_case(&self.text())
            && bind(query).is_ok_and(|other| other.computes_same_as(&self.bound))
    }

    /// Gives the text of its [`Excerpt`].
    pub fn sql(&self) -> &str {
        self.excerpt.of(&self.script)
    }

    /// Makes an error that points into [`sql`](Task::sql) point into the whole script.
    pub fn within_script(&self, error: Error) -> Error {
        self.excerpt.locate(error)
    }

    /// Refuses the query unless these policies allow it.
    pub fn prepare(&self, governance: Option<Governance>) -> Result<Arc<Prepared>> {
        let mut last = lock(&self.judged);
        if let Some(judged) = &*last
            && judged.governance == governance
        {
            return Ok(judged.prepared.clone());
        }
        let prepared = self.bound.prepare(&self.options, governance.clone());
        let prepared = Arc::new(prepared.map_err(|error| error.in_source(&self.script))?);
        *last = Some(Judged { governance, prepared: prepared.clone() });
        Ok(prepared)
    }

    pub fn plan(&self, prepared: &Arc<Prepared>, inputs: PlanningInputs) -> Result<Arc<QueryPlan>> {
        let mut last = lock(&self.planned);
        if let Some(planned) = &*last
            && Arc::ptr_eq(&planned.prepared, prepared)
            && *planned.plan.inputs() == inputs
        {
            return Ok(planned.plan.clone());
        }
        let plan = prepared.plan(costs_of(self.scheme), inputs).map_err(|error| error.in_source(&self.script))?;
        let plan = Arc::new(plan);
        *last = Some(Planned { prepared: prepared.clone(), plan: plan.clone() });
        Ok(plan)
    }
}
