//! A column that an owner's recipe computes.

use orq_catalog::{Schema, TableData, Value};
use orq_ingest::Expression;
use orq_planner::{TableSize, plan_formula};

use super::clear::in_the_clear;
use super::costs::with_clear_context;
use super::result::read_rows;

/// Gives the formula's value in each row of the schema's only table. This runs at the owner, in the clear.
pub fn evaluate_formula(schema: &Schema, data: &TableData, formula: &Expression) -> Result<Vec<Value>, String> {
    let sizes = [TableSize { rows: data.rows, ..TableSize::default() }];
    let plan = with_clear_context(&sizes, |context| plan_formula(schema, formula, context));
    let plan = plan.map_err(|error| explained(&error.message, error.help.as_deref()))?;
    let rows = in_the_clear(&plan, [(0, data)]).and_then(|planes| read_rows(&plan.delivery, &planes));
    let rows = rows.map_err(|error| explained(error.message(), error.help()))?;
    Ok(rows.into_iter().flatten().collect())
}

/// A fault in a file takes one line.
fn explained(message: &str, help: Option<&str>) -> String {
    help.map_or_else(|| message.to_owned(), |help| format!("{message}; {help}"))
}
