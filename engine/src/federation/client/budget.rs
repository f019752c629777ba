//! Reads the parties' ledger of privacy budgets, and holds it against what this owner has seen before.

use orq_error::{Error, Result};
use orq_policy::PrivacyLoss;

use super::base::Client;
use crate::federation::config::Role;
use crate::federation::consent::ConsentRegistry;
use crate::federation::spending::SpendingFile;

const FILE_NAME: &str = "spent.json";

/// One owner's line in the ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub owner: String,
    /// There is none while its policy has no noise.
    pub budget: Option<PrivacyLoss>,
    pub spent: PrivacyLoss,
}

impl Account {
    pub fn left(&self) -> PrivacyLoss {
        self.budget.unwrap_or_default().minus(self.spent)
    }
}

impl Client {
    /// Returns the account of each owner that has a budget or has spent some. It fails if this owner's has gone back.
    pub fn accounts(&self) -> Result<Vec<Account>> {
        let known = self.spending_file().read()?;
        let registry = self.registry_view()?.registry;
        if let Some(fault) = self.ledger_fault(known, &registry)? {
            return Err(Error::failed(fault));
        }
        let mut accounts = Vec::new();
        for owner in registry.policies.keys() {
            let budget = registry.budget_of(owner, &self.home.federation);
            let spent = registry.spent_by(owner);
            if budget.is_some() || !spent.is_zero() {
                accounts.push(Account { owner: owner.clone(), budget, spent });
            }
        }
        Ok(accounts)
    }

    /// Says what is wrong if the parties show less than `known`, which must have been read before they were asked.
    /// Otherwise their total is remembered.
    pub(super) fn ledger_fault(&self, known: PrivacyLoss, registry: &ConsentRegistry) -> Result<Option<String>> {
        let name = self.home.name();
        let shown = registry.spent_by(name);
        if !shown.covers(known) {
            return Ok(Some(format!(
                "the parties show {shown} spent of the budget of {name}, and have shown {known} before: their ledger \
                 has been set back, so lower the budget by the difference"
            )));
        }
        if shown != known && self.home.member().has(Role::Owner) {
            self.spending_file().raise(|_| Ok(shown))?;
        }
        Ok(None)
    }

    pub(super) fn spending_file(&self) -> SpendingFile {
        SpendingFile(self.home.path.join(FILE_NAME))
    }
}
