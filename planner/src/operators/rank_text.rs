//! Text from a small table travels as its rank there, and is looked up again only where its bytes are read.
//!
//! Sound because equal texts get the same rank, ranks are in the texts' order, and the sorted texts stay secret.

use std::rc::Rc;

use orq_circuit::{Bit, Text};

use super::partial::{Choice, Partial};
use super::relation::Relation;
use super::{Lowering, Result};
use crate::rewrite::Rule;
use crate::value::{Column, Data, Ranks};

/// Looking a rank up costs a gate for each row of the dictionary.
const MAX_RANKED_ROWS: usize = 256;

/// The sort pays if some table is this many times larger.
const MIN_GROWTH: usize = 16;

impl Lowering<'_> {
    /// Ranks the texts of a relation whose columns are about to spread to `receivers` rows.
    pub(super) fn rank_texts(&mut self, relation: &mut Relation, receivers: usize) -> Result<()> {
        let graph = self.graph;
        let rows = relation.rows;
        if !(2..=MAX_RANKED_ROWS.min(self.largest_table / MIN_GROWTH)).contains(&rows) || receivers <= rows {
            return Ok(());
        }
        for column in relation.columns.values_mut() {
            let Data::Text(text) = &column.data else { continue };
            if 8 * text.max_bytes() < rows.max(32) || !self.rules.fire(Rule::RankText) {
                continue;
            }
            self.note("text by rank");
            let order = self.sort_blocks(&text.key(), &[rows])?;
            self.reusable.push(order);
            let sorted: Vec<Bit> = text.planes().into_iter().map(|plane| graph.forward(order, plane)).collect();
            let places =
                Partial::of_word(graph, self.run_starts(order, &text.key(), rows), graph.row_bits(rows), Choice::Last);
            let code =
                places.scanned(graph, Bit::ZERO, rows).word.into_iter().map(|bit| graph.backward(order, bit)).collect();
            let data = Data::Ranked(Rc::new(Ranks { texts: Text::from_planes(&sorted), rows }), code);
            *column = Column { data, ..column.clone() };
        }
        Ok(())
    }
}
