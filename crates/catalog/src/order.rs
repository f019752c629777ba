//! The orders in which an owner sorts its own rows, so that the parties need not.
//!
//! Which orders a part of a table comes with follows from the schema and the part's public row count alone.

use serde::{Deserialize, Serialize};

use crate::column::Encoding;
use crate::schema::{Schema, Table};
use crate::types::SqlType;

/// A wider key is matched by its hash, in which no owner can sort beforehand.
pub const MAX_ORDER_BITS: usize = 128;

/// A key is mapped to its range if that has at most this many values for each row.
const MAX_VALUES_FOR_ROW: usize = 8;

/// What an order arranges, and how.
///
/// Rows are compared by whether they are dummies, and then for each column by whether it is NULL and by its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OrderForm {
    /// The rows are sorted.
    Sorted,
    /// A *marker* for each code and one more are followed by the rows, and all are sorted. Each marker then stands
    /// right before the rows that have its code.
    Markers,
    /// The rows are filled up to a *slot* for each code. A row with a value goes to the slot of its code, which no
    /// other row has.
    Slots,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowOrder {
    /// The columns go by their places in the table. The first is the most significant.
    pub columns: Vec<usize>,
    pub form: OrderForm,
}

impl RowOrder {
    /// Counts the entries that the order arranges, for a part of so many rows.
    pub fn length(&self, table: &Table, rows: usize) -> usize {
        let range = self.range(table).unwrap_or(0);
        match self.form {
            OrderForm::Sorted => rows,
            OrderForm::Markers => rows.saturating_add(range + 1),
            OrderForm::Slots => rows.max(range),
        }
    }

    /// Counts the values of the order's column, if it is one column of numbers or dates and positions can number them.
    pub fn range(&self, table: &Table) -> Option<usize> {
        let [place] = self.columns[..] else { return None };
        let column = &table.columns[place];
        let Encoding::Range { low, high } = column.encoding else { return None };
        let last = u32::try_from(high.abs_diff(low)).ok().filter(|_| column.ty != SqlType::Boolean)?;
        Some(last as usize + 1)
    }

    /// Whether no two rows of a part that have all these values agree in them.
    pub fn is_key(&self, table: &Table) -> bool {
        table.keys.iter().any(|key| key.iter().all(|place| self.columns.contains(place)))
    }

    /// Whether a part of so many rows can have this order. One that another member names is tested before it is used.
    pub fn fits(&self, table: &Table, rows: usize) -> bool {
        let has_planes = |&place: &usize| {
            !table.is_owner(place) && table.columns.get(place).is_some_and(|column| column.encoding.width() > 0)
        };
        if self.columns.is_empty() || !self.columns.iter().all(has_planes) || self.bits(table) > MAX_ORDER_BITS {
            return false;
        }
        let has_form = self.form == OrderForm::Sorted || self.range(table).is_some();
        has_form && rows >= 2 && u32::try_from(self.length(table, rows)).is_ok()
    }

    /// Counts the bits of the codes and of the NULLs.
    fn bits(&self, table: &Table) -> usize {
        let columns = self.columns.iter().map(|&place| &table.columns[place]);
        columns.map(|column| column.encoding.width() + usize::from(column.nullable)).sum()
    }

    /// Estimates the bits that all members send to share the order and verify it, under replicated sharing among three.
    fn traffic(&self, table: &Table, rows: usize) -> u128 {
        let length = self.length(table, rows) as u128;
        let rows = rows as u128;
        let bits = self.bits(table) as u128;
        // A position is sent twice, permuted for four times its bits, and opened for three times.
        let positions = 9 * length * u128::from(length.next_power_of_two().ilog2());
        let has_nulls = self.columns.iter().any(|&place| table.columns[place].nullable);
        let nulls = if has_nulls { 3 * rows * bits } else { 0 };
        let verifying = match self.form {
            OrderForm::Sorted | OrderForm::Markers => 7 * length * (bits + 3),
            OrderForm::Slots => (2 * length + 5 * rows) * (bits + 1),
        };
        positions + nulls + verifying
    }
}

impl Schema {
    /// Lists the orders that come with a part of so many rows. Together they take no more traffic than its columns do.
    pub fn orders(&self, place: usize, rows: usize) -> Vec<RowOrder> {
        let table = &self.tables[place];
        let mut budget = rows as u128 * row_traffic(table);
        let mut orders: Vec<RowOrder> = Vec::new();
        for columns in self.ordered_columns(place) {
            let sorted = RowOrder { columns, form: OrderForm::Sorted };
            let form = if sorted.is_key(table) { OrderForm::Slots } else { OrderForm::Markers };
            let mut choices = Vec::new();
            if sorted.range(table).is_some_and(|range| range <= rows.saturating_mul(MAX_VALUES_FOR_ROW)) {
                choices.push(RowOrder { form, ..sorted.clone() });
            }
            let serves =
                |order: &RowOrder| order.form == OrderForm::Sorted && order.columns.starts_with(&sorted.columns);
            if !orders.iter().any(serves) {
                choices.push(sorted);
            }
            let is_affordable = |order: &RowOrder| order.fits(table, rows) && order.traffic(table, rows) <= budget;
            if let Some(order) = choices.into_iter().find(is_affordable) {
                budget -= order.traffic(table, rows);
                orders.push(order);
            }
        }
        orders
    }

    /// Lists the sets of a table's columns that queries are likely to join on or group by, the likeliest first.
    pub fn ordered_columns(&self, place: usize) -> Vec<Vec<usize>> {
        let table = &self.tables[place];
        let mut all = Vec::new();
        for index in self.indexes.iter().filter(|index| index.table == place) {
            all.push(index.columns.clone());
        }
        let references = self.tables.iter().flat_map(|other| &other.foreign_keys);
        for reference in references.filter(|reference| reference.table == place) {
            all.push(reference.referred.clone());
        }
        for reference in &table.foreign_keys {
            all.push(reference.columns.clone());
        }
        // A column of a composite reference also leads to what the column that it refers to leads to.
        for reference in &table.foreign_keys {
            let onward = &self.tables[reference.table].foreign_keys;
            for (&own, &referred) in reference.columns.iter().zip(&reference.referred) {
                if onward.iter().any(|next| next.columns == [referred]) {
                    all.push(vec![own]);
                }
            }
        }
        // A key that nothing refers to, such as an order and a line's number, is mostly joined on by its start.
        for key in &table.keys {
            if !all.iter().any(|columns| key.starts_with(columns)) {
                all.push(key.clone());
            }
        }
        let mut distinct = Vec::new();
        for columns in all {
            let columns = table.within_owner(&columns);
            if !columns.is_empty() && !distinct.contains(&columns) {
                distinct.push(columns);
            }
        }
        distinct
    }
}

/// The bits that an owner sends for one row, under replicated sharing among three.
fn row_traffic(table: &Table) -> u128 {
    let mut bits = 0;
    for (_, column) in table.columns.iter().enumerate().filter(|(place, _)| !table.is_owner(*place)) {
        let number = if column.has_arithmetic_form() { u128::BITS as usize } else { 0 };
        bits += column.encoding.width() + usize::from(column.nullable) + number;
    }
    2 * bits as u128
}
