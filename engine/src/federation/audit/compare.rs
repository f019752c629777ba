//! Verifies each party's chain, and compares the copies with each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::chain::{LineContent, LogLine, chain_hash};
use super::record::{Body, Ending, Entry, Record};
use crate::federation::id::{Digest, Id};

#[derive(Debug, Serialize)]
pub struct Audit {
    /// The oldest comes first.
    pub entries: Vec<Audited>,
    /// For each party, this has the number of lines in its log and the hash of the last.
    pub heads: BTreeMap<String, (usize, Digest)>,
    /// This is empty if the logs are whole and agree.
    pub faults: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Audited {
    #[serde(flatten)]
    pub entry: Entry,
    /// The parties that have it.
    pub parties: BTreeSet<String>,
    /// The keys are the parties' names. There is none while it runs, nor at a party that crashed.
    pub endings: BTreeMap<String, Ending>,
}

/// One party's log, as the reader was given it.
pub(crate) struct PartyLog<'a> {
    pub party: &'a str,
    pub lines: Vec<LogLine>,
}

/// Merges the parties' logs, one at a time.
struct Merger {
    audit: Audit,
    /// Each version of each entry has a place in `audit.entries`.
    places: BTreeMap<(Id, Digest), usize>,
    /// The places of the entries that some party has ended, by which it vouches that all others have them.
    vouched: BTreeSet<usize>,
}

/// Audits the logs. `earlier_heads` are those that the reader's last audit found.
pub(crate) fn compare(logs: &[PartyLog<'_>], earlier_heads: &BTreeMap<String, (usize, Digest)>) -> Audit {
    let audit = Audit { entries: Vec::new(), heads: BTreeMap::new(), faults: Vec::new() };
    let mut merger = Merger { audit, places: BTreeMap::new(), vouched: BTreeSet::new() };
    for log in logs {
        merger.verify_chain(log, earlier_heads.get(log.party));
        merger.add_records(log);
    }
    merger.find_missing_entries(logs);
    merger.audit.entries.sort_by_key(|audited| audited.entry.time);
    merger.audit
}

impl Merger {
    fn verify_chain(&mut self, log: &PartyLog<'_>, earlier_head: Option<&(usize, Digest)>) {
        let PartyLog { party, lines } = log;
        // At each place, this has the hash after so many lines.
        let mut hashes = vec![Digest::ZERO];
        hashes.extend(lines.iter().map(|line| line.hash));
        let is_broken = |&at: &usize| chain_hash(hashes[at], lines[at].content.digest()) != lines[at].hash;
        if let Some(at) = (0..lines.len()).find(is_broken) {
            self.audit.faults.push(format!("the chain of {party} breaks at line {}", at + 1));
        }
        if let Some((count, hash)) = earlier_head
            && hashes.get(*count) != Some(hash)
        {
            let fault = format!("the log of {party} no longer begins with the {count} lines of the last audit");
            self.audit.faults.push(fault);
        }
        self.audit.heads.insert(party.to_string(), (lines.len(), hashes[lines.len()]));
    }

    fn add_records(&mut self, log: &PartyLog<'_>) {
        let party = log.party;
        let entries = &mut self.audit.entries;
        let mut own_places: BTreeMap<Id, usize> = BTreeMap::new();
        for (number, line) in (1..).zip(&log.lines) {
            let LineContent::Json(json) = &line.content else { continue };
            match serde_json::from_str(json) {
                Ok(Record { id, body: Body::Entry(entry), .. }) => {
                    let place = *self.places.entry((id, line.content.digest())).or_insert(entries.len());
                    if place == entries.len() {
                        entries.push(Audited { entry, parties: BTreeSet::new(), endings: BTreeMap::new() });
                    }
                    entries[place].parties.insert(party.into());
                    own_places.insert(id, place);
                }
                Ok(Record { id, body: Body::Ending(ending), .. }) if own_places.contains_key(&id) => {
                    let place = own_places[&id];
                    entries[place].endings.insert(party.into(), ending);
                    if line.is_settled {
                        self.vouched.insert(place);
                    }
                }
                _ => self.audit.faults.push(format!("line {number} of the log of {party} is no entry, and ends none")),
            }
        }
    }

    fn find_missing_entries(&mut self, logs: &[PartyLog<'_>]) {
        for &place in &self.vouched {
            let Audited { entry, parties, .. } = &self.audit.entries[place];
            let lacking = Vec::from_iter(logs.iter().map(|log| log.party).filter(|&party| !parties.contains(party)));
            if lacking.is_empty() {
                continue;
            }
            let job = entry.job;
            let having = Vec::from_iter(parties.iter().cloned()).join(", ");
            let lacking = lacking.join(", ");
            self.audit.faults.push(format!("the entry of job {job} at {having} is missing or different at {lacking}"));
        }
    }
}
