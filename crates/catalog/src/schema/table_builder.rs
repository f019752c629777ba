//! Gathers one table's columns and constraints.

use std::collections::BTreeSet;

use orq_error::excerpt;
use sqlparser::ast::{
    BinaryOperator, ColumnDef, ColumnOption, CreateTable, DataType, Expr, ForeignKeyConstraint, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, IndexColumn, NullsDistinctOption, Spanned, TableConstraint,
    TimezoneInfo, UniqueConstraint,
};
use sqlparser::tokenizer::Span;

use super::definition::{Check, ForeignKey, Table};
use super::domain;
use super::grant::Inserters;
use crate::column::{Column, Encoding};
use crate::error::SqlError;
use crate::limits::MAX_COLUMNS;
use crate::spelling::closest;
use crate::sql::normalize;
use crate::types::SqlType;
use crate::walk::{SyntaxNode, walk};

/// A table that later statements may still constrain.
#[derive(Default)]
pub(super) struct TableBuilder {
    pub name: String,
    pub columns: Vec<Column>,
    pub primary_key: Option<Vec<usize>>,
    pub foreign_keys: Vec<UnresolvedForeignKey>,
    pub inserters: Inserters,
    owner_column: Option<usize>,
    partition_column: Option<usize>,
    column_spans: Vec<Span>,
    unique: Vec<Vec<usize>>,
    conjuncts: Vec<Check>,
}

/// A foreign key as it was declared. The table that it refers to may come later.
pub(super) struct UnresolvedForeignKey {
    pub columns: Vec<usize>,
    pub constraint: ForeignKeyConstraint,
}

