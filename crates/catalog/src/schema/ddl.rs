//! Reads a schema's statements, and resolves the names that cross tables.

use orq_error::excerpt;
use sqlparser::ast::{
    AlterTableOperation, CreateIndex, CreateView, Ident, ObjectName, Spanned, Statement, TableFactor,
};

use super::definition::{ForeignKey, Index, Schema, View};
use super::grant;
use super::table_builder::{TableBuilder, UnresolvedForeignKey, unknown_name};
use crate::error::SqlError;
use crate::sql::{normalize, parse_located, with_deep_stack};
use crate::types::SqlType;
use crate::walk::{SyntaxNode, walk};

impl Schema {
    /// Reads a schema from its statements. `text_bytes` is the size of text whose type states none.
    pub fn parse(sql: &str, text_bytes: u32) -> Result<Schema, SqlError> {
        with_deep_stack(|| {
            let mut builder = SchemaBuilder { tables: Vec::new(), views: Vec::new(), indexes: Vec::new(), text_bytes };
            for (statement, span) in parse_located(sql)? {
                builder.add_statement(statement).map_err(|error| error.at(span))?;
            }
            builder.finish()
        })
    }
}

struct SchemaBuilder {
    tables: Vec<TableBuilder>,
    views: Vec<View>,
    indexes: Vec<Index>,
    text_bytes: u32,
}

impl SchemaBuilder {
    fn finish(self) -> Result<Schema, SqlError> {
        self.check_view_order()?;
        let mut tables = Vec::new();
        for table in &self.tables {
            let mut foreign_keys = Vec::new();
            for key in &table.foreign_keys {
                foreign_keys.push(self.resolve_foreign_key(table, key)?);
            }
            tables.push(table.finish(foreign_keys)?);
        }
        Ok(Schema { tables, views: self.views, indexes: self.indexes, text_bytes: self.text_bytes })
    }

    fn add_statement(&mut self, statement: Statement) -> Result<(), SqlError> {
        match statement {
            Statement::CreateTable(create) => {
                let name = self.new_name(&create.name)?;
                self.tables.push(TableBuilder::new(name, &create, self.text_bytes)?);
            }
            Statement::CreateView(create) => self.add_view(create)?,
            Statement::CreateIndex(create) => self.add_index(&create)?,
            Statement::AlterTable(alter) => {
                let table = self.find_table(&alter.name)?;
                for operation in &alter.operations {
                    let AlterTableOperation::AddConstraint { constraint, .. } = operation else {
                        return Err(SqlError::new("in a schema, ALTER TABLE can only add a constraint"));
                    };
                    self.tables[table].constrain(constraint)?;
                }
            }
            Statement::Grant(grant) => {
                for name in grant::tables_of(&grant)? {
                    let table = self.find_table(name)?;
                    for grantee in &grant.grantees {
                        self.tables[table].inserters.add(grantee)?;
                    }
                }
            }
            Statement::Comment { .. } => {}
            other => {
                let message = format!("a schema cannot hold this statement: {}", excerpt(&other.to_string()));
                let help = "a schema has CREATE TABLE, CREATE VIEW, CREATE INDEX, ALTER TABLE ... ADD CONSTRAINT and \
                            GRANT INSERT";
                return Err(SqlError::new(message).help(help));
            }
        }
        Ok(())
    }

    fn new_name(&self, name: &ObjectName) -> Result<String, SqlError> {
        let ident = simple_name(name)?;
        let name = normalize(ident);
        if self.tables.iter().any(|table| table.name == name) || self.views.iter().any(|view| view.name == name) {
            return Err(SqlError::new(format!("a table or view named \"{name}\" already exists")).at(ident.span));
        }
        Ok(name)
    }

    fn find_table(&self, name: &ObjectName) -> Result<usize, SqlError> {
        let ident = simple_name(name)?;
        let names = || self.tables.iter().map(|table| table.name.as_str());
        let name = normalize(ident);
        names().position(|known| known == name).ok_or_else(|| unknown_name("table", ident, names()))
    }

    fn add_view(&mut self, create: CreateView) -> Result<(), SqlError> {
        let name = self.new_name(&create.name)?;
        let mut columns = Vec::new();
        for column in &create.columns {
            let column_name = normalize(&column.name);
            if columns.contains(&column_name) {
                return Err(SqlError::new(format!("column \"{column_name}\" is named twice")).at(column.name.span));
            }
            columns.push(column_name);
        }
        self.views.push(View { name, columns, query: create.query, is_materialized: create.materialized });
        Ok(())
    }

