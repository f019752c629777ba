//! The statistics of a column: its NULLs, its sum, and its least and greatest values.

use orq_catalog::{Column, Value};

/// What was read of one column. It is for its owner's eyes alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnSummary {
    pub name: String,
    pub nulls: usize,
    /// The least value is NULL if the column has no value, and so is the greatest.
    pub least: Value,
    pub greatest: Value,
}

pub(crate) struct ColumnStats {
    pub nulls: usize,
    /// The units in the current row. They are 0 for a text, and `None` for a NULL or a fault.
    pub last: Option<i128>,
    /// The sum of the units in the current file.
    pub sum: i128,
    least: i128,
    greatest: i128,
    /// The least and the greatest text.
    texts: Option<[String; 2]>,
    /// The sort keys of those two texts, which spare most comparisons of whole texts.
    keys: [u64; 2],
}

impl Default for ColumnStats {
    fn default() -> Self {
        Self { nulls: 0, last: None, sum: 0, least: i128::MAX, greatest: i128::MIN, texts: None, keys: [u64::MAX, 0] }
    }
}

impl ColumnStats {
    #[inline]
    pub fn add_units(&mut self, units: i128) {
        self.last = Some(units);
        self.sum = self.sum.wrapping_add(units);
    }

    #[inline]
    pub fn bound_units(&mut self, units: i128) {
        if units < self.least {
            self.least = units;
        }
        if units > self.greatest {
            self.greatest = units;
        }
    }

    #[inline]
    pub fn bound_text(&mut self, text: &str) {
        let key = sort_key(text);
        let [low, high] = self.keys;
        let is_inside = if text.len() < 8 { low <= key && key <= high } else { low < key && key < high };
        if !is_inside {
            self.widen(text);
        }
    }

    fn widen(&mut self, text: &str) {
        let [least, greatest] = self.texts.get_or_insert_with(|| [text.to_owned(), text.to_owned()]);
        if text < least.as_str() {
            text.clone_into(least);
        } else if text > greatest.as_str() {
            text.clone_into(greatest);
        }
        self.keys = [sort_key(least), sort_key(greatest)];
    }

    pub fn summary(&self, column: &Column) -> ColumnSummary {
        let [least, greatest] = match self.texts.clone() {
            Some(texts) => texts.map(Value::Text),
            None if self.least > self.greatest => [Value::Null, Value::Null],
            None => [self.least, self.greatest].map(|units| Value::from_units(column.ty, units.into())),
        };
        ColumnSummary { name: column.name.clone(), nulls: self.nulls, least, greatest }
    }
}

/// Returns the first eight bytes as a number that keeps their order. Text has no NUL, so the key determines a shorter
/// text completely.
#[inline]
fn sort_key(text: &str) -> u64 {
    match text.as_bytes().first_chunk() {
        Some(start) => u64::from_be_bytes(*start),
        None => text.bytes().rev().fold(0, |key, byte| key >> 8 | u64::from(byte) << 56),
    }
}
