//! Encodes values in PostgreSQL's text and binary formats. An array comes as the text of a JSON list.

use orq_catalog::{Decimal, MICROS_PER_DAY, Value};
use serde_json::Value as Json;

use super::types::*;
use crate::error::{PgError, Result};
use crate::sqlstate;

/// Appends a value's length and then its bytes. NULL has the length -1.
pub fn put(out: &mut Vec<u8>, value: &Value, ty: Type, is_binary: bool) -> Result {
    if value.is_null() {
        out.extend((-1i32).to_be_bytes());
        return Ok(());
    }
    let bytes = if is_binary { binary(value, ty)? } else { text(value, ty).into_bytes() };
    out.extend((bytes.len() as i32).to_be_bytes());
    out.extend(bytes);
    Ok(())
}

pub fn text(value: &Value, ty: Type) -> String {
    match (value, ty.element()) {
        (Value::Boolean(truth), _) if ty == BOOL => String::from(if *truth { "t" } else { "f" }),
        (Value::Text(list), Some(element)) => {
            let mut items = Vec::new();
            for item in elements(list, element) {
                items.push(match item {
                    Value::Text(item) => quoted_element(item),
                    other => text(&other, element),
                });
            }
            if ty.is_vector() { items.join(" ") } else { format!("{{{}}}", items.join(",")) }
        }
        _ => value.to_string(),
    }
}

fn quoted_element(item: String) -> String {
    let is_special = |c: char| c.is_whitespace() || "{},\"\\".contains(c);
    let needs_quotes = item.is_empty() || item.eq_ignore_ascii_case("null") || item.contains(is_special);
    if needs_quotes { format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\"")) } else { item }
}

fn elements(list: &str, ty: Type) -> Vec<Value> {
    let value = |item: Json| match item {
        Json::Null => Value::Null,
        Json::String(text) => Value::Text(text),
        other if ty == BOOL => Value::Boolean(other != 0),
        other => other.to_string().parse().map_or_else(|_| Value::Text(other.to_string()), Value::Number),
    };
    serde_json::from_str::<Vec<Json>>(list).unwrap_or_default().into_iter().map(value).collect()
}

fn binary(value: &Value, ty: Type) -> Result<Vec<u8>> {
    try_binary(value, ty).ok_or_else(|| {
        let message = format!("a value of the result does not fit {}", ty.spelled(NO_MODIFIER));
        PgError::new(sqlstate::NUMERIC_VALUE_OUT_OF_RANGE, message)
    })
}

/// Returns `None` if the value does not fit the type.
fn try_binary(value: &Value, ty: Type) -> Option<Vec<u8>> {
    let whole = |number: &Decimal| i64::try_from(number.rescale(0)?.units).ok();
    Some(match (value, ty) {
        (Value::Boolean(truth), BOOL) => vec![u8::from(*truth)],
        (Value::Number(number), INT2) => i16::try_from(whole(number)?).ok()?.to_be_bytes().into(),
        (Value::Number(number), INT4) => i32::try_from(whole(number)?).ok()?.to_be_bytes().into(),
        (Value::Number(number), INT8) => whole(number)?.to_be_bytes().into(),
        (Value::Number(number), _) if ty.is_integer() => u32::try_from(whole(number)?).ok()?.to_be_bytes().into(),
        (Value::Number(number), FLOAT4) => number.to_string().parse::<f32>().ok()?.to_be_bytes().into(),
        (Value::Number(number), FLOAT8) => number.to_string().parse::<f64>().ok()?.to_be_bytes().into(),
        (Value::Number(number), NUMERIC) => numeric(number),
        (Value::Date(days), DATE) => (days - EPOCH_DAYS).to_be_bytes().into(),
        (Value::Timestamp(micros), TIMESTAMP) => (micros - i64::from(EPOCH_DAYS) * MICROS_PER_DAY).to_be_bytes().into(),
        _ if ty.is_text() || ty == JSON => value.to_string().into_bytes(),
        (Value::Text(list), _) => array(list, ty)?,
        _ => return None,
    })
}

/// Encodes a `numeric` as digits to the base 10,000, with the point between two of them. They follow a header of their
/// count, the weight of the first, the sign and the scale.
fn numeric(number: &Decimal) -> Vec<u8> {
    let written = number.to_string();
    let unsigned = written.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let before = whole.len().next_multiple_of(4);
    let after = fraction.len().next_multiple_of(4);
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| four.iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'));
    let digits = Vec::from_iter(padded.as_bytes().chunks(4).map(digit));
    let first = digits.iter().position(|digit| *digit != 0);
    let last = digits.iter().rposition(|digit| *digit != 0);
    let (significant, weight) = match first.zip(last) {
        Some((first, last)) => (&digits[first..=last], (before / 4) as i16 - 1 - first as i16),
        None => (&[][..], 0),
    };
    let sign = if written.starts_with('-') { NUMERIC_NEGATIVE } else { 0 };
    let header = [significant.len() as i16, weight, sign, number.scale as i16];
    header.iter().chain(significant).flat_map(|word| word.to_be_bytes()).collect()
}

fn array(list: &str, ty: Type) -> Option<Vec<u8>> {
    let element = ty.element()?;
    let items = elements(list, element);
    let dimensions = i32::from(!items.is_empty());
    let has_nulls = i32::from(items.iter().any(Value::is_null));
    let mut header = vec![dimensions, has_nulls, element.0 as i32];
    if !items.is_empty() {
        header.extend([items.len() as i32, ty.first_index()]);
    }
    let mut out = Vec::from_iter(header.into_iter().flat_map(i32::to_be_bytes));
    for item in &items {
        put(&mut out, item, element, true).ok()?;
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::decode::{flattened, parameter};

    #[test]
    fn a_numeric_has_the_words_that_postgresql_sends() {
        let words = |text: &str| {
            let bytes = numeric(&text.parse().unwrap());
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(i16::from_be_bytes))
        };
        assert_eq!(words("0.00"), [0, 0, 0, 2]);
        assert_eq!(words("-12345.678"), [3, 1, 0x4000, 3, 1, 2345, 6780]);
        assert_eq!(words("0.00000050"), [1, -2, 0, 8, 50]);
        assert_eq!(words("100000000"), [1, 2, 0, 0, 1]);
    }

    #[test]
    fn what_is_encoded_decodes_to_itself() {
        let number = |text: &str| Value::Number(text.parse().unwrap());
        let cases = [
            (BOOL, Value::Boolean(true)),
            (INT2, number("-32768")),
            (INT8, number("9223372036854775807")),
            (OID, number("4294967295")),
            (NUMERIC, number("-99999999999999999999999999999999999999999.000100")),
            (NUMERIC, number("0.000")),
            (FLOAT8, number("0.1")),
            (DATE, Value::Date(-719_162)),
            (TIMESTAMP, Value::Timestamp(-1)),
            (VARCHAR, "größe".into()),
            (TEXT.array(), r#"["a b","","null","\"\\,",null]"#.into()),
            (INT4.array(), "[]".into()),
            (INT2_VECTOR, "[3,1]".into()),
        ];
        for (ty, value) in cases {
            assert_eq!(flattened(&parameter(text(&value, ty).as_bytes(), ty, false).unwrap()), value);
            assert_eq!(flattened(&parameter(&binary(&value, ty).unwrap(), ty, true).unwrap()), value);
        }
    }

    #[test]
    fn a_number_that_does_not_fit_is_an_error() {
        assert_eq!(binary(&40_000.into(), INT2).unwrap_err().code, "22003");
    }
}
