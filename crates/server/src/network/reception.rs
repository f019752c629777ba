//! Authenticates a caller, checks that its roles and its quota allow the connection, and routes that by its purpose.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orq_engine::federation::config::Role;
use orq_engine::federation::link::{self, Channel, DeputyCertificate, IncomingCall, LEADER, answer, send_file};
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
use crate::state::connections::Switch;
use crate::state::limits::{CONNECTIONS_PER_MEMBER, CONNECTIONS_PER_TOKEN};
use crate::state::named_workers::NamedWorker;
use crate::state::process::{Process, lost_access, used_token};

/// A stranger can make calls fail at will, so only this many are logged in each [`LOG_WINDOW`].
const REFUSALS_LOGGED: u32 = 20;
const LOG_WINDOW: Duration = Duration::from_secs(10);

pub(super) struct Reception {
    /// A call is not served by this handle, but by one with the latest `federation.toml`.
    process: Process,
    /// The keys are the members' names.
    quotas: Mutex<BTreeMap<String, ConnectionQuotas>>,
    refusals: Mutex<RecentRefusals>,
}

struct ConnectionQuotas {
    /// This counts the calls that the member makes for itself.
    own: Arc<Semaphore>,
    /// This counts the calls that it makes as a party.
    as_party: Arc<Semaphore>,
    /// This counts the calls that are made with its token.
    by_token: Arc<Semaphore>,
}

impl Default for ConnectionQuotas {
    fn default() -> ConnectionQuotas {
        let quota = || Arc::new(Semaphore::new(CONNECTIONS_PER_MEMBER));
        ConnectionQuotas { own: quota(), as_party: quota(), by_token: Arc::new(Semaphore::new(CONNECTIONS_PER_TOKEN)) }
    }
}

struct RecentRefusals {
    count: u32,
    since: Instant,
}

/// Someone who has proved who it is.
struct Caller {
    /// This has the `federation.toml` in which the caller has the place `member`.
    process: Process,
    member: usize,
    /// A deputy calls in the name of its member, for this one upload.
    deputy_for: Option<Arc<BlockUpload>>,
    /// A worker calls in the name of its party, for one run.
    worker: Option<NamedWorker>,
    /// It has shown only the key of the member's token, with which it may join and do nothing else.
    is_invitee: bool,
}

/// Takes all calls that come to the party's or the dealer's port.
pub(crate) async fn listen(process: Process, port: TcpListener) {
    let reception = Reception::new(process);
    let authenticate = |socket, from: SocketAddr| reception.clone().authenticate(socket, from.to_string());
    listener::listen(&port, authenticate, |error| reception.log_refusal("", &error)).await;
}

impl Reception {
    pub(super) fn new(process: Process) -> Arc<Reception> {
        let refusals = Mutex::new(RecentRefusals { count: 0, since: Instant::now() });
        Arc::new(Reception { process, quotas: Mutex::default(), refusals })
    }

