//! Calls of user-defined functions.

use orq_catalog::{SqlError, SqlType};

use super::cast::{OnMisfit, cast, fitted};
use crate::logical::{Expr, Func, Function, FunctionKind};
use crate::sql::types::Typed;

/// Checks that each argument is of the kind of its declared type.
pub fn arguments(function: &Function, args: &[Typed]) -> Result<Vec<Typed>, SqlError> {
    let name = &function.name;
    let wanted = function.arguments.len();
    if args.len() != wanted {
        let plural = if wanted == 1 { "" } else { "s" };
        return Err(SqlError::new(format!("{name} takes {wanted} argument{plural}, not {}", args.len())));
    }
    args.iter().zip(&function.arguments).map(|(arg, &ty)| arg.clone().expect(ty.into(), name)).collect()
}

pub fn scalar(position: usize, function: &Function, args: &[Typed]) -> Result<Typed, SqlError> {
    let checked = arguments(function, args)?;
    let mut args = Vec::new();
    for (arg, &ty) in checked.into_iter().zip(&function.arguments) {
        args.push(converted(arg, ty)?);
    }
    if function.kind == FunctionKind::TakesNulls {
        // What lies under a NULL may be a hidden value, so the function gets a zero.
        let zero = |ty: &SqlType| if *ty == SqlType::Boolean { Expr::FALSE } else { Expr::integer(0) };
        let values = args.iter().zip(&function.arguments).map(|(arg, ty)| arg.with(Func::Coalesce, &zero(ty)));
        args = values.chain(args.iter().map(|arg| arg.apply(Func::IsNull))).collect();
    }
    Ok(Typed::new(Expr::call(Func::User(position), args), function.result.into()))
}

fn converted(arg: Typed, ty: SqlType) -> Result<Expr, SqlError> {
    // A computed `DOUBLE PRECISION` may be larger than a stored one.
    if ty == SqlType::Double {
        return Ok(fitted(&arg.expr, ty));
    }
    // A decimal is cast even to its own type, since a quotient may have more digits than that.
    if arg.ty == ty.into() && ty.scale() == 0 {
        return Ok(arg.expr);
    }
    Ok(cast(arg, ty, OnMisfit::IsNull)?.expr)
}
