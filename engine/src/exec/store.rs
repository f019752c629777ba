//! What a party holds between queries.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use orq_circuit::Fingerprint;
use orq_error::{Error, Result, lock};
use orq_mpc::{Permutation, SharedInput};

use super::pieces::Piece;

/// One party's shares, as a query sees them. Tables go by their places in the schema.
pub trait Store: Sync {
    /// Gives the rows of each part of a table, in an order that all parties agree on, and whether the part is padded.
    fn parts(&self, table: usize) -> Vec<(usize, bool)>;

    /// A query asks once for each piece that it reads, and holds it until its last plane has been expanded.
    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>>;

    /// Gives the planes of a piece, if the parties have computed its table in an earlier stage of the query.
    fn computed(&self, _table: usize, _piece: Piece) -> Option<Arc<[orq_mpc::Bits]>> {
        None
    }

    /// Gives a permutation that the plan was told is stored.
    fn permutation(&self, name: &Fingerprint) -> Result<Arc<Permutation>>;

    /// Offers a new permutation, which is of no use once one of `tables` changes. The query may still fail.
    fn keep(&self, name: Fingerprint, tables: &[usize], permutation: &Arc<Permutation>);
}

/// A store for parties that live no longer than their process.
#[derive(Default)]
pub struct MemoryStore {
    tables: BTreeMap<usize, Vec<StoredPart>>,
    permutations: Mutex<BTreeMap<Fingerprint, KeptPermutation>>,
}

struct StoredPart {
    rows: usize,
    padded: bool,
    pieces: BTreeMap<Piece, Arc<SharedInput>>,
}

struct KeptPermutation {
    tables: Vec<usize>,
    permutation: Arc<Permutation>,
}

fn missing(what: &str) -> Error {
    Error::failed(format!("a party lacks {what} that the plan reads"))
}

impl MemoryStore {
    /// Makes the table one of parts with these rows, padded or not, and no pieces yet.
    pub fn reset(&mut self, table: usize, parts: impl IntoIterator<Item = (usize, bool)>) {
        let mut empty = Vec::new();
        for (rows, padded) in parts {
            empty.push(StoredPart { rows, padded, pieces: BTreeMap::new() });
        }
        self.tables.insert(table, empty);
        self.kept().retain(|_, kept| !kept.tables.contains(&table));
    }

    pub fn insert(&mut self, table: usize, part: usize, piece: Piece, input: SharedInput) {
        if let Some(part) = self.tables.get_mut(&table).and_then(|parts| parts.get_mut(part)) {
            part.pieces.insert(piece, Arc::new(input));
        }
    }

    pub fn keep_only(&self, wanted: impl Fn(&Fingerprint) -> bool) {
        self.kept().retain(|name, _| wanted(name));
    }

    fn kept(&self) -> MutexGuard<'_, BTreeMap<Fingerprint, KeptPermutation>> {
        lock(&self.permutations)
    }
}

impl Store for MemoryStore {
    fn parts(&self, table: usize) -> Vec<(usize, bool)> {
        self.tables.get(&table).into_iter().flatten().map(|part| (part.rows, part.padded)).collect()
    }

    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>> {
        let held = || self.tables.get(&table)?.get(part)?.pieces.get(&piece).cloned();
        held().ok_or_else(|| missing("a column"))
    }

    fn permutation(&self, name: &Fingerprint) -> Result<Arc<Permutation>> {
        self.kept().get(name).map(|kept| kept.permutation.clone()).ok_or_else(|| missing("a permutation"))
    }

    fn keep(&self, name: Fingerprint, tables: &[usize], permutation: &Arc<Permutation>) {
        self.kept().insert(name, KeptPermutation { tables: tables.to_vec(), permutation: permutation.clone() });
    }
}
