//! Keeps the manifest in step with the schema, and says how each upload is read under it.
//!
//! No share is rewritten. An upload keeps the layout of its day, and is read for as long as its rows are sure to fit.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Column, Partition, Schema, Table, TableVersion};
use orq_engine::federation::config::{Federation, table_digest};
use orq_error::{Error, Result};
use orq_planner::EarlierCodes;

use super::layout::UsableOrder;
use super::manifest::{Manifest, TableContents, Upload};

/// An upload whose rows may not fit its table, since that has been narrowed.
pub(crate) struct Misfit<'a> {
    pub upload: &'a Upload,
    pub reason: String,
}

impl TableContents {
    fn change_to(&mut self, table: &Table) {
        let unverified = (0..table.keys.len()).filter(|&key| !self.is_compared_across_owners(table, &table.keys[key]));
        self.unverified_keys = unverified.collect();
        self.verify_keys_of_lone_owner();
        self.definition = table_digest(table);
        self.layouts.change_to(table, &self.uploads.iter().filter_map(|upload| upload.layout).collect());
        for upload in &mut self.uploads {
            let layout = upload.layout.and_then(|id| self.layouts.get(id));
            // The value must not pass for that of a later column of the same name, and the part's size stays hidden.
            if let Some(partition) = &mut upload.partition
                && layout.is_none_or(|layout| layout.column(&partition.column).is_none())
            {
                *partition = Partition { column: String::new(), value: None };
            }
        }
    }

    /// Whether no two owners' rows can agree in this key of a new definition.
    fn is_compared_across_owners(&self, table: &Table, key: &[usize]) -> bool {
        let Some(before) = self.layouts.current() else { return false };
        let is_compared = |old: usize| !before.tells_owners_apart(old) && !self.unverified_keys.contains(&old);
        let is_null = |&place: &usize| before.column(&table.columns[place].name).is_none();
        table.tells_owners_apart(key)
            || key.iter().any(is_null)
            || before.keys_within(table, key).into_iter().any(is_compared)
    }
}

impl Manifest {
    /// Names the tables with rows that the schema has dropped, or defines in another way.
    pub(crate) fn changed_tables(&self, schema: &Schema) -> Vec<&str> {
        let names = self.tables.keys().map(String::as_str);
        names.filter(|name| schema.table(name).is_none_or(|(_, table)| !self.has_definition(table))).collect()
    }

    /// Deletes the rows of dropped tables, and forgets dropped columns.
    pub(crate) fn change_schema(&mut self, federation: &Federation) {
        let schema = federation.schema();
        self.remove(|name, _| schema.table(name).is_none());
        for table in &schema.tables {
            if let Some(contents) = self.tables.get_mut(&table.name)
                && contents.definition != table_digest(table)
            {
                contents.change_to(table);
            }
        }
        self.registry.change_schema(federation);
    }

    /// Gives the uploads of the first format the layout of their table, whose definition the schema still has.
    pub(crate) fn record_layouts(&mut self, schema: &Schema) {
        for table in &schema.tables {
            let Some(contents) = self.tables.get_mut(&table.name) else { continue };
            if contents.layouts.current().is_none() {
                contents.layouts.change_to(table, &BTreeSet::new());
            }
            for upload in &mut contents.uploads {
                upload.layout.get_or_insert(contents.layouts.current_id());
            }
        }
    }

    pub(super) fn has_definition(&self, table: &Table) -> bool {
        self.tables.get(&table.name).is_none_or(|contents| contents.definition == table_digest(table))
    }

    /// Fails for a job that began under another definition of the table than the stored rows now have.
    pub(crate) fn check_definition(&self, table: &Table) -> Result {
        if self.has_definition(table) { Ok(()) } else { Err(changed_meanwhile(table)) }
    }

