//! Plans a prepared query, minding the keys that two owners may have in common.
//!
//! Where the owners let the parties learn of a collision, a first stage checks the key. Otherwise the parties must not
//! be able to tell. So a plan either does without the key, or carries a secret bit that fails the query at the analyst.
//! A plan does without a key if it is the same on a schema that lacks it.

use std::sync::Arc;

use orq_catalog::{Schema, SqlError};

use super::prepare::Prepared;
use super::query_plan::QueryPlan;
use crate::context::{Costs, KeyChecks, PlanningInputs, UnverifiedKey};

impl Prepared {
    /// Plans the query for what the members hold.
    pub fn plan(self: &Arc<Self>, costs: Costs, inputs: PlanningInputs) -> Result<QueryPlan, SqlError> {
        self.query.budget.within(|| plan_with_key_checks(self.clone(), &costs, &Arc::new(inputs)))
    }
}

fn plan_with_key_checks(
    mut prepared: Arc<Prepared>,
    costs: &Costs,
    inputs: &Arc<PlanningInputs>,
) -> Result<QueryPlan, SqlError> {
    let mut checks = KeyChecks::default();
    let mut unread = Vec::new();
    let mut doubtful = Vec::new();
    for key in &inputs.unverified_keys {
        if prepared.reads.iter().all(|read| read.table != key.table) {
            continue;
        }
        if key.may_reveal_collision {
            checks.opened.push(key.clone());
        } else if key.column_refs().any(|column| prepared.reads_column(column)) {
            doubtful.push(key);
        } else {
            unread.push(key);
        }
    }
    if !unread.is_empty() {
        match without_keys(&prepared, &unread) {
            Ok(keyless) => prepared = keyless,
            // A grouping by a key may show the table's other columns, and then need not read the key itself.
            Err(_) => doubtful.extend(unread),
        }
    }
    let mut plan = QueryPlan::new(&prepared, costs, inputs, &checks)?;
    let mut relied_on = Vec::new();
    for key in doubtful {
        let plan_without = || QueryPlan::new(&without_keys(&prepared, &[key])?, costs, inputs, &checks);
        match orq_meter::optional(plan_without) {
            Some(Ok(keyless)) if keyless.digest() == plan.digest() => {
                prepared = keyless.prepared().clone();
                plan = keyless;
            }
            _ => relied_on.push(key.clone()),
        }
    }
    if relied_on.is_empty() {
        return Ok(plan);
    }
    for key in &relied_on {
        refuse_probe(&prepared, key)?;
    }
    checks.guarded = relied_on;
    QueryPlan::new(&prepared, costs, inputs, &checks)
}

fn without_keys(prepared: &Prepared, keys: &[&UnverifiedKey]) -> Result<Arc<Prepared>, SqlError> {
    let mut schema = Schema::clone(&prepared.schema);
    for key in keys {
        schema.tables[key.table].keys.retain(|columns| *columns != key.columns);
    }
    prepared.over(schema)
}

/// An analyst who uploads a key learns from the query's failure whether another owner has it. That is as good as
/// reading the key.
fn refuse_probe(prepared: &Prepared, key: &UnverifiedKey) -> Result<(), SqlError> {
    let Some(governance) = &prepared.governance else { return Ok(()) };
    if !key.analyst_may_upload || governance.may_select(key.table, &key.columns) {
        return Ok(());
    }
    let analyst = &governance.analyst;
    let key = key.describe(&prepared.schema);
    let message = format!(
        "refused by policy:\n  this query relies on {key}, and fails if two owners share a value of it\n  {analyst} may \
         upload to that table, so this is a `select` use of the key"
    );
    let help = "the owners may grant `select` on the key or approve the query, with no threshold on the table; or they \
                may allow `key_collisions` in a [[relax]], so that uploads are compared";
    Err(SqlError::policy(message).help(help))
}
