//! How much of a process one member may take up.

/// How many requests a member may have under way, detached ones included.
pub(crate) const JOBS_PER_MEMBER: usize = 64;

/// How many connections a member may have open. A party may have as many again for the jobs of others.
pub(crate) const CONNECTIONS_PER_MEMBER: usize = 160;

/// Whoever holds a token, also a used one, takes none of its member's connections, and this many of its own.
pub(crate) const CONNECTIONS_PER_TOKEN: usize = 16;

/// Every handshake compares the certificates of all deputies and workers that may call.
pub(crate) const MAX_CERTIFICATE_BYTES: usize = 2048;
