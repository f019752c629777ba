//! Mathematical functions of decimal numbers.
//!
//! An argument is a count of units of `10^-scale`, and a result one of `10^-out_scale`. Before it is rounded to those,
//! a result is within `10^-13 * (1 + |result|)` of the truth. The bit beside it is set for a fault: an argument outside
//! the domain, or a result beyond `10^24`. Such a row's number means nothing.

mod circular;
mod constants;
mod exponential;
mod float;
pub(crate) mod integers;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, ToPrimitive, Zero};

use self::circular::{Angle, COARSE, FINE};
use self::constants::{LN_2, LN_10, PI};
use self::exponential::{exp, ln};
use self::float::Float;
use self::integers::{assume, binary, clamp, few_values, look_up, round_off, ten_to};
use crate::graph::{Bit, Graph};
use crate::int::{Int, Quotient};

const LIMIT_DIGITS: u32 = 24;
/// The limit is below two to this power.
const LIMIT_BITS: usize = 80;
const QUOTIENT_BITS: usize = 56;
/// A power is rounded to this many bits, so that one which a double can hold is exact.
const POWER_BITS: usize = 53;
/// Two results are out of order by less than two to minus this power of their size.
const ORDER_BITS: usize = 44;
/// A whole power is exact while it has this many digits after the point, and its reciprocal for a quarter as many.
const EXACT_DIGITS: u64 = 48;

/// Units and their scale.
type Decimal<'a> = (&'a Int, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Sqrt,
    Cbrt,
    Ln,
    Log10,
    Log2,
    Exp,
    Sin,
    Cos,
    Tan,
    Cot,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Degrees,
    Radians,
}

pub fn apply(graph: &Graph, function: Function, x: &Int, scale: u32, out_scale: u32) -> (Int, Bit) {
    if let Some(table) = tabulated(graph, x, |x| apply(graph, function, x, scale, out_scale)) {
        return table;
    }
    let (low, high) = match function {
        Function::Sqrt => (BigInt::zero(), x.high().clone()),
        Function::Ln | Function::Log10 | Function::Log2 => (BigInt::one(), x.high().clone()),
        Function::Asin | Function::Acos => (-ten_to(scale), ten_to(scale)),
        _ => (x.low().clone(), x.high().clone()),
    };
    let Some((x, outside)) = restricted(graph, x, low, high) else { return always_faulty() };
    let at = |x: &Int| evaluate(graph, function, (x, scale), out_scale);
    let (mut value, fault) = at(&x);
    if value.as_constant().is_none() {
        value = match function {
            Function::Tan | Function::Cot => value,
            Function::Sin | Function::Cos => {
                bounded(graph, value, [-1, 1].map(|end| ten_to(out_scale) * end), out_scale)
            }
            _ => bounded(graph, value, extremes(&x, &[BigInt::zero()]).map(|x| at(&x).0.low().clone()), out_scale),
        };
    }
    (value, graph.or(outside, fault))
}

/// It is a fault if the base is negative and the exponent not whole, or the base zero and the exponent negative.
pub fn power(graph: &Graph, base: (&Int, u32), exponent: (&Int, u32), out_scale: u32) -> (Int, Bit) {
    if let Some(table) = tabulated_pair(graph, base, exponent, |base, exponent| power(graph, base, exponent, out_scale))
    {
        return table;
    }
    let (quotient, rest) = exponent.0.floor_divide_with_rest(graph, &ten_to(exponent.1));
    let whole = rest.is_zero(graph);
    let count = quotient.as_constant().filter(|_| whole == Bit::ONE).and_then(BigInt::to_i32);
    if let Some(exact) = count.and_then(|count| whole_power(graph, base, count, out_scale)) {
        return exact;
    }
    let negative = base.0.is_negative(graph);
    let zero = base.0.is_zero(graph);
    let size = assume(&base.0.abs(graph), 1, base.0.magnitude());
    let at = |size: &Int, units: &Int| {
        let logarithm = ln(graph, (size, base.1)).times(graph, &Float::from_decimal(graph, units, exponent.1));
        exp(graph, &logarithm).rounded(graph, POWER_BITS).to_decimal(graph, out_scale)
    };
    let (mut value, too_large) = at(&size, exponent.0);
    if value.as_constant().is_none() {
        let corners = corners(&size, &[], exponent.0).map(|(size, units)| at(&size, &units).0.low().clone());
        value = bounded(graph, value, corners, out_scale);
    }
    let of_zero = Int::from_bit(exponent.0.is_zero(graph)).times(graph, &ten_to(out_scale));
    let odd = graph.parity(quotient.word(graph, &BigInt::zero(), 1));
    let value = Int::select(graph, zero, &of_zero, &value.negate_if(graph, graph.and(negative, odd)));
    let fault = graph.or(too_large, graph.and_not(negative, whole));
    (value, graph.mux(zero, exponent.0.is_negative(graph), fault))
}

