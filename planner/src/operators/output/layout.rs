//! Encodes a column of the result, so that each value has just one encoding.

use std::sync::Arc;

use orq_catalog::{Decimal, SqlType, Value};
use orq_circuit::{Bit, Graph};

use super::delivery::Layout;
use crate::logical::{Constant, power_of_ten};
use crate::value::{Column, Data};

pub struct EncodedColumn {
    pub layout: Layout,
    pub word: Vec<Bit>,
}

/// The type must have at least the column's digits after the point.
pub fn encode_column(graph: &Graph, column: &Column, ty: SqlType) -> EncodedColumn {
    if let Data::Coded(dictionary, code) = &column.data {
        let values = dictionary.iter().map(|entry| value_of(entry, ty)).collect();
        return EncodedColumn { layout: Layout::Listed(values), word: code.clone() };
    }
    // A rank would tell of rows that the result does not have, so it becomes its text.
    match column.decoded(graph) {
        Data::Text(text) => EncodedColumn { layout: Layout::Text, word: text.planes() },
        Data::Number(number) => {
            let int = number.int(graph);
            let factor = power_of_ten(ty.scale() - number.scale);
            EncodedColumn { layout: Layout::Units { offset: int.offset().clone(), factor }, word: int.bits().to_vec() }
        }
        Data::Boolean(bit) => {
            let values = Arc::new([Value::Boolean(false), Value::Boolean(true)]);
            EncodedColumn { layout: Layout::Listed(values), word: vec![bit] }
        }
        _ => EncodedColumn { layout: Layout::Listed(Arc::new([Value::Null])), word: Vec::new() },
    }
}

/// The type that shows a column's values as they are.
pub fn own_type(column: &Column) -> SqlType {
    match &column.data {
        Data::Absent | Data::Boolean(_) => SqlType::Boolean,
        Data::Coded(entries, _) if matches!(entries.first(), Some(Constant::Number(..))) => {
            SqlType::Numeric { scale: column.scale() }
        }
        Data::Number(number) => SqlType::Numeric { scale: number.scale },
        Data::Coded(..) | Data::Text(_) | Data::Ranked(..) => SqlType::Text { max_bytes: u32::MAX },
    }
}

fn value_of(constant: &Constant, ty: SqlType) -> Value {
    match constant {
        Constant::Null => Value::Null,
        Constant::Boolean(value) => Value::Boolean(*value),
        Constant::Text(text) => Value::Text(text.clone()),
        Constant::Number(units, scale) => {
            Value::from_units(ty, Decimal::new(units.clone(), *scale).round(ty.scale()).units)
        }
    }
}
