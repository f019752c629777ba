//! Who may add rows to a table, and whose keys the parties may compare when one does.

use std::collections::BTreeSet;

use orq_catalog::Table;
use orq_error::{Error, ErrorCode, Result};
use orq_policy::{ColumnRef, Leak};

use super::registry::ConsentRegistry;
use crate::federation::config::Federation;

impl ConsentRegistry {
    /// Refuses an owner that may not upload or serve the table now. Outside a trial, it needs a grant and a policy.
    pub fn check_may_insert(&self, federation: &Federation, owner: &str, table: &Table) -> Result {
        if federation.is_trial {
            return Ok(());
        }
        let mut lacks = Vec::new();
        let mut steps = Vec::new();
        if !table.may_insert(owner) {
            lacks.push("the schema grants it no INSERT there");
            steps.push(format!(
                "add `{}` to the schema with `orq-sql federation schema`, and have the parties reload the new \
                 federation.toml",
                table.grant_statement(owner)
            ));
        }
        if !self.policies.contains_key(owner) {
            lacks.push("it has set no policy");
            steps.push("set a policy with `orq-sql policy set`".into());
        }
        if lacks.is_empty() {
            return Ok(());
        }
        let message = format!("{owner} may not upload or serve {}: {}", table.name, lacks.join(", and "));
        Err(Error::refused(message).with_code(ErrorCode::Policy).with_help(steps.join("; then ")))
    }

    /// Returns the table's keys of which `owner` lets all `learners` know whether another owner has one of its values.
    pub fn revealable_keys(
        &self,
        federation: &Federation,
        owner: &str,
        table: usize,
        learners: &BTreeSet<&str>,
    ) -> BTreeSet<usize> {
        let keys = &federation.schema.tables[table].keys;
        let Some(installed) = self.policies.get(owner) else {
            return if federation.is_trial { (0..keys.len()).collect() } else { BTreeSet::new() };
        };
        let Ok(policy) = installed.parse(&federation.schema, federation.is_trial) else { return BTreeSet::new() };
        let is_revealable = |&column: &usize| {
            let audience = policy.audience(Leak::KeyCollisions, ColumnRef { table, column });
            learners.iter().all(|&member| member == owner || audience.includes(member))
        };
        (0..keys.len()).filter(|&key| keys[key].iter().all(is_revealable)).collect()
    }
}
