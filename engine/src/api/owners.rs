//! The owners of an `Engine`: where each table's rows are, and reading and checking them.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use orq_catalog::{Schema, TableData};
use orq_error::{Error, Result};
use orq_ingest::{ReadOptions, files_behind, find_parts};
use orq_planner::TableRead;

use crate::event::Event;
use crate::node::{Limits, OwnParts, TablePart};
use crate::owner::{Holding, SpoolSpace, count_part};

/// An owner's file, as it was when last looked at.
#[derive(Clone, PartialEq, Eq)]
struct OwnerFile {
    owner: String,
    path: PathBuf,
    /// The file or each of its parts has a state, and so has its recipe.
    states: Vec<FileState>,
}

/// A file that cannot be read has neither a length nor a time.
#[derive(Clone, PartialEq, Eq)]
struct FileState {
    path: PathBuf,
    length: Option<u64>,
    modified: Option<SystemTime>,
}

#[derive(Clone, Default)]
struct TableRows {
    /// Each owner that was given rows has them here.
    given: Vec<(String, Arc<TableData>)>,
    /// The folder's files count only while no rows are given.
    files: Vec<OwnerFile>,
    /// This says why the folder has no files for this table.
    unfound: Option<Error>,
    /// Each part's rows are counted once the owners have read them.
    rows: Option<Vec<usize>>,
    version: u64,
    assumed_rows: Option<usize>,
}

pub(crate) struct Owners {
    schema: Arc<Schema>,
    pub folder: Option<PathBuf>,
    pub options: ReadOptions,
    tables: Vec<TableRows>,
}

impl TableRows {
    fn changed(&mut self) {
        self.rows = None;
        self.version += 1;
    }

    fn files(&self) -> Result<&[OwnerFile]> {
        self.unfound.clone().map_or(Ok(&self.files), Err)
    }
}

impl Owners {
    pub fn new(schema: Arc<Schema>, options: ReadOptions) -> Owners {
        Owners { tables: vec![TableRows::default(); schema.tables.len()], schema, folder: None, options }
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

    /// Names the owners of the table. Where no part shows that, it is an owner named like the table.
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

    /// Gives the parts of all tables. Those that no statement has read yet show no rows.
    pub fn parts(&self) -> Vec<TablePart> {
        let mut parts = Vec::new();
        for (place, table) in self.tables.iter().enumerate() {
            for (at, owner) in self.names(place).into_iter().enumerate() {
                let rows = table.rows.as_ref().and_then(|rows| rows.get(at)).map_or(0, |&rows| rows as u64);
                parts.push(TablePart { table: place, owner, rows, padded: false, version: table.version });
            }
        }
        parts
    }

    /// Gives the parts of all tables, with the rows of these counted or assumed. No value is read.
    pub fn counted_parts(&self, reads: &[TableRead]) -> Result<Vec<TablePart>> {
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

    /// Reads and checks each part of these tables, with at least the columns that are read. Owners read side by side.
    /// Those who stay online work on their rows, so they hold them whole.
    pub fn open(
        &mut self,
        reads: &[TableRead],
        stay_online: bool,
        limits: &Limits,
        tell: &dyn Fn(Event),
    ) -> Result<OwnParts> {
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
        let space = SpoolSpace::new(limits.store_bytes(), &limits.temp_dir, &self.options);
        let open = |file: &OwnerFile, read: &TableRead| {
            let schema = &self.schema.of_owner(&file.owner);
            match stay_online {
                true => Holding::open(&file.path, schema, read, &self.options, true),
                false => Holding::open_to_share(&file.path, schema, read, &self.options, &space, Ok),
            }
        };
        for batch in files.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            let opened = thread::scope(|scope| {
                let mut threads = Vec::new();
                for &(read, file) in batch {
                    tell(Event::Reading {
                        table: self.schema.tables[read.table].name.clone(),
                        path: file.path.clone(),
                    });
                    threads.push(scope.spawn(move || open(file, read)));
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

fn files_of(folder: &Path, table: &str, options: &ReadOptions) -> Result<Vec<OwnerFile>> {
    let mut files = Vec::new();
    for part in find_parts(folder, table)? {
        let mut states = Vec::new();
        for path in files_behind(&part.path, options) {
            let metadata = path.metadata().ok();
            let length = metadata.as_ref().map(Metadata::len);
            let modified = metadata.and_then(|metadata| metadata.modified().ok());
            states.push(FileState { path, length, modified });
        }
        files.push(OwnerFile { owner: part.owner, path: part.path, states });
    }
    Ok(files)
}
