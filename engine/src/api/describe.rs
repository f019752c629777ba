//! What follows from the schema and the SQL alone.

use orq_catalog::SqlType;
use orq_catalog::{MAX_TEXT_BYTES, Schema, SqlError};
use orq_error::Result;
use orq_planner::{Functions, Script, Statement, count_parameters, quoted};

use crate::exec::Column;

const TEXT: SqlType = SqlType::Text { max_bytes: MAX_TEXT_BYTES };

/// What a statement takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// What it does.
    pub kind: StatementKind,
    /// The types of `$1` and on, up to the highest that it names.
    pub parameters: Vec<SqlType>,
    /// The columns of its answer. Where a column is computed from a parameter, its length or digits follow that value.
    pub columns: Vec<Column>,
}

/// What a statement does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StatementKind {
    /// It gives rows.
    Query,
    /// It gives the lines of a plan, in one column.
    Explain,
    /// It changes a setting, and gives no answer.
    Set,
}

/// A table or a view of the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// The name is in lower case, unless the schema quotes it.
    pub name: String,
    /// Whether it is a view.
    pub is_view: bool,
    /// The columns come in the schema's order.
    pub columns: Vec<TableColumn>,
    /// The `PRIMARY KEY` and each `UNIQUE`, as places in `columns`.
    pub keys: Vec<Vec<usize>>,
}

/// One column of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableColumn {
    /// The name is in lower case, unless the schema quotes it.
    pub name: String,
    /// Its type.
    pub ty: SqlType,
    /// Whether it may hold NULL. A view's columns all may.
    pub is_nullable: bool,
    /// Whether it is `GENERATED ALWAYS AS (CURRENT_USER)`, and so names each row's owner.
    pub names_owner: bool,
}

pub(crate) fn statements(
    schema: &Schema,
    functions: &Functions,
    sql: &str,
    types: &[Option<SqlType>],
) -> Result<Vec<Description>> {
    let script = Script::parse(sql).map_err(|error| error.in_source(sql))?.with_functions(functions);
    let mut descriptions = Vec::new();
    for (statement, count) in script.statements.iter().zip(count_parameters(sql, &script)) {
        let parameters = Vec::from_iter((0..count).map(|place| types.get(place).copied().flatten()));
        descriptions.push(describe(schema, statement, parameters).map_err(|error| error.in_source(sql))?);
    }
    Ok(descriptions)
}

fn describe(
    schema: &Schema,
    statement: &Statement,
    mut parameters: Vec<Option<SqlType>>,
) -> std::result::Result<Description, SqlError> {
    let (kind, columns) = match statement {
        Statement::Query(query) => (StatementKind::Query, query.describe(schema, &mut parameters)?),
        Statement::Explain { query, .. } => {
            query.describe(schema, &mut parameters)?;
            (StatementKind::Explain, vec![("plan".to_owned(), TEXT)])
        }
        Statement::Set(_) | Statement::SetToParameter(_) => (StatementKind::Set, Vec::new()),
    };
    let parameters = parameters.into_iter().map(|ty| ty.unwrap_or(TEXT)).collect();
    let columns = columns.into_iter().map(|(name, ty)| Column::new(name, ty)).collect();
    Ok(Description { kind, parameters, columns })
}

pub(crate) fn tables(schema: &Schema) -> Vec<Table> {
    let mut tables = Vec::new();
    for table in &schema.tables {
        let mut columns = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            let names_owner = table.is_owner(place);
            columns.push(TableColumn {
                name: column.name.clone(),
                ty: column.ty,
                is_nullable: column.nullable,
                names_owner,
            });
        }
        tables.push(Table { name: table.name.clone(), is_view: false, columns, keys: table.keys.clone() });
    }
    for view in &schema.views {
        // Each view was checked with the schema, so this cannot fail.
        let sql = format!("SELECT * FROM {}", quoted(&view.name));
        let described = statements(schema, &Functions::default(), &sql, &[]).unwrap_or_default();
        let mut columns = Vec::new();
        for column in described.into_iter().flat_map(|description| description.columns) {
            columns.push(TableColumn { name: column.name, ty: column.ty, is_nullable: true, names_owner: false });
        }
        tables.push(Table { name: view.name.clone(), is_view: true, columns, keys: Vec::new() });
    }
    tables
}
