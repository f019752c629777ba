//! What the parties hold between calls. Every member keeps the public side of it, and all keep the same.

use std::collections::BTreeSet;

use orq_catalog::{Schema, Table};
use orq_circuit::Fingerprint;
use orq_mpc::SharedInput;
use orq_planner::{TableRead, TableSize};
use orq_runtime::{MemoryStore, pieces};

use crate::Scheme;
use crate::parties::MAX_STORED_ROWS;

/// About what a row of a stored permutation takes at a party.
const STORED_ROW_BYTES: u64 = 16;

#[derive(Default)]
pub(super) struct Holdings {
    /// The last call that left them in order, or 0 if they are empty.
    pub call: u64,
    /// By place in the schema.
    pub tables: Vec<Held>,
    /// The permutations that every party has.
    pub stored: BTreeSet<Fingerprint>,
    /// Has shares only at a party.
    pub store: MemoryStore,
}

#[derive(Clone, Default)]
pub(super) struct Held {
    pub parts: Vec<Part>,
    version: u64,
    pub shared: BTreeSet<usize>,
    pub are_keys_checked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Part {
    pub owner: usize,
    pub rows: usize,
    /// How often its owner has set it.
    pub changes: u64,
}

impl Held {
    pub fn needs_key_check(&self, table: &Table) -> bool {
        !self.are_keys_checked && self.parts.len() > 1 && !table.keys.is_empty()
    }

    /// The columns that must be shared before these can be read.
    pub fn lacking(&self, table: &Table, columns: &BTreeSet<usize>) -> BTreeSet<usize> {
        let keys = table.keys.iter().flatten().filter(|_| self.needs_key_check(table));
        columns.iter().chain(keys).copied().filter(|it| !self.shared.contains(it)).collect()
    }
}

impl Holdings {
    /// The bytes that a party will hold once it has the shares for `reads`.
    pub fn memory(&self, (scheme, party): (Scheme, usize), schema: &Schema, reads: &[TableRead]) -> u64 {
        let stored: u64 = self.store.permutations().iter().map(|(_, rows)| *rows as u64).sum();
        let mut bytes = stored * STORED_ROW_BYTES;
        for (place, (held, table)) in self.tables.iter().zip(&schema.tables).enumerate() {
            let coming = reads.iter().filter(|it| it.table == place).flat_map(|it| held.lacking(table, &it.columns));
            for piece in pieces(table, held.shared.iter().copied().chain(coming), false) {
                let length = |part: &Part| SharedInput::byte_length(scheme, party, part.rows, piece.form(table));
                let lengths = held.parts.iter().map(|part| length(part).map_or(u64::MAX, |it| it as u64));
                bytes = lengths.fold(bytes, u64::saturating_add);
            }
        }
        bytes
    }

    /// Forgets the shares and permutations of each table whose parts are no longer these.
    pub fn update(&mut self, call: u64, tables: Vec<Vec<Part>>) {
        self.tables.resize(tables.len(), Held::default());
        for (table, (held, parts)) in self.tables.iter_mut().zip(tables).enumerate() {
            if held.parts != parts {
                self.store.reset(table, parts.iter().map(|part| part.rows));
                *held = Held { parts, version: call, ..Held::default() };
            }
        }
    }

    /// The permutations that this party has and has room for.
    pub fn offered(&self) -> Vec<[u8; 32]> {
        let mut all = 0;
        let fits = |(_, rows): &(Fingerprint, usize)| {
            all += rows;
            all <= MAX_STORED_ROWS
        };
        self.store.permutations().into_iter().take_while(fits).map(|(name, _)| name.0).collect()
    }

    /// Keeps the permutations that all parties have offered.
    pub fn keep_common<'a>(&mut self, offers: impl Iterator<Item = &'a [[u8; 32]]>) {
        let sets = offers.map(|names| BTreeSet::from_iter(names.iter().map(|&name| Fingerprint(name))));
        self.stored = sets.reduce(|common, own| &common & &own).unwrap_or_default();
        self.store.keep_only(|name| self.stored.contains(name));
    }

    pub fn sizes(&self) -> Vec<TableSize> {
        let size = |held: &Held| TableSize {
            rows: held.parts.iter().map(|part| part.rows).sum(),
            padded: false,
            version: held.version.into(),
        };
        self.tables.iter().map(size).collect()
    }
}
