//! The public shapes of secure operations, and what they cost.
//!
//! This is all that the planner and the protocols have in common. The planner describes a batch of work as an
//! [`Operation`], made of sizes alone. A protocol's [`CostModel`] adds its messages to a [`Cost`], and a
//! [`Network`] turns that into seconds.

mod cost;
mod model;
mod network;
mod padding;
mod shape;
mod workspace;

pub use cost::Cost;
pub use model::CostModel;
pub use network::Network;
pub use padding::padded_rows;
pub use shape::{
    Conversion, DIGIT_BITS, Gate, INPUT_RING_BITS, Keep, MAX_RING_BITS, MAX_ROWS, Operation, Pattern, Route,
    SortAlgorithm, SortShape, Ties, bits_for,
};
pub use workspace::Workspace;
