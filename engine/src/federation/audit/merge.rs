//! Reads the parties' logs side by side, and joins each entry with its endings at all of them.
//!
//! The logs have the same entries in nearly the same order, so only those that are still open need memory.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::chain::{Chain, LineContent, LogHead, LogLine};
use super::record::{AuditEvent, Body, Ending, Entry, Record};
use crate::federation::id::{Digest, Hex, Id};

/// About so many bytes of finished entries wait behind an open one, so that they are given in their order.
const WINDOW_BYTES: usize = 1 << 20;
/// Only a log that was made up has open entries of more bytes than this.
const MAX_OPEN_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audited {
    #[serde(flatten)]
    pub entry: Entry,
    /// The parties that have it.
    pub parties: BTreeSet<String>,
    /// The keys are the parties' names. There is none while it runs, nor at a party that crashed.
    pub endings: BTreeMap<String, Ending>,
}

/// One version of an entry, with all that the logs say of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Merged {
    id: Id,
    digest: Digest,
    /// The length of its lines.
    bytes: usize,
    pub audited: Audited,
    /// Some party's ending vouches that all others have it.
    #[serde(skip)]
    pub(super) is_vouched: bool,
    /// This merge has read a line of it.
    #[serde(skip)]
    pub(super) is_new: bool,
}

/// One party's log, and what has been found in reading it.
pub struct PartyLog<'a> {
    pub party: &'a str,
    /// This is `None` after the last line.
    lines: Option<Box<dyn Iterator<Item = Result<LogLine>> + 'a>>,
    pub chain: Chain,
    /// The number of the first line that is no entry, and ends none.
    pub first_stray: Option<usize>,
    /// The heads to look out for, and those of them that the chain has passed through.
    sought: Vec<LogHead>,
    pub(super) passed: Vec<LogHead>,
    /// A rebuild of this party has ended after one of those heads.
    pub(super) is_rebuilt: bool,
}

#[derive(Default)]
struct Merger {
    /// The keys count the entries as they are first read.
    held: BTreeMap<u64, Merged>,
    places: BTreeMap<(Id, Digest), u64>,
    next_place: u64,
    bytes: usize,
}

impl<'a> PartyLog<'a> {
    /// The `lines` are those that follow the head of `chain`.
    pub fn new(party: &'a str, chain: Chain, lines: impl Iterator<Item = Result<LogLine>> + 'a) -> PartyLog<'a> {
        PartyLog {
            party,
            lines: Some(Box::new(lines)),
            chain,
            first_stray: None,
            sought: Vec::new(),
            passed: Vec::new(),
            is_rebuilt: false,
        }
    }

    pub(super) fn seek(&mut self, heads: Vec<LogHead>) {
        self.sought = heads;
        self.note_head();
    }

    fn note_head(&mut self) {
        if self.sought.contains(&self.chain.head) {
            self.passed.push(self.chain.head);
        }
    }

    fn next_line(&mut self) -> Result<Option<(LogLine, Digest)>> {
        let Some(line) = self.lines.as_mut().and_then(Iterator::next).transpose()? else {
            self.lines = None;
            return Ok(None);
        };
        let digest = line.content.digest();
        self.chain.add(line.hash, digest);
        self.note_head();
        Ok(Some((line, digest)))
    }
}

