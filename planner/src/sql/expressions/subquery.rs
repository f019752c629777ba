//! Subqueries in expressions. Each becomes aggregates over its rows, for each row that uses it.

use orq_catalog::SqlError;
use sqlparser::ast::{self, BinaryOperator};

use crate::logical::{Aggregate, Expr, Func, NULL_CHECK, Plan, Reducer};
use crate::sql::functions::operators::{compare, compare_rows};
use crate::sql::scope::{Binder, Relation, Subquery};
use crate::sql::types::Typed;

fn values(relation: &Relation) -> Vec<Typed> {
    relation.fields.iter().map(|field| field.value.clone()).collect()
}

impl Binder<'_> {
    /// Adds a subquery to the scope, and returns the columns of these aggregates over its rows.
    fn over_subquery(&mut self, plan: Plan, aggregates: Vec<Aggregate>) -> Vec<Expr> {
        let aggregates: Vec<_> = aggregates.into_iter().map(|call| (self.names.aggregating(&call), call)).collect();
        let columns = aggregates.iter().map(|(id, _)| Expr::from(*id)).collect();
        self.scope().subqueries.push(Subquery { plan, aggregates });
        columns
    }

    fn has_rows(&mut self, plan: Plan) -> Expr {
        self.over_subquery(plan, vec![Aggregate::count()])[0].is_positive()
    }

    pub fn exists(&mut self, query: &ast::Query) -> Result<Expr, SqlError> {
        let relation = self.derived(query)?;
        Ok(self.has_rows(relation.plan))
    }

    pub fn row_subquery(&mut self, query: &ast::Query) -> Result<Vec<Typed>, SqlError> {
        let relation = self.derived(query)?;
        let row = values(&relation);
        let only = row.iter().map(|value| Aggregate::of(Reducer::Only, value.expr.clone()));
        let aggregates = [Aggregate::count()].into_iter().chain(only).collect();
        let single = relation.plan.has_at_most_one_row();
        let columns = self.over_subquery(relation.plan, aggregates);
        let checked = |column: &Expr| if single { column.clone() } else { columns[0].with(Func::Single, column) };
        Ok(columns[1..].iter().zip(row).map(|(column, value)| Typed::new(checked(column), value.ty)).collect())
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed, SqlError> {
        match <[Typed; 1]>::try_from(self.row_subquery(query)?) {
            Ok([value]) => Ok(value),
            Err(row) => Err(SqlError::new(format!("this subquery must give one column, not {}", row.len()))),
        }
    }

    /// Binds `row op ANY (query)`: true if some row compares true, else NULL if some row compares NULL.
    pub fn any_of_subquery(
        &mut self,
        row: &[Typed],
        op: &BinaryOperator,
        query: &ast::Query,
    ) -> Result<Expr, SqlError> {
        let relation = self.derived(query)?;
        let theirs = values(&relation);
        let plan = relation.plan;
        let test = compare_rows(op, row, &theirs)?;
        let looks_up = matches!(op, BinaryOperator::Eq) && !test.within(&plan.outputs());
        // The row may hold aggregates of the enclosing query, which the test then reads like any outer column.
        let ([mine], [theirs]) = (row, theirs.as_slice()) else {
            let undecided = plan.clone().filter([test.apply(Func::IsNull), some_null(row, &theirs)]);
            let count = self.over_subquery(undecided, vec![Aggregate::count()]).remove(0);
            if looks_up {
                self.names.note_call(&count, NULL_CHECK, &Expr::TRUE);
            }
            let unknown = count.is_positive();
            return Ok(Expr::any([self.has_rows(plan.filter([test])), Expr::all([unknown, Expr::NULL])]));
        };
        let extreme = |reducer| Aggregate::of(reducer, theirs.expr.clone());
        let nulls = Aggregate::count().filtered(theirs.expr.apply(Func::IsNull));
        let aggregates = vec![Aggregate::count(), nulls, extreme(Reducer::Min), extreme(Reducer::Max)];
        let columns = self.over_subquery(plan.clone(), aggregates);
        let [count, nulls, least, greatest] = &columns[..] else { unreachable!("each aggregate has a column") };
        if looks_up {
            self.names.note_call(count, NULL_CHECK, &Expr::TRUE);
            self.names.note_call(nulls, NULL_CHECK, &Expr::TRUE);
        }
        let against = |extreme: &Expr| -> Result<Expr, SqlError> {
            Ok(compare(op, mine.clone(), Typed::new(extreme.clone(), theirs.ty))?.apply(Func::IsTrue))
        };
        let some_true = match op {
            BinaryOperator::Eq => self.has_rows(plan.filter([test])),
            BinaryOperator::NotEq => Expr::any([against(least)?, against(greatest)?]),
            BinaryOperator::Gt | BinaryOperator::GtEq => against(least)?,
            _ => against(greatest)?,
        };
        let null_against_any = Expr::all([mine.expr.apply(Func::IsNull), count.is_positive()]);
        let unknown = Expr::any([nulls.is_positive(), null_against_any]);
        Ok(Expr::any([some_true, Expr::all([unknown, Expr::NULL])]))
    }
}

/// Returns a condition that holds where two rows compare as NULL, and is plainly false where no column can be NULL.
fn some_null(a: &[Typed], b: &[Typed]) -> Expr {
    Expr::any(a.iter().chain(b).map(|value| value.expr.apply(Func::IsNull)))
}
