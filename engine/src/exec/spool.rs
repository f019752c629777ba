//! An owner's columns between reading and sharing. What has no room in memory waits on a disk, sealed.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::Arc;

use orq_catalog::{Column, ColumnData};
use orq_error::Result;
use orq_mpc::blocks::{Blocked, Rows, Vector};
use orq_mpc::planes_from_rows;
use orq_spill::Pool;

const BLOCK_BYTES: usize = 1 << 16;

/// The columns that are not held whole, by their places in the schema.
pub type Spool = BTreeMap<usize, SpooledColumn>;

/// One column, in the forms from which its pieces are cut.
pub struct SpooledColumn {
    column: Column,
    rows: usize,
    pub(super) planes: Vec<SpooledBytes>,
    /// This plane is empty in a `NOT NULL` column.
    pub(super) nulls: SpooledBytes,
    /// A column that is shared as numbers has its codes row by row as well.
    codes: SpooledBytes,
}

pub(super) struct SpooledBytes(Blocked<Vec<u8>>);

impl SpooledColumn {
    pub fn new(column: &Column) -> SpooledColumn {
        SpooledColumn {
            column: column.clone(),
            rows: 0,
            planes: Vec::from_iter((0..column.encoding.width()).map(|_| SpooledBytes::new())),
            nulls: SpooledBytes::new(),
            codes: SpooledBytes::new(),
        }
    }

    pub fn column(&self) -> &Column {
        &self.column
    }

    /// Counts the bytes that so many rows take.
    pub fn bytes_for(&self, rows: usize) -> u64 {
        let width = self.planes.len();
        let code_bits = if self.column.has_arithmetic_form() { width.next_multiple_of(8) } else { 0 };
        let row_bits = width + usize::from(self.column.nullable) + code_bits;
        (rows.div_ceil(8) as u64).saturating_mul(row_bits as u64)
    }

    /// Appends a batch. The rows before it must fill whole bytes of a plane.
    pub fn append(&mut self, batch: &ColumnData, pool: &Arc<Pool>) -> Result {
        debug_assert!(self.rows.is_multiple_of(8));
        let plane_bytes = batch.rows().div_ceil(8);
        for (spooled, words) in self.planes.iter_mut().zip(code_planes(batch)) {
            spooled.append(&words.memory()[..plane_bytes], pool)?;
        }
        if self.column.nullable {
            self.nulls.append(&plane(batch.nulls().iter().copied()).memory()[..plane_bytes], pool)?;
        }
        if self.column.has_arithmetic_form() {
            self.codes.append(batch.codes(), pool)?;
        }
        self.rows += batch.rows();
        Ok(())
    }

    /// Reads those of these rows that there are, from a column that is shared as numbers.
    pub(super) fn numbers(&self, rows: Range<usize>) -> Result<ColumnData> {
        let rows = rows.start.min(self.rows)..rows.end.min(self.rows);
        let row_bytes = self.planes.len().div_ceil(8);
        let codes = self.codes.read(rows.start * row_bytes..rows.end * row_bytes)?;
        let first_byte = rows.start / 8;
        let nulls = self.nulls.read(first_byte..rows.end.div_ceil(8))?;
        let is_null = |row: usize| nulls.get(row / 8 - first_byte).is_some_and(|byte| byte >> (row % 8) & 1 == 1);
        Ok(ColumnData::of_codes(&self.column, codes.to_vec(), rows.map(is_null).collect()))
    }
}

impl SpooledBytes {
    fn new() -> SpooledBytes {
        SpooledBytes(Blocked::empty_like(&Vec::new()))
    }

    fn append(&mut self, bytes: &[u8], pool: &Arc<Pool>) -> Result {
        for block in bytes.chunks(BLOCK_BYTES) {
            self.0.append(Blocked::in_pool(block.to_vec(), BLOCK_BYTES, pool)?);
        }
        Ok(())
    }

    /// Reads those of these bytes that there are.
    pub fn read(&self, bytes: Range<usize>) -> Result<impl Deref<Target = Vec<u8>>> {
        let length = self.0.row_count();
        Ok(self.0.read(bytes.start.min(length)..bytes.end.min(length))?)
    }
}

/// Gives one plane for each bit of the column's codes.
pub(super) fn code_planes(column: &ColumnData) -> Vec<Vec<u64>> {
    let mut planes = planes_from_rows(column.codes(), column.bytes_per_row(), column.rows());
    planes.truncate(column.column().encoding.width());
    planes
}

pub(super) fn plane(bits: impl ExactSizeIterator<Item = bool>) -> Vec<u64> {
    let mut words = vec![0; bits.len().div_ceil(64)];
    for (row, bit) in bits.enumerate() {
        words[row / 64] |= u64::from(bit) << (row % 64);
    }
    words
}
