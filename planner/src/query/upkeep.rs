//! Plans that no analyst wrote: checks of constraints, formulas that are computed in the clear, and indexes.

use orq_catalog::{Column, Encoding, RowOrder, Schema, SqlError, SqlType, Table};

use crate::context::{Context, TableSize};
use crate::logical::{Names, Query};
use crate::operators::{Formulas, deliver, false_order, repeated_keys, unnamed_table};
use crate::options::Options;
use crate::plan::{Plan, PlanBuilder};
use crate::rewrite::{Rule, Rules, rewrite};
use crate::schedule::Ending;
use crate::sql::literal::quoted;
use crate::sql::script::{Script, Statement};
use crate::sql::{bind_checks, bind_formula, bind_query};

/// The plan by which an owner checks its own rows. Its result has each row in its place, and a column for each general
/// `CHECK`.
pub fn plan_checks(schema: &Schema, table: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        // The rows are not yet known to have their keys.
        let mut unchecked = schema.clone();
        unchecked.tables[table].keys.clear();
        let rules = Rules::default();
        let query = rewrite(bind_checks(&unchecked, table)?, &rules)?;
        plan_in_place(&unchecked, context, &rules, &query)
    })
}

/// The plan by which an owner computes a formula on the rows of a schema's first table. Each row stays in its place.
pub fn plan_formula(schema: &Schema, formula: &sqlparser::ast::Expr, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        let rules = Rules::default();
        let query = rewrite(bind_formula(schema, formula)?, &rules)?;
        plan_in_place(schema, context, &rules, &query)
    })
}

impl Formulas {
    /// The plan that computes the formulas on the context's one table. It delivers each row in its place.
    pub fn plan(&self, context: &Context<'_>) -> Result<Plan, SqlError> {
        let schema = schema_of(vec![self.table.clone()]);
        context.budget.within(|| plan_in_place(&schema, context, &Rules::default(), &self.query))
    }
}

fn plan_in_place(schema: &Schema, context: &Context<'_>, rules: &Rules, query: &Query) -> Result<Plan, SqlError> {
    let builder = PlanBuilder::standalone(schema, context, rules, &query.names);
    let built =
        builder.fastest(Ending::Deliver, &|cx| Ok(deliver(cx, query.plan.clone(), &query.outputs, None)?.into()))?;
    Ok(built.plan)
}

/// Opens to the parties one bit for each of the table's keys: whether two rows agree in it.
pub fn plan_key_check(schema: &Schema, table: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        let rules = Rules::default();
        let names = Names::default();
        let builder = PlanBuilder::standalone(schema, context, &rules, &names);
        Ok(builder.fastest(Ending::Verdict, &|cx| Ok(repeated_keys(cx, table)?.into()))?.plan)
    })
}

/// Opens to the parties one bit: whether an owner's order of a part of this size is false.
///
/// The plan has its own two tables, [`CHECKED_PART`](crate::CHECKED_PART) and [`SOURCES`](crate::SOURCES).
pub fn plan_order_check(
    table: &Table,
    size: TableSize,
    order: &RowOrder,
    context: &Context<'_>,
) -> Result<Plan, SqlError> {
    let length = order.length(table, size.rows);
    let encoding = Encoding::Range { low: 0, high: length as i128 - 1 };
    let sources = Column { name: "source".to_owned(), ty: SqlType::BigInt, nullable: false, encoding };
    let schema = schema_of(vec![table.clone(), unnamed_table(vec![sources])]);
    let tables = &[size, TableSize { rows: length, ..TableSize::default() }];
    let context = &Context { tables, parts: &[], labels: &[], earlier_codes: &[], stored: &|_| false, ..*context };
    context.budget.within(|| {
        let rules = Rules::default();
        let names = Names::default();
        let builder = PlanBuilder::standalone(&schema, context, &rules, &names);
        Ok(builder.fastest(Ending::Verdict, &|cx| Ok(false_order(cx, order).into()))?.plan)
    })
}

fn schema_of(tables: Vec<Table>) -> Schema {
    Schema { tables, views: Vec::new(), indexes: Vec::new(), text_bytes: Default::default() }
}

/// Builds the permutations of an index: the sort by its columns, and the alignment of each foreign key from or to them.
pub fn plan_index(schema: &Schema, index: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    let index = &schema.indexes[index];
    let table = &schema.tables[index.table];
    let is_indexed = |table: usize, columns: &[usize]| table == index.table && columns == index.columns;
    let mut joins = vec![join_sql(table, &index.columns, table, &index.columns)];
    for (place, child) in schema.tables.iter().enumerate() {
        for key in &child.foreign_keys {
            if is_indexed(place, &key.columns) || is_indexed(key.table, &key.referred) {
                joins.push(join_sql(child, &key.columns, &schema.tables[key.table], &key.referred));
            }
        }
    }
    let script = Script::parse(&joins.join(" UNION ALL "))?;
    let [Statement::Query(query)] = &script.statements[..] else {
        return Err(SqlError::new(format!("the index {} cannot be built", index.name)));
    };
    // A lookup table would leave no permutation to store.
    let options = Options { disabled: vec![Rule::LookupJoin], ..context.options.clone() };
    context.budget.within(|| {
        let rules = Rules::without(&options.disabled);
        let Query { plan, outputs, selection, names } = rewrite(bind_query(schema, query)?, &rules)?;
        let context = Context { options: &options, ..*context };
        let builder = PlanBuilder::standalone(schema, &context, &rules, &names);
        Ok(builder
            .fastest(Ending::Store, &|cx| Ok(deliver(cx, plan.clone(), &outputs, Some(&selection))?.into()))?
            .plan)
    })
}

/// A query that joins two tables on these columns.
fn join_sql(left: &Table, left_columns: &[usize], right: &Table, right_columns: &[usize]) -> String {
    let mut on = Vec::new();
    for (&a, &b) in left_columns.iter().zip(right_columns) {
        on.push(format!("a.{} = b.{}", quoted(&left.columns[a].name), quoted(&right.columns[b].name)));
    }
    format!("SELECT count(*) FROM {} a JOIN {} b ON {}", quoted(&left.name), quoted(&right.name), on.join(" AND "))
}
