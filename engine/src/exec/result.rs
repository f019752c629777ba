//! The analyst's reading of the delivered planes.
//!
//! Values take many times the memory of their bits. So a result stays in its planes, and no step here holds the values
//! of more than a batch of rows.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use num_bigint::{BigInt, Sign};
use orq_catalog::{SqlType, TableData, Value};
use orq_error::{Error, Result};
use orq_planner::{Delivery, FinalKey, Formulas, Layout, Plan, ResultColumn, TableSize};

use super::clear::in_the_clear;
use super::costs::with_clear_context;

/// The values of a batch take about this much memory.
const BATCH_BYTES: usize = 8 << 20;

/// Gives the rows that the delivered planes spell. A fault that only the analyst may see is the error.
pub fn read_rows(delivery: &Delivery, planes: &[Vec<u64>]) -> Result<Vec<Vec<Value>>> {
    Ok(PackedRows::new(delivery, planes.to_vec())?.all())
}

/// A result's rows, checked and in order, whose values are made when they are asked for.
#[derive(Debug)]
pub struct PackedRows {
    columns: Vec<ResultColumn>,
    planes: Vec<Vec<u64>>,
    /// These are the delivered rows that are not dummies. A row's *place* is its index here.
    valid: Vec<u32>,
    /// The formulas' values come in one part for each batch of places.
    computed: Vec<PackedRows>,
    /// The places come in the result's order, if the analyst sorts.
    order: Option<Vec<u32>>,
    batch_rows: usize,
}

impl PackedRows {
    /// Does all of the reading that can fail. A fault that only the analyst may see is the error.
    pub fn new(delivery: &Delivery, planes: Vec<Vec<u64>>) -> Result<PackedRows> {
        if let Some(fault) = delivery.faults.iter().find(|fault| is_set(&planes[fault.plane], 0)) {
            return Err(fault.error.in_source(""));
        }
        let delivered = u32::try_from(delivery.rows()).map_err(|_| Error::refused("the result has too many rows"))?;
        let valid = Vec::from_iter((0..delivered).filter(|&row| is_set(&planes[0], row)));
        let columns = delivery.columns.clone();
        let batch_rows = batch_rows(delivery);
        let mut rows = PackedRows { columns, planes, valid, computed: Vec::new(), order: None, batch_rows };
        for column in columns_read(delivery) {
            rows.check_codes(column)?;
        }
        if let Some(formulas) = &delivery.finish.formulas {
            rows.computed = rows.compute(formulas)?;
        }
        if !delivery.finish.order.is_empty() {
            rows.order = Some(rows.sorted(&delivery.finish.order));
        }
        Ok(rows)
    }

    /// Estimates the bytes beside its planes that it takes to read a result in batches, if every row of it is real.
    pub fn memory_for(delivery: &Delivery) -> u64 {
        // Sorting has the places twice more: in runs, and merged.
        let lists = if delivery.finish.order.is_empty() { 1 } else { 3 };
        let mut row = lists * size_of::<u32>();
        let batch_rows = batch_rows(delivery);
        // Only the formulas' plan knows their bits. Those of a single batch are too few to plan for.
        if delivery.rows() > batch_rows
            && let Some(formulas) = &delivery.finish.formulas
            && let Ok(plan) = plan_formulas(formulas, batch_rows)
        {
            row += size_of::<u32>() + plan.delivery.planes.len().div_ceil(8);
        }
        // Whoever takes a batch makes another form of it, such as its text.
        let batch = 2 * delivery.rows().min(batch_rows) * row_bytes(delivery);
        delivery.rows() as u64 * row as u64 + batch as u64
    }

    /// Gives the number of rows.
    pub fn count(&self) -> usize {
        self.valid.len()
    }

    /// Makes every row.
    pub fn all(&self) -> Vec<Vec<Value>> {
        (0..self.count()).map(|position| self.row(position)).collect()
    }

    /// Makes the rows of one batch, or gives `None` past the last.
    pub fn batch(&self, index: usize) -> Option<Vec<Vec<Value>>> {
        let start = index.checked_mul(self.batch_rows).filter(|&start| start < self.count())?;
        let end = self.count().min(start + self.batch_rows);
        Some((start..end).map(|position| self.row(position)).collect())
    }

    fn row(&self, position: usize) -> Vec<Value> {
        let place = self.order.as_ref().map_or(position, |order| order[position] as usize);
        self.columns.iter().map(|column| self.value(column, place)).collect()
    }

    /// Fails if a code is past the end of its list, which is the one way in which planes can spell no value.
    fn check_codes(&self, column: &ResultColumn) -> Result {
        let Layout::Listed(list) = &column.layout else { return Ok(()) };
        for place in 0..self.count() {
            if self.word(column, place).is_some_and(|word| listed(list, &word).is_none()) {
                return Err(damaged());
            }
        }
        Ok(())
    }

    /// Gives the formulas' values for each batch, by the circuits that the parties would have used.
    fn compute(&self, formulas: &Formulas) -> Result<Vec<PackedRows>> {
        let mut batches = Vec::new();
        let mut last_plan: Option<Plan> = None;
        for start in (0..self.count()).step_by(self.batch_rows) {
            let mut operands: Vec<Vec<Value>> = Vec::new();
            for place in start..self.count().min(start + self.batch_rows) {
                operands.push(formulas.operands.iter().map(|column| self.value(column, place)).collect());
            }
            let data = TableData::from_rows(&formulas.table, operands).map_err(|_| damaged())?;
            // All full batches have the same plan.
            let plan = match last_plan.take() {
                Some(plan) if data.rows == self.batch_rows => plan,
                _ => plan_formulas(formulas, data.rows)?,
            };
            batches.push(PackedRows::new(&plan.delivery, in_the_clear(&plan, [(0, &data)])?)?);
            last_plan = Some(plan);
        }
        Ok(batches)
    }

