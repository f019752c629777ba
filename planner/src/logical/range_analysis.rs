//! Range analysis: the values that a number can take, by the types and `CHECK`s alone. It uses no size of a table, and
//! no filter unless it is given that as a [`Limit`].

use std::cell::RefCell;
use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_traits::Signed;
use orq_catalog::{Column, DOUBLE_SCALE, Encoding, MICROS_PER_DAY, Schema, SqlType};
use orq_circuit::calendar::{self, Field};
use orq_circuit::math::Function;
use orq_circuit::{Graph, Int};
use orq_cost::MAX_ROWS;
use orq_meter::spend;
use rustc_hash::FxHashMap;

use super::aggregate::{Aggregate, Estimate, Reducer};
use super::constant::{Constant, DOUBLE_DIGITS, MONTHS_RADIX, power_of_ten};
use super::expr::{ColumnId, Expr};
use super::func::{Func, Statistic, TextFunc};
use super::plan::Plan;
use super::range::{Limit, NumericRange};
use super::window::WindowCall;
use crate::limits::MAX_COMPUTED_TEXT;

/// Where only declared bounds count, a missing one is two to this power. No step with constants brings that back
/// below [`MAX_DECLARED_BITS`] by chance.
const UNBOUNDED_BITS: u64 = 200;

/// A declared bound has at most this many bits before the point, which the range of a `DOUBLE PRECISION` has not.
const MAX_DECLARED_BITS: u64 = 72;

/// Noise is taken to be at most so many bits wider than any exact sum.
const NOISE_BITS: u64 = 8;

/// The ranges of a plan's columns, and so of expressions on them.
#[derive(Clone, Default)]
pub struct RangeAnalysis {
    columns: BTreeMap<ColumnId, NumericRange>,
    /// Neither a type nor the limit on a step's rows counts as a bound.
    only_declared: bool,
    limits: FxHashMap<Expr, Vec<Limit>>,
    cache: RefCell<FxHashMap<Expr, Option<NumericRange>>>,
}

impl RangeAnalysis {
    pub fn of_plan(plan: &Plan, schema: &Schema) -> RangeAnalysis {
        let mut bounds = RangeAnalysis::default();
        bounds.add_columns(plan, schema);
        bounds
    }

    /// Finds the ranges that someone has declared: in a `CHECK`, in an expression, or as one of these limits.
    pub fn of_declared(plan: &Plan, schema: &Schema, limits: Vec<(Expr, Limit)>) -> RangeAnalysis {
        let mut bounds = RangeAnalysis { only_declared: true, ..RangeAnalysis::default() }.assuming(limits);
        bounds.add_columns(plan, schema);
        bounds
    }

    /// Returns the ranges on those rows where these expressions keep their limits too.
    pub fn assuming(&self, limits: Vec<(Expr, Limit)>) -> RangeAnalysis {
        spend(20 * (self.columns.len() + self.limits.len() + self.cache.borrow().len()));
        let mut narrower = self.clone();
        narrower.cache.get_mut().clear();
        for (expr, limit) in limits {
            narrower.limits.entry(expr).or_default().push(limit);
        }
        narrower
    }

    /// Returns the expression's range, if both its ends are declared.
    pub fn declared(&self, expr: &Expr) -> Option<NumericRange> {
        self.of(expr).filter(|range| range.whole_magnitude().bits() <= MAX_DECLARED_BITS)
    }

    /// Returns the expression's range. Only numbers, dates and intervals have one, unless they are too large to
    /// compute.
    pub fn of(&self, expr: &Expr) -> Option<NumericRange> {
        let range = self.before_limits(expr)?;
        Some(self.limits.get(expr).into_iter().flatten().fold(range, NumericRange::limited))
    }

    fn before_limits(&self, expr: &Expr) -> Option<NumericRange> {
        let (func, args) = match expr {
            Expr::Column(column) => return self.columns.get(column).cloned(),
            Expr::Constant(constant) => return of_constant(constant),
            Expr::Call(call) => (call.func, &call.args),
        };
        if let Some(range) = self.cache.borrow().get(expr) {
            return range.clone();
        }
        spend(200);
        let mut range = self.of_call(func, args).filter(NumericRange::is_computable);
        if let Some(range) = &mut range
            && !matches!(func, Func::Average { .. })
        {
            range.counts_rows = self.any_counts_rows(args);
        }
        self.cache.borrow_mut().insert(expr.clone(), range.clone());
        range
    }

