//! `\d`.

use orq_catalog::{Column, Encoding, Schema, Table, with_deep_stack};
use orq_error::escape_controls;

use crate::failure::Result;
use crate::federation::listing;
use crate::options::table_named;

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
    let row = |it: &Column| {
        let narrowed = if it.encoding == Encoding::of_type(it.ty) { "" } else { ", by its CHECK" };
        let nulls = if it.nullable { "" } else { "NOT NULL" };
        [it.name.clone(), it.ty.to_string(), nulls.into(), format!("{}{narrowed}", it.encoding.width())]
    };
    let names = |table: &Table, places: &[usize]| {
        places.iter().map(|&place| &*table.columns[place].name).collect::<Vec<_>>().join(", ")
    };
    let keys = table.keys.iter().map(|key| format!("UNIQUE ({})", names(table, key)));
    let references = table.foreign_keys.iter().map(|key| {
        let other = &schema.tables[key.table];
        format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            names(table, &key.columns),
            other.name,
            names(other, &key.referred)
        )
    });
    let checks = table.checks.iter().map(|check| with_deep_stack(|| format!("CHECK ({})", check.expr)));
    let indexes = schema.indexes.iter().filter(|index| schema.tables[index.table].name == table.name);
    let indexes = indexes.map(|index| format!("INDEX {} ({})", index.name, names(table, &index.columns)));
    let lines = keys.chain(references).chain(checks).chain(indexes).map(|line| format!("{}\n", escape_controls(&line)));
    Ok(listing(["column", "type", "nulls", "bits"], table.columns.iter().map(row)) + &String::from_iter(lines))
}
