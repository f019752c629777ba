//! The integer type, with its range analysis, its comparisons and its sign.

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};
use orq_meter::spend;

use crate::graph::{Bit, Graph, Num};

/// Returns the bits of an unsigned word that can hold `span`.
pub(super) fn width_of(span: &BigInt) -> usize {
    if span.is_negative() { 0 } else { span.bits() as usize }
}

/// A secret integer for each row, in offset binary: a public offset plus an unsigned word. It is known to lie in a
/// public range.
///
/// The range binds only the rows that matter. A row that is invalid or NULL may hold any bits, and so may whatever is
/// computed from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    pub(super) offset: BigInt,
    pub(super) bits: Vec<Bit>,
    pub(super) low: BigInt,
    pub(super) high: BigInt,
}

impl Int {
    pub fn constant(value: impl Into<BigInt>) -> Int {
        spend(10);
        let value = value.into();
        Int { offset: value.clone(), bits: Vec::new(), low: value.clone(), high: value }
    }

    /// Makes the integer `offset` plus the word `bits`, lowest first.
    pub fn new(offset: BigInt, mut bits: Vec<Bit>) -> Int {
        spend(30 + 2 * bits.len());
        while bits.last() == Some(&Bit::ZERO) {
            bits.pop();
        }
        let mut least = BigInt::zero();
        let mut most = BigInt::zero();
        for (index, &bit) in bits.iter().enumerate() {
            least.set_bit(index as u64, bit == Bit::ONE);
            most.set_bit(index as u64, bit != Bit::ZERO);
        }
        if least == most {
            return Int::constant(offset + least);
        }
        Int { low: &offset + least, high: &offset + most, offset, bits }
    }

    pub fn unsigned(bits: Vec<Bit>) -> Int {
        Int::new(BigInt::zero(), bits)
    }

    pub fn from_bit(bit: Bit) -> Int {
        Int::unsigned(vec![bit])
    }

    /// Converts arithmetic shares of a number that lies in `low..=high`.
    pub fn from_num(graph: &Graph, num: Num, low: &BigInt, high: &BigInt) -> Int {
        let bits = graph.arithmetic_to_bits(graph.shift(num, &-low), width_of(&(high - low)));
        Int::new(low.clone(), bits).within(low, high)
    }

    pub fn to_num(&self, graph: &Graph) -> Num {
        graph.shift(graph.bits_to_arithmetic(&self.bits), &self.offset)
    }

    pub fn offset(&self) -> &BigInt {
        &self.offset
    }

    /// Returns the word above [`offset`](Int::offset). Its order is the numbers' order.
    pub fn bits(&self) -> &[Bit] {
        &self.bits
    }

    pub fn low(&self) -> &BigInt {
        &self.low
    }

    pub fn high(&self) -> &BigInt {
        &self.high
    }

    pub fn as_constant(&self) -> Option<&BigInt> {
        self.bits.is_empty().then_some(&self.offset)
    }

    /// Returns the same range over other planes, such as these with their rows permuted.
    pub fn with_bits(&self, bits: Vec<Bit>) -> Int {
        Int::new(self.offset.clone(), bits).narrowed(&self.low, &self.high)
    }

    /// Records that the rows that matter lie in `low..=high`, and keeps the planes as they are.
    pub fn narrowed(mut self, low: &BigInt, high: &BigInt) -> Int {
        let low = low.max(&self.low).clone();
        let high = high.min(&self.high).clone();
        // If no row matters, the old range is as good as any.
        if low <= high {
            self.low = low;
            self.high = high;
        }
        self
    }

    /// Narrows the range as [`narrowed`](Int::narrowed) does, and drops the planes that it leaves at zero.
    pub fn within(self, low: &BigInt, high: &BigInt) -> Int {
        let mut narrow = self.narrowed(low, high);
        if narrow.low == narrow.high {
            return Int::constant(narrow.low);
        }
        narrow.bits.truncate(width_of(&(&narrow.high - &narrow.offset)));
        narrow.with_bits(narrow.bits.clone())
    }

    /// Returns the lowest `width` bits of this number minus `offset`.
    pub fn word(&self, graph: &Graph, offset: &BigInt, width: usize) -> Vec<Bit> {
        let difference = Graph::constant_word(&(&self.offset - offset), width);
        graph.add_words(&self.bits, &difference, Bit::ZERO, width)
    }

    /// Returns all bits of this number minus `offset`, which must not be above it.
    pub fn word_above(&self, graph: &Graph, offset: &BigInt) -> Vec<Bit> {
        self.word(graph, offset, width_of(&(&self.high - offset)))
    }

