//! A driver's hold on its workers during one run.

use std::sync::Arc;
use std::thread;

use orq_engine::exec::Watcher;
use orq_engine::federation::id::JobId;
use orq_engine::federation::link::dial_worker;
use orq_engine::federation::wire::{RELEASE, decode, encode};
use orq_error::{Error, Result};
use orq_planner::Program;

use super::layout::{Endpoint, host_of, worker_name};
use super::messages::{Acceptance, Briefing, Hosts, Invitation, Line, News, SiteEnding};
use crate::state::job::Job;
use crate::state::process::{PartyWorkers, Process};
use crate::store::Unreadable;

pub(crate) struct Driver {
    lines: Arc<Vec<Line>>,
    pub endpoints: Vec<Endpoint>,
}

impl Driver {
    /// Invites the workers and connects to them. They stop when the job fails, or this is dropped.
    pub(crate) fn invite(process: &Process, workers: &PartyWorkers, job: &Job) -> Result<Driver> {
        let home = &process.home;
        let call = JobId::random();
        // The workers of a party that only dials out need no more than loopback.
        let address = home.member().address.as_deref().unwrap_or("127.0.0.1");
        let hosts = workers.settings.are_local.then(|| Hosts {
            listening: host_of(workers.listen.as_deref().unwrap_or(address)).into(),
            public: host_of(address).into(),
        });
        let invitation = encode(&Invitation {
            release: RELEASE.into(),
            federation: home.federation.text.clone(),
            party: home.me,
            call,
            ports: workers.settings.ports.clone(),
            hosts,
        });
        let cluster = workers.cluster.get().ok_or_else(|| Error::failed("the workers have no cluster"))?;
        let answers = cluster.invite(&call.to_string(), vec![invitation; workers.settings.count])?;

        let mut lines = Vec::new();
        let mut endpoints = Vec::new();
        for (worker, answer) in answers.iter().enumerate() {
            let name = worker_name(home.name(), worker);
            let malformed = || Error::failed(format!("the answer of {name} is malformed"));
            let Acceptance { address, endpoint } = decode(answer).ok_or_else(malformed)?;
            let certificate = endpoint.certificate()?;
            let connection =
                process.runtime.block_on(dial_worker(home, home.me, &name, &address, &certificate, call))?;
            lines.push(Line::new(connection, name, home.federation.timeout, &process.runtime));
            endpoints.push(endpoint);
        }
        let lines = Arc::new(lines);
        let aborted = Arc::downgrade(&lines);
        let party = home.name().to_owned();
        job.on_failure(move |error| {
            for line in aborted.upgrade().iter().flat_map(|lines| lines.iter()) {
                line.abort(&error.clone().told_by(&party));
            }
        });
        Ok(Driver { lines, endpoints })
    }

    /// Has the workers follow the program, and gives the ending of each. The watcher must fail the job.
    pub(crate) fn drive(
        &self,
        program: &Program,
        briefing: &Briefing,
        watcher: &dyn Watcher,
        unreadable: &Unreadable<'_>,
    ) -> Result<Vec<SiteEnding>> {
        let program = encode(program);
        for (worker, line) in self.lines.iter().enumerate() {
            let files = briefing.files.for_writer(worker, self.lines.len());
            line.send(&Briefing { site: worker, files, ..briefing.clone() })?;
            line.send_bytes(program.clone())?;
        }
        drop(program);
        // No worker begins before all can answer it.
        self.for_each_worker(|line| match line.receive() {
            Ok(News::Ready) => {}
            Ok(News::Ended(SiteEnding { report: Err(error), .. })) => watcher.failed(&error.told_by(&line.peer)),
            Ok(_) => watcher.failed(&Error::failed(format!("{} has begun too soon", line.peer))),
            Err(error) => watcher.failed(&error),
        })?;
        for line in self.lines.iter() {
            line.send(&())?;
        }
        self.for_each_worker(|line| {
            let mut ending = loop {
                match line.receive() {
                    Ok(News::Progress { done, total }) => watcher.progress(done, total),
                    Ok(News::Unreadable(name)) => unreadable(name),
                    Ok(News::Ready) => {}
                    Ok(News::Ended(ending)) => {
                        break SiteEnding {
                            report: ending.report.map_err(|error| error.told_by(&line.peer)),
                            ..ending
                        };
                    }
                    Err(error) => break SiteEnding::failed(error),
                }
            };
            ending.report = ending.report.inspect_err(|error| watcher.failed(error));
            ending
        })
    }

    /// Listens to all workers at once, so that the first to fail is heard at once.
    fn for_each_worker<T: Send>(&self, listen: impl Fn(&Line) -> T + Sync) -> Result<Vec<T>> {
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for line in self.lines.iter() {
                let started = thread::Builder::new().spawn_scoped(scope, || listen(line));
                threads
                    .push(started.map_err(|why| self.abort(Error::failed(format!("cannot start a thread: {why}"))))?);
            }
            let internal = |_| Error::failed("a party met an internal fault");
            threads.into_iter().map(|thread| thread.join().map_err(internal)).collect()
        })
    }

    fn abort(&self, error: Error) -> Error {
        for line in self.lines.iter() {
            line.abort(&error);
        }
        error
    }
}
