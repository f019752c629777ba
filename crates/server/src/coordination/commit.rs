//! The two-phase commit, by which the manifest changes at all parties or none.

use orq_error::Result;

use super::joint::JointRequest;
use crate::store::Tables;

/// Prepares `next`, waits until all parties have prepared the same, and commits. The caller holds the manifest's lock.
///
/// After an error the change is in doubt, and may yet take place. The next snapshot decides that, alike at all parties.
pub(super) fn two_phase_commit(joint: &JointRequest<'_>, next: &Tables) -> Result {
    let store = &joint.context.party.store;
    store.prepare(next)?;
    joint.peers.agree("the change", &next.manifest.digest())?;
    store.commit()
}