    /// Returns the range of a mathematical function before it is held to that of a `DOUBLE PRECISION`.
    pub fn of_unclamped(&self, func: Func, args: &[Expr]) -> Option<NumericRange> {
        let x = self.of(args.first()?)?;
        let size = x.whole_magnitude();
        let most = match func {
            Func::Math(Function::Exp) => return Some(NumericRange::whole(0, exponential(&x.ceiling())?).inexact()),
            Func::Math(Function::Sinh | Function::Cosh) => exponential(&size)?,
            Func::Math(Function::Cbrt) => size.cbrt() + 1,
            Func::Math(Function::Sqrt) => size.sqrt() + 1,
            Func::Math(Function::Degrees) => size * 58,
            Func::Math(Function::Radians) => size / 57 + 1,
            Func::Math(Function::Ln | Function::Log10) => binary_logarithm(&x) * 7 / 10 + 1,
            Func::Math(Function::Log2) => binary_logarithm(&x),
            Func::Math(Function::Sin | Function::Cos | Function::Tanh) => 1.into(),
            Func::Math(Function::Asin | Function::Acos | Function::Atan) | Func::Atan2 => 4.into(),
            Func::Power => power(&x, &self.of(&args[1])?)?,
            // The logarithm of a base other than one is at least half a unit of that base from zero.
            Func::Log => power_of_ten(x.scale) * 2 * binary_logarithm(&self.of(&args[1])?),
            _ => return None,
        };
        let mut range = NumericRange::whole(-&most, most).inexact();
        range.counts_rows = self.any_counts_rows(args);
        Some(range)
    }

    fn any_counts_rows(&self, args: &[Expr]) -> bool {
        args.iter().filter_map(|arg| self.of(arg)).any(|range| range.counts_rows)
    }

    fn add_columns(&mut self, plan: &Plan, schema: &Schema) {
        for input in plan.inputs() {
            self.add_columns(input, schema);
        }
        match plan {
            Plan::Scan { table, columns, .. } => {
                for &(id, position) in columns {
                    self.define(id, self.of_stored(schema.tables[*table].column_at(position)));
                }
            }
            Plan::Values { columns, rows } => {
                for (position, &id) in columns.iter().enumerate() {
                    let values = rows.iter().map(|row| &row[position]).filter(|value| **value != Constant::Null);
                    self.define(id, NumericRange::around(values.map(of_constant)));
                }
            }
            Plan::Extend { columns, .. } => {
                for (id, expr) in columns {
                    self.define(*id, self.of(expr));
                }
            }
            Plan::GroupJoin { aggregates, .. } => self.add_aggregates(aggregates),
            Plan::Aggregate { keys, aggregates, .. } => {
                for (id, key) in keys {
                    self.define(*id, self.of(key));
                }
                self.add_aggregates(aggregates);
            }
            Plan::Window { calls, .. } => {
                for (id, call) in calls {
                    let range = match call {
                        WindowCall::Aggregate(aggregate, _) => self.of_aggregate(aggregate),
                        _ => Some(NumericRange::whole(1, self.most_rows())),
                    };
                    self.define(*id, range);
                }
            }
            Plan::Union { columns, inputs } => {
                for (position, &id) in columns.iter().enumerate() {
                    self.define(id, self.of_any(inputs.iter().map(|(_, exprs)| &exprs[position])));
                }
            }
            // A mechanism is built after its ranges have been asked for, and until then its release renames nothing.
            Plan::Filter { .. } | Plan::Join { .. } | Plan::Limit { .. } | Plan::Privacy { .. } => {}
        }
    }

    fn most_rows(&self) -> BigInt {
        if self.only_declared { BigInt::from(1) << UNBOUNDED_BITS } else { MAX_ROWS.into() }
    }

