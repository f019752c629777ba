//! Infers the types of a file's columns from their values.

use std::ops::ControlFlow;

use orq_catalog::{MAX_PRECISION, MAX_TEXT_BYTES, SqlType, Value};

use crate::conventions::Choice;
use crate::error::IngestError;
use crate::files::Files;
use crate::formats::{Reading, Stored};
use crate::layout::Wanted;
use crate::literals::datetime::{self, Day};
use crate::literals::number::Number;
use crate::literals::{boolean, is_null};
use crate::options::DecimalMark;
use crate::recipe::Recipe;
use crate::record::{Cell, Record};
use crate::rows::{Row, each_row};

/// More fractional digits than this come from floating point.
const LONGEST_EXACT_FRACTION: u32 = 9;

/// What the values of some columns have in common.
pub(crate) struct Profiles {
    pub columns: Vec<Profile>,
    /// The stated decimal mark, or else the one under which more columns are numbers.
    pub mark: DecimalMark,
}

impl Profiles {
    pub fn ty(&self, column: usize) -> SqlType {
        self.columns[column].ty(self.mark)
    }
}

/// Rows with faults are passed over here, since reading the files finds them.
pub(crate) fn profile_columns(files: &Files<'_>, wanted: &Wanted) -> Result<Profiles, IngestError> {
    let mut columns = vec![Profile::default(); wanted.columns.len()];
    for index in 0..files.pieces.len() {
        let Some((mut source, layout)) = files.open(index, wanted)? else { continue };
        for (profile, field) in columns.iter_mut().zip(&layout.fields) {
            if let Some(stored) = source.stored(*field) {
                profile.add_stored(stored);
            }
        }
        each_row(&mut source, &layout, files.recipe, &files.totals[index], |row, record| {
            if let Row::Data = row {
                for (profile, field) in columns.iter_mut().zip(&layout.fields) {
                    profile.add(record, *field, &layout.reading, files.recipe);
                }
            }
            ControlFlow::Continue(())
        })?;
    }
    let numbers = |mark: &DecimalMark| columns.iter().filter(|profile| profile.is_number(*mark)).count();
    let mark = files.recipe.decimal_mark.or(DecimalMark::BOTH.into_iter().rev().max_by_key(numbers));
    Ok(Profiles { columns, mark: mark.unwrap_or(DecimalMark::Point) })
}

#[derive(Clone, Copy, Default)]
struct Numbers {
    whole_digits: u32,
    scale: u32,
    has_negative: bool,
}

#[derive(Clone, Copy)]
struct Moments {
    first_day: i32,
    last_day: i32,
    has_time: bool,
}

/// Each reading is dropped at the first value that it cannot take.
#[derive(Clone)]
pub(crate) struct Profile {
    /// What all files so far state of the type.
    stored: Option<Stored>,
    /// Why no column can hold it.
    unheld: Option<String>,
    /// It has text in a file whose cells have types, and where a number would have been stored as one.
    has_stored_text: bool,
    has_other_than_text: bool,
    has_duration: bool,
    has_value: bool,
    has_null: bool,
    has_null_word: bool,
    longest: usize,
    is_boolean: bool,
    /// Under each decimal mark.
    numbers: [Option<Numbers>; 2],
    moments: Option<Moments>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            stored: None,
            unheld: None,
            has_stored_text: false,
            has_other_than_text: false,
            has_duration: false,
            has_value: false,
            has_null: false,
            has_null_word: false,
            longest: 0,
            is_boolean: true,
            numbers: [Some(Numbers::default()); 2],
            moments: Some(Moments { first_day: i32::MAX, last_day: i32::MIN, has_time: false }),
        }
    }
}

impl Profile {
    pub fn add_stored(&mut self, stored: Stored) {
        if stored == Stored::Nested {
            self.unheld = Some("it is nested".into());
        }
        let agrees = self.stored.as_ref().is_none_or(|earlier| *earlier == stored);
        self.stored = Some(if agrees { stored } else { Stored::Open });
    }

