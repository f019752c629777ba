//! The column that names each row's owner. Nobody shares it: plans take it from the public list of a table's parts.

use std::borrow::Cow;
use std::sync::LazyLock;

use orq_error::excerpt;

use super::definition::{Schema, Table};
use crate::column::{Column, Encoding};
use crate::limits::MAX_TEXT_BYTES;
use crate::types::SqlType;

/// A scan of any table has each row's owner at this place, whether or not the table declares such a column.
pub const OWNER: usize = usize::MAX - 1;

static UNDECLARED: LazyLock<Column> = LazyLock::new(|| {
    let ty = SqlType::Text { max_bytes: MAX_TEXT_BYTES };
    Column { name: "owner".into(), ty, nullable: false, encoding: Encoding::of_type(ty) }
});

impl Table {
    /// Returns the column at a place, which may be [`OWNER`].
    pub fn column_at(&self, place: usize) -> &Column {
        if place == OWNER { &UNDECLARED } else { &self.columns[place] }
    }

    /// Returns whether the column at this place names each row's owner.
    pub fn is_owner(&self, place: usize) -> bool {
        place == OWNER || self.owner_column == Some(place)
    }

    /// Returns whether these columns include the owner's, so that no two owners' rows agree in them.
    pub fn tells_owners_apart(&self, columns: &[usize]) -> bool {
        columns.iter().any(|&place| self.is_owner(place))
    }

    /// Leaves the owner's column out, which has one value in all of an owner's rows.
    pub fn within_owner(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().copied().filter(|&place| !self.is_owner(place)).collect()
    }

    /// Fails if the owner's name is too long for the owner's column.
    pub fn check_owner_name(&self, owner: &str) -> orq_error::Result {
        let Some(place) = self.owner_column else { return Ok(()) };
        let column = &self.columns[place];
        column.encode_text(owner).map(drop).map_err(|misfit| {
            let message = format!("column {} of {} names each row's owner, and {misfit}", column.name, self.name);
            orq_error::Error::invalid(message).with_help("give the column a longer type in the schema")
        })
    }

    /// Returns the owner whose rows the table describes, in a schema from [`Schema::of_owner`].
    pub fn known_owner(&self) -> Option<&str> {
        match &self.columns[self.owner_column?].encoding {
            Encoding::Texts(names) => names.first().map(String::as_str),
            _ => None,
        }
    }

    /// Says why a value does not fit the column at this place. `misfit` is the reason for any column but the owner's.
    pub fn explain_misfit(&self, place: usize, misfit: impl ToString) -> String {
        match self.known_owner().filter(|_| self.is_owner(place)) {
            Some(owner) => format!(
                "the column names each row's owner, and is filled in by the parties: leave it out, or put '{}' in \
                 every row",
                excerpt(owner)
            ),
            None => misfit.to_string(),
        }
    }
}

impl Schema {
    /// Returns the schema that one owner's rows must keep, in which an owner's column allows only that name.
    pub fn of_owner(&self, owner: &str) -> Cow<'_, Schema> {
        let mut schema = Cow::Borrowed(self);
        for (position, table) in self.tables.iter().enumerate() {
            if let Some(place) = table.owner_column {
                schema.to_mut().tables[position].columns[place].encoding = Encoding::Texts(vec![owner.into()]);
            }
        }
        schema
    }
}
