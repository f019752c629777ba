//! Finds the rows of totals that a file does not mark. A label alone is no proof, since a firm may be called Total.

use crate::convert::Converter;
use crate::record::{Record, RowMark};

/// Each is a whole label, or its first or last word.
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

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Label {
    /// It has a word for totals among others, or one that has other uses.
    Weak,
    /// It is such a word alone.
    Plain,
    /// Nothing but a total is called so.
    Sure,
}

/// Three bytes as a number, whatever the case of their letters.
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

/// Most texts neither start nor end like any of the words, which shows without a branch for each.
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

/// Rounded parts do not add up exactly.
fn is_near(total: i128, sum: i128) -> bool {
    total != 0 && total.abs_diff(sum) <= sum.unsigned_abs() / 100
}

/// One column of numbers.
struct Sums {
    position: usize,
    /// What the rows of totals have added to its sum.
    of_totals: i128,
    /// The sum of its data at the last row of totals.
    at_last_total: i128,
}

/// Watches one file's rows go by.
pub(super) struct Totals {
    columns: Vec<Sums>,
    /// The rows of data so far.
    rows: usize,
    last_line: u64,
    last_label: Option<Label>,
    /// The last row is the first with a NULL in some column.
    last_has_first_null: bool,
    /// A first row with a label may be the total of those under it. Holds its line and its numbers.
    top: Option<(u64, Vec<Option<i128>>)>,
}

impl Totals {
    pub fn new(converters: &[Converter<'_>]) -> Self {
        let numeric = (0..converters.len()).filter(|position| converters[*position].column.ty.is_numeric());
        let columns = numeric.map(|position| Sums { position, of_totals: 0, at_last_total: 0 }).collect();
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
        if (self.last_label.is_some() || record.mark == RowMark::AddsUp) && self.judge(record, converters, is_faulty) {
            return true;
        }
        self.rows += 1;
        false
    }

    #[inline(never)]
    fn judge(&mut self, record: &Record, converters: &[Converter<'_>], is_faulty: bool) -> bool {
        let tally = |sums: &Sums| &converters[sums.position].tally;
        let adds_up = self.columns.iter().any(|sums| {
            let Some(value) = tally(sums).last else { return false };
            let above = tally(sums).sum.wrapping_sub(sums.of_totals).wrapping_sub(value);
            is_near(value, above) || is_near(value, above.wrapping_sub(sums.at_last_total))
        });
        let is_odd = is_faulty || self.last_has_first_null;
        let is_total = record.mark == RowMark::AddsUp
            || self.last_label == Some(Label::Sure)
            || (self.last_label == Some(Label::Plain) && is_odd)
            || (adds_up && (self.last_label == Some(Label::Plain) || self.is_exact(converters)));
        if is_total {
            self.last_line = 0;
            for sums in &mut self.columns {
                let tally = &converters[sums.position].tally;
                sums.of_totals = sums.of_totals.wrapping_add(tally.last.unwrap_or(0));
                sums.at_last_total = tally.sum.wrapping_sub(sums.of_totals);
            }
        } else if self.rows == 0 {
            self.top = Some((record.line, self.columns.iter().map(|sums| tally(sums).last).collect()));
        }
        is_total
    }

    /// Whether each number in the current row is just the sum of those above it, or of those since the last total.
    fn is_exact(&self, converters: &[Converter<'_>]) -> bool {
        self.columns.iter().all(|sums| {
            let tally = &converters[sums.position].tally;
            tally.last.is_none_or(|value| {
                let above = tally.sum.wrapping_sub(sums.of_totals).wrapping_sub(value);
                value == above || value == above.wrapping_sub(sums.at_last_total)
            })
        })
    }

    /// The line of a first or last row that only the whole file shows to be one of totals.
    pub fn finish(self, converters: &[Converter<'_>]) -> Option<u64> {
        let data_sum = |sums: &Sums| converters[sums.position].tally.sum.wrapping_sub(sums.of_totals);
        if let Some((line, values)) = &self.top {
            let adds_up = |(sums, value): (&Sums, &Option<i128>)| {
                value.is_some_and(|value| is_near(value, data_sum(sums).wrapping_sub(value)))
            };
            if self.rows > 2 && self.columns.iter().zip(values).any(adds_up) {
                return Some(*line);
            }
        }
        if self.last_line == 0 || self.rows < 3 {
            return None;
        }
        let last = |sums: &Sums| converters[sums.position].tally.last;
        let is_mean = |sums: &Sums| {
            last(sums).is_some_and(|value| is_near(value, data_sum(sums).wrapping_sub(value) / (self.rows as i128 - 1)))
        };
        // Without a label, the sum must be too large and of too many rows to be chance.
        let is_large = |sums: &Sums| {
            let unit = 10u128.pow(converters[sums.position].column.ty.scale());
            last(sums).is_some_and(|value| value.unsigned_abs() / unit >= 100)
        };
        let is_total = match self.last_label {
            Some(Label::Plain) if self.columns.is_empty() => true,
            Some(_) => self.columns.iter().any(is_mean) && self.last_label == Some(Label::Weak),
            None => {
                let least_rows = if self.last_has_first_null { 4 } else { 6 };
                self.rows >= least_rows && self.columns.iter().any(is_large) && self.is_exact(converters)
            }
        };
        is_total.then_some(self.last_line)
    }
}
