//! Verifies the orders that come with an upload, and stores their permutations beside its shares.

use orq_catalog::RowOrder;
use orq_engine::exec::{OrderCheck, Piece, order_form, pieces};
use orq_engine::query::Peers;
use orq_error::{Error, Result};
use orq_mpc::Protocol;
use orq_planner::{CHECKED_PART, Program, SOURCES};

use super::IncomingUpload;
use crate::coordination::execution::ExecutionEnvironment;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::spread::SpreadRun;
use crate::store::{FileStore, ProgramFiles, ReceivedShares, ShareFile, StoredPiece};

/// Returns the orders that each part now has a permutation for. One whose check does not fit the memory is left out,
/// since queries can do without it. The bytes of the checks are added to those of the parts.
pub(super) fn verify_orders(
    upload: &IncomingUpload<'_>,
    snapshot: &Snapshot,
    parts: &mut [ReceivedShares],
    offered: &[RowOrder],
) -> Result<Vec<RowOrder>> {
    let mut verified = Vec::new();
    for (place, order) in offered.iter().enumerate() {
        // The first part is the largest.
        let fits = plan_check(upload, snapshot, &parts[0], order)?.plan.memory() <= snapshot.memory_limit.bytes;
        for part in &mut *parts {
            if fits {
                part.wire_bytes +=
                    verify(upload, snapshot, part, order, Places { offered: place, kept: verified.len() })?;
            }
            part.folder.offered_order(place).delete()?;
        }
        if fits {
            verified.push(order.clone());
        }
    }
    for part in parts {
        part.folder.sync()?;
    }
    Ok(verified)
}

/// An order's place among those that the owner has sent, and among those that the parties keep.
struct Places {
    offered: usize,
    kept: usize,
}

fn plan_check(
    upload: &IncomingUpload<'_>,
    snapshot: &Snapshot,
    part: &ReceivedShares,
    order: &RowOrder,
) -> Result<OrderCheck> {
    let federation = upload.joint.context.federation;
    snapshot.facts_without_parts(federation).plan_internal(federation.scheme, &federation.schema, |planning| {
        OrderCheck::new(upload.table, part.rows, upload.offer.padded, order, planning)
    })
}

/// Returns the bytes that this party has sent.
fn verify(
    upload: &IncomingUpload<'_>,
    snapshot: &Snapshot,
    part: &ReceivedShares,
    order: &RowOrder,
    places: Places,
) -> Result<u64> {
    let IncomingUpload { joint, table, owner, .. } = *upload;
    let context = joint.context;
    let check = plan_check(upload, snapshot, part, order)?;
    joint.peers.agree("the check of an order", &check.plan.digest())?;
    let _memory = joint.peers.acquire(&context.party.memory, check.plan.memory(), snapshot.memory_limit.bytes)?;

    let mut files = ProgramFiles { false_order: Some(check.false_order(owner)), ..ProgramFiles::default() };
    files.parts.insert(CHECKED_PART, vec![(part.rows, upload.offer.padded)]);
    for piece in pieces(table, 0..table.columns.len(), upload.offer.padded) {
        let shares = ShareFile::received(part.folder.file(&piece.name()), part.rows, piece.form(table));
        files.pieces.insert((CHECKED_PART, 0, piece), StoredPiece::Shared(shares));
    }
    let length = order.length(table, part.rows);
    let sources = ShareFile::received(part.folder.offered_order(places.offered), length, order_form(length));
    files.parts.insert(SOURCES, vec![(length, false)]);
    files.pieces.insert((SOURCES, 0, Piece::Codes(0)), StoredPiece::Shared(sources));
    // If the order is false, this file goes with the upload's folder.
    let kept = part.folder.order(places.kept);
    files.to_write.extend(check.plan.kept_permutations().into_iter().map(|(name, _)| (name, kept.clone())));
    if files.to_write.len() != 1 {
        return Err(Error::failed("the check of an order does not make one permutation"));
    }

    let watcher = &ExecutionEnvironment::new(joint, snapshot);
    let spreader = |program: &Program, protocol: &mut dyn Protocol| {
        let run = SpreadRun { joint, snapshot, program, files: &files, watcher, unreadable: &|_| {} };
        Ok(run.follow(protocol)?.0)
    };
    let mut store = FileStore::new(context.federation.scheme, context.process.home.me, &files, &context.party.temp_dir);
    store.spreader = Some(&spreader);
    let verified = joint.peers.compute(|protocol| check.verify(protocol, owner, &store, watcher))?;
    Ok(verified.metrics.bytes_sent)
}
