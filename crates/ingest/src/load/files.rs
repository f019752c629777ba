//! The files of one owner's rows, and what a table wants of them.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use orq_catalog::Table;

use crate::error::{IngestError, Place};
use crate::layout::{Layout, Want, Wanted};
use crate::parts::{Piece, pieces};
use crate::recipe::{Feed, Recipe};
use crate::source::Source;

pub(crate) struct Files<'a> {
    pub recipe: &'a Recipe,
    /// The file or the folder, as messages name it.
    pub place: Place,
    pub pieces: Vec<Piece>,
    pub is_folder: bool,
    /// For each piece, the lines on which an earlier pass found totals.
    pub totals: Vec<BTreeSet<u64>>,
    in_memory: Option<Bytes>,
}

impl<'a> Files<'a> {
    pub fn at(path: &Path, recipe: &'a Recipe) -> Result<Self, IngestError> {
        let pieces = pieces(path)?;
        let totals = vec![BTreeSet::new(); pieces.len()];
        Ok(Self { recipe, place: Place::new(path), pieces, is_folder: path.is_dir(), totals, in_memory: None })
    }

    /// The bytes of a Parquet file, which messages call `name`.
    pub fn of_parquet(bytes: Vec<u8>, name: &str, recipe: &'a Recipe) -> Self {
        Self {
            recipe,
            place: Place::new(Path::new(name)),
            pieces: vec![Piece { path: name.into(), constants: Vec::new() }],
            is_folder: false,
            totals: vec![BTreeSet::new()],
            in_memory: Some(bytes.into()),
        }
    }

    /// `None` for an empty part of a folder, which has no header either.
    pub fn source(&self, index: usize) -> Result<Option<Source<'a>>, IngestError> {
        let source = match &self.in_memory {
            Some(bytes) => Source::of_parquet(bytes.clone(), &self.place.file, self.recipe)?,
            None => Source::open(&self.pieces[index].path, self.recipe)?,
        };
        Ok(Some(source).filter(|source| !self.is_folder || !source.is_empty_text()))
    }

    pub fn open(&self, index: usize, wanted: &Wanted) -> Result<Option<(Source<'a>, Layout)>, IngestError> {
        let Some(mut source) = self.source(index)? else { return Ok(None) };
        let layout = Layout::find(&mut source, wanted, &self.pieces[index].constants, self.recipe)?;
        Ok(Some((source, layout)))
    }
}

/// How a table's columns are made of a file's.
pub(super) struct Mapping {
    pub feeds: Vec<Feed>,
    /// The columns that are read as they are, in the table's order, and then the `inputs`.
    pub wanted: Wanted,
    /// The names that the formulas use.
    pub inputs: Vec<String>,
}

impl Mapping {
    pub fn new(table: &Table, recipe: &Recipe) -> Result<Self, IngestError> {
        let feeds = recipe.feeds(table)?;
        let mut columns = Vec::new();
        let mut inputs = Vec::new();
        for (column, feed) in table.columns.iter().zip(&feeds) {
            let is_text = column.ty.is_text();
            match feed {
                Feed::Own => columns.push(Want { name: column.name.clone(), is_text, is_from_recipe: false }),
                Feed::Renamed(name) => columns.push(Want { name: name.clone(), is_text, is_from_recipe: true }),
                Feed::Formula(formula) => inputs.extend(formula.names.iter().cloned()),
            }
        }
        inputs.sort();
        inputs.dedup();
        columns.extend(inputs.iter().map(|name| Want { name: name.clone(), is_text: false, is_from_recipe: true }));
        Ok(Self { feeds, wanted: Wanted { table: table.name.clone(), columns }, inputs })
    }

    /// The place of the first input among the wanted columns.
    pub fn first_input(&self) -> usize {
        self.wanted.columns.len() - self.inputs.len()
    }

    /// For each column of the table, its field. Those of formulas follow the file's own.
    pub fn fields(&self, layout: &Layout) -> Vec<usize> {
        let mut read = layout.fields.iter().copied();
        let mut computed = layout.width()..;
        let field = |feed: &Feed| if matches!(feed, Feed::Formula(_)) { computed.next() } else { read.next() };
        self.feeds.iter().filter_map(field).collect()
    }
}
