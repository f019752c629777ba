//! Verifies the orders that come with an upload, and stores their permutations beside its shares.

use std::sync::Arc;

use orq_catalog::RowOrder;
use orq_engine::exec::{OfferedOrder, OrderCheck, Piece, order_form};
use orq_engine::query::Peers;
use orq_error::Result;

use super::IncomingUpload;
use crate::coordination::execution::ExecutionEnvironment;
use crate::coordination::shares::open_shares;
use crate::coordination::snapshot::Snapshot;
use crate::store::{ReceivedShares, write_permutation};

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
    snapshot.facts(federation).plan_internal(federation.scheme, &federation.schema, |planning| {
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

    let length = order.length(table, part.rows);
    let sources = open_shares(context, &part.folder.offered_order(places.offered), length, order_form(length), "")?;
    let piece = |piece: Piece| {
        open_shares(context, &part.folder.file(&piece.name()), part.rows, piece.form(table), "").map(Arc::new)
    };
    let offered = OfferedOrder { owner, sources: Arc::new(sources), piece: &piece, temp_dir: &context.party.temp_dir };
    let watcher = ExecutionEnvironment::new(joint, snapshot);
    let verified = joint.peers.compute(|protocol| check.run(protocol, offered, &watcher))?;
    write_permutation(&part.folder.order(places.kept), &verified.outcome)?;
    Ok(verified.metrics.bytes_sent)
}
