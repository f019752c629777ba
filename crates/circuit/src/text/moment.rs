//! Reads dates and timestamps in a public format, as `to_date` and `to_timestamp` do.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use orq_meter::spend;

use super::byte::{DIGIT_BITS, byte_is, is_digit, is_letter};
use super::flags;
use super::string::Text;
use crate::calendar::{MONTH_NAMES, make_date};
use crate::graph::{Bit, Graph};
use crate::int::binary::{assume, ten_to};
use crate::int::{Int, WeightedSum};

/// A year of two digits is in the 1900s from this one on.
const FIRST_OLD_YEAR: i32 = 70;
const FRACTION_DIGITS: u32 = 6;
const MAX_FORMAT_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Field {
    Year,
    Month,
    Day,
    Hour,
    /// This is one in the afternoon.
    HalfDay,
    Minute,
    Second,
    Microsecond,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spelling {
    /// A number of up to this many digits.
    Number(usize),
    YearOfCentury,
    HourOfTwelve,
    /// Up to this many digits after a point.
    Fraction(usize),
    /// A month's name, cut to this many letters.
    MonthName(usize),
    Meridiem,
}

/// A pattern that begins another comes after it.
const PATTERNS: [(&str, Field, Spelling); 15] = [
    ("YYYY", Field::Year, Spelling::Number(4)),
    ("YY", Field::Year, Spelling::YearOfCentury),
    ("MONTH", Field::Month, Spelling::MonthName(usize::MAX)),
    ("MON", Field::Month, Spelling::MonthName(3)),
    ("MM", Field::Month, Spelling::Number(2)),
    ("DD", Field::Day, Spelling::Number(2)),
    ("HH24", Field::Hour, Spelling::Number(2)),
    ("HH12", Field::Hour, Spelling::HourOfTwelve),
    ("HH", Field::Hour, Spelling::HourOfTwelve),
    ("AM", Field::HalfDay, Spelling::Meridiem),
    ("PM", Field::HalfDay, Spelling::Meridiem),
    ("MI", Field::Minute, Spelling::Number(2)),
    ("SS", Field::Second, Spelling::Number(2)),
    ("MS", Field::Microsecond, Spelling::Fraction(3)),
    ("US", Field::Microsecond, Spelling::Fraction(6)),
];

#[derive(Clone, Copy, Debug)]
enum Token {
    Field(Field, Spelling),
    /// A sign or space in the format stands for any one sign or space of ASCII, or none.
    Separator,
    /// Quoted text stands for any text of as many characters.
    Skipped(usize),
}

/// A parsed format, such as `YYYY-MM-DD HH24:MI`.
#[derive(Clone, Debug)]
pub struct MomentFormat {
    tokens: Vec<Token>,
}

/// What a text says in some format.
pub struct Moment {
    /// Days count from 1970-01-01.
    pub days: Int,
    /// The time of day is in microseconds.
    pub micros: Int,
    /// The text does not fit the format, or names no day or time.
    pub is_undefined: Bit,
}

impl MomentFormat {
    /// The error says what is wrong with the format.
    pub fn parse(format: &str) -> Result<MomentFormat, String> {
        spend(format.len());
        if format.len() > MAX_FORMAT_BYTES {
            return Err(format!("it is over the limit of {MAX_FORMAT_BYTES} bytes"));
        }
        let mut parsed = MomentFormat { tokens: Vec::new() };
        let format = format.to_ascii_uppercase();
        let mut rest = format.as_str();
        while let Some(first) = rest.chars().next() {
            if let Some(after) = rest.strip_prefix("FM") {
                rest = after;
            } else if let Some(&(pattern, field, spelling)) = PATTERNS.iter().find(|(name, ..)| rest.starts_with(name))
            {
                if parsed.has(field) {
                    return Err(format!("{pattern} gives a field for the second time"));
                }
                parsed.tokens.push(Token::Field(field, spelling));
                rest = &rest[pattern.len()..];
            } else if first == '"' {
                let (quoted, after) = rest[1..].split_once('"').ok_or("a quote is not closed")?;
                parsed.tokens.push(Token::Skipped(quoted.chars().count()));
                rest = after;
            } else if first.is_ascii() && !first.is_ascii_alphanumeric() {
                parsed.tokens.push(Token::Separator);
                rest = &rest[1..];
            } else {
                let names = PATTERNS.map(|(name, ..)| name).join(" ");
                return Err(format!("{first} begins none of the patterns {names}, so put it in double quotes"));
            }
        }
        if parsed.has(Field::Year) { Ok(parsed) } else { Err("it has no year".to_owned()) }
    }

    fn has(&self, wanted: Field) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Field(field, _) if *field == wanted))
    }

    /// As in PostgreSQL, the text may end before the format does, and what follows the format's end is ignored.
    pub fn read(&self, graph: &Graph, text: &Text) -> Moment {
        let mut reader = Reader { graph, rest: text.trim(graph, " ", true, false), failures: Vec::new() };
        let mut values = BTreeMap::new();
        for (index, token) in self.tokens.iter().enumerate() {
            match *token {
                Token::Separator => reader.skip_separator(),
                Token::Skipped(count) => reader.rest = reader.rest.substring(graph, &Int::constant(count + 1), None),
                Token::Field(field, spelling) => {
                    let touches_next = matches!(self.tokens.get(index + 1), Some(Token::Field(..)));
                    values.insert(field, reader.field(field, spelling, touches_next));
                }
            }
        }
        let value = |field: Field| values.get(&field).cloned().unwrap_or_else(|| Int::constant(default_of(field)));
        let (days, is_no_date) = make_date(graph, &value(Field::Year), &value(Field::Month), &value(Field::Day));
        let hour = value(Field::Hour).add(graph, &value(Field::HalfDay).times(graph, &BigInt::from(12)));
        let mut micros = WeightedSum::default().with(&value(Field::Microsecond), 1);
        let parts = [(hour, 23, 3600), (value(Field::Minute), 59, 60), (value(Field::Second), 59, 1)];
        for (part, most, seconds) in parts {
            reader.failures.push(Int::constant(most).less(graph, &part));
            micros = micros.with(&assume(&part, 0, most), ten_to(FRACTION_DIGITS) * seconds);
        }
        Moment { days, micros: micros.finish(graph), is_undefined: graph.or(is_no_date, graph.any(reader.failures)) }
    }
}

