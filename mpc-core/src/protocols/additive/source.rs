//! The interface between the additive protocol and its source of correlated randomness.

use zeroize::Zeroizing;

use super::arithmetic::ArithmeticOp;
use super::peers::Peers;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::permutation::{FactorStep, Permutation};
use crate::share::Numbers;

/// Beaver triples over GF(2): shares of random bits `a` and `b`, and of `c = a AND b`.
pub(crate) struct Triples {
    pub a: Zeroizing<Vec<u8>>,
    pub b: Zeroizing<Vec<u8>>,
    pub c: Zeroizing<Vec<u8>>,
}

impl Triples {
    pub fn zero(bytes: usize) -> Triples {
        let zeros = || Zeroizing::new(vec![0; bytes]);
        Triples { a: zeros(), b: zeros(), c: zeros() }
    }
}

/// A source of correlated randomness, with the operations whose form depends on it.
pub(crate) trait CorrelationSource: Send + Sized + 'static {
    /// Returns fresh triples, whose `c` may be wrong until [`complete_triples`](CorrelationSource::complete_triples).
    fn triples(&mut self, peers: &mut Peers, bytes: usize) -> Result<Triples>;

    /// Completes the last triples. The masked operands are exchanged between the two calls, which hides the wait.
    fn complete_triples(&mut self, _peers: &mut Peers, _triples: &mut Triples) -> Result<()> {
        Ok(())
    }

    /// Implements [`Protocol::reserve`](crate::protocol::Protocol::reserve).
    fn reserve(&mut self, _peers: &mut Peers, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Computes a batch of arithmetic operations, of which at least one has rows.
    fn arithmetic(&mut self, peers: &mut Peers, items: &[ArithmeticOp]) -> Result<Vec<Numbers>>;

    /// Marks the factors of a permutation that this party knows.
    fn known_factors(peers: &Peers) -> Vec<bool>;

    /// Draws a fresh uniform permutation that no party knows.
    fn shuffle(peers: &mut Peers, rows: usize) -> Permutation;

    /// Takes these steps of a permutation on the payload's columns, which are not empty.
    fn apply_permutation(
        &mut self,
        peers: &mut Peers,
        by: &Permutation,
        steps: &[FactorStep],
        payload: &mut Bundle,
    ) -> Result<()>;

    /// Returns a source whose correlations are independent of this one's.
    fn fork(&mut self) -> Self;
}
