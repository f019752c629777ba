//! Authenticates a caller, checks that its roles and its quota allow the connection, and routes that by its purpose.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orq_engine::federation::config::Role;
use orq_engine::federation::link::{self, Channel, DeputyCertificate, IncomingCall, LEADER, answer};
use orq_engine::federation::wire::Purpose;
use orq_error::{Error, Result, lock};
use orq_net::{Connection, Transport};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{relay, request};
use crate::coordination::dealer;
use crate::listener;
use crate::state::block_upload::BlockUpload;
use crate::state::limits::CONNECTIONS_PER_MEMBER;
use crate::state::named_workers::NamedWorker;
use crate::state::process::Process;

/// A stranger can make calls fail at will, so only this many are logged in each [`LOG_WINDOW`].
const REFUSALS_LOGGED: u32 = 20;
const LOG_WINDOW: Duration = Duration::from_secs(10);

pub(super) struct Reception {
    process: Arc<Process>,
    /// Each member has its quotas at its place among the members.
    quotas: Vec<ConnectionQuotas>,
    refusals: Mutex<RecentRefusals>,
}

struct ConnectionQuotas {
    /// This counts the calls that the member makes for itself.
    own: Arc<Semaphore>,
    /// This counts the calls that it makes as a party.
    as_party: Arc<Semaphore>,
}

struct RecentRefusals {
    count: u32,
    since: Instant,
}

/// Someone who has proved who it is.
struct Caller {
    member: usize,
    /// A deputy calls in the name of its member, for this one upload.
    deputy_for: Option<Arc<BlockUpload>>,
    /// A worker calls in the name of its party, for one run.
    worker: Option<NamedWorker>,
}

/// Takes all calls that come to the party's or the dealer's port.
pub(crate) async fn listen(process: Arc<Process>, port: TcpListener) {
    let reception = Reception::new(process);
    let authenticate = |socket, from: SocketAddr| reception.clone().authenticate(socket, from.to_string());
    listener::listen(&port, authenticate, |error| reception.log_refusal("", &error)).await;
}

impl Reception {
    pub(super) fn new(process: Arc<Process>) -> Arc<Reception> {
        let quota = || Arc::new(Semaphore::new(CONNECTIONS_PER_MEMBER));
        let members = &process.home.federation.members;
        let quotas = members.iter().map(|_| ConnectionQuotas { own: quota(), as_party: quota() }).collect();
        let refusals = Mutex::new(RecentRefusals { count: 0, since: Instant::now() });
        Arc::new(Reception { process, quotas, refusals })
    }

    /// Returns once the caller is known. Another task then serves it.
    pub(super) async fn authenticate(self: Arc<Self>, transport: impl Transport, from: String) {
        let home = &self.process.home;
        let uploads = self.process.block_uploads.all();
        let workers = self.process.named_workers.all();
        let mut deputies = Vec::from_iter(
            uploads.iter().map(|upload| DeputyCertificate { member: upload.owner, certificate: &upload.certificate }),
        );
        deputies.extend(workers.iter().map(NamedWorker::as_deputy));
        match timeout(home.federation.timeout, link::accept_call(home, transport, &deputies)).await {
            Ok(Ok(IncomingCall { member, deputy, purpose, connection })) => {
                let deputy_for = deputy.and_then(|deputy| uploads.get(deputy)).cloned();
                let worker = deputy.and_then(|deputy| deputy.checked_sub(uploads.len()));
                let caller = Caller { member, deputy_for, worker: worker.map(|worker| workers[worker].clone()) };
                tokio::spawn(async move {
                    if let Err(error) = self.serve(caller, purpose, connection).await {
                        self.log_refusal(&from, &error);
                    }
                });
            }
            Ok(Err(error)) => self.log_refusal(&from, &error),
            Err(_) => self.log_refusal(&from, &home.federation.timed_out("a caller has not said who it is")),
        }
    }

