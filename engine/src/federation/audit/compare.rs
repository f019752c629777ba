//! Verifies each party's chain, and holds the copies against each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::chain::{Content, Line, link};
use super::record::{Body, Ending, Entry, Record};
use crate::federation::id::{Digest, Id};

#[derive(Debug, Serialize)]
pub struct Audit {
    /// Oldest first.
    pub entries: Vec<Audited>,
    /// For each party, the number of lines in its log and the hash of the last.
    pub heads: BTreeMap<String, (usize, Digest)>,
    /// Empty if the logs are whole and agree.
    pub faults: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Audited {
    #[serde(flatten)]
    pub entry: Entry,
    /// The parties that have it.
    pub parties: BTreeSet<String>,
    /// By party. There is none while it runs, nor at a party that crashed.
    pub endings: BTreeMap<String, Ending>,
}

/// `earlier` has the heads that the reader's last audit found.
pub fn compare(logs: &[(&str, Vec<Line>)], earlier: &BTreeMap<String, (usize, Digest)>) -> Audit {
    let mut audit = Audit { entries: Vec::new(), heads: BTreeMap::new(), faults: Vec::new() };
    // Each version of each entry, with its place in `audit.entries`.
    let mut places: BTreeMap<(Id, Digest), usize> = BTreeMap::new();
    let mut vouched: BTreeSet<usize> = BTreeSet::new();
    for (party, lines) in logs {
        audit.faults.extend(chain_faults(party, lines, earlier.get(*party)));
        audit.heads.insert((*party).into(), (lines.len(), lines.last().map_or(Digest::ZERO, |line| line.hash)));
        let mut own: BTreeMap<Id, usize> = BTreeMap::new();
        for (number, line) in (1..).zip(lines) {
            let Content::Json(json) = &line.content else { continue };
            match serde_json::from_str(json) {
                Ok(Record { id, body: Body::Entry(entry), .. }) => {
                    let place = *places.entry((id, line.content.digest())).or_insert_with(|| {
                        audit.entries.push(Audited { entry, parties: BTreeSet::new(), endings: BTreeMap::new() });
                        audit.entries.len() - 1
                    });
                    audit.entries[place].parties.insert((*party).into());
                    own.insert(id, place);
                }
                Ok(Record { id, body: Body::Ending(ending), .. }) if own.contains_key(&id) => {
                    audit.entries[own[&id]].endings.insert((*party).into(), ending);
                    vouched.extend(line.is_settled.then_some(own[&id]));
                }
                _ => audit.faults.push(format!("line {number} of the log of {party} is no entry, and ends none")),
            }
        }
    }
    for Audited { entry, parties, .. } in vouched.into_iter().map(|place| &audit.entries[place]) {
        let lacking = Vec::from_iter(logs.iter().map(|(party, _)| *party).filter(|party| !parties.contains(*party)));
        if !lacking.is_empty() {
            let job = entry.job;
            let having = Vec::from_iter(parties.iter().cloned()).join(", ");
            let lacking = lacking.join(", ");
            audit.faults.push(format!("the entry of job {job} at {having} is missing or different at {lacking}"));
        }
    }
    audit.entries.sort_by_key(|audited| audited.entry.time);
    audit
}

fn chain_faults(party: &str, lines: &[Line], earlier: Option<&(usize, Digest)>) -> Vec<String> {
    let hashes = || [Digest::ZERO].into_iter().chain(lines.iter().map(|line| line.hash));
    let broken = hashes().zip(lines).position(|(previous, line)| link(previous, line.content.digest()) != line.hash);
    let broken = broken.map(|at| format!("the chain of {party} breaks at line {}", at + 1));
    let rewritten = earlier.filter(|(count, hash)| hashes().nth(*count) != Some(*hash));
    let rewritten = rewritten
        .map(|(count, _)| format!("the log of {party} no longer begins with the {count} lines of the last audit"));
    broken.into_iter().chain(rewritten).collect()
}
