//! The state of binding one query, and the resolution of column names.

use std::rc::Rc;

use orq_catalog::{Schema, SqlError, closest, normalize};
use orq_error::{ErrorCode, excerpt};
use orq_meter::spend;
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Span;

use super::level::Level;
use super::relation::Field;
use crate::logical::{Functions, Names};
use crate::sql::argument::Arguments;
use crate::sql::types::{Hole, Typed};

pub struct Binder<'a> {
    pub schema: &'a Schema,
    pub arguments: Option<&'a Arguments>,
    pub functions: Option<&'a Functions>,
    /// For `$1` and on, in a query that is only described.
    pub holes: &'a [Hole],
    pub names: Names,
    /// The enclosing queries, outermost first.
    pub levels: Vec<Level>,
    /// The `WITH` queries in sight, each with the number of levels around its definition.
    pub common_tables: Vec<(Rc<ast::Cte>, usize)>,
    pub open_views: Vec<String>,
    pub tables_read: usize,
    pub series_rows: usize,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema) -> Binder<'a> {
        let (names, levels, common_tables, open_views) = Default::default();
        Binder {
            schema,
            arguments: None,
            functions: None,
            holes: &[],
            names,
            levels,
            common_tables,
            open_views,
            tables_read: 0,
            series_rows: 0,
        }
    }
}

impl Binder<'_> {
    pub fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound inside a level")
    }

    /// Binds inside `level`, and gives it back with what was asked of it.
    pub fn inside<T>(
        &mut self,
        level: Level,
        bind: impl FnOnce(&mut Self) -> Result<T, SqlError>,
    ) -> Result<(T, Level), SqlError> {
        self.levels.push(level);
        let bound = bind(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((bound?, level))
    }

    pub fn column(&mut self, parts: &[Ident]) -> Result<Typed, SqlError> {
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        let (table, name) = match parts {
            [name] => (None, normalize(name)),
            [.., table, name] => (Some(normalize(table)), normalize(name)),
            [] => return Err(SqlError::new("a column needs a name")),
        };
        let reaches = |field: &&Field| if table.is_some() { field.table == table } else { !field.merged };
        for level in self.levels.iter_mut().rev() {
            spend(20 + level.fields.len());
            let mut found = level.fields.iter().filter(reaches).filter(|field| field.name == name);
            match (found.next(), found.next()) {
                (Some(field), None) => {
                    level.mentions.push((field.value.expr.clone(), name, span));
                    return Ok(field.value.clone());
                }
                (Some(_), Some(_)) => {
                    let error = SqlError::new(format!("the column name {} is ambiguous", excerpt(&name)))
                        .code(ErrorCode::AmbiguousColumn);
                    return Err(error.at(span).help("put its table's name before it, or give one of them an alias"));
                }
                _ if table.is_some() && level.fields.iter().any(|field| reaches(&field)) => break,
                _ => {}
            }
        }
        let fields = || self.levels.iter().flat_map(|level| &level.fields);
        let error = match &table {
            Some(table) if !fields().any(|field| reaches(&field)) => {
                missing("table or alias", table, fields().filter_map(|field| field.table.as_deref()))
            }
            _ => missing("column", &name, fields().filter(reaches).map(|field| field.name.as_str())),
        };
        let quoted = table.is_none() && parts[0].quote_style == Some('"') && error.help.is_none();
        Err(if quoted { error.help("double quotes name a column; text takes single quotes") } else { error }.at(span))
    }
}

pub fn missing<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> SqlError {
    let code = match kind {
        "column" => ErrorCode::UndefinedColumn,
        "table" | "table or alias" => ErrorCode::UndefinedTable,
        _ => ErrorCode::Other,
    };
    let error = SqlError::new(format!("there is no {kind} {}", excerpt(name))).code(code);
    match closest(name, known) {
        Some(near) if near == near.to_lowercase() => error.help(format!("did you mean {near}?")),
        Some(near) => error.help(format!("did you mean \"{near}\"?")),
        None => error,
    }
}
