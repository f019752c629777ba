//! Rearranging rows, in public patterns or along secret orders.

use orq_cost::{Keep, Pattern, Route, SortShape};

use super::node::{Kind, NodeId, Op};
use super::{Bit, Graph, Num, Permutation};

/// A [`Bit`] or a [`Num`]: a vector whose rows can be moved and summed.
pub trait Vector: Copy + PartialEq {
    const KIND: Kind;

    fn id(self) -> NodeId;

    #[doc(hidden)]
    fn from_id(id: NodeId) -> Self;

    fn zero(graph: &Graph) -> Self;

    /// The vector that sums with this one to zero.
    fn opposite(self, graph: &Graph) -> Self;

    fn plus(self, graph: &Graph, other: Self) -> Self;

    /// This vector where `condition` is set, else zero.
    fn masked(self, graph: &Graph, condition: Bit) -> Self;

    /// Whether every row has the same public value.
    fn is_constant(self, graph: &Graph) -> bool {
        matches!(graph.op(self.id()), Op::Constant(_) | Op::Integer(_))
    }

    /// A node of exactly `rows` rows, also for a constant.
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

    fn masked(self, graph: &Graph, condition: Bit) -> Num {
        graph.keep_if(condition, self)
    }
}

impl Graph {
    pub fn take<V: Vector>(&self, vector: V, pattern: Pattern) -> V {
        if vector.is_constant(self) {
            return vector;
        }
        let before = self.rows(vector.id());
        let rows = pattern.rows(before);
        match (pattern, self.op(vector.id())) {
            _ if rows == 0 => V::zero(self),
            (Pattern::Reverse, Op::Take(Pattern::Reverse)) => V::from_id(self.arg(vector.id(), 0)),
            _ if rows == before && (rows == 1 || pattern != Pattern::Reverse) => vector,
            _ => V::from_id(self.node(Op::Take(pattern), V::KIND, rows, &[vector.id()])),
        }
    }

    pub fn slice<V: Vector>(&self, vector: V, start: usize, count: usize) -> V {
        self.take(vector, Pattern::Stride { start, step: 1, count })
    }

    /// The vectors, each given with its rows, one after another.
    pub fn concat<V: Vector>(&self, parts: &[(V, usize)]) -> V {
        let parts: Vec<(V, usize)> = parts.iter().copied().filter(|&(_, rows)| rows > 0).collect();
        let Some(&(first, _)) = parts.first() else { return V::zero(self) };
        if parts.len() == 1 || (first.is_constant(self) && parts.iter().all(|&(part, _)| part == first)) {
            return first;
        }
        let args: Vec<NodeId> = parts.iter().map(|&(part, rows)| part.filled(self, rows)).collect();
        V::from_id(self.node(Op::Concat, V::KIND, parts.iter().map(|&(_, rows)| rows).sum(), &args))
    }

    /// `rows` rows, taken from `even` and `odd` in turn.
    pub fn interleave<V: Vector>(&self, even: V, odd: V, rows: usize) -> V {
        if rows < 2 || (even == odd && even.is_constant(self)) {
            return even;
        }
        let args = [even.filled(self, rows.div_ceil(2)), odd.filled(self, rows / 2)];
        V::from_id(self.node(Op::Interleave, V::KIND, rows, &args))
    }

    /// Each row takes the value of the row `by` places before it. The first `by` rows take zero.
    pub fn delay<V: Vector>(&self, vector: V, by: usize, rows: usize) -> V {
        let by = by.min(rows);
        self.concat(&[(V::zero(self), by), (self.slice(vector, 0, rows - by), rows - by)])
    }

    /// The order that sorts by `key`, least significant plane first. No plane may be a constant.
    pub fn sort(&self, key: &[Bit], shape: SortShape) -> Permutation {
        debug_assert!(key.len() == shape.key_bits && key.iter().all(|bit| self.rows(bit.0) == shape.rows));
        let args: Vec<NodeId> = key.iter().map(|bit| bit.0).collect();
        Permutation(self.node(Op::Sort(shape), Kind::Permutation, shape.rows, &args))
    }

    pub fn route<V: Vector>(&self, order: Permutation, route: Route, keep: Keep, vector: V) -> V {
        let unchanged = route != Route::Sweep && matches!(keep, Keep::Span { .. }) && vector.is_constant(self);
        if keep.rows() == 0 || vector == V::zero(self) {
            V::zero(self)
        } else if unchanged {
            vector
        } else {
            let args = [order.0, vector.filled(self, self.rows(order.0))];
            V::from_id(self.node(Op::ApplyPermutation(route, keep), V::KIND, keep.rows(), &args))
        }
    }

    /// The vector's rows in sorted order.
    pub fn forward<V: Vector>(&self, order: Permutation, vector: V) -> V {
        self.route(order, Route::Forward, Keep::all(self.rows(order.0)), vector)
    }

    /// Sorted rows back in their original order.
    pub fn backward<V: Vector>(&self, order: Permutation, vector: V) -> V {
        self.route(order, Route::Backward, Keep::all(self.rows(order.0)), vector)
    }

    /// One row: whether any of `rows` rows is set.
    pub fn any_row(&self, bit: Bit, rows: usize) -> Bit {
        match rows {
            0 => Bit::ZERO,
            1 => bit,
            _ => {
                // The halves overlap in the middle row, which an OR does not mind.
                let half = rows.div_ceil(2);
                self.any_row(self.or(self.slice(bit, 0, half), self.slice(bit, rows - half, half)), half)
            }
        }
    }
}
