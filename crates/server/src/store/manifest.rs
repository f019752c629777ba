//! Which uploads make up each table. All parties hold the same manifest, and it is public.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use orq_catalog::{Partition, RowOrder, Schema, Table};
use orq_engine::federation::config::{Federation, Role, table_digest};
use orq_engine::federation::consent::{ConsentRegistry, Holders};
use orq_engine::federation::facts::SettledRows;
use orq_engine::federation::id::{Digest, Id};
use orq_engine::federation::online::{LivePartId, LiveParts};
use orq_engine::federation::wire::block_rows;
use serde::{Deserialize, Serialize};

use super::definitions::Misfit;
use super::layout::{LayoutId, Layouts};

/// Rows that were appended stay apart from the settled ones while those are this many times as many.
const SETTLED_FOR_RECENT: usize = 8;

/// Fewer rows are sorted again more cheaply than they are kept apart.
const MIN_SETTLED_ROWS: usize = 1024;

/// A field that a release does not know could be a rule that it would not keep, so it refuses the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    /// How many changes have been committed.
    pub changes: u64,
    /// The parties draw this jointly, so that no two attempts give equal manifests.
    pub last_change: Id,
    /// Only the tables with uploads are here.
    pub tables: BTreeMap<String, TableContents>,
    /// For each owner, this counts how often its rows met another owner's key.
    key_collisions: BTreeMap<String, u32>,
    /// For each table and owner, this counts the withdrawals of some of its partitions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    withdrawals: BTreeMap<String, BTreeMap<String, u32>>,
    #[serde(default, rename = "docket")]
    pub registry: ConsentRegistry,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableContents {
    /// The digest of the table as the schema had it at the last request.
    pub definition: Digest,
    pub uploads: Vec<Upload>,
    #[serde(default)]
    pub(super) layouts: Layouts,
    /// The places among the table's keys of those in which two owners' uploads may agree, since nobody compared them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unverified_keys: BTreeSet<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    pub id: Id,
    pub owner: String,
    /// The count includes dummies.
    pub rows: usize,
    pub padded: bool,
    /// A live upload has no rows, and stands for those that the owner's agent holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// The time of the upload, in seconds since 1970.
    pub time: u64,
    /// The folder of each block, if it came in blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Id>,
    /// The first format does not say this, until the parties have migrated it.
    #[serde(default)]
    pub layout: Option<LayoutId>,
    /// Each folder has a permutation for each of these, which the parties have verified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<RowOrder>,
    /// All its rows are in this partition. Only the parties and those whom the owner's policy names may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
}

/// The rows of an upload that one folder holds.
#[derive(Clone, Copy)]
pub(crate) struct UploadPart<'a> {
    pub upload: &'a Upload,
    pub folder: Id,
    pub rows: usize,
}

/// An upload that `federation.toml` has no place for.
pub(crate) struct UnlistedUpload<'a> {
    table: &'a str,
    pub upload: &'a Upload,
    reason: &'static str,
}

impl fmt::Display for UnlistedUpload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows of {} in {}, but {}", self.upload.rows, self.upload.owner, self.table, self.reason)
    }
}

impl Upload {
    /// Whether its rows have one known value in the column by which the table is partitioned now.
    pub(crate) fn is_partition_of(&self, table: &Table) -> bool {
        let column = table.partition_column.map(|place| &table.columns[place].name);
        self.partition.as_ref().is_some_and(|partition| Some(&partition.column) == column)
    }

    pub(crate) fn parts(&self) -> impl ExactSizeIterator<Item = UploadPart<'_>> {
        let folders = if self.blocks.is_empty() { std::slice::from_ref(&self.id) } else { &self.blocks };
        (0..folders.len()).map(move |block| {
            let rows = block_rows(self.rows, folders.len(), block);
            UploadPart { upload: self, folder: folders[block], rows }
        })
    }
}

impl TableContents {
    /// Each owner's own uploads are always checked, so only the rows of two owners can leave a key in doubt.
    pub(super) fn verify_keys_of_lone_owner(&mut self) {
        let stored = self.uploads.iter().filter(|upload| upload.rows > 0);
        if BTreeSet::from_iter(stored.map(|upload| &upload.owner)).len() < 2 {
            self.unverified_keys.clear();
        }
    }
}

