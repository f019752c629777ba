//! Changes that the parties make of their own accord, to fit their stores to this release and their `federation.toml`.
//!
//! No party makes them alone, since its copy of that file may be stale. They are committed and logged like any other
//! change, by the first request for which the parties have found their copies and their manifests equal.

use std::collections::BTreeSet;

use orq_engine::federation::audit::{AuditEvent, Entry, OpenEntry};
use orq_error::Result;

use super::audit;
use super::commit::two_phase_commit;
use super::joint::JointRequest;
use super::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::state::revalidation;
use crate::store::Tables;

/// The audit log has this in place of a member, whose name cannot hold a space.
const ACTOR: &str = "the parties";

struct Migration {
    event: AuditEvent,
    /// The owners that it concerns, who may read of it in the log.
    readers: BTreeSet<String>,
    next: Tables,
}

/// Makes the next migration that is due, and returns whether there was one. The caller holds the manifest's lock.
///
/// No transaction can be under way, since each starts from a snapshot for which no migration was due.
pub(super) fn migrate_once(joint: &JointRequest<'_>, snapshot: &Snapshot) -> Result<bool> {
    let context = joint.context;
    let store = &context.party.store;
    store.delete_leftovers();
    let due = discard_unlisted(context, snapshot).or_else(|| upgrade(context, snapshot));
    let Some(Migration { event, readers, next }) = due else { return Ok(false) };

    let open = OpenEntry::new(snapshot.id, Vec::from_iter(readers));
    let entry = Entry { job: context.job.id, time: snapshot.time, member: ACTOR.into(), event, refusal: None };
    audit::append_everywhere(joint, "the migration", &open.first_record(entry))?;
    two_phase_commit(joint, &next)?;
    revalidation::stop_disallowed_jobs(context);
    store.log.append(&open.last_record(None))?;
    Ok(true)
}

/// Deletes the uploads that `federation.toml` has no place for. A party that holds such rows starts only with
/// `--discard-unlisted`, so every party's operator has asked for this.
fn discard_unlisted(context: &RequestContext<'_>, snapshot: &Snapshot) -> Option<Migration> {
    let unlisted = snapshot.manifest().unlisted(context.federation);
    if unlisted.is_empty() {
        return None;
    }
    let uploads = Vec::from_iter(unlisted.iter().map(ToString::to_string));
    tracing::warn!(job = %context.job.id, ?uploads, "discarding uploads");
    let next = snapshot.next_tables(|manifest| {
        manifest.remove(|_, upload| unlisted.iter().any(|unwanted| unwanted.upload.id == upload.id));
    });
    let readers = unlisted.iter().map(|unwanted| unwanted.upload.owner.clone()).collect();
    Some(Migration { event: AuditEvent::Discard { uploads }, readers, next })
}

/// The first format does not say what a policy's `*` stood for, or how an upload is encoded. They become the members and
/// the schema of now. Uploads that the schema does not fit have been discarded before.
fn upgrade(context: &RequestContext<'_>, snapshot: &Snapshot) -> Option<Migration> {
    let manifest = snapshot.manifest();
    let mut readers = manifest.registry.unscoped_owners();
    let event = AuditEvent::Upgrade { policies: readers.iter().cloned().collect() };
    let without_layout = manifest.all_uploads().filter(|(_, upload)| upload.layout.is_none());
    readers.extend(without_layout.map(|(_, upload)| upload.owner.clone()));
    if readers.is_empty() {
        return None;
    }
    let next = snapshot.next_tables(|manifest| {
        manifest.registry.scope_policies(context.federation);
        manifest.record_layouts(&context.federation.schema);
    });
    Some(Migration { event, readers, next })
}
