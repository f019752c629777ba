//! Decides who answers a statement, and finds the types of its parameters and columns. Nothing runs here.

use std::rc::Rc;

use orq_engine::{SqlType, StatementKind};

use crate::catalog;
use crate::command::Command;
use crate::connection::Connection;
use crate::fault::{Fault, NOT_SUPPORTED, Result, SYNTAX};
use crate::mentions::{self, Mention};
use crate::script::Piece;
use crate::types::*;

pub struct Statement {
    pub piece: Piece,
    pub action: Action,
    pub parameters: Vec<Type>,
    /// Empty if it gives no rows.
    pub fields: Vec<Field>,
}

pub enum Action {
    Nothing,
    Command(Command),
    Declare {
        cursor: String,
        is_held: bool,
        query: Rc<Statement>,
    },
    /// In SQLite's SQL.
    Lookup(String),
    Query {
        is_explained: bool,
        mentions: Vec<Mention>,
    },
}

impl Connection<'_> {
    /// `declared` has [`UNKNOWN`] for each parameter whose type is left to the gateway.
    pub fn prepare(&mut self, piece: Piece, declared: &[Type]) -> Result<Rc<Statement>> {
        let mut statement =
            Statement { piece, action: Action::Nothing, parameters: declared.to_vec(), fields: Vec::new() };
        self.resolve(&mut statement).map_err(|fault| statement.piece.locate(fault))?;
        for ty in statement.parameters.iter_mut() {
            *ty = ty.or(TEXT);
        }
        Ok(Rc::new(statement))
    }

    fn resolve(&mut self, statement: &mut Statement) -> Result {
        let command = Command::parse(&statement.piece.words())?;
        if statement.piece.text().is_empty() {
            return Ok(());
        } else if !command.as_ref().is_some_and(Command::ends_failure) {
            self.transaction.check()?;
        }
        match command {
            Some(Command::Declare { cursor, is_held, query_at }) => {
                let piece = statement.piece.after(query_at);
                if Command::parse(&piece.words())?.is_some() {
                    return Err(Fault::new(SYNTAX, "syntax error: a cursor needs a query"));
                }
                let query = self.prepare(piece, &statement.parameters)?;
                statement.parameters.clone_from(&query.parameters);
                statement.action = Action::Declare { cursor, is_held, query };
            }
            Some(command) => {
                statement.fields = match &command {
                    Command::Show(Some(name)) => vec![Field::new(name, TEXT)],
                    Command::Show(None) => vec![Field::new("name", TEXT), Field::new("setting", TEXT)],
                    Command::Fetch { cursor, is_shown: true, .. } => self.portal(cursor)?.statement.fields.clone(),
                    _ => Vec::new(),
                };
                statement.action = Action::Command(command);
            }
            None if catalog::answers(&statement.piece, &self.pool.tables) => {
                let (sql, fields) = self.catalog()?.translate(statement.piece.text(), &mut statement.parameters)?;
                statement.action = Action::Lookup(sql);
                statement.fields = fields;
            }
            None => self.resolve_query(statement)?,
        }
        Ok(())
    }

    fn resolve_query(&self, statement: &mut Statement) -> Result {
        let mentions = mentions::find(&statement.piece);
        let text = statement.piece.text();
        let parameters = &mut statement.parameters;
        parameters.resize(mentions.iter().fold(parameters.len(), |count, it| count.max(it.place + 1)), UNKNOWN);
        let types: Vec<_> =
            parameters.iter().map(|ty| engine_type(ty.element().unwrap_or(*ty))).collect::<Result<_>>()?;
        let sql = mentions::to_describe(text, &mentions);
        let description = self.pool.describe(&sql, &types).map_err(|fault| fault.in_place_of(&sql, text))?;
        for Mention { place, list, .. } in &mentions {
            let inferred = description.parameters.get(*place).map_or(TEXT, |ty| Type::of(*ty));
            parameters[*place] = parameters[*place].or(if list.is_some() { inferred.array() } else { inferred });
            if parameters[*place].element().is_some() != list.is_some() {
                let message = format!("${} must be a list directly inside ANY or ALL, and nowhere else", place + 1);
                return Err(Fault::new("42804", message));
            }
        }
        let is_explained = description.kind == StatementKind::Explain;
        // A parameter's value may widen a column.
        let has_widths = statement.parameters.is_empty() && !is_explained;
        let fields = description.columns.iter().map(|column| Field::of(&column.name, column.ty));
        statement.fields = fields.map(|it| if has_widths { it } else { Field { modifier: -1, ..it } }).collect();
        statement.action = Action::Query { is_explained, mentions };
        Ok(())
    }
}

/// `None` for text, which takes the type of its place as a quoted literal does.
fn engine_type(ty: Type) -> Result<Option<SqlType>> {
    Ok(Some(match ty {
        BOOL => SqlType::Boolean,
        INT2 | INT4 => SqlType::Integer,
        INT8 | OID => SqlType::BigInt,
        NUMERIC => SqlType::Decimal { precision: 18, scale: 1 },
        FLOAT4 | FLOAT8 => SqlType::Double,
        DATE => SqlType::Date,
        TIMESTAMP => SqlType::Timestamp,
        _ if ty.is_text() => return Ok(None),
        _ => {
            let hint = "a parameter is a boolean, a number, text, a date, a timestamp without a zone, or a list";
            return Err(
                Fault::new(NOT_SUPPORTED, format!("a parameter of type id {} is not supported", ty.0)).hint(hint)
            );
        }
    }))
}
