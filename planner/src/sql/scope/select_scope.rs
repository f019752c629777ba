//! The scope of one `SELECT`: the columns that it sees, and what its expressions have asked for so far.

use std::collections::BTreeMap;

use sqlparser::ast::{self, NamedWindowDefinition};
use sqlparser::tokenizer::Span;

use super::relation::{Field, Subquery};
use super::windows::Windows;
use crate::logical::{Aggregate, ColumnId, Expr};
use crate::sql::types::Typed;

/// The state of one `SELECT` while it is bound.
#[derive(Default)]
pub struct Scope {
    /// The columns of its `FROM`.
    pub fields: Vec<Field>,
    /// This names the clause being bound, if aggregates and windows are not allowed there.
    pub no_aggregates_in: Option<&'static str>,
    pub inside_window: bool,
    /// The subqueries that have not yet been joined to the plan.
    pub subqueries: Vec<Subquery>,
    /// The subqueries in the arguments of aggregates, which are joined below the grouping.
    pub early_subqueries: Vec<Subquery>,
    /// The keys of its `GROUP BY`.
    pub keys: Vec<Expr>,
    /// The groups' columns that hold computed keys. They stand in as soon as such an expression is bound, since the
    /// one around it may be simplified until the key cannot be found in it.
    pub computed_keys: Vec<(ColumnId, Expr)>,
    pub has_sets: bool,
    /// With grouping sets, each key has here the item of the select list that it stands for, if there is one.
    pub key_items: Vec<Option<usize>>,
    /// Items that repeat another's value but are a key of their own, each with the column that holds the copy.
    pub copied_items: BTreeMap<usize, (ColumnId, Expr)>,
    /// Keys with subqueries, which binding again would make into other ones.
    pub written_keys: Vec<(ast::Expr, Typed)>,
    pub aggregates: Vec<(ColumnId, Aggregate)>,
    /// Windows that percentiles need below the grouping, partitioned by its keys too.
    pub early_windows: Windows,
    pub windows: Windows,
    pub named_windows: Vec<NamedWindowDefinition>,
    /// Calls of `GROUPING`, with the keys that each asks about.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    /// Each use of a column outside an aggregate is kept, for the message if it is not grouped.
    pub mentions: Vec<ColumnMention>,
}

/// A place where the query names a column.
pub struct ColumnMention {
    pub expr: Expr,
    pub name: String,
    pub span: Span,
}

impl Scope {
    /// Returns a scope over these columns, for a clause that allows no aggregates.
    pub fn over(fields: Vec<Field>, place: &'static str) -> Scope {
        Scope { fields, no_aggregates_in: Some(place), ..Scope::default() }
    }
}
