//! When a limit keeps few rows, wide text does not move with all the rows. Text from a smaller relation is fetched from
//! there by its row number. For other text, a marker for each chosen row goes back along the order, and picks it by an
//! inner product. Costly outputs wait likewise, in `output`.
//!
//! The rule is sound because a row number travels as the text would have, and each marker is set in exactly the row that
//! the order puts in its place. No row number is opened.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Permutation, Text};
use orq_cost::{Keep, Route};

use super::sorter::Sorter;
use crate::logical::{ColumnId, ColumnSet};
use crate::operators::relation::Relation;
use crate::physical::{Method, SourceFacts, prefers_late_fetch};
use crate::rewrite::Rule;
use crate::value::{Data, Movement, Origin, Path};

/// Takes `count` rows of the order, from `start`.
pub fn span_of(
    sorter: &mut Sorter<'_>,
    relation: &Relation,
    order: Permutation,
    start: usize,
    count: usize,
) -> Result<Relation, SqlError> {
    let graph = sorter.graph;
    let rows = relation.rows;
    let mut span = relation.moved(graph, Movement::Route(order, Route::Forward, Keep::Span { start, count }), count);
    let fetched = fetch_from_sources(sorter, &mut span, rows)?;
    let mut texts = Vec::new();
    for (id, column) in &relation.columns {
        if let Data::Text(text) = &column.data
            && !fetched.contains(id)
        {
            texts.push((id, text));
        }
    }
    let text_planes = texts.iter().map(|(_, text)| 8 * text.max_bytes()).sum();
    if !prefers_late_fetch(sorter.optimizer, count, text_planes) {
        return Ok(span);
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
    Ok(span)
}

/// Texts that have come from the same row of a source.
struct SourceTexts {
    path: Path,
    origin: Origin,
    texts: Vec<(ColumnId, Text)>,
}

/// Gives the rows that are left of `rows` their texts straight from the sources, where that pays. Returns those columns.
fn fetch_from_sources(sorter: &mut Sorter<'_>, span: &mut Relation, rows: usize) -> Result<ColumnSet, SqlError> {
    let graph = sorter.graph;
    let mut sources: Vec<SourceTexts> = Vec::new();
    for (&id, column) in &span.columns {
        let Some(origin) = column.origin.as_ref().filter(|origin| origin.rows < rows) else { continue };
        let (Data::Text(_), Data::Text(text)) = (&column.data, &origin.source.data) else { continue };
        let path = origin.path(graph);
        match sources.iter_mut().find(|source| source.path == path) {
            Some(source) => source.texts.push((id, text.clone())),
            None => sources.push(SourceTexts { path, origin: origin.clone(), texts: vec![(id, text.clone())] }),
        }
    }
    let count = span.rows;
    let mut fetched = ColumnSet::new();
    for SourceTexts { origin, texts, .. } in sources {
        let facts = SourceFacts { rows: origin.rows, bits: texts.iter().map(|(_, text)| 8 * text.max_bytes()).sum() };
        if count == 0 || !facts.late_fetch_pays(sorter.optimizer, rows, count) || !sorter.rules.fire(Rule::LateFetch) {
            continue;
        }
        sorter.recorder.note(Method::LateFetch);
        let numbers = graph.row_bits(origin.rows);
        let after_source = |source: Bit, own: Bit| graph.concat(&[(source, origin.rows), (own, count)]);
        let own_numbers = origin.carry(graph, &numbers);
        let word = Vec::from_iter(numbers.iter().zip(own_numbers).map(|(&source, own)| after_source(source, own)));
        let order = sorter.sort_blocks(&word, &[origin.rows, count])?;
        // Each row of the source takes back what the one before it added to the prefix sum.
        let fetch = |plane: Bit| {
            if plane.as_constant().is_some() {
                return plane;
            }
            let changes = after_source(graph.xor(plane, graph.delay(plane, 1, origin.rows)), Bit::ZERO);
            graph.route(order, Route::Sweep, Keep::Span { start: origin.rows, count }, changes)
        };
        for (id, text) in texts {
            if let Some(column) = span.columns.get_mut(&id) {
                column.data = Data::Text(Text::from_planes(&Vec::from_iter(text.planes().into_iter().map(fetch))));
            }
            fetched.insert(id);
        }
    }
    Ok(fetched)
}
