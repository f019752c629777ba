//! `unnest` of arrays that are written out, which is a `VALUES` list.

use orq_catalog::{SqlError, normalize};
use orq_meter::spend;
use sqlparser::ast;

use super::from::rename;
use crate::logical::{Expr, Plan};
use crate::sql::expressions::listed;
use crate::sql::scope::{Binder, Relation, Scope};
use crate::sql::types::{Type, Typed};

const NAME: &str = "unnest";

impl Binder<'_> {
    /// Each array is a column, and the shorter ones end in NULLs. With `is_numbered`, a last column counts the rows.
    pub fn unnest(
        &mut self,
        arrays: &[ast::Expr],
        is_numbered: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Relation, SqlError> {
        let mut columns = Vec::new();
        for array in arrays {
            let items = listed(array).ok_or_else(|| SqlError::new("unnest needs an ARRAY[...] of constants"))?;
            let (values, scope) = self.inside(Scope::over(Vec::new(), NAME), |binder| binder.exprs(&items))?;
            if !scope.subqueries.is_empty() {
                return Err(SqlError::new("unnest takes no subquery").help("write VALUES"));
            }
            columns.push(values);
        }
        let length = columns.iter().map(Vec::len).max().unwrap_or(0);
        let table = alias.map_or(NAME.to_owned(), |alias| normalize(&alias.name));
        let mut names = vec![if arrays.len() == 1 { table.clone() } else { NAME.to_owned() }; arrays.len()];
        if is_numbered {
            names.push("ordinality".to_owned());
            columns.push((1..=length).map(|place| Typed::new(Expr::integer(place), Type::BIGINT)).collect());
        }
        spend(40 * length * columns.len());
        // An empty array gives one row of NULLs, which is then dropped.
        let row =
            |at: usize| columns.iter().map(|column| column.get(at).cloned().unwrap_or_else(Typed::null)).collect();
        let rows = (0..length.max(1)).map(|at| (Plan::default(), row(at))).collect();
        let Relation { plan, fields } = self.listed_rows(names, rows, NAME)?;
        let plan = if length == 0 { plan.filter([Expr::FALSE]) } else { plan };
        rename(Relation { plan, fields }, &table, &[])
    }
}
