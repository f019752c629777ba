//! Calls of a program's own functions.

use orq_catalog::{SqlError, SqlType};

use super::cast::{Misfit, cast, fitted};
use crate::logical::{Expr, Func, Function, Kind};
use crate::sql::types::Typed;

/// Each argument is of the kind of its declared type.
pub fn arguments(function: &Function, args: &[Typed]) -> Result<Vec<Typed>, SqlError> {
    let name = &function.name;
    let wanted = function.arguments.len();
    if args.len() != wanted {
        let plural = if wanted == 1 { "" } else { "s" };
        return Err(SqlError::new(format!("{name} takes {wanted} argument{plural}, not {}", args.len())));
    }
    args.iter().zip(&function.arguments).map(|(arg, &ty)| arg.clone().expect(ty.into(), name)).collect()
}

pub fn scalar(place: usize, function: &Function, args: &[Typed]) -> Result<Typed, SqlError> {
    let converted = |(arg, &ty): (Typed, &SqlType)| match ty {
        // A computed one may be larger than a stored one.
        SqlType::Double => Ok(fitted(&arg.expr, ty)),
        // A quotient may have more digits than its type.
        _ if arg.ty == ty.into() && ty.scale() == 0 => Ok(arg.expr),
        _ => cast(arg, ty, Misfit::IsNull).map(|arg| arg.expr),
    };
    let mut args: Vec<Expr> =
        arguments(function, args)?.into_iter().zip(&function.arguments).map(converted).collect::<Result<_, _>>()?;
    if function.kind == Kind::TakesNulls {
        // What lies under a NULL may be a hidden value, so the function gets a zero.
        let zero = |ty: &SqlType| if *ty == SqlType::Boolean { Expr::FALSE } else { Expr::integer(0) };
        let values = args.iter().zip(&function.arguments).map(|(arg, ty)| arg.with(Func::Coalesce, &zero(ty)));
        args = values.chain(args.iter().map(|arg| arg.apply(Func::IsNull))).collect();
    }
    Ok(Typed::new(Expr::call(Func::User(place), args), function.result.into()))
}