    /// Gives the places in the order of the keys, by a merge sort whose runs are batches.
    fn sorted(&self, keys: &[FinalKey]) -> Vec<u32> {
        let keyed = |place: u32| {
            let values = keys.iter().map(|key| self.value(&key.column, place as usize)).collect();
            KeyedRow { keys, values, place }
        };
        let mut places = Vec::from_iter(0..self.count() as u32);
        for run in places.chunks_mut(self.batch_rows) {
            run.sort_by_cached_key(|&place| keyed(place));
        }
        if places.len() <= self.batch_rows {
            return places;
        }
        let mut runs = Vec::from_iter(places.chunks(self.batch_rows).map(|run| run.iter().copied()));
        let mut heads = BinaryHeap::new();
        for run in &mut runs {
            heads.extend(run.next().map(keyed).map(Reverse));
        }
        let mut merged = Vec::with_capacity(places.len());
        while let Some(Reverse(least)) = heads.pop() {
            merged.push(least.place);
            let run = &mut runs[least.place as usize / self.batch_rows];
            heads.extend(run.next().map(keyed).map(Reverse));
        }
        merged
    }

    fn value(&self, column: &ResultColumn, place: usize) -> Value {
        let Some(word) = self.word(column, place) else { return Value::Null };
        match &column.layout {
            Layout::Text => Value::Text(String::from_utf8_lossy(&word).trim_end_matches('\0').to_owned()),
            Layout::Units { offset, factor } => {
                Value::from_units(column.ty, (offset + BigInt::from_bytes_le(Sign::Plus, &word)) * factor)
            }
            // Every code has passed `check_codes`.
            Layout::Listed(list) => listed(list, &word).cloned().unwrap_or(Value::Null),
            Layout::Computed(formula) => {
                let batch = &self.computed[place / self.batch_rows];
                batch.value(&batch.columns[*formula], place % self.batch_rows)
            }
        }
    }

    /// Gives the bytes of a value's word, lowest first, or `None` if its planes say that it is NULL.
    fn word(&self, column: &ResultColumn, place: usize) -> Option<Vec<u8>> {
        let row = self.valid[place];
        let planes = &self.planes[column.planes.clone()];
        if planes.first().is_some_and(|nulls| is_set(nulls, row)) {
            return None;
        }
        let byte =
            |planes: &[Vec<u64>]| planes.iter().rev().fold(0, |byte, plane| byte << 1 | u8::from(is_set(plane, row)));
        Some(planes.get(1..).unwrap_or_default().chunks(8).map(byte).collect())
    }
}

fn plan_formulas(formulas: &Formulas, rows: usize) -> Result<Plan> {
    let sizes = [TableSize { rows, ..TableSize::default() }];
    with_clear_context(&sizes, |context| formulas.plan(context)).map_err(|error| error.in_source(""))
}

/// Gives the columns that are shown, those that are sorted by, and the formulas' operands.
fn columns_read(delivery: &Delivery) -> impl Iterator<Item = &ResultColumn> {
    let keys = delivery.finish.order.iter().map(|key| &key.column);
    let operands = delivery.finish.formulas.iter().flat_map(|formulas| &formulas.operands);
    delivery.columns.iter().chain(keys).chain(operands)
}

fn batch_rows(delivery: &Delivery) -> usize {
    (BATCH_BYTES / row_bytes(delivery)).max(1)
}

/// Estimates the memory of all values that are made of one row.
fn row_bytes(delivery: &Delivery) -> usize {
    let values: usize = columns_read(delivery).map(|column| size_of::<Value>() + content_bytes(delivery, column)).sum();
    size_of::<Vec<Value>>() + values
}

/// Estimates the bytes of a value's characters or digits.
fn content_bytes(delivery: &Delivery, column: &ResultColumn) -> usize {
    let known = |column: &ResultColumn| match (&column.layout, column.ty) {
        (Layout::Text, _) => Some(column.planes.len() / 8),
        (_, SqlType::Text { max_bytes: u32::MAX }) => None,
        (_, SqlType::Text { max_bytes }) => Some(max_bytes as usize),
        _ => Some(size_of::<i128>()),
    };
    // A key's type gives its text no size. It follows from the other columns, so it counts as the widest of them.
    known(column).or_else(|| columns_read(delivery).filter_map(known).max()).unwrap_or(0)
}

/// A row's place, with the values by which the analyst sorts it. Rows that tie stay as they were delivered.
struct KeyedRow<'a> {
    keys: &'a [FinalKey],
    values: Vec<Value>,
    place: u32,
}

impl Ord for KeyedRow<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        for (index, key) in self.keys.iter().enumerate() {
            let order = compare(key, &self.values[index], &other.values[index]);
            if order.is_ne() {
                return order;
            }
        }
        self.place.cmp(&other.place)
    }
}

impl PartialOrd for KeyedRow<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for KeyedRow<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for KeyedRow<'_> {}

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

fn is_set(plane: &[u64], row: u32) -> bool {
    plane.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
}

fn listed<'a>(list: &'a [Value], word: &[u8]) -> Option<&'a Value> {
    list.get(usize::try_from(BigInt::from_bytes_le(Sign::Plus, word)).ok()?)
}
