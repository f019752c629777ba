//! Which uploads make up each table. All parties hold the same manifest, and it is public.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::table_digest;
use crate::consent::{Docket, Holders};
use crate::id::{Digest, Id};
use crate::{Federation, Role};

/// A field that a release does not know could be a rule that it would not keep, so it refuses the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub changes: u64,
    /// Jointly drawn, so that no two attempts give equal manifests.
    pub last_change: Id,
    /// Only those with uploads.
    pub tables: BTreeMap<String, Contents>,
    /// For each owner, how many of its uploads met another owner's key.
    pub key_collisions: BTreeMap<String, u32>,
    #[serde(default)]
    pub docket: Docket,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contents {
    /// Of the table as the schema had it when the rows were shared.
    pub definition: Digest,
    pub uploads: Vec<Upload>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    pub id: Id,
    pub owner: String,
    /// With dummies.
    pub rows: usize,
    pub padded: bool,
    /// It has no rows, and stands for those that the owner's agent holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// In seconds since 1970.
    pub time: u64,
    /// The folder of each block, if it came in blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Id>,
}

/// The rows of an upload that one folder holds.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub upload: &'a Upload,
    pub folder: Id,
    pub rows: usize,
}

/// The size of one of the `blocks` blocks of an upload. Stores depend on it, so it must not change.
pub(crate) fn block_rows(rows: usize, blocks: usize, block: usize) -> usize {
    rows / blocks + usize::from(block < rows % blocks)
}

impl Upload {
    pub(crate) fn parts(&self) -> impl ExactSizeIterator<Item = Part<'_>> {
        let folders = if self.blocks.is_empty() { std::slice::from_ref(&self.id) } else { &self.blocks };
        let part = |(block, &folder)| Part { upload: self, folder, rows: block_rows(self.rows, folders.len(), block) };
        folders.iter().enumerate().map(part)
    }
}

impl Manifest {
    pub(super) fn empty() -> Manifest {
        let (tables, key_collisions, docket) = Default::default();
        Manifest { changes: 0, last_change: Id::ZERO, tables, key_collisions, docket }
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("manifest", self)
    }

    pub(crate) fn uploads(&self, table: &str) -> &[Upload] {
        self.tables.get(table).map_or(&[], |contents| &contents.uploads)
    }

    pub(crate) fn parts(&self, table: &str) -> impl Iterator<Item = Part<'_>> {
        self.uploads(table).iter().flat_map(Upload::parts)
    }

    pub(super) fn folders(&self) -> impl Iterator<Item = Id> {
        self.all_uploads().flat_map(|(_, upload)| upload.parts()).map(|part| part.folder)
    }

    pub(crate) fn all_uploads(&self) -> impl Iterator<Item = (&str, &Upload)> {
        self.tables.iter().flat_map(|(name, contents)| contents.uploads.iter().map(move |upload| (&**name, upload)))
    }

    pub(crate) fn holders(&self, schema: &orq_catalog::Schema) -> Holders {
        let mut holders = Holders::new();
        for (table, upload) in self.all_uploads() {
            holders.entry(upload.owner.clone()).or_default().extend(schema.table(table).map(|(place, _)| place));
        }
        holders
    }

    /// Changes whenever the table's rows do.
    pub(crate) fn version(&self, table: &str) -> Id {
        Id::of("version", &(table, self.uploads(table).iter().map(|upload| upload.id).collect::<Vec<_>>()))
    }

    pub(crate) fn add(&mut self, table: &orq_catalog::Table, upload: Upload) {
        let empty = || Contents { definition: table_digest(table), uploads: Vec::new() };
        self.tables.entry(table.name.clone()).or_insert_with(empty).uploads.push(upload);
    }

    /// Gives the number of uploads that went.
    pub(crate) fn remove(&mut self, unwanted: impl Fn(&str, &Upload) -> bool) -> usize {
        let before = self.all_uploads().count();
        self.tables.retain(|name, contents| {
            contents.uploads.retain(|upload| !unwanted(name, upload));
            !contents.uploads.is_empty()
        });
        before - self.all_uploads().count()
    }

    /// The uploads that `federation` has no place for, each with the reason.
    pub(super) fn unlisted(&self, federation: &Federation) -> Vec<(Id, String)> {
        let reason = |table: &str, owner: &str| match federation.schema.table(table) {
            None => Some("the schema no longer has that table"),
            Some((_, now)) if table_digest(now) != self.tables[table].definition => Some("its definition has changed"),
            _ if federation.member(owner).is_some_and(|it| federation.members[it].has(Role::Owner)) => None,
            _ => Some("that member is no longer an owner"),
        };
        let unlisted = |(table, Upload { id, owner, rows, .. }): (&str, &Upload)| {
            Some((*id, format!("{rows} rows of {owner} in {table}, but {}", reason(table, owner)?)))
        };
        self.all_uploads().filter_map(unlisted).collect()
    }
}
