//! Rearranging rows, in public patterns or along secret permutations.

use orq_cost::{Keep, Pattern, Route, SortAlgorithm, SortShape};

use super::builder::Graph;
use super::handle::{Bit, Num, Permutation};
use super::node::{Kind, NodeId, Op};
use super::vector::Vector;

impl Graph {
    pub fn take<V: Vector>(&self, vector: V, pattern: Pattern) -> V {
        if vector.is_constant(self) {
            return vector;
        }
        let input_rows = self.rows(vector.id());
        let rows = pattern.rows(input_rows);
        match (pattern, self.op(vector.id())) {
            _ if rows == 0 => V::zero(self),
            (Pattern::Reverse, Op::Take(Pattern::Reverse)) => V::from_id(self.arg(vector.id(), 0)),
            (Pattern::Stride { start, step, count }, Op::Take(Pattern::Stride { start: first, step: 1, .. })) => {
                self.take(V::from_id(self.arg(vector.id(), 0)), Pattern::Stride { start: first + start, step, count })
            }
            _ if rows == input_rows && (rows == 1 || pattern != Pattern::Reverse) => vector,
            _ => V::from_id(self.node(Op::Take(pattern), V::KIND, rows, &[vector.id()])),
        }
    }

    pub fn slice<V: Vector>(&self, vector: V, start: usize, count: usize) -> V {
        self.take(vector, Pattern::Stride { start, step: 1, count })
    }

    /// Concatenates vectors, each of which is given with its number of rows.
    pub fn concat<V: Vector>(&self, parts: &[(V, usize)]) -> V {
        let parts: Vec<(V, usize)> = parts.iter().copied().filter(|&(_, rows)| rows > 0).collect();
        let Some(&(first, _)) = parts.first() else { return V::zero(self) };
        if parts.len() == 1 || (first.is_constant(self) && parts.iter().all(|&(part, _)| part == first)) {
            return first;
        }
        let args: Vec<NodeId> = parts.iter().map(|&(part, rows)| part.filled(self, rows)).collect();
        let total_rows = parts.iter().map(|&(_, rows)| rows).sum();
        V::from_id(self.node(Op::Concat, V::KIND, total_rows, &args))
    }

    /// Takes `rows` rows from `even` and `odd` in turn.
    pub fn interleave<V: Vector>(&self, even: V, odd: V, rows: usize) -> V {
        if rows < 2 || (even == odd && even.is_constant(self)) {
            return even;
        }
        let args = [even.filled(self, rows.div_ceil(2)), odd.filled(self, rows / 2)];
        V::from_id(self.node(Op::Interleave, V::KIND, rows, &args))
    }

    /// Gives each row the value of the row `by` places before it. The first `by` rows get zero.
    pub fn delay<V: Vector>(&self, vector: V, by: usize, rows: usize) -> V {
        let by = by.min(rows);
        self.concat(&[(V::zero(self), by), (self.slice(vector, 0, rows - by), rows - by)])
    }

    /// Returns the secret permutation that sorts by `key`, least significant plane first. No plane may be a constant.
    pub fn sort(&self, key: &[Bit], shape: SortShape) -> Permutation {
        debug_assert!(key.len() == shape.key_bits && key.iter().all(|bit| self.rows(bit.0) == shape.rows));
        let args: Vec<NodeId> = key.iter().map(|bit| bit.0).collect();
        Permutation(self.node(Op::Sort(shape), Kind::Permutation, shape.rows, &args))
    }

    /// Returns the secret permutation that takes each of `rows` rows to its position.
    ///
    /// The positions are opened in a random order, so they must be each position once, whatever any owner has sent.
    pub fn place(&self, positions: Num, rows: usize) -> Permutation {
        let shape = SortShape::of_known_order(rows, SortAlgorithm::Destinations);
        Permutation(self.node(Op::Sort(shape), Kind::Permutation, rows, &[positions.filled(self, rows)]))
    }

    /// Makes the name of the order of `rows` rows that merging runs gives, from the runs' orders and words.
    pub fn merged_name(&self, orders: &[Permutation], words: &[Bit], rows: usize) -> Permutation {
        let args = Vec::from_iter(orders.iter().map(|order| order.0).chain(words.iter().map(|bit| bit.0)));
        Permutation(self.node(Op::Merged, Kind::Permutation, rows, &args))
    }

    /// Applies a secret permutation to a vector, and returns the rows that `keep` names.
    pub fn route<V: Vector>(&self, permutation: Permutation, route: Route, keep: Keep, vector: V) -> V {
        let unchanged = route != Route::Sweep && matches!(keep, Keep::Span { .. }) && vector.is_constant(self);
        if keep.rows() == 0 || vector == V::zero(self) {
            V::zero(self)
        } else if unchanged {
            vector
        } else {
            let args = [permutation.0, vector.filled(self, self.rows(permutation.0))];
            V::from_id(self.node(Op::ApplyPermutation(route, keep), V::KIND, keep.rows(), &args))
        }
    }

    /// Puts the vector's rows in sorted order.
    pub fn forward<V: Vector>(&self, permutation: Permutation, vector: V) -> V {
        self.route(permutation, Route::Forward, Keep::all(self.rows(permutation.0)), vector)
    }

    /// Puts sorted rows back in their original order.
    pub fn backward<V: Vector>(&self, permutation: Permutation, vector: V) -> V {
        self.route(permutation, Route::Backward, Keep::all(self.rows(permutation.0)), vector)
    }

    /// Returns whether any of `rows` rows is set, as one row. It is a tree of ORs.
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
