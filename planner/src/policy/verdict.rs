//! What is known of a query that the policies allow.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Schema, SqlError};
use orq_error::ErrorCode;
use orq_policy::{ColumnRef, Use};

use crate::plan::Plan;

/// What an allowed query does with the owners' tables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    pub tables: BTreeSet<usize>,
    pub uses: BTreeMap<ColumnRef, BTreeSet<Use>>,
    /// The thresholds that apply, as the analyst is told of them.
    pub notices: Vec<String>,
}

impl Verdict {
    pub fn uses_by_name(&self, schema: &Schema) -> BTreeMap<String, Vec<String>> {
        let names = |uses: &BTreeSet<Use>| uses.iter().map(Use::to_string).collect();
        self.uses.iter().map(|(column, uses)| (column.name(schema), names(uses))).collect()
    }

    /// The last check, once it is known whether the plan can fail on a count of rows. Under a threshold it must not.
    /// A key that two owners have is no such failure, since the analyst does not choose what it tests.
    pub(crate) fn seal(&self, mut plan: Plan) -> Result<Plan, SqlError> {
        let fault = plan.delivery.faults.iter().find(|fault| fault.error.code != ErrorCode::RepeatedKey);
        if let (Some(notice), Some(fault)) = (self.notices.first(), fault) {
            let fault = fault.error.message.lines().next().unwrap_or_default();
            let why = format!("this query could fail with `{fault}`, which would tell of fewer people");
            return Err(SqlError::policy(format!("refused by policy:\n  {notice}\n  {why}"))
                .help("join and look up on declared keys, or aggregate inside the subquery"));
        }
        plan.explanation.notices.clone_from(&self.notices);
        Ok(plan)
    }
}
