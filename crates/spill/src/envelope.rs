//! Seals the messages that the workers of one party send each other through their cluster.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use orq_error::{Error, Result};
use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce};

use crate::key::SealingKey;

/// One worker's use of a key that all workers of a run have.
pub struct Envelopes {
    key: LessSafeKey,
    /// A nonce is the sender and its count of messages, so no two workers use the same one.
    sender: u32,
    sent: AtomicU64,
}

impl Envelopes {
    pub fn new(key: &SealingKey, sender: u32) -> Envelopes {
        Envelopes { key: key.cipher(), sender, sent: 0.into() }
    }

    /// Seals a message, which then opens only with the same `context`.
    pub fn seal(&self, mut message: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        nonce[..8].copy_from_slice(&self.sent.fetch_add(1, SeqCst).to_le_bytes());
        nonce[8..].copy_from_slice(&self.sender.to_le_bytes());
        let sealing =
            self.key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut message);
        sealing.map_err(|_| Error::failed("a block is too large to seal"))?;
        message.extend(nonce);
        Ok(message)
    }

    pub fn open(&self, mut sealed: Vec<u8>, context: &[u8]) -> Result<Vec<u8>> {
        let changed = || Error::failed("a message between two workers was changed on its way");
        let (message, nonce) = sealed.split_last_chunk_mut().ok_or_else(changed)?;
        let opened = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), message);
        let length = opened.map_err(|_| changed())?.len();
        sealed.truncate(length);
        Ok(sealed)
    }

    /// Gives the bytes that tell a sealed message from all others. As a reply's context they tie it to its request.
    pub fn stamp(sealed: &[u8]) -> Vec<u8> {
        sealed[sealed.len().saturating_sub(NONCE_LEN)..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_whole_and_in_its_context() {
        let key = SealingKey::random();
        let [first, second] = [0, 1].map(|sender| Envelopes::new(&key, sender));
        let sealed = first.seal(vec![7; 32], b"to 1").unwrap();
        assert_eq!(second.open(sealed.clone(), b"to 1").unwrap(), [7; 32]);
        assert!(second.open(sealed.clone(), b"to 2").is_err());
        assert!(Envelopes::new(&SealingKey::random(), 1).open(sealed.clone(), b"to 1").is_err());
        for place in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[place] ^= 1;
            assert!(second.open(changed, b"to 1").is_err());
            assert!(second.open(sealed[..place].to_vec(), b"to 1").is_err());
        }
        for again in [&first, &second] {
            assert_ne!(again.seal(vec![7; 32], b"to 1").unwrap()[..32], sealed[..32]);
        }
    }
}
