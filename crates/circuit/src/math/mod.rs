//! Mathematical functions of decimal numbers.
//!
//! An argument is a count of units of `10^-scale`, and a result one of `10^-out_scale`. Before it is rounded to those,
//! a result is within `10^-13 * (1 + |result|)` of the truth.
//!
//! A circuit cannot raise an error, so most functions return a value and a *fault* bit. The bit is set for an argument
//! outside the domain, or a result beyond `10^24`. Such a row's value means nothing.

mod constants;
mod exponential;
mod fixed;
mod float;
mod multivariate;
mod range;
mod scaled;
mod sqrt;
mod trigonometric;
mod univariate;

pub use multivariate::{atan2, correlation, log, power};
pub use scaled::ScaledInt;
pub use sqrt::floor_sqrt;
pub use univariate::{Function, apply};
