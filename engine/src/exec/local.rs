//! The nodes that a party computes without a message.

use std::ops::Range;

use ethnum::U256;
use num_bigint::BigInt;
use orq_circuit::{Kind, NodeId, Op};
use orq_mpc::{Bits, Layout, Numbers, digest};
use orq_planner::Program;

use super::values::Value;

/// Gives the value modulo `2^256`.
fn in_ring(value: &BigInt) -> U256 {
    let mut bytes = [if *value < BigInt::ZERO { 0xff } else { 0 }; 32];
    for (byte, own) in bytes.iter_mut().zip(value.to_signed_bytes_le()) {
        *byte = own;
    }
    U256::from_le_bytes(bytes)
}

/// Computes a node that is a linear function of its arguments, whose values `value_of` gives.
///
/// A node that reads no vector is made for these `rows` alone. The others take all rows that their arguments have.
pub fn compute<'a>(
    program: &Program,
    id: NodeId,
    rows: Range<usize>,
    value_of: impl Fn(NodeId) -> &'a Value,
    layout: Layout,
) -> Value {
    let node = program.nodes.get(id);
    let width = program.width(id);
    let args = program.args(id);
    let arg = |index: usize| value_of(args[index]);
    let bits = |index: usize| arg(index).bits();
    let numbers = |index: usize| arg(index).numbers(width);
    let integer = |index: u32| in_ring(program.nodes.integer(index));
    match (node.op, node.kind) {
        (Op::Constant(value), _) => Bits::constant(layout, rows.len(), value).into(),
        (Op::Integer(index), _) => Numbers::constant(layout, rows.len(), width, integer(index)).into(),
        (Op::Public(index), _) => Bits::of_span(rows, |first_word, rows| {
            Bits::public(layout, rows, &program.nodes.plane(index)[first_word..])
        })
        .into(),
        (Op::RowBit(bit), _) => Bits::row_bit(layout, rows, bit).into(),
        (Op::RowNumbers, _) => Numbers::row_numbers(layout, rows, width).into(),
        (Op::Xor, _) => bits(0).xor(bits(1)).into(),
        (Op::Not, _) => bits(0).not(layout).into(),
        (Op::Add, _) => numbers(0).add(&numbers(1)).into(),
        (Op::Subtract, _) => numbers(0).sub(&numbers(1)).into(),
        (Op::Scale(index), _) => numbers(0).scale(integer(index)).into(),
        (Op::AddConstant(index), _) => numbers(0).add_constant(layout, integer(index)).into(),
        (Op::RunningSum, _) => numbers(0).running_sum().into(),
        (Op::Total, _) => numbers(0).total().into(),
        (Op::Widen, _) => arg(0).clone(),
        (Op::Pick { group, bit }, _) => arg(0).pick(group, bit),
        (Op::Digest { bits: count }, _) => {
            vec![digest(arg(0).seed(), &Vec::from_iter((1..args.len()).map(bits)), count as usize)].into()
        }
        (Op::Random(identity), _) => arg(0).secret_seed().plane(identity.into(), rows).into(),
        (Op::Take(pattern), Kind::Bits) => bits(0).take(pattern).into(),
        (Op::Take(pattern), _) => numbers(0).take(pattern).into(),
        (Op::Interleave, Kind::Bits) => Bits::interleave(bits(0), bits(1)).into(),
        (Op::Interleave, _) => Numbers::interleave(&numbers(0), &numbers(1)).into(),
        (Op::Concat, Kind::Bits) => Bits::concat(&Vec::from_iter((0..args.len()).map(bits))).into(),
        (Op::Concat, _) => Numbers::concat(&Vec::from_iter(&Vec::from_iter((0..args.len()).map(numbers)))).into(),
        (op, _) => unreachable!("{op:?} is not local"),
    }
}