impl Manifest {
    pub(super) fn empty() -> Manifest {
        Manifest {
            changes: 0,
            last_change: Id::ZERO,
            tables: BTreeMap::new(),
            key_collisions: BTreeMap::new(),
            withdrawals: BTreeMap::new(),
            registry: ConsentRegistry::default(),
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("manifest", self)
    }

    pub(crate) fn uploads(&self, table: &str) -> &[Upload] {
        self.tables.get(table).map_or(&[], |contents| &contents.uploads)
    }

    pub(crate) fn uploads_of(&self, table: &str, owner: &str) -> impl Iterator<Item = &Upload> {
        self.uploads(table).iter().filter(move |upload| upload.owner == owner)
    }

    /// Counts the owner's rows in a table, with dummies.
    pub(crate) fn rows_of(&self, table: &str, owner: &str) -> usize {
        self.uploads_of(table, owner).map(|upload| upload.rows).sum()
    }

    /// Returns the uploads of which the parties hold any row, real or dummy.
    pub(crate) fn stored_uploads(&self, table: &str) -> impl Iterator<Item = &Upload> {
        self.uploads(table).iter().filter(|upload| upload.rows > 0)
    }

    /// Returns the places of the keys in which two rows of the table may agree, for all that the checks at upload have
    /// shown. Nobody has compared an agent's rows with the table's other parts.
    pub(crate) fn unverified_keys(&self, table: &Table) -> Vec<usize> {
        let Some(contents) = self.tables.get(&table.name) else { return Vec::new() };
        let live = Vec::from_iter(contents.uploads.iter().filter(|upload| upload.live).map(|upload| &upload.owner));
        let has_unseen_rows = !live.is_empty() && live.len() + self.stored_uploads(&table.name).count() > 1;
        let has_unseen_own_rows = self.stored_uploads(&table.name).any(|upload| live.contains(&&upload.owner));
        let is_unverified = |key: &usize| match table.tells_owners_apart(&table.keys[*key]) {
            true => has_unseen_own_rows,
            false => has_unseen_rows || contents.unverified_keys.contains(key),
        };
        (0..table.keys.len()).filter(is_unverified).collect()
    }

    pub(crate) fn key_collisions_of(&self, owner: &str) -> u32 {
        self.key_collisions.get(owner).copied().unwrap_or(0)
    }

    pub(crate) fn count_key_collision(&mut self, owner: &str) {
        *self.key_collisions.entry(owner.into()).or_default() += 1;
    }

    pub(crate) fn withdrawals_of(&self, table: &str, owner: &str) -> u32 {
        self.withdrawals.get(table).and_then(|counts| counts.get(owner)).copied().unwrap_or(0)
    }

    /// Removes the owner's parts in these partitions.
    pub(crate) fn withdraw_partitions(&mut self, table: &str, owner: &str, partitions: &BTreeSet<Partition>) {
        let is_picked = |upload: &Upload| upload.partition.as_ref().is_some_and(|own| partitions.contains(own));
        self.remove(|name, upload| name == table && upload.owner == owner && is_picked(upload));
        let count = self.withdrawals.entry(table.into()).or_default().entry(owner.into()).or_default();
        *count = count.wrapping_add(1);
    }

    pub(crate) fn parts(&self, table: &str) -> impl Iterator<Item = UploadPart<'_>> {
        self.uploads(table).iter().flat_map(Upload::parts)
    }

    pub(super) fn folders(&self) -> impl Iterator<Item = Id> {
        self.all_uploads().flat_map(|(_, upload)| upload.parts()).map(|part| part.folder)
    }

    pub(crate) fn all_uploads(&self) -> impl Iterator<Item = (&str, &Upload)> {
        self.tables.iter().flat_map(|(name, contents)| contents.uploads.iter().map(move |upload| (&**name, upload)))
    }

    pub(crate) fn holders(&self, schema: &Schema) -> Holders {
        let mut holders = Holders::new();
        for (table, upload) in self.all_uploads() {
            let held = holders.entry(upload.owner.clone()).or_default();
            if let Some((place, _)) = schema.table(table) {
                held.insert(place);
            }
        }
        holders
    }

    /// Returns the parts of these tables that agents hold.
    pub(crate) fn live_parts(&self, schema: &Schema, tables: impl Iterator<Item = usize>) -> LiveParts {
        let mut parts = LiveParts::new();
        for table in tables {
            let live = self.uploads(&schema.tables[table].name).iter().filter(|upload| upload.live);
            parts.extend(live.map(|upload| LivePartId { table, owner: upload.owner.clone() }));
        }
        parts
    }

    /// Returns an id that changes whenever the table's rows or its definition do.
    pub(crate) fn version(&self, table: &str) -> Id {
        self.version_of(table, self.uploads(table))
    }

    fn version_of(&self, table: &str, uploads: &[Upload]) -> Id {
        self.version_with(table, &Vec::from_iter(uploads.iter().map(|upload| upload.id)))
    }

    /// Returns the version that the table would have with these uploads alone.
    pub(super) fn version_with(&self, table: &str, uploads: &[Id]) -> Id {
        let layout = self.tables.get(table).map(|contents| contents.layouts.current_id());
        Id::of("version", &(table, layout, uploads))
    }

