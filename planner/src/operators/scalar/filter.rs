//! The operators that filter rows and compute columns. A filter changes only the valid bit.

use orq_catalog::SqlError;

use super::evaluator::Evaluator;
use super::narrow_ranges::assume;
use crate::logical::{ColumnId, ColumnSet, Expr};
use crate::operators::recorder::Recorder;
use crate::operators::relation::Relation;
use crate::physical::OperatorKind;

pub fn filter_operator(
    recorder: &Recorder<'_>,
    evaluator: &mut Evaluator<'_>,
    input: Relation,
    conditions: &[Expr],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    recorder.begin(OperatorKind::Filter { conditions: evaluator.names.describe_all(conditions, " AND ") }, &[&input]);
    Ok(recorder.end(filter(evaluator, input, conditions)?.keeping(wanted)))
}

pub fn filter(
    evaluator: &mut Evaluator<'_>,
    mut relation: Relation,
    conditions: &[Expr],
) -> Result<Relation, SqlError> {
    // A condition must not fail on a row that the others drop.
    let (fallible, safe): (Vec<Expr>, Vec<Expr>) = conditions.iter().cloned().partition(Expr::may_fail);
    for conditions in [safe, fallible] {
        let passes = evaluator.holds(&relation, &conditions)?;
        relation.valid = evaluator.graph.and(relation.valid, passes);
    }
    for condition in conditions {
        assume(evaluator, &mut relation, condition)?;
    }
    Ok(relation)
}

pub fn compute_operator(
    recorder: &Recorder<'_>,
    evaluator: &mut Evaluator<'_>,
    mut input: Relation,
    columns: &[(ColumnId, Expr)],
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let exprs = evaluator.names.describe_all(columns.iter().map(|(_, expr)| expr), ", ");
    recorder.begin(OperatorKind::Compute { exprs }, &[&input]);
    for (id, expr) in columns {
        evaluator.define(&mut input, *id, expr)?;
    }
    Ok(recorder.end(input.keeping(wanted)))
}
