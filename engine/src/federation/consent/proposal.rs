//! A query or a template that an analyst asks leave to run, and what each owner has said to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, Result, excerpt};
use orq_planner::{Argument, Arguments, Bound, Budget, Options, Query, Script, Statement};
use serde::{Deserialize, Serialize};

use crate::federation::id::{Digest, Hex};
use crate::federation::units;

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
    /// In seconds since 1970.
    pub time: u64,
    /// One query, perhaps after settings.
    pub sql: String,
    /// The type of each `$name` in it.
    pub parameters: BTreeMap<String, String>,
    /// Under another schema the same SQL may mean something else.
    pub schema: Digest,
    /// By owner.
    pub decisions: BTreeMap<String, Decision>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// The number of the owner's paper.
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
    /// Of all that an owner's ruling is about.
    pub fn digest(&self) -> Digest {
        Digest::of("proposal", &(self.id, &self.analyst, &self.sql, &self.parameters, self.schema))
    }

    pub fn template(&self) -> Template {
        Template { sql: self.sql.clone(), parameters: self.parameters.clone() }
    }

    pub(super) fn decide(&mut self, owner: &str, decision: Decision) -> Result {
        let is_approved = self.decisions.get(owner).is_some_and(|it| matches!(it.ruling, Ruling::Approved(_)));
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
    /// The approval, if it allows a run that starts at `time`.
    pub fn in_force(&self, time: u64) -> Option<Approval> {
        let Ruling::Approved(approval) = self.ruling else { return None };
        (self.runs_used < approval.runs && time <= approval.until).then_some(approval)
    }

    /// Such as "approved until 2031-05-17 23:59:59 UTC, with 2 of 3 runs left".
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

impl Template {
    /// The query, its place among the statements, and `options` as the settings before it leave them.
    pub fn parse(&self, options: &Options) -> Result<(Query, usize, Options)> {
        if self.sql.len() > MAX_SQL_BYTES || self.parameters.len() > MAX_PARAMETERS {
            let limits = format!("{MAX_SQL_BYTES} bytes of SQL and {MAX_PARAMETERS} parameters");
            return Err(Error::refused(format!("a proposal may have up to {limits}")));
        }
        let mut statements = Script::parse(&self.sql).map_err(|error| error.in_source(&self.sql))?.statements;
        let misshapen = || Error::invalid("a proposal is one query, with any SET before it");
        let Some(Statement::Query(query)) = statements.pop() else { return Err(misshapen()) };
        let mut options = Options { max_join_rows: None, ..options.clone() };
        for statement in &statements {
            let Statement::Set(setting) = statement else { return Err(misshapen()) };
            setting.apply(&mut options);
        }
        Ok((query, statements.len(), options))
    }

    /// The query with sample values, and its options. With `is_open`, its uses hold for all values.
    pub fn sample(&self, is_open: bool) -> Result<(Query, Options)> {
        let (query, _, options) = self.parse(&Options::default())?;
        let sample = |_: &str, ty: &str| Argument::sample(ty).map(|it| if is_open { it.opened() } else { it });
        Ok((query.with_arguments(arguments(&self.parameters, sample)?), options))
    }

    /// The tables that it reads. Fails if it is no valid query.
    pub fn tables(&self, schema: &Arc<Schema>, budget: &Budget) -> Result<Vec<usize>> {
        let read = |is_open| {
            let (query, options) = self.sample(is_open)?;
            let in_sql = |error: orq_catalog::SqlError| error.in_source(&self.sql);
            let bound = Bound::new(schema, query.with_budget(budget.clone())).map_err(in_sql)?;
            bound.prepare(&options, None).map_err(in_sql)?;
            Ok(bound.tables)
        };
        read(true).or_else(|_: Error| read(false))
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

fn arguments(
    parameters: &BTreeMap<String, String>,
    value: impl Fn(&str, &str) -> std::result::Result<Argument, String>,
) -> Result<Arguments> {
    let argument = |(name, ty): (&String, &String)| {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let argument = match is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
            true => value(name, ty),
            false => Err(format!("a name has 1 to {MAX_NAME_BYTES} letters, digits and underscores")),
        };
        Ok((name.clone(), argument.map_err(|why| Error::invalid(format!("parameter {}: {why}", excerpt(name))))?))
    };
    parameters.iter().map(argument).collect()
}
