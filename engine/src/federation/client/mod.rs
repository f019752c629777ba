//! An owner's or an analyst's side. Every request goes to all parties, and none of them is trusted to speak for another.

mod agent;
mod audit;
mod blocks;
mod call;
mod consent;
mod query;
mod review;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use orq_planner::{Budget, Options};
use tokio::runtime::Runtime;

pub use self::agent::AgentSettings;
pub use self::blocks::{Blocks, Deputy};
use self::call::Call;
pub use self::review::Review;
pub use self::upload::Padding;
use super::home::Home;
use super::id::JobId;
use super::link;
use super::wire::{Holdings, JobInfo, JobState, UploadInfo};
use super::wire::{Reply, Request};
use orq_error::{Error, Result};

pub struct Client {
    home: Arc<Home>,
    runtime: Runtime,
    /// What the analyst chooses of plans. A `SET` changes it.
    pub options: Options,
    listener: Box<dyn Fn(Event) + Send + Sync>,
    /// While this is set, requests stop and none begins.
    pub stop: Arc<AtomicBool>,
}

/// Something to show while a request is under way.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Note(String),
    /// The parties have listed an agent's tables, and taken its line.
    StandingBy,
    /// How far the parties are.
    Progress(JobState),
    /// This many of an upload's bytes have left, of that many.
    Sent {
        done: u64,
        total: u64,
    },
}

#[derive(Debug)]
pub struct Status {
    pub parties: Vec<PartyStatus>,
    /// Empty unless all parties agree on them.
    pub uploads: Vec<UploadInfo>,
    pub warnings: Vec<String>,
    /// Why the federation cannot serve, if it cannot.
    pub failure: Option<Error>,
}

#[derive(Debug)]
pub struct PartyStatus {
    pub name: String,
    pub is_reachable: bool,
    pub holdings: Option<Holdings>,
}

impl Client {
    pub fn new(home: Home) -> Result<Client> {
        let home = Arc::new(home);
        let runtime = link::runtime()?;
        let listener = Box::new(|_| {});
        Ok(Client { home, runtime, options: Options::default(), listener, stop: Arc::default() })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn on_event(&mut self, listener: impl Fn(Event) + Send + Sync + 'static) {
        self.listener = Box::new(listener);
    }

    fn check_cancelled(&self) -> Result {
        if self.stop.load(SeqCst) { Err(Error::failed("cancelled")) } else { Ok(()) }
    }

    /// The bounds on this member's own planning.
    fn budget(&self) -> Budget {
        Budget::new(crate::exec::default_memory_limit(), self.stop.clone())
    }

    /// Has the parties settle any interrupted change and compare their tables. With `verify` they test every checksum.
    pub fn status(&self, verify: bool) -> Status {
        let federation = &self.home.federation;
        let mut warnings = self.home.expiry_warnings();
        let channels = Call::dial(self);
        let party = |(party, channel): (usize, &Result<_>)| PartyStatus {
            name: federation.name(party).into(),
            is_reachable: channel.is_ok(),
            holdings: None,
        };
        let mut parties: Vec<PartyStatus> = channels.iter().enumerate().map(party).collect();
        let outcome = Call::over(self, channels, Request::Status { verify }).and_then(|mut call| {
            let all = call.gather(|reply| if let Reply::Holdings(it) = reply { Some(it) } else { None })?;
            for (party, holdings) in parties.iter_mut().zip(&all) {
                party.holdings = Some(holdings.clone());
            }
            if all[0].fingerprint != federation.fingerprint() {
                warnings.push("the parties' federation.toml has other members or certificates than this copy".into());
            }
            call.unanimous(all.into_iter().map(|holdings| holdings.uploads).collect(), "the tables")
        });
        Status { parties, warnings, failure: outcome.as_ref().err().cloned(), uploads: outcome.unwrap_or_default() }
    }

    /// This member's jobs, oldest first. A party sees everyone's.
    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        let lists =
            self.ask_reachable(Request::Jobs, |reply| if let Reply::Jobs(it) = reply { Some(it) } else { None })?;
        let mut jobs: BTreeMap<JobId, (JobInfo, usize)> = BTreeMap::new();
        for job in lists.iter().flatten() {
            let (known, holders) = jobs.entry(job.id).or_insert((job.clone(), 0));
            *holders += 1;
            if known.state == JobState::Done || job.state == JobState::Failed {
                known.state = job.state;
            }
        }
        // A result needs every party's share.
        let lost = jobs.values_mut().filter(|(job, holders)| job.state == JobState::Done && *holders < lists.len());
        for (job, _) in lost {
            job.state = JobState::Failed;
        }
        let mut jobs: Vec<JobInfo> = jobs.into_values().map(|(job, _)| job).collect();
        jobs.sort_by_key(|job| job.started);
        Ok(jobs)
    }

    /// Stops a job, or deletes its result.
    pub fn cancel(&self, job: JobId) -> Result {
        let had = self
            .ask_reachable(Request::Cancel(job), |it| if let Reply::Cancelled(had) = it { Some(had) } else { None })?;
        had.contains(&true)
            .then_some(())
            .ok_or_else(|| Error::invalid(format!("{} has no job {job}", self.home.name())))
    }

    /// For requests that each party answers alone.
    fn ask_reachable<T>(&self, request: Request, expected: impl Fn(Reply) -> Option<T>) -> Result<Vec<T>> {
        let mut channels = Call::dial(self);
        if channels.iter().any(Result::is_ok) {
            let missing = channels.extract_if(.., |channel| channel.is_err()).filter_map(Result::err);
            for error in missing {
                (self.listener)(Event::Note(error.to_string()));
            }
        }
        Call::over(self, channels, request)?.gather(expected)
    }
}
