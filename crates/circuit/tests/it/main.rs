//! Tests each circuit against plaintext arithmetic.

mod calendar;
mod cast;
mod characters;
mod evaluator;
mod int;
mod math;
mod noise;
mod text;
