//! An upload that comes in blocks, from an owner's deputies on other machines.
//!
//! The owner names a throwaway certificate in its offer. While the upload is open, whoever holds that key may send its
//! blocks, and nothing else. Each attempt at a block has its own id and folder, so the shares of two never mix. The
//! owner then names one attempt of each block, and the others are deleted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use orq_engine::federation::id::Id;
use orq_engine::federation::link::{Channel, Lane};
use orq_engine::federation::wire::{Offer, Reply, Spread, block_rows};
use orq_error::{Error, Result, lock};
use orq_net::Certificate;

use crate::server::Node;
use crate::session::Session;
use crate::upload::{Received, write_part};

/// Whole or under way. So an open upload takes at most this many times its size on disk.
const ATTEMPTS_PER_BLOCK: usize = 8;
/// Every handshake compares the certificates of all open uploads.
const MAX_CERTIFICATE: usize = 2048;

pub(crate) struct Staging {
    /// A place among the members.
    pub owner: usize,
    pub certificate: Certificate,
    id: Id,
    table: usize,
    rows: usize,
    padded: bool,
    blocks: usize,
    /// `None` once the upload takes no more blocks.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    /// By block and attempt. `None` while the shares arrive.
    attempts: BTreeMap<(usize, Id), Option<Received>>,
    visitors: BTreeMap<Id, Channel>,
}

/// Deputies are let in for as long as this lives.
struct Open<'a>(&'a Node, Arc<Staging>);

/// A deputy's connection, which is cut when the upload closes.
pub(crate) struct Visit<'a>(&'a Staging, Id);

/// A place among a block's attempts. It is given up unless the attempt is completed.
struct Reservation<'a>(&'a Staging, (usize, Id));

fn closed() -> Error {
    Error::failed("the upload has ended")
}

/// Takes blocks until the owner has named an attempt of each, and gives those.
pub(crate) fn gather(
    session: &Session<'_>,
    (id, table): (Id, usize),
    offer: &Offer,
    spread: &Spread,
) -> Result<Vec<Received>> {
    let &Offer { rows, padded, .. } = offer;
    let blocks = spread.blocks;
    let certificate = Some(&spread.certificate).filter(|pem| pem.len() <= MAX_CERTIFICATE);
    let certificate = certificate.and_then(|pem| Certificate::from_pem(pem).ok());
    let (Some(certificate), Some(owner)) = (certificate, session.federation.member(&session.caller.name)) else {
        return Err(Error::invalid("the deputies' certificate is unreadable"));
    };
    if offer.live || !(1..=rows.max(1)).contains(&blocks) {
        return Err(Error::invalid(format!("{rows} rows cannot come in {blocks} blocks")));
    }
    let state = Mutex::new(Some(State::default()));
    let open = Open::new(session.node, Staging { owner, certificate, id, table, rows, padded, blocks, state })?;
    session.reply(Reply::Ready);
    let chosen: Vec<Id> = session.channel.receive(Lane::Requests)?;
    if chosen.len() != blocks {
        return Err(Error::invalid(format!("the upload has {blocks} blocks, and its owner names {}", chosen.len())));
    }
    let mut attempts = open.1.close();
    let take = |(block, attempt): (usize, Id)| {
        let received = attempts.remove(&(block, attempt)).flatten();
        received.ok_or_else(|| Error::failed(format!("attempt {attempt} at block {block} has not arrived in full")))
    };
    chosen.into_iter().enumerate().map(take).collect()
}

/// Serves one attempt of a deputy.
pub(crate) fn receive(session: &Session<'_>, staging: &Staging, block: usize, attempt: Id) -> Result {
    let reservation = staging.reserve(block, attempt)?;
    let id = Id::of("block", &(staging.id, block, attempt));
    let rows = block_rows(staging.rows, staging.blocks, block);
    let received = write_part(session, (staging.table, staging.padded), id, rows)?;
    staging.with_state(|state| state.attempts.insert(reservation.1, Some(received)))?;
    session.reply(Reply::Kept);
    Ok(())
}

impl Staging {
    fn with_state<T>(&self, event: impl FnOnce(&mut State) -> T) -> Result<T> {
        lock(&self.state).as_mut().map(event).ok_or_else(closed)
    }

    pub(crate) fn visit(&self, channel: &Channel) -> Result<Visit<'_>> {
        let id = Id::random();
        self.with_state(|state| state.visitors.insert(id, channel.clone())).map(|_| Visit(self, id))
    }

    fn reserve(&self, block: usize, attempt: Id) -> Result<Reservation<'_>> {
        let reserve = |State { attempts, .. }: &mut State| {
            if block >= self.blocks || attempts.contains_key(&(block, attempt)) {
                return Err(Error::invalid(format!("the upload has no room for attempt {attempt} at block {block}")));
            } else if attempts.keys().filter(|(own, _)| *own == block).count() >= ATTEMPTS_PER_BLOCK {
                return Err(Error::refused(format!(
                    "block {block} has been sent {ATTEMPTS_PER_BLOCK} times, which is the limit"
                )));
            }
            attempts.insert((block, attempt), None);
            Ok(())
        };
        self.with_state(reserve).flatten().map(|()| Reservation(self, (block, attempt)))
    }

    /// Stops the attempts that are under way, and gives all.
    fn close(&self) -> BTreeMap<(usize, Id), Option<Received>> {
        let State { attempts, visitors } = lock(&self.state).take().unwrap_or_default();
        for channel in visitors.values() {
            channel.hang_up(&closed());
        }
        attempts
    }
}

impl<'a> Open<'a> {
    fn new(node: &'a Node, staging: Staging) -> Result<Open<'a>> {
        let mut all = lock(&node.stagings);
        let members = &node.home.federation.members;
        let mut known = members.iter().map(|it| &it.certificate).chain(all.iter().map(|it| &it.certificate));
        if known.any(|certificate| *certificate == staging.certificate) {
            return Err(Error::invalid("the deputies' certificate is in use"));
        }
        let staging = Arc::new(staging);
        all.push(staging.clone());
        Ok(Open(node, staging))
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        lock(&self.0.stagings).retain(|other| !Arc::ptr_eq(other, &self.1));
        self.1.close();
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        _ = self.0.with_state(|state| state.visitors.remove(&self.1));
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        _ = self.0.with_state(|state| state.attempts.retain(|key, received| *key != self.1 || received.is_some()));
    }
}
