//! What an owner states of a file: the options of a command, and the recipe's keys over them.

mod formula;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use orq_catalog::{MAX_SQL_BYTES, Table, closest};
use orq_error::{escape_controls, excerpt};
use serde::{Deserialize, Deserializer};

pub use self::formula::{Evaluator, Expression};
pub(crate) use self::formula::{Formula, Input, evaluate};
use crate::error::IngestError;
use crate::error::Place;
use crate::file_names::name_of;
use crate::options::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};

/// Each field is a key of the TOML file. Where one is absent, a file that leaves the matter open is refused.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Recipe {
    /// What messages call the recipe, whether or not it exists.
    #[serde(skip)]
    pub name: String,
    #[serde(deserialize_with = "parsed")]
    pub encoding: Option<TextEncoding>,
    #[serde(deserialize_with = "parsed")]
    pub separator: Option<Separator>,
    #[serde(deserialize_with = "parsed", alias = "decimal-mark")]
    pub decimal_mark: Option<DecimalMark>,
    #[serde(deserialize_with = "parsed", alias = "date-order")]
    pub date_order: Option<DateOrder>,
    pub sheet: Option<String>,
    /// The header's line, or 0 if the file has none.
    pub header: Option<u64>,
    /// How many rows at the end are not data. Empty ones do not count.
    pub footer: Option<usize>,
    pub skip_rows: Vec<u64>,
    pub empty_rows: Option<Fate>,
    pub totals: Option<Fate>,
    pub repeated_header: Option<Fate>,
    pub hidden_rows: Option<Fate>,
    pub hidden_columns: Option<Keep>,
    pub merged_cells: Option<MergedCells>,
    pub formulas: Option<SavedResults>,
    pub null: Option<Vec<String>>,
    pub text: Option<TextRule>,
    pub round: bool,
    pub durations: Option<TimeUnit>,
    pub zoneless_times: Option<Utc>,
    pub max_unpacked_mb: Option<u64>,
    columns: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fate {
    Skip,
    Keep,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Keep {
    Keep,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MergedCells {
    /// Each cell of the range has its value.
    Fill,
    /// The first has it, and the others are NULL.
    First,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SavedResults {
    Saved,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TextRule {
    Clean,
    Exact,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Utc {
    #[serde(alias = "UTC")]
    Utc,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TimeUnit {
    Days,
    Hours,
    Minutes,
    Seconds,
    Milliseconds,
    Microseconds,
}

impl TimeUnit {
    pub fn nanos(self) -> f64 {
        match self {
            Self::Days => 86_400e9,
            Self::Hours => 3_600e9,
            Self::Minutes => 60e9,
            Self::Seconds => 1e9,
            Self::Milliseconds => 1e6,
            Self::Microseconds => 1e3,
        }
    }
}

/// Reads a value as its flag does.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(input: D) -> Result<Option<T>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(serde::de::Error::custom)
}

/// Where a column of the table gets its values.
pub(crate) enum Feed {
    /// From the file's column that is named like it.
    Own,
    /// From the file's column of this name.
    Renamed(String),
    Formula(Box<Formula>),
}

impl Recipe {
    /// Where the recipe of this file or folder is, if it has one.
    pub fn path(data: &Path, options: &ReadOptions) -> PathBuf {
        options.recipe.clone().unwrap_or_else(|| data.with_file_name(name_of(data) + ".toml"))
    }

    pub fn of_file(data: &Path, options: &ReadOptions) -> Result<Self, IngestError> {
        let path = Self::path(data, options);
        let exists = options.recipe.is_some() || path.symlink_metadata().is_ok();
        let recipe = if exists { Self::read(&path)? } else { Self::default() };
        Ok(Self { name: Place::new(&path).file, ..recipe.over(options) })
    }

    /// A program's table has NULLs of its own and means its text, unless a recipe says otherwise.
    pub fn of_program(options: &ReadOptions) -> Result<Self, IngestError> {
        let mut recipe = match &options.recipe {
            Some(path) => Self { name: Place::new(path).file, ..Self::read(path)? },
            None => Self { name: "a recipe".into(), ..Self::default() },
        };
        recipe.null.get_or_insert_default();
        recipe.text.get_or_insert(TextRule::Exact);
        recipe.max_unpacked_mb.get_or_insert(u64::MAX);
        Ok(recipe.over(options))
    }

    fn read(path: &Path) -> Result<Self, IngestError> {
        let place = Place::new(path);
        let file = File::open(path).map_err(|why| place.unreadable(why))?;
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = String::new();
        decoded.take(MAX_SQL_BYTES as u64 + 1).read_to_string(&mut text).map_err(|why| place.unreadable(why))?;
        if text.len() > MAX_SQL_BYTES {
            return Err(place.error(format!("the recipe is past the limit of {MAX_SQL_BYTES} bytes")));
        }
        toml_edit::de::from_str(&text).map_err(|fault| {
            let before = &text.as_bytes()[..fault.span().map_or(0, |span| span.start).min(text.len())];
            let line = memchr::memchr_iter(b'\n', before).count() as u64 + 1;
            place.error(format!("the recipe is not valid: {}", escape_controls(fault.message()))).on(line)
        })
    }

    fn over(self, options: &ReadOptions) -> Self {
        Self {
            encoding: self.encoding.or(options.encoding),
            separator: self.separator.or(options.separator),
            decimal_mark: self.decimal_mark.or(options.decimal_mark),
            date_order: self.date_order.or(options.date_order),
            sheet: self.sheet.or_else(|| options.sheet.clone()),
            ..self
        }
    }

    pub fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn without_columns(self) -> Self {
        Self { columns: BTreeMap::new(), ..self }
    }

    /// The end of a refusal: the lines of a recipe that decide the matter, each with what it does.
    pub fn advice(&self, choices: &str) -> String {
        format!("in {}, {choices}", self.name)
    }

    #[inline]
    pub fn spells_null(&self, text: &str) -> bool {
        self.null.iter().flatten().any(|word| word.trim() == text.trim())
    }

    pub fn error(&self, message: impl ToString) -> IngestError {
        Place::new(Path::new(&self.name)).error(message)
    }

    /// For each column of the table, where its values come from.
    pub fn feeds(&self, table: &Table) -> Result<Vec<Feed>, IngestError> {
        let mut feeds = Vec::from_iter(table.columns.iter().map(|_| Feed::Own));
        for (name, sql) in &self.columns {
            let Some((position, _)) = table.column(name).or_else(|| table.column(&name.to_lowercase())) else {
                let near = closest(name, table.columns.iter().map(|column| column.name.as_str()));
                let hint = near.map(|near| format!("; did you mean {}?", excerpt(near))).unwrap_or_default();
                return Err(self.error(format!("table {} has no column {}{hint}", table.name, excerpt(name))));
            };
            let formula = Formula::parse(sql).map_err(|why| self.error(why).in_column(name))?;
            // A column that is only renamed is read as the table's type, so no guess at its type can change it.
            feeds[position] = match formula.only_name() {
                Some(field) => Feed::Renamed(field.to_owned()),
                None => Feed::Formula(Box::new(formula)),
            };
        }
        Ok(feeds)
    }
}
