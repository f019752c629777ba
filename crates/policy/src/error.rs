//! The error of reading a policy.

/// A mistake in a policy file. The message is for its author.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(pub String);
