//! The public facts from which the parties and the analyst each make the same plan.

use std::collections::{BTreeMap, BTreeSet};

use orq_mpc::{Form, Scheme};
use orq_planner::{Context, Options, Query, Script, Statement, TableSize};
use orq_runtime::with_context;
use serde::{Deserialize, Serialize};

use crate::consent::{Invocation, Rules};
use crate::id::{Digest, Hex, Id};
use crate::presence::Presence;
use crate::{Error, Proposal, Result};

/// One statement of a script, with the options that hold for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub sql: String,
    pub statement: usize,
    network: String,
    sort: String,
    disabled: Vec<String>,
    max_join_rows: Option<usize>,
    pub invocation: Option<Invocation>,
}

impl Question {
    pub(crate) fn new(sql: &str, statement: usize, options: &Options) -> Question {
        Question {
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
    pub(crate) fn of_proposal(
        proposal: &Proposal,
        values: BTreeMap<String, String>,
        options: &Options,
    ) -> Result<Question> {
        let (_, statement, options) = proposal.template().parse(options)?;
        let invocation = Invocation { proposal: proposal.id, parameters: proposal.parameters.clone(), values };
        Ok(Question { invocation: Some(invocation), ..Question::new(&proposal.sql, statement, &options) })
    }

    /// The query, whether it stood under `EXPLAIN`, and its options.
    pub(crate) fn parse(&self) -> Result<(Query, bool, Options)> {
        let options = Options {
            network: self.network.parse().map_err(Error::invalid)?,
            sort: self.sort.parse().map_err(Error::invalid)?,
            disabled: self.disabled.iter().map(|rule| rule.parse().map_err(Error::invalid)).collect::<Result<_>>()?,
            max_join_rows: self.max_join_rows.map(|rows| rows.min(orq_cost::MAX_ROWS)),
        };
        let script = Script::parse(&self.sql).map_err(|error| Error::in_sql(&error, &self.sql))?;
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
pub(crate) struct Basis {
    /// By place in the schema.
    pub tables: Vec<Size>,
    /// The permutations that every party has.
    pub stored: BTreeSet<Digest>,
    /// The least of the parties' limits, and whose that is.
    pub memory_limit: (u64, String),
    /// For a query, the owners' say over it.
    pub rules: Option<Rules>,
    /// For a query that reads live parts. `tables` does not count their rows.
    pub presence: Option<Presence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Size {
    pub rows: u32,
    pub padded: bool,
    pub version: Id,
}

impl Basis {
    pub(crate) fn plan<T>(&self, scheme: Scheme, options: &Options, plan: impl FnOnce(&Context<'_>) -> T) -> T {
        self.plan_with(self.tables.iter().map(|size| size.rows.into()), scheme, options, plan)
    }

    /// As if the tables had these rows.
    pub(crate) fn plan_with<T>(
        &self,
        rows: impl IntoIterator<Item = u64>,
        scheme: Scheme,
        options: &Options,
        plan: impl FnOnce(&Context<'_>) -> T,
    ) -> T {
        let size = |(it, rows): (&Size, u64)| TableSize {
            rows: rows as usize,
            padded: it.padded,
            version: u128::from_le_bytes(it.version.0),
        };
        let tables: Vec<TableSize> = self.tables.iter().zip(rows).map(size).collect();
        with_context(scheme, options, &tables, &|name| self.stored.contains(&Hex(name.0)), plan)
    }

    /// Gives `bytes` back, unless a party's memory limit is lower.
    pub(crate) fn within_limit(&self, bytes: u64, what: &str) -> Result<u64> {
        let (limit, party) = &self.memory_limit;
        if bytes > *limit {
            let (needed, limit) = (orq_planner::spelled_bytes(bytes as f64), orq_planner::spelled_bytes(*limit as f64));
            return Err(Error::refused(format!(
                "{what} needs {needed} of memory at each party, and {} allows {limit} (its --memory-limit)",
                orq_catalog::excerpt(party)
            )));
        }
        Ok(bytes)
    }
}

/// At a party that holds more of it than seeds.
pub(crate) fn piece_bytes(rows: usize, form: Form) -> u64 {
    let bits = match form {
        Form::Planes(planes) => planes as u64,
        Form::Numbers => orq_cost::INPUT_RING_BITS.into(),
    };
    (rows as u64 * bits).div_ceil(8)
}
