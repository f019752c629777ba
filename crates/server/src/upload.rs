//! Receives an owner's shares, checks them against the other parties' and the other owners', and commits them.

use std::sync::Arc;

use orq_catalog::Table;
use orq_engine::exec::{Piece, pieces};
use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::facts::piece_bytes;
use orq_engine::federation::id::Id;
use orq_engine::federation::link::Lane;
use orq_engine::federation::wire::{CHUNK, Offer, Reply, UploadMode};
use orq_error::{Error, Result, lock};
use orq_mpc::{InputCheck, SharedInput};

use crate::keys::{Checker, Comparison, Finding, repeated_key};
use crate::peers::PeerGroup;
use crate::run::read_piece;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::store::{Folder, Manifest, Tables, Upload};
use crate::transaction::{Transaction, edited, rows_of};
use crate::{audit, blocks, index};

/// Every upload, or each of its blocks, is in the manifest and is opened by every query of its table.
const UPLOADS_PER_OWNER: usize = 1000;

/// The shares of an upload, or of one attempt at a block, on disk.
pub(crate) struct Received {
    id: Id,
    folder: Arc<Folder>,
    rows: usize,
    /// What they took on the wire.
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Incoming<'a> {
    session: &'a Session<'a>,
    peers: &'a PeerGroup<'a>,
    offer: &'a Offer,
    place: usize,
    table: &'a Table,
    owner: &'a str,
}

pub(crate) fn receive(session: &Session<'_>, offer: &Offer) -> Result {
    let federation = session.federation;
    let owner = &*session.caller.name;
    let place = federation.table(&offer.table)?;
    let table = &federation.schema.tables[place];
    session.job.list_as(format!("upload to {}", table.name));
    let peers = PeerGroup::open(session.node, session.job)?;
    let reply = Incoming { session, peers: &peers, offer, place, table, owner }.store()?;
    tracing::info!(job = %session.job.id, table = table.name, owner, rows = offer.rows, "uploaded");
    index::after_reply(session, &peers, reply)
}

/// Asks the caller for its shares of so many rows of a table, and writes them into a new folder.
pub(crate) fn write_part(
    session: &Session<'_>,
    (table, padded): (usize, bool),
    id: Id,
    rows: usize,
) -> Result<Received> {
    let Session { federation, node, channel, .. } = session;
    let table = &federation.schema.tables[table];
    let folder = session.party.store.new_upload(id)?;
    let mut bytes = 0;
    session.reply(Reply::Ready);
    for piece in pieces(table, 0..table.columns.len(), padded) {
        let length = SharedInput::byte_length(federation.scheme, node.home.me, rows, piece.form(table));
        let length = length.ok_or_else(|| Error::refused("the upload is too large"))?;
        let mut file = folder.file(&piece.name()).create()?;
        for chunk in (0..length).step_by(CHUNK).map(|start| CHUNK.min(length - start)) {
            file.write(&channel.receive_exactly(Lane::Requests, chunk)?)?;
            bytes += orq_net::framed_length(chunk);
        }
        file.finish()?;
    }
    folder.sync().map(|()| Received { id, folder, rows, bytes })
}

