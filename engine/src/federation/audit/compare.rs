//! Judges the parties' logs: their chains, whether they agree, and whether they still begin as they did.

use std::collections::BTreeMap;

use orq_error::Error;
use serde::{Deserialize, Serialize};

use super::chain::LogHead;
use super::merge::{Audited, Merged, PartyLog, merge};
use super::record::VERSION;

/// Only so many entries that are missing somewhere are named.
const MAX_NAMED_ENTRIES: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    /// How many entries it has shown.
    #[serde(skip)]
    pub shown: usize,
    /// It went on from the last audit, and has shown only what has happened since.
    pub resumed: bool,
    /// For each party, this has the number of lines in its log and the hash of the last.
    pub heads: BTreeMap<String, LogHead>,
    /// The parties whose logs are copies of other parties', which rebuilds have made since the last audit.
    pub rebuilt: Vec<String>,
    /// This is empty if the logs are whole and agree.
    pub faults: Vec<String>,
}

/// Where an audit without faults has ended. Even all parties together cannot take that back.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub version: u32,
    pub heads: BTreeMap<String, LogHead>,
    /// The entries that some party had not ended. The first release did not keep them, so no audit resumes after it.
    #[serde(default)]
    pub open: Option<Vec<Merged>>,
}

impl Checkpoint {
    pub(crate) fn none() -> Checkpoint {
        Checkpoint { version: VERSION, heads: BTreeMap::new(), open: None }
    }
}

/// Audits the logs, and gives `show` each entry of which they say something. They go on from the `last` checkpoint if
/// that has its open entries, and are whole otherwise. Returns the next checkpoint too.
pub(crate) fn compare<E: From<Error>>(
    logs: &mut [PartyLog<'_>],
    last: Checkpoint,
    mut show: impl FnMut(&Audited) -> Result<(), E>,
) -> Result<(Audit, Checkpoint), E> {
    let parties = Vec::from_iter(logs.iter().map(|log| log.party));
    for log in &mut *logs {
        log.seek(last.heads.values().copied().collect());
    }
    let mut audit = Audit { resumed: last.open.is_some(), ..Audit::default() };
    let mut open = Vec::new();
    let mut missing = Vec::new();
    let mut unnamed = 0;
    merge(logs, last.open.unwrap_or_default(), |merged| -> Result<(), E> {
        if merged.is_new {
            show(&merged.audited)?;
            audit.shown += 1;
        }
        match missing_entry(&merged, &parties) {
            Some(fault) if missing.len() < MAX_NAMED_ENTRIES => missing.push(fault),
            Some(_) => unnamed += 1,
            None if merged.audited.endings.len() < parties.len() => open.push(merged),
            None => {}
        }
        Ok(())
    })?;

    for log in logs {
        judge_log(log, last.heads.get(log.party), &mut audit);
    }
    audit.faults.extend(missing);
    if unnamed > 0 {
        audit.faults.push(format!("{unnamed} more entries are missing or different at some party"));
    }
    let next = Checkpoint { version: VERSION, heads: audit.heads.clone(), open: Some(open) };
    Ok((audit, next))
}

fn judge_log(log: &PartyLog<'_>, earlier_head: Option<&LogHead>, audit: &mut Audit) {
    let party = log.party;
    if let Some(line) = log.chain.first_break {
        audit.faults.push(format!("the chain of {party} breaks at line {line}"));
    }
    if let Some(head @ (count, _)) = earlier_head
        && !log.passed.contains(head)
    {
        // A rebuilt log must begin with one that was audited. So no series of rebuilds takes back an audited entry.
        if log.is_rebuilt {
            audit.rebuilt.push(party.into());
        } else {
            audit.faults.push(format!("the log of {party} no longer begins with the {count} lines of the last audit"));
        }
    }
    if let Some(line) = log.first_stray {
        audit.faults.push(format!("line {line} of the log of {party} is no entry, and ends none"));
    }
    audit.heads.insert(party.into(), log.chain.head);
}

/// Says where the entry is missing, if some party has vouched for it.
fn missing_entry(merged: &Merged, all_parties: &[&str]) -> Option<String> {
    let Audited { entry, parties, .. } = &merged.audited;
    let lacking = Vec::from_iter(all_parties.iter().copied().filter(|&party| !parties.contains(party)));
    if !merged.is_vouched || lacking.is_empty() {
        return None;
    }
    let having = Vec::from_iter(parties.iter().cloned()).join(", ");
    Some(format!("the entry of job {} at {having} is missing or different at {}", entry.job, lacking.join(", ")))
}
