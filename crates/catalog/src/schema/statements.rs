//! Reads a schema's statements, and resolves the names that cross tables.

use orq_error::excerpt;
use sqlparser::ast::{
    AlterTableOperation, CreateIndex, CreateView, ForeignKeyConstraint, Ident, ObjectName, Spanned, Statement,
    TableFactor,
};
use sqlparser::tokenizer::Span;

use super::table::{Draft, unknown};
use super::{ForeignKey, Index, Schema, View, grant};
use crate::error::SqlError;
use crate::sql::{normalize, parse_located};
use crate::walk::{Node, walk};

#[derive(Default)]
struct Reader {
    drafts: Vec<Draft>,
    views: Vec<View>,
    indexes: Vec<Index>,
}

pub(super) fn read(sql: &str, text_bytes: u32) -> Result<Schema, SqlError> {
    let mut reader = Reader::default();
    for (statement, span) in parse_located(sql)? {
        reader.statement(statement, span, text_bytes).map_err(|error| error.at(span))?;
    }
    reader.check_view_order()?;
    let mut tables = Vec::new();
    for draft in &reader.drafts {
        let foreign_keys = draft.references.iter().map(|(columns, key)| reader.foreign_key(draft, columns, key));
        tables.push(draft.finish(foreign_keys.collect::<Result<_, _>>()?)?);
    }
    Ok(Schema { tables, views: reader.views, indexes: reader.indexes, text_bytes })
}

impl Reader {
    fn statement(&mut self, statement: Statement, span: Span, text_bytes: u32) -> Result<(), SqlError> {
        match statement {
            Statement::CreateTable(create) => {
                let name = self.new_name(&create.name)?;
                self.drafts.push(Draft::new(name, &create, text_bytes)?);
            }
            Statement::CreateView(create) => self.view(create)?,
            Statement::CreateIndex(create) => self.index(&create)?,
            Statement::AlterTable(alter) => {
                let table = self.table(&alter.name)?;
                for operation in &alter.operations {
                    let AlterTableOperation::AddConstraint { constraint, .. } = operation else {
                        return Err(SqlError::new("in a schema, ALTER TABLE can only add a constraint"));
                    };
                    self.drafts[table].constrain(constraint)?;
                }
            }
            Statement::Grant(grant) => {
                for name in grant::tables_of(&grant)? {
                    let table = self.table(name)?;
                    for grantee in &grant.grantees {
                        self.drafts[table].inserters.add(grantee)?;
                    }
                }
            }
            Statement::Comment { .. } => {}
            other => {
                let message = format!("a schema cannot hold this statement: {}", excerpt(&other.to_string()));
                let help = "a schema has CREATE TABLE, CREATE VIEW, CREATE INDEX, ALTER TABLE ... ADD CONSTRAINT and \
                            GRANT INSERT";
                return Err(SqlError::new(message).at(span).help(help));
            }
        }
        Ok(())
    }

    fn new_name(&self, name: &ObjectName) -> Result<String, SqlError> {
        let ident = simple_name(name)?;
        let name = normalize(ident);
        if self.drafts.iter().any(|draft| draft.name == name) || self.views.iter().any(|view| view.name == name) {
            return Err(SqlError::new(format!("a table or view named \"{name}\" already exists")).at(ident.span));
        }
        Ok(name)
    }

    fn table(&self, name: &ObjectName) -> Result<usize, SqlError> {
        let ident = simple_name(name)?;
        let names = || self.drafts.iter().map(|draft| draft.name.as_str());
        let name = normalize(ident);
        names().position(|known| known == name).ok_or_else(|| unknown("table", ident, names()))
    }

    fn view(&mut self, create: CreateView) -> Result<(), SqlError> {
        let name = self.new_name(&create.name)?;
        let mut columns = Vec::new();
        for column in &create.columns {
            let column_name = normalize(&column.name);
            if columns.contains(&column_name) {
                return Err(SqlError::new(format!("column \"{column_name}\" is named twice")).at(column.name.span));
            }
            columns.push(column_name);
        }
        self.views.push(View { name, columns, query: create.query });
        Ok(())
    }

    /// A view may use any table but only earlier views, so expanding one always ends.
    fn check_view_order(&self) -> Result<(), SqlError> {
        for (position, view) in self.views.iter().enumerate() {
            let tables = self.drafts.iter().map(|draft| draft.name.clone());
            let known = tables.chain(self.views[..position].iter().map(|view| view.name.clone())).collect();
            check_relations(view, known)?;
        }
        Ok(())
    }

    fn index(&mut self, create: &CreateIndex) -> Result<(), SqlError> {
        let table = self.table(&create.table_name)?;
        let draft = &mut self.drafts[table];
        if create.predicate.is_some() {
            return Err(SqlError::new("an index with WHERE is not supported"));
        }
        let columns = draft.key_columns(&create.columns)?;
        if create.unique {
            draft.add_unique(columns.clone(), create.nulls_distinct != Some(false))?;
        }
        let name = match &create.name {
            Some(name) => normalize(simple_name(name)?),
            None => format!("{}_index_{}", draft.name, self.indexes.len() + 1),
        };
        if self.indexes.iter().any(|index| index.name == name) {
            return Err(SqlError::new(format!("an index named \"{name}\" already exists")));
        }
        self.indexes.push(Index { name, table, columns, unique: create.unique });
        Ok(())
    }

    fn foreign_key(&self, from: &Draft, columns: &[usize], key: &ForeignKeyConstraint) -> Result<ForeignKey, SqlError> {
        let table = self.table(&key.foreign_table)?;
        let target = &self.drafts[table];
        let fail = |message: String| SqlError::new(message).at(key.foreign_table.span());
        let referred = match (&key.referred_columns[..], &target.primary_key) {
            ([], Some(primary)) => primary.clone(),
            ([], None) => return Err(fail(format!("table \"{}\" has no primary key to refer to", target.name))),
            (named, _) => target.positions(named)?,
        };
        if referred.len() != columns.len() {
            return Err(fail(format!("a foreign key of {} columns refers to {}", columns.len(), referred.len())));
        }
        for (own, other) in columns.iter().zip(&referred).map(|(a, b)| (&from.columns[*a], &target.columns[*b])) {
            if !super::literal::comparable(own.ty, other.ty) {
                let own = format!("\"{}\" ({})", own.name, own.ty);
                let other = format!("\"{}\" ({})", other.name, other.ty);
                return Err(fail(format!("column {own} cannot refer to {other}")));
            }
        }
        Ok(ForeignKey { columns: columns.to_vec(), table, referred })
    }
}

/// Fails at the first relation that is neither known nor named by a `WITH` seen so far.
fn check_relations(view: &View, mut known: Vec<String>) -> Result<(), SqlError> {
    walk(&view.query, |node| {
        match node {
            Node::Query(query) => {
                known.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| normalize(&cte.alias.name)));
            }
            Node::Table(TableFactor::Table { name, args: None, .. }) => {
                let ident = simple_name(name)?;
                if !known.contains(&normalize(ident)) {
                    return Err(unknown("table or earlier view", ident, known.iter().map(String::as_str)));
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
