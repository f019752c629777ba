//! Secret integers of exactly the width that their ranges need.

mod divide;
mod sum;

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};
use orq_meter::spend;

pub use divide::Quotient;
pub use sum::WeightedSum;

use crate::graph::{Bit, Graph, Num};

/// The bits of an unsigned word that can hold `span`.
fn width_of(span: &BigInt) -> usize {
    if span.is_negative() { 0 } else { span.bits() as usize }
}

/// For each row, a public offset plus an unsigned word, known to lie in a public range.
///
/// The range binds only the rows that matter. A row that is invalid or NULL may hold any bits, and so may whatever is
/// computed from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    offset: BigInt,
    bits: Vec<Bit>,
    low: BigInt,
    high: BigInt,
}

impl Int {
    pub fn constant(value: impl Into<BigInt>) -> Int {
        spend(10);
        let value = value.into();
        Int { offset: value.clone(), bits: Vec::new(), low: value.clone(), high: value }
    }

    /// `offset` plus the word `bits`, lowest first.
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

    /// The number in `low..=high` that `num` holds.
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

    /// The word above [`offset`](Int::offset). Its order is the numbers' order.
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

    /// The same range over other planes, such as these in another order.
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

    /// As [`narrowed`](Int::narrowed), and drops the planes that the range leaves at zero.
    pub fn within(self, low: &BigInt, high: &BigInt) -> Int {
        let mut narrow = self.narrowed(low, high);
        if narrow.low == narrow.high {
            return Int::constant(narrow.low);
        }
        narrow.bits.truncate(width_of(&(&narrow.high - &narrow.offset)));
        narrow.with_bits(narrow.bits.clone())
    }

    /// The lowest `width` bits of this number minus `offset`.
    pub fn word(&self, graph: &Graph, offset: &BigInt, width: usize) -> Vec<Bit> {
        graph.add_words(&self.bits, &Graph::constant_word(&(&self.offset - offset), width), Bit::ZERO, width)
    }

    /// All of this number minus `offset`, which must not be above it.
    pub fn word_above(&self, graph: &Graph, offset: &BigInt) -> Vec<Bit> {
        self.word(graph, offset, width_of(&(&self.high - offset)))
    }

    /// The same number in the fewest planes.
    pub fn tight(&self, graph: &Graph) -> Int {
        if self.bits.len() == width_of(&(&self.high - &self.low)) {
            return self.clone();
        }
        Int::new(self.low.clone(), self.word_above(graph, &self.low)).within(&self.low, &self.high)
    }

    /// An offset at or below all the numbers, chosen so that few need an adder to reach it.
    pub fn common_offset<'a>(ints: impl IntoIterator<Item = &'a Int> + Clone) -> BigInt {
        let low = ints.clone().into_iter().map(|int| &int.low).min().cloned().unwrap_or_default();
        let secret = ints.into_iter().filter(|int| !int.bits.is_empty() && int.offset <= low);
        secret.max_by_key(|int| int.bits.len()).map_or(low.clone(), |int| int.offset.clone())
    }

    pub fn plus(&self, value: &BigInt) -> Int {
        Int { offset: &self.offset + value, bits: self.bits.clone(), low: &self.low + value, high: &self.high + value }
    }

    pub fn negate(&self, graph: &Graph) -> Int {
        let offset = BigInt::one() - &self.offset - (BigInt::one() << self.bits.len());
        Int::new(offset, self.bits.iter().map(|&bit| graph.not(bit)).collect()).narrowed(&-&self.high, &-&self.low)
    }

    pub fn add(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with(self, 1).with(other, 1).finish(graph)
    }

    pub fn subtract(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with(self, 1).with(other, -1).finish(graph)
    }

    pub fn times(&self, graph: &Graph, factor: &BigInt) -> Int {
        WeightedSum::default().with(self, factor.clone()).finish(graph)
    }

    pub fn multiply(&self, graph: &Graph, other: &Int) -> Int {
        WeightedSum::default().with_product(graph, self, other).finish(graph)
    }

    pub fn less(&self, graph: &Graph, other: &Int) -> Bit {
        if self.high < other.low || self.low >= other.high {
            return Bit::constant(self.high < other.low);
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

    /// Whether the number lies in `low..=high`.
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
        Int::new(offset, bits).within((&then.low).min(&otherwise.low), (&then.high).max(&otherwise.high))
    }

    /// The number, negated in the rows where `condition` is set.
    pub fn negate_if(&self, graph: &Graph, condition: Bit) -> Int {
        if let Some(condition) = condition.as_constant() {
            return if condition { self.negate(graph) } else { self.clone() };
        }
        let most = self.magnitude();
        let width = width_of(&most) + 1;
        let flipped: Vec<Bit> =
            self.word(graph, &BigInt::zero(), width).into_iter().map(|bit| graph.xor(bit, condition)).collect();
        // Flipping the sign bit turns two's complement into an offset word.
        let mut bits = graph.add_words(&flipped, &[], condition, width);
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

    /// The largest absolute value in the range.
    pub fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }
}
