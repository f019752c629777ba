//! A party on Ray: its driver, and the worker inside each actor. Python only carries invitations and sealed bytes.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use clap::Parser;
use orq_engine::federation::Home;
use orq_engine::federation::facts::MAX_WORKERS;
use orq_error::{Error, ErrorKind, lock};
use orq_server::{Cluster, Courier, PartyArgs, Server, Worker, WorkerSettings, allocator, log};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::failure::{Failure, Result};

/// Serve as a party whose work is spread over the workers of its own Ray cluster
#[derive(Parser)]
#[command(name = "python -m orq_sql.ray", bin_name = "python -m orq_sql.ray")]
#[command(mut_arg("memory_limit", |arg| arg.help("The limit of the driver, and of each worker [default: half of this machine's memory, shared out if the workers are on it]")))]
#[command(mut_arg("temp_dir", |arg| arg.help("The folder for what does not fit, on every node [default: the home, and at a worker its system's]")))]
struct RayArgs {
    #[command(flatten)]
    party: PartyArgs,
    /// How many workers share the work
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_WORKERS as i64))]
    workers: u16,
    /// Join this Ray cluster [default: start one on this machine]
    #[arg(long, value_name = "RAY")]
    address: Option<String>,
    /// The CPUs that each worker reserves in a cluster that is joined
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    worker_cpus: u16,
    /// The ports on which workers listen, such as 7100-7131 [default: any that is free]
    #[arg(long, value_name = "FIRST-LAST", value_parser = ports)]
    worker_ports: Option<RangeInclusive<u16>>,
}

#[pyclass(frozen)]
pub struct RayParty {
    #[pyo3(get)]
    workers: u16,
    #[pyo3(get)]
    address: Option<String>,
    #[pyo3(get)]
    worker_cpus: u16,
    /// This is gone once it has served.
    server: Mutex<Option<Server>>,
}

#[pyclass(frozen)]
pub struct RayWorker(Worker);

/// A Python function that asks Ray's actors, and gives their answers.
struct Actors(Py<PyAny>);

fn ports(text: &str) -> std::result::Result<RangeInclusive<u16>, String> {
    let ends = text.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    ends.filter(|ports| *ports.start() > 0 && !ports.is_empty())
        .ok_or_else(|| "expected a range such as 7100-7131".into())
}

#[pymethods]
impl RayParty {
    #[new]
    fn new(arguments: Vec<String>) -> Result<RayParty> {
        let RayArgs { party, workers, address, worker_cpus, worker_ports } =
            RayArgs::parse_from(std::iter::once(String::new()).chain(arguments));
        allocator::set_purge_delay(true);
        log::start(party.server.log);
        let mut settings = party.settings()?;
        let are_local = address.is_none();
        if are_local && party.memory_limit.is_none() {
            settings.memory_limit /= u64::from(workers);
        }
        // The workers have other working folders.
        settings.temp_dir = settings.temp_dir.map(std::path::absolute).transpose().map_err(Failure::invalid)?;
        let home = Home::open(&std::path::absolute(&party.server.home).map_err(Failure::invalid)?)?;
        settings.workers = Some(WorkerSettings { count: workers.into(), ports: worker_ports, are_local });
        Ok(RayParty { workers, address, worker_cpus, server: Mutex::new(Some(Server::start(home, &settings)?)) })
    }

    /// Serves until SIGTERM or SIGINT.
    fn serve(&self, py: Python<'_>, invite: Py<PyAny>) -> Result {
        let server = lock(&self.server).take().ok_or_else(|| Failure::invalid("this party has served already"))?;
        let was_signalled = || Python::attach(|py| py.check_signals().is_err());
        Ok(py.detach(|| server.serve_on(Box::new(Actors(invite)), was_signalled))?)
    }
}

#[pymethods]
impl RayWorker {
    #[new]
    fn new() -> Result<RayWorker> {
        allocator::set_purge_delay(true);
        Ok(RayWorker(Worker::new()?))
    }

    fn begin(
        &self,
        py: Python<'_>,
        run: &str,
        invitation: &[u8],
        host: &str,
        public_host: &str,
        call: Py<PyAny>,
    ) -> Result<Vec<u8>> {
        Ok(py.detach(|| self.0.begin(run, invitation, host, public_host, Box::new(Actors(call))))?)
    }

    fn answer(&self, py: Python<'_>, run: &str, request: &[u8]) -> Result<Vec<u8>> {
        Ok(py.detach(|| self.0.answer(run, request.to_vec()))?)
    }

    fn check(&self, run: &str) -> Result {
        Ok(self.0.check(run)?)
    }
}

impl Actors {
    fn ask(
        &self,
        call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> orq_error::Result<Vec<Vec<u8>>> {
        let answers = Python::try_attach(|py| {
            let answers = call(self.0.bind(py)).and_then(|answers| answers.extract::<Vec<PyBackedBytes>>());
            answers.map_err(|exception| error_of(py, &exception))
        });
        let answers = answers.ok_or_else(|| Error::failed("Python is exiting"))??;
        Ok(answers.iter().map(|answer| answer.to_vec()).collect())
    }
}

fn error_of(py: Python<'_>, exception: &PyErr) -> Error {
    let exception = exception.value(py);
    let status = exception.getattr("status").and_then(|status| status.extract::<u8>());
    let is_refusal = status.is_ok_and(|status| status == ErrorKind::Refused.exit_status());
    if is_refusal { Error::refused(exception) } else { Error::failed(exception) }
}

impl Cluster for Actors {
    fn invite(&self, run: &str, invitations: Vec<Vec<u8>>) -> orq_error::Result<Vec<Vec<u8>>> {
        self.ask(|invite| invite.call1((run, invitations)))
    }
}

impl Courier for Actors {
    fn call(&self, requests: Vec<(usize, Vec<u8>)>) -> orq_error::Result<Vec<Vec<u8>>> {
        self.ask(|call| call.call1((requests,)))
    }
}
