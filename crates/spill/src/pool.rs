//! Shares out memory among blocks, and seals those that get none.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use orq_error::{Error, Result};
use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce, Tag};

use crate::key::SealingKey;
use crate::medium::Medium;

/// A smaller block costs more to spill than it frees, so a quarter of the memory is kept for those.
const SMALL_BLOCK_BYTES: u64 = 4096;

/// The blocks of one job, or of one store.
pub struct Pool {
    memory_bytes: u64,
    reserved_bytes: AtomicU64,
    medium: Box<dyn Medium>,
    key: LessSafeKey,
    /// A block's number is its nonce, so no block can stand in for another.
    next_block: AtomicU64,
}

/// Memory that a pool has lent. It goes back when this is dropped.
pub struct Reservation {
    pool: Arc<Pool>,
    bytes: u64,
}

/// A sealed block, which is deleted when this is dropped.
pub struct Spilled {
    pool: Arc<Pool>,
    block: u64,
    tag: Tag,
}

impl Pool {
    /// Makes a pool with a fresh key, which lends up to `memory_bytes`.
    pub fn new(memory_bytes: u64, medium: Box<dyn Medium>) -> Arc<Pool> {
        let key = SealingKey::random().cipher();
        Arc::new(Pool { memory_bytes, reserved_bytes: 0.into(), medium, key, next_block: 0.into() })
    }

    /// Lends memory for a block, if enough is left.
    pub fn reserve(self: &Arc<Pool>, bytes: usize) -> Option<Reservation> {
        let bytes = bytes as u64;
        let limit = if bytes < SMALL_BLOCK_BYTES { self.memory_bytes } else { self.memory_bytes / 4 * 3 };
        let add = |reserved: u64| Some(reserved + bytes).filter(|&sum| sum <= limit);
        self.reserved_bytes.fetch_update(SeqCst, SeqCst, add).ok()?;
        Some(Reservation { pool: self.clone(), bytes })
    }

    /// Seals the bytes in their place, and hands them to the medium.
    pub fn spill(self: &Arc<Pool>, bytes: &mut [u8]) -> Result<Spilled> {
        let block = self.next_block.fetch_add(1, SeqCst);
        let tag = self.key.seal_in_place_separate_tag(nonce(block), Aad::empty(), bytes);
        let tag = tag.map_err(|_| Error::failed("a block is too large to seal"))?;
        // A block that was written in part is deleted too.
        let spilled = Spilled { pool: self.clone(), block, tag };
        self.medium.put(block, bytes)?;
        Ok(spilled)
    }
}

impl Spilled {
    /// Fills `bytes`, which has the length that was spilled.
    pub fn read(&self, bytes: &mut [u8]) -> Result {
        self.pool.medium.get(self.block, bytes)?;
        match self.pool.key.open_in_place_separate_tag(nonce(self.block), Aad::empty(), self.tag, bytes, 0..) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::failed("a block came back from the disk changed")),
        }
    }

    pub fn read_ahead(&self) {
        self.pool.medium.read_ahead(self.block);
    }
}

fn nonce(block: u64) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[..8].copy_from_slice(&block.to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.reserved_bytes.fetch_sub(self.bytes, SeqCst);
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        self.pool.medium.delete(self.block);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Mutex;

    use super::*;

    #[derive(Clone, Default)]
    struct Shelf(Arc<Mutex<BTreeMap<u64, Vec<u8>>>>);

    impl Medium for Shelf {
        fn put(&self, block: u64, bytes: &[u8]) -> Result {
            self.0.lock().unwrap().insert(block, bytes.to_vec());
            Ok(())
        }

        fn get(&self, block: u64, bytes: &mut [u8]) -> Result {
            bytes.copy_from_slice(&self.0.lock().unwrap()[&block]);
            Ok(())
        }

        fn delete(&self, block: u64) {
            self.0.lock().unwrap().remove(&block);
        }
    }

    #[test]
    fn equal_blocks_look_unrelated_and_go_with_their_handles() {
        let shelves = [Shelf::default(), Shelf::default()];
        let pools = shelves.clone().map(|shelf| Pool::new(0, Box::new(shelf)));
        let blocks = [0, 0, 1].map(|pool| pools[pool].spill(&mut [7; 32]).unwrap());
        let mut seen = vec![vec![7; 32]];
        for shelf in &shelves {
            seen.extend(shelf.0.lock().unwrap().values().cloned());
        }
        seen.sort();
        seen.dedup();
        assert_eq!(seen.len(), 4);
        for block in blocks {
            let mut bytes = [0; 32];
            block.read(&mut bytes).unwrap();
            assert_eq!(bytes, [7; 32]);
        }
        assert!(shelves.iter().all(|shelf| shelf.0.lock().unwrap().is_empty()));
    }

    #[test]
    fn a_changed_or_swapped_block_is_noticed() {
        let shelf = Shelf::default();
        let pool = Pool::new(0, Box::new(shelf.clone()));
        let blocks = [(); 2].map(|()| pool.spill(&mut [7; 32]).unwrap());
        let mut first = shelf.0.lock().unwrap()[&0].clone();
        shelf.put(1, &first).unwrap();
        first[31] ^= 1;
        shelf.put(0, &first).unwrap();
        for block in &blocks {
            assert_eq!(block.read(&mut [0; 32]).unwrap_err().message(), "a block came back from the disk changed");
        }
    }

    #[test]
    fn memory_is_lent_up_to_the_limit_with_room_for_small_blocks() {
        let pool = Pool::new(40_000, Box::new(Shelf::default()));
        let large = pool.reserve(30_000).unwrap();
        assert!(pool.reserve(5000).is_none());
        let small = Vec::from_iter(std::iter::from_fn(|| pool.reserve(1000)));
        assert_eq!(small.len(), 10);
        drop(large);
        assert!(pool.reserve(20_000).is_some());
    }
}
