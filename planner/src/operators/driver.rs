//! Walks a logical plan from its tables up, and lowers each operator. A new operator gets an arm in [`lower_for`].

use orq_catalog::SqlError;

use super::aggregate::aggregate_operator;
use super::finest_set;
use super::join::{FirstRows, group_join_operator, join_operator, join_tree, keeps_only_first};
use super::joined_subqueries::{UncheckedConditions, failing_on};
use super::lowering::Lowering;
use super::materialized_view::view_operator;
use super::privacy::{cap_operator, draw_operator, release_operator};
use super::relation::Relation;
use super::scalar::{compute_operator, filter_operator};
use super::scan::values;
use super::sort::{independent_keys, limit_operator, most_groups};
use super::union::{UnionInput, union_operator};
use super::window::window_operator;
use crate::logical::{
    Aggregate, Aggregates, ColumnId, ColumnSet, Constant, Expr, JoinKind, Plan, PrivacyStep, WindowCall, columns_of,
};
use crate::physical::{Demand, OperatorKind};
use crate::rewrite::Rule;
use crate::value::Column;

/// The plan's rows with the `wanted` columns.
pub fn lower(cx: &mut Lowering<'_>, plan: Plan, wanted: &ColumnSet) -> Result<Relation, SqlError> {
    let mut demand = Demand::rows(wanted.iter().copied().map(Expr::from).collect());
    Ok(lower_for(cx, plan, &mut demand)?.keeping(wanted))
}

/// A relation that meets the demand, which may be rewritten to read columns that have been computed on the way.
pub fn lower_for(cx: &mut Lowering<'_>, mut plan: Plan, demand: &mut Demand) -> Result<Relation, SqlError> {
    if is_inner_join(&plan) {
        return lower_inner_joins(cx, plan, demand);
    }
    let wanted = demand.columns();
    let needed = &plan.reads() | &wanted;
    match plan {
        Plan::Scan { table, columns, .. } if table >= cx.scanner.schema.tables.len() => {
            let views = cx.evaluator.names.materialized.clone();
            let view = &views[table - cx.scanner.schema.tables.len()];
            let first_fault = cx.evaluator.faults.len();
            let rows = lower(cx, view.plan.clone(), &columns_of(&view.outputs))?;
            view_operator(cx, view, rows, first_fault, &columns)
        }
        Plan::Scan { table, columns, parts } => {
            cx.recorder.begin(OperatorKind::Scan { table, name: cx.scanner.schema.tables[table].name.clone() }, &[]);
            Ok(cx.recorder.end(cx.scanner.scan_parts(&mut cx.evaluator.names, table, &columns, &parts)))
        }
        Plan::Values { columns, rows } => {
            cx.recorder.begin(OperatorKind::Values, &[]);
            Ok(cx.recorder.end(values(cx.graph, &mut cx.evaluator.names, &columns, &rows)))
        }
        Plan::Filter { input, conditions } if conditions.iter().any(Expr::may_fail) => {
            // These must stay above the joins, but their parts that cannot fail need not.
            let columns = wanted.iter().copied().map(Expr::from);
            let mut inner = Demand::rows(conditions.iter().cloned().chain(columns).collect());
            let input = lower_for(cx, *input, &mut inner)?;
            filter_operator(cx.recorder, &mut cx.evaluator, input, &inner.exprs[..conditions.len()], &wanted)
        }
        Plan::Filter { input, conditions } => {
            let input = lower_below_filter(cx, *input, &conditions, &needed)?;
            filter_operator(cx.recorder, &mut cx.evaluator, input, &conditions, &wanted)
        }
        Plan::Extend { input, columns } => {
            let input = lower(cx, *input, &needed)?;
            compute_operator(cx.recorder, &mut cx.evaluator, input, &columns, &wanted)
        }
        Plan::Join { kind, left, right, on } => {
            let left = lower(cx, *left, &needed)?;
            let right = lower(cx, *right, &needed)?;
            join_operator(cx, kind, left, right, &on, &wanted)
        }
        Plan::GroupJoin { left, right, on, aggregates } => {
            let left = lower(cx, *left, &needed)?;
            let mut inner = Demand::groups(on, aggregates);
            let right = lower_for(cx, *right, &mut inner)?;
            group_join_operator(cx, left, right, &inner.exprs, &inner.aggregates.unwrap_or_default(), &wanted)
        }
        Plan::Aggregate { input, keys, aggregates } => lower_grouping(cx, *input, keys, aggregates, &wanted),
        Plan::Window { input, partition, order, calls } => {
            let input = lower(cx, *input, &needed)?;
            window_operator(cx, input, &partition, &order, &calls, &wanted)
        }
        Plan::Limit { input, selection } => {
            let input = lower(cx, *input, &needed)?;
            limit_operator(&mut cx.sorter, &mut cx.evaluator, input, &selection, &wanted)
        }
        Plan::Union { columns, inputs } => {
            let lowered = lower_branches(cx, inputs)?;
            union_operator(cx.recorder, &mut cx.evaluator, &columns, lowered)
        }
        Plan::Privacy { input, step: PrivacyStep::Cap(cap) } => {
            let input = lower(cx, *input, &needed)?;
            cap_operator(cx, input, &cap, &wanted)
        }
        Plan::Privacy { input, step: PrivacyStep::Draw(draws) } => {
            let input = lower(cx, *input, &needed)?;
            Ok(draw_operator(cx, input, &draws, &wanted))
        }
        Plan::Privacy { input, step: PrivacyStep::Release(release) } => {
            release_operator(cx, &release, |cx| lower(cx, *input, &needed))
        }
    }
}

