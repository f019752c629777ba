//! Subqueries in expressions. Each becomes aggregates over its rows, for each row that uses it.

use orq_catalog::SqlError;
use sqlparser::ast::{self, BinaryOperator};

use crate::logical::{Aggregate, Expr, Func, NULL_CHECK, Plan, Reducer};
use crate::sql::functions::operators::{compare, compare_rows};
use crate::sql::scope::{Binder, Source, Subquery};
use crate::sql::types::Typed;

fn values(source: &Source) -> Vec<Typed> {
    source.fields.iter().map(|field| field.value.clone()).collect()
}

impl Binder<'_> {
    fn over_subquery(&mut self, plan: Plan, aggregates: Vec<Aggregate>) -> Vec<Expr> {
        let aggregates: Vec<_> = aggregates.into_iter().map(|it| (self.names.aggregating(&it), it)).collect();
        let columns = aggregates.iter().map(|(id, _)| Expr::from(*id)).collect();
        self.level().subqueries.push(Subquery { plan, aggregates });
        columns
    }

    fn has_rows(&mut self, plan: Plan) -> Expr {
        self.over_subquery(plan, vec![Aggregate::count()])[0].is_positive()
    }

    pub fn exists(&mut self, query: &ast::Query) -> Result<Expr, SqlError> {
        let source = self.derived(query)?;
        Ok(self.has_rows(source.plan))
    }

    pub fn row_subquery(&mut self, query: &ast::Query) -> Result<Vec<Typed>, SqlError> {
        let source = self.derived(query)?;
        let row = values(&source);
        let only = row.iter().map(|value| Aggregate::of(Reducer::Only, value.expr.clone()));
        let aggregates = [Aggregate::count()].into_iter().chain(only).collect();
        let single = source.plan.has_at_most_one_row();
        let columns = self.over_subquery(source.plan, aggregates);
        let checked = |column: &Expr| if single { column.clone() } else { columns[0].with(Func::Single, column) };
        Ok(columns[1..].iter().zip(row).map(|(column, value)| Typed::new(checked(column), value.ty)).collect())
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed, SqlError> {
        match <[Typed; 1]>::try_from(self.row_subquery(query)?) {
            Ok([value]) => Ok(value),
            Err(row) => Err(SqlError::new(format!("this subquery must give one column, not {}", row.len()))),
        }
    }

    /// `row op ANY (query)`: true if some row compares true, else NULL if some row compares NULL.
    pub fn any_of_subquery(
        &mut self,
        row: &[Typed],
        op: &BinaryOperator,
        query: &ast::Query,
    ) -> Result<Expr, SqlError> {
        let source = self.derived(query)?;
        let theirs = values(&source);
        let plan = source.plan;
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
        if looks_up {
            for count in &columns[..2] {
                self.names.note_call(count, NULL_CHECK, &Expr::TRUE);
            }
        }
        let against = |index: usize| {
            Ok::<_, SqlError>(
                compare(op, mine.clone(), Typed::new(columns[index].clone(), theirs.ty))?.apply(Func::IsTrue),
            )
        };
        let some_true = match op {
            BinaryOperator::Eq => self.has_rows(plan.filter([test])),
            BinaryOperator::NotEq => Expr::any([against(2)?, against(3)?]),
            BinaryOperator::Gt | BinaryOperator::GtEq => against(2)?,
            _ => against(3)?,
        };
        let null_against_any = Expr::all([mine.expr.apply(Func::IsNull), columns[0].is_positive()]);
        let unknown = Expr::any([columns[1].is_positive(), null_against_any]);
        Ok(Expr::any([some_true, Expr::all([unknown, Expr::NULL])]))
    }
}

/// Implied where two rows compare as NULL, and plainly false where no column can be NULL.
fn some_null(a: &[Typed], b: &[Typed]) -> Expr {
    Expr::any(a.iter().chain(b).map(|value| value.expr.apply(Func::IsNull)))
}
