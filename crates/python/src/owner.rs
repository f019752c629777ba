//! An owner whose rows are in Spark, at the driver: its upload in blocks, and its agent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use orq_catalog::Column;
use orq_engine::federation::{AgentSettings, Blocks, Client, Event, Home, Padding, UploadMode};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::failure::{Failure, Result};
use crate::frame::SparkFrame;

/// Serves one upload or one agent.
#[pyclass(frozen)]
pub struct Owner {
    client: Client,
    has_started: Arc<AtomicBool>,
}

/// What a mode's name stands for.
pub fn mode<T>(name: Option<&str>, [replace, append]: [T; 2]) -> Result<Option<T>> {
    match name {
        None => Ok(None),
        Some("replace") => Ok(Some(replace)),
        Some("append") => Ok(Some(append)),
        Some(other) => Err(Failure::invalid(format!("the mode is \"replace\", \"append\" or None, not {other:?}"))),
    }
}

const MODES: [UploadMode; 2] = [UploadMode::Replace, UploadMode::Append];

#[pymethods]
impl Owner {
    #[new]
    fn new(home: PathBuf) -> Result<Owner> {
        crate::log::start();
        let mut client = Client::new(Home::open(&home)?)?;
        let has_started = Arc::new(AtomicBool::new(false));
        let started = has_started.clone();
        client.on_event(move |event| match event {
            Event::StandingBy => started.store(true, SeqCst),
            Event::Note(text) => tracing::warn!("{text}"),
            _ => {}
        });
        Ok(Owner { client, has_started })
    }

    /// The arguments of a `Checker` of the table.
    fn definition(&self, table: &str) -> Result<(String, u32, usize)> {
        let federation = self.client.home().federation();
        Ok((federation.schema_sql().into(), federation.schema().text_bytes, federation.table(table)?))
    }

    /// The table's columns, and about how many bytes a party gets for a row.
    fn layout(&self, table: &str) -> Result<(Vec<String>, usize)> {
        let federation = self.client.home().federation();
        let columns = &federation.schema().tables[federation.table(table)?].columns;
        let bytes =
            |it: &Column| it.encoding.width() / 8 + 1 + usize::from(it.has_arithmetic_form()) * size_of::<i128>();
        Ok((columns.iter().map(|column| column.name.clone()).collect(), columns.iter().map(bytes).sum()))
    }

    /// Fails unless all parties are up, and agree.
    fn reach(&self, py: Python<'_>) -> Result {
        py.detach(|| self.client.status(false).failure).map_or(Ok(()), |error| Err(error.into()))
    }

    /// The count with dummies that stands for so many rows, if there are to be any.
    fn padded_rows(&self, rows: usize, pad: Option<usize>, no_pad: bool) -> Result<Option<usize>> {
        Ok(Padding::of(pad, no_pad)?.total(rows, self.client.home().federation().is_trial()))
    }

    /// Fails if an upload of so many real rows would only erase earlier ones.
    fn check_erasure(&self, py: Python<'_>, table: &str, rows: usize, mode: Option<&str>) -> Result {
        let table = self.client.home().federation().table(table)?;
        let mode = self::mode(mode, MODES)?.unwrap_or(UploadMode::First);
        Ok(py.detach(|| self.client.check_erasure(table, rows, mode))?)
    }

    /// `delegate` gets the ticket, and gives the id of one attempt at each block.
    fn upload(
        &self,
        py: Python<'_>,
        table: &str,
        blocks: (usize, bool, usize),
        mode: Option<&str>,
        delegate: Py<PyAny>,
    ) -> Result<usize> {
        let (rows, padded, count) = blocks;
        let blocks = Blocks { table: self.client.home().federation().table(table)?, rows, padded, count };
        let mode = self::mode(mode, MODES)?.unwrap_or(UploadMode::First);
        py.detach(|| {
            self.client.upload_blocks(blocks, mode, |ticket| {
                let ids: Vec<String> =
                    Python::attach(|py| delegate.call1(py, (PyBytes::new(py, ticket),))?.extract(py))?;
                ids.iter().map(|id| id.parse().map_err(Failure::failed)).collect()
            })
        })
    }

    /// Serves the tables until it is cancelled.
    #[expect(clippy::too_many_arguments, reason = "they are the arguments of the Python class")]
    fn serve(
        &self,
        py: Python<'_>,
        frames: BTreeMap<String, Bound<'_, PyAny>>,
        policy: Option<String>,
        mode: Option<&str>,
        pad: BTreeMap<String, usize>,
        no_pad: bool,
        pace: Option<f64>,
    ) -> Result {
        let mut settings = AgentSettings::default();
        if pace.is_some_and(|seconds| !(0.0..=3600.0).contains(&seconds)) {
            return Err(Failure::invalid("pace must be from 0 to 3600 seconds"));
        }
        settings.no_pad = no_pad;
        settings.pace = pace.map(Duration::from_secs_f64);
        settings.policy = policy;
        settings.uploads = self::mode(mode, MODES)?;
        for (table, frame) in frames {
            let place = self.client.home().federation().table(&table)?;
            if settings.frames.insert(place, Arc::new(SparkFrame::new(frame)?)).is_some() {
                return Err(Failure::invalid(format!(
                    "{table} is named twice, but an owner serves one part of a table"
                )));
            }
        }
        for (table, rows) in pad {
            let place = self.client.home().federation().table(&table)?;
            if !settings.frames.contains_key(&place) || settings.pad.insert(place, rows).is_some() {
                return Err(Failure::invalid(format!("pad must name {table} once, and only if this agent serves it")));
            }
        }
        Ok(py.detach(|| self.client.serve(&settings))?)
    }

    fn has_started(&self) -> bool {
        self.has_started.load(SeqCst)
    }

    fn cancel(&self) {
        self.client.stop.store(true, SeqCst);
    }
}
