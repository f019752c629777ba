//! The unique keys of a plan, as the schema and its groupings imply them.

use orq_catalog::Schema;

use crate::logical::{ColumnSet, Expr, Plan, PrivacyStep};

/// Returns the sets of columns in which no two of the plan's rows agree, NULLs aside.
pub(super) fn unique_keys(plan: &Plan, schema: &Schema) -> Vec<ColumnSet> {
    match plan {
        Plan::Scan { table, columns, parts } => {
            let id = |position: &usize| columns.iter().find(|(_, at)| at == position).map(|(id, _)| *id);
            parts.keys_of(&schema.tables[*table]).iter().filter_map(|key| key.iter().map(id).collect()).collect()
        }
        Plan::Aggregate { keys, .. } => vec![keys.iter().map(|(id, _)| *id).collect()],
        Plan::Values { rows, .. } if rows.len() <= 1 => vec![ColumnSet::new()],
        Plan::Filter { input, .. }
        | Plan::Extend { input, .. }
        | Plan::Window { input, .. }
        | Plan::Limit { input, .. }
        | Plan::GroupJoin { left: input, .. } => unique_keys(input, schema),
        Plan::Privacy { step: PrivacyStep::Release(release), .. } => {
            vec![release.columns[..release.keys].iter().map(|(id, _)| *id).collect()]
        }
        Plan::Privacy { input, .. } => unique_keys(input, schema),
        Plan::Values { .. } | Plan::Join { .. } | Plan::Union { .. } => Vec::new(),
    }
}

/// Whether the expressions include all the columns of one of the keys.
pub(super) fn covers_a_key(exprs: &[Expr], keys: &[ColumnSet]) -> bool {
    let columns: ColumnSet = exprs.iter().filter_map(Expr::as_column).collect();
    keys.iter().any(|key| key.is_subset(&columns))
}