    fn of_stored(&self, column: &Column) -> Option<NumericRange> {
        let (low, high) = match &column.encoding {
            Encoding::Range { low, high } => (*low, *high),
            Encoding::Numbers(list) => (*list.first()?, *list.last()?),
            Encoding::Texts(_) | Encoding::Text { .. } => return None,
        };
        let mut range = NumericRange::new(low.into(), high.into(), column.ty.scale());
        if self.only_declared
            && let Some((least, greatest)) = column.ty.unit_range()
            && matches!(column.encoding, Encoding::Range { .. })
        {
            let unbounded = power_of_ten(range.scale) << UNBOUNDED_BITS;
            if low == least {
                range.low = -&unbounded;
            }
            if high == greatest {
                range.high = unbounded;
            }
        }
        Some(range)
    }

    fn add_aggregates(&mut self, aggregates: &[(ColumnId, Aggregate)]) {
        for (id, aggregate) in aggregates {
            self.define(*id, self.of_aggregate(aggregate));
        }
    }

    fn define(&mut self, id: ColumnId, range: Option<NumericRange>) {
        match range {
            Some(range) => self.columns.insert(id, range),
            None => self.columns.remove(&id),
        };
    }

    fn of_aggregate(&self, aggregate: &Aggregate) -> Option<NumericRange> {
        let argument = self.of(&aggregate.argument)?;
        match aggregate.reducer {
            Reducer::Sum | Reducer::Count => Some(argument.summed(&self.most_rows())),
            Reducer::Min | Reducer::Max | Reducer::Only | Reducer::First | Reducer::Last => Some(argument),
            Reducer::User(_) => None,
            // Noise has no bound that a query could rely on, and the other estimates are clamped.
            Reducer::Noisy(Estimate::Count | Estimate::Sum) => {
                Some(argument.summed(&(self.most_rows() << NOISE_BITS)).differences())
            }
            Reducer::Noisy(Estimate::Mean { digits }) => Some(argument.mean(digits)),
            Reducer::Noisy(Estimate::Variance { .. }) => {
                let spread = argument.differences().abs();
                Some(spread.times(&spread).mean(Estimate::VARIANCE_DIGITS))
            }
            Reducer::Noisy(Estimate::Quantile { .. }) => Some(argument),
        }
    }

    /// Returns the range of a value that is one of these expressions.
    fn of_any<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<NumericRange> {
        NumericRange::around(exprs.into_iter().filter(|expr| **expr != Expr::NULL).map(|expr| self.of(expr)))
    }

