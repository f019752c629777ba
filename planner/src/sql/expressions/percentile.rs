//! Aggregates over ordered values. A window numbers each group's values, and an ordinary aggregate picks by number.

use orq_catalog::{Decimal, SqlError, SqlType};

use super::call_syntax::CallSyntax;
use crate::logical::{
    Aggregate, Constant, Estimate, Expr, Frame, Func, Names, Reducer, Rounding, SortKey, WindowCall, power_of_ten,
};
use crate::sql::scope::{Scope, defined};
use crate::sql::syntax::unsupported;
use crate::sql::types::{Type, Typed};

/// Binds a median, a percentile or a mode.
pub fn bind(
    syntax: &CallSyntax<'_>,
    args: Vec<Typed>,
    order: Vec<(SortKey, Type)>,
    filter: Expr,
    is_noisy: bool,
    scope: &mut Scope,
    names: &mut Names,
) -> Result<Typed, SqlError> {
    let name = syntax.name.as_str();
    if syntax.distinct {
        return Err(unsupported(format!("DISTINCT in {name}")));
    }
    let half = Expr::from(Decimal::new(5, 1));
    let (fraction, key, ty) = match (name, args.as_slice(), order.as_slice()) {
        ("median", [value], []) => (half, SortKey::ascending(value.expr.clone()), value.ty),
        ("mode", [], [(key, ty)]) => (half, key.clone(), *ty),
        ("percentile_cont" | "percentile_disc", [fraction], [(key, ty)]) => {
            (checked_fraction(fraction)?, key.clone(), *ty)
        }
        ("median", ..) => return Err(SqlError::new("write median(x)")),
        ("mode", ..) => return Err(SqlError::new("write mode() WITHIN GROUP (ORDER BY x)")),
        _ => return Err(SqlError::new(format!("write {name}(fraction) WITHIN GROUP (ORDER BY x)"))),
    };
    if is_noisy
        && name != "mode"
        && (ty.is_number() || matches!(ty.shown(), SqlType::Date | SqlType::Timestamp))
        && let Some(fraction) = inner_fraction(&fraction, key.descending)
    {
        let estimate = Aggregate::of(Reducer::Noisy(Estimate::Quantile { fraction }), key.expr).filtered(filter);
        let id = names.aggregating(&estimate);
        let column = defined(&mut scope.aggregates, estimate, || id);
        return Ok(if name == "percentile_disc" { Typed::new(column, ty) } else { Typed::double(column) });
    }
    let value = Expr::when(filter, key.expr, Expr::NULL);
    let key = SortKey { expr: value.clone(), descending: key.descending, nulls_first: false };
    let count = WindowCall::Aggregate(Aggregate::count().filtered(value.is_present()), Frame::PARTITION);
    let present = value.is_present();
    let windows = &mut scope.early_windows;
    let aggregates = &mut scope.aggregates;
    let (count, order) = if name == "mode" {
        let frequency = windows.column(std::slice::from_ref(&value), &[], count, names);
        names.note_call(&frequency, name, &present);
        (Expr::NULL, vec![SortKey { expr: frequency, descending: true, nulls_first: false }, key])
    } else {
        (windows.column(&[], std::slice::from_ref(&key), count, names), vec![key])
    };
    let number = windows.column(&[], &order, WindowCall::RowNumber, names);
    names.note_call(&count, name, &present);
    names.note_call(&number, name, &present);
    let mut at = |place: Expr, argument: &Expr| {
        let aggregate = Aggregate::of(Reducer::Max, argument.clone()).filtered(number.with(Func::Equal, &place));
        let column = defined(aggregates, aggregate, || names.fresh(name));
        names.note_call(&column, name, &present);
        column
    };
    let one = Expr::integer(1);
    let rounded = |value: &Expr, how| value.apply(Func::Round { digits: 0, how });
    match name {
        "mode" => Ok(Typed::new(at(one, &value), ty)),
        "percentile_disc" => {
            let place = rounded(&fraction.with(Func::Multiply, &count), Rounding::Ceiling).with(Func::Greatest, &one);
            Ok(Typed::new(at(Expr::when(fraction.is_present(), place, Expr::NULL), &value), ty))
        }
        _ => {
            if ty != Type::INTERVAL {
                Typed::new(value.clone(), ty).expect(Type::Double, name)?;
            }
            let place = fraction.with(Func::Multiply, &count.with(Func::Subtract, &one)).with(Func::Add, &one);
            let below = rounded(&place, Rounding::Floor);
            let above = rounded(&place, Rounding::Ceiling);
            let share = at(below.clone(), &place.with(Func::Subtract, &below));
            let share = Expr::call(Func::Within, [share, Expr::integer(0), one.clone()]);
            let low = at(below, &value);
            let high = at(above, &value);
            let between = low.with(Func::Add, &share.with(Func::Multiply, &high.with(Func::Subtract, &low)));
            Ok(if ty == Type::INTERVAL {
                Typed::new(rounded(&between, Rounding::Nearest), ty)
            } else {
                Typed::double(between)
            })
        }
    }
}

/// Returns the fraction as an estimate has it, counted from below, unless it stands for the least or greatest value.
fn inner_fraction(fraction: &Expr, descending: bool) -> Option<u32> {
    let Expr::Constant(Constant::Number(units, scale)) = fraction else { return None };
    let millionths = u32::try_from(units * Estimate::WHOLE / power_of_ten(*scale)).ok()?;
    let from_below = if descending { Estimate::WHOLE - millionths } else { millionths };
    (1..Estimate::WHOLE).contains(&from_below).then_some(from_below)
}

fn checked_fraction(fraction: &Typed) -> Result<Expr, SqlError> {
    match fraction.clone().expect(Type::Double, "a percentile")?.expr {
        Expr::Constant(Constant::Number(units, scale)) if units >= 0.into() && units <= power_of_ten(scale) => {
            Ok(Expr::Constant(Constant::Number(units, scale)))
        }
        Expr::Constant(Constant::Null) => Ok(Expr::NULL),
        _ => Err(SqlError::new("a percentile must be a constant from 0 to 1")),
    }
}
