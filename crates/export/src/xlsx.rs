//! Writes a workbook of one sheet. Text goes into string cells, which are never run.

use std::collections::BTreeSet;
use std::fs::File;

use orq_catalog::{Decimal, MICROS_PER_DAY, SqlType, Value};
use rust_xlsxwriter::{Format, Workbook};

use crate::error::WriteError;
use crate::heading::{Heading, column_note};

const MAX_ROWS: usize = (1 << 20) - 1;
const MAX_DIGITS: usize = 15;
/// This is the serial number of 1970-01-01.
const EPOCH: f64 = 25_569.0;
/// This is 1900-03-01, in days since 1970. Before it, spreadsheets count a leap day that never was.
const FIRST_DAY: i64 = -25_508;

pub(crate) fn write(file: &mut File, columns: &[Heading], rows: &[Vec<Value>]) -> Result<Vec<String>, WriteError> {
    if rows.len() > MAX_ROWS {
        return Err(format!("a sheet has a limit of {MAX_ROWS} rows; write .csv or .parquet").into());
    }
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    let mut notes = BTreeSet::new();
    for (position, (name, ty)) in columns.iter().enumerate() {
        let column = u16::try_from(position)?;
        let format = Format::new().set_num_format(number_format(*ty));
        sheet.write_string_with_format(0, column, name, &Format::new().set_bold())?;
        for (row, value) in (1..).zip(rows.iter().map(|row| &row[position])) {
            match (value, stored_number(value)) {
                (_, Some(number)) => sheet.write_number_with_format(row, column, number, &format)?,
                (Value::Null, _) => continue,
                (Value::Boolean(truth), _) => sheet.write_boolean(row, column, *truth)?,
                (Value::Text(text), _) if text.is_empty() => {
                    notes.insert((position, "an empty string is an empty cell, like NULL"));
                    continue;
                }
                (Value::Text(text), _) => sheet.write_string(row, column, text)?,
                (other, None) => {
                    notes.insert((position, "values that a spreadsheet cannot hold exactly are written as text"));
                    sheet.write_string(row, column, other.to_string())?
                }
            };
        }
        let widest = rows.iter().map(|row| row[position].to_string().len()).chain([name.len()]).max().unwrap_or(0);
        sheet.set_column_width(column, widest.clamp(8, 60) as f64 + 2.0)?;
    }
    sheet.set_freeze_panes(1, 0)?;
    workbook.save_to_writer(file)?;
    Ok(notes.into_iter().map(|(position, note)| column_note(&columns[position].0, note)).collect())
}

fn number_format(ty: SqlType) -> String {
    match ty {
        SqlType::Date => "yyyy-mm-dd".into(),
        SqlType::Timestamp => "yyyy-mm-dd hh:mm:ss".into(),
        SqlType::Double => "General".into(),
        _ if ty.scale() == 0 => "0".into(),
        _ if ty.scale() > 30 => "General".into(),
        _ => format!("0.{}", "0".repeat(ty.scale() as usize)),
    }
}

/// Returns the number that a spreadsheet stores for a value, if it gives the value back exactly.
fn stored_number(value: &Value) -> Option<f64> {
    match value {
        Value::Number(number) => {
            let shortest: Decimal = number.clone().trimmed();
            if shortest.units.magnitude().to_string().len() > MAX_DIGITS {
                return None;
            }
            shortest.to_string().parse().ok()
        }
        Value::Date(days) if i64::from(*days) >= FIRST_DAY => Some(f64::from(*days) + EPOCH),
        Value::Timestamp(micros) if *micros >= FIRST_DAY * MICROS_PER_DAY && micros % 1000 == 0 => {
            Some((micros / 1000) as f64 / (MICROS_PER_DAY / 1000) as f64 + EPOCH)
        }
        _ => None,
    }
}
