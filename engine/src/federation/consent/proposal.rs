//! A script or a template that an analyst asks permission to run.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::{Error, Result, excerpt};
use orq_planner::{Argument, Arguments};
use serde::{Deserialize, Serialize};

use super::decision::{Decision, Ruling, RunStep};
use super::template::{Template, arguments};
use crate::federation::config::Federation;
use crate::federation::id::{Digest, Hex};
use crate::query::Task;

const MAX_REASON_BYTES: usize = 1000;

pub type ProposalId = Hex<8>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub id: ProposalId,
    /// The analyst who made it.
    pub analyst: String,
    /// If there are any, these analysts may run it, in place of the one who made it.
    #[serde(default, rename = "for")]
    pub made_for: BTreeSet<String>,
    /// When it was made, in seconds since 1970.
    pub time: u64,
    /// One or more queries, each perhaps after settings.
    pub sql: String,
    /// The type of each `$name` in it.
    pub parameters: BTreeMap<String, String>,
    /// The schema's digest, since under another schema the same SQL may mean something else.
    pub schema: Digest,
    /// The digest of what its queries take from that schema. It outlasts the changes that leave this alone.
    #[serde(default)]
    pub footprint: Option<Digest>,
    /// A change of the schema has touched it. No later change revives it, since a column that comes back is another.
    #[serde(default)]
    pub is_lapsed: bool,
    /// The keys are the owners' names.
    pub decisions: BTreeMap<String, Decision>,
}

impl Proposal {
    /// Hashes all that an owner's ruling is about. Stored signatures cover the hash of one that is made for no others.
    pub(crate) fn digest(&self) -> Digest {
        let digest = Digest::of("proposal", &(self.id, &self.analyst, &self.sql, &self.parameters, self.schema));
        if self.made_for.is_empty() { digest } else { Digest::of("proposal for", &(digest, &self.made_for)) }
    }

    pub fn template(&self) -> Template {
        Template { sql: self.sql.clone(), parameters: self.parameters.clone() }
    }

    /// Whether its SQL means in this federation what it did when it was made.
    pub fn means_the_same(&self, federation: &Federation) -> bool {
        if self.is_lapsed {
            return false;
        }
        self.schema == federation.schema_digest()
            || self.footprint.is_some_and(|footprint| self.template().footprint(&federation.schema) == Some(footprint))
    }

    /// Whether an owner's approval renews its runs by the calendar.
    pub fn is_periodic(&self) -> bool {
        let renews =
            |decision: &Decision| matches!(decision.ruling, Ruling::Approved(approval) if approval.per.is_some());
        self.decisions.values().any(renews)
    }

    /// Returns the analysts who may run it.
    pub fn analysts(&self) -> Vec<&str> {
        if self.made_for.is_empty() { vec![&self.analyst] } else { self.made_for.iter().map(String::as_str).collect() }
    }

    pub fn is_for(&self, analyst: &str) -> bool {
        self.analysts().contains(&analyst)
    }

    /// Describes the decision of each owner that has made one, as it stands at `time`.
    pub fn rulings(&self, time: u64) -> BTreeMap<String, String> {
        let analysts = self.analysts();
        let describe = |decision: &Decision| match decision.ruling {
            Ruling::Approved(_) if self.is_lapsed => "approved, but the schema has changed what it reads".into(),
            _ => decision.describe(&analysts, time),
        };
        self.decisions.iter().map(|(owner, decision)| (owner.clone(), describe(decision))).collect()
    }

    /// Returns the steps of its script that are the very query of the task. A template with parameters has none.
    pub(super) fn steps_like(&self, task: &Task) -> Vec<RunStep> {
        if !self.parameters.is_empty() {
            return Vec::new();
        }
        let template = self.template();
        let queries = template.queries(&task.options, &Arguments::new()).unwrap_or_default();
        let places = (0..queries.len()).filter(|&place| queries[place].is_query_of(task));
        places.map(|query| RunStep { query, queries: queries.len(), values: values_digest(&BTreeMap::new()) }).collect()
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

/// A request's claim to be one query of a run of a proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    pub proposal: ProposalId,
    pub parameters: BTreeMap<String, String>,
    pub values: BTreeMap<String, String>,
    /// The query's place among the script's queries.
    #[serde(default)]
    pub query: usize,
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

    /// Returns the step that it is, in a script of so many queries.
    pub fn step_among(&self, queries: usize) -> RunStep {
        RunStep { query: self.query, queries, values: values_digest(&self.values) }
    }
}

fn values_digest(values: &BTreeMap<String, String>) -> Digest {
    Digest::of("values", values)
}
