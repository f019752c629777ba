//! The state of one column while its cells are converted, and the steps that append a value to it.

use std::collections::HashMap;

use orq_catalog::{Column, ColumnData};

use super::messages::{complaint, misfit_message, null_line};
use super::remark::Remark;
use super::stats::ColumnStats;
use crate::conventions::Occurrence;
use crate::layout::{Layout, NumberStyle};
use crate::recipe::Recipe;

/// What is done with a column, besides checking it.
#[derive(Clone, Copy, Default)]
pub(crate) struct ColumnRole {
    /// Whether its values are kept in memory.
    pub is_held: bool,
    /// Whether its least and greatest values are tracked.
    pub is_summarised: bool,
    /// Whether rows are matched by it.
    pub is_key: bool,
    /// Whether its values come from a recipe's SQL, which has NULLs of its own.
    pub is_computed: bool,
}

/// A number that reads differently under the two decimal marks.
pub(super) struct AmbiguousNumber {
    pub text: String,
    pub line: u64,
}

/// Checks one column's cells, and holds them if it is kept.
pub(crate) struct Converter<'a> {
    pub column: Column,
    /// The values are here if the column is held.
    pub data: Option<ColumnData>,
    pub stats: ColumnStats,
    /// This holds each kind of remark once, with the first line to which it applies.
    pub remarks: Vec<(Remark, u64)>,
    pub(super) recipe: &'a Recipe,
    pub(super) role: ColumnRole,
    pub(super) number_style: NumberStyle,
    pub(super) is_parquet: bool,
    pub(super) scale: u32,
    pub(super) is_text: bool,
    pub(super) is_numeric: bool,
    pub(super) has_null_words: bool,
    pub(super) currency: Option<char>,
    pub(super) first_ambiguous: Option<AmbiguousNumber>,
    pub(super) has_whole_number: bool,
    pub(super) has_offset: bool,
    pub(super) has_zoneless_time: bool,
    /// This maps the cleaned, lower-case form of each text in the column's `CHECK` to that text, or to `None` where two
    /// have the same form. It is filled on first use.
    pub(super) listed: HashMap<String, Option<String>>,
}

impl<'a> Converter<'a> {
    pub fn new(column: Column, role: ColumnRole, recipe: &'a Recipe) -> Self {
        Self {
            data: role.is_held.then(|| ColumnData::new(&column)),
            stats: ColumnStats::default(),
            remarks: Vec::new(),
            recipe,
            role,
            number_style: NumberStyle::Unknown,
            is_parquet: false,
            scale: column.ty.scale(),
            is_text: column.ty.is_text(),
            is_numeric: column.ty.is_numeric(),
            has_null_words: !role.is_computed && recipe.null.as_ref().is_some_and(|words| !words.is_empty()),
            currency: None,
            first_ambiguous: None,
            has_whole_number: false,
            has_offset: false,
            has_zoneless_time: false,
            listed: HashMap::new(),
            column,
        }
    }

    pub fn start_file(&mut self, layout: &Layout) {
        self.number_style = layout.number_style;
        self.is_parquet = layout.is_parquet;
        self.stats.sum = 0;
        self.first_ambiguous = None;
        self.has_whole_number = false;
        self.remarks.clear();
    }

    pub(super) fn occurrence<'t>(&'t self, text: &'t str, line: u64) -> Occurrence<'t> {
        Occurrence { text, line, column: &self.column.name }
    }

    /// Returns the message for a text that is no value of the column's type. One without digits may stand for NULL.
    #[cold]
    pub(super) fn no_value(&self, text: &str, why: &str) -> String {
        let message = complaint(text, why);
        if text.contains(char::is_numeric) && !text.starts_with('#') {
            return message;
        }
        format!("{message}; {}", self.recipe.advice(&format!("{} makes it NULL", null_line(text))))
    }

    pub(super) fn push_null(&mut self) -> Result<(), String> {
        match &mut self.data {
            Some(data) => data.push_null().map_err(misfit_message)?,
            None => self.column.check_null().map_err(misfit_message)?,
        }
        self.stats.nulls += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn push_units(&mut self, units: i128) -> Result<(), String> {
        match &mut self.data {
            Some(data) => data.push_units(units).map_err(misfit_message)?,
            None => {
                self.column.encode_units(units).map_err(misfit_message)?;
            }
        }
        self.stats.add_units(units);
        if self.role.is_summarised {
            self.stats.bound_units(units);
        }
        Ok(())
    }

    pub(super) fn remark(&mut self, remark: Remark, line: u64) {
        if self.remarks.iter().all(|(earlier, _)| *earlier != remark) {
            self.remarks.push((remark, line));
        }
    }
}
