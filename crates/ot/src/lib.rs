//! Oblivious transfer (OT) between two parties, and what additive shares need of it: AND [triples](Ot::triples),
//! [products](Ot::products) and [permutations](Ot::permute).
//!
//! **Security model:** semi-honest, with either party corrupt (dishonest majority). Nothing detects a party that
//! deviates. Each file cites its construction and its assumptions.
//!
//! Everything is made of random correlated OTs. The *sender* has a secret block `delta` and, for each OT, a block `q`.
//! The *receiver* has a random choice bit `c` and the block `q ^ c * delta`. Each party is the sender in one direction
//! and the receiver in the other. An OT goes this way:
//!
//! 1. `base` runs 128 public-key OTs in each direction, once for an [`Ot`] and all its forks.
//! 2. `softspoken` extends those to any number, at 31 bits each. That serves a fork's first 131,072.
//! 3. `ferret` makes the later ones at 2.2 bits each, and feeds itself.
//! 4. `pool` hands each out once. `schedule` says from public counts when it must make more.
//! 5. `triples` hashes it to a bit. Or `transfer` turns it into shares of a chosen bit times a value, of which
//!    `products` are sums, and with which `permute` sets the switches of a `waksman` network.
//!
//! An [`OtSimulator`] follows the same schedule without a peer, and so knows every call's bytes and rounds.

mod base;
mod block;
mod endpoint;
mod error;
mod ferret;
mod permute;
mod pool;
mod products;
mod schedule;
mod simulator;
mod softspoken;
mod transfer;
mod triples;
mod waksman;
mod wire;
mod word;

pub use endpoint::Ot;
pub use error::{Error, Result};
pub use permute::{Column, Factor};
pub use products::{Product, ProductShape};
pub use simulator::OtSimulator;
pub use triples::Triples;
pub use waksman::WaksmanNetwork;
pub use word::{Sharing, limbs};
