//! The agents that take part in a query, and the rows that they hold. These facts are public.

use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_error::{Error, Result};
use orq_planner::{LivePart, PartLabel, PlanningInputs};
use serde::{Deserialize, Serialize};

use super::config::{Federation, schema_mismatch};

/// Names a live part: the rows of a table that an owner's agent holds, and has not uploaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LivePartId {
    /// The table's place in the schema.
    pub table: usize,
    pub owner: String,
}

pub type LiveParts = BTreeSet<LivePartId>;

/// A table with live parts may have this many rows. Only what their owners share must keep the parties' own limit.
const MAX_LIVE_ROWS: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnlineAgents {
    /// The owners of live parts, and the trusted members whose agents are running.
    pub agents: Vec<String>,
    pub parts: Vec<AgentPart>,
    /// The parties, the dealer and the analyst.
    onlookers: Vec<String>,
    /// Under approvals, these are the only disclosures that the query may make.
    #[serde(default)]
    pub approved: Option<BTreeSet<String>>,
}

/// A live part that a query reads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentPart {
    pub(crate) table: usize,
    /// The place of its owner among the agents.
    agent: usize,
    pub count: RowCount,
}

/// What an agent says of the size of a part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowCount {
    pub(crate) rows: u64,
    pub(crate) padded: bool,
}

impl OnlineAgents {
    /// Lists these agents, with no rows counted yet. Every owner of a live part must be among them.
    pub fn new(federation: &Federation, analyst: &str, live: &LiveParts, agents: Vec<String>) -> Result<OnlineAgents> {
        let mut parts = Vec::new();
        for LivePartId { table, owner } in live {
            let Some(agent) = agents.iter().position(|agent| agent == owner) else {
                let name = &federation.schema.tables[*table].name;
                return Err(Error::failed(format!(
                    "{owner} keeps its rows of {name} itself, and its `orq-sql owner` is not running"
                )));
            };
            parts.push(AgentPart { table: *table, agent, count: RowCount::default() });
        }
        let onlookers = federation.server_names().chain([analyst]).map(String::from).collect();
        Ok(OnlineAgents { agents, parts, onlookers, approved: None })
    }

    pub fn parts_of(&mut self, agent: usize) -> impl Iterator<Item = &mut AgentPart> {
        self.parts.iter_mut().filter(move |part| part.agent == agent)
    }

    pub(super) fn add_to(&self, inputs: &mut PlanningInputs, schema: &Schema) -> Result {
        for &AgentPart { table, agent, count: RowCount { rows, padded } } in &self.parts {
            let size = inputs.sizes.get_mut(table).filter(|_| agent < self.agents.len()).ok_or_else(schema_mismatch)?;
            let total = rows.saturating_add(size.rows as u64);
            if total > MAX_LIVE_ROWS {
                return Err(Error::refused(format!(
                    "{} has more than {MAX_LIVE_ROWS} rows",
                    schema.tables[table].name
                )));
            }
            size.rows = total as usize;
            size.padded |= padded;
            inputs.labels[table].push(PartLabel::new(rows as usize, &self.agents[agent]));
            inputs.online.parts[table].push(LivePart { agent, rows: rows as usize, padded });
        }
        inputs.online.agents.clone_from(&self.agents);
        inputs.online.onlookers.clone_from(&self.onlookers);
        inputs.online.approved.clone_from(&self.approved);
        Ok(())
    }
}
