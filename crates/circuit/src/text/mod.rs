//! Circuits on secret text: valid UTF-8 without NUL, padded with zeros to a public number of bytes.
//!
//! Functions follow PostgreSQL under the C collation, and count characters.

mod accents;
mod byte;
mod case;
mod cast;
mod characters;
mod compaction;
mod edit;
mod flags;
mod like;
mod mapping;
mod moment;
mod regex;
mod search;
mod similarity;
mod string;

pub use moment::{Moment, MomentFormat};
pub use regex::Regex;
pub use string::Text;
