//! The native side of `Engine` and `Client`: an engine in this process, or a member of a federation.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use orq_engine::federation::{Approval, Ruling};
use orq_engine::{Canceller, Client, Engine, Error, ErrorKind, Event, Options, Rows, UploadMode, UploadOptions};
use orq_error::lock;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::consent::{PlainBudget, PlainProposal};
use crate::failure::{Failure, Result};
use crate::upload_mode;
use crate::values::{self, Parameter, PlainAnswer};

#[pyclass(frozen)]
pub struct Session {
    inner: Mutex<Inner>,
    canceller: Canceller,
    /// The notes that no answer has taken yet.
    notes: Arc<Mutex<Vec<String>>>,
}

enum Inner {
    Engine(Box<Engine>),
    Client(Box<Client>),
}

/// An owner's rows.
#[derive(FromPyObject)]
enum Data {
    Parquet(PyBackedBytes),
    File(PathBuf),
}

impl Data {
    fn rows(&self) -> Rows<'_> {
        match self {
            Data::Parquet(bytes) => Rows::Parquet(bytes.to_vec()),
            Data::File(path) => Rows::File(path),
        }
    }
}

/// The rows of one owner that the parties hold. Python gets it as a dictionary.
#[derive(IntoPyObject)]
struct Upload {
    table: String,
    owner: String,
    rows: usize,
    live: bool,
}

impl Inner {
    fn session(&mut self) -> &mut dyn orq_engine::Session {
        match self {
            Inner::Engine(engine) => &mut **engine,
            Inner::Client(client) => &mut **client,
        }
    }

    fn engine(&mut self) -> orq_engine::Result<&mut Engine> {
        let Inner::Engine(engine) = self else { return Err(Error::new(ErrorKind::Invalid, "this needs an Engine")) };
        Ok(engine)
    }

    fn client(&mut self) -> orq_engine::Result<&mut Client> {
        let Inner::Client(client) = self else { return Err(Error::new(ErrorKind::Invalid, "this needs a Client")) };
        Ok(client)
    }
}

fn options(network: &str, sort: &str) -> Result<Options> {
    let mut options = Options::default();
    options.network = network.parse().map_err(Failure::invalid)?;
    options.sort = sort.parse().map_err(Failure::invalid)?;
    Ok(options)
}

impl Session {
    /// `listener` gets each note as a text, and progress as a fraction.
    fn new(mut inner: Inner, listener: Py<PyAny>) -> Session {
        let notes = Arc::<Mutex<Vec<String>>>::default();
        let heard = Arc::clone(&notes);
        inner.session().set_listener(Box::new(move |event| {
            if let Event::Note(text) = &event {
                lock(&heard).push(text.clone());
            }
            Python::try_attach(|py| match event {
                Event::Note(text) => listener.call1(py, (text,)).ok(),
                Event::Progress { done, total, .. } if total > 0.0 => listener.call1(py, (done / total,)).ok(),
                Event::Sent { done, total, .. } if total > 0 => listener.call1(py, (done as f64 / total as f64,)).ok(),
                _ => None,
            });
        }));
        Session { canceller: inner.session().canceller(), inner: Mutex::new(inner), notes }
    }

    /// Runs `work` on the session, with the interpreter released.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Inner) -> orq_engine::Result<T> + Send,
    ) -> Result<T> {
        Ok(py.detach(|| {
            let mut inner = lock(&self.inner);
            lock(&self.notes).clear();
            work(&mut inner)
        })?)
    }
}

#[pymethods]
impl Session {
    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are the arguments of the Python class")]
    fn engine(
        schema: &str,
        folder: Option<PathBuf>,
        protocol: &str,
        network: &str,
        sort: &str,
        policy: Option<String>,
        federated: bool,
        listener: Py<PyAny>,
    ) -> Result<Session> {
        let mut options = options(network, sort)?;
        options.protocol = protocol.parse().map_err(Failure::invalid)?;
        options.policy = policy;
        options.federated = federated;
        let mut engine = Engine::new(schema, options)?;
        if let Some(folder) = folder {
            engine.use_folder(folder);
        }
        Ok(Session::new(Inner::Engine(Box::new(engine)), listener))
    }

    #[staticmethod]
    fn client(home: PathBuf, network: &str, sort: &str, listener: Py<PyAny>) -> Result<Session> {
        let client = Client::open(home, options(network, sort)?)?;
        Ok(Session::new(Inner::Client(Box::new(client)), listener))
    }

    fn cancel(&self) {
        self.canceller.cancel();
    }

