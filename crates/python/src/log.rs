//! Passes an agent's log to Python's `logging`.

use std::io::{self, Write};

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

/// Each write is one entry.
#[derive(Clone, Copy)]
struct Logger {
    method: &'static str,
}

/// The subscriber is this library's own, whatever other extensions the process has.
pub fn start() {
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // Only the first call can succeed.
    _ = format.with_writer(Logger { method: "info" }).try_init();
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
        Python::try_attach(|py| {
            let logger = py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("orq_sql",)));
            _ = logger
                .and_then(|logger| logger.call_method1(self.method, (String::from_utf8_lossy(entry).trim_end(),)));
        });
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
