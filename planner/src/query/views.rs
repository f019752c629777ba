//! What a grant on a view covers.

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError, closest};
use orq_error::excerpt;
use orq_policy::{ColumnRef, Policy};

use crate::budget::Budget;
use crate::context::reads_of;
use crate::rewrite::{Rules, eager_projection};
use crate::sql::bind_view;

/// Refuses a policy that grants a column which its view does not have.
pub fn check_view_grants(policy: &Policy, schema: &Schema) -> Result<(), SqlError> {
    Budget::default().within(|| {
        for place in policy.granted_views() {
            let view = &schema.views[place];
            let outputs = bind_view(schema, view)?.outputs;
            for granted in policy.grants.iter().flat_map(|grant| &grant.view_columns) {
                let Some(name) = granted.name.as_ref().filter(|_| granted.view == place) else { continue };
                if !outputs.iter().any(|output| granted.include(&output.name)) {
                    let near = closest(name, outputs.iter().map(|output| output.name.as_str()));
                    let hint = near.map(|near| format!(": did you mean {near}?")).unwrap_or_default();
                    return Err(SqlError::new(format!("the view {} has no column {}{hint}", view.name, excerpt(name))));
                }
            }
        }
        Ok(())
    })
}

/// Returns all that a view's meaning rests on: its SQL, that of the views in it, and the stored columns that it reads.
///
/// Owners sign a digest of this. So a release that writes it differently must migrate their policies.
pub fn view_definition(schema: &Schema, place: usize) -> Result<BTreeSet<String>, SqlError> {
    Budget::default().within(|| {
        let query = bind_view(schema, &schema.views[place])?;
        let mut parts = BTreeSet::new();
        for place in query.names.views.values().map(|used| used.view).chain([place]) {
            let view = &schema.views[place];
            parts.insert(format!("{:?} {:?} AS {}", view.name, view.columns, view.query));
        }
        let wanted = query.wanted();
        for read in reads_of(&eager_projection::apply(query.plan, &wanted, &Rules::default())) {
            parts.extend(read.columns.iter().map(|&column| ColumnRef { table: read.table, column }.name(schema)));
        }
        Ok(parts)
    })
}
