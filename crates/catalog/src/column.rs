//! A column's public domain, and the check that a value lies in it.

use crate::types::SqlType;
use orq_error::excerpt;

use crate::value::Value;

/// How values become bits. Codes keep the order of the values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// The code is `units - low`.
    Range { low: i128, high: i128 },
    /// Sorted and distinct units; the code is the index.
    Numbers(Vec<i128>),
    /// Sorted bytewise and distinct; the code is the index.
    Texts(Vec<String>),
    /// UTF-8, padded with zeros.
    Text { max_bytes: u32 },
}

impl Encoding {
    /// The encoding of a type with no `CHECK`.
    pub fn of_type(ty: SqlType) -> Self {
        match (ty, ty.unit_range().unwrap_or_default()) {
            (SqlType::Text { max_bytes }, _) => Self::Text { max_bytes },
            (_, (low, high)) => Self::Range { low, high },
        }
    }

    /// Bits in a code: 0 if there is only one value.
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

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// Whether owners also share this column as a number that can be added up.
    pub fn has_arithmetic_form(&self) -> bool {
        self.ty.is_numeric() && matches!(self.encoding, Encoding::Range { .. })
    }

    #[inline]
    pub fn check_null(&self) -> Result<(), Misfit> {
        if self.nullable { Ok(()) } else { Err(Misfit::Null) }
    }

    /// The code of a count of units.
    #[inline]
    pub fn encode_units(&self, units: i128) -> Result<u128, Misfit> {
        let code = match &self.encoding {
            Encoding::Range { low, high } => (*low..=*high).contains(&units).then(|| units.abs_diff(*low)),
            Encoding::Numbers(list) => list.binary_search(&units).ok().map(|index| index as u128),
            Encoding::Texts(_) | Encoding::Text { .. } => None,
        };
        code.ok_or_else(|| self.units_misfit(units))
    }

    /// The index of a listed text, or `None` for text that is stored as it is.
    #[inline]
    pub fn encode_text(&self, text: &str) -> Result<Option<usize>, Misfit> {
        let code = match &self.encoding {
            Encoding::Text { max_bytes } => {
                (text.len() <= *max_bytes as usize && !text.as_bytes().contains(&0)).then_some(None)
            }
            Encoding::Texts(list) => list.binary_search_by(|listed| listed.as_str().cmp(text)).ok().map(Some),
            Encoding::Range { .. } | Encoding::Numbers(_) => None,
        };
        code.ok_or_else(|| self.text_misfit(text))
    }

    /// The misfit of a value, given as written, that the column's type cannot hold.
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

    fn allowed(&self) -> String {
        const SHOWN: usize = 8;
        let (shown, total): (Vec<String>, _) = match &self.encoding {
            Encoding::Range { low, high } => return format!("{} to {}", self.show(*low), self.show(*high)),
            Encoding::Text { max_bytes } => return format!("{max_bytes} bytes"),
            Encoding::Numbers(list) => (list.iter().take(SHOWN).map(|units| self.show(*units)).collect(), list.len()),
            Encoding::Texts(list) => {
                (list.iter().take(SHOWN).map(|text| format!("'{}'", excerpt(text))).collect(), list.len())
            }
        };
        let rest = if total > SHOWN { format!(" and {} more", total - SHOWN) } else { String::new() };
        shown.join(", ") + &rest
    }
}
