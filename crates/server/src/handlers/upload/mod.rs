//! An owner's upload. A party receives the shares, checks them against the other parties', verifies their orders,
//! checks their keys, and commits them.

mod keys;
mod orders;
mod receive;

use orq_catalog::{RowOrder, Table};
use orq_engine::exec::{check_disk, pieces};
use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::id::Id;
use orq_engine::federation::wire::{Reply, RowChange, UploadMode, UploadOffer, upload_orders};
use orq_error::{Error, Result, lock};
use orq_mpc::{InputCheck, SharedInput};

use self::keys::{KeyCheckOutcome, KeyChecker, repeated_key};
use self::orders::verify_orders;
pub(super) use self::receive::receive_block;
use self::receive::{gather_blocks, receive_shares, share_files};
use super::index;
use crate::coordination::agreement::take_snapshot;
use crate::coordination::audit;
use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::block_upload::UploadShape;
use crate::state::comparison::KeyComparison;
use crate::state::context::RequestContext;
use crate::state::revalidation;
use crate::store::{Manifest, ReceivedShares, Tables, Upload};

/// Every upload, or each of its blocks, is in the manifest and is opened by every query of its table.
const UPLOADS_PER_OWNER: usize = 1000;

/// An entry of an order takes at most this much of a party's disk, while it is verified and afterwards.
const ORDER_ENTRY_BYTES: u64 = 24;

