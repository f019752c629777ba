//! The columns that are looked for in a file.

/// The columns to find in a file.
#[derive(Clone)]
pub(crate) struct WantedColumns {
    /// The table's name is for messages.
    pub table: String,
    pub columns: Vec<WantedColumn>,
}

#[derive(Clone)]
pub(crate) struct WantedColumn {
    pub name: String,
    pub is_text: bool,
    /// Whether the name comes from a recipe's `[columns]`, and is not the table's own.
    pub is_from_recipe: bool,
}
