//! What planes and arithmetic vectors have in common, so that an algorithm is written once for both.

use super::builder::Graph;
use super::handle::{Bit, Num};
use super::node::{Kind, NodeId, Op};

/// A [`Bit`] or a [`Num`]: a vector whose rows can be moved and summed.
pub trait Vector: Copy + PartialEq {
    const KIND: Kind;

    fn id(self) -> NodeId;

    #[doc(hidden)]
    fn from_id(id: NodeId) -> Self;

    fn zero(graph: &Graph) -> Self;

    /// Returns the additive inverse.
    fn opposite(self, graph: &Graph) -> Self;

    /// Adds numbers, or XORs bits.
    fn plus(self, graph: &Graph, other: Self) -> Self;

    /// Subtracts numbers, or XORs bits.
    fn minus(self, graph: &Graph, other: Self) -> Self;

    /// Returns this vector where `condition` is set, and zero elsewhere.
    fn masked(self, graph: &Graph, condition: Bit) -> Self;

    /// Returns whether every row has the same public value.
    fn is_constant(self, graph: &Graph) -> bool {
        matches!(graph.op(self.id()), Op::Constant(_) | Op::Integer(_))
    }

    /// Returns a node of exactly `rows` rows. A constant, which has no length of its own, is broadcast.
    fn filled(self, graph: &Graph, rows: usize) -> NodeId {
        if self.is_constant(graph) {
            return graph.node(graph.op(self.id()), Self::KIND, rows, &[]);
        }
        debug_assert_eq!(graph.rows(self.id()), rows);
        self.id()
    }
}

impl Vector for Bit {
    const KIND: Kind = Kind::Bits;

    fn id(self) -> NodeId {
        self.0
    }

    fn from_id(id: NodeId) -> Bit {
        Bit(id)
    }

    fn zero(_: &Graph) -> Bit {
        Bit::ZERO
    }

    fn opposite(self, _: &Graph) -> Bit {
        self
    }

    fn plus(self, graph: &Graph, other: Bit) -> Bit {
        graph.xor(self, other)
    }

    fn minus(self, graph: &Graph, other: Bit) -> Bit {
        graph.xor(self, other)
    }

    fn masked(self, graph: &Graph, condition: Bit) -> Bit {
        graph.and(self, condition)
    }
}

impl Vector for Num {
    const KIND: Kind = Kind::Numbers;

    fn id(self) -> NodeId {
        self.0
    }

    fn from_id(id: NodeId) -> Num {
        Num(id)
    }

    fn zero(graph: &Graph) -> Num {
        graph.num(0)
    }

    fn opposite(self, graph: &Graph) -> Num {
        graph.subtract(graph.num(0), self)
    }

    fn plus(self, graph: &Graph, other: Num) -> Num {
        graph.add(self, other)
    }

    fn minus(self, graph: &Graph, other: Num) -> Num {
        graph.subtract(self, other)
    }

    fn masked(self, graph: &Graph, condition: Bit) -> Num {
        graph.keep_if(condition, self)
    }
}
