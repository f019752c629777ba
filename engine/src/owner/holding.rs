//! An owner's part of a table, in memory or in its database.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use orq_catalog::{Schema, Table, TableData};
use orq_connectors::{Frame, Snapshot, is_source};
use orq_error::{Error, ErrorKind, Result, lock};
use orq_ingest::ReadOptions;
use orq_planner::{Expr, Grouping, TableRead};

use crate::exec::{evaluate_formula, failed_checks};

/// One owner's parts, by their tables' places in the schema.
pub type Holdings = BTreeMap<usize, Arc<Holding>>;

/// Its rows keep the schema, and stay the same while it lives.
pub enum Holding {
    Rows(Arc<TableData>),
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
            let keep = Vec::from_iter((0..table.columns.len()).map(|place| read.columns.contains(&place)));
            orq_ingest::read(path, table, &keep, options, evaluate_formula)?
        };
        Ok((Holding::checked(data, schema, read.table)?, notes))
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
            Holding::Rows(data) => data.rows,
            Holding::Database(snapshot) => lock(snapshot).rows(),
        }
    }

    /// Gives the rows. Some of those that fail a condition may be missing.
    pub fn rows(&self, conditions: &[Expr]) -> Result<Arc<TableData>> {
        match self {
            Holding::Rows(data) => Ok(data.clone()),
            Holding::Database(snapshot) => lock(snapshot).fetch(conditions).map(Arc::new),
        }
    }

    /// Gives a grouping of the rows and its groups, if a database computes those.
    pub(crate) fn grouped(&self, find: impl FnOnce() -> Option<Grouping>) -> Result<Option<(Grouping, TableData)>> {
        let Holding::Database(snapshot) = self else { return Ok(None) };
        let Some(grouping) = find() else { return Ok(None) };
        Ok(lock(snapshot).grouped(&grouping)?.map(|groups| (grouping, groups)))
    }
}

pub(crate) fn part_of(holdings: &Holdings, table: usize) -> Result<&Holding> {
    holdings.get(&table).map(Arc::as_ref).ok_or_else(|| Error::failed("an owner has not opened its table"))
}
