//! Opens the files of an upload: its shares, and the permutations of its orders.

use orq_engine::exec::{Piece, pieces};
use orq_error::{Error, Result};
use orq_mpc::blocks::{Space, computed};
use orq_mpc::{Form, Permutation, SharedInput};

use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::store::{BlockReader, ChecksummedFile, Folder, Manifest, UploadPart, read_permutation};

/// A piece of up to so many bytes is read at once, since its planes lie in the same few blocks.
const WHOLE_PIECE_BYTES: usize = 1 << 18;

/// An order's file is verified in ranges of so many bytes.
const VERIFIED_BYTES: usize = 1 << 20;

/// Opens the shares in a file. Each block is tested against its checksum when it is read, and any error ends with
/// `advice`.
pub(crate) fn open_shares(
    context: &RequestContext<'_>,
    file: &ChecksummedFile,
    rows: usize,
    form: Form,
    advice: &str,
) -> Result<SharedInput> {
    let advice = advice.to_owned();
    let advised = move |error: Error| Error::failed(format!("{error}{advice}"));
    let reader = BlockReader::open(file).map_err(&advised)?;
    let scheme = context.federation.scheme;
    let me = context.process.home.me;
    let length = reader.length();
    if SharedInput::byte_length(scheme, me, rows, form) != Some(length) {
        return Err(advised(file.damaged()));
    }
    if length <= WHOLE_PIECE_BYTES {
        return Ok(SharedInput::from_bytes(scheme, me, rows, form, reader.bytes(0..length).map_err(advised)?)?);
    }
    let bytes = computed(length, move |range| Ok(reader.bytes(range).map_err(&advised)?));
    Ok(SharedInput::open(scheme, me, rows, form, bytes)?)
}

/// One folder of a committed upload. An error in reading it says who can mend it.
pub(crate) struct CommittedPart<'a> {
    context: &'a RequestContext<'a>,
    manifest: &'a Manifest,
    table: usize,
    part: UploadPart<'a>,
    folder: &'a Folder,
    advice: String,
}

impl<'a> CommittedPart<'a> {
    pub(crate) fn new(
        context: &'a RequestContext<'a>,
        snapshot: &'a Snapshot,
        table: usize,
        part: UploadPart<'a>,
    ) -> Result<CommittedPart<'a>> {
        let owner = &part.upload.owner;
        let advice = format!(": restore it, or have {owner} upload {} again with --replace", context.table(table).name);
        match snapshot.tables.folders.get(&part.folder) {
            Some(folder) => Ok(CommittedPart { context, manifest: snapshot.manifest(), table, part, folder, advice }),
            None => Err(Error::failed(format!("store/uploads/{} is missing{advice}", part.folder))),
        }
    }

    pub(crate) fn piece(&self, piece: Piece) -> Result<SharedInput> {
        let table = self.context.table(self.table);
        let stored_place = |place: usize| {
            let column = &table.columns[place];
            let misfit = || Error::failed(format!("an upload does not hold {} as the schema has it", column.name));
            self.manifest.stored_place(&table.name, self.part.upload, column).ok_or_else(misfit)
        };
        let stored = match piece {
            Piece::Valid => Piece::Valid,
            Piece::Codes(place) => Piece::Codes(stored_place(place)?),
            Piece::Nulls(place) => Piece::Nulls(stored_place(place)?),
            Piece::Numbers(place) => Piece::Numbers(stored_place(place)?),
        };
        open_shares(self.context, &self.folder.file(&stored.name()), self.part.rows, piece.form(table), &self.advice)
    }

    pub(crate) fn order(&self, place: usize, space: &Space) -> Result<Permutation> {
        let advice = &self.advice;
        read_permutation(&self.folder.order(place), space, &|error| Error::failed(format!("{error}{advice}")))
    }

    /// Tests every block of every file against its checksum.
    pub(crate) fn verify(&self) -> Result {
        let table = self.context.table(self.table);
        for piece in pieces(table, 0..table.columns.len(), self.part.upload.padded) {
            self.context.job.check()?;
            self.piece(piece)?.verify()?;
        }
        let advised = |error: Error| Error::failed(format!("{error}{}", self.advice));
        for place in 0..self.part.upload.orders.len() {
            self.context.job.check()?;
            let reader = BlockReader::open(&self.folder.order(place)).map_err(advised)?;
            for start in (0..reader.length()).step_by(VERIFIED_BYTES) {
                reader.bytes(start..reader.length().min(start + VERIFIED_BYTES)).map_err(advised)?;
            }
        }
        Ok(())
    }
}
