//! One owner's column, held in its encoding.

use std::cmp::Ordering;
use std::fmt;

use orq_error::excerpt;

use crate::calendar::{MICROS_PER_DAY, parse_date, parse_timestamp};
use crate::column::{Column, Encoding, Misfit};
use crate::decimal::Decimal;
use crate::types::SqlType;
use crate::value::Value;

/// A column's plaintext values as codes of [`bytes_per_row`](Self::bytes_per_row) bytes each. A push that fails changes
/// nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct ColumnData {
    column: Column,
    bytes_per_row: usize,
    codes: Vec<u8>,
    nulls: Vec<bool>,
}

impl ColumnData {
    pub fn new(column: &Column) -> Self {
        let bytes_per_row = column.encoding.width().div_ceil(8);
        Self { column: column.clone(), bytes_per_row, codes: Vec::new(), nulls: Vec::new() }
    }

    /// Takes back what [`codes`](Self::codes) and [`nulls`](Self::nulls) gave for some rows of the same column.
    pub fn of_codes(column: &Column, codes: Vec<u8>, nulls: Vec<bool>) -> Self {
        Self { codes, nulls, ..Self::new(column) }
    }

    pub fn push_null(&mut self) -> Result<(), Misfit> {
        self.column.check_null()?;
        self.push_padded(&[], true);
        Ok(())
    }

    #[inline]
    pub fn push_units(&mut self, units: i128) -> Result<(), Misfit> {
        let code = self.column.encode_units(units)?;
        self.push_code(code);
        Ok(())
    }

    #[inline]
    pub fn push_text(&mut self, text: &str) -> Result<(), Misfit> {
        match self.column.encode_text(text)? {
            Some(index) => self.push_code(index as u128),
            None => self.push_padded(text.as_bytes(), false),
        }
        Ok(())
    }

    /// Converts only what loses nothing, such as 2.0 to an integer or ISO text to a date. A double alone is rounded.
    pub fn push_value(&mut self, value: &Value) -> Result<(), Misfit> {
        let ty = self.column.ty;
        let units = match (value, ty) {
            (Value::Null, _) => return self.push_null(),
            (Value::Text(text), SqlType::Text { .. }) => return self.push_text(text),
            (Value::Number(number), _) if ty.is_numeric() => return self.push_number(number),
            (Value::Boolean(truth), SqlType::Boolean) => Some(i128::from(*truth)),
            (Value::Date(days), SqlType::Date) => Some(i128::from(*days)),
            (Value::Date(days), SqlType::Timestamp) => Some(i128::from(*days) * i128::from(MICROS_PER_DAY)),
            (Value::Timestamp(micros), SqlType::Timestamp) => Some(i128::from(*micros)),
            (Value::Timestamp(micros), SqlType::Date) if micros % MICROS_PER_DAY == 0 => {
                Some(i128::from(micros / MICROS_PER_DAY))
            }
            (Value::Text(text), SqlType::Date) => parse_date(text).map(i128::from),
            (Value::Text(text), SqlType::Timestamp) => parse_timestamp(text).map(i128::from),
            _ => None,
        };
        let units = units.ok_or_else(|| Misfit::WrongType { value: excerpt(&value.to_string()), ty })?;
        self.push_units(units)
    }

    fn push_number(&mut self, number: &Decimal) -> Result<(), Misfit> {
        let ty = self.column.ty;
        let scaled = if ty == SqlType::Double { Some(number.round(ty.scale())) } else { number.rescale(ty.scale()) };
        let scaled = scaled.ok_or_else(|| Misfit::TooPrecise { value: excerpt(&number.to_string()), ty })?;
        let units = scaled.to_units().ok_or_else(|| self.column.outside_type(&number.to_string()))?;
        self.push_units(units)
    }

    #[inline]
    fn push_code(&mut self, code: u128) {
        // A copy of fixed size and a cut cost less than a copy of variable size.
        let end = self.codes.len() + self.bytes_per_row;
        self.codes.extend_from_slice(&code.to_le_bytes());
        self.codes.truncate(end);
        self.nulls.push(false);
    }

