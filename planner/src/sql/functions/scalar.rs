//! Scalar functions, by name.

use orq_catalog::{DOUBLE_SCALE, Decimal, SqlError, SqlType};
use orq_circuit::math::Function;
use orq_circuit::{Quotient, Text};
use sqlparser::ast::BinaryOperator;

use super::calendar::{self, extract, truncate};
use super::cast::{OnMisfit, cast};
use super::math::{bucket, inverse_hyperbolic, may_pass_the_range};
use super::operators::{arithmetic, compare, with_negatives};
use super::regex;
use super::text::{self, join_texts};
use super::to_char::to_char;
use super::to_date::read_moment;
use super::unknown::unknown;
use crate::limits::MAX_SCALE;
use crate::logical::{Expr, FallibleStep, Func, MATH_FUNCTIONS, Rounding, TextFunc};
use crate::sql::syntax::unsupported;
use crate::sql::types::{SECOND, Type, Typed, in_calendar, is_utc, unify};

pub const TEXT: Type = Type::Text { bytes: 0 };

/// The arguments of one call, with checks that name the function.
struct ScalarCall<'a> {
    name: &'a str,
    values: Vec<Typed>,
}

impl ScalarCall<'_> {
    fn get(&self, index: usize, like: Type) -> Result<Typed, SqlError> {
        self.values[index].clone().expect(like, self.name)
    }

    fn exprs(&self, types: &[Type]) -> Result<Vec<Expr>, SqlError> {
        (0..self.values.len()).map(|index| Ok(self.get(index, types[index])?.expr)).collect()
    }

    fn constant_text(&self, index: usize) -> Result<&str, SqlError> {
        let needed = || SqlError::new(format!("argument {} of {} must be constant text", index + 1, self.name));
        self.values[index].as_text_constant().ok_or_else(needed)
    }

    /// Binds a function of text whose result is no longer than its first argument.
    fn shortened(&self, func: TextFunc, types: &[Type]) -> Result<Typed, SqlError> {
        Ok(Typed::new(Expr::call(Func::Text(func), self.exprs(types)?), self.get(0, TEXT)?.ty))
    }

    /// Binds a function of three texts whose result is at most `growth` times as long as the first.
    fn lengthened(&self, func: TextFunc, growth: usize) -> Result<Typed, SqlError> {
        let Typed { expr, ty, .. } = self.shortened(func, &[TEXT; 3])?;
        Ok(Typed::new(expr, Type::Text { bytes: ty.bytes().saturating_mul(growth as u32) }))
    }

    fn on_texts(&self, func: TextFunc, ty: Type) -> Result<Typed, SqlError> {
        Ok(Typed::new(Expr::call(Func::Text(func), self.exprs(&[TEXT; 2])?), ty))
    }

    fn math(&self, func: Func) -> Result<Typed, SqlError> {
        let args = self.exprs(&[Type::Double; 2])?;
        let result = Expr::call(func, args.clone());
        let expr = match may_pass_the_range(func, &args) {
            Some(operand) => result.with(Func::Checked(FallibleStep::Range(SqlType::Double)), &operand),
            None => result,
        };
        Ok(Typed::new(expr, Type::Double))
    }

    fn round(&self, how: Rounding) -> Result<Typed, SqlError> {
        let value = self.get(0, Type::Double)?;
        let digits = self.values.get(1).map_or(Ok(0), |digits| digits.whole_constant(self.name))?;
        let digits = digits.clamp(-i64::from(MAX_SCALE) - 2, MAX_SCALE.into()) as i32;
        let ty = match value.ty {
            Type::Double => Type::Double,
            exact => Type::decimal(exact.whole_digits() + 1, digits.max(0) as u32),
        };
        Ok(Typed::new(value.expr.apply(Func::Round { digits, how }), ty))
    }

    fn trim(mut self, leading: bool, trailing: bool) -> Result<Typed, SqlError> {
        if self.values.len() == 1 {
            self.values.push(Typed::new(Expr::text(" "), Type::Unknown));
        }
        self.constant_text(1)?;
        self.shortened(TextFunc::Trim { leading, trailing }, &[TEXT; 2])
    }

    fn unified(self, func: Func) -> Result<Typed, SqlError> {
        let (exprs, ty) = unify(self.values, self.name)?;
        Ok(Typed::new(Expr::call(func, exprs), ty))
    }
}

