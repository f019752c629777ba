//! What runs in Spark's executors: checking rows, and sending a block.

use orq_catalog::{Schema, Table, TableData, Value};
use orq_engine::exec::{evaluate_formula, failed_checks};
use orq_engine::federation::Deputy;
use orq_error::excerpt;
use orq_ingest::{IngestError, ReadOptions};
use pyo3::prelude::*;

use crate::failure::{Failure, Result};

/// Checks batches of one table's rows. Its errors name no row, since a row's number counts only within its batch.
#[pyclass(frozen)]
pub struct Checker {
    schema: Schema,
    table: usize,
}

#[pymethods]
impl Checker {
    #[new]
    fn new(schema: &str, text_bytes: u32, table: usize, owner: &str) -> Result<Checker> {
        let schema = Schema::parse(schema, text_bytes).map_err(Failure::invalid)?.of_owner(owner).into_owned();
        if table >= schema.tables.len() {
            return Err(Failure::invalid("the schema has no such table"));
        }
        Ok(Checker { schema, table })
    }

    /// Returns each key of each row as a text such as `(id) = (7)`. Two texts are equal only if their keys collide.
    fn check(&self, py: Python<'_>, parquet: &[u8]) -> Result<Vec<String>> {
        py.detach(|| {
            let table = &self.schema.tables[self.table];
            let data = read(parquet, table).map_err(|fault| Failure::invalid(without_row(&fault, parquet, table)))?;
            if let Some((row, message)) = failed_checks(&self.schema, self.table, &data, 1)?.pop() {
                let place = format!("{}: ", data.place(row));
                return Err(Failure::invalid(message.strip_prefix(&place).unwrap_or(&message)));
            }
            let mut keys = table.keys.clone();
            keys.sort();
            keys.dedup();
            Ok(keys.iter().flat_map(|key| spell_key(&data, key)).collect())
        })
    }
}

/// Shares the rows as one block of the ticket's upload, and returns the id of this attempt.
#[pyfunction]
pub fn send_block(py: Python<'_>, ticket: &[u8], block: usize, parquet: &[u8]) -> Result<String> {
    py.detach(|| {
        let deputy = Deputy::new(ticket)?;
        let data = read(parquet, deputy.table()).map_err(Failure::invalid)?;
        Ok(deputy.send(block, &data)?.to_string())
    })
}

fn read(parquet: &[u8], table: &Table) -> std::result::Result<TableData, IngestError> {
    let (data, _notes) = orq_ingest::read_parquet(parquet.to_vec(), table, &ReadOptions::default(), evaluate_formula)?;
    Ok(data)
}

/// Describes a fault of a batch without the number of any row.
fn without_row(fault: &IngestError, parquet: &[u8], table: &Table) -> String {
    if fault.line.is_none() {
        return fault.to_string();
    }
    match &fault.column {
        Some(column) => format!("column {}: {}", excerpt(column), fault.message),
        None => repeated_key(parquet, table).unwrap_or_else(|| fault.message.clone()),
    }
}

/// Describes the first key that a batch repeats, if any. The reader's own message for that names the earlier row.
fn repeated_key(parquet: &[u8], table: &Table) -> Option<String> {
    let without_keys = Table { keys: Vec::new(), ..table.clone() };
    let data = read(parquet, &without_keys).ok()?;
    let repeat = *data.repeated_keys(table).first()?;
    let mut names = Vec::new();
    let mut values = Vec::new();
    for &position in &table.keys[repeat.key] {
        names.push(table.columns[position].name.as_str());
        values.push(excerpt(&data.columns[position].as_ref()?.value(repeat.row).to_string()));
    }
    Some(format!("the key ({}) = ({}) must be unique, but is in several rows", names.join(", "), values.join(", ")))
}

/// Spells one key for each row that has no NULL in it.
fn spell_key<'a>(data: &'a TableData, key: &[usize]) -> impl Iterator<Item = String> + use<'a> {
    let columns = Vec::from_iter(key.iter().filter_map(|&position| data.columns[position].as_ref()));
    let names = Vec::from_iter(columns.iter().map(|cells| &*cells.column().name)).join(", ");
    (0..data.rows).filter_map(move |row| {
        let values: Vec<String> = columns.iter().map(|column| literal(column.value(row))).collect::<Option<_>>()?;
        Some(format!("({names}) = ({})", values.join(", ")))
    })
}

fn literal(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        other => Some(other.to_string()),
    }
}
