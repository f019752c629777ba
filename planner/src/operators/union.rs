//! `UNION ALL` puts the rows of its inputs one after another.

use std::collections::BTreeSet;

use orq_catalog::SqlError;

use super::limits::within_row_limit;
use super::recorder::Recorder;
use super::relation::Relation;
use super::scalar::Evaluator;
use crate::logical::{ColumnId, Expr};
use crate::physical::OperatorKind;
use crate::value::{self, Column};

pub struct UnionInput {
    pub relation: Relation,
    /// There is an expression for each column of the union.
    pub exprs: Vec<Expr>,
}

pub fn union_operator(
    recorder: &Recorder<'_>,
    evaluator: &mut Evaluator<'_>,
    columns: &[ColumnId],
    inputs: Vec<UnionInput>,
) -> Result<Relation, SqlError> {
    recorder.begin(OperatorKind::Union, &Vec::from_iter(inputs.iter().map(|input| &input.relation)));
    let mut parts = Vec::new();
    for UnionInput { mut relation, exprs } in inputs {
        let values = evaluator.evaluate_all(&relation, &exprs)?;
        relation.columns = columns.iter().copied().zip(values).collect();
        parts.push(relation);
    }
    Ok(recorder.end(concat(evaluator, &parts)?))
}

/// All the parts' rows. A column that a part lacks is NULL there.
pub fn concat(evaluator: &mut Evaluator<'_>, parts: &[Relation]) -> Result<Relation, SqlError> {
    let graph = evaluator.graph;
    let rows = within_row_limit(parts.iter().map(|part| part.rows as u128).sum())?;
    let mut all = Relation::new(&mut evaluator.names, rows);
    all.bound = parts.iter().map(|part| part.bound).sum();
    all.valid = graph.concat(&Vec::from_iter(parts.iter().map(|part| (part.valid, part.rows))));
    let null = Column::NULL;
    for id in BTreeSet::from_iter(parts.iter().flat_map(|part| part.columns.keys())) {
        let pieces = Vec::from_iter(parts.iter().map(|part| (part.columns.get(id).unwrap_or(&null), part.rows)));
        let column = value::concat(graph, &pieces);
        evaluator.check_width(&column, &Expr::from(*id))?;
        all.add(*id, column);
    }
    Ok(all)
}
