//! The files that hold one owner's rows of a table: a single file, a folder of parts, or Parquet bytes in memory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::{IngestError, Place};
use crate::formats::Source;
use crate::layout::{Layout, Wanted};
use crate::options::ReadOptions;
use crate::parts::{Piece, pieces};
use crate::recipe::Recipe;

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

/// Every file whose change can change what is read from `path`: the data, and the recipe that it may have.
pub fn files_behind(path: &Path, options: &ReadOptions) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(pieces(path).into_iter().flatten().map(|piece| piece.path));
    files.push(Recipe::path(path, options));
    files
}
