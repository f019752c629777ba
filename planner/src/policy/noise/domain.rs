//! The public domain of a grouping's keys, which follows from the schema and the SQL alone.
//!
//! Privacy does not rest on a domain being complete, since a row outside it would count in no group. It rests on no
//! group standing twice.

use num_bigint::BigInt;
use num_integer::Integer;
use orq_catalog::Schema;
use orq_circuit::Graph;
use orq_circuit::calendar::Field;
use orq_meter::spend;

use super::definitions::{Definitions, definitions};
use super::restrictions::{Restrictions, Values, canonical, limits_in};
use crate::limits::MAX_NOISY_GROUPS;
use crate::logical::{Constant, Expr, Func, Plan, RangeAnalysis, TextFunc, power_of_ten};
use crate::value::folded;

/// A costly function is tried on at most this many arguments. Past that, its range serves.
const MAX_COSTLY_FOLDS: usize = 1024;

/// Returns each combination of the keys' values, unless one has no public domain or there are too many.
pub(super) fn public_groups(input: &Plan, keys: &[Expr], schema: &Schema) -> Option<Vec<Vec<Constant>>> {
    let restrictions = Restrictions::of(input, schema);
    let ranges = RangeAnalysis::of_declared(input, schema, restrictions.limits.clone());
    let finder = DomainFinder { restrictions, definitions: definitions(input), graph: Graph::new(0, 1) };
    finder.combinations(keys, &ranges, MAX_NOISY_GROUPS)
}

struct DomainFinder {
    restrictions: Restrictions,
    definitions: Definitions,
    /// Functions are tried on constants in this graph.
    graph: Graph,
}

impl DomainFinder {
    /// Returns each combination of the expressions' values and NULLs, if there are at most `most`.
    fn combinations(&self, exprs: &[Expr], ranges: &RangeAnalysis, most: usize) -> Option<Vec<Vec<Constant>>> {
        let mut rows = vec![Vec::new()];
        for expr in exprs {
            let mut values = Vec::from_iter(self.values(expr, ranges)?);
            if self.may_be_null(expr) {
                values.push(Constant::Null);
            }
            if rows.len() * values.len() > most {
                return None;
            }
            spend(10 * rows.len() * values.len() * exprs.len());
            let mut longer = Vec::new();
            for row in &rows {
                longer.extend(values.iter().map(|value| [row, std::slice::from_ref(value)].concat()));
            }
            rows = longer;
        }
        Some(rows)
    }

    fn values(&self, expr: &Expr, ranges: &RangeAnalysis) -> Option<Values> {
        let mut values = match self.restrictions.listed.get(expr) {
            Some(listed) => listed.clone(),
            None => self.unlisted_values(expr, ranges).or_else(|| values_in_range(expr, ranges))?,
        };
        spend(30 * values.len() + self.restrictions.excluded.len());
        for (_, value) in self.restrictions.excluded.iter().filter(|(subject, _)| subject == expr) {
            values.remove(value);
        }
        if let Some(range) = ranges.of(expr) {
            values.retain(|value| match value {
                Constant::Number(units, scale) => range.scale.checked_sub(*scale).is_some_and(|more| {
                    let units = units * BigInt::from(10).pow(more);
                    range.low <= units && units <= range.high
                }),
                _ => true,
            });
        }
        (values.len() <= MAX_NOISY_GROUPS).then_some(values)
    }

    fn unlisted_values(&self, expr: &Expr, ranges: &RangeAnalysis) -> Option<Values> {
        let (func, args) = match expr {
            Expr::Constant(Constant::Null) => return Some(Values::new()),
            Expr::Constant(constant) => return Some(Values::from([canonical(constant.clone())])),
            Expr::Column(column) => return self.values_of_any(self.definitions.get(column)?, ranges),
            Expr::Call(call) => (call.func, &call.args[..]),
        };
        match func {
            Func::And
            | Func::Or
            | Func::Not
            | Func::IsNull
            | Func::IsTrue
            | Func::Equal
            | Func::Less
            | Func::Same
            | Func::Text(
                TextFunc::Like { .. } | TextFunc::Matches { .. } | TextFunc::StartsWith | TextFunc::EndsWith,
            ) => Some(Values::from([false, true].map(Constant::Boolean))),
            Func::Case => self.values_of_case(args, ranges),
            Func::Coalesce => self.values_of_any(args, ranges),
            Func::Single => self.values(&args[1], ranges),
            _ => {
                let is_cheap = matches!(func, Func::Add | Func::Subtract | Func::Multiply | Func::Midnight);
                let mut values = Values::new();
                for row in
                    self.combinations(args, ranges, if is_cheap { MAX_NOISY_GROUPS } else { MAX_COSTLY_FOLDS })?
                {
                    let call = Expr::call(func, Vec::from_iter(row.into_iter().map(Expr::Constant)));
                    values.insert(canonical(folded(&self.graph, &call)?));
                }
                values.remove(&Constant::Null);
                Some(values)
            }
        }
    }

