//! When a limit keeps few rows, wide text does not move with all the rows. A marker for each chosen row goes back along
//! the order, and picks its text by an inner product. Costly outputs wait likewise, in `output`.
//!
//! The rule is sound because each marker is set in exactly the row that the order puts in its place. No row number is
//! opened.

use orq_circuit::{Bit, Permutation, Text};
use orq_cost::{Keep, Route};

use super::sorter::Sorter;
use crate::operators::relation::Relation;
use crate::physical::{Method, prefers_late_fetch};
use crate::rewrite::Rule;
use crate::value::{Data, Movement};

/// Takes `count` rows of the order, from `start`.
pub fn span_of(sorter: &Sorter<'_>, relation: &Relation, order: Permutation, start: usize, count: usize) -> Relation {
    let graph = sorter.graph;
    let rows = relation.rows;
    let mut span = relation.moved(graph, Movement::Route(order, Route::Forward, Keep::Span { start, count }), count);
    let mut texts = Vec::new();
    for (id, column) in &relation.columns {
        if let Data::Text(text) = &column.data {
            texts.push((id, text));
        }
    }
    let text_planes = texts.iter().map(|(_, text)| 8 * text.max_bytes()).sum();
    if !prefers_late_fetch(sorter.optimizer, count, text_planes) {
        return span;
    }
    sorter.rules.fire(Rule::LateFetch);
    sorter.recorder.note(Method::LateFetch);
    let marker = |place: usize| {
        graph.backward(order, graph.concat(&[(Bit::ZERO, place), (Bit::ONE, 1), (Bit::ZERO, rows - place - 1)]))
    };
    let markers: Vec<Bit> = (start..start + count).map(marker).collect();
    for (id, text) in texts {
        let planes: Vec<Bit> = text.planes().into_iter().map(|plane| graph.tabulate(&markers, plane, rows)).collect();
        if let Some(column) = span.columns.get_mut(id) {
            column.data = Data::Text(Text::from_planes(&planes));
        }
    }
    span
}
