//! Parameters from PostgreSQL's text and binary formats. An array becomes the text of a JSON list.

use orq_catalog::{Decimal, MICROS_PER_DAY, SqlType, Value, excerpt, parse_date, parse_timestamp};
use serde_json::Value as Json;

use crate::fault::{Fault, Result};
use crate::types::*;

pub fn parameter(bytes: &[u8], ty: Type, is_binary: bool) -> Result<Value> {
    let name = || ty.spelled(-1);
    if is_binary && !ty.is_text() {
        return binary(bytes, ty).ok_or_else(|| Fault::new("22P03", format!("a binary parameter is no {}", name())));
    }
    let written = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let written = written.ok_or_else(|| Fault::new("22021", "a parameter is not UTF-8 without NUL"))?;
    text(written, ty)
        .ok_or_else(|| Fault::new("22P02", format!("the parameter `{}` is no {}", excerpt(written), name())))
}

pub fn text(written: &str, ty: Type) -> Option<Value> {
    Some(match ty {
        BOOL => Value::Boolean(truth(written)?),
        // A driver may not know that the column has no time of day.
        DATE => return parse_date(without_zone(written)).map(Value::Date).or_else(|| text(written, TIMESTAMP)),
        TIMESTAMP => Value::Timestamp(parse_timestamp(without_zone(written))?),
        _ if ty.is_whole() => written.trim().parse::<i64>().ok()?.into(),
        _ if ty.is_fractional() => Value::Number(written.parse().ok()?),
        _ if ty.first_index() == 0 => list(written.split_whitespace().map(|item| text(item, INT8))),
        _ => match ty.element() {
            Some(element) => {
                let items = array_items(written)?.into_iter();
                list(items.map(|item| item.map_or(Some(Value::Null), |item| text(&item, element))))
            }
            None => written.into(),
        },
    })
    .filter(|value| !value.is_null())
}

pub fn truth(written: &str) -> Option<bool> {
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
    let (mut items, mut item, mut is_quoted, mut was_quoted) = (Vec::new(), String::new(), false, false);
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
                (item, was_quoted) = (String::new(), false);
            }
            _ if c.is_whitespace() && (was_quoted || item.is_empty()) => {}
            _ => item.push(c),
        }
    }
    (!is_quoted && item.is_empty()).then_some(items)
}

/// NULL if an item is faulty.
fn list(items: impl Iterator<Item = Option<Value>>) -> Value {
    let json = |item: Value| match item {
        Value::Null => Some(Json::Null),
        Value::Boolean(truth) => Some(u8::from(truth).into()),
        Value::Number(number) => number.to_string().parse().ok(),
        other => Some(other.to_string().into()),
    };
    items.map(|item| json(item?)).collect::<Option<Json>>().map(|list| list.to_string()).into()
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
        _ => array(bytes, ty.element()?),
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
    let (sign, exponent) = (if sign == 0 { "" } else { "-" }, 4 * (i32::from(weight) + 1 - i32::from(count)));
    format!("{sign}0{digits}e{exponent}").parse::<Decimal>().ok()?.rescale(scale as u32)
}

fn array(mut bytes: &[u8], element: Type) -> Option<Value> {
    let word = |bytes: &mut &[u8]| Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let [dimensions, _has_nulls, _element] = [word(&mut bytes)?, word(&mut bytes)?, word(&mut bytes)?];
    let [count, _first_index] = match dimensions {
        0 => [0, 0],
        1 => [word(&mut bytes)?, word(&mut bytes)?],
        _ => return None,
    };
    let items = list((0..count).map(|_| match usize::try_from(word(&mut bytes)?) {
        Ok(length) => parameter(bytes.split_off(..length)?, element, true).ok(),
        Err(_) => Some(Value::Null),
    }));
    bytes.is_empty().then_some(items)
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
                    assert!(decoded.map_or_else(|fault| fault.code.starts_with("22"), |value| !value.is_null()));
                }
            }
        }
    }
}
