//! `arg_min` and `arg_max`. A window ranks each group's rows, and an ordinary aggregate picks the first.
//!
//! Unlike a median, they give one row's value of another column. So they are not noted as ordered sets, and policies
//! judge them as that window and that aggregate.

use orq_catalog::SqlError;

use super::call_syntax::CallSyntax;
use crate::logical::{Aggregate, Expr, Func, Names, Reducer, SortKey, WindowCall};
use crate::sql::functions::unknown::unknown;
use crate::sql::scope::{Scope, defined};
use crate::sql::types::Typed;

/// As in DuckDB, a row in which either argument is NULL is passed over. `DISTINCT` changes nothing.
pub fn bind(
    syntax: &CallSyntax<'_>,
    args: Vec<Typed>,
    filter: Expr,
    scope: &mut Scope,
    names: &mut Names,
) -> Result<Typed, SqlError> {
    let name = syntax.name.as_str();
    let [value, key] = <[Typed; 2]>::try_from(args).map_err(|args| unknown(name, args.len()))?;
    let value = value.resolved()?;
    let key = Expr::when(Expr::all([filter, value.expr.is_present()]), key.resolved()?.expr, Expr::NULL);
    let order = [SortKey { expr: key.clone(), descending: name.contains("max"), nulls_first: false }];
    // Policies exempt a median's window. The constant partition keeps this one from ever being shared with that.
    let number = scope.early_windows.column(&[Expr::TRUE], &order, WindowCall::RowNumber, names);
    let is_first = Expr::all([number.with(Func::Equal, &Expr::integer(1)), key.is_present()]);
    let first = Aggregate::of(Reducer::Max, value.expr).filtered(is_first);
    Ok(Typed::new(defined(&mut scope.aggregates, first, || names.fresh(name)), value.ty))
}
