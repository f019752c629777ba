//! Tells any member what this party holds, once the parties have agreed on that.

use orq_engine::federation::wire::{Holdings, Reply, UploadInfo};
use orq_error::Result;

use super::index;
use crate::coordination::agreement::take_snapshot;
use crate::coordination::joint::JointRequest;
use crate::coordination::partitions::PartitionView;
use crate::coordination::shares::CommittedPart;
use crate::coordination::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::store::{Manifest, Upload};

pub(super) fn serve(context: &RequestContext<'_>, verify: bool) -> Result {
    let joint = JointRequest::open(context)?;
    let snapshot = take_snapshot(&joint, &[])?;
    if verify {
        verify_checksums(context, &snapshot)?;
        joint.peers.barrier()?;
    }
    let usage = context.party.store.permutations.usage();
    let tables = context.federation.schema.tables.iter();
    let holdings = Holdings {
        fingerprint: context.federation.fingerprint(),
        uploads: list_uploads(context, snapshot.manifest()),
        permutations: usage.count,
        permutation_bytes: usage.bytes,
        memory_limit: context.party.memory_limit,
        workers: context.party.worker_count(),
        jobs: context.process.jobs.listed().len(),
        misfits: tables.filter_map(|table| snapshot.manifest().describe_misfits(table)).collect(),
        write_fault: context.party.store.reserve.check_writable().err().map(|error| error.to_string()),
    };
    drop(snapshot);
    index::reply_and_build(&joint, Reply::Holdings(holdings))
}

/// Lists the uploads. The partitions of one that the caller may not see count as one part.
fn list_uploads(context: &RequestContext<'_>, manifest: &Manifest) -> Vec<UploadInfo> {
    let mut listed: Vec<UploadInfo> = Vec::new();
    for table in manifest.tables.keys() {
        let Some((place, _)) = context.federation.schema.table(table) else { continue };
        let view = PartitionView::of(context.federation, manifest, place, &[&*context.caller.name].into());
        let is_hidden = |upload: &Upload| upload.partition.is_some() && view.partition_of(upload).is_none();
        let are_one = |a: &Upload, b: &Upload| is_hidden(a) && is_hidden(b) && a.owner == b.owner;
        for uploads in manifest.uploads(table).chunk_by(are_one) {
            let last = &uploads[uploads.len() - 1];
            listed.push(UploadInfo {
                table: table.clone(),
                owner: last.owner.clone(),
                rows: uploads.iter().map(|upload| upload.rows).sum(),
                padded: uploads.iter().any(|upload| upload.padded),
                live: last.live,
                time: last.time,
                partition: view.partition_of(last).cloned(),
            });
        }
    }
    listed
}

/// Reads every file of every upload.
fn verify_checksums(context: &RequestContext<'_>, snapshot: &Snapshot) -> Result {
    for (place, table) in context.federation.schema.tables.iter().enumerate() {
        for part in snapshot.manifest().parts(&table.name) {
            CommittedPart::new(context, snapshot, place, part)?.verify()?;
        }
    }
    Ok(())
}
