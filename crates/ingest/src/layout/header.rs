//! Matches a row's names to the columns that are wanted.

use orq_catalog::closest;
use orq_error::{escape_controls, excerpt};
use unicode_normalization::UnicodeNormalization;

use super::messages::list;
use super::wanted::{Constants, Want, Wanted};
use crate::recipe::Recipe;
use crate::record::Record;

/// Ways to compare names, the strictest first. A field serves one column, so `a_b` and `ab` can stand side by side.
const SPELLINGS: [fn(&str) -> String; 3] = [|name| name.trim().to_owned(), |name| name.trim().to_lowercase(), loose];

/// A name without case, spacing or invisible marks, and with its accents composed.
pub(super) fn loose(name: &str) -> String {
    let counts = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '.' | '\u{feff}' | '\u{200b}');
    name.nfc().filter(counts).flat_map(char::to_lowercase).collect()
}

pub(super) struct Match {
    /// For each wanted column, its field.
    pub fields: Vec<Option<usize>>,
    /// A column that two fields name equally well.
    doubled: Option<usize>,
    names: Vec<String>,
}

impl Match {
    pub fn new(names: Vec<String>, wanted: &Wanted) -> Self {
        let mut fields = vec![None; wanted.columns.len()];
        let mut doubled = None;
        let mut is_taken = vec![false; names.len()];
        for spell in SPELLINGS {
            let spelled = Vec::from_iter(names.iter().map(|name| spell(name)));
            for (position, want) in wanted.columns.iter().enumerate() {
                let name = spell(&want.name);
                if fields[position].is_some() || name.is_empty() {
                    continue;
                }
                // A recipe may use a field any number of times.
                let is_free = |field: &usize| want.is_from_recipe || !is_taken[*field];
                let mut found = (0..names.len()).filter(|field| spelled[*field] == name).filter(is_free);
                fields[position] = found.next();
                doubled = doubled.or(found.next().map(|_| position));
                if let (Some(field), false) = (fields[position], want.is_from_recipe) {
                    is_taken[field] = true;
                }
            }
        }
        Self { fields, doubled, names }
    }

    pub fn found(&self) -> usize {
        self.fields.iter().flatten().count()
    }

    /// The names in the header that no column uses.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        let unused = self.names.iter().enumerate().filter(|(field, _)| !self.fields.contains(&Some(*field)));
        unused.map(|(_, name)| name.trim()).filter(|name| !name.is_empty())
    }

    fn missing<'a>(&self, wanted: &'a Wanted) -> Vec<&'a Want> {
        wanted.columns.iter().zip(&self.fields).filter(|(_, field)| field.is_none()).map(|(want, _)| want).collect()
    }

    /// Why the row will not do as the header.
    pub fn fault(&self, wanted: &Wanted) -> Option<String> {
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
        let alike = missing.iter().filter(|want| want.is_from_recipe == first.is_from_recipe);
        let user = if first.is_from_recipe { "the recipe uses".into() } else { format!("table {} has", wanted.table) };
        Some(format!("the header lacks {}, which {user}{hint}", list(alike.map(|want| want.name.as_str()))))
    }

    /// A recipe that takes each missing column from an unused one: that with a like name, or else the next.
    pub fn starter_recipe(&self, wanted: &Wanted, recipe: &Recipe) -> Option<String> {
        let missing = Vec::from_iter(self.missing(wanted).into_iter().filter(|want| !want.is_from_recipe));
        missing.first()?;
        let mut unused = Vec::from_iter(self.unused());
        let mut sources = Vec::new();
        for want in &missing {
            let near = closest(&want.name, unused.iter().copied());
            unused.retain(|name| Some(*name) != near);
            sources.push(near);
        }
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let all =
            Vec::from_iter(self.names.iter().filter(|name| !name.trim().is_empty()).map(|name| quoted(name.trim())));
        let mut lines = vec![format!("# The file's columns: {}", all.join(", ")), "[columns]".into()];
        let mut unused = unused.into_iter();
        for (want, near) in missing.iter().zip(sources) {
            let key = toml_edit::Key::new(want.name.as_str());
            lines.push(match near.or_else(|| unused.next()) {
                Some(name) => format!("{key} = {}", toml_edit::Value::from(quoted(name))),
                None => format!("# {key} = 'NULL'"),
            });
        }
        let lines = Vec::from_iter(lines.iter().map(|line| escape_controls(line)));
        Some(format!("start from this recipe, as {}, and check each guess in it:\n{}", recipe.name, lines.join("\n")))
    }
}

/// The header's names, and then those of the constants. A file that has such a column itself keeps its own.
pub(super) fn names_with(header: &Record, constants: &Constants) -> Vec<String> {
    let mut names = Vec::from_iter((0..header.cells.len()).map(|field| header.spelled(field).into_owned()));
    for (key, _) in constants {
        let is_own = names.iter().any(|name| loose(name) == loose(key));
        names.push(if is_own { String::new() } else { key.clone() });
    }
    names
}
