//! `UNION ALL` puts the rows of its inputs one after another.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::dependencies::KeyDomain;
use super::limits::within_row_limit;
use super::recorder::Recorder;
use super::relation::Relation;
use super::scalar::Evaluator;
use crate::logical::{ColumnId, ColumnSet, Expr};
use crate::physical::OperatorKind;
use crate::value::{self, Column, Data};

/// The keys of a union are sought by comparing each two of its inputs, if it has no more than these.
const MAX_COMPARED_INPUTS: usize = 16;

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
    let mut keys = Vec::new();
    for UnionInput { mut relation, exprs } in inputs {
        let values = evaluator.evaluate_all(&relation, &exprs)?;
        keys.push(key_among(&relation, columns, &exprs));
        relation.columns = columns.iter().copied().zip(values).collect();
        parts.push(relation);
    }
    let mut all = concat(evaluator, &parts)?;
    // Rows of one input differ in its key, and rows of two inputs differ in a tag.
    if let Some(keys) = keys.into_iter().collect::<Option<Vec<_>>>()
        && let Some(tags) = tags_of(&parts)
    {
        let key: ColumnSet = keys.into_iter().flatten().chain(tags).collect();
        for &column in &key {
            let size = all.columns[&column].groups();
            if size < all.bound {
                all.dependencies.domains.push(KeyDomain { column, size });
            }
        }
        all.dependencies.add_key(Vec::from_iter(key), Vec::new());
    }
    Ok(recorder.end(all))
}

/// Columns of the union that are a key of this input, and of which none can be left out.
fn key_among(input: &Relation, columns: &[ColumnId], exprs: &[Expr]) -> Option<Vec<ColumnId>> {
    let passed_on = columns.iter().zip(exprs).filter_map(|(&column, expr)| Some((column, expr.as_column()?)));
    let mut key = Vec::from_iter(passed_on);
    let is_key = |key: &[(ColumnId, ColumnId)]| input.is_unique(&Vec::from_iter(key.iter().map(|&(_, own)| own)), &[]);
    if !is_key(&key) {
        return None;
    }
    key.sort_by_key(|(_, own)| Reverse(input.columns[own].width()));
    for pair in key.clone() {
        let rest = Vec::from_iter(key.iter().copied().filter(|&other| other != pair));
        if is_key(&rest) {
            key = rest;
        }
    }
    Some(key.into_iter().map(|(column, _)| column).collect())
}

/// Columns such that any two rows of different parts differ in one of them.
fn tags_of(parts: &[Relation]) -> Option<Vec<ColumnId>> {
    if parts.len() > MAX_COMPARED_INPUTS {
        return None;
    }
    let mut tags = Vec::new();
    for (place, part) in parts.iter().enumerate() {
        for other in &parts[..place] {
            let differ = |id: &ColumnId| are_disjoint(&part.columns[id], &other.columns[id]);
            if !tags.iter().any(differ) {
                tags.push(part.columns.keys().copied().find(differ)?);
            }
        }
    }
    Some(tags)
}

/// Whether no valid row of one column has the value of a valid row of the other, with NULL as a value.
fn are_disjoint(a: &Column, b: &Column) -> bool {
    if a.null != Bit::ZERO && b.null != Bit::ZERO {
        return false;
    }
    match (&a.data, &b.data) {
        (Data::Absent, _) | (_, Data::Absent) => true,
        _ if a.scale() != b.scale() => false,
        (Data::Number(a), Data::Number(b)) => a.high < b.low || b.high < a.low,
        (Data::Coded(a, _), Data::Coded(b, _)) => a.iter().all(|entry| b.binary_search(entry).is_err()),
        (Data::Boolean(a), Data::Boolean(b)) => a.as_constant().zip(b.as_constant()).is_some_and(|(a, b)| a != b),
        _ => false,
    }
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
