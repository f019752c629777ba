//! Gathers one table's columns and constraints.

use std::collections::BTreeSet;

use orq_error::excerpt;
use sqlparser::ast::{
    BinaryOperator, ColumnDef, ColumnOption, CreateTable, DataType, Expr, ForeignKeyConstraint, Ident, IndexColumn,
    NullsDistinctOption, Spanned, TableConstraint, TimezoneInfo, UniqueConstraint,
};
use sqlparser::tokenizer::Span;

use super::grant::Inserters;
use super::{Check, ForeignKey, Table, domain};
use crate::column::{Column, Encoding};
use crate::error::{SqlError, closest};
use crate::limits::MAX_COLUMNS;
use crate::sql::normalize;
use crate::types::SqlType;
use crate::walk::{Node, walk};

/// A table that later statements may still constrain.
#[derive(Default)]
pub(super) struct Draft {
    pub name: String,
    pub columns: Vec<Column>,
    pub primary_key: Option<Vec<usize>>,
    pub references: Vec<(Vec<usize>, ForeignKeyConstraint)>,
    pub inserters: Inserters,
    column_spans: Vec<Span>,
    unique: Vec<Vec<usize>>,
    conjuncts: Vec<Check>,
}

impl Draft {
    pub fn new(name: String, create: &CreateTable, text_bytes: u32) -> Result<Self, SqlError> {
        let derived = create.query.is_some() || create.like.is_some() || create.inherits.is_some();
        if derived || create.columns.is_empty() {
            let message = format!("table \"{name}\" must list its own columns, with no AS, LIKE or INHERITS");
            return Err(SqlError::new(message).at(create.name.span()));
        }
        if create.columns.len() > MAX_COLUMNS {
            let message =
                format!("table \"{name}\" has {} columns, past the limit of {MAX_COLUMNS}", create.columns.len());
            return Err(SqlError::limit(message).at(create.name.span()));
        }
        let mut draft = Self { name, ..Self::default() };
        for column in &create.columns {
            draft.add_column(column, text_bytes).map_err(|error| error.at(column.name.span))?;
        }
        // A column's CHECK may name a later column, so constraints wait for all of them.
        for (position, column) in create.columns.iter().enumerate() {
            for option in &column.options {
                draft.constrain_column(position, &option.option).map_err(|error| error.at(column.name.span))?;
            }
        }
        for constraint in create.constraints.iter() {
            draft.constrain(constraint)?;
        }
        Ok(draft)
    }

