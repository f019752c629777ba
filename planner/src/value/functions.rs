//! The circuit of each primitive function, with SQL's rules for NULL.

use num_bigint::BigInt;
use num_integer::Integer;
use orq_catalog::{DOUBLE_SCALE, MICROS_PER_DAY, SqlError};
use orq_circuit::math::ScaledInt;
use orq_circuit::{Bit, Graph, Int, calendar, math};

use super::column::{Column, Data};
use super::number::Number;
use super::text_functions::on_text;
use super::unify::{select, words};
use super::word::bitwise;
use crate::logical::{Func, MONTHS_RADIX, Rounding, power_of_ten};

/// Builds the gates that apply the function to each row of its arguments.
pub fn apply(graph: &Graph, func: Func, args: &[Column]) -> Result<Column, SqlError> {
    Ok(match func {
        Func::And | Func::Or => {
            let trues = args.iter().map(|arg| arg.is_true(graph));
            let falses = args.iter().map(|arg| arg.is_false(graph));
            let (is_true, is_false) = match func {
                Func::And => (graph.all(trues), graph.any(falses)),
                _ => (graph.any(trues), graph.all(falses)),
            };
            Column::new(Data::Boolean(is_true), graph.not(graph.xor(is_true, is_false)))
        }
        Func::IsNull => Column::boolean(args[0].null),
        Func::IsTrue => Column::boolean(args[0].is_true(graph)),
        Func::Same => {
            let a = args[0].null;
            let b = args[1].null;
            let equal = if a == Bit::ONE || b == Bit::ONE {
                Bit::ZERO
            } else {
                compare(graph, Func::Equal, &args[0], &args[1])
            };
            Column::boolean(graph.and_not(graph.or(a, equal), graph.xor(a, b)))
        }
        Func::Case => {
            let (branches, default) = args.as_chunks::<2>();
            let mut result = default.first().cloned().unwrap_or(Column::NULL);
            for [when, then] in branches.iter().rev() {
                result = select(graph, when.is_true(graph), then, &result);
            }
            result
        }
        Func::Coalesce | Func::Greatest | Func::Least => {
            args.iter().rev().fold(Column::NULL, |rest, first| choose_present(graph, func, first, rest))
        }
        Func::Single | Func::Raise(_) => args[1].clone(),
        Func::Checked(_) | Func::Statistic(_) => args[0].clone(),
        _ if args.iter().any(|arg| arg.null == Bit::ONE) => Column::NULL,
        _ => {
            let (data, undefined) = strict(graph, func, args)?;
            Column::new(data, graph.any(args.iter().map(|arg| arg.null).chain([undefined])))
        }
    })
}

/// Builds `coalesce`, `greatest` or `least` of two columns, each of which passes over a NULL.
fn choose_present(graph: &Graph, func: Func, first: &Column, rest: Column) -> Column {
    if rest.null == Bit::ONE {
        return first.clone();
    }
    if first.null == Bit::ONE {
        return rest;
    }
    let prefers_rest = match func {
        Func::Greatest => graph.and_not(compare(graph, Func::Less, first, &rest), rest.null),
        Func::Least => graph.and_not(compare(graph, Func::Less, &rest, first), rest.null),
        _ => Bit::ZERO,
    };
    let chosen = select(graph, graph.or(first.null, prefers_rest), &rest, first);
    Column::new(chosen.data, graph.and(first.null, rest.null))
}

fn compare(graph: &Graph, func: Func, a: &Column, b: &Column) -> Bit {
    let equal = func == Func::Equal;
    if equal && let Some(found) = a.has_entry(graph, b) {
        return found;
    }
    match (&a.data, &b.data) {
        (Data::Number(_), _) | (_, Data::Number(_)) => {
            let a = a.number(graph);
            let b = b.number(graph);
            // A constant with more digits is rounded, which is free, so that the secret need not be scaled.
            let (a, b) = match (a.as_constant(), b.as_constant()) {
                (None, Some(_)) if !equal => (a.clone(), b.round(graph, a.scale as i32, Rounding::Ceiling)),
                (Some(_), None) if !equal => (a.round(graph, b.scale as i32, Rounding::Floor), b),
                _ => (a, b),
            };
            let (a, b) = a.aligned_ints(graph, &b);
            if equal { a.equal(graph, &b) } else { a.less(graph, &b) }
        }
        (Data::Text(_), _) | (_, Data::Text(_)) => {
            let a = a.text(graph);
            let b = b.text(graph);
            if equal { a.equal(graph, &b) } else { a.less(graph, &b) }
        }
        _ => {
            let both = words(graph, &[a, b]);
            if equal { graph.equal_words(&both[0], &both[1]) } else { graph.less_words(&both[0], &both[1]) }
        }
    }
}

