//! The public side of what the parties hold between calls. Every node keeps the same.

use std::collections::{BTreeMap, BTreeSet};

use orq_circuit::Fingerprint;
use orq_error::{Error, Result};
use orq_mpc::SharedInput;
use orq_planner::{LivePart, PlanningInputs, Prepared, QueryPlan, TableSize, UnverifiedKey};
use orq_policy::{ColumnRef, Governance, Leak, Owner};
use serde::{Deserialize, Serialize};

use super::Membership;
use super::policy::parse_policy;
use crate::exec::{Piece, pieces};
use crate::query::{Digest, Unread};

/// The rows of all the permutations that the parties keep. Those used longest ago go first.
const MAX_STORED_ROWS: usize = 1 << 26;

/// About what a row of a stored permutation takes at a party.
const STORED_ROW_BYTES: u64 = 16;

/// What one member's owners hold and allow.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub parts: Vec<Part>,
    pub policy: Option<String>,
}

/// One owner's rows in one table.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub table: usize,
    pub owner: String,
    /// The count includes the dummies.
    pub rows: u64,
    pub padded: bool,
    /// The owner raises this whenever its rows change.
    pub version: u64,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Ledger {
    /// The tables go by their places in the schema.
    tables: Vec<Held>,
    /// Each member's policy.
    policies: Vec<Option<String>>,
    /// The permutations that every party has, by name.
    stored: BTreeMap<[u8; 32], Stored>,
    /// Counts updates and queries, so that no version of a table comes twice.
    clock: u64,
}

#[derive(Clone, Default, Serialize)]
struct Held {
    /// Each part comes with the member that has its rows.
    parts: Vec<(usize, Part)>,
    version: u64,
    /// The columns that the parties have. It is `None` until they have anything, even which rows are real.
    shared: Option<BTreeSet<usize>>,
    verified_keys: BTreeSet<Vec<usize>>,
}

#[derive(Clone, Copy, Serialize)]
struct Stored {
    rows: usize,
    last_used: u64,
}

/// One piece that an owner is to share.
pub(super) struct Load<'a> {
    pub member: usize,
    pub part: &'a Part,
    /// The part's place among those of its table.
    pub place: usize,
    pub piece: Piece,
}

impl Part {
    pub fn rows(&self) -> usize {
        usize::try_from(self.rows).unwrap_or(usize::MAX)
    }
}

impl Ledger {
    pub fn digest(&self) -> Digest {
        Digest::of("ledger", self)
    }

    pub fn is_stored(&self, name: &Fingerprint) -> bool {
        self.stored.contains_key(&name.0)
    }

    pub fn stores_all_of(&self, other: &Ledger) -> bool {
        other.stored.keys().all(|name| self.stored.contains_key(name))
    }

    pub fn forget_permutations(&mut self) {
        self.stored.clear();
    }

    /// Takes in each member's offer. Gives the tables whose parts have changed, and whose shares are thus void.
    pub fn update(&mut self, membership: &Membership, offers: Vec<Offer>) -> Result<Vec<usize>> {
        let tables = &membership.schema.tables;
        let mut parts: Vec<Vec<(usize, Part)>> = vec![Vec::new(); tables.len()];
        let mut policies = Vec::new();
        for (member, offer) in offers.into_iter().enumerate() {
            let name = &membership.names[member];
            for part in offer.parts {
                membership.check_owner(member)?;
                let others = parts.get_mut(part.table).filter(|_| membership.is_trial || part.owner == *name);
                let others = others.filter(|others| others.iter().all(|(_, other)| other.owner != part.owner));
                others
                    .ok_or_else(|| Error::failed(format!("{name} announces a part that it cannot have")))?
                    .push((member, part));
            }
            policies.push(offer.policy);
        }
        for (table, parts) in tables.iter().zip(&parts) {
            let rows = parts.iter().fold(0, |sum, (_, part)| part.rows().saturating_add(sum));
            if rows > orq_cost::MAX_ROWS {
                return Err(Error::refused(format!("{} is over the limit of {} rows", table.name, orq_cost::MAX_ROWS)));
            }
        }

        self.policies = policies;
        self.tables.resize(tables.len(), Held::default());
        self.clock += 1;
        let mut changed = Vec::new();
        for (table, parts) in parts.into_iter().enumerate() {
            if self.tables[table].parts != parts {
                self.tables[table] = Held { parts, version: self.clock, ..Held::default() };
                changed.push(table);
            }
        }
        Ok(changed)
    }

