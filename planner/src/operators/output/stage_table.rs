//! Ends a stage with a table that a later stage reads, encoded in planes as a stored table is.

use num_bigint::BigInt;
use orq_catalog::{Encoding, SqlError, SqlType};
use orq_circuit::{Bit, Graph};
use orq_cost::{Keep, Route, Ties};

use super::delivery::Delivery;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Constant, Expr, Func, Plan, Rounding, columns_of};
use crate::operators::aggregate::SortedGroups;
use crate::operators::derived_table::DerivedTable;
use crate::operators::driver::lower;
use crate::operators::lowering::Lowering;
use crate::operators::reduce::{Partial, Reduction};
use crate::operators::relation::{Relation, ids_of};
use crate::operators::scalar::Evaluator;
use crate::physical::OperatorKind;
use crate::value::{self, Column, Data, Movement};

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
    let delivery = encode_table(cx.graph, &relation, whole)?;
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
    Ok(StageTable { delivery: encode_table(evaluator.graph, relation, &table)?, table })
}

/// The planes are the valid bit, and then for each column its NULLs and its codes.
fn encode_table(graph: &Graph, relation: &Relation, table: &DerivedTable) -> Result<Delivery, SqlError> {
    let mut planes = vec![relation.valid];
    for (id, target) in table.ids().zip(&table.definition.columns[1..]) {
        let column = &relation.columns[&id];
        let mut codes = codes(graph, column, target)?;
        codes.resize(target.encoding.width(), Bit::ZERO);
        planes.push(column.null);
        planes.extend(codes);
    }
    Ok(Delivery::of_planes(&planes, relation.rows))
}

/// The codes of a column's valid rows, which must all lie in the target's encoding.
fn codes(graph: &Graph, column: &Column, target: &orq_catalog::Column) -> Result<Vec<Bit>, SqlError> {
    if target.ty == SqlType::Boolean {
        return Ok(vec![column.is_true(graph)]);
    }
    let width = target.encoding.width();
    let scale = target.ty.scale();
    let entries: Vec<Constant> = match &target.encoding {
        Encoding::Range { low, .. } => {
            let number = column.number(graph).round(graph, scale as i32, Rounding::Nearest);
            return Ok(number.int_at(graph, scale).word(graph, &BigInt::from(*low), width));
        }
        Encoding::Text { .. } => return Ok(column.text(graph).planes()),
        Encoding::Numbers(list) => list.iter().map(|&units| Constant::Number(units.into(), scale)).collect(),
        Encoding::Texts(list) => list.iter().cloned().map(Constant::Text).collect(),
    };
    if let Data::Coded(dictionary, code) = &column.data
        && dictionary[..] == entries[..]
    {
        return Ok(code.clone());
    }
    let mut is_entry = Vec::new();
    for entry in &entries {
        is_entry
            .push(value::apply(graph, Func::Equal, &[column.clone(), Column::constant(graph, entry)])?.is_true(graph));
    }
    let plane = |bit| graph.parity((0..entries.len()).filter(|code| code >> bit & 1 == 1).map(|code| is_entry[code]));
    Ok((0..width).map(plane).collect())
}
