//! Names for nodes that hold from one query to the next.

use std::sync::PoisonError;

use orq_cost::{SortAlgorithm, SortShape};
use rustc_hash::FxHashMap;

use super::node::{NodeId, Nodes, Op};

/// The steps of planning that it takes to hash one node, and one word of a public plane.
const STEPS_TO_HASH: usize = 100;
const STEPS_FOR_WORD: usize = 10;

/// Names what a node computes, whatever graph it stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint(pub [u8; 32]);

/// Each sort in a chain of joins depends on all the earlier ones, so their hashes are remembered.
#[derive(Debug, Default)]
pub(super) struct KnownHashes {
    nodes: FxHashMap<NodeId, [u8; 32]>,
    /// The versions of the tables that those hashes name.
    versions: FxHashMap<u32, u128>,
}

impl Nodes {
    /// A hash of everything that `root` is computed from. `version` names the contents of a table.
    pub fn fingerprint(&self, root: NodeId, version: &dyn Fn(u32) -> u128) -> Fingerprint {
        let mut known = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if known.versions.iter().any(|(&table, &hashed)| version(table) != hashed) {
            *known = KnownHashes::default();
        }
        let mut stack = vec![root];
        while let Some(&id) = stack.last() {
            if known.nodes.contains_key(&id) {
                stack.pop();
                continue;
            }
            let waiting = stack.len();
            stack.extend(self.get(id).args.iter().filter(|arg| !known.nodes.contains_key(arg)));
            if stack.len() == waiting {
                let hash = self.hash(id, &mut known, version);
                known.nodes.insert(id, hash);
                orq_meter::hold(self.bytes() + known.nodes.capacity() * size_of::<(NodeId, [u8; 32])>());
            }
        }
        Fingerprint(known.nodes[&root])
    }

    /// Frees the hashes that [`fingerprint`](Nodes::fingerprint) has remembered.
    pub fn forget_hashes(&mut self) {
        self.hashes = Default::default();
    }

    /// The hash of a node whose arguments' hashes are known.
    fn hash(&self, id: NodeId, known: &mut KnownHashes, version: &dyn Fn(u32) -> u128) -> [u8; 32] {
        let node = self.get(id);
        orq_meter::spend(STEPS_TO_HASH + STEPS_FOR_WORD * node.args.len());
        let name = match node.op {
            Op::Integer(index) => format!("Integer {}", self.integer(index)),
            Op::Scale(index) => format!("Scale {}", self.integer(index)),
            Op::AddConstant(index) => format!("Shift {}", self.integer(index)),
            Op::Public(index) => {
                orq_meter::spend(STEPS_FOR_WORD * self.plane(index).len());
                format!("Public {:?}", self.plane(index))
            }
            Op::Input(input) => {
                known.versions.insert(input.table, version(input.table));
                format!("Input {} {:?}", version(input.table), input)
            }
            Op::Sort(SortShape { algorithm: SortAlgorithm::Merge { .. }, .. }) => "Merge".to_owned(),
            // Every other algorithm gives the same order.
            Op::Sort(shape) => format!("Sort {} {:?}", shape.limit, shape.ties),
            op => format!("{op:?}"),
        };
        let mut args: Vec<[u8; 32]> = node.args.iter().map(|arg| known.nodes[arg]).collect();
        // The builder orders the operands of these by id, which differs from query to query.
        if args.len() == 2 && matches!(node.op, Op::Xor | Op::And | Op::Add | Op::Multiply | Op::Dot) {
            args.sort_unstable();
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{name} {};", node.rows).as_bytes()).update(args.as_flattened());
        hasher.finalize().into()
    }
}
