//! Hashes of what a schema means, whatever its spelling. Stores hold them, so their form must not change.

use std::collections::BTreeMap;

use orq_catalog::{Encoding, Schema, Table, with_deep_stack};

use crate::federation::id::Digest;

/// All that uploaded shares depend on: how each column is encoded, and what was enforced of the rows.
pub fn table_digest(table: &Table) -> Digest {
    let encoding = |encoding: &Encoding| match encoding {
        Encoding::Range { low, high } => ("range", vec![low.to_string(), high.to_string()]),
        Encoding::Numbers(values) => ("numbers", values.iter().map(i128::to_string).collect()),
        Encoding::Texts(texts) => ("texts", texts.clone()),
        Encoding::Text { max_bytes } => ("text", vec![max_bytes.to_string()]),
    };
    let columns = table.columns.iter().map(|it| (&it.name, it.ty.to_string(), it.nullable, encoding(&it.encoding)));
    let checks: Vec<String> = with_deep_stack(|| table.checks.iter().map(|check| check.expr.to_string()).collect());
    Digest::of("table", &(columns.collect::<Vec<_>>(), &table.keys, checks))
}

/// By names such as "table people". A table's place counts too, since plans refer to it.
pub(super) fn object_digests(schema: &Schema) -> BTreeMap<String, Digest> {
    let tables = schema.tables.iter().enumerate().map(|(place, table)| {
        let hints: Vec<_> = table.foreign_keys.iter().map(|key| (&key.columns, key.table, &key.referred)).collect();
        (format!("table {}", table.name), Digest::of("object", &(place, table_digest(table), hints)))
    });
    let views = schema.views.iter().map(|view| {
        let query = with_deep_stack(|| view.query.to_string());
        (format!("view {}", view.name), Digest::of("object", &(&view.columns, query)))
    });
    let indexes = schema.indexes.iter().enumerate().map(|(place, index)| {
        (format!("index {}", index.name), Digest::of("object", &(place, index.table, &index.columns)))
    });
    tables.chain(views).chain(indexes).collect()
}
