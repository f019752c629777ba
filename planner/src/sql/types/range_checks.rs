//! Range checks: the steps that fail when a result passes its type's range, and their forms that give NULL instead.

use num_bigint::BigInt;
use orq_catalog::{DOUBLE_SCALE, Decimal, SqlType};

use super::expr_type::Type;
use super::typed::Typed;
use crate::logical::{DOUBLE_DIGITS, Expr, FallibleStep, Func, Rounding, power_of_ten};

/// No ring holds a number with more digits.
const RING_DIGITS: u32 = 76;

/// Returns the number, tested by `func` against the values that a column of the type can have.
pub fn within_type(func: Func, number: Expr, ty: SqlType) -> Expr {
    let most = power_of_ten(RING_DIGITS);
    let (low, high) = ty.unit_range().map_or((-&most, most), |(low, high)| (BigInt::from(low), BigInt::from(high)));
    Expr::call(func, [number, Decimal::new(low, ty.scale()).into(), Decimal::new(high, ty.scale()).into()])
}

/// Returns the number, tested by `func` against the range of a computed `DOUBLE PRECISION`.
pub fn within_double(func: Func, number: Expr) -> Expr {
    let most = power_of_ten(DOUBLE_DIGITS);
    Expr::call(func, [number, Expr::integer(-&most), Expr::integer(most)])
}

/// Returns a computed `DOUBLE PRECISION`, which fails past its range.
pub fn in_double_range(number: Expr) -> Expr {
    within_double(Func::Fit(FallibleStep::Range(SqlType::Double)), number)
}

/// Returns a computed date or timestamp, which fails outside the calendar.
pub fn in_calendar(moment: Expr, ty: Type) -> Typed {
    let fit = Func::Fit(FallibleStep::Range(ty.shown()));
    let expr = match moment.as_call() {
        Some((Func::Midnight, [days])) => within_type(fit, days.clone(), SqlType::Date).apply(Func::Midnight),
        _ => within_type(fit, moment, ty.shown()),
    };
    Typed::new(expr, ty)
}

/// Returns a computed date or timestamp without its test. Comparing it, or counting on from it, is exact at any
/// distance.
pub fn without_calendar_check(moment: &Typed) -> Typed {
    fn untested(expr: &Expr) -> Expr {
        match expr.as_call() {
            Some((Func::Fit(FallibleStep::Range(SqlType::Date | SqlType::Timestamp)), [value, ..])) => value.clone(),
            Some((Func::Midnight, [days])) => untested(days).apply(Func::Midnight),
            _ => expr.clone(),
        }
    }
    Typed { expr: untested(&moment.expr), ..moment.clone() }
}

/// Returns the expression with NULL for each result past its range, as far as that NULL would reach its top.
pub fn null_past_range(expr: &Expr) -> Expr {
    let Some((func, args)) = expr.as_call().filter(|_| expr.has_fallible_step()) else { return expr.clone() };
    match func {
        Func::Fit(FallibleStep::Range(_) | FallibleStep::Interval) => {
            Expr::call(Func::Within, Vec::from_iter(args.iter().map(null_past_range)))
        }
        Func::Checked(FallibleStep::Range(_)) => null_past_range(&args[0]),
        Func::Case => {
            let mut args = args.to_vec();
            let (branches, default) = args.as_chunks_mut::<2>();
            for result in branches.iter_mut().map(|[_, result]| result).chain(default) {
                *result = null_past_range(result);
            }
            Expr::call(func, args)
        }
        Func::Fit(_) | Func::Checked(_) | Func::User(_) => expr.clone(),
        Func::And | Func::Or | Func::IsNull | Func::IsTrue | Func::Same => expr.clone(),
        Func::Coalesce | Func::Greatest | Func::Least => expr.clone(),
        _ => expr.map_args(&mut null_past_range),
    }
}

impl Typed {
    /// Rounds a number to a `DOUBLE PRECISION`, which fails past its range.
    pub fn double(expr: Expr) -> Typed {
        let rounded = expr.apply(Func::Round { digits: DOUBLE_SCALE as i32, how: Rounding::Nearest });
        Typed::new(in_double_range(rounded), Type::Double)
    }
}
