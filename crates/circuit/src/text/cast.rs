//! Numbers and dates as text, and back.

use num_bigint::BigInt;

use super::search::byte_is;
use super::{Byte, Text, constant_byte, flags};
use crate::calendar::{self, Field};
use crate::graph::{Bit, Graph};
use crate::int::{Int, WeightedSum};
use crate::math::integers::{assume, binary_of_width, shift_down, ten_to};

const BLANKS: &str = " \t\n\x0b\x0c\r";
/// The low bits of an ASCII digit, which hold its value.
const DIGIT_BITS: usize = 4;

/// The `count` decimal digits of a number below `10^count`.
fn decimal_digits(graph: &Graph, number: &Int, count: u32) -> Text {
    if count == 1 {
        let mut byte = constant_byte(b'0');
        byte[..DIGIT_BITS].copy_from_slice(&binary_of_width(graph, number, DIGIT_BITS));
        return Text { bytes: vec![byte] };
    }
    let (high, low) = number.floor_divide_with_rest(graph, &ten_to(count / 2));
    joined(&[decimal_digits(graph, &high, count - count / 2), decimal_digits(graph, &low, count / 2)], "")
}

/// Texts that fill all their bytes, one after another.
fn joined(parts: &[Text], separator: &str) -> Text {
    let parts: Vec<&[Byte]> = parts.iter().map(|part| &part.bytes[..]).collect();
    Text { bytes: parts.join(&Text::constant(separator).bytes[..]) }
}

/// A number with `scale` digits after the point and at least `whole` before it.
fn format_number(graph: &Graph, units: &Int, scale: u32, whole: u32) -> Text {
    let magnitude = units.abs(graph);
    let count = (magnitude.high().to_string().len() as u32).max(scale + whole);
    let mut text = decimal_digits(graph, &magnitude, count);
    let optional = &text.bytes[..(count - scale - whole) as usize];
    let begun = flags::any_so_far(graph, optional.iter().map(|byte| graph.any(byte[..DIGIT_BITS].to_vec())).collect());
    let zeros = flags::run_length(graph, &begun.into_iter().map(|begun| graph.not(begun)).collect::<Vec<Bit>>());
    if scale > 0 {
        text.bytes.insert((count - scale) as usize, constant_byte(b'.'));
    }
    let unsigned = text.without_bytes(graph, &zeros);
    Text::select(graph, units.is_negative(graph), &joined(&[Text::constant("-"), unsigned.clone()], ""), &unsigned)
}

pub(super) fn is_digit(graph: &Graph, byte: &Byte) -> Bit {
    let past_nine = graph.and(byte[3], graph.or(byte[2], byte[1]));
    graph.and_not(graph.equal_words(&byte[DIGIT_BITS..], &constant_byte(b'0')[DIGIT_BITS..]), past_nine)
}

/// The number that the digits spell, highest first.
fn value_of<'a>(graph: &Graph, digits: impl DoubleEndedIterator<Item = &'a [Bit]>) -> Int {
    let add = |sum: WeightedSum, (digit, place): (&[Bit], u32)| {
        sum.with(&assume(&Int::unsigned(digit[..DIGIT_BITS].to_vec()), 0, 9), ten_to(place))
    };
    digits.rev().zip(0..).fold(WeightedSum::default(), add).finish(graph)
}

impl Text {
    /// A number of units of `10^-scale`, with all its `scale` digits after the point.
    pub fn from_number(graph: &Graph, units: &Int, scale: u32) -> Text {
        format_number(graph, units, scale, 1)
    }

    /// `YYYY-MM-DD`, for days since 1970.
    pub fn from_date(graph: &Graph, days: &Int) -> Text {
        let [month, day] = [Field::Month, Field::Day].map(|field| calendar::extract(graph, field, days));
        let rest = [Text::constant(""), decimal_digits(graph, &month, 2), decimal_digits(graph, &day, 2)];
        format_number(graph, &calendar::extract(graph, Field::Year, days), 0, 4).concat(graph, &joined(&rest, "-"))
    }

    /// `YYYY-MM-DD HH:MM:SS` and the digits of a second that are needed, for microseconds since 1970.
    pub fn from_timestamp(graph: &Graph, micros: &Int) -> Text {
        let split = |number: &Int, unit: u32| number.floor_divide_with_rest(graph, &unit.into());
        let (seconds, fraction) = split(micros, 1_000_000);
        let (days, seconds) = split(&seconds, 86_400);
        let (minutes, second) = split(&seconds, 60);
        let (hour, minute) = split(&minutes, 60);
        let clock = joined(&[hour, minute, second].map(|part| decimal_digits(graph, &part, 2)), ":");
        let fraction = joined(&[Text::constant("."), decimal_digits(graph, &fraction, 6)], "");
        let time = joined(&[Text::constant(" "), clock], "").concat(graph, &fraction.trim(graph, ".0", false, true));
        Text::from_date(graph, &days).concat(graph, &time)
    }

