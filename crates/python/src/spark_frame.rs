//! A Spark DataFrame as an agent's source, through the Python side's `Frame`.

use orq_connectors::{Frame, OnRow};
use orq_engine::{Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

#[derive(Debug)]
pub struct SparkFrame {
    frame: Py<PyAny>,
    view: String,
    /// Each column has its name and its type in Spark.
    columns: Vec<(String, String)>,
}

/// Some rows, column by column. A value is the bytes of its text.
type Batch = Vec<Vec<Option<PyBackedBytes>>>;

impl SparkFrame {
    pub fn new(frame: Bound<'_, PyAny>) -> PyResult<SparkFrame> {
        let view = frame.getattr("view")?.extract()?;
        let columns = frame.getattr("columns")?.extract()?;
        Ok(SparkFrame { frame: frame.unbind(), view, columns })
    }
}

/// Runs `work` in the interpreter, unless that is shutting down.
fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let outcome = Python::try_attach(|py| work(py).map_err(|error| error.to_string()));
    outcome.unwrap_or_else(|| Err("Python is exiting".into())).map_err(|why| Error::new(ErrorKind::Failed, why))
}

fn next_batch(batches: &Bound<'_, PyAny>) -> PyResult<Option<Batch>> {
    match batches.try_iter()?.next() {
        Some(batch) => Ok(Some(batch?.extract()?)),
        None => Ok(None),
    }
}

impl Frame for SparkFrame {
    fn view(&self) -> &str {
        &self.view
    }

    fn columns(&self) -> Vec<(String, String)> {
        self.columns.clone()
    }

    fn query(&self, sql: &str, parameters: &[&str], on_row: OnRow<'_>) -> Result<()> {
        let batches = in_python(|py| self.frame.call_method1(py, "query", (sql, parameters)))?;
        while let Some(batch) = in_python(|py| next_batch(batches.bind(py)))? {
            for row in 0..batch.iter().map(Vec::len).min().unwrap_or(0) {
                on_row(&Vec::from_iter(batch.iter().map(|column| column[row].as_deref())))?;
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let fault: Option<String> = in_python(|py| self.frame.call_method0(py, "fault")?.extract(py))?;
        match fault {
            Some(fault) => Err(Error::new(ErrorKind::Invalid, fault)),
            None => Ok(()),
        }
    }
}
