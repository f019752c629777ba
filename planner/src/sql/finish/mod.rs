//! The passes that complete a bound query, once the ranges of all its columns can be known.

pub mod quotients;
pub mod redundant_checks;
