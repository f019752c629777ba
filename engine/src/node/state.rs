//! What one node holds, and how its jobs begin and end.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use orq_error::{Error, Result, lock};
use orq_mpc::Observer;
use orq_net::Mesh;
use orq_planner::PlanMemory;
use orq_policy::Governance;
use serde::{Deserialize, Serialize};

use super::audit::{AuditLog, Stamp};
use super::budgets::{Budgets, Spent};
use super::ledger::{Ledger, TablePart};
use super::limits::Limits;
use super::membership::Membership;
use super::peers::NodePeers;
use crate::event::Listener;
use crate::exec::{MemoryStore, PlainPiece, Watcher};
use crate::query::Digest;

pub(crate) struct Node {
    pub membership: Arc<Membership>,
    pub me: usize,
    pub mesh: Mesh,
    pub listener: Listener,
    /// The observer hears what is opened to this party.
    pub observer: Option<Observer>,
    pub limits: Limits,
    /// This follows from the least limit that a party has announced.
    pub plan_memory: PlanMemory,
    pub ledger: Ledger,
    pub budgets: Mutex<Budgets>,
    pub audit: Mutex<AuditLog>,
    /// A party counts, for each table, the checks of keys that have not passed. No failure resets the count.
    pub(super) collisions: Mutex<BTreeMap<usize, u32>>,
    /// A member has put its parts in their orders beforehand. They go by their tables' places.
    pub(super) own_orders: BTreeMap<usize, Vec<PlainPiece<'static>>>,
    /// Only a party's store has shares.
    pub(super) store: MemoryStore,
}

/// What a member tells all others as a call begins.
#[derive(Clone, Serialize, Deserialize)]
struct Announcement {
    ledger: Digest,
    parts: Vec<TablePart>,
    spent: Spent,
    stamp: Stamp,
    memory_limit: u64,
}

impl Node {
    pub fn new(membership: Arc<Membership>, me: usize, mesh: Mesh, limits: Limits) -> Node {
        Node {
            audit: Mutex::new(AuditLog::new(&membership)),
            membership,
            me,
            mesh,
            listener: Listener::default(),
            observer: None,
            plan_memory: limits.for_plans(limits.memory),
            ledger: Ledger::default(),
            budgets: Mutex::default(),
            collisions: Mutex::default(),
            own_orders: BTreeMap::new(),
            store: MemoryStore::new(limits.store_bytes(), &limits.temp_dir),
            limits,
        }
    }

    /// A failure of `work`, or its panic, ends the job at all members. They are told why, so no error in it may hold a
    /// secret. An error that began at another member has that member as its origin.
    pub fn job<T>(&mut self, job: u64, work: impl FnOnce(&mut Node, &NodePeers) -> Result<T>) -> Result<T> {
        let mut peers = NodePeers::new(self.membership.clone(), self.mesh.clone(), job);
        peers.listener = self.listener.clone();
        peers.observer = self.observer.clone();
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self, &peers)));
        match &outcome {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => peers.failed(error),
            Err(_) => peers.failed(&Error::failed("a member met an internal fault")),
        }
        self.mesh.finish(job);
        let error = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => peers.into_failure().unwrap_or(error),
            Err(panic) => resume_unwind(panic),
        };
        // A line that cannot be written now is kept, and stops the next query until it has been.
        _ = lock(&self.audit).end(Some(&error));
        Err(error)
    }

    pub(super) fn governance(&self) -> Option<Governance> {
        self.ledger.governance(&self.membership, &lock(&self.budgets).spent)
    }

    /// Tells the others what this member's owners hold, and brings the ledger in line with what all say.
    pub fn announce(&mut self, peers: &NodePeers, parts: Vec<TablePart>) -> Result {
        let mut budgets = lock(&self.budgets);
        budgets.read_own()?;
        let own = Announcement {
            ledger: self.ledger.digest(),
            parts,
            spent: budgets.spent.clone(),
            stamp: Stamp::fresh(),
            memory_limit: self.limits.memory,
        };
        let all = peers.gather(&own)?;
        peers.agree_on("the members' tables", &all)?;
        for theirs in &all {
            budgets.raise_to(&theirs.spent);
        }
        drop(budgets);
        let computing = &all[..self.membership.scheme.members()];
        self.plan_memory = self.limits.for_plans(computing.iter().map(|theirs| theirs.memory_limit).min().unwrap_or(0));
        lock(&self.audit).begin_call(&Vec::from_iter(all.iter().map(|theirs| theirs.stamp)));
        // A call that failed at some members only has left them with different ledgers, so nothing is kept.
        if all.iter().any(|theirs| theirs.ledger != own.ledger) {
            self.ledger = Ledger::default();
            self.store.clear();
        }
        let parts_by_member = Vec::from_iter(all.into_iter().map(|announcement| announcement.parts));
        for table in self.ledger.update(&self.membership, parts_by_member)? {
            let parts = self.ledger.stored_parts(&self.membership, table);
            self.store.reset(table, parts.map(|part| (part.rows(), part.padded)));
        }
        // A query that failed may have left permutations behind.
        self.store.keep_only(|name| self.ledger.is_stored(name));
        Ok(())
    }
}
