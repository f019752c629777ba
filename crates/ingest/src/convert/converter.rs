//! The state of one column while its cells are converted, and the steps that append a value to it.

use std::collections::HashMap;

use orq_catalog::{Column, ColumnData};

use super::messages::{complaint, misfit, null_line};
use super::remark::Remark;
use super::stats::Tally;
use crate::conventions::Sighting;
use crate::layout::{Custom, Layout};
use crate::recipe::Recipe;

/// What is done with a column, besides checking it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    pub is_held: bool,
    pub is_summarised: bool,
    /// Rows are matched by it.
    pub is_key: bool,
    /// Its values come from a recipe's SQL, which has NULLs of its own.
    pub is_computed: bool,
}

/// Checks one column's cells, and holds them if it is kept.
pub(crate) struct Converter<'a> {
    pub column: Column,
    pub data: Option<ColumnData>,
    pub tally: Tally,
    /// Each kind of remark, with the first line that earned it.
    pub remarks: Vec<(Remark, u64)>,
    pub(super) recipe: &'a Recipe,
    pub(super) role: Role,
    pub(super) custom: Custom,
    pub(super) is_parquet: bool,
    pub(super) scale: u32,
    pub(super) is_text: bool,
    pub(super) is_numeric: bool,
    pub(super) has_null_words: bool,
    pub(super) currency: Option<char>,
    /// The first number with two readings, and its line.
    pub(super) first_ambiguous: Option<(String, u64)>,
    pub(super) has_whole_number: bool,
    pub(super) has_offset: bool,
    pub(super) has_zoneless_time: bool,
    /// A `CHECK`'s texts by their plain form, once one is needed. `None` where two have the same.
    pub(super) listed: HashMap<String, Option<String>>,
}

impl<'a> Converter<'a> {
    pub fn new(column: Column, role: Role, recipe: &'a Recipe) -> Self {
        Self {
            data: role.is_held.then(|| ColumnData::new(&column)),
            tally: Tally::default(),
            remarks: Vec::new(),
            recipe,
            role,
            custom: Custom::Unknown,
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
        self.custom = layout.custom;
        self.is_parquet = layout.is_parquet;
        self.tally.sum = 0;
        self.first_ambiguous = None;
        self.has_whole_number = false;
        self.remarks.clear();
    }

    pub(super) fn sighting<'t>(&'t self, text: &'t str, line: u64) -> Sighting<'t> {
        Sighting { text, line, column: &self.column.name }
    }

    /// The complaint about a text that is no value of the column's type. One without digits may stand for none.
    #[cold]
    pub(super) fn no_value(&self, text: &str, why: &str) -> String {
        let complaint = complaint(text, why);
        if text.contains(char::is_numeric) && !text.starts_with('#') {
            return complaint;
        }
        format!("{complaint}; {}", self.recipe.advice(&format!("{} makes it NULL", null_line(text))))
    }

    pub(super) fn push_null(&mut self) -> Result<(), String> {
        self.data.as_mut().map_or_else(|| self.column.check_null(), ColumnData::push_null).map_err(misfit)?;
        self.tally.nulls += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn push_units(&mut self, units: i128) -> Result<(), String> {
        match &mut self.data {
            Some(data) => data.push_units(units).map_err(misfit)?,
            None => _ = self.column.encode_units(units).map_err(misfit)?,
        }
        self.tally.add_units(units);
        if self.role.is_summarised {
            self.tally.bound_units(units);
        }
        Ok(())
    }

    pub(super) fn remark(&mut self, remark: Remark, line: u64) {
        if self.remarks.iter().all(|(earlier, _)| *earlier != remark) {
            self.remarks.push((remark, line));
        }
    }
}
