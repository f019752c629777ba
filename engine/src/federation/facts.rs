//! The public facts from which the parties and the analyst each make the same plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::Schema;
use orq_circuit::Fingerprint;
use orq_error::{Error, Result};
use orq_mpc::{Form, Scheme};
use orq_planner::{
    Budget, Context, Options, PlanningInputs, Query, QueryPlan, Script, Statement, TableSize, UnverifiedKey,
};
use serde::{Deserialize, Serialize};

use super::consent::{Invocation, Proposal, QueryRules};
use super::id::{Digest, Hex, Id};
use super::online::OnlineAgents;
use crate::exec::with_context;
use crate::query::{BindContext, Mode, Task};

/// One query, with the options that hold for it. `sql` may have settings before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRequest {
    pub sql: String,
    pub statement: usize,
    network: String,
    sort: String,
    disabled: Vec<String>,
    max_join_rows: Option<usize>,
    pub invocation: Option<Invocation>,
}

impl QueryRequest {
    pub fn new(sql: &str, statement: usize, options: &Options) -> QueryRequest {
        QueryRequest {
            sql: sql.into(),
            statement,
            network: options.network.to_string(),
            sort: options.sort.to_string(),
            disabled: options.disabled.iter().map(|rule| rule.name().into()).collect(),
            max_join_rows: options.max_join_rows,
            invocation: None,
        }
    }

    /// The proposal's own settings take the place of those in `options`.
    pub fn of_proposal(
        proposal: &Proposal,
        values: BTreeMap<String, String>,
        options: &Options,
    ) -> Result<QueryRequest> {
        let (_, statement, options) = proposal.template().parse(options)?;
        let invocation = Invocation { proposal: proposal.id, parameters: proposal.parameters.clone(), values };
        Ok(QueryRequest { invocation: Some(invocation), ..QueryRequest::new(&proposal.sql, statement, &options) })
    }

    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            network: self.network.parse().map_err(Error::invalid)?,
            sort: self.sort.parse().map_err(Error::invalid)?,
            disabled: self.disabled.iter().map(|rule| rule.parse().map_err(Error::invalid)).collect::<Result<_>>()?,
            max_join_rows: self.max_join_rows.map(|rows| rows.min(orq_cost::MAX_ROWS)),
        })
    }

    /// Binds the query. Unless it `runs`, it is only explained.
    pub fn task(&self, scheme: Scheme, schema: &Arc<Schema>, budget: &Budget, runs: bool) -> Result<Task> {
        let (query, explains, options) = self.parse(budget)?;
        let mode = match (runs, explains) {
            (false, _) => Mode::Explain,
            (true, false) => Mode::Run,
            (true, true) => Mode::Analyze,
        };
        let source = BindContext { scheme, schema, functions: &Default::default(), budget };
        let mut task = Task::new(source, self.sql.as_str().into(), query, mode, options)?;
        task.excerpt.statement = self.statement;
        Ok(task)
    }

    /// The query, whether it stood under `EXPLAIN`, and its options.
    fn parse(&self, budget: &Budget) -> Result<(Query, bool, Options)> {
        let options = self.options()?;
        let script = Script::parse_within(&self.sql, budget).map_err(|error| error.in_source(&self.sql))?;
        let arguments = self.invocation.as_ref().map(Invocation::arguments).transpose()?.unwrap_or_default();
        match script.statements.into_iter().nth(self.statement) {
            Some(Statement::Query(query)) => Ok((query.with_arguments(arguments), false, options)),
            Some(Statement::Explain { query, .. }) => Ok((query, true, options)),
            _ => Err(Error::invalid("the statement is not a query")),
        }
    }
}

