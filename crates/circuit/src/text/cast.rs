//! Casts from numbers, dates and timestamps to text, and back.

use num_bigint::BigInt;

use super::byte::{Byte, DIGIT_BITS, byte_is, constant_byte, is_digit};
use super::flags;
use super::string::Text;
use crate::calendar::{self, Field};
use crate::graph::{Bit, Graph, bit_at};
use crate::int::binary::{assume, binary_of_width, shift_down, ten_to};
use crate::int::{Int, WeightedSum};

const BLANKS: &str = " \t\n\x0b\x0c\r";

/// Returns the `count` decimal digits of a number below `10^count`.
fn decimal_digits(graph: &Graph, number: &Int, count: u32) -> Text {
    if count == 1 {
        let mut byte = constant_byte(b'0');
        byte[..DIGIT_BITS].copy_from_slice(&binary_of_width(graph, number, DIGIT_BITS));
        return Text { bytes: vec![byte] };
    }
    let (high, low) = number.floor_divide_with_rest(graph, &ten_to(count / 2));
    joined(&[decimal_digits(graph, &high, count - count / 2), decimal_digits(graph, &low, count / 2)], "")
}

/// Joins texts that fill all their bytes, which needs no gate.
fn joined(parts: &[Text], separator: &str) -> Text {
    let parts: Vec<&[Byte]> = parts.iter().map(|part| &part.bytes[..]).collect();
    Text { bytes: parts.join(&Text::constant(separator).bytes[..]) }
}

/// Writes a number with `scale` digits after the point and at least `whole` before it.
fn format_number(graph: &Graph, units: &Int, scale: u32, whole: u32) -> Text {
    let magnitude = units.abs(graph);
    let count = (magnitude.high().to_string().len() as u32).max(scale + whole);
    let mut text = decimal_digits(graph, &magnitude, count);
    let optional = &text.bytes[..(count - scale - whole) as usize];
    let is_nonzero = optional.iter().map(|byte| graph.any(byte[..DIGIT_BITS].iter().copied())).collect();
    let zeros = flags::leading_zeros(graph, is_nonzero);
    if scale > 0 {
        text.bytes.insert((count - scale) as usize, constant_byte(b'.'));
    }
    let unsigned = text.skip_bytes(graph, &zeros);
    Text::select(graph, units.is_negative(graph), &joined(&[Text::constant("-"), unsigned.clone()], ""), &unsigned)
}

/// Returns the number that the digits spell, highest first.
fn value_of<'a>(graph: &Graph, digits: impl DoubleEndedIterator<Item = &'a [Bit]>) -> Int {
    let mut sum = WeightedSum::default();
    for (digit, place) in digits.rev().zip(0..) {
        let value = assume(&Int::unsigned(digit[..DIGIT_BITS].to_vec()), 0, 9);
        sum = sum.with(&value, ten_to(place));
    }
    sum.finish(graph)
}

/// The roles of the bytes of a text that should be a number. Each list has a flag for each byte.
struct NumberSyntax {
    is_digit: Vec<Bit>,
    is_minus: Vec<Bit>,
    is_point: Vec<Bit>,
    /// This byte or an earlier one is not blank.
    has_begun: Vec<Bit>,
    /// This byte or a later one is not blank.
    is_unfinished: Vec<Bit>,
    /// This byte or an earlier one is the point.
    has_point: Vec<Bit>,
    /// This byte comes before the point and before the number's end.
    is_before_point: Vec<Bit>,
}

impl NumberSyntax {
    fn of(graph: &Graph, text: &Text, allow_point: bool) -> NumberSyntax {
        let each = |test: &dyn Fn(&Byte) -> Bit| text.bytes.iter().map(test).collect::<Vec<Bit>>();
        let is_digit = each(&|byte| is_digit(graph, byte));
        let is_minus = each(&|byte| byte_is(graph, byte, b'-'));
        let is_point = each(&|byte| graph.and(Bit::constant(allow_point), byte_is(graph, byte, b'.')));
        let is_blank = text.belongs_to(graph, BLANKS);
        let is_visible: Vec<Bit> =
            text.presence(graph).into_iter().zip(is_blank).map(|(present, blank)| graph.xor(present, blank)).collect();
        let has_begun = flags::prefix_or(graph, is_visible.clone());
        let is_unfinished = flags::suffix_or(graph, is_visible);
        let has_point = flags::prefix_or(graph, is_point.clone());
        let is_before_point = is_unfinished
            .iter()
            .zip(&has_point)
            .map(|(&unfinished, &point)| graph.and_not(unfinished, point))
            .collect();
        NumberSyntax { is_digit, is_minus, is_point, has_begun, is_unfinished, has_point, is_before_point }
    }

