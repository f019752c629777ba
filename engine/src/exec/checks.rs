//! The constraints that an encoding does not enforce.

use orq_catalog::{Schema, Table, TableData, Value};
use orq_error::{Error, ErrorCode, ErrorKind, Result, excerpt};
use orq_mpc::Scheme;
use orq_planner::{Options, TableSize, plan_checks};

use super::clear::in_the_clear;
use super::costs::with_context;
use super::result::read_rows;

/// At the owner, in the clear: a message for each of the first `most` rows that fail a general `CHECK`, with the row.
pub fn failed_checks(schema: &Schema, index: usize, data: &TableData, most: usize) -> Result<Vec<(usize, String)>> {
    let table = &schema.tables[index];
    if table.checks.is_empty() || data.rows == 0 {
        return Ok(Vec::new());
    }
    let scheme = Scheme::Clear;
    let sizes = vec![TableSize { rows: data.rows, ..TableSize::default() }; schema.tables.len()];
    let plan = with_context(scheme, &Options::default(), &sizes, &|_| false, |it| plan_checks(schema, index, it));
    let plan = plan.map_err(|error| Error::new(ErrorKind::Invalid, format!("a CHECK of {}: {error}", table.name)))?;
    let verdicts = read_rows(&plan.delivery, &in_the_clear(&plan, [(index, data)])?)?;

    let failure = |(row, verdicts): (usize, &Vec<Value>)| {
        let check = &table.checks[verdicts.iter().position(|verdict| *verdict == Value::Boolean(false))?];
        let columns = check.columns.iter().filter_map(|&place| data.columns[place].as_ref());
        let values =
            Vec::from_iter(columns.map(|it| format!("{} = {}", it.column().name, excerpt(&it.value(row).to_string()))));
        Some((
            row,
            format!(
                "{}: CHECK ({}) fails for {}",
                data.place(row),
                excerpt(&check.expr.to_string()),
                values.join(", ")
            ),
        ))
    };
    Ok(verdicts.iter().enumerate().filter_map(failure).take(most).collect())
}

/// The error for the first key that a check of keys found to repeat, if any did.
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