    fn push_padded(&mut self, bytes: &[u8], null: bool) {
        let end = self.codes.len() + self.bytes_per_row;
        self.codes.extend_from_slice(bytes);
        self.codes.resize(end, 0);
        self.nulls.push(null);
    }

    /// Appends other rows of the same column.
    pub fn append(&mut self, other: &ColumnData) {
        self.codes.extend_from_slice(&other.codes);
        self.nulls.extend_from_slice(&other.nulls);
    }

    /// Copies these rows.
    pub(crate) fn picked(&self, rows: &[usize]) -> ColumnData {
        let mut picked = Self::new(&self.column);
        for &row in rows {
            picked.push_padded(self.code_bytes(row), self.nulls[row]);
        }
        picked
    }

    /// Appends dummies up to `rows` rows. Their codes are zero, and they are not NULL.
    pub fn pad(&mut self, rows: usize) {
        self.nulls.resize(rows.max(self.rows()), false);
        self.codes.resize(self.nulls.len() * self.bytes_per_row, 0);
    }

    /// Moves all rows out.
    pub fn take(&mut self) -> ColumnData {
        std::mem::replace(self, Self::new(&self.column))
    }

    /// Drops the rows past the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.codes.truncate(self.nulls.len() * self.bytes_per_row);
    }

    pub fn column(&self) -> &Column {
        &self.column
    }

    pub fn rows(&self) -> usize {
        self.nulls.len()
    }

    pub fn bytes_per_row(&self) -> usize {
        self.bytes_per_row
    }

    /// Returns each row's little-endian code, or its text's bytes, one after another. Those of a NULL are zero.
    pub fn codes(&self) -> &[u8] {
        &self.codes
    }

    /// Returns one flag for each row, in a `NOT NULL` column too.
    pub fn nulls(&self) -> &[bool] {
        &self.nulls
    }

    /// Returns the row's part of [`codes`](Self::codes).
    #[inline]
    pub fn code_bytes(&self, row: usize) -> &[u8] {
        &self.codes[row * self.bytes_per_row..][..self.bytes_per_row]
    }

    #[inline]
    pub(crate) fn code(&self, row: usize) -> u128 {
        self.code_bytes(row).iter().rev().fold(0, |code, byte| code << 8 | u128::from(*byte))
    }

    /// Returns the row's count of units, which is 0 for a NULL and for text.
    #[inline]
    pub fn units(&self, row: usize) -> i128 {
        match &self.column.encoding {
            _ if self.nulls[row] => 0,
            Encoding::Range { low, .. } => low.wrapping_add_unsigned(self.code(row)),
            Encoding::Numbers(list) => list[self.code(row) as usize],
            Encoding::Texts(_) | Encoding::Text { .. } => 0,
        }
    }

    pub fn value(&self, row: usize) -> Value {
        match &self.column.encoding {
            _ if self.nulls[row] => Value::Null,
            Encoding::Texts(list) => Value::Text(list[self.code(row) as usize].clone()),
            Encoding::Text { .. } => String::from_utf8_lossy(self.code_bytes(row)).trim_end_matches('\0').into(),
            _ => Value::from_units(self.column.ty, self.units(row).into()),
        }
    }

    /// Orders two rows by value; NULLs tie with the least value.
    #[inline]
    pub(crate) fn compare(&self, left: usize, right: usize) -> Ordering {
        let left = self.code_bytes(left);
        let right = self.code_bytes(right);
        match self.column.encoding {
            Encoding::Text { .. } => left.cmp(right),
            _ => left.iter().rev().cmp(right.iter().rev()),
        }
    }
}

/// An owner's values stay out of logs.
impl fmt::Debug for ColumnData {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ColumnData").field("name", &self.column.name).field("rows", &self.rows()).finish()
    }
}