    /// Notes what a query that went well has left with the parties.
    pub fn record(&mut self, membership: &Membership, plan: &QueryPlan) {
        if membership.is_federated {
            return;
        }
        for read in &plan.reads {
            self.tables[read.table].shared.get_or_insert_default().extend(&read.columns);
        }
        for key in plan.checked_keys() {
            self.tables[key.table].verified_keys.insert(key.columns.clone());
        }
        self.clock += 1;
        for (name, rows) in plan.kept_permutations() {
            self.stored.insert(name.0, Stored { rows, last_used: self.clock });
        }
        let mut latest_first = Vec::from_iter(std::mem::take(&mut self.stored));
        latest_first.sort_by_key(|(_, stored)| std::cmp::Reverse(stored.last_used));
        let mut all_rows = 0;
        for (name, stored) in latest_first {
            all_rows += stored.rows;
            if all_rows <= MAX_STORED_ROWS {
                self.stored.insert(name, stored);
            }
        }
    }

    /// The parts of a table that the parties keep shares of.
    pub fn stored_parts(&self, membership: &Membership, table: usize) -> impl Iterator<Item = &Part> {
        let is_stored = !membership.is_federated;
        self.tables[table].parts.iter().map(|(_, part)| part).filter(move |_| is_stored)
    }

    /// Whether the parties have these columns of the table.
    pub fn has_shared(&self, table: usize, columns: &BTreeSet<usize>) -> bool {
        self.tables.get(table).and_then(|held| held.shared.as_ref()).is_some_and(|shared| shared.is_superset(columns))
    }

