//! Passes an agent's log to Python's `logging`.

use std::io::{self, Write};

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

/// A writer that logs each write as one entry, by a method of the logger `orq_sql`.
#[derive(Clone, Copy)]
struct Logger {
    method: &'static str,
}

/// Starts passing entries on. The subscriber is this library's own, whatever other extensions the process has.
pub fn start() {
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // Only the first call can succeed.
    _ = format.with_writer(Logger { method: "info" }).try_init();
}

impl Logger {
    fn log(self, py: Python<'_>, entry: &str) -> PyResult<()> {
        let logger = py.import("logging")?.call_method1("getLogger", ("orq_sql",))?;
        logger.call_method1(self.method, (entry,))?;
        Ok(())
    }
}

impl MakeWriter<'_> for Logger {
    type Writer = Logger;

    fn make_writer(&self) -> Logger {
        *self
    }

    fn make_writer_for(&self, entry: &Metadata<'_>) -> Logger {
        if *entry.level() <= Level::WARN { Logger { method: "warning" } } else { *self }
    }
}

impl Write for Logger {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        // An entry is dropped if Python is exiting, or its logger fails.
        _ = Python::try_attach(|py| self.log(py, String::from_utf8_lossy(entry).trim_end()));
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