/// The angle of the point `(x, y)`, from `-pi` to `pi`.
pub fn atan2(graph: &Graph, y: (&Int, u32), x: (&Int, u32), out_scale: u32) -> Int {
    if let Some((table, _)) = tabulated_pair(graph, y, x, |y, x| (atan2(graph, y, x, out_scale), Bit::ZERO)) {
        return table;
    }
    let [rise, run] = [y, x].map(|(units, scale)| units.times(graph, &ten_to(y.1.max(x.1) - scale)));
    let (angle, _) = circular::direction(graph, &rise, &run).to_decimal(graph, out_scale);
    let widest = (&*PI * ten_to(out_scale)) >> (constants::POINT + usize::from(!run.low().is_negative()));
    bounded(graph, angle, [-&widest - 1, widest + 1], out_scale)
}

/// The logarithm of `x` to any positive base but one.
pub fn log(graph: &Graph, base: (&Int, u32), x: (&Int, u32), out_scale: u32) -> (Int, Bit) {
    if let Some(table) = tabulated_pair(graph, base, x, |base, x| log(graph, base, x, out_scale)) {
        return table;
    }
    let positive = |units: &Int| restricted(graph, units, BigInt::one(), units.high().clone());
    let (Some((radix, bad_base)), Some((units, bad_x))) = (positive(base.0), positive(x.0)) else {
        return always_faulty();
    };
    let one = ten_to(base.1);
    let at = |radix: &Int, units: &Int| {
        ln(graph, (units, x.1)).over(graph, &ln(graph, (radix, base.1)), QUOTIENT_BITS).to_decimal(graph, out_scale)
    };
    let (mut value, too_large) = at(&radix, &units);
    if value.as_constant().is_none() {
        let corners = corners(&radix, &[&one - 1, &one + 1], &units).filter(|(radix, _)| *radix.low() != one);
        value = bounded(graph, value, corners.map(|(radix, units)| at(&radix, &units).0.low().clone()), out_scale);
    }
    (value, graph.any([bad_base, bad_x, radix.equal(graph, &Int::constant(one)), too_large]))
}

/// `xy / sqrt(xx * yy)`, where that is known to lie from -1 to 1. It is a fault if `xx` or `yy` is zero.
pub fn correlation(graph: &Graph, [xy, xx, yy]: [(&Int, u32); 3], out_scale: u32) -> (Int, Bit) {
    const ROOT_BITS: usize = 46;
    let [both, x, y] = [xy, xx, yy].map(|(units, _)| Float::from_fixed(graph, units, 0));
    let spreads = x.times(graph, &y).times(graph, &Float::ratio(&ten_to(2 * xy.1), &ten_to(xx.1 + yy.1)));
    let square = both.times(graph, &both).over(graph, &spreads, QUOTIENT_BITS).magnitude(graph, 1, 2 * ROOT_BITS);
    let size = round_off(graph, &floor_sqrt(graph, &square).times(graph, &ten_to(out_scale)), ROOT_BITS);
    let size = assume(&size, 0, ten_to(out_scale));
    (size.negate_if(graph, both.negative), graph.or(x.is_zero(graph), y.is_zero(graph)))
}

/// The square root of a number that is not negative, rounded down.
pub fn floor_sqrt(graph: &Graph, x: &Int) -> Int {
    let [low, high] = [x.low(), x.high()].map(|end| if end.is_negative() { BigInt::zero() } else { end.sqrt() });
    if low == high {
        return Int::constant(low);
    }
    // One bit of the root a step, without restoring: the sign of the rest says whether the next step adds or subtracts.
    let mut root = Vec::new();
    let mut rest = Vec::new();
    let mut fits = Bit::ONE;
    for pair in binary(graph, x).chunks(2).rev() {
        rest.splice(0..0, [pair[0], pair.get(1).copied().unwrap_or(Bit::ZERO)]);
        let flipped = root.iter().map(|&bit| graph.xor(bit, fits));
        let term: Vec<Bit> = [Bit::ONE; 2].into_iter().chain(flipped).chain([fits]).collect();
        rest = graph.add_words(&rest, &term, Bit::ZERO, term.len());
        fits = graph.not(rest[term.len() - 1]);
        root.insert(0, fits);
    }
    Int::unsigned(root).within(&low, &high)
}

