//! Narrows a column's encoding to what its `CHECK`s allow.

use std::collections::BTreeSet;

use super::definition::Check;
use super::intervals::IntervalSet;
use super::predicate::{self, without_null_case};
use crate::column::{Column, Encoding};
use crate::error::SqlError;

/// An encoding, and the conjuncts that it does not enforce.
struct Narrowed<'a> {
    encoding: Encoding,
    residual: Vec<&'a Check>,
}

/// Takes the conjuncts that name only this column, and returns those that its new encoding does not enforce.
pub(super) fn narrow<'a>(column: &mut Column, conjuncts: &[&'a Check]) -> Result<Vec<&'a Check>, SqlError> {
    let mut others = Vec::new();
    for &check in conjuncts {
        if predicate::is_not_null(&check.expr) {
            column.nullable = false;
        } else {
            others.push(check);
        }
    }
    let narrowed = match column.encoding {
        Encoding::Range { low, high } => narrow_units(column, IntervalSet::range(low, high), others),
        Encoding::Text { max_bytes } => narrow_text(column, max_bytes, others),
        Encoding::Numbers(_) | Encoding::Texts(_) => return Ok(others),
    };
    let Some(Narrowed { encoding, residual }) = narrowed else {
        let message = format!("no value of type {} passes the CHECKs on column \"{}\"", column.ty, column.name);
        return Err(SqlError::new(message));
    };
    column.encoding = encoding;
    Ok(residual)
}

/// Returns `None` if no value is left.
fn narrow_units<'a>(column: &Column, mut domain: IntervalSet, conjuncts: Vec<&'a Check>) -> Option<Narrowed<'a>> {
    let mut allowed_by_each = Vec::new();
    let mut is_listed = false;
    for check in &conjuncts {
        let expr = without_null_case(&check.expr);
        let allowed = predicate::allowed_units(expr, column.ty);
        if let Some(allowed) = &allowed {
            domain = domain.intersection(allowed);
            is_listed |= predicate::in_list(expr).is_some();
        }
        allowed_by_each.push(allowed);
    }
    let intervals = domain.intervals();
    let low = intervals.first()?.low;
    let high = intervals.last()?.high;
    // A list without gaps is a range, which is as narrow and can be added up.
    let (encoding, encodable) = if is_listed && intervals.len() > 1 {
        let dictionary = intervals.iter().flat_map(|interval| interval.low..=interval.high).collect();
        (Encoding::Numbers(dictionary), domain)
    } else {
        (Encoding::Range { low, high }, IntervalSet::range(low, high))
    };
    let mut residual = Vec::new();
    for (check, allowed) in conjuncts.into_iter().zip(allowed_by_each) {
        let is_enforced = allowed.is_some_and(|allowed| allowed.intersection(&encodable) == encodable);
        if !is_enforced {
            residual.push(check);
        }
    }
    Some(Narrowed { encoding, residual })
}

/// Returns `None` if no value is left.
fn narrow_text<'a>(column: &Column, mut max_bytes: u32, conjuncts: Vec<&'a Check>) -> Option<Narrowed<'a>> {
    let mut listed: Option<BTreeSet<String>> = None;
    let mut residual = Vec::new();
    for check in conjuncts {
        let expr = without_null_case(&check.expr);
        if let Some(texts) = predicate::allowed_texts(expr, column.ty) {
            listed = match listed {
                Some(earlier) => Some(&earlier & &texts),
                None => Some(texts),
            };
        } else if let Some(bound) = predicate::max_bytes(expr) {
            max_bytes = u32::try_from(bound.min(max_bytes.into())).ok()?;
        } else {
            residual.push(check);
        }
    }
    let encoding = match listed {
        Some(mut texts) => {
            texts.retain(|text| text.len() <= max_bytes as usize && !text.contains('\0'));
            if texts.is_empty() {
                return None;
            }
            Encoding::Texts(texts.into_iter().collect())
        }
        // Only the empty string is left, and text of no bytes would be a special case everywhere.
        None if max_bytes == 0 => Encoding::Texts(vec![String::new()]),
        None => Encoding::Text { max_bytes },
    };
    Some(Narrowed { encoding, residual })
}
