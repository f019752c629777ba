//! Starts and stops the process. Tokio accepts connections and moves bytes, and each request has its own threads.

use std::time::{Duration, Instant};

use orq_engine::federation::config::Role;
use orq_engine::federation::home::Home;
use orq_engine::federation::link::{self, POLL};
use orq_engine::federation::wire::RELEASE;
use orq_error::{Error, Result};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::allocator::release_memory;
use crate::cluster::Cluster;
use crate::listener;
use crate::network::{monitor, reception, standby};
use crate::rebuild;
use crate::reload_request::{Hangups, serve_reloads};
use crate::settings::Settings;
use crate::state::process::{PartyState, Process};

/// How long stopped jobs get to tell their callers.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// How long after a job its links have closed too.
const LINK_CLOSING_TIME: Duration = Duration::from_millis(500);
/// How often expired results are deleted.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// A party or the dealer, ready to serve.
pub struct Server {
    process: Process,
    hangups: Hangups,
    /// The party that only dials out has no listener.
    listener: Option<TcpListener>,
    monitor: Option<TcpListener>,
    runtime: Runtime,
}

impl Server {
    /// Opens the store and the port.
    pub fn start(home: Home, settings: &Settings) -> Result<Server> {
        let member = home.member();
        if !member.has(Role::Party) && !member.has(Role::Dealer) {
            let roles = member.role_names();
            return Err(Error::invalid(format!("{} is no party and no dealer: its roles are {roles}", member.name)));
        }
        let scheme = home.federation.scheme;
        if settings.workers.is_some() && !scheme.runs_on_workers() {
            let refusal = Error::refused(format!("{} does not run on workers: only rep3 and rep4 do", scheme.name()));
            return Err(refusal.with_help("serve as this member without workers"));
        }
        let runtime = link::runtime()?;
        // A SIGHUP that comes while the store is opened must not end the process.
        let hangups = runtime.block_on(Hangups::watch()).map_err(cannot_watch)?;
        if settings.rebuild && member.has(Role::Party) {
            rebuild::run(&home, settings, &runtime)?;
        }
        let party = if member.has(Role::Party) { Some(PartyState::open(&home, settings)?) } else { None };
        let listener = match (&member.address, &settings.listen) {
            (None, Some(_)) => {
                return Err(Error::invalid(format!("{} has no address, so it only dials out", member.name)));
            }
            (None, None) => None,
            (Some(address), listen) => Some(runtime.block_on(listener::bind(listen.as_ref().unwrap_or(address)))?),
        };
        let monitor = settings.metrics.as_ref().map(|address| runtime.block_on(monitor::bind(address))).transpose()?;
        let process = Process::new(home, runtime.handle().clone(), party);
        process.learn_joined_keys()?;
        Ok(Server { process, hangups, listener, monitor, runtime })
    }

    /// Does what [`Server::serve`] does, with the party's workers in this cluster. `was_signalled` is asked once this
    /// watches for signals, whether one has come before.
    pub fn serve_on(self, cluster: Box<dyn Cluster>, was_signalled: impl FnOnce() -> bool) -> Result {
        let workers = self.process.party.as_ref().and_then(|party| party.workers.as_ref());
        workers.ok_or_else(|| Error::invalid("only a party can have workers"))?.cluster.get_or_init(|| cluster);
        self.serve_unless(was_signalled)
    }

    /// Serves until SIGTERM or SIGINT. Running jobs then fail, and say that this member is stopping. On SIGHUP it reads
    /// `federation.toml` again.
    pub fn serve(self) -> Result {
        self.serve_unless(|| false)
    }

    fn serve_unless(self, was_signalled: impl FnOnce() -> bool) -> Result {
        let Server { process, hangups, listener, monitor, runtime } = self;
        let stop = runtime.block_on(async { stop_signal() });
        let stop = stop.map_err(cannot_watch)?;
        if was_signalled() {
            return Ok(());
        }
        log_start(&process, listener.as_ref());
        runtime.spawn(release_when_idle(process.clone()));
        runtime.spawn(serve_reloads(process.clone(), hangups));
        if let Some(port) = monitor {
            runtime.spawn(monitor::listen(process.clone(), port));
        }
        let accepting = match listener {
            Some(listener) => runtime.spawn(reception::listen(process.clone(), listener)),
            None => runtime.spawn(standby::stand_by(process.clone())),
        };
        runtime.block_on(async {
            tokio::pin!(stop);
            while tokio::time::timeout(EXPIRY_INTERVAL, &mut stop).await.is_err() {
                if let Some(party) = &process.party {
                    // Listing the results deletes those that have expired.
                    party.store.results.list();
                }
            }
        });

        accepting.abort();
        let name = process.home.name();
        process.jobs.close(&Error::failed(format!("{name} is stopping")));
        let deadline = Instant::now() + SHUTDOWN_GRACE;
        while !process.jobs.is_empty() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        runtime.shutdown_background();
        tracing::info!(member = name, "stopped");
        Ok(())
    }
}

fn cannot_watch(why: std::io::Error) -> Error {
    Error::failed(format!("cannot watch for signals: {why}"))
}

fn log_start(process: &Process, listener: Option<&TcpListener>) {
    let home = &process.home;
    let address = listener.and_then(|listener| listener.local_addr().ok());
    tracing::info!(
        member = home.name(),
        listening = address.map(|address| address.to_string()),
        protocol = %home.federation.scheme,
        fingerprint = home.federation.fingerprint(),
        memory_limit = process.party.as_ref().map(|party| party.memory_limit),
        workers = process.party.as_ref().and_then(|party| Some(party.workers.as_ref()?.settings.count)),
        release = RELEASE,
        "serving"
    );
    for warning in home.expiry_warnings() {
        tracing::warn!("{warning}");
    }
}

/// Gives freed memory back each time that the last job has ended.
async fn release_when_idle(process: Process) {
    loop {
        process.job_ended.notified().await;
        tokio::time::sleep(LINK_CLOSING_TIME).await;
        if process.jobs.is_empty() {
            release_memory();
        }
    }
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
