//! Parameters from PostgreSQL's text and binary formats.

use orq_catalog::{Decimal, MICROS_PER_DAY, SqlType, Value, parse_timestamp};
use orq_error::excerpt;
use serde_json::Value as Json;

use crate::fault::{Fault, Result};
use crate::types::*;

#[derive(Clone, Debug)]
pub enum Parameter {
    One(Value),
    List(Vec<Value>),
}

impl Parameter {
    pub fn values(&self) -> &[Value] {
        match self {
            Parameter::One(value) => std::slice::from_ref(value),
            Parameter::List(items) => items,
        }
    }

    /// As the catalog holds it: a list is the text of its JSON.
    pub fn flattened(&self) -> Value {
        let json = |item: &Value| match item {
            Value::Null => Json::Null,
            Value::Boolean(truth) => u8::from(*truth).into(),
            Value::Number(number) => number.to_string().parse().unwrap_or_default(),
            other => other.to_string().into(),
        };
        match self {
            Parameter::One(value) => value.clone(),
            Parameter::List(items) => Json::from_iter(items.iter().map(json)).to_string().into(),
        }
    }
}

pub fn parameter(bytes: &[u8], ty: Type, is_binary: bool) -> Result<Parameter> {
    let name = || ty.spelled(-1);
    let element = ty.element();
    if is_binary && !ty.is_text() {
        let decoded = element.map_or_else(|| binary(bytes, ty).map(Parameter::One), |element| array(bytes, element));
        return decoded.ok_or_else(|| Fault::new("22P03", format!("a binary parameter is no {}", name())));
    }
    let written = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let written = written.ok_or_else(|| Fault::new("22021", "a parameter is not UTF-8 without NUL"))?;
    let decoded = match element {
        None => text(written, ty).map(Parameter::One),
        Some(element) => {
            let spaced = || Some(written.split_whitespace().map(|item| Some(item.to_owned())).collect());
            let items = if ty.first_index() == 0 { spaced() } else { array_items(written) };
            let value = |item: Option<String>| item.map_or(Some(Value::Null), |item| text(&item, element));
            items.and_then(|items| items.into_iter().map(value).collect()).map(Parameter::List)
        }
    };
    decoded.ok_or_else(|| Fault::new("22P02", format!("the parameter `{}` is no {}", excerpt(written), name())))
}

fn text(written: &str, ty: Type) -> Option<Value> {
    match ty {
        BOOL => truth(written).map(Value::Boolean),
        // PostgreSQL drops a date's time of day, and drivers that have one type for both rely on that.
        DATE => parse_timestamp(without_zone(written)).map(|at| Value::Date(at.div_euclid(MICROS_PER_DAY) as i32)),
        TIMESTAMP => parse_timestamp(without_zone(written)).map(Value::Timestamp),
        _ if ty.is_whole() => written.trim().parse::<i64>().ok().map(Value::from),
        NUMERIC => written.parse().ok().map(Value::Number),
        FLOAT4 | FLOAT8 => written.parse().ok().map(without_trailing_zeros).map(Value::Number),
        BPCHAR => Some(written.trim_end_matches(' ').into()),
        _ => Some(written.into()),
    }
}

/// A float has no scale, so `3.0` is the same one as `3`, also as text.
fn without_trailing_zeros(number: Decimal) -> Decimal {
    (0..number.scale).find_map(|scale| number.rescale(scale)).unwrap_or(number)
}

fn truth(written: &str) -> Option<bool> {
    match &*written.trim().to_ascii_lowercase() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// PostgreSQL ignores the zone in a value of a type without one, and JDBC relies on that.
fn without_zone(written: &str) -> &str {
    const DATE_BYTES: usize = "2024-02-29".len();
    let written = written.trim();
    let zone = written.get(DATE_BYTES..).and_then(|rest| rest.find(['+', '-', 'Z'])).map(|at| DATE_BYTES + at);
    let is_zone = |at: &usize| written[at + 1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    zone.filter(is_zone).map_or(written, |at| &written[..at])
}

/// The items of `{a,"b c",NULL}`.
fn array_items(written: &str) -> Option<Vec<Option<String>>> {
    let inner = written.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut was_quoted = false;
    let mut chars = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.push(chars.next()?),
            '"' => (is_quoted, was_quoted) = (!is_quoted, true),
            _ if is_quoted => item.push(c),
            '{' | '}' => return None,
            ',' => {
                let text = if was_quoted { item.as_str() } else { item.trim() };
                items.push((was_quoted || !text.eq_ignore_ascii_case("null")).then(|| text.to_owned()));
                item = String::new();
                was_quoted = false;
            }
            _ if c.is_whitespace() && (was_quoted || item.is_empty()) => {}
            _ => item.push(c),
        }
    }
    (!is_quoted && item.is_empty()).then_some(items)
}

