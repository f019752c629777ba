//! Where blocks wait between the step that makes them and the steps that read them.
//!
//! A [`Pool`] lends memory while it has some. It seals the other blocks, and hands them to a [`Medium`], such as a
//! [`TempFile`]. The key is the pool's own and is never written, so what a medium keeps after the pool is noise.
//! [`Envelopes`] seal the blocks that go from one worker of a party to another.

mod envelope;
mod key;
mod medium;
mod pool;
mod positioned;
mod temp_file;

pub use envelope::Envelopes;
pub use key::SealingKey;
pub use medium::Medium;
pub use pool::{Pool, Reservation, Spilled};
pub use temp_file::{TempFile, free_bytes};