fn lower_grouping(
    cx: &mut Lowering<'_>,
    input: Plan,
    keys: Vec<(ColumnId, Expr)>,
    aggregates: Aggregates,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let (ids, exprs): (Vec<ColumnId>, Vec<Expr>) = keys.into_iter().unzip();
    let ignores_repeats = aggregates.iter().all(|(_, aggregate)| aggregate.ignores_repeats());
    let mut demand = Demand::groups(exprs, aggregates);
    let mut faults = None;
    let may_reduce = cx.rules.allows(Rule::PreAggregate);
    let rows = match input {
        Plan::Union { .. } if may_reduce && ignores_repeats => lower_as_set(cx, input, &mut Vec::new())?,
        Plan::Filter { input: joins, conditions }
            if may_reduce
                && is_inner_join(&joins)
                && !demand.may_fail()
                && let Some(unchecked) = UncheckedConditions::of(&conditions) =>
        {
            let (tables, mut on) = lower_tables(cx, *joins, &(&demand.columns() | &columns_of(&conditions)))?;
            let has_several = unchecked.has_several(&tables);
            on.extend(unchecked.or(&has_several));
            if has_several != Expr::FALSE {
                let id = *faults.insert(cx.evaluator.names.fresh("faults"));
                demand.aggregates.get_or_insert_default().push((id, Aggregate::count().filtered(has_several)));
            }
            join_tree(cx, tables, on, &mut demand)?
        }
        _ => lower_for_groups(cx, input, &mut demand)?,
    };
    let keys = Vec::from_iter(ids.into_iter().zip(demand.exprs));
    let with_faults = wanted.iter().copied().chain(faults).collect();
    let groups = aggregate_operator(cx, rows, &keys, &demand.aggregates.unwrap_or_default(), &with_faults)?;
    match faults {
        Some(faults) => filter_operator(cx.recorder, &mut cx.evaluator, groups, &[failing_on(faults)], wanted),
        None => Ok(groups),
    }
}

