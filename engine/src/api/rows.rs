//! The forms in which an owner gives its rows.

use std::path::Path;
use std::sync::Arc;

use orq_catalog::{Schema, TableData, Value};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_planner::TableRead;

use crate::event::{Event, Listener};
use crate::exec::{evaluate_formula, failed_checks};
use crate::owner::Holding;

/// An owner's part of a table. A value that does not fit the schema is refused with its place, and nothing is sent.
#[non_exhaustive]
pub enum Rows<'a> {
    /// Each row has the table's columns, in the schema's order. It may leave out the one that names the owner.
    Values(&'a [Vec<Value>]),
    /// A file of any kind that the command line reads. Columns are matched by name.
    File(&'a Path),
    /// The bytes of a Parquet file. Columns are matched by name.
    Parquet(Vec<u8>),
}

impl Rows<'_> {
    /// Reads all columns, and checks them against the schema.
    pub(crate) fn read(
        self,
        schema: &Schema,
        table: usize,
        owner: &str,
        options: &ReadOptions,
        listener: &Listener,
    ) -> Result<Arc<TableData>> {
        schema.tables[table].check_owner_name(owner)?;
        let schema = &*schema.of_owner(owner);
        let definition = &schema.tables[table];
        let checked = |data: TableData| match failed_checks(schema, table, &data, 1)?.pop() {
            Some((_, message)) => Err(Error::new(ErrorKind::Invalid, message)),
            None => Ok(Arc::new(data)),
        };
        let (data, notes) = match self {
            Rows::Values(rows) => (checked(TableData::from_rows(definition, rows)?)?, Vec::new()),
            Rows::Parquet(bytes) => {
                let (data, notes) = orq_ingest::read_parquet(bytes, definition, options, evaluate_formula)?;
                (checked(data)?, notes)
            }
            Rows::File(path) => {
                listener.tell(Event::Reading { table: definition.name.clone(), path: path.to_owned() });
                let read = TableRead { table, columns: (0..definition.columns.len()).collect() };
                let (part, notes) = Holding::open(path, schema, &read, options, false)?;
                (part.rows(&[])?, notes)
            }
        };
        for note in notes {
            listener.tell(Event::Note(note));
        }
        Ok(data)
    }
}
