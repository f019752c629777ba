//! A Parquet file's flat columns, decoded in batches and handed on a row at a time.

use num_bigint::BigInt;
use orq_catalog::Decimal;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::OnRecord;
use crate::IngestError;
use crate::error::Place;
use crate::record::{Cell, Record};

const BATCH_ROWS: usize = 1024;

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: u32 },
    Date,
    Timestamp { nanos_per_tick: i128 },
    Uuid,
    Unsupported,
}

pub(super) fn scan(
    file: impl ChunkReader + 'static,
    place: &Place,
    on_record: OnRecord<'_>,
) -> Result<(), IngestError> {
    stream(file, on_record).map_err(|why| place.unreadable(why))
}

pub(super) fn rows(file: impl ChunkReader + 'static) -> Result<usize> {
    Ok(usize::try_from(SerializedFileReader::new(file)?.metadata().file_metadata().num_rows())?)
}

fn stream(file: impl ChunkReader + 'static, on_record: OnRecord<'_>) -> Result<()> {
    let reader = SerializedFileReader::new(file)?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let header = Record::of_names(columns.iter().map(|column| column.path().string()));
    if on_record(&header).is_break() {
        return Ok(());
    }
    let mut batch = vec![Record::default(); BATCH_ROWS];
    let mut lines = 1..;
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index)?;
        let mut readers = (0..columns.len()).map(|at| group.get_column_reader(at)).collect::<Result<Vec<_>>>()?;
        let mut left = usize::try_from(group.metadata().num_rows())?;
        while left > 0 {
            let records = &mut batch[..left.min(BATCH_ROWS)];
            left -= records.len();
            records.iter_mut().zip(&mut lines).for_each(|(record, line)| record.start(line));
            for (reader, column) in readers.iter_mut().zip(columns) {
                append_column(reader, column, records)?;
            }
            if records.iter().try_for_each(&mut *on_record).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType as C;
    let ticks = |nanos_per_tick| Meaning::Timestamp { nanos_per_tick };
    match (column.logical_type_ref(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => Meaning::Unsupported,
        (Some(LogicalType::Timestamp(timestamp)), _) if timestamp.unit == TimeUnit::NANOS => ticks(1),
        (_, C::TIMESTAMP_MICROS) => ticks(1000),
        (_, C::TIMESTAMP_MILLIS) => ticks(1_000_000),
        (_, C::DATE) => Meaning::Date,
        (_, C::DECIMAL) => match column.type_scale() {
            scale @ 0..=1000 => Meaning::Decimal { scale: scale as u32 },
            _ => Meaning::Unsupported,
        },
        (_, C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64) => Meaning::Unsigned,
        (_, C::INT_8 | C::INT_16 | C::INT_32 | C::INT_64 | C::UTF8 | C::ENUM | C::JSON) => Meaning::Plain,
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (None | Some(LogicalType::Unknown), C::NONE) => Meaning::Plain,
        _ => Meaning::Unsupported,
    }
}

fn append_column(reader: &mut ColumnReader, column: &ColumnDescriptor, records: &mut [Record]) -> Result<()> {
    use ColumnReader as R;
    let meaning = meaning(column);
    if matches!(meaning, Meaning::Unsupported) {
        for record in records {
            let cell = unsupported(record);
            record.cells.push(cell);
        }
        return Ok(());
    }
    let is_narrow = column.physical_type() == Physical::INT32;
    let whole = |value: i64, record: &mut Record| integer(value, is_narrow, meaning, record);
    match reader {
        R::BoolColumnReader(reader) => append(reader, column, records, |truth, _| Cell::Boolean(*truth)),
        R::Int32ColumnReader(reader) => append(reader, column, records, |value, to| whole((*value).into(), to)),
        R::Int64ColumnReader(reader) => append(reader, column, records, |value, to| whole(*value, to)),
        R::Int96ColumnReader(reader) => append(reader, column, records, |value, to| legacy_instant(value.data(), to)),
        R::FloatColumnReader(reader) => append(reader, column, records, |value, to| Cell::Numeral(to.store(value))),
        R::DoubleColumnReader(reader) => append(reader, column, records, |value, to| Cell::Numeral(to.store(value))),
        R::ByteArrayColumnReader(reader) => {
            append(reader, column, records, |value, to| bytes(value.data(), meaning, to))
        }
        R::FixedLenByteArrayColumnReader(reader) => {
            append(reader, column, records, |value, to| bytes(value.data(), meaning, to))
        }
    }
}

fn append<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    records: &mut [Record],
    to_cell: impl Fn(&T::T, &mut Record) -> Cell,
) -> Result<()> {
    let short = || ParquetError::General(format!("column {} ends before its row group does", column.name()));
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    if reader.read_records(records.len(), Some(&mut levels), None, &mut values)?.0 != records.len() {
        return Err(short());
    }
    let mut values = values.iter();
    for (row, record) in records.iter_mut().enumerate() {
        let is_null = levels.get(row).is_some_and(|level| *level < column.max_def_level());
        let cell = if is_null { Cell::Null } else { to_cell(values.next().ok_or_else(short)?, record) };
        record.cells.push(cell);
    }
    Ok(())
}

