//! Sorts, and the runs of equal keys in their order.

use orq_circuit::{Bit, Permutation};
use orq_cost::{SortAlgorithm, Ties};

use super::{Lowering, Result, within_row_limit};

pub fn secret_planes(word: &[Bit]) -> Vec<Bit> {
    word.iter().copied().filter(|bit| bit.as_constant().is_none()).collect()
}

/// A stable sort of all rows.
#[derive(Clone)]
pub struct FullSort {
    pub key: Vec<Bit>,
    pub order: Permutation,
    /// The lengths of consecutive blocks of rows, if equal keys need only keep the order of their blocks.
    pub blocks: Option<Vec<usize>>,
}

impl Lowering<'_> {
    /// The order of `word`, for a caller that asks no more of equal words than that they come block by block.
    pub(super) fn sort_blocks(&mut self, word: &[Bit], blocks: &[usize]) -> Result<Permutation> {
        let rows = blocks.iter().sum();
        let order = self.sort(word, rows, rows, Ties::Stable)?;
        if let Some(sort) = self.sorts.last_mut() {
            sort.blocks = Some(blocks.to_vec());
        }
        Ok(order)
    }

    /// The order of `word`, in which at least the first `limit` rows are in their places.
    pub(super) fn sort(&mut self, word: &[Bit], rows: usize, limit: usize, ties: Ties) -> Result<Permutation> {
        let key = secret_planes(word);
        let rows = within_row_limit(rows as u128)?;
        let (shape, _) = self.prices.sort(rows, key.len(), limit.min(rows), ties);
        let order = self.graph.sort(&key, shape);
        let method = match shape.algorithm {
            SortAlgorithm::Quick { .. } if limit < rows => "quickselect",
            SortAlgorithm::Quick { .. } => "quicksort",
            SortAlgorithm::Radix { .. } => "radix sort",
            SortAlgorithm::Network { .. } | SortAlgorithm::Merge { .. } => "sorting network",
        };
        match key.len() {
            0 if ties == Ties::Random => self.note("shuffle"),
            0 => {}
            bits => self.note(format!("{method} of {rows} rows by {bits} bit{}", if bits == 1 { "" } else { "s" })),
        }
        if limit >= rows && ties == Ties::Stable {
            self.sorts.push(FullSort { key, order, blocks: None });
        }
        Ok(order)
    }

    /// The stable sort by these planes, if it costs nothing: this query has it already, or the parties have stored it.
    pub(super) fn existing_sort(&self, key: &[Bit], rows: usize) -> Option<Permutation> {
        let shape = (rows <= orq_cost::MAX_ROWS).then(|| self.prices.sort(rows, key.len(), rows, Ties::Stable).0)?;
        let order = self.graph.tentatively(|| self.graph.sort(key, shape));
        let is_stored = || self.context.stored_name(&self.graph.nodes(), order).is_some_and(|(_, stored)| stored);
        (self.reusable.contains(&order) || is_stored()).then_some(order)
    }

    /// In sorted order, the rows whose word differs from that of the row before, and the first row.
    pub(super) fn run_starts(&self, order: Permutation, word: &[Bit], rows: usize) -> Bit {
        let graph = self.graph;
        let sorted: Vec<Bit> = secret_planes(word).into_iter().map(|bit| graph.forward(order, bit)).collect();
        let before: Vec<Bit> = sorted.iter().map(|&bit| graph.delay(bit, 1, rows)).collect();
        graph.not(graph.and(graph.equal_words(&sorted, &before), graph.delay(Bit::ONE, 1, rows)))
    }

    /// The rows that end a run, from those that start one.
    pub(super) fn run_ends(&self, starts: Bit, rows: usize) -> Bit {
        let rest = rows.saturating_sub(1);
        self.graph.concat(&[(self.graph.slice(starts, 1, rest), rest), (Bit::ONE, rows.min(1))])
    }
}
