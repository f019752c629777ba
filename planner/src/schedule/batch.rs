//! Interactive nodes as operations of the cost model.

use orq_circuit::{Kind, NodeId, Nodes, Op};
use orq_cost::{Conversion, Gate, Operation};

use super::BatchKind;
use super::demand::Demand;

/// The kind of batch that computes a node, unless it is local.
pub(super) fn kind_of(nodes: &Nodes, demand: &Demand, id: NodeId) -> Option<BatchKind> {
    match nodes.get(id).op {
        Op::And | Op::Lookup | Op::Tabulate | Op::Multiply | Op::Dot => Some(BatchKind::Gates),
        Op::BitsToArithmetic | Op::Select | Op::SelectTotal | Op::Count => Some(BatchKind::Convert),
        Op::ArithmeticToBits => Some(BatchKind::ArithmeticToBits),
        Op::ApplyPermutation(..) => Some(BatchKind::ApplyPermutation),
        Op::Sort(_) if !demand.is_loaded(id) => Some(BatchKind::Sort),
        Op::CoinToss => Some(BatchKind::CoinToss),
        _ => None,
    }
}

/// About the bits that a node adds to its batch's messages.
pub(super) fn bits_sent(nodes: &Nodes, demand: &Demand, id: NodeId) -> u64 {
    let node = nodes.get(id);
    let args = demand.args(nodes, id);
    let rows = match node.op {
        Op::BitsToArithmetic => node.rows * (args.len() + 2) / 2,
        Op::SelectTotal | Op::Count | Op::ApplyPermutation(..) => nodes.get(args[0]).rows,
        _ => node.rows,
    };
    (rows as u64 * u64::from(demand.width(id))).next_multiple_of(8).max(8)
}

pub(super) fn operation(nodes: &Nodes, demand: &Demand, kind: BatchKind, batch: &[NodeId]) -> Operation {
    let shapes = batch.iter().map(|&id| (nodes.get(id), demand.args(nodes, id), demand.width(id)));
    let rows_of = |id: NodeId| nodes.get(id).rows;
    let first = nodes.get(batch[0]);
    match (kind, first.op) {
        (BatchKind::Gates, _) => Operation::Gates(Vec::from_iter(shapes.map(|(node, args, width)| match node.op {
            Op::And => Gate::And { rows: node.rows, terms: args.len() / 2 },
            Op::Lookup => Gate::Lookup { rows: node.rows, entries: args.len() - 1 },
            Op::Tabulate => Gate::Tabulate { rows: rows_of(args[0]), entries: args.len() - 1 },
            Op::Multiply => Gate::Multiply { rows: node.rows, width },
            _ => Gate::Dot { rows: rows_of(args[0]), width },
        }))),
        (BatchKind::Convert, _) => Operation::Convert(Vec::from_iter(shapes.map(|(node, args, width)| {
            let rows = rows_of(args[0]);
            match node.op {
                Op::BitsToArithmetic => Conversion::BitsToArithmetic { rows, bits: args.len() as u32, width },
                Op::Select => Conversion::Select { rows, width },
                Op::SelectTotal => Conversion::SelectTotal { rows, width },
                _ => Conversion::Count { rows, width },
            }
        }))),
        (BatchKind::ArithmeticToBits, _) => {
            Operation::ArithmeticToBits(shapes.map(|(node, _, width)| (node.rows, width)).collect())
        }
        (_, Op::ApplyPermutation(route, keep)) => {
            let widths: Vec<u32> = shapes.filter(|it| it.0.kind == Kind::Numbers).map(|(.., width)| width).collect();
            Operation::ApplyPermutation {
                rows: rows_of(first.args[0]),
                route,
                keep,
                planes: batch.len() - widths.len(),
                widths,
            }
        }
        (_, Op::Sort(shape)) => Operation::Sort(shape),
        _ => Operation::CoinToss,
    }
}

/// The moves that travel together, and for each move its group. Those of one group have the same order and route, and
/// equally many moves and sorts before them, so that no group waits on itself.
pub(super) fn move_groups(nodes: &Nodes, demand: &Demand) -> (Vec<Vec<NodeId>>, rustc_hash::FxHashMap<NodeId, usize>) {
    let mut depths = vec![0u32; nodes.count()];
    let mut groups = Vec::new();
    let mut known = rustc_hash::FxHashMap::default();
    let mut group_of = Default::default();
    for id in nodes.ids().filter(|&id| demand.is_live(id)) {
        let op = nodes.get(id).op;
        let args = demand.args(nodes, id);
        let before = args.iter().map(|arg| depths[arg.index()]).max().unwrap_or(0);
        depths[id.index()] = before + u32::from(matches!(op, Op::ApplyPermutation(..) | Op::Sort(_)));
        if let Op::ApplyPermutation(..) = op {
            let group = *known.entry((args[0], op, before)).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[group].push(id);
            rustc_hash::FxHashMap::insert(&mut group_of, id, group);
        }
    }
    (groups, group_of)
}
