//! A query or a template that an analyst asks permission to run, and what each owner has decided on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::{Schema, SqlError};
use orq_error::{Error, Result, excerpt};
use orq_planner::{Argument, Arguments, Bound, Budget, Options, Prepared, Query, Script, Statement};
use orq_policy::Governance;
use serde::{Deserialize, Serialize};

use crate::federation::id::{Digest, Hex};
use crate::federation::units;
use crate::query::Task;

const MAX_SQL_BYTES: usize = 64 << 10;
const MAX_PARAMETERS: usize = 64;
const MAX_NAME_BYTES: usize = 63;
const MAX_REASON_BYTES: usize = 1000;

pub type ProposalId = Hex<8>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub id: ProposalId,
    pub analyst: String,
    /// When it was made, in seconds since 1970.
    pub time: u64,
    /// One query, perhaps after settings.
    pub sql: String,
    /// The type of each `$name` in it.
    pub parameters: BTreeMap<String, String>,
    /// The schema's digest, since under another schema the same SQL may mean something else.
    pub schema: Digest,
    /// The keys are the owners' names.
    pub decisions: BTreeMap<String, Decision>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The serial number of the owner's statement.
    pub serial: u64,
    pub time: u64,
    pub ruling: Ruling,
    pub runs_used: u32,
    /// The only disclosures that an approved run may make.
    #[serde(default)]
    pub leaks: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Ruling {
    Approved(Approval),
    Declined { reason: String },
    Revoked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub runs: u32,
    /// The last second in which a run may start, since 1970.
    pub until: u64,
    pub waives_thresholds: bool,
}

impl Proposal {
    /// Hashes all that an owner's ruling is about.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of("proposal", &(self.id, &self.analyst, &self.sql, &self.parameters, self.schema))
    }

    pub fn template(&self) -> Template {
        Template { sql: self.sql.clone(), parameters: self.parameters.clone() }
    }

    pub(super) fn decide(&mut self, owner: &str, decision: Decision) -> Result {
        let is_approved =
            self.decisions.get(owner).is_some_and(|earlier| matches!(earlier.ruling, Ruling::Approved(_)));
        match &decision.ruling {
            Ruling::Revoked if !is_approved => {
                Err(Error::invalid(format!("{owner} has no approval of proposal {} to revoke", self.id)))
            }
            Ruling::Declined { reason } if reason.len() > MAX_REASON_BYTES => {
                Err(Error::invalid(format!("a reason may have up to {MAX_REASON_BYTES} bytes")))
            }
            _ => {
                self.decisions.insert(owner.into(), decision);
                Ok(())
            }
        }
    }
}

impl Decision {
    /// Returns the approval, if it allows a run that starts at `time`.
    pub(crate) fn in_force(&self, time: u64) -> Option<Approval> {
        let Ruling::Approved(approval) = self.ruling else { return None };
        (self.runs_used < approval.runs && time <= approval.until).then_some(approval)
    }

    /// Describes the decision, such as "approved until 2031-05-17 23:59:59 UTC, with 2 of 3 runs left".
    pub fn describe(&self, time: u64) -> String {
        match &self.ruling {
            Ruling::Approved(Approval { runs, until, waives_thresholds }) => {
                let left = runs.saturating_sub(self.runs_used);
                let end = units::moment(*until);
                let waiver = if *waives_thresholds { " and its thresholds waived" } else { "" };
                match left {
                    0 => "approved, but its runs are used up".into(),
                    _ if time > *until => format!("approved, but that expired at {end}"),
                    _ => format!("approved until {end}, with {left} of {runs} runs left{waiver}"),
                }
            }
            Ruling::Declined { reason } if reason.is_empty() => "declined".into(),
            Ruling::Declined { reason } => format!("declined: {reason}"),
            Ruling::Revoked => "revoked".into(),
        }
    }
}

/// What an analyst writes of a proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub sql: String,
    pub parameters: BTreeMap<String, String>,
}

