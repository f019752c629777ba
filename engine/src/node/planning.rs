//! What follows from the ledger for one query: whose policies bind it, the planner's inputs, and the memory it takes.

use std::collections::{BTreeMap, BTreeSet};

use orq_circuit::Fingerprint;
use orq_error::Result;
use orq_mpc::SharedInput;
use orq_planner::{
    LivePart, PartLabel, PlanMemory, PlanningInputs, Prepared, QueryPlan, Scans, StoredPart, TableSize, UnverifiedKey,
};
use orq_policy::{ColumnRef, Governance, Leak, Owner};

use super::budgets::Spent;
use super::ledger::{HeldPart, HeldTable, Ledger};
use super::limits::{Limits, Needs};
use super::membership::Membership;
use crate::exec::pieces;
use crate::query::{Hex, Unread};

/// A row of a stored permutation takes about this much at a party.
const STORED_ROW_BYTES: u64 = 16;

impl HeldTable {
    pub(super) fn read_parts<'a>(&'a self, scans: &'a Scans) -> impl Iterator<Item = &'a HeldPart> {
        self.parts.iter().filter(|held| held.part.is_read_by(scans))
    }

    /// The size is that of the parts that are read. Other parts give another version.
    fn size(&self, scans: &Scans) -> TableSize {
        let owners = Vec::from_iter(self.read_parts(scans).map(|held| &held.part.owner));
        let mut version = self.version.into();
        if owners.len() < self.parts.len() {
            version = u128::from_le_bytes(Hex::of("some parts", &(self.version, owners)).0);
        }
        TableSize {
            rows: self.read_parts(scans).map(|held| held.part.rows()).sum(),
            padded: self.read_parts(scans).any(|held| held.part.padded),
            version,
        }
    }
}

impl Ledger {
    /// An owner without a policy approves whatever its member runs.
    pub fn governance(&self, membership: &Membership, spent: &Spent) -> Option<Governance> {
        if membership.policies.iter().all(Option::is_none) {
            return None;
        }
        let mut owners: BTreeMap<&str, Owner> = BTreeMap::new();
        for HeldPart { member, part } in self.tables.iter().flat_map(|table| &table.parts) {
            let policy = &membership.policies[*member];
            let owner = owners.entry(&part.owner).or_insert_with(|| Owner {
                approves: policy.is_none(),
                spent: spent.get(&part.owner).copied().unwrap_or_default(),
                ..Owner::new(&part.owner, BTreeSet::new(), policy.clone().unwrap_or_default())
            });
            owner.tables.insert(part.table);
        }
        let analyst = membership.names[membership.analyst].clone();
        Some(Governance { analyst, owners: owners.into_values().collect() })
    }

    pub fn inputs(&self, membership: &Membership, prepared: &Prepared, memory: PlanMemory) -> Result<PlanningInputs> {
        let scans = &*prepared.scans;
        let mut inputs = PlanningInputs::new(self.tables.iter().map(|table| table.size(scans)).collect());
        inputs.memory = memory;
        inputs.stored = self.permutations.keys().map(|&name| Fingerprint(name)).collect();
        for read in &prepared.reads {
            let read_parts = self.tables[read.table].read_parts(scans);
            let labels = Vec::from_iter(read_parts.map(|held| PartLabel::new(held.part.rows(), &held.part.owner)));
            let absent = scans.absent_owners(read.table, &membership.schema.tables[read.table], &labels);
            inputs.absent_owners[read.table] = absent.map_err(|error| error.in_source(""))?;
            inputs.labels[read.table] = labels;
            for part in self.stored_parts(membership, read.table) {
                // A part that is not read keeps its place, by which the store knows the others' orders.
                let rows = if part.is_read_by(scans) { part.rows() } else { 0 };
                let orders = membership.schema.orders(read.table, rows);
                inputs.parts[read.table].parts.push(StoredPart { rows, orders });
            }
            inputs.unverified_keys.extend(self.unverified_keys(membership, prepared, read.table));
        }
        if membership.is_federated {
            self.put_owners_online(membership, prepared, &mut inputs);
        }
        Ok(inputs)
    }