    pub fn add(&mut self, record: &Record, field: usize, reading: &Reading, recipe: &Recipe) {
        let cell = record.cell(field);
        match cell {
            // In a sheet it is the one cell that is in doubt, and not its column.
            Cell::Unreadable(why) if *reading == Reading::Named && !matches!(self.stored, Some(Stored::As(_))) => {
                self.unheld.get_or_insert_with(|| record.text(why).to_owned());
                return;
            }
            Cell::Unreadable(_) => return,
            Cell::Duration(_) => self.has_duration = true,
            _ => {}
        }
        let spelled = record.spelled(field);
        let shown = record.shown(field);
        let text = spelled.trim();
        self.longest = self.longest.max(shown.as_ref().map_or(0, |shown| shown.len()));
        let is_stated_null = recipe.spells_null(text);
        if is_stated_null || is_null(text) {
            self.has_null |= is_stated_null || matches!(cell, Cell::Null);
            self.has_null_word = true;
            return;
        }
        self.has_value = true;
        match (cell, reading) {
            (Cell::Text(_), Reading::Named | Reading::Sheet(_)) => self.has_stored_text = true,
            _ => self.has_other_than_text = true,
        }
        // Single letters and digits are more often codes.
        self.is_boolean = self.is_boolean && text.len() > 1 && !text.contains('.') && boolean(text).is_some();
        let is_written = matches!(cell, Cell::Bare(_) | Cell::Text(_));
        // A leading zero or plus belongs to a code or a phone number, and a number would lose it.
        let is_code = shown.is_none_or(|shown| {
            matches!(shown.trim().as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', _, _, _, _, _, _, _, ..])
        });
        for (numbers, mark) in self.numbers.iter_mut().zip(DecimalMark::BOTH) {
            let mark = if is_written { mark } else { DecimalMark::Point };
            *numbers = numbers.filter(|_| !is_code).and_then(|numbers| Some(numbers.with(Number::parse(text, mark)?)));
        }
        self.moments = self
            .moments
            .and_then(|moments| moments.with(text, matches!(cell, Cell::Timestamp(_) | Cell::FineTimestamp(_))));
    }

    pub fn is_number(&self, mark: DecimalMark) -> bool {
        self.numbers(mark).is_some()
    }

    fn numbers(&self, mark: DecimalMark) -> Option<Numbers> {
        self.numbers[usize::from(mark == DecimalMark::Comma)]
    }

    pub fn unheld(&self) -> Option<&str> {
        self.unheld.as_deref()
    }

    /// A text's size is rounded up, so that it is no row's own.
    pub fn ty(&self, mark: DecimalMark) -> SqlType {
        let text =
            SqlType::Text { max_bytes: self.longest.clamp(16, MAX_TEXT_BYTES as usize).next_power_of_two() as u32 };
        let moment = self.moments.map(Moments::ty);
        let is_stored_text = self.has_stored_text && !self.has_other_than_text;
        match self.stored {
            Some(Stored::As(ty)) => ty,
            _ if !self.has_value => text,
            _ if self.has_duration => SqlType::Double,
            Some(_) if is_stored_text => text,
            // JSON has no type for dates, and OpenDocument stores them as text.
            _ if is_stored_text => moment.filter(|_| !self.is_number(mark)).unwrap_or(text),
            _ if self.is_boolean => SqlType::Boolean,
            _ => self.numbers(mark).and_then(Numbers::ty).or(moment).unwrap_or(text),
        }
    }

    /// The type and constraints. Bounds are rounded outwards, so that they are no row's own value.
    pub fn definition(&self, name: &str, mark: DecimalMark, bounds: bool) -> String {
        let ty = self.ty(mark);
        let range = match ty {
            _ if !self.has_value => None,
            SqlType::Date | SqlType::Timestamp => {
                self.moments.map(|moments| Moments { has_time: ty == SqlType::Timestamp, ..moments }.bounds())
            }
            _ => self.numbers(mark).filter(|_| ty.is_numeric()).map(Numbers::bounds),
        };
        let mut definition = ty.to_string();
        if bounds && self.has_value && !self.has_null && (ty.is_text() || !self.has_null_word) {
            definition += " NOT NULL";
        }
        if let (true, Some((low, high))) = (bounds, range) {
            definition += &format!(" CHECK ({name} BETWEEN {low} AND {high})");
        }
        definition
    }
}

impl Numbers {
    fn with(self, number: Number) -> Self {
        Self {
            whole_digits: self.whole_digits.max(number.whole_digits()),
            scale: self.scale.max(number.written_scale),
            has_negative: self.has_negative || number.is_negative(),
        }
    }

    fn ty(self) -> Option<SqlType> {
        let Self { whole_digits, scale, .. } = self;
        Some(match (whole_digits, scale) {
            (..=9, 0) => SqlType::Integer,
            (..=18, 0) => SqlType::BigInt,
            (..=15, _) if scale > LONGEST_EXACT_FRACTION => SqlType::Double,
            _ if whole_digits + scale <= 15 => SqlType::Decimal { precision: 15, scale },
            _ if whole_digits + scale <= MAX_PRECISION => SqlType::Decimal { precision: MAX_PRECISION, scale },
            _ => return None,
        })
    }

    fn bounds(self) -> (String, String) {
        let high = format!("1{}", "0".repeat(self.whole_digits as usize));
        (if self.has_negative { format!("-{high}") } else { "0".to_owned() }, high)
    }
}

impl Moments {
    fn with(self, text: &str, is_timestamp: bool) -> Option<Self> {
        let moment = datetime::parse(text).ok()?;
        // Either order gives the same year, which is all that the bounds use.
        let day = match moment.day {
            Day::Certain(day) => day,
            Day::ByOrder { day_first, month_first } => day_first.or(month_first)?,
        };
        let has_time =
            self.has_time || is_timestamp || moment.time.micros != 0 || moment.time.offset.is_some_and(|it| it != 0);
        Some(Self { first_day: self.first_day.min(day), last_day: self.last_day.max(day), has_time })
    }

    fn ty(self) -> SqlType {
        if self.has_time { SqlType::Timestamp } else { SqlType::Date }
    }

    fn bounds(self) -> (String, String) {
        let year = |day| Value::Date(day).to_string().chars().take(4).collect::<String>();
        let ty = self.ty();
        let end = if self.has_time { " 23:59:59.999999" } else { "" };
        (format!("{ty} '{}-01-01'", year(self.first_day)), format!("{ty} '{}-12-31{end}'", year(self.last_day)))
    }
}