    /// Returns whether the byte at `at` is a digit, a sign at the start, or the first point.
    fn allows(&self, graph: &Graph, at: usize, byte: &Byte) -> Bit {
        let is_first = |seen: &[Bit]| if at == 0 { Bit::ONE } else { graph.not(seen[at - 1]) };
        let is_sign = graph.xor(self.is_minus[at], byte_is(graph, byte, b'+'));
        let punctuation = [(is_sign, is_first(&self.has_begun)), (self.is_point[at], is_first(&self.has_point))];
        graph.xor(self.is_digit[at], graph.and_sum(punctuation))
    }
}

impl Text {
    /// Writes a number of units of `10^-scale`, with all its `scale` digits after the point.
    pub fn from_number(graph: &Graph, units: &Int, scale: u32) -> Text {
        format_number(graph, units, scale, 1)
    }

    /// Writes days since 1970 as `YYYY-MM-DD`.
    pub fn from_date(graph: &Graph, days: &Int) -> Text {
        let [month, day] = [Field::Month, Field::Day].map(|field| calendar::extract(graph, field, days));
        let rest = [Text::constant(""), decimal_digits(graph, &month, 2), decimal_digits(graph, &day, 2)];
        format_number(graph, &calendar::extract(graph, Field::Year, days), 0, 4).concat(graph, &joined(&rest, "-"))
    }

    /// Writes microseconds since 1970 as `YYYY-MM-DD HH:MM:SS` and the digits of a second that are needed.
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
        let syntax = NumberSyntax::of(graph, self, allow_point);
        let whole_digits = (digits.saturating_sub(scale) as usize).min(self.max_bytes());
        let scale_read = (scale as usize).min(self.max_bytes());

        let mut faults = vec![graph.not(graph.any(syntax.is_digit.iter().copied()))];
        let mut values = vec![Bit::ZERO; whole_digits * DIGIT_BITS];
        for (at, byte) in self.bytes.iter().enumerate() {
            let is_allowed = syntax.allows(graph, at, byte);
            let value: [Bit; DIGIT_BITS] = std::array::from_fn(|bit| graph.and(byte[bit], syntax.is_digit[at]));
            // Between the blanks every byte must be allowed, and a digit that is too far before the point must be zero.
            let is_inside = graph.and(syntax.has_begun[at], syntax.is_unfinished[at]);
            let is_too_high = bit_at(&syntax.is_before_point, at + whole_digits);
            faults.push(graph.and_sum([(is_inside, graph.not(is_allowed)), (is_too_high, graph.any(value))]));
            values.extend(value);
        }

        // Lined up, these are the whole digits, the point, the fraction and the digit that rounds it.
        let mut values = shift_down(graph, &values, &flags::run_length(graph, &syntax.is_before_point), DIGIT_BITS);
        if !allow_point {
            values.truncate(whole_digits * DIGIT_BITS);
        }
        values.resize((whole_digits + scale_read + 2) * DIGIT_BITS, Bit::ZERO);
        let mut lined_up: Vec<&[Bit]> = values.chunks(DIGIT_BITS).collect();
        lined_up.remove(whole_digits);
        let rounding_digit = lined_up.pop().unwrap_or(&[]);
        let rounds_up = graph.less_words(&Graph::constant_word(&4.into(), DIGIT_BITS), rounding_digit);
        let magnitude = WeightedSum::default()
            .with(&value_of(graph, lined_up.into_iter()), ten_to(scale - scale_read as u32))
            .with(&Int::from_bit(rounds_up), 1)
            .finish(graph);
        let most: BigInt = ten_to(digits) - 1;
        faults.push(Int::constant(most.clone()).less(graph, &magnitude));
        (assume(&magnitude, 0, most).negate_if(graph, graph.parity(syntax.is_minus)), graph.any(faults))
    }

    /// Reads `YYYY-MM-DD` between blanks as days since 1970. The bit is set if the text is no such date.
    pub fn to_date(&self, graph: &Graph) -> (Int, Bit) {
        const FORM: &[u8] = b"0000-00-00\0";
        let text = self.trim(graph, BLANKS, true, true).resized(FORM.len());
        let mut fits_form = Vec::new();
        for (byte, &form) in text.bytes.iter().zip(FORM) {
            fits_form.push(if form == b'0' { is_digit(graph, byte) } else { byte_is(graph, byte, form) });
        }
        let well_formed = graph.all(fits_form);
        let [year, month, day] =
            [0..4, 5..7, 8..10].map(|at| value_of(graph, text.bytes[at].iter().map(|byte| &byte[..])));
        let (days, fault) = calendar::make_date(graph, &year, &month, &day);
        (days, graph.or(fault, graph.not(well_formed)))
    }
}
