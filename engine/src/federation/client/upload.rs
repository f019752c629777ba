//! An owner's uploads and withdrawals.

use std::path::Path;
use std::slice::from_ref;

use orq_catalog::{RowOrder, Schema, Table, TableData};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_mpc::Scheme;
use orq_planner::TableRead;

use super::base::{Client, Event};
use super::call::{Call, reply_of};
use crate::exec::{Piece, PlainPiece, Spool, failed_checks, pieces, shared_bytes};
use crate::federation::link::Lane;
use crate::federation::wire::{Reply, Request, RowChange, UploadMode, UploadOffer, upload_orders};
use crate::owner::{Holding, SpoolSpace};

/// So much of a file's columns stays in memory until it is shared.
const SPOOL_BYTES: u64 = 256 << 20;

/// How many dummies hide the number of an owner's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Padding {
    /// Outside a trial, the rows are filled up to a count that many true counts share. A trial has no dummies.
    #[default]
    Default,
    /// The true count becomes public.
    Off,
    /// The rows are filled up to this many.
    To(usize),
}

impl Padding {
    /// Returns the padding that the options `pad` and `no_pad` ask for.
    pub fn of(pad: Option<usize>, no_pad: bool) -> Result<Padding> {
        match (pad, no_pad) {
            (None, false) => Ok(Padding::Default),
            (None, true) => Ok(Padding::Off),
            (Some(rows), false) => Ok(Padding::To(rows)),
            (Some(_), true) => Err(Error::invalid("pad and no_pad exclude each other")),
        }
    }

    /// Returns the count with dummies that stands for so many rows, or `None` if there are no dummies.
    pub fn total(self, rows: usize, is_trial: bool) -> Option<usize> {
        match self {
            Padding::Default if is_trial => None,
            Padding::Default => Some(orq_cost::padded_rows(rows)),
            Padding::Off => None,
            Padding::To(total) => Some(total),
        }
    }
}

/// An owner's rows and their orders, ready to be shared.
///
/// How long checking and sorting take depends on the values, so both are done before any party hears of the upload.
#[doc(hidden)]
pub struct PreparedRows<'a> {
    table: &'a Table,
    data: &'a TableData,
    /// This has the columns that the data lacks.
    spool: Option<&'a Spool>,
    /// The count includes dummies.
    rows: usize,
    padded: bool,
    pub orders: Vec<PlainPiece<'static>>,
}

impl<'a> PreparedRows<'a> {
    /// The rows are checked, and filled up to `total`, if there is one.
    pub(super) fn new(
        schema: &'a Schema,
        place: usize,
        data: &'a TableData,
        total: Option<usize>,
        orders: &[RowOrder],
    ) -> Result<PreparedRows<'a>> {
        check_rows(schema, place, data)?;
        PreparedRows::of_checked(&schema.tables[place], data, None, total, orders)
    }

    fn of_checked(
        table: &'a Table,
        data: &'a TableData,
        spool: Option<&'a Spool>,
        total: Option<usize>,
        orders: &[RowOrder],
    ) -> Result<PreparedRows<'a>> {
        let rows = total.unwrap_or(data.rows);
        let orders =
            orders.iter().map(|order| PlainPiece::of_order(table, data, order, rows)).collect::<Result<_>>()?;
        Ok(PreparedRows { table, data, spool, rows, padded: total.is_some(), orders })
    }

    fn pieces(&self) -> Vec<Piece> {
        pieces(self.table, 0..self.table.columns.len(), self.padded)
    }

    fn shared_bytes(&self, scheme: Scheme) -> u64 {
        let columns = self.pieces().into_iter().map(|piece| shared_bytes(scheme, self.rows, piece.form(self.table)));
        columns.chain(self.orders.iter().map(|order| order.shared_bytes(scheme))).sum()
    }

    pub(super) fn offer(&self, mode: UploadMode) -> UploadOffer {
        let PreparedRows { table, rows, padded, .. } = *self;
        UploadOffer {
            table: table.name.clone(),
            mode,
            rows,
            padded,
            live: false,
            in_blocks: None,
            partitions: Vec::new(),
        }
    }
}

