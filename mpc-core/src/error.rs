//! The errors of this crate. No message holds a value or a share.

use orq_error::{ErrorKind, NetError};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Net(#[from] NetError),
    /// Bytes from a peer or a store are not what they should be.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// A disk has failed, or has no room.
    #[error(transparent)]
    Storage(#[from] orq_error::Error),
    /// The caller asked for something that cannot be done.
    #[error("{0}")]
    Misuse(&'static str),
    /// Two members disagree where honest ones cannot. That does not show which of them is at fault.
    #[error("a party was caught cheating: {0}")]
    Cheating(String),
    /// A peer broke the rules of a link, under a maliciously secure protocol.
    #[error("a party was caught cheating: {0}")]
    CheatingOnLink(NetError),
}

impl Error {
    /// The row numbers of an order are not each row's once.
    pub const NO_PERMUTATION: Error = Error::Malformed("order");

    /// Whether this member detected cheating, or another aborted the job because it did.
    pub fn is_cheating(&self) -> bool {
        orq_error::Error::from(self.clone()).kind() == ErrorKind::Cheating
    }

    /// Treats a message that breaks the link's rules as cheating, as a maliciously secure protocol must.
    pub(crate) fn into_cheating(self) -> Error {
        match self {
            Error::Net(fault @ NetError::Protocol { .. }) => Error::CheatingOnLink(fault),
            other => other,
        }
    }
}

impl From<orq_ot::Error> for Error {
    fn from(error: orq_ot::Error) -> Error {
        match error {
            orq_ot::Error::Net(error) => Error::Net(error),
            orq_ot::Error::Malformed(what) => Error::Malformed(what),
            orq_ot::Error::Misuse(what) => Error::Misuse(what),
        }
    }
}

impl From<Error> for orq_error::Error {
    fn from(error: Error) -> orq_error::Error {
        match error {
            Error::Net(fault) => fault.into(),
            Error::Storage(error) => error,
            Error::Cheating(evidence) => orq_error::Error::cheating(evidence),
            Error::CheatingOnLink(fault) => orq_error::Error::cheating_by(fault),
            Error::Malformed(_) | Error::Misuse(_) => orq_error::Error::failed(error),
        }
    }
}
