//! Exact decimals, held as boolean shares (planes), as arithmetic shares (in a ring), or both.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, Zero};
use orq_circuit::{Bit, Graph, Int, Num, Quotient};

use super::word::merge_words;
use crate::logical::{Rounding, power_of_ten};

/// The least and the greatest value.
pub type Range = (BigInt, BigInt);

/// Converting one bit to a ring costs as much as this many AND gates, for each bit of the ring.
const BIT_CONVERSION_GATES: f64 = 0.3;
/// A product in a ring, with its conversion back to bits, costs this many for each bit of the ring.
const RING_PRODUCT_GATES: f64 = 2.4;
/// Taking bits to a ring costs the square of their number. So a sum with a wider term, such as a quotient, is offered in
/// bits even if the other term must be converted.
const MAX_CHEAPLY_CONVERTED_BITS: usize = 64;

/// Comparisons want bits, and sums and products want a ring. An operation gives every form that is cheap to give;
/// the one that nothing reads is never computed, and a missing one is converted when it is asked for.
#[derive(Clone, Debug)]
pub struct Number {
    /// This many digits follow the point. The range is in units of the last one.
    pub scale: u32,
    pub low: BigInt,
    pub high: BigInt,
    /// The boolean form.
    int: Option<Int>,
    /// The arithmetic form.
    num: Option<Num>,
    /// A sum keeps the range of its terms, which bounds their mean.
    pub terms: Option<Range>,
    /// A partial sum keeps the range of its total over any of the rows.
    pub total: Option<Range>,
}

impl Number {
    pub fn constant(graph: &Graph, units: BigInt, scale: u32) -> Number {
        Number::from_int(Int::constant(units.clone()), scale).with_num(graph.num(units))
    }

    pub fn from_int(int: Int, scale: u32) -> Number {
        let low = int.low().clone();
        let high = int.high().clone();
        Number { scale, low, high, int: Some(int), num: None, terms: None, total: None }
    }

    pub fn from_num(graph: &Graph, num: Num, range: Range, scale: u32) -> Number {
        let (low, high) = range;
        match graph.num_constant(num) {
            _ if low == high => Number::constant(graph, low, scale),
            Some(units) => Number::constant(graph, units, scale),
            None => Number { scale, low, high, int: None, num: Some(num), terms: None, total: None },
        }
    }

    pub fn with_num(self, num: Num) -> Number {
        Number { num: Some(num), ..self }
    }

    /// Returns a number in those of the forms that are given. At least one must be.
    fn in_forms(graph: &Graph, int: Option<Int>, num: Option<Num>, range: Range, scale: u32) -> Number {
        match int {
            Some(int) => Number { num, ..Number::from_int(int.narrowed(&range.0, &range.1), scale) },
            None => Number::from_num(graph, num.unwrap_or_else(|| graph.num(0)), range, scale),
        }
    }

    pub fn range(&self) -> Range {
        (self.low.clone(), self.high.clone())
    }

    /// Returns the boolean form, which is converted from the arithmetic one if it is missing.
    pub fn int(&self, graph: &Graph) -> Int {
        self.int.clone().unwrap_or_else(|| Int::from_num(graph, self.num(graph), &self.low, &self.high))
    }

    /// Returns the arithmetic form, which is converted from the boolean one if it is missing.
    pub fn num(&self, graph: &Graph) -> Num {
        match (self.num, &self.int) {
            (Some(num), _) => num,
            (None, Some(int)) => int.to_num(graph),
            (None, None) => graph.num(0),
        }
    }

    pub fn as_constant(&self) -> Option<&BigInt> {
        self.int.as_ref()?.as_constant()
    }

    pub fn has_int(&self) -> bool {
        self.int.is_some()
    }

    fn has_num(&self) -> bool {
        self.num.is_some() || self.as_constant().is_some()
    }

    /// Returns the bits that tell its values apart.
    pub fn width(&self) -> usize {
        (&self.high - &self.low).bits() as usize
    }

    /// Returns the bits that a ring needs to hold it, with room for a sign.
    pub fn ring_bits(&self) -> u64 {
        (self.width() as u64).max(self.low.bits()).max(self.high.bits())
    }

    /// Records that the rows that matter lie in a range. A number with no bits yet keeps its range, so that all its
    /// readers share one conversion.
    pub fn narrowed(&self, low: &BigInt, high: &BigInt) -> Number {
        let Some(int) = self.int.clone().map(|int| int.narrowed(low, high)) else { return self.clone() };
        Number { low: int.low().clone(), high: int.high().clone(), int: Some(int), ..self.clone() }
    }

