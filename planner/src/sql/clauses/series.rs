//! `generate_series` between constants.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Zero;
use orq_catalog::{MICROS_PER_DAY, SqlError, Value};
use orq_circuit::Graph;
use orq_meter::spend;
use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr};

use crate::limits::{MAX_SCALE, MAX_SERIES_ROWS};
use crate::logical::{Constant, Expr, Func, Plan, power_of_ten};
use crate::sql::functions::date_arithmetic::{as_micros, months_and_micros};
use crate::sql::functions::operators::{arithmetic, compare};
use crate::sql::scope::{Binder, Field, Relation, Scope};
use crate::sql::types::{Type, Typed, unify};
use crate::value::folded;

pub const NAME: &str = "generate_series";

/// A series is written out, and each of its rows is copied and sorted again on the way to its gates.
const STEPS_FOR_ROW: usize = 200;
const BYTES_FOR_ROW: usize = 2 * (size_of::<Vec<Constant>>() + size_of::<Constant>());

/// Every month has this many days.
const SHORTEST_MONTH: i64 = 28;
const COMMON_SCALE: u32 = 2 * MAX_SCALE;

/// Returns a constant number, moment or length, in units that are common to its kind.
fn units(expr: &Expr) -> Option<BigInt> {
    match (expr, expr.as_call()) {
        (Expr::Constant(Constant::Number(units, scale)), _) => {
            Some(units * power_of_ten(COMMON_SCALE.checked_sub(*scale)?))
        }
        (_, Some((Func::Midnight, [days]))) => Some(units(days)? * MICROS_PER_DAY),
        _ => None,
    }
}

/// Works out an end such as `date_trunc('month', now())`. One that is NULL, or has failed, stays as it is.
fn evaluate(end: &mut Expr) {
    if units(end).is_none()
        && let Some(number @ Constant::Number(..)) = folded(&Graph::new(0, 1), end)
    {
        *end = Expr::Constant(number);
    }
}

/// How many steps at most lie between the ends.
fn steps(start: &Typed, stop: &Typed, step: &Typed) -> Option<BigInt> {
    let (months, rest) = months_and_micros(step);
    let first = units(&as_micros(start))?;
    let months = units(&months)?;
    let rest = units(&rest)?;
    if !months.is_zero() {
        // Later in a month, PostgreSQL's steps would drift to the end of February.
        let day = first.div_floor(&(power_of_ten(COMMON_SCALE) * MICROS_PER_DAY));
        let day: i64 = Value::Date(day.try_into().ok()?).to_string().rsplit('-').next()?.parse().ok()?;
        if day > SHORTEST_MONTH || !rest.is_zero() {
            return None;
        }
    }
    let shortest = months * SHORTEST_MONTH * MICROS_PER_DAY + rest;
    if shortest.is_zero() {
        return None;
    }
    Some((units(&as_micros(stop))? - first).div_floor(&shortest))
}

impl Binder<'_> {
    pub fn series(&mut self, args: &[FunctionArg], column: &str) -> Result<Relation, SqlError> {
        let misused = || {
            SqlError::new(format!("{NAME} needs a constant start and stop, and a constant step that is not zero"))
                .help("a series of whole months must start by the 28th")
        };
        let written = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(misused()),
        });
        let written: Vec<&ast::Expr> = written.collect::<Result<_, _>>()?;
        let (mut values, _) = self.inside(Scope::over(Vec::new(), NAME), |binder| binder.exprs(written))?;
        if self.open_values == 0 {
            for end in values.iter_mut().take(2) {
                evaluate(&mut end.expr);
            }
        }
        let (start, stop, step) = match &values[..] {
            [start, stop] => (start, stop, Typed::integer(1)),
            [start, stop, step] => (start, stop, step.clone()),
            _ => return Err(misused()),
        };
        let end_type = if step.ty.is_number() { Type::Double } else { Type::Timestamp };
        let step_type = if step.ty.is_number() { Type::Double } else { Type::INTERVAL };
        let start = start.clone().expect(end_type, NAME)?;
        let stop = stop.clone().expect(end_type, NAME)?;
        let step = step.expect(step_type, NAME)?;
        let rows = (steps(&start, &stop, &step).ok_or_else(misused)? + 1_u8).max(BigInt::zero());
        let Ok(rows @ ..=MAX_SERIES_ROWS) = usize::try_from(rows) else {
            return Err(SqlError::limit(format!("this series is over the limit of {MAX_SERIES_ROWS} rows")));
        };

        spend(rows * STEPS_FOR_ROW);
        self.series_rows += rows;
        orq_meter::hold(self.series_rows * BYTES_FOR_ROW);

        let index = self.names.fresh(column);
        let plan = Plan::Values {
            columns: vec![index],
            rows: (0..rows).map(|index| vec![Constant::Number(index.into(), 0)]).collect(),
        };
        let offset = arithmetic(&BinaryOperator::Multiply, step, Typed::new(index, Type::INTEGER))?;
        let mut value = arithmetic(&BinaryOperator::Plus, start.clone(), offset)?;
        if value.ty.is_integer() && stop.ty.is_integer() {
            value.ty = unify(vec![start.clone(), stop.clone()], NAME)?.1;
        }
        let is_rising = units(&as_micros(&start)) <= units(&as_micros(&stop));
        let inside =
            compare(if is_rising { &BinaryOperator::LtEq } else { &BinaryOperator::GtEq }, value.clone(), stop)?;
        let field = Field { table: Some(column.to_owned()), ..Field::new(column, value) };
        Ok(Relation { plan: plan.filter([inside]), fields: vec![field] })
    }
}
