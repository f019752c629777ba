//! The analyst's reading of the delivered planes.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use orq_catalog::{TableData, Value};
use orq_error::{Error, Result};
use orq_planner::{Delivery, FinalKey, Formulas, Layout, ResultColumn, TableSize};

use super::clear::in_the_clear;
use super::costs::with_clear_context;

/// One row of a result, with the values by which the analyst sorts it.
struct KeyedRow {
    keys: Vec<Value>,
    cells: Vec<Value>,
}

/// Gives the rows that the delivered planes spell. A fault that only the analyst may see is the error.
pub fn read_rows(delivery: &Delivery, planes: &[Vec<u64>]) -> Result<Vec<Vec<Value>>> {
    if let Some(fault) = delivery.faults.iter().find(|fault| is_set(&planes[fault.plane], 0)) {
        return Err(fault.error.in_source(""));
    }
    let valid = Vec::from_iter((0..delivery.rows()).filter(|&row| is_set(&planes[0], row)));
    let computed = match &delivery.finish.formulas {
        Some(formulas) if !valid.is_empty() => compute(formulas, planes, &valid)?,
        _ => vec![Vec::new(); valid.len()],
    };
    let order = &delivery.finish.order;
    let mut rows = Vec::new();
    for (row, computed) in valid.into_iter().zip(computed) {
        let cell = |column| value(column, planes, &computed, row);
        let keys = order.iter().map(|key| cell(&key.column)).collect::<Result<_>>()?;
        let cells = delivery.columns.iter().map(cell).collect::<Result<_>>()?;
        rows.push(KeyedRow { keys, cells });
    }
    rows.sort_by(|a, b| {
        let mut orders = order.iter().enumerate().map(|(place, key)| compare(key, &a.keys[place], &b.keys[place]));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    Ok(rows.into_iter().map(|row| row.cells).collect())
}

/// Gives the formulas' values in these rows, by the circuits that the parties would have used.
fn compute(formulas: &Formulas, planes: &[Vec<u64>], rows: &[usize]) -> Result<Vec<Vec<Value>>> {
    let mut operands: Vec<Vec<Value>> = Vec::new();
    for &row in rows {
        operands.push(formulas.operands.iter().map(|column| value(column, planes, &[], row)).collect::<Result<_>>()?);
    }
    let data = TableData::from_rows(&formulas.table, operands).map_err(|_| damaged())?;
    let sizes = [TableSize { rows: data.rows, ..TableSize::default() }];
    let plan = with_clear_context(&sizes, |context| formulas.plan(context));
    let plan = plan.map_err(|error| error.in_source(""))?;
    read_rows(&plan.delivery, &in_the_clear(&plan, [(0, &data)])?)
}

/// A key's numbers all have one scale, and its dates are numbers.
fn compare(key: &FinalKey, a: &Value, b: &Value) -> Ordering {
    let order = match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.units.cmp(&b.units),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Boolean(a), Value::Boolean(b)) => a.cmp(b),
        _ if key.nulls_first => return b.is_null().cmp(&a.is_null()),
        _ => return a.is_null().cmp(&b.is_null()),
    };
    if key.descending { order.reverse() } else { order }
}

fn damaged() -> Error {
    Error::failed("the parties' shares of the result do not fit together")
}

fn is_set(plane: &[u64], row: usize) -> bool {
    plane.get(row / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
}

fn value(column: &ResultColumn, planes: &[Vec<u64>], computed: &[Value], row: usize) -> Result<Value> {
    let planes = &planes[column.planes.clone()];
    if planes.first().is_some_and(|nulls| is_set(nulls, row)) {
        return Ok(Value::Null);
    }
    let byte =
        |planes: &[Vec<u64>]| planes.iter().rev().fold(0, |byte, plane| byte << 1 | u8::from(is_set(plane, row)));
    let bytes: Vec<u8> = planes.get(1..).unwrap_or_default().chunks(8).map(byte).collect();
    let word = || BigInt::from_bytes_le(Sign::Plus, &bytes);
    Ok(match &column.layout {
        Layout::Text => Value::Text(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()),
        Layout::Units { offset, factor } => Value::from_units(column.ty, (offset + word()) * factor),
        Layout::Listed(list) => {
            usize::try_from(word()).ok().and_then(|place| list.get(place)).cloned().ok_or_else(damaged)?
        }
        Layout::Computed(place) => computed.get(*place).cloned().ok_or_else(damaged)?,
    })
}
