//! Plans that no analyst wrote: checks of constraints, and indexes.

use orq_catalog::{Schema, SqlError, Table};

use crate::context::Context;
use crate::logical::{Names, Query};
use crate::options::Options;
use crate::plan::{Plan, build};
use crate::rewrite::{Rule, Rules, rewrite};
use crate::schedule::Ending;
use crate::sql::literal::quoted;
use crate::sql::script::{Script, Statement};

/// For an owner, on its own rows: a result with each row in its place, and a column for each general `CHECK`.
pub fn plan_checks(schema: &Schema, table: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        // The rows are not yet known to have their keys.
        let mut unchecked = schema.clone();
        unchecked.tables[table].keys.clear();
        let rules = Rules::default();
        let Query { plan, outputs, names, .. } = rewrite(crate::sql::bind_checks(&unchecked, table)?, &rules)?;
        build(&unchecked, context, &rules, names, Ending::Deliver, |lowering| {
            lowering.deliver(plan.clone(), &outputs, None)
        })
    })
}

/// For an owner, on the rows of a schema's first table: a result with each row in its place, and the formula's value.
pub fn plan_formula(schema: &Schema, formula: &sqlparser::ast::Expr, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        let rules = Rules::default();
        let Query { plan, outputs, names, .. } = rewrite(crate::sql::bind_formula(schema, formula)?, &rules)?;
        build(schema, context, &rules, names, Ending::Deliver, |lowering| {
            lowering.deliver(plan.clone(), &outputs, None)
        })
    })
}

/// Opens to the parties one bit for each of the table's keys: whether two rows agree in it.
pub fn plan_key_check(schema: &Schema, table: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    context.budget.within(|| {
        build(schema, context, &Rules::default(), Names::default(), Ending::Verdict, |it| it.repeated_keys(table))
    })
}

/// Builds the permutations of an index: the sort by its columns, and the alignment of each foreign key from or to them.
pub fn plan_index(schema: &Schema, index: usize, context: &Context<'_>) -> Result<Plan, SqlError> {
    let index = &schema.indexes[index];
    let table = &schema.tables[index.table];
    let mut queries = vec![join(table, &index.columns, table, &index.columns)];
    for (place, child) in schema.tables.iter().enumerate() {
        let indexed = |table: usize, columns: &[usize]| table == index.table && columns == index.columns;
        let keys =
            child.foreign_keys.iter().filter(|key| indexed(place, &key.columns) || indexed(key.table, &key.referred));
        queries.extend(keys.map(|key| join(child, &key.columns, &schema.tables[key.table], &key.referred)));
    }
    let options = Options { disabled: vec![Rule::LookupJoin], ..context.options.clone() };
    match &Script::parse(&queries.join(" UNION ALL "))?.statements[..] {
        [Statement::Query(query)] => context.budget.within(|| {
            let rules = Rules::without(&options.disabled);
            let Query { plan, outputs, selection, names } = rewrite(crate::sql::bind_query(schema, query)?, &rules)?;
            build(schema, &Context { options: &options, ..*context }, &rules, names, Ending::Store, |lowering| {
                lowering.deliver(plan.clone(), &outputs, Some(&selection))
            })
        }),
        _ => Err(SqlError::new(format!("the index {} cannot be built", index.name))),
    }
}

fn join(left: &Table, ours: &[usize], right: &Table, theirs: &[usize]) -> String {
    let equal = |(&a, &b): (&usize, &usize)| {
        format!("a.{} = b.{}", quoted(&left.columns[a].name), quoted(&right.columns[b].name))
    };
    let on: Vec<String> = ours.iter().zip(theirs).map(equal).collect();
    format!("SELECT count(*) FROM {} a JOIN {} b ON {}", quoted(&left.name), quoted(&right.name), on.join(" AND "))
}