impl Incoming<'_> {
    fn store(&self) -> Result<Reply> {
        let Incoming { session, peers, offer, table, owner, .. } = *self;
        peers.agree("the upload", &(offer, owner))?;
        // This snapshot only spares the owner a transfer that would be refused. No lock is held while shares arrive.
        let early = Snapshot::take(session, peers, &[])?;
        let id = early.id;
        let facts = early.facts(session.federation);
        self.check_allowed(&early.tables.manifest)?;
        drop(early);
        let pieces = pieces(table, 0..table.columns.len(), offer.padded);
        let largest = pieces.iter().map(|piece| piece_bytes(offer.rows, piece.form(table))).max().unwrap_or(0);
        facts.within_limit(largest, "one column of this upload")?;

        let parts = match &offer.spread {
            Some(spread) => blocks::gather(session, (id, self.place), offer, spread)?,
            None => vec![write_part(session, (self.place, offer.padded), id, offer.rows)?],
        };
        let folders = Vec::from_iter(parts.iter().map(|part| part.id));
        // Until the owner has served every party, it could keep one waiting that holds a lock.
        peers.agree("the parts of the upload", &folders)?;
        if session.federation.scheme.catches_cheats() {
            let _memory = peers.enter(&session.party.memory, largest, facts.memory_limit.0)?;
            self.compare_shares(&parts, &pieces)?;
        }

        self.check_and_commit(id, &parts)
    }

    /// Only other uploads to this table wait for the checks of keys. Policies and withdrawals go ahead meanwhile, so
    /// what the checks stood on is tested again before anything is committed or told.
    fn check_and_commit(&self, id: Id, parts: &[Received]) -> Result<Reply> {
        let Incoming { session, peers, offer, place, table, owner } = *self;
        let _turn = peers.lock(&session.party.uploads[place])?;
        let snapshot = Snapshot::take(session, peers, &[])?;
        self.check_allowed(&snapshot.tables.manifest)?;
        let event = AuditEvent::Upload { table: table.name.clone(), rows: offer.rows };
        audit::begin((session, peers, &snapshot), &[place], event, None)?;

        let upload = Upload {
            id,
            owner: owner.into(),
            rows: offer.rows,
            padded: offer.padded,
            live: offer.live,
            time: snapshot.time,
            blocks: if offer.spread.is_some() { parts.iter().map(|part| part.id).collect() } else { Vec::new() },
        };
        let comparison = self.comparison(&snapshot.tables.manifest);
        let with_upload = |base: &Snapshot| -> Tables {
            let mut next = edited(base, |manifest| {
                if offer.mode == UploadMode::Replace {
                    manifest.remove(|name, earlier| name == table.name && earlier.owner == owner);
                }
                manifest.add(table, upload.clone(), comparison.unverified_keys(table));
            });
            next.folders.extend(parts.iter().map(|part| (part.id, part.folder.clone())));
            next
        };
        let had_doubts = (0..table.keys.len()).any(|key| !snapshot.tables.manifest.is_key_verified(&table.name, key));
        let checked = snapshot.with(with_upload(&snapshot));
        let checker = Checker { session, peers, next: &checked, comparison: &comparison };
        let own = if offer.rows > 0 { checker.check_own_rows()? } else { Finding::default() };
        if let Some(key) = own.repeated {
            let repeat = repeated_key(table, key, &format!("this upload has a value that {owner} uploaded before"));
            return Err(repeat.with_help("leave those rows out, or send all rows with --replace"));
        }
        let shared = checker.compare_owners()?;
        // The shares that this upload replaces are deleted once nothing holds them.
        drop((snapshot, checked));

        let transaction = Transaction::begin(session, peers)?;
        comparison.check_still_allowed(session.federation, &transaction.snapshot.tables.manifest)?;
        if let Some(key) = shared.repeated {
            return Err(self.count_collision(transaction, key, had_doubts)?);
        }
        let before = rows_of(&transaction.snapshot.tables.manifest, &table.name, owner);
        let next = with_upload(&transaction.snapshot);
        transaction.commit(&next)?;
        session.node.consent_changed();
        audit::end(session, None)?;
        session.party.store.publish(own.built.into_iter().chain(shared.built).collect());
        let bytes: u64 = parts.iter().map(|part| part.bytes).sum();
        *lock(&session.party.uncounted).entry(place).or_default() += bytes;
        Ok(Reply::Changed { rows: rows_of(&next.manifest, &table.name, owner), before })
    }

    fn comparison(&self, manifest: &Manifest) -> Comparison {
        match self.offer.rows {
            0 => Comparison::none(self.place, self.owner),
            _ => Comparison::allowed(self.session.federation, manifest, self.place, self.owner),
        }
    }

    fn check_allowed(&self, manifest: &Manifest) -> Result {
        let Incoming { offer, owner, .. } = *self;
        let name = &self.table.name;
        manifest.registry.check_may_insert(self.session.federation, owner, self.table)?;
        let (own, others): (Vec<_>, Vec<_>) = manifest.uploads(name).iter().partition(|upload| upload.owner == owner);
        let staying = others.iter().chain(own.iter().filter(|_| offer.mode == UploadMode::Append));
        let collisions = manifest.key_collisions.get(owner).copied().unwrap_or(0);
        let has_agent = own.iter().any(|upload| upload.live);
        let kept = own.iter().filter(|_| offer.mode == UploadMode::Append).map(|it| it.parts().len()).sum::<usize>();
        let added = offer.spread.as_ref().map_or(1, |spread| spread.blocks);
        if offer.live && (offer.rows > 0 || offer.padded || (has_agent && offer.mode != UploadMode::Replace)) {
            Err(Error::invalid(format!("{owner} may have one live part in {name}, with no uploaded rows in it")))
        } else if offer.mode == UploadMode::First && has_agent {
            Err(Error::invalid(format!("{owner} serves {name} from its agent: pass --replace or --append")))
        } else if offer.mode == UploadMode::First && !own.is_empty() {
            let rows = rows_of(manifest, name, owner);
            Err(Error::invalid(format!("{owner} has {rows} rows in {name} already: pass --replace or --append")))
        } else if kept.saturating_add(added) > UPLOADS_PER_OWNER {
            Err(Error::refused(format!(
                "{owner} would pass the limit of {UPLOADS_PER_OWNER} uploads and blocks in {name}: send them as one, \
                 with --replace"
            )))
        } else if staying.map(|it| it.rows).sum::<usize>().saturating_add(offer.rows) > orq_cost::MAX_ROWS {
            Err(Error::refused(format!("{name} would pass the limit of {} rows", orq_cost::MAX_ROWS)))
        } else if collisions >= self.session.federation.max_key_collisions && self.comparison(manifest).reveals() {
            Err(Error::refused(format!(
                "{collisions} uploads of {owner} have had a key in common with rows in the table, and each tells \
                 something of those: the members must raise max_key_collisions in federation.toml to allow more"
            )))
        } else {
            Ok(())
        }
    }

    /// Otherwise an owner could have an honest party taken for a cheat.
    fn compare_shares(&self, parts: &[Received], pieces: &[Piece]) -> Result {
        let mut check = InputCheck::new(self.session.federation.scheme, self.session.node.home.me);
        for part in parts {
            for &piece in pieces {
                check.add(&read_piece(self.session, &part.folder, (self.place, part.rows), piece)?);
            }
        }
        check.finish(&mut self.peers.control()).map_err(|error| self.peers.fail(error))
    }

    /// Gives the error for the owner, once all parties have counted the collision.
    fn count_collision(&self, transaction: Transaction<'_>, key: usize, had_doubts: bool) -> Result<Error> {
        let Incoming { session, peers, table, owner, .. } = *self;
        let next = transaction.edited(|manifest| *manifest.key_collisions.entry(owner.into()).or_default() += 1);
        transaction.commit(&next)?;
        let count = next.manifest.key_collisions[owner];
        let limit = session.federation.max_key_collisions;
        tracing::warn!(job = %session.job.id, table = table.name, owner, count, limit, "a key collided");
        // An abort must not overtake another party's commit.
        peers.barrier()?;
        let doubt = if had_doubts { ", perhaps from earlier uploads that were not compared" } else { "" };
        let how = format!(
            "two owners have a value in common{doubt}; which one stays secret\n  this is collision {count} of the \
             {limit} that {owner} is allowed"
        );
        Ok(repeated_key(table, key, &how))
    }
}
