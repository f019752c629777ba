//! Decodes the values of a Parquet column into cells.

use num_bigint::BigInt;
use orq_catalog::{Decimal, MAX_TEXT_BYTES};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::semantic_type::Meaning;
use crate::literals::datetime::clock;
use crate::record::{Cell, Precision, Record};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// One column's cells in the next rows.
pub(super) struct Batch<'a> {
    pub column: &'a ColumnDescriptor,
    pub position: usize,
    pub records: &'a mut [Record],
}

impl Batch<'_> {
    pub fn fill(self, reader: &mut ColumnReader, meaning: Meaning) -> Result<()> {
        use ColumnReader as R;
        if let Meaning::Unheld(name) = meaning {
            for record in self.records {
                record.cells[self.position] = unheld(name, record);
            }
            return Ok(());
        }
        let is_narrow = self.column.physical_type() == Physical::INT32;
        let is_text = self.column.converted_type() != ConvertedType::NONE;
        let whole = |value: i64, record: &mut Record| integer(value, is_narrow, meaning, record);
        match reader {
            R::BoolColumnReader(reader) => self.read(reader, |truth, _| Cell::Boolean(*truth)),
            R::Int32ColumnReader(reader) => self.read(reader, |value, to| whole((*value).into(), to)),
            R::Int64ColumnReader(reader) => self.read(reader, |value, to| whole(*value, to)),
            R::Int96ColumnReader(reader) => self.read(reader, |value, to| legacy_instant(value.data(), to)),
            R::FloatColumnReader(reader) => {
                self.read(reader, |value, to| float((*value).into(), Precision::Single, to))
            }
            R::DoubleColumnReader(reader) => self.read(reader, |value, to| float(*value, Precision::Double, to)),
            R::ByteArrayColumnReader(reader) => {
                self.read(reader, |value, to| bytes(value.data(), meaning, is_text, to))
            }
            R::FixedLenByteArrayColumnReader(reader) => {
                self.read(reader, |value, to| bytes(value.data(), meaning, is_text, to))
            }
        }
    }

    fn read<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        to_cell: impl Fn(&T::T, &mut Record) -> Cell,
    ) -> Result<()> {
        let Self { column, position, records } = self;
        let short = || ParquetError::General(format!("column {} ends before its row group does", column.name()));
        let mut levels = Vec::with_capacity(records.len());
        let mut values = Vec::with_capacity(records.len());
        if reader.read_records(records.len(), Some(&mut levels), None, &mut values)?.0 != records.len() {
            return Err(short());
        }
        let mut values = values.iter();
        for (row, record) in records.iter_mut().enumerate() {
            if levels.get(row).is_none_or(|level| *level >= column.max_def_level()) {
                record.cells[position] = to_cell(values.next().ok_or_else(short)?, record);
            }
        }
        Ok(())
    }
}

#[inline]
fn integer(value: i64, is_narrow: bool, meaning: Meaning, record: &mut Record) -> Cell {
    match meaning {
        Meaning::Unsigned if is_narrow => Cell::Scaled((value as u32).into(), 0),
        Meaning::Unsigned if value < 0 => Cell::Wide(record.store(value as u64)),
        Meaning::Plain | Meaning::Unsigned => Cell::Scaled(value, 0),
        Meaning::Decimal { scale, .. } => Cell::Scaled(value, scale),
        Meaning::Date if is_narrow => Cell::Date(value as i32),
        Meaning::Timestamp { nanos_per_tick: 1000 } => Cell::Timestamp(value),
        Meaning::Timestamp { nanos_per_tick } => instant(i128::from(value) * i128::from(nanos_per_tick), record),
        Meaning::Duration { nanos_per_tick } => Cell::Duration(value as f64 * nanos_per_tick as f64),
        Meaning::TimeOfDay { nanos_per_tick } => match value.checked_mul(nanos_per_tick) {
            Some(nanos @ 0..=NANOS_PER_DAY) => Cell::Text(record.store(clock(nanos))),
            _ => record.unreadable("the time is outside a day"),
        },
        _ => unheld("an integer of another meaning", record),
    }
}

#[inline]
fn float(value: f64, precision: Precision, record: &mut Record) -> Cell {
    if value.is_nan() {
        Cell::Null
    } else if value.is_infinite() {
        // As a word, a recipe can list it among its spellings of NULL.
        Cell::Numeral(record.store(value))
    } else {
        Cell::Float(value, precision)
    }
}

/// Nanoseconds of the day in two words, then the Julian day.
fn legacy_instant(words: &[u32], record: &mut Record) -> Cell {
    const JULIAN_1970: i128 = 2_440_588;
    let nanos = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    instant((i128::from(words[2] as i32) - JULIAN_1970) * i128::from(NANOS_PER_DAY) + i128::from(nanos), record)
}

fn instant(nanos: i128, record: &mut Record) -> Cell {
    match i64::try_from((nanos + 500).div_euclid(1000)) {
        Ok(micros) if i128::from(micros) * 1000 == nanos => Cell::Timestamp(micros),
        Ok(micros) => Cell::FineTimestamp(micros),
        Err(_) => record.unreadable("the timestamp is outside the range of TIMESTAMP, the years 1 to 9999"),
    }
}

/// `is_text` says that the file declares the bytes to be text.
#[inline]
fn bytes(bytes: &[u8], meaning: Meaning, is_text: bool, record: &mut Record) -> Cell {
    match (meaning, bytes) {
        // A dictionary can repeat a huge value in every row, so it is never copied.
        _ if bytes.len() > MAX_TEXT_BYTES as usize => record.unreadable(format_args!(
            "the value is {} bytes long, which is past the limit of {MAX_TEXT_BYTES}",
            bytes.len()
        )),
        (Meaning::Plain, _) => match str::from_utf8(bytes) {
            Ok(text) if is_text || !text.contains('\0') => Cell::Text(record.store_text(text)),
            _ if is_text => record.unreadable("the bytes are not UTF-8 text"),
            _ => unheld("BINARY, with bytes that are not UTF-8 text", record),
        },
        (Meaning::Decimal { scale, .. }, _) if bytes.len() <= 64 => match narrow_units(bytes) {
            Some(units) => Cell::Scaled(units, scale),
            None => Cell::Wide(record.store(Decimal::new(BigInt::from_signed_bytes_be(bytes), scale))),
        },
        (Meaning::HalfFloat, &[low, high]) => {
            float(half::f16::from_le_bytes([low, high]).to_f64(), Precision::Double, record)
        }
        (Meaning::Uuid, _) if bytes.len() == 16 => {
            let hex = format!("{:032x}", bytes.iter().fold(0u128, |id, byte| id << 8 | u128::from(*byte)));
            Cell::Text(record.store([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
        }
        (Meaning::Interval, _) => match bytes.as_chunks::<4>().0 {
            [[0, 0, 0, 0], days, millis] => {
                let [days, millis] = [days, millis].map(|word| f64::from(u32::from_le_bytes(*word)));
                Cell::Duration(days * NANOS_PER_DAY as f64 + millis * 1e6)
            }
            _ => unheld("INTERVAL, a duration with months", record),
        },
        _ => unheld("BINARY", record),
    }
}

/// A big-endian number in two's complement, if it is a short one.
fn narrow_units(bytes: &[u8]) -> Option<i64> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
    wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    i128::from_be_bytes(wide).try_into().ok()
}

fn unheld(type_name: &str, record: &mut Record) -> Cell {
    record.unreadable(format_args!("its Parquet type is {type_name}, which no column can hold"))
}
