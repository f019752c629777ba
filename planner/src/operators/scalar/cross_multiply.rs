//! Compares a quotient with a constant by a multiplication, in place of dividing.
//!
//! The rule is sound because the binder has given such a quotient the digits to compare as the true one does, and
//! multiplying both sides by the divisor keeps an inequality, or turns it round if that is negative.

use orq_circuit::Quotient;

use crate::logical::{Constant, Expr, Func};

/// The comparison without its divisions, if it has any that can go.
pub fn cross_multiplied(expr: &Expr) -> Option<Expr> {
    let (Func::Less, sides) = expr.as_call().filter(|_| !expr.may_fail())? else { return None };
    match sides {
        [value, bound @ Expr::Constant(Constant::Number(..))] => compared(value, bound, |a, b| a.with(Func::Less, b)),
        [bound @ Expr::Constant(Constant::Number(..)), value] => compared(value, bound, |a, b| b.with(Func::Less, a)),
        _ => None,
    }
}

fn compared(value: &Expr, bound: &Expr, test: fn(&Expr, &Expr) -> Expr) -> Option<Expr> {
    match value.as_call()? {
        (Func::Divide { how: Quotient::Odd, .. } | Func::Average { how: Quotient::Odd, .. }, [dividend, divisor]) => {
            let product = bound.with(Func::Multiply, divisor);
            let is_negative = divisor.with(Func::Less, &Expr::integer(0));
            let turned = Expr::when(is_negative, test(&product, dividend), Expr::NULL);
            Some(Expr::when(divisor.is_positive(), test(dividend, &product), turned))
        }
        (Func::Case, args) => {
            let mut has_changed = false;
            let mut branches = Vec::new();
            for (index, arg) in args.iter().enumerate() {
                let is_condition = index % 2 == 0 && index + 1 < args.len();
                if is_condition {
                    branches.push(arg.clone());
                    continue;
                }
                let changed = compared(arg, bound, test);
                has_changed |= changed.is_some();
                branches.push(changed.unwrap_or_else(|| test(arg, bound)));
            }
            has_changed.then(|| Expr::call(Func::Case, branches))
        }
        _ => None,
    }
}
