//! An owner's recipe: the TOML file that states how a file is read, and which overrides a command's options.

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
pub(crate) use self::formula::{Formula, FormulaInput, evaluate};
use crate::error::{FileLocation, IngestError};
use crate::file_names::name_of;
use crate::options::{DateOrder, DecimalMark, ReadOptions, Separator, TextEncoding};

/// Each field is a key of the TOML file. Where one is absent, a file that needs it is refused.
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
    /// This many rows at the end are not data. Empty ones do not count.
    pub footer: Option<usize>,
    pub skip_rows: Vec<u64>,
    pub empty_rows: Option<RowAction>,
    pub totals: Option<RowAction>,
    pub repeated_header: Option<RowAction>,
    pub hidden_rows: Option<RowAction>,
    pub hidden_columns: Option<HiddenColumns>,
    pub merged_cells: Option<MergedCells>,
    pub formulas: Option<FormulaResults>,
    pub null: Option<Vec<String>>,
    pub text: Option<TextRule>,
    pub round: bool,
    pub durations: Option<TimeUnit>,
    pub zoneless_times: Option<AssumedZone>,
    pub max_unpacked_mb: Option<u64>,
    columns: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RowAction {
    Skip,
    Keep,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HiddenColumns {
    Keep,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MergedCells {
    /// Each cell of a merged range has the range's value.
    Fill,
    /// The first cell has the value, and the others are NULL.
    First,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FormulaResults {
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
pub(crate) enum AssumedZone {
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
pub(crate) enum ColumnOrigin {
    /// The values come from the file's column of the same name.
    SameName,
    /// The values come from the file's column of this name.
    Renamed(String),
    Formula(Box<Formula>),
}

impl Recipe {
    /// Returns where the recipe of this file or folder is, if it has one.
    pub fn path(data: &Path, options: &ReadOptions) -> PathBuf {
        options.recipe.clone().unwrap_or_else(|| data.with_file_name(name_of(data) + ".toml"))
    }

    pub fn of_file(data: &Path, options: &ReadOptions) -> Result<Self, IngestError> {
        let path = Self::path(data, options);
        let exists = options.recipe.is_some() || path.symlink_metadata().is_ok();
        let recipe = if exists { Self::read(&path)? } else { Self::default() };
        Ok(Self { name: FileLocation::new(&path).file, ..recipe.or_options(options) })
    }

    /// Returns the recipe for a table that a program hands over. Such a table has NULLs of its own and means its text
    /// exactly, unless a recipe says otherwise.
    pub fn of_program(options: &ReadOptions) -> Result<Self, IngestError> {
        let mut recipe = match &options.recipe {
            Some(path) => Self { name: FileLocation::new(path).file, ..Self::read(path)? },
            None => Self { name: "a recipe".into(), ..Self::default() },
        };
        recipe.null.get_or_insert_default();
        recipe.text.get_or_insert(TextRule::Exact);
        recipe.max_unpacked_mb.get_or_insert(u64::MAX);
        Ok(recipe.or_options(options))
    }

    fn read(path: &Path) -> Result<Self, IngestError> {
        let location = FileLocation::new(path);
        let file = File::open(path).map_err(|why| location.unreadable(why))?;
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = String::new();
        decoded.take(MAX_SQL_BYTES as u64 + 1).read_to_string(&mut text).map_err(|why| location.unreadable(why))?;
        if text.len() > MAX_SQL_BYTES {
            return Err(location.error(format!("the recipe is past the limit of {MAX_SQL_BYTES} bytes")));
        }
        toml_edit::de::from_str(&text).map_err(|fault| {
            let before = &text.as_bytes()[..fault.span().map_or(0, |span| span.start).min(text.len())];
            let line = memchr::memchr_iter(b'\n', before).count() as u64 + 1;
            location.error(format!("the recipe is not valid: {}", escape_controls(fault.message()))).at_line(line)
        })
    }

    /// Takes from the options what the recipe does not state.
    fn or_options(self, options: &ReadOptions) -> Self {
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

    /// Returns the end of a refusal. `choices` has the lines of a recipe that would decide, each with what it does.
    pub fn advice(&self, choices: &str) -> String {
        format!("in {}, {choices}", self.name)
    }

    #[inline]
    pub fn is_null_word(&self, text: &str) -> bool {
        self.null.iter().flatten().any(|word| word.trim() == text.trim())
    }

    fn error(&self, message: impl ToString) -> IngestError {
        FileLocation::new(Path::new(&self.name)).error(message)
    }

    /// Returns where each column of the table gets its values.
    pub fn origins(&self, table: &Table) -> Result<Vec<ColumnOrigin>, IngestError> {
        let mut origins = Vec::from_iter(table.columns.iter().map(|_| ColumnOrigin::SameName));
        for (name, sql) in &self.columns {
            let Some((position, _)) = table.column(name).or_else(|| table.column(&name.to_lowercase())) else {
                let near = closest(name, table.columns.iter().map(|column| column.name.as_str()));
                let hint = near.map(|near| format!("; did you mean {}?", excerpt(near))).unwrap_or_default();
                return Err(self.error(format!("table {} has no column {}{hint}", table.name, excerpt(name))));
            };
            let formula = Formula::parse(sql).map_err(|why| self.error(why).in_column(name))?;
            // A column that is only renamed is read as the table's type, so no guess at its type can change it.
            origins[position] = match formula.only_name() {
                Some(field) => ColumnOrigin::Renamed(field.to_owned()),
                None => ColumnOrigin::Formula(Box::new(formula)),
            };
        }
        Ok(origins)
    }
}
