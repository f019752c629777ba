//! What is public of each part of a table: whose it is, and which partition.

use std::collections::BTreeMap;

use orq_catalog::{Partition, Table, Value};
use orq_circuit::Graph;

use crate::logical::{Constant, Expr, PartFilter};
use crate::value::folded;

/// Consecutive rows of a table, which one owner has shared or serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartLabel {
    pub rows: usize,
    pub owner: String,
    /// All the rows have this value in the partition column, if that is known.
    value: Option<Constant>,
}

impl PartLabel {
    pub fn new(rows: usize, owner: &str) -> PartLabel {
        PartLabel { rows, owner: owner.to_owned(), value: None }
    }

    /// A partition that does not fit the table says nothing of the rows.
    pub fn in_partition(self, table: &Table, partition: Option<&Partition>) -> PartLabel {
        PartLabel { value: partition.and_then(|partition| value_of(table, partition)), ..self }
    }
}

/// Returns a partition's value as a scan would have it.
pub(crate) fn value_of(table: &Table, partition: &Partition) -> Option<Constant> {
    let scale = table.columns[table.partition_column?].ty.scale();
    Some(match table.partition_value(partition)? {
        Value::Null => Constant::Null,
        Value::Boolean(truth) => Constant::Boolean(truth),
        Value::Number(number) => Constant::Number(number.rescale(scale)?.units, scale),
        Value::Date(days) => Constant::Number(days.into(), 0),
        Value::Timestamp(micros) => Constant::Number(micros.into(), 0),
        Value::Text(text) => Constant::Text(text),
        _ => return None,
    })
}

/// Says whether a condition on [`PartFilter::VALUE`] is true of the value, if the planner can work that out.
pub(crate) fn holds_of(condition: &Expr, value: &Constant) -> Option<bool> {
    let of_value = condition.substitute(&[(PartFilter::VALUE, Expr::Constant(value.clone()))]);
    match folded(&Graph::new(0, 1), &of_value)? {
        Constant::Boolean(truth) => Some(truth),
        // Here a step that fails gives NULL, where the query is to raise an error.
        _ if of_value.has_fallible_step() => None,
        _ => Some(false),
    }
}

impl PartFilter {
    /// Says of each part whether a scan with this filter reads it.
    pub(crate) fn passes(&self, labels: &[PartLabel]) -> Vec<bool> {
        orq_meter::spend(4 * labels.len());
        let mut verdicts = BTreeMap::new();
        let mut passes = Vec::new();
        for label in labels {
            let is_in_partitions = match &label.value {
                Some(value) if self.partitions != Expr::TRUE => {
                    *verdicts.entry(value).or_insert_with(|| holds_of(&self.partitions, value) != Some(false))
                }
                _ => true,
            };
            passes.push(is_in_partitions && self.owners.contains(&label.owner));
        }
        passes
    }
}
