//! An owner's upload. A party receives the shares, checks them against the other parties', verifies their orders,
//! checks their keys, and commits them.

mod keys;
mod orders;
mod portions;
mod receive;

use orq_catalog::Table;
use orq_engine::exec::{check_disk, pieces};
use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::wire::{MAX_PARTITIONS, Reply, RowChange, UploadMode, UploadOffer};
use orq_error::{Error, Result, lock};
use orq_mpc::{InputCheck, SharedInput};

use self::keys::{KeyCheckOutcome, KeyChecker, repeated_key};
use self::orders::verify_orders;
use self::portions::{OfferedPartitions, Portion};
pub(super) use self::receive::receive_block;
use self::receive::{gather_blocks, receive_shares, share_files};
use super::index;
use crate::coordination::agreement::take_snapshot;
use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::partitions::check_all_partitioned;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::block_upload::UploadShape;
use crate::state::comparison::KeyComparison;
use crate::state::context::RequestContext;
use crate::state::revalidation;
use crate::store::{Manifest, Tables, Upload};

/// Every upload, or each of its blocks, is in the manifest and without a partition is opened by every query of its table.
const UPLOADS_PER_OWNER: usize = 1000;

/// An entry of an order takes at most this much of a party's disk, while it is verified and afterwards.
const ORDER_ENTRY_BYTES: u64 = 24;

#[derive(Clone, Copy)]
struct IncomingUpload<'a> {
    joint: &'a JointRequest<'a>,
    offer: &'a UploadOffer,
    partitions: &'a OfferedPartitions<'a>,
    /// The table's place in the schema.
    place: usize,
    table: &'a Table,
    owner: &'a str,
}

pub(super) fn serve(context: &RequestContext<'_>, offer: &UploadOffer) -> Result {
    let owner = &*context.caller.name;
    let place = context.federation.table(&offer.table)?;
    let table = context.table(place);
    context.job.list_as(format!("upload to {}", table.name));
    let joint = JointRequest::open(context)?;
    let partitions = &OfferedPartitions::of(offer, table)?;
    let change = IncomingUpload { joint: &joint, offer, partitions, place, table, owner }.receive_and_commit()?;
    tracing::info!(job = %context.job.id, table = table.name, owner, rows = offer.rows, "uploaded");
    index::reply_and_build(&joint, Reply::Changed(change))
}