/// A missing year is zero, which no date has.
fn default_of(field: Field) -> u8 {
    u8::from(matches!(field, Field::Month | Field::Day))
}

/// The part of a text that is still to be read.
struct Reader<'a> {
    graph: &'a Graph,
    rest: Text,
    /// Each is set where something was read that does not fit.
    failures: Vec<Bit>,
}

impl Reader<'_> {
    fn skip(&mut self, bytes: &Int) {
        self.rest = self.rest.skip_bytes(self.graph, bytes);
    }

    /// A space may follow the separator, as it does where a day of one digit is padded.
    fn skip_separator(&mut self) {
        let graph = self.graph;
        let next = self.rest.byte(0);
        let is_text = [is_digit(graph, next), is_letter(graph, next, true), is_letter(graph, next, false), next[7]];
        let is_separator = graph.not(graph.parity(is_text));
        let has_space = graph.and(is_separator, byte_is(graph, self.rest.byte(1), b' '));
        self.skip(&flags::run_length(graph, &[is_separator, has_space]));
    }

    /// Unless the next field `touches` this one, no digit may follow a number.
    fn field(&mut self, field: Field, spelling: Spelling, touches: bool) -> Int {
        let graph = self.graph;
        let has_ended = byte_is(graph, self.rest.byte(0), 0);
        let (value, fits) = match spelling {
            Spelling::Number(digits) => self.number(digits, false, touches),
            Spelling::Fraction(digits) => self.number(digits, true, touches),
            Spelling::YearOfCentury => {
                let (year, fits) = self.number(2, false, touches);
                let is_new = year.less(graph, &Int::constant(FIRST_OLD_YEAR));
                let year = WeightedSum::default().with(&year, 1).with(&Int::from_bit(is_new), 100).finish(graph);
                (year.plus(&BigInt::from(1900)), fits)
            }
            Spelling::HourOfTwelve => {
                let (hour, fits) = self.number(2, false, touches);
                let fits = graph.and(fits, hour.between(graph, &1.into(), &12.into()));
                (Int::select(graph, hour.equal(graph, &Int::constant(12)), &Int::constant(0), &hour), fits)
            }
            Spelling::MonthName(letters) => {
                let (month, fits) = self.name(MONTH_NAMES.split(' ').map(|name| &name[..letters.min(name.len())]));
                (month.plus(&BigInt::from(1)), fits)
            }
            Spelling::Meridiem => self.name(["AM", "PM"].into_iter()),
        };
        self.failures.push(graph.not(graph.or(fits, has_ended)));
        Int::select(graph, has_ended, &Int::constant(default_of(field)), &value)
    }

    /// Reads up to `most` digits. Returns their number, in millionths if they are a fraction, and whether they fit.
    fn number(&mut self, most: usize, is_fraction: bool, touches: bool) -> (Int, Bit) {
        let graph = self.graph;
        let mut goes_on = Bit::ONE;
        let mut run = Vec::new();
        let mut value = Int::constant(0);
        for at in 0..most {
            let byte = self.rest.byte(at);
            goes_on = graph.and(goes_on, is_digit(graph, byte));
            run.push(goes_on);
            let digit = Int::unsigned(byte[..DIGIT_BITS].iter().map(|&bit| graph.and(bit, goes_on)).collect());
            let digit = assume(&digit, 0, 9);
            value = if is_fraction {
                value.add(graph, &digit.times(graph, &ten_to(FRACTION_DIGITS - 1 - at as u32)))
            } else {
                let longer = WeightedSum::default().with(&value, 10).with(&digit, 1).finish(graph);
                Int::select(graph, goes_on, &longer, &value)
            };
        }
        let is_too_long = if touches { Bit::ZERO } else { graph.and(goes_on, is_digit(graph, self.rest.byte(most))) };
        self.skip(&flags::run_length(graph, &run));
        (value, graph.and_not(run[0], is_too_long))
    }

    /// Reads one of the names in any case. None begins another. Returns its place among them, and whether one is there.
    fn name<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> (Int, Bit) {
        let graph = self.graph;
        let mut place = Int::constant(0);
        let mut length = Int::constant(0);
        let mut is_found = Bit::ZERO;
        for (index, name) in names.enumerate() {
            let has_letter = |(at, letter): (usize, u8)| {
                let cases = [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()];
                graph.parity(cases.map(|case| byte_is(graph, self.rest.byte(at), case)))
            };
            let is_here = graph.all(name.bytes().enumerate().map(has_letter));
            place = Int::select(graph, is_here, &Int::constant(index), &place);
            length = Int::select(graph, is_here, &Int::constant(name.len()), &length);
            is_found = graph.xor(is_found, is_here);
        }
        self.skip(&length);
        (place, is_found)
    }
}
