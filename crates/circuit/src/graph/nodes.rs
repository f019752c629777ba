//! The compact store of a graph's nodes, which the scheduler and the engine read.

use std::ops::Range;
use std::sync::Mutex;

use num_bigint::BigInt;
use orq_cost::Ties;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::node::{Kind, Node, NodeId, Op};

/// The properties that many nodes have in common. They are stored once, so that a node takes few bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NodeShape {
    pub op: Op,
    pub kind: Kind,
    pub rows: usize,
}

/// What may differ in a node from one run on the same tables to the next, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Randomness {
    None,
    /// Its values depend on a coin toss.
    Values,
    /// Its rows may be in other positions.
    Positions,
}

/// A node as it is stored. Its shape and its arguments are indexes into the lists of [`Nodes`].
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    shape: u32,
    label: u32,
    args: Range<u32>,
}

/// The first rows of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeadingRows {
    pub table: usize,
    pub rows: usize,
}

/// The hashes that fingerprints have needed so far. They are kept because each sort in a chain of joins depends on all
/// the earlier ones.
#[derive(Debug, Default)]
pub(super) struct HashCache {
    pub nodes: FxHashMap<NodeId, [u8; 32]>,
    /// The hashes hold for these versions of the tables' rows.
    pub versions: FxHashMap<LeadingRows, u128>,
}

/// All nodes of a graph, in topological order, with the constants that they refer to.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Nodes {
    entries: Vec<Entry>,
    randomness: Vec<Randomness>,
    shapes: Vec<NodeShape>,
    args: Vec<NodeId>,
    integers: Vec<BigInt>,
    planes: Vec<Vec<u64>>,
    /// This counts the bytes of the integers and the planes.
    constant_bytes: usize,
    #[serde(skip)]
    pub(super) hashes: Mutex<HashCache>,
    /// These sorts have the fingerprints of other nodes.
    pub(super) names: FxHashMap<NodeId, NodeId>,
}

impl Nodes {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.entries.len() as u32).map(NodeId)
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> Node<'_> {
        let Entry { shape, label, ref args } = self.entries[id.index()];
        let NodeShape { op, kind, rows } = self.shapes[shape as usize];
        Node { op, kind, rows, owner: label, args: &self.args[args.start as usize..args.end as usize] }
    }

    pub fn integer(&self, index: u32) -> &BigInt {
        &self.integers[index as usize]
    }

    pub fn plane(&self, index: u32) -> &[u64] {
        &self.planes[index as usize]
    }

    /// Returns whether a later query that builds the key of this sort finds its rows in the same positions. They are
    /// not if they have been moved along a shuffle, a partial sort, or the order of a hash whose seed is drawn anew.
    pub fn is_repeatable(&self, sort: NodeId) -> bool {
        self.randomness_of(self.get(sort).args) < Randomness::Positions
    }

    /// Estimates the memory that the nodes take.
    pub fn bytes(&self) -> usize {
        self.entries.capacity() * (size_of::<Entry>() + size_of::<Randomness>())
            + self.args.capacity() * size_of::<NodeId>()
            + self.shapes.capacity() * size_of::<NodeShape>()
            + self.constant_bytes
    }

    pub(super) fn constant_bytes(&self) -> usize {
        self.constant_bytes
    }

    fn randomness_of(&self, args: &[NodeId]) -> Randomness {
        args.iter().map(|arg| self.randomness[arg.index()]).max().unwrap_or(Randomness::None)
    }

    pub(super) fn push(&mut self, shape: u32, label: u32, args: &[NodeId]) -> NodeId {
        let inherited = self.randomness_of(args);
        let randomness = match self.shapes[shape as usize].op {
            Op::CoinToss => Randomness::Values,
            // Nothing that depends on noise may outlast its query.
            Op::SecretSeed => Randomness::Positions,
            // A view that is computed again may have its rows in other places.
            Op::StoredPlane { .. } => Randomness::Positions,
            Op::Sort(sort) if sort.ties == Ties::Random || sort.limit < sort.rows => Randomness::Positions,
            Op::Sort(_) if inherited == Randomness::Values => Randomness::Positions,
            _ => inherited,
        };
        self.randomness.push(randomness);
        let start = self.args.len() as u32;
        self.args.extend(args);
        self.entries.push(Entry { shape, label, args: start..self.args.len() as u32 });
        NodeId(self.entries.len() as u32 - 1)
    }

    pub(super) fn push_shape(&mut self, shape: NodeShape) -> u32 {
        self.shapes.push(shape);
        self.shapes.len() as u32 - 1
    }

    pub(super) fn set_label(&mut self, id: NodeId, label: u32) {
        self.entries[id.index()].label = label;
    }

    pub(super) fn push_integer(&mut self, value: &BigInt) -> u32 {
        self.constant_bytes += size_of::<BigInt>() + value.bits().div_ceil(8) as usize;
        self.integers.push(value.clone());
        self.integers.len() as u32 - 1
    }

    pub(super) fn push_plane(&mut self, words: &[u64]) -> u32 {
        self.constant_bytes += size_of::<Vec<u64>>() + size_of_val(words);
        self.planes.push(words.to_vec());
        self.planes.len() as u32 - 1
    }
}
