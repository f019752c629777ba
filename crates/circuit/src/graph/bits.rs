//! Gates on planes of boolean shares. XOR and NOT are local, and each AND costs a bit for each row.

use orq_meter::spend;

use super::builder::Graph;
use super::handle::Bit;
use super::node::{Kind, NodeId, Op};
use super::vector::Vector;

/// Sorts the operands of a commutative gate, so that both orders give the same node. A constant comes first.
fn in_order(a: Bit, b: Bit) -> (Bit, Bit) {
    (a.min(b), a.max(b))
}

impl Graph {
    pub fn not(&self, a: Bit) -> Bit {
        let (inner, is_negated) = self.without_not(a);
        match a.as_constant() {
            Some(value) => Bit::constant(!value),
            None if is_negated => inner,
            None => Bit(self.rowwise(Op::Not, Kind::Bits, &[a.0])),
        }
    }

    pub fn not_if(&self, a: Bit, negate: bool) -> Bit {
        if negate { self.not(a) } else { a }
    }

    /// Returns the plane under a NOT, and whether there was one.
    fn without_not(&self, a: Bit) -> (Bit, bool) {
        match self.op(a.0) {
            Op::Not => (Bit(self.arg(a.0, 0)), true),
            _ if a == Bit::ONE => (Bit::ZERO, true),
            _ => (a, false),
        }
    }

    pub fn xor(&self, a: Bit, b: Bit) -> Bit {
        let (a, not_a) = self.without_not(a);
        let (b, not_b) = self.without_not(b);
        let (a, b) = in_order(a, b);
        let plain = match self.op(b.0) {
            _ if a == b => Bit::ZERO,
            _ if a == Bit::ZERO => b,
            Op::Xor if self.arg(b.0, 0) == a.0 => Bit(self.arg(b.0, 1)),
            Op::Xor if self.arg(b.0, 1) == a.0 => Bit(self.arg(b.0, 0)),
            _ => Bit(self.rowwise(Op::Xor, Kind::Bits, &[a.0, b.0])),
        };
        self.not_if(plain, not_a != not_b)
    }

    pub fn and(&self, a: Bit, b: Bit) -> Bit {
        let (a, b) = in_order(a, b);
        self.fold_and(a, b).unwrap_or_else(|| Bit(self.rowwise(Op::And, Kind::Bits, &[a.0, b.0])))
    }

    /// Returns the AND of two operands that are [in order](in_order), if it needs no gate.
    fn fold_and(&self, a: Bit, b: Bit) -> Option<Bit> {
        spend(1);
        if a == Bit::ZERO || self.without_not(b) == (a, true) {
            Some(Bit::ZERO)
        } else if a == Bit::ONE || a == b || self.is_and_with(b, a) {
            Some(b)
        } else {
            None
        }
    }

    /// Returns whether `product` is a single AND with `factor` as one of its operands.
    fn is_and_with(&self, product: Bit, factor: Bit) -> bool {
        let nodes = self.nodes();
        let node = nodes.get(product.0);
        node.op == Op::And && node.args.len() == 2 && node.args.contains(&factor.0)
    }

    pub fn or(&self, a: Bit, b: Bit) -> Bit {
        self.not(self.and(self.not(a), self.not(b)))
    }

    pub fn and_not(&self, a: Bit, b: Bit) -> Bit {
        self.and(a, self.not(b))
    }

    pub fn mux(&self, condition: Bit, then: Bit, otherwise: Bit) -> Bit {
        self.xor(otherwise, self.and(condition, self.xor(then, otherwise)))
    }

    /// Returns the carry of a full adder, with one AND.
    pub(super) fn majority(&self, a: Bit, b: Bit, c: Bit) -> Bit {
        let mut sorted = [a, b, c];
        sorted.sort_unstable();
        match sorted {
            [Bit::ZERO, b, c] => self.and(b, c),
            [Bit::ONE, b, c] => self.or(b, c),
            [a, b, c] => self.xor(a, self.and(self.xor(a, b), self.xor(a, c))),
        }
    }

    /// Returns the XOR of the pairs' ANDs, an inner product over GF(2). Under replicated shares it costs what one AND
    /// does.
    pub fn and_sum(&self, pairs: impl IntoIterator<Item = (Bit, Bit)>) -> Bit {
        let mut folded = Bit::ZERO;
        let mut args = Vec::new();
        for (a, b) in pairs {
            let (a, b) = in_order(a, b);
            match self.fold_and(a, b) {
                Some(product) => folded = self.xor(folded, product),
                None => args.extend([a.0, b.0]),
            }
        }
        if args.is_empty() {
            return folded;
        }
        let products = Bit(self.rowwise(Op::And, Kind::Bits, &args));
        self.xor(folded, products)
    }