    fn of_call(&self, func: Func, args: &[Expr]) -> Option<NumericRange> {
        let arg = |index: usize| self.of(&args[index]);
        Some(match func {
            Func::Case => {
                let (branches, default) = args.as_chunks::<2>();
                self.of_any(branches.iter().map(|[_, result]| result).chain(default))?
            }
            Func::Coalesce => self.of_any(args)?,
            Func::Greatest | Func::Least => self.of_extreme(func, args)?,
            Func::Single | Func::Raise(_) => arg(1)?,
            Func::Checked(_) => arg(0)?,

            Func::Add => arg(0)?.plus(&arg(1)?),
            Func::Subtract => arg(0)?.plus(&arg(1)?.negated()),
            Func::Multiply if args[0] == args[1] => arg(0)?.abs().times(&arg(0)?.abs()),
            Func::Multiply => arg(0)?.times(&arg(1)?),
            Func::Abs => arg(0)?.abs(),
            Func::Remainder => arg(0)?.remainder(&arg(1)?),
            Func::FloorDivide => arg(0)?.floor_divided(args[1].as_integer()?),
            Func::FloorRest => NumericRange::whole(0, args[1].as_integer()? - 1),
            Func::Divide { scale, .. } => arg(0)?.divided(&arg(1)?, scale),
            Func::Average { scale, .. } => arg(0)?.averaged(&arg(1)?, scale),
            Func::Round { digits, .. } => arg(0)?.rounded(digits),
            Func::Within | Func::Fit(_) => {
                let allowed = NumericRange::around([arg(1), arg(2)])?;
                match arg(0) {
                    Some(value) => value.cut_to(&allowed),
                    None => NumericRange::new(allowed.low, allowed.high, allowed.scale),
                }
            }
            Func::Clamp => NumericRange::around([arg(1), arg(2)])?,
            Func::SquareRoot { scale } => arg(0)?.square_root(scale),
            Func::Math(_) | Func::Power | Func::Atan2 | Func::Log => {
                let most = power_of_ten(DOUBLE_DIGITS);
                let double = NumericRange::whole(-&most, most).inexact();
                self.of_unclamped(func, args).map_or(double.clone(), |range| range.cut_to(&double))
            }
            Func::Correlation => NumericRange::whole(-1, 1).inexact(),
            Func::Statistic(statistic) => self.of_statistic(statistic, args).or_else(|| arg(0))?,
            Func::BitAnd | Func::BitOr | Func::BitXor => of_bitwise(func, &arg(0)?, &arg(1)?),

            Func::Midnight => arg(0)?.times(&NumericRange::constant(MICROS_PER_DAY)),
            Func::Interval => {
                let months = arg(0)?.times(&NumericRange::constant(30 * MICROS_PER_DAY * MONTHS_RADIX + 1));
                months.plus(&arg(1)?.times(&NumericRange::constant(MONTHS_RADIX)))
            }
            Func::Extract(Field::Millennium | Field::Century | Field::Decade | Field::Year | Field::IsoYear)
            | Func::Truncate(_)
            | Func::AddMonths
                if self.only_declared && args.iter().any(|arg| self.declared(arg).is_none()) =>
            {
                NumericRange::whole(-self.most_rows(), self.most_rows())
            }
            Func::Extract(Field::Millennium | Field::Century | Field::Decade | Field::Year | Field::IsoYear)
            | Func::Truncate(_) => of_monotonic(func, &arg(0)?)?,
            Func::Extract(Field::Quarter) => NumericRange::whole(1, 4),
            Func::Extract(Field::Month) => NumericRange::whole(1, 12),
            Func::Extract(Field::DayOfYear) => NumericRange::whole(1, 366),
            Func::Extract(Field::Week) => NumericRange::whole(1, 53),
            Func::Extract(Field::Day) => NumericRange::whole(1, 31),
            Func::Extract(Field::DayOfWeek) => NumericRange::whole(0, 6),
            Func::Extract(Field::IsoDayOfWeek) => NumericRange::whole(1, 7),
            Func::AddMonths => {
                let days = arg(0)?;
                let months = arg(1)?;
                let graph = Graph::new(0, 1);
                let later = |days: BigInt, months: BigInt| {
                    calendar::add_months(&graph, &Int::constant(days), &Int::constant(months)).low().clone()
                };
                NumericRange::whole(later(days.low, months.low), later(days.high, months.high))
            }
            Func::MakeDate | Func::Text(TextFunc::ToDate | TextFunc::ReadDate) => {
                let (first, last) = SqlType::Date.unit_range()?;
                NumericRange::whole(first, last)
            }
            Func::Text(TextFunc::ReadTimestamp) => {
                let (first, last) = SqlType::Timestamp.unit_range()?;
                NumericRange::whole(first, last)
            }
            Func::Text(TextFunc::Ascii) => NumericRange::whole(0, u32::from(char::MAX)),
            Func::Text(TextFunc::Jaro | TextFunc::JaroWinkler) => {
                NumericRange::new(BigInt::ZERO, power_of_ten(DOUBLE_SCALE), DOUBLE_SCALE)
            }
            Func::Text(TextFunc::Length | TextFunc::OctetLength | TextFunc::Position | TextFunc::Levenshtein) => {
                NumericRange::whole(0, MAX_COMPUTED_TEXT + 1)
            }
            Func::Text(TextFunc::ToNumber { scale, digits, .. }) => {
                let most = power_of_ten(digits) - 1;
                NumericRange::new(-&most, most, scale)
            }
            Func::And | Func::Or | Func::Not | Func::IsNull | Func::IsTrue | Func::Equal | Func::Less | Func::Same => {
                return None;
            }
            Func::Text(_) | Func::User(_) => return None,
        })
    }

    /// `greatest` and `least` pass over NULLs, so only an argument that is never NULL bounds them.
    fn of_extreme(&self, func: Func, args: &[Expr]) -> Option<NumericRange> {
        let mut range = self.of_any(args)?;
        for bound in args.iter().filter(|arg| is_never_null(arg)) {
            let bound = self.of(bound)?.at_scale(range.scale);
            if func == Func::Greatest {
                range.low = range.low.max(bound.low);
            } else {
                range.high = range.high.min(bound.high);
            }
        }
        Some(range)
    }

