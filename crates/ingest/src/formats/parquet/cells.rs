//! Decodes the values of a Parquet column into cells.

use num_bigint::BigInt;
use orq_catalog::{Decimal, MAX_TEXT_BYTES};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::semantic_type::SemanticType;
use crate::literals::datetime::format_time_of_day;
use crate::record::{Cell, Precision, Record};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// One column's cells in the next rows.
pub(super) struct ColumnBatch<'a> {
    pub column: &'a ColumnDescriptor,
    pub position: usize,
    pub records: &'a mut [Record],
}

impl ColumnBatch<'_> {
    pub fn fill(self, reader: &mut ColumnReader, semantic_type: SemanticType) -> Result<()> {
        if let SemanticType::Unsupported(name) = semantic_type {
            for record in self.records {
                record.cells[self.position] = unsupported(name, record);
            }
            return Ok(());
        }
        let is_narrow = self.column.physical_type() == Physical::INT32;
        let is_text = self.column.converted_type() != ConvertedType::NONE;
        let whole = |value: i64, record: &mut Record| integer(value, is_narrow, semantic_type, record);
        match reader {
            ColumnReader::BoolColumnReader(reader) => self.read(reader, |truth, _| Cell::Boolean(*truth)),
            ColumnReader::Int32ColumnReader(reader) => {
                self.read(reader, |value, record| whole((*value).into(), record))
            }
            ColumnReader::Int64ColumnReader(reader) => self.read(reader, |value, record| whole(*value, record)),
            ColumnReader::Int96ColumnReader(reader) => {
                self.read(reader, |value, record| int96_timestamp(value.data(), record))
            }
            ColumnReader::FloatColumnReader(reader) => {
                self.read(reader, |value, record| float((*value).into(), Precision::Single, record))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                self.read(reader, |value, record| float(*value, Precision::Double, record))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                self.read(reader, |value, record| bytes(value.data(), semantic_type, is_text, record))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                self.read(reader, |value, record| bytes(value.data(), semantic_type, is_text, record))
            }
        }
    }

    fn read<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        to_cell: impl Fn(&T::T, &mut Record) -> Cell,
    ) -> Result<()> {
        let Self { column, position, records } = self;
        let too_short = || ParquetError::General(format!("column {} ends before its row group does", column.name()));
        let mut levels = Vec::with_capacity(records.len());
        let mut values = Vec::with_capacity(records.len());
        let (records_read, _, _) = reader.read_records(records.len(), Some(&mut levels), None, &mut values)?;
        if records_read != records.len() {
            return Err(too_short());
        }
        let mut values = values.iter();
        for (row, record) in records.iter_mut().enumerate() {
            // A definition level below the greatest stands for NULL.
            if levels.get(row).is_none_or(|level| *level >= column.max_def_level()) {
                record.cells[position] = to_cell(values.next().ok_or_else(too_short)?, record);
            }
        }
        Ok(())
    }
}

#[inline]
fn integer(value: i64, is_narrow: bool, semantic_type: SemanticType, record: &mut Record) -> Cell {
    match semantic_type {
        SemanticType::Unsigned if is_narrow => Cell::Scaled { units: (value as u32).into(), scale: 0 },
        SemanticType::Unsigned if value < 0 => Cell::WideDecimal(record.store(value as u64)),
        SemanticType::Plain | SemanticType::Unsigned => Cell::Scaled { units: value, scale: 0 },
        SemanticType::Decimal { scale, .. } => Cell::Scaled { units: value, scale },
        SemanticType::Date if is_narrow => Cell::Date(value as i32),
        SemanticType::Timestamp { nanos_per_tick: 1000 } => Cell::Timestamp(value),
        SemanticType::Timestamp { nanos_per_tick } => timestamp(i128::from(value) * i128::from(nanos_per_tick), record),
        SemanticType::Duration { nanos_per_tick } => Cell::Duration(value as f64 * nanos_per_tick as f64),
        SemanticType::TimeOfDay { nanos_per_tick } => match value.checked_mul(nanos_per_tick) {
            Some(nanos @ 0..=NANOS_PER_DAY) => Cell::Text(record.store(format_time_of_day(nanos))),
            _ => record.unreadable("the time is outside a day"),
        },
        _ => unsupported("an integer of another meaning", record),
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

/// Decodes an INT96 timestamp, which has the nanoseconds of the day in two words, and then the Julian day.
fn int96_timestamp(words: &[u32], record: &mut Record) -> Cell {
    const JULIAN_1970: i128 = 2_440_588;
    let nanos = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    timestamp((i128::from(words[2] as i32) - JULIAN_1970) * i128::from(NANOS_PER_DAY) + i128::from(nanos), record)
}

fn timestamp(nanos: i128, record: &mut Record) -> Cell {
    match i64::try_from((nanos + 500).div_euclid(1000)) {
        Ok(micros) if i128::from(micros) * 1000 == nanos => Cell::Timestamp(micros),
        Ok(micros) => Cell::FineTimestamp(micros),
        Err(_) => record.unreadable("the timestamp is outside the range of TIMESTAMP, the years 1 to 9999"),
    }
}

/// `is_text` says that the file declares the bytes to be text.
#[inline]
fn bytes(bytes: &[u8], semantic_type: SemanticType, is_text: bool, record: &mut Record) -> Cell {
    match (semantic_type, bytes) {
        // A dictionary can repeat a huge value in every row, so it is never copied.
        _ if bytes.len() > MAX_TEXT_BYTES as usize => record.unreadable(format_args!(
            "the value is {} bytes long, which is past the limit of {MAX_TEXT_BYTES}",
            bytes.len()
        )),
        (SemanticType::Plain, _) => match str::from_utf8(bytes) {
            Ok(text) if is_text || !text.contains('\0') => Cell::Text(record.store_text(text)),
            _ if is_text => record.unreadable("the bytes are not UTF-8 text"),
            _ => unsupported("BINARY, with bytes that are not UTF-8 text", record),
        },
        (SemanticType::Decimal { scale, .. }, _) if bytes.len() <= 64 => match narrow_units(bytes) {
            Some(units) => Cell::Scaled { units, scale },
            None => Cell::WideDecimal(record.store(Decimal::new(BigInt::from_signed_bytes_be(bytes), scale))),
        },
        (SemanticType::HalfFloat, &[low, high]) => {
            float(half::f16::from_le_bytes([low, high]).to_f64(), Precision::Double, record)
        }
        (SemanticType::Uuid, _) if bytes.len() == 16 => {
            let hex = format!("{:032x}", bytes.iter().fold(0u128, |id, byte| id << 8 | u128::from(*byte)));
            Cell::Text(record.store([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
        }
        (SemanticType::Interval, _) => match bytes.as_chunks::<4>().0 {
            [[0, 0, 0, 0], days, millis] => {
                let [days, millis] = [days, millis].map(|word| f64::from(u32::from_le_bytes(*word)));
                Cell::Duration(days * NANOS_PER_DAY as f64 + millis * 1e6)
            }
            _ => unsupported("INTERVAL, a duration with months", record),
        },
        _ => unsupported("BINARY", record),
    }
}

/// Decodes a big-endian number in two's complement, if it fits into 64 bits.
fn narrow_units(bytes: &[u8]) -> Option<i64> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
    wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    i128::from_be_bytes(wide).try_into().ok()
}

fn unsupported(type_name: &str, record: &mut Record) -> Cell {
    record.unreadable(format_args!("its Parquet type is {type_name}, which no column can hold"))
}
