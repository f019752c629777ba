//! An upload's files as lists of components, which is how one party gives them back to another.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use orq_engine::exec::Piece;
use orq_engine::federation::id::{Digest, Hex};
use orq_engine::federation::wire::CHUNK;
use orq_error::{Error, Result};
use orq_mpc::{Scheme, StoredForm};
use serde::{Deserialize, Serialize};

use super::block_file::{BlockReader, BlockWriter, REWRITTEN};
use super::checksummed::ChecksummedFile;
use super::folder::Folder;

/// No header of a stored form is longer.
const MAX_HEADER_BYTES: usize = 64;

/// Names a file of a committed upload. A peer can name no other path this way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum FileName {
    Piece(Piece),
    Order(usize),
}

/// What one party holds of some components of a file.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileSummary {
    pub form: StoredForm,
    pub components: BTreeMap<usize, ComponentSummary>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ComponentSummary {
    pub bytes: u64,
    pub digest: Digest,
}

/// The components of a file that two parties both hold. No other can be read through this.
pub(crate) struct CommonComponents {
    reader: BlockReader,
    form: StoredForm,
    ranges: BTreeMap<usize, Range<usize>>,
}

impl FileName {
    fn parse(name: &str) -> Option<FileName> {
        let place = name.split('.').next()?.parse().unwrap_or(0);
        let pieces = [Piece::Valid, Piece::Codes(place), Piece::Nulls(place), Piece::Numbers(place)];
        let mut candidates = pieces.into_iter().map(FileName::Piece).chain([FileName::Order(place)]);
        candidates.find(|candidate| candidate.text() == name)
    }

    pub(crate) fn text(self) -> String {
        match self {
            FileName::Piece(piece) => piece.name(),
            FileName::Order(place) => format!("{place}.order"),
        }
    }
}

impl Folder {
    pub(crate) fn upload_file(&self, name: FileName) -> ChecksummedFile {
        self.file(&name.text())
    }

    pub(crate) fn upload_files(&self) -> Result<BTreeSet<FileName>> {
        let path = &self.place.path;
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(path).map_err(Error::of_file("read", path))? {
            let entry = entry.map_err(Error::of_file("read", path))?;
            names.extend(entry.file_name().to_str().and_then(FileName::parse));
        }
        Ok(names)
    }

    /// Replaces a file in one step, and only if `write` succeeds.
    pub(crate) fn replace_file(&self, name: FileName, write: impl FnOnce(&mut BlockWriter) -> Result) -> Result {
        let file = self.upload_file(name);
        let draft = file.staging_file(REWRITTEN);
        let mut writer = BlockWriter::create(&draft)?;
        if let Err(error) = write(&mut writer).and_then(|()| writer.finish()) {
            _ = draft.delete();
            return Err(error);
        }
        fs::rename(&draft.path, &file.path).map_err(Error::of_file("write", &file.path))
    }
}

impl CommonComponents {
    /// Opens a file of the party `holder`, for the components that `other` holds too.
    pub(crate) fn open(
        folder: &Folder,
        name: FileName,
        scheme: Scheme,
        holder: usize,
        other: usize,
    ) -> Result<CommonComponents> {
        let file = folder.upload_file(name);
        let reader = BlockReader::open(&file)?;
        let start = reader.bytes(0..reader.length().min(MAX_HEADER_BYTES))?;
        let form = match name {
            FileName::Piece(_) => StoredForm::Shares,
            FileName::Order(_) => StoredForm::of_permutation(&start).ok_or_else(|| file.damaged())?,
        };
        let ranges = form.ranges(scheme, holder, reader.length());
        let mut ranges =
            ranges.filter(|_| start.starts_with(&form.header(scheme, holder))).ok_or_else(|| file.damaged())?;
        let common = form.components(scheme, other);
        ranges.retain(|component, _| common.contains(component));
        Ok(CommonComponents { reader, form, ranges })
    }

    /// Gives `take` a component's bytes, up to a [`CHUNK`] at a time.
    pub(crate) fn read(&self, component: usize, mut take: impl FnMut(Vec<u8>) -> Result) -> Result {
        let refusal = || Error::refused("a party is given only the components that it has held");
        let range = self.ranges.get(&component).ok_or_else(refusal)?;
        for start in range.clone().step_by(CHUNK) {
            take(self.reader.bytes(start..range.end.min(start + CHUNK))?)?;
        }
        Ok(())
    }

    pub(crate) fn summary(&self) -> Result<FileSummary> {
        let mut components = BTreeMap::new();
        for (&component, range) in &self.ranges {
            let mut hasher = blake3::Hasher::new();
            self.read(component, |bytes| {
                hasher.update(&bytes);
                Ok(())
            })?;
            let digest = Hex(hasher.finalize().into());
            components.insert(component, ComponentSummary { bytes: range.len() as u64, digest });
        }
        Ok(FileSummary { form: self.form, components })
    }
}
