//! `DISTINCT` in an aggregate.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use crate::logical::{Aggregate, Aggregates, ColumnId};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::operators::sort::{Sorter, group_word, matching_word, run_starts};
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
        word.push(passes);
        word.extend(group_word(graph, sorter.rules, input, keys));
        let order = sorter.gather(&word, input.rows)?;
        let is_first = evaluator.names.fresh("first");
        input.add(is_first, Column::boolean(graph.backward(order, run_starts(graph, order, &word, input.rows))));
        *aggregate = aggregate.clone().filtered(is_first.into());
    }
    Ok(aggregates)
}
