//! Errors on their way to Python, where each becomes the exception for its exit status.

use std::fmt::Display;

use orq_engine::ErrorKind;
use pyo3::prelude::*;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Native {
        kind: ErrorKind,
        message: String,
    },
    /// Python code that was called from here raised this exception.
    Python(PyErr),
}

impl Failure {
    pub fn failed(why: impl Display) -> Failure {
        Failure::Native { kind: ErrorKind::Failed, message: why.to_string() }
    }

    pub fn invalid(why: impl Display) -> Failure {
        Failure::Native { kind: ErrorKind::Invalid, message: why.to_string() }
    }
}

impl From<orq_engine::Error> for Failure {
    fn from(error: orq_engine::Error) -> Failure {
        Failure::Native { kind: error.kind(), message: error.to_string() }
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        match failure {
            Failure::Python(error) => error,
            Failure::Native { kind, message } => Python::attach(|py| match exception(py, kind, message) {
                Ok(exception) => PyErr::from_value(exception),
                Err(error) => error,
            }),
        }
    }
}

fn exception(py: Python<'_>, kind: ErrorKind, message: String) -> PyResult<Bound<'_, PyAny>> {
    py.import("orq_sql._errors")?.call_method1("of_status", (kind.exit_status(), message))
}
