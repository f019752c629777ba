//! Writes a Parquet file. Each column takes the first type that holds all its values exactly.
//!
//! One pass over the rows finds those types, and a second writes a row group for each batch.

use std::fs::File;
use std::sync::Arc;

use orq_catalog::{Decimal, MAX_PRECISION, SqlType, Value};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use crate::error::WriteError;
use crate::heading::{Heading, column_note};
use crate::rows::Rows;

/// Writes a column's values, given the definition level of each row: 0 for NULL and 1 otherwise.
type WriteValues = Box<dyn FnOnce(&mut SerializedColumnWriter<'_>, &[i16]) -> Result<usize>>;

/// A column's values other than NULL, in one Parquet type.
struct EncodedColumn {
    physical: Physical,
    logical: Option<LogicalType>,
    write: WriteValues,
}

/// A Parquet type that a column may be written in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Int32,
    Int64,
    Decimal { precision: u32, scale: u32 },
    Float,
    Boolean,
    Date,
    Timestamp,
    Text,
}

pub(crate) fn write(file: &mut File, columns: &[Heading], rows: Rows<'_>) -> Result<Vec<String>, WriteError> {
    let encodings = choose_encodings(columns, rows);
    let mut fields = Vec::<Arc<Type>>::new();
    let mut notes = Vec::new();
    for (position, (name, ty)) in columns.iter().enumerate() {
        if encodings[position] == Encoding::Text && !ty.is_text() {
            notes.push(column_note(name, "Parquet cannot hold its values exactly, so they are written as text"));
        }
        let number = position + 1;
        let mut unique = name.clone();
        while fields.iter().any(|field| field.name() == unique) {
            unique = format!("{unique}_{number}");
        }
        if unique != *name {
            notes.push(column_note(
                name,
                &format!("Parquet names must differ, so column {number} has its number added"),
            ));
        }
        let empty = encodings[position].encode(&[]).ok_or("a column has no Parquet type")?;
        fields.push(Arc::new(field(&unique, &empty)?));
    }
    let schema = Type::group_type_builder("result").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?;
    for batch in rows.batches() {
        let mut group = writer.next_row_group()?;
        for (position, encoding) in encodings.iter().enumerate() {
            let encoded = encoding.encode(&values_at(&batch, position)).ok_or("a value does not fit its column")?;
            let present: Vec<i16> = batch.iter().map(|row| i16::from(!row[position].is_null())).collect();
            let mut column = group.next_column()?.ok_or("the schema has too few columns")?;
            (encoded.write)(&mut column, &present)?;
            column.close()?;
        }
        group.close()?;
    }
    writer.close()?;
    Ok(notes)
}

/// Gives each column the narrowest type that suits it and holds all its values exactly, or else text.
fn choose_encodings(columns: &[Heading], rows: Rows<'_>) -> Vec<Encoding> {
    let mut candidates = Vec::from_iter(columns.iter().map(|(_, ty)| Encoding::suiting(*ty)));
    for batch in rows.batches() {
        for (position, left) in candidates.iter_mut().enumerate() {
            let values = values_at(&batch, position);
            left.retain(|encoding| encoding.encode(&values).is_some());
        }
    }
    candidates.iter().map(|left| left.first().copied().unwrap_or(Encoding::Text)).collect()
}

/// Returns a column's values other than NULL.
fn values_at(rows: &[Vec<Value>], position: usize) -> Vec<&Value> {
    rows.iter().map(|row| &row[position]).filter(|value| !value.is_null()).collect()
}

fn field(name: &str, encoded: &EncodedColumn) -> Result<Type> {
    let mut field = Type::primitive_type_builder(name, encoded.physical).with_repetition(Repetition::OPTIONAL);
    if let Some(LogicalType::Decimal(decimal)) = &encoded.logical {
        field = field.with_length(size_of::<i128>() as i32).with_precision(decimal.precision).with_scale(decimal.scale);
    }
    field.with_logical_type(encoded.logical.clone()).build()
}

