//! Counts a column's distinct values in bounded memory, to suggest the constraints that would save the most.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use orq_catalog::SqlType;

use crate::literals::is_null;
use crate::recipe::Recipe;

/// All columns together keep at most so many hashes, which take under 64 MB.
const MAX_HASHES: usize = 1 << 21;
/// More values than this are too many to list in a schema.
const MAX_LISTED: usize = 64;
/// Fewer values than this say too little about other data.
const MIN_VALUES: usize = 100;
/// A list seems complete if its values each occur this often on average.
const MIN_REPEATS: usize = 10;

/// How much one column's values differ.
pub(super) struct Variety {
    /// These are the hashes of the distinct values, until they are too many to tell anything.
    seen: Option<HashSet<u64>>,
    max_hashes: usize,
    hasher: RandomState,
    values: usize,
    has_missing: bool,
    /// This is the last value while all are whole numbers that rise. Those differ however many they are.
    last_rising: Option<i64>,
}

impl Variety {
    /// Starts the count for one of so many columns.
    pub fn among(columns: usize) -> Variety {
        Variety {
            seen: Some(HashSet::new()),
            max_hashes: MAX_HASHES / columns.max(1),
            hasher: RandomState::new(),
            values: 0,
            has_missing: false,
            last_rising: Some(i64::MIN),
        }
    }

    pub fn add(&mut self, text: &str, recipe: &Recipe) {
        if text.is_empty() || recipe.is_null_word(text) {
            self.has_missing = true;
            return;
        }
        // A word such as NA is a value in a column of text, and missing in one of numbers.
        self.has_missing |= is_null(text);
        self.values += 1;
        self.last_rising = self.last_rising.and_then(|last| text.parse().ok().filter(|&number| number > last));
        let Some(seen) = &mut self.seen else { return };
        seen.insert(self.hasher.hash_one(text));
        let may_be_key = !self.has_missing && seen.len() == self.values;
        if seen.len() > self.max_hashes || (seen.len() > MAX_LISTED && !may_be_key) {
            self.seen = None;
        }
    }

    /// Suggests a constraint for the column of this name and type. It names no value.
    pub fn suggestion(&self, name: &str, ty: SqlType) -> Option<String> {
        let values = self.values;
        if values < MIN_VALUES {
            return None;
        }
        let distinct = self.seen.as_ref().map(HashSet::len);
        if let Some(distinct) = distinct
            && ty.is_text()
            && distinct <= MAX_LISTED.min(values / MIN_REPEATS)
        {
            let noun = if distinct == 1 { "value" } else { "values" };
            return Some(format!(
                "column {name} has {distinct} distinct {noun} in {values} rows, so CHECK ({name} IN (...)) would make \
                 it much cheaper; the schema is public, so list the values that any data could have"
            ));
        }
        // Amounts and times often differ by chance.
        let can_identify = ty.is_text() || matches!(ty, SqlType::SmallInt | SqlType::Integer | SqlType::BigInt);
        let all_differ = distinct == Some(values) || self.last_rising.is_some();
        if !can_identify || !all_differ || self.has_missing {
            return None;
        }
        Some(format!(
            "column {name} has a different value in each of {values} rows; if that holds across all owners' rows, \
             PRIMARY KEY or NOT NULL UNIQUE would make joins on it cheaper"
        ))
    }
}
