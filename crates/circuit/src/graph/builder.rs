//! The builder of a graph, which keeps one copy of each node (hash-consing) and meters its own work.

use std::cell::{Cell, Ref, RefCell};
use std::hash::BuildHasher;

use num_bigint::BigInt;
use orq_meter::spend;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::handle::{Bit, Num, Permutation};
use super::node::{Input, Kind, NodeId, Op, OwnerOrder};
use super::nodes::{NodeShape, Nodes};

/// The label of a node that was made [tentatively](Graph::tentatively), and that no operator has made since.
const UNCLAIMED: u32 = u32::MAX;

/// These are the steps of planning that it takes to look for a node, to add one, and to look for an integer.
const STEPS_TO_FIND: usize = 8;
const STEPS_TO_ADD: usize = 16;
const STEPS_FOR_INTEGER: usize = 40;

/// A large graph does not fit the processor's caches. Looking for a node takes a step more for so many nodes, up to a
/// limit.
const NODES_FOR_STEP: usize = 25_000;
const MAX_STEPS_TO_FETCH: usize = 40;

/// A graph under construction. Its methods take `&self` so that calls can nest.
pub struct Graph {
    nodes: RefCell<Nodes>,
    /// A node whose hash is taken stands under the next free one (linear probing).
    by_hash: RefCell<FxHashMap<u32, NodeId>>,
    shape_indexes: RefCell<FxHashMap<NodeShape, u32>>,
    integer_indexes: RefCell<FxHashMap<BigInt, u32>>,
    plane_indexes: RefCell<FxHashMap<Vec<u64>, u32>>,
    /// New nodes get this label.
    label: Cell<u32>,
    /// Nodes below this index are not reused, unless they are constants.
    shared_from: Cell<usize>,
    shallow_below: usize,
    chose_shallow: Cell<bool>,
    pub(super) summands: usize,
}

impl Graph {
    /// Circuits over fewer than `shallow_below` rows get logarithmic depth at the price of more gates. The protocol
    /// splits a number into `summands` boolean-shared parts.
    pub fn new(shallow_below: usize, summands: usize) -> Graph {
        let graph = Graph {
            nodes: RefCell::default(),
            by_hash: RefCell::default(),
            shape_indexes: RefCell::default(),
            integer_indexes: RefCell::default(),
            plane_indexes: RefCell::default(),
            label: Cell::new(0),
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

    /// Labels the nodes that are made from now on with their operator, and returns the earlier label.
    pub fn set_owner(&self, label: u32) -> u32 {
        self.label.replace(label)
    }

    /// Makes nodes that may never be needed. They take the label of whoever makes them again.
    pub fn tentatively<T>(&self, make: impl FnOnce() -> T) -> T {
        let label = self.set_owner(UNCLAIMED);
        let made = make();
        self.set_owner(label);
        made
    }

    /// From now on, no node but a constant is the same as an earlier one.
    pub fn stop_sharing(&self) {
        self.shared_from.set(self.nodes().count());
    }

    /// Decides whether a circuit on these planes should trade `factor` times the usual extra gates for less depth.
    pub(crate) fn prefers_shallow(&self, planes: impl IntoIterator<Item = Bit>, factor: usize) -> bool {
        let Some(secret) = planes.into_iter().find(|bit| bit.as_constant().is_none()) else { return false };
        let shallow = self.rows(secret.0).saturating_mul(factor) < self.shallow_below;
        if shallow {
            self.chose_shallow.set(true);
        }
        shallow
    }

    /// Returns whether some circuit has traded gates for depth.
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

    pub fn stored_plane(&self, view: usize, plane: usize, rows: usize) -> Bit {
        Bit(self.node(Op::StoredPlane { view: view as u32, plane: plane as u32 }, Kind::Bits, rows, &[]))
    }

    pub fn input_num(&self, input: Input, rows: usize) -> Num {
        if rows == 0 { self.num(0) } else { Num(self.node(Op::Input(input), Kind::Numbers, rows, &[])) }
    }

    /// Returns an owner's order, which arranges so many entries.
    pub fn owner_order(&self, order: OwnerOrder, length: usize) -> Permutation {
        Permutation(self.node(Op::Order(order), Kind::Permutation, length, &[]))
    }

    /// Gives a sort the fingerprint of `name`, which says more briefly what order it gives.
    pub fn name_sort(&self, sort: Permutation, name: Permutation) {
        self.nodes.borrow_mut().names.insert(sort.0, name.0);
    }

    /// Returns the number of rows of these planes, unless all are constants.
    pub fn rows_of(&self, planes: &[Bit]) -> Option<usize> {
        planes.iter().find(|bit| bit.as_constant().is_none()).map(|bit| self.rows(bit.0))
    }

    /// Returns the node with this operation, length and arguments, and adds it if there is none yet.
    pub(super) fn node(&self, op: Op, kind: Kind, rows: usize, args: &[NodeId]) -> NodeId {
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
                    nodes.set_label(id, self.label.get());
                }
                return id;
            }
            hash = hash.wrapping_add(1);
        }
        spend(steps_to_find + STEPS_TO_ADD);
        let mut shapes = self.shape_indexes.borrow_mut();
        let shape = *shapes.entry(NodeShape { op, kind, rows }).or_insert_with_key(|&shape| nodes.push_shape(shape));
        let id = nodes.push(shape, self.label.get(), args);
        by_hash.insert(hash, id);
        let index_bytes =
            by_hash.capacity() * size_of::<(u32, NodeId)>() + shapes.capacity() * size_of::<(NodeShape, u32)>();
        orq_meter::hold_gates(nodes.count());
        // The constants count twice, since the indexes hold copies of them.
        orq_meter::hold(nodes.bytes() + nodes.constant_bytes() + index_bytes);
        id
    }

    /// Makes a node with a result for each row of its arguments.
    pub(super) fn rowwise(&self, op: Op, kind: Kind, args: &[NodeId]) -> NodeId {
        let rows = self.rows(args[0]);
        debug_assert!(args.iter().all(|&arg| self.rows(arg) == rows), "{op:?} over vectors of different lengths");
        self.node(op, kind, rows, args)
    }

    pub(super) fn rows(&self, id: NodeId) -> usize {
        self.nodes.borrow().get(id).rows
    }

    /// Every gate looks at its operands, so this also counts the work on constants, which makes no node.
    pub(super) fn op(&self, id: NodeId) -> Op {
        spend(2);
        self.nodes.borrow().get(id).op
    }

    pub(super) fn arg(&self, id: NodeId, index: usize) -> NodeId {
        self.nodes.borrow().get(id).args[index]
    }

    pub(super) fn intern_integer(&self, value: BigInt) -> u32 {
        spend(STEPS_FOR_INTEGER + value.bits() as usize / 64);
        let mut indexes = self.integer_indexes.borrow_mut();
        *indexes.entry(value).or_insert_with_key(|value| self.nodes.borrow_mut().push_integer(value))
    }

    pub(super) fn intern_plane(&self, words: Vec<u64>) -> u32 {
        let mut indexes = self.plane_indexes.borrow_mut();
        *indexes.entry(words).or_insert_with_key(|words| self.nodes.borrow_mut().push_plane(words))
    }
}
