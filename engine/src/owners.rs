//! The owners' side: where each table's rows are, and reading and checking them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use orq_catalog::{Schema, TableData, closest, excerpt};
use orq_ingest::find_parts;
use orq_owner::{Holding, count_part};
use orq_planner::TableRead;
use orq_policy::{Governance, Owner, Policy};

use crate::{Error, ErrorKind, Event, ReadOptions, Result};

/// The one analyst, as a policy names it.
const ANALYST: &str = "analyst";

/// Tells whether a table's rows may have changed since they were read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stamp {
    Given(u64),
    Files(Vec<(PathBuf, Option<(u64, SystemTime)>)>),
}

#[derive(Clone, Default)]
struct Given {
    parts: Vec<(String, Arc<TableData>)>,
    changes: u64,
    assumed_rows: Option<usize>,
}

pub(crate) struct Owners {
    pub schema: Schema,
    pub folder: Option<PathBuf>,
    pub options: ReadOptions,
    given: Vec<Given>,
    policy: Option<Arc<Policy>>,
}

impl Owners {
    pub fn new(schema: Schema, options: ReadOptions) -> Owners {
        Owners { given: vec![Given::default(); schema.tables.len()], schema, folder: None, options, policy: None }
    }

    /// Gives every owner this policy.
    pub fn adopt(&mut self, text: &str) -> Result<()> {
        self.policy = Some(parse_policy(text, &self.schema)?);
        Ok(())
    }

    pub fn governance(&self) -> Option<Governance> {
        let (policy, mut tables) = (self.policy.as_ref()?, BTreeMap::<String, BTreeSet<usize>>::new());
        for table in 0..self.schema.tables.len() {
            self.names(table).into_iter().for_each(|name| _ = tables.entry(name).or_default().insert(table));
        }
        let owners = tables.into_iter().map(|(name, tables)| Owner::new(name, tables, policy.clone()));
        Some(Governance { analyst: ANALYST.to_owned(), owners: owners.collect() })
    }

    /// Who owns the table. Where no part shows that, it is an owner named like the table.
    pub fn names(&self, table: usize) -> Vec<String> {
        let name = &self.schema.tables[table].name;
        let files = self.folder_of(table).and_then(|folder| find_parts(folder, name).ok()).unwrap_or_default();
        let given = self.given[table].parts.iter().map(|(owner, _)| owner.clone());
        let owners: Vec<String> = files.into_iter().map(|part| part.owner).chain(given).collect();
        if owners.is_empty() { vec![name.clone()] } else { owners }
    }

    /// Sets an owner's part of a table.
    pub fn give(&mut self, table: usize, owner: &str, data: Arc<TableData>) {
        let given = &mut self.given[table];
        given.parts.retain(|(name, _)| name != owner);
        given.parts.push((owner.to_owned(), data));
        given.changes += 1;
    }

    pub fn assume(&mut self, table: usize, rows: usize) {
        self.given[table].assumed_rows = Some(rows);
    }

    pub fn is_assumed(&self, table: usize) -> bool {
        self.given[table].assumed_rows.is_some()
    }

    /// The folder that the table's rows come from, unless some were given.
    fn folder_of(&self, table: usize) -> Option<&Path> {
        self.folder.as_deref().filter(|_| self.given[table].parts.is_empty())
    }

    fn files(&self, table: usize) -> Result<Option<Vec<PathBuf>>> {
        let parts = self.folder_of(table).map(|folder| find_parts(folder, &self.schema.tables[table].name));
        Ok(parts.transpose()?.map(|parts| parts.into_iter().map(|part| part.path).collect()))
    }

    pub fn stamp(&self, table: usize) -> Result<Stamp> {
        let state = |path: PathBuf| {
            let state = path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
            // A database does not tell whether its rows have changed.
            let state = if orq_database::is_source(&path) { Some((0, SystemTime::now())) } else { state };
            (path, state)
        };
        let of_files = |files: Vec<PathBuf>| Stamp::Files(files.into_iter().map(state).collect());
        Ok(self.files(table)?.map_or(Stamp::Given(self.given[table].changes), of_files))
    }

    /// The rows of each part. No value is read.
    pub fn count(&self, table: usize) -> Result<Vec<usize>> {
        let (given, definition) = (&self.given[table], &self.schema.tables[table]);
        if let Some(rows) = given.assumed_rows {
            return Ok(vec![rows]);
        }
        match self.files(table)? {
            Some(files) => files.iter().map(|path| count_part(path, definition, &self.options)).collect(),
            None if given.parts.is_empty() && self.given.iter().any(|other| other.assumed_rows.is_some()) => {
                Err(Error::new(ErrorKind::Invalid, format!("no row count is given for the table {}", definition.name)))
            }
            None => Ok(given.parts.iter().map(|(_, data)| data.rows).collect()),
        }
    }

    /// For each table, each part, checked, with at least the columns that are read. Owners read side by side.
    pub fn open(&self, wanted: &[TableRead], may_push: bool, tell: &dyn Fn(Event)) -> Result<Vec<Vec<Arc<Holding>>>> {
        let (mut all, mut files) = (Vec::new(), Vec::new());
        for (at, read) in wanted.iter().enumerate() {
            let (definition, given) = (&self.schema.tables[read.table], &self.given[read.table].parts);
            all.push(Vec::from_iter(given.iter().map(|(_, data)| Arc::new(Holding::Rows(data.clone())))));
            let paths = self.files(read.table)?.unwrap_or_default();
            // The parties check keys across the parts.
            let keys = definition.keys.iter().flatten().filter(|_| paths.len() > 1);
            let read = TableRead { table: read.table, columns: read.columns.iter().chain(keys).copied().collect() };
            files.extend(paths.into_iter().map(|path| (at, read.clone(), path)));
        }
        for batch in files.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            let opened = thread::scope(|scope| {
                let threads = Vec::from_iter(batch.iter().map(|(_, read, path)| {
                    tell(Event::Reading { table: self.schema.tables[read.table].name.clone(), path: path.clone() });
                    scope.spawn(move || Holding::open(path, (&self.schema, read), &self.options, may_push))
                }));
                Vec::from_iter(threads.into_iter().map(|thread| thread.join()))
            });
            for ((at, ..), outcome) in batch.iter().zip(opened) {
                let (part, notes) = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                notes.into_iter().map(Event::Note).for_each(tell);
                all[*at].push(Arc::new(part));
            }
        }
        Ok(all)
    }
}

/// The place of a table, named as in the schema or as SQL without quotes would.
pub(crate) fn find_table(schema: &Schema, name: &str) -> Result<usize> {
    let found = schema.table(name).or_else(|| schema.table(&name.to_ascii_lowercase()));
    found.map(|(index, _)| index).ok_or_else(|| {
        let near = closest(name, schema.tables.iter().map(|table| table.name.as_str()));
        let hint = near.map(|near| format!("; the nearest name is {near}")).unwrap_or_default();
        Error::new(ErrorKind::Invalid, format!("the schema has no table {}{hint}", excerpt(name)))
    })
}

pub(crate) fn parse_policy(text: &str, schema: &Schema) -> Result<Arc<Policy>> {
    Policy::parse(text, schema)
        .map(Arc::new)
        .map_err(|fault| Error::new(ErrorKind::Invalid, format!("in the policy, {fault}")))
}
