//! Decodes parameters from PostgreSQL's text and binary formats.

use orq_catalog::{Decimal, MICROS_PER_DAY, SqlType, Value, parse_timestamp};
use orq_error::excerpt;
use orq_planner::Parameter;
use serde_json::Value as Json;

use super::types::*;
use crate::error::{PgError, Result};
use crate::sqlstate;

/// Returns a parameter as the catalog holds it, where a list is the text of its JSON.
pub fn flattened(parameter: &Parameter) -> Value {
    let json = |item: &Value| match item {
        Value::Null => Json::Null,
        Value::Boolean(truth) => u8::from(*truth).into(),
        Value::Number(number) => number.to_string().parse().unwrap_or_default(),
        other => other.to_string().into(),
    };
    match parameter {
        Parameter::One(value) => value.clone(),
        Parameter::List(items) => Json::from_iter(items.iter().map(json)).to_string().into(),
    }
}

/// Returns the length of a text, and 0 for any other value.
pub fn text_bytes(value: &Value) -> usize {
    if let Value::Text(text) = value { text.len() } else { 0 }
}

pub fn parameter(bytes: &[u8], ty: Type, is_binary: bool) -> Result<Parameter> {
    if is_binary && !ty.is_text() {
        let decoded = match ty.element() {
            Some(element) => binary_array(bytes, element),
            None => binary(bytes, ty).map(Parameter::One),
        };
        return decoded.ok_or_else(|| {
            let message = format!("a binary parameter is no {}", ty.spelled(NO_MODIFIER));
            PgError::new(sqlstate::INVALID_BINARY_REPRESENTATION, message)
        });
    }
    let written = utf8(bytes)?;
    from_text(written, ty).ok_or_else(|| {
        PgError::new(sqlstate::INVALID_TEXT_REPRESENTATION, format!("the parameter {}", mismatch(written, ty)))
    })
}

/// Returns the bytes as text that PostgreSQL would accept.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(PgError::new(sqlstate::CHARACTER_NOT_IN_REPERTOIRE, "a parameter is not UTF-8 without NUL")),
    }
}

/// Reads a value or an array in the text format.
pub fn from_text(written: &str, ty: Type) -> Option<Parameter> {
    let Some(element) = ty.element() else { return text(written, ty).map(Parameter::One) };
    let items = if ty.is_vector() {
        written.split_whitespace().map(|item| Some(item.to_owned())).collect()
    } else {
        array_items(written)?
    };
    let mut values = Vec::new();
    for item in items {
        values.push(match item {
            Some(item) => text(&item, element)?,
            None => Value::Null,
        });
    }
    Some(Parameter::List(values))
}

/// Says that `written` spells no value of the type.
pub fn mismatch(written: &str, ty: Type) -> String {
    format!("`{}` is no {}", excerpt(written), ty.spelled(NO_MODIFIER))
}

