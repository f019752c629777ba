//! When the points of an alignment have been sorted already, the brackets are sorted alone and the two runs are merged.
//!
//! Sound because each row carries its number and its block: among equal keys, openers come before points and points
//! before closers, which is all that a sweep asks of the order.

use orq_circuit::{Bit, Permutation};
use orq_cost::{Pattern, bits_for};

use super::matcher::Side;
use super::order::secret_planes;
use super::{Lowering, Result, within_row_limit};
use crate::rewrite::Rule;

/// The planes that tell openers, points and closers apart.
const BLOCKS: [[bool; 3]; 2] = [[false, true, false], [false, false, true]];

impl Lowering<'_> {
    /// The order of `brackets ++ points ++ brackets` by `key`, if a merge is the cheapest way to it.
    pub(super) fn merged_order(&mut self, brackets: &Side, points: &Side, key: &[Bit]) -> Result<Option<Permutation>> {
        let graph = self.graph;
        let few = brackets.rows;
        let many = points.rows;
        let rows = within_row_limit(2 * few as u128 + many as u128)?;
        let own_key = secret_planes(&points.word);
        let is_hashed = self.short_width(points.word.len(), rows) < points.word.len();
        if is_hashed || own_key.is_empty() || self.existing_sort(key, rows).is_some() {
            return Ok(None);
        }
        // Owners that are online sort their own runs, unless one member may sort all of it.
        let has_sorter = |key: &[Bit]| (self.has_sorter)(&graph.nodes(), &secret_planes(key));
        let own = self.longer_sort(&own_key).or_else(|| self.existing_sort(&own_key, many));
        if (own.is_none() && !has_sorter(&own_key)) || has_sorter(key) {
            return Ok(None);
        }
        let brackets_have_sorter = has_sorter(&brackets.word);
        let planes = bits_for(rows) as usize + BLOCKS.len() + key.len();
        let Some((shape, merge)) = self.prices.merge(rows, planes) else { return Ok(None) };
        let moves = (rows * planes) as f64 * (self.prices.travel + self.prices.reshare);
        let price = moves + merge + if brackets_have_sorter { 0.0 } else { self.prices.full_sort(2 * few, key.len()) };
        if price >= self.prices.full_sort(rows, key.len()) || !self.rules.fire(Rule::MergeRuns) {
            return Ok(None);
        }

        let both_ends = |plane: Bit| graph.concat(&[0, few + many].map(|start| (graph.slice(plane, start, few), few)));
        let own = own.map_or_else(|| self.sort_blocks(&own_key, &[many]), Ok)?;
        let twice: Vec<Bit> = match brackets_have_sorter {
            true => brackets.word.iter().map(|&plane| graph.concat(&[(plane, few); 2])).collect(),
            false => key.iter().map(|&plane| both_ends(plane)).collect(),
        };
        let of_brackets = self.sort_blocks(&twice, &[few, few])?;
        let in_runs = |plane: Bit| {
            let falling = graph.take(graph.forward(of_brackets, both_ends(plane)), Pattern::Reverse);
            graph.concat(&[(falling, 2 * few), (graph.forward(own, graph.slice(plane, few, many)), many)])
        };
        let block =
            |bits: [bool; 3]| graph.concat(&Vec::from_iter(bits.map(Bit::constant).into_iter().zip([few, many, few])));
        let word = graph.row_bits(rows).into_iter().chain(BLOCKS.map(block)).chain(key.iter().copied());
        self.reusable.push(own);
        self.note(format!("merge of {rows} rows"));
        Ok(Some(graph.sort(&Vec::from_iter(word.map(in_runs)), shape)))
    }
}
