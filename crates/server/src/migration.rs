//! Changes that the parties make of their own accord, to fit their stores to this release and their `federation.toml`.
//!
//! No party makes them alone, since its copy of that file may be stale. They are committed and logged like any other
//! change, by the first request for which the parties have found their copies and their manifests equal.

use std::collections::BTreeSet;

use orq_engine::federation::audit::{AuditEvent, Body, Ending, Entry, Record, VERSION};
use orq_error::{Error, Result};

use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::Tables;
use crate::transaction::{commit_everywhere, edited};

/// The audit log has this in place of a member, whose name cannot hold a space.
const ACTOR: &str = "the parties";

struct Migration {
    event: AuditEvent,
    /// The owners that it concerns, who may read of it in the log.
    readers: BTreeSet<String>,
    next: Tables,
}

/// Makes the next migration that is due, and gives whether there was one. The caller holds the manifest's lock.
///
/// No other change can be under way, since each starts from a snapshot for which no migration was due.
pub(crate) fn migrate(session: &Session<'_>, peers: &PeerGroup<'_>, snapshot: &Snapshot) -> Result<bool> {
    let store = &session.party.store;
    store.delete_leftovers();
    let Some(migration) = discard_unlisted(session, snapshot).or_else(|| bind_wildcards(session, snapshot)) else {
        return Ok(false);
    };
    let Migration { event, readers, next } = migration;
    let record = |body| Record { version: VERSION, id: snapshot.id, readers: readers.iter().cloned().collect(), body };
    let entry = Entry { job: session.job.id, time: snapshot.time, member: ACTOR.into(), event, refusal: None };
    let entry = record(Body::Entry(entry));
    store.log.append(&entry)?;
    peers.agree("the migration", &serde_json::to_string(&entry).map_err(Error::failed)?)?;
    commit_everywhere(session, peers, &next)?;
    session.node.consent_changed();
    store.log.append(&record(Body::Ending(Ending { status: 0, error: None, revealed: Vec::new() })))?;
    Ok(true)
}

/// A party that holds such rows starts only with `--discard-unlisted`, so every party's operator has asked for this.
fn discard_unlisted(session: &Session<'_>, snapshot: &Snapshot) -> Option<Migration> {
    let unlisted = snapshot.tables.manifest.unlisted(session.federation);
    if unlisted.is_empty() {
        return None;
    }
    let uploads = Vec::from_iter(unlisted.iter().map(ToString::to_string));
    tracing::warn!(job = %session.job.id, ?uploads, "discarding uploads");
    let next = edited(snapshot, |manifest| {
        manifest.remove(|_, upload| unlisted.iter().any(|it| it.upload.id == upload.id));
    });
    let readers = unlisted.iter().map(|it| it.upload.owner.clone()).collect();
    Some(Migration { event: AuditEvent::Discard { uploads }, readers, next })
}

/// The first release's policies do not say what their `*` stood for. It becomes the members and the schema of now.
fn bind_wildcards(session: &Session<'_>, snapshot: &Snapshot) -> Option<Migration> {
    let owners = snapshot.tables.manifest.registry.unscoped_owners();
    if owners.is_empty() {
        return None;
    }
    let next = edited(snapshot, |manifest| manifest.registry.scope_policies(session.federation));
    Some(Migration { event: AuditEvent::Upgrade { policies: owners.iter().cloned().collect() }, readers: owners, next })
}
