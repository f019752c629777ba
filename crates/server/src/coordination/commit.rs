//! The two-phase commit, by which the manifest changes at all parties or none.

use orq_error::{Error, Result};

use super::joint::JointRequest;
use crate::store::{Tables, refuse_unlisted};

/// Prepares `next`, waits until all parties have prepared the same, and commits. The caller holds the manifest's lock.
///
/// After an error the change is in doubt, and may yet take place. The next snapshot decides that, alike at all parties.
pub(super) fn two_phase_commit(joint: &JointRequest<'_>, next: &Tables) -> Result {
    let store = &joint.context.party.store;
    check_fits_latest_file(joint, next)?;
    store.prepare(next)?;
    joint.peers.agree("the change", &next.manifest.digest())?;
    store.commit()?;
    joint.context.process.learn_joined_keys()
}

/// A job that began before a reload must not leave rows that the new file has no place for. No party prepares such a
/// change, since one that held it in doubt could not take that file.
fn check_fits_latest_file(joint: &JointRequest<'_>, next: &Tables) -> Result {
    let process = joint.context.process;
    if !process.is_latest() && refuse_unlisted(&next.manifest, &process.latest().home.federation).is_err() {
        let changed = Error::failed("federation.toml has changed meanwhile, and has no place for these rows");
        return Err(changed.with_help("run `orq-sql sync`, and try again"));
    }
    joint.peers.barrier()
}
