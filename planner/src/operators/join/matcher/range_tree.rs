//! Extremes over bands that may overlap, by a segment tree over the rows of an alignment.
//!
//! The tree's blocks are runs of `2^level` rows in sorted order, so their places are public. The rows between an opener
//! and its closer are a union of blocks: on each level at most the sibling after the opener's block, and the sibling
//! before the closer's. Which of those a bracket needs is a secret bit, so every row takes one masked step on every
//! level. That is `n log n` combinations, for bands of any widths.

use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::{Keep, Pattern, Route};

use crate::operators::reduce::Partial;
use crate::value::Movement;

/// The tree over `openers ++ points ++ closers`, once they are in `order`.
pub struct RangeTree<'a> {
    graph: &'a Graph,
    order: Permutation,
    brackets: usize,
    points: usize,
    /// For each level from the leaves up, the sorted rows whose bracket needs the sibling of their block.
    needs_sibling: Vec<Bit>,
}

impl<'a> RangeTree<'a> {
    pub fn new(graph: &'a Graph, order: Permutation, brackets: usize, points: usize) -> RangeTree<'a> {
        let mut needs_sibling = Vec::new();
        // This says whether a bracket's two ends are in different blocks on the level above.
        let mut are_apart = Bit::ZERO;
        for plane in graph.row_bits(2 * brackets + points).into_iter().rev() {
            let position = graph.backward(order, plane);
            let opener = graph.slice(position, 0, brackets);
            let closer = graph.slice(position, brackets + points, brackets);
            let opener_needs = graph.and_not(are_apart, opener);
            let closer_needs = graph.and(are_apart, closer);
            let needs = graph.concat(&[(opener_needs, brackets), (Bit::ZERO, points), (closer_needs, brackets)]);
            needs_sibling.push(graph.forward(order, needs));
            are_apart = graph.or(are_apart, graph.xor(opener, closer));
        }
        needs_sibling.reverse();
        // No bracket needs a whole half of the tree.
        needs_sibling.pop();
        RangeTree { graph, order, brackets, points, needs_sibling }
    }

    /// For each bracket, the aggregate of the points inside it.
    pub fn collect(&self, of_points: &Partial) -> Partial {
        let graph = self.graph;
        let rows = self.rows();
        let mut blocks = self.sorted(&of_points.padded(graph, self.brackets, self.points, self.brackets));
        let mut gathered: Option<Partial> = None;
        for (level, &needs) in self.needs_sibling.iter().enumerate() {
            let siblings = self.descended(&self.swapped(&blocks, level), level, 0).masked(graph, needs);
            gathered = Some(self.combined(gathered, siblings));
            blocks = self.ascended(&blocks, level);
        }
        let Some(gathered) = gathered else { return of_points.emptied(graph) };
        let ends = gathered.moved(graph, Movement::Route(self.order, Route::Backward, Keep::all(rows)));
        ends.within(graph, 0..self.brackets).followed_by(graph, &ends.within(graph, rows - self.brackets..rows))
    }

    /// For each point, the aggregate of the brackets around it. This is [`RangeTree::collect`] run backwards.
    pub fn spread(&self, of_brackets: &Partial) -> Partial {
        let graph = self.graph;
        let at_both_ends = |bit| graph.concat(&[(bit, self.brackets), (Bit::ZERO, self.points), (bit, self.brackets)]);
        let ends = self.sorted(&of_brackets.map(at_both_ends, |_| graph.num(0)));
        let mut from_above: Option<Partial> = None;
        for (level, &needs) in self.needs_sibling.iter().enumerate().rev() {
            let mut sent = ends.masked(graph, needs);
            for below in 0..level {
                sent = self.ascended(&sent, below);
            }
            let inherited = from_above.map(|blocks| self.descended(&blocks, level + 1, level));
            from_above = Some(self.combined(inherited, self.swapped(&sent, level)));
        }
        let Some(leaves) = from_above else { return of_brackets.emptied(graph) };
        let points = Keep::Span { start: self.brackets, count: self.points };
        leaves.moved(graph, Movement::Route(self.order, Route::Backward, points))
    }

    fn rows(&self) -> usize {
        2 * self.brackets + self.points
    }

    fn blocks_on(&self, level: usize) -> usize {
        self.rows().div_ceil(1 << level)
    }

    fn sorted(&self, list: &Partial) -> Partial {
        list.moved(self.graph, Movement::Route(self.order, Route::Forward, Keep::all(self.rows())))
    }

    fn combined(&self, earlier: Option<Partial>, later: Partial) -> Partial {
        match earlier {
            Some(earlier) => earlier.followed_by(self.graph, &later),
            None => later,
        }
    }

    /// The first and the second of each two siblings. A last block that has no sibling gets an empty one.
    fn siblings(&self, blocks: &Partial, level: usize) -> [Partial; 2] {
        let count = self.blocks_on(level);
        let padded = blocks.padded(self.graph, 0, count, count % 2);
        [0, 1].map(|start| padded.strided(self.graph, start, 2, count.div_ceil(2)))
    }

    /// Gives each block what its sibling has.
    fn swapped(&self, blocks: &Partial, level: usize) -> Partial {
        let count = self.blocks_on(level);
        let [first, second] = self.siblings(blocks, level);
        second.interleaved(self.graph, &first, count.next_multiple_of(2)).within(self.graph, 0..count)
    }

    /// Gives each block on the next level the aggregate of its two halves.
    fn ascended(&self, blocks: &Partial, level: usize) -> Partial {
        let [first, second] = self.siblings(blocks, level);
        first.followed_by(self.graph, &second)
    }

    /// Gives each block on the `lower` level what the block around it has.
    fn descended(&self, blocks: &Partial, level: usize, lower: usize) -> Partial {
        let copies = Movement::Take(Pattern::Repeat { times: 1 << (level - lower) });
        blocks.moved(self.graph, copies).within(self.graph, 0..self.blocks_on(lower))
    }
}