/// Binds a call of the built-in scalar function with this name.
pub fn call(name: &str, values: Vec<Typed>) -> Result<Typed, SqlError> {
    let args = ScalarCall { name, values };
    let value = |index: usize| args.values[index].clone();
    if args.values.len() == 1
        && let Some(&(_, function)) = MATH_FUNCTIONS.iter().find(|(known, _)| *known == name)
    {
        return args.math(Func::Math(function));
    }
    match (name, args.values.len()) {
        ("radians", 1) => args.math(Func::Math(Function::Radians)),
        ("sqrt", 1) => args.math(Func::SquareRoot { scale: DOUBLE_SCALE }),
        ("power" | "pow", 2) => args.math(Func::Power),
        ("atan2", 2) => args.math(Func::Atan2),
        ("log", 2) => args.math(Func::Log),
        ("pi", 0) => Ok(Typed::double(Decimal::new(314_159_265_358_979_323_846_i128, 20).into())),
        ("sind" | "cosd" | "tand", 1) => {
            let radians = Decimal::new(17_453_292_519_943_295_769_237_i128, 24).into();
            let angle = args.get(0, Type::Double)?.expr.with(Func::Multiply, &radians);
            call(&name[..3], vec![Typed::new(angle, Type::decimal(24, 24))])
        }
        ("asind" | "acosd" | "atand", 1) => {
            args.get(0, Type::Double)?;
            let degrees = call("degrees", vec![call(&name[..4], args.values)?])?;
            Ok(Typed::new(degrees.expr.apply(Func::Round { digits: 9, how: Rounding::Nearest }), Type::Double))
        }
        ("asinh" | "acosh" | "atanh", 1) => Ok(inverse_hyperbolic(name, &args.get(0, Type::Double)?.expr)),
        ("width_bucket", 4) => {
            Ok(bucket(&args.exprs(&[Type::Double, Type::Double, Type::Double, Type::INTEGER])?, value(3).ty))
        }
        ("round", 1) if value(0).ty == Type::Double => args.round(Rounding::NearestEven),
        ("round", 1 | 2) => args.round(Rounding::Nearest),
        ("trunc", 1 | 2) => args.round(Rounding::TowardZero),
        ("floor", 1) => args.round(Rounding::Floor),
        ("ceil" | "ceiling", 1) => args.round(Rounding::Ceiling),
        ("mod", 2) => arithmetic(&BinaryOperator::Modulo, value(0), value(1)),
        ("div", 2) => {
            let expr = Expr::call(Func::Divide { scale: 0, how: Quotient::Truncated }, args.exprs(&[Type::Double; 2])?);
            Ok(Typed::new(expr, Type::decimal(value(0).ty.whole_digits() + value(1).ty.scale(), 0)))
        }
        ("abs", 1) => {
            let number = args.get(0, Type::Double)?;
            Ok(Typed::new(number.expr.apply(Func::Abs), with_negatives(number.ty)))
        }
        ("sign", 1) => {
            let number = args.get(0, Type::Double)?.expr;
            let zero = Expr::integer(0);
            let branches = [number.is_positive(), Expr::integer(1), number.with(Func::Less, &zero), Expr::integer(-1)];
            let expr = Expr::call(Func::Case, [&branches[..], &[number.is_present(), zero, Expr::NULL]].concat());
            Ok(Typed::new(expr, Type::decimal(1, 0)))
        }

        ("coalesce", 1..) | ("ifnull", 2) => args.unified(Func::Coalesce),
        ("greatest", 1..) => args.unified(Func::Greatest),
        ("least", 1..) => args.unified(Func::Least),
        ("num_nulls" | "num_nonnulls", 1..) => {
            let counts_nulls = name == "num_nulls";
            let if_present = Expr::integer(i32::from(!counts_nulls));
            let if_null = Expr::integer(i32::from(counts_nulls));
            let mut sum = Expr::integer(0);
            for arg in &args.values {
                sum = sum.with(Func::Add, &Expr::when(arg.expr.is_present(), if_present.clone(), if_null.clone()));
            }
            Ok(Typed::new(sum, Type::INTEGER))
        }
        ("nullif", 2) => {
            let first = value(0).resolve(value(1).ty)?;
            let equal = compare(&BinaryOperator::Eq, first.clone(), value(1))?;
            // As in PostgreSQL, the result has the kind of number in which the two are compared.
            let first = match (first.ty, value(1).ty) {
                (Type::Integer { .. }, Type::Decimal { .. }) => {
                    Typed::new(first.expr, Type::decimal(first.ty.whole_digits(), 0))
                }
                (Type::Integer { .. } | Type::Decimal { .. }, Type::Double) => Typed::double(first.expr),
                _ => first,
            };
            Ok(Typed::new(Expr::when(equal, Expr::NULL, first.expr), first.ty))
        }

        ("length" | "char_length" | "character_length", 1) => args.on_texts(TextFunc::Length, Type::INTEGER),
        ("octet_length", 1) => args.on_texts(TextFunc::OctetLength, Type::INTEGER),
        ("bit_length", 1) => {
            let bytes = args.on_texts(TextFunc::OctetLength, Type::INTEGER)?;
            Ok(Typed::new(bytes.expr.with(Func::Multiply, &Expr::integer(8)), bytes.ty))
        }
        ("strpos", 2) => args.on_texts(TextFunc::Position, Type::INTEGER),
        ("starts_with", 2) => args.on_texts(TextFunc::StartsWith, Type::Boolean),
        ("ends_with", 2) => args.on_texts(TextFunc::EndsWith, Type::Boolean),
        ("lower", 1) => args.shortened(TextFunc::Lower, &[TEXT]),
        ("upper", 1) => args.shortened(TextFunc::Upper, &[TEXT]),
        ("initcap", 1) => args.shortened(TextFunc::Initcap, &[TEXT]),
        ("lpad" | "rpad", count @ (2 | 3)) => {
            let fill = if count == 3 { args.constant_text(2)? } else { " " };
            text::pad(args.get(0, TEXT)?, value(1).whole_constant(name)?, fill, name == "lpad")
        }
        ("repeat", 2) => text::repeat(args.get(0, TEXT)?, value(1).whole_constant(name)?),
        ("overlay", 3 | 4) => {
            let exprs = args.exprs(&[TEXT, TEXT, Type::INTEGER, Type::INTEGER])?;
            text::overlay(args.get(0, TEXT)?, args.get(1, TEXT)?, &exprs[2], exprs.get(3).cloned())
        }
        ("substr" | "substring", 2 | 3) => args.shortened(TextFunc::Substring, &[TEXT, Type::INTEGER, Type::INTEGER]),
        ("left", 2) => args.shortened(TextFunc::Left, &[TEXT, Type::INTEGER]),
        ("right", 2) => args.shortened(TextFunc::Right, &[TEXT, Type::INTEGER]),
        ("btrim" | "trim", 1 | 2) => args.trim(true, true),
        ("ltrim", 1 | 2) => args.trim(true, false),
        ("rtrim", 1 | 2) => args.trim(false, true),
        ("split_part", 3) => {
            args.constant_text(1)?;
            let field = Expr::integer(value(2).whole_constant(name)?);
            let text = args.get(0, TEXT)?;
            Ok(Typed::new(Expr::call(Func::Text(TextFunc::SplitPart), [text.expr, value(1).expr, field]), text.ty))
        }
        ("replace", 3) => {
            let growth = args.constant_text(2)?.len().div_ceil(args.constant_text(1)?.len().max(1)).max(1);
            args.lengthened(TextFunc::Replace, growth)
        }
        ("translate", 3) => {
            let growth = Text::translation_growth(args.constant_text(1)?, args.constant_text(2)?);
            args.lengthened(TextFunc::Translate, growth)
        }
        ("reverse", 1) => args.shortened(TextFunc::Reverse, &[TEXT]),
        ("unaccent", 1) => args.shortened(TextFunc::Unaccent, &[TEXT]),
        ("ascii", 1) => args.on_texts(TextFunc::Ascii, Type::INTEGER),
        ("chr", 1) => {
            let character = args.get(0, Type::INTEGER)?.expr.apply(Func::Text(TextFunc::Chr));
            Ok(Typed::new(character, Type::Text { bytes: char::MAX.len_utf8() as u32 }))
        }
        ("levenshtein", 2) => args.on_texts(TextFunc::Levenshtein, Type::INTEGER),
        ("jaro_similarity", 2) => args.on_texts(TextFunc::Jaro, Type::Double),
        ("jaro_winkler_similarity", 2) => args.on_texts(TextFunc::JaroWinkler, Type::Double),
        ("soundex", 1) => args.on_texts(TextFunc::Soundex, Type::Text { bytes: 4 }),
        ("regexp_like" | "regexp_matches", count @ (2 | 3)) => {
            let ignore_case = count == 3 && regex::ignores_case(args.constant_text(2)?)?;
            Ok(Typed::boolean(regex::search(value(0), value(1), ignore_case, name)?))
        }
        ("concat", 1..) => join_texts(text::constant(""), &args.values),
        ("concat_ws", 2..) => join_texts(args.get(0, TEXT)?, &args.values[1..]),

        ("date_part", 2) => extract(args.constant_text(0)?, value(1)),
        ("year" | "month" | "day", 1) => extract(name, value(0)),
        ("date_trunc", 2) => truncate(args.constant_text(0)?, value(1)),
        ("make_date", 3) => Ok(Typed::new(Expr::call(Func::MakeDate, args.exprs(&[Type::INTEGER; 3])?), Type::Date)),
        ("make_timestamp", 6) => {
            let fields = args.exprs(&[&[Type::INTEGER; 5][..], &[Type::Double]].concat())?;
            let time = calendar::time_of_day(fields[3].clone(), fields[4].clone(), fields[5].clone());
            let day = Expr::call(Func::MakeDate, &fields[..3]).apply(Func::Midnight);
            Ok(Typed::new(day.with(Func::Add, &time), Type::Timestamp))
        }
        ("timezone", 2) if value(0).as_text_constant().is_some_and(is_utc) => {
            cast(args.get(1, Type::Timestamp)?, SqlType::Timestamp, OnMisfit::Fails)
        }
        ("timezone", 2) => Err(unsupported("a time zone other than 'UTC'")),
        ("to_timestamp", 1) => {
            let micros = args.get(0, Type::Double)?.expr.with(Func::Multiply, &Expr::integer(SECOND));
            Ok(in_calendar(micros.apply(Func::Round { digits: 0, how: Rounding::Nearest }), Type::Timestamp))
        }
        ("to_timestamp", 2) => read_moment(name, value(0), args.constant_text(1)?, Type::Timestamp),
        ("to_date", 2) => read_moment(name, value(0), args.constant_text(1)?, Type::Date),
        ("date", 1) => cast(value(0), SqlType::Date, OnMisfit::Fails),
        ("to_char", 2) => to_char(&args.get(0, Type::Timestamp)?, args.constant_text(1)?),
        ("age", 2) => calendar::age(args.get(0, Type::Timestamp)?, args.get(1, Type::Timestamp)?),
        ("date_bin", 3) => {
            calendar::bin(&args.get(0, Type::INTERVAL)?, &args.get(1, Type::Timestamp)?, &args.get(2, Type::Timestamp)?)
        }
        (_, count) => Err(unknown(name, count)),
    }
}
