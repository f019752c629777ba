//! Parses a federation's schema, and hashes what it means, whatever its spelling. Stores hold those hashes, so their
//! form must not change.

use std::collections::BTreeMap;
use std::sync::Arc;

use orq_catalog::{Schema, SqlError, Table, closest, with_deep_stack};
use orq_error::{Error, Result, excerpt};

use crate::federation::id::Digest;

pub fn parse_schema(sql: &str, text_bytes: u32) -> Result<Arc<Schema>> {
    let in_schema = |error: SqlError| {
        let error = error.in_source(sql);
        Error::new(error.kind, format!("in the schema: {error}"))
    };
    let schema = Schema::parse(sql, text_bytes).map_err(in_schema)?;
    orq_planner::check_schema(&schema).map_err(in_schema)?;
    Ok(Arc::new(schema))
}

/// Finds the place of a table that is named as in the schema, or as SQL without quotes would name it.
pub(crate) fn find_table(schema: &Schema, name: &str) -> Result<usize> {
    if let Some((place, _)) = schema.table(name).or_else(|| schema.table(&name.to_ascii_lowercase())) {
        return Ok(place);
    }
    let near = closest(name, schema.tables.iter().map(|table| table.name.as_str()));
    let hint = near.map(|near| format!(": did you mean {near}?")).unwrap_or_default();
    Err(Error::invalid(format!("the schema has no table {}{hint}", excerpt(name))))
}

/// Returns the error for facts from the parties that do not fit the schema.
pub(crate) fn schema_mismatch() -> Error {
    Error::failed("the parties' tables are not those of the schema")
}

/// Hashes all that uploaded shares depend on: how each column is encoded, and what was enforced of the rows.
pub fn table_digest(table: &Table) -> Digest {
    let mut columns = Vec::new();
    for column in &table.columns {
        columns.push((&column.name, column.ty.to_string(), column.nullable, column.encoding.describe()));
    }
    let checks: Vec<String> = with_deep_stack(|| table.checks.iter().map(|check| check.expr.to_string()).collect());
    let digest = Digest::of("table", &(columns, &table.keys, checks));
    table.owner_column.map_or(digest, |place| Digest::of("table with owners", &(digest, place)))
}

/// Hashes each object of the schema, under a name such as "table people". The place of a table or an index counts too,
/// since plans refer to it.
pub(super) fn object_digests(schema: &Schema) -> BTreeMap<String, Digest> {
    let mut digests = BTreeMap::new();
    for (place, table) in schema.tables.iter().enumerate() {
        let hints: Vec<_> = table.foreign_keys.iter().map(|key| (&key.columns, key.table, &key.referred)).collect();
        digests.insert(format!("table {}", table.name), Digest::of("object", &(place, table_digest(table), hints)));
        if let Some(column) = table.partition_column {
            digests.insert(format!("partitions of {}", table.name), Digest::of("object", &table.columns[column].name));
        }
    }
    for view in &schema.views {
        let query = with_deep_stack(|| view.query.to_string());
        digests.insert(format!("view {}", view.name), Digest::of("object", &(&view.columns, query)));
        if view.is_materialized {
            digests.insert(format!("materialized view {}", view.name), Digest::ZERO);
        }
    }
    for (place, index) in schema.indexes.iter().enumerate() {
        digests.insert(format!("index {}", index.name), Digest::of("object", &(place, index.table, &index.columns)));
    }
    digests
}
