//! Plans a query over keys that two owners may have in common.
//!
//! Where the owners let the parties learn of a collision, a first stage checks the key. Otherwise the parties must not
//! be able to tell. So a plan either does without the key, or carries a secret bit that fails the query at the analyst.
//! A plan does without a key if it is the same on a schema that lacks it.

use std::sync::Arc;

use orq_catalog::{Schema, SqlError};
use orq_error::ErrorCode;
use orq_policy::ColumnRef;

use crate::inputs::{Costs, PlanningInputs, UnverifiedKey};
use crate::prepare::Prepared;
use crate::stages::QueryPlan;

/// What a plan does about the unverified keys that its schema still has.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyChecks {
    /// A stage opens to the parties whether each of these collides.
    pub opened: Vec<UnverifiedKey>,
    /// The result tells the analyst alone whether one of these collides.
    pub guarded: Vec<UnverifiedKey>,
}

impl UnverifiedKey {
    fn column_refs(&self) -> impl Iterator<Item = ColumnRef> {
        self.columns.iter().map(|&column| ColumnRef { table: self.table, column })
    }

    /// Such as "the key (id) of table patients".
    fn describe(&self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        let names = Vec::from_iter(self.columns.iter().map(|&place| table.columns[place].name.as_str()));
        format!("the key ({}) of table {}", names.join(", "), table.name)
    }

    /// The error for a key that has been found to collide.
    pub fn collision(&self, schema: &Schema) -> SqlError {
        let key = self.describe(schema);
        SqlError::new(format!("{key} must be unique, but two parts have a value in common; which one stays secret"))
            .code(ErrorCode::RepeatedKey)
            .help("its owners must give their rows different keys, for example by a column that names the owner")
    }
}

pub(crate) fn plan(
    prepared: &Arc<Prepared>,
    costs: &Costs,
    inputs: &Arc<PlanningInputs>,
) -> Result<QueryPlan, SqlError> {
    let mut checks = KeyChecks::default();
    let mut unread = Vec::new();
    let mut doubtful = Vec::new();
    for key in &inputs.unverified_keys {
        if prepared.reads.iter().all(|read| read.table != key.table) {
            continue;
        } else if key.may_reveal_collision {
            checks.opened.push(key.clone());
        } else if key.column_refs().any(|column| prepared.reads_column(column)) {
            doubtful.push(key);
        } else {
            unread.push(key);
        }
    }
    let mut prepared = prepared.clone();
    if !unread.is_empty() {
        match without(&prepared, &unread) {
            Ok(keyless) => prepared = keyless,
            // A grouping by a key may show the table's other columns, and then need not read the key itself.
            Err(_) => doubtful.extend(unread),
        }
    }
    let mut plan = QueryPlan::new(&prepared, costs, inputs, &checks)?;
    let mut relied_on = Vec::new();
    for key in doubtful {
        let plan_without = || {
            let keyless = without(&prepared, &[key])?;
            Ok::<_, SqlError>((QueryPlan::new(&keyless, costs, inputs, &checks)?, keyless))
        };
        match orq_meter::optional(plan_without) {
            Some(Ok((same, keyless))) if same.digest() == plan.digest() => {
                plan = same;
                prepared = keyless;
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

fn without(prepared: &Prepared, keys: &[&UnverifiedKey]) -> Result<Arc<Prepared>, SqlError> {
    let mut schema = Schema::clone(&prepared.schema);
    for key in keys {
        schema.tables[key.table].keys.retain(|columns| *columns != key.columns);
    }
    prepared.over(schema)
}

/// An analyst who uploads a key learns from the query's failure whether another owner has it. That is as good as
/// reading the key.
fn refuse_probe(prepared: &Prepared, key: &UnverifiedKey) -> Result<(), SqlError> {
    let Some(governance) = prepared.governance.as_ref().filter(|_| key.analyst_may_upload) else { return Ok(()) };
    if governance.may_select(key.table, &key.columns) {
        return Ok(());
    }
    let analyst = &governance.analyst;
    let key = key.describe(&prepared.schema);
    Err(SqlError::policy(format!(
        "refused by policy:\n  this query relies on {key}, and fails if two owners share a value of it\n  {analyst} may \
         upload to that table, so this is a `select` use of the key"
    ))
    .help("the owners may grant `select` on the key or approve the query, with no threshold on the table; or they may allow \
         `key_collisions` in a [[relax]], so that uploads are compared"))
}