    /// A view may use any table but only earlier views, so expanding one always ends.
    fn check_view_order(&self) -> Result<(), SqlError> {
        for (position, view) in self.views.iter().enumerate() {
            let tables = self.tables.iter().map(|table| table.name.clone());
            let known = tables.chain(self.views[..position].iter().map(|view| view.name.clone())).collect();
            check_relations(view, known)?;
        }
        Ok(())
    }

    fn add_index(&mut self, create: &CreateIndex) -> Result<(), SqlError> {
        let table = self.find_table(&create.table_name)?;
        let builder = &mut self.tables[table];
        if create.predicate.is_some() {
            return Err(SqlError::new("an index with WHERE is not supported"));
        }
        let columns = builder.key_columns(&create.columns)?;
        if create.unique {
            builder.add_unique(columns.clone(), create.nulls_distinct != Some(false))?;
        }
        let name = match &create.name {
            Some(name) => normalize(simple_name(name)?),
            None => format!("{}_index_{}", builder.name, self.indexes.len() + 1),
        };
        if self.indexes.iter().any(|index| index.name == name) {
            return Err(SqlError::new(format!("an index named \"{name}\" already exists")));
        }
        self.indexes.push(Index { name, table, columns, unique: create.unique });
        Ok(())
    }

    fn resolve_foreign_key(
        &self,
        from: &TableBuilder,
        unresolved: &UnresolvedForeignKey,
    ) -> Result<ForeignKey, SqlError> {
        let UnresolvedForeignKey { columns, constraint: key } = unresolved;
        let table = self.find_table(&key.foreign_table)?;
        let target = &self.tables[table];
        let fail = |message: String| SqlError::new(message).at(key.foreign_table.span());
        let referred = match (&key.referred_columns[..], &target.primary_key) {
            ([], Some(primary)) => primary.clone(),
            ([], None) => return Err(fail(format!("table \"{}\" has no primary key to refer to", target.name))),
            (named, _) => target.positions(named)?,
        };
        if referred.len() != columns.len() {
            return Err(fail(format!("a foreign key of {} columns refers to {}", columns.len(), referred.len())));
        }
        for (&own, &other) in columns.iter().zip(&referred) {
            let own = &from.columns[own];
            let other = &target.columns[other];
            if !comparable(own.ty, other.ty) {
                let own = format!("\"{}\" ({})", own.name, own.ty);
                let other = format!("\"{}\" ({})", other.name, other.ty);
                return Err(fail(format!("column {own} cannot refer to {other}")));
            }
        }
        Ok(ForeignKey { columns: columns.to_vec(), table, referred })
    }
}

fn comparable(left: SqlType, right: SqlType) -> bool {
    let temporal = |ty| matches!(ty, SqlType::Date | SqlType::Timestamp);
    let both = |kind: fn(SqlType) -> bool| kind(left) && kind(right);
    left == right || both(SqlType::is_numeric) || both(SqlType::is_text) || both(temporal)
}

/// Fails at the first relation that is neither known nor named by a `WITH` seen so far.
fn check_relations(view: &View, mut known: Vec<String>) -> Result<(), SqlError> {
    walk(&view.query, |node| {
        match node {
            SyntaxNode::Query(query) => {
                known.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| normalize(&cte.alias.name)));
            }
            SyntaxNode::Table(TableFactor::Table { name, args: None, .. }) => {
                let ident = simple_name(name)?;
                if !known.contains(&normalize(ident)) {
                    return Err(unknown_name("table or earlier view", ident, known.iter().map(String::as_str)));
                }
            }
            _ => {}
        }
        Ok(())
    })
}

/// There is one namespace, which may be spelt `public`.
fn simple_name(name: &ObjectName) -> Result<&Ident, SqlError> {
    let parts: Option<Vec<&Ident>> = name.0.iter().map(|part| part.as_ident()).collect();
    match parts.as_deref() {
        Some([ident]) => Ok(ident),
        Some([namespace, ident]) if normalize(namespace) == "public" => Ok(ident),
        _ => Err(SqlError::new(format!("the name {} must have one part", excerpt(&name.to_string()))).at(name.span())),
    }
}
