//! The public facts that a plan follows from, besides the schema and the SQL.

use orq_circuit::{Fingerprint, Nodes, Permutation};
use orq_cost::{Cost, CostModel};

use crate::budget::Budget;
use crate::options::Options;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableSize {
    /// Of all owners, with padding.
    pub rows: usize,
    /// Whether some rows may be dummies.
    pub padded: bool,
    /// Changes whenever the rows do.
    pub version: u128,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub model: &'a (dyn CostModel + 'a),
    /// What the protocol costs before its first operation.
    pub start: &'a Cost,
    pub options: &'a Options,
    pub budget: &'a Budget,
    /// By place in the schema.
    pub tables: &'a [TableSize],
    /// Whether the parties hold this permutation.
    pub stored: &'a (dyn Fn(&Fingerprint) -> bool + Sync),
}

impl Context<'_> {
    /// The name under which `order` can be stored, and whether it is.
    pub(crate) fn stored_name(&self, nodes: &Nodes, order: Permutation) -> Option<(Fingerprint, bool)> {
        nodes.is_repeatable(order.id()).then(|| {
            let name = nodes.fingerprint(order.id(), &|table| self.tables[table as usize].version);
            (name, (self.stored)(&name))
        })
    }
}
