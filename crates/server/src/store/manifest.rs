//! Which uploads make up each table. All parties hold the same manifest, and it is public.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use orq_engine::federation::config::{Federation, Role, table_digest};
use orq_engine::federation::consent::{ConsentRegistry, Holders};
use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::online::LiveParts;
use orq_engine::federation::wire::block_rows;
use serde::{Deserialize, Serialize};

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
    #[serde(rename = "docket")]
    pub registry: ConsentRegistry,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contents {
    /// Of the table as the schema had it when the rows were shared.
    pub definition: Digest,
    pub uploads: Vec<Upload>,
    /// The places among the table's keys of those in which two owners' uploads may agree, since nobody compared them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unverified_keys: BTreeSet<usize>,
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

/// An upload that `federation.toml` has no place for.
pub(crate) struct Unlisted<'a> {
    table: &'a str,
    pub upload: &'a Upload,
    reason: &'static str,
}

impl fmt::Display for Unlisted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows of {} in {}, but {}", self.upload.rows, self.upload.owner, self.table, self.reason)
    }
}

impl Upload {
    pub(crate) fn parts(&self) -> impl ExactSizeIterator<Item = Part<'_>> {
        let folders = if self.blocks.is_empty() { std::slice::from_ref(&self.id) } else { &self.blocks };
        let part = |(block, &folder)| Part { upload: self, folder, rows: block_rows(self.rows, folders.len(), block) };
        folders.iter().enumerate().map(part)
    }
}

impl Contents {
    /// Each owner's own uploads are always checked, so only the rows of two owners can leave a key in doubt.
    fn verify_keys_of_lone_owner(&mut self) {
        let stored = self.uploads.iter().filter(|upload| upload.rows > 0);
        if BTreeSet::from_iter(stored.map(|upload| &upload.owner)).len() < 2 {
            self.unverified_keys.clear();
        }
    }
}

impl Manifest {
    pub(super) fn empty() -> Manifest {
        let (tables, key_collisions, registry) = Default::default();
        Manifest { changes: 0, last_change: Id::ZERO, tables, key_collisions, registry }
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("manifest", self)
    }

    pub(crate) fn uploads(&self, table: &str) -> &[Upload] {
        self.tables.get(table).map_or(&[], |contents| &contents.uploads)
    }

    /// The uploads of which the parties hold any row, real or dummy.
    pub(crate) fn stored_uploads(&self, table: &str) -> impl Iterator<Item = &Upload> {
        self.uploads(table).iter().filter(|upload| upload.rows > 0)
    }

    /// Whether no two rows of the table agree in the key at this place of its `keys`, by the checks made at upload.
    /// Nobody has compared an agent's rows with the table's other parts.
    pub(crate) fn is_key_verified(&self, table: &str, key: usize) -> bool {
        let Some(contents) = self.tables.get(table) else { return true };
        let live = contents.uploads.iter().filter(|upload| upload.live).count();
        let has_unseen_rows = live > 0 && live + self.stored_uploads(table).count() > 1;
        !has_unseen_rows && !contents.unverified_keys.contains(&key)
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

    /// The parts of these tables that agents hold.
    pub(crate) fn live_parts(&self, schema: &orq_catalog::Schema, tables: impl Iterator<Item = usize>) -> LiveParts {
        let mut parts = LiveParts::new();
        for table in tables {
            let live = self.uploads(&schema.tables[table].name).iter().filter(|upload| upload.live);
            parts.extend(live.map(|upload| (table, upload.owner.clone())));
        }
        parts
    }

    /// Changes whenever the table's rows do.
    pub(crate) fn version(&self, table: &str) -> Id {
        Id::of("version", &(table, self.uploads(table).iter().map(|upload| upload.id).collect::<Vec<_>>()))
    }

    /// `unverified_keys` are those in which the upload's rows were not compared with all other owners'.
    pub(crate) fn add(&mut self, table: &orq_catalog::Table, upload: Upload, unverified_keys: BTreeSet<usize>) {
        let empty =
            || Contents { definition: table_digest(table), uploads: Vec::new(), unverified_keys: BTreeSet::new() };
        let contents = self.tables.entry(table.name.clone()).or_insert_with(empty);
        // A comparison covers all of the table's rows, so it settles earlier doubts too.
        if upload.rows > 0 {
            contents.unverified_keys = unverified_keys;
        }
        contents.uploads.push(upload);
        contents.verify_keys_of_lone_owner();
    }

    /// Gives the number of uploads that went.
    pub(crate) fn remove(&mut self, unwanted: impl Fn(&str, &Upload) -> bool) -> usize {
        let before = self.all_uploads().count();
        self.tables.retain(|name, contents| {
            contents.uploads.retain(|upload| !unwanted(name, upload));
            contents.verify_keys_of_lone_owner();
            !contents.uploads.is_empty()
        });
        before - self.all_uploads().count()
    }

    /// The uploads that `federation` has no place for.
    pub(crate) fn unlisted(&self, federation: &Federation) -> Vec<Unlisted<'_>> {
        let mut unlisted = Vec::new();
        for (table, contents) in &self.tables {
            let misfit = match federation.schema.table(table) {
                None => Some("the schema no longer has that table"),
                Some((_, now)) if table_digest(now) != contents.definition => Some("its definition has changed"),
                Some(_) => None,
            };
            for upload in &contents.uploads {
                let is_owner =
                    federation.member(&upload.owner).is_some_and(|it| federation.members[it].has(Role::Owner));
                if let Some(reason) = misfit.or((!is_owner).then_some("that member is no longer an owner")) {
                    unlisted.push(Unlisted { table, upload, reason });
                }
            }
        }
        unlisted
    }
}
