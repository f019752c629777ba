//! Puts an owner's rows in a [`RowOrder`], in the clear.

use crate::column::Encoding;
use crate::column_data::ColumnData;
use crate::order::{OrderForm, RowOrder};
use crate::schema::Table;
use crate::table_data::{DataError, TableData};

/// Marks a slot that no row has taken yet.
const FREE: u32 = u32::MAX;

impl TableData {
    /// Gives, for each position of the order, the entry that stands there. The part has dummies up to `rows` rows.
    pub fn arranged(&self, table: &Table, order: &RowOrder, rows: usize) -> Result<Vec<u32>, DataError> {
        let held: Option<Vec<&ColumnData>> = order.columns.iter().map(|&place| self.columns[place].as_ref()).collect();
        let Some(columns) = held.filter(|_| self.rows <= rows) else {
            return Err(DataError(format!("the rows of {} have changed while they were shared", table.name)));
        };
        let length = order.length(table, rows);
        match order.form {
            OrderForm::Sorted => Ok(sorted(&columns, self.rows, rows)),
            OrderForm::Markers => Ok(among_markers(columns[0], length - rows, rows)),
            OrderForm::Slots => in_slots(columns[0], length)
                .map_err(|row| DataError(format!("{}: the key of {} must be unique", self.place(row), table.name))),
        }
    }
}

/// Packs a row's NULLs and codes into a number that sorts as the row does.
fn packed(columns: &[&ColumnData], row: usize) -> u128 {
    let mut word = 0u128;
    for data in columns {
        let column = data.column();
        if column.nullable {
            word = word << 1 | u128::from(data.nulls()[row]);
        }
        let code = match column.encoding {
            Encoding::Text { .. } => data.code_bytes(row).iter().fold(0, |code, &byte| code << 8 | u128::from(byte)),
            _ => data.code(row),
        };
        word = word.unbounded_shl(column.encoding.width() as u32) | code;
    }
    word
}

/// Sorts words that hold a key's leading bits above its row's number. Only rows that tie in those read their keys again.
fn sorted(columns: &[&ColumnData], real_rows: usize, rows: usize) -> Vec<u32> {
    let mut least = u128::MAX;
    let mut greatest = 0;
    for row in 0..real_rows {
        let word = packed(columns, row);
        least = least.min(word);
        greatest = greatest.max(word);
    }
    let row_bits = real_rows.next_power_of_two().ilog2();
    let key_bits = u128::BITS - greatest.saturating_sub(least).leading_zeros();
    let dropped_bits = key_bits.saturating_sub(u64::BITS - row_bits);
    let mut entries = Vec::with_capacity(real_rows);
    for row in 0..real_rows {
        entries.push((((packed(columns, row) - least) >> dropped_bits) as u64) << row_bits | row as u64);
    }
    entries.sort_unstable();
    let row_of = |entry: u64| (entry & ((1 << row_bits) - 1)) as u32;
    if dropped_bits > 0 {
        for tied in entries.chunk_by_mut(|a, b| a >> row_bits == b >> row_bits) {
            tied.sort_by_key(|&entry| packed(columns, row_of(entry) as usize));
        }
    }
    entries.into_iter().map(row_of).chain(real_rows as u32..rows as u32).collect()
}

/// A counting sort, in which NULLs follow the last marker and dummies follow those.
fn among_markers(column: &ColumnData, markers: usize, rows: usize) -> Vec<u32> {
    let marker_of = |row: usize| if column.nulls()[row] { markers - 1 } else { column.code(row) as usize };
    let mut next = vec![0u32; markers];
    for row in 0..column.rows() {
        next[marker_of(row)] += 1;
    }
    let mut entries = Vec::from_iter(0..(markers + rows) as u32);
    let mut position = 0;
    for (marker, next) in next.iter_mut().enumerate() {
        entries[position as usize] = marker as u32;
        let count = std::mem::replace(next, position + 1);
        position += count + 1;
    }
    for row in 0..column.rows() {
        let next = &mut next[marker_of(row)];
        entries[*next as usize] = (markers + row) as u32;
        *next += 1;
    }
    entries
}

/// NULLs, dummies and the filling take the slots that are left. The error is a row whose slot another has.
fn in_slots(column: &ColumnData, slots: usize) -> Result<Vec<u32>, usize> {
    let mut entries = vec![FREE; slots];
    for row in (0..column.rows()).filter(|&row| !column.nulls()[row]) {
        if std::mem::replace(&mut entries[column.code(row) as usize], row as u32) != FREE {
            return Err(row);
        }
    }
    let others = (0..slots).filter(|&row| column.nulls().get(row) != Some(&false));
    for (entry, row) in entries.iter_mut().filter(|entry| **entry == FREE).zip(others) {
        *entry = row as u32;
    }
    Ok(entries)
}