    fn add_column(&mut self, column: &ColumnDef, text_bytes: u32) -> Result<(), SqlError> {
        let name = normalize(&column.name);
        if self.columns.iter().any(|known| known.name == name) {
            return Err(SqlError::new(format!("table \"{}\" has two columns named \"{name}\"", self.name)));
        }
        let ty = match column.data_type {
            // Storing more digits than were asked for changes no value.
            DataType::Timestamp(Some(_), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Ok(SqlType::Timestamp),
            ref other => SqlType::from_ast(other, text_bytes),
        };
        let ty = ty.map_err(|error| SqlError { message: format!("column \"{name}\": {error}"), ..error })?;
        self.columns.push(Column { name, ty, nullable: true, encoding: Encoding::of_type(ty) });
        self.column_spans.push(column.name.span);
        Ok(())
    }

    fn constrain_column(&mut self, position: usize, option: &ColumnOption) -> Result<(), SqlError> {
        match option {
            ColumnOption::NotNull => self.columns[position].nullable = false,
            ColumnOption::PrimaryKey(_) => self.set_primary_key(vec![position])?,
            ColumnOption::Unique(unique) => self.add_unique(vec![position], nulls_are_distinct(unique))?,
            ColumnOption::ForeignKey(key) => self.references.push((vec![position], key.clone())),
            ColumnOption::Check(check) => self.add_check(&check.expr)?,
            // Files carry every column, so nothing is ever filled in.
            ColumnOption::Null
            | ColumnOption::Default(_)
            | ColumnOption::Comment(_)
            | ColumnOption::Generated { generation_expr: None, .. } => {}
            other => return Err(unsupported(other)),
        }
        Ok(())
    }

    pub fn constrain(&mut self, constraint: &TableConstraint) -> Result<(), SqlError> {
        self.add_constraint(constraint).map_err(|error| error.at(constraint.span()))
    }

    fn add_constraint(&mut self, constraint: &TableConstraint) -> Result<(), SqlError> {
        match constraint {
            TableConstraint::PrimaryKey(key) => self.set_primary_key(self.key_columns(&key.columns)?),
            TableConstraint::Unique(key) => self.add_unique(self.key_columns(&key.columns)?, nulls_are_distinct(key)),
            TableConstraint::Check(check) => self.add_check(&check.expr),
            TableConstraint::ForeignKey(key) => {
                self.references.push((self.positions(&key.columns)?, key.clone()));
                Ok(())
            }
            other => Err(unsupported(other)),
        }
    }

    fn set_primary_key(&mut self, columns: Vec<usize>) -> Result<(), SqlError> {
        for position in columns.iter() {
            self.columns[*position].nullable = false;
        }
        match self.primary_key.replace(columns) {
            Some(_) => Err(SqlError::new(format!("table \"{}\" has two primary keys", self.name))
                .help("a key of several columns is written PRIMARY KEY (a, b)")),
            None => Ok(()),
        }
    }

    pub fn add_unique(&mut self, columns: Vec<usize>, nulls_are_distinct: bool) -> Result<(), SqlError> {
        if !nulls_are_distinct {
            return Err(unsupported("NULLS NOT DISTINCT"));
        }
        self.unique.push(columns);
        Ok(())
    }

    fn add_check(&mut self, expr: &Expr) -> Result<(), SqlError> {
        match expr {
            Expr::Nested(inner) => self.add_check(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => self.add_check(left).and(self.add_check(right)),
            _ => {
                self.conjuncts.push(Check { expr: expr.clone(), columns: self.columns_in(expr)? });
                Ok(())
            }
        }
    }

    fn columns_in(&self, expr: &Expr) -> Result<Vec<usize>, SqlError> {
        let mut columns = BTreeSet::new();
        walk(expr, |node| {
            let ident = match node {
                Node::Expr(Expr::Identifier(ident), _) => ident,
                Node::Expr(name @ Expr::CompoundIdentifier(parts), _) => match &parts[..] {
                    [table, column] if normalize(table) == self.name => column,
                    _ => return Err(SqlError::new("a CHECK can only use its own table's columns").at(name.span())),
                },
                Node::Query(query) => return Err(SqlError::new("a CHECK cannot hold a subquery").at(query.span())),
                _ => return Ok(()),
            };
            columns.insert(self.position(ident)?);
            Ok(())
        })?;
        Ok(columns.into_iter().collect())
    }

    fn position(&self, ident: &Ident) -> Result<usize, SqlError> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        let name = normalize(ident);
        names().position(|known| known == name).ok_or_else(|| unknown("column", ident, names()))
    }

    pub fn positions<'a>(&self, idents: impl IntoIterator<Item = &'a Ident>) -> Result<Vec<usize>, SqlError> {
        let mut positions = Vec::new();
        for ident in idents {
            let position = self.position(ident)?;
            if positions.contains(&position) {
                return Err(SqlError::new(format!("column \"{}\" is listed twice", normalize(ident))).at(ident.span));
            }
            positions.push(position);
        }
        Ok(positions)
    }

    pub fn key_columns(&self, columns: &[IndexColumn]) -> Result<Vec<usize>, SqlError> {
        let idents = columns.iter().map(|column| match &column.column.expr {
            Expr::Identifier(ident) => Ok(ident),
            other => Err(SqlError::new("a key or index lists columns, not expressions").at(other.span())),
        });
        self.positions(idents.collect::<Result<Vec<_>, _>>()?)
    }

    pub fn finish(&self, foreign_keys: Vec<ForeignKey>) -> Result<Table, SqlError> {
        let mut columns = self.columns.clone();
        let mut checks = Vec::new();
        for (position, column) in columns.iter_mut().enumerate() {
            let own: Vec<&Check> = self.conjuncts.iter().filter(|check| check.columns == [position]).collect();
            let left = domain::narrow(column, &own).map_err(|error| error.at(self.column_spans[position]))?;
            checks.extend(left.into_iter().cloned());
        }
        checks.extend(self.conjuncts.iter().filter(|check| check.columns.len() != 1).cloned());
        let mut seen = BTreeSet::new();
        let keys = self.primary_key.iter().chain(&self.unique);
        let keys = keys.filter(|key| seen.insert(key.iter().collect::<BTreeSet<_>>())).cloned().collect();
        Ok(Table { name: self.name.clone(), columns, keys, checks, foreign_keys, inserters: self.inserters.clone() })
    }
}

fn nulls_are_distinct(unique: &UniqueConstraint) -> bool {
    unique.nulls_distinct != NullsDistinctOption::NotDistinct
}

fn unsupported(clause: impl ToString) -> SqlError {
    SqlError::new(format!("{} is not supported in a schema", excerpt(&clause.to_string())))
}

pub(super) fn unknown<'a>(kind: &str, ident: &Ident, known: impl IntoIterator<Item = &'a str>) -> SqlError {
    let name = normalize(ident);
    let error = SqlError::new(format!("there is no {kind} named \"{name}\"")).at(ident.span);
    match closest(&name, known) {
        Some(near) => error.help(format!("did you mean \"{near}\"?")),
        None => error,
    }
}
