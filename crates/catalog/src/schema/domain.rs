//! Narrows a column's encoding to what its `CHECK`s allow.

use std::collections::BTreeSet;

use super::Check;
use super::allowed::{self, Intervals, without_null_case};
use crate::column::{Column, Encoding};
use crate::error::SqlError;

/// Takes the conjuncts that name only this column, and returns those that its new encoding does not enforce.
pub(super) fn narrow<'a>(column: &mut Column, conjuncts: &[&'a Check]) -> Result<Vec<&'a Check>, SqlError> {
    let (not_null, others): (Vec<&Check>, _) = conjuncts.iter().partition(|check| allowed::is_not_null(&check.expr));
    column.nullable &= not_null.is_empty();
    let narrowed = match column.encoding {
        Encoding::Range { low, high } => narrow_units(column, Intervals::new([(low, high)]), others),
        Encoding::Text { max_bytes } => narrow_text(column, max_bytes, others),
        Encoding::Numbers(_) | Encoding::Texts(_) => Some((column.encoding.clone(), others)),
    };
    let (encoding, left) = narrowed.ok_or_else(|| {
        SqlError::new(format!("no value of type {} passes the CHECKs on column \"{}\"", column.ty, column.name))
    })?;
    column.encoding = encoding;
    Ok(left)
}

fn narrow_units<'a>(
    column: &Column,
    mut domain: Intervals,
    conjuncts: Vec<&'a Check>,
) -> Option<(Encoding, Vec<&'a Check>)> {
    let mut sets = Vec::new();
    let mut is_listed = false;
    for check in &conjuncts {
        let expr = without_null_case(&check.expr);
        let set = allowed::units(expr, column.ty);
        if let Some(set) = &set {
            domain = domain.intersection(set);
            is_listed |= allowed::listed(expr).is_some();
        }
        sets.push(set);
    }
    let low = domain.0.first()?.0;
    let high = domain.0.last()?.1;
    // A list without gaps is a range, which is as narrow and can be added up.
    let (encoding, encoded) = if is_listed && domain.0.len() > 1 {
        (Encoding::Numbers(domain.0.iter().flat_map(|(low, high)| *low..=*high).collect()), domain)
    } else {
        (Encoding::Range { low, high }, Intervals::new([(low, high)]))
    };
    let enforced = |set: &Option<Intervals>| set.as_ref().is_some_and(|set| set.intersection(&encoded) == encoded);
    Some((
        encoding,
        conjuncts.into_iter().zip(&sets).filter(|(_, set)| !enforced(set)).map(|(check, _)| check).collect(),
    ))
}

fn narrow_text<'a>(
    column: &Column,
    mut max_bytes: u32,
    conjuncts: Vec<&'a Check>,
) -> Option<(Encoding, Vec<&'a Check>)> {
    let mut listed: Option<BTreeSet<String>> = None;
    let mut left = Vec::new();
    for check in conjuncts {
        let expr = without_null_case(&check.expr);
        if let Some(texts) = allowed::texts(expr, column.ty) {
            listed = Some(listed.map_or_else(|| texts.clone(), |earlier| &earlier & &texts));
        } else if let Some(bound) = allowed::max_bytes(expr) {
            max_bytes = u32::try_from(bound.min(max_bytes.into())).ok()?;
        } else {
            left.push(check);
        }
    }
    let fits = |text: &String| text.len() <= max_bytes as usize && !text.contains('\0');
    match listed.map(|texts| texts.into_iter().filter(fits).collect::<Vec<_>>()) {
        Some(texts) if texts.is_empty() => None,
        Some(texts) => Some((Encoding::Texts(texts), left)),
        // Only the empty string is left, and text of no bytes would be a special case everywhere.
        None if max_bytes == 0 => Some((Encoding::Texts(vec![String::new()]), left)),
        None => Some((Encoding::Text { max_bytes }, left)),
    }
}
