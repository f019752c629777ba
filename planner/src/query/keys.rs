//! Plans a prepared query, minding the keys that two owners may have in common.
//!
//! Where the owners let the parties learn of a collision, a first stage checks the key. Otherwise the parties must not
//! be able to tell. So a plan either does without the key, or carries a secret bit that fails the query at the analyst.
//! A plan does without a key if it is the same on a schema that lacks it.
//!
//! Under noise, not even the analyst may learn of a collision in a protected table. There a key counts only if it
//! includes the person, and one row is kept for each of its values. So a collision touches that person's rows alone.

use std::sync::Arc;

use orq_catalog::{Schema, SqlError};

use super::prepare::Prepared;
use super::query_plan::{QueryPlan, Views};
use crate::context::{Costs, KeyChecks, PlanningInputs, UnverifiedKey};

impl Prepared {
    /// Plans the query for what the members hold.
    pub fn plan(self: &Arc<Self>, costs: Costs, inputs: PlanningInputs) -> Result<QueryPlan, SqlError> {
        self.check_parts(&inputs)?;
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
    let mut across_people = Vec::new();
    for key in &inputs.unverified_keys {
        if prepared.reads.iter().all(|read| read.table != key.table) {
            continue;
        }
        if person_of(&prepared, key).is_some_and(|person| person.iter().any(|column| !key.columns.contains(column))) {
            across_people.push(key);
        } else if key.may_reveal_collision && prepared.verdict.noise.is_none() {
            checks.opened.push(key.clone());
        } else if key.column_refs().any(|column| prepared.reads_column(column)) {
            doubtful.push(key);
        } else {
            unread.push(key);
        }
    }
    if let Some(first) = across_people.first() {
        prepared = without_keys(&prepared, &across_people).map_err(|_| refusal_of_key(&prepared, first))?;
    }
    if !unread.is_empty() {
        match without_keys(&prepared, &unread) {
            Ok(keyless) => prepared = keyless,
            // A grouping by a key may show the table's other columns, and then need not read the key itself.
            Err(_) => doubtful.extend(unread),
        }
    }
    if doubtful.is_empty() {
        return QueryPlan::new(&prepared, costs, inputs, &checks, Views::Kept);
    }
    // A materialized view must not make a query rely on a key that it could do without.
    let mut plan = QueryPlan::new(&prepared, costs, inputs, &checks, Views::WrittenOut)?;
    let mut relied_on = Vec::new();
    for key in doubtful {
        let plan_without =
            || QueryPlan::new(&without_keys(&prepared, &[key])?, costs, inputs, &checks, Views::WrittenOut);
        match orq_meter::optional(plan_without) {
            Some(Ok(keyless)) if keyless.digest() == plan.digest() => {
                prepared = keyless.prepared().clone();
                plan = keyless;
            }
            _ => relied_on.push(key.clone()),
        }
    }
    if relied_on.is_empty() && prepared.with_views.is_none() {
        return Ok(plan);
    }
    for key in relied_on {
        if person_of(&prepared, &key).is_some() {
            checks.deduplicated.push(key);
        } else {
            refuse_probe(&prepared, &key)?;
            checks.guarded.push(key);
        }
    }
    QueryPlan::new(&prepared, costs, inputs, &checks, Views::Kept)
}

/// The columns that name a person in the key's table, if noise protects that table in this query.
fn person_of<'a>(prepared: &'a Prepared, key: &UnverifiedKey) -> Option<&'a Vec<usize>> {
    prepared.verdict.noise.as_ref()?.persons.get(&key.table)
}

fn refusal_of_key(prepared: &Prepared, key: &UnverifiedKey) -> SqlError {
    let key = key.describe(&prepared.schema);
    SqlError::policy(format!(
        "refused by policy:\n  the answer must be noisy, and this query relies on {key}\n  two owners may share a value \
         of that key, and it does not include the person"
    ))
    .help("name each column that is shown in the GROUP BY")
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
