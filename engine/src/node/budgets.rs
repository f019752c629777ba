//! What noisy queries have taken of each owner's budget, as one node knows it. No failure lowers that.

use std::collections::BTreeMap;

use orq_error::Result;
use orq_planner::Noise;
use orq_policy::{Governance, PrivacyLoss};

use crate::federation::spending::{SpendingFile, total_within};

/// The keys are the owners' names.
pub(crate) type Spent = BTreeMap<String, PrivacyLoss>;

#[derive(Default)]
pub(crate) struct Budgets {
    pub spent: Spent,
    /// A member whose policy has noise keeps its own total in a file, which outlasts it.
    pub own: Option<OwnAccount>,
}

pub(crate) struct OwnAccount {
    pub owner: String,
    pub file: SpendingFile,
}

impl Budgets {
    /// Takes in another account. A call that failed half way may have charged only some members.
    pub fn raise_to(&mut self, other: &Spent) {
        for (owner, spent) in other {
            let known = self.spent.entry(owner.clone()).or_default();
            *known = known.highest(*spent);
        }
    }

    /// Takes in this member's file, which another of its programs may have written.
    pub fn read_own(&mut self) -> Result {
        if let Some(OwnAccount { owner, file }) = &self.own {
            let own = Spent::from([(owner.clone(), file.read()?)]);
            self.raise_to(&own);
        }
        Ok(())
    }

    /// Charges the query to its owners. This member's own share is on disk before it takes part.
    pub fn charge(&mut self, noise: &Noise, governance: &Governance) -> Result {
        for owner in governance.owners.iter().filter(|owner| noise.owners.contains(&owner.name)) {
            let budget = owner.policy.budget().unwrap_or_default();
            let charged =
                |known: PrivacyLoss| total_within(budget, known.highest(owner.spent), noise.charge, &owner.name);
            let total = match &self.own {
                Some(own) if own.owner == owner.name => own.file.raise(charged)?,
                _ => charged(owner.spent)?,
            };
            self.spent.insert(owner.name.clone(), total);
        }
        Ok(())
    }
}