/// The rows that a grouping reads. A union hands the grouping's demand on to its branches, so that a join among them can
/// be pre-aggregated. Each of its rows then has the keys, and its own part of each aggregate.
fn lower_for_groups(cx: &mut Lowering<'_>, plan: Plan, demand: &mut Demand) -> Result<Relation, SqlError> {
    let aggregates = demand.aggregates.clone().unwrap_or_default();
    let may_split = aggregates.iter().all(|(_, aggregate)| aggregate.is_decomposable())
        && !demand.may_fail()
        && cx.rules.allows(Rule::PreAggregate)
        && is_union_with_joins(&plan);
    let (columns, inputs) = match plan {
        Plan::Union { columns, inputs } if may_split => (columns, inputs),
        _ => return lower_for(cx, plan, demand),
    };
    let mut branches = Vec::new();
    for (input, exprs) in inputs {
        let definitions = Vec::from_iter(columns.iter().copied().zip(exprs));
        let mut own = demand.substitute(&definitions);
        let relation = lower_for_groups(cx, input, &mut own)?;
        let mut exprs = own.exprs;
        exprs.extend(own.aggregates.iter().flatten().map(|(_, aggregate)| aggregate.over_one_row(&Expr::TRUE)));
        branches.push(UnionInput { relation, exprs });
    }
    let mut outputs = Vec::new();
    for key in &mut demand.exprs {
        let id = cx.evaluator.names.holding(key);
        outputs.push(id);
        *key = id.into();
    }
    for (_, aggregate) in demand.aggregates.iter_mut().flatten() {
        let id = cx.evaluator.names.aggregating(aggregate);
        outputs.push(id);
        *aggregate = Aggregate::of(aggregate.reducer, id.into());
    }
    union_operator(cx.recorder, &mut cx.evaluator, &outputs, branches)
}

fn is_inner_join(plan: &Plan) -> bool {
    matches!(plan, Plan::Join { kind: JoinKind::Inner, .. })
}

/// Whether it is a union with an inner join among its branches, of whose columns none can fail.
fn is_union_with_joins(plan: &Plan) -> bool {
    let Plan::Union { inputs, .. } = plan else { return false };
    inputs.iter().any(|(input, _)| is_inner_join(input) || is_union_with_joins(input))
        && !inputs.iter().flat_map(|(_, exprs)| exprs).any(Expr::may_fail)
}

/// The plan's rows, of which some that fail the conditions may be missing. That spares a join its pairs, if they are
/// numbered only to keep the first.
fn lower_below_filter(
    cx: &mut Lowering<'_>,
    mut plan: Plan,
    conditions: &[Expr],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let needed = &plan.reads() | wanted;
    let may_fail = plan.exprs_mut().iter().any(|expr| expr.may_fail());
    let Plan::Window { input, partition, order, calls } = &mut plan else { return lower(cx, plan, wanted) };
    let [(number, WindowCall::RowNumber)] = calls[..] else { return lower(cx, plan, wanted) };
    if may_fail || !cx.rules.allows(Rule::BestMatch) || !conditions.iter().any(|term| keeps_only_first(term, number)) {
        return lower(cx, plan, wanted);
    }
    let first = FirstRows { partition, order };
    let mut rows = match std::mem::take(&mut **input) {
        joins @ Plan::Join { kind: JoinKind::Inner, .. } => {
            let (tables, on) = lower_tables(cx, joins, &needed)?;
            first.of_inner_joins(cx, tables, on, &needed)?
        }
        Plan::Join { kind: JoinKind::Left, left, right, on } => {
            let read = &needed | &columns_of(&on);
            let left = lower(cx, *left, &read)?;
            let right = lower(cx, *right, &read)?;
            first.of_join(cx, JoinKind::Left, left, right, &on, &needed)?
        }
        other => lower(cx, other, &needed)?,
    };
    if rows.is_unique(&Vec::from_iter(partition.iter().filter_map(Expr::as_column)), &[]) {
        rows.add(number, Column::constant(cx.graph, &Constant::Number(1.into(), 0)));
        return Ok(rows.keeping(wanted));
    }
    window_operator(cx, rows.keeping(&needed), partition, order, calls, wanted)
}

