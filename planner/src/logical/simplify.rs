//! Builds calls, and simplifies each as it is made, by identities that hold in three-valued logic.

use num_traits::{Signed, Zero};
use orq_circuit::Quotient;
use orq_meter::spend;
use rustc_hash::FxHashSet;

use super::constant::{Constant, power_of_ten};
use super::expr::Expr;
use super::func::{FallibleStep, Func, TextFunc};

/// Larger constants are left to the planner's limit on widths.
const MAX_FOLDED_BITS: u64 = 512;

impl Expr {
    /// Makes a call, simplified where that needs no knowledge of the columns.
    pub fn call(func: Func, args: impl Into<Vec<Expr>>) -> Expr {
        spend(10);
        simplified(func, args.into())
    }

    /// Returns the `AND` of the terms.
    pub fn all(terms: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::call(Func::And, terms.into_iter().collect::<Vec<_>>())
    }

    /// Returns the `OR` of the terms.
    pub fn any(terms: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::call(Func::Or, terms.into_iter().collect::<Vec<_>>())
    }

    /// Returns `CASE WHEN condition THEN then ELSE otherwise END`.
    pub fn when(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::call(Func::Case, [condition, then, otherwise])
    }

    /// Returns `func(self)`.
    pub fn apply(&self, func: Func) -> Expr {
        Expr::call(func, [self.clone()])
    }

    /// Returns `func(self, other)`.
    pub fn with(&self, func: Func, other: &Expr) -> Expr {
        Expr::call(func, [self.clone(), other.clone()])
    }

    pub fn negated(&self) -> Expr {
        self.apply(Func::Not)
    }

    /// Returns `self IS NOT NULL`.
    pub fn is_present(&self) -> Expr {
        self.apply(Func::IsNull).negated()
    }

    /// Returns a condition that is true where this one is false or NULL.
    pub fn is_not_true(&self) -> Expr {
        self.apply(Func::IsTrue).negated()
    }

    pub fn is_positive(&self) -> Expr {
        Expr::integer(0).with(Func::Less, self)
    }

    /// Returns an expression that is true on the same rows, for a place where false and NULL are alike.
    pub fn as_condition(&self) -> Expr {
        match self.as_call() {
            Some((func @ (Func::And | Func::Or), args)) => {
                Expr::call(func, args.iter().map(Expr::as_condition).collect::<Vec<_>>())
            }
            Some((Func::IsTrue, [inner])) => inner.as_condition(),
            _ if *self == Expr::NULL => Expr::FALSE,
            _ => self.clone(),
        }
    }
}

fn simplified(func: Func, args: Vec<Expr>) -> Expr {
    let simpler = match (func, args.as_slice()) {
        (Func::And | Func::Or, _) => return connective(func, args),
        (Func::Case, _) => return case(args),
        (Func::Coalesce, _) => return coalesce(args),
        (Func::IsNull, [arg]) => is_null(arg),
        (Func::IsTrue, [Expr::Constant(_)]) => Some(boolean(args[0] == Expr::TRUE)),
        (Func::Same, [Expr::Constant(Constant::Null), other] | [other, Expr::Constant(Constant::Null)]) => {
            Some(other.apply(Func::IsNull))
        }
        (Func::Raise(_), [Expr::Constant(_), value]) if args[0] != Expr::TRUE => Some(value.clone()),
        (Func::Checked(_), [result, Expr::Constant(Constant::Null)]) => Some(result.clone()),
        (Func::IsTrue | Func::Same | Func::Greatest | Func::Least, _) => None,
        (Func::Single | Func::Raise(_) | Func::Checked(_), _) => None,
        _ if args.contains(&Expr::NULL) => Some(Expr::NULL),
        (Func::Not, [arg]) => not(arg),
        (Func::Equal, [text, Expr::Constant(Constant::Text(word))]) if !word.contains(['%', '_']) => {
            caseless_match(text, word, None)
        }
        (
            Func::Text(TextFunc::Like { escape, ignore_case: false }),
            [text, Expr::Constant(Constant::Text(pattern))],
        ) => caseless_match(text, pattern, escape),
        (Func::Equal | Func::Less, [a, b]) => compare(func, a, b),
        (Func::Add | Func::Subtract | Func::Multiply, [a, b]) => arithmetic(func, a, b),
        (Func::Divide { scale: 0, how: Quotient::Truncated } | Func::Remainder, [a, b]) => divide(func, a, b),
        (Func::Round { digits, .. }, [value @ Expr::Constant(Constant::Number(_, scale))]) => {
            (i64::from(*scale) <= i64::from(digits)).then(|| value.clone())
        }
        (Func::Within | Func::Fit(_), [value, low, high]) => within(value, low, high),
        _ => None,
    };
    simpler.unwrap_or_else(|| Expr::plain_call(func, args))
}

fn boolean(value: bool) -> Expr {
    Expr::Constant(Constant::Boolean(value))
}

fn connective(func: Func, args: Vec<Expr>) -> Expr {
    let decisive = boolean(func == Func::Or);
    let mut seen = FxHashSet::default();
    let mut terms = Vec::new();
    for term in args.iter().flat_map(|arg| arg.terms(func)) {
        if seen.insert(term.clone()) {
            terms.push(term);
        }
    }
    spend(5 * terms.iter().chain(&args).map(Expr::copying_steps).sum::<usize>());
    if terms.contains(&decisive) {
        return decisive;
    }
    match terms.len() {
        0 => boolean(func == Func::And),
        1 => terms.remove(0),
        _ => Expr::plain_call(func, terms),
    }
}

