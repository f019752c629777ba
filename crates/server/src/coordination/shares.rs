//! Finds the files of an upload: its shares, and the permutations of its orders.

use orq_engine::exec::{Piece, pieces};
use orq_error::{Error, Result};

use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::store::{BlockReader, Folder, Manifest, ShareFile, UploadFile, UploadPart};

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

    pub(crate) fn piece(&self, piece: Piece) -> Result<ShareFile> {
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
        let place = UploadFile { file: self.folder.file(&stored.name()), advice: self.advice.clone() };
        Ok(ShareFile { place, rows: self.part.rows, form: piece.form(table) })
    }

    pub(crate) fn order(&self, place: usize) -> UploadFile {
        UploadFile { file: self.folder.order(place), advice: self.advice.clone() }
    }

    /// Tests every block of every file against its checksum.
    pub(crate) fn verify(&self) -> Result {
        let table = self.context.table(self.table);
        for piece in pieces(table, 0..table.columns.len(), self.part.upload.padded) {
            self.context.job.check()?;
            self.context.open(&self.piece(piece)?)?.verify()?;
        }
        for place in 0..self.part.upload.orders.len() {
            self.context.job.check()?;
            let order = self.order(place);
            BlockReader::open(&order.file).and_then(|file| file.verify()).map_err(|error| order.advised(error))?;
        }
        Ok(())
    }
}
