//! Tells any member what this party holds, once the parties have agreed on that.

use orq_engine::federation::wire::{Holdings, Reply, UploadInfo};
use orq_error::Result;

use super::index;
use crate::coordination::agreement::take_snapshot;
use crate::coordination::joint::JointRequest;
use crate::coordination::shares::CommittedPart;
use crate::coordination::snapshot::Snapshot;
use crate::state::context::RequestContext;
use crate::store::Upload;

pub(super) fn serve(context: &RequestContext<'_>, verify: bool) -> Result {
    let joint = JointRequest::open(context)?;
    let snapshot = take_snapshot(&joint, &[])?;
    if verify {
        verify_checksums(context, &snapshot)?;
        joint.peers.barrier()?;
    }
    let usage = context.party.store.permutations.usage();
    let holdings = Holdings {
        fingerprint: context.federation.fingerprint(),
        uploads: snapshot.manifest().all_uploads().map(|(table, upload)| describe(table, upload)).collect(),
        permutations: usage.count,
        permutation_bytes: usage.bytes,
        memory_limit: context.party.memory_limit,
        workers: context.party.worker_count(),
        jobs: context.process.jobs.listed().len(),
        write_fault: context.party.store.reserve.check_writable().err().map(|error| error.to_string()),
    };
    drop(snapshot);
    index::reply_and_build(&joint, Reply::Holdings(holdings))
}

fn describe(table: &str, upload: &Upload) -> UploadInfo {
    let Upload { rows, padded, live, time, .. } = *upload;
    UploadInfo { table: table.into(), owner: upload.owner.clone(), rows, padded, live, time }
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
