//! The key under which blocks leave a process.

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

#[derive(Clone, Serialize, Deserialize)]
pub struct SealingKey(Zeroizing<[u8; 32]>);

impl SealingKey {
    pub fn random() -> SealingKey {
        let mut key = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *key).expect("the operating system supplies randomness");
        SealingKey(key)
    }

    pub(crate) fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &*self.0).expect("the key has the cipher's length"))
    }
}
