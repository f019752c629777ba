//! One owner's part of a table, and the check of its keys.

use std::cmp::Ordering;

use orq_error::excerpt;

use crate::column_data::ColumnData;
use crate::schema::Table;
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct TableData {
    pub rows: usize,
    /// By position in the schema; `None` for a column that was not kept.
    pub columns: Vec<Option<ColumnData>>,
    pub origin: Origin,
}

/// Where rows came from, for messages.
#[derive(Clone, Debug)]
pub struct Origin {
    source: String,
    unit: &'static str,
    /// The row and line at which each run of consecutive lines starts.
    runs: Vec<(usize, u64)>,
}

/// Rows that break their table's schema. The message says where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DataError(pub String);

impl From<DataError> for orq_error::Error {
    fn from(error: DataError) -> orq_error::Error {
        orq_error::Error::invalid(error.0)
    }
}

/// A row whose key an earlier row has too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RepeatedKey {
    pub row: usize,
    pub first_row: usize,
    /// An index into the table's `keys`.
    pub key: usize,
}

impl Origin {
    /// `unit` is what the source counts in: "line" or "row".
    pub fn new(source: impl Into<String>, unit: &'static str) -> Self {
        Self { source: source.into(), unit, runs: Vec::new() }
    }

    /// Notes that `row` starts on `line`. Rows come in order.
    #[inline]
    pub fn record(&mut self, row: usize, line: u64) {
        let (first_row, first_line) = self.runs.last().copied().unwrap_or((0, 1));
        if first_line + (row - first_row) as u64 != line {
            self.runs.push((row, line));
        }
    }

    pub fn line(&self, row: usize) -> u64 {
        let earlier = &self.runs[..self.runs.partition_point(|(start, _)| *start <= row)];
        let (first_row, first_line) = earlier.last().copied().unwrap_or((0, 1));
        first_line + (row - first_row) as u64
    }
}

impl TableData {
    /// A part with no rows.
    pub fn empty(table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| Some(ColumnData::new(column))).collect();
        Self { rows: 0, columns, origin: Origin::new(format!("table {}", table.name), "row") }
    }

    /// Checks each value, then the keys. The table's `checks` are left to the engine.
    pub fn from_rows<R: AsRef<[Value]>>(table: &Table, rows: impl IntoIterator<Item = R>) -> Result<Self, DataError> {
        let mut data = Self::empty(table);
        for row in rows {
            let values = row.as_ref();
            let wanted = table.columns.len();
            if values.len() != wanted {
                return Err(DataError(format!(
                    "{}: {} values for {wanted} columns",
                    data.place(data.rows),
                    values.len()
                )));
            }
            let mut cells = data.columns.iter_mut().flatten().zip(values);
            let fault = cells.find_map(|(column, value)| {
                column.push_value(value).err().map(|misfit| format!("column {}: {misfit}", column.column().name))
            });
            if let Some(fault) = fault {
                return Err(DataError(format!("{}, {fault}", data.place(data.rows))));
            }
            data.rows += 1;
        }
        match data.repeated_keys(table).first() {
            Some(repeat) => Err(DataError(format!("{}: {}", data.place(repeat.row), data.describe(table, repeat)))),
            None => Ok(data),
        }
    }

    /// Such as "pay.csv, line 3".
    pub fn place(&self, row: usize) -> String {
        format!("{}, {} {}", self.origin.source, self.origin.unit, self.origin.line(row))
    }

    /// In row order, for the keys whose columns are all held. NULLs never collide.
    pub fn repeated_keys(&self, table: &Table) -> Vec<RepeatedKey> {
        let mut repeats = Vec::new();
        for (key, positions) in table.keys.iter().enumerate() {
            let held: Option<Vec<_>> = positions.iter().map(|position| self.columns[*position].as_ref()).collect();
            let Some(columns) = held else { continue };
            let compare = |left: usize, right: usize| {
                let mut orders = columns.iter().map(|column| column.compare(left, right));
                orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
            };
            // Files are often in key order, which one scan proves.
            if (1..self.rows).all(|row| compare(row - 1, row).is_lt()) {
                continue;
            }
            // Sorting by a digest first keeps most comparisons out of the columns' scattered memory.
            let digest = |row| {
                let bytes = columns.iter().flat_map(|column| column.code_bytes(row));
                bytes.fold(0u64, |digest, byte| (digest ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            };
            let complete = (0..self.rows).filter(|row| columns.iter().all(|column| !column.nulls()[*row]));
            let mut rows: Vec<(u64, usize)> = complete.map(|row| (digest(row), row)).collect();
            rows.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| compare(a.1, b.1).then(a.1.cmp(&b.1))));
            for same in rows.chunk_by(|a, b| a.0 == b.0 && compare(a.1, b.1).is_eq()) {
                repeats.extend(same[1..].iter().map(|(_, row)| RepeatedKey { row: *row, first_row: same[0].1, key }));
            }
        }
        repeats.sort_unstable();
        repeats
    }

    /// Such as "the key (id) = (7) is also on line 2".
    pub fn describe(&self, table: &Table, repeat: &RepeatedKey) -> String {
        let columns = table.keys[repeat.key].iter().filter_map(|position| self.columns[*position].as_ref());
        let (names, values): (Vec<_>, Vec<_>) =
            columns.map(|data| (data.column().name.as_str(), excerpt(&data.value(repeat.row).to_string()))).unzip();
        let unit = self.origin.unit;
        let line = self.origin.line(repeat.first_row);
        format!("the key ({}) = ({}) must be unique, but is also on {unit} {line}", names.join(", "), values.join(", "))
    }
}
