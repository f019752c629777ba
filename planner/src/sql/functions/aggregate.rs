//! Aggregate functions, written in sums, counts, minima and maxima.

use orq_catalog::{DOUBLE_SCALE, SqlError, SqlType};
use orq_circuit::Quotient;

use super::cast::{OnMisfit, cast, fitted};
use super::date_arithmetic::{months_and_micros, scale_interval};
use super::operators::QUOTIENT_DIGITS;
use super::unknown::unknown;
use super::user;
use crate::logical::{Aggregate, Estimate, Expr, Func, Function, Reducer, Rounding, Statistic};
use crate::sql::types::{Type, Typed, in_double_range, interval, within_double};

/// The steps of a statistic keep this many digits after the point, so that the result's own are all right.
const WORKING_SCALE: u32 = 18;

/// One call of an aggregate function, in a group or over a window.
pub struct AggregateCall<'a> {
    pub name: &'a str,
    /// This is set for a user-defined aggregate, which comes with its position.
    pub user: Option<(usize, &'a Function)>,
    /// `count(*)` has no arguments.
    pub args: Vec<Typed>,
    pub distinct: bool,
    pub filter: Expr,
    /// Gives the column that holds an aggregate.
    pub column: &'a mut dyn FnMut(Aggregate) -> Expr,
}

fn divide(a: &Expr, b: &Expr, scale: u32) -> Expr {
    a.with(Func::Divide { scale, how: Quotient::Rounded }, b)
}

fn times(a: &Expr, b: &Expr) -> Expr {
    a.with(Func::Multiply, b)
}

fn root(a: &Expr, scale: u32) -> Expr {
    a.apply(Func::SquareRoot { scale })
}