/// The inputs of a union. Of grouping sets the finest comes first, and the others group its rows if those are few.
fn lower_branches(cx: &mut Lowering<'_>, inputs: Vec<(Plan, Vec<Expr>)>) -> Result<Vec<UnionInput>, SqlError> {
    let mut lowered = Vec::new();
    let mut finest = None;
    for (mut input, exprs) in inputs {
        if let Some(regrouped) = finest.as_ref().and_then(|finest| finest_set::regrouped(&input, finest, cx.rules))
            && cx.rules.fire(Rule::FinestSet)
        {
            input = regrouped;
        }
        let grouping = (lowered.is_empty() && matches!(input, Plan::Aggregate { .. })).then(|| input.clone());
        let relation = lower(cx, input, &columns_of(&exprs))?;
        if let Some(grouping) = grouping
            && 2 * relation.rows <= cx.scanner.largest_table_of(&grouping)
        {
            finest = Some(grouping);
        }
        lowered.push(UnionInput { relation, exprs });
    }
    Ok(lowered)
}

/// Rows on which the `exprs`, which may be rewritten, take the same values as on the plan's, each any number of times.
/// So a join may be reduced to one side, and a `DISTINCT` that would leave as many dummies as it had rows is left out.
fn lower_as_set(cx: &mut Lowering<'_>, plan: Plan, exprs: &mut Vec<Expr>) -> Result<Relation, SqlError> {
    match plan {
        Plan::Union { columns, inputs } => {
            let mut lowered = Vec::new();
            for (input, mut exprs) in inputs {
                lowered.push(UnionInput { relation: lower_as_set(cx, input, &mut exprs)?, exprs });
            }
            union_operator(cx.recorder, &mut cx.evaluator, &columns, lowered)
        }
        Plan::Aggregate { input, keys, aggregates } if aggregates.is_empty() && !keys.is_empty() => {
            let (ids, mut exprs): (Vec<ColumnId>, Vec<Expr>) = keys.into_iter().unzip();
            let input = lower_as_set(cx, *input, &mut exprs)?;
            let wanted = ids.iter().copied().collect();
            let keys = Vec::from_iter(ids.iter().copied().zip(exprs));
            let rows = compute_operator(cx.recorder, &mut cx.evaluator, input, &keys, &wanted)?;
            if 2 * most_groups(cx.graph, &rows, &independent_keys(cx.rules, &rows, &ids)) > rows.rows {
                cx.rules.fire(Rule::PreAggregate);
                return Ok(rows);
            }
            aggregate_operator(cx, rows, &Vec::from_iter(ids.iter().map(|&id| (id, id.into()))), &[], &wanted)
        }
        other => {
            let mut demand = Demand::groups(std::mem::take(exprs), Vec::new());
            let rows = lower_for(cx, other, &mut demand)?;
            *exprs = demand.exprs;
            Ok(rows)
        }
    }
}

/// A whole tree of inner joins is lowered at once, since its order is still to be chosen.
fn lower_inner_joins(cx: &mut Lowering<'_>, plan: Plan, demand: &mut Demand) -> Result<Relation, SqlError> {
    let (tables, conditions) = lower_tables(cx, plan, &demand.columns())?;
    join_tree(cx, tables, conditions, demand)
}

/// The tables of a tree of inner joins, and its conditions.
fn lower_tables(cx: &mut Lowering<'_>, plan: Plan, wanted: &ColumnSet) -> Result<(Vec<Relation>, Vec<Expr>), SqlError> {
    let mut plans = Vec::new();
    let mut conditions = Vec::new();
    plan.flatten(&mut plans, &mut conditions);
    let needed = wanted | &columns_of(&conditions);
    let mut tables = Vec::new();
    for plan in plans {
        tables.push(lower(cx, plan, &needed)?);
    }
    Ok((tables, conditions))
}
