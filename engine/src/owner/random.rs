//! The randomness that agents draw, and the streams that they expand from it.

use orq_error::{Error, Result};

pub(super) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::failed("the system gave no random bytes"))?;
    Ok(bytes)
}

/// Expands a key into a pseudo-random stream.
pub(super) fn stream_of(key: &[u8; 32], purpose: &str) -> blake3::OutputReader {
    blake3::Hasher::new_keyed(key).update(purpose.as_bytes()).finalize_xof()
}
