//! A worker of a party. It keeps nothing from one run to the next.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use orq_engine::exec::Watcher;
use orq_engine::federation::home::Home;
use orq_engine::federation::link::{self, IncomingCall, POLL, accept_call, answer, failure_of};
use orq_engine::federation::wire::{Purpose, RELEASE, decode, encode};
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::{Courier, Crew};
use orq_net::Identity;
use orq_planner::Program;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio::time::timeout;

use super::layout::{Endpoint, worker_name};
use super::links::{SiteLinks, named_workers};
use super::messages::{Acceptance, Briefing, Hosts, Invitation, Line, News, SiteEnding};
use crate::allocator::release_memory;
use crate::listener::listen;
use crate::state::job::root_cause;
use crate::state::named_workers::NamedWorker;
use crate::state::rendezvous::Rendezvous;

/// The driver calls once all workers have answered their invitations, for which they have ten seconds.
const CALL_PATIENCE: Duration = Duration::from_secs(30);

pub struct Worker {
    runtime: Runtime,
    /// The runs go by the names that the cluster knows them by.
    crews: Arc<Mutex<HashMap<String, Weak<Crew>>>>,
}

/// One run at one worker.
struct Run {
    name: String,
    home: Arc<Home>,
    invitation: Invitation,
    runtime: Handle,
    crews: Arc<Mutex<HashMap<String, Weak<Crew>>>>,
}

/// Tells the driver how the run goes, and remembers why it failed.
struct Reporter<'a> {
    /// The worker with the first lane speaks for all.
    driver: Option<&'a Line>,
    failure: OnceLock<Error>,
}

impl Worker {
    pub fn new() -> Result<Worker> {
        // A pool that the first run started would carry that run's name for ever. One that is there already will do.
        _ = rayon::ThreadPoolBuilder::new().thread_name(|_| "orq-pool".into()).build_global();
        Ok(Worker { runtime: link::runtime()?, crews: Arc::default() })
    }

    /// Starts a run on a thread of its own, and gives the answer to its invitation. The worker listens on `host`, and
    /// the other parties reach that as `public_host`.
    pub fn begin(
        &self,
        run: &str,
        invitation: &[u8],
        host: &str,
        public_host: &str,
        courier: Box<dyn Courier>,
    ) -> Result<Vec<u8>> {
        let invitation = decode(invitation).filter(|invitation: &Invitation| invitation.release == RELEASE);
        let invitation = invitation
            .ok_or_else(|| Error::failed(format!("it runs orq-sql {RELEASE}, and its driver another release")))?;
        let identity = Identity::generate("worker")?;
        let certificate = identity.certificate().to_pem();
        let home = Arc::new(Home::of_delegate(&invitation.federation, invitation.party, identity)?);
        let hosts = invitation.hosts.clone().unwrap_or(Hosts { listening: host.into(), public: public_host.into() });
        let listener = self.runtime.block_on(bind(&hosts.listening, &invitation))?;
        let address = listener.local_addr().map_err(Error::failed)?;
        let public = if hosts.public.contains(':') { format!("[{}]", hosts.public) } else { hosts.public };
        let endpoint = Endpoint { address: format!("{public}:{}", address.port()), certificate };

        let runtime = self.runtime.handle().clone();
        let run = Run { name: run.into(), home, invitation, runtime, crews: self.crews.clone() };
        let started = thread::Builder::new().name("orq-run".into()).spawn(move || run.serve(listener, courier));
        started.map_err(|why| Error::failed(format!("cannot start a thread: {why}")))?;
        Ok(encode(&Acceptance { address: address.to_string(), endpoint }))
    }

    /// Serves a sealed request of another worker of the same run.
    pub fn answer(&self, run: &str, request: Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.crew(run)?.answer(request)?)
    }

    /// Fails once a run has failed, so that its courier need not wait for a worker that stands still.
    pub fn check(&self, run: &str) -> Result {
        Ok(self.crew(run)?.check()?)
    }

    fn crew(&self, run: &str) -> Result<Arc<Crew>> {
        let crew = lock(&self.crews).get(run).and_then(Weak::upgrade);
        crew.ok_or_else(|| Error::failed("it has left the run, or has been restarted"))
    }
}

async fn bind(host: &str, invitation: &Invitation) -> Result<TcpListener> {
    let mut failure = Error::failed("it has no port to listen on");
    for port in invitation.ports.clone().unwrap_or(0..=0) {
        match TcpListener::bind((host, port)).await {
            Ok(listener) => return Ok(listener),
            Err(why) => failure = Error::failed(format!("it cannot listen on {host}, up to port {port}: {why}")),
        }
    }
    Err(failure)
}

