//! Interactive nodes as operations of the cost model.

use orq_circuit::{Kind, NodeId, Nodes, Op};
use orq_cost::{Conversion, Gate, Operation};
use rustc_hash::FxHashMap;

use super::instruction::BatchKind;
use super::liveness::Liveness;

/// The kind of batch that computes a node, unless it is local.
pub(super) fn kind_of(nodes: &Nodes, liveness: &Liveness, id: NodeId) -> Option<BatchKind> {
    match nodes.get(id).op {
        Op::And | Op::Lookup | Op::Tabulate | Op::Multiply | Op::Dot => Some(BatchKind::Gates),
        Op::BitsToArithmetic | Op::Select | Op::SelectTotal | Op::Count => Some(BatchKind::Convert),
        Op::ArithmeticToBits => Some(BatchKind::ArithmeticToBits),
        Op::ApplyPermutation(..) => Some(BatchKind::ApplyPermutation),
        Op::Sort(_) if !liveness.is_loaded(id) => Some(BatchKind::Sort),
        Op::CoinToss => Some(BatchKind::CoinToss),
        Op::SecretSeed => Some(BatchKind::SecretSeed),
        _ => None,
    }
}

/// About the bits that a node adds to its batch's messages.
pub(super) fn bits_sent(nodes: &Nodes, liveness: &Liveness, id: NodeId) -> u64 {
    let node = nodes.get(id);
    let args = liveness.args(nodes, id);
    let rows = match node.op {
        Op::BitsToArithmetic => node.rows * (args.len() + 2) / 2,
        Op::SelectTotal | Op::Count | Op::ApplyPermutation(..) => nodes.get(args[0]).rows,
        _ => node.rows,
    };
    (rows as u64 * u64::from(liveness.width(id))).next_multiple_of(8).max(8)
}

/// The call of the protocol that computes a batch of this kind.
pub(super) fn operation(nodes: &Nodes, liveness: &Liveness, kind: BatchKind, batch: &[NodeId]) -> Operation {
    let ids = batch.iter().copied();
    let first = nodes.get(batch[0]);
    match (kind, first.op) {
        (BatchKind::Gates, _) => Operation::Gates(ids.map(|id| gate(nodes, liveness, id)).collect()),
        (BatchKind::Convert, _) => Operation::Convert(ids.map(|id| conversion(nodes, liveness, id)).collect()),
        (BatchKind::ArithmeticToBits, _) => {
            Operation::ArithmeticToBits(ids.map(|id| (nodes.get(id).rows, liveness.width(id))).collect())
        }
        (_, Op::ApplyPermutation(route, keep)) => {
            let numbers = ids.filter(|&id| nodes.get(id).kind == Kind::Numbers);
            let widths: Vec<u32> = numbers.map(|id| liveness.width(id)).collect();
            let rows = nodes.get(first.args[0]).rows;
            Operation::ApplyPermutation { rows, route, keep, planes: batch.len() - widths.len(), widths }
        }
        (_, Op::Sort(shape)) => Operation::Sort(shape),
        // A secret seed needs no message, and so costs what no gates do.
        (BatchKind::SecretSeed, _) => Operation::Gates(Vec::new()),
        _ => Operation::CoinToss,
    }
}

fn gate(nodes: &Nodes, liveness: &Liveness, id: NodeId) -> Gate {
    let node = nodes.get(id);
    let args = liveness.args(nodes, id);
    let width = liveness.width(id);
    match node.op {
        Op::And => Gate::And { rows: node.rows, terms: args.len() / 2 },
        Op::Lookup => Gate::Lookup { rows: node.rows, entries: args.len() - 1 },
        Op::Tabulate => Gate::Tabulate { rows: nodes.get(args[0]).rows, entries: args.len() - 1 },
        Op::Multiply => Gate::Multiply { rows: node.rows, width },
        _ => Gate::Dot { rows: nodes.get(args[0]).rows, width },
    }
}

fn conversion(nodes: &Nodes, liveness: &Liveness, id: NodeId) -> Conversion {
    let args = liveness.args(nodes, id);
    let rows = nodes.get(args[0]).rows;
    let width = liveness.width(id);
    match nodes.get(id).op {
        Op::BitsToArithmetic => Conversion::BitsToArithmetic { rows, bits: args.len() as u32, width },
        Op::Select => Conversion::Select { rows, width },
        Op::SelectTotal => Conversion::SelectTotal { rows, width },
        _ => Conversion::Count { rows, width },
    }
}

/// The applications of permutations that share a batch. Those of one group have the same permutation and route, and
/// equally many permutations and sorts before them, so that no group waits on itself.
#[derive(Default)]
pub(super) struct PermutationGroups {
    pub groups: Vec<Vec<NodeId>>,
    pub group_of: FxHashMap<NodeId, usize>,
}

impl PermutationGroups {
    pub fn new(nodes: &Nodes, liveness: &Liveness) -> PermutationGroups {
        let mut found = PermutationGroups::default();
        let mut depths = vec![0u32; nodes.count()];
        let mut known = FxHashMap::default();
        for id in liveness.live_nodes(nodes) {
            let op = nodes.get(id).op;
            let args = liveness.args(nodes, id);
            let before = args.iter().map(|arg| depths[arg.index()]).max().unwrap_or(0);
            depths[id.index()] = before + u32::from(matches!(op, Op::ApplyPermutation(..) | Op::Sort(_)));
            if let Op::ApplyPermutation(..) = op {
                let group = *known.entry((args[0], op, before)).or_insert(found.groups.len());
                if group == found.groups.len() {
                    found.groups.push(Vec::new());
                }
                found.groups[group].push(id);
                found.group_of.insert(id, group);
            }
        }
        found
    }
}
