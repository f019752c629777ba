//! What names mean at each level of a query, and what its expressions have asked for so far.

use std::collections::BTreeMap;

use sqlparser::ast::{self, NamedWindowDefinition};
use sqlparser::tokenizer::Span;

use super::relation::{Field, Subquery};
use super::windows::Windows;
use crate::logical::{Aggregate, ColumnId, Expr};
use crate::sql::types::Typed;

/// One `SELECT`.
#[derive(Default)]
pub struct Level {
    pub fields: Vec<Field>,
    /// The place being bound, if aggregates and windows are not allowed there.
    pub plain: Option<&'static str>,
    pub inside_window: bool,
    pub subqueries: Vec<Subquery>,
    /// Subqueries in the arguments of aggregates.
    pub early_subqueries: Vec<Subquery>,
    pub keys: Vec<Expr>,
    /// The groups' columns that hold computed keys. They stand in as soon as such an expression is bound, since the
    /// one around it may be simplified until the key cannot be found in it.
    pub computed_keys: Vec<(ColumnId, Expr)>,
    pub has_sets: bool,
    /// With grouping sets, the item of the select list that each key stands for, if it has one.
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
    /// Each use of a column outside an aggregate, for the message if it is not grouped.
    pub mentions: Vec<(Expr, String, Span)>,
}

impl Level {
    pub fn over(fields: Vec<Field>, place: &'static str) -> Level {
        Level { fields, plain: Some(place), ..Level::default() }
    }
}
