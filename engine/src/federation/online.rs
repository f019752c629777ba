//! The agents that take part in a query, and the rows that they hold. Like the rest of a basis, this is public.

use std::collections::BTreeSet;

use orq_catalog::Schema;
use orq_error::{Error, Result};
use orq_planner::{LivePart, PlanningInputs};
use serde::{Deserialize, Serialize};

use super::config::Federation;
use super::facts::{PublicFacts, QueryRequest, misfit};

/// Each part that an agent holds, as its table's place in the schema and its owner.
pub type LiveParts = BTreeSet<(usize, String)>;

/// Of a table with live parts. Only what their owners share must keep the parties' own limit.
const MAX_LIVE_ROWS: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnlineAgents {
    /// The owners of live parts, and the trusted members whose agents are running.
    pub agents: Vec<String>,
    pub parts: Vec<Part>,
    /// The parties, the dealer and the analyst.
    pub onlookers: Vec<String>,
    /// Under approvals, the only disclosures that the query may make.
    #[serde(default)]
    pub approved: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub table: usize,
    pub agent: usize,
    pub count: Count,
}

/// What an agent says of the size of a part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub rows: u64,
    pub padded: bool,
}

/// What each party first tells an agent. The agent answers with the rows of its parts, and is then told those of all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentBriefing {
    pub query_request: QueryRequest,
    /// Otherwise it is only explained.
    pub runs: bool,
    /// With no rows in the live parts yet.
    pub facts: PublicFacts,
}

impl OnlineAgents {
    /// The presence of these agents, with no rows counted yet. Every owner of a live part must be among them.
    pub fn new(federation: &Federation, analyst: &str, live: &LiveParts, agents: Vec<String>) -> Result<OnlineAgents> {
        let mut parts = Vec::new();
        for (table, owner) in live {
            let Some(agent) = agents.iter().position(|agent| agent == owner) else {
                let name = &federation.schema.tables[*table].name;
                return Err(Error::failed(format!(
                    "{owner} keeps its rows of {name} itself, and its `orq-sql owner` is not running"
                )));
            };
            parts.push(Part { table: *table, agent, count: Count::default() });
        }
        let members = (0..federation.scheme.members()).map(|member| federation.name(member));
        let onlookers = members.chain([analyst]).map(String::from).collect();
        Ok(OnlineAgents { agents, parts, onlookers, approved: None })
    }

    pub fn parts_of(&mut self, agent: usize) -> impl Iterator<Item = &mut Part> {
        self.parts.iter_mut().filter(move |part| part.agent == agent)
    }

    pub(crate) fn add_to(&self, inputs: &mut PlanningInputs, schema: &Schema) -> Result {
        for &Part { table, agent, count: Count { rows, padded } } in &self.parts {
            let size = inputs.sizes.get_mut(table).filter(|_| agent < self.agents.len()).ok_or_else(misfit)?;
            let total = rows.saturating_add(size.rows as u64);
            if total > MAX_LIVE_ROWS {
                return Err(Error::refused(format!(
                    "{} has more than {MAX_LIVE_ROWS} rows",
                    schema.tables[table].name
                )));
            }
            size.rows = total as usize;
            size.padded |= padded;
            inputs.online.parts[table].push(LivePart { agent, rows: rows as usize, padded });
        }
        inputs.online.agents.clone_from(&self.agents);
        inputs.online.onlookers.clone_from(&self.onlookers);
        inputs.online.approved.clone_from(&self.approved);
        Ok(())
    }
}
