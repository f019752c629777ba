//! The owners of an [`Engine`](super::engine::Engine): where each table's rows are, and reading and checking them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use orq_catalog::{Schema, TableData, closest};
use orq_error::{Error, ErrorKind, Result, excerpt};
use orq_ingest::{ReadOptions, files_behind, find_parts};
use orq_planner::TableRead;

use crate::event::Event;
use crate::node::{OwnParts, Part};
use crate::owner::{Holding, count_part};

/// An owner's file, as it was when last looked at.
#[derive(Clone, PartialEq, Eq)]
struct File {
    owner: String,
    path: PathBuf,
    /// For it or each of its parts, and for its recipe: the length and the time of the last change.
    states: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
}

#[derive(Clone, Default)]
struct Table {
    given: Vec<(String, Arc<TableData>)>,
    /// The folder's files count only while no rows are given.
    files: Vec<File>,
    /// Why the folder has no files for this table.
    unfound: Option<Error>,
    /// The rows of each part, once the owners have read them.
    rows: Option<Vec<usize>>,
    version: u64,
    assumed_rows: Option<usize>,
}

pub(crate) struct Owners {
    schema: Arc<Schema>,
    pub folder: Option<PathBuf>,
    pub options: ReadOptions,
    tables: Vec<Table>,
}

impl Table {
    fn changed(&mut self) {
        self.rows = None;
        self.version += 1;
    }

    fn files(&self) -> Result<&[File]> {
        self.unfound.clone().map_or(Ok(&self.files), Err)
    }
}

impl Owners {
    pub fn new(schema: Arc<Schema>, options: ReadOptions) -> Owners {
        Owners { tables: vec![Table::default(); schema.tables.len()], schema, folder: None, options }
    }

    /// Sets an owner's part of a table.
    pub fn give(&mut self, table: usize, owner: &str, data: Arc<TableData>) {
        let table = &mut self.tables[table];
        table.given.retain(|(name, _)| name != owner);
        table.given.push((owner.to_owned(), data));
        table.changed();
    }

    pub fn assume(&mut self, table: usize, rows: usize) {
        self.tables[table].assumed_rows = Some(rows);
    }

    /// Finds each table's files, and notes which of them have changed.
    pub fn look_for_changes(&mut self) {
        for (table, definition) in self.tables.iter_mut().zip(&self.schema.tables) {
            let folder = self.folder.as_deref().filter(|_| table.given.is_empty());
            let found = folder.map_or(Ok(Vec::new()), |folder| files_of(folder, &definition.name, &self.options));
            table.unfound = found.as_ref().err().cloned();
            let files = found.unwrap_or_default();
            // A database does not tell whether its rows have changed.
            if files != table.files || files.iter().any(|file| orq_connectors::is_source(&file.path)) {
                table.files = files;
                table.changed();
            }
        }
    }

    /// Who owns the table. Where no part shows that, it is an owner named like the table.
    fn names(&self, place: usize) -> Vec<String> {
        let table = &self.tables[place];
        let mut names = Vec::from_iter(table.files.iter().map(|file| file.owner.clone()));
        names.extend(table.given.iter().map(|(owner, _)| owner.clone()));
        if names.is_empty() {
            names.push(self.schema.tables[place].name.clone());
        }
        names
    }

    pub fn has_several_parts(&self, table: usize) -> bool {
        self.names(table).len() > 1
    }

    /// The parts of all tables. Those that no statement has read yet show no rows.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (place, table) in self.tables.iter().enumerate() {
            for (at, owner) in self.names(place).into_iter().enumerate() {
                let rows = table.rows.as_ref().and_then(|rows| rows.get(at)).map_or(0, |&rows| rows as u64);
                parts.push(Part { table: place, owner, rows, padded: false, version: table.version });
            }
        }
        parts
    }

    /// The same, with the rows of these tables counted or assumed. No value is read.
    pub fn counted_parts(&self, reads: &[TableRead]) -> Result<Vec<Part>> {
        let mut parts = self.parts();
        for read in reads {
            let counts = self.count(read.table)?;
            for (part, rows) in parts.iter_mut().filter(|part| part.table == read.table).zip(counts) {
                part.rows = rows as u64;
            }
        }
        Ok(parts)
    }

    fn count(&self, place: usize) -> Result<Vec<usize>> {
        let table = &self.tables[place];
        let definition = &self.schema.tables[place];
        if let Some(all) = table.assumed_rows {
            // An assumed count is spread evenly over the table's owners.
            let owners = self.names(place).len();
            return Ok((0..owners).map(|owner| (all + owner) / owners).collect());
        } else if let Some(rows) = &table.rows {
            return Ok(rows.clone());
        }
        let files = table.files()?;
        if files.is_empty() && table.given.is_empty() && self.tables.iter().any(|other| other.assumed_rows.is_some()) {
            return Err(Error::invalid(format!("no row count is given for the table {}", definition.name)));
        }
        let counted = files.iter().map(|file| count_part(&file.path, definition, &self.options));
        counted.chain(table.given.iter().map(|(_, data)| Ok(data.rows))).collect()
    }

    /// Each part of these tables, checked, with at least the columns that are read. Owners read side by side.
    pub fn open(&mut self, reads: &[TableRead], may_push: bool, tell: &dyn Fn(Event)) -> Result<OwnParts> {
        let mut parts = OwnParts::new();
        let mut files = Vec::new();
        for read in reads {
            let table = &self.tables[read.table];
            let definition = &self.schema.tables[read.table];
            files.extend(table.files()?.iter().map(|file| (read, file)));
            for (owner, data) in &table.given {
                parts.insert((read.table, owner.clone()), Arc::new(Holding::Rows(data.clone())));
            }
            if table.files.is_empty() && table.given.is_empty() {
                let empty = Holding::Rows(Arc::new(TableData::empty(definition)));
                parts.insert((read.table, definition.name.clone()), Arc::new(empty));
            }
        }
        for batch in files.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            let opened = thread::scope(|scope| {
                let mut threads = Vec::new();
                for &(read, file) in batch {
                    tell(Event::Reading {
                        table: self.schema.tables[read.table].name.clone(),
                        path: file.path.clone(),
                    });
                    let Owners { schema, options, .. } = &*self;
                    threads.push(scope.spawn(move || Holding::open(&file.path, (schema, read), options, may_push)));
                }
                Vec::from_iter(threads.into_iter().map(|thread| thread.join()))
            });
            for ((read, file), outcome) in batch.iter().zip(opened) {
                let (part, notes) = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                for note in notes {
                    tell(Event::Note(note));
                }
                parts.insert((read.table, file.owner.clone()), Arc::new(part));
            }
        }
        for read in reads {
            let count = |owner: String| parts.get(&(read.table, owner)).map_or(0, |part| part.count());
            self.tables[read.table].rows = Some(self.names(read.table).into_iter().map(count).collect());
        }
        Ok(parts)
    }
}

fn files_of(folder: &Path, table: &str, options: &ReadOptions) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for part in find_parts(folder, table)? {
        let mut states = Vec::new();
        for path in files_behind(&part.path, options) {
            let state = path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
            states.push((path, state));
        }
        files.push(File { owner: part.owner, path: part.path, states });
    }
    Ok(files)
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
