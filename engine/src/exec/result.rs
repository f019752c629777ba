//! The analyst's reading of the delivered planes.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use orq_catalog::{TableData, Value};
use orq_error::{Error, ErrorKind, Result};
use orq_mpc::Scheme;
use orq_planner::{Delivery, FinalKey, Formulas, Layout, Options, ResultColumn, TableSize};

use super::clear::in_the_clear;
use super::costs::with_context;

/// The words of each delivered plane, from every party's share of a result.
pub fn reconstruct(scheme: Scheme, delivery: &Delivery, shares: &[Vec<u8>]) -> Result<Vec<Vec<u64>>> {
    let rows: Vec<usize> = delivery.secret_planes().map(|(_, rows)| rows).collect();
    let mut secret = scheme.reconstruct(shares, &rows)?.into_iter();
    let mut planes = Vec::new();
    for &(bit, rows) in &delivery.planes {
        planes.push(match bit.as_constant() {
            Some(value) => vec![if value { u64::MAX } else { 0 }; rows.div_ceil(64)],
            None => secret.next().unwrap_or_default(),
        });
    }
    Ok(planes)
}

/// The rows that the delivered planes spell. A fault that only the analyst may see is the error.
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
    let read = |(row, computed): (usize, Vec<Value>)| {
        let cell = |column| value(column, (planes, &computed), row);
        let keys: Vec<Value> = order.iter().map(|key| cell(&key.column)).collect::<Result<_>>()?;
        Ok((keys, delivery.columns.iter().map(cell).collect::<Result<_>>()?))
    };
    let mut rows: Vec<(Vec<Value>, Vec<Value>)> = valid.into_iter().zip(computed).map(read).collect::<Result<_>>()?;
    rows.sort_by(|(a, _), (b, _)| {
        let mut orders = order.iter().zip(a.iter().zip(b)).map(|(key, (a, b))| compare(key, a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

/// The formulas' values in these rows, by the circuits that the parties would have used.
fn compute(formulas: &Formulas, planes: &[Vec<u64>], rows: &[usize]) -> Result<Vec<Vec<Value>>> {
    let operands = |&row: &usize| formulas.operands.iter().map(|column| value(column, (planes, &[]), row)).collect();
    let operands: Vec<Vec<Value>> = rows.iter().map(operands).collect::<Result<_>>()?;
    let data = TableData::from_rows(&formulas.table, operands).map_err(|_| damaged())?;
    let sizes = [TableSize { rows: data.rows, ..TableSize::default() }];
    let plan = with_context(Scheme::Clear, &Options::default(), &sizes, &|_| false, |context| formulas.plan(context));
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
    Error::new(ErrorKind::Failed, "the parties' shares of the result do not fit together")
}

fn is_set(plane: &[u64], row: usize) -> bool {
    plane.get(row / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
}

fn value(column: &ResultColumn, (planes, computed): (&[Vec<u64>], &[Value]), row: usize) -> Result<Value> {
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
