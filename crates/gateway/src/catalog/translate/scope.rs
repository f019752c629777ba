//! The columns that the expressions of one `SELECT` can name.

use super::typed::{NamedExpr, TypedExpr};
use crate::protocol::types::TEXT;

pub struct Scope {
    pub columns: Vec<ScopeColumn>,
    /// The lengths, as SQL, of the arrays that set-returning functions such as `unnest` give in the select list. The
    /// `SELECT` has a row for each index of the longest.
    set_lengths: Vec<String>,
    /// The alias of the table of those indexes.
    index_alias: String,
}

pub struct ScopeColumn {
    pub table: String,
    pub name: String,
    pub value: TypedExpr,
    /// `USING` has merged this column into one on its left, so only its table's name still finds it.
    pub is_merged: bool,
}

impl Scope {
    pub fn new(index_alias: String) -> Scope {
        Scope { columns: Vec::new(), set_lengths: Vec::new(), index_alias }
    }

    /// Returns the columns of one table, or without a table those that a bare name can mean.
    pub fn visible(&self, table: Option<&str>) -> impl Iterator<Item = &ScopeColumn> {
        self.columns.iter().filter(move |column| match table {
            Some(table) => column.table == table,
            None => !column.is_merged,
        })
    }

    /// Returns what `*` or `table.*` stands for.
    pub fn wildcard(&self, table: Option<&str>) -> Vec<NamedExpr> {
        self.visible(table).map(|column| NamedExpr { name: column.name.clone(), value: column.value.clone() }).collect()
    }

    /// Gives the `SELECT` a row for each element of `array`, and returns the element that belongs to the row.
    pub fn expand(&mut self, array: TypedExpr) -> TypedExpr {
        let element = format!("({} ->> {}.key)", array.sql, self.index_alias);
        self.set_lengths.push(format!("coalesce(json_array_length({}), 0)", array.sql));
        TypedExpr::new(element, array.ty.element().unwrap_or(TEXT))
    }

    /// Returns the table of indexes that `FROM` needs, if any array was expanded.
    pub fn index_table(&self) -> Option<String> {
        if self.set_lengths.is_empty() {
            return None;
        }
        Some(format!("json_each(series(1, max(0, {}))) AS {}", self.set_lengths.join(", "), self.index_alias))
    }
}
