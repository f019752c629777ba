//! Errors on their way to Python, as the exception of their exit status.

use std::fmt::Display;

use pyo3::prelude::*;

const FAILED: u8 = 1;
const INVALID: u8 = 2;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub enum Failure {
    Status(u8, String),
    Python(PyErr),
}

impl Failure {
    pub fn failed(why: impl Display) -> Failure {
        Failure::Status(FAILED, why.to_string())
    }

    pub fn invalid(why: impl Display) -> Failure {
        Failure::Status(INVALID, why.to_string())
    }
}

impl From<orq_engine::Error> for Failure {
    fn from(error: orq_engine::Error) -> Failure {
        Failure::Status(error.kind().exit_status(), error.to_string())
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
            Failure::Status(status, message) => Python::attach(|py| {
                let made = py.import("orq_sql._errors").and_then(|it| it.call_method1("of_status", (status, message)));
                made.map_or_else(|error| error, PyErr::from_value)
            }),
        }
    }
}