pub(crate) struct ParsedTemplate {
    pub query: Query,
    /// The query's place among the statements.
    pub statement: usize,
    /// The options as the settings before the query leave them.
    pub options: Options,
}

impl Template {
    pub(crate) fn parse(&self, options: &Options) -> Result<ParsedTemplate> {
        if self.sql.len() > MAX_SQL_BYTES || self.parameters.len() > MAX_PARAMETERS {
            let limits = format!("{MAX_SQL_BYTES} bytes of SQL and {MAX_PARAMETERS} parameters");
            return Err(Error::refused(format!("a proposal may have up to {limits}")));
        }
        let mut statements = Script::parse(&self.sql).map_err(|error| error.in_source(&self.sql))?.statements;
        let misshapen = || Error::invalid("a proposal is one query, with any SET before it");
        let Some(Statement::Query(query)) = statements.pop() else { return Err(misshapen()) };
        let mut options = Options { max_join_rows: None, max_rows_per_person: None, ..options.clone() };
        for statement in &statements {
            let Statement::Set(setting) = statement else { return Err(misshapen()) };
            setting.apply(&mut options);
        }
        Ok(ParsedTemplate { query, statement: statements.len(), options })
    }

    /// Whether the task is this query under these settings. A template with parameters is the query of no task.
    pub(super) fn is_query_of(&self, task: &Task) -> bool {
        self.parameters.is_empty()
            && self.parse(&task.options).is_ok_and(|parsed| parsed.options == task.options && task.asks(parsed.query))
    }

    /// Binds the query with sample values. With `for_all_values`, the uses that it makes hold for any others too.
    fn bind_sample(&self, schema: &Arc<Schema>, budget: &Budget, for_all_values: bool) -> Result<(Bound, Options)> {
        let ParsedTemplate { query, options, .. } = self.parse(&Options::default())?;
        let samples = arguments(&self.parameters, |_, ty| {
            let sample = Argument::sample(ty)?;
            Ok(if for_all_values { sample.opened() } else { sample })
        })?;
        let query = query.with_arguments(samples).at_time(units::now()).with_budget(budget.clone());
        let query = if for_all_values { query.with_open_time() } else { query };
        let bound = Bound::new(schema, query).map_err(|error| self.locate(error))?;
        Ok((bound, options))
    }

    /// Checks the query, with sample values, against the owners' rules.
    pub(crate) fn prepare_sample(
        &self,
        schema: &Arc<Schema>,
        budget: &Budget,
        governance: Governance,
        for_all_values: bool,
    ) -> Result<Prepared> {
        let (bound, options) = self.bind_sample(schema, budget, for_all_values)?;
        bound.prepare(&options, Some(governance)).map_err(|error| self.locate(error))
    }

    /// Returns the tables that the query reads. Fails if it is no valid query.
    pub fn tables(&self, schema: &Arc<Schema>, budget: &Budget) -> Result<Vec<usize>> {
        let tables_read = |for_all_values| -> Result<Vec<usize>> {
            let (bound, options) = self.bind_sample(schema, budget, for_all_values)?;
            bound.prepare(&options, None).map_err(|error| self.locate(error))?;
            Ok(bound.tables)
        };
        tables_read(true).or_else(|_| tables_read(false))
    }

    fn locate(&self, error: SqlError) -> Error {
        error.in_source(&self.sql)
    }
}

/// A run of a proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    pub proposal: ProposalId,
    pub parameters: BTreeMap<String, String>,
    pub values: BTreeMap<String, String>,
}

impl Invocation {
    pub(crate) fn arguments(&self) -> Result<Arguments> {
        if let Some(stray) = self.values.keys().find(|name| !self.parameters.contains_key(*name)) {
            return Err(Error::invalid(format!("proposal {} has no parameter {}", self.proposal, excerpt(stray))));
        }
        arguments(&self.parameters, |name, ty| {
            Argument::parse(ty, self.values.get(name).ok_or_else(|| format!("pass --param {name}=VALUE"))?)
        })
    }
}

/// Gives each parameter the argument that `value` makes of its name and type.
fn arguments(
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
