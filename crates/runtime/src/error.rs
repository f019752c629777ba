//! Why something was not done.

use std::fmt;

use orq_catalog::{DataError, SqlError};
use orq_ingest::IngestError;
use orq_net::NetError;

/// A value, or why there is none.
pub type Result<T> = std::result::Result<T, Error>;

/// A message for the user, with the kind of fault that it tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What a caller may tell errors apart by. Their messages may change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The run failed: a member is unreachable, unknown or damaged.
    Failed,
    /// Bad usage, SQL, schema or data.
    Invalid,
    /// Refused by a policy or a stated limit.
    Refused,
    /// A party was caught cheating. Do not retry.
    Cheating,
    /// The caller stopped it.
    Cancelled,
}

impl ErrorKind {
    /// The status with which the command line exits.
    pub fn exit_status(self) -> u8 {
        match self {
            ErrorKind::Failed | ErrorKind::Cancelled => 1,
            ErrorKind::Invalid => 2,
            ErrorKind::Refused => 3,
            ErrorKind::Cheating => 4,
        }
    }
}

impl Error {
    /// An error of the caller's own, such as a callback returns.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    /// The error with the place in `source` that it points to.
    #[doc(hidden)]
    pub fn in_sql(error: &SqlError, source: &str) -> Error {
        Error::new(if error.limit { ErrorKind::Refused } else { ErrorKind::Invalid }, error.render(source))
    }

    /// The kind of fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<orq_mpc::Error> for Error {
    fn from(error: orq_mpc::Error) -> Error {
        Error::new(if error.is_cheating() { ErrorKind::Cheating } else { ErrorKind::Failed }, error.to_string())
    }
}

#[doc(hidden)]
impl From<NetError> for Error {
    fn from(error: NetError) -> Error {
        orq_mpc::Error::from(error).into()
    }
}

#[doc(hidden)]
impl From<IngestError> for Error {
    fn from(error: IngestError) -> Error {
        Error::new(ErrorKind::Invalid, error.to_string())
    }
}

#[doc(hidden)]
impl From<DataError> for Error {
    fn from(error: DataError) -> Error {
        Error::new(ErrorKind::Invalid, error.0)
    }
}
