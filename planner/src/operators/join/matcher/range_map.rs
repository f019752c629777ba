//! A join through the range of its key, which takes no comparison.
//!
//! The senders' values are collected onto the range, with a row for each value, and are spread from there. An owner's
//! order among markers or into slots takes its part's rows to the range and back. The parties make such an order for
//! the rows that have none. The rule `range-join` is sound because they have verified each of the owners'.

use std::ops::Range;

use num_bigint::BigInt;
use orq_catalog::{OrderForm, SqlError};
use orq_circuit::{Bit, Graph, Permutation, Vector};
use orq_cost::{Keep, Pattern, Route, bits_for};

use super::key_columns::KeyColumns;
use crate::operators::limits::within_row_limit;
use crate::operators::reduce::Partial;
use crate::operators::sort::{OwnerOrders, PartOrder, Run, Sorter};
use crate::physical::{LEFT, MapFacts, Method, RIGHT, marking};
use crate::value::Movement;

/// The values `low`, `low + 1` and so on.
#[derive(Clone, Debug)]
struct KeyRange {
    low: BigInt,
    size: usize,
}

/// What a side's map would be made of.
pub struct RangeMapPlan<'a> {
    range: KeyRange,
    /// A side without stretches is the range itself.
    stretches: Vec<PlannedStretch<'a>>,
}

struct PlannedStretch<'a> {
    rows: Range<usize>,
    order: Option<PartOrder<'a>>,
}

#[derive(Clone, Debug)]
struct RangeMap {
    range: KeyRange,
    stretches: Vec<Stretch>,
}

/// Consecutive rows, with the order that maps them.
#[derive(Clone, Debug)]
struct Stretch {
    rows: Range<usize>,
    order: Permutation,
    length: usize,
    is_slotted: bool,
}

#[derive(Clone, Debug)]
pub struct RangeJoin {
    receiver: RangeMap,
    sender: RangeMap,
}

impl<'a> RangeMapPlan<'a> {
    /// The plan for a side that is a range itself, or some of whose owners have mapped their parts.
    pub fn of(orders: OwnerOrders<'a>, side: &KeyColumns) -> Option<RangeMapPlan<'a>> {
        let graph = orders.graph;
        let number = side.number()?.number(graph);
        let int = number.has_int().then(|| number.int(graph))?;
        let low = int.offset().clone();
        let Some(key) = &side.stored else {
            let rows = side.rows.len();
            let is_range = rows > 1 && int.bits() == graph.tentatively(|| graph.row_bits(rows));
            return is_range.then(|| RangeMapPlan { range: KeyRange { low, size: rows }, stretches: Vec::new() });
        };
        let table = &orders.schema.tables[key.table];
        let mut size = None;
        let mut stretches: Vec<PlannedStretch> = Vec::new();
        for part in orders.parts(key) {
            let order = part.order(table, |order| order.form != OrderForm::Sorted && order.columns == key.places);
            size = size.or_else(|| order?.definition.range(table));
            match stretches.last_mut() {
                Some(last) if last.order.is_none() && order.is_none() => last.rows.end = part.rows.end,
                _ => stretches.push(PlannedStretch { rows: part.rows, order }),
            }
        }
        Some(RangeMapPlan { range: KeyRange { low, size: size? }, stretches })
    }

    pub fn facts(&self) -> MapFacts {
        let mut facts = MapFacts { range: self.range.size, ..MapFacts::default() };
        for stretch in &self.stretches {
            match stretch.order {
                Some(order) if order.definition.form == OrderForm::Slots => facts.slotted += order.length,
                Some(order) => facts.marked += order.length,
                None => {
                    facts.unmapped_rows += stretch.rows.len();
                    facts.unmapped_stretches += 1;
                }
            }
        }
        facts
    }

    fn emit(self, sorter: &mut Sorter<'_>, side: &KeyColumns) -> Result<RangeMap, SqlError> {
        let RangeMapPlan { range, stretches: planned } = self;
        let mut stretches = Vec::new();
        for PlannedStretch { rows, order } in planned {
            stretches.push(match order {
                Some(own) => {
                    let is_slotted = own.definition.form == OrderForm::Slots;
                    Stretch { rows, order: own.permutation(sorter.graph), length: own.length, is_slotted }
                }
                None => among_markers(sorter, side, rows, &range)?,
            });
        }
        Ok(RangeMap { range, stretches })
    }
}

/// Has the parties sort some rows among markers. A row outside the range comes after the last marker.
fn among_markers(
    sorter: &mut Sorter<'_>,
    side: &KeyColumns,
    rows: Range<usize>,
    range: &KeyRange,
) -> Result<Stretch, SqlError> {
    let graph = sorter.graph;
    let markers = range.size + 1;
    let length = within_row_limit(markers as u128 + rows.len() as u128)?;
    let int = side.columns[0].number(graph).int(graph);
    let mut word = int.word(graph, &range.low, bits_for(markers) as usize);
    word.push(graph.not(int.between(graph, &range.low, &(&range.low + range.size - 1))));
    let word = Vec::from_iter(word.into_iter().map(|bit| graph.slice(bit, rows.start, rows.len())));
    let markers = Run { rows: markers, order: None, word: [graph.row_bits(markers), vec![Bit::ZERO]].concat() };

    let mut merged = None;
    if marking(sorter.optimizer, [markers.rows, rows.len()], word.len() - 1).merges {
        let own = Run::by_sorting(graph, sorter.optimizer, word.clone(), rows.len());
        sorter.recorder.note(Method::BlockMerge { rows: length });
        merged = Run::merged(graph, sorter.optimizer, [&markers, &own])?.order;
    }
    let both = |(&marker, &row): (&Bit, &Bit)| graph.concat(&[(marker, markers.rows), (row, rows.len())]);
    let order = match merged {
        Some(order) => order,
        None => sorter
            .sort_blocks(&Vec::from_iter(markers.word.iter().zip(&word).map(both)), &[markers.rows, rows.len()])?,
    };
    sorter.store(order);
    Ok(Stretch { rows, order, length, is_slotted: false })
}

impl RangeJoin {
    /// Maps a receiver and a sender, of which at least one has a [`RangeMapPlan`]. The other then takes its range.
    pub fn new(sorter: &mut Sorter<'_>, sides: &[KeyColumns; 2]) -> Result<RangeJoin, SqlError> {
        let plans = sides.each_ref().map(|side| RangeMapPlan::of(sorter.orders, side));
        let known = plans.iter().flatten().next().map(|plan| plan.range.clone());
        let range = known.ok_or_else(|| SqlError::new("a join through a range has no side that is mapped to one"))?;
        let mut emit = |plan: Option<RangeMapPlan<'_>>, side: &KeyColumns| {
            let whole = vec![PlannedStretch { rows: side.rows.clone(), order: None }];
            plan.unwrap_or(RangeMapPlan { range: range.clone(), stretches: whole }).emit(sorter, side)
        };
        let [receiver, sender] = plans;
        Ok(RangeJoin { receiver: emit(receiver, &sides[LEFT])?, sender: emit(sender, &sides[RIGHT])? })
    }

