//! Who may add rows to a table, whose keys the parties may compare when one does, and whose rows come in partitions.

use std::collections::BTreeSet;

use orq_catalog::Table;
use orq_error::{Error, ErrorCode, Result};
use orq_policy::{Audience, ColumnRef, Leak};

use super::registry::ConsentRegistry;
use crate::federation::config::Federation;

impl ConsentRegistry {
    /// Refuses an owner that may not upload or serve the table now. Outside a trial, it needs a grant and a policy.
    pub fn check_may_insert(&self, federation: &Federation, owner: &str, table: &Table) -> Result {
        table.check_owner_name(owner)?;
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
        let policy = self.policies.get(owner);
        if policy.is_none_or(|policy| policy.is_lapsed) {
            lacks.push(if policy.is_some() { "its policy has lapsed" } else { "it has set no policy" });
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

    /// Returns the members whom `owner` lets see the values of the table's partition column.
    pub fn partition_audience(&self, federation: &Federation, owner: &str, table: usize) -> Audience {
        let Some(column) = federation.schema.tables[table].partition_column else { return Audience::NOBODY };
        let policy = self.policies.get(owner).and_then(|installed| installed.rules(federation));
        policy.map_or(Audience::NOBODY, |policy| policy.audience(Leak::Values, ColumnRef { table, column }))
    }

    /// Refuses an upload in partitions, unless its owner lets the parties see them.
    pub fn check_may_partition(&self, federation: &Federation, owner: &str, table: usize) -> Result {
        let audience = self.partition_audience(federation, owner, table);
        if federation.server_names().all(|server| server == owner || audience.includes(server)) {
            return Ok(());
        }
        let definition = &federation.schema.tables[table];
        let Some(column) = definition.partition_column else {
            return Err(Error::invalid(format!("{} has no PARTITION BY LIST", definition.name)));
        };
        let column = ColumnRef { table, column }.name(&federation.schema);
        let help = format!("add a [[relax]] with columns = [\"{column}\"], reveal = \"values\" and to = [\"*\"]");
        let message = format!("the policy of {owner} does not make {column} public");
        Err(Error::refused(message).with_code(ErrorCode::Policy).with_help(help))
    }
}
