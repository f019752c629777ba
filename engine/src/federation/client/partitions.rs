//! An owner's uploads to a table with `PARTITION BY LIST`, and its withdrawals of partitions.

use orq_catalog::TableData;
use orq_error::{Error, Result};
use orq_planner::partitions_where;

use super::base::Client;
use super::call::Call;
use super::upload::{Padding, PreparedRows};
use crate::federation::units;
use crate::federation::wire::{MAX_PARTITIONS, PartitionOffer, Request, UploadMode, UploadOffer};

impl Client {
    /// Shares checked rows in a part for each value of the table's partition `column`, if this owner's policy makes
    /// that public, and else in one part. Gives the owner's rows in the table afterwards, with dummies.
    pub(super) fn upload_partitions(
        &self,
        table: usize,
        column: usize,
        data: &TableData,
        mode: UploadMode,
        padding: Padding,
    ) -> Result<usize> {
        // The parties have the policy, and must not be able to time this work. So both forms are made before they are asked.
        let whole = self.prepare_checked(table, data, None, padding);
        let partitions = data.partitioned(column, MAX_PARTITIONS);
        let parts: Result<Vec<PreparedRows<'_>>> =
            partitions.iter().flatten().map(|(_, rows)| self.prepare_checked(table, rows, None, padding)).collect();

        let federation = &self.home.federation;
        let name = &federation.schema.tables[table].name;
        self.check_erasure(table, data.rows, mode)?;
        if let Err(refusal) = self.registry_view()?.registry.check_may_partition(federation, self.home.name(), table) {
            if mode == UploadMode::ReplacePartitions {
                return Err(refusal);
            }
            self.note(format!("the rows are not split into partitions, since {}", refusal.message()));
            return self.send_prepared(&whole?, mode);
        }
        let Some(partitions) = &partitions else {
            return Err(Error::refused(format!(
                "the rows are past the limit of {MAX_PARTITIONS} partitions of {name}"
            )));
        };
        let parts = parts?;
        let Some(first) = parts.first() else {
            self.note("there are no rows, so no partition has changed");
            return Ok(self
                .own_uploads()?
                .iter()
                .filter(|upload| upload.table == *name)
                .map(|upload| upload.rows)
                .sum());
        };
        let mut offer = UploadOffer { rows: 0, ..first.offer(mode) };
        for ((partition, _), part) in partitions.iter().zip(&parts) {
            let rows = part.offer(mode).rows;
            offer.rows = offer.rows.saturating_add(rows);
            offer.partitions.push(PartitionOffer { partition: partition.clone(), rows });
        }
        self.send_upload(offer, &parts)
    }

    /// Deletes this owner's partitions of the table whose values meet a condition in SQL. Returns the number of their
    /// rows, with dummies.
    pub fn withdraw_where(&self, table: &str, condition: &str) -> Result<usize> {
        let federation = &self.home.federation;
        let place = federation.table(table)?;
        let table = federation.schema.tables[place].name.clone();
        let pick = |partitions| {
            let picked = partitions_where(&federation.schema, place, condition, units::now(), partitions);
            picked.map_err(|error| error.in_source(condition))
        };
        // A mistake in the condition is found before any party is contacted.
        pick(Vec::new())?;
        let own = self.own_uploads()?.into_iter().filter(|upload| upload.table == table);
        let partitions = Some(pick(own.filter_map(|upload| upload.partition).collect())?.into_iter().collect());
        let change = self.await_commit(&mut Call::open(self, Request::Withdraw { table, partitions })?)?;
        Ok(change.before.saturating_sub(change.rows))
    }
}
