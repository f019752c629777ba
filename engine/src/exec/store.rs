//! What a party holds between queries.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use orq_circuit::{Fingerprint, LeadingRows, OwnerOrder};
use orq_error::{Error, Result, lock};
use orq_mpc::blocks::{Blocked, Rows, Space};
use orq_mpc::{Bits, Counters, Permutation, Protocol, SharedInput};
use orq_planner::Program;
use orq_spill::{Pool, TempFile};

use super::pieces::Piece;

/// One party's shares, as a query sees them. Tables go by their places in the schema.
pub trait Store: Sync {
    /// Gives the rows of each part of a table, in an order that all parties agree on, and whether the part is padded.
    fn parts(&self, table: usize) -> Vec<(usize, bool)>;

    /// A plan in blocks asks anew for each range of rows, so a large piece is left where it is until it is read.
    fn piece(&self, table: usize, part: usize, piece: Piece) -> Result<Arc<SharedInput>>;

    /// Gives the planes of a piece, if the parties have computed its table in an earlier stage of the query.
    fn computed(&self, _table: usize, _piece: Piece) -> Option<Arc<[orq_mpc::Bits]>> {
        None
    }

    /// Gives a permutation that the plan was told is stored, in the form that the space gives one of its size.
    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>>;

    /// Gives an owner's order that the parties have verified, in the same form.
    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>>;

    /// Offers a new permutation, which is of no use once those rows of `tables` change. The query may still fail.
    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result;

    /// Gives some bytes of a materialized view that the plan was told is stored.
    fn view_bytes(&self, _name: &Fingerprint, _range: Range<usize>) -> Result<Vec<u8>> {
        Err(missing("a view"))
    }

    /// Offers the bytes of a materialized view, as [`keep`](Store::keep) does a permutation.
    fn keep_view(&self, _name: Fingerprint, _tables: &[LeadingRows], _planes: &[&[u8]]) -> Result {
        Ok(())
    }

    /// Gives the folder to which a plan spills.
    fn temp_dir(&self) -> &Path;

    /// Has this party's sites follow a program that is spread, on this store and under keys drawn from `protocol`.
    fn follow_at_sites(&self, _program: &Program, _protocol: &mut dyn Protocol) -> Result<SpreadOutcome> {
        Err(Error::failed("these shares cannot be read by workers"))
    }
}

/// What the sites of a party have computed together, and what that took.
pub struct SpreadOutcome {
    pub outputs: Vec<Bits>,
    pub batches: Vec<(u64, f64)>,
    pub counters: Counters,
}

/// A stored piece or permutation is cut into blocks of so many bytes.
const BLOCK_BYTES: usize = 1 << 16;

/// A store for parties that live no longer than their process. What it has no memory for waits on a disk, sealed.
pub struct MemoryStore {
    pool: Arc<Pool>,
    temp_dir: PathBuf,
    tables: BTreeMap<usize, Vec<StoredPart>>,
    /// Materialized views are kept among these.
    permutations: Mutex<BTreeMap<Fingerprint, KeptPermutation>>,
}

struct StoredPart {
    rows: usize,
    padded: bool,
    pieces: BTreeMap<Piece, Arc<SharedInput>>,
    orders: BTreeMap<u32, Blocked<Vec<u8>>>,
}

struct KeptPermutation {
    tables: Vec<usize>,
    bytes: Arc<Blocked<Vec<u8>>>,
}

fn missing(what: &str) -> Error {
    Error::failed(format!("a party lacks {what} that the plan reads"))
}

impl Default for MemoryStore {
    fn default() -> MemoryStore {
        MemoryStore::new(u64::MAX, &std::env::temp_dir())
    }
}

impl MemoryStore {
    pub fn new(memory_bytes: u64, temp_dir: &Path) -> MemoryStore {
        MemoryStore {
            pool: Pool::new(memory_bytes, Box::new(TempFile::in_folder(temp_dir))),
            temp_dir: temp_dir.into(),
            tables: BTreeMap::new(),
            permutations: Mutex::default(),
        }
    }

