//! Maps a table's columns to a file's columns and to a recipe's formulas.

use orq_catalog::Table;

use crate::error::IngestError;
use crate::layout::{Layout, WantedColumn, WantedColumns};
use crate::recipe::{ColumnOrigin, Recipe};

/// How a table's columns are made of a file's.
pub(super) struct ColumnMapping {
    /// There is one origin for each column of the table.
    pub origins: Vec<ColumnOrigin>,
    /// The columns that are read as they are, in the table's order, and then the `inputs`.
    pub wanted: WantedColumns,
    /// The names that the formulas use.
    pub inputs: Vec<String>,
}

impl ColumnMapping {
    pub fn new(table: &Table, recipe: &Recipe) -> Result<Self, IngestError> {
        let origins = recipe.origins(table)?;
        let mut columns = Vec::new();
        let mut inputs = Vec::new();
        for (column, origin) in table.columns.iter().zip(&origins) {
            let is_text = column.ty.is_text();
            match origin {
                ColumnOrigin::SameName => {
                    columns.push(WantedColumn { name: column.name.clone(), is_text, is_from_recipe: false })
                }
                ColumnOrigin::Renamed(name) => {
                    columns.push(WantedColumn { name: name.clone(), is_text, is_from_recipe: true })
                }
                ColumnOrigin::Formula(formula) => inputs.extend(formula.names.iter().cloned()),
            }
        }
        inputs.sort();
        inputs.dedup();
        columns.extend(inputs.iter().map(|name| WantedColumn {
            name: name.clone(),
            is_text: false,
            is_from_recipe: true,
        }));
        Ok(Self { origins, wanted: WantedColumns { table: table.name.clone(), columns }, inputs })
    }

    /// Returns the position of the first input among the wanted columns.
    pub fn first_input(&self) -> usize {
        self.wanted.columns.len() - self.inputs.len()
    }

    /// Returns the field of each column of the table. The fields of formulas follow the file's own.
    pub fn fields(&self, layout: &Layout) -> Vec<usize> {
        let mut file_fields = layout.fields.iter().copied();
        let mut formula_fields = layout.width()..;
        let field_of = |origin: &ColumnOrigin| match origin {
            ColumnOrigin::SameName | ColumnOrigin::Renamed(_) => file_fields.next(),
            ColumnOrigin::Formula(_) => formula_fields.next(),
        };
        self.origins.iter().filter_map(field_of).collect()
    }
}
