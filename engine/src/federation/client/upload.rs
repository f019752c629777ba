//! An owner's uploads and withdrawals.

use orq_catalog::{Schema, Table, TableData};
use orq_error::{Error, ErrorKind, Result};
use orq_mpc::SharedInput;

use super::base::{Client, Event};
use super::call::{Call, reply_of};
use crate::exec::{PlainPiece, failed_checks, pieces};
use crate::federation::link::Lane;
use crate::federation::wire::{Reply, Request, RowChange, UploadMode, UploadOffer};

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

impl Client {
    /// Shares `data`, which holds every column, as this owner's part of the table at that place in the schema. Gives
    /// the owner's rows in the table afterwards, with dummies.
    pub fn upload(&self, table: usize, data: &TableData, mode: UploadMode, padding: Padding) -> Result<usize> {
        self.check_erasure(table, data.rows, mode)?;
        let schema = &self.home.federation.schema;
        check_constraints(schema, table, data)?;
        let total = padding.total(data.rows, self.home.federation.is_trial);
        let rows = total.unwrap_or(data.rows);
        if rows < data.rows {
            return Err(Error::invalid(format!("there are {} rows, which is more than --pad {rows}", data.rows)));
        }
        let table = &schema.tables[table];
        let padded = total.is_some();
        let offer = UploadOffer { table: table.name.clone(), mode, rows, padded, live: false, in_blocks: None };
        self.send_upload(offer, table, data)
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
        let definition = &schema.tables[table];
        let no_rows = TableData::empty(definition);
        check_constraints(schema, table, &no_rows)?;
        let offer =
            UploadOffer { table: definition.name.clone(), mode, rows: 0, padded: false, live: true, in_blocks: None };
        self.send_upload(offer, definition, &no_rows)?;
        Ok(())
    }

    fn send_upload(&self, offer: UploadOffer, table: &Table, data: &TableData) -> Result<usize> {
        let UploadOffer { rows, padded, .. } = offer;
        let mut call = Call::open(self, Request::Upload(offer))?;
        self.send_shares(&mut call, table, data, rows, padded)?;
        Ok(self.await_commit(&mut call)?.rows)
    }

    /// Once all parties are ready, sends each its shares of `data`, with dummies up to `rows`.
    pub(super) fn send_shares(
        &self,
        call: &mut Call<'_>,
        table: &Table,
        data: &TableData,
        rows: usize,
        padded: bool,
    ) -> Result {
        let scheme = self.home.federation.scheme;
        let pieces = pieces(table, 0..table.columns.len(), padded);
        call.gather(reply_of!(Reply::Ready => ()))?;
        let mut total = 0;
        for piece in &pieces {
            for party in 0..scheme.parties() {
                total += SharedInput::byte_length(scheme, party, rows, piece.form(table)).unwrap_or(0) as u64;
            }
        }
        let mut done = 0;
        for piece in pieces {
            PlainPiece::new(data, piece, rows)?.send(scheme, |party, message| {
                self.check_cancelled()?;
                done += message.len() as u64;
                if let Err(error) = call.channel(party).send_bytes(Lane::Requests, message) {
                    return Err(call.failure(error));
                }
                self.emit(Event::Sent { done, total });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Deletes this owner's rows from the table at all parties. Returns their number, with dummies.
    pub fn withdraw(&self, table: &str) -> Result<usize> {
        self.home.federation.table(table)?;
        let mut call = Call::open(self, Request::Withdraw { table: table.into() })?;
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

/// Refuses rows that fail one of the table's `CHECK`s.
pub(super) fn check_constraints(schema: &Schema, table: usize, data: &TableData) -> Result {
    match failed_checks(schema, table, data, 1)?.pop() {
        Some((_, message)) => Err(Error::invalid(message)),
        None => Ok(()),
    }
}
