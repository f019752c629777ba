//! The SQL of a proposal: a script of queries with their settings, and the types of its parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use orq_catalog::{Schema, SqlError};
use orq_error::{Error, Result, excerpt};
use orq_planner::{Argument, Arguments, Bound, Budget, Options, Prepared, Query, Script, Statement};
use orq_policy::Governance;
use serde::{Deserialize, Serialize};

use crate::federation::id::Digest;
use crate::federation::units;
use crate::query::{Excerpt, Task, excerpts};

const MAX_SQL_BYTES: usize = 64 << 10;
const MAX_QUERIES: usize = 50;
const MAX_PARAMETERS: usize = 64;
const MAX_NAME_BYTES: usize = 63;

/// What an analyst writes of a proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub sql: String,
    pub parameters: BTreeMap<String, String>,
}

/// One of a template's queries.
pub(crate) struct ProposedQuery<'a> {
    template: &'a Template,
    /// The query, with the settings since the one before it.
    pub sql: &'a str,
    pub excerpt: Excerpt,
    /// The options as all the settings before the query leave them.
    pub options: Options,
}

impl Template {
    /// Cuts the script into its queries. Its own settings take the place of those in `options`.
    pub(crate) fn queries(&self, options: &Options, arguments: &Arguments) -> Result<Vec<ProposedQuery<'_>>> {
        if self.sql.len() > MAX_SQL_BYTES || self.parameters.len() > MAX_PARAMETERS {
            return Err(over_limit());
        }
        let text = self.sql.trim_start_matches('\u{feff}');
        let script = Script::parse(text).map_err(|error| error.in_source(text))?;
        let misshapen = || Error::invalid("a proposal is one or more queries, with any SET before each");
        if !matches!(script.statements.last(), Some(Statement::Query(_))) {
            return Err(misshapen());
        }
        let mut options = Options { max_join_rows: None, max_rows_per_person: None, ..options.clone() };
        let mut options_of_each = Vec::new();
        for statement in &script.statements {
            match statement {
                Statement::Query(_) => options_of_each.push(options.clone()),
                Statement::Set(setting) => setting.apply(&mut options),
                Statement::SetToParameter(setting) => {
                    setting.filled(arguments).map_err(|error| error.in_source(text))?.apply(&mut options);
                }
                Statement::Explain { .. } => return Err(misshapen()),
            }
        }
        if options_of_each.len() > MAX_QUERIES {
            return Err(over_limit());
        }
        let mut queries = Vec::new();
        for (excerpt, options) in excerpts(text, &script).into_iter().zip(options_of_each) {
            queries.push(ProposedQuery { template: self, sql: excerpt.of(text), excerpt, options });
        }
        Ok(queries)
    }

    /// Returns the queries, with sample values in their settings.
    pub(crate) fn sample_queries(&self) -> Result<Vec<ProposedQuery<'_>>> {
        self.queries(&Options::default(), &self.arguments(|_, ty| Argument::sample(ty))?)
    }

    /// Returns the tables that the queries read. Fails if one of them is not valid.
    pub fn tables(&self, schema: &Arc<Schema>, budget: &Budget) -> Result<Vec<usize>> {
        let mut tables = Vec::new();
        for query in self.sample_queries()? {
            tables.extend(query.tables(schema, budget)?);
        }
        tables.sort_unstable();
        tables.dedup();
        Ok(tables)
    }

    /// Hashes what the queries take from the schema, if that is the same for all values of the parameters.
    pub fn footprint(&self, schema: &Schema) -> Option<Digest> {
        let mut footprints = Vec::new();
        for query in self.sample_queries().ok()? {
            footprints.push(orq_planner::footprint(schema, &query.sample(&Budget::default(), true).ok()?).ok()?);
        }
        Some(Digest::of("footprint", &footprints))
    }

    fn arguments(&self, value: impl Fn(&str, &str) -> std::result::Result<Argument, String>) -> Result<Arguments> {
        arguments(&self.parameters, value)
    }
}

impl ProposedQuery<'_> {
    fn parse(&self) -> Result<Query> {
        let script = Script::parse(self.sql).map_err(|error| self.locate(error))?;
        match script.statements.into_iter().nth(self.excerpt.statement) {
            Some(Statement::Query(query)) => Ok(query),
            _ => Err(Error::invalid("the statement is not a query")),
        }
    }

    /// Whether the task is this query under these settings.
    pub(super) fn is_query_of(&self, task: &Task) -> bool {
        self.options == task.options && self.parse().is_ok_and(|query| task.asks(query))
    }

    /// Gives the query sample values. With `for_all_values`, the uses that it makes hold for any others too.
    fn sample(&self, budget: &Budget, for_all_values: bool) -> Result<Query> {
        let samples = self.template.arguments(|_, ty| {
            let sample = Argument::sample(ty)?;
            Ok(if for_all_values { sample.opened() } else { sample })
        })?;
        let query = self.parse()?.with_arguments(samples).at_time(units::now()).with_budget(budget.clone());
        Ok(if for_all_values { query.with_open_time() } else { query })
    }

    fn bind_sample(
        &self,
        schema: &Arc<Schema>,
        budget: &Budget,
        analyst: Option<&str>,
        for_all_values: bool,
    ) -> Result<Bound> {
        let query = self.sample(budget, for_all_values)?;
        let query = match analyst {
            Some(analyst) => query.for_analyst(analyst),
            None => query,
        };
        Bound::new(schema, query).map_err(|error| self.locate(error))
    }

    /// Checks the query, with sample values, against the owners' rules.
    pub fn prepare_sample(
        &self,
        schema: &Arc<Schema>,
        budget: &Budget,
        governance: Governance,
        for_all_values: bool,
    ) -> Result<Prepared> {
        let bound = self.bind_sample(schema, budget, Some(&governance.analyst), for_all_values)?;
        bound.prepare(&self.options, Some(governance)).map_err(|error| self.locate(error))
    }

    /// Returns the tables that the query reads. Fails if it is no valid query.
    pub fn tables(&self, schema: &Arc<Schema>, budget: &Budget) -> Result<Vec<usize>> {
        let tables_read = |for_all_values| -> Result<Vec<usize>> {
            let bound = self.bind_sample(schema, budget, None, for_all_values)?;
            bound.prepare(&self.options, None).map_err(|error| self.locate(error))?;
            Ok(bound.tables)
        };
        tables_read(true).or_else(|_| tables_read(false))
    }

    /// Gives an error in the query its place in the whole script.
    pub fn locate(&self, error: SqlError) -> Error {
        self.excerpt.locate(error.in_source(self.sql))
    }
}

fn over_limit() -> Error {
    Error::refused(format!(
        "a proposal may have up to {MAX_SQL_BYTES} bytes of SQL, {MAX_QUERIES} queries and {MAX_PARAMETERS} parameters"
    ))
}

/// Gives each parameter the argument that `value` makes of its name and type.
pub(super) fn arguments(
    parameters: &BTreeMap<String, String>,
    value: impl Fn(&str, &str) -> std::result::Result<Argument, String>,
) -> Result<Arguments> {
    let mut arguments = Arguments::default();
    for (name, ty) in parameters {
        let fault = |why: String| Error::invalid(format!("parameter {}: {why}", excerpt(name)));
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(fault(format!("a name has 1 to {MAX_NAME_BYTES} letters, digits and underscores")));
        }
        arguments.insert(name.clone(), value(name, ty).map_err(fault)?);
    }
    Ok(arguments)
}
