//! Decides who answers a statement, and finds the types of its parameters and columns. Nothing runs here.

use std::rc::Rc;

use orq_engine::{SqlType, StatementKind};

use super::connection::Connection;
use super::statement::{Action, Statement};
use crate::error::{PgError, Result};
use crate::protocol::types::*;
use crate::sql::command::Command;
use crate::sql::copy::{self, CopyTo};
use crate::sql::placeholders;
use crate::sql::script::StatementText;
use crate::{catalog, sqlstate};

impl Connection<'_> {
    /// `declared` has [`UNKNOWN`] for each parameter whose type is left to the gateway.
    pub fn prepare(&mut self, text: StatementText, declared: &[Type]) -> Result<Rc<Statement>> {
        let mut statement =
            Statement { text, action: Action::Nothing, parameters: declared.to_vec(), fields: Vec::new() };
        self.resolve(&mut statement).map_err(|error| statement.text.locate(error))?;
        for ty in &mut statement.parameters {
            *ty = ty.or(TEXT);
        }
        Ok(Rc::new(statement))
    }

    fn resolve(&mut self, statement: &mut Statement) -> Result {
        let command = Command::parse(&statement.text.words())?;
        if statement.text.as_str().is_empty() {
            return Ok(());
        }
        if !command.as_ref().is_some_and(Command::ends_failure) {
            self.transaction.check_not_failed()?;
        }
        match command {
            Some(Command::Declare { cursor, is_held, query_at }) => {
                let query = self.prepare_inner(statement.text.skip(query_at), statement, "a cursor")?;
                statement.action = Action::Declare { cursor, is_held, query };
            }
            Some(Command::Copy) => {
                let CopyTo { query, options } = copy::parse(&statement.text)?;
                let query = self.prepare_inner(query, statement, "COPY")?;
                statement.action = Action::Copy { format: options.format(&query.fields)?, query };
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
            None if catalog::answers(&statement.text, &self.pool.tables) => {
                let relation = self.catalog()?.translate(statement.text.as_str(), &mut statement.parameters)?;
                statement.action = Action::CatalogQuery(relation.sql);
                statement.fields = relation.fields;
            }
            None => self.resolve_query(statement)?,
        }
        Ok(())
    }

    /// Prepares the query inside a statement, which takes over its parameters.
    fn prepare_inner(&mut self, text: StatementText, outer: &mut Statement, what: &str) -> Result<Rc<Statement>> {
        if Command::parse(&text.words())?.is_some() {
            return Err(PgError::new(sqlstate::SYNTAX_ERROR, format!("syntax error: {what} needs a query")));
        }
        let query = self.prepare(text, &outer.parameters)?;
        outer.parameters.clone_from(&query.parameters);
        Ok(query)
    }

    /// Has the engine describe a query, and gives each parameter without a type the one that the engine infers.
    fn resolve_query(&self, statement: &mut Statement) -> Result {
        let placeholders = placeholders::find(&statement.text);
        let text = statement.text.as_str();
        let parameters = &mut statement.parameters;
        let needed = placeholders.iter().map(|placeholder| placeholder.index + 1).max().unwrap_or(0);
        parameters.resize(parameters.len().max(needed), UNKNOWN);
        let types: Vec<_> =
            parameters.iter().map(|ty| engine_type(ty.element().unwrap_or(*ty))).collect::<Result<_>>()?;
        let sql = placeholders::rewrite_to_describe(text, &placeholders);
        let description = self.pool.describe(&sql, &types).map_err(|error| error.after_rewrite(&sql, text))?;
        for placeholder in &placeholders {
            let index = placeholder.index;
            let inferred = description.parameters.get(index).map_or(TEXT, |ty| Type::of(*ty));
            parameters[index] = parameters[index].or(if placeholder.is_list() { inferred.array() } else { inferred });
            if parameters[index].element().is_some() != placeholder.is_list() {
                let message = format!("${} must be a list directly inside ANY or ALL, and nowhere else", index + 1);
                return Err(PgError::new(sqlstate::DATATYPE_MISMATCH, message));
            }
        }
        let is_explained = description.kind == StatementKind::Explain;
        statement.fields = description.columns.iter().map(|column| Field::of(&column.name, column.ty)).collect();
        // A parameter's value may widen a column, so no width is promised then.
        if is_explained || !statement.parameters.is_empty() {
            for field in &mut statement.fields {
                field.modifier = NO_MODIFIER;
            }
        }
        statement.action = Action::Query { is_explained, placeholders };
        Ok(())
    }
}

/// Returns `None` for text, which takes its type from its context as a quoted literal does.
fn engine_type(ty: Type) -> Result<Option<SqlType>> {
    Ok(Some(match ty {
        BOOL => SqlType::Boolean,
        INT2 | INT4 => SqlType::Integer,
        INT8 | OID => SqlType::BigInt,
        NUMERIC => SqlType::Decimal { precision: 18, scale: 1 },
        FLOAT4 | FLOAT8 => SqlType::Double,
        DATE => SqlType::Date,
        TIMESTAMP | TIMESTAMPTZ => SqlType::Timestamp,
        _ if ty.is_text() => return Ok(None),
        _ => {
            let message = format!("a parameter of type id {} is not supported", ty.0);
            let hint = "a parameter is a boolean, a number, text, a date, a timestamp, or a list";
            return Err(PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, message).hint(hint));
        }
    }))
}
