//! The public facts that a query's plan follows from, besides the schema, the SQL and the policies.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_circuit::Fingerprint;
use orq_cost::{Cost, CostModel};

use crate::context::TableSize;
use crate::stages::LivePart;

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
    /// The permutations that every party has.
    pub stored: BTreeSet<Fingerprint>,
    /// For each table, the owners that are granted `INSERT` by name and have no part of it.
    pub absent_owners: Vec<Vec<String>>,
    pub unverified_keys: Vec<UnverifiedKey>,
    pub online: OnlineOwners,
}

/// A key that holds within each part of its table, and that nobody has checked across the parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnverifiedKey {
    pub table: usize,
    pub columns: Vec<usize>,
    /// Whether every owner concerned lets the parties learn that two parts collide in it.
    pub may_reveal_collision: bool,
    /// Whether the analyst could add rows to the table, and so test for another owner's keys.
    pub analyst_may_upload: bool,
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

impl PlanningInputs {
    /// The inputs for tables of these sizes that the parties hold whole, with every key verified.
    pub fn new(sizes: Vec<TableSize>) -> PlanningInputs {
        let parts = vec![Vec::new(); sizes.len()];
        PlanningInputs {
            stored: BTreeSet::new(),
            absent_owners: vec![Vec::new(); sizes.len()],
            unverified_keys: Vec::new(),
            online: OnlineOwners { agents: Vec::new(), parts, onlookers: Vec::new(), approved: None },
            sizes,
        }
    }
}
