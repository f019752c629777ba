//! How an upload's files hold its table's columns, so that they can be read after the schema has changed.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{OrderForm, RowOrder, Table, TableVersion};
use serde::{Deserialize, Serialize};

/// Names one of a table's layouts.
pub(crate) type LayoutId = u32;

/// The definitions that a table has had. An upload's files and orders name a column by its place in one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layouts {
    /// The table has this layout now. No other definition ever gets its id while the table has rows.
    current: LayoutId,
    versions: BTreeMap<LayoutId, TableVersion>,
}

/// An order of an upload that still serves.
pub(crate) struct UsableOrder {
    /// Its place among the upload's orders, which names its file.
    pub stored: usize,
    /// Its columns go by their places in the table as it is now.
    pub order: RowOrder,
}

impl Layouts {
    pub(super) fn of(table: &Table) -> Layouts {
        Layouts { current: 0, versions: BTreeMap::from([(0, TableVersion::of(table))]) }
    }

    pub(super) fn current_id(&self) -> LayoutId {
        self.current
    }

    /// The first format has no layouts, until the parties have migrated it.
    pub(super) fn current(&self) -> Option<&TableVersion> {
        self.get(self.current)
    }

    pub(super) fn get(&self, id: LayoutId) -> Option<&TableVersion> {
        self.versions.get(&id)
    }

    /// Makes the table's definition the current layout. Of the others it keeps those that are `used`, less the columns
    /// that the table has dropped.
    pub(super) fn change_to(&mut self, table: &Table, used: &BTreeSet<LayoutId>) {
        let next = self.versions.last_key_value().map_or(0, |(last, _)| last + 1);
        self.versions.retain(|id, _| used.contains(id));
        for version in self.versions.values_mut() {
            version.drop_columns(table);
        }
        self.current = next;
        self.versions.insert(next, TableVersion::of(table));
    }
}

impl UsableOrder {
    /// Returns those of an upload's orders whose columns have not changed. Each was verified on those very codes.
    pub(super) fn all(layout: &TableVersion, orders: &[RowOrder], table: &Table) -> Vec<UsableOrder> {
        let place_now = |&place: &usize| {
            let (_, earlier) = layout.columns().find(|(stored, _)| *stored == place)?;
            let (place, column) = table.column(&earlier.name)?;
            (column.has_codes_of(earlier) && column.nullable == earlier.nullable).then_some(place)
        };
        let mut usable = Vec::new();
        for (stored, order) in orders.iter().enumerate() {
            let Some(columns) = order.columns.iter().map(place_now).collect() else { continue };
            let order = RowOrder { columns, form: order.form };
            if order.form != OrderForm::Slots || order.is_key(table) {
                usable.push(UsableOrder { stored, order });
            }
        }
        usable
    }
}