    /// Returns the number after its rows have moved. A form that is missing is made on the side with fewer rows.
    pub fn moved(
        &self,
        graph: &Graph,
        grows: bool,
        bits: &dyn Fn(Bit) -> Bit,
        numbers: Option<&dyn Fn(Num) -> Num>,
    ) -> Number {
        if let Some(units) = self.as_constant() {
            // Its arithmetic form may not have folded, and would keep its old rows.
            return Number { total: None, num: Some(graph.num(units.clone())), ..self.clone() };
        }
        // A few bits are cheaper to move and convert than a whole ring is to move.
        let most_bits = if self.num.is_some() { 2 } else { 6 };
        let few_bits = self.int.is_some() && self.width() <= most_bits;
        let numbers = numbers.filter(|_| !few_bits && (grows || self.num.is_some()));
        let mut int = None;
        if grows || self.int.is_some() || numbers.is_none() {
            let unmoved = self.int(graph);
            int = Some(unmoved.with_bits(unmoved.bits().iter().map(|&bit| bits(bit)).collect()));
        }
        let num = numbers.map(|numbers| numbers(self.num(graph)));
        Number { terms: self.terms.clone(), ..Number::in_forms(graph, int, num, self.range(), self.scale) }
    }

    /// One number made from the rows of several of one scale.
    pub fn merged(
        graph: &Graph,
        parts: &[Number],
        bits: &dyn Fn(&[Bit]) -> Bit,
        numbers: &dyn Fn(&[Num]) -> Num,
    ) -> Number {
        let low = parts.iter().map(|part| &part.low).min().cloned().unwrap_or_default();
        let high = parts.iter().map(|part| &part.high).max().cloned().unwrap_or_default();
        let ints: Option<Vec<&Int>> = parts.iter().map(|part| part.int.as_ref()).collect();
        let int = ints.map(|ints| {
            let offset = Int::common_offset(ints.iter().copied());
            let words: Vec<Vec<Bit>> = ints.iter().map(|int| int.word_above(graph, &offset)).collect();
            Int::new(offset, merge_words(&words, bits))
        });
        let in_ring = int.is_none() || parts.iter().all(Number::has_num);
        let num = in_ring.then(|| numbers(&parts.iter().map(|part| part.num(graph)).collect::<Vec<_>>()));
        Number::in_forms(graph, int, num, (low, high), parts.first().map_or(0, |part| part.scale))
    }

    fn times(&self, graph: &Graph, factor: &BigInt, scale: u32) -> Number {
        if factor.is_one() {
            return Number { scale, ..self.clone() };
        }
        let a = &self.low * factor;
        let b = &self.high * factor;
        let int = self.int.as_ref().map(|int| int.times(graph, factor));
        let num = self.has_num().then(|| graph.scale(self.num(graph), factor));
        Number::in_forms(graph, int, num, if a <= b { (a, b) } else { (b, a) }, scale)
    }

    /// Returns the same value with at least `scale` digits after the point.
    pub fn at_scale(&self, graph: &Graph, scale: u32) -> Number {
        self.times(graph, &power_of_ten(scale.saturating_sub(self.scale)), scale.max(self.scale))
    }

    /// Returns the bits of the value in units of `scale` digits, which is at least its own.
    pub fn int_at(&self, graph: &Graph, scale: u32) -> Int {
        let int = self.int(graph);
        if scale == self.scale { int } else { int.times(graph, &power_of_ten(scale - self.scale)) }
    }

    /// Returns the bits of both in one unit.
    pub fn aligned_ints(&self, graph: &Graph, other: &Number) -> (Int, Int) {
        let scale = self.scale.max(other.scale);
        (self.int_at(graph, scale), other.int_at(graph, scale))
    }

    pub fn add(&self, graph: &Graph, other: &Number, subtract: bool) -> Number {
        let a = self.at_scale(graph, other.scale);
        let b = other.at_scale(graph, self.scale);
        let range = if subtract { (&a.low - &b.high, &a.high - &b.low) } else { (&a.low + &b.low, &a.high + &b.high) };
        let have_bits = a.has_int() && b.has_int();
        let is_dear_in_ring = |term: &Number| !term.has_num() && term.width() > MAX_CHEAPLY_CONVERTED_BITS;
        let mut int = None;
        if have_bits || is_dear_in_ring(&a) || is_dear_in_ring(&b) {
            let first = a.int(graph);
            let second = b.int(graph);
            int = Some(if subtract { first.subtract(graph, &second) } else { first.add(graph, &second) });
        }
        let in_ring = !have_bits || (a.has_num() && b.has_num());
        let num = in_ring.then(|| {
            if subtract { graph.subtract(a.num(graph), b.num(graph)) } else { graph.add(a.num(graph), b.num(graph)) }
        });
        Number::in_forms(graph, int, num, range, a.scale)
    }