fn text(written: &str, ty: Type) -> Option<Value> {
    match ty {
        BOOL => boolean(written).map(Value::Boolean),
        // PostgreSQL drops a date's time of day, and drivers that have one type for both rely on that.
        DATE => {
            let micros = parse_timestamp(without_zone(written))?;
            Some(Value::Date(micros.div_euclid(MICROS_PER_DAY) as i32))
        }
        TIMESTAMP => parse_timestamp(without_zone(written)).map(Value::Timestamp),
        TIMESTAMPTZ => {
            let local = without_zone(written);
            let micros = parse_timestamp(local)? - zone_offset(&written.trim()[local.len()..])?;
            Some(Value::from_units(SqlType::Timestamp, micros.into())).filter(|moment| !moment.is_null())
        }
        _ if ty.is_integer() => written.trim().parse::<i64>().ok().map(Value::from),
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

pub fn boolean(written: &str) -> Option<bool> {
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
    let Some(sign) = written.get(DATE_BYTES..).and_then(|time| time.find(['+', '-', 'Z'])) else { return written };
    let (local, zone) = written.split_at(DATE_BYTES + sign);
    let is_offset = zone[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    if is_offset { local } else { written }
}

/// Returns the microseconds by which a zone such as `+02`, `-0530` or `+05:30` is ahead of UTC.
fn zone_offset(zone: &str) -> Option<i64> {
    if zone.is_empty() || zone == "Z" {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let clock: i64 = format!("{digits:0<6}").parse().ok().filter(|_| matches!(digits.len(), 2 | 4 | 6))?;
    let seconds = clock / 10_000 * 3600 + clock / 100 % 100 * 60 + clock % 100;
    Some(if zone.starts_with('-') { -seconds } else { seconds } * 1_000_000)
}

/// Returns the items of an array such as `{a,"b c",NULL}`, with `None` for a NULL.
fn array_items(written: &str) -> Option<Vec<Option<String>>> {
    let inner = written.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut was_quoted = false;
    // A further comma ends the last item.
    let mut chars = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(c) = chars.next() {
        match c {
            '\\' => item.push(chars.next()?),
            '"' => {
                is_quoted = !is_quoted;
                was_quoted = true;
            }
            _ if is_quoted => item.push(c),
            '{' | '}' => return None,
            ',' => {
                let text = if was_quoted { item.as_str() } else { item.trim() };
                let is_null = !was_quoted && text.eq_ignore_ascii_case("null");
                items.push(if is_null { None } else { Some(text.to_owned()) });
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
    let value = match ty {
        BOOL if bytes.len() == 1 => Value::Boolean(bytes[0] != 0),
        INT2 => i16::from_be_bytes(bytes.try_into().ok()?).into(),
        INT4 => i32::from_be_bytes(bytes.try_into().ok()?).into(),
        INT8 => i64::from_be_bytes(bytes.try_into().ok()?).into(),
        _ if ty.is_integer() => u32::from_be_bytes(bytes.try_into().ok()?).into(),
        FLOAT4 => text(&f32::from_be_bytes(bytes.try_into().ok()?).to_string(), ty)?,
        FLOAT8 => text(&f64::from_be_bytes(bytes.try_into().ok()?).to_string(), ty)?,
        NUMERIC => Value::Number(numeric(bytes)?),
        DATE => {
            let days = i128::from(i32::from_be_bytes(bytes.try_into().ok()?));
            Value::from_units(SqlType::Date, (days + i128::from(EPOCH_DAYS)).into())
        }
        TIMESTAMP | TIMESTAMPTZ => {
            let micros = i128::from(i64::from_be_bytes(bytes.try_into().ok()?));
            let epoch = i128::from(i64::from(EPOCH_DAYS) * MICROS_PER_DAY);
            Value::from_units(SqlType::Timestamp, (micros + epoch).into())
        }
        _ => return None,
    };
    // A date outside the calendar has become NULL.
    if value.is_null() { None } else { Some(value) }
}

/// Reads digits to the base 10,000, after their count, the weight of the first, the sign and the scale.
fn numeric(bytes: &[u8]) -> Option<Decimal> {
    let (words, []) = bytes.as_chunks() else { return None };
    let words = Vec::from_iter(words.iter().copied().map(i16::from_be_bytes));
    let [count, weight, sign @ (0 | NUMERIC_NEGATIVE), scale @ 0..=1000, ref digits @ ..] = words[..] else {
        return None;
    };
    if usize::try_from(count) != Ok(digits.len()) || !digits.iter().all(|digit| (0..10_000).contains(digit)) {
        return None;
    }
    let digits = String::from_iter(digits.iter().map(|digit| format!("{digit:04}")));
    let sign = if sign == 0 { "" } else { "-" };
    let exponent = 4 * (i32::from(weight) + 1 - i32::from(count));
    format!("{sign}0{digits}e{exponent}").parse::<Decimal>().ok()?.rescale(scale as u32)
}

/// Reads an array of at most one dimension.
fn binary_array(mut bytes: &[u8], element: Type) -> Option<Parameter> {
    let dimensions = take_word(&mut bytes)?;
    let _has_nulls = take_word(&mut bytes)?;
    let _element_oid = take_word(&mut bytes)?;
    let count = match dimensions {
        0 => 0,
        1 => {
            let count = take_word(&mut bytes)?;
            let _first_index = take_word(&mut bytes)?;
            count
        }
        _ => return None,
    };
    let mut items = Vec::new();
    for _ in 0..count {
        // A negative length stands for NULL.
        items.push(match usize::try_from(take_word(&mut bytes)?) {
            Ok(length) => flattened(&parameter(bytes.split_off(..length)?, element, true).ok()?),
            Err(_) => Value::Null,
        });
    }
    bytes.is_empty().then_some(Parameter::List(items))
}

fn take_word(bytes: &mut &[u8]) -> Option<i32> {
    Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?))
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
    fn a_timestamp_with_a_zone_is_turned_to_utc() {
        for written in ["2024-02-29 23:30:00-05:30", "2024-03-01T07:00:00+02", "2024-03-01T05:00:00Z"] {
            assert_eq!(text(written, TIMESTAMPTZ), text("2024-03-01 05:00:00", TIMESTAMP), "{written}");
        }
        assert_eq!(text("0001-01-01 00:00:00+01", TIMESTAMPTZ), None);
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
        for ty in ALL.iter().flat_map(|info| [info.ty, info.array]) {
            for (length, byte) in (0..30).flat_map(|length| [0, 1, b'{', 0x7f, 0xff].map(|byte| (length, byte))) {
                for is_binary in [false, true] {
                    match parameter(&vec![byte; length], ty, is_binary) {
                        Ok(value) => assert!(!flattened(&value).is_null()),
                        Err(error) => assert!(error.code.starts_with("22")),
                    }
                }
            }
        }
    }
}
