//! The columns that are looked for in a file.

/// The columns to find in a file.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub table: String,
    pub columns: Vec<Want>,
}

#[derive(Clone)]
pub(crate) struct Want {
    pub name: String,
    pub is_text: bool,
    /// The name is in a recipe's `[columns]`, and not the table's own.
    pub is_from_recipe: bool,
}

/// The columns that a file's `key=value` folders give to each of its rows.
pub(crate) type Constants = [(String, Option<String>)];