    pub fn multiply(&self, graph: &Graph, other: &Number) -> Number {
        let scale = self.scale + other.scale;
        if let Some(factor) = self.as_constant() {
            return other.times(graph, factor, scale);
        }
        if let Some(factor) = other.as_constant() {
            return self.times(graph, factor, scale);
        }
        let mut corners =
            [&self.low * &other.low, &self.low * &other.high, &self.high * &other.low, &self.high * &other.high];
        corners.sort();
        let [mut low, _, _, high] = corners;
        if self.int == other.int && self.num == other.num {
            low = low.max(BigInt::zero());
        }
        let converted: usize =
            [self, other].iter().filter(|factor| !factor.has_num()).map(|factor| factor.width()).sum();
        let ring_gates = (&high - &low).bits() as f64 * (RING_PRODUCT_GATES + BIT_CONVERSION_GATES * converted as f64);
        let boolean_gates = (2 * self.width() * other.width()) as f64;
        let int = match (&self.int, &other.int) {
            (Some(a), Some(b)) if boolean_gates < ring_gates => Some(a.multiply(graph, b)),
            _ => None,
        };
        let by_one_bit = self.width().min(other.width()) == 1;
        let in_ring = int.is_none() || converted == 0 || by_one_bit;
        let num = in_ring.then(|| graph.multiply(self.num(graph), other.num(graph)));
        Number::in_forms(graph, int, num, (low, high), scale)
    }

    /// Returns the quotient with `scale` digits after the point, and whether the divisor is zero. `is_mean` says that
    /// the divisor counts this sum's terms.
    pub fn divide(&self, graph: &Graph, divisor: &Number, scale: u32, how: Quotient, is_mean: bool) -> (Number, Bit) {
        let wanted = scale + divisor.scale;
        let dividend = self.int_at(graph, wanted.max(self.scale));
        let by = divisor.int_at(graph, divisor.scale + self.scale.saturating_sub(wanted));
        let mean = self.terms.as_ref().filter(|_| is_mean).map(|(low, high)| {
            let up = power_of_ten(scale);
            let down = power_of_ten(self.scale);
            ((low * &up).div_floor(&down), (high * up).div_ceil(&down))
        });
        let bound = mean.as_ref().map(|(low, high)| low.abs().max(high.abs()));
        let mut quotient = dividend.divide(graph, &by, how, bound.as_ref());
        if let Some((low, high)) = &mean {
            quotient = quotient.within(low, high);
        }
        (Number::from_int(quotient, scale), by.is_zero(graph))
    }

    /// Keeps `digits` digits after the point, or clears some before it if `digits` is negative.
    pub fn round(&self, graph: &Graph, digits: i32, how: Rounding) -> Number {
        let Ok(dropped @ 1..) = u32::try_from(i64::from(self.scale) - i64::from(digits)) else { return self.clone() };
        let int = self.int(graph);
        let unit = power_of_ten(dropped);
        let rounded = match how {
            Rounding::Floor => int.floor_divide(graph, &unit),
            Rounding::Ceiling => int.plus(&(&unit - 1)).floor_divide(graph, &unit),
            Rounding::TowardZero => int.divide(graph, &Int::constant(unit), Quotient::Truncated, None),
            Rounding::NearestEven => {
                // Rounding half up is one too high only at a tie above an even number.
                let (up, rest) = int.plus(&(&unit / 2)).floor_divide_with_rest(graph, &unit);
                let is_odd = graph.parity(up.word(graph, &BigInt::zero(), 1));
                up.subtract(graph, &Int::from_bit(graph.and(is_odd, rest.is_zero(graph))))
            }
            Rounding::Nearest => {
                // One less below zero makes rounding half up into rounding half away from zero.
                let nudged = int.subtract(graph, &Int::from_bit(int.is_negative(graph)));
                nudged.plus(&(&unit / 2)).floor_divide(graph, &unit)
            }
        };
        let scale = digits.max(0) as u32;
        Number::from_int(rounded, scale).times(graph, &power_of_ten(digits.min(0).unsigned_abs()), scale)
    }

    /// Returns the nearest number from `low` to `high`, which are in units of `scale` digits. It compares the planes
    /// whatever range they are believed to have, since a sensitivity rests on it.
    pub fn clamped(&self, graph: &Graph, low: &BigInt, high: &BigInt, scale: u32) -> Number {
        let rounded = self.round(graph, scale as i32, Rounding::Nearest).int_at(graph, scale);
        let value = Int::new(rounded.offset().clone(), rounded.bits().to_vec());
        let least = Int::constant(low.clone());
        let greatest = Int::constant(high.clone());
        let raised = Int::select(graph, value.less(graph, &least), &least, &value);
        let clamped = Int::select(graph, greatest.less(graph, &value), &greatest, &raised);
        Number::from_int(clamped.within(low, high).tight(graph), scale)
    }

    /// Returns the number in a narrower range, given in its own units, and whether it lies there.
    pub fn within(&self, graph: &Graph, low: &BigInt, high: &BigInt) -> (Number, Bit) {
        if *low <= self.low && self.high <= *high {
            return (self.clone(), Bit::ONE);
        }
        let int = self.int(graph);
        let fits = int.between(graph, low, high);
        (Number { num: self.num, ..Number::from_int(int.within(low, high).tight(graph), self.scale) }, fits)
    }
}
