//! Circuits on secret text: valid UTF-8 without NUL, padded with zeros to a public number of bytes.
//!
//! Functions follow PostgreSQL under the C collation, and count characters.

mod byte;
mod case;
mod cast;
mod compaction;
mod edit;
mod flags;
mod like;
mod search;
mod string;

pub use string::Text;
