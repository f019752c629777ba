//! `two`: two parties and nobody else.
//!
//! **Security model:** semi-honest, dishonest majority. Inputs stay secret against either party. Nothing detects a
//! party that deviates.
//!
//! **Sharing:** additive. The online phase is in [`additive`](super::additive).
//!
//! The correlations come from oblivious transfers (OTs), which [`orq_ot`] makes as they are needed and whose sources it
//! cites. AND gates take Beaver triples. Arithmetic operations and permutations take transfers directly on the shares,
//! which spares the opening that a random correlation would need. A permutation has one factor of each party's own, and
//! an opened order is folded into one of them.

mod cost;
mod source;

pub(crate) use cost::{TwoCosts, charge_start};
pub(crate) use source::{PARTIES, start};
