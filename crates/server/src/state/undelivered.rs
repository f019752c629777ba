//! Bounds the shares of results that wait in memory until their analyst reads them. Their plans have given their own
//! memory back by then.

use std::sync::{Mutex, Weak};

use orq_error::{Error, Result, lock};
use orq_planner::spelled_bytes;

/// An analyst's earlier results may take the memory limit divided by this.
const LIMIT_DIVISOR: u64 = 8;

pub(crate) struct UndeliveredShares {
    limit: u64,
    shares: Mutex<Vec<UndeliveredShare>>,
}

struct UndeliveredShare {
    analyst: String,
    bytes: u64,
    /// The share is gone once its connection is.
    connection: Weak<dyn Send + Sync>,
}

impl UndeliveredShares {
    pub(crate) fn new(memory_limit: u64) -> UndeliveredShares {
        UndeliveredShares { limit: memory_limit / LIMIT_DIVISOR, shares: Mutex::default() }
    }

    /// Counts a share that is about to be sent, unless the analyst has left too much unread.
    pub(crate) fn add(&self, analyst: &str, bytes: u64, connection: Weak<dyn Send + Sync>) -> Result {
        let mut shares = lock(&self.shares);
        shares.retain(|share| share.connection.strong_count() > 0);
        let waiting: u64 = shares.iter().filter(|share| share.analyst == analyst).map(|share| share.bytes).sum();
        if waiting > self.limit {
            let waiting = spelled_bytes(waiting as f64);
            let limit = spelled_bytes(self.limit as f64);
            return Err(Error::refused(format!(
                "{analyst} has yet to read {waiting} of earlier results, past the limit of {limit}: ask again afterwards"
            )));
        }
        shares.push(UndeliveredShare { analyst: analyst.to_owned(), bytes, connection });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn an_analyst_who_does_not_read_is_refused_until_its_connection_ends() {
        let undelivered = UndeliveredShares::new(800);
        let stalled = Arc::new(());
        let other = Arc::new(());
        let add =
            |analyst, bytes, connection: &Arc<()>| undelivered.add(analyst, bytes, Arc::<()>::downgrade(connection));
        add("study", 60, &other).unwrap();
        add("study", 5000, &stalled).unwrap();
        assert_eq!(add("study", 1, &other).unwrap_err().exit_status(), 3);
        add("press", 1, &other).unwrap();
        drop(stalled);
        add("study", 1, &other).unwrap();
    }
}
