//! How an upload's files hold its table's columns, so that they can be read without the schema of that day.

use std::collections::BTreeMap;

use orq_catalog::{Column, Table};
use orq_engine::federation::id::Digest;
use serde::{Deserialize, Serialize};

/// A table's columns, and the layouts that its uploads have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layouts {
    /// A column keeps its id for as long as the table has rows.
    ids: BTreeMap<String, u32>,
    next_id: u32,
    /// An upload names its layout by the digest. Its files and orders name a column by its place in that layout.
    layouts: BTreeMap<Digest, Vec<StoredColumn>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredColumn {
    id: u32,
    #[serde(rename = "type")]
    ty: String,
    nullable: bool,
    encoding: String,
    parameters: Vec<String>,
}

impl StoredColumn {
    fn of(id: u32, column: &Column) -> StoredColumn {
        let (kind, parameters) = column.encoding.describe();
        StoredColumn { id, ty: column.ty.to_string(), nullable: column.nullable, encoding: kind.into(), parameters }
    }
}

impl Layouts {
    /// Records the layout of rows that are shared as the table is now, and returns its name.
    pub(super) fn record(&mut self, table: &Table) -> Digest {
        let mut columns = Vec::new();
        for column in &table.columns {
            let id = *self.ids.entry(column.name.clone()).or_insert(self.next_id);
            self.next_id = self.next_id.max(id + 1);
            columns.push(StoredColumn::of(id, column));
        }
        let name = Digest::of("layout", &columns);
        self.layouts.insert(name, columns);
        name
    }

    /// Finds the place of a column in a layout, if it is encoded there as it is now.
    pub(super) fn place_of(&self, layout: Digest, column: &Column) -> Option<usize> {
        let wanted = StoredColumn::of(*self.ids.get(&column.name)?, column);
        self.layouts.get(&layout)?.iter().position(|stored| *stored == wanted)
    }
}

#[cfg(test)]
mod tests {
    use orq_catalog::Schema;

    use super::*;

    #[test]
    fn a_column_is_found_by_its_id_in_an_earlier_layout() {
        let table = |columns: &str| Schema::parse(&format!("CREATE TABLE t ({columns})"), 8).unwrap().tables.remove(0);
        let first = table("a DATE, b SMALLINT, c SMALLINT");
        let second = table("added DATE, c SMALLINT, b BIGINT");
        let mut layouts = Layouts::default();
        let earlier = layouts.record(&first);
        let later = layouts.record(&second);
        let places = |layout| Vec::from_iter(second.columns.iter().map(|column| layouts.place_of(layout, column)));
        assert_eq!(places(earlier), [None, Some(2), None]);
        assert_eq!(places(later), [Some(0), Some(1), Some(2)]);
    }
}