    fn of_statistic(&self, statistic: Statistic, args: &[Expr]) -> Option<NumericRange> {
        let scale = self.of(&args[0])?.scale;
        let x = self.of(&args[1])?.terms?.differences();
        let y = self.of(&args[2])?.terms?.differences();
        Some(match statistic {
            Statistic::Covariance => x.times(&y).mean(scale),
            // A slope is a weighted mean of the slopes between pairs of points.
            Statistic::Slope => y.divided(&x, scale).mean(scale),
        })
    }
}

fn of_constant(constant: &Constant) -> Option<NumericRange> {
    match constant {
        Constant::Number(units, scale) => Some(NumericRange::new(units.clone(), units.clone(), *scale)),
        Constant::Null => Some(NumericRange::constant(0)),
        Constant::Boolean(_) | Constant::Text(_) => None,
    }
}

fn is_never_null(expr: &Expr) -> bool {
    match expr.as_call() {
        None => matches!(expr, Expr::Constant(Constant::Number(..))),
        Some((Func::Greatest | Func::Least | Func::Coalesce, args)) => args.iter().any(is_never_null),
        Some((Func::Add | Func::Subtract | Func::Multiply | Func::Round { .. }, args))
        | Some((Func::Midnight | Func::AddMonths | Func::Fit(_), args)) => args.iter().all(is_never_null),
        Some(_) => false,
    }
}

/// A function of the calendar that never falls has its ends where its argument has.
fn of_monotonic(func: Func, days: &NumericRange) -> Option<NumericRange> {
    let graph = Graph::new(0, 1);
    let at = |day: &BigInt| {
        let day = Int::constant(day.clone());
        let value = match func {
            Func::Extract(field) => calendar::extract(&graph, field, &day),
            Func::Truncate(field) => calendar::truncate(&graph, field, &day)?,
            _ => return None,
        };
        Some(value.low().clone())
    };
    Some(NumericRange::whole(at(&days.low)?, at(&days.high)?))
}

fn of_bitwise(func: Func, a: &NumericRange, b: &NumericRange) -> NumericRange {
    let not_negative = [a, b].into_iter().filter(|range| !range.low.is_negative());
    if func == Func::BitAnd
        && let Some(mask) = not_negative.map(|range| &range.high).min()
    {
        return NumericRange::whole(0, mask.clone());
    }
    let ends = [-&a.low - 1, a.high.clone(), -&b.low - 1, b.high.clone()];
    let beyond: BigInt = BigInt::from(1) << ends.iter().max().map_or(0, BigInt::bits);
    NumericRange::whole(-&beyond, beyond - 1)
}

/// Returns a bound on the size of the logarithm to the base two.
fn binary_logarithm(x: &NumericRange) -> BigInt {
    x.whole_magnitude().max(power_of_ten(x.scale)).bits().into()
}

/// Returns a bound on `e^x`, unless that is far past a `DOUBLE PRECISION`.
fn exponential(x: &BigInt) -> Option<BigInt> {
    let x = u32::try_from(x.max(&BigInt::ZERO)).ok().filter(|&x| x <= 4 * DOUBLE_DIGITS)?;
    Some(BigInt::from(272).pow(x) / BigInt::from(100).pow(x) + 1)
}

/// Returns a bound on the size of `base^exponent`, unless that is far past a `DOUBLE PRECISION`.
fn power(base: &NumericRange, exponent: &NumericRange) -> Option<BigInt> {
    // The exponent is rounded away from zero to quarters.
    const PARTS: u32 = 4;
    let quarters = exponent.times(&NumericRange::constant(PARTS));
    let reciprocal = NumericRange::constant(1).divided(base, DOUBLE_SCALE);
    let mut most = BigInt::from(1);
    for (size, quarters) in [(base.abs(), quarters.ceiling()), (reciprocal.abs(), quarters.negated().ceiling())] {
        if quarters.is_positive() && size.ceiling() > BigInt::from(1) {
            let size = size.rounded(3).at_scale(3);
            let quarters = u32::try_from(quarters).ok()?;
            if u64::from(quarters) * size.high.bits() >= 1 << 16 {
                return None;
            }
            spend(10 * quarters as usize * size.bits() as usize);
            let raised = size.high.pow(quarters) / power_of_ten(3 * quarters) + 1_u8;
            most = most.max(raised.nth_root(PARTS) + 1);
        }
    }
    Some(most)
}
