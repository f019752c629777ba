//! `\d`: lists the schema's tables and views, or describes one.

use orq_catalog::{Column, Encoding, Schema, Table, with_deep_stack};
use orq_error::escape_controls;

use crate::failure::Result;
use crate::options::table_named;
use crate::output::listing;

pub fn all(schema: &Schema) -> String {
    let names = |table: &Table| table.columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
    let tables = schema.tables.iter().map(|table| [table.name.clone(), "table".into(), names(table)]);
    let views = schema.views.iter().map(|view| [view.name.clone(), "view".into(), view.columns.join(", ")]);
    listing(["name", "kind", "columns"], tables.chain(views))
}

pub fn one(schema: &Schema, name: &str) -> Result<String> {
    let name = name.trim_matches('"');
    if let Some(view) = schema.view(name).or_else(|| schema.view(&name.to_lowercase())) {
        return Ok(format!("{}\n", escape_controls(&with_deep_stack(|| view.query.to_string()))));
    }
    let table = table_named(schema, name)?;
    let mut text = listing(["column", "type", "nulls", "bits"], table.columns.iter().map(column_row));
    for constraint in constraints(schema, table) {
        text += &format!("{}\n", escape_controls(&constraint));
    }
    Ok(text)
}

fn column_row(column: &Column) -> [String; 4] {
    let narrowed = if column.encoding == Encoding::of_type(column.ty) { "" } else { ", by its CHECK" };
    let nulls = if column.nullable { "" } else { "NOT NULL" };
    [column.name.clone(), column.ty.to_string(), nulls.into(), format!("{}{narrowed}", column.encoding.width())]
}

/// Returns a line for each of a table's keys, foreign keys, checks and indexes.
fn constraints(schema: &Schema, table: &Table) -> Vec<String> {
    let mut lines = Vec::new();
    for key in &table.keys {
        lines.push(format!("UNIQUE ({})", column_names(table, key)));
    }
    for key in &table.foreign_keys {
        let target = &schema.tables[key.table];
        let own = column_names(table, &key.columns);
        let referred = column_names(target, &key.referred);
        lines.push(format!("FOREIGN KEY ({own}) REFERENCES {} ({referred})", target.name));
    }
    for check in &table.checks {
        lines.push(with_deep_stack(|| format!("CHECK ({})", check.expr)));
    }
    for index in schema.indexes.iter().filter(|index| schema.tables[index.table].name == table.name) {
        lines.push(format!("INDEX {} ({})", index.name, column_names(table, &index.columns)));
    }
    lines
}

fn column_names(table: &Table, positions: &[usize]) -> String {
    Vec::from_iter(positions.iter().map(|&position| &*table.columns[position].name)).join(", ")
}
