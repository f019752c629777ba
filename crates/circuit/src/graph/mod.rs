//! The graph of gates: its nodes, its builder, and the gates that the builder offers.

mod bits;
mod builder;
mod fingerprint;
mod handle;
mod node;
mod nodes;
mod numbers;
mod rows;
mod vector;
mod words;

pub use builder::Graph;
pub use fingerprint::Fingerprint;
pub use handle::{Bit, Num, Permutation};
pub use node::{Input, InputVector, Kind, Node, NodeId, Op, OwnerOrder};
pub use nodes::{LeadingRows, Nodes};
pub use vector::Vector;
pub(crate) use words::bit_at;
