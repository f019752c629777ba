//! Typed handles to the nodes of a graph.

use serde::{Deserialize, Serialize};

use super::node::NodeId;

/// A plane: one secret bit for each row, in boolean shares. The two constants fit any number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bit(pub(super) NodeId);

impl Bit {
    pub const ZERO: Bit = Bit(NodeId(0));
    pub const ONE: Bit = Bit(NodeId(1));

    pub fn constant(value: bool) -> Bit {
        if value { Bit::ONE } else { Bit::ZERO }
    }

    pub fn as_constant(self) -> Option<bool> {
        (self <= Bit::ONE).then_some(self == Bit::ONE)
    }
}

/// One secret integer for each row, in arithmetic shares. It has no width of its own: it is computed modulo the
/// power of two that its readers need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Num(pub(super) NodeId);

/// A secret permutation of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permutation(pub(super) NodeId);

impl Permutation {
    pub fn id(self) -> NodeId {
        self.0
    }
}
