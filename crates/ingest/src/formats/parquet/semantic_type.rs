//! What a Parquet column's integers or bytes stand for.

use std::collections::HashMap;

use base64::Engine;
use orq_catalog::{MAX_PRECISION, SqlType};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{self, MessageHeaderRef, MessageRef, TypeRef};

use crate::formats::scan::DeclaredType;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SemanticType {
    /// The physical type says it all. Bytes are text, as older programs wrote it.
    Plain,
    Unsigned,
    Decimal {
        precision: u32,
        scale: u32,
    },
    HalfFloat,
    Date,
    Timestamp {
        nanos_per_tick: i64,
    },
    TimeOfDay {
        nanos_per_tick: i64,
    },
    Duration {
        nanos_per_tick: i64,
    },
    /// An interval has months, days and milliseconds.
    Interval,
    Uuid,
    /// No column can hold the type of this name.
    Unsupported(&'static str),
}

/// Returns the semantic type of each leaf column.
pub(super) fn of_columns(file: &FileMetaData) -> Vec<SemanticType> {
    let durations = durations(file).unwrap_or_default();
    let mut types = Vec::new();
    for column in file.schema_descr().columns() {
        types.push(match (of_column(column), durations.get(&column.path().string())) {
            (SemanticType::Plain, Some(&nanos_per_tick)) => SemanticType::Duration { nanos_per_tick },
            (other, _) => other,
        });
    }
    types
}

fn of_column(column: &ColumnDescriptor) -> SemanticType {
    use ConvertedType as C;
    use LogicalType as L;
    match (column.logical_type_ref(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => SemanticType::Unsupported("a list or a map"),
        (Some(L::Timestamp(time)), _) if time.unit == TimeUnit::NANOS => SemanticType::Timestamp { nanos_per_tick: 1 },
        (Some(L::Time(time)), _) if time.unit == TimeUnit::NANOS => SemanticType::TimeOfDay { nanos_per_tick: 1 },
        (Some(L::Uuid), _) => SemanticType::Uuid,
        (Some(L::Float16), _) => SemanticType::HalfFloat,
        (Some(L::Geometry(_)), _) => SemanticType::Unsupported("GEOMETRY"),
        (Some(L::Geography(_)), _) => SemanticType::Unsupported("GEOGRAPHY"),
        (_, C::TIMESTAMP_MICROS) => SemanticType::Timestamp { nanos_per_tick: 1000 },
        (_, C::TIMESTAMP_MILLIS) => SemanticType::Timestamp { nanos_per_tick: 1_000_000 },
        (_, C::TIME_MICROS) => SemanticType::TimeOfDay { nanos_per_tick: 1000 },
        (_, C::TIME_MILLIS) => SemanticType::TimeOfDay { nanos_per_tick: 1_000_000 },
        (_, C::DATE) => SemanticType::Date,
        (_, C::INTERVAL) => SemanticType::Interval,
        (_, C::BSON) => SemanticType::Unsupported("BSON"),
        (_, C::DECIMAL) => match column.type_scale() {
            scale @ 0..=1000 => {
                SemanticType::Decimal { precision: column.type_precision() as u32, scale: scale as u32 }
            }
            _ => SemanticType::Unsupported("a DECIMAL of that scale"),
        },
        (_, C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64) => SemanticType::Unsigned,
        _ => SemanticType::Plain,
    }
}

/// Parquet has no durations. Arrow writes them as bare integers, and tells so only in a schema of its own.
/// This returns the nanoseconds in a tick of each such column, by its path.
fn durations(file: &FileMetaData) -> Option<HashMap<String, i64>> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == "ARROW:schema")?;
    let framed = base64::engine::general_purpose::STANDARD.decode(entry.value.as_ref()?).ok()?;
    let message = framed.strip_prefix(&[0xff; 4]).unwrap_or(&framed).get(4..)?;
    let MessageHeaderRef::Schema(schema) = MessageRef::read_as_root(message).ok()?.header().ok()?? else { return None };
    let mut durations = HashMap::new();
    for field in schema.fields().ok()??.iter().flatten() {
        if let Ok(Some(name)) = field.name()
            && let Ok(Some(TypeRef::Duration(duration))) = field.type_()
        {
            let nanos_per_tick = match duration.unit().ok()? {
                ipc::TimeUnit::Second => 1_000_000_000,
                ipc::TimeUnit::Millisecond => 1_000_000,
                ipc::TimeUnit::Microsecond => 1000,
                ipc::TimeUnit::Nanosecond => 1,
            };
            durations.insert(name.to_owned(), nanos_per_tick);
        }
    }
    Some(durations)
}

/// Returns the SQL type that holds every value of the column's stored type.
pub(super) fn declared_type(column: &ColumnDescriptor, semantic_type: SemanticType) -> DeclaredType {
    if column.max_rep_level() > 0 || column.path().parts().len() > 1 {
        return DeclaredType::Nested;
    }
    DeclaredType::Exactly(match (semantic_type, column.physical_type(), column.converted_type()) {
        (_, _, ConvertedType::INT_8 | ConvertedType::INT_16 | ConvertedType::UINT_8) => SqlType::SmallInt,
        (SemanticType::Plain, Physical::BOOLEAN, _) => SqlType::Boolean,
        (SemanticType::Plain, Physical::INT32, _) | (_, _, ConvertedType::UINT_16) => SqlType::Integer,
        (SemanticType::Plain, Physical::INT64, _) | (SemanticType::Unsigned, Physical::INT32, _) => SqlType::BigInt,
        (SemanticType::Unsigned, ..) => SqlType::Decimal { precision: 20, scale: 0 },
        (SemanticType::Plain, Physical::FLOAT | Physical::DOUBLE, _) | (SemanticType::HalfFloat, ..) => SqlType::Double,
        (SemanticType::Decimal { precision: precision @ 1..=MAX_PRECISION, scale }, ..) if scale <= precision => {
            SqlType::Decimal { precision, scale }
        }
        (SemanticType::Date, ..) => SqlType::Date,
        (SemanticType::Timestamp { .. }, ..) | (_, Physical::INT96, _) => SqlType::Timestamp,
        _ => return DeclaredType::Unspecified,
    })
}
