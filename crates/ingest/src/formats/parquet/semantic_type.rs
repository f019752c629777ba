//! What a Parquet column's integers or bytes stand for.

use std::collections::HashMap;

use base64::Engine;
use orq_catalog::{MAX_PRECISION, SqlType};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{self, MessageHeaderRef, MessageRef, TypeRef};

use crate::formats::scan::Stored;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// What the physical type says. Bytes are text, as older programs wrote it.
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
    /// Months, days and milliseconds.
    Interval,
    Uuid,
    /// No column can hold the type of this name.
    Unheld(&'static str),
}

/// The meaning of each leaf column.
pub(super) fn of_columns(file: &FileMetaData) -> Vec<Meaning> {
    let durations = durations(file).unwrap_or_default();
    let of_column = |column: &ColumnDescriptor| match (meaning(column), durations.get(&column.path().string())) {
        (Meaning::Plain, Some(&nanos_per_tick)) => Meaning::Duration { nanos_per_tick },
        (meaning, _) => meaning,
    };
    file.schema_descr().columns().iter().map(|column| of_column(column)).collect()
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType as C;
    use LogicalType as L;
    match (column.logical_type_ref(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => Meaning::Unheld("a list or a map"),
        (Some(L::Timestamp(it)), _) if it.unit == TimeUnit::NANOS => Meaning::Timestamp { nanos_per_tick: 1 },
        (Some(L::Time(it)), _) if it.unit == TimeUnit::NANOS => Meaning::TimeOfDay { nanos_per_tick: 1 },
        (Some(L::Uuid), _) => Meaning::Uuid,
        (Some(L::Float16), _) => Meaning::HalfFloat,
        (Some(L::Geometry(_)), _) => Meaning::Unheld("GEOMETRY"),
        (Some(L::Geography(_)), _) => Meaning::Unheld("GEOGRAPHY"),
        (_, C::TIMESTAMP_MICROS) => Meaning::Timestamp { nanos_per_tick: 1000 },
        (_, C::TIMESTAMP_MILLIS) => Meaning::Timestamp { nanos_per_tick: 1_000_000 },
        (_, C::TIME_MICROS) => Meaning::TimeOfDay { nanos_per_tick: 1000 },
        (_, C::TIME_MILLIS) => Meaning::TimeOfDay { nanos_per_tick: 1_000_000 },
        (_, C::DATE) => Meaning::Date,
        (_, C::INTERVAL) => Meaning::Interval,
        (_, C::BSON) => Meaning::Unheld("BSON"),
        (_, C::DECIMAL) => match column.type_scale() {
            scale @ 0..=1000 => Meaning::Decimal { precision: column.type_precision() as u32, scale: scale as u32 },
            _ => Meaning::Unheld("a DECIMAL of that scale"),
        },
        (_, C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64) => Meaning::Unsigned,
        _ => Meaning::Plain,
    }
}

/// Parquet has no durations. Arrow writes them as bare integers, and tells so only in a schema of its own.
/// Gives the nanoseconds in a tick of each such column, by its path.
fn durations(file: &FileMetaData) -> Option<HashMap<String, i64>> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == "ARROW:schema")?;
    let framed = base64::engine::general_purpose::STANDARD.decode(entry.value.as_ref()?).ok()?;
    let message = framed.strip_prefix(&[0xff; 4]).unwrap_or(&framed).get(4..)?;
    let MessageHeaderRef::Schema(schema) = MessageRef::read_as_root(message).ok()?.header().ok()?? else { return None };
    let mut durations = HashMap::new();
    for field in schema.fields().ok()??.iter().flatten() {
        if let (Ok(Some(name)), Ok(Some(TypeRef::Duration(duration)))) = (field.name(), field.type_()) {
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

/// The SQL type that holds every value of the column's stored type.
pub(super) fn stored(column: &ColumnDescriptor, meaning: Meaning) -> Stored {
    if column.max_rep_level() > 0 || column.path().parts().len() > 1 {
        return Stored::Nested;
    }
    Stored::As(match (meaning, column.physical_type(), column.converted_type()) {
        (_, _, ConvertedType::INT_8 | ConvertedType::INT_16 | ConvertedType::UINT_8) => SqlType::SmallInt,
        (Meaning::Plain, Physical::BOOLEAN, _) => SqlType::Boolean,
        (Meaning::Plain, Physical::INT32, _) | (_, _, ConvertedType::UINT_16) => SqlType::Integer,
        (Meaning::Plain, Physical::INT64, _) | (Meaning::Unsigned, Physical::INT32, _) => SqlType::BigInt,
        (Meaning::Unsigned, ..) => SqlType::Decimal { precision: 20, scale: 0 },
        (Meaning::Plain, Physical::FLOAT | Physical::DOUBLE, _) | (Meaning::HalfFloat, ..) => SqlType::Double,
        (Meaning::Decimal { precision: precision @ 1..=MAX_PRECISION, scale }, ..) if scale <= precision => {
            SqlType::Decimal { precision, scale }
        }
        (Meaning::Date, ..) => SqlType::Date,
        (Meaning::Timestamp { .. }, ..) | (_, Physical::INT96, _) => SqlType::Timestamp,
        _ => return Stored::Open,
    })
}
