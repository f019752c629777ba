//! A batch of a plan as one call of the protocol.

use std::sync::Arc;

use orq_circuit::{Kind, NodeId, Op};
use orq_cost::{SortAlgorithm, SortShape};
use orq_mpc::blocks::Space;
use orq_mpc::{Bits, Convert, Numbers, Product, Protocol, Result, Share, permutation_from_destinations, sort};
use orq_planner::{BatchKind, Program};
use rustc_hash::FxHashMap;

use super::values::Value;

/// One node's operands, with its numbers in the node's own ring.
struct Operands<'a> {
    op: Op,
    width: u32,
    planes: Vec<&'a Bits>,
    numbers: Vec<Numbers>,
}

/// Computes nodes of a batch of this kind. `args` has the arguments of one node after those of another.
pub fn run(
    protocol: &mut dyn Protocol,
    program: &Program,
    kind: BatchKind,
    nodes: &[NodeId],
    args: &[Value],
) -> Result<Vec<Value>> {
    let operands = operands_of(program, nodes, args);
    let planes = || Vec::from_iter(operands.iter().flat_map(|node| node.planes.iter().copied()));
    let numbers = || Vec::from_iter(operands.iter().flat_map(|node| &node.numbers));
    Ok(match (kind, operands[0].op) {
        (BatchKind::Gates, _) => values(protocol.multiply(&Vec::from_iter(operands.iter().map(product)))?),
        (BatchKind::Convert, _) => values(protocol.convert(&Vec::from_iter(operands.iter().map(conversion)))?),
        (BatchKind::ArithmeticToBits, _) => values(protocol.arithmetic_to_bits(&numbers())?),
        (_, Op::ApplyPermutation(route, keep)) => {
            let (planes, numbers) = protocol.permute(args[0].order(), route, keep, &planes(), &numbers())?;
            let mut planes = values(planes).into_iter();
            let mut numbers = values(numbers).into_iter();
            let kinds = nodes.iter().map(|&id| program.nodes.get(id).kind);
            kinds.filter_map(|kind| if kind == Kind::Bits { planes.next() } else { numbers.next() }).collect()
        }
        (_, Op::Sort(SortShape { algorithm: SortAlgorithm::Destinations, .. })) => {
            let destinations = Arc::new(numbers()[0].clone());
            let permutation = permutation_from_destinations(protocol, &Space::UNLIMITED, destinations)?;
            vec![Value::Permutation(Arc::new(permutation))]
        }
        (_, Op::Sort(shape)) => vec![Value::Permutation(Arc::new(sort(protocol, &shape, &planes())?))],
        (BatchKind::SecretSeed, _) => vec![Value::SecretSeed(Arc::new(protocol.secret_seed()))],
        _ => vec![Value::Seed(Arc::new(protocol.coin_toss()?))],
    })
}

fn operands_of<'a>(program: &Program, nodes: &[NodeId], args: &'a [Value]) -> Vec<Operands<'a>> {
    let mut rest = args;
    // Many nodes may read one wide operand. They share one copy for each size of word.
    let mut narrowed = FxHashMap::default();
    let mut all = Vec::new();
    for &id in nodes {
        let own = rest.split_off(..program.args(id).len()).unwrap_or_default();
        let op = program.nodes.get(id).op;
        let width = if let Op::Sort(shape) = op { shape.key_bits as u32 } else { program.width(id) };
        let mut operands = Operands { op, width, planes: Vec::new(), numbers: Vec::new() };
        for (arg, value) in program.args(id).iter().zip(own) {
            match value {
                Value::Bits(bits) => operands.planes.push(bits),
                Value::Numbers(numbers) => {
                    let word = width.next_power_of_two().max(32).min(numbers.width());
                    let copy = narrowed.entry((arg, word)).or_insert_with(|| numbers.narrow(word));
                    operands.numbers.push(copy.narrow(width));
                }
                _ => {}
            }
        }
        all.push(operands);
    }
    all
}

fn values<T: Into<Value>>(results: Vec<T>) -> Vec<Value> {
    results.into_iter().map(Into::into).collect()
}

impl From<Share> for Value {
    fn from(share: Share) -> Value {
        match share {
            Share::Bits(bits) => bits.into(),
            Share::Numbers(numbers) => numbers.into(),
        }
    }
}

fn product<'a>(operands: &'a Operands<'_>) -> Product<'a> {
    let Operands { op, planes, numbers, .. } = operands;
    match op {
        Op::And => Product::And(planes.as_chunks().0.iter().map(|&[x, y]| (x, y)).collect()),
        Op::Lookup => Product::Lookup { table: planes[0], selectors: planes[1..].to_vec() },
        Op::Tabulate => Product::Tabulate { value: planes[0], selectors: planes[1..].to_vec() },
        Op::Multiply => Product::Multiply(&numbers[0], &numbers[1]),
        _ => Product::Dot(&numbers[0], &numbers[1]),
    }
}

fn conversion<'a>(operands: &'a Operands<'_>) -> Convert<'a> {
    let Operands { op, width, planes, numbers } = operands;
    match op {
        Op::BitsToArithmetic => Convert::BitsToArithmetic { bits: planes.clone(), width: *width },
        Op::Select => Convert::Select(planes[0], &numbers[0]),
        Op::SelectTotal => Convert::SelectTotal(planes[0], &numbers[0]),
        _ => Convert::Count { bit: planes[0], width: *width },
    }
}
