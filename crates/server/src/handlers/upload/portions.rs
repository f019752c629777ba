//! Cuts an offer into the uploads that the manifest is to list: one for each partition, or one in all.

use std::collections::HashSet;

use orq_catalog::{Partition, RowOrder, Schema, Table, Value};
use orq_engine::federation::id::Id;
use orq_engine::federation::wire::{PartitionOffer, UploadMode, UploadOffer, upload_orders};
use orq_error::{Error, Result};

use crate::state::block_upload::UploadShape;
use crate::store::{ReceivedShares, Upload};

pub(super) struct Portion {
    pub id: Id,
    pub shape: UploadShape,
    partition: Option<Partition>,
    pub blocks: usize,
    /// These are the orders that follow the columns, and later those of them that the parties have verified.
    pub orders: Vec<RowOrder>,
    /// It has one of these for each block, once they have come.
    pub shares: Vec<ReceivedShares>,
}

impl Portion {
    /// `id` names the whole upload.
    pub(super) fn all_of(offer: &UploadOffer, id: Id, schema: &Schema, table: usize) -> Vec<Portion> {
        let blocks = offer.in_blocks.as_ref().map_or(1, |in_blocks| in_blocks.blocks.max(1));
        let portion = |id, rows, partition| Portion {
            id,
            shape: UploadShape { table, rows, padded: offer.padded },
            partition,
            blocks,
            orders: upload_orders(schema, table, rows, blocks),
            shares: Vec::new(),
        };
        if offer.partitions.is_empty() {
            return vec![portion(id, offer.rows, None)];
        }
        let mut portions = Vec::new();
        for (place, PartitionOffer { partition, rows }) in offer.partitions.iter().enumerate() {
            portions.push(portion(Id::of("partition", &(id, place)), *rows, Some(partition.clone())));
        }
        portions
    }

    pub(super) fn as_upload(&self, offer: &UploadOffer, owner: &str, time: u64) -> Upload {
        let in_blocks = self.shares.iter().filter(|_| offer.in_blocks.is_some());
        Upload {
            id: self.id,
            owner: owner.into(),
            rows: self.shape.rows,
            padded: offer.padded,
            live: offer.live,
            time,
            blocks: in_blocks.map(|shares| shares.id).collect(),
            layout: None,
            orders: self.orders.clone(),
            partition: self.partition.clone(),
        }
    }
}

/// The values of the partitions that an offer has rows in.
pub(super) struct OfferedPartitions<'a> {
    table: &'a Table,
    values: HashSet<Value>,
}

impl<'a> OfferedPartitions<'a> {
    /// Fails unless the partitions are distinct values of the table's partition column, and have all the offer's rows.
    pub(super) fn of(offer: &UploadOffer, table: &'a Table) -> Result<OfferedPartitions<'a>> {
        let values =
            HashSet::from_iter(offer.partitions.iter().filter_map(|part| table.partition_value(&part.partition)));
        if offer.partitions.is_empty() && offer.mode == UploadMode::ReplacePartitions {
            return Err(Error::invalid(format!(
                "these rows of {} are in no partitions, so they can replace none",
                table.name
            ))
            .with_help("the table needs PARTITION BY LIST; --replace replaces all of an owner's rows"));
        }
        let rows = offer.partitions.iter().try_fold(0usize, |sum, part| sum.checked_add(part.rows));
        let is_whole = rows == Some(offer.rows) && !offer.live && offer.in_blocks.is_none();
        let are_sound = values.len() == offer.partitions.len() && offer.partitions.iter().all(|part| part.rows > 0);
        if offer.partitions.is_empty() || (is_whole && are_sound) {
            return Ok(OfferedPartitions { table, values });
        }
        Err(Error::invalid(format!("the partitions of this upload do not fit {}", table.name)))
    }

    fn value_of(&self, upload: &Upload) -> Option<Value> {
        self.table.partition_value(upload.partition.as_ref()?)
    }

    /// Whether the upload's rows are known to be in one of these partitions.
    pub(super) fn include(&self, upload: &Upload) -> bool {
        self.value_of(upload).is_some_and(|value| self.values.contains(&value))
    }

    /// Whether the partitions alone show that no row of the upload agrees with an offered one in any key.
    pub(super) fn rule_out_collision_with(&self, upload: &Upload) -> bool {
        let is_in_keys = |column: usize| self.table.keys.iter().all(|key| key.contains(&column));
        !self.values.is_empty()
            && self.table.partition_column.is_some_and(is_in_keys)
            && self.value_of(upload).is_some_and(|value| !self.values.contains(&value))
    }
}
