//! Makes an alignment by merging the orders of its sides, of which owners have done most of the sorting.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Num, Permutation};
use orq_cost::Pattern;

use super::key_columns::{KeyColumns, common_codes, orders_of};
use crate::operators::sort::{Run, SortedList, Sorter, merged_positions};
use crate::physical::{Method, prefers_merge};
use crate::rewrite::Rule;

/// The runs of an alignment's brackets and points.
pub struct SideRuns {
    brackets: Run,
    points: Run,
    /// If no two brackets have the same values, these are the planes of the word that mark a dummy or a NULL.
    valueless: Option<Vec<usize>>,
}

impl SideRuns {
    /// The runs of the brackets and the points, if merging them is cheaper than a sort.
    pub fn new(sorter: &Sorter<'_>, sides: &[KeyColumns; 2], key_bits: usize) -> Result<Option<SideRuns>, SqlError> {
        let graph = sorter.graph;
        let known = orders_of(sorter.orders, Some(sides));
        if !prefers_merge(sorter.optimizer, sides.each_ref().map(|side| side.rows.len()), known, key_bits) {
            return Ok(None);
        }
        let Some(codes) = common_codes(graph, sides) else { return Ok(None) };
        let mut flags = Vec::new();
        for code in codes[0].iter().rev() {
            flags.push(flags.last().map_or(0, |flag| flag + 1) + code.len());
        }
        flags.extend(flags.last().map(|flag| flag + 1));
        Ok(Some(SideRuns {
            brackets: run_of(sorter, &sides[0], &codes[0])?,
            points: run_of(sorter, &sides[1], &codes[1])?,
            valueless: known[0].sorted.is_some_and(|sorted| sorted.is_unique).then_some(flags),
        }))
    }

    fn rows(&self) -> usize {
        2 * self.brackets.rows + self.points.rows
    }

    pub fn name(&self, graph: &Graph) -> Permutation {
        let SideRuns { brackets, points, .. } = self;
        let orders = Vec::from_iter([brackets, points, brackets].iter().filter_map(|run| run.order));
        graph.merged_name(&orders, &[&brackets.word[..], &points.word].concat(), self.rows())
    }

    /// The order of `brackets ++ points ++ brackets`. A plane below the key puts closers after the points of their key.
    pub fn merged(&self, sorter: &mut Sorter<'_>) -> Result<Permutation, SqlError> {
        let graph = sorter.graph;
        let SideRuns { brackets, points, .. } = self;
        let count = brackets.rows;
        let above = |tie: Bit, run: &Run| Run { word: [&[tie], &run.word[..]].concat(), ..run.clone() };
        let sorted_points = above(Bit::ZERO, points).sorted(graph);
        let merge = |ends: &SortedList| merged_positions(graph, sorter.optimizer, [ends, &sorted_points]);
        let [opener_positions, point_positions, closer_positions] = match &self.valueless {
            Some(flags) => {
                let [ends, points] = merge(&paired(graph, &brackets.sorted(graph), flags));
                let end = |start| brackets.unsorted(graph, graph.take(ends, Pattern::Stride { start, step: 2, count }));
                [end(0), points, end(1)]
            }
            None => {
                let both =
                    Run::merged(graph, sorter.optimizer, [&above(Bit::ZERO, brackets), &above(Bit::ONE, brackets)])?;
                let [ends, points] = merge(&both.sorted(graph));
                let ends: Num = both.unsorted(graph, ends);
                [graph.slice(ends, 0, count), points, graph.slice(ends, count, count)]
            }
        };
        let point_positions = points.unsorted(graph, point_positions);
        let positions =
            graph.concat(&[(opener_positions, count), (point_positions, points.rows), (closer_positions, count)]);
        let order = graph.place(positions, self.rows());
        let name = self.name(graph);
        graph.name_sort(order, name);
        sorter.merged.push(name);
        sorter.rules.fire(Rule::OwnerOrders);
        sorter.recorder.note(Method::BlockMerge { rows: self.rows() });
        Ok(order)
    }
}

/// The run of one side. A side that is no stored key has the same planes, with no dummies and no NULLs.
fn run_of(sorter: &Sorter<'_>, side: &KeyColumns, codes: &[Vec<Bit>]) -> Result<Run, SqlError> {
    let mut word = Vec::new();
    if let Some(key) = &side.stored {
        word = sorter.orders.word(key, codes);
        if let Some(run) = sorter.orders.run(key, &word)? {
            return Ok(run);
        }
    } else {
        for code in codes.iter().rev() {
            word.extend(code);
            word.push(Bit::ZERO);
        }
        word.push(Bit::ZERO);
    }
    Ok(Run::by_sorting(sorter.graph, sorter.optimizer, word, side.rows.len()))
}

/// Puts each bracket's closer right after its opener. Dummies and NULLs may repeat, so to keep the list sorted their
/// openers count as closers.
fn paired(graph: &Graph, brackets: &SortedList, flags: &[usize]) -> SortedList {
    let rows = 2 * brackets.rows;
    let is_valueless = graph.any(flags.iter().map(|&flag| brackets.word[flag]));
    let mut word = vec![graph.interleave(is_valueless, Bit::ONE, rows)];
    word.extend(brackets.word.iter().map(|&bit| graph.interleave(bit, bit, rows)));
    SortedList { rows, word }
}
