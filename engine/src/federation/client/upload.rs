//! An owner's requests.

use orq_catalog::{Table, TableData};
use orq_error::{Error, ErrorKind, Result};
use orq_mpc::SharedInput;

use super::call::Call;
use super::{Client, Event};
use crate::exec::{failed_checks, pieces, share};
use crate::federation::link::Lane;
use crate::federation::wire::{CHUNK, Offer, Reply, Request, UploadMode};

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
    /// The padding that the options `pad` and `no_pad` ask for.
    pub fn of(pad: Option<usize>, no_pad: bool) -> Result<Padding> {
        match (pad, no_pad) {
            (None, false) => Ok(Padding::Default),
            (None, true) => Ok(Padding::Off),
            (Some(rows), false) => Ok(Padding::To(rows)),
            (Some(_), true) => Err(Error::invalid("pad and no_pad exclude each other")),
        }
    }

    /// The count with dummies that stands for so many rows, or `None` if there are no dummies.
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
        self.offer(table, data, (mode, false), padding.total(data.rows, self.home.federation.is_trial))
    }

    /// Refuses to put no rows in the place of earlier ones, which is more often a failed export than a wish. Dummies
    /// hide from the parties that an upload is empty, so the client checks this. `rows` is the true count.
    pub fn check_erasure(&self, table: usize, rows: usize, mode: UploadMode) -> Result {
        if mode != UploadMode::Replace {
            return Ok(());
        }
        // The parties are asked whatever the count, or the question itself would tell them.
        let status = self.status(false);
        status.failure.map_or(Ok(()), Err)?;
        let owner = self.home.name();
        let table = &self.home.federation.schema.tables[table].name;
        let mut own = status.uploads.iter().filter(|upload| upload.owner == owner && upload.table == *table);
        if rows > 0 || !own.any(|upload| upload.rows > 0 || upload.live) {
            return Ok(());
        }
        let message = format!("this upload has no rows, and would erase those that {owner} has in {table}");
        Err(Error::invalid(message).with_help("to delete them, run `orq-sql withdraw`"))
    }

    pub(super) fn offer(
        &self,
        table: usize,
        data: &TableData,
        (mode, live): (UploadMode, bool),
        pad: Option<usize>,
    ) -> Result<usize> {
        let schema = &self.home.federation.schema;
        if let Some((_, message)) = failed_checks(schema, table, data, 1)?.pop() {
            return Err(Error::invalid(message));
        }
        let table = &schema.tables[table];
        let rows = pad.unwrap_or(data.rows);
        if rows < data.rows {
            return Err(Error::invalid(format!("there are {} rows, which is more than --pad {rows}", data.rows)));
        }
        let offer = Offer { table: table.name.clone(), mode, rows, padded: pad.is_some(), live, spread: None };
        let mut call = Call::open(self, Request::Upload(offer))?;
        self.send_shares(&mut call, (table, pad.is_some()), data, rows)?;
        self.await_change(&mut call).map(|(rows, _)| rows)
    }

    /// Once all parties are ready, sends each its shares of `data`, with dummies up to `rows`.
    pub(super) fn send_shares(
        &self,
        call: &mut Call<'_>,
        (table, padded): (&Table, bool),
        data: &TableData,
        rows: usize,
    ) -> Result {
        let scheme = self.home.federation.scheme;
        let pieces = pieces(table, 0..table.columns.len(), padded);
        call.gather(|reply| matches!(reply, Reply::Ready).then_some(()))?;
        let lengths =
            |form| (0..scheme.parties()).filter_map(move |party| SharedInput::byte_length(scheme, party, rows, form));
        let mut done = 0;
        let total = pieces.iter().flat_map(|piece| lengths(piece.form(table))).sum::<usize>() as u64;
        for piece in pieces {
            let shares: Vec<Vec<u8>> =
                share(scheme, data, piece, rows)?.into_iter().map(SharedInput::into_bytes).collect();
            // A chunk for each party in turn keeps all links busy.
            for start in (0..shares.iter().map(Vec::len).max().unwrap_or(0)).step_by(CHUNK) {
                self.check_cancelled()?;
                for (party, bytes) in shares.iter().enumerate().filter(|(_, bytes)| start < bytes.len()) {
                    let chunk = bytes[start..bytes.len().min(start + CHUNK)].to_vec();
                    done += chunk.len() as u64;
                    if let Err(error) = call.channel(party).send_bytes(Lane::Requests, chunk) {
                        return Err(call.failure(error));
                    }
                }
                (self.listener)(Event::Sent { done, total });
            }
        }
        Ok(())
    }

    /// Deletes this owner's rows from the table at all parties. Gives their number, with dummies.
    pub fn withdraw(&self, table: &str) -> Result<usize> {
        self.home.federation.table(table)?;
        self.await_change(&mut Call::open(self, Request::Withdraw { table: table.into() })?).map(|(_, before)| before)
    }

    /// The owner's rows after and before.
    pub(super) fn await_change(&self, call: &mut Call<'_>) -> Result<(usize, usize)> {
        let changed =
            |reply: &Reply| if let Reply::Changed { rows, before } = *reply { Some((rows, before)) } else { None };
        let error = match call.gather(|reply| changed(&reply)) {
            Ok(all) => return call.unanimous(all, "the change"),
            Err(error) if error.kind != ErrorKind::Failed => return Err(error),
            Err(error) => error,
        };
        // A party commits only once all have prepared, but one that may cheat is not taken at its word.
        let committed = call.leftovers().flatten().filter_map(changed).collect::<Vec<_>>();
        match committed.get(usize::from(self.home.federation.scheme.catches_cheats())) {
            Some(&change) => {
                (self.listener)(Event::Note(format!(
                    "the change holds, and all parties will have it once they are back: {error}"
                )));
                Ok(change)
            }
            None => Err(Error::failed(format!(
                "{error}\n  the change takes place at all parties or none: `orq-sql status` tells which, once all are up"
            ))),
        }
    }
}