    /// Runs the statements, and returns the answer to the last query.
    fn run<'py>(&self, py: Python<'py>, sql: &str, parameters: Vec<Parameter>) -> Result<Option<PlainAnswer<'py>>> {
        let sql = values::fill(sql, parameters)?;
        let mut last = None;
        self.with(py, |inner| {
            inner.session().stream(&sql, &[], &mut |answer| {
                last = Some((answer, std::mem::take(&mut *lock(&self.notes))));
                Ok(())
            })
        })?;
        Ok(last.map(|(answer, notes)| values::encode(py, &answer, notes)).transpose()?)
    }

    /// Returns the plan of the last query, as text and as JSON.
    fn explain(&self, py: Python<'_>, sql: &str, parameters: Vec<Parameter>) -> Result<(String, String)> {
        let sql = values::fill(sql, parameters)?;
        let last = self.with(py, |inner| inner.session().explain(&sql))?.pop();
        last.map(|plan| (plan.text(), plan.json())).ok_or_else(|| Failure::invalid("there is no query to explain"))
    }

    fn add(&self, py: Python<'_>, table: &str, owner: &str, data: Data) -> Result {
        self.with(py, |inner| inner.engine()?.add(table, owner, data.rows()))
    }

    fn assume_rows(&self, py: Python<'_>, table: &str, rows: usize) -> Result {
        self.with(py, |inner| inner.engine()?.assume_rows(table, rows))
    }

    fn upload(
        &self,
        py: Python<'_>,
        table: &str,
        data: Data,
        mode: Option<&str>,
        pad: Option<usize>,
        no_pad: bool,
    ) -> Result<usize> {
        let mut options = UploadOptions::default();
        options.mode = match mode {
            Some("replace_partitions") => UploadMode::ReplacePartitions,
            _ => upload_mode::parse(mode, UploadMode::Replace, UploadMode::Append)?.unwrap_or_default(),
        };
        options.pad = pad;
        options.no_pad = no_pad;
        self.with(py, |inner| inner.client()?.upload(table, data.rows(), options))
    }

    fn withdraw(&self, py: Python<'_>, table: &str, condition: Option<&str>) -> Result<usize> {
        self.with(py, |inner| match condition {
            Some(condition) => inner.client()?.withdraw_where(table, condition),
            None => inner.client()?.withdraw(table),
        })
    }

    fn propose(
        &self,
        py: Python<'_>,
        sql: &str,
        parameters: BTreeMap<String, String>,
        analysts: Vec<String>,
    ) -> Result<String> {
        let analysts = analysts.into_iter().collect();
        Ok(self.with(py, |inner| inner.client()?.inner().propose(sql, parameters, analysts))?.to_string())
    }

    /// Returns the answer to each of the proposal's queries.
    fn run_proposal<'py>(
        &self,
        py: Python<'py>,
        id: &str,
        arguments: BTreeMap<String, String>,
    ) -> Result<Vec<PlainAnswer<'py>>> {
        let id = id.parse().map_err(Failure::invalid)?;
        let mut answers = Vec::new();
        self.with(py, |inner| {
            let client = inner.client()?.inner();
            client.run_proposal(&client.proposal(id)?, &arguments, false, &mut |answer| {
                answers.push((answer, std::mem::take(&mut *lock(&self.notes))));
                Ok(())
            })
        })?;
        let mut encoded = Vec::new();
        for (answer, notes) in answers {
            encoded.push(values::encode(py, &answer, notes)?);
        }
        Ok(encoded)
    }

    fn proposals(&self, py: Python<'_>) -> Result<Vec<PlainProposal>> {
        let (proposals, now) = self.with(py, |inner| inner.client()?.inner().proposals())?;
        Ok(proposals.into_iter().map(|proposal| PlainProposal::new(proposal, now)).collect())
    }

    /// `until` is in seconds since 1970.
    fn approve(
        &self,
        py: Python<'_>,
        id: &str,
        runs: u32,
        per: Option<&str>,
        until: u64,
        waives_thresholds: bool,
    ) -> Result {
        let id = id.parse().map_err(Failure::invalid)?;
        let per = per.map(str::parse).transpose().map_err(Failure::invalid)?;
        let ruling = Ruling::Approved(Approval { runs, per, until, waives_thresholds });
        self.with(py, |inner| inner.client()?.inner().rule(id, ruling))?;
        Ok(())
    }

    fn revoke(&self, py: Python<'_>, id: &str) -> Result {
        let id = id.parse().map_err(Failure::invalid)?;
        self.with(py, |inner| inner.client()?.inner().rule(id, Ruling::Revoked))?;
        Ok(())
    }

    fn budgets(&self, py: Python<'_>) -> Result<Vec<PlainBudget>> {
        let accounts = self.with(py, |inner| inner.client()?.inner().accounts())?;
        Ok(accounts.into_iter().map(PlainBudget::from).collect())
    }

    /// Returns the warnings and the uploads. It fails unless all parties agree.
    fn status(&self, py: Python<'_>) -> Result<(Vec<String>, Vec<Upload>)> {
        let status = self.with(py, |inner| Ok(inner.client()?.status()))?;
        if let Some(error) = status.failure {
            return Err(error.into());
        }
        let mut uploads = Vec::new();
        for upload in status.uploads {
            uploads.push(Upload { table: upload.table, owner: upload.owner, rows: upload.rows, live: upload.is_live });
        }
        Ok((status.warnings, uploads))
    }
}
