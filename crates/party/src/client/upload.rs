//! An owner's requests.

use orq_catalog::{Table, TableData};
use orq_mpc::SharedInput;
use orq_runtime::{failed_checks, pieces, share};

use super::call::Call;
use super::{Client, Event};
use crate::link::Lane;
use crate::wire::{CHUNK, Offer, Reply, Request};
use crate::{Error, ErrorKind, Result, UploadMode};

impl Client {
    /// Shares `data`, which holds every column, as this owner's part of the table at that place in the schema. `pad`
    /// fills it with dummies up to that many rows. Gives the owner's rows in the table afterwards, with dummies.
    pub fn upload(&self, table: usize, data: &TableData, mode: UploadMode, pad: Option<usize>) -> Result<usize> {
        self.offer(table, data, (mode, false), pad)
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
        let (table, rows) = (&schema.tables[table], pad.unwrap_or(data.rows));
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
        let (scheme, pieces) = (self.home.federation.scheme, pieces(table, 0..table.columns.len(), padded));
        call.gather(|reply| matches!(reply, Reply::Ready).then_some(()))?;
        let lengths =
            |form| (0..scheme.parties()).filter_map(move |party| SharedInput::byte_length(scheme, party, rows, form));
        let (mut done, total) = (0, pieces.iter().flat_map(|piece| lengths(piece.form(table))).sum::<usize>() as u64);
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