    /// Reads a sign, digits and perhaps a point between blanks, as units of `10^-scale`, rounded half away from zero.
    /// The bit is set if the text is no such number, or if the units have more than `digits` digits.
    pub fn to_number(&self, graph: &Graph, scale: u32, digits: u32, allow_point: bool) -> (Int, Bit) {
        let each = |test: &dyn Fn(&Byte) -> Bit| self.bytes.iter().map(test).collect::<Vec<Bit>>();
        let numerals = each(&|byte| is_digit(graph, byte));
        let minuses = each(&|byte| byte_is(graph, byte, b'-'));
        let points = each(&|byte| graph.and(Bit::constant(allow_point), byte_is(graph, byte, b'.')));
        let blanks = self.belongs_to(graph, BLANKS);
        let solid: Vec<Bit> = self.presence(graph).into_iter().zip(blanks).map(|(a, b)| graph.xor(a, b)).collect();
        let begun = flags::any_so_far(graph, solid.clone());
        let unfinished = flags::any_from_here(graph, solid);
        let pointed = flags::any_so_far(graph, points.clone());
        let whole: Vec<Bit> = unfinished.iter().zip(&pointed).map(|(&a, &b)| graph.and_not(a, b)).collect();
        let whole_digits = (digits.saturating_sub(scale) as usize).min(self.max_bytes());
        let scale_read = (scale as usize).min(self.max_bytes());

        let mut faults = vec![graph.not(graph.any(numerals.iter().copied()))];
        let mut values = vec![Bit::ZERO; whole_digits * DIGIT_BITS];
        for (at, byte) in self.bytes.iter().enumerate() {
            let is_first = |seen: &[Bit]| at.checked_sub(1).map_or(Bit::ONE, |before| graph.not(seen[before]));
            let sign = graph.xor(minuses[at], byte_is(graph, byte, b'+'));
            let fits =
                graph.xor(numerals[at], graph.and_sum([(sign, is_first(&begun)), (points[at], is_first(&pointed))]));
            let value: [Bit; DIGIT_BITS] = std::array::from_fn(|bit| graph.and(byte[bit], numerals[at]));
            let too_high = whole.get(at + whole_digits).copied().unwrap_or(Bit::ZERO);
            faults.push(
                graph.and_sum([(graph.and(begun[at], unfinished[at]), graph.not(fits)), (too_high, graph.any(value))]),
            );
            values.extend(value);
        }

        // Lined up, these are the whole digits, the point, the fraction and the digit that rounds it.
        let mut values = shift_down(graph, &values, &flags::run_length(graph, &whole), DIGIT_BITS);
        values.truncate(if allow_point { usize::MAX } else { whole_digits * DIGIT_BITS });
        values.resize((whole_digits + scale_read + 2) * DIGIT_BITS, Bit::ZERO);
        let mut lined_up: Vec<&[Bit]> = values.chunks(DIGIT_BITS).collect();
        lined_up.remove(whole_digits);
        let rounds_up = graph.less_words(&Graph::constant_word(&4.into(), DIGIT_BITS), lined_up.pop().unwrap_or(&[]));
        let magnitude = WeightedSum::default()
            .with(&value_of(graph, lined_up.into_iter()), ten_to(scale - scale_read as u32))
            .with(&Int::from_bit(rounds_up), 1)
            .finish(graph);
        let most: BigInt = ten_to(digits) - 1;
        faults.push(Int::constant(most.clone()).less(graph, &magnitude));
        (assume(&magnitude, 0, most).negate_if(graph, graph.parity(minuses)), graph.any(faults))
    }

    /// Reads `YYYY-MM-DD` between blanks as days since 1970. The bit is set if the text is no such date.
    pub fn to_date(&self, graph: &Graph) -> (Int, Bit) {
        const FORM: &[u8] = b"0000-00-00\0";
        let text = self.trim(graph, BLANKS, true, true).resized(FORM.len());
        let fits = |(byte, &form)| if form == b'0' { is_digit(graph, byte) } else { byte_is(graph, byte, form) };
        let well_formed = graph.all(text.bytes.iter().zip(FORM).map(fits));
        let [year, month, day] =
            [0..4, 5..7, 8..10].map(|at| value_of(graph, text.bytes[at].iter().map(|byte| &byte[..])));
        let (days, fault) = calendar::make_date(graph, &year, &month, &day);
        (days, graph.or(fault, graph.not(well_formed)))
    }
}