#[derive(Clone, Copy)]
struct IncomingUpload<'a> {
    joint: &'a JointRequest<'a>,
    offer: &'a UploadOffer,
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
    let change = IncomingUpload { joint: &joint, offer, place, table, owner }.receive_and_commit()?;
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
        let id = early.id;
        self.check_allowed(early.manifest())?;
        // An upload that is replaced meanwhile must not stay on disk for this one's sake.
        let early = early.without_shares();
        let blocks = offer.in_blocks.as_ref().map_or(1, |in_blocks| in_blocks.blocks.max(1));
        let orders = upload_orders(&context.federation.schema, place, offer.rows, blocks);
        self.check_room(&orders, blocks)?;

        let shape = UploadShape { table: place, rows: offer.rows, padded: offer.padded };
        let mut parts = match &offer.in_blocks {
            Some(blocks) => gather_blocks(context, id, shape, offer.live, blocks)?,
            None => vec![receive_shares(context, id, shape, &orders)?],
        };
        let folders = Vec::from_iter(parts.iter().map(|part| part.id));
        // Until the owner has served every party, it could keep one waiting that holds a lock.
        peers.agree("the parts of the upload", &folders)?;
        self.check_share_consistency(&parts, shape, &orders)?;
        let orders = verify_orders(self, &early, &mut parts, &orders)?;
        self.check_keys_and_commit(id, &parts, orders)
    }

    /// Only other uploads to this table wait for the checks of keys. Policies and withdrawals go ahead meanwhile, so
    /// what the checks relied on is tested again before anything is committed or told.
    fn check_keys_and_commit(&self, id: Id, parts: &[ReceivedShares], orders: Vec<RowOrder>) -> Result<RowChange> {
        let IncomingUpload { joint, offer, place, table, owner } = *self;
        let JointRequest { context, peers } = joint;
        let _key_check_lock = peers.lock(context.party.key_check_lock(&table.name))?;
        let snapshot = take_snapshot(joint, &[])?;
        self.check_allowed(snapshot.manifest())?;
        let event = AuditEvent::Upload { table: table.name.clone(), rows: offer.rows };
        audit::begin(joint, &snapshot, &[place], event, None)?;

        let upload = Upload {
            id,
            owner: owner.into(),
            rows: offer.rows,
            padded: offer.padded,
            live: offer.live,
            time: snapshot.time,
            blocks: if offer.in_blocks.is_some() { parts.iter().map(|part| part.id).collect() } else { Vec::new() },
            layout: None,
            orders,
        };
        let comparison = self.comparison(snapshot.manifest());
        let had_unverified_keys = !snapshot.manifest().unverified_keys(table).is_empty();
        let candidate = snapshot.with_tables(self.tables_with(&snapshot, &upload, parts, &comparison));
        let checker = KeyChecker { joint, candidate: &candidate, comparison: &comparison };
        let within_owner = if offer.rows > 0 { checker.check_own_rows()? } else { KeyCheckOutcome::default() };
        if let Some(key) = within_owner.repeated_key {
            let repeat = repeated_key(table, key, &format!("this upload has a value that {owner} uploaded before"));
            return Err(repeat.with_help("leave those rows out, or send all rows with --replace"));
        }
        let across_owners = checker.compare_owners()?;
        // The shares that this upload replaces are deleted once nothing holds them.
        drop(snapshot);
        drop(candidate);

        let transaction = Transaction::begin(joint)?;
        comparison.check_still_allowed(context.federation, transaction.snapshot.manifest())?;
        if let Some(key) = across_owners.repeated_key {
            let count = self.count_collision(transaction)?;
            return Err(self.collision_error(key, count, had_unverified_keys));
        }
        let before = transaction.snapshot.manifest().rows_of(&table.name, owner);
        let next = self.tables_with(&transaction.snapshot, &upload, parts, &comparison);
        transaction.commit(&next)?;
        revalidation::stop_disallowed_jobs(context);
        audit::end(context, None)?;

        context.party.store.publish(within_owner.built.into_iter().chain(across_owners.built).collect());
        let wire_bytes: u64 = parts.iter().map(|part| part.wire_bytes).sum();
        *lock(&context.party.unreported_upload_bytes).entry(place).or_default() += wire_bytes;
        Ok(RowChange { rows: next.manifest.rows_of(&table.name, owner), before })
    }

    /// Returns the tables of `base` as they would be with the upload.
    fn tables_with(
        &self,
        base: &Snapshot,
        upload: &Upload,
        parts: &[ReceivedShares],
        comparison: &KeyComparison,
    ) -> Tables {
        let mut next = base.next_tables(|manifest| {
            if self.offer.mode == UploadMode::Replace {
                manifest.remove_uploads_of(&self.table.name, self.owner);
            }
            manifest.add(self.table, upload.clone(), comparison.unverified_keys(self.table));
        });
        for part in parts {
            next.folders.insert(part.id, part.folder.clone());
        }
        next
    }

    fn comparison(&self, manifest: &Manifest) -> KeyComparison {
        if self.offer.rows == 0 {
            return KeyComparison::none(self.place, self.owner);
        }
        KeyComparison::allowed(self.joint.context.federation, manifest, self.place, self.owner)
    }

    fn check_allowed(&self, manifest: &Manifest) -> Result {
        manifest.registry.check_may_insert(self.joint.context.federation, self.owner, self.table)?;
        self.check_mode(manifest)?;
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
        if offer.mode != UploadMode::First || own.is_empty() {
            return Ok(());
        }
        if has_agent {
            return Err(Error::invalid(format!("{owner} serves {name} from its agent: pass --replace or --append")));
        }
        let rows = manifest.rows_of(name, owner);
        Err(Error::invalid(format!("{owner} has {rows} rows in {name} already: pass --replace or --append")))
    }

    /// Refuses an offer that would leave the owner with too many parts, or the table with too many rows.
    fn check_size(&self, manifest: &Manifest) -> Result {
        let IncomingUpload { offer, owner, .. } = *self;
        let name = &self.table.name;
        let mut own_parts = offer.in_blocks.as_ref().map_or(1, |in_blocks| in_blocks.blocks);
        let mut rows = offer.rows;
        for upload in manifest.uploads(name) {
            if upload.owner != owner {
                rows = rows.saturating_add(upload.rows);
            } else if offer.mode == UploadMode::Append {
                rows = rows.saturating_add(upload.rows);
                own_parts = own_parts.saturating_add(upload.parts().len());
            }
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
    fn check_room(&self, orders: &[RowOrder], blocks: usize) -> Result {
        let RequestContext { federation, process, .. } = *self.joint.context;
        let block_rows = self.offer.rows.div_ceil(blocks);
        let entries: usize = orders.iter().map(|order| blocks * order.length(self.table, block_rows)).sum();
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
    fn check_share_consistency(&self, parts: &[ReceivedShares], shape: UploadShape, orders: &[RowOrder]) -> Result {
        let JointRequest { context, peers } = self.joint;
        let mut check = InputCheck::new(context.federation.scheme, context.process.home.me);
        for part in parts {
            let shape = UploadShape { rows: part.rows, ..shape };
            for shares in share_files(context, &part.folder, shape, orders) {
                check.add(&context.open(&shares)?)?;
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
