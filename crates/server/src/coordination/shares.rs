//! Finds the files of an upload: its shares, and the permutations of its orders.

use orq_engine::exec::Piece;
use orq_error::{Error, Result};
use orq_mpc::Form;

use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::store::{BlockReader, ChecksummedFile, Folder, Manifest, ShareFile, StoredPiece, UploadFile, UploadPart};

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

    /// A column that came after the part is NULL in all its rows.
    pub(crate) fn piece(&self, piece: Piece) -> Result<StoredPiece> {
        let table = self.context.table(self.table);
        let rows = self.part.rows;
        let form = piece.form(table);
        let shares =
            |stored: Piece, form: Form| ShareFile { place: self.file(self.folder.file(&stored.name())), rows, form };
        let (Piece::Codes(place) | Piece::Nulls(place) | Piece::Numbers(place)) = piece else {
            return Ok(StoredPiece::Shared(shares(piece, form)));
        };
        let Some((stored, column)) = self.manifest.stored_column(table, self.part.upload, place)? else {
            return Ok(StoredPiece::Constant { rows, form, bit: piece == Piece::Nulls(place) });
        };
        Ok(match piece {
            Piece::Codes(_) => {
                let codes = shares(Piece::Codes(stored), Form::Planes(column.encoding.width()));
                StoredPiece::Widened(codes, table.columns[place].encoding.width())
            }
            Piece::Nulls(_) if column.nullable => StoredPiece::Shared(shares(Piece::Nulls(stored), form)),
            Piece::Numbers(_) if column.has_arithmetic_form() => {
                StoredPiece::Shared(shares(Piece::Numbers(stored), form))
            }
            Piece::Nulls(_) => StoredPiece::Constant { rows, form, bit: false },
            _ => return Err(Error::failed(format!("an upload has no arithmetic shares of {}", column.name))),
        })
    }

    /// Finds the order at this place among those that plans are told of.
    pub(crate) fn order(&self, place: usize) -> Result<UploadFile> {
        let orders = self.manifest.usable_orders(self.context.table(self.table), self.part.upload);
        let order = orders.get(place).ok_or_else(|| Error::failed("an upload lacks an order that a plan reads"))?;
        Ok(self.file(self.folder.order(order.stored)))
    }

    /// Tests every block of every file that a query could read against its checksum.
    pub(crate) fn verify(&self) -> Result {
        let upload = self.part.upload;
        let layout = self.manifest.layout_of(&self.context.table(self.table).name, upload);
        let mut pieces = Vec::from_iter(upload.padded.then_some(Piece::Valid));
        for (place, column) in layout.iter().flat_map(|layout| layout.columns()) {
            pieces.extend(Piece::all_of(place, column));
        }
        let orders = (0..upload.orders.len()).map(|place| self.folder.order(place));
        for file in pieces.into_iter().map(|piece| self.folder.file(&piece.name())).chain(orders) {
            self.context.job.check()?;
            let file = self.file(file);
            BlockReader::open(&file.file).and_then(|reader| reader.verify()).map_err(|error| file.advised(error))?;
        }
        Ok(())
    }

    fn file(&self, file: ChecksummedFile) -> UploadFile {
        UploadFile { file, advice: self.advice.clone() }
    }
}
