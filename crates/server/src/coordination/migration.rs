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
use crate::store::{Tables, UnlistedUpload};

/// The audit log has this in place of a member, whose name cannot hold a space.
const ACTOR: &str = "the parties";

pub(super) struct Migration {
    event: AuditEvent,
    /// The owners that it concerns, who may read of it in the log.
    readers: BTreeSet<String>,
    next: Tables,
}

impl Migration {
    /// Finds the next migration. A job that began before a reload would fit the store to a file that no longer holds.
    pub(super) fn due(context: &RequestContext<'_>, snapshot: &Snapshot) -> Option<Migration> {
        if !snapshot.has_latest_file {
            return None;
        }
        let manifest = snapshot.manifest();
        // A party that holds unlisted rows starts only with `--discard-unlisted`, so every operator has asked for this.
        discard(context, snapshot, &manifest.unlisted(context.federation))
            .or_else(|| upgrade(context, snapshot))
            .or_else(|| change_schema(context, snapshot))
            .or_else(|| {
                let misfits = snapshot.discards_unlisted.then(|| manifest.narrowed_out(&context.federation.schema))?;
                discard(context, snapshot, &misfits)
            })
    }

    /// The caller holds the locks of transactions and of the manifest.
    pub(super) fn commit(self, joint: &JointRequest<'_>, snapshot: &Snapshot) -> Result {
        let context = joint.context;
        let Migration { event, readers, next } = self;
        // No withdrawal can pass a migration that is due, so this too must work on a full disk.
        let _room = context.party.store.reserve.lend();
        let open = OpenEntry::new(snapshot.id, Vec::from_iter(readers));
        let entry = Entry { job: context.job.id, time: snapshot.time, member: ACTOR.into(), event, refusal: None };
        audit::append_everywhere(joint, "the migration", &open.first_record(entry))?;
        two_phase_commit(joint, &next)?;
        revalidation::stop_disallowed_jobs(context);
        revalidation::delete_results_of_withdrawn_rows(context, &next.manifest);
        tracing::info!(job = %context.job.id, "the store is fitted to this release and its federation.toml");
        context.party.store.log.append(&open.last_record(None))
    }
}

/// Deletes uploads that `federation.toml` has no place for.
fn discard(context: &RequestContext<'_>, snapshot: &Snapshot, unlisted: &[UnlistedUpload<'_>]) -> Option<Migration> {
    if unlisted.is_empty() {
        return None;
    }
    let uploads = Vec::from_iter(unlisted.iter().map(ToString::to_string));
    tracing::warn!(job = %context.job.id, ?uploads, "discarding uploads");
    let ids = BTreeSet::from_iter(unlisted.iter().map(|unwanted| unwanted.upload.id));
    let next = snapshot.next_tables(|manifest| manifest.remove(|_, upload| ids.contains(&upload.id)));
    let readers = unlisted.iter().map(|unwanted| unwanted.upload.owner.clone()).collect();
    Some(Migration { event: AuditEvent::Discard { uploads }, readers, next })
}

/// Takes the schema's definitions for the stored tables, and forgets what it has dropped.
fn change_schema(context: &RequestContext<'_>, snapshot: &Snapshot) -> Option<Migration> {
    let schema = &context.federation.schema;
    let manifest = snapshot.manifest();
    let changed = manifest.changed_tables(schema);
    let mut readers = manifest.registry.owners_covering_dropped(schema);
    if changed.is_empty() && readers.is_empty() {
        return None;
    }
    let next = snapshot.next_tables(|manifest| manifest.change_schema(context.federation));
    let mut tables = Vec::new();
    for name in changed {
        readers.extend(manifest.uploads(name).iter().map(|upload| upload.owner.clone()));
        tables.push(match schema.table(name) {
            Some((_, table)) => {
                next.manifest.describe_misfits(table).unwrap_or_else(|| format!("{name} keeps its rows"))
            }
            None => format!("{name} is dropped, and its rows are deleted"),
        });
    }
    Some(Migration { event: AuditEvent::Schema { tables }, readers, next })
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
        manifest.registry.record_footprints(context.federation);
        manifest.record_layouts(&context.federation.schema);
    });
    Some(Migration { event, readers, next })
}
