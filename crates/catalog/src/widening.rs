//! Whether a column holds all that an earlier one did, and how an earlier column is written down.

use serde::{Deserialize, Serialize};

use crate::calendar::MICROS_PER_DAY;
use crate::column::{Column, Encoding};
use crate::limits::{MAX_PRECISION, MAX_TEXT_BYTES};
use crate::types::SqlType;

impl Column {
    /// Whether every value of the earlier column is one of this column's. NULL is not considered.
    pub fn holds_values_of(&self, earlier: &Column) -> bool {
        let holds_units = |units: i128| {
            let scaled = self.units_for_unit_of(earlier).and_then(|factor| units.checked_mul(factor));
            scaled.is_some_and(|units| self.encode_units(units).is_ok())
        };
        match (&earlier.encoding, &self.encoding) {
            (Encoding::Text { max_bytes: before }, Encoding::Text { max_bytes: now }) => before <= now,
            (Encoding::Text { .. }, _) => false,
            (Encoding::Texts(list), _) => list.iter().all(|text| self.encode_text(text).is_ok()),
            (Encoding::Numbers(list), _) => list.iter().copied().all(holds_units),
            (Encoding::Range { low, high }, Encoding::Range { .. }) => holds_units(*low) && holds_units(*high),
            // This stops at the first value that a list lacks.
            (Encoding::Range { low, high }, _) => (*low..=*high).all(holds_units),
        }
    }

    /// Counts this column's units in one of the earlier column's, if they measure the same and the count is whole.
    pub fn units_for_unit_of(&self, earlier: &Column) -> Option<i128> {
        match (earlier.ty, self.ty) {
            (SqlType::Date, SqlType::Timestamp) => Some(MICROS_PER_DAY.into()),
            (before, now) if before.is_numeric() && now.is_numeric() => {
                10i128.checked_pow(now.scale().checked_sub(before.scale())?)
            }
            (before, now) => (before == now).then_some(1),
        }
    }

    /// Whether a code means the same in both.
    pub fn has_codes_of(&self, other: &Column) -> bool {
        self.encoding == other.encoding && (self.ty.is_text() || self.units_for_unit_of(other) == Some(1))
    }
}

/// Units are written as text, since they pass what JSON's readers take for a number.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenColumn {
    name: String,
    #[serde(rename = "type")]
    ty: SqlType,
    nullable: bool,
    encoding: String,
    parameters: Vec<String>,
}

impl Encoding {
    /// Returns its kind and its parameters. Stores hold these and their hashes, so their form must not change.
    pub fn describe(&self) -> (&'static str, Vec<String>) {
        match self {
            Encoding::Range { low, high } => ("range", vec![low.to_string(), high.to_string()]),
            Encoding::Numbers(values) => ("numbers", values.iter().map(i128::to_string).collect()),
            Encoding::Texts(texts) => ("texts", texts.clone()),
            Encoding::Text { max_bytes } => ("text", vec![max_bytes.to_string()]),
        }
    }

    /// Returns `None` unless a schema could give a column of this type such an encoding.
    fn from_description(ty: SqlType, kind: &str, parameters: Vec<String>) -> Option<Encoding> {
        if parameters.is_empty() || ty.scale() > MAX_PRECISION {
            return None;
        }
        let Some((least, greatest)) = ty.unit_range() else {
            return match (kind, &parameters[..]) {
                ("texts", _) => parameters.is_sorted_by(|a, b| a < b).then_some(Encoding::Texts(parameters)),
                ("text", [bytes]) => {
                    let max_bytes = bytes.parse().ok().filter(|bytes| (1..=MAX_TEXT_BYTES).contains(bytes))?;
                    Some(Encoding::Text { max_bytes })
                }
                _ => None,
            };
        };
        let parse = |text: &String| text.parse().ok().filter(|units| (least..=greatest).contains(units));
        let units: Vec<i128> = parameters.iter().map(parse).collect::<Option<_>>()?;
        match (kind, &units[..]) {
            ("range", &[low, high]) if low <= high => Some(Encoding::Range { low, high }),
            ("numbers", _) if units.is_sorted_by(|a, b| a < b) => Some(Encoding::Numbers(units)),
            _ => None,
        }
    }
}

impl From<Column> for WrittenColumn {
    fn from(column: Column) -> WrittenColumn {
        let (kind, parameters) = column.encoding.describe();
        WrittenColumn { name: column.name, ty: column.ty, nullable: column.nullable, encoding: kind.into(), parameters }
    }
}

impl TryFrom<WrittenColumn> for Column {
    type Error = &'static str;

    fn try_from(written: WrittenColumn) -> Result<Column, &'static str> {
        let WrittenColumn { name, ty, nullable, encoding, parameters } = written;
        let encoding = Encoding::from_description(ty, &encoding, parameters).ok_or("no column has this encoding")?;
        Ok(Column { name, ty, nullable, encoding })
    }
}
