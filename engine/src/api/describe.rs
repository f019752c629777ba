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
    /// Of its answer. Where a column is computed from a parameter, its length or digits follow that value.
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
    /// In lower case, unless the schema quotes it.
    pub name: String,
    /// Whether it is a view.
    pub is_view: bool,
    /// In the schema's order.
    pub columns: Vec<TableColumn>,
    /// The `PRIMARY KEY` and each `UNIQUE`, as places in `columns`.
    pub keys: Vec<Vec<usize>>,
}

/// One column of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableColumn {
    /// In lower case, unless the schema quotes it.
    pub name: String,
    /// Its type.
    pub ty: SqlType,
    /// Whether it may hold NULL. A view's columns all may.
    pub is_nullable: bool,
}

pub(crate) fn statements(
    schema: &Schema,
    functions: &Functions,
    sql: &str,
    types: &[Option<SqlType>],
) -> Result<Vec<Description>> {
    let in_sql = |error: SqlError| error.in_source(sql);
    let script = Script::parse(sql).map_err(|error| error.in_source(sql))?.with_functions(functions);
    let describe = |(statement, count): (&Statement, usize)| {
        let mut parameters = Vec::from_iter((0..count).map(|place| types.get(place).copied().flatten()));
        let (kind, columns) = match statement {
            Statement::Query(query) => (StatementKind::Query, query.describe(schema, &mut parameters)?),
            Statement::Explain { query, .. } => {
                query.describe(schema, &mut parameters)?;
                (StatementKind::Explain, vec![("plan".to_owned(), TEXT)])
            }
            Statement::Set(_) => (StatementKind::Set, Vec::new()),
        };
        let parameters = parameters.into_iter().map(|ty| ty.unwrap_or(TEXT)).collect();
        Ok(Description {
            kind,
            parameters,
            columns: columns.into_iter().map(|(name, ty)| Column::new(name, ty)).collect(),
        })
    };
    script.statements.iter().zip(count_parameters(sql, &script)).map(|it| describe(it).map_err(in_sql)).collect()
}

pub(crate) fn tables(schema: &Schema) -> Vec<Table> {
    let tables = schema.tables.iter().map(|table| {
        let columns =
            table.columns.iter().map(|it| TableColumn { name: it.name.clone(), ty: it.ty, is_nullable: it.nullable });
        Table { name: table.name.clone(), is_view: false, columns: columns.collect(), keys: table.keys.clone() }
    });
    let views = schema.views.iter().map(|view| {
        // Each view was checked with the schema.
        let described =
            statements(schema, &Functions::default(), &format!("SELECT * FROM {}", quoted(&view.name)), &[])
                .unwrap_or_default();
        let columns = described.into_iter().flat_map(|it| it.columns);
        let columns = columns.map(|it| TableColumn { name: it.name, ty: it.ty, is_nullable: true });
        Table { name: view.name.clone(), is_view: true, columns: columns.collect(), keys: Vec::new() }
    });
    tables.chain(views).collect()
}
