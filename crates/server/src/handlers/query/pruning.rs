//! Narrows a query's snapshot to the parts that it reads, and gives the facts of those alone.

use std::collections::{BTreeMap, BTreeSet};

use orq_engine::federation::config::Federation;
use orq_engine::federation::facts::{PartitionsRead, PublicFacts};
use orq_engine::query::Task;
use orq_error::Result;
use orq_planner::{PartLabel, Scans};

use crate::coordination::partitions::PartitionView;
use crate::coordination::snapshot::Snapshot;

/// Leaves out the owners that the task's filters do, before any owner is asked, charged or told of it.
pub(super) fn skip_owners(snapshot: &mut Snapshot, task: &Task) {
    for &table in task.tables() {
        snapshot.narrow(&task.schema().tables[table].name, |upload| task.scans().reads_owner(table, &upload.owner));
    }
}

/// Skips partitions for one query that the policies have allowed.
pub(super) struct PartitionPruner<'a> {
    pub federation: &'a Federation,
    pub scans: &'a Scans,
    /// All of these can tell from the query's size what it has skipped.
    pub learners: &'a BTreeSet<&'a str>,
}

impl PartitionPruner<'_> {
    /// Leaves out the table's partitions that no scan reads, and adds what is left of it to the facts.
    pub(super) fn prune(&self, snapshot: &mut Snapshot, place: usize, facts: &mut PublicFacts) -> Result {
        let PartitionPruner { federation, scans, learners } = *self;
        let table = &federation.schema.tables[place];
        let skips = scans.skips_partitions(place);
        let view = PartitionView::of(federation, snapshot.manifest(), place, learners);
        let uploads = snapshot.manifest().uploads(&table.name);
        let mut labels = Vec::new();
        for upload in uploads {
            let partition = view.partition_of(upload).filter(|_| skips);
            labels.push(PartLabel::new(upload.rows, &upload.owner).in_partition(table, partition));
        }
        let absent = scans.absent_owners(place, table, &labels).map_err(|error| error.in_source(""))?;
        facts.absent_owners.insert(place, absent);
        if skips {
            facts.notes.extend(view.notes());
            let is_read = scans.reads_parts(place, &labels).map_err(|error| error.in_source(""))?;
            let read = uploads.iter().zip(is_read).filter(|(_, is_read)| *is_read);
            let read = BTreeSet::from_iter(read.map(|(upload, _)| upload.id));
            snapshot.narrow(&table.name, |upload| read.contains(&upload.id));
        }

        let manifest = snapshot.manifest();
        manifest.check_readable(table)?;
        let view = PartitionView::of(federation, manifest, place, learners);
        facts.tables[place] = view.facts(skips);
        let mut by_owner = BTreeMap::new();
        for upload in manifest.uploads(&table.name).iter().filter(|_| table.partition_column.is_some()) {
            let partitions = by_owner.entry(&upload.owner).or_insert(Some(BTreeSet::new()));
            match (partitions, view.partition_of(upload).filter(|_| skips)) {
                (Some(partitions), Some(partition)) => _ = partitions.insert(partition.clone()),
                (all, _) => *all = None,
            }
        }
        for (owner, partitions) in by_owner {
            let withdrawals = manifest.withdrawals_of(&table.name, owner);
            let read = PartitionsRead { table: table.name.clone(), owner: owner.clone(), withdrawals, partitions };
            facts.partitions_read.push(read);
        }
        Ok(())
    }
}
