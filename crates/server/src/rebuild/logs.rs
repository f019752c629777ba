//! Chooses the audit log that a rebuilt party goes on from. Where there are two helpers, no one's word decides.

use std::collections::BTreeSet;

use orq_engine::federation::audit::{Audited, Chain, LineContent, LogLine, PartyLog, json_digest, merge};
use orq_error::{Error, Result};

use crate::store::Lines;

pub(super) struct LogVerdict {
    /// The party whose log is to be taken.
    pub best: usize,
    /// This party has served a request of which no other has a trace.
    pub own_has_more: bool,
}

/// Which logs have an entry's lines. The logs go by their parties' numbers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Presence {
    holders: BTreeSet<usize>,
    enders: BTreeSet<usize>,
    /// These logs vouch that all have the entry, or would as this party's.
    vouchers: BTreeSet<usize>,
}

/// What speaks against one log. Each field outweighs all after it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Faults {
    /// It lacks an entry that two logs vouch for, or vouches alone for one that two whole logs of helpers lack.
    is_refuted: bool,
    is_broken: bool,
    /// It is a helper's, and lacks an entry that this party's whole log vouches for.
    lacks_own_entry: bool,
    /// It is this party's, and lacks a line that no one helper can have made up.
    is_behind: bool,
    /// For a helper's log, this counts how often another log differs from it on an entry or its ending.
    differences: usize,
    /// For a helper's log, this counts the entries without an ending.
    unended: usize,
}

struct Comparison<'a> {
    names: Vec<&'a str>,
    me: usize,
    /// Nearly all entries are in the same logs, so this stays small.
    presences: BTreeSet<Presence>,
    faults: Vec<Faults>,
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

/// Compares the logs of all parties, in their order. This party keeps its own unless that is broken or behind.
pub(super) fn judge_logs(logs: &mut [PartyLog<'_>], me: usize) -> Result<LogVerdict> {
    let mut comparison = Comparison {
        names: logs.iter().map(|log| log.party).collect(),
        me,
        presences: BTreeSet::new(),
        faults: vec![Faults::default(); logs.len()],
    };
    merge(logs, Vec::new(), |merged| -> Result {
        comparison.add(&merged.audited);
        Ok(())
    })?;
    for (faults, log) in comparison.faults.iter_mut().zip(logs.iter()) {
        faults.is_broken = log.chain.first_break.is_some() || log.first_stray.is_some();
    }
    comparison.refute();
    comparison.weigh_own_log();

    let Comparison { names, presences, faults, .. } = &comparison;
    for helper in comparison.helpers().filter(|&helper| !comparison.is_credible(helper)) {
        tracing::warn!(party = names[helper], "a party's audit log is broken or differs, as `audit` will show");
    }
    let best = (0..logs.len()).min_by_key(|&party| (faults[party], party != me)).unwrap_or(me);
    let keeps_own_lines = best == me && logs[me].chain.head.0 > 0;
    if !keeps_own_lines {
        comparison.check_no_dispute()?;
    }
    // An entry that only a broken log has may be a damaged copy of one that all have.
    let own_has_more = !faults[me].is_broken && presences.iter().any(|presence| presence.lone_voucher() == Some(me));
    Ok(LogVerdict { best, own_has_more })
}

impl Presence {
    /// Returns the log that vouches for the entry, if no other has it.
    fn lone_voucher(&self) -> Option<usize> {
        self.vouchers.first().copied().filter(|_| self.holders.len() == 1)
    }
}

impl Comparison<'_> {
    fn add(&mut self, audited: &Audited) {
        let Audited { entry, parties, endings } = audited;
        let names = &self.names;
        let me = self.me;
        let those = |is_picked: &dyn Fn(&str) -> bool| {
            BTreeSet::from_iter((0..names.len()).filter(|&party| is_picked(names[party])))
        };
        let would_vouch = |name: &str| entry.is_vouched_by_ending_of(name) || entry.is_vouched_by_ending_of(names[me]);
        let presence = Presence {
            holders: those(&|name| parties.contains(name)),
            enders: those(&|name| endings.contains_key(name)),
            vouchers: those(&|name| endings.contains_key(name) && would_vouch(name)),
        };
        let version = |party: usize| presence.holders.contains(&party).then(|| endings.get(names[party]));
        // This party's log may be old, so what it lacks proves nothing.
        let witnesses = (0..names.len()).filter(|&party| party != me || presence.enders.contains(&me));
        for helper in (0..names.len()).filter(|&party| party != me) {
            let faults = &mut self.faults[helper];
            faults.differences += witnesses.clone().filter(|&other| version(other) != version(helper)).count();
            faults.unended += usize::from(version(helper) == Some(None));
        }
        self.presences.insert(presence);
    }

    /// Marks the logs that two others contradict. One liar cannot bring that about for an honest party's log.
    fn refute(&mut self) {
        let whole = BTreeSet::from_iter(self.helpers().filter(|&helper| !self.faults[helper].is_broken));
        for presence in &self.presences {
            if presence.vouchers.len() > 1 {
                for party in (0..self.names.len()).filter(|party| !presence.holders.contains(party)) {
                    self.faults[party].is_refuted = true;
                }
            } else if let Some(voucher) = presence.lone_voucher()
                && voucher != self.me
                && whole.difference(&presence.holders).count() > 1
            {
                self.faults[voucher].is_refuted = true;
            }
        }
    }

    /// Finds what this party's log lacks of the helpers', and what theirs lack of it.
    fn weigh_own_log(&mut self) {
        let me = self.me;
        let credible = BTreeSet::from_iter(self.helpers().filter(|&helper| self.is_credible(helper)));
        let is_attested = |logs: &BTreeSet<usize>| logs.len() > 1 || (!credible.is_empty() && credible.is_subset(logs));
        for Presence { holders, enders, vouchers } in &self.presences {
            self.faults[me].is_behind |= [holders, enders].iter().any(|logs| !logs.contains(&me) && is_attested(logs));
            if vouchers.contains(&me) && !self.faults[me].is_broken {
                for party in (0..self.names.len()).filter(|party| !holders.contains(party)) {
                    self.faults[party].lacks_own_entry = true;
                }
            }
        }
    }

    /// Fails if it is one helper's word against another's whether an entry was made up or was dropped.
    fn check_no_dispute(&self) -> Result {
        let credible = Vec::from_iter(self.helpers().filter(|&helper| self.is_credible(helper)));
        for voucher in self.presences.iter().filter_map(Presence::lone_voucher) {
            if credible.contains(&voucher)
                && let Some(&other) = credible.iter().find(|&&other| other != voucher)
            {
                let error = Error::failed(format!(
                    "the other parties' audit logs disagree: {} has a request that {} lacks",
                    self.names[voucher], self.names[other]
                ));
                return Err(error.with_help(
                    "their operators must find out which is true. Put a copy of that party's audit*.log files into \
                     this store, in the place of its own, and rebuild again",
                ));
            }
        }
        Ok(())
    }

    fn helpers(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|&party| party != self.me)
    }

    fn is_credible(&self, helper: usize) -> bool {
        !self.faults[helper].is_refuted && !self.faults[helper].is_broken
    }
}
