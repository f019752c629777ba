//! A column's public domain, and the check that a value lies in it.

use orq_error::excerpt;
use serde::{Deserialize, Serialize};

use crate::types::SqlType;
use crate::value::Value;
use crate::widening::WrittenColumn;

/// How values become bits. Codes keep the order of the values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// The code is `units - low` (frame-of-reference encoding).
    Range { low: i128, high: i128 },
    /// The code is an index into a dictionary of units, which are sorted and distinct.
    Numbers(Vec<i128>),
    /// The code is an index into a dictionary of texts, which are sorted bytewise and distinct.
    Texts(Vec<String>),
    /// The code is the text in UTF-8, padded with zeros.
    Text { max_bytes: u32 },
}

impl Encoding {
    /// Returns the encoding of a type with no `CHECK`.
    pub fn of_type(ty: SqlType) -> Self {
        if let SqlType::Text { max_bytes } = ty {
            return Self::Text { max_bytes };
        }
        let (low, high) = ty.unit_range().unwrap_or_default();
        Self::Range { low, high }
    }

    /// Returns the bits in a code, which are 0 if there is only one value.
    pub fn width(&self) -> usize {
        let greatest_code = match self {
            Self::Range { low, high } => high.abs_diff(*low),
            Self::Numbers(list) => list.len().saturating_sub(1) as u128,
            Self::Texts(list) => list.len().saturating_sub(1) as u128,
            Self::Text { max_bytes } => return *max_bytes as usize * 8,
        };
        (u128::BITS - greatest_code.leading_zeros()) as usize
    }
}

/// A column of the public schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "WrittenColumn", try_from = "WrittenColumn")]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub encoding: Encoding,
}

/// Why a value does not fit its column.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the value is missing, but the column is NOT NULL")]
    Null,
    #[error("{value} is outside the range of {ty}, {bounds}")]
    OutsideType { value: String, ty: SqlType, bounds: String },
    #[error("{value} fails the column's CHECK, which allows {allowed}")]
    OutsideCheck { value: String, allowed: String },
    #[error("{value} has more fractional digits than the {} that {ty} keeps, and is not rounded", ty.scale())]
    TooPrecise { value: String, ty: SqlType },
    #[error("{value} is {bytes} bytes long in UTF-8, but the column holds at most {max_bytes}")]
    TooLong { value: String, bytes: usize, max_bytes: u32 },
    #[error("the text holds a NUL character")]
    Nul,
    #[error("{value} is not a value of type {ty}")]
    WrongType { value: String, ty: SqlType },
}

impl Column {
    /// Returns whether owners also share this column in arithmetic shares, which can be added up.
    pub fn has_arithmetic_form(&self) -> bool {
        self.ty.is_numeric() && matches!(self.encoding, Encoding::Range { .. })
    }

    #[inline]
    pub fn check_null(&self) -> Result<(), Misfit> {
        if self.nullable { Ok(()) } else { Err(Misfit::Null) }
    }

    /// Returns the code of a count of units.
    #[inline]
    pub fn encode_units(&self, units: i128) -> Result<u128, Misfit> {
        let code = match &self.encoding {
            Encoding::Range { low, high } => (*low..=*high).contains(&units).then(|| units.abs_diff(*low)),
            Encoding::Numbers(list) => list.binary_search(&units).ok().map(|index| index as u128),
            Encoding::Texts(_) | Encoding::Text { .. } => None,
        };
        code.ok_or_else(|| self.units_misfit(units))
    }

    /// Returns the text's index in the dictionary, or `None` for text that is stored as it is.
    #[inline]
    pub fn encode_text(&self, text: &str) -> Result<Option<usize>, Misfit> {
        match &self.encoding {
            Encoding::Text { max_bytes } if text.len() <= *max_bytes as usize && !text.as_bytes().contains(&0) => {
                Ok(None)
            }
            Encoding::Texts(list) => match list.binary_search_by(|listed| listed.as_str().cmp(text)) {
                Ok(index) => Ok(Some(index)),
                Err(_) => Err(self.text_misfit(text)),
            },
            _ => Err(self.text_misfit(text)),
        }
    }

    /// Returns the error for a value, given as written, that the column's type cannot hold.
    #[cold]
    pub fn outside_type(&self, value: &str) -> Misfit {
        let (low, high) = self.ty.unit_range().unwrap_or_default();
        let bounds = format!("{} to {}", self.show(low), self.show(high));
        Misfit::OutsideType { value: excerpt(value), ty: self.ty, bounds }
    }

    #[cold]
    fn units_misfit(&self, units: i128) -> Misfit {
        let value = self.show(units);
        match self.ty.unit_range() {
            None => Misfit::WrongType { value, ty: self.ty },
            Some((low, high)) if !(low..=high).contains(&units) => self.outside_type(&value),
            Some(_) => Misfit::OutsideCheck { value, allowed: self.allowed() },
        }
    }

    #[cold]
    fn text_misfit(&self, text: &str) -> Misfit {
        let value = format!("'{}'", excerpt(text));
        match self.encoding {
            Encoding::Text { .. } if text.contains('\0') => Misfit::Nul,
            Encoding::Text { max_bytes } => Misfit::TooLong { value, bytes: text.len(), max_bytes },
            Encoding::Texts(_) => Misfit::OutsideCheck { value, allowed: self.allowed() },
            _ => Misfit::WrongType { value, ty: self.ty },
        }
    }

    fn show(&self, units: i128) -> String {
        match Value::from_units(self.ty, units.into()) {
            Value::Null if !self.ty.is_text() => "the value".into(),
            Value::Null => units.to_string(),
            value => value.to_string(),
        }
    }

    /// Describes the values that the encoding holds.
    fn allowed(&self) -> String {
        match &self.encoding {
            Encoding::Range { low, high } => format!("{} to {}", self.show(*low), self.show(*high)),
            Encoding::Text { max_bytes } => format!("{max_bytes} bytes"),
            Encoding::Numbers(list) => abridged(list, |units| self.show(*units)),
            Encoding::Texts(list) => abridged(list, |text| format!("'{}'", excerpt(text))),
        }
    }
}

/// Lists the first few items, and counts the others.
fn abridged<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> = items.iter().take(SHOWN).map(show).collect();
    let rest = if items.len() > SHOWN { format!(" and {} more", items.len() - SHOWN) } else { String::new() };
    shown.join(", ") + &rest
}