    /// Returns the AND of all the bits, as a balanced tree.
    pub fn all(&self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        let mut layer: Vec<Bit> = bits.into_iter().filter(|&bit| bit != Bit::ONE).collect();
        while layer.len() > 1 {
            // A bit without a partner is paired with itself, which needs no gate.
            layer = layer.chunks(2).map(|pair| self.and(pair[0], pair[pair.len() - 1])).collect();
        }
        layer.first().copied().unwrap_or(Bit::ONE)
    }

    pub fn any(&self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        self.not(self.all(bits.into_iter().map(|bit| self.not(bit))))
    }

    /// Returns the XOR of all the bits. If at most one of them is set, that is their OR at no cost.
    pub fn parity(&self, bits: impl IntoIterator<Item = Bit>) -> Bit {
        bits.into_iter().fold(Bit::ZERO, |sum, bit| self.xor(sum, bit))
    }

    /// Returns, for each of `rows` rows, the entry of `table` that its one-hot selectors name. `table` has a row for
    /// each selector.
    pub fn lookup(&self, selectors: &[Bit], table: Bit, rows: usize) -> Bit {
        match table.as_constant() {
            _ if rows == 0 => Bit::ZERO,
            Some(false) => Bit::ZERO,
            Some(true) => self.parity(selectors.iter().copied()),
            None => Bit(self.node(Op::Lookup, Kind::Bits, rows, &self.with_selectors(table.0, selectors, rows))),
        }
    }

    /// Returns a row for each selector: the XOR of `value` over those of `rows` rows where the selector is set.
    pub fn tabulate(&self, selectors: &[Bit], value: Bit, rows: usize) -> Bit {
        if rows == 0 || selectors.is_empty() || value == Bit::ZERO {
            return Bit::ZERO;
        }
        let args = self.with_selectors(value.filled(self, rows), selectors, rows);
        Bit(self.node(Op::Tabulate, Kind::Bits, selectors.len(), &args))
    }

    fn with_selectors(&self, first: NodeId, selectors: &[Bit], rows: usize) -> Vec<NodeId> {
        std::iter::once(first).chain(selectors.iter().map(|selector| selector.filled(self, rows))).collect()
    }

    /// Hashes `planes` to `bits` planes with a public random linear map, a universal hash. The map is drawn when the
    /// query runs, and two different inputs collide with a chance of `2^-bits`.
    pub fn digest(&self, planes: &[Bit], bits: u32) -> Vec<Bit> {
        let secret: Vec<NodeId> = planes.iter().filter(|bit| bit.as_constant().is_none()).map(|bit| bit.0).collect();
        let Some(&first) = secret.first() else { return Vec::new() };
        let rows = self.rows(first);
        let seed = self.node(Op::CoinToss, Kind::Seed, 0, &[]);
        let digest = self.node(Op::Digest { bits }, Kind::Planes, rows, &[&[seed], &secret[..]].concat());
        (0..bits).map(|bit| Bit(self.rowwise(Op::Pick { group: 0, bit }, Kind::Bits, &[digest]))).collect()
    }

    /// Makes a plane of uniform bits that no party knows. Every call gives an independent one.
    pub fn random(&self, rows: usize) -> Bit {
        if rows == 0 {
            return Bit::ZERO;
        }
        let seed = self.node(Op::SecretSeed, Kind::Seed, 0, &[]);
        let identity = self.nodes().count() as u32;
        Bit(self.node(Op::Random(identity), Kind::Bits, rows, &[seed]))
    }

    /// Makes a plane that everyone knows.
    pub fn public(&self, values: impl IntoIterator<Item = bool>) -> Bit {
        let mut words = Vec::new();
        let mut rows = 0;
        let mut ones = 0;
        for value in values {
            if rows % 64 == 0 {
                spend(64);
                words.push(0);
            }
            words[rows / 64] |= u64::from(value) << (rows % 64);
            rows += 1;
            ones += usize::from(value);
        }
        if ones == 0 || ones == rows {
            return Bit::constant(ones > 0);
        }
        Bit(self.node(Op::Public(self.intern_plane(words)), Kind::Bits, rows, &[]))
    }

    /// Returns the bits of each row's index, lowest first.
    pub fn row_bits(&self, rows: usize) -> Vec<Bit> {
        (0..orq_cost::bits_for(rows)).map(|bit| Bit(self.node(Op::RowBit(bit), Kind::Bits, rows, &[]))).collect()
    }
}