    /// Returns once the caller is known. Another task then serves it.
    pub(super) async fn authenticate(self: Arc<Self>, transport: impl Transport, from: String) {
        let process = self.process.latest();
        let federation = &process.home.federation;
        match timeout(federation.timeout, identify(&process, transport)).await {
            Ok(Ok((caller, purpose, connection))) => {
                tokio::spawn(async move {
                    if let Err(error) = self.serve(caller, purpose, connection).await {
                        self.log_refusal(&from, &error);
                    }
                });
            }
            Ok(Err(error)) => self.log_refusal(&from, &error),
            Err(_) => self.log_refusal(&from, &federation.timed_out("a caller has not said who it is")),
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

        let Caller { process, member, deputy_for, is_invitee, .. } = caller;
        let home = process.home.clone();
        let federation = &home.federation;
        let runtime = &self.process.runtime;
        let channel = |connection| Channel::new(&home, member, connection, runtime, Some(permit.clone()));
        match purpose {
            Purpose::Relay => relay::pass_on(&process, connection).await?,
            Purpose::Request => {
                let channel = channel(connection);
                spawn_thread(move || request::serve(&process, member, deputy_for.as_deref(), is_invitee, channel))?;
            }
            Purpose::File => {
                let sent = timeout(federation.timeout, send_file(&mut connection, &federation.text)).await;
                sent.map_err(|_| federation.timed_out("a caller has not read federation.toml"))??;
            }
            Purpose::Standby => {
                tracing::info!(party = federation.name(member), "passing callers on to a party");
                *lock(&process.standby) = Some(channel(connection));
            }
            Purpose::Agent => {
                lock(&process.agents).insert(federation.name(member).into(), channel(connection));
            }
            Purpose::Attend(ticket) => {
                let name = federation.name(member).into();
                process.agent_rendezvous.offer(name, process.agent_call(ticket), connection, federation.timeout).await;
            }
            Purpose::Job(job) | Purpose::Callback(job) => {
                // The dealer gets no request, and learns of a job from the leader's call.
                if process.party.is_none() && member == LEADER {
                    spawn_thread(move || dealer::serve(&process, job))?;
                }
                self.process.rendezvous.offer(member, job, connection, federation.timeout).await;
            }
        }
        Ok(())
    }

    /// Refuses a call that the roles do not allow, and counts any other against the member's quota.
    fn admit(&self, caller: &Caller, purpose: Purpose) -> Result<OwnedSemaphorePermit> {
        let me = caller.process.home.name();
        let member = &caller.process.home.federation.members[caller.member];
        let name = &member.name;
        // A reload during the handshake has not seen this connection.
        if !self.process.latest().home.federation.still_lists(member) {
            return Err(lost_access(name));
        }
        let is_deputy = caller.deputy_for.is_some();
        if purpose == Purpose::Agent && !is_deputy && self.process.running_agent(name).is_some() {
            return Err(Error::failed(format!("another agent of {name} is running")));
        }
        if !self.roles_allow(caller, purpose) {
            return Err(Error::refused(format!("the roles of {name} and {me} do not allow that call")));
        }
        if caller.is_invitee && purpose == Purpose::File && member.has_key() {
            return Err(used_token(name));
        }
        let mut all_quotas = lock(&self.quotas);
        let quotas = all_quotas.entry(name.clone()).or_default();
        let (quota, limit) = if caller.is_invitee {
            (&quotas.by_token, CONNECTIONS_PER_TOKEN)
        } else if purpose.is_between_servers() {
            (&quotas.as_party, CONNECTIONS_PER_MEMBER)
        } else {
            (&quotas.own, CONNECTIONS_PER_MEMBER)
        };
        quota
            .clone()
            .try_acquire_owned()
            .map_err(|_| Error::refused(format!("{name} has {limit} connections to {me}, which is the limit")))
    }

    fn roles_allow(&self, caller: &Caller, purpose: Purpose) -> bool {
        if let Some(worker) = &caller.worker {
            return worker.may_call(purpose);
        }
        if caller.deputy_for.is_some() && !matches!(purpose, Purpose::Request | Purpose::Relay) {
            return false;
        }
        if caller.is_invitee && !matches!(purpose, Purpose::Request | Purpose::Relay | Purpose::File) {
            return false;
        }
        let home = &caller.process.home;
        let member = &home.federation.members[caller.member];
        let is_relay = home.me == home.federation.relay();
        match purpose {
            Purpose::Agent => home.me == LEADER,
            Purpose::Request | Purpose::File | Purpose::Attend(_) => self.process.party.is_some(),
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

/// Shakes hands with a member, one of its deputies or a party's worker, and reads what it wants.
async fn identify(process: &Process, transport: impl Transport) -> Result<(Caller, Purpose, Connection)> {
    let federation = &process.home.federation;
    let mut uploads = process.block_uploads.all();
    let mut deputies = Vec::new();
    let owner_of = |upload: &BlockUpload| federation.member(upload.home.federation.name(upload.owner));
    uploads.retain(|upload| owner_of(upload).is_some());
    for upload in &uploads {
        deputies.extend(owner_of(upload).map(|member| DeputyCertificate { member, certificate: &upload.certificate }));
    }
    let workers = process.named_workers.all();
    deputies.extend(workers.iter().map(NamedWorker::as_deputy));

    let running = Vec::from_iter(process.jobs.all().iter().map(|job| job.home.clone()));
    let switch = Arc::new(Switch::default());
    let call = link::accept_call(&process.home, switch.over(transport), &deputies, &running).await?;
    let IncomingCall { member, deputy, is_invitee, purpose, connection } = call;
    process.connections.add(&federation.members[member], &switch);

    let mut caller = Caller { process: process.clone(), member, deputy_for: None, worker: None, is_invitee };
    if let Some(upload) = deputy.and_then(|place| uploads.get(place)) {
        caller.process = process.with_home(upload.home.clone());
        caller.member = upload.owner;
        caller.deputy_for = Some(upload.clone());
    } else if let Some(place) = deputy {
        caller.worker = Some(workers[place - uploads.len()].clone());
    }
    Ok((caller, purpose, connection))
}

fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result {
    match std::thread::Builder::new().spawn(work) {
        Ok(_) => Ok(()),
        Err(why) => Err(Error::failed(format!("cannot start a thread: {why}"))),
    }
}
