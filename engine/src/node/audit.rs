//! A node's audit log. Its lines have the form of a party's `audit.log`.

use std::io::{self, Write};

use orq_error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::membership::Membership;
use crate::federation::audit::{AuditEvent, Entry, NewLine, OpenEntry, Record};
use crate::federation::id::{Digest, Id, JobId};
use crate::federation::units;

/// What each member adds to a call, so that all log it under the same name and time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Stamp {
    nonce: Id,
    /// The time is in seconds since 1970.
    time: u64,
}

impl Stamp {
    pub fn fresh() -> Stamp {
        Stamp { nonce: Id::random(), time: units::now() }
    }
}

pub(crate) struct AuditLog {
    /// One process plays every role of a trial, so a log would prove nothing there.
    is_kept: bool,
    /// Every member sees every query, so all are readers.
    readers: Vec<String>,
    job: JobId,
    time: u64,
    entries_in_job: u64,
    open: Option<OpenEntry>,
    last_hash: Digest,
    /// These bytes have not been given to a writer yet.
    unwritten: Vec<u8>,
    writer: Option<Box<dyn Write + Send>>,
}

impl AuditLog {
    pub(super) fn new(membership: &Membership) -> AuditLog {
        AuditLog {
            is_kept: !membership.is_trial,
            readers: membership.names.clone(),
            job: JobId::ZERO,
            time: 0,
            entries_in_job: 0,
            open: None,
            last_hash: Digest::ZERO,
            unwritten: Vec::new(),
            writer: None,
        }
    }

    /// Names the call by all members' stamps, and takes the median of their clocks.
    pub(super) fn begin_call(&mut self, stamps: &[Stamp]) {
        let mut times = Vec::from_iter(stamps.iter().map(|stamp| stamp.time));
        times.sort_unstable();
        self.job = JobId::of("job", &stamps);
        self.time = times[times.len() / 2];
        self.entries_in_job = 0;
    }

    /// Returns the median of the members' clocks at the start of this call.
    pub fn agreed_time(&self) -> u64 {
        self.time
    }

    /// Logs what `member` has asked for, with the reason if that is refused.
    pub(super) fn begin(&mut self, member: &str, event: AuditEvent, refusal: Option<&Error>) -> Result {
        if !self.is_kept {
            return Ok(());
        }
        self.entries_in_job += 1;
        let open = OpenEntry::new(Id::of("entry", &(self.job, self.entries_in_job)), self.readers.clone());
        let refusal = refusal.map(Error::to_string);
        let entry = Entry { job: self.job, time: self.time, member: member.to_owned(), event, refusal };
        let record = open.first_record(entry);
        self.open = Some(open);
        self.append(&record)
    }

    pub(super) fn open_entry(&mut self) -> Option<&mut OpenEntry> {
        self.open.as_mut()
    }

    /// Logs how the last entry has ended, unless that is logged already.
    pub fn end(&mut self, failure: Option<&Error>) -> Result {
        match self.open.take() {
            Some(open) => self.append(&open.last_record(failure)),
            None => Ok(()),
        }
    }

    pub fn unwritten(&self) -> &[u8] {
        &self.unwritten
    }

    pub fn write_to(&mut self, writer: Box<dyn Write + Send>) -> Result {
        self.writer = Some(writer);
        self.flush()
    }

    fn append(&mut self, record: &Record) -> Result {
        let line = NewLine::after(self.last_hash, record)?;
        self.last_hash = line.hash;
        self.unwritten.extend(line.text.as_bytes());
        self.flush()
    }

    /// What the writer does not take stays here, so that no line is lost or written twice.
    fn flush(&mut self) -> Result {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let unwritable = |why: io::Error| Error::failed(format!("cannot write the audit log: {why}"));
        while !self.unwritten.is_empty() {
            match writer.write(&self.unwritten) {
                Ok(0) => return Err(unwritable(io::ErrorKind::WriteZero.into())),
                Ok(taken) => _ = self.unwritten.drain(..taken),
                Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
                Err(why) => return Err(unwritable(why)),
            }
        }
        writer.flush().map_err(unwritable)
    }
}
