//! What any member may ask: the state of the federation, and to list or cancel its jobs.

use std::collections::BTreeMap;

use orq_error::{Error, Result, escape_controls};

use super::base::Client;
use super::call::{Call, Dialled, reply_of};
use crate::federation::id::JobId;
use crate::federation::wire::{Holdings, JobInfo, JobState, Reply, Request, UploadInfo};

#[derive(Debug)]
pub struct Status {
    pub parties: Vec<PartyStatus>,
    /// This is empty unless all parties agree on the uploads.
    pub uploads: Vec<UploadInfo>,
    pub warnings: Vec<String>,
    /// If the federation cannot serve, this says why.
    pub failure: Option<Error>,
}

#[derive(Debug)]
pub struct PartyStatus {
    pub name: String,
    pub is_reachable: bool,
    pub holdings: Option<Holdings>,
}

impl Client {
    /// Has the parties recover any interrupted change and compare their tables. With `verify` they test every checksum.
    pub fn status(&self, verify: bool) -> Status {
        let mut status = self.survey(verify);
        let mut write_faults = Vec::new();
        for PartyStatus { name, holdings, .. } in &status.parties {
            let fault = holdings.as_ref().and_then(|holdings| holdings.write_fault.as_ref());
            write_faults.extend(fault.map(|fault| Error::failed(fault).told_by(name).to_string()));
        }
        if status.failure.is_none() && !write_faults.is_empty() {
            let help = "free some space there. Meanwhile owners can still withdraw their rows and their consent";
            status.failure = Some(Error::failed(write_faults.join("\n  ")).with_help(help));
        }
        status
    }

    /// Does what [`Client::status`] does, but takes a party that cannot write for no failure.
    fn survey(&self, verify: bool) -> Status {
        let warnings = self.home.expiry_warnings();
        let dialled = Call::dial(self);
        let mut parties = Vec::new();
        for (party, channel) in dialled.iter().enumerate() {
            let name = self.home.federation.name(party).into();
            parties.push(PartyStatus { name, is_reachable: channel.is_ok(), holdings: None });
        }
        let mut status = Status { parties, uploads: Vec::new(), warnings, failure: None };
        status.failure = self.add_holdings(&mut status, dialled, verify).err();
        status
    }

    fn add_holdings(&self, status: &mut Status, dialled: Dialled, verify: bool) -> Result {
        let mut call = Call::over(self, dialled, Request::Status { verify })?;
        let all = call.gather(reply_of!(Reply::Holdings(holdings) => holdings))?;
        for (party, holdings) in status.parties.iter_mut().zip(&all) {
            party.holdings = Some(holdings.clone());
        }
        if all[0].fingerprint != self.home.federation.fingerprint() {
            let warning = "the parties' federation.toml has other members or certificates than this copy: `orq-sql sync` takes it";
            status.warnings.push(warning.into());
        }
        status.warnings.extend(all[0].misfits.iter().map(|misfits| escape_controls(misfits).into()));
        status.uploads = call.unanimous(all.into_iter().map(|holdings| holdings.uploads).collect(), "the tables")?;
        Ok(())
    }

    /// Returns this member's uploads, as all parties list them.
    pub fn own_uploads(&self) -> Result<Vec<UploadInfo>> {
        let Status { mut uploads, failure, .. } = self.survey(false);
        if let Some(failure) = failure {
            return Err(failure);
        }
        uploads.retain(|upload| upload.owner == self.home.name());
        Ok(uploads)
    }

    /// Returns this member's jobs, oldest first. A party sees everyone's.
    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        let lists = self.ask_reachable(Request::Jobs, reply_of!(Reply::Jobs(jobs) => jobs))?;
        let mut reports_by_job: BTreeMap<JobId, Vec<&JobInfo>> = BTreeMap::new();
        for report in lists.iter().flatten() {
            reports_by_job.entry(report.id).or_default().push(report);
        }
        let mut jobs = Vec::from_iter(reports_by_job.values().map(|reports| merge_reports(reports, lists.len())));
        jobs.sort_by_key(|job| job.started);
        Ok(jobs)
    }

    /// Stops a job, or deletes its result.
    pub fn cancel(&self, job: JobId) -> Result {
        let had_job = self.ask_reachable(Request::Cancel(job), reply_of!(Reply::Cancelled(had_job) => had_job))?;
        if !had_job.contains(&true) {
            return Err(Error::invalid(format!("{} has no job {job}", self.home.name())));
        }
        Ok(())
    }

    /// Sends a request that each party answers alone to those that can be reached.
    fn ask_reachable<T>(&self, request: Request, expected: impl Fn(Reply) -> Option<T>) -> Result<Vec<T>> {
        let mut dialled = Call::dial(self);
        if dialled.iter().any(Result::is_ok) {
            for error in dialled.iter().filter_map(|channel| channel.as_ref().err()) {
                self.note(error.to_string());
            }
            dialled.retain(Result::is_ok);
        }
        Call::over(self, dialled, request)?.gather(expected)
    }
}

/// Merges what the parties say of one job. It has failed if it has at any, and is done only if it is at all.
fn merge_reports(reports: &[&JobInfo], parties_asked: usize) -> JobInfo {
    let mut job = reports[0].clone();
    for report in reports {
        if job.state == JobState::Done || report.state == JobState::Failed {
            job.state = report.state;
        }
    }
    // A result needs every party's share.
    if job.state == JobState::Done && reports.len() < parties_asked {
        job.state = JobState::Failed;
    }
    job
}