    /// The pieces that the plan reads and the parties lack, in the order in which they are sent.
    pub(super) fn loads(&self, membership: &Membership, plan: &QueryPlan) -> Vec<Load<'_>> {
        let mut loads = Vec::new();
        for read in plan.reads.iter().filter(|_| !membership.is_federated) {
            let Held { parts, shared, .. } = &self.tables[read.table];
            let lacking = &read.columns - shared.as_ref().unwrap_or(&BTreeSet::new());
            for (place, (member, part)) in parts.iter().enumerate() {
                let needs_valid = part.padded && shared.is_none();
                for piece in pieces(&membership.schema.tables[read.table], lacking.iter().copied(), needs_valid) {
                    loads.push(Load { member: *member, part, place, piece });
                }
            }
        }
        loads
    }

    /// About the bytes that a member holds while it takes its part in the plan.
    pub fn memory(&self, membership: &Membership, member: usize, plan: &QueryPlan) -> u64 {
        let scheme = membership.scheme;
        let mut bytes = 0;
        if member == membership.analyst {
            bytes = plan.guessed_result().map_or(0, |result| Unread::memory_for(scheme, result));
        }
        if member < scheme.members() {
            bytes = bytes.saturating_add(plan.explanation.memory());
        }
        if !membership.is_party(member) {
            return bytes;
        }
        let stored_rows: usize = self.stored.values().map(|stored| stored.rows).sum();
        bytes = bytes.saturating_add(stored_rows as u64 * STORED_ROW_BYTES);
        for (place, table) in membership.schema.tables.iter().enumerate() {
            let mut columns = self.tables[place].shared.clone().unwrap_or_default();
            columns.extend(plan.reads.iter().filter(|read| read.table == place).flat_map(|read| &read.columns));
            for part in self.stored_parts(membership, place) {
                for piece in pieces(table, columns.iter().copied(), part.padded) {
                    let length = SharedInput::byte_length(scheme, member, part.rows(), piece.form(table));
                    bytes = bytes.saturating_add(length.map_or(u64::MAX, |length| length as u64));
                }
            }
        }
        bytes
    }

    /// An owner without a policy approves whatever its member runs.
    pub fn governance(&self, membership: &Membership) -> Result<Option<Governance>> {
        if self.policies.iter().all(Option::is_none) {
            return Ok(None);
        }
        let parse = |text: &Option<String>| parse_policy(text.as_deref().unwrap_or_default(), &membership.schema);
        let policies = self.policies.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let mut owners: BTreeMap<&str, Owner> = BTreeMap::new();
        for (member, part) in self.tables.iter().flat_map(|held| &held.parts) {
            let owner = owners.entry(&part.owner).or_insert_with(|| Owner {
                approves: self.policies[*member].is_none(),
                ..Owner::new(&part.owner, BTreeSet::new(), policies[*member].clone())
            });
            owner.tables.insert(part.table);
        }
        let analyst = membership.names[membership.analyst].clone();
        Ok(Some(Governance { analyst, owners: owners.into_values().collect() }))
    }

    pub fn inputs(&self, membership: &Membership, prepared: &Prepared) -> PlanningInputs {
        let size = |held: &Held| TableSize {
            rows: held.parts.iter().map(|(_, part)| part.rows()).sum(),
            padded: held.parts.iter().any(|(_, part)| part.padded),
            version: held.version.into(),
        };
        let mut inputs = PlanningInputs::new(self.tables.iter().map(size).collect());
        inputs.stored = self.stored.keys().map(|&name| Fingerprint(name)).collect();
        for read in &prepared.reads {
            let table = &membership.schema.tables[read.table];
            let owners = self.tables[read.table].parts.iter().map(|(_, part)| part.owner.as_str());
            inputs.absent_owners[read.table] =
                table.inserters.named_except(owners).into_iter().map(String::from).collect();
            inputs.unverified_keys.extend(self.unverified_keys(membership, prepared, read.table));
        }
        if membership.is_federated {
            self.put_owners_online(membership, prepared, &mut inputs);
        }
        inputs
    }

    fn unverified_keys(&self, membership: &Membership, prepared: &Prepared, table: usize) -> Vec<UnverifiedKey> {
        let held = &self.tables[table];
        // Each owner has checked its own part.
        if held.parts.iter().filter(|(_, part)| part.rows > 0).count() < 2 {
            return Vec::new();
        }
        let unverified = |columns: &Vec<usize>| UnverifiedKey {
            table,
            columns: columns.clone(),
            may_reveal_collision: match &prepared.governance {
                Some(governance) => {
                    let key = columns.iter().map(|&column| ColumnRef { table, column });
                    let audience = governance.audience(Leak::KeyCollisions, key);
                    membership.names.iter().all(|member| audience.includes(member))
                }
                None => membership.is_trial,
            },
            analyst_may_upload: !membership.is_trial && membership.owners.contains(&membership.analyst),
        };
        let keys = membership.schema.tables[table].keys.iter();
        keys.filter(|columns| !held.verified_keys.contains(*columns)).map(unverified).collect()
    }

    fn put_owners_online(&self, membership: &Membership, prepared: &Prepared, inputs: &mut PlanningInputs) {
        let parts = Vec::from_iter(prepared.reads.iter().flat_map(|read| &self.tables[read.table].parts));
        let mut agents = prepared.trusted();
        agents.extend(parts.iter().map(|(_, part)| part.owner.as_str()));
        let online = &mut inputs.online;
        online.agents = agents.into_iter().map(String::from).collect();
        online.onlookers.clone_from(&membership.names);
        for (_, part) in parts {
            let agent = online.agents.partition_point(|name| *name < part.owner);
            online.parts[part.table].push(LivePart { agent, rows: part.rows(), padded: part.padded });
        }
    }
}