    /// Returns the same number in the fewest planes.
    pub fn tight(&self, graph: &Graph) -> Int {
        if self.bits.len() == width_of(&(&self.high - &self.low)) {
            return self.clone();
        }
        Int::new(self.low.clone(), self.word_above(graph, &self.low)).within(&self.low, &self.high)
    }

    /// Returns an offset at or below all the numbers, chosen so that few need an adder to reach it.
    pub fn common_offset<'a>(ints: impl IntoIterator<Item = &'a Int> + Clone) -> BigInt {
        let low = ints.clone().into_iter().map(|int| &int.low).min().cloned().unwrap_or_default();
        let secrets = ints.into_iter().filter(|int| !int.bits.is_empty() && int.offset <= low);
        match secrets.max_by_key(|int| int.bits.len()) {
            Some(widest) => widest.offset.clone(),
            None => low,
        }
    }

    /// Adds a public number, which only moves the offset.
    pub fn plus(&self, value: &BigInt) -> Int {
        Int { offset: &self.offset + value, bits: self.bits.clone(), low: &self.low + value, high: &self.high + value }
    }

    pub fn negate(&self, graph: &Graph) -> Int {
        let offset = BigInt::one() - &self.offset - (BigInt::one() << self.bits.len());
        let complement = self.bits.iter().map(|&bit| graph.not(bit)).collect();
        Int::new(offset, complement).narrowed(&-&self.high, &-&self.low)
    }

    pub fn less(&self, graph: &Graph, other: &Int) -> Bit {
        if self.high < other.low {
            return Bit::ONE;
        }
        if self.low >= other.high {
            return Bit::ZERO;
        }
        let offset = Int::common_offset([self, other]);
        graph.less_words(&self.word_above(graph, &offset), &other.word_above(graph, &offset))
    }

    pub fn equal(&self, graph: &Graph, other: &Int) -> Bit {
        if self.high < other.low || self.low > other.high {
            return Bit::ZERO;
        }
        let offset = Int::common_offset([self, other]);
        graph.equal_words(&self.word_above(graph, &offset), &other.word_above(graph, &offset))
    }

    /// Returns whether the number lies in `low..=high`.
    pub fn between(&self, graph: &Graph, low: &BigInt, high: &BigInt) -> Bit {
        let below = self.less(graph, &Int::constant(low.clone()));
        graph.and_not(self.less(graph, &Int::constant(high + 1)), below)
    }

    pub fn is_negative(&self, graph: &Graph) -> Bit {
        self.less(graph, &Int::constant(0))
    }

    pub fn is_zero(&self, graph: &Graph) -> Bit {
        self.equal(graph, &Int::constant(0))
    }

    pub fn select(graph: &Graph, condition: Bit, then: &Int, otherwise: &Int) -> Int {
        if let Some(condition) = condition.as_constant() {
            return if condition { then.clone() } else { otherwise.clone() };
        }
        let offset = Int::common_offset([then, otherwise]);
        let bits = graph.mux_words(condition, &then.word_above(graph, &offset), &otherwise.word_above(graph, &offset));
        let low = then.low().min(otherwise.low());
        let high = then.high().max(otherwise.high());
        Int::new(offset, bits).within(low, high)
    }

    /// Negates the number in the rows where `condition` is set.
    pub fn negate_if(&self, graph: &Graph, condition: Bit) -> Int {
        if let Some(condition) = condition.as_constant() {
            return if condition { self.negate(graph) } else { self.clone() };
        }
        let most = self.magnitude();
        let width = width_of(&most) + 1;
        let flipped: Vec<Bit> =
            self.word(graph, &BigInt::zero(), width).into_iter().map(|bit| graph.xor(bit, condition)).collect();
        let mut bits = graph.add_words(&flipped, &[], condition, width);
        // Flipping the sign bit turns two's complement into offset binary.
        bits[width - 1] = graph.not(bits[width - 1]);
        Int::new(-(BigInt::one() << (width - 1)), bits).within(&-&most, &most)
    }

    pub fn abs(&self, graph: &Graph) -> Int {
        if !self.low.is_negative() {
            return self.clone();
        }
        if !self.high.is_positive() {
            return self.negate(graph);
        }
        let bits = self.negate_if(graph, self.is_negative(graph)).word_above(graph, &BigInt::zero());
        Int::unsigned(bits).within(&BigInt::zero(), &self.magnitude())
    }

    /// Returns the largest absolute value in the range.
    pub fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }
}
