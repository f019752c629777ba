//! Merkle hashes of nodes, which name a stored sort from one query to the next.

use std::sync::PoisonError;

use orq_cost::{SortAlgorithm, SortShape};

use super::node::{NodeId, Op};
use super::nodes::{HashCache, Nodes};

/// These are the steps of planning that it takes to hash one node, and one word of a public plane.
const STEPS_TO_HASH: usize = 100;
const STEPS_FOR_WORD: usize = 10;

/// A name for what a node computes, which is the same in every graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint(pub [u8; 32]);

impl Nodes {
    /// Hashes everything that `root` is computed from. `version` names the contents of a table.
    pub fn fingerprint(&self, root: NodeId, version: &dyn Fn(u32) -> u128) -> Fingerprint {
        let mut cache = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.versions.iter().any(|(&table, &hashed)| version(table) != hashed) {
            *cache = HashCache::default();
        }
        let mut stack = vec![root];
        while let Some(&id) = stack.last() {
            if cache.nodes.contains_key(&id) {
                stack.pop();
                continue;
            }
            // A node is hashed once all its arguments are.
            let depth = stack.len();
            stack.extend(self.get(id).args.iter().filter(|arg| !cache.nodes.contains_key(arg)));
            if stack.len() == depth {
                let hash = self.hash(id, &mut cache, version);
                cache.nodes.insert(id, hash);
                orq_meter::hold(self.bytes() + cache.nodes.capacity() * size_of::<(NodeId, [u8; 32])>());
            }
        }
        Fingerprint(cache.nodes[&root])
    }

    /// Frees the hashes that [`fingerprint`](Nodes::fingerprint) has remembered.
    pub fn forget_hashes(&mut self) {
        self.hashes = Default::default();
    }

    /// Hashes a node whose arguments are in the cache.
    fn hash(&self, id: NodeId, cache: &mut HashCache, version: &dyn Fn(u32) -> u128) -> [u8; 32] {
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
                cache.versions.insert(input.table, version(input.table));
                format!("Input {} {:?}", version(input.table), input)
            }
            Op::Sort(SortShape { algorithm: SortAlgorithm::Merge { .. }, .. }) => "Merge".to_owned(),
            // Every other algorithm gives the same order.
            Op::Sort(shape) => format!("Sort {} {:?}", shape.limit, shape.ties),
            op => format!("{op:?}"),
        };
        let mut args: Vec<[u8; 32]> = node.args.iter().map(|arg| cache.nodes[arg]).collect();
        // The builder orders the operands of these by id, which differs from query to query.
        if args.len() == 2 && matches!(node.op, Op::Xor | Op::And | Op::Add | Op::Multiply | Op::Dot) {
            args.sort_unstable();
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{name} {};", node.rows).as_bytes());
        hasher.update(args.as_flattened());
        hasher.finalize().into()
    }
}
