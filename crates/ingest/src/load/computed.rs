//! Adds a recipe's computed columns to rows, a batch at a time.

use std::ops::Range;

use orq_catalog::{Column, ColumnData, Encoding, Table, Value};

use super::mapping::ColumnMapping;
use crate::conventions::Conventions;
use crate::convert::{ColumnRole, Converter};
use crate::error::{FileLocation, IngestError};
use crate::files::OwnerFiles;
use crate::layout::Layout;
use crate::profile::profile_columns;
use crate::recipe::{ColumnOrigin, Evaluator, Formula, FormulaInput, evaluate};
use crate::record::{Cell, Record};

/// A batch is large because each one is planned anew, and it is bounded because it is held as text.
const BATCH_ROWS: usize = 1 << 15;
const BATCH_BYTES: usize = 16 << 20;

struct FormulaColumn<'a> {
    name: &'a str,
    formula: &'a Formula,
}

/// The first input of a row that cannot be read.
pub(super) struct InputFault {
    pub column: String,
    pub message: String,
}

/// The first row in which a formula fails.
struct FormulaFault {
    line: u64,
    message: String,
}

/// Collects rows into batches, and evaluates a recipe's formulas on each batch.
pub(super) struct ComputedColumns<'a> {
    formulas: Vec<FormulaColumn<'a>>,
    /// These converters read the file's columns that the formulas use.
    pub inputs: Vec<Converter<'a>>,
    /// The position of the first input among the wanted columns.
    first_input: usize,
    evaluator: Evaluator,
    batch: Vec<Record>,
    batch_bytes: usize,
}

impl<'a> ComputedColumns<'a> {
    /// Returns `None` if the recipe computes nothing. Otherwise the files are read once, for the types of the inputs.
    pub fn new(
        files: &OwnerFiles<'a>,
        table: &'a Table,
        mapping: &'a ColumnMapping,
        evaluator: Evaluator,
    ) -> Result<Option<Self>, IngestError> {
        let mut formulas = Vec::new();
        for (column, origin) in table.columns.iter().zip(&mapping.origins) {
            if let ColumnOrigin::Formula(formula) = origin {
                formulas.push(FormulaColumn { name: &column.name, formula });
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
                inputs.push(Converter::new(
                    column,
                    ColumnRole { is_held: true, ..ColumnRole::default() },
                    files.recipe,
                ));
            }
        }
        Ok(Some(Self { formulas, inputs, first_input, evaluator, batch: Vec::new(), batch_bytes: 0 }))
    }

    /// Adds a row to the batch, unless one of its inputs cannot be read.
    pub fn add(
        &mut self,
        record: &Record,
        layout: &Layout,
        unpad: bool,
        conventions: &mut Conventions,
    ) -> Result<(), InputFault> {
        let mut fault = None;
        for (input, field) in self.inputs.iter_mut().zip(&layout.fields[self.first_input..]) {
            if let Err(message) = input.take(record, *field, unpad && *field > 0, conventions) {
                fault.get_or_insert_with(|| InputFault { column: input.column.name.clone(), message });
            }
        }
        if let Some(fault) = fault {
            for data in self.inputs.iter_mut().filter_map(|input| input.data.as_mut()) {
                data.truncate(self.batch.len());
            }
            return Err(fault);
        }
        self.batch_bytes += record.size_in_bytes();
        self.batch.push(record.clone());
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.batch.len() >= BATCH_ROWS || self.batch_bytes >= BATCH_BYTES
    }

    /// Returns the rows of the batch, each with a cell for each formula after the layout's fields.
    pub fn finish_batch(&mut self, layout: &Layout, location: &FileLocation) -> Result<Vec<Record>, IngestError> {
        let mut batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        let mut values = Vec::new();
        for input in &mut self.inputs {
            let data = input.data.replace(ColumnData::new(&input.column));
            values.push(match data {
                Some(data) => (0..data.rows()).map(|row| data.value(row)).collect(),
                None => Vec::new(),
            });
        }
        for (index, FormulaColumn { name, formula }) in self.formulas.iter().enumerate() {
            let results = self.evaluate(formula, &values, &batch).map_err(|fault| {
                location
                    .error(format!("the recipe's SQL for it fails: {}", fault.message))
                    .at_line(fault.line)
                    .in_column(name)
            })?;
            for (record, value) in batch.iter_mut().zip(results) {
                let cell = cell(value, record);
                record.put(layout.width() + index, cell);
            }
        }
        Ok(batch)
    }

    /// Evaluates a formula on the batch. `values` holds the values of each input.
    fn evaluate(&self, formula: &Formula, values: &[Vec<Value>], batch: &[Record]) -> Result<Vec<Value>, FormulaFault> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let mut rows = 0..batch.len();
        let batch_message = match self.evaluate_rows(formula, values, rows.clone()) {
            Ok(results) => return Ok(results),
            Err(message) => message,
        };
        // The engine does not tell which row failed, so a binary search finds the first.
        while rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            if self.evaluate_rows(formula, values, rows.start..middle).is_err() {
                rows.end = middle;
            } else {
                rows.start = middle;
            }
        }
        let line = batch[rows.start].line;
        let message = self.evaluate_rows(formula, values, rows).err().unwrap_or(batch_message);
        Err(FormulaFault { line, message })
    }

    fn evaluate_rows(
        &self,
        formula: &Formula,
        values: &[Vec<Value>],
        rows: Range<usize>,
    ) -> Result<Vec<Value>, String> {
        let mut inputs = Vec::new();
        for name in &formula.names {
            if let Some(index) = self.inputs.iter().position(|input| input.column.name == *name) {
                inputs.push(FormulaInput { ty: self.inputs[index].column.ty, values: &values[index][rows.clone()] });
            }
        }
        evaluate(formula, &inputs, rows.len(), self.evaluator)
    }
}

fn cell(value: Value, record: &mut Record) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Boolean(truth) => Cell::Boolean(truth),
        Value::Date(days) => Cell::Date(days),
        Value::Timestamp(micros) => Cell::Timestamp(micros),
        Value::Number(number) => match i64::try_from(&number.units) {
            Ok(units) => Cell::Scaled { units, scale: number.scale },
            Err(_) => Cell::WideDecimal(record.store(number)),
        },
        text => Cell::Text(record.store(text)),
    }
}
