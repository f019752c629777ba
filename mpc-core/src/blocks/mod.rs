//! Vectors as lists of blocks, which may wait on a disk or with another worker, and the local work on them.
//!
//! What is written and read, and in which order, follows from public sizes. Only a sort's buckets follow from more: the
//! comparisons that it has opened after a fresh shuffle.

mod blocked;
mod crew;
mod deal;
mod notice;
mod scatter;
mod space;
mod vector;
mod views;

pub use blocked::Blocked;
pub use crew::{Courier, Crew};
pub use notice::{NoticeReader, NoticeWriter, Portable};
pub(crate) use scatter::{scatter, scatter_each, scatter_to_blocks};
pub use space::{Site, Space};
pub use vector::{Rows, ShareVector, SharedRows, Vector, borrowed};
pub(crate) use vector::{read_each, readers, refs};
pub use views::{computed, interleaved, joined, taken};