    fn values_of_any(&self, exprs: &[Expr], ranges: &RangeAnalysis) -> Option<Values> {
        let mut values = Values::new();
        for expr in exprs {
            values.extend(self.values(expr, ranges)?);
        }
        Some(values)
    }

    /// Each branch knows that its own condition is true, and that the earlier ones are not.
    fn values_of_case(&self, args: &[Expr], ranges: &RangeAnalysis) -> Option<Values> {
        let (branches, default) = args.as_chunks::<2>();
        let mut undecided = ranges.clone();
        let mut values = Values::new();
        for [condition, result] in branches {
            values.extend(self.values(result, &undecided.assuming(limits_in(condition)))?);
            undecided = undecided.assuming(limits_in(&condition.negated()));
        }
        values.extend(self.values_of_any(default, &undecided)?);
        Some(values)
    }

    /// An answer of yes may be wrong, which shows one more empty group.
    fn may_be_null(&self, expr: &Expr) -> bool {
        if self.restrictions.never_null.contains(expr) {
            return false;
        }
        let any = |exprs: &[Expr]| exprs.iter().any(|expr| self.may_be_null(expr));
        let (func, args) = match expr {
            Expr::Constant(constant) => return *constant == Constant::Null,
            Expr::Column(column) => {
                return self.restrictions.optional.contains(column)
                    || self.definitions.get(column).is_none_or(|exprs| any(exprs));
            }
            Expr::Call(call) => (call.func, &call.args[..]),
        };
        match func {
            Func::IsNull | Func::IsTrue | Func::Same => false,
            Func::Coalesce | Func::Greatest | Func::Least => args.iter().all(|arg| self.may_be_null(arg)),
            Func::Case => {
                let (branches, default) = args.as_chunks::<2>();
                branches.iter().any(|[_, result]| self.may_be_null(result)) || any(default)
            }
            Func::Divide { .. } | Func::Remainder => {
                any(args) || !matches!(&args[1], Expr::Constant(Constant::Number(units, _)) if *units != BigInt::ZERO)
            }
            Func::Text(TextFunc::ToNumber { .. } | TextFunc::ToDate | TextFunc::Chr) => true,
            Func::Text(TextFunc::ReadDate | TextFunc::ReadTimestamp) => true,
            Func::Text(TextFunc::Substring | TextFunc::SplitPart) if !args[1..].iter().all(Expr::is_constant) => true,
            Func::And
            | Func::Or
            | Func::Not
            | Func::Equal
            | Func::Less
            | Func::Add
            | Func::Subtract
            | Func::Multiply
            | Func::Abs
            | Func::FloorDivide
            | Func::FloorRest
            | Func::Round { .. }
            | Func::BitAnd
            | Func::BitOr
            | Func::BitXor
            | Func::Midnight
            | Func::Extract(_)
            | Func::Truncate(_)
            | Func::AddMonths
            | Func::Text(_) => any(args),
            _ => true,
        }
    }
}

/// Returns the numbers in the expression's declared range that it can be.
fn values_in_range(expr: &Expr, ranges: &RangeAnalysis) -> Option<Values> {
    let range = ranges.declared(expr)?;
    // No period of the calendar is shorter than its step, so the steps meet each one.
    let (step, then) = match expr.as_call() {
        Some((Func::Round { digits: digits @ ..0, .. }, _)) => (power_of_ten(digits.unsigned_abs()), None),
        Some((func @ Func::Truncate(Field::Week), _)) => (7.into(), Some(func)),
        Some((func @ Func::Truncate(field), _)) if field != Field::Day => (28.into(), Some(func)),
        _ => (1.into(), None),
    };
    let steps = (&range.high - &range.low + &step - 1) / &step;
    if steps >= if then.is_some() { 4 * MAX_COSTLY_FOLDS } else { MAX_NOISY_GROUPS }.into() {
        return None;
    }
    let graph = Graph::new(0, 1);
    let mut values = Values::new();
    // A limit may have cut the range off between two steps.
    let mut units = if then.is_some() { range.low.clone() } else { range.low.next_multiple_of(&step) };
    while units < &range.high + &step {
        spend(20);
        let value = Constant::Number(units.clone(), range.scale);
        values.insert(canonical(match then {
            Some(func) => folded(&graph, &Expr::Constant(value).apply(func))?,
            None => value,
        }));
        units += &step;
    }
    Some(values)
}
