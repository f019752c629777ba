//! The binder's state: what names mean in each enclosing query, and what its expressions have asked for so far.

mod binder;
mod level;
mod relation;
mod windows;

pub use binder::{Binder, missing};
pub use level::Level;
pub use relation::{Field, Ordered, Source, Subquery, attach, defined};