/// Converts all values to the Parquet type `T`, or returns `None` if one of them does not fit.
fn encode<T: DataType>(
    values: &[&Value],
    logical: Option<LogicalType>,
    convert: impl Fn(&Value) -> Option<T::T>,
) -> Option<EncodedColumn> {
    let converted: Vec<T::T> = values.iter().map(|value| convert(value)).collect::<Option<_>>()?;
    let write: WriteValues =
        Box::new(move |column, present| column.typed::<T>().write_batch(&converted, Some(present), None));
    Some(EncodedColumn { physical: T::get_physical_type(), logical, write })
}

impl Encoding {
    /// Returns the types other than text that suit `ty`, narrowest first.
    fn suiting(ty: SqlType) -> Vec<Encoding> {
        let widest = Encoding::Decimal { precision: MAX_PRECISION, scale: ty.scale() };
        let mut encodings = match ty {
            SqlType::SmallInt | SqlType::Integer => vec![Encoding::Int32, Encoding::Int64, widest],
            SqlType::BigInt => vec![Encoding::Int64, widest],
            SqlType::Decimal { precision, scale } => vec![Encoding::Decimal { precision, scale }, widest],
            SqlType::Numeric { .. } => vec![widest],
            SqlType::Double => vec![Encoding::Float, widest],
            SqlType::Boolean => vec![Encoding::Boolean],
            SqlType::Date => vec![Encoding::Date],
            SqlType::Timestamp => vec![Encoding::Timestamp],
            _ => Vec::new(),
        };
        // Parquet has no decimal with some scales, even for a column without values.
        encodings.retain(|encoding| encoding.encode(&[]).is_some());
        encodings
    }

    /// Returns `None` if one of the values does not fit exactly.
    fn encode(self, values: &[&Value]) -> Option<EncodedColumn> {
        match self {
            Encoding::Int32 => encode::<Int32Type>(values, None, |value| units(value, 0)?.try_into().ok()),
            Encoding::Int64 => encode::<Int64Type>(values, None, |value| units(value, 0)?.try_into().ok()),
            Encoding::Decimal { precision, scale } => encode_decimal(values, precision, scale),
            Encoding::Float => encode::<DoubleType>(values, None, exact_float),
            Encoding::Boolean => encode::<BoolType>(values, None, |value| match value {
                Value::Boolean(truth) => Some(*truth),
                _ => None,
            }),
            Encoding::Date => encode::<Int32Type>(values, Some(LogicalType::Date), |value| match value {
                Value::Date(days) => Some(*days),
                _ => None,
            }),
            Encoding::Timestamp => encode::<Int64Type>(
                values,
                Some(LogicalType::timestamp(false, TimeUnit::MICROS)),
                |value| match value {
                    Value::Timestamp(micros) => Some(*micros),
                    _ => None,
                },
            ),
            Encoding::Text => encode::<ByteArrayType>(values, Some(LogicalType::String), |value| {
                Some(value.to_string().as_str().into())
            }),
        }
    }
}

fn encode_decimal(values: &[&Value], precision: u32, scale: u32) -> Option<EncodedColumn> {
    let bound = 10i128.checked_pow(precision).filter(|_| scale <= precision)?.unsigned_abs();
    let logical = Some(LogicalType::decimal(scale as i32, precision as i32));
    let units = |value: &Value| units(value, scale).filter(|units| units.unsigned_abs() < bound);
    match precision {
        ..=18 => encode::<Int64Type>(values, logical, |value| units(value)?.try_into().ok()),
        _ => {
            encode::<FixedLenByteArrayType>(values, logical, |value| Some(units(value)?.to_be_bytes().to_vec().into()))
        }
    }
}

fn units(value: &Value, scale: u32) -> Option<i128> {
    let Value::Number(number) = value else { return None };
    number.rescale(scale)?.units.try_into().ok()
}

/// Returns the float that prints as this very number.
fn exact_float(value: &Value) -> Option<f64> {
    let Value::Number(number) = value else { return None };
    let digits = Decimal::trimmed(number.clone()).to_string();
    digits.parse().ok().filter(|float: &f64| float.to_string() == digits)
}
