//! Finds the rows of totals that a file does not mark. A label alone is no proof, since a firm may be called Total.

use crate::convert::Converter;
use crate::record::{Record, RowMark};

/// Each of these words is a whole label, or its first or last word.
const WORDS: [&str; 27] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "overall",
    "all",
    "average",
    "mean",
    "summe",
    "gesamt",
    "insgesamt",
    "gesamtsumme",
    "zwischensumme",
    "gesamtergebnis",
    "ergebnis",
    "totaal",
    "totale",
    "totales",
    "totaux",
    "totalt",
    "suma",
    "summa",
    "somme",
    "итого",
    "合计",
    "合計",
    "总计",
];

/// Labels stand at the left of a row.
const LABEL_FIELDS: usize = 3;

/// How strongly a text suggests that its row is one of totals.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// The text has a word for totals among others, or one that has other uses.
    Weak,
    /// The text is a word for totals alone.
    Plain,
    /// Nothing but a total is called so.
    Sure,
}

/// Returns the first three bytes as a number, whatever the case of their letters.
const fn trigram(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]) | 0x0020_2020
}

const fn trigrams<const N: usize>(words: [&str; N]) -> [u32; N] {
    let mut all = [0; N];
    let mut index = 0;
    while index < N {
        all[index] = trigram(words[index].as_bytes());
        index += 1;
    }
    all
}

/// A fast filter for labels. Most texts neither start nor end like any of the words, which shows without a branch for
/// each word.
#[inline]
fn may_be_label(text: &[u8]) -> bool {
    const STARTS: [u32; 16] = trigrams([
        "tot", "sub", "sum", "som", "ove", "all", "ave", "mea", "ges", "ins", "zwi", "gra", "Ит", "ит", "合", "总",
    ]);
    const ENDS: [u32; 8] = trigrams(["tal", "als", "sum", "mme", "amt", "nis", "al:", "l**"]);
    let text = text.trim_ascii();
    if text.len() < 3 || (text[0].is_ascii_digit() && text[text.len() - 1].is_ascii_digit()) {
        return false;
    }
    STARTS.contains(&trigram(text)) | ENDS.contains(&trigram(&text[text.len() - 3..]))
}

fn label(text: &str) -> Option<Label> {
    let lower = text.trim().to_lowercase();
    let words = Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    match words[..] {
        ["grand" | "sub", "total"] | ["subtotal" | "zwischensumme" | "gesamtsumme" | "gesamtergebnis"] => {
            Some(Label::Sure)
        }
        ["all" | "average" | "mean" | "overall" | "sum" | "somme"] => Some(Label::Weak),
        [word] if WORDS.contains(&word) => Some(if lower.ends_with(':') { Label::Sure } else { Label::Plain }),
        [first, .., last] if words.len() <= 4 && (WORDS.contains(&first) || WORDS.contains(&last)) => Some(Label::Weak),
        _ => None,
    }
}

/// Whether a total is within one percent of a sum, since rounded parts do not add up exactly.
fn is_near(total: i128, sum: i128) -> bool {
    total != 0 && total.abs_diff(sum) <= sum.unsigned_abs() / 100
}

/// The running sums of one numeric column.
struct ColumnSums {
    position: usize,
    /// What the rows of totals have added to the column's sum.
    of_totals: i128,
    /// The sum of the column's data at the last row of totals.
    at_last_total: i128,
}