/// Reads the logs to their ends, and gives `take` each entry once no log can say more of it. The `open` entries are
/// those that an earlier merge has left without some ending.
pub fn merge<E: From<Error>>(
    logs: &mut [PartyLog<'_>],
    open: Vec<Merged>,
    mut take: impl FnMut(Merged) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let mut merger = Merger::default();
    for mut merged in open {
        let Audited { entry, endings, .. } = &merged.audited;
        merged.is_vouched = endings.keys().any(|party| entry.is_vouched_by_ending_of(party));
        merger.hold(merged);
    }
    let mut next_sweep = WINDOW_BYTES;
    while logs.iter().any(|log| log.lines.is_some()) {
        for log in &mut *logs {
            merger.read_record(log)?;
        }
        let is_finished = |(_, merged): &(&u64, &Merged)| {
            logs.iter().all(|log| log.lines.is_none() || merged.audited.endings.contains_key(log.party))
        };
        let sweeps = merger.bytes > next_sweep;
        let finished = if sweeps {
            Vec::from_iter(merger.held.iter().filter(is_finished).map(|(&place, _)| place))
        } else {
            Vec::from_iter(merger.held.iter().take_while(is_finished).map(|(&place, _)| place))
        };
        for place in finished {
            if let Some(merged) = merger.release(place) {
                take(merged)?;
            }
        }
        if sweeps {
            next_sweep = 2 * merger.bytes + WINDOW_BYTES;
        }
        if merger.bytes > MAX_OPEN_BYTES {
            return Err(Error::failed("the logs have over a gigabyte of entries that some party has not ended").into());
        }
    }
    Ok(())
}

impl Merger {
    /// Reads up to the next line that is not withheld.
    fn read_record(&mut self, log: &mut PartyLog<'_>) -> Result {
        while let Some((line, digest)) = log.next_line()? {
            let LineContent::Json(json) = &line.content else { continue };
            let place = match serde_json::from_str(json) {
                Ok(Record { id, body: Body::Entry(entry), .. }) => self.add_entry(log.party, id, digest, entry),
                Ok(Record { id, body: Body::Ending(ending), .. }) => self.add_ending(log, id, ending, line.is_settled),
                Err(_) => None,
            };
            match place.and_then(|place| self.held.get_mut(&place)) {
                Some(merged) => {
                    merged.is_new = true;
                    merged.bytes += json.len();
                    self.bytes += json.len();
                }
                None => _ = log.first_stray.get_or_insert(log.chain.head.0),
            }
            break;
        }
        Ok(())
    }

    fn add_entry(&mut self, party: &str, id: Id, digest: Digest, entry: Entry) -> Option<u64> {
        if !self.places.contains_key(&(id, digest)) {
            let audited = Audited { entry, parties: BTreeSet::new(), endings: BTreeMap::new() };
            self.hold(Merged { id, digest, bytes: 0, audited, is_vouched: false, is_new: true });
        }
        let place = *self.places.get(&(id, digest))?;
        self.held.get_mut(&place)?.audited.parties.insert(party.into());
        Some(place)
    }

    fn add_ending(&mut self, log: &mut PartyLog<'_>, id: Id, ending: Ending, is_settled: bool) -> Option<u64> {
        let mut versions = self.places.range((id, Digest::ZERO)..=(id, Hex([u8::MAX; 32]))).map(|(_, &place)| place);
        let place = versions.find(|place| self.held[place].audited.parties.contains(log.party))?;
        let merged = self.held.get_mut(&place)?;
        let Audited { entry, endings, .. } = &mut merged.audited;
        // A party that has ended an entry once cannot tell another story of it later.
        if endings.contains_key(log.party) {
            return None;
        }
        endings.insert(log.party.into(), ending);
        merged.is_vouched |= is_settled && entry.is_vouched_by_ending_of(log.party);
        let is_own_rebuild = matches!(entry.event, AuditEvent::Rebuild { .. }) && entry.member == log.party;
        log.is_rebuilt |= is_own_rebuild && is_settled && !log.passed.is_empty();
        Some(place)
    }

    fn hold(&mut self, merged: Merged) {
        self.bytes += merged.bytes;
        self.places.insert((merged.id, merged.digest), self.next_place);
        self.held.insert(self.next_place, merged);
        self.next_place += 1;
    }

    fn release(&mut self, place: u64) -> Option<Merged> {
        let merged = self.held.remove(&place)?;
        self.places.remove(&(merged.id, merged.digest));
        self.bytes -= merged.bytes;
        Some(merged)
    }
}
