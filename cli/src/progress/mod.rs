//! Shows notes, and on a terminal how far the work is.
//!
//! The engine's sessions and a federation's client report different events, and both draw them on the same kind of bar.

mod bar;
mod client;
mod session;

pub use client::ClientProgress;
pub use session::SessionProgress;