/// What the parties hold, as far as plans depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicFacts {
    /// By place in the schema.
    pub tables: Vec<Size>,
    /// The permutations that every party has.
    pub stored: BTreeSet<Digest>,
    /// The least of the parties' limits, and whose that is.
    pub memory_limit: (u64, String),
    /// For a query, the owners' say over it.
    pub rules: Option<QueryRules>,
    /// For a query that reads live parts. `tables` does not count their rows.
    #[serde(rename = "presence")]
    pub online: Option<OnlineAgents>,
    /// For a query, the keys of its tables that two owners may have in common.
    #[serde(default)]
    pub unverified_keys: Vec<UncheckedKey>,
    /// For each table of a query, the owners that are granted `INSERT` by name and have no rows there.
    #[serde(default)]
    pub absent_owners: BTreeMap<usize, Vec<String>>,
}

/// An [`UnverifiedKey`], by its place among its table's keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UncheckedKey {
    pub table: usize,
    pub key: usize,
    pub may_reveal_collision: bool,
    pub analyst_may_upload: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u32,
    pub padded: bool,
    pub version: Id,
}

impl PublicFacts {
    /// For a plan that no analyst wrote.
    pub fn plan<T>(&self, scheme: Scheme, options: &Options, plan: impl FnOnce(&Context<'_>) -> T) -> T {
        with_context(scheme, options, &self.sizes(), &|name| self.stored.contains(&Hex(name.0)), plan)
    }

    fn sizes(&self) -> Vec<TableSize> {
        let size = |size: &Size| TableSize {
            rows: size.rows as usize,
            padded: size.padded,
            version: u128::from_le_bytes(size.version.0),
        };
        self.tables.iter().map(size).collect()
    }

    /// The basis as the planner takes it. It may be the parties' word, so it is checked against the schema.
    pub fn inputs(&self, schema: &Schema) -> Result<PlanningInputs> {
        if self.tables.len() != schema.tables.len() {
            return Err(misfit());
        }
        let mut inputs = PlanningInputs::new(self.sizes());
        inputs.stored = self.stored.iter().map(|name| Fingerprint(name.0)).collect();
        for (&table, owners) in &self.absent_owners {
            inputs.absent_owners.get_mut(table).ok_or_else(misfit)?.clone_from(owners);
        }
        for &UncheckedKey { table, key, may_reveal_collision, analyst_may_upload } in &self.unverified_keys {
            let columns = schema.tables.get(table).and_then(|table| table.keys.get(key)).ok_or_else(misfit)?.clone();
            inputs.unverified_keys.push(UnverifiedKey { table, columns, may_reveal_collision, analyst_may_upload });
        }
        if let Some(online) = &self.online {
            online.add_to(&mut inputs, schema)?;
        }
        Ok(inputs)
    }

    /// Holds the task against the owners' rules, and plans it as the parties do.
    pub(crate) fn plan_task(&self, task: &Task) -> Result<Arc<QueryPlan>> {
        let prepared = self.rules.as_ref().map_or_else(|| task.prepare(None), |rules| rules.prepare(task))?;
        task.plan(&prepared, self.inputs(task.schema())?)
    }

    /// Gives `bytes` back, unless a party's memory limit is lower.
    pub fn within_limit(&self, bytes: u64, what: &str) -> Result<u64> {
        let (limit, party) = &self.memory_limit;
        if bytes > *limit {
            let needed = orq_planner::spelled_bytes(bytes as f64);
            let limit = orq_planner::spelled_bytes(*limit as f64);
            return Err(Error::refused(format!(
                "{what} needs {needed} of memory at each party, and {} allows {limit} (its --memory-limit)",
                orq_error::excerpt(party)
            )));
        }
        Ok(bytes)
    }
}

pub fn misfit() -> Error {
    Error::failed("the parties' tables are not those of the schema")
}

/// At a party that holds more of it than seeds.
pub fn piece_bytes(rows: usize, form: Form) -> u64 {
    let bits = match form {
        Form::Planes(planes) => planes as u64,
        Form::Numbers => orq_cost::INPUT_RING_BITS.into(),
    };
    (rows as u64 * bits).div_ceil(8)
}