    /// For each receiver, the aggregate over its senders.
    pub fn carry(&self, graph: &Graph, partial: &Partial) -> Partial {
        let from = &self.sender.range;
        let to = &self.receiver.range;
        let first = (&from.low).max(&to.low);
        let end = (&from.low + from.size).min(&to.low + to.size);
        let distance = |a: &BigInt, b: &BigInt| usize::try_from(b - a).unwrap_or(0);
        let common = distance(first, &end);
        if common == 0 {
            return partial.emptied(graph);
        }
        let in_common = Pattern::Stride { start: distance(&from.low, first), step: 1, count: common };
        let before = distance(&to.low, first);
        let collected = self.sender.collect(graph, partial).moved(graph, Movement::Take(in_common));
        let values = collected.padded(graph, before, common, to.size - before - common);
        values.map(|bit| self.receiver.spread(graph, bit), |num| self.receiver.spread(graph, num))
    }
}

impl RangeMap {
    /// For each value of the range, the aggregate over the rows that have it.
    fn collect(&self, graph: &Graph, partial: &Partial) -> Partial {
        let size = self.range.size;
        let collect = |stretch: &Stretch| {
            let own = partial.within(graph, stretch.rows.clone());
            if own.combine.needs_scan() && !stretch.is_slotted {
                return stretch.scan(graph, &own, size);
            }
            own.map(|bit| stretch.collect(graph, bit, size), |num| stretch.collect(graph, num, size))
        };
        self.stretches.iter().map(collect).reduce(|a, b| a.plus(graph, &b)).unwrap_or_else(|| partial.clone())
    }

    /// Gives each row the entry of its key. A dummy and a NULL get anything.
    fn spread<V: Vector>(&self, graph: &Graph, values: V) -> V {
        if self.stretches.is_empty() {
            return values;
        }
        let spread = |stretch: &Stretch| (stretch.spread(graph, values, self.range.size), stretch.rows.len());
        graph.concat(&Vec::from_iter(self.stretches.iter().map(spread)))
    }
}

impl Stretch {
    fn collect<V: Vector>(&self, graph: &Graph, values: V, size: usize) -> V {
        let own = (values, self.rows.len());
        let others = (V::zero(graph), self.length - self.rows.len());
        if self.is_slotted {
            return graph.route(self.order, Route::Forward, Keep::all(size), graph.concat(&[own, others]));
        }
        let before = graph.route(self.order, Route::Sweep, Keep::all(size + 1), graph.concat(&[others, own]));
        graph.slice(before, 1, size).minus(graph, graph.slice(before, 0, size))
    }

    /// Each marker ends a segment that has the rows of the value before it.
    fn scan(&self, graph: &Graph, partial: &Partial, size: usize) -> Partial {
        let Stretch { order, length, .. } = *self;
        let is_marker = graph.concat(&[(Bit::ONE, size + 1), (Bit::ZERO, self.rows.len())]);
        let starts = graph.delay(graph.forward(order, is_marker), 1, length);
        let list = partial.padded(graph, size + 1, self.rows.len(), 0);
        let sorted = list.moved(graph, Movement::Route(order, Route::Forward, Keep::all(length)));
        let later_markers = Keep::Span { start: 1, count: size };
        sorted
            .segmented_scan(graph, starts, length)
            .moved(graph, Movement::Route(order, Route::Backward, later_markers))
    }

    fn spread<V: Vector>(&self, graph: &Graph, values: V, size: usize) -> V {
        let rows = self.rows.len();
        let zero = V::zero(graph);
        if self.is_slotted {
            let slots = graph.concat(&[(values, size), (zero, self.length - size)]);
            return graph.route(self.order, Route::Backward, Keep::all(rows), slots);
        }
        // Each marker takes back what the one before it added.
        let changes =
            graph.concat(&[(values, size), (zero, 1)]).minus(graph, graph.concat(&[(zero, 1), (values, size)]));
        let list = graph.concat(&[(changes, size + 1), (zero, rows)]);
        graph.route(self.order, Route::Sweep, Keep::Span { start: size + 1, count: rows }, list)
    }
}
