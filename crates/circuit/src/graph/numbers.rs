//! Gates on arithmetic shares, and conversions to and from boolean shares. Sums and public factors are local.

use num_bigint::BigInt;
use num_traits::{One, Zero};

use super::builder::Graph;
use super::handle::{Bit, Num};
use super::node::{Kind, NodeId, Op};
use super::vector::Vector;

impl Graph {
    /// Makes a public number, which fits any number of rows.
    pub fn num(&self, value: impl Into<BigInt>) -> Num {
        Num(self.node(Op::Integer(self.intern_integer(value.into())), Kind::Numbers, 0, &[]))
    }

    pub fn num_constant(&self, a: Num) -> Option<BigInt> {
        match self.op(a.0) {
            Op::Integer(index) => Some(self.nodes().integer(index).clone()),
            _ => None,
        }
    }

    /// Returns each row's index, counted from zero.
    pub fn row_numbers(&self, rows: usize) -> Num {
        if rows <= 1 { self.num(0) } else { Num(self.node(Op::RowNumbers, Kind::Numbers, rows, &[])) }
    }

    fn rowwise_num(&self, op: Op, args: &[NodeId]) -> Num {
        Num(self.rowwise(op, Kind::Numbers, args))
    }

    /// Adds a public number.
    pub fn shift(&self, a: Num, by: &BigInt) -> Num {
        match self.op(a.0) {
            _ if by.is_zero() => a,
            Op::Integer(index) => {
                let sum = self.nodes().integer(index) + by;
                self.num(sum)
            }
            Op::AddConstant(index) => {
                let sum = self.nodes().integer(index) + by;
                self.shift(Num(self.arg(a.0, 0)), &sum)
            }
            _ => self.rowwise_num(Op::AddConstant(self.intern_integer(by.clone())), &[a.0]),
        }
    }

    /// Multiplies by a public number.
    pub fn scale(&self, a: Num, by: &BigInt) -> Num {
        match self.num_constant(a) {
            Some(value) => self.num(value * by),
            None if by.is_zero() => self.num(0),
            None if by.is_one() => a,
            None => self.rowwise_num(Op::Scale(self.intern_integer(by.clone())), &[a.0]),
        }
    }

    pub fn add(&self, a: Num, b: Num) -> Num {
        match (self.num_constant(a), self.num_constant(b)) {
            (Some(value), _) => self.shift(b, &value),
            (_, Some(value)) => self.shift(a, &value),
            _ => self.rowwise_num(Op::Add, &[a.min(b).0, a.max(b).0]),
        }
    }

    pub fn subtract(&self, a: Num, b: Num) -> Num {
        match (self.num_constant(a), self.num_constant(b)) {
            _ if a == b => self.num(0),
            (_, Some(value)) => self.shift(a, &-value),
            (Some(value), _) => self.shift(self.scale(b, &BigInt::from(-1)), &value),
            _ => self.rowwise_num(Op::Subtract, &[a.0, b.0]),
        }
    }

    pub fn multiply(&self, a: Num, b: Num) -> Num {
        match (self.num_constant(a), self.num_constant(b), self.as_bit(a), self.as_bit(b)) {
            (Some(value), ..) => self.scale(b, &value),
            (_, Some(value), ..) => self.scale(a, &value),
            (_, _, Some(bit), _) => self.keep_if(bit, b),
            (_, _, _, Some(bit)) => self.keep_if(bit, a),
            _ => self.rowwise_num(Op::Multiply, &[a.min(b).0, a.max(b).0]),
        }
    }

    /// Returns the plane that `a` was converted from, if it is just one.
    fn as_bit(&self, a: Num) -> Option<Bit> {
        let nodes = self.nodes();
        let node = nodes.get(a.0);
        (node.op == Op::BitsToArithmetic && node.args.len() == 1).then(|| Bit(node.args[0]))
    }

    /// Returns `a` where `condition` is set, and zero elsewhere.
    pub(super) fn keep_if(&self, condition: Bit, a: Num) -> Num {
        if let Some(keep) = condition.as_constant() {
            return if keep { a } else { self.num(0) };
        }
        if let Some(value) = self.num_constant(a) {
            return self.scale(self.bits_to_arithmetic(&[condition]), &value);
        }
        if let Some(bit) = self.as_bit(a) {
            return self.bits_to_arithmetic(&[self.and(condition, bit)]);
        }
        match self.op(a.0) {
            // An AND of the two conditions is far cheaper than a second selection.
            Op::Select => self.keep_if(self.and(condition, Bit(self.arg(a.0, 0))), Num(self.arg(a.0, 1))),
            _ => self.rowwise_num(Op::Select, &[condition.0, a.0]),
        }
    }

