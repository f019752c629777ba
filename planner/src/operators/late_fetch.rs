//! When a limit keeps few rows, wide text does not move with all the rows. A marker for each chosen row goes back along
//! the order, and picks its text by an inner product. Costly outputs wait likewise, in `deliver`.
//!
//! Sound because each marker is set in exactly the row that the order puts in its place. No row number is opened.

use orq_circuit::{Bit, Permutation, Text};
use orq_cost::{Keep, Route};

use super::Lowering;
use super::relation::Relation;
use crate::rewrite::Rule;
use crate::value::{Column, Data, Movement};

impl Lowering<'_> {
    /// `count` rows of the order, from `start`.
    pub(super) fn span_of(&mut self, relation: &Relation, order: Permutation, start: usize, count: usize) -> Relation {
        let graph = self.graph;
        let rows = relation.rows;
        let mut span =
            relation.moved(graph, Movement::Route(order, Route::Forward, Keep::Span { start, count }), count);
        let texts = || {
            relation
                .columns
                .iter()
                .filter_map(|(id, it)| if let Data::Text(text) = &it.data { Some((id, text)) } else { None })
        };
        let planes = texts().map(|(_, text)| 8 * text.max_bytes()).sum::<usize>() as f64;
        let by_markers = count as f64 * (self.prices.travel + self.prices.reshare + planes * self.prices.entry);
        if count > 0 && by_markers < planes * self.prices.travel && self.rules.fire(Rule::LateFetch) {
            self.note("late fetch");
            let marker = |at: usize| {
                graph.backward(order, graph.concat(&[(Bit::ZERO, at), (Bit::ONE, 1), (Bit::ZERO, rows - at - 1)]))
            };
            let markers: Vec<Bit> = (start..start + count).map(marker).collect();
            for (id, text) in texts() {
                let planes: Vec<Bit> =
                    text.planes().into_iter().map(|plane| graph.tabulate(&markers, plane, rows)).collect();
                let moved = &span.columns[id];
                span.columns.insert(*id, Column { data: Data::Text(Text::from_planes(&planes)), ..moved.clone() });
            }
        }
        span
    }
}
