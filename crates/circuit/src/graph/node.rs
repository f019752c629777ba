//! The nodes of a graph, as the scheduler and the engine read them.

use std::sync::Mutex;

use num_bigint::BigInt;
use orq_cost::{Keep, Pattern, Route, SortShape, Ties};

use super::fingerprint::KnownHashes;

/// A node's place in its graph. Arguments come before the nodes that read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A vector that owners shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Input {
    pub table: u32,
    pub part: InputVector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InputVector {
    /// Whether a row is real and not padding.
    Valid,
    Null {
        column: u32,
    },
    /// One bit of the column's code.
    Plane {
        column: u32,
        bit: u32,
    },
    /// The column's arithmetic form.
    Number {
        column: u32,
    },
}

/// What a node holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bits,
    Numbers,
    Permutation,
    /// A public random seed.
    Seed,
    /// Several planes, which [`Op::Pick`] reads.
    Planes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The same bit in every row.
    Constant(bool),
    /// The same number in every row: an index into the graph's integers.
    Integer(u32),
    /// Public bits: an index into the graph's planes.
    Public(u32),
    /// One bit of each row's number.
    RowBit(u32),
    RowNumbers,
    Input(Input),

    Xor,
    Not,
    Add,
    Subtract,
    /// Times one of the graph's integers.
    Scale(u32),
    /// Plus one of the graph's integers.
    AddConstant(u32),
    RunningSum,
    Total,
    Take(Pattern),
    Concat,
    Interleave,
    /// The first argument if its readers need no more than an input's ring, else the second.
    Widen,
    Pick {
        group: u32,
        bit: u32,
    },
    /// A public random linear map of planes. The first argument is the seed.
    Digest {
        bits: u32,
    },

    /// The XOR of the ANDs of consecutive pairs of arguments.
    And,
    /// The table, then the selectors.
    Lookup,
    /// The value, then the selectors.
    Tabulate,
    Multiply,
    Dot,
    BitsToArithmetic,
    Select,
    SelectTotal,
    Count,
    ArithmeticToBits,
    /// The order, then the vector.
    ApplyPermutation(Route, Keep),
    /// The key's planes, least significant first.
    Sort(SortShape),
    CoinToss,
}

#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    pub op: Op,
    pub kind: Kind,
    pub rows: usize,
    /// The label of the operator that made the node.
    pub owner: u32,
    pub args: &'a [NodeId],
}

/// What many nodes have in common. It is kept once, so that a node takes few bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub op: Op,
    pub kind: Kind,
    pub rows: usize,
}

/// What may differ in a node from one run on the same tables to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Chance {
    None,
    /// Its values depend on a coin toss.
    Values,
    /// Its rows may be in other places.
    Places,
}

#[derive(Debug)]
struct Entry {
    shape: u32,
    owner: u32,
    args: std::ops::Range<u32>,
}

#[derive(Debug, Default)]
pub struct Nodes {
    entries: Vec<Entry>,
    chances: Vec<Chance>,
    shapes: Vec<Shape>,
    args: Vec<NodeId>,
    integers: Vec<BigInt>,
    planes: Vec<Vec<u64>>,
    /// The bytes of the integers and the planes.
    constant_bytes: usize,
    pub(super) hashes: Mutex<KnownHashes>,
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
        let Entry { shape, owner, ref args } = self.entries[id.index()];
        let Shape { op, kind, rows } = self.shapes[shape as usize];
        Node { op, kind, rows, owner, args: &self.args[args.start as usize..args.end as usize] }
    }

    pub fn integer(&self, index: u32) -> &BigInt {
        &self.integers[index as usize]
    }

    pub fn plane(&self, index: u32) -> &[u64] {
        &self.planes[index as usize]
    }

    /// Whether a later query that builds the key of this sort finds its rows in the same places. They are not if they
    /// have been moved along a shuffle, a partial sort, or the order of a hash that is tossed anew.
    pub fn is_repeatable(&self, sort: NodeId) -> bool {
        self.chance_in(self.get(sort).args) < Chance::Places
    }

    /// About the memory that the nodes take.
    pub fn bytes(&self) -> usize {
        self.entries.capacity() * (size_of::<Entry>() + size_of::<Chance>())
            + self.args.capacity() * size_of::<NodeId>()
            + self.shapes.capacity() * size_of::<Shape>()
            + self.constant_bytes
    }

    pub(super) fn constant_bytes(&self) -> usize {
        self.constant_bytes
    }

    fn chance_in(&self, args: &[NodeId]) -> Chance {
        args.iter().map(|arg| self.chances[arg.index()]).max().unwrap_or(Chance::None)
    }

    pub(super) fn push(&mut self, shape: u32, owner: u32, args: &[NodeId]) -> NodeId {
        let inherited = self.chance_in(args);
        self.chances.push(match self.shapes[shape as usize].op {
            Op::CoinToss => Chance::Values,
            Op::Sort(sort) if sort.ties == Ties::Random || sort.limit < sort.rows => Chance::Places,
            Op::Sort(_) if inherited == Chance::Values => Chance::Places,
            _ => inherited,
        });
        let start = self.args.len() as u32;
        self.args.extend(args);
        self.entries.push(Entry { shape, owner, args: start..self.args.len() as u32 });
        NodeId(self.entries.len() as u32 - 1)
    }

    pub(super) fn push_shape(&mut self, shape: Shape) -> u32 {
        self.shapes.push(shape);
        self.shapes.len() as u32 - 1
    }

    pub(super) fn set_owner(&mut self, id: NodeId, owner: u32) {
        self.entries[id.index()].owner = owner;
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
