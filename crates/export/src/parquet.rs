//! Writes a Parquet file. Each column takes the first type that holds all its values exactly.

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

/// Writes a column's values, given the definition level of each row: 0 for NULL and 1 otherwise.
type WriteValues = Box<dyn FnOnce(&mut SerializedColumnWriter<'_>, &[i16]) -> Result<usize>>;

/// A column's values other than NULL, in one Parquet type.
struct EncodedColumn {
    physical: Physical,
    logical: Option<LogicalType>,
    write: WriteValues,
}

pub(crate) fn write(file: &mut File, columns: &[Heading], rows: &[Vec<Value>]) -> Result<Vec<String>, WriteError> {
    let mut fields = Vec::<Arc<Type>>::new();
    let mut writers = Vec::new();
    let mut notes = Vec::new();
    for (position, (name, ty)) in columns.iter().enumerate() {
        let values: Vec<&Value> = rows.iter().map(|row| &row[position]).filter(|value| !value.is_null()).collect();
        let encoded = match encode_typed(*ty, &values) {
            Some(encoded) => encoded,
            None => {
                if !ty.is_text() {
                    notes
                        .push(column_note(name, "Parquet cannot hold its values exactly, so they are written as text"));
                }
                encode_text(&values).ok_or("a value has no text")?
            }
        };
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
        fields.push(Arc::new(field(&unique, &encoded)?));
        writers.push(encoded.write);
    }
    let schema = Type::group_type_builder("result").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?;
    let mut group = writer.next_row_group()?;
    for (position, write) in writers.into_iter().enumerate() {
        let present: Vec<i16> = rows.iter().map(|row| i16::from(!row[position].is_null())).collect();
        let mut column = group.next_column()?.ok_or("the schema has too few columns")?;
        write(&mut column, &present)?;
        column.close()?;
    }
    group.close()?;
    writer.close()?;
    Ok(notes)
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

fn encode_text(values: &[&Value]) -> Option<EncodedColumn> {
    encode::<ByteArrayType>(values, Some(LogicalType::String), |value| Some(value.to_string().as_str().into()))
}

/// Encodes the values in the narrowest type other than text that suits `ty` and holds them all exactly.
fn encode_typed(ty: SqlType, values: &[&Value]) -> Option<EncodedColumn> {
    let narrow = || encode::<Int32Type>(values, None, |value| units(value, 0)?.try_into().ok());
    let wide = || encode::<Int64Type>(values, None, |value| units(value, 0)?.try_into().ok());
    let widest = || encode_decimal(values, MAX_PRECISION, ty.scale());
    match ty {
        SqlType::SmallInt | SqlType::Integer => narrow().or_else(wide).or_else(widest),
        SqlType::BigInt => wide().or_else(widest),
        SqlType::Decimal { precision, scale } => encode_decimal(values, precision, scale).or_else(widest),
        SqlType::Numeric { .. } => widest(),
        SqlType::Double => encode::<DoubleType>(values, None, exact_float).or_else(widest),
        SqlType::Boolean => encode::<BoolType>(values, None, |value| match value {
            Value::Boolean(truth) => Some(*truth),
            _ => None,
        }),
        SqlType::Date => encode::<Int32Type>(values, Some(LogicalType::Date), |value| match value {
            Value::Date(days) => Some(*days),
            _ => None,
        }),
        SqlType::Timestamp => {
            encode::<Int64Type>(values, Some(LogicalType::timestamp(false, TimeUnit::MICROS)), |value| match value {
                Value::Timestamp(micros) => Some(*micros),
                _ => None,
            })
        }
        _ => None,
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
