//! The files that hold one owner's rows of a table: a single file, a folder of parts, or Parquet bytes in memory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use orq_catalog::Table;

use crate::error::{FileLocation, IngestError};
use crate::formats::FileReader;
use crate::layout::{Layout, WantedColumns};
use crate::options::ReadOptions;
use crate::parts::{DataFile, PartitionColumn, data_files};
use crate::recipe::Recipe;

/// This stands for an owner whose name is not known, and fits any text.
const SOME_OWNER: &str = "?";

/// One owner's files of a table, with the recipe by which they are read.
pub(crate) struct OwnerFiles<'a> {
    pub recipe: &'a Recipe,
    /// The file or the folder, as messages name it.
    pub location: FileLocation,
    pub list: Vec<DataFile>,
    pub is_folder: bool,
    /// For each file, these are the lines on which an earlier pass found totals.
    pub totals: Vec<BTreeSet<u64>>,
    /// These bytes are read in place of a file on disk.
    in_memory: Option<Bytes>,
}

impl<'a> OwnerFiles<'a> {
    pub fn at(path: &Path, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let list = data_files(path)?;
        let totals = vec![BTreeSet::new(); list.len()];
        Ok(Self { recipe, location: FileLocation::new(path), list, is_folder: path.is_dir(), totals, in_memory: None })
    }

    /// Wraps the bytes of a Parquet file, which messages call `name`.
    pub fn of_parquet(bytes: Vec<u8>, name: &str, recipe: &'a Recipe) -> Self {
        Self {
            recipe,
            location: FileLocation::new(Path::new(name)),
            list: vec![DataFile { path: name.into(), partition_columns: Vec::new() }],
            is_folder: false,
            totals: vec![BTreeSet::new()],
            in_memory: Some(bytes.into()),
        }
    }

    /// Fills in the column that names the owner, for each file that lacks it.
    pub fn fill_in_owner(&mut self, table: &Table) {
        let Some(place) = table.owner_column else { return };
        let name = &table.columns[place].name;
        let value = Some(table.known_owner().unwrap_or(SOME_OWNER).to_owned());
        for file in &mut self.list {
            file.partition_columns.push(PartitionColumn { name: name.clone(), value: value.clone() });
        }
    }

    /// Opens the file at this index. Returns `None` for an empty part of a folder, which has no header either.
    pub fn reader(&self, index: usize) -> Result<Option<FileReader<'a>>, IngestError> {
        let reader = match &self.in_memory {
            Some(bytes) => FileReader::of_parquet(bytes.clone(), &self.location.file, self.recipe)?,
            None => FileReader::open(&self.list[index].path, self.recipe)?,
        };
        if self.is_folder && reader.is_empty_text() { Ok(None) } else { Ok(Some(reader)) }
    }

    /// Opens the file at this index like [`Self::reader`], and finds the wanted columns in it.
    pub fn open(&self, index: usize, wanted: &WantedColumns) -> Result<Option<(FileReader<'a>, Layout)>, IngestError> {
        let Some(mut reader) = self.reader(index)? else { return Ok(None) };
        let layout = Layout::find(&mut reader, wanted, &self.list[index].partition_columns, self.recipe)?;
        Ok(Some((reader, layout)))
    }
}

/// Lists every file whose change can change what is read from `path`: the data, and the recipe that it may have.
pub fn files_behind(path: &Path, options: &ReadOptions) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for file in data_files(path).unwrap_or_default() {
        paths.push(file.path);
    }
    paths.push(Recipe::path(path, options));
    paths
}
