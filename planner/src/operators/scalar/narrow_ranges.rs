//! What a filter tells about the rows that pass it: columns that are not NULL, dependencies, and narrower domains.
//!
//! The rule is sound because ranges and domains bind only valid rows. A number keeps its planes, so that an alignment
//! on it stays the same whatever the query's constants are.

use num_integer::Integer;
use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::evaluator::Evaluator;
use crate::logical::{ColumnId, ColumnSet, Constant, Expr, Func, power_of_ten};
use crate::operators::relation::Relation;
use crate::rewrite::{Rule, Rules};
use crate::value::{Column, Data};

/// A longer `IN` list gains too little as a domain.
const MAX_LISTED: usize = 64;

/// A comparison of a column with a constant.
struct Comparison<'e> {
    column: ColumnId,
    constant: &'e Constant,
    column_is_first: bool,
}

fn as_comparison(condition: &Expr, wanted: Func) -> Option<Comparison<'_>> {
    let (func, args) = condition.as_call()?;
    if func != wanted {
        return None;
    }
    match args {
        [Expr::Column(id), Expr::Constant(constant)] => {
            Some(Comparison { column: *id, constant, column_is_first: true })
        }
        [Expr::Constant(constant), Expr::Column(id)] => {
            Some(Comparison { column: *id, constant, column_is_first: false })
        }
        _ => None,
    }
}

/// Records that `condition` is true on every valid row.
pub fn assume(evaluator: &mut Evaluator<'_>, relation: &mut Relation, condition: &Expr) -> Result<(), SqlError> {
    narrow_to_list(evaluator, relation, condition)?;
    narrow_range(evaluator.rules, relation, condition);
    for id in condition.columns() {
        if let Some(column) = relation.columns.get_mut(&id)
            && column.null.as_constant().is_none()
            && condition.with_nulls(&ColumnSet::from([id])).as_condition() == Expr::FALSE
        {
            column.null = Bit::ZERO;
        }
    }
    if let Some((Func::Equal | Func::Same, [a, b])) = condition.as_call() {
        relation.dependencies.add(a.columns(), b.as_column());
        relation.dependencies.add(b.columns(), a.as_column());
    }
    Ok(())
}

fn narrow_range(rules: &Rules, relation: &mut Relation, condition: &Expr) {
    let (inequality, is_negated) = match condition.as_call() {
        Some((Func::Not, [inner])) => (inner, true),
        _ => (condition, false),
    };
    let equality = as_comparison(condition, Func::Equal);
    let is_equality = equality.is_some();
    let Some(comparison) = equality.or_else(|| as_comparison(inequality, Func::Less)) else { return };
    let Constant::Number(units, scale) = comparison.constant else { return };
    let Some(Column { data: Data::Number(number), .. }) = relation.columns.get_mut(&comparison.column) else { return };
    let units = units * power_of_ten(number.scale);
    let unit = power_of_ten(*scale);
    let mut low = number.low.clone();
    let mut high = number.high.clone();
    match (comparison.column_is_first, is_negated) {
        _ if is_equality => {
            low = units.div_ceil(&unit);
            high = units.div_floor(&unit);
        }
        (true, false) => high = units.div_ceil(&unit) - 1,
        (true, true) => low = units.div_ceil(&unit),
        (false, false) => low = units.div_floor(&unit) + 1,
        (false, true) => high = units.div_floor(&unit),
    }
    if rules.fire(Rule::NarrowRanges) {
        *number = number.narrowed(&low, &high);
    }
}

/// Text that is one of a few constants becomes a code.
fn narrow_to_list(evaluator: &mut Evaluator<'_>, relation: &mut Relation, condition: &Expr) -> Result<(), SqlError> {
    let tests = condition.terms(Func::Or);
    let listed: Option<Vec<Comparison<'_>>> = tests.iter().map(|test| as_comparison(test, Func::Equal)).collect();
    let Some(listed) = listed else { return Ok(()) };
    let Some(first) = listed.first() else { return Ok(()) };
    if !matches!(first.constant, Constant::Text(_)) || listed.len() > MAX_LISTED {
        return Ok(());
    }
    // Tests of one form differ in their constants, so at most one is true.
    let are_alike =
        listed.iter().all(|test| test.column == first.column && test.column_is_first == first.column_is_first);
    if are_alike && relation.columns[&first.column].domain() > listed.len() && evaluator.rules.fire(Rule::NarrowRanges)
    {
        let graph = evaluator.graph;
        let passed: Vec<Bit> =
            evaluator.evaluate_all(relation, &tests)?.iter().map(|test| test.is_true(graph)).collect();
        let plane =
            |values: &[bool]| graph.parity(passed.iter().zip(values).filter(|(_, set)| **set).map(|(&bit, _)| bit));
        let constants: Vec<Constant> = listed.iter().map(|test| test.constant.clone()).collect();
        relation.columns.insert(first.column, Column::by_case(&constants, &plane));
    }
    Ok(())
}

/// The condition, simplified by knowing which columns of these relations are never NULL.
pub fn knowing_nulls(condition: &Expr, relations: [&Relation; 2]) -> Expr {
    let never_null = |expr: &Expr| {
        let column = expr.as_column().and_then(|id| relations.iter().find_map(|relation| relation.columns.get(&id)));
        column.is_some_and(|column| column.null == Bit::ZERO)
    };
    condition.replace(&mut |part| match part.as_call()? {
        (Func::IsNull, [value]) if never_null(value) => Some(Expr::FALSE),
        (Func::Same, [a, b]) if never_null(a) && never_null(b) => Some(a.with(Func::Equal, b)),
        _ => None,
    })
}
