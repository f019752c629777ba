//! An *alignment* sorts `brackets ++ points ++ brackets` stably by key, so that each bracket row opens and closes
//! around the points that match it. Prefix sums along that order carry values either way.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Graph, Permutation, Vector};
use orq_cost::{Keep, Route};

use super::band::BandWords;
use super::key_columns::KeyColumns;
use super::keys::JoinSide;
use super::merge_orders::SideRuns;
use super::merge_runs::merged_order;
use super::range_tree::RangeTree;
use crate::operators::reduce::Partial;
use crate::operators::sort::{Sorter, matching_word};
use crate::physical::{JoinAlgorithm, Method, Sweep};
use crate::value::Movement;

#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    order: Permutation,
    sweep: Sweep,
    brackets: usize,
    points: usize,
    /// Whether each bracket opens before all the points of its key, as it does unless a band has a low end.
    opens_first: bool,
}

/// Aligns a receiver and a sender, so that values can travel by `sweep`. The `columns` lead to their owners' orders,
/// which serve no band.
pub fn align(
    sorter: &mut Sorter<'_>,
    sides: &[JoinSide; 2],
    columns: Option<&[KeyColumns; 2]>,
    sweep: Sweep,
    band: Option<&BandWords>,
) -> Result<Alignment, SqlError> {
    let algorithm = if band.is_some() { JoinAlgorithm::BandAlignment(sweep) } else { JoinAlgorithm::Alignment(sweep) };
    sorter.recorder.note(Method::Join(algorithm));
    let [brackets, points] = sweep.brackets_first(sides.each_ref());
    let key = sort_key(sorter, brackets, points, band);
    let mut merged = None;
    if let Some(runs) = side_runs(sorter, columns, sweep, brackets.word.len())? {
        merged = Some(runs.merged(sorter)?);
    } else if band.is_none() {
        merged = merged_order(sorter, brackets, points, &key)?;
    }
    let order = match merged {
        Some(order) => order,
        None => sorter.sort_blocks(&key, &[brackets.rows, points.rows, brackets.rows])?,
    };
    sorter.store(order);
    let opens_first = band.is_none_or(|band| !band.low.is_strict && band.low.word.iter().all(|&bit| bit == Bit::ZERO));
    Ok(Alignment { order, sweep, brackets: brackets.rows, points: points.rows, opens_first })
}

/// Whether the alignment of these sides costs nothing: this query has it already, or the parties have stored it.
pub fn exists(sorter: &Sorter<'_>, sides: &[JoinSide; 2], columns: Option<&[KeyColumns; 2]>, sweep: Sweep) -> bool {
    let [brackets, points] = sweep.brackets_first(sides.each_ref());
    if brackets.rows == 0 {
        return false;
    }
    if let Ok(Some(runs)) = side_runs(sorter, columns, sweep, brackets.word.len()) {
        let name = runs.name(sorter.graph);
        return sorter.merged.contains(&name) || sorter.is_stored(name);
    }
    sorter.existing_sort(&sort_key(sorter, brackets, points, None), 2 * brackets.rows + points.rows).is_some()
}

fn side_runs(
    sorter: &Sorter<'_>,
    columns: Option<&[KeyColumns; 2]>,
    sweep: Sweep,
    key_bits: usize,
) -> Result<Option<SideRuns>, SqlError> {
    match columns {
        Some(columns) => SideRuns::new(sorter, &sweep.brackets_first(columns.clone()), key_bits),
        None => Ok(None),
    }
}

/// The word by which openers, points and closers are sorted, lowest plane first.
fn sort_key(sorter: &Sorter<'_>, brackets: &JoinSide, points: &JoinSide, band: Option<&BandWords>) -> Vec<Bit> {
    let graph = sorter.graph;
    let plane =
        |opener, point, closer| graph.concat(&[(opener, brackets.rows), (point, points.rows), (closer, brackets.rows)]);
    let keys = Vec::from_iter(brackets.word.iter().zip(&points.word).map(|(&end, &point)| plane(end, point, end)));
    let keys = matching_word(graph, sorter.rules, &keys, 2 * brackets.rows + points.rows);
    let Some(BandWords { point, low, high }) = band else { return keys };
    // Among equal values, a strict end moves to the other side of the points.
    let mut word = match (low.is_strict, high.is_strict) {
        (false, false) => Vec::new(),
        (true, false) => vec![plane(Bit::ONE, Bit::ZERO, Bit::ZERO)],
        (false, true) => vec![plane(Bit::ONE, Bit::ONE, Bit::ZERO)],
        (true, true) => vec![plane(Bit::ZERO, Bit::ONE, Bit::ZERO), plane(Bit::ONE, Bit::ZERO, Bit::ZERO)],
    };
    word.extend((0..point.len()).map(|bit| plane(low.word[bit], point[bit], high.word[bit])));
    word.extend(keys);
    word
}

impl Alignment {
    /// For each receiver, the aggregate over its senders.
    pub fn carry(self, graph: &Graph, partial: &Partial) -> Partial {
        let needs_scan = partial.combine.needs_scan();
        let tree = || RangeTree::new(graph, self.order, self.brackets, self.points);
        match self.sweep {
            Sweep::Spread if needs_scan => tree().spread(partial),
            Sweep::Spread => partial.map(|bit| self.spread(graph, bit), |num| self.spread(graph, num)),
            Sweep::Collect if needs_scan && self.opens_first => self.scan_points(graph, partial),
            Sweep::Collect if needs_scan => tree().collect(partial),
            Sweep::Collect => {
                let closer_less_opener = Keep::Ends { count: self.brackets };
                partial.map(
                    |bit| self.sum_points(graph, bit, closer_less_opener),
                    |num| self.sum_points(graph, num, closer_less_opener),
                )
            }
        }
    }

    /// For each row that is kept, the sum of `values` over the points up to it in the order.
    pub fn sum_points<V: Vector>(self, graph: &Graph, values: V, keep: Keep) -> V {
        let list = [(V::zero(graph), self.brackets), (values, self.points), (V::zero(graph), self.brackets)];
        graph.route(self.order, Route::Sweep, keep, graph.concat(&list))
    }

    pub fn point_rows(self) -> Keep {
        Keep::Span { start: self.brackets, count: self.points }
    }

    /// For each point, the sum of `values` over the brackets around it. A closer takes back what its opener added.
    fn spread<V: Vector>(self, graph: &Graph, values: V) -> V {
        let list = [(values, self.brackets), (V::zero(graph), self.points), (values.opposite(graph), self.brackets)];
        graph.route(self.order, Route::Sweep, self.point_rows(), graph.concat(&list))
    }

    /// For each bracket, the aggregate of the points since the last bracket opened.
    fn scan_points(self, graph: &Graph, partial: &Partial) -> Partial {
        let rows = 2 * self.brackets + self.points;
        let is_opener = graph.concat(&[(Bit::ONE, self.brackets), (Bit::ZERO, rows - self.brackets)]);
        let starts = graph.forward(self.order, is_opener);
        let list = partial.padded(graph, self.brackets, self.points, self.brackets);
        let sorted = list.moved(graph, Movement::Route(self.order, Route::Forward, Keep::all(rows)));
        let closers = Keep::Span { start: rows - self.brackets, count: self.brackets };
        sorted.segmented_scan(graph, starts, rows).moved(graph, Movement::Route(self.order, Route::Backward, closers))
    }
}