    async fn serve(&self, caller: Caller, purpose: Purpose, mut connection: Connection) -> Result {
        let permit = match self.admit(&caller, purpose) {
            Ok(permit) => Arc::new(permit),
            Err(refusal) => {
                answer(&mut connection, Err(refusal.clone())).await?;
                return Err(refusal);
            }
        };
        // The relay answers only once it has reached the party that the caller wants.
        if purpose != Purpose::Relay {
            answer(&mut connection, Ok(())).await?;
        }

        let process = self.process.clone();
        let federation = &self.process.home.federation;
        let Caller { member, deputy_for, .. } = caller;
        match purpose {
            Purpose::Relay => relay::pass_on(&process, connection).await?,
            Purpose::Request => {
                let channel = self.channel(member, connection, permit);
                spawn_thread(move || request::serve(&process, member, deputy_for.as_deref(), channel))?;
            }
            Purpose::Standby => {
                tracing::info!(party = federation.name(member), "passing callers on to a party");
                *lock(&process.standby) = Some(self.channel(member, connection, permit));
            }
            Purpose::Agent => {
                let channel = self.channel(member, connection, permit);
                lock(&process.agents).insert(federation.name(member).into(), channel);
            }
            Purpose::Job(job) | Purpose::Callback(job) | Purpose::Attend(job) => {
                // The dealer gets no request, and learns of a job from the leader's call.
                if process.party.is_none() && member == LEADER {
                    spawn_thread(move || dealer::serve(&process, job))?;
                }
                self.process.rendezvous.offer(member, job, connection, federation.timeout).await;
            }
        }
        Ok(())
    }

    fn channel(&self, member: usize, connection: Connection, permit: Arc<OwnedSemaphorePermit>) -> Channel {
        Channel::new(&self.process.home, member, connection, &self.process.runtime, Some(permit))
    }

    /// Refuses a call that the roles do not allow, and counts any other against the member's quota.
    fn admit(&self, caller: &Caller, purpose: Purpose) -> Result<OwnedSemaphorePermit> {
        let me = self.process.home.name();
        let name = self.process.home.federation.name(caller.member);
        let is_deputy = caller.deputy_for.is_some();
        if purpose == Purpose::Agent && !is_deputy && self.process.running_agent(name).is_some() {
            return Err(Error::failed(format!("another agent of {name} is running")));
        }
        if !self.roles_allow(caller, purpose) {
            return Err(Error::refused(format!("the roles of {name} and {me} do not allow that call")));
        }
        let quotas = &self.quotas[caller.member];
        let quota = if purpose.is_between_servers() { &quotas.as_party } else { &quotas.own };
        quota.clone().try_acquire_owned().map_err(|_| {
            Error::refused(format!("{name} has {CONNECTIONS_PER_MEMBER} connections to {me}, which is the limit"))
        })
    }

    fn roles_allow(&self, caller: &Caller, purpose: Purpose) -> bool {
        if let Some(worker) = &caller.worker {
            return worker.may_call(purpose);
        }
        if caller.deputy_for.is_some() && !matches!(purpose, Purpose::Request | Purpose::Relay) {
            return false;
        }
        let home = &self.process.home;
        let member = &home.federation.members[caller.member];
        let is_relay = home.me == home.federation.relay();
        match purpose {
            Purpose::Agent => home.me == LEADER,
            Purpose::Request | Purpose::Attend(_) => self.process.party.is_some(),
            Purpose::Relay => is_relay,
            Purpose::Job(_) => member.has(Role::Party),
            Purpose::Standby | Purpose::Callback(_) => is_relay && member.has(Role::Party) && member.address.is_none(),
        }
    }

    pub(super) fn log_refusal(&self, from: &str, error: &Error) {
        let mut refusals = lock(&self.refusals);
        if refusals.since.elapsed() > LOG_WINDOW {
            *refusals = RecentRefusals { count: 0, since: Instant::now() };
        }
        refusals.count = refusals.count.saturating_add(1);
        if refusals.count <= REFUSALS_LOGGED {
            let muting = (refusals.count == REFUSALS_LOGGED).then_some(true);
            tracing::warn!(from, %error, muting, "call refused");
        }
    }
}

fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result {
    match std::thread::Builder::new().spawn(work) {
        Ok(_) => Ok(()),
        Err(why) => Err(Error::failed(format!("cannot start a thread: {why}"))),
    }
}
