//! Mathematical functions that are written in simpler ones.

use orq_catalog::{DOUBLE_SCALE, Decimal};
use orq_circuit::Quotient;
use orq_circuit::math::Function;

use super::operators::with_negatives;
use crate::logical::{Expr, Func};
use crate::sql::types::{Type, Typed};

/// If the function can pass the range of a `DOUBLE PRECISION`, returns a value that is NULL outside its domain.
pub fn may_pass_the_range(func: Func, args: &[Expr]) -> Option<Expr> {
    use Function::{Cbrt, Cosh, Degrees, Exp, Radians, Sinh};
    match (func, args) {
        (Func::Math(Exp | Sinh | Cosh | Degrees | Radians | Cbrt), [x]) => Some(x.clone()),
        (Func::Power, [base, exponent]) => {
            let zero = Expr::integer(0);
            let is_whole = exponent.with(Func::Remainder, &Expr::integer(1)).with(Func::Equal, &zero);
            let below_zero = Expr::all([base.with(Func::Less, &zero), is_whole]);
            Some(Expr::when(Expr::any([base.is_positive(), below_zero]), exponent.clone(), Expr::NULL))
        }
        _ => None,
    }
}

/// Writes `asinh`, `acosh` or `atanh` in logarithms, on the side of zero where their arguments lose no digits.
pub fn inverse_hyperbolic(name: &str, x: &Expr) -> Typed {
    let zero = Expr::integer(0);
    let one = Expr::integer(1);
    let ln = |value: Expr| value.apply(Func::Math(Function::Ln));
    let beside_root = |size: &Expr, func| {
        let root = size.with(Func::Multiply, size).with(func, &one).apply(Func::SquareRoot { scale: DOUBLE_SCALE + 2 });
        ln(size.with(Func::Add, &root))
    };
    Typed::double(match name {
        "acosh" => beside_root(x, Func::Subtract),
        "asinh" => {
            let size = beside_root(&x.apply(Func::Abs), Func::Add);
            Expr::when(x.with(Func::Less, &zero), zero.with(Func::Subtract, &size), size)
        }
        _ => {
            let twice = ln(one.with(Func::Add, x)).with(Func::Subtract, &ln(one.with(Func::Subtract, x)));
            twice.with(Func::Multiply, &Decimal::new(5, 1).into())
        }
    })
}

/// Binds `width_bucket(value, first, last, count)`.
pub fn bucket(args: &[Expr], count_type: Type) -> Typed {
    let along = args[0].with(Func::Subtract, &args[1]);
    let span = args[2].with(Func::Subtract, &args[1]);
    let zero = Expr::integer(0);
    let one = Expr::integer(1);
    let count = &args[3];
    let is_before = Expr::when(span.is_positive(), along.with(Func::Less, &zero), along.is_positive());
    let whole = along.with(Func::Multiply, count).with(Func::Divide { scale: 0, how: Quotient::Truncated }, &span);
    let bucket = Expr::when(is_before, zero, whole.with(Func::Least, count).with(Func::Add, &one));
    let is_defined = Expr::all([whole.is_present(), count.is_positive()]);
    Typed::new(Expr::when(is_defined, bucket, Expr::NULL), with_negatives(count_type))
}
