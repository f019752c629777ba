//! `DISTINCT` in an aggregate.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::partial::{Combine, Partial};
use crate::logical::{Aggregate, Aggregates, ColumnId};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::operators::sort::{Sorter, matching_word, ranked_group_word, run_starts};
use crate::value::Column;

/// Turns each `DISTINCT` into a filter that passes one row for each value in each group of the `keys`.
pub fn without_distinct(
    sorter: &mut Sorter<'_>,
    evaluator: &mut Evaluator<'_>,
    input: &mut Relation,
    keys: &[ColumnId],
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Aggregates, SqlError> {
    let graph = sorter.graph;
    let mut aggregates = aggregates.to_vec();
    for (_, aggregate) in &mut aggregates {
        if aggregate.distinct.is_empty() {
            continue;
        }
        let values = evaluator.columns_for(input, &std::mem::take(&mut aggregate.distinct))?;
        if input.is_unique(&[keys, &values].concat(), &values) {
            continue;
        }
        let passes = evaluator.holds(input, std::slice::from_ref(&aggregate.filter))?;
        let value: Vec<Bit> = values.iter().flat_map(|id| input.columns[id].key(graph, false, false)).collect();
        let mut word = matching_word(graph, sorter.rules, &value, input.rows);
        let first_rows = if keys.is_empty() {
            first_of_each_value(sorter, &word, graph.and(input.valid, passes), input.rows)?
        } else {
            // With the groups on top, this sort serves the grouping too.
            word.push(passes);
            word.extend(ranked_group_word(sorter, input, keys)?);
            let order = sorter.gather(&word, input.rows)?;
            graph.backward(order, run_starts(graph, order, &word, input.rows))
        };
        let is_first = evaluator.names.fresh("first");
        input.add(is_first, Column::boolean(first_rows));
        *aggregate = aggregate.clone().filtered(is_first.into());
    }
    Ok(aggregates)
}

/// Of the rows that count, the first with each word. The sort leaves out which rows count, so it serves every filter.
fn first_of_each_value(sorter: &mut Sorter<'_>, word: &[Bit], counts: Bit, rows: usize) -> Result<Bit, SqlError> {
    let graph = sorter.graph;
    let order = sorter.gather(word, rows)?;
    let starts = run_starts(graph, order, word, rows);
    if counts == Bit::ONE {
        return Ok(graph.backward(order, starts));
    }
    let counted = Partial::of_word(graph, graph.forward(order, counts), Vec::new(), Combine::First);
    let so_far = counted.segmented_scan(graph, starts, rows).present;
    Ok(graph.backward(order, graph.or(starts, graph.not(graph.delay(so_far, 1, rows)))))
}
