//! What runs in Spark's executors: checking rows, and sending a block.

use orq_catalog::{Schema, Table, TableData, Value};
use orq_engine::exec::{evaluate_formula, failed_checks};
use orq_engine::federation::Deputy;
use orq_ingest::ReadOptions;
use pyo3::prelude::*;

use crate::failure::{Failure, Result};

/// Checks batches of one table's rows.
#[pyclass(frozen)]
pub struct Checker {
    schema: Schema,
    table: usize,
}

fn read(parquet: &[u8], table: &Table) -> Result<TableData> {
    Ok(orq_ingest::read_parquet(parquet.to_vec(), table, &ReadOptions::default(), evaluate_formula)
        .map_err(Failure::invalid)?
        .0)
}

#[pymethods]
impl Checker {
    #[new]
    fn new(schema: &str, text_bytes: u32, table: usize) -> Result<Checker> {
        let schema = Schema::parse(schema, text_bytes).map_err(Failure::invalid)?;
        let checker = (table < schema.tables.len()).then_some(Checker { schema, table });
        checker.ok_or_else(|| Failure::invalid("the schema has no such table"))
    }

    /// Gives each key of each row as a text such as `(id) = (7)`. Two are equal only if they collide.
    fn check(&self, py: Python<'_>, parquet: &[u8]) -> Result<Vec<String>> {
        py.detach(|| {
            let table = &self.schema.tables[self.table];
            let data = read(parquet, table)?;
            if let Some((_, message)) = failed_checks(&self.schema, self.table, &data, 1)?.pop() {
                return Err(Failure::invalid(message));
            }
            let mut keys = table.keys.clone();
            keys.sort();
            keys.dedup();
            Ok(keys.iter().flat_map(|key| spelled(&data, key)).collect())
        })
    }
}

/// One key of the rows that have no NULL in it.
fn spelled<'a>(data: &'a TableData, key: &[usize]) -> impl Iterator<Item = String> + use<'a> {
    let columns = Vec::from_iter(key.iter().filter_map(|&place| data.columns[place].as_ref()));
    let names = Vec::from_iter(columns.iter().map(|it| &*it.column().name)).join(", ");
    let literal = |value| match value {
        Value::Null => None,
        Value::Text(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        other => Some(other.to_string()),
    };
    (0..data.rows).filter_map(move |row| {
        let values: Vec<String> = columns.iter().map(|column| literal(column.value(row))).collect::<Option<_>>()?;
        Some(format!("({names}) = ({})", values.join(", ")))
    })
}

/// Shares the rows as one block of the ticket's upload, and gives the id of this attempt.
#[pyfunction]
pub fn send_block(py: Python<'_>, ticket: &[u8], block: usize, parquet: &[u8]) -> Result<String> {
    py.detach(|| {
        let deputy = Deputy::new(ticket)?;
        Ok(deputy.send(block, &read(parquet, deputy.table())?)?.to_string())
    })
}
