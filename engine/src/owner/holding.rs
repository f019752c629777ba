//! An owner's part of a table, in memory, in a spool or in its database.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use orq_catalog::{Schema, Table, TableData};
use orq_connectors::{Frame, Snapshot, is_source};
use orq_error::{Error, ErrorKind, Result, lock};
use orq_ingest::ReadOptions;
use orq_planner::{Expr, Grouping, TableRead};

use super::spooling::{SpoolSpace, Spooler};
use crate::exec::{Spool, evaluate_formula, failed_checks};

/// One owner's parts, by their tables' places in the schema.
pub type Holdings = BTreeMap<usize, Arc<Holding>>;

/// Its rows keep the schema, and stay the same while it lives.
pub enum Holding {
    Rows(Arc<TableData>),
    /// The data has only the columns of keys and orders. The others can be shared, but not worked on.
    Spooled(Arc<TableData>, Spool),
    Database(Box<Mutex<Snapshot>>),
}

/// Counts the rows of a file, or of the table that it names in a database. No value is read.
pub fn count_part(path: &Path, table: &Table, options: &ReadOptions) -> Result<usize> {
    match is_source(path) {
        true => Ok(Snapshot::open(path, table, &Default::default())?.0.rows()),
        false => Ok(orq_ingest::count_rows(path, table, options, evaluate_formula)?),
    }
}

impl Holding {
    /// Checks the part, and gives notes on how it was read. With `may_push`, rows stay in a database that can work on
    /// them.
    pub fn open(
        path: &Path,
        schema: &Schema,
        read: &TableRead,
        options: &ReadOptions,
        may_push: bool,
    ) -> Result<(Holding, Vec<String>)> {
        let table = &schema.tables[read.table];
        let (data, notes) = if is_source(path) {
            let (mut snapshot, is_willing) = Snapshot::open(path, table, &read.columns)?;
            if may_push && is_willing && snapshot.survey()? {
                return Ok((Holding::Database(Box::new(snapshot.into())), Vec::new()));
            }
            (snapshot.fetch(&[])?, Vec::new())
        } else {
            orq_ingest::read(path, table, &kept_columns(table, read), options, evaluate_formula)?
        };
        Ok((Holding::checked(data, schema, read.table)?, notes))
    }

    /// Checks a part that is only to be shared, and gives notes on how it was read. A file may be larger than memory.
    /// `padded` gives the count with dummies that stands for so many rows.
    pub fn open_to_share(
        path: &Path,
        schema: &Schema,
        read: &TableRead,
        options: &ReadOptions,
        space: &SpoolSpace,
        padded: impl FnOnce(usize) -> Result<usize>,
    ) -> Result<(Holding, Vec<String>)> {
        if is_source(path) {
            return Holding::open(path, schema, read, options, false);
        }
        let table = &schema.tables[read.table];
        let keep = kept_columns(table, read);
        let mut spooler = Spooler::new(schema, read, space);
        let outcome = orq_ingest::read_in_batches(path, table, &keep, options, evaluate_formula, &mut spooler);
        spooler.check_stopped()?;
        let (data, notes) = outcome?;
        spooler.check_rows()?;
        let spool = spooler.finish(padded(data.rows)?)?;
        Ok((Holding::Spooled(Arc::new(data), spool), notes))
    }

    /// Checks a part that a Spark cluster holds. Its rows stay there if the cluster can work on them.
    pub fn of_frame(frame: Arc<dyn Frame>, schema: &Schema, read: &TableRead) -> Result<Holding> {
        let mut snapshot = Snapshot::of_frame(frame, &schema.tables[read.table], &read.columns)?;
        match snapshot.survey()? {
            true => Ok(Holding::Database(Box::new(snapshot.into()))),
            false => Holding::checked(snapshot.fetch(&[])?, schema, read.table),
        }
    }

    fn checked(data: TableData, schema: &Schema, table: usize) -> Result<Holding> {
        match failed_checks(schema, table, &data, 1)?.pop() {
            Some((_, message)) => Err(Error::new(ErrorKind::Invalid, message)),
            None => Ok(Holding::Rows(Arc::new(data))),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Holding::Rows(data) | Holding::Spooled(data, _) => data.rows,
            Holding::Database(snapshot) => lock(snapshot).rows(),
        }
    }

    /// Gives the rows. Some of those that fail a condition may be missing.
    pub fn rows(&self, conditions: &[Expr]) -> Result<Arc<TableData>> {
        match self {
            Holding::Rows(data) | Holding::Spooled(data, _) => Ok(data.clone()),
            Holding::Database(snapshot) => lock(snapshot).fetch(conditions).map(Arc::new),
        }
    }

    /// Gives the columns that were read and that [`rows`](Self::rows) leaves out.
    pub fn spool(&self) -> Option<&Spool> {
        match self {
            Holding::Spooled(_, spool) => Some(spool),
            Holding::Rows(_) | Holding::Database(_) => None,
        }
    }

    /// Gives a grouping of the rows and its groups, if a database computes those.
    pub(crate) fn grouped(&self, find: impl FnOnce() -> Option<Grouping>) -> Result<Option<(Grouping, TableData)>> {
        let Holding::Database(snapshot) = self else { return Ok(None) };
        let Some(grouping) = find() else { return Ok(None) };
        Ok(lock(snapshot).grouped(&grouping)?.map(|groups| (grouping, groups)))
    }
}

fn kept_columns(table: &Table, read: &TableRead) -> Vec<bool> {
    (0..table.columns.len()).map(|place| read.columns.contains(&place)).collect()
}

pub(crate) fn part_of(holdings: &Holdings, table: usize) -> Result<&Holding> {
    holdings.get(&table).map(Arc::as_ref).ok_or_else(|| Error::failed("an owner has not opened its table"))
}
