//! Infers the types of a file's columns from their values.

use std::ops::ControlFlow;

use orq_catalog::{MAX_PRECISION, MAX_TEXT_BYTES, SqlType, Value};

use crate::conventions::Alternative;
use crate::error::IngestError;
use crate::files::OwnerFiles;
use crate::formats::{DeclaredType, Framing};
use crate::layout::WantedColumns;
use crate::literals::datetime::{self, Day};
use crate::literals::number::Number;
use crate::literals::{boolean, is_null};
use crate::options::DecimalMark;
use crate::recipe::Recipe;
use crate::record::{Cell, Record};
use crate::rows::{RowKind, each_row};

/// More fractional digits than this come from floating point.
const LONGEST_EXACT_FRACTION: u32 = 9;

/// The profiles of a file's wanted columns.
pub(crate) struct ColumnProfiles {
    pub columns: Vec<ColumnProfile>,
    /// The stated decimal mark, or else the one under which more columns are numbers.
    pub mark: DecimalMark,
}

impl ColumnProfiles {
    pub fn ty(&self, column: usize) -> SqlType {
        self.columns[column].ty(self.mark)
    }
}

/// Reads the files once and profiles the wanted columns. Faulty rows are skipped, since loading reports them.
pub(crate) fn profile_columns(files: &OwnerFiles<'_>, wanted: &WantedColumns) -> Result<ColumnProfiles, IngestError> {
    profile_columns_with(files, wanted, |_, _, _| {})
}

/// Profiles the columns, and gives `visit` each column's place with its record and field in every row.
pub(crate) fn profile_columns_with(
    files: &OwnerFiles<'_>,
    wanted: &WantedColumns,
    mut visit: impl FnMut(usize, &Record, usize),
) -> Result<ColumnProfiles, IngestError> {
    let mut columns = vec![ColumnProfile::default(); wanted.columns.len()];
    for index in 0..files.list.len() {
        let Some((mut reader, layout)) = files.open(index, wanted)? else { continue };
        for (profile, field) in columns.iter_mut().zip(&layout.fields) {
            if let Some(declared) = reader.declared_type(*field) {
                profile.add_declared_type(declared);
            }
        }
        each_row(&mut reader, &layout, files.recipe, &files.totals[index], |row, record| {
            if let RowKind::Data = row {
                for (column, (profile, field)) in columns.iter_mut().zip(&layout.fields).enumerate() {
                    profile.add(record, *field, &layout.framing, files.recipe);
                    visit(column, record, *field);
                }
            }
            ControlFlow::Continue(())
        })?;
    }
    let numeric_columns = |mark| columns.iter().filter(|profile| profile.is_number(mark)).count();
    let mark = match files.recipe.decimal_mark {
        Some(stated) => stated,
        None if numeric_columns(DecimalMark::Comma) > numeric_columns(DecimalMark::Point) => DecimalMark::Comma,
        None => DecimalMark::Point,
    };
    Ok(ColumnProfiles { columns, mark })
}

/// The most digits that a column's numbers have before and after the decimal mark.
#[derive(Clone, Copy, Default)]
struct NumberProfile {
    whole_digits: u32,
    scale: u32,
    has_negative: bool,
}

/// The SQL literals between which a column's values lie.
struct Bounds {
    low: String,
    high: String,
}

/// The days between which a column's dates and timestamps lie.
#[derive(Clone, Copy)]
struct DateProfile {
    first_day: i32,
    last_day: i32,
    has_time: bool,
}

/// What one column's values have in common. Each possible type is dropped at the first value that it cannot hold.
#[derive(Clone)]
pub(crate) struct ColumnProfile {
    /// What all files so far declare of the type.
    declared: Option<DeclaredType>,
    /// The reason why no column of a table can hold these values.
    unsupported: Option<String>,
    /// Whether there is text in a file whose cells have types, where a number would have been stored as a number.
    has_stored_text: bool,
    has_other_than_text: bool,
    has_duration: bool,
    has_value: bool,
    has_null: bool,
    has_null_word: bool,
    longest: usize,
    is_boolean: bool,
    /// There is one entry for each decimal mark, in the order of [`Alternative::BOTH`].
    numbers: [Option<NumberProfile>; 2],
    dates: Option<DateProfile>,
}

impl Default for ColumnProfile {
    fn default() -> Self {
        Self {
            declared: None,
            unsupported: None,
            has_stored_text: false,
            has_other_than_text: false,
            has_duration: false,
            has_value: false,
            has_null: false,
            has_null_word: false,
            longest: 0,
            is_boolean: true,
            numbers: [Some(NumberProfile::default()); 2],
            dates: Some(DateProfile { first_day: i32::MAX, last_day: i32::MIN, has_time: false }),
        }
    }
}

impl ColumnProfile {
    pub fn add_declared_type(&mut self, declared: DeclaredType) {
        if declared == DeclaredType::Nested {
            self.unsupported = Some("it is nested".into());
        }
        let agrees = self.declared.as_ref().is_none_or(|earlier| *earlier == declared);
        self.declared = Some(if agrees { declared } else { DeclaredType::Unspecified });
    }