impl TableBuilder {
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
        let mut table = Self { name, ..Self::default() };
        for column in &create.columns {
            table.add_column(column, text_bytes).map_err(|error| error.at(column.name.span))?;
        }
        // A column's CHECK may name a later column, so constraints wait for all of them.
        for (position, column) in create.columns.iter().enumerate() {
            for option in &column.options {
                table.constrain_column(position, &option.option).map_err(|error| error.at(column.name.span))?;
            }
        }
        for constraint in &create.constraints {
            table.constrain(constraint)?;
        }
        if let Some(clause) = &create.partition_by {
            table.partition_by(clause).map_err(|error| error.at(clause.span()))?;
        }
        Ok(table)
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
            ColumnOption::ForeignKey(key) => self.add_foreign_key(vec![position], key),
            ColumnOption::Check(check) => self.add_check(&check.expr)?,
            ColumnOption::Generated { generation_expr: Some(expr), .. } => self.set_owner_column(position, expr)?,
            // Files carry every other column, so nothing is ever filled in.
            ColumnOption::Null
            | ColumnOption::Default(_)
            | ColumnOption::Comment(_)
            | ColumnOption::Generated { generation_expr: None, .. } => {}
            other => return Err(unsupported(other)),
        }
        Ok(())
    }

    fn set_owner_column(&mut self, position: usize, generated_as: &Expr) -> Result<(), SqlError> {
        let column = &mut self.columns[position];
        if !is_current_user(generated_as) {
            return Err(SqlError::new(format!("column \"{}\" can be generated only as CURRENT_USER", column.name))
                .help("an owner computes other columns with a recipe"));
        }
        if !column.ty.is_text() {
            return Err(SqlError::new(format!(
                "column \"{}\" names each row's owner, so it must be text",
                column.name
            )));
        }
        if self.owner_column.replace(position).is_some() {
            return Err(SqlError::new(format!("table \"{}\" has two columns that name the owner", self.name)));
        }
        column.nullable = false;
        Ok(())
    }

    /// Reads `LIST (column)`. PostgreSQL's other ways to partition change no answer, and are passed over.
    fn partition_by(&mut self, clause: &Expr) -> Result<(), SqlError> {
        let Expr::Function(call) = clause else { return Ok(()) };
        if !call.name.to_string().eq_ignore_ascii_case("list") {
            return Ok(());
        }
        let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(key))] = arguments else {
            return Err(SqlError::new("PARTITION BY LIST takes one column"));
        };
        let Expr::Identifier(ident) = key else { return Ok(()) };
        // Each owner's rows are a part of their own anyway.
        self.partition_column = Some(self.position(ident)?).filter(|&position| self.owner_column != Some(position));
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
                self.add_foreign_key(self.positions(&key.columns)?, key);
                Ok(())
            }
            other => Err(unsupported(other)),
        }
    }

    fn set_primary_key(&mut self, columns: Vec<usize>) -> Result<(), SqlError> {
        if self.primary_key.is_some() {
            let error = SqlError::new(format!("table \"{}\" has two primary keys", self.name));
            return Err(error.help("a key of several columns is written PRIMARY KEY (a, b)"));
        }
        for &position in &columns {
            self.columns[position].nullable = false;
        }
        self.primary_key = Some(columns);
        Ok(())
    }

    pub fn add_unique(&mut self, columns: Vec<usize>, nulls_are_distinct: bool) -> Result<(), SqlError> {
        if !nulls_are_distinct {
            return Err(unsupported("NULLS NOT DISTINCT"));
        }
        self.unique.push(columns);
        Ok(())
    }

    fn add_foreign_key(&mut self, columns: Vec<usize>, constraint: &ForeignKeyConstraint) {
        self.foreign_keys.push(UnresolvedForeignKey { columns, constraint: constraint.clone() });
    }

    /// Splits a `CHECK` into its conjuncts.
    fn add_check(&mut self, expr: &Expr) -> Result<(), SqlError> {
        match expr {
            Expr::Nested(inner) => self.add_check(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                self.add_check(left)?;
                self.add_check(right)
            }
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
                SyntaxNode::Expr { expr: Expr::Identifier(ident), .. } => ident,
                SyntaxNode::Expr { expr: name @ Expr::CompoundIdentifier(parts), .. } => match &parts[..] {
                    [table, column] if normalize(table) == self.name => column,
                    _ => return Err(SqlError::new("a CHECK can only use its own table's columns").at(name.span())),
                },
                SyntaxNode::Query(query) => {
                    return Err(SqlError::new("a CHECK cannot hold a subquery").at(query.span()));
                }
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
        names().position(|known| known == name).ok_or_else(|| unknown_name("column", ident, names()))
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
        let mut idents = Vec::new();
        for column in columns {
            match &column.column.expr {
                Expr::Identifier(ident) => idents.push(ident),
                other => return Err(SqlError::new("a key or index lists columns, not expressions").at(other.span())),
            }
        }
        self.positions(idents)
    }

    pub fn finish(&self, foreign_keys: Vec<ForeignKey>) -> Result<Table, SqlError> {
        if let Some(position) = self.owner_column
            && let Some(check) = self.conjuncts.iter().find(|check| check.columns.contains(&position))
        {
            let name = &self.columns[position].name;
            return Err(SqlError::new(format!("column \"{name}\" names each row's owner, so no CHECK can use it"))
                .at(check.expr.span())
                .help("GRANT INSERT says who may add rows"));
        }
        let mut columns = self.columns.clone();
        let mut checks = Vec::new();
        for (position, column) in columns.iter_mut().enumerate() {
            let own: Vec<&Check> = self.conjuncts.iter().filter(|check| check.columns == [position]).collect();
            let residual = domain::narrow(column, &own).map_err(|error| error.at(self.column_spans[position]))?;
            checks.extend(residual.into_iter().cloned());
        }
        checks.extend(self.conjuncts.iter().filter(|check| check.columns.len() != 1).cloned());
        let keys = self.distinct_keys();
        Ok(Table {
            name: self.name.clone(),
            columns,
            keys,
            checks,
            foreign_keys,
            inserters: self.inserters.clone(),
            owner_column: self.owner_column,
            partition_column: self.partition_column,
        })
    }

    /// Lists the primary key and then the unique ones. Keys of the same columns in another order count as one.
    fn distinct_keys(&self) -> Vec<Vec<usize>> {
        let mut seen = BTreeSet::new();
        let mut keys = Vec::new();
        for key in self.primary_key.iter().chain(&self.unique) {
            let columns: BTreeSet<usize> = key.iter().copied().collect();
            if seen.insert(columns) {
                keys.push(key.clone());
            }
        }
        keys
    }
}

fn is_current_user(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_current_user(inner),
        Expr::Function(call) => call.to_string().eq_ignore_ascii_case("current_user"),
        _ => false,
    }
}

fn nulls_are_distinct(unique: &UniqueConstraint) -> bool {
    unique.nulls_distinct != NullsDistinctOption::NotDistinct
}

fn unsupported(clause: impl ToString) -> SqlError {
    SqlError::new(format!("{} is not supported in a schema", excerpt(&clause.to_string())))
}

pub(super) fn unknown_name<'a>(kind: &str, ident: &Ident, known: impl IntoIterator<Item = &'a str>) -> SqlError {
    let name = normalize(ident);
    let error = SqlError::new(format!("there is no {kind} named \"{name}\"")).at(ident.span);
    match closest(&name, known) {
        Some(near) => error.help(format!("did you mean \"{near}\"?")),
        None => error,
    }
}
