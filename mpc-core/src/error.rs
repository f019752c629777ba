//! What can go wrong. No message holds a value or a share.

use orq_error::NetError;

pub type Result<T> = std::result::Result<T, Error>;

/// Begins the text of [`Error::Cheating`], and so travels in the reason of the abort that follows.
const CHEATING: &str = "a party was caught cheating";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Net(#[from] NetError),
    /// Bytes from a peer or a store are not what they should be.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// The caller asked for something that cannot be done.
    #[error("{0}")]
    Misuse(&'static str),
    /// Two members disagree where correct ones cannot. That does not show which of them is at fault.
    #[error("{CHEATING}: {0}")]
    Cheating(String),
}

impl Error {
    /// Whether this member caught a cheat, or another gave the job up for one.
    pub fn is_cheating(&self) -> bool {
        match self {
            Error::Cheating(_) => true,
            Error::Net(NetError::Aborted { reason, .. }) => reason.contains(CHEATING),
            _ => false,
        }
    }

    /// Under a protocol that catches cheats, a message that breaks the link's rules is one.
    pub(crate) fn blamed(self) -> Error {
        match self {
            Error::Net(fault @ NetError::Protocol { .. }) => Error::Cheating(fault.to_string()),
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
        let kind = if error.is_cheating() { orq_error::ErrorKind::Cheating } else { orq_error::ErrorKind::Failed };
        orq_error::Error::new(kind, error.to_string())
    }
}
