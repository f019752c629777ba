//! Chooses the manifest and the audit log that a rebuild takes, and refuses to take the store back to an older state.

use orq_engine::federation::audit::{Chain, LineContent, LogLine, PartyLog, json_digest, merge};
use orq_error::{Error, Result};

use super::helpers::Helper;
use crate::store::{Lines, Manifest, Restoration, describe_position};

pub(super) struct LogVerdict {
    /// The party whose log lacks the least.
    pub best: usize,
    /// This party has served a request of which no other has a trace.
    pub own_has_more: bool,
}

/// What one log lacks of the others. Each field outweighs all after it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Gaps {
    /// This counts the entries that were acted on and that two logs have, which no one party can make up.
    confirmed: usize,
    is_broken: bool,
    acted_on: usize,
    /// This counts the entries that were cut short, and the endings.
    other_lines: usize,
}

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

pub(super) fn party_log(party: &str, lines: Lines) -> PartyLog<'_> {
    let lines = lines.map(|line| {
        let line = line?;
        let (hash, json) = line.parts();
        let content = match str::from_utf8(json) {
            Ok(text) => LineContent::Json(text.into()),
            Err(_) => LineContent::Withheld(json_digest(json)),
        };
        Ok(LogLine { hash, content, is_settled: true })
    });
    PartyLog::new(party, Chain::EMPTY, lines)
}

/// Compares the logs of all parties, in their order. This party keeps its own unless another lacks less.
pub(super) fn judge_logs(logs: &mut [PartyLog<'_>], me: usize) -> Result<LogVerdict> {
    let names = Vec::from_iter(logs.iter().map(|log| log.party));
    let mut all_gaps = vec![Gaps::default(); logs.len()];
    let mut own_has_more = false;
    merge(logs, Vec::new(), |merged| -> Result {
        let holders = &merged.audited.parties;
        own_has_more |= merged.is_vouched && holders.len() == 1 && holders.contains(names[me]);
        for (gaps, &party) in all_gaps.iter_mut().zip(&names) {
            match (holders.contains(party), merged.is_vouched) {
                (false, true) if holders.len() > 1 => gaps.confirmed += 1,
                (false, true) => gaps.acted_on += 1,
                (false, false) => gaps.other_lines += 1,
                (true, true) if !merged.audited.endings.contains_key(party) => gaps.other_lines += 1,
                (true, _) => {}
            }
        }
        Ok(())
    })?;
    for (party, (gaps, log)) in all_gaps.iter_mut().zip(logs.iter()).enumerate() {
        gaps.is_broken = log.chain.first_break.is_some() || log.first_stray.is_some();
        if party != me && (gaps.is_broken || gaps.confirmed > 0) {
            tracing::warn!(party = log.party, "a party's audit log is broken or lacks entries, as `audit` will show");
        }
    }
    // An entry that only a broken log has may be a damaged copy of one that all have.
    own_has_more &= !all_gaps[me].is_broken;
    let best = (0..logs.len()).min_by_key(|&party| (all_gaps[party], party != me)).unwrap_or(me);
    Ok(LogVerdict { best, own_has_more })
}