    /// Lists the uploads that their owners must replace.
    pub(crate) fn misfits(&self, table: &Table) -> Vec<Misfit<'_>> {
        let Some(TableContents { layouts, .. }) = self.tables.get(&table.name) else { return Vec::new() };
        let mut reasons = BTreeMap::new();
        let mut misfits = Vec::new();
        for upload in self.stored_uploads(&table.name) {
            let Some(id) = upload.layout.filter(|&id| id != layouts.current_id()) else { continue };
            let reason = reasons.entry(id).or_insert_with(|| layouts.get(id)?.narrowing(table));
            misfits.extend(reason.clone().map(|reason| Misfit { upload, reason }));
        }
        misfits
    }

    /// Says who must upload the table again, if anyone must.
    pub(crate) fn describe_misfits(&self, table: &Table) -> Option<String> {
        let misfits = self.misfits(table);
        let reason = &misfits.first()?.reason;
        let owners = BTreeSet::from_iter(misfits.iter().map(|misfit| misfit.upload.owner.as_str()));
        let owners = Vec::from_iter(owners).join(", ");
        Some(format!("{owners} must upload {} again with --replace, since {reason}", table.name))
    }

    /// Refuses a plan on the table unless all its rows can be read. An answer without some would be wrong.
    pub(crate) fn check_readable(&self, table: &Table) -> Result {
        self.check_definition(table)?;
        match self.describe_misfits(table) {
            Some(misfits) => Err(Error::refused(format!("the schema has been narrowed: {misfits}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn layout_of(&self, table: &str, upload: &Upload) -> Option<&TableVersion> {
        self.tables.get(table)?.layouts.get(upload.layout?)
    }

    /// Finds how an upload holds the table's column at this place. It has none that came later.
    pub(crate) fn stored_column(
        &self,
        table: &Table,
        upload: &Upload,
        place: usize,
    ) -> Result<Option<(usize, &Column)>> {
        let column = &table.columns[place];
        let current = self.tables.get(&table.name).and_then(|contents| contents.layouts.current());
        if current.and_then(|current| current.column(&column.name)) != Some((place, column)) {
            return Err(changed_meanwhile(table));
        }
        let stored = self.layout_of(&table.name, upload).map(|layout| layout.column(&column.name));
        let fits = |stored: &Option<(usize, &Column)>| match *stored {
            Some((_, stored)) => {
                stored == column || column.holds_values_of(stored) && stored.nullable <= column.nullable
            }
            None => column.nullable,
        };
        stored
            .filter(fits)
            .ok_or_else(|| Error::failed(format!("an upload does not hold {} as the schema has it", column.name)))
    }

    /// Lists the runs of rows whose codes in a column are not those that it has now.
    pub(crate) fn earlier_codes(&self, table: &Table) -> Vec<EarlierCodes> {
        let uploads = self.uploads(&table.name);
        let mut by_column = vec![Vec::<EarlierCodes>::new(); table.columns.len()];
        let mut end = 0;
        for alike in uploads.chunk_by(|a, b| a.layout == b.layout) {
            let start = end;
            end += alike.iter().map(|upload| upload.rows).sum::<usize>();
            let Some(layout) = self.layout_of(&table.name, &alike[0]).filter(|_| start < end) else { continue };
            for (_, stored) in layout.columns() {
                let Some((place, column)) = table.column(&stored.name) else { continue };
                if column.has_codes_of(stored) || !column.holds_values_of(stored) {
                    continue;
                }
                match by_column[place].last_mut() {
                    Some(last) if last.rows.end == start && last.column == *stored => last.rows.end = end,
                    _ => by_column[place].push(EarlierCodes { place, rows: start..end, column: stored.clone() }),
                }
            }
        }
        by_column.concat()
    }

    pub(crate) fn usable_orders(&self, table: &Table, upload: &Upload) -> Vec<UsableOrder> {
        match self.layout_of(&table.name, upload) {
            Some(layout) => UsableOrder::all(layout, &upload.orders, table),
            None => Vec::new(),
        }
    }
}

fn changed_meanwhile(table: &Table) -> Error {
    Error::failed(format!("the definition of {} has changed since this request began", table.name))
        .with_help("run `orq-sql sync`, and try again")
}