/// The function of an argument inside its domain.
fn evaluate(graph: &Graph, function: Function, x: Decimal, out_scale: u32) -> (Int, Bit) {
    let (units, scale) = x;
    let float = || Float::from_decimal(graph, units, scale);
    let mut pole = Bit::ZERO;
    let result = match function {
        Function::Sqrt => {
            let square = units.times(graph, &(ten_to((2 * out_scale).saturating_sub(scale)) * 4));
            let halves = floor_sqrt(graph, &square.floor_divide(graph, &ten_to(scale.saturating_sub(2 * out_scale))));
            return limited(graph, &round_off(graph, &halves, 1), out_scale);
        }
        Function::Cbrt => {
            let third = ln(graph, (&units.abs(graph), scale)).times(graph, &Float::ratio(&1.into(), &3.into()));
            let root = exp(graph, &third).rounded(graph, POWER_BITS);
            let mantissa = Int::select(graph, units.is_zero(graph), &Int::constant(0), &root.mantissa);
            Float { negative: units.is_negative(graph), mantissa, ..root }
        }
        Function::Ln => ln(graph, x),
        Function::Log10 => ln(graph, x).times(graph, &Float::reciprocal_of(&LN_10)),
        Function::Log2 => ln(graph, x).times(graph, &Float::reciprocal_of(&LN_2)),
        Function::Exp => exp(graph, &float()),
        Function::Sin => Angle::new(graph, x, COARSE).sine(graph),
        Function::Cos => Angle::new(graph, x, COARSE).cosine(graph),
        Function::Tan | Function::Cot => {
            let angle = Angle::new(graph, x, FINE);
            let sine = angle.sine(graph);
            let cosine = angle.cosine(graph);
            let (above, below) = if function == Function::Tan { (sine, cosine) } else { (cosine, sine) };
            pole = below.is_zero(graph);
            above.over(graph, &below, QUOTIENT_BITS)
        }
        Function::Asin | Function::Acos => {
            let (own, other) = circular::legs(graph, x);
            let (rise, run) = if function == Function::Asin { (own, other) } else { (other, own) };
            circular::direction(graph, &rise, &run)
        }
        Function::Atan => circular::direction(graph, units, &Int::constant(ten_to(scale))),
        Function::Sinh => exponential::hyperbolic(graph, &float(), -1).with_sign(units.is_negative(graph)),
        Function::Cosh => exponential::hyperbolic(graph, &float(), 1),
        Function::Tanh => exponential::tanh(graph, &float()),
        Function::Degrees | Function::Radians => {
            let half_turn = constants::one() * 180;
            let (to, from) = if function == Function::Degrees { (&half_turn, &*PI) } else { (&*PI, &half_turn) };
            Float::from_fixed(graph, units, 0).times(graph, &Float::ratio(to, &(from * ten_to(scale))))
        }
    };
    let (value, too_large) = result.to_decimal(graph, out_scale);
    (value, graph.or(too_large, pole))
}

/// `base^count` by exact multiplication, if that stays narrow enough.
fn whole_power(graph: &Graph, (base, scale): Decimal, count: i32, out_scale: u32) -> Option<(Int, Bit)> {
    let times = count.unsigned_abs();
    let most_digits = if count < 0 { EXACT_DIGITS / 4 } else { EXACT_DIGITS };
    if times as usize > LIMIT_BITS || u64::from(times) * u64::from(scale) > most_digits {
        return None;
    }
    if count == 0 {
        return Some((Int::constant(ten_to(out_scale)), Bit::ZERO));
    }
    let size = base.abs(graph);
    let digits = times * scale;
    let raised = |size: &Int| {
        (0..times.ilog2()).rev().fold(size.clone(), |power, bit| {
            let square = power.multiply(graph, &power);
            if times >> bit & 1 == 1 { square.multiply(graph, size) } else { square }
        })
    };
    let (value, fault) = if count > 0 {
        let Some((size, fault)) = restricted(graph, &size, BigInt::zero(), limit(digits).nth_root(times)) else {
            return Some(always_faulty());
        };
        let halves = raised(&size).times(graph, &(ten_to(out_scale.saturating_sub(digits)) * 2));
        (round_off(graph, &halves.floor_divide(graph, &ten_to(digits.saturating_sub(out_scale))), 1), fault)
    } else {
        // From this size on, the reciprocal rounds to zero.
        let dividend = ten_to(digits + out_scale);
        let size = clamp(graph, &size, (&dividend * 2u32).nth_root(times) + 1);
        (Int::constant(dividend).divide(graph, &raised(&size), Quotient::Rounded, None), base.is_zero(graph))
    };
    Some((if times.is_odd() { value.negate_if(graph, base.is_negative(graph)) } else { value }, fault))
}

