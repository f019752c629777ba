//! The state of binding one query, and the resolution of column names.

use std::rc::Rc;

use orq_catalog::{Schema, SqlError, closest, normalize};
use orq_error::{ErrorCode, excerpt};
use orq_meter::spend;
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Span;

use super::relation::{Field, Relation};
use super::select_scope::{ColumnMention, Scope};
use crate::logical::{Functions, Names, Variant};
use crate::sql::argument::{Arguments, Clock};
use crate::sql::types::{Typed, UnboundParameter};

/// Turns a syntax tree into a logical plan. Its methods are in `clauses` and `expressions`, beside the SQL that they
/// bind.
pub struct Binder<'a> {
    pub schema: &'a Schema,
    pub arguments: Option<&'a Arguments>,
    pub clock: Option<Clock>,
    /// Without a name, `current_user` stands for any analyst.
    pub analyst: Option<&'a str>,
    /// Whether what has been bound reads `current_user`.
    pub reads_user: bool,
    /// So many constants that stand for any value have been bound.
    pub open_values: usize,
    pub functions: Option<&'a Functions>,
    /// These stand for `$1` and on, in a query that is only described.
    pub unbound_parameters: &'a [UnboundParameter],
    pub variant: Variant,
    pub names: Names,
    /// The enclosing queries, outermost first.
    pub scopes: Vec<Scope>,
    /// The `WITH` queries that are visible here.
    pub common_tables: Vec<CommonTable>,
    /// The views that are being bound, outermost first.
    pub open_views: Vec<String>,
    pub tables_read: usize,
    pub series_rows: usize,
}

/// A query of a `WITH` clause.
#[derive(Clone)]
pub struct CommonTable {
    pub definition: Rc<ast::Cte>,
    /// How many scopes lie around its definition.
    pub depth: usize,
    pub recursion: Recursion,
}

/// Whether a `WITH` query may read itself, and what it finds when it does.
#[derive(Clone)]
pub enum Recursion {
    Never,
    Allowed,
    /// Its recursive step is being bound, and reads these rows.
    PreviousLevel(Relation),
    /// That step has read them.
    Read,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema) -> Binder<'a> {
        Binder {
            schema,
            arguments: None,
            clock: None,
            analyst: None,
            reads_user: false,
            open_values: 0,
            functions: None,
            unbound_parameters: &[],
            variant: Variant::default(),
            names: Names::default(),
            scopes: Vec::new(),
            common_tables: Vec::new(),
            open_views: Vec::new(),
            tables_read: 0,
            series_rows: 0,
        }
    }

    /// Returns the innermost scope.
    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("expressions are bound inside a scope")
    }

    /// Binds inside `scope`, and gives it back with what was asked of it.
    pub fn inside<T>(
        &mut self,
        scope: Scope,
        bind: impl FnOnce(&mut Self) -> Result<T, SqlError>,
    ) -> Result<(T, Scope), SqlError> {
        self.scopes.push(scope);
        let bound = bind(self);
        let scope = self.scopes.pop().unwrap_or_default();
        Ok((bound?, scope))
    }

    /// Resolves a column's name, from the innermost scope outwards.
    pub fn column(&mut self, parts: &[Ident]) -> Result<Typed, SqlError> {
        let span = Span::union_iter(parts.iter().map(|part| part.span));
        let (table, name) = match parts {
            [name] => (None, normalize(name)),
            [.., table, name] => (Some(normalize(table)), normalize(name)),
            [] => return Err(SqlError::new("a column needs a name")),
        };
        let reaches = |field: &&Field| if table.is_some() { field.table == table } else { !field.merged };
        for scope in self.scopes.iter_mut().rev() {
            spend(20 + scope.fields.len());
            let mut found = scope.fields.iter().filter(reaches).filter(|field| field.name == name);
            match (found.next(), found.next()) {
                (Some(field), None) => {
                    scope.mentions.push(ColumnMention { expr: field.value.expr.clone(), name, span });
                    return Ok(field.value.clone());
                }
                (Some(_), Some(_)) => {
                    let error = SqlError::new(format!("the column name {} is ambiguous", excerpt(&name)))
                        .code(ErrorCode::AmbiguousColumn);
                    return Err(error.at(span).help("put its table's name before it, or give one of them an alias"));
                }
                _ if table.is_some() && scope.fields.iter().any(|field| reaches(&field)) => break,
                _ => {}
            }
        }
        let fields = || self.scopes.iter().flat_map(|scope| &scope.fields);
        let mut error = match &table {
            Some(table) if !fields().any(|field| reaches(&field)) => {
                missing("table or alias", table, fields().filter_map(|field| field.table.as_deref()))
            }
            _ => missing("column", &name, fields().filter(reaches).map(|field| field.name.as_str())),
        };
        if table.is_none() && parts[0].quote_style == Some('"') && error.help.is_none() {
            error = error.help("double quotes name a column; text takes single quotes");
        }
        Err(error.at(span))
    }
}

/// Returns the error for a name that does not exist, with the closest one that does.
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
