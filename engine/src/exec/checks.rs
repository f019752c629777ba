//! The constraints that an encoding does not enforce.

use orq_catalog::{Schema, Table, TableData, Value};
use orq_error::{Error, ErrorCode, Result, excerpt};
use orq_planner::{TableSize, plan_checks};

use super::clear::in_the_clear;
use super::costs::with_clear_context;
use super::result::read_rows;

/// Gives the first `most` rows that fail a general `CHECK`, each with a message. This runs at the owner, in the clear.
pub fn failed_checks(schema: &Schema, index: usize, data: &TableData, most: usize) -> Result<Vec<(usize, String)>> {
    let table = &schema.tables[index];
    if table.checks.is_empty() || data.rows == 0 {
        return Ok(Vec::new());
    }
    let sizes = vec![TableSize { rows: data.rows, ..TableSize::default() }; schema.tables.len()];
    let plan = with_clear_context(&sizes, |context| plan_checks(schema, index, context));
    let plan = plan.map_err(|error| Error::invalid(format!("a CHECK of {}: {error}", table.name)))?;
    let verdicts = read_rows(&plan.delivery, &in_the_clear(&plan, [(index, data)])?)?;

    let mut failures = Vec::new();
    for (row, verdicts) in verdicts.iter().enumerate() {
        if failures.len() == most {
            break;
        }
        if let Some(failed) = verdicts.iter().position(|verdict| *verdict == Value::Boolean(false)) {
            let check = &table.checks[failed];
            let mut values = Vec::new();
            for column in check.columns.iter().filter_map(|&place| data.columns[place].as_ref()) {
                values.push(format!("{} = {}", column.column().name, excerpt(&column.value(row).to_string())));
            }
            let condition = check.expr.to_string();
            let place = data.place(row);
            failures.push((row, format!("{place}: CHECK ({}) fails for {}", excerpt(&condition), values.join(", "))));
        }
    }
    Ok(failures)
}

/// Gives the error for the first key that a check of keys found to repeat, if any did.
pub fn repeated_key(table: &Table, verdicts: &[bool]) -> Option<Error> {
    let (key, _) = table.keys.iter().zip(verdicts).find(|(_, repeats)| **repeats)?;
    let names: Vec<&str> = key.iter().map(|&place| table.columns[place].name.as_str()).collect();
    let message = format!(
        "the key ({}) of table {} must be unique, but two parts have a value in common; which one stays secret",
        names.join(", "),
        table.name
    );
    Some(Error::invalid(message).with_code(ErrorCode::RepeatedKey))
}