    /// Forgets all tables and permutations.
    pub fn clear(&mut self) {
        self.tables.clear();
        self.kept().clear();
    }

    /// Appends bytes to some that the store is to hold.
    pub fn append(&self, held: &mut Blocked<Vec<u8>>, bytes: Vec<u8>) -> Result {
        held.append(Blocked::in_pool(bytes, BLOCK_BYTES, &self.pool)?);
        Ok(())
    }

    /// Makes the table one of parts with these rows, padded or not, and no pieces yet.
    pub fn reset(&mut self, table: usize, parts: impl IntoIterator<Item = (usize, bool)>) {
        let mut empty = Vec::new();
        for (rows, padded) in parts {
            empty.push(StoredPart { rows, padded, pieces: BTreeMap::new(), orders: BTreeMap::new() });
        }
        self.tables.insert(table, empty);
        self.kept().retain(|_, kept| !kept.tables.contains(&table));
    }

    pub fn insert(&mut self, table: usize, part: usize, piece: Piece, input: SharedInput) {
        if let Some(part) = self.tables.get_mut(&table).and_then(|parts| parts.get_mut(part)) {
            part.pieces.insert(piece, Arc::new(input));
        }
    }

    pub fn insert_order(&mut self, order: OwnerOrder, permutation: &Permutation) -> Result {
        let bytes = self.bytes_of(permutation)?;
        let parts = self.tables.get_mut(&(order.table as usize));
        if let Some(part) = parts.and_then(|parts| parts.get_mut(order.part as usize)) {
            part.orders.insert(order.order, bytes);
        }
        Ok(())
    }

    fn bytes_of(&self, permutation: &Permutation) -> Result<Blocked<Vec<u8>>> {
        let mut bytes = Blocked::empty_like(&Vec::new());
        permutation.write(|piece| Ok(self.append(&mut bytes, piece.to_vec())?))?;
        Ok(bytes)
    }

    fn keep_bytes(&self, name: Fingerprint, tables: &[LeadingRows], bytes: Blocked<Vec<u8>>) {
        let tables = tables.iter().map(|rows| rows.table).collect();
        self.kept().insert(name, KeptPermutation { tables, bytes: Arc::new(bytes) });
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

    fn permutation(&self, name: &Fingerprint, space: &Space) -> Result<Arc<Permutation>> {
        let bytes = self.kept().get(name).map(|kept| kept.bytes.clone()).ok_or_else(|| missing("a permutation"))?;
        Ok(Arc::new(Permutation::read(&*bytes, space)?))
    }

    fn order(&self, order: OwnerOrder, space: &Space) -> Result<Arc<Permutation>> {
        let held = || self.tables.get(&(order.table as usize))?.get(order.part as usize)?.orders.get(&order.order);
        Ok(Arc::new(Permutation::read(held().ok_or_else(|| missing("an owner's order"))?, space)?))
    }

    fn keep(&self, name: Fingerprint, tables: &[LeadingRows], permutation: &Arc<Permutation>) -> Result {
        self.keep_bytes(name, tables, self.bytes_of(permutation)?);
        Ok(())
    }

    fn view_bytes(&self, name: &Fingerprint, range: Range<usize>) -> Result<Vec<u8>> {
        let bytes = self.kept().get(name).map(|kept| kept.bytes.clone());
        let bytes = bytes.filter(|bytes| range.end <= bytes.row_count()).ok_or_else(|| missing("a view"))?;
        Ok(bytes.read(range)?.into_owned())
    }

    fn keep_view(&self, name: Fingerprint, tables: &[LeadingRows], planes: &[&[u8]]) -> Result {
        let mut bytes = Blocked::empty_like(&Vec::new());
        for plane in planes {
            self.append(&mut bytes, plane.to_vec())?;
        }
        self.keep_bytes(name, tables, bytes);
        Ok(())
    }

    fn temp_dir(&self) -> &Path {
        &self.temp_dir
    }
}
