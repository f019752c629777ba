//! Secret shares, protocols, permutations and sorting.
//!
//! An owner splits its columns into one [`SharedInput`] for each party. A party starts a [`Scheme`] on a stream and
//! gets a [`Protocol`]. It expands its inputs into boolean shares ([`Bits`]) and arithmetic shares ([`Numbers`]), and
//! computes linear functions of them locally. It calls the protocol to multiply, to convert between the two forms, and
//! to apply a secret [`Permutation`], such as [`sort()`] makes. At the end it gives the analyst a masked share of the
//! result.
//!
//! | scheme | parties | adversary | corrupt parties | sharing |
//! | --- | --- | --- | --- | --- |
//! | `rep3` | 3 | semi-honest | one: honest majority | replicated |
//! | `rep4` | 4 | malicious, with abort | one: honest majority | replicated |
//! | `two` | 2 | semi-honest | one: dishonest majority | additive |
//! | `dealer` | 2 to 8, and a trusted dealer | semi-honest | all but one: dishonest majority | additive |
//!
//! **The parties open a value in one place: `open`, in `protocol.rs`.** Every call states its [`Reason`]. Each protocol
//! has a folder in `protocols/`, whose `mod.rs` gives its security model, its sources and its deviations from them.
//!
//! A shared value is the sum of *components*, one for each party. A party keeps those that it holds in numbered
//! *slots*. A *plane* is one bit of every row, so boolean circuits are evaluated bit-sliced. A *lane* is one of the
//! independent streams of messages between the parties.
//!
//! A vector that is too long for memory is a list of [`blocks`]. Sorts and permutations work on those within a
//! [`Space`](blocks::Space), of which whole vectors in memory are the case of one block. A plan that is *spread*
//! has its lanes run at several [`Site`](blocks::Site)s of a party.
//!
//! Every party makes the same calls in the same order, with the same sizes. Operands of unequal rows or widths are
//! the caller's fault and panic. Nothing that a peer sends can cause a panic.

#[cfg(target_endian = "big")]
compile_error!("shares are cast to little-endian bytes");

mod blocked_pass;
pub mod blocks;
mod bundle;
mod column;
mod digest;
mod error;
mod factor;
mod input;
mod input_check;
mod lanes;
mod opening;
mod permutation;
mod permute;
mod prg;
mod processor;
mod protocol;
mod protocols;
mod resharing;
mod scheme;
mod secret_seed;
mod session;
mod share;
mod simulation;
mod site_keys;
mod sort;
mod stored;

pub use blocked_pass::Permuted;
pub use digest::digest;
pub use error::{Error, Result};
pub use input::{Form, SharedInput, Sharer};
pub use input_check::InputCheck;
pub use opening::{Observer, Opened, Reason};
pub use permutation::Permutation;
pub use permute::{Payload, permute_in};
pub use protocol::Protocol;
pub use scheme::Scheme;
pub use secret_seed::SecretSeed;
pub use session::{Counters, Session};
pub use share::{Bits, Convert, Layout, Numbers, Product, Share, Values, planes_from_rows};
pub use site_keys::SiteKeys;
pub use sort::{
    compose, permutation_after_shuffle, permutation_from_destinations, permutation_from_sources, sort, sort_in,
};
pub use stored::StoredForm;
