//! The handle through which a party runs OTs. `triples`, `products` and `permute` add its operations.

use std::fmt;

use orq_net::Stream;

use crate::error::{Error, Result};
use crate::pool::OtPools;

/// One party's end of the OTs between members 0 and 1 of a stream.
///
/// Both parties make the same calls in the same order, with the same public sizes. Bits are packed 64 to a word, and a
/// number takes [`limbs`](crate::word::limbs) words, lowest first. Bits past a count or a width are ignored in inputs
/// and zero in outputs.
pub struct Ot {
    pools: OtPools,
    /// A call stopped halfway, so the parties may disagree on which OTs are spent.
    broken: bool,
}

impl Ot {
    /// Runs the base OTs, in two rounds.
    pub fn new(stream: &mut Stream) -> Result<Ot> {
        if stream.me() > 1 {
            return Err(Error::Misuse("only members 0 and 1 run oblivious transfers"));
        }
        Ok(Ot { pools: OtPools::new(stream)?, broken: false })
    }

    /// Returns an end whose OTs are independent of these, for another stream or thread. No message is sent.
    pub fn fork(&mut self) -> Ot {
        Ot { pools: self.pools.fork(), broken: self.broken }
    }

    pub(crate) fn me(&self) -> usize {
        self.pools.me
    }

    /// Runs a call that spends OTs. If it fails, so do all later ones, since an OT might otherwise be used twice.
    pub(crate) fn run<T>(
        &mut self,
        stream: &mut Stream,
        call: impl FnOnce(&mut OtPools, &mut Stream) -> Result<T>,
    ) -> Result<T> {
        if stream.me() != self.pools.me {
            return Err(Error::Misuse("the stream is another member's"));
        }
        if self.broken {
            return Err(Error::Misuse("an earlier oblivious transfer failed"));
        }
        self.broken = true;
        let result = call(&mut self.pools, stream)?;
        self.broken = false;
        Ok(result)
    }
}

impl fmt::Debug for Ot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ot(party {}, redacted)", self.pools.me)
    }
}
