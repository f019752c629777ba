//! `JOIN`, with `ON`, `USING` or `NATURAL`.

use orq_catalog::SqlError;
use orq_error::excerpt;
use orq_meter::spend;
use sqlparser::ast::{BinaryOperator, JoinConstraint, JoinOperator};

use super::asof;
use crate::logical::{Expr, Func, JoinKind, Plan};
use crate::sql::functions::operators::compare;
use crate::sql::scope::{Binder, Field, Relation, Scope, attach};
use crate::sql::syntax::{object_name, unsupported};
use crate::sql::types::{Typed, unify};

impl Binder<'_> {
    pub(super) fn join(
        &mut self,
        left: Relation,
        right: Relation,
        operator: &JoinOperator,
    ) -> Result<Relation, SqlError> {
        use JoinOperator as J;
        let (kind, swapped, constraint) = match operator {
            J::CrossJoin(on) => (JoinKind::Inner, false, on),
            J::Join(JoinConstraint::None) | J::Inner(JoinConstraint::None) => {
                return Err(SqlError::new("this JOIN needs ON or USING").help("write CROSS JOIN for all pairs"));
            }
            J::Join(on) | J::Inner(on) => (JoinKind::Inner, false, on),
            J::Left(on) | J::LeftOuter(on) => (JoinKind::Left, false, on),
            J::Right(on) | J::RightOuter(on) => (JoinKind::Left, true, on),
            J::FullOuter(on) => (JoinKind::Full, false, on),
            J::AsOf { match_condition, constraint } => (asof::kind(match_condition)?, false, constraint),
            _ => return Err(unsupported("this kind of join")),
        };
        let full = kind == JoinKind::Full;
        let left = if full || swapped { self.nullable(left) } else { left };
        let mut right = if full || (kind == JoinKind::Left && !swapped) { self.nullable(right) } else { right };
        if (full || swapped) && !right.plan.outer_columns().is_disjoint(&left.plan.outputs()) {
            return Err(SqlError::new("a LATERAL subquery needs an inner or left join"));
        }
        let split = left.fields.len();
        let mut fields = side_by_side(left.fields, right.fields)?;
        let (on, subqueries) = match constraint {
            JoinConstraint::On(on) => {
                let (on, scope) =
                    self.inside(Scope::over(fields.clone(), "ON"), |binder| binder.condition(on, "ON"))?;
                (on, scope.subqueries)
            }
            JoinConstraint::Using(names) => {
                let names: Vec<String> = names.iter().map(object_name).collect::<Result<_, _>>()?;
                (using(&mut fields, split, &names, kind, swapped)?, Vec::new())
            }
            JoinConstraint::Natural => {
                let visible = |fields: &[Field]| -> Vec<String> {
                    fields.iter().filter(|field| !field.merged).map(|field| field.name.clone()).collect()
                };
                let mut names = visible(&fields[..split]);
                let theirs = visible(&fields[split..]);
                names.retain(|name| theirs.contains(name));
                (using(&mut fields, split, &names, kind, swapped)?, Vec::new())
            }
            JoinConstraint::None if kind == JoinKind::Inner => (Expr::TRUE, Vec::new()),
            _ => return Err(SqlError::new("this JOIN needs ON or USING")),
        };
        if matches!(operator, J::AsOf { .. }) {
            if !subqueries.is_empty() {
                return Err(unsupported("a subquery in the condition of an ASOF JOIN"));
            }
            let on =
                if matches!(constraint, JoinConstraint::Using(_)) { asof::with_last_as_inequality(&on) } else { on };
            return Ok(Relation { plan: left.plan.join(kind, asof::nearest(right.plan, on)?, Vec::new()), fields });
        }
        let (mut kept, mut other) = if swapped { (right.plan, left.plan) } else { (left.plan, right.plan) };
        if kind == JoinKind::Inner {
            return Ok(Relation { plan: attach(kept.join(kind, other, Vec::new()), subqueries).filter([on]), fields });
        }
        for subquery in subqueries {
            let mut alone = subquery.plan.clone().group_join(Plan::default(), Vec::new(), subquery.aggregates.clone());
            let reads = alone.outer_columns();
            if reads.is_disjoint(&other.outputs()) {
                kept = attach(kept, vec![subquery]);
            } else if !full || reads.is_disjoint(&kept.outputs()) {
                other = attach(other, vec![subquery]);
            } else {
                return Err(unsupported("in a FULL JOIN's condition, a subquery that reads both sides"));
            }
        }
        Ok(Relation { plan: kept.join(kind, other, vec![on]), fields })
    }

    /// Prepares a side whose columns must all read as NULL where it has no row.
    fn nullable(&mut self, relation: Relation) -> Relation {
        let outputs = relation.plan.outputs();
        self.materialized(relation, |field| field.value.expr.with_nulls(&outputs) != Expr::NULL)
    }
}

/// Returns the columns of both sides of a join, whose tables must have different names.
pub fn side_by_side(left: Vec<Field>, right: Vec<Field>) -> Result<Vec<Field>, SqlError> {
    spend(left.iter().chain(&right).map(Field::copying_steps).sum());
    let mut tables: Vec<&String> = right.iter().filter_map(|field| field.table.as_ref()).collect();
    tables.dedup();
    if let Some(table) = left.iter().filter_map(|field| field.table.as_ref()).find(|table| tables.contains(table)) {
        return Err(SqlError::new(format!("{} is named twice in FROM", excerpt(table))).help("give one an alias"));
    }
    Ok([left, right].concat())
}

/// Merges the named columns of the two sides, which meet at `split`, and gives the condition that they are equal.
fn using(
    fields: &mut Vec<Field>,
    split: usize,
    names: &[String],
    kind: JoinKind,
    swapped: bool,
) -> Result<Expr, SqlError> {
    let mut merged = Vec::new();
    let mut conditions = Vec::new();
    for name in names {
        spend(fields.len());
        let (left, right) = fields.split_at_mut(split);
        let mut pair = Vec::new();
        for side in [left, right] {
            let mut found = side.iter_mut().filter(|field| field.name == *name && !field.merged);
            let not_one = || SqlError::new(format!("USING needs one column {} on each side", excerpt(name)));
            let field = found.next().ok_or_else(not_one)?;
            if found.next().is_some() {
                return Err(not_one());
            }
            field.merged = true;
            pair.push(field.value.clone());
        }
        conditions.push(compare(&BinaryOperator::Eq, pair[0].clone(), pair[1].clone())?);
        let (mut both, ty) = unify(pair, "USING")?;
        let expr =
            if kind == JoinKind::Full { Expr::call(Func::Coalesce, both) } else { both.remove(usize::from(swapped)) };
        merged.push(Field::new(name, Typed::new(expr, ty)));
    }
    fields.splice(0..0, merged);
    Ok(Expr::all(conditions))
}