fn not(arg: &Expr) -> Option<Expr> {
    if let Expr::Constant(Constant::Boolean(value)) = arg {
        return Some(boolean(!value));
    }
    match arg.as_call()? {
        (Func::Not, [inner]) => Some(inner.clone()),
        (Func::And, terms) => Some(Expr::any(terms.iter().map(Expr::negated))),
        (Func::Or, terms) => Some(Expr::all(terms.iter().map(Expr::negated))),
        _ => None,
    }
}

fn is_null(arg: &Expr) -> Option<Expr> {
    if let Expr::Constant(constant) = arg {
        return Some(boolean(*constant == Constant::Null));
    }
    match arg.as_call()? {
        (Func::IsNull | Func::IsTrue | Func::Same, _) if !arg.may_fail() && !arg.has_fallible_step() => {
            Some(Expr::FALSE)
        }
        (Func::Fit(FallibleStep::Interval), [months, ..]) => Some(months.apply(Func::IsNull)),
        (Func::Interval, args) => Some(Expr::any(args.iter().map(|arg| arg.apply(Func::IsNull)))),
        (Func::Add | Func::Subtract | Func::Multiply | Func::Equal | Func::Less | Func::Not | Func::Midnight, args) => {
            Some(Expr::any(args.iter().map(|arg| arg.apply(Func::IsNull))))
        }
        _ => None,
    }
}

fn case(args: Vec<Expr>) -> Expr {
    let (branches, default) = args.as_chunks::<2>();
    let mut kept = Vec::new();
    let mut default = default.first().cloned().unwrap_or(Expr::NULL);
    for [condition, result] in branches {
        let condition = condition.as_condition();
        if condition == Expr::TRUE {
            default = result.clone();
            break;
        }
        if condition != Expr::FALSE {
            kept.extend([condition, result.clone()]);
        }
    }
    if kept.iter().skip(1).step_by(2).all(|result| *result == default) {
        return default;
    }
    kept.push(default);
    Expr::plain_call(Func::Case, kept)
}

fn coalesce(mut args: Vec<Expr>) -> Expr {
    args.retain(|arg| *arg != Expr::NULL);
    if let Some(constant) = args.iter().position(|arg| matches!(arg, Expr::Constant(_))) {
        args.truncate(constant + 1);
    }
    if args.len() > 1 { Expr::plain_call(Func::Coalesce, args) } else { args.pop().unwrap_or(Expr::NULL) }
}

fn compare(func: Func, a: &Expr, b: &Expr) -> Option<Expr> {
    match (a.as_call(), b.as_call()) {
        (Some((Func::Midnight, [a])), Some((Func::Midnight, [b]))) => Some(a.with(func, b)),
        _ => {
            let a = a.as_integer()?;
            let b = b.as_integer()?;
            Some(boolean(if func == Func::Equal { a == b } else { a < b }))
        }
    }
}

/// Turns `lower(x) LIKE 'abc'` into `x ILIKE 'abc'`, which need not map the letters that no ASCII pattern can match.
fn caseless_match(text: &Expr, pattern: &str, escape: Option<char>) -> Option<Expr> {
    let (Func::Text(TextFunc::Lower), [original]) = text.as_call()? else { return None };
    let is_lower_ascii = pattern.chars().all(|character| character.is_ascii() && !character.is_ascii_uppercase());
    let like = Func::Text(TextFunc::Like { escape, ignore_case: true });
    is_lower_ascii.then(|| original.with(like, &Expr::text(pattern)))
}

fn divide(func: Func, a: &Expr, b: &Expr) -> Option<Expr> {
    let a = a.as_integer()?;
    let b = b.as_integer().filter(|b| !b.is_zero())?;
    Some(Expr::integer(if func == Func::Remainder { a % b } else { a / b }))
}

fn within(value: &Expr, low: &Expr, high: &Expr) -> Option<Expr> {
    let is_at_most = |a: &Expr, b: &Expr| match arithmetic(Func::Subtract, b, a) {
        Some(Expr::Constant(Constant::Number(difference, _))) => !difference.is_negative(),
        _ => false,
    };
    (is_at_most(low, value) && is_at_most(value, high)).then(|| value.clone())
}

fn arithmetic(func: Func, a: &Expr, b: &Expr) -> Option<Expr> {
    let neutral = Expr::integer(i32::from(func == Func::Multiply));
    if *b == neutral {
        return Some(a.clone());
    }
    if *a == neutral && func != Func::Subtract {
        return Some(b.clone());
    }
    let (Expr::Constant(Constant::Number(a, a_scale)), Expr::Constant(Constant::Number(b, b_scale))) = (a, b) else {
        return None;
    };
    let scale = *a_scale.max(b_scale);
    let aligned = || (a * power_of_ten(scale - a_scale), b * power_of_ten(scale - b_scale));
    let (units, scale) = match func {
        Func::Add => (aligned().0 + aligned().1, scale),
        Func::Subtract => (aligned().0 - aligned().1, scale),
        _ => (a * b, a_scale + b_scale),
    };
    (units.bits() <= MAX_FOLDED_BITS).then_some(Expr::Constant(Constant::Number(units, scale)))
}
