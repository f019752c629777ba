//! The nodes that a party computes without a message.

use std::sync::Arc;

use ethnum::U256;
use num_bigint::BigInt;
use orq_circuit::{Input, Kind, NodeId, Op};
use orq_error::{Error, Result};
use orq_mpc::{Bits, Layout, Numbers, SharedInput, digest};
use orq_planner::Program;
use rustc_hash::FxHashMap;

use super::pieces::Piece;
use super::store::Store;
use super::values::Value;

/// The pieces that a plan reads, each held from the first of its planes that is needed to the last.
pub struct Inputs<'a> {
    store: &'a dyn Store,
    reads_left: FxHashMap<(u32, Piece), usize>,
    open: FxHashMap<(u32, Piece), Arc<[Source]>>,
}

/// One part's share of a piece.
pub enum Source {
    Shared(Arc<SharedInput>),
    /// The valid bits of so many rows with no padding.
    AllValid(usize),
    Computed(usize, Arc<[Bits]>),
}

fn misfit() -> Error {
    Error::failed("stored shares do not have the size that the plan expects")
}

impl<'a> Inputs<'a> {
    pub fn new(program: &Program, store: &'a dyn Store) -> Inputs<'a> {
        let mut reads_left = FxHashMap::default();
        for input in program.inputs() {
            *reads_left.entry((input.table, Piece::holding(input.part).0)).or_default() += 1;
        }
        Inputs { store, reads_left, open: FxHashMap::default() }
    }

    pub fn sources(&mut self, input: Input) -> Result<Arc<[Source]>> {
        let (piece, _) = Piece::holding(input.part);
        let key = (input.table, piece);
        let sources = match self.open.remove(&key) {
            Some(sources) => sources,
            None => self.load(input.table as usize, piece)?.into(),
        };
        let left = self.reads_left.entry(key).or_insert(1);
        *left -= 1;
        if *left > 0 {
            self.open.insert(key, sources.clone());
        }
        Ok(sources)
    }

    fn load(&self, table: usize, piece: Piece) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for (part, (rows, padded)) in self.store.parts(table).into_iter().enumerate() {
            if rows == 0 {
                continue;
            }
            if piece == Piece::Valid && !padded {
                sources.push(Source::AllValid(rows));
            } else if let Some(planes) = self.store.computed(table, piece) {
                sources.push(Source::Computed(rows, planes));
            } else {
                sources.push(Source::Shared(self.store.piece(table, part, piece)?));
            }
        }
        Ok(sources)
    }
}

/// Expands one vector of each part, and joins them.
pub fn expand(program: &Program, id: NodeId, input: Input, sources: &[Source], layout: Layout) -> Result<Value> {
    let rows = |source: &Source| match source {
        Source::Shared(shared) => shared.rows(),
        Source::AllValid(rows) | Source::Computed(rows, _) => *rows,
    };
    let node = program.nodes.get(id);
    if sources.iter().map(rows).sum::<usize>() != node.rows {
        return Err(misfit());
    }
    fn joined<T: Into<Value>>(mut parts: Vec<T>, concat: fn(&[&T]) -> T) -> Value {
        if parts.len() == 1 { parts.remove(0) } else { concat(&Vec::from_iter(&parts)) }.into()
    }
    if node.kind == Kind::Numbers {
        let numbers = |source: &Source| match source {
            Source::Shared(shared) => Ok(shared.numbers(program.width(id))),
            Source::AllValid(_) | Source::Computed(..) => Err(misfit()),
        };
        return Ok(joined(sources.iter().map(numbers).collect::<Result<_>>()?, Numbers::concat));
    }
    let plane = |source: &Source| match source {
        Source::Shared(shared) => shared.plane(Piece::holding(input.part).1),
        Source::AllValid(rows) => Bits::constant(layout, *rows, true),
        Source::Computed(_, planes) => planes[Piece::holding(input.part).1].clone(),
    };
    Ok(joined(sources.iter().map(plane).collect(), Bits::concat))
}

/// Gives the value modulo `2^256`.
fn in_ring(value: &BigInt) -> U256 {
    let mut bytes = [if *value < BigInt::ZERO { 0xff } else { 0 }; 32];
    for (byte, own) in bytes.iter_mut().zip(value.to_signed_bytes_le()) {
        *byte = own;
    }
    U256::from_le_bytes(bytes)
}

fn row_bit(rows: usize, bit: u32) -> Vec<u64> {
    let within_word = (0..64).fold(0, |word, row: u64| word | (row.unbounded_shr(bit) & 1) << row);
    let word = |index: usize| within_word | ((index as u64 * 64) >> bit & 1).wrapping_neg();
    (0..rows.div_ceil(64)).map(word).collect()
}

/// Computes a node that is a linear function of its arguments.
pub fn compute(program: &Program, id: NodeId, values: &[Value], layout: Layout) -> Value {
    let node = program.nodes.get(id);
    let width = program.width(id);
    let args = program.args(id);
    let arg = |index: usize| &values[args[index].index()];
    let bits = |index: usize| arg(index).bits();
    let numbers = |index: usize| arg(index).numbers(width);
    let integer = |index: u32| in_ring(program.nodes.integer(index));
    match (node.op, node.kind) {
        (Op::Constant(value), _) => Bits::constant(layout, node.rows, value).into(),
        (Op::Integer(index), _) => Numbers::constant(layout, node.rows, width, integer(index)).into(),
        (Op::Public(index), _) => Bits::public(layout, node.rows, program.nodes.plane(index)).into(),
        (Op::RowBit(bit), _) => Bits::public(layout, node.rows, &row_bit(node.rows, bit)).into(),
        (Op::RowNumbers, _) => Numbers::row_numbers(layout, node.rows, width).into(),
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
        (Op::Random(identity), _) => arg(0).secret_seed().plane(identity.into(), node.rows).into(),
        (Op::Take(pattern), Kind::Bits) => bits(0).take(pattern).into(),
        (Op::Take(pattern), _) => numbers(0).take(pattern).into(),
        (Op::Interleave, Kind::Bits) => Bits::interleave(bits(0), bits(1)).into(),
        (Op::Interleave, _) => Numbers::interleave(&numbers(0), &numbers(1)).into(),
        (Op::Concat, Kind::Bits) => Bits::concat(&Vec::from_iter((0..args.len()).map(bits))).into(),
        (Op::Concat, _) => Numbers::concat(&Vec::from_iter(&Vec::from_iter((0..args.len()).map(numbers)))).into(),
        (op, _) => unreachable!("{op:?} is not local"),
    }
}
