//! What a node lends to the lifecycle of one query: the members' policies, the audit log, and its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_error::{Error, ErrorCode, Result, lock};
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan, Verdict};
use orq_policy::Governance;

use super::limits::Needs;
use super::state::Node;
use crate::federation::audit::AuditEvent;
use crate::federation::config::DEFAULT_MAX_KEY_COLLISIONS;
use crate::query::{Digest, Host, Task};

pub(super) struct MemoryHost<'a> {
    node: &'a Node,
    /// The earlier results of the script take this much until they are read.
    unread_bytes: u64,
    /// The run checks keys of these tables, and has counted that in advance.
    checked_tables: BTreeSet<usize>,
}

impl<'a> MemoryHost<'a> {
    pub fn new(node: &'a Node, unread_bytes: u64) -> MemoryHost<'a> {
        MemoryHost { node, unread_bytes, checked_tables: BTreeSet::new() }
    }

    /// Counts each check of keys as a collision until it has passed. Another party may see a collision, and abort,
    /// before this one has.
    pub fn count_key_checks(&mut self, plan: &QueryPlan) {
        self.checked_tables = plan.checked_keys().iter().map(|key| key.table).collect();
        let mut collisions = lock(&self.node.collisions);
        for &table in &self.checked_tables {
            let count = collisions.entry(table).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// Says, for each owner of the task's tables, what its consent stands on.
    fn grounds(&self, task: &Task) -> BTreeMap<String, String> {
        let mut grounds = BTreeMap::new();
        for &table in task.tables() {
            for held in self.node.ledger.tables[table].read_parts(task.scans()) {
                let has_policy = self.node.membership.policies[held.member].is_some();
                let ground = if has_policy { "policy 1" } else { "its own program" };
                grounds.insert(held.part.owner.clone(), ground.to_owned());
            }
        }
        grounds
    }

    /// Each collision that is opened tells an owner that another has one of its keys, so only a few are allowed.
    fn check_collisions(&self, plan: &QueryPlan) -> Result {
        if self.node.membership.is_trial {
            return Ok(());
        }
        let collisions = lock(&self.node.collisions);
        for key in plan.checked_keys() {
            if collisions.get(&key.table).is_some_and(|&count| count >= DEFAULT_MAX_KEY_COLLISIONS) {
                let table = &self.node.membership.schema.tables[key.table].name;
                let refusal = Error::refused(format!(
                    "the check of the keys of {table} has failed or been cut short {DEFAULT_MAX_KEY_COLLISIONS} times, and \
                     each time may tell an owner something of another's rows: all members must join again to allow more"
                ));
                return Err(refusal.with_code(ErrorCode::Limit));
            }
        }
        Ok(())
    }
}

impl Host for MemoryHost<'_> {
    fn governance(&mut self, _: &Task) -> Result<Option<Governance>> {
        Ok(self.node.governance())
    }

    fn audit(&mut self, task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>> {
        // An explanation is made from public facts alone.
        if task.mode.runs() {
            let membership = &self.node.membership;
            let refused = Verdict::default();
            let uses = verdict.as_ref().map_or(&refused, |prepared| &prepared.verdict);
            let event = AuditEvent::query(task, uses, self.grounds(task), None, None);
            lock(&self.node.audit).begin(&membership.names[membership.analyst], event, verdict.as_ref().err())?;
        }
        verdict
    }

    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs> {
        self.node.ledger.inputs(&self.node.membership, prepared, self.node.plan_memory)
    }

    fn digest(&self) -> Digest {
        self.node.ledger.digest()
    }

    fn check(&mut self, plan: &QueryPlan) -> Result {
        let Node { ledger, membership, me, limits, audit, .. } = self.node;
        let held_bytes = self.unread_bytes.saturating_add(lock(audit).unwritten().len() as u64);
        limits
            .check(ledger.needs(membership, *me, limits, plan).plus(Needs { held: held_bytes, ..Needs::default() }))?;
        self.check_collisions(plan)
    }

    fn charge(&mut self, prepared: &Prepared) -> Result {
        match (&prepared.verdict.noise, &prepared.governance) {
            (Some(noise), Some(governance)) => lock(&self.node.budgets).charge(noise, governance),
            _ => Ok(()),
        }
    }

    fn memory_limit(&self) -> u64 {
        self.node.limits.memory
    }

    fn disclose(&self, disclosure: &Disclosure) {
        if let Some(entry) = lock(&self.node.audit).open_entry() {
            entry.disclose(disclosure.to_string());
        }
    }

    fn keys_verified(&self) {
        let mut collisions = lock(&self.node.collisions);
        for &table in &self.checked_tables {
            let count = collisions.entry(table).or_default();
            *count = count.saturating_sub(1);
        }
    }
}