    /// Returns `then` where `condition` is set, and `otherwise` elsewhere.
    pub fn choose(&self, condition: Bit, then: Num, otherwise: Num) -> Num {
        match condition.as_constant() {
            Some(true) => then,
            _ => self.add(otherwise, self.keep_if(condition, self.subtract(then, otherwise))),
        }
    }

    /// Converts an unsigned word, lowest bit first, to arithmetic shares.
    pub fn bits_to_arithmetic(&self, bits: &[Bit]) -> Num {
        let is_secret = |bit: &Bit| bit.as_constant().is_none();
        let Some(first) = bits.iter().position(is_secret) else { return self.num(constant_part(bits)) };
        let last = bits.iter().rposition(is_secret).unwrap_or(first);
        let rows = self.rows(bits[first].0);
        let plane = |bit: &Bit| if is_secret(bit) { bit.0 } else { Bit::ZERO.filled(self, rows) };
        let planes: Vec<NodeId> = bits[first..=last].iter().map(plane).collect();
        let secret_part = self.scale(self.rowwise_num(Op::BitsToArithmetic, &planes), &(BigInt::one() << first));
        self.shift(secret_part, &constant_part(bits))
    }

    /// Returns the lowest `width` bits of `a` (bit decomposition).
    pub fn arithmetic_to_bits(&self, a: Num, width: usize) -> Vec<Bit> {
        if let Some(value) = self.num_constant(a) {
            return Graph::constant_word(&value, width);
        }
        if let Some(bit) = self.as_bit(a) {
            return (0..width).map(|index| if index == 0 { bit } else { Bit::ZERO }).collect();
        }
        let summands = self.rowwise(Op::ArithmeticToBits, Kind::Planes, &[a.0]);
        let mut columns = Vec::with_capacity(width);
        for bit in 0..width as u32 {
            let pick = |group| Bit(self.rowwise(Op::Pick { group, bit }, Kind::Bits, &[summands]));
            columns.push((0..self.summands as u32).map(pick).collect());
        }
        self.add_columns(columns)
    }

    /// Stands for `narrow`, which is right only modulo an input's ring, or for the equal `wide` if its readers need
    /// more.
    pub fn widen(&self, narrow: Num, wide: Num) -> Num {
        if self.num_constant(wide).is_some() { wide } else { self.rowwise_num(Op::Widen, &[narrow.0, wide.0]) }
    }

    /// Returns the inclusive prefix sum over the rows.
    pub fn running_sum(&self, a: Num, rows: usize) -> Num {
        match self.num_constant(a) {
            Some(value) => self.scale(self.shift(self.row_numbers(rows), &BigInt::one()), &value),
            None => self.rowwise_num(Op::RunningSum, &[a.0]),
        }
    }

    /// Returns the sum of `rows` rows, as one row. The sum is fused with a product below it, which then needs no result
    /// for each row.
    pub fn total(&self, a: Num, rows: usize) -> Num {
        if let Some(value) = self.num_constant(a) {
            return self.num(value * rows);
        }
        let one_row = |op, args: &[NodeId]| Num(self.node(op, Kind::Numbers, 1, args));
        if let Some(bit) = self.as_bit(a) {
            return one_row(Op::Count, &[bit.0]);
        }
        match self.op(a.0) {
            Op::Multiply => one_row(Op::Dot, &[self.arg(a.0, 0), self.arg(a.0, 1)]),
            Op::Select => one_row(Op::SelectTotal, &[self.arg(a.0, 0), self.arg(a.0, 1)]),
            _ => one_row(Op::Total, &[a.0]),
        }
    }

    /// Returns the inner product of `rows` rows, as one row.
    pub fn dot(&self, a: Num, b: Num, rows: usize) -> Num {
        match (self.num_constant(a), self.num_constant(b)) {
            (None, None) => Num(self.node(Op::Dot, Kind::Numbers, 1, &[a.min(b).0, a.max(b).0])),
            (Some(value), _) => self.scale(self.unfused_total(b, rows), &value),
            (_, Some(value)) => self.scale(self.unfused_total(a, rows), &value),
        }
    }

    /// Sums a vector that is computed anyway, so that fusing the sum with its gate would save nothing.
    pub fn unfused_total(&self, a: Num, rows: usize) -> Num {
        match self.num_constant(a) {
            Some(value) => self.num(value * rows),
            None => Num(self.node(Op::Total, Kind::Numbers, 1, &[a.0])),
        }
    }
}

/// Returns the number that a word's constant ones add up to.
fn constant_part(bits: &[Bit]) -> BigInt {
    let mut value = BigInt::zero();
    for (index, &bit) in bits.iter().enumerate() {
        if bit == Bit::ONE {
            value.set_bit(index as u64, true);
        }
    }
    value
}
