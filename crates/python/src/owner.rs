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
use crate::spark_frame::SparkFrame;
use crate::upload_mode;

/// An owner's client, which serves one upload or one agent.
#[pyclass(frozen)]
pub struct Owner {
    client: Client,
    has_started: Arc<AtomicBool>,
}

fn parse_mode(name: Option<&str>) -> Result<Option<UploadMode>> {
    upload_mode::parse(name, UploadMode::Replace, UploadMode::Append)
}

/// Estimates the bytes that a party gets for one value: its bits, and its arithmetic share if it has one.
fn share_bytes(column: &Column) -> usize {
    let arithmetic = if column.has_arithmetic_form() { size_of::<i128>() } else { 0 };
    column.encoding.width() / 8 + 1 + arithmetic
}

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

    /// Returns the arguments of a `Checker` of the table.
    fn definition(&self, table: &str) -> Result<(String, u32, usize, String)> {
        let federation = self.client.home().federation();
        Ok((
            federation.schema_sql().into(),
            federation.schema().text_bytes,
            federation.table(table)?,
            self.client.home().member().name.clone(),
        ))
    }

    /// Returns the names of the columns to take from a frame that has these, and about how many bytes a party gets for
    /// a row. The frame need not have the column that names the owner.
    fn layout(&self, table: &str, present: Vec<String>) -> Result<(Vec<String>, usize)> {
        let federation = self.client.home().federation();
        let table = &federation.schema().tables[federation.table(table)?];
        let mut names = Vec::new();
        let mut bytes = 0;
        for (place, column) in table.columns.iter().enumerate() {
            if !table.is_owner(place) {
                bytes += share_bytes(column);
            } else if present.iter().all(|name| name.to_lowercase() != column.name.to_lowercase()) {
                continue;
            }
            names.push(column.name.clone());
        }
        Ok((names, bytes))
    }

    /// Fails unless all parties are up, and agree.
    fn check_parties(&self, py: Python<'_>) -> Result {
        match py.detach(|| self.client.status(false).failure) {
            Some(error) => Err(error.into()),
            None => Ok(()),
        }
    }

    /// Returns the count that so many rows are padded to with dummies, or `None` if they are not padded.
    fn padded_rows(&self, rows: usize, pad: Option<usize>, no_pad: bool) -> Result<Option<usize>> {
        Ok(Padding::of(pad, no_pad)?.total(rows, self.client.home().federation().is_trial()))
    }

    /// Fails if an upload of so many real rows would only erase earlier ones.
    fn check_erasure(&self, py: Python<'_>, table: &str, rows: usize, mode: Option<&str>) -> Result {
        let table = self.client.home().federation().table(table)?;
        let mode = parse_mode(mode)?.unwrap_or(UploadMode::First);
        Ok(py.detach(|| self.client.check_erasure(table, rows, mode))?)
    }

    /// Uploads a table in blocks. `shape` has the rows with dummies, whether there are any, and the number of blocks.
    /// `delegate` gets the ticket, and returns the id of one attempt at each block.
    fn upload(
        &self,
        py: Python<'_>,
        table: &str,
        shape: (usize, bool, usize),
        mode: Option<&str>,
        delegate: Py<PyAny>,
    ) -> Result<usize> {
        let (rows, padded, count) = shape;
        let blocks = Blocks { table: self.client.home().federation().table(table)?, rows, padded, count };
        let mode = parse_mode(mode)?.unwrap_or(UploadMode::First);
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
        settings.uploads = parse_mode(mode)?;
        for (table, frame) in frames {
            let position = self.client.home().federation().table(&table)?;
            if settings.frames.insert(position, Arc::new(SparkFrame::new(frame)?)).is_some() {
                return Err(Failure::invalid(format!(
                    "{table} is named twice, but an owner serves one part of a table"
                )));
            }
        }
        for (table, rows) in pad {
            let position = self.client.home().federation().table(&table)?;
            if !settings.frames.contains_key(&position) || settings.pad.insert(position, rows).is_some() {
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
