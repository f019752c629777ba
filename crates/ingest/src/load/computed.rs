//! Adds a recipe's computed columns to rows, a batch at a time.

use orq_catalog::{Column, ColumnData, Encoding, Table, Value};

use super::mapping::Mapping;
use crate::conventions::Conventions;
use crate::convert::{Converter, Role};
use crate::error::{IngestError, Place};
use crate::files::Files;
use crate::layout::Layout;
use crate::profile::profile_columns;
use crate::recipe::{Evaluator, Feed, Formula, Input, evaluate};
use crate::record::{Cell, Record};

/// Each batch is planned anew, so it is large; and it is held as text, so it is bounded.
const BATCH_ROWS: usize = 1 << 15;
const BATCH_BYTES: usize = 16 << 20;

pub(super) struct Computed<'a> {
    /// Each with the name of its column.
    formulas: Vec<(&'a str, &'a Formula)>,
    /// They read the file's columns that the formulas use.
    pub inputs: Vec<Converter<'a>>,
    first_input: usize,
    evaluator: Evaluator,
    batch: Vec<Record>,
    batch_bytes: usize,
}

impl<'a> Computed<'a> {
    /// `None` if the recipe computes nothing. Otherwise the files are read once, for the types of the inputs.
    pub fn new(
        files: &Files<'a>,
        table: &'a Table,
        mapping: &'a Mapping,
        evaluator: Evaluator,
    ) -> Result<Option<Self>, IngestError> {
        let mut formulas = Vec::new();
        for (column, feed) in table.columns.iter().zip(&mapping.feeds) {
            if let Feed::Formula(formula) = feed {
                formulas.push((column.name.as_str(), &**formula));
            }
        }
        if formulas.is_empty() {
            return Ok(None);
        }
        let first_input = mapping.first_input();
        let mut inputs = Vec::new();
        if !mapping.inputs.is_empty() {
            let profiles = profile_columns(files, &mapping.wanted)?;
            for (position, name) in mapping.inputs.iter().enumerate() {
                let ty = profiles.ty(first_input + position);
                let column = Column { name: name.clone(), ty, nullable: true, encoding: Encoding::of_type(ty) };
                inputs.push(Converter::new(column, Role { is_held: true, ..Role::default() }, files.recipe));
            }
        }
        Ok(Some(Self { formulas, inputs, first_input, evaluator, batch: Vec::new(), batch_bytes: 0 }))
    }

    /// Adds a row to the batch, or gives the name of an input that cannot be read in it, and why.
    pub fn add(
        &mut self,
        record: &Record,
        layout: &Layout,
        unpad: bool,
        conventions: &mut Conventions,
    ) -> Result<(), (String, String)> {
        let mut fault = None;
        for (input, field) in self.inputs.iter_mut().zip(&layout.fields[self.first_input..]) {
            if let Err(why) = input.take(record, *field, unpad && *field > 0, conventions) {
                fault = fault.or(Some((input.column.name.clone(), why)));
            }
        }
        if let Some(fault) = fault {
            for data in self.inputs.iter_mut().filter_map(|input| input.data.as_mut()) {
                data.truncate(self.batch.len());
            }
            return Err(fault);
        }
        self.batch_bytes += record.text.len() + record.cells.len() * size_of::<Cell>();
        self.batch.push(record.clone());
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.batch.len() >= BATCH_ROWS || self.batch_bytes >= BATCH_BYTES
    }

    /// Gives the rows of the batch, each with a cell for each formula after the layout's fields.
    pub fn finish_batch(&mut self, layout: &Layout, place: &Place) -> Result<Vec<Record>, IngestError> {
        let mut batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        let mut values = Vec::new();
        for input in &mut self.inputs {
            let data = input.data.replace(ColumnData::new(&input.column));
            values.push(Vec::from_iter(data.iter().flat_map(|data| (0..data.rows()).map(|row| data.value(row)))));
        }
        for (index, (name, formula)) in self.formulas.iter().enumerate() {
            let results = self.evaluate(formula, &values, &batch).map_err(|(line, why)| {
                place.error(format!("the recipe's SQL for it fails: {why}")).on(line).in_column(name)
            })?;
            for (record, value) in batch.iter_mut().zip(results) {
                let cell = cell(value, record);
                record.put(layout.width() + index, cell);
            }
        }
        Ok(batch)
    }

    /// An error comes with the line of the first row that has it.
    fn evaluate(
        &self,
        formula: &Formula,
        values: &[Vec<Value>],
        batch: &[Record],
    ) -> Result<Vec<Value>, (u64, String)> {
        let on_rows = |rows: std::ops::Range<usize>| {
            let mut inputs = Vec::new();
            for name in &formula.names {
                let found = self.inputs.iter().zip(values).find(|(input, _)| input.column.name == *name);
                inputs
                    .extend(found.map(|(input, values)| Input { ty: input.column.ty, values: &values[rows.clone()] }));
            }
            evaluate(formula, &inputs, rows.len(), self.evaluator)
        };
        let mut rows = 0..batch.len();
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let why = match on_rows(rows.clone()) {
            Ok(results) => return Ok(results),
            Err(why) => why,
        };
        // The engine does not tell which row failed, so halving finds it.
        while rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            rows = if on_rows(rows.start..middle).is_err() { rows.start..middle } else { middle..rows.end };
        }
        Err((batch[rows.start].line, on_rows(rows).err().unwrap_or(why)))
    }
}

fn cell(value: Value, record: &mut Record) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Boolean(truth) => Cell::Boolean(truth),
        Value::Date(days) => Cell::Date(days),
        Value::Timestamp(micros) => Cell::Timestamp(micros),
        Value::Number(number) => match i64::try_from(&number.units) {
            Ok(units) => Cell::Scaled(units, number.scale),
            Err(_) => Cell::Wide(record.store(number)),
        },
        text => Cell::Text(record.store(text)),
    }
}