/// The largest result, in units.
fn limit(scale: u32) -> BigInt {
    ten_to(LIMIT_DIGITS + scale)
}

/// A result that is not negative, and whether it passes the limit.
fn limited(graph: &Graph, value: &Int, scale: u32) -> (Int, Bit) {
    restricted(graph, value, BigInt::zero(), limit(scale)).unwrap_or((Int::constant(limit(scale)), Bit::ONE))
}

fn always_faulty() -> (Int, Bit) {
    (Int::constant(0), Bit::ONE)
}

/// The number in the rows where it lies in `low..=high`, and whether it does not. `None` if it never does.
fn restricted(graph: &Graph, x: &Int, low: BigInt, high: BigInt) -> Option<(Int, Bit)> {
    let inside = if low > high { Bit::ZERO } else { x.between(graph, &low, &high) };
    (inside != Bit::ZERO).then(|| (assume(x, low, high), graph.not(inside)))
}

/// The ends of the number's range, and those `turns` of a function that lie between them.
fn extremes(x: &Int, turns: &[BigInt]) -> impl Iterator<Item = Int> + use<> {
    let inside = turns.iter().filter(|&turn| x.low() < turn && turn < x.high());
    inside.chain([x.low(), x.high()]).cloned().map(Int::constant).collect::<Vec<Int>>().into_iter()
}

fn corners(a: &Int, turns: &[BigInt], b: &Int) -> impl Iterator<Item = (Int, Int)> + use<> {
    let b = b.clone();
    extremes(a, turns).flat_map(move |a| extremes(&b, &[]).map(move |b| (a.clone(), b)))
}

/// A result whose true value lies between the least and the greatest of `extremes`.
fn bounded(graph: &Graph, value: Int, extremes: impl IntoIterator<Item = BigInt>, scale: u32) -> Int {
    let extremes: Vec<BigInt> = extremes.into_iter().collect();
    let (Some(low), Some(high)) = (extremes.iter().min(), extremes.iter().max()) else { return value };
    let slack = |end: &BigInt| ((end.abs() + ten_to(scale)) >> ORDER_BITS) + 1;
    assume(&value, low - slack(low), high + slack(high)).tight(graph)
}

/// The function as a table of its constant results, if `x` has few values.
fn tabulated(graph: &Graph, x: &Int, function: impl Fn(&Int) -> (Int, Bit)) -> Option<(Int, Bit)> {
    let results: Vec<(Int, Bit)> = few_values(x)?.map(|x| function(&x)).collect();
    // A faulty entry borrows a sound one's value, so as not to widen the range.
    let Some((sound, _)) = results.iter().find(|(_, fault)| *fault == Bit::ZERO) else { return Some(always_faulty()) };
    let entry = |(value, fault): &(Int, Bit)| match fault {
        &Bit::ZERO => (value.low().clone(), BigInt::zero()),
        _ => (sound.low().clone(), BigInt::one()),
    };
    let (values, faults): (Vec<BigInt>, Vec<BigInt>) = results.iter().map(entry).unzip();
    Some((look_up(graph, x, &values), look_up(graph, x, &faults).equal(graph, &Int::constant(1))))
}

/// The function as a table, if one argument is a constant and the other has few values.
fn tabulated_pair(
    graph: &Graph,
    a: Decimal,
    b: Decimal,
    function: impl Fn(Decimal, Decimal) -> (Int, Bit),
) -> Option<(Int, Bit)> {
    match (a.0.as_constant(), b.0.as_constant()) {
        (Some(_), _) => tabulated(graph, b.0, |units| function(a, (units, b.1))),
        (_, Some(_)) => tabulated(graph, a.0, |units| function((units, a.1), b)),
        _ => None,
    }
}
