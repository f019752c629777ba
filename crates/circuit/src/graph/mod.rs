//! The builder of a graph, which keeps one copy of each node.

mod bits;
mod fingerprint;
mod node;
mod numbers;
mod rows;
mod words;

use std::cell::{Cell, Ref, RefCell};
use std::hash::BuildHasher;

use num_bigint::BigInt;
use orq_meter::spend;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use fingerprint::Fingerprint;
use node::Shape;
pub use node::{Input, InputVector, Kind, Node, NodeId, Nodes, Op};
pub use rows::Vector;

const UNCLAIMED: u32 = u32::MAX;

/// The steps of planning that it takes to look for a node, to add one, and to look for an integer.
const STEPS_TO_FIND: usize = 8;
const STEPS_TO_ADD: usize = 16;
const STEPS_FOR_INTEGER: usize = 40;

/// A large graph does not fit the processor's caches. Looking for a node takes a step more for so many nodes, up to a
/// limit.
const NODES_FOR_STEP: usize = 25_000;
const MAX_STEPS_TO_FETCH: usize = 40;

/// One secret bit for each row. The two constants fit any number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Bit(NodeId);

impl Bit {
    pub const ZERO: Bit = Bit(NodeId(0));
    pub const ONE: Bit = Bit(NodeId(1));

    pub fn constant(value: bool) -> Bit {
        if value { Bit::ONE } else { Bit::ZERO }
    }

    pub fn as_constant(self) -> Option<bool> {
        (self <= Bit::ONE).then_some(self == Bit::ONE)
    }
}

/// One secret integer for each row, in arithmetic shares. It has no width of its own: it is computed modulo the
/// power of two that its readers need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Num(NodeId);

/// A secret permutation of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permutation(NodeId);

impl Permutation {
    pub fn id(self) -> NodeId {
        self.0
    }
}

/// A graph under construction. Its methods take `&self` so that calls can nest.
pub struct Graph {
    nodes: RefCell<Nodes>,
    by_hash: RefCell<FxHashMap<u32, NodeId>>,
    shapes: RefCell<FxHashMap<Shape, u32>>,
    integers: RefCell<FxHashMap<BigInt, u32>>,
    planes: RefCell<FxHashMap<Vec<u64>, u32>>,
    owner: Cell<u32>,
    shared_from: Cell<usize>,
    shallow_below: usize,
    chose_shallow: Cell<bool>,
    summands: usize,
}

impl Graph {
    /// Circuits over fewer than `shallow_below` rows get logarithmic depth at the price of more gates. The protocol
    /// splits a number into `summands` boolean-shared parts.
    pub fn new(shallow_below: usize, summands: usize) -> Graph {
        let graph = Graph {
            nodes: RefCell::default(),
            by_hash: RefCell::default(),
            shapes: RefCell::default(),
            integers: RefCell::default(),
            planes: RefCell::default(),
            owner: Cell::new(0),
            shared_from: Cell::new(0),
            shallow_below,
            chose_shallow: Cell::new(false),
            summands,
        };
        for value in [false, true] {
            graph.node(Op::Constant(value), Kind::Bits, 0, &[]);
        }
        graph
    }

    /// Labels the nodes that are made from now on, and returns the earlier label.
    pub fn set_owner(&self, owner: u32) -> u32 {
        self.owner.replace(owner)
    }

    /// Makes nodes that may never be needed. They take the label of whoever makes them again.
    pub fn tentatively<T>(&self, make: impl FnOnce() -> T) -> T {
        let owner = self.set_owner(UNCLAIMED);
        let made = make();
        self.set_owner(owner);
        made
    }

    /// From now on, no node but a constant is the same as an earlier one.
    pub fn stop_sharing(&self) {
        self.shared_from.set(self.nodes().count());
    }

    /// Whether some circuit has traded gates for depth.
    pub fn chose_shallow(&self) -> bool {
        self.chose_shallow.get()
    }

    pub fn nodes(&self) -> Ref<'_, Nodes> {
        self.nodes.borrow()
    }

    pub fn into_nodes(self) -> Nodes {
        self.nodes.into_inner()
    }

    pub fn input_bit(&self, input: Input, rows: usize) -> Bit {
        if rows == 0 { Bit::ZERO } else { Bit(self.node(Op::Input(input), Kind::Bits, rows, &[])) }
    }

    pub fn input_num(&self, input: Input, rows: usize) -> Num {
        if rows == 0 { self.num(0) } else { Num(self.node(Op::Input(input), Kind::Numbers, rows, &[])) }
    }

    /// The rows of these planes, unless all are constants.
    pub fn rows_of(&self, planes: &[Bit]) -> Option<usize> {
        planes.iter().find(|bit| bit.as_constant().is_none()).map(|bit| self.rows(bit.0))
    }

    fn node(&self, op: Op, kind: Kind, rows: usize, args: &[NodeId]) -> NodeId {
        let mut nodes = self.nodes.borrow_mut();
        let mut by_hash = self.by_hash.borrow_mut();
        let mut hash = FxBuildHasher.hash_one((op, rows, args)) as u32;
        let steps_to_find = STEPS_TO_FIND + (nodes.count() / NODES_FOR_STEP).min(MAX_STEPS_TO_FETCH) + args.len();
        while let Some(&id) = by_hash.get(&hash) {
            spend(steps_to_find);
            let known = nodes.get(id);
            let is_shared = id.index() >= self.shared_from.get() || matches!(op, Op::Constant(_) | Op::Integer(_));
            if is_shared && known.op == op && known.rows == rows && known.args == args {
                if known.owner == UNCLAIMED {
                    nodes.set_owner(id, self.owner.get());
                }
                return id;
            }
            hash = hash.wrapping_add(1);
        }
        spend(steps_to_find + STEPS_TO_ADD);
        let mut shapes = self.shapes.borrow_mut();
        let shape = *shapes.entry(Shape { op, kind, rows }).or_insert_with_key(|&shape| nodes.push_shape(shape));
        let id = nodes.push(shape, self.owner.get(), args);
        by_hash.insert(hash, id);
        let indexes = by_hash.capacity() * size_of::<(u32, NodeId)>() + shapes.capacity() * size_of::<(Shape, u32)>();
        orq_meter::hold_gates(nodes.count());
        orq_meter::hold(nodes.bytes() + nodes.constant_bytes() + indexes);
        id
    }

    /// A node with a result for each row of its arguments.
    fn rowwise(&self, op: Op, kind: Kind, args: &[NodeId]) -> NodeId {
        let rows = self.rows(args[0]);
        debug_assert!(args.iter().all(|&arg| self.rows(arg) == rows), "{op:?} over vectors of different lengths");
        self.node(op, kind, rows, args)
    }

    fn rows(&self, id: NodeId) -> usize {
        self.nodes.borrow().get(id).rows
    }

    /// Every gate looks at its operands, so this also counts the work on constants, which makes no node.
    fn op(&self, id: NodeId) -> Op {
        spend(2);
        self.nodes.borrow().get(id).op
    }

    fn arg(&self, id: NodeId, index: usize) -> NodeId {
        self.nodes.borrow().get(id).args[index]
    }

    fn intern_integer(&self, value: BigInt) -> u32 {
        spend(STEPS_FOR_INTEGER + value.bits() as usize / 64);
        *self.integers.borrow_mut().entry(value).or_insert_with_key(|value| self.nodes.borrow_mut().push_integer(value))
    }

    fn intern_plane(&self, words: Vec<u64>) -> u32 {
        *self.planes.borrow_mut().entry(words).or_insert_with_key(|words| self.nodes.borrow_mut().push_plane(words))
    }
}
