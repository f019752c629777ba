//! Random planes whose values no party knows.

use std::fmt;
use std::ops::Range;

use crate::prg::{Prg, Seed};
use crate::share::Bits;

/// A key for each component that this party holds. Every component has a key of its own, which only its holders know,
/// so a plane is as secret as any shared value.
pub struct SecretSeed(Vec<Seed>);

impl fmt::Debug for SecretSeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretSeed(redacted)")
    }
}

impl SecretSeed {
    /// Draws each component's key from a stream that just the holders of that component have.
    pub(crate) fn drawn_from(streams: &mut [Prg]) -> SecretSeed {
        SecretSeed(streams.iter_mut().map(Prg::seed).collect())
    }

    /// Takes the key of a component that this party alone holds.
    pub(crate) fn private(seed: Seed) -> SecretSeed {
        SecretSeed(vec![seed])
    }

    /// Gives this party's share of some rows of uniform bits. Planes with different numbers are independent.
    pub fn plane(&self, number: u64, rows: Range<usize>) -> Bits {
        Bits::of_span(rows, |first_word, rows| {
            Bits::build(self.0.len(), rows, |slot, words| Prg::at(&self.0[slot], number, 8 * first_word).fill(words))
        })
    }
}
