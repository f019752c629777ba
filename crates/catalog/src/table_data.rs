//! One owner's part of a table, and the check of its keys.

use std::borrow::Cow;
use std::cmp::Ordering;

use orq_error::excerpt;

use crate::column_data::ColumnData;
use crate::schema::Table;
use crate::value::Value;

/// One owner's rows of a table, in plaintext.
#[derive(Clone, Debug)]
pub struct TableData {
    pub rows: usize,
    /// The columns are in the schema's order. One that was not kept is `None`.
    pub columns: Vec<Option<ColumnData>>,
    pub origin: Origin,
}

/// Where rows came from, for messages.
#[derive(Clone, Debug)]
pub struct Origin {
    source: String,
    unit: &'static str,
    runs: Vec<LineRun>,
}

/// The start of a run of rows that stand on consecutive lines.
#[derive(Clone, Copy, Debug)]
struct LineRun {
    row: usize,
    line: u64,
}

impl LineRun {
    /// This run is implied, and never stored.
    const FIRST: LineRun = LineRun { row: 0, line: 1 };

    #[inline]
    fn line_of(self, row: usize) -> u64 {
        self.line + (row - self.row) as u64
    }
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
    /// This is an index into the table's `keys`.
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
        let run = self.runs.last().copied().unwrap_or(LineRun::FIRST);
        if run.line_of(row) != line {
            self.runs.push(LineRun { row, line });
        }
    }

    pub fn line(&self, row: usize) -> u64 {
        let earlier = &self.runs[..self.runs.partition_point(|run| run.row <= row)];
        earlier.last().copied().unwrap_or(LineRun::FIRST).line_of(row)
    }

    /// Gives the origin of the rows from `first` on, which it counts from 0.
    pub fn starting_at(&self, first: usize) -> Origin {
        let mut origin = Origin::new(&self.source, self.unit);
        origin.record(0, self.line(first));
        for run in &self.runs[self.runs.partition_point(|run| run.row <= first)..] {
            origin.record(run.row - first, run.line);
        }
        origin
    }
}

impl TableData {
    /// Makes a part with no rows.
    pub fn empty(table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| Some(ColumnData::new(column))).collect();
        Self { rows: 0, columns, origin: Origin::new(format!("table {}", table.name), "row") }
    }

    /// Checks each value, then the keys. A row may leave the owner's column out. The table's `checks` are left to the engine.
    pub fn from_rows<R: AsRef<[Value]>>(table: &Table, rows: impl IntoIterator<Item = R>) -> Result<Self, DataError> {
        let mut data = Self::empty(table);
        for row in rows {
            let mut row = Cow::Borrowed(row.as_ref());
            if let Some(place) = table.owner_column.filter(|_| row.len() + 1 == table.columns.len()) {
                row.to_mut().insert(place, table.known_owner().unwrap_or_default().into());
            }
            data.push_row(table, &row)?;
        }
        match data.repeated_keys(table).first() {
            Some(repeat) => Err(DataError(format!("{}: {}", data.place(repeat.row), data.describe(table, repeat)))),
            None => Ok(data),
        }
    }

    /// Appends a row to a part that holds all its columns.
    fn push_row(&mut self, table: &Table, values: &[Value]) -> Result<(), DataError> {
        let wanted = self.columns.len();
        if values.len() != wanted {
            return Err(DataError(format!("{}: {} values for {wanted} columns", self.place(self.rows), values.len())));
        }
        for (place, (column, value)) in self.columns.iter_mut().flatten().zip(values).enumerate() {
            if let Err(misfit) = column.push_value(value) {
                let name = column.column().name.clone();
                let why = table.explain_misfit(place, misfit);
                return Err(DataError(format!("{}, column {name}: {why}", self.place(self.rows))));
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Copies these rows.
    pub(crate) fn picked(&self, rows: &[usize]) -> TableData {
        let mut origin = Origin::new(&self.origin.source, self.origin.unit);
        for (position, &row) in rows.iter().enumerate() {
            origin.record(position, self.origin.line(row));
        }
        let columns = self.columns.iter().map(|column| Some(column.as_ref()?.picked(rows))).collect();
        TableData { rows: rows.len(), columns, origin }
    }

    /// Says where a row came from, such as "pay.csv, line 3".
    pub fn place(&self, row: usize) -> String {
        format!("{}, {} {}", self.origin.source, self.origin.unit, self.origin.line(row))
    }

    /// Finds the violations, in row order, of the keys whose columns are all held. NULLs never collide.
    pub fn repeated_keys(&self, table: &Table) -> Vec<RepeatedKey> {
        let mut repeats = Vec::new();
        for (key, positions) in table.keys.iter().enumerate() {
            let positions = table.within_owner(positions);
            let held: Option<Vec<_>> = positions.iter().map(|position| self.columns[*position].as_ref()).collect();
            if let Some(columns) = held {
                find_repeats(&columns, self.rows, key, &mut repeats);
            }
        }
        repeats.sort_unstable();
        repeats
    }

    /// Describes a violation, such as "the key (id) = (7) must be unique, but is also on line 2".
    pub fn describe(&self, table: &Table, repeat: &RepeatedKey) -> String {
        let mut names = Vec::new();
        let mut values = Vec::new();
        for position in table.within_owner(&table.keys[repeat.key]) {
            if let Some(data) = &self.columns[position] {
                names.push(data.column().name.as_str());
                values.push(excerpt(&data.value(repeat.row).to_string()));
            }
        }
        let unit = self.origin.unit;
        let line = self.origin.line(repeat.first_row);
        if names.is_empty() {
            return format!("the owner is a key, so it may have only one row, and it has one on {unit} {line}");
        }
        format!("the key ({}) = ({}) must be unique, but is also on {unit} {line}", names.join(", "), values.join(", "))
    }
}

/// A row with a hash of its key.
struct HashedRow {
    hash: u64,
    row: usize,
}

/// Adds the rows that repeat an earlier row's values in all of `columns`, which make up the table's key `key`.
fn find_repeats(columns: &[&ColumnData], rows: usize, key: usize, repeats: &mut Vec<RepeatedKey>) {
    let compare = |left: usize, right: usize| {
        let mut orders = columns.iter().map(|column| column.compare(left, right));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    // Files are often in key order, which one scan proves.
    if (1..rows).all(|row| compare(row - 1, row).is_lt()) {
        return;
    }
    // Sorting by a hash first keeps most comparisons out of the columns' scattered memory.
    let without_nulls = (0..rows).filter(|&row| columns.iter().all(|column| !column.nulls()[row]));
    let mut hashed: Vec<HashedRow> = without_nulls.map(|row| HashedRow { hash: hash_key(columns, row), row }).collect();
    hashed.sort_unstable_by(|a, b| a.hash.cmp(&b.hash).then_with(|| compare(a.row, b.row).then(a.row.cmp(&b.row))));
    for group in hashed.chunk_by(|a, b| a.hash == b.hash && compare(a.row, b.row).is_eq()) {
        for repeat in &group[1..] {
            repeats.push(RepeatedKey { row: repeat.row, first_row: group[0].row, key });
        }
    }
}

fn hash_key(columns: &[&ColumnData], row: usize) -> u64 {
    let mut hash = 0u64;
    for column in columns {
        for &byte in column.code_bytes(row) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
    hash
}
