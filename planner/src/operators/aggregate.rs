//! Grouping: by nothing, by a key of the input, over a small domain, or by sorting.

use orq_circuit::Bit;
use orq_cost::{Keep, Route};

use super::partial::{Partial, Reduction};
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr};
use crate::rewrite::Rule;
use crate::rewrite::pre_aggregate::Aggregates;
use crate::value::{Column, Movement};

/// The key columns, whether each row is a group, and the aggregates.
pub type Groups = (Vec<Column>, Bit, Vec<Partial>);

impl Lowering<'_> {
    pub(super) fn aggregate_operator(
        &mut self,
        input: Relation,
        keys: &[(ColumnId, Expr)],
        aggregates: &[(ColumnId, Aggregate)],
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let what = self.describe_columns(aggregates.iter().map(|(id, _)| *id));
        let by = self.describe_columns(keys.iter().map(|(id, _)| *id));
        let detail = if keys.is_empty() { what } else { format!("{what} by {by}").trim().to_owned() };
        self.operator("Aggregate", detail, &[input.operator], |this| {
            let grouped = this.aggregate(input, keys, aggregates)?.keeping(wanted);
            this.trimmed(grouped)
        })
    }

    fn aggregate(
        &mut self,
        mut input: Relation,
        keys: &[(ColumnId, Expr)],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Relation> {
        let ids = self.columns_for(&mut input, keys.iter().map(|(_, key)| key))?;
        let independent = self.independent_keys(&input, &ids);
        let groups = |ids: &[ColumnId], size: &dyn Fn(&Column) -> usize| {
            ids.iter().fold(1usize, |product, id| product.saturating_mul(size(&input.columns[id])))
        };
        let bound = groups(&independent, &Column::groups);
        let domain = groups(&ids, &|column| column.domain().saturating_add(usize::from(column.null != Bit::ZERO)));

        let (mut output, key_columns, columns);
        if !keys.is_empty() && (input.rows == 0 || (input.is_unique(&ids, &[]) && self.rules.fire(Rule::ReduceKeys))) {
            self.note("each row is a group");
            let exprs: Vec<Expr> =
                aggregates.iter().map(|(_, aggregate)| aggregate.over_one_row(&Expr::TRUE)).collect();
            key_columns = ids.iter().map(|id| input.columns[id].clone()).collect();
            columns = self.evaluate_all(&input, &exprs)?;
            output = Relation { valid: input.valid, ..self.relation(input.rows) };
        } else {
            let calls = self.without_repeats(&mut input, &ids, aggregates)?;
            let reductions: Vec<Reduction> =
                calls.iter().map(|(_, call)| self.reduction(&input, call)).collect::<Result<_>>()?;
            let (rows, (grouped_keys, valid, partials)) = if keys.is_empty() {
                (1, self.group_one_hot(&input, &[], &reductions))
            } else if domain <= input.rows.max(2) && self.rules.fire(Rule::GroupByDomain) {
                (domain, self.group_over_domain(&input, &ids, &reductions, &calls)?)
            } else {
                (input.rows, self.group_by_sorting(&input, &ids, &reductions)?)
            };
            let most = input.most_alike(&ids, &[]);
            let finish = |(reduction, partial)| self.finished(reduction, partial, most, Some(input.bound));
            key_columns = grouped_keys;
            columns = reductions.iter().zip(&partials).map(finish).collect::<Result<Vec<_>>>()?;
            output = Relation { valid: if keys.is_empty() { Bit::ONE } else { valid }, ..self.relation(rows) };
        }
        if !keys.is_empty() {
            output.bound = output.bound.min(bound).min(input.bound);
        }
        let all_ids = keys.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id));
        for (id, column) in all_ids.zip(Vec::into_iter(key_columns).chain(columns)) {
            output.add(id, column);
        }
        let key = keys.iter().zip(&ids).filter(|(_, id)| independent.contains(id)).map(|((id, _), _)| *id);
        output.facts.add_key(key.collect(), Vec::new());
        Ok(output)
    }

    /// Turns `DISTINCT` into a filter that passes one row for each value in each group.
    pub(super) fn without_repeats(
        &mut self,
        input: &mut Relation,
        keys: &[ColumnId],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Aggregates> {
        let graph = self.graph;
        let mut aggregates = aggregates.to_vec();
        for (_, aggregate) in aggregates.iter_mut().filter(|(_, aggregate)| !aggregate.distinct.is_empty()) {
            let values = self.columns_for(input, &std::mem::take(&mut aggregate.distinct))?;
            if input.is_unique(&[keys, &values].concat(), &values) {
                continue;
            }
            let passes = self.holds(input, std::slice::from_ref(&aggregate.filter))?;
            let value: Vec<Bit> = values.iter().flat_map(|id| input.columns[id].key(graph, false, false)).collect();
            let word = [self.shortened(&value, input.rows), vec![passes], self.group_word(input, keys)].concat();
            let order = self.gathering_sort(&word, input.rows)?;
            let first = self.names.fresh("first");
            input.add(first, Column::boolean(graph.backward(order, self.run_starts(order, &word, input.rows))));
            *aggregate = aggregate.clone().filtered(first.into());
        }
        Ok(aggregates)
    }

    /// The rows in sorted order, of which the last of each group is valid and has its aggregates.
    fn group_by_sorting(&mut self, input: &Relation, keys: &[ColumnId], reductions: &[Reduction]) -> Result<Groups> {
        let graph = self.graph;
        let rows = input.rows;
        let word = self.group_word(input, keys);
        let order = self.gathering_sort(&word, rows)?;
        if self.is_unfiltered(input) {
            self.reusable.push(order);
        }
        let sorted = Movement::Route(order, Route::Forward, Keep::all(rows));
        let starts = self.run_starts(order, &word, rows);
        let columns = keys.iter().map(|id| input.columns[id].moved(graph, sorted)).collect();
        // Invalid rows are in groups of their own, so they need no mask.
        let scanned =
            |reduction: &Reduction| reduction.start(graph, Bit::ONE).moved(graph, sorted).scanned(graph, starts, rows);
        Ok((
            columns,
            graph.and(graph.forward(order, input.valid), self.run_ends(starts, rows)),
            reductions.iter().map(scanned).collect(),
        ))
    }
}
