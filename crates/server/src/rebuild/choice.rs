//! Chooses the manifest that a rebuild takes, and refuses to take the store back to an older state.

use orq_error::{Error, Result};

use super::helpers::Helper;
use crate::store::{Manifest, Restoration, describe_position};

/// Returns the newest manifest that every helper has committed or prepared, so no one helper's word decides.
///
/// This party may have committed one that all others have prepared. Taking that never undoes a charge or a revocation.
pub(super) fn agreed_manifest(helpers: &[Helper]) -> Result<&Manifest> {
    let is_at_all = |manifest: &&Manifest| helpers.iter().all(|helper| helper.manifests.contains(manifest));
    let candidates = helpers.iter().flat_map(|helper| &helper.manifests).filter(is_at_all);
    if let Some(newest) = candidates.max_by_key(|manifest| manifest.changes) {
        return Ok(newest);
    }
    let positions = Vec::from_iter(helpers.iter().map(|helper| position(&helper.name, &helper.manifests[0])));
    let error = Error::failed(format!("the other parties' stores disagree: {}", positions.join(", ")));
    Err(error.with_help("--rebuild restores one store at a time, from others that agree. This one is unchanged"))
}

/// Refuses the helpers' manifest unless it can have followed from what this party's store still shows.
pub(super) fn check_no_setback(store: &Restoration, theirs: &Manifest, own_log_has_more: bool) -> Result {
    let setback = match &store.manifest {
        Some(own) if own == theirs => return Ok(()),
        Some(own) if own.changes >= theirs.changes => {
            Some(format!("{}, and {}", position("it", own), position("each of them", theirs)))
        }
        Some(own) => theirs.registry.setback_from(&own.registry),
        None => None,
    };
    let by_log = own_log_has_more.then(|| "its audit log has requests that theirs lack".to_owned());
    let Some(setback) = setback.or(by_log) else { return Ok(()) };
    let root = store.root().display();
    let error = Error::refused(format!("{root} knows of more than the other parties' stores: {setback}"));
    Err(error.with_help(
        "a rebuild could bring back an older policy or a spent budget, so this store is unchanged. Were the others \
         restored from old backups?",
    ))
}

fn position(party: &str, manifest: &Manifest) -> String {
    describe_position(party, manifest.changes, manifest.digest())
}