impl AggregateCall<'_> {
    /// Reduces `argument` over the rows where no argument of the call is NULL.
    pub fn reduce(&mut self, reducer: Reducer, argument: Expr) -> Expr {
        // Any reducer but a count skips the NULLs of its one argument by itself.
        let skips_nulls = !matches!(reducer, Reducer::Count | Reducer::Noisy(Estimate::Count)) && self.args.len() == 1;
        let mut conditions = Vec::new();
        if !skips_nulls {
            conditions.extend(self.args.iter().map(|arg| arg.expr.is_present()));
        }
        conditions.push(self.filter.clone());
        let mut aggregate = Aggregate::of(reducer, argument).filtered(Expr::all(conditions));
        if self.distinct && !aggregate.ignores_repeats() {
            aggregate.distinct = self.args.iter().map(|arg| arg.expr.clone()).collect();
        }
        (self.column)(aggregate)
    }

    fn count(&mut self) -> Expr {
        self.reduce(Reducer::Count, Expr::integer(1))
    }

    fn sum(&mut self, argument: &Expr) -> Expr {
        self.reduce(Reducer::Sum, argument.clone())
    }

    fn mean(&mut self, argument: &Expr, scale: u32) -> Expr {
        self.sum(argument).with(Func::Average { scale, how: Quotient::Rounded }, &self.count())
    }

    /// Returns the count times the sum of the products of deviations from the mean. It is exact.
    fn comoment(&mut self, a: &Expr, b: &Expr) -> Expr {
        times(&self.count(), &self.sum(&times(a, b))).with(Func::Subtract, &times(&self.sum(a), &self.sum(b)))
    }

    fn covariance(&mut self, a: &Expr, b: &Expr, scale: u32) -> Expr {
        let count = self.count();
        let is_of_sample = !self.name.ends_with("_pop");
        let freedom = count.with(Func::Subtract, &Expr::integer(i32::from(is_of_sample)));
        let covariance = divide(&self.comoment(a, b), &times(&count, &freedom), scale);
        Expr::call(Func::Statistic(Statistic::Covariance), [covariance, self.sum(a), self.sum(b)])
    }

    fn slope(&mut self, y: &Expr, x: &Expr, scale: u32) -> Expr {
        let slope = divide(&self.comoment(x, y), &self.comoment(x, x), scale);
        let slope = Expr::call(Func::Statistic(Statistic::Slope), [slope, self.sum(x), self.sum(y)]);
        // Only the binder knows how small a slope is, so the circuit is told of a range even where the test is
        // needless.
        within_double(Func::Within, in_double_range(slope))
    }

    fn number(&self, index: usize) -> Result<Typed, SqlError> {
        self.args[index].clone().expect(Type::Double, self.name)
    }

    /// Binds `count(DISTINCT (a, b))`. A row is never NULL, whatever its fields are.
    pub fn count_rows(self, is_noisy: bool) -> Typed {
        let mut count = Aggregate::count().filtered(self.filter);
        if is_noisy {
            count.reducer = Reducer::Noisy(Estimate::Count);
        }
        if self.distinct {
            count.distinct = self.args.into_iter().map(|field| field.expr).collect();
        }
        Typed::new((self.column)(count), Type::BIGINT)
    }

    /// Binds the call as one estimate of the same type. A call that has none keeps its exact formula, which the policy
    /// pass then refuses.
    pub fn bind_estimate(mut self) -> Result<Typed, SqlError> {
        let has_interval = self.args.iter().any(|arg| arg.ty.is_interval());
        if self.name == "count" {
            return Ok(Typed::new(self.reduce(Reducer::Noisy(Estimate::Count), Expr::integer(1)), Type::BIGINT));
        }
        if self.distinct || has_interval {
            return self.bind();
        }
        let exact = AggregateCall { args: self.args.clone(), filter: Expr::TRUE, column: &mut |_| Expr::NULL, ..self };
        let ty = exact.bind()?.ty;
        let estimate = match self.name {
            "sum" => Estimate::Sum,
            "avg" => Estimate::Mean { digits: ty.scale() },
            "variance" | "var_samp" | "stddev" | "stddev_samp" => Estimate::Variance { is_of_sample: true },
            "var_pop" | "stddev_pop" => Estimate::Variance { is_of_sample: false },
            _ => return self.bind(),
        };
        let column = self.reduce(Reducer::Noisy(estimate), self.number(0)?.expr);
        let value = match estimate {
            Estimate::Variance { .. } if self.name.starts_with("stddev") => root(&column, DOUBLE_SCALE),
            Estimate::Variance { .. } => {
                column.apply(Func::Round { digits: DOUBLE_SCALE as i32, how: Rounding::Nearest })
            }
            _ => column,
        };
        Ok(Typed::new(value, ty))
    }

    pub fn bind(mut self) -> Result<Typed, SqlError> {
        if let Some((position, function)) = self.user {
            return self.bind_user_defined(position, function);
        }
        let first = self.args.first().cloned().unwrap_or_else(Typed::null);
        Ok(match (self.name, self.args.len()) {
            ("count", 0 | 1) | ("regr_count", 2) => Typed::new(self.count(), Type::BIGINT),
            ("sum" | "avg", 1) if first.ty.is_interval() => {
                let (months, micros) = months_and_micros(&first);
                let months = if first.ty == Type::INTERVAL { months } else { self.sum(&months) };
                let sum = interval(months, self.sum(&micros));
                if self.name == "sum" {
                    return Ok(sum);
                }
                let count = Typed::new(self.count(), Type::BIGINT);
                scale_interval(&sum, &count, true).unwrap_or(sum)
            }
            ("sum", 1) => {
                let value = self.number(0)?;
                // A relation has under 2^32 rows. A join that is only counted can have more; its sum is still exact.
                let ty = match value.ty {
                    Type::Integer { bits, big: false } => Type::Integer { bits: (bits + 32).max(64), big: true },
                    Type::Double => Type::Double,
                    exact => Type::decimal(exact.whole_digits() + 10, exact.scale()),
                };
                Typed::new(self.sum(&value.expr), ty)
            }
            ("avg", 1) => {
                let value = self.number(0)?;
                let ty = match value.ty {
                    Type::Double => Type::Double,
                    exact => Type::decimal(exact.whole_digits(), exact.scale() + QUOTIENT_DIGITS),
                };
                Typed::new(self.mean(&value.expr, ty.scale()), ty)
            }
            ("min" | "max" | "any_value", 1) => {
                let value = first.resolved()?;
                let reducer = if self.name == "max" { Reducer::Max } else { Reducer::Min };
                Typed::new(self.reduce(reducer, value.expr), value.ty)
            }
            ("bool_and" | "every" | "bool_or", 1) => {
                let value = first.expect(Type::Boolean, self.name)?.expr;
                let reducer = if self.name == "bool_or" { Reducer::Max } else { Reducer::Min };
                Typed::boolean(self.reduce(reducer, value))
            }
            ("variance" | "var_samp" | "var_pop", 1) => {
                let x = self.number(0)?.expr;
                Typed::new(self.covariance(&x, &x, DOUBLE_SCALE), Type::Double)
            }
            ("stddev" | "stddev_samp" | "stddev_pop", 1) => {
                let x = self.number(0)?.expr;
                Typed::new(root(&self.covariance(&x, &x, WORKING_SCALE), DOUBLE_SCALE), Type::Double)
            }
            (name, 2) if name == "corr" || name.starts_with("covar") || name.starts_with("regr") => {
                let y = self.number(0)?.expr;
                let x = self.number(1)?.expr;
                Typed::new(self.of_pairs(&y, &x), Type::Double)
            }
            (name, count) => return Err(unknown(name, count)),
        })
    }

    fn bind_user_defined(mut self, position: usize, function: &Function) -> Result<Typed, SqlError> {
        let ty = function.result;
        let value = user::arguments(function, &self.args)?.remove(0);
        // A number that does not fit must not become a NULL, which would be skipped.
        let argument = if !ty.is_numeric() {
            cast(value, ty, OnMisfit::IsNull)?.expr
        } else if value.ty.scale() == 0 {
            value.expr
        } else {
            value.expr.apply(Func::Round { digits: ty.scale() as i32, how: Rounding::Nearest })
        };
        let result = self.reduce(Reducer::User(position), argument);
        Ok(Typed::new(if ty == SqlType::Boolean { result } else { fitted(&result, ty) }, ty.into()))
    }

    /// Binds a correlation, a covariance or a linear regression of `y` on `x`.
    fn of_pairs(&mut self, y: &Expr, x: &Expr) -> Expr {
        let count = self.count();
        let xx = self.comoment(x, x);
        let yy = self.comoment(y, y);
        let xy = self.comoment(x, y);
        let correlation = Expr::call(Func::Correlation, [xy.clone(), xx.clone(), yy.clone()]);
        match self.name {
            "corr" => correlation,
            "regr_avgx" => self.mean(x, DOUBLE_SCALE),
            "regr_avgy" => self.mean(y, DOUBLE_SCALE),
            "regr_sxx" => divide(&xx, &count, DOUBLE_SCALE),
            "regr_syy" => divide(&yy, &count, DOUBLE_SCALE),
            "regr_sxy" => divide(&xy, &count, DOUBLE_SCALE),
            "regr_slope" => self.slope(y, x, DOUBLE_SCALE),
            "regr_intercept" => {
                let slope = self.slope(y, x, WORKING_SCALE);
                divide(&self.sum(y).with(Func::Subtract, &times(&slope, &self.sum(x))), &count, DOUBLE_SCALE)
            }
            "regr_r2" => {
                let square = Typed::double(times(&correlation, &correlation)).expr;
                let square = Expr::when(yy.is_positive(), square, Expr::integer(1));
                Expr::when(xx.is_positive(), square, Expr::NULL)
            }
            _ => self.covariance(x, y, DOUBLE_SCALE),
        }
    }
}
