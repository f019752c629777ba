//! The partitions of a table with `PARTITION BY LIST`, and how an owner's rows are split into them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::column_data::ColumnData;
use crate::schema::Table;
use crate::table_data::TableData;
use crate::types::SqlType;
use crate::value::Value;

/// The one value that the rows of a part have in a column. It is kept as text, so that it outlasts a wider type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub column: String,
    /// `None` stands for NULL.
    pub value: Option<String>,
}

impl Table {
    /// Returns the partition's value, unless the table is no longer partitioned by that column or cannot hold it.
    pub fn partition_value(&self, partition: &Partition) -> Option<Value> {
        let column = &self.columns[self.partition_column?];
        if column.name != partition.column {
            return None;
        }
        let written = match (&partition.value, column.ty) {
            (None, _) => Value::Null,
            (Some(text), SqlType::Boolean) => Value::Boolean(text.parse().ok()?),
            (Some(text), ty) if ty.is_numeric() => Value::Number(text.parse().ok()?),
            (Some(text), _) => Value::Text(text.clone()),
        };
        let mut data = ColumnData::new(column);
        data.push_value(&written).ok()?;
        Some(data.value(0))
    }
}

impl TableData {
    /// Splits the rows by their values in the column at this place, which the data must hold. The partitions come in
    /// the order of their values, and not in that of the rows. Returns `None` if there are more than `most`.
    pub fn partitioned(&self, place: usize, most: usize) -> Option<Vec<(Partition, TableData)>> {
        let column = self.columns[place].as_ref()?;
        let mut rows_by_value: HashMap<(bool, &[u8]), Vec<usize>> = HashMap::new();
        for row in 0..self.rows {
            rows_by_value.entry((column.nulls()[row], column.code_bytes(row))).or_default().push(row);
            if rows_by_value.len() > most {
                return None;
            }
        }
        let mut groups = Vec::from_iter(rows_by_value.into_values());
        groups.sort_by(|a, b| column.nulls()[a[0]].cmp(&column.nulls()[b[0]]).then(column.compare(a[0], b[0])));
        let mut partitions = Vec::new();
        for rows in groups {
            let value = Some(column.value(rows[0])).filter(|value| !value.is_null()).map(|value| value.to_string());
            partitions.push((Partition { column: column.column().name.clone(), value }, self.picked(&rows)));
        }
        Some(partitions)
    }
}
