//! Ends a stage with a table that a later stage reads, encoded in planes as a stored table is.

use orq_catalog::SqlError;
use orq_circuit::Bit;
use orq_cost::{Keep, Route, Ties};

use super::delivery::Delivery;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Plan, columns_of};
use crate::operators::aggregate::SortedGroups;
use crate::operators::derived_table::DerivedTable;
use crate::operators::driver::lower;
use crate::operators::encoding::encode_table;
use crate::operators::lowering::Lowering;
use crate::operators::reduce::{Partial, Reduction};
use crate::operators::relation::{Relation, ids_of};
use crate::operators::scalar::Evaluator;
use crate::physical::OperatorKind;
use crate::value::Movement;

/// The planes with which a stage ends, and what is known of the table that they make.
pub struct StageTable {
    pub delivery: Delivery,
    pub table: DerivedTable,
}

/// The table that would hold these columns of the plan's rows.
pub fn describe_rows(cx: &mut Lowering<'_>, plan: Plan, columns: &[ColumnId]) -> Result<DerivedTable, SqlError> {
    let relation = lower_stage(cx, plan, &columns.iter().copied().collect())?;
    describe(&cx.evaluator, &relation, columns)
}

/// One owner's rows of the table `whole`, each in its place. The table that is returned bounds just those rows, and has
/// no columns.
pub fn owner_rows(cx: &mut Lowering<'_>, plan: Plan, whole: &DerivedTable) -> Result<StageTable, SqlError> {
    let relation = lower_stage(cx, plan, &whole.ids().collect())?;
    let delivery = Delivery::of_planes(&encode_table(cx.graph, &relation, whole)?, relation.rows);
    Ok(StageTable { delivery, table: describe(&cx.evaluator, &relation, &[])? })
}

/// The plan's rows under a fresh shuffle, where their valid bits tell nothing but their count.
pub fn shuffled_rows(cx: &mut Lowering<'_>, plan: Plan, columns: &[ColumnId]) -> Result<StageTable, SqlError> {
    let input = lower_stage(cx, plan, &columns.iter().copied().collect())?;
    let rows = input.rows;
    cx.recorder.begin(OperatorKind::Trim, &[&input]);
    let shuffle = cx.sorter.sort(&[], rows, rows, Ties::Random)?;
    let shuffled = input.moved(cx.graph, Movement::Route(shuffle, Route::Forward, Keep::all(rows)), rows);
    kept_by_parties(&cx.evaluator, &cx.recorder.end(shuffled), columns)
}

/// The plan's rows in groups, of which each last one is valid. Its sums are prefix sums, which cost no message.
pub fn grouped_rows(
    cx: &mut Lowering<'_>,
    plan: Plan,
    keys: &[(ColumnId, Expr)],
    aggregates: &[(ColumnId, Aggregate)],
) -> Result<StageTable, SqlError> {
    let graph = cx.graph;
    let key_exprs = keys.iter().map(|(_, key)| key);
    let arguments = aggregates.iter().flat_map(|(_, aggregate)| aggregate.exprs());
    let mut input = lower_stage(cx, plan, &columns_of(key_exprs.clone().chain(arguments)))?;
    let rows = input.rows;
    cx.recorder.begin(OperatorKind::OpenGroups, &[&input]);
    let ids = cx.evaluator.columns_for(&mut input, key_exprs)?;
    let sorted = SortedGroups::new(&mut cx.sorter, &input, &ids)?;
    let valid = sorted.last_rows(graph, input.valid);
    let mut output = Relation { valid, bound: input.bound, ..Relation::new(&mut cx.evaluator.names, rows) };
    output.add_all(keys, ids.iter().map(|id| input.columns[id].moved(graph, sorted.movement())).collect());
    let mut sums = ColumnSet::new();
    for (id, aggregate) in aggregates {
        let reduction = Reduction::new(&mut cx.evaluator, &input, aggregate)?;
        // Invalid rows come last, so they reach no total that is kept.
        let terms = sorted.terms(graph, &reduction);
        let partial = if reduction.is_sum() {
            sums.insert(*id);
            Partial { present: Bit::ONE, ..Partial::of_sum(graph.running_sum(terms.sum, rows)) }
        } else {
            terms.segmented_scan(graph, sorted.starts, rows)
        };
        output.add(*id, reduction.finish(&cx.evaluator, &partial, input.bound, Some(input.bound))?);
    }
    output.dependencies.add_key(ids_of(keys).collect(), Vec::new());
    let columns = Vec::from_iter(ids_of(keys).chain(ids_of(aggregates)));
    let mut kept = kept_by_parties(&cx.evaluator, &cx.recorder.end(output), &columns)?;
    kept.table.hold_prefix_sums(&sums);
    Ok(kept)
}

/// A later stage may spread these rows to those of any table.
fn lower_stage(cx: &mut Lowering<'_>, plan: Plan, columns: &ColumnSet) -> Result<Relation, SqlError> {
    cx.scanner.largest_table = cx.scanner.sizes.iter().map(|table| table.rows).max().unwrap_or(0);
    lower(cx, plan, columns)
}

fn describe(evaluator: &Evaluator<'_>, relation: &Relation, columns: &[ColumnId]) -> Result<DerivedTable, SqlError> {
    if !evaluator.faults.is_empty() {
        return Err(SqlError::new("a step that may fail cannot end a stage, since only the analyst may see a fault"));
    }
    DerivedTable::of(evaluator.graph, &evaluator.names, relation, columns)
}

/// The parties open the valid bit, and keep just the valid rows.
fn kept_by_parties(
    evaluator: &Evaluator<'_>,
    relation: &Relation,
    columns: &[ColumnId],
) -> Result<StageTable, SqlError> {
    let mut table = describe(evaluator, relation, columns)?;
    table.all_valid = true;
    table.from_owners = false;
    let delivery = Delivery::of_planes(&encode_table(evaluator.graph, relation, &table)?, relation.rows);
    Ok(StageTable { delivery, table })
}
