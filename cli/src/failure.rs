//! Why a command stopped, and the exit status that tells scripts so.

use std::fmt::Display;
use std::io;
use std::path::Path;

use orq_engine::ErrorKind;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The kind decides the exit status.
    Error { kind: ErrorKind, message: String },
    /// The reader of standard output, such as `head`, has seen enough. That is no error, so the status is 0.
    OutputClosed,
}

impl Failure {
    fn new(kind: ErrorKind, message: impl Display) -> Failure {
        Failure::Error { kind, message: message.to_string() }
    }

    /// The run broke down, through no fault of what the user gave it.
    pub fn failed(message: impl Display) -> Failure {
        Failure::new(ErrorKind::Failed, message)
    }

    /// The usage, SQL, schema or data is wrong.
    pub fn invalid(message: impl Display) -> Failure {
        Failure::new(ErrorKind::Invalid, message)
    }

    /// A policy or a stated limit says no.
    pub fn refused(message: impl Display) -> Failure {
        Failure::new(ErrorKind::Refused, message)
    }

    /// Puts the name of the file at fault before the message.
    pub fn in_file(self, path: &Path) -> Failure {
        match self {
            Failure::Error { kind, message } => Failure::new(kind, format!("{}: {message}", path.display())),
            Failure::OutputClosed => self,
        }
    }

    pub fn of_standard_output(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::OutputClosed,
            _ => Failure::failed(format!("cannot write to standard output: {error}")),
        }
    }
}

impl From<orq_ingest::IngestError> for Failure {
    fn from(error: orq_ingest::IngestError) -> Failure {
        Failure::invalid(error)
    }
}

impl From<orq_export::ExportError> for Failure {
    fn from(error: orq_export::ExportError) -> Failure {
        Failure::invalid(error)
    }
}

impl From<orq_engine::Error> for Failure {
    fn from(error: orq_engine::Error) -> Failure {
        Failure::new(error.kind(), error)
    }
}
