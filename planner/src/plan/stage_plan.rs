//! A program with all that its members need to know of it.

use orq_circuit::Fingerprint;
use orq_cost::Cost;

use crate::explain::Explanation;
use crate::operators::Delivery;
use crate::schedule::Program;

/// What the parties compute together without a pause: one stage of a query, or a check.
#[derive(Debug)]
pub struct Plan {
    /// What each party runs.
    pub program: Program,
    /// How the analyst reads what the parties send.
    pub delivery: Delivery,
    pub explanation: Explanation,
    /// These name its tests of whether a join has passed the stated bound, if the schema has materialized views.
    pub(crate) overflows: Vec<Fingerprint>,
}

impl Plan {
    pub fn cost(&self) -> &Cost {
        &self.program.cost
    }

    /// The most bytes that a party holds at once, without the stored inputs.
    pub fn memory(&self) -> u64 {
        self.program.memory
    }

    /// The digest is equal at all parties exactly if they are about to do the same.
    pub fn digest(&self) -> [u8; 32] {
        self.program.digest()
    }

    /// The permutations and views that the plan loads or leaves in the store, each with its rows.
    pub fn kept_permutations(&self) -> Vec<(Fingerprint, usize)> {
        let named = |id| Some((self.program.stored_name(id)?, self.program.nodes.get(id).rows));
        // A row of a permutation takes about as much room as 64 bits of a view.
        let views = self.program.views.iter().map(|view| (view.name, view.rows.iter().sum::<usize>().div_ceil(64)));
        self.program.live_nodes().filter_map(named).chain(views).collect()
    }

    /// The length of a party's share of the result.
    pub fn share_bytes(&self) -> usize {
        self.delivery.secret_planes().map(|(_, rows)| rows.div_ceil(8)).sum()
    }
}
