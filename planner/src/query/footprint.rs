//! What a query takes from the schema. While that stays the same, so does the query's meaning.

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError, takes_columns_by_position};

use crate::context::reads_of;
use crate::logical::Variant;
use crate::rewrite::{Rules, eager_projection};
use crate::sql::{bind_variant, script};

/// Lists the views that the query uses, and the tables and columns that it reads, each with its definition.
///
/// Proposals hold a digest of this. A release that writes it differently ends their approvals at the next change of the
/// schema.
pub fn footprint(schema: &Schema, query: &script::Query) -> Result<BTreeSet<String>, SqlError> {
    query.budget.within(|| {
        let bound = bind_variant(schema, query, &Variant { marks_views: true, ..Variant::default() })?;
        let mut parts = BTreeSet::new();
        let mut is_positional = takes_columns_by_position(query.tree());
        for used in bound.names.views.values() {
            let view = &schema.views[used.view];
            parts.insert(format!("view {:?} {:?} AS {}", view.name, view.columns, view.query));
            is_positional |= takes_columns_by_position(&view.query);
        }
        let wanted = bound.wanted();
        for read in reads_of(&eager_projection::apply(bound.plan, &wanted, &Rules::default())) {
            let table = &schema.tables[read.table];
            parts.insert(format!("table {:?}", table.name));
            if is_positional {
                let names = Vec::from_iter(table.columns.iter().map(|column| &column.name));
                parts.insert(format!("columns {:?} {names:?}", table.name));
            }
            for &place in &read.columns {
                let column = table.column_at(place);
                let definition =
                    (column.ty.to_string(), column.nullable, column.encoding.describe(), table.is_owner(place));
                parts.insert(format!("column {:?} {:?} {definition:?}", table.name, column.name));
            }
        }
        Ok(parts)
    })
}
