//! Maps a table's columns to a file's columns and to a recipe's formulas.

use orq_catalog::Table;

use crate::error::IngestError;
use crate::layout::{Layout, Want, Wanted};
use crate::recipe::{Feed, Recipe};

/// How a table's columns are made of a file's.
pub(super) struct Mapping {
    pub feeds: Vec<Feed>,
    /// The columns that are read as they are, in the table's order, and then the `inputs`.
    pub wanted: Wanted,
    /// The names that the formulas use.
    pub inputs: Vec<String>,
}

impl Mapping {
    pub fn new(table: &Table, recipe: &Recipe) -> Result<Self, IngestError> {
        let feeds = recipe.feeds(table)?;
        let mut columns = Vec::new();
        let mut inputs = Vec::new();
        for (column, feed) in table.columns.iter().zip(&feeds) {
            let is_text = column.ty.is_text();
            match feed {
                Feed::Own => columns.push(Want { name: column.name.clone(), is_text, is_from_recipe: false }),
                Feed::Renamed(name) => columns.push(Want { name: name.clone(), is_text, is_from_recipe: true }),
                Feed::Formula(formula) => inputs.extend(formula.names.iter().cloned()),
            }
        }
        inputs.sort();
        inputs.dedup();
        columns.extend(inputs.iter().map(|name| Want { name: name.clone(), is_text: false, is_from_recipe: true }));
        Ok(Self { feeds, wanted: Wanted { table: table.name.clone(), columns }, inputs })
    }

    /// The place of the first input among the wanted columns.
    pub fn first_input(&self) -> usize {
        self.wanted.columns.len() - self.inputs.len()
    }

    /// For each column of the table, its field. Those of formulas follow the file's own.
    pub fn fields(&self, layout: &Layout) -> Vec<usize> {
        let mut read = layout.fields.iter().copied();
        let mut computed = layout.width()..;
        let field = |feed: &Feed| if matches!(feed, Feed::Formula(_)) { computed.next() } else { read.next() };
        self.feeds.iter().filter_map(field).collect()
    }
}