fn integer(value: i64, is_narrow: bool, meaning: Meaning, record: &mut Record) -> Cell {
    match meaning {
        Meaning::Unsigned if is_narrow => Cell::Scaled((value as u32).into(), 0),
        Meaning::Unsigned if value < 0 => Cell::Numeral(record.store(value as u64)),
        Meaning::Plain | Meaning::Unsigned => Cell::Scaled(value, 0),
        Meaning::Decimal { scale } => Cell::Scaled(value, scale),
        Meaning::Date if is_narrow => Cell::Date(value as i32),
        Meaning::Timestamp { nanos_per_tick } => instant(i128::from(value) * nanos_per_tick, record),
        _ => unsupported(record),
    }
}

/// Nanoseconds of the day in two words, then the Julian day.
fn legacy_instant(words: &[u32], record: &mut Record) -> Cell {
    const JULIAN_1970: i128 = 2_440_588;
    let [low, high, day] = [0, 1, 2].map(|at| i128::from(words[at]));
    instant((day - JULIAN_1970) * 86_400_000_000_000 + (high << 32 | low), record)
}

fn instant(nanos: i128, record: &mut Record) -> Cell {
    match i64::try_from(nanos / 1000) {
        Ok(micros) if nanos % 1000 == 0 => Cell::Timestamp(micros),
        Ok(_) => Cell::Unreadable(record.store("the timestamp is finer than a microsecond, and is not rounded")),
        Err(_) => Cell::Unreadable(record.store("the timestamp is outside the years 1 to 9999")),
    }
}

fn bytes(bytes: &[u8], meaning: Meaning, record: &mut Record) -> Cell {
    match (meaning, <[u8; 16]>::try_from(bytes)) {
        (Meaning::Decimal { scale }, _) if bytes.len() <= 64 => match narrow_units(bytes) {
            Some(units) => Cell::Scaled(units, scale),
            None => Cell::Numeral(record.store(Decimal::new(BigInt::from_signed_bytes_be(bytes), scale))),
        },
        (Meaning::Uuid, Ok(id)) => {
            let hex = format!("{:032x}", u128::from_be_bytes(id));
            Cell::Text(record.store([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")))
        }
        (Meaning::Plain, _) => match str::from_utf8(bytes) {
            Ok(text) => Cell::Text(record.store(text)),
            Err(_) => Cell::Unreadable(record.store("the bytes are not UTF-8 text")),
        },
        _ => unsupported(record),
    }
}

/// A big-endian number in two's complement, if it is a short one.
fn narrow_units(bytes: &[u8]) -> Option<i64> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
    wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    i128::from_be_bytes(wide).try_into().ok()
}

fn unsupported(record: &mut Record) -> Cell {
    Cell::Unreadable(record.store("its Parquet type is not a boolean, a number, a date, a timestamp or text"))
}
