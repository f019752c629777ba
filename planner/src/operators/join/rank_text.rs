//! Text from a small table travels as its rank there, and is looked up again only where its bytes are read.
//!
//! The rule is sound because equal texts get the same rank, ranks are in the texts' order, and the sorted texts stay
//! secret.

use std::rc::Rc;

use orq_catalog::SqlError;
use orq_circuit::{Bit, Text};

use crate::operators::relation::Relation;
use crate::operators::sort::{Sorter, ranks_along};
use crate::physical::Method;
use crate::rewrite::Rule;
use crate::value::{Data, Ranks};

/// Looking a rank up costs a gate for each row of the dictionary.
const MAX_RANKED_ROWS: usize = 256;

/// The sort pays if some table is this many times larger.
const MIN_GROWTH: usize = 16;

/// A narrower text travels as it is.
const MIN_RANKED_BITS: usize = 32;

/// Ranks the texts of a relation whose columns are about to spread to `receivers` rows.
pub fn rank_texts(
    sorter: &mut Sorter<'_>,
    relation: &mut Relation,
    receivers: usize,
    largest_table: usize,
) -> Result<(), SqlError> {
    let rows = relation.rows;
    let most_rows = MAX_RANKED_ROWS.min(largest_table / MIN_GROWTH);
    if !(2..=most_rows).contains(&rows) || receivers <= rows {
        return Ok(());
    }
    for column in relation.columns.values_mut() {
        if let Data::Text(text) = &column.data
            && 8 * text.max_bytes() >= rows.max(MIN_RANKED_BITS)
            && sorter.rules.fire(Rule::RankText)
        {
            column.data = ranked(sorter, text, rows)?;
        }
    }
    Ok(())
}

/// A text's rank is the number of the first row that has it, in sorted order.
fn ranked(sorter: &mut Sorter<'_>, text: &Text, rows: usize) -> Result<Data, SqlError> {
    let graph = sorter.graph;
    sorter.recorder.note(Method::RankText);
    let order = sorter.sort_blocks(&text.key(), &[rows])?;
    sorter.store(order);
    let sorted: Vec<Bit> = text.planes().into_iter().map(|plane| graph.forward(order, plane)).collect();
    let code = ranks_along(graph, order, &text.key(), rows);
    Ok(Data::Ranked(Rc::new(Ranks { texts: Text::from_planes(&sorted), rows }), code))
}
