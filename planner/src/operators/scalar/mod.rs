//! Expressions and filters, which treat each row on its own.

mod cross_multiply;
mod domain;
mod evaluator;
mod filter;
mod narrow_ranges;

pub use domain::{DomainCode, enumerate_domain};
pub use evaluator::{Evaluator, SecretFault};
pub use filter::{compute_operator, filter, filter_operator};
pub use narrow_ranges::{assume, knowing_nulls};
