//! The public facts that one stage is planned from.

use orq_circuit::{Fingerprint, LeadingRows, Nodes, Permutation};
use orq_cost::{Cost, CostModel};
use serde::{Deserialize, Serialize};

use super::earlier::EarlierCodes;
use super::labels::PartLabel;
use super::parts::TableParts;
use crate::budget::Budget;
use crate::options::Options;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableSize {
    /// The rows of all owners, with their padding.
    pub rows: usize,
    /// Whether some rows may be dummies.
    pub padded: bool,
    /// The version changes whenever the rows do.
    pub version: u128,
}

/// The memory that a running plan may take at each party. A plan that needs more runs in blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlanMemory {
    pub bytes: u64,
    /// Tests set this to run every plan in blocks of so many rows, all of which are spilled.
    pub block_rows: Option<usize>,
}

impl PlanMemory {
    pub const UNLIMITED: PlanMemory = PlanMemory::of(u64::MAX);

    pub const fn of(bytes: u64) -> PlanMemory {
        PlanMemory { bytes, block_rows: None }
    }
}

/// The memory limit of a party, or of each of its workers if it has any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartyMemory {
    pub name: String,
    pub workers: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub model: &'a (dyn CostModel + 'a),
    /// What the protocol costs before its first operation.
    pub start: &'a Cost,
    pub options: &'a Options,
    pub budget: &'a Budget,
    pub memory: PlanMemory,
    /// A large plan is spread if one of these has workers.
    pub parties: &'a [PartyMemory],
    /// The tables come in the order of the schema.
    pub tables: &'a [TableSize],
    /// The first tables may have their parts here.
    pub parts: &'a [TableParts],
    /// The first tables may have their labels here. Every scan reads all rows of a table that has none.
    pub labels: &'a [Vec<PartLabel>],
    /// The first tables may have rows that were shared before a column was widened.
    pub earlier_codes: &'a [Vec<EarlierCodes>],
    /// Whether the parties hold the permutation of this name.
    pub stored: &'a (dyn Fn(&Fingerprint) -> bool + Sync),
}

/// The name under which a sort's permutation can be stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct StoredName {
    pub name: Fingerprint,
    /// Whether the parties hold it already.
    pub is_stored: bool,
}

impl Context<'_> {
    /// A permutation has a name only if a later query would compute the same one.
    pub(crate) fn stored_name(&self, nodes: &Nodes, permutation: Permutation) -> Option<StoredName> {
        if !nodes.is_repeatable(permutation.id()) {
            return None;
        }
        let name = nodes.fingerprint(permutation.id(), &|rows| self.version_of(rows));
        Some(StoredName { name, is_stored: (self.stored)(&name) })
    }

    fn version_of(&self, leading: LeadingRows) -> u128 {
        match self.parts.get(leading.table).and_then(|parts| parts.settled) {
            Some(settled) if leading.rows <= settled.rows => settled.version,
            _ => self.tables[leading.table].version,
        }
    }
}