impl ColumnSums {
    /// Returns the column's number in the row that was read last.
    fn last(&self, converters: &[Converter<'_>]) -> Option<i128> {
        converters[self.position].stats.last
    }

    /// Returns the sum of the rows so far, without those that were found to be totals.
    fn of_data(&self, converters: &[Converter<'_>]) -> i128 {
        converters[self.position].stats.sum.wrapping_sub(self.of_totals)
    }

    /// Returns what the last row's `value` would be as a grand total, and as a subtotal since the last total.
    fn expected_totals(&self, converters: &[Converter<'_>], value: i128) -> [i128; 2] {
        let above = self.of_data(converters).wrapping_sub(value);
        [above, above.wrapping_sub(self.at_last_total)]
    }
}

/// A first row with a label, which may be the total of the rows under it.
struct TopRow {
    line: u64,
    /// There is one entry for each numeric column.
    numbers: Vec<Option<i128>>,
}

/// Detects the rows of totals while one file's rows are read.
pub(super) struct TotalsDetector {
    columns: Vec<ColumnSums>,
    /// The number of rows of data so far.
    rows: usize,
    /// The line of the last row, or 0 if that row was one of totals.
    last_line: u64,
    last_label: Option<Label>,
    /// Whether the last row is the first with a NULL in some column.
    last_has_first_null: bool,
    top: Option<TopRow>,
}

impl TotalsDetector {
    pub fn new(converters: &[Converter<'_>]) -> Self {
        let numeric = (0..converters.len()).filter(|position| converters[*position].column.ty.is_numeric());
        let columns = numeric.map(|position| ColumnSums { position, of_totals: 0, at_last_total: 0 }).collect();
        Self { columns, rows: 0, last_line: 0, last_label: None, last_has_first_null: false, top: None }
    }

    /// Whether the row that the converters have just read is one of totals.
    #[inline]
    pub fn is_total(
        &mut self,
        record: &Record,
        converters: &[Converter<'_>],
        is_faulty: bool,
        has_first_null: bool,
    ) -> bool {
        self.last_line = record.line;
        self.last_has_first_null = has_first_null && self.rows > 0;
        self.last_label = None;
        let fields = if is_faulty || has_first_null { record.cells.len() } else { LABEL_FIELDS };
        for text in (0..fields).filter_map(|field| record.text_at(field)) {
            if may_be_label(text.as_bytes()) && text.len() <= 60 {
                self.last_label = self.last_label.or_else(|| label(text));
            }
        }
        if (self.last_label.is_some() || record.mark == RowMark::AddsUp)
            && self.check_suspect(record, converters, is_faulty)
        {
            return true;
        }
        self.rows += 1;
        false
    }

    /// Decides whether a row with a label or a summing formula is one of totals, and records it if so.
    #[inline(never)]
    fn check_suspect(&mut self, record: &Record, converters: &[Converter<'_>], is_faulty: bool) -> bool {
        let adds_up = self.columns.iter().any(|sums| {
            let Some(value) = sums.last(converters) else { return false };
            sums.expected_totals(converters, value).into_iter().any(|sum| is_near(value, sum))
        });
        let is_odd = is_faulty || self.last_has_first_null;
        let is_total = record.mark == RowMark::AddsUp
            || self.last_label == Some(Label::Sure)
            || (self.last_label == Some(Label::Plain) && is_odd)
            || (adds_up && (self.last_label == Some(Label::Plain) || self.is_exact(converters)));
        if is_total {
            self.last_line = 0;
            for sums in &mut self.columns {
                sums.of_totals = sums.of_totals.wrapping_add(sums.last(converters).unwrap_or(0));
                sums.at_last_total = sums.of_data(converters);
            }
        } else if self.rows == 0 {
            let numbers = self.columns.iter().map(|sums| sums.last(converters)).collect();
            self.top = Some(TopRow { line: record.line, numbers });
        }
        is_total
    }

    /// Whether each number in the last row is exactly the sum of those above it, or of those since the last total.
    fn is_exact(&self, converters: &[Converter<'_>]) -> bool {
        for sums in &self.columns {
            if let Some(value) = sums.last(converters)
                && !sums.expected_totals(converters, value).contains(&value)
            {
                return false;
            }
        }
        true
    }

    /// Returns the line of a first or last row that only the whole file shows to be one of totals.
    pub fn finish(self, converters: &[Converter<'_>]) -> Option<u64> {
        if self.rows < 3 {
            return None;
        }
        if let Some(top) = &self.top {
            for (sums, number) in self.columns.iter().zip(&top.numbers) {
                if let Some(value) = *number
                    && is_near(value, sums.of_data(converters).wrapping_sub(value))
                {
                    return Some(top.line);
                }
            }
        }
        if self.last_line != 0 && self.ends_in_total(converters) { Some(self.last_line) } else { None }
    }

    fn ends_in_total(&self, converters: &[Converter<'_>]) -> bool {
        let is_mean = |sums: &ColumnSums| {
            let Some(value) = sums.last(converters) else { return false };
            is_near(value, sums.of_data(converters).wrapping_sub(value) / (self.rows as i128 - 1))
        };
        let is_large = |sums: &ColumnSums| {
            let unit = 10u128.pow(converters[sums.position].column.ty.scale());
            sums.last(converters).is_some_and(|value| value.unsigned_abs() / unit >= 100)
        };
        match self.last_label {
            // Such a row was recognised as soon as it was read.
            Some(Label::Sure) => false,
            Some(Label::Plain) => self.columns.is_empty(),
            Some(Label::Weak) => self.columns.iter().any(is_mean),
            // Without a label, the sum must be too large and of too many rows to be chance.
            None => {
                let least_rows = if self.last_has_first_null { 4 } else { 6 };
                self.rows >= least_rows && self.columns.iter().any(is_large) && self.is_exact(converters)
            }
        }
    }
}
