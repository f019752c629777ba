//! Transactions on the manifest. They run one at a time, and each ends in a two-phase commit.

use orq_error::Result;

use super::agreement::take_snapshot_for_transaction;
use super::commit::two_phase_commit;
use super::joint::JointRequest;
use super::snapshot::Snapshot;
use crate::state::semaphore::Permit;
use crate::store::Tables;

/// The right to change the manifest. Other transactions wait for it, and queries do not.
pub(crate) struct Transaction<'a> {
    joint: &'a JointRequest<'a>,
    /// The tables stay as they are here until this transaction commits.
    pub snapshot: Snapshot,
    _lock: Permit<'a>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(joint: &'a JointRequest<'a>) -> Result<Transaction<'a>> {
        let lock = joint.peers.lock(&joint.context.party.transaction_lock)?;
        let snapshot = take_snapshot_for_transaction(joint, &[])?;
        Ok(Transaction { joint, snapshot, _lock: lock })
    }

    /// Makes `next` the tables of all parties. After an error that may yet take place, at the next snapshot.
    pub(crate) fn commit(self, next: &Tables) -> Result {
        let _manifest_lock = self.joint.peers.lock(&self.joint.context.party.manifest_lock)?;
        two_phase_commit(self.joint, next)
    }
}
