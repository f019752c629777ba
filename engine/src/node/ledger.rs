//! The public side of what the parties hold between calls. Every node keeps the same.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use orq_circuit::{Fingerprint, OwnerOrder};
use orq_error::{Error, Result};
use orq_planner::{QueryPlan, Scans};
use serde::{Deserialize, Serialize};

use super::membership::Membership;
use crate::query::Digest;

/// The permutations that the parties keep have this many rows in all. Those used longest ago go first.
const MAX_STORED_ROWS: usize = 1 << 26;

/// One owner's rows in one table.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TablePart {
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
    pub(super) tables: Vec<HeldTable>,
    /// Every party has these permutations, under these names.
    pub(super) permutations: BTreeMap<[u8; 32], KeptPermutation>,
    /// The clock counts updates and queries, so that no version of a table comes twice.
    clock: u64,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct HeldTable {
    pub parts: Vec<HeldPart>,
    pub version: u64,
    /// The parties have these columns of each part, by its place. A part is missing until they have anything of it,
    /// even which rows are real.
    pub shared: BTreeMap<usize, BTreeSet<usize>>,
    pub verified_keys: BTreeSet<Vec<usize>>,
    /// The parties have these owners' orders, each by its part's place and its own.
    pub verified_orders: BTreeSet<(u32, u32)>,
}

/// A part, with the member that has its rows.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub(super) struct HeldPart {
    pub member: usize,
    pub part: TablePart,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct KeptPermutation {
    pub rows: usize,
    last_used: u64,
}

impl TablePart {
    pub fn rows(&self) -> usize {
        usize::try_from(self.rows).unwrap_or(usize::MAX)
    }

    pub fn is_read_by(&self, scans: &Scans) -> bool {
        scans.reads_owner(self.table, &self.owner)
    }
}

impl Ledger {
    pub fn digest(&self) -> Digest {
        Digest::of("ledger", self)
    }

    pub fn is_stored(&self, name: &Fingerprint) -> bool {
        self.permutations.contains_key(&name.0)
    }

    pub fn stores_all_of(&self, other: &Ledger) -> bool {
        other.permutations.keys().all(|name| self.permutations.contains_key(name))
    }

    pub fn forget_permutations(&mut self) {
        self.permutations.clear();
    }

    /// Takes in what each member has announced. Gives the tables whose parts have changed, and whose shares are thus void.
    pub fn update(&mut self, membership: &Membership, parts_by_member: Vec<Vec<TablePart>>) -> Result<Vec<usize>> {
        let parts_by_table = sort_into_tables(membership, parts_by_member)?;
        self.tables.resize(parts_by_table.len(), HeldTable::default());
        self.clock += 1;
        let mut changed = Vec::new();
        for (table, parts) in parts_by_table.into_iter().enumerate() {
            if self.tables[table].parts != parts {
                self.tables[table] = HeldTable { parts, version: self.clock, ..HeldTable::default() };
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
            let HeldTable { parts, shared, .. } = &mut self.tables[read.table];
            for (place, _) in parts.iter().enumerate().filter(|(_, held)| held.part.is_read_by(plan.scans())) {
                shared.entry(place).or_default().extend(&read.columns);
            }
        }
        for order in &plan.orders {
            self.tables[order.table as usize].verified_orders.insert((order.part, order.order));
        }
        for key in plan.checked_keys() {
            // The check has covered only the parts that the query reads.
            let held = &mut self.tables[key.table];
            if held.parts.iter().all(|held| held.part.is_read_by(plan.scans())) {
                held.verified_keys.insert(key.columns.clone());
            }
        }
        self.clock += 1;
        for (name, rows) in plan.kept_permutations() {
            self.permutations.insert(name.0, KeptPermutation { rows, last_used: self.clock });
        }
        let mut latest_first = Vec::from_iter(std::mem::take(&mut self.permutations));
        latest_first.sort_by_key(|(_, kept)| Reverse(kept.last_used));
        let mut all_rows = 0;
        for (name, kept) in latest_first {
            all_rows += kept.rows;
            if all_rows <= MAX_STORED_ROWS {
                self.permutations.insert(name, kept);
            }
        }
    }

    /// Gives the parts of a table that the parties keep shares of.
    pub fn stored_parts(&self, membership: &Membership, table: usize) -> impl Iterator<Item = &TablePart> {
        let parts = if membership.is_federated { &[][..] } else { &self.tables[table].parts };
        parts.iter().map(|held| &held.part)
    }

    /// Lists the orders that the plan applies and the parties lack.
    pub fn lacking_orders(&self, plan: &QueryPlan) -> Vec<OwnerOrder> {
        let is_held =
            |order: &OwnerOrder| self.tables[order.table as usize].verified_orders.contains(&(order.part, order.order));
        plan.orders.iter().filter(|order| !is_held(order)).copied().collect()
    }

    /// Says whether the parties have these columns of all parts of the table.
    pub fn has_shared(&self, table: usize, columns: &BTreeSet<usize>) -> bool {
        let Some(HeldTable { parts, shared, .. }) = self.tables.get(table) else { return false };
        (0..parts.len()).all(|place| shared.get(&place).is_some_and(|shared| shared.is_superset(columns)))
    }
}

/// The announcements are other members' word, so each is checked against the roster and the limits.
fn sort_into_tables(membership: &Membership, parts_by_member: Vec<Vec<TablePart>>) -> Result<Vec<Vec<HeldPart>>> {
    let tables = &membership.schema.tables;
    let mut parts_by_table: Vec<Vec<HeldPart>> = vec![Vec::new(); tables.len()];
    for (member, parts) in parts_by_member.into_iter().enumerate() {
        let name = &membership.names[member];
        let impossible = || Error::failed(format!("{name} announces a part that it cannot have"));
        for part in parts {
            membership.check_owner(member)?;
            let others = parts_by_table.get_mut(part.table).ok_or_else(impossible)?;
            let is_own = membership.is_trial || part.owner == *name;
            if !is_own || others.iter().any(|other| other.part.owner == part.owner) {
                return Err(impossible());
            }
            if part.rows > 0 {
                tables[part.table].check_owner_name(&part.owner)?;
            }
            others.push(HeldPart { member, part });
        }
    }
    for (table, parts) in tables.iter().zip(&parts_by_table) {
        let rows = parts.iter().fold(0, |sum, held| held.part.rows().saturating_add(sum));
        if rows > orq_cost::MAX_ROWS {
            return Err(Error::refused(format!("{} is over the limit of {} rows", table.name, orq_cost::MAX_ROWS)));
        }
    }
    Ok(parts_by_table)
}