fn binary(bytes: &[u8], ty: Type) -> Option<Value> {
    let in_calendar = |ty: SqlType, units: i128| Some(Value::from_units(ty, units.into()));
    match ty {
        BOOL => matches!(bytes, [_]).then(|| Value::Boolean(bytes != [0])),
        INT2 => Some(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        INT4 => Some(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        INT8 => Some(i64::from_be_bytes(bytes.try_into().ok()?).into()),
        _ if ty.is_whole() => Some(u32::from_be_bytes(bytes.try_into().ok()?).into()),
        FLOAT4 => text(&f32::from_be_bytes(bytes.try_into().ok()?).to_string(), ty),
        FLOAT8 => text(&f64::from_be_bytes(bytes.try_into().ok()?).to_string(), ty),
        NUMERIC => numeric(bytes).map(Value::Number),
        DATE => {
            let days = i32::from_be_bytes(bytes.try_into().ok()?);
            in_calendar(SqlType::Date, i128::from(days) + i128::from(EPOCH_DAYS))
        }
        TIMESTAMP => {
            let micros = i64::from_be_bytes(bytes.try_into().ok()?);
            in_calendar(SqlType::Timestamp, i128::from(micros) + i128::from(i64::from(EPOCH_DAYS) * MICROS_PER_DAY))
        }
        _ => None,
    }
    .filter(|value| !value.is_null())
}

fn numeric(bytes: &[u8]) -> Option<Decimal> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words = Vec::from_iter(words.iter().copied().map(i16::from_be_bytes));
    let [count, weight, sign @ (0 | 0x4000), scale @ 0..=1000, ref digits @ ..] = words[..] else { return None };
    if usize::try_from(count) != Ok(digits.len()) || !digits.iter().all(|digit| (0..10_000).contains(digit)) {
        return None;
    }
    let digits = String::from_iter(digits.iter().map(|digit| format!("{digit:04}")));
    let sign = if sign == 0 { "" } else { "-" };
    let exponent = 4 * (i32::from(weight) + 1 - i32::from(count));
    format!("{sign}0{digits}e{exponent}").parse::<Decimal>().ok()?.rescale(scale as u32)
}

fn array(mut bytes: &[u8], element: Type) -> Option<Parameter> {
    let word = |bytes: &mut &[u8]| Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let [dimensions, _has_nulls, _element] = [word(&mut bytes)?, word(&mut bytes)?, word(&mut bytes)?];
    let [count, _first_index] = match dimensions {
        0 => [0, 0],
        1 => [word(&mut bytes)?, word(&mut bytes)?],
        _ => return None,
    };
    let items = (0..count).map(|_| match usize::try_from(word(&mut bytes)?) {
        Ok(length) => parameter(bytes.split_off(..length)?, element, true).ok().map(|item| item.flattened()),
        Err(_) => Some(Value::Null),
    });
    items.collect::<Option<_>>().filter(|_| bytes.is_empty()).map(Parameter::List)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_ignored() {
        assert_eq!(text("2024-02-29 +01", DATE), text("2024-02-29", DATE));
        assert_eq!(text("2024-02-29 13:00:00.5-05:30", TIMESTAMP).unwrap().to_string(), "2024-02-29 13:00:00.5");
    }

    #[test]
    fn faulty_parameters_are_refused() {
        let texts = [("1.5", INT4), ("NaN", NUMERIC), ("infinity", DATE), ("a\0", TEXT), ("{\"a}", TEXT.array())];
        for (written, ty) in texts {
            assert!(parameter(written.as_bytes(), ty, false).is_err(), "{written}");
        }
        let not_a_number = [0, 0, 0, 0, 0xc0, 0, 0, 0];
        for (bytes, ty) in [(&not_a_number[..], NUMERIC), (&i32::MAX.to_be_bytes(), DATE), (&[0xff], TEXT)] {
            assert!(parameter(bytes, ty, true).is_err(), "{bytes:?}");
        }
    }

    #[test]
    fn no_bytes_cause_a_panic() {
        for ty in ALL.iter().flat_map(|entry| [entry.ty, entry.array]) {
            for (length, byte) in (0..30).flat_map(|length| [0, 1, b'{', 0x7f, 0xff].map(|byte| (length, byte))) {
                for is_binary in [false, true] {
                    let decoded = parameter(&vec![byte; length], ty, is_binary);
                    assert!(
                        decoded.map_or_else(|fault| fault.code.starts_with("22"), |value| !value.flattened().is_null())
                    );
                }
            }
        }
    }
}
