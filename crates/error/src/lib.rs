//! The one error that every part of orq-sql reports.
//!
//! An [`Error`] has a kind, a code, a message, a place in the SQL, help and an origin, and it crosses the network whole.
//! Code chooses by the kind and the code, and never by a message's words. The errors of the lower layers each convert
//! into it where they are defined.

mod code;
mod error;
mod link;
mod place;
mod poison;
mod text;

pub use code::ErrorCode;
pub use error::{Error, ErrorKind, Result};
pub use link::NetError;
pub use place::{Place, render_error};
pub use poison::lock;
pub use text::{escape_controls, escape_lines, excerpt, steers_terminal};