/// Builds a strict function, one that is NULL when an argument is. The bit is set where it has no answer.
fn strict(graph: &Graph, func: Func, args: &[Column]) -> Result<(Data, Bit), SqlError> {
    let number = |index: usize| args[index].number(graph);
    let int = |index: usize| number(index).int(graph);
    let constant = |index: usize| number(index).as_constant().cloned().unwrap_or_default();
    let double = |(int, undefined): (Int, Bit)| (Data::scaled(int, DOUBLE_SCALE), undefined);
    let times = |index: usize, factor: i64| number(index).multiply(graph, &Number::constant(graph, factor.into(), 0));
    let data = match func {
        Func::Not => Data::Boolean(graph.not(args[0].word(graph)[0])),
        Func::Equal | Func::Less => Data::Boolean(compare(graph, func, &args[0], &args[1])),
        Func::Add | Func::Subtract => Data::Number(number(0).add(graph, &number(1), func == Func::Subtract)),
        Func::Multiply => Data::Number(number(0).multiply(graph, &number(1))),
        Func::Abs => Data::scaled(int(0).abs(graph), number(0).scale),
        Func::Remainder => {
            let (a, b) = number(0).aligned_ints(graph, &number(1));
            return Ok((Data::scaled(a.remainder(graph, &b), number(0).scale.max(number(1).scale)), b.is_zero(graph)));
        }
        Func::FloorDivide => Data::scaled(int(0).floor_divide(graph, &constant(1)), 0),
        Func::FloorRest => Data::scaled(int(0).floor_divide_with_rest(graph, &constant(1)).1, 0),
        Func::Divide { scale, how } | Func::Average { scale, how } => {
            let (quotient, by_zero) =
                number(0).divide(graph, &number(1), scale, how, matches!(func, Func::Average { .. }));
            return Ok((Data::Number(quotient), by_zero));
        }
        Func::Round { digits, how } => Data::Number(number(0).round(graph, digits, how)),
        Func::Within | Func::Fit(_) => {
            let value = number(0);
            let in_units =
                |index: usize| (constant(index) * power_of_ten(value.scale), power_of_ten(number(index).scale));
            let (low, low_unit) = in_units(1);
            let (high, high_unit) = in_units(2);
            let (fitted, fits) = value.within(graph, &low.div_ceil(&low_unit), &high.div_floor(&high_unit));
            return Ok((Data::Number(fitted), graph.not(fits)));
        }
        Func::Clamp => Data::Number(number(0).clamped(graph, &constant(1), &constant(2), number(1).scale)),
        Func::SquareRoot { scale } => {
            // One more digit than is kept, and at least as many as the argument has, for the rounding.
            let value = number(0);
            let digits = (scale + 1).max(number(0).scale.div_ceil(2));
            let int = value.int(graph);
            let most = value.high.clone().max(BigInt::ZERO);
            let positive = Number::from_int(int.clone().within(&BigInt::ZERO, &most), value.scale);
            if value.high < BigInt::ZERO {
                return Ok((Data::Absent, Bit::ONE));
            }
            let root = Number::from_int(math::floor_sqrt(graph, &positive.int_at(graph, 2 * digits)), digits);
            return Ok((Data::Number(root.round(graph, scale as i32, Rounding::Nearest)), int.is_negative(graph)));
        }
        Func::Math(function) => {
            return Ok(double(math::apply(graph, function, &int(0), number(0).scale, DOUBLE_SCALE)));
        }
        Func::Power | Func::Log | Func::Atan2 => {
            let a = ScaledInt { units: &int(0), scale: number(0).scale };
            let b = ScaledInt { units: &int(1), scale: number(1).scale };
            return Ok(double(match func {
                Func::Power => math::power(graph, a, b, DOUBLE_SCALE),
                Func::Log => math::log(graph, a, b, DOUBLE_SCALE),
                _ => (math::atan2(graph, a, b, DOUBLE_SCALE), Bit::ZERO),
            }));
        }
        Func::Correlation => {
            let ints = [0, 1, 2].map(int);
            let moments = [0, 1, 2].map(|index| ScaledInt { units: &ints[index], scale: number(index).scale });
            return Ok(double(math::correlation(graph, moments, DOUBLE_SCALE)));
        }
        Func::BitAnd | Func::BitOr | Func::BitXor => Data::scaled(bitwise(graph, func, &int(0), &int(1)), 0),

        Func::Midnight => Data::Number(times(0, MICROS_PER_DAY)),
        Func::Interval => {
            let months = times(0, 30 * MICROS_PER_DAY * MONTHS_RADIX + 1);
            Data::Number(months.add(graph, &times(1, MONTHS_RADIX), false))
        }
        Func::Extract(field) => Data::scaled(calendar::extract(graph, field, &int(0)), 0),
        Func::Truncate(field) => {
            let unknown = || SqlError::new(format!("date_trunc has no unit {field:?}"));
            Data::scaled(calendar::truncate(graph, field, &int(0)).ok_or_else(unknown)?, 0)
        }
        Func::AddMonths => Data::scaled(calendar::add_months(graph, &int(0), &int(1)), 0),
        Func::MakeDate => {
            let (days, undefined) = calendar::make_date(graph, &int(0), &int(1), &int(2));
            return Ok((Data::scaled(days, 0), undefined));
        }
        Func::Text(func) => return on_text(graph, func, args),
        Func::User(_) => unreachable!("lowering builds the user-defined functions"),
        Func::And | Func::Or | Func::IsNull | Func::IsTrue | Func::Same | Func::Case => {
            unreachable!("{func:?} takes NULL")
        }
        Func::Coalesce | Func::Greatest | Func::Least | Func::Single => unreachable!("{func:?} takes NULL"),
        Func::Raise(_) | Func::Checked(_) | Func::Statistic(_) => unreachable!("{func:?} takes NULL"),
    };
    Ok((data, Bit::ZERO))
}
