//! Merkle hashes of nodes, which name a stored sort from one query to the next.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use orq_cost::{Pattern, SortAlgorithm, SortShape};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::node::{Input, NodeId, Op};
use super::nodes::{HashCache, LeadingRows, Nodes};

/// These are the steps of planning that it takes to hash one node, and one word of a public plane.
const STEPS_TO_HASH: usize = 100;
const STEPS_FOR_WORD: usize = 10;

/// A name for what a node computes, which is the same in every graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 32]);

/// Consecutive rows of an input. They are named by the table's version up to their end, so that they keep their name
/// when rows are appended.
#[derive(Clone, Copy)]
struct InputRows {
    input: Input,
    start: usize,
}

impl Nodes {
    /// Hashes everything that `root` is computed from. `version` names the contents of a table's first rows.
    pub fn fingerprint(&self, root: NodeId, version: &dyn Fn(LeadingRows) -> u128) -> Fingerprint {
        let mut cache = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.versions.iter().any(|(&rows, &hashed)| version(rows) != hashed) {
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
            stack.extend(self.named_by(id).iter().filter(|arg| !cache.nodes.contains_key(arg)));
            if stack.len() == depth {
                let hash = self.hash(id, &mut cache, version);
                cache.nodes.insert(id, hash);
                orq_meter::hold(self.bytes() + cache.nodes.capacity() * size_of::<(NodeId, [u8; 32])>());
            }
        }
        Fingerprint(cache.nodes[&root])
    }

    /// Lists, for each table that a node is computed from, how many of its first rows it depends on.
    pub fn rows_under(&self, root: NodeId) -> Vec<LeadingRows> {
        let mut tables = BTreeMap::new();
        let mut seen = FxHashSet::default();
        let mut stack = vec![root];
        while let Some(id) = stack.pop() {
            if let Some(LeadingRows { table, rows }) = self.rows_read(id) {
                let most = tables.entry(table).or_insert(rows);
                *most = rows.max(*most);
            }
            stack.extend(self.named_by(id).iter().filter(|&&arg| seen.insert(arg)));
        }
        tables.into_iter().map(|(table, rows)| LeadingRows { table, rows }).collect()
    }

    /// Lists the nodes whose hashes go into this one's.
    fn named_by(&self, id: NodeId) -> &[NodeId] {
        match self.names.get(&id) {
            Some(name) => std::slice::from_ref(name),
            None if self.input_rows(id).is_some() => &[],
            None => self.get(id).args,
        }
    }

    fn input_rows(&self, id: NodeId) -> Option<InputRows> {
        let node = self.get(id);
        let (whole, start) = match node.op {
            Op::Take(Pattern::Stride { start, step: 1, .. }) => (node.args[0], start),
            _ => (id, 0),
        };
        if let Op::Input(input) = self.get(whole).op { Some(InputRows { input, start }) } else { None }
    }

    /// Gives the rows of a table that the node itself stands for.
    fn rows_read(&self, id: NodeId) -> Option<LeadingRows> {
        let node = self.get(id);
        if let Op::Order(order) = node.op {
            return Some(LeadingRows { table: order.table as usize, rows: order.end_row as usize });
        }
        let InputRows { input, start } = self.input_rows(id)?;
        Some(LeadingRows { table: input.table as usize, rows: start + node.rows })
    }

    /// Frees the hashes that [`fingerprint`](Nodes::fingerprint) has remembered.
    pub fn forget_hashes(&mut self) {
        self.hashes = Default::default();
    }

    /// Hashes a node whose arguments are in the cache.
    fn hash(&self, id: NodeId, cache: &mut HashCache, version: &dyn Fn(LeadingRows) -> u128) -> [u8; 32] {
        if let Some(name) = self.names.get(&id) {
            return cache.nodes[name];
        }
        let node = self.get(id);
        orq_meter::spend(STEPS_TO_HASH + STEPS_FOR_WORD * node.args.len());
        let mut name = match node.op {
            _ if let Some(InputRows { input, start }) = self.input_rows(id) => format!("{input:?} from {start}"),
            Op::Integer(index) => format!("Integer {}", self.integer(index)),
            Op::Scale(index) => format!("Scale {}", self.integer(index)),
            Op::AddConstant(index) => format!("Shift {}", self.integer(index)),
            Op::Public(index) => {
                orq_meter::spend(STEPS_FOR_WORD * self.plane(index).len());
                format!("Public {:?}", self.plane(index))
            }
            Op::Sort(SortShape { algorithm: SortAlgorithm::Merge { .. }, .. }) => "Merge".to_owned(),
            Op::Sort(SortShape { algorithm: SortAlgorithm::Sources, .. }) => "Sources".to_owned(),
            // Every other algorithm gives the same order.
            Op::Sort(shape) => format!("Sort {} {:?}", shape.limit, shape.ties),
            op => format!("{op:?}"),
        };
        if let Some(rows) = self.rows_read(id) {
            cache.versions.insert(rows, version(rows));
            name += &format!(" of {}", version(rows));
        }
        let mut args: Vec<[u8; 32]> = self.named_by(id).iter().map(|arg| cache.nodes[arg]).collect();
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