impl Run {
    fn serve(self, listener: TcpListener, courier: Box<dyn Courier>) {
        if let Some(driver) = self.runtime.block_on(self.await_driver(&listener)) {
            let mut links = None;
            let ending = self.follow(&driver, listener, courier, &mut links).unwrap_or_else(SiteEnding::failed);
            let has_failed = ending.report.is_err();
            _ = driver.send(&News::Ended(ending));
            // Until the driver has heard why, the other workers must not find this one gone.
            if has_failed {
                _ = driver.receive::<()>();
            }
        }
        lock(&self.crews).remove(&self.name);
        release_memory();
    }

    async fn await_driver(&self, listener: &TcpListener) -> Option<Line> {
        let home = &self.home;
        let rendezvous = Arc::default();
        let connection = tokio::select! {
            never = self.admit(listener, Arc::default(), &rendezvous) => match never {},
            call = timeout(CALL_PATIENCE, rendezvous.take(home.me, self.invitation.call)) => call.ok()?,
        };
        Some(Line::new(connection, home.name().into(), home.federation.timeout, &self.runtime))
    }

    /// The links are left in `links`, so that they outlive the news of a failure.
    fn follow(
        &self,
        driver: &Line,
        listener: TcpListener,
        courier: Box<dyn Courier>,
        links: &mut Option<SiteLinks>,
    ) -> Result<SiteEnding> {
        let briefing: Briefing = driver.receive()?;
        let program: Program = driver.receive()?;
        let party = self.invitation.party;
        let worker = briefing.site;
        let layout = &briefing.layout;
        let crew = Arc::new(Crew::new(worker, layout.workers[party].len(), &briefing.crew_key, courier));
        lock(&self.crews).insert(self.name.clone(), Arc::downgrade(&crew));

        let named = Arc::new(named_workers(layout, party)?);
        let rendezvous = Arc::default();
        let links = links.insert(self.runtime.block_on(async {
            tokio::select! {
                never = self.admit(&listener, named, &rendezvous) => match never {},
                links = SiteLinks::connect(&self.home, layout, worker, &rendezvous, Some(crew)) => links,
                error = failure_of(|| driver.check()) => Err(error),
            }
        })?);
        drop(listener);
        driver.send(&News::Ready)?;
        driver.receive::<()>().inspect_err(|error| links.abort(error))?;

        let reporter = Reporter { driver: (worker == 0).then_some(driver), failure: OnceLock::new() };
        let has_ended = OnceLock::new();
        let mut ending = thread::scope(|scope| {
            let watching = thread::Builder::new().spawn_scoped(scope, || {
                while has_ended.get().is_none() {
                    if let Err(error) = driver.check() {
                        reporter.failed(&error);
                        return links.abort(&error);
                    }
                    thread::park_timeout(POLL);
                }
            });
            let watching = watching.map_err(|why| Error::failed(format!("cannot start a thread: {why}")))?;
            let ending = links.follow(&program, &briefing, &reporter, &|name| _ = driver.send(&News::Unreadable(name)));
            _ = has_ended.set(());
            watching.thread().unpark();
            Ok::<_, Error>(ending)
        })?;
        if let Some(first) = reporter.failure.into_inner() {
            let name = worker_name(self.home.name(), worker);
            ending.report =
                Err(ending.report.err().map_or(first.clone(), |later| root_cause(first, later)).told_by(&name));
        }
        Ok(ending)
    }

    /// Takes the calls of the parties, and of their workers that have been named, to the rendezvous.
    async fn admit(
        &self,
        listener: &TcpListener,
        named: Arc<Vec<NamedWorker>>,
        rendezvous: &Arc<Rendezvous>,
    ) -> Infallible {
        listen(listener, |socket, _| greet(self.home.clone(), socket, named.clone(), rendezvous.clone()), drop).await
    }
}

async fn greet(home: Arc<Home>, socket: TcpStream, named: Arc<Vec<NamedWorker>>, rendezvous: Arc<Rendezvous>) {
    let patience = home.federation.timeout;
    let workers = Vec::from_iter(named.iter().map(NamedWorker::as_deputy));
    let Ok(Ok(call)) = timeout(patience, accept_call(&home, socket, &workers, &[])).await else { return };
    let IncomingCall { member, deputy, purpose, mut connection, .. } = call;
    let is_allowed =
        member < home.federation.scheme.parties() && deputy.is_none_or(|place| named[place].may_call(purpose));
    if let Purpose::Job(id) = purpose
        && is_allowed
        && answer(&mut connection, Ok(())).await.is_ok()
    {
        rendezvous.offer(member, id, connection, patience).await;
    }
}

impl Watcher for Reporter<'_> {
    fn progress(&self, done: f64, total: f64) {
        if let Some(driver) = self.driver {
            _ = driver.send(&News::Progress { done, total });
        }
    }

    fn failed(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }
}
