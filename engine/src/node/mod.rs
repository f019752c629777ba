//! A member that keeps everything in memory. A [`Member`](crate::api::member::Member) is one node, and an
//! [`Engine`](crate::api::engine::Engine) is several on loopback.
//!
//! Every node keeps the same public [`Ledger`] of what the parties hold, so each can judge and plan for itself.

mod answer;
mod ledger;
mod peers;
mod policy;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::exec::MemoryStore;
use crate::owner::Holding;
use crate::query::Digest;
use orq_catalog::Schema;
use orq_mpc::Observer;
use orq_net::Mesh;
use serde::{Deserialize, Serialize};

pub(crate) use self::answer::check_memory;
pub(crate) use self::ledger::{Ledger, Offer, Part};
pub(crate) use self::peers::NodePeers;
pub(crate) use self::policy::parse_policy;
use crate::event::Listener;
use orq_error::{Error, Result};
use orq_mpc::Scheme;

/// Who the members are. The parties come first, then the dealer, then the guests.
pub(crate) struct Membership {
    pub scheme: Scheme,
    pub schema: Arc<Schema>,
    pub names: Vec<String>,
    pub analyst: usize,
    /// The members that may add rows.
    pub owners: BTreeSet<usize>,
    /// In a trial the analyst's node speaks for all owners, and owners without a policy let key collisions show.
    pub is_trial: bool,
    /// Whether a trial's owners stay online, and share only what one query needs.
    pub is_federated: bool,
}

/// The parts that a node's owners hold, by table and owner.
pub(crate) type OwnParts = BTreeMap<(usize, String), Arc<Holding>>;

pub(crate) struct Node {
    pub membership: Arc<Membership>,
    pub me: usize,
    pub mesh: Mesh,
    pub listener: Listener,
    /// Hears what is opened to this party.
    pub observer: Option<Observer>,
    pub memory_limit: u64,
    pub ledger: Ledger,
    /// Only a party's store has shares.
    store: MemoryStore,
}

/// What a member tells all others as a call begins.
#[derive(Clone, Serialize, Deserialize)]
struct Announcement {
    ledger: Digest,
    offer: Offer,
}

impl Membership {
    pub fn is_party(&self, member: usize) -> bool {
        member < self.scheme.parties()
    }

    /// A party is linked to every other member, and the others only to the parties.
    pub fn peers_of(&self, me: usize) -> Vec<usize> {
        (0..self.names.len()).filter(|&peer| peer != me && self.is_party(peer.min(me))).collect()
    }

    pub fn check_owner(&self, member: usize) -> Result {
        if self.owners.contains(&member) {
            return Ok(());
        }
        Err(Error::refused(format!("{} is no owner in the roster, so it cannot add rows", self.names[member])))
    }
}

impl Node {
    pub fn new(membership: Arc<Membership>, me: usize, mesh: Mesh, memory_limit: u64) -> Node {
        Node {
            membership,
            me,
            mesh,
            listener: Listener::default(),
            observer: None,
            memory_limit,
            ledger: Ledger::default(),
            store: MemoryStore::default(),
        }
    }

    /// Tells the others what this member's owners hold and allow, and brings the ledger in line with what all say.
    pub fn announce(&mut self, peers: &NodePeers, offer: Offer) -> Result {
        let own = Announcement { ledger: self.ledger.digest(), offer };
        let all = peers.gather(&own)?;
        peers.agree_on("the members' tables and policies", &all)?;
        // A call that failed at some members only has left them with different ledgers, so nothing is kept.
        if all.iter().any(|theirs| theirs.ledger != own.ledger) {
            self.ledger = Ledger::default();
            self.store = MemoryStore::default();
        }
        let offers = Vec::from_iter(all.into_iter().map(|announcement| announcement.offer));
        for table in self.ledger.update(&self.membership, offers)? {
            self.store
                .reset(table, self.ledger.stored_parts(&self.membership, table).map(|part| (part.rows(), part.padded)));
        }
        // A query that failed may have left permutations behind.
        self.store.keep_only(|name| self.ledger.is_stored(name));
        Ok(())
    }
}
