//! User-defined functions, which an embedding program defines as circuits.
//!
//! To the logical plan each is opaque, and NULL when an argument is. The binder casts the arguments, and passes a
//! function that takes NULLs each value and its NULL bit apart.

pub mod circuit;
mod combine;
mod define;
mod evaluate;
mod validate;

pub(crate) use combine::Combiner;
