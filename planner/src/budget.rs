//! What planning one query may take.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use orq_catalog::{ErrorCode, SqlError};

/// The bounds on planning one query. They are counts, so that all members refuse the same queries.
#[derive(Clone, Debug)]
pub struct Budget {
    memory_limit: u64,
    cancelled: Arc<AtomicBool>,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(u64::MAX, Arc::default())
    }
}

impl Budget {
    /// Planning may hold `memory_limit` bytes, and stops once `cancelled` is set.
    pub fn new(memory_limit: u64, cancelled: Arc<AtomicBool>) -> Budget {
        Budget { memory_limit, cancelled }
    }

    pub fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    pub(crate) fn check(&self) -> Result<(), SqlError> {
        if self.cancelled.load(Relaxed) {
            return Err(SqlError::new("cancelled").code(ErrorCode::Cancelled));
        }
        Ok(())
    }
}
