//! Who may see which partitions, and the facts of a table that show no more.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Partition, Table};
use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::{LabelFacts, PartFacts, TableFacts};
use orq_error::{Error, Result};

use crate::store::{Manifest, Upload};

/// What some members may see of the partitions of one table, by the policies that the owners have now.
pub(crate) struct PartitionView<'a> {
    manifest: &'a Manifest,
    table: &'a Table,
    /// Each owner that has partitions is here, with one of the members who may not see them, if there is any.
    hidden_from: BTreeMap<&'a str, Option<String>>,
}

impl<'a> PartitionView<'a> {
    pub(crate) fn of(
        federation: &'a Federation,
        manifest: &'a Manifest,
        place: usize,
        members: &BTreeSet<&str>,
    ) -> PartitionView<'a> {
        let table = &federation.schema.tables[place];
        let mut hidden_from = BTreeMap::new();
        for upload in manifest.uploads(&table.name).iter().filter(|upload| upload.partition.is_some()) {
            let owner = upload.owner.as_str();
            hidden_from.entry(owner).or_insert_with(|| {
                let audience = manifest.registry.partition_audience(federation, owner, place);
                members.iter().find(|&&member| member != owner && !audience.includes(member)).map(|&name| name.into())
            });
        }
        PartitionView { manifest, table, hidden_from }
    }

    /// Returns the upload's partition, if it has one that all the members may see.
    pub(crate) fn partition_of<'u>(&self, upload: &'u Upload) -> Option<&'u Partition> {
        let is_shown = self.hidden_from.get(&*upload.owner).is_some_and(Option::is_none);
        upload.partition.as_ref().filter(|_| is_shown && upload.is_partition_of(self.table))
    }

    /// Says whose partitions cannot be skipped, and why.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (owner, member) in &self.hidden_from {
            if let Some(member) = member {
                let table = &self.table.name;
                notes.push(format!(
                    "all partitions of {owner} in {table} are read: its policy hides them from {member}"
                ));
            }
        }
        notes
    }

    /// Returns the table's facts for the members. The labels name partitions only if a plan `skips` some.
    pub(crate) fn facts(&self, skips: bool) -> TableFacts {
        let mut facts = table_facts(self.manifest, self.table, |upload| self.partition_of(upload).filter(|_| skips));
        let is_hidden = |upload: &Upload| upload.partition.is_some() && self.partition_of(upload).is_none();
        if self.manifest.uploads(&self.table.name).iter().any(is_hidden) {
            facts.forget_parts();
        }
        facts
    }
}

/// Returns the facts of a table, with the partitions that `shown` gives.
pub(crate) fn table_facts<'a>(
    manifest: &'a Manifest,
    table: &Table,
    shown: impl Fn(&'a Upload) -> Option<&'a Partition>,
) -> TableFacts {
    let uploads = manifest.uploads(&table.name);
    let mut labels: Vec<LabelFacts> = Vec::new();
    for upload in uploads {
        let rows = upload.rows as u32;
        let partition = shown(upload);
        match labels.last_mut() {
            Some(last) if last.owner == upload.owner && last.partition.as_ref() == partition => last.rows += rows,
            _ => labels.push(LabelFacts { rows, owner: upload.owner.clone(), partition: partition.cloned() }),
        }
    }
    let mut parts = Vec::new();
    for part in manifest.parts(&table.name) {
        let orders = manifest.usable_orders(table, part.upload).into_iter().map(|usable| usable.order).collect();
        parts.push(PartFacts { rows: part.rows as u32, orders });
    }
    let settled = manifest.settled(&table.name);
    TableFacts { parts, settled, labels, earlier_codes: manifest.earlier_codes(table), ..table_size(manifest, table) }
}

/// Returns the facts of a table that a plan does not read, which say nothing of its parts.
pub(crate) fn table_size(manifest: &Manifest, table: &Table) -> TableFacts {
    let uploads = manifest.uploads(&table.name);
    TableFacts {
        parts: Vec::new(),
        settled: None,
        rows: uploads.iter().map(|upload| upload.rows as u32).sum(),
        padded: uploads.iter().any(|upload| upload.padded),
        version: manifest.version(&table.name),
        labels: Vec::new(),
        earlier_codes: Vec::new(),
    }
}

/// Refuses a change to some of an owner's partitions while it has rows whose partitions the parties do not know.
pub(crate) fn check_all_partitioned(manifest: &Manifest, table: &Table, owner: &str) -> Result {
    let is_unsplit = |upload: &Upload| (upload.rows > 0 || upload.live) && !upload.is_partition_of(table);
    if !manifest.uploads_of(&table.name, owner).any(is_unsplit) {
        return Ok(());
    }
    Err(Error::invalid(format!("{owner} has rows in {} that are not split into partitions", table.name))
        .with_help("make the partition column public in the policy, and upload all rows again with --replace"))
}
