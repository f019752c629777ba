//! One statement on its way from text to plan.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use orq_catalog::{Schema, SqlError};
use orq_error::{Error, Result};
use orq_mpc::Scheme;
use orq_planner::{
    Bound, Budget, Functions, Location, Options, PlanningInputs, Prepared, Query, QueryPlan, Script, Statement,
};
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

    /// The mode in a script of which only the plans are wanted.
    pub fn explained(self) -> Mode {
        if self == Mode::Analyze { Mode::Analyze } else { Mode::Explain }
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
    scheme: Scheme,
    script: Arc<str>,
    bound: Bound,
    prepared: Mutex<Option<Arc<Prepared>>>,
    planned: Mutex<Option<(Arc<Prepared>, Arc<QueryPlan>)>>,
}

/// The part of a script that has one query, and the settings since the query before it.
#[derive(Clone, Debug)]
pub struct Excerpt {
    bytes: Range<usize>,
    start: Location,
    /// The place of the query among the excerpt's statements.
    pub statement: usize,
}

/// What a script is read against.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub scheme: Scheme,
    pub schema: &'a Arc<Schema>,
    pub functions: &'a Functions,
    pub budget: &'a Budget,
}

/// Binds every query of the script. Also gives the options that its settings leave.
pub fn parse_script(sql: &str, source: Source<'_>, options: &Options) -> Result<(Vec<Task>, Options)> {
    // The parser counts places from after a byte order mark.
    let text: Arc<str> = sql.trim_start_matches('\u{feff}').into();
    let script = Script::parse_within(&text, source.budget).map_err(|error| error.in_source(&text))?;
    let Script { statements, starts } = script.with_functions(source.functions);
    let offsets = byte_offsets(&text, &starts);
    let mut options = options.clone();
    let mut tasks = Vec::new();
    let mut first = 0;
    for (place, statement) in statements.into_iter().enumerate() {
        let (query, mode) = match statement {
            Statement::Query(query) => (query, Mode::Run),
            Statement::Explain { query, analyze: true } => (query, Mode::Analyze),
            Statement::Explain { query, analyze: false } => (query, Mode::Explain),
            Statement::Set(setting) => {
                setting.apply(&mut options);
                continue;
            }
        };
        let mut task = Task::new(source, text.clone(), query, mode, options.clone())?;
        task.excerpt.statement = place - first;
        task.excerpt.bytes.end = offsets.get(place + 1).copied().unwrap_or(text.len());
        if first > 0 {
            task.excerpt.bytes.start = offsets[first];
            task.excerpt.start = starts[first];
        }
        tasks.push(task);
        first = place + 1;
    }
    Ok((tasks, options))
}

/// The offset of each of these places, which come in the order of the text.
fn byte_offsets(text: &str, places: &[Location]) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut here = Location::new(1, 1);
    for (offset, character) in text.char_indices() {
        if places.get(offsets.len()) == Some(&here) {
            offsets.push(offset);
        }
        here =
            if character == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
    }
    offsets.resize(places.len(), text.len());
    offsets
}

impl Task {
    /// Binds a query that was parsed from `script`.
    pub fn new(source: Source<'_>, script: Arc<str>, query: Query, mode: Mode, options: Options) -> Result<Task> {
        let bound = Bound::new(source.schema, query.with_budget(source.budget.clone()));
        let bound = bound.map_err(|error| error.in_source(&script))?;
        Ok(Task {
            mode,
            options,
            excerpt: Excerpt { bytes: 0..script.len(), start: Location::new(1, 1), statement: 0 },
            scheme: source.scheme,
            script,
            bound,
            prepared: Mutex::default(),
            planned: Mutex::default(),
        })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn schema(&self) -> &Schema {
        self.bound.schema()
    }

    /// The places in the schema of the tables that it names.
    pub fn tables(&self) -> &[usize] {
        &self.bound.tables
    }

    /// The query in a standard spelling, without comments.
    pub fn text(&self) -> String {
        self.bound.query().text()
    }

    /// The text of its [`Excerpt`].
    pub fn sql(&self) -> &str {
        &self.script[self.excerpt.bytes.clone()]
    }

    /// An error that points into [`sql`](Task::sql), as it points into the whole script.
    pub fn within_script(&self, error: Error) -> Error {
        error.within_script(self.excerpt.start.line, self.excerpt.start.column)
    }

    /// Refuses the query unless these policies allow it.
    pub fn prepare(&self, governance: Option<Governance>) -> Result<Arc<Prepared>> {
        let mut last = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(prepared) = last.as_ref().filter(|prepared| prepared.governance == governance) {
            return Ok(prepared.clone());
        }
        let prepared = self.bound.prepare(&self.options, governance).map_err(|error| self.in_sql(&error))?;
        Ok(last.insert(Arc::new(prepared)).clone())
    }

    pub fn plan(&self, prepared: &Arc<Prepared>, inputs: PlanningInputs) -> Result<Arc<QueryPlan>> {
        let mut last = self.planned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((of, plan)) = &*last
            && Arc::ptr_eq(of, prepared)
            && *plan.inputs() == inputs
        {
            return Ok(plan.clone());
        }
        let plan = Arc::new(prepared.plan(costs_of(self.scheme), inputs).map_err(|error| self.in_sql(&error))?);
        *last = Some((prepared.clone(), plan.clone()));
        Ok(plan)
    }

    fn in_sql(&self, error: &SqlError) -> Error {
        error.in_source(&self.script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_excerpts_of_a_script_hold_each_query_once_with_its_settings() {
        let schema = Arc::new(Schema::parse("CREATE TABLE t (a INTEGER)", 8).unwrap());
        let source = Source {
            scheme: Scheme::Rep3,
            schema: &schema,
            functions: &Functions::default(),
            budget: &Budget::default(),
        };
        let sql = "\u{feff}-- é\r\nSELECT 'é;'; SET max_join_rows = 5;\r\n;EXPLAIN SELECT a FROM t; (SELECT 1) -- end";
        let (tasks, options) = parse_script(sql, source, &Options::default()).unwrap();
        let excerpts = Vec::from_iter(tasks.iter().map(|task| (task.sql(), task.excerpt.statement, task.mode)));
        let expected = [
            ("-- é\r\nSELECT 'é;'; ", 0, Mode::Run),
            ("SET max_join_rows = 5;\r\n;EXPLAIN SELECT a FROM t; ", 1, Mode::Explain),
            ("(SELECT 1) -- end", 0, Mode::Run),
        ];
        assert_eq!(excerpts, expected);
        assert_eq!(options.max_join_rows, Some(5));
    }
}
