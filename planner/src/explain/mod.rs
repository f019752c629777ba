//! Renders a physical plan, with what each operator will cost and what the plan reveals. Nothing here decides anything.

mod explanation;
mod figures;
mod html;
mod json;
pub(crate) mod labels;
mod summary;
mod text;

pub use explanation::{Explanation, Measured};