    /// Estimates what a member with these limits holds while it takes its part in the plan.
    pub fn needs(&self, membership: &Membership, member: usize, limits: &Limits, plan: &QueryPlan) -> Needs {
        let scheme = membership.scheme;
        let mut needs = Needs::default();
        if member == membership.analyst {
            needs.reading =
                plan.guessed_result().map_or(0, |result| Unread::memory_for(scheme, result, limits.in_batches));
        }
        if member < scheme.members() {
            needs.running = plan.explanation.memory();
        }
        if !membership.is_party(member) {
            return needs;
        }
        let stored_rows: usize = self.permutations.values().map(|kept| kept.rows).sum();
        let mut held = stored_rows as u64 * STORED_ROW_BYTES;
        let mut added = 0u64;
        for (place, table) in membership.schema.tables.iter().enumerate() {
            for (at, part) in self.stored_parts(membership, place).enumerate() {
                let shared = self.tables[place].shared.get(&at).cloned().unwrap_or_default();
                let reads = plan.reads.iter().filter(|read| read.table == place && part.is_read_by(plan.scans()));
                let lacking = &BTreeSet::from_iter(reads.flat_map(|read| &read.columns).copied()) - &shared;
                for (bytes, columns, has_valid) in [(&mut held, &shared, part.padded), (&mut added, &lacking, false)] {
                    for piece in pieces(table, columns.iter().copied(), has_valid) {
                        let length = SharedInput::byte_length(scheme, member, part.rows(), piece.form(table));
                        *bytes = bytes.saturating_add(length.map_or(u64::MAX, |length| length as u64));
                    }
                }
            }
        }
        let order_bytes = |table: usize, part: u32, order: u32| {
            let rows = self.tables[table].parts[part as usize].part.rows();
            let order = &membership.schema.orders(table, rows)[order as usize];
            order.length(&membership.schema.tables[table], rows) as u64 * STORED_ROW_BYTES
        };
        for (place, table) in self.tables.iter().enumerate() {
            for &(part, order) in &table.verified_orders {
                held = held.saturating_add(order_bytes(place, part, order));
            }
        }
        for order in self.lacking_orders(plan) {
            added = added.saturating_add(order_bytes(order.table as usize, order.part, order.order));
        }
        // What the store has spilled before takes no more of the disk.
        let stored = held.saturating_add(added);
        let in_memory = stored.min(limits.store_bytes());
        let spilled = added.min(stored - in_memory);
        Needs { held: in_memory, disk: spilled.saturating_add(plan.explanation.disk()), ..needs }
    }

    fn unverified_keys(&self, membership: &Membership, prepared: &Prepared, table: usize) -> Vec<UnverifiedKey> {
        let held = &self.tables[table];
        let mut unverified = Vec::new();
        // Each owner has checked its own part.
        if held.read_parts(&prepared.scans).filter(|held| held.part.rows > 0).count() < 2 {
            return unverified;
        }
        let definition = &membership.schema.tables[table];
        for columns in &definition.keys {
            if held.verified_keys.contains(columns) || definition.tells_owners_apart(columns) {
                continue;
            }
            let may_reveal_collision = match &prepared.governance {
                Some(governance) => {
                    let key = columns.iter().map(|&column| ColumnRef { table, column });
                    let audience = governance.audience(Leak::KeyCollisions, key);
                    membership.names.iter().all(|member| audience.includes(member))
                }
                None => membership.is_trial,
            };
            let analyst_may_upload = !membership.is_trial && membership.owners.contains(&membership.analyst);
            let columns = columns.clone();
            unverified.push(UnverifiedKey { table, columns, may_reveal_collision, analyst_may_upload });
        }
        unverified
    }

    fn put_owners_online(&self, membership: &Membership, prepared: &Prepared, inputs: &mut PlanningInputs) {
        let parts =
            Vec::from_iter(prepared.reads.iter().flat_map(|read| self.tables[read.table].read_parts(&prepared.scans)));
        let mut agents = prepared.trusted();
        agents.extend(parts.iter().map(|held| held.part.owner.as_str()));
        let online = &mut inputs.online;
        online.agents = agents.into_iter().map(String::from).collect();
        online.onlookers.clone_from(&membership.names);
        for HeldPart { part, .. } in parts {
            let agent = online.agents.partition_point(|name| *name < part.owner);
            online.parts[part.table].push(LivePart { agent, rows: part.rows(), padded: part.padded });
        }
    }
}
