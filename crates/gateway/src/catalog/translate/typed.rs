//! Pieces of translated SQL, with the types that PostgreSQL would give them.

use crate::protocol::types::{Field, Type};

/// An expression in SQLite's SQL that needs no brackets around it.
#[derive(Clone)]
pub struct TypedExpr {
    pub sql: String,
    pub ty: Type,
    /// The parameter's index, if the expression is a parameter.
    pub parameter: Option<usize>,
}

impl TypedExpr {
    pub fn new(sql: impl Into<String>, ty: Type) -> TypedExpr {
        TypedExpr { sql: sql.into(), ty, parameter: None }
    }
}

/// An expression with the name of the column that it gives.
#[derive(Clone)]
pub struct NamedExpr {
    pub name: String,
    pub value: TypedExpr,
}

/// A query in SQLite's SQL, with its columns.
#[derive(Clone)]
pub struct Relation {
    pub sql: String,
    pub fields: Vec<Field>,
}

impl Relation {
    /// Returns whether the SQL is only the name of a recursive query, as that query sees itself.
    pub fn is_name(&self) -> bool {
        !self.sql.contains(' ')
    }
}
