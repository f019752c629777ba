//! Keys that two owners of a table may have in common.

use orq_catalog::{Schema, SqlError};
use orq_error::ErrorCode;
use orq_policy::ColumnRef;

/// A key that holds within each part of its table, and that nobody has checked across the parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnverifiedKey {
    pub table: usize,
    pub columns: Vec<usize>,
    /// Whether every owner concerned lets the parties learn that two parts collide in it.
    pub may_reveal_collision: bool,
    /// Whether the analyst could add rows to the table, and so test for another owner's keys.
    pub analyst_may_upload: bool,
}

/// What a plan does about the unverified keys that its schema still has.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyChecks {
    /// A stage opens to the parties whether each of these collides.
    pub opened: Vec<UnverifiedKey>,
    /// The result tells the analyst alone whether one of these collides.
    pub guarded: Vec<UnverifiedKey>,
    /// Of the rows that agree in one of these, a secret bit keeps one. Each key includes a protected person.
    pub deduplicated: Vec<UnverifiedKey>,
}

impl UnverifiedKey {
    pub(crate) fn column_refs(&self) -> impl Iterator<Item = ColumnRef> {
        self.columns.iter().map(|&column| ColumnRef { table: self.table, column })
    }

    /// Names the key for a message, as in "the key (id) of table patients".
    pub(crate) fn describe(&self, schema: &Schema) -> String {
        let table = &schema.tables[self.table];
        let names = Vec::from_iter(self.columns.iter().map(|&place| table.columns[place].name.as_str()));
        format!("the key ({}) of table {}", names.join(", "), table.name)
    }

    /// The error for a key that has been found to collide.
    pub fn collision(&self, schema: &Schema) -> SqlError {
        let key = self.describe(schema);
        SqlError::new(format!("{key} must be unique, but two parts have a value in common; which one stays secret"))
            .code(ErrorCode::RepeatedKey)
            .help("its owners must give their rows different keys, for example by a column that names the owner")
    }
}
