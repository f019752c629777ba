//! The binder's state: what names mean in each enclosing query, and what its expressions have asked for so far.

mod binder;
mod relation;
mod select_scope;
mod windows;

pub use binder::{Binder, CommonTable, Recursion, missing};
pub use relation::{Field, OrderedRelation, Relation, Subquery, attach, defined};
pub use select_scope::{ColumnMention, Scope};
