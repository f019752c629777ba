//! Matches a row's names to the columns that are wanted.

use orq_catalog::closest;
use orq_error::{escape_controls, excerpt};
use unicode_normalization::UnicodeNormalization;

use super::messages::list;
use super::wanted::{WantedColumn, WantedColumns};
use crate::parts::PartitionColumn;
use crate::recipe::Recipe;
use crate::record::Record;

/// Names are compared in each of these forms, the strictest first. A field serves only one column, so `a_b` and `ab`
/// can stand side by side.
const NORMAL_FORMS: [fn(&str) -> String; 3] =
    [|name| name.trim().to_owned(), |name| name.trim().to_lowercase(), loose_name];

/// Returns a name without case, spacing or invisible marks, and with its accents composed.
pub(super) fn loose_name(name: &str) -> String {
    let counts = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '.' | '\u{feff}' | '\u{200b}');
    name.nfc().filter(counts).flat_map(char::to_lowercase).collect()
}

/// The result of matching one row's names to the wanted columns.
pub(super) struct HeaderMatch {
    /// This holds the field of each wanted column, where one was found.
    pub fields: Vec<Option<usize>>,
    /// The first wanted column that two fields name equally well.
    doubled: Option<usize>,
    names: Vec<String>,
}

impl HeaderMatch {
    pub fn new(names: Vec<String>, wanted: &WantedColumns) -> Self {
        let mut fields = vec![None; wanted.columns.len()];
        let mut doubled = None;
        let mut is_taken = vec![false; names.len()];
        for normalise in NORMAL_FORMS {
            let normalised = Vec::from_iter(names.iter().map(|name| normalise(name)));
            for (position, column) in wanted.columns.iter().enumerate() {
                let name = normalise(&column.name);
                if fields[position].is_some() || name.is_empty() {
                    continue;
                }
                // A recipe may use a field any number of times.
                let is_free = |field: usize| column.is_from_recipe || !is_taken[field];
                let mut matching = (0..names.len()).filter(|field| normalised[*field] == name && is_free(*field));
                let Some(field) = matching.next() else { continue };
                if matching.next().is_some() {
                    doubled.get_or_insert(position);
                }
                fields[position] = Some(field);
                if !column.is_from_recipe {
                    is_taken[field] = true;
                }
            }
        }
        Self { fields, doubled, names }
    }

    pub fn found(&self) -> usize {
        self.fields.iter().flatten().count()
    }

    /// Returns the names in the header that no column uses.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        let unused = self.names.iter().enumerate().filter(|(field, _)| !self.fields.contains(&Some(*field)));
        unused.map(|(_, name)| name.trim()).filter(|name| !name.is_empty())
    }

    fn missing<'a>(&self, wanted: &'a WantedColumns) -> Vec<&'a WantedColumn> {
        let mut missing = Vec::new();
        for (column, field) in wanted.columns.iter().zip(&self.fields) {
            if field.is_none() {
                missing.push(column);
            }
        }
        missing
    }

    /// Returns why the row cannot be the header, if it cannot.
    pub fn fault(&self, wanted: &WantedColumns) -> Option<String> {
        let missing = self.missing(wanted);
        let Some(first) = missing.first() else {
            let name = excerpt(&wanted.columns[self.doubled?].name);
            return Some(format!("the header names column {name} twice"));
        };
        let hint = match closest(&first.name, self.unused()) {
            Some(near) => format!("; is '{}' meant to be {}?", excerpt(near), excerpt(&first.name)),
            None if self.unused().next().is_some() => format!("; its other names are {}", list(self.unused())),
            None => String::new(),
        };
        let alike = missing.iter().filter(|column| column.is_from_recipe == first.is_from_recipe);
        let user = if first.is_from_recipe { "the recipe uses".into() } else { format!("table {} has", wanted.table) };
        Some(format!("the header lacks {}, which {user}{hint}", list(alike.map(|column| column.name.as_str()))))
    }

    /// Drafts a recipe that takes each missing column from an unused one: the one with a similar name, or else the
    /// next.
    pub fn starter_recipe(&self, wanted: &WantedColumns, recipe: &Recipe) -> Option<String> {
        let missing = Vec::from_iter(self.missing(wanted).into_iter().filter(|column| !column.is_from_recipe));
        if missing.is_empty() {
            return None;
        }
        let mut unused = Vec::from_iter(self.unused());
        let mut similar_names = Vec::new();
        for column in &missing {
            let near = closest(&column.name, unused.iter().copied());
            unused.retain(|name| Some(*name) != near);
            similar_names.push(near);
        }
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let all =
            Vec::from_iter(self.names.iter().filter(|name| !name.trim().is_empty()).map(|name| quoted(name.trim())));
        let mut lines = vec![format!("# The file's columns: {}", all.join(", ")), "[columns]".into()];
        let mut unused = unused.into_iter();
        for (column, near) in missing.iter().zip(similar_names) {
            let key = toml_edit::Key::new(column.name.as_str());
            lines.push(match near.or_else(|| unused.next()) {
                Some(name) => format!("{key} = {}", toml_edit::Value::from(quoted(name))),
                None => format!("# {key} = 'NULL'"),
            });
        }
        let lines = Vec::from_iter(lines.iter().map(|line| escape_controls(line)));
        Some(format!("start from this recipe, as {}, and check each guess in it:\n{}", recipe.name, lines.join("\n")))
    }
}

/// Returns the header's names, followed by those of the partition columns. A file that has such a column itself keeps
/// its own, so the partition column's name is left empty.
pub(super) fn field_names(header: &Record, partition_columns: &[PartitionColumn]) -> Vec<String> {
    let mut names = Vec::from_iter((0..header.cells.len()).map(|field| header.to_text(field).into_owned()));
    for column in partition_columns {
        let is_in_file = names.iter().any(|name| loose_name(name) == loose_name(&column.name));
        names.push(if is_in_file { String::new() } else { column.name.clone() });
    }
    names
}
