//! A join on stored keys that are unique on both sides sorts each row once, with no brackets, and a row takes its match
//! from the row before it.
//!
//! Sound because a stable sort of `senders ++ receivers` puts a sender right before the one receiver with its key. The
//! keys must be unique among all rows, valid or not, so they are a table's own and it has no padding.

use orq_circuit::{Graph, Input, InputVector, Op, Permutation, Vector};
use orq_cost::{Keep, Route};

use super::matcher::{Cargo, Link, Matcher, Side};
use super::partial::Partial;
use super::{Lowering, Result, within_row_limit};
use crate::rewrite::Rule;
use crate::value::Movement;

/// For each receiver, the partial of the row before it.
pub fn from_neighbour(
    graph: &Graph,
    order: Permutation,
    partial: &Partial,
    senders: usize,
    receivers: usize,
) -> Partial {
    let rows = senders + receivers;
    let sorted = partial
        .padded(graph, 0, senders, receivers)
        .moved(graph, Movement::Route(order, Route::Forward, Keep::all(rows)));
    let back = Movement::Route(order, Route::Backward, Keep::Span { start: senders, count: receivers });
    sorted.delayed(graph, 1, rows).moved(graph, back)
}

impl Lowering<'_> {
    /// Whether the side's word has all the planes of a key that is never NULL, as its owners shared them.
    fn has_stored_key(&self, side: &Side) -> bool {
        let nodes = self.graph.nodes();
        let inputs = side
            .word
            .iter()
            .filter_map(|bit| if let Op::Input(input) = nodes.get(bit.id()).op { Some(input) } else { None });
        let inputs: Vec<Input> = inputs.collect();
        let Some(&Input { table, .. }) = inputs.first() else { return false };
        let definition = &self.schema.tables[table as usize];
        let is_there = |&place: &usize| {
            let plane =
                |bit: usize| Input { table, part: InputVector::Plane { column: place as u32, bit: bit as u32 } };
            let column = &definition.columns[place];
            !column.nullable && (0..column.encoding.width()).all(|bit| inputs.contains(&plane(bit)))
        };
        !self.context.tables[table as usize].padded && definition.keys.iter().any(|key| key.iter().all(is_there))
    }

    /// A matcher by neighbours, if it can carry the cargo and is cheaper than an alignment.
    pub(super) fn unique_matcher(&mut self, sides: &[Side; 2], cargo: Cargo) -> Result<Option<Matcher>> {
        let [receiver, sender] = sides;
        let graph = self.graph;
        let prices = &self.prices;
        let (Cargo::Planes(planes), true) = (cargo, sides.iter().all(|side| self.has_stored_key(side))) else {
            return Ok(None);
        };
        let rows = within_row_limit(sender.rows as u128 + receiver.rows as u128)?;
        let bits = self.short_width(sender.word.len(), rows);
        let moves = (rows * (bits + 2 * planes)) as f64 * (prices.travel + prices.reshare);
        let price = prices.full_sort(rows, bits) + moves + (rows * bits) as f64 * prices.gate;
        let aligned = self.alignment_price([receiver.rows, sender.rows], bits, planes, self.is_aligned(sides));
        if price >= aligned || !self.rules.fire(Rule::UniqueJoin) {
            return Ok(None);
        }
        self.note("neighbours");
        let both = sender
            .word
            .iter()
            .zip(&receiver.word)
            .map(|(&a, &b)| graph.concat(&[(a, sender.rows), (b, receiver.rows)]));
        let word = self.shortened(&Vec::from_iter(both), rows);
        let order = self.sort_blocks(&word, &[sender.rows, receiver.rows])?;
        self.reusable.push(order);
        let receivers = Keep::Span { start: sender.rows, count: receiver.rows };
        let is_alone = graph.route(order, Route::Backward, receivers, self.run_starts(order, &word, rows));
        let receiver = Side { usable: graph.and_not(receiver.usable, is_alone), ..receiver.clone() };
        Ok(Some(Matcher { link: Link::Neighbours(order), receiver, sender: sender.clone() }))
    }
}
