//! The files that one program reads and writes, listed so that another process of the party can open them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_engine::exec::{Piece, SpreadOutcome, Store};
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::{Space, computed};
use orq_mpc::{Form, Permutation, Protocol, Scheme, SharedInput};
use orq_planner::Program;
use serde::{Deserialize, Serialize};

use super::block_file::BlockReader;
use super::checksummed::ChecksummedFile;
use super::permutations::{dropped, read_permutation, read_view, write_permutation};

/// A piece of up to so many bytes is read at once, since its planes lie in the same few blocks.
const WHOLE_PIECE_BYTES: usize = 1 << 18;

/// A file of an upload. Any error in reading it ends with the advice, which says who can mend it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UploadFile {
    pub file: ChecksummedFile,
    pub advice: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShareFile {
    pub place: UploadFile,
    pub rows: usize,
    pub form: Form,
}

/// Where a plan gets one piece of a part, whose rows may be older than the column's definition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum StoredPiece {
    Shared(ShareFile),
    /// The codes have become so many planes wide.
    Widened(ShareFile, usize),
    /// The part has no such piece, and all its rows have this bit there.
    Constant {
        rows: usize,
        form: Form,
        bit: bool,
    },
}

/// Whoever lists the files keeps them from being deleted while the program runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ProgramFiles {
    /// Each table has the rows of each part, and whether that is padded.
    pub parts: BTreeMap<usize, Vec<(usize, bool)>>,
    /// The pieces go by table and part.
    pub pieces: BTreeMap<(usize, usize, Piece), StoredPiece>,
    pub orders: BTreeMap<OwnerOrder, UploadFile>,
    pub stored: BTreeMap<Fingerprint, ChecksummedFile>,
    pub to_write: BTreeMap<Fingerprint, ChecksummedFile>,
    /// The check of an owner's order has the error that says that it is false. Its permutation must be written.
    pub false_order: Option<Error>,
}

/// Runs a program that is spread, on these files.
pub(crate) type Spreader<'a> = dyn Fn(&Program, &mut dyn Protocol) -> Result<SpreadOutcome> + Sync + 'a;

pub(crate) type Unreadable<'a> = dyn Fn(Fingerprint) + Sync + 'a;

pub(crate) struct FileStore<'a> {
    scheme: Scheme,
    party: usize,
    files: &'a ProgramFiles,
    temp_dir: &'a Path,
    /// A site has none.
    pub spreader: Option<&'a Spreader<'a>>,
    /// This hears of each stored permutation that cannot be read.
    pub unreadable: &'a Unreadable<'a>,
    written: Mutex<Vec<Fingerprint>>,
}

impl UploadFile {
    pub(crate) fn advised(&self, error: Error) -> Error {
        Error::failed(format!("{error}{}", self.advice))
    }

    pub(crate) fn read_order(&self, space: &Space) -> Result<Permutation> {
        read_permutation(&self.file, space, &|error| self.advised(error))
    }
}

impl ShareFile {
    /// Names shares that have just been received, which nobody need be told to mend.
    pub(crate) fn received(file: ChecksummedFile, rows: usize, form: Form) -> ShareFile {
        ShareFile { place: UploadFile { file, advice: String::new() }, rows, form }
    }

    /// Each block is tested against its checksum when it is read.
    pub(crate) fn open(&self, scheme: Scheme, party: usize) -> Result<SharedInput> {
        let ShareFile { place, rows, form } = self.clone();
        let reader = BlockReader::open(&place.file).map_err(|error| place.advised(error))?;
        let length = reader.length();
        if SharedInput::byte_length(scheme, party, rows, form) != Some(length) {
            return Err(place.advised(place.file.damaged()));
        }
        let read = move |range| reader.bytes(range).map_err(|error| place.advised(error));
        if length <= WHOLE_PIECE_BYTES {
            return Ok(SharedInput::from_bytes(scheme, party, rows, form, read(0..length)?)?);
        }
        Ok(SharedInput::open(scheme, party, rows, form, computed(length, move |range| Ok(read(range)?)))?)
    }
}

impl StoredPiece {
    pub(crate) fn open(&self, scheme: Scheme, party: usize) -> Result<SharedInput> {
        match self {
            StoredPiece::Shared(file) => file.open(scheme, party),
            StoredPiece::Widened(file, planes) => Ok(file.open(scheme, party)?.with_planes(*planes)),
            &StoredPiece::Constant { rows, form, bit } => Ok(SharedInput::constant(scheme, party, rows, form, bit)),
        }
    }
}

impl ProgramFiles {
    /// Gives one of several workers its turns at writing. A file has one writer, whatever the filesystem.
    pub(crate) fn for_writer(&self, worker: usize, workers: usize) -> ProgramFiles {
        let mut files = self.clone();
        // The first worker has most of the other work that one does alone.
        files.to_write = files.to_write.into_iter().skip(workers - 1 - worker).step_by(workers).collect();
        files
    }
}

impl<'a> FileStore<'a> {
    pub(crate) fn new(scheme: Scheme, party: usize, files: &'a ProgramFiles, temp_dir: &'a Path) -> FileStore<'a> {
        FileStore { scheme, party, files, temp_dir, spreader: None, unreadable: &|_| {}, written: Mutex::default() }
    }

    pub(crate) fn into_written(self) -> Vec<Fingerprint> {
        std::mem::take(&mut lock(&self.written))
    }
}

fn unlisted() -> Error {
    Error::failed("a plan reads a file that was not listed for it")
}

impl Store for FileStore<'_> {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.files.parts.get(&table).cloned().unwrap_or_default()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        self.files.pieces.get(&(table, part, piece)).ok_or_else(unlisted)?.open(self.scheme, self.party).map(Arc::new)
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        self.files.orders.get(&order).ok_or_else(unlisted)?.read_order(space).map(Arc::new)
    }

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let unreadable = |error: Error| {
            (self.unreadable)(*name);
            dropped(error)
        };
        read_permutation(self.files.stored.get(name).ok_or_else(unlisted)?, space, &unreadable).map(Arc::new)
    }

    fn keep(&self, name: Fingerprint, _: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        let Some(file) = self.files.to_write.get(&name) else { return Ok(()) };
        match write_permutation(file, permutation) {
            Ok(()) => lock(&self.written).push(name),
            Err(error) if self.files.false_order.is_some() => return Err(error),
            Err(error) => tracing::warn!(%error, "a permutation is not stored"),
        }
        Ok(())
    }

    fn view_bytes(&self, name: &Fingerprint, range: Range<usize>) -> Result<Vec<u8>> {
        read_view(self.files.stored.get(name).ok_or_else(unlisted)?, range).inspect_err(|_| (self.unreadable)(*name))
    }

    fn temp_dir(&self) -> &Path {
        self.temp_dir
    }

    fn follow_at_sites(&self, program: &Program, protocol: &mut dyn Protocol) -> Result<SpreadOutcome> {
        self.spreader.ok_or_else(|| Error::failed("a site cannot spread a plan further"))?(program, protocol)
    }
}
