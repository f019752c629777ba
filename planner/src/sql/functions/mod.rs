//! SQL's operators and functions on bound values: their type rules, and their definitions in primitive functions.
//!
//! A new function needs its name in `logical/built_in.rs`, and an arm in `scalar` or `aggregate`. If the primitives
//! cannot express it, add one to `logical::Func`. The compiler then asks for its range, its use under a policy, and its
//! circuit.

pub mod aggregate;
pub mod calendar;
pub mod cast;
pub mod date_arithmetic;
pub mod math;
pub mod operators;
pub mod regex;
pub mod scalar;
pub mod text;
pub mod to_char;
pub mod to_date;
pub mod unknown;
pub mod user;
