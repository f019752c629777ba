//! Secret integers in boolean shares, of exactly the width that their ranges need.

pub(crate) mod binary;
mod divide;
mod integer;
pub(crate) mod lookup;
mod sum;

pub use divide::Quotient;
pub use integer::Int;
pub use sum::WeightedSum;
