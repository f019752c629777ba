//! Streams every party's log, and remembers how far each went. It checks the ledger of budgets too.

use std::path::Path;

use orq_error::{Error, Result};

use super::base::Client;
use super::call::{Call, reply_of};
use crate::federation::audit::{Audit, Audited, Chain, Checkpoint, LogHead, LogLine, PartyLog, VERSION, compare};
use crate::federation::files::{self, read_text};
use crate::federation::link::{Channel, Lane};
use crate::federation::wire::{Reply, Request};

const FILE_NAME: &str = "audited.json";

impl Client {
    /// Audits the entries that this member made or that touch its tables, and gives each to `show`. A party is shown
    /// all. It goes on from the last audit that found no fault, unless it is to read `all` again.
    pub fn audit<E: From<Error>>(
        &self,
        all: bool,
        show: impl FnMut(&Audited) -> std::result::Result<(), E>,
    ) -> std::result::Result<Audit, E> {
        let federation = &self.home.federation;
        let parties = federation.scheme.parties();
        let path = self.home.path.join(FILE_NAME);
        let mut last = read_checkpoint(&path)?;
        let heads: Option<Vec<LogHead>> =
            (0..parties).map(|party| last.heads.get(federation.name(party)).copied()).collect();
        let resumed = match heads {
            Some(heads) if !all && last.open.is_some() => self.open_logs(heads)?,
            _ => None,
        };
        // A log that no longer begins as it did is read whole, which shows whether it was rebuilt or edited.
        let (call, starts) = match resumed {
            Some(resumed) => resumed,
            None => {
                last.open = None;
                let whole = self.open_logs(vec![Chain::EMPTY.head; parties])?;
                whole.ok_or_else(|| Error::failed("a party does not show its log"))?
            }
        };
        let mut logs = Vec::new();
        for (party, start) in starts.into_iter().enumerate() {
            logs.push(PartyLog::new(federation.name(party), Chain::after(start), lines(call.channel(party))));
        }
        let (mut audit, next) = compare(&mut logs, last, show)?;

        let known = self.spending_file().read()?;
        match self.registry_view() {
            Ok(view) => audit.faults.extend(self.ledger_fault(known, &view.registry)?),
            // The logs are most needed when the parties no longer agree, so they are shown all the same.
            Err(error) => audit.faults.push(format!("the ledger of budgets cannot be checked: {error}")),
        }
        if audit.faults.is_empty() {
            let json = serde_json::to_vec(&next).map_err(Error::failed)?;
            files::replace(&path, &json).map_err(Error::of_file("write", &path))?;
        }
        Ok(audit)
    }

    /// Asks each party for the lines after its head. Returns `None` unless every log still leads up to that.
    fn open_logs(&self, after: Vec<LogHead>) -> Result<Option<(Call<'_>, Vec<LogHead>)>> {
        let mut call = Call::open(self, Request::Audit { after: after.clone() })?;
        let follows = call.gather(reply_of!(Reply::Log { follows } => follows))?;
        Ok((!follows.contains(&false)).then_some((call, after)))
    }
}

fn read_checkpoint(path: &Path) -> Result<Checkpoint> {
    if !files::exists(path).map_err(Error::of_file("read", path))? {
        return Ok(Checkpoint::none());
    }
    match serde_json::from_str::<Checkpoint>(&read_text(path)?) {
        Ok(last) if last.version == VERSION => Ok(last),
        _ => Err(Error::invalid(format!("cannot make sense of {}", path.display()))),
    }
}

/// Receives a party's lines as they are needed. They come in batches, of which the last is empty.
fn lines(channel: &Channel) -> impl Iterator<Item = Result<LogLine>> {
    let mut batch = Vec::new().into_iter();
    std::iter::from_fn(move || {
        if batch.len() == 0 {
            match channel.receive::<Vec<LogLine>>(Lane::ResultShare) {
                Ok(next) => batch = next.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        batch.next().map(Ok)
    })
}
