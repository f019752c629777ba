//! What can go wrong between members.

/// Why a call on the network failed. Members are named by their number in the mesh.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetError {
    /// The peer closed its mesh, or the connection broke.
    #[error("lost the link to member {peer}: {reason}")]
    Lost { peer: usize, reason: String },
    /// Not even a heartbeat came for as long as the link may be silent.
    #[error("member {peer} has sent nothing for {seconds} s")]
    Silent { peer: usize, seconds: u64 },
    /// A member, perhaps this one, gave the job up.
    #[error("member {by} aborted job {job}: {reason}")]
    Aborted { job: u64, by: usize, reason: String },
    /// The peer sent what no correct member sends.
    #[error("member {peer} broke the protocol: {fault}")]
    Protocol { peer: usize, fault: String },
    /// The caller used a job after finishing it.
    #[error("job {job} has finished, and its number cannot be used again")]
    Finished { job: u64 },
    /// The caller named itself, or a member that it is not linked to.
    #[error("there is no link to member {peer}")]
    NoLink { peer: usize },
    /// The caller's message is longer than a frame header can say.
    #[error("a message of {length} bytes is too long to send")]
    TooLong { length: usize },
    /// A key, a socket or a handshake failed before there was a link.
    #[error("cannot set up a link: {0}")]
    Setup(String),
    /// A key or a certificate cannot be used.
    #[error("{0}")]
    Key(&'static str),
}

impl NetError {
    pub fn setup(cause: impl ToString) -> NetError {
        NetError::Setup(cause.to_string())
    }
}