    pub fn add(&mut self, record: &Record, field: usize, framing: &Framing, recipe: &Recipe) {
        let cell = record.cell(field);
        match cell {
            // In a sheet it is the one cell that is in doubt, and not its column.
            Cell::Unreadable(why)
                if *framing == Framing::SelfDescribing && !matches!(self.declared, Some(DeclaredType::Exactly(_))) =>
            {
                self.unsupported.get_or_insert_with(|| record.text(why).to_owned());
                return;
            }
            Cell::Unreadable(_) => return,
            Cell::Duration(_) => self.has_duration = true,
            _ => {}
        }
        let untrimmed = record.to_text(field);
        let displayed = record.displayed(field);
        let text = untrimmed.trim();
        self.longest = self.longest.max(displayed.as_ref().map_or(0, |displayed| displayed.len()));
        let is_stated_null = recipe.is_null_word(text);
        if is_stated_null || is_null(text) {
            self.has_null |= is_stated_null || matches!(cell, Cell::Null);
            self.has_null_word = true;
            return;
        }
        self.has_value = true;
        match (cell, framing) {
            (Cell::Text(_), Framing::SelfDescribing | Framing::Sheet(_)) => self.has_stored_text = true,
            _ => self.has_other_than_text = true,
        }
        // Single letters and digits are more often codes.
        self.is_boolean = self.is_boolean && text.len() > 1 && !text.contains('.') && boolean(text).is_some();
        let is_written = matches!(cell, Cell::Unquoted(_) | Cell::Text(_));
        // A leading zero or plus belongs to a code or a phone number, and a number would lose it.
        let is_code = displayed.is_none_or(|displayed| {
            matches!(displayed.trim().as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', _, _, _, _, _, _, _, ..])
        });
        for (numbers, mark) in self.numbers.iter_mut().zip(DecimalMark::BOTH) {
            let mark = if is_written { mark } else { DecimalMark::Point };
            *numbers = match *numbers {
                Some(earlier) if !is_code => Number::parse(text, mark).map(|number| earlier.with(number)),
                _ => None,
            };
        }
        let is_timestamp = matches!(cell, Cell::Timestamp(_) | Cell::FineTimestamp(_));
        self.dates = self.dates.and_then(|dates| dates.with(text, is_timestamp));
    }

    pub fn is_number(&self, mark: DecimalMark) -> bool {
        self.numbers(mark).is_some()
    }

    fn numbers(&self, mark: DecimalMark) -> Option<NumberProfile> {
        self.numbers[usize::from(mark == DecimalMark::Comma)]
    }

    pub fn unsupported(&self) -> Option<&str> {
        self.unsupported.as_deref()
    }

    /// Returns the inferred type. A text's size is rounded up, so that it reveals no row's own length.
    pub fn ty(&self, mark: DecimalMark) -> SqlType {
        let text =
            SqlType::Text { max_bytes: self.longest.clamp(16, MAX_TEXT_BYTES as usize).next_power_of_two() as u32 };
        let date_type = self.dates.map(DateProfile::ty);
        let is_only_stored_text = self.has_stored_text && !self.has_other_than_text;
        match self.declared {
            Some(DeclaredType::Exactly(ty)) => ty,
            _ if !self.has_value => text,
            _ if self.has_duration => SqlType::Double,
            Some(_) if is_only_stored_text => text,
            // JSON has no type for dates, and OpenDocument stores them as text.
            _ if is_only_stored_text => date_type.filter(|_| !self.is_number(mark)).unwrap_or(text),
            _ if self.is_boolean => SqlType::Boolean,
            _ => self.numbers(mark).and_then(NumberProfile::ty).or(date_type).unwrap_or(text),
        }
    }

    /// Returns the type and constraints in SQL. Bounds are rounded outwards, so that they reveal no row's own value.
    pub fn definition(&self, name: &str, mark: DecimalMark, bounds: bool) -> String {
        let ty = self.ty(mark);
        let range = match ty {
            _ if !self.has_value => None,
            SqlType::Date | SqlType::Timestamp => {
                self.dates.map(|dates| DateProfile { has_time: ty == SqlType::Timestamp, ..dates }.bounds())
            }
            _ => self.numbers(mark).filter(|_| ty.is_numeric()).map(NumberProfile::bounds),
        };
        let mut definition = ty.to_string();
        if bounds && self.has_value && !self.has_null && (ty.is_text() || !self.has_null_word) {
            definition += " NOT NULL";
        }
        if bounds && let Some(Bounds { low, high }) = range {
            definition += &format!(" CHECK ({name} BETWEEN {low} AND {high})");
        }
        definition
    }
}

impl NumberProfile {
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

    fn bounds(self) -> Bounds {
        let high = format!("1{}", "0".repeat(self.whole_digits as usize));
        let low = if self.has_negative { format!("-{high}") } else { "0".to_owned() };
        Bounds { low, high }
    }
}

impl DateProfile {
    fn with(self, text: &str, is_timestamp: bool) -> Option<Self> {
        let parsed = datetime::parse(text).ok()?;
        // Either order gives the same year, which is all that the bounds use.
        let day = match parsed.day {
            Day::Certain(day) => day,
            Day::ByOrder { day_first, month_first } => day_first.or(month_first)?,
        };
        let has_time = self.has_time
            || is_timestamp
            || parsed.time.micros != 0
            || parsed.time.offset.is_some_and(|offset| offset != 0);
        Some(Self { first_day: self.first_day.min(day), last_day: self.last_day.max(day), has_time })
    }

    fn ty(self) -> SqlType {
        if self.has_time { SqlType::Timestamp } else { SqlType::Date }
    }

    fn bounds(self) -> Bounds {
        let year = |day| Value::Date(day).to_string().chars().take(4).collect::<String>();
        let ty = self.ty();
        let end = if self.has_time { " 23:59:59.999999" } else { "" };
        Bounds {
            low: format!("{ty} '{}-01-01'", year(self.first_day)),
            high: format!("{ty} '{}-12-31{end}'", year(self.last_day)),
        }
    }
}
