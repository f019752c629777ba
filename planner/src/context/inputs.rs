//! What the members hold, and agree on before they plan a query.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_circuit::Fingerprint;
use orq_cost::{Cost, CostModel, Network};

use super::earlier::EarlierCodes;
use super::keys::UnverifiedKey;
use super::labels::PartLabel;
use super::parts::TableParts;
use super::plan_context::{PartyMemory, PlanMemory, TableSize};

/// What the planner knows of a protocol.
#[derive(Clone)]
pub struct Costs {
    pub model: Arc<dyn CostModel>,
    /// What the protocol costs before its first operation.
    pub start: Cost,
    /// What an owner's work in the clear costs.
    pub clear: Arc<dyn CostModel>,
}

/// What the members hold. All of them have agreed on it. Tables go by their places in the schema.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanningInputs {
    /// The sizes count the rows of online owners too.
    pub sizes: Vec<TableSize>,
    pub parts: Vec<TableParts>,
    /// Each table's labels cover all its rows in their order, with those of online owners last.
    pub labels: Vec<Vec<PartLabel>>,
    pub earlier_codes: Vec<Vec<EarlierCodes>>,
    /// A query whose network is left open is planned for these links, if the parties have measured them.
    pub measured_network: Option<Network>,
    /// The permutations that every party has.
    pub stored: BTreeSet<Fingerprint>,
    /// For each table, the owners that are granted `INSERT` by name and have no part that a scan of it asks for.
    pub absent_owners: Vec<Vec<String>>,
    /// The analyst is told these beside the answer.
    pub notes: Vec<String>,
    pub unverified_keys: Vec<UnverifiedKey>,
    pub online: OnlineOwners,
    pub memory: PlanMemory,
    /// This may be empty unless a party has workers.
    pub parties: Vec<PartyMemory>,
}

/// The members that work in the clear while a query runs.
#[derive(Clone, Debug, PartialEq)]
pub struct OnlineOwners {
    /// The owners that keep their rows, and other members that a policy trusts. Most queries have none.
    pub agents: Vec<String>,
    /// For each table, the parts that agents hold. The parties hold its other rows.
    pub parts: Vec<Vec<LivePart>>,
    /// All others who learn the sizes that a query opens: the parties, a dealer and the analyst.
    pub onlookers: Vec<String>,
    /// For a query that runs under approvals, the only disclosures that it may make, as they are printed.
    pub approved: Option<BTreeSet<String>>,
}

/// The rows of a table that one agent holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LivePart {
    pub agent: usize,
    pub rows: usize,
    /// Whether the owner has fewer rows, and fills them up with dummies.
    pub padded: bool,
}

impl PlanningInputs {
    /// The inputs for tables of these sizes that the parties hold whole, with every key verified and memory to spare.
    pub fn new(sizes: Vec<TableSize>) -> PlanningInputs {
        let parts = vec![Vec::new(); sizes.len()];
        PlanningInputs {
            parts: vec![TableParts::default(); sizes.len()],
            labels: vec![Vec::new(); sizes.len()],
            earlier_codes: Vec::new(),
            measured_network: None,
            stored: BTreeSet::new(),
            absent_owners: vec![Vec::new(); sizes.len()],
            notes: Vec::new(),
            unverified_keys: Vec::new(),
            online: OnlineOwners { agents: Vec::new(), parts, onlookers: Vec::new(), approved: None },
            memory: PlanMemory::UNLIMITED,
            parties: Vec::new(),
            sizes,
        }
    }
}

impl OnlineOwners {
    /// The names of all who take part in the query, in order.
    pub(crate) fn everyone(&self) -> Vec<String> {
        let mut names = [&self.agents[..], &self.onlookers].concat();
        names.sort();
        names.dedup();
        names
    }
}