/// Fails at the first row that breaks one of the table's general `CHECK`s.
fn check_rows(schema: &Schema, place: usize, data: &TableData) -> Result {
    failed_checks(schema, place, data, 1)?.pop().map_or(Ok(()), |(_, message)| Err(Error::invalid(message)))
}

impl Client {
    /// Shares `data`, which holds every column, as this owner's part of the table at that place in the schema. Gives
    /// the owner's rows in the table afterwards, with dummies.
    pub fn upload(&self, table: usize, data: &TableData, mode: UploadMode, padding: Padding) -> Result<usize> {
        let schema = &self.home.federation.schema;
        if let Some(column) = schema.tables[table].partition_column {
            check_rows(schema, table, data)?;
            return self.upload_partitions(table, column, data, mode, padding);
        }
        let prepared = self.prepare_upload(table, data, padding)?;
        self.check_erasure(table, data.rows, mode)?;
        self.send_prepared(&prepared, mode)
    }

    /// Uploads a file, which may be larger than memory unless the table has partitions. It is read and checked before
    /// any party is contacted. Gives the file's rows, and then the owner's rows in the table afterwards, with dummies.
    pub fn upload_file(
        &self,
        table: usize,
        path: &Path,
        options: &ReadOptions,
        mode: UploadMode,
        padding: Padding,
    ) -> Result<(usize, usize)> {
        let schema = &*self.home.federation.schema.of_owner(self.home.name());
        let definition = &schema.tables[table];
        let read = TableRead { table, columns: (0..definition.columns.len()).collect() };
        let space = SpoolSpace::of_system(SPOOL_BYTES, options);
        let padded = |rows| Ok(self.padded_total(rows, padding)?.unwrap_or(rows));
        let (holding, notes) = match definition.partition_column {
            Some(_) => Holding::open(path, schema, &read, options, false)?,
            None => Holding::open_to_share(path, schema, &read, options, &space, padded)?,
        };
        for note in notes {
            self.note(note);
        }
        let data = holding.rows(&[])?;
        if let Some(column) = definition.partition_column {
            return Ok((data.rows, self.upload_partitions(table, column, &data, mode, padding)?));
        }
        let prepared = self.prepare_checked(table, &data, holding.spool(), padding)?;
        self.check_erasure(table, data.rows, mode)?;
        Ok((data.rows, self.send_prepared(&prepared, mode)?))
    }