impl IncomingUpload<'_> {
    fn receive_and_commit(&self) -> Result<RowChange> {
        let IncomingUpload { joint, offer, place, owner, .. } = *self;
        let JointRequest { context, peers } = joint;
        peers.agree("the upload", &(offer, owner))?;
        // This snapshot only spares the owner a transfer that would be refused. No lock is held while shares arrive.
        let early = take_snapshot(joint, &[])?;
        self.check_allowed(early.manifest())?;
        // An upload that is replaced meanwhile must not stay on disk for this one's sake.
        let mut early = early.without_shares();
        // The checks of orders read no earlier upload, and are planned once for each part.
        early.narrow(&self.table.name, |_| false);
        let mut portions = Portion::all_of(offer, early.id, &context.federation.schema, place);
        self.check_room(&portions)?;

        for Portion { id, shape, orders, shares, .. } in &mut portions {
            *shares = match &offer.in_blocks {
                Some(blocks) => gather_blocks(context, *id, *shape, offer.live, blocks)?,
                None => vec![receive_shares(context, *id, *shape, orders)?],
            };
        }
        let folders = Vec::from_iter(portions.iter().flat_map(|portion| &portion.shares).map(|shares| shares.id));
        // Until the owner has served every party, it could keep one waiting that holds a lock.
        peers.agree("the parts of the upload", &folders)?;
        self.check_share_consistency(&portions)?;
        for Portion { orders, shares, .. } in &mut portions {
            *orders = verify_orders(self, &early, shares, orders)?;
        }
        self.check_keys_and_commit(&portions)
    }

    /// Only other uploads to this table wait for the checks of keys. Policies and withdrawals go ahead meanwhile, so
    /// what the checks relied on is tested again before anything is committed or told.
    fn check_keys_and_commit(&self, portions: &[Portion]) -> Result<RowChange> {
        let IncomingUpload { joint, offer, partitions, place, table, owner } = *self;
        let JointRequest { context, peers } = joint;
        let _key_check_lock = peers.lock(context.party.key_check_lock(&table.name))?;
        let snapshot = take_snapshot(joint, &[])?;
        self.check_allowed(snapshot.manifest())?;
        let event = AuditEvent::Upload { table: table.name.clone(), rows: offer.rows };
        audit::begin(joint, &snapshot, &[place], event, None)?;

        let time = snapshot.time;
        let comparison = self.comparison(snapshot.manifest());
        let had_unverified_keys = !snapshot.manifest().unverified_keys(table).is_empty();
        let candidate = snapshot.with_tables(self.tables_with(&snapshot, portions, time, &comparison));
        let checker = KeyChecker { joint, candidate: &candidate, comparison: &comparison, partitions };
        let within_owner =
            if offer.rows > 0 { checker.check_own_rows(portions.len())? } else { KeyCheckOutcome::default() };
        if let Some(key) = within_owner.repeated_key {
            let repeat = repeated_key(table, key, &format!("this upload has a value that {owner} uploaded before"));
            return Err(repeat.with_help("leave those rows out, or send all rows with --replace"));
        }
        let across_owners = checker.compare_owners(!had_unverified_keys)?;
        // The shares that this upload replaces are deleted once nothing holds them.
        drop(snapshot);
        drop(candidate);

        let transaction = Transaction::begin(joint)?;
        transaction.snapshot.manifest().check_definition(table)?;
        comparison.check_still_allowed(context.federation, transaction.snapshot.manifest())?;
        if let Some(key) = across_owners.repeated_key {
            let count = self.count_collision(transaction)?;
            return Err(self.collision_error(key, count, had_unverified_keys));
        }
        let before = transaction.snapshot.manifest().rows_of(&table.name, owner);
        let next = self.tables_with(&transaction.snapshot, portions, time, &comparison);
        transaction.commit(&next)?;
        revalidation::stop_disallowed_jobs(context);
        audit::end(context, None)?;

        context.party.store.publish(within_owner.built.into_iter().chain(across_owners.built).collect());
        let wire_bytes: u64 = portions.iter().flat_map(|portion| &portion.shares).map(|shares| shares.wire_bytes).sum();
        *lock(&context.party.unreported_upload_bytes).entry(place).or_default() += wire_bytes;
        Ok(RowChange { rows: next.manifest.rows_of(&table.name, owner), before })
    }

    /// Returns the tables of `base` as they would be with the upload.
    fn tables_with(&self, base: &Snapshot, portions: &[Portion], time: u64, comparison: &KeyComparison) -> Tables {
        let mut next = base.next_tables(|manifest| {
            manifest.remove(|name, upload| name == self.table.name && self.replaces(upload));
            for portion in portions {
                let upload = portion.as_upload(self.offer, self.owner, time);
                manifest.add(self.table, upload, comparison.unverified_keys(self.table));
            }
        });
        for shares in portions.iter().flat_map(|portion| &portion.shares) {
            next.folders.insert(shares.id, shares.folder.clone());
        }
        next
    }

    /// Whether an earlier upload to the table goes when this one comes.
    fn replaces(&self, earlier: &Upload) -> bool {
        match self.offer.mode {
            _ if earlier.owner != self.owner => false,
            UploadMode::First | UploadMode::Append => false,
            UploadMode::Replace => true,
            UploadMode::ReplacePartitions => self.partitions.include(earlier),
        }
    }

    fn comparison(&self, manifest: &Manifest) -> KeyComparison {
        // Rows that no longer fit cannot be compared. The keys stay in doubt until the last of them are replaced.
        let has_misfits = manifest.misfits(self.table).iter().any(|misfit| misfit.upload.owner != self.owner);
        if self.offer.rows == 0 || has_misfits {
            return KeyComparison::none(self.place, self.owner);
        }
        KeyComparison::allowed(self.joint.context.federation, manifest, self.place, self.owner)
    }

    fn check_allowed(&self, manifest: &Manifest) -> Result {
        let federation = self.joint.context.federation;
        manifest.registry.check_may_insert(federation, self.owner, self.table)?;
        if !self.offer.partitions.is_empty() {
            manifest.registry.check_may_partition(federation, self.owner, self.place)?;
        }
        self.check_mode(manifest)?;
        self.check_definition(manifest)?;
        self.check_size(manifest)?;
        self.check_collision_limit(manifest)
    }

    /// Refuses an offer that does not fit what the owner has in the table already.
    fn check_mode(&self, manifest: &Manifest) -> Result {
        let IncomingUpload { offer, owner, .. } = *self;
        let name = &self.table.name;
        let own = Vec::from_iter(manifest.uploads_of(name, owner));
        let has_agent = own.iter().any(|upload| upload.live);
        if offer.live && (offer.rows > 0 || offer.padded || (has_agent && offer.mode != UploadMode::Replace)) {
            return Err(Error::invalid(format!(
                "{owner} may have one live part in {name}, with no uploaded rows in it"
            )));
        }
        if offer.mode == UploadMode::ReplacePartitions {
            return check_all_partitioned(manifest, self.table, owner);
        }
        if offer.mode != UploadMode::First || own.is_empty() {
            return Ok(());
        }
        if has_agent {
            return Err(Error::invalid(format!("{owner} serves {name} from its agent: pass --replace or --append")));
        }
        let rows = manifest.rows_of(name, owner);
        let choices = if own.iter().any(|upload| upload.is_partition_of(self.table)) {
            "--replace-partitions to replace only the partitions that this file has rows for, --append to add its rows, \
             or --replace to delete all earlier ones"
        } else {
            "--replace or --append"
        };
        Err(Error::invalid(format!("{owner} has {rows} rows in {name} already: pass {choices}")))
    }

    /// Refuses an offer for an earlier definition of the table, or one that would leave the owner's unreadable rows.
    fn check_definition(&self, manifest: &Manifest) -> Result {
        let IncomingUpload { table, owner, .. } = *self;
        manifest.check_definition(table)?;
        match manifest
            .misfits(table)
            .iter()
            .find(|misfit| misfit.upload.owner == owner && !self.replaces(misfit.upload))
        {
            Some(misfit) => Err(Error::invalid(format!(
                "the rows of {owner} no longer fit {}, since {}: send all rows with --replace",
                table.name, misfit.reason
            ))),
            None => Ok(()),
        }
    }

    /// Refuses an offer that would leave the owner with too many parts, or the table with too many rows.
    fn check_size(&self, manifest: &Manifest) -> Result {
        let IncomingUpload { offer, owner, .. } = *self;
        let name = &self.table.name;
        let mut own_partitions = offer.partitions.len();
        let mut own_parts = offer.in_blocks.as_ref().map_or(usize::from(own_partitions == 0), |offer| offer.blocks);
        let mut rows = offer.rows;
        for upload in manifest.uploads(name).iter().filter(|upload| !self.replaces(upload)) {
            rows = rows.saturating_add(upload.rows);
            if upload.owner == owner && upload.partition.is_some() {
                own_partitions += 1;
            } else if upload.owner == owner {
                own_parts = own_parts.saturating_add(upload.parts().len());
            }
        }
        if own_partitions > MAX_PARTITIONS {
            return Err(Error::refused(format!(
                "{owner} would pass the limit of {MAX_PARTITIONS} parts in the partitions of {name}: withdraw old ones, \
                 or send each as one, with --replace-partitions"
            )));
        }
        if own_parts > UPLOADS_PER_OWNER {
            return Err(Error::refused(format!(
                "{owner} would pass the limit of {UPLOADS_PER_OWNER} uploads and blocks in {name}: send them as one, \
                 with --replace"
            )));
        }
        if rows > orq_cost::MAX_ROWS {
            return Err(Error::refused(format!("{name} would pass the limit of {} rows", orq_cost::MAX_ROWS)));
        }
        Ok(())
    }

    /// Refuses an upload whose shares this party's disk has no room for.
    fn check_room(&self, portions: &[Portion]) -> Result {
        let RequestContext { federation, process, .. } = *self.joint.context;
        let mut entries = 0;
        for Portion { shape, blocks, orders, .. } in portions {
            let block_rows = shape.rows.div_ceil(*blocks);
            entries += orders.iter().map(|order| blocks * order.length(self.table, block_rows)).sum::<usize>();
        }
        let mut bytes = entries as u64 * ORDER_ENTRY_BYTES;
        for piece in pieces(self.table, 0..self.table.columns.len(), self.offer.padded) {
            let length =
                SharedInput::byte_length(federation.scheme, process.home.me, self.offer.rows, piece.form(self.table));
            bytes = bytes.saturating_add(length.map_or(u64::MAX, |length| length as u64));
        }
        check_disk(&process.home.path.join("store"), bytes, "this upload")
    }

    /// Refuses an upload that would be compared with others' rows, if its owner has used up its collisions.
    fn check_collision_limit(&self, manifest: &Manifest) -> Result {
        let owner = self.owner;
        let collisions = manifest.key_collisions_of(owner);
        if collisions >= self.joint.context.federation.max_key_collisions && self.comparison(manifest).reveals() {
            return Err(Error::refused(format!(
                "{collisions} uploads of {owner} have had a key in common with rows in the table, and each tells \
                 something of those: the members must raise max_key_collisions in federation.toml to allow more"
            )));
        }
        Ok(())
    }

    /// Checks that the parties' replicated shares agree, which the checks of orders rely on.
    fn check_share_consistency(&self, portions: &[Portion]) -> Result {
        let JointRequest { context, peers } = self.joint;
        let mut check = InputCheck::new(context.federation.scheme, context.process.home.me);
        for portion in portions {
            for part in &portion.shares {
                let shape = UploadShape { rows: part.rows, ..portion.shape };
                for shares in share_files(context, &part.folder, shape, &portion.orders) {
                    check.add(&context.open(&shares)?)?;
                }
            }
        }
        check.finish(&mut peers.control()).map_err(|error| peers.fail(error))
    }

    /// Counts a collision against the owner at all parties, and returns how many it has had.
    fn count_collision(&self, transaction: Transaction<'_>) -> Result<u32> {
        let IncomingUpload { joint, table, owner, .. } = *self;
        let next = transaction.snapshot.next_tables(|manifest| manifest.count_key_collision(owner));
        transaction.commit(&next)?;
        let count = next.manifest.key_collisions_of(owner);
        let limit = joint.context.federation.max_key_collisions;
        tracing::warn!(job = %joint.context.job.id, table = table.name, owner, count, limit, "a key collided");
        // An abort must not overtake another party's commit.
        joint.peers.barrier()?;
        Ok(count)
    }

    fn collision_error(&self, key: usize, count: u32, had_unverified_keys: bool) -> Error {
        let owner = self.owner;
        let limit = self.joint.context.federation.max_key_collisions;
        let doubt = if had_unverified_keys { ", perhaps from earlier uploads that were not compared" } else { "" };
        let how = format!(
            "two owners have a value in common{doubt}; which one stays secret\n  this is collision {count} of the \
             {limit} that {owner} is allowed"
        );
        repeated_key(self.table, key, &how)
    }
}
