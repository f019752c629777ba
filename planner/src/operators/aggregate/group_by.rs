//! Gathers the facts of a grouping, has its algorithm chosen, and emits that.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::by_domain::{group_one_hot, group_over_domain};
use super::by_sorting::group_by_sorting;
use super::groups::Groups;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr};
use crate::operators::dependencies::KeyDomain;
use crate::operators::lowering::Lowering;
use crate::operators::recorder::describe_columns;
use crate::operators::reduce::{Reduction, without_distinct};
use crate::operators::relation::{Relation, ids_of};
use crate::operators::sort::{independent_keys, most_groups, trimmed};
use crate::physical::{GroupingAlgorithm, GroupingFacts, Method, OperatorKind, Payload, choose_grouping};
use crate::rewrite::Rule;
use crate::value::Column;

/// A grouping's output, before its columns are named.
struct Grouped {
    rows: usize,
    valid: Bit,
    keys: Vec<Column>,
    aggregates: Vec<Column>,
}

pub fn aggregate_operator(
    cx: &mut Lowering<'_>,
    input: Relation,
    keys: &[(ColumnId, Expr)],
    aggregates: &[(ColumnId, Aggregate)],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let names = &cx.evaluator.names;
    let kind = OperatorKind::Aggregate {
        aggregates: describe_columns(names, aggregates),
        keys: describe_columns(names, keys),
    };
    cx.recorder.begin(kind, &[&input]);
    let grouped = group_by(cx, input, keys, aggregates, wanted)?.keeping(wanted);
    Ok(cx.recorder.end(trimmed(&mut cx.sorter, grouped)?))
}

fn group_by(
    cx: &mut Lowering<'_>,
    mut input: Relation,
    keys: &[(ColumnId, Expr)],
    aggregates: &[(ColumnId, Aggregate)],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let ids = cx.evaluator.columns_for(&mut input, keys.iter().map(|(_, key)| key))?;
    let independent = independent_keys(cx.rules, &input, &ids);
    let most_groups = most_groups(cx.graph, &input, &independent);
    let values = |column: &Column| column.domain().saturating_add(usize::from(column.null != Bit::ZERO));
    let facts = GroupingFacts {
        rows: input.rows,
        has_keys: !ids.is_empty(),
        keys_are_unique: !ids.is_empty() && input.is_unique(&ids, &[]),
        key_domain: ids.iter().map(|id| values(&input.columns[id])).fold(1, usize::saturating_mul),
    };
    let algorithm = choose_grouping(cx.rules, &facts);
    cx.recorder.note(Method::Grouping(algorithm));
    let grouped = match algorithm {
        GroupingAlgorithm::EachRow => each_row(cx, &input, &ids, aggregates)?,
        GroupingAlgorithm::Total => reduce(cx, &mut input, &ids, aggregates, |cx, input, reductions| {
            Ok(Groups { valid: Bit::ONE, ..group_one_hot(cx.graph, cx.optimizer, input, &[], reductions) })
        })?,
        GroupingAlgorithm::Domain => reduce(cx, &mut input, &ids, aggregates, |cx, input, reductions| {
            cx.rules.fire(Rule::GroupByDomain);
            group_over_domain(cx, input, &ids, reductions, Payload::of(aggregates))
        })?,
        GroupingAlgorithm::Sort => reduce(cx, &mut input, &ids, aggregates, |cx, input, reductions| {
            let read = ids_of(keys).zip(&ids).filter(|(output, _)| wanted.contains(output)).map(|(_, &id)| id);
            group_by_sorting(&mut cx.sorter, input, &ids, &Vec::from_iter(read), reductions)
        })?,
    };

    let mut output = Relation { valid: grouped.valid, ..Relation::new(&mut cx.evaluator.names, grouped.rows) };
    if facts.has_keys {
        output.bound = output.bound.min(most_groups).min(input.bound);
    }
    output.add_all(keys, grouped.keys);
    output.add_all(aggregates, grouped.aggregates);
    let output_key = ids_of(keys).zip(&ids).filter(|(_, id)| independent.contains(id)).map(|(output_id, _)| output_id);
    output.dependencies.add_key(output_key.collect(), Vec::new());
    for (column, id) in ids_of(keys).zip(&ids).filter(|(_, id)| independent.contains(id)) {
        let size = input.columns[id].groups();
        if size < output.bound {
            output.dependencies.domains.push(KeyDomain { column, size });
        }
    }
    Ok(output)
}

/// Where each row is a group, each aggregate is an expression on that row.
fn each_row(
    cx: &mut Lowering<'_>,
    input: &Relation,
    keys: &[ColumnId],
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<Grouped, SqlError> {
    if input.rows > 0 {
        cx.rules.fire(Rule::ReduceKeys);
    }
    let exprs: Vec<Expr> = aggregates.iter().map(|(_, aggregate)| aggregate.over_one_row(&Expr::TRUE)).collect();
    Ok(Grouped {
        rows: input.rows,
        valid: input.valid,
        keys: keys.iter().map(|id| input.columns[id].clone()).collect(),
        aggregates: cx.evaluator.evaluate_all(input, &exprs)?,
    })
}

/// Evaluates the aggregates' arguments, has `group` combine them, and finishes the results.
fn reduce(
    cx: &mut Lowering<'_>,
    input: &mut Relation,
    keys: &[ColumnId],
    aggregates: &[(ColumnId, Aggregate)],
    group: impl FnOnce(&mut Lowering<'_>, &Relation, &[Reduction]) -> Result<Groups, SqlError>,
) -> Result<Grouped, SqlError> {
    let mut reductions = Vec::new();
    for (_, aggregate) in &without_distinct(&mut cx.sorter, &mut cx.evaluator, input, keys, aggregates)? {
        reductions.push(Reduction::new(&mut cx.evaluator, input, aggregate)?);
    }
    let groups = group(cx, input, &reductions)?;
    let largest_group = input.most_alike(keys, &[]);
    let mut columns = Vec::new();
    for (reduction, partial) in reductions.iter().zip(&groups.partials) {
        columns.push(reduction.finish(&cx.evaluator, partial, largest_group, Some(input.bound))?);
    }
    Ok(Grouped { rows: groups.rows, valid: groups.valid, keys: groups.keys, aggregates: columns })
}
