//! Secret shares, protocols, permutations and sorting.
//!
//! An owner splits its columns into one [`SharedInput`] for each party. A party starts a [`Scheme`] on a stream and
//! gets a [`Protocol`]. It expands its inputs into [`Bits`] and [`Numbers`], works on them locally as far as linear
//! steps go, and calls the protocol for products, conversions and moves along a secret [`Permutation`], which
//! [`sort`] makes. At the end it delivers planes to the analyst, who collects them.
//!
//! Every party makes the same calls in the same order, with the same sizes. Operands of unequal rows or widths are
//! the caller's fault and panic. Nothing that a peer sends can cause a panic.

#[cfg(target_endian = "big")]
compile_error!("shares are cast to little-endian bytes");

mod bundle;
mod digest;
mod error;
mod input;
mod input_check;
mod permutation;
mod prg;
mod processor;
mod protocol;
mod protocols;
mod scheme;
mod session;
mod share;
mod simulation;
mod sort;

pub use digest::digest;
pub use error::{Error, Result};
pub use input::{Form, SharedInput};
pub use input_check::InputCheck;
pub use permutation::Permutation;
pub use protocol::{Convert, Counters, Observer, Opened, Product, Protocol, Reason, Share};
pub use scheme::Scheme;
pub use session::Session;
pub use share::{Bits, Layout, Numbers, Values, planes_from_rows};
pub use sort::{compose, permutation_after_shuffle, permutation_from_sources, sort};
