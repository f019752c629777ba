//! Helps another party to rebuild its store. Of any share or permutation it is sent only the components that it has
//! held itself, which follow from the place of its authenticated key among the parties.

use std::sync::Arc;

use orq_engine::federation::audit::OpenEntry;
use orq_engine::federation::id::Id;
use orq_engine::federation::link::Lane;
use orq_engine::federation::units;
use orq_engine::federation::wire::{CHUNK, Reply};
use orq_error::{Error, Result, lock};

use crate::rebuild::messages::{Listing, Report, Step};
use crate::state::context::RequestContext;
use crate::store::{CommonComponents, FileName, Folder};

/// The time in the audit log is that of the caller's clock, which may be wrong by this many seconds.
const MAX_CLOCK_SKEW: u64 = 3600;

struct Rebuild<'a> {
    context: &'a RequestContext<'a>,
    /// The caller's number among the parties.
    party: usize,
}

pub(super) fn serve(context: &RequestContext<'_>) -> Result {
    let RequestContext { federation, process, caller, .. } = *context;
    let is_other_party = |party: &usize| *party < federation.scheme.parties() && *party != process.home.me;
    let party = federation.member(&caller.name).filter(is_other_party);
    let party = party.ok_or_else(|| Error::refused("a party is rebuilt only from the other parties"))?;
    context.job.list_as(format!("rebuild of {}", caller.name));
    context.reply(Reply::Ready);
    let outcome = Rebuild { context, party }.help();
    if let Err(error) = &outcome {
        // The caller no longer waits for a reply.
        context.channel.hang_up(error);
    }
    outcome
}

impl Rebuild<'_> {
    fn help(&self) -> Result {
        let context = self.context;
        let channel = context.channel;
        self.send_public_state()?;
        let open = self.begin()?;
        loop {
            match channel.receive(Lane::Requests)? {
                Step::List(folder) => channel.send(Lane::ResultShare, &self.list(folder))?,
                Step::Send { folder, components } => self.send_components(folder, &components)?,
                Step::End => break,
                Step::Begin(_) => return Err(out_of_turn()),
            }
        }
        // This party has not compared the entry with the other helpers, so its ending vouches for nothing.
        context.party.store.log.append(&open.last_record(None))?;
        *lock(&context.party.indexed_manifest) = None;
        channel.send(Lane::ResultShare, &())
    }

    fn send_public_state(&self) -> Result {
        let RequestContext { federation, party, job, channel, .. } = *self.context;
        // A commit that was under way when the caller was lost ends first.
        let manifest_lock = party.manifest_lock.acquire(1, 1, || job.check())?;
        let manifests = party.store.manifests();
        drop(manifest_lock);
        let manifests: serde_json::Result<_> = manifests.iter().map(|held| serde_json::to_string(&**held)).collect();
        let lines = party.store.log.lines()?;
        let report = Report {
            fingerprint: federation.fingerprint(),
            manifests: manifests.map_err(Error::failed)?,
            results: party.store.results.list().iter().map(|stored| stored.info.id).collect(),
            log_bytes: lines.bytes(),
        };
        channel.send(Lane::ResultShare, &report)?;
        let mut batch = Vec::new();
        for line in lines {
            batch.extend(line?.text);
            if batch.len() >= CHUNK {
                self.send(std::mem::take(&mut batch))?;
            }
        }
        if !batch.is_empty() {
            self.send(batch)?;
        }
        self.send(Vec::new())
    }

    /// Logs the rebuild. Nothing secret leaves before that.
    fn begin(&self) -> Result<OpenEntry> {
        let RequestContext { federation, party, job, channel, caller, .. } = *self.context;
        let Step::Begin(decision) = channel.receive(Lane::Requests)? else { return Err(out_of_turn()) };
        if decision.time.abs_diff(units::now()) > MAX_CLOCK_SKEW {
            return Err(Error::failed(format!("the clock of {} says {}", caller.name, units::moment(decision.time))));
        }
        let (record, open) = decision.audit_entry(federation, job.id, &caller.name);
        party.store.log.append(&record)?;
        tracing::warn!(job = %job.id, party = caller.name, "helping a party to rebuild its store");
        channel.send(Lane::ResultShare, &())?;
        Ok(open)
    }

    /// What cannot be read is left out, so that one damaged file does not keep all others from being restored.
    fn list(&self, id: Id) -> Listing {
        let unreadable = |error: &Error| tracing::warn!(%error, "a party cannot be given its shares back");
        let Ok(folder) = self.folder(id).inspect_err(unreadable) else { return Listing::new() };
        let mut listing = Listing::new();
        for name in folder.upload_files().inspect_err(unreadable).unwrap_or_default() {
            let mut summary = None;
            if self.context.federation.scheme.is_replicated() {
                summary = self.open(&folder, name).and_then(|file| file.summary()).inspect_err(unreadable).ok();
            }
            listing.insert(name, summary);
        }
        listing
    }

    fn send_components(&self, id: Id, components: &[(FileName, usize)]) -> Result {
        if components.is_empty() {
            return Ok(());
        }
        let folder = self.folder(id)?;
        for &(name, component) in components {
            self.open(&folder, name)?.read(component, |bytes| self.send(bytes))?;
        }
        Ok(())
    }

    fn folder(&self, id: Id) -> Result<Arc<Folder>> {
        self.context
            .party
            .store
            .upload_folder(id)
            .ok_or_else(|| Error::failed(format!("store/uploads/{id} is missing")))
    }

    fn open(&self, folder: &Folder, name: FileName) -> Result<CommonComponents> {
        let RequestContext { federation, process, .. } = *self.context;
        CommonComponents::open(folder, name, federation.scheme, process.home.me, self.party)
    }

    fn send(&self, bytes: Vec<u8>) -> Result {
        self.context.job.check()?;
        self.context.channel.send_bytes(Lane::ResultShare, bytes)
    }
}

fn out_of_turn() -> Error {
    Error::failed("a step of the rebuild came out of turn")
}
