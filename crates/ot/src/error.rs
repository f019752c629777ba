//! The errors of an oblivious transfer.

use orq_error::NetError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Net(#[from] NetError),
    /// The peer is at fault.
    #[error("the other party sent a malformed {0}")]
    Malformed(&'static str),
    /// The caller is at fault.
    #[error("{0}")]
    Misuse(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Misuse(otherwise)) }
}