    #[doc(hidden)]
    pub fn prepare_upload<'a>(
        &'a self,
        table: usize,
        data: &'a TableData,
        padding: Padding,
    ) -> Result<PreparedRows<'a>> {
        check_rows(&self.home.federation.schema, table, data)?;
        self.prepare_checked(table, data, None, padding)
    }

    pub(super) fn prepare_checked<'a>(
        &'a self,
        table: usize,
        data: &'a TableData,
        spool: Option<&'a Spool>,
        padding: Padding,
    ) -> Result<PreparedRows<'a>> {
        let schema = &self.home.federation.schema;
        let total = self.padded_total(data.rows, padding)?;
        let orders = upload_orders(schema, table, total.unwrap_or(data.rows), 1);
        PreparedRows::of_checked(&schema.tables[table], data, spool, total, &orders)
    }

    /// Gives the count with dummies that stands for so many rows, or `None` if there are no dummies.
    fn padded_total(&self, rows: usize, padding: Padding) -> Result<Option<usize>> {
        match padding.total(rows, self.home.federation.is_trial) {
            Some(total) if total < rows => {
                Err(Error::invalid(format!("there are {rows} rows, which is more than --pad {total}")))
            }
            total => Ok(total),
        }
    }

    #[doc(hidden)]
    pub fn send_prepared(&self, prepared: &PreparedRows<'_>, mode: UploadMode) -> Result<usize> {
        self.send_upload(prepared.offer(mode), from_ref(prepared))
    }

    /// Refuses to put no rows in the place of earlier ones, which is more often a failed export than a wish. Dummies
    /// hide from the parties that an upload is empty, so the client checks this. `rows` is the true count.
    pub fn check_erasure(&self, table: usize, rows: usize, mode: UploadMode) -> Result {
        if mode != UploadMode::Replace {
            return Ok(());
        }
        // The parties are asked whatever the count, or the request itself would tell them.
        let own = self.own_uploads()?;
        let owner = self.home.name();
        let table = &self.home.federation.schema.tables[table].name;
        let has_rows = own.iter().any(|upload| upload.table == *table && (upload.rows > 0 || upload.live));
        if rows > 0 || !has_rows {
            return Ok(());
        }
        let message = format!("this upload has no rows, and would erase those that {owner} has in {table}");
        Err(Error::invalid(message).with_help("to delete them, run `orq-sql withdraw`"))
    }

    /// Has the parties list this owner's agent as the holder of a part of the table.
    pub(super) fn register_live_part(&self, table: usize, mode: UploadMode) -> Result {
        let schema = &self.home.federation.schema;
        let no_rows = TableData::empty(&schema.tables[table]);
        let prepared = PreparedRows::new(schema, table, &no_rows, None, &[])?;
        self.send_upload(UploadOffer { live: true, ..prepared.offer(mode) }, from_ref(&prepared))?;
        Ok(())
    }

    pub(super) fn send_upload(&self, offer: UploadOffer, parts: &[PreparedRows<'_>]) -> Result<usize> {
        let mut call = Call::open(self, Request::Upload(offer))?;
        self.send_shares(&mut call, parts)?;
        Ok(self.await_commit(&mut call)?.rows)
    }

    /// Once all parties are ready for a part, sends each its shares of the columns, and then of the orders.
    pub(super) fn send_shares(&self, call: &mut Call<'_>, parts: &[PreparedRows<'_>]) -> Result {
        let scheme = self.home.federation.scheme;
        let total = parts.iter().map(|part| part.shared_bytes(scheme)).sum();
        let mut done = 0;
        for part in parts {
            call.gather(reply_of!(Reply::Ready => ()))?;
            let mut send = |party: usize, message: Vec<u8>| {
                self.check_cancelled()?;
                done += message.len() as u64;
                if let Err(error) = call.channel(party).send_bytes(Lane::Requests, message) {
                    return Err(call.failure(error));
                }
                self.emit(Event::Sent { done, total });
                Ok(())
            };
            for piece in part.pieces() {
                PlainPiece::of_part(part.data, part.spool, piece, part.rows)?.send(scheme, &mut send)?;
            }
            for order in &part.orders {
                order.send(scheme, &mut send)?;
            }
        }
        Ok(())
    }

    /// Deletes this owner's rows from the table at all parties. Returns their number, with dummies.
    pub fn withdraw(&self, table: &str) -> Result<usize> {
        self.home.federation.table(table)?;
        let mut call = Call::open(self, Request::Withdraw { table: table.into(), partitions: None })?;
        Ok(self.await_commit(&mut call)?.before)
    }

    /// Waits for the parties' two-phase commit of an upload or a withdrawal.
    pub(super) fn await_commit(&self, call: &mut Call<'_>) -> Result<RowChange> {
        let error = match call.gather(reply_of!(Reply::Changed(change) => change)) {
            Ok(all) => return call.unanimous(all, "the change"),
            Err(error) if error.kind != ErrorKind::Failed => return Err(error),
            Err(error) => error,
        };
        // A party commits only once all have prepared, but one that may cheat is not taken at its word.
        let possible_cheats = usize::from(self.home.federation.scheme.is_maliciously_secure());
        let mut committed = call.leftovers().filter_map(reply_of!(Reply::Changed(change) => change));
        match committed.nth(possible_cheats) {
            Some(&change) => {
                self.note(format!("the change holds, and all parties will have it once they are back: {error}"));
                Ok(change)
            }
            None => Err(Error::failed(format!(
                "{error}\n  the change takes place at all parties or none: `orq-sql status` tells which, once all are up"
            ))),
        }
    }
}
