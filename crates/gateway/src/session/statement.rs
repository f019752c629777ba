//! Prepared statements, and the portals that bind them to values.

use std::collections::VecDeque;
use std::rc::Rc;

use orq_engine::Value;
use orq_planner::Parameter;

use crate::protocol::copy::CopyFormat;
use crate::protocol::types::{Field, Type};
use crate::protocol::wire::Formats;
use crate::sql::command::Command;
use crate::sql::placeholders::Placeholder;
use crate::sql::script::StatementText;

/// A prepared statement.
pub struct Statement {
    pub text: StatementText,
    pub action: Action,
    pub parameters: Vec<Type>,
    /// The columns of the result. A statement that gives no rows has none.
    pub fields: Vec<Field>,
}

/// What running a statement does.
pub enum Action {
    /// The statement is empty.
    Nothing,
    Command(Command),
    Declare {
        cursor: String,
        is_held: bool,
        query: Rc<Statement>,
    },
    Copy {
        query: Rc<Statement>,
        format: CopyFormat,
    },
    /// A query of the catalog, translated into SQLite's SQL.
    CatalogQuery(String),
    /// A query for the engine.
    Query {
        is_explained: bool,
        placeholders: Vec<Placeholder>,
    },
}

/// A statement with the values of its parameters. A cursor is a portal too.
pub struct Portal {
    pub statement: Rc<Statement>,
    pub values: Vec<Parameter>,
    /// The formats of the result's columns.
    pub formats: Formats,
    /// A cursor `WITH HOLD` outlasts its transaction.
    pub is_held: bool,
    /// Once the statement has run, this holds the rows that are still to be sent.
    pub outcome: Option<Outcome>,
}

impl Portal {
    pub fn new(statement: Rc<Statement>, values: Vec<Parameter>, formats: Formats) -> Portal {
        Portal { statement, values, formats, is_held: false, outcome: None }
    }
}

/// What a statement gave.
pub struct Outcome {
    /// The command tag, such as `SELECT`, without its count of rows.
    pub tag: &'static str,
    pub rows: VecDeque<Vec<Value>>,
}

impl Outcome {
    pub fn new(tag: &'static str, rows: Vec<Vec<Value>>) -> Outcome {
        Outcome { tag, rows: rows.into() }
    }
}