    /// Returns the first uploads of a table, if only a few rows have come after them.
    ///
    /// They stay the same from one append to the next, until the recent rows are too many and all become settled.
    pub(crate) fn settled(&self, table: &str) -> Option<SettledRows> {
        let uploads = self.uploads(table);
        let mut count = 0;
        let mut rows = 0;
        let mut recent_rows = 0;
        for (place, upload) in uploads.iter().enumerate() {
            recent_rows += upload.rows;
            if recent_rows * SETTLED_FOR_RECENT > rows {
                rows += std::mem::take(&mut recent_rows);
                count = place + 1;
            }
        }
        let settled = SettledRows { rows: rows as u32, version: self.version_of(table, &uploads[..count]) };
        (count < uploads.len() && rows >= MIN_SETTLED_ROWS).then_some(settled)
    }

    /// Returns the version that stands for so many of the table's first rows.
    pub(crate) fn version_of_first(&self, table: &str, rows: usize) -> Id {
        match self.settled(table) {
            Some(settled) if rows <= settled.rows as usize => settled.version,
            _ => self.version(table),
        }
    }

    /// Whether the table still starts with the rows that it had at this version, as far as plans can tell.
    pub(crate) fn has_version(&self, table: &str, version: Id) -> bool {
        self.version(table) == version || self.settled(table).is_some_and(|settled| settled.version == version)
    }

    /// Adds an upload to a table whose definition has been [checked](Self::check_definition). `unverified_keys` are
    /// those in which its rows were not compared with all other owners'.
    pub(crate) fn add(&mut self, table: &Table, mut upload: Upload, unverified_keys: BTreeSet<usize>) {
        let contents = self.tables.entry(table.name.clone()).or_insert_with(|| TableContents {
            definition: table_digest(table),
            uploads: Vec::new(),
            layouts: Layouts::of(table),
            unverified_keys: BTreeSet::new(),
        });
        upload.layout = Some(contents.layouts.current_id());
        // A comparison covers all of the table's rows, so it settles earlier doubts too.
        if upload.rows > 0 {
            contents.unverified_keys = unverified_keys;
        }
        contents.uploads.push(upload);
        contents.verify_keys_of_lone_owner();
    }

    /// Removes the uploads that `unwanted` picks, by their table's name and themselves.
    pub(crate) fn remove(&mut self, unwanted: impl Fn(&str, &Upload) -> bool) {
        for (name, contents) in &mut self.tables {
            contents.uploads.retain(|upload| !unwanted(name, upload));
            contents.verify_keys_of_lone_owner();
        }
        self.tables.retain(|_, contents| !contents.uploads.is_empty());
    }

    pub(crate) fn remove_uploads_of(&mut self, table: &str, owner: &str) {
        self.remove(|name, upload| name == table && upload.owner == owner);
    }

    /// Returns the uploads with which a party may not take `federation`, unless it agrees to delete them.
    pub(crate) fn unlisted(&self, federation: &Federation) -> Vec<UnlistedUpload<'_>> {
        let mut unlisted = Vec::new();
        for (table, contents) in &self.tables {
            // The first format says only whether a table is the same, and not how it differs.
            let table_fault = match federation.schema.table(table) {
                _ if contents.layouts.current().is_some() => None,
                None => Some("the schema no longer has that table"),
                Some((_, now)) if !self.has_definition(now) => Some("its definition changed along with the release"),
                Some(_) => None,
            };
            for upload in &contents.uploads {
                let is_owner = federation.member_named(&upload.owner).is_some_and(|member| member.has(Role::Owner));
                if let Some(reason) = table_fault {
                    unlisted.push(UnlistedUpload { table, upload, reason });
                } else if !is_owner {
                    unlisted.push(UnlistedUpload { table, upload, reason: "that member is no longer an owner" });
                }
            }
        }
        unlisted
    }

    /// Returns the uploads that a narrowing has left unreadable.
    pub(crate) fn narrowed_out<'a>(&'a self, schema: &'a Schema) -> Vec<UnlistedUpload<'a>> {
        let mut unlisted = Vec::new();
        for table in &schema.tables {
            for Misfit { upload, .. } in self.misfits(table) {
                unlisted.push(UnlistedUpload {
                    table: &table.name,
                    upload,
                    reason: "its definition has been narrowed",
                });
            }
        }
        unlisted
    }
}

/// Says how far a party's store has come, by its manifest's count of changes and its digest.
pub(crate) fn describe_position(party: &str, changes: u64, manifest: Digest) -> String {
    format!("{party} is at change {changes} ({:.8})", manifest.to_string())
}
