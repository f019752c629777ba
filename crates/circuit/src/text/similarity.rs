//! How alike two texts are: their edit distance, their Jaro and Jaro-Winkler similarities, and their Soundex codes.

use num_bigint::BigInt;

use super::byte::{Byte, MAX_CHARACTER_BYTES, NUL, byte_is, constant_byte, is_continuation, is_letter};
use super::flags;
use super::string::Text;
use crate::graph::{Bit, Graph, bit_at};
use crate::int::binary::{assume, ten_to};
use crate::int::{Int, Quotient, WeightedSum};

/// Winkler's bonus is for a common prefix of up to this many bytes.
const WINKLER_PREFIX: usize = 4;

/// The Soundex digit of each letter from A to Z. A letter whose digit is zero is dropped.
const SOUNDEX_DIGITS: &[u8; 26] = b"01230120022455012623010202";
const SOUNDEX_LENGTH: usize = 4;
/// This many low bits of an ASCII letter hold its place in the alphabet, counted from one.
const LETTER_BITS: usize = 5;

/// The difference between two neighbouring cells of the table of edit distances, which is -1, 0 or 1.
#[derive(Clone, Copy)]
struct Delta {
    plus: Bit,
    minus: Bit,
}

impl Delta {
    /// Gives the difference across a cell from the one at its opposite edge, `self`, and the one at the other edge
    /// that leads into the cell. The cell `grows` if it is one more than its diagonal neighbour. Unless it is `active`,
    /// it passes each difference on as it is.
    fn across(self, graph: &Graph, other: Delta, grows: Bit, active: Bit) -> Delta {
        let stays = graph.xor(active, grows);
        let passes = graph.not(active);
        let plus = graph.and_sum([(grows, graph.not(other.plus)), (active, other.minus), (passes, self.plus)]);
        let minus = graph.and_sum([(stays, other.plus), (passes, self.minus)]);
        Delta { plus, minus }
    }
}

/// A fraction that is zero where its numerator is, whatever the denominator holds there.
struct Similarity {
    numerator: Int,
    denominator: Int,
}

impl Similarity {
    /// Returns the fraction, which is at most one, in units of `10^-scale`.
    fn rounded(&self, graph: &Graph, scale: u32) -> Int {
        let one = ten_to(scale);
        let dividend = self.numerator.times(graph, &one);
        let quotient = dividend.divide(graph, &self.denominator, Quotient::Rounded, Some(&one));
        let zero = Int::constant(0);
        assume(&Int::select(graph, self.numerator.is_zero(graph), &zero, &quotient), 0, one)
    }
}

impl Text {
    /// Counts the insertions, deletions and substitutions of characters that turn one text into the other.
    ///
    /// The table of distances is kept as differences between neighbours (Myers, 1999), so a cell takes a few gates and
    /// no adder. It has a row and a column for each byte, of which only those that start a character are active.
    pub fn levenshtein(&self, graph: &Graph, other: &Text) -> Int {
        let row_starts = self.character_starts(graph);
        let column_starts = other.character_starts(graph);
        let edge = |start: Bit| Delta { plus: start, minus: Bit::ZERO };
        let mut horizontal: Vec<Delta> = column_starts.iter().map(|&start| edge(start)).collect();
        for (row, &row_start) in row_starts.iter().enumerate() {
            let mut vertical = edge(row_start);
            for (column, above) in horizontal.iter_mut().enumerate() {
                let active = graph.and(row_start, column_starts[column]);
                let differs = graph.and_not(active, self.same_character(graph, row, other, column));
                let grows = graph.and_not(graph.and_not(differs, above.minus), vertical.minus);
                let below = above.across(graph, vertical, grows, active);
                vertical = vertical.across(graph, *above, grows, active);
                *above = below;
            }
        }
        let mut distance = WeightedSum::default().with(&flags::count(graph, row_starts), 1);
        for delta in horizontal {
            distance = distance.with(&Int::from_bit(delta.plus), 1).with(&Int::from_bit(delta.minus), -1);
        }
        assume(&distance.finish(graph), 0, self.max_bytes().max(other.max_bytes())).tight(graph)
    }

    /// Returns the Jaro similarity of the texts' bytes, in units of `10^-scale`. It is zero if a text is empty.
    pub fn jaro(&self, graph: &Graph, other: &Text, scale: u32) -> Int {
        self.jaro_fraction(graph, other).rounded(graph, scale)
    }

    /// Where [`jaro`](Text::jaro) is at least 0.7, each byte of a common prefix closes a tenth of its gap to one.
    pub fn jaro_winkler(&self, graph: &Graph, other: &Text, scale: u32) -> Int {
        let Similarity { numerator, denominator } = self.jaro_fraction(graph, other);
        let tenfold = numerator.times(graph, &BigInt::from(10));
        let mut earns = graph.not(tenfold.less(graph, &denominator.times(graph, &BigInt::from(7))));
        let mut prefix = Vec::new();
        for (at, present) in self.presence(graph).into_iter().enumerate().take(WINKLER_PREFIX) {
            earns = graph.and(earns, graph.and(present, graph.equal_words(self.byte(at), other.byte(at))));
            prefix.push(earns);
        }
        let gap = assume(&denominator.subtract(graph, &numerator), 0, denominator.high().clone());
        let bonus = flags::run_length(graph, &prefix).multiply(graph, &gap);
        let denominator = denominator.times(graph, &BigInt::from(10));
        let numerator = assume(&tenfold.add(graph, &bonus), 0, denominator.high().clone());
        Similarity { numerator, denominator }.rounded(graph, scale)
    }

    /// Returns the first ASCII letter and three digits, as PostgreSQL's `soundex` does. A text with no such letter
    /// gives an empty one.
    pub fn soundex(&self, graph: &Graph) -> Text {
        // The flag at each place says that the code so far has that many characters.
        let mut filled = [Bit::ZERO; SOUNDEX_LENGTH];
        filled[0] = Bit::ONE;
        let mut writes: [Vec<(Bit, Byte)>; SOUNDEX_LENGTH] = Default::default();
        let mut previous = [Bit::ZERO; 6];
        for byte in &self.bytes {
            let letter = graph.xor(is_letter(graph, byte, true), is_letter(graph, byte, false));
            let places = graph.one_hot(&byte[..LETTER_BITS], SOUNDEX_DIGITS.len() + 1);
            let mut digit = NUL;
            let mut changes = Vec::new();
            for (value, previous) in (b'1'..).zip(&mut previous) {
                let letters = SOUNDEX_DIGITS.iter().zip(&places[1..]).filter(|(own, _)| **own == value);
                let has_value = graph.and(letter, graph.parity(letters.map(|(_, &place)| place)));
                changes.push((has_value, graph.not(*previous)));
                // In PostgreSQL a digit in the text stands for itself, and so silences a letter that has it.
                *previous = graph.xor(has_value, byte_is(graph, byte, value));
                for bit in (0..3).filter(|bit| value >> bit & 1 == 1) {
                    digit[bit] = graph.xor(digit[bit], has_value);
                }
            }
            let is_sounded = graph.and_sum(changes);
            for place in (0..SOUNDEX_LENGTH).rev() {
                let is_written = graph.and(filled[place], if place == 0 { letter } else { is_sounded });
                writes[place].push((is_written, if place == 0 { *byte } else { digit }));
                for flag in filled[place..].iter_mut().take(2) {
                    *flag = graph.xor(*flag, is_written);
                }
            }
        }
        let has_letter = graph.not(filled[0]);
        let mut bytes = Vec::new();
        for (place, writes) in writes.iter().enumerate() {
            let (blank, bits) = if place == 0 { (b'A' - 1, LETTER_BITS) } else { (b'0', 3) };
            let mut written = constant_byte(blank).map(|bit| graph.and(bit, has_letter));
            for (bit, plane) in written.iter_mut().enumerate().take(bits) {
                *plane = graph.and_sum(writes.iter().map(|(is_written, byte)| (*is_written, byte[bit])));
            }
            bytes.push(written);
        }
        Text { bytes }.compact()
    }

    /// Returns, for each byte, whether a character starts there.
    fn character_starts(&self, graph: &Graph) -> Vec<Bit> {
        let bytes = self.bytes.iter().zip(self.presence(graph));
        bytes.map(|(byte, present)| graph.xor(present, is_continuation(graph, byte))).collect()
    }

    /// Returns whether the characters that start at these two bytes are the same.
    fn same_character(&self, graph: &Graph, at: usize, other: &Text, other_at: usize) -> Bit {
        let lead = self.byte(at);
        let mut tests = vec![graph.equal_words(lead, other.byte(other_at))];
        // The leading byte has a high bit set for each byte of a longer character.
        let mut is_that_long = lead[7];
        for offset in 1..MAX_CHARACTER_BYTES.min(self.max_bytes() - at).min(other.max_bytes() - other_at) {
            is_that_long = graph.and(is_that_long, lead[7 - offset]);
            let is_same = graph.equal_words(self.byte(at + offset), other.byte(other_at + offset));
            tests.push(graph.not(graph.and_not(is_that_long, is_same)));
        }
        graph.all(tests)
    }

    /// With `m` matches and `t` transpositions, the similarity is the mean of `m` over each length and `(m - t) / m`.
    fn jaro_fraction(&self, graph: &Graph, other: &Text) -> Similarity {
        let [own_matches, other_matches] = self.jaro_matches(graph, other);
        let most = self.max_bytes().min(other.max_bytes());
        let own = self.only_bytes(graph, &own_matches);
        let others = other.only_bytes(graph, &other_matches);
        let misplaced = (0..most).map(|at| graph.not(graph.equal_words(own.byte(at), others.byte(at))));
        let transpositions = flags::count(graph, misplaced.collect()).shift_right(graph, 1);
        let matches = assume(&flags::count(graph, own_matches), 0, most);
        let in_place = assume(&matches.subtract(graph, &transpositions), 0, most);

        let own_length = self.octet_length(graph);
        let other_length = other.octet_length(graph);
        let sum = own_length.add(graph, &other_length);
        let product = own_length.multiply(graph, &other_length);
        let shares = matches.multiply(graph, &matches).multiply(graph, &sum);
        let denominator = product.multiply(graph, &matches).times(graph, &BigInt::from(3));
        let numerator = shares.add(graph, &in_place.multiply(graph, &product));
        Similarity { numerator: assume(&numerator, 0, denominator.high().clone()), denominator }
    }

    /// Pairs each byte of `other` with the first equal byte of this text that is free and near enough. Returns, for
    /// each byte of both texts, whether it has a partner.
    fn jaro_matches(&self, graph: &Graph, other: &Text) -> [Vec<Bit>; 2] {
        let own_presence = self.presence(graph);
        let other_presence = other.presence(graph);
        // Partners are less than half the longer text apart.
        let may_span = |distance: usize| match distance {
            0 => Bit::ONE,
            _ => graph.or(bit_at(&own_presence, 2 * distance + 1), bit_at(&other_presence, 2 * distance + 1)),
        };
        let mut own_matches = vec![Bit::ZERO; self.max_bytes()];
        let mut other_matches = Vec::new();
        for (other_at, wanted) in other.bytes.iter().enumerate() {
            let mut seeks = other_presence[other_at];
            for (at, is_taken) in own_matches.iter_mut().enumerate() {
                let is_near = may_span(at.abs_diff(other_at));
                if is_near == Bit::ZERO {
                    continue;
                }
                let fits = graph.and(is_near, graph.equal_words(self.byte(at), wanted));
                let takes = graph.and(graph.and_not(fits, *is_taken), seeks);
                *is_taken = graph.xor(*is_taken, takes);
                seeks = graph.xor(seeks, takes);
            }
            other_matches.push(graph.xor(other_presence[other_at], seeks));
        }
        [own_matches, other_matches]
    }

    /// Returns the marked bytes, in their order. They need not be whole characters.
    fn only_bytes(&self, graph: &Graph, kept: &[Bit]) -> Text {
        let bytes = self.bytes.iter().zip(kept).map(|(byte, &keep)| byte.map(|bit| graph.and(bit, keep))).collect();
        let gaps: Vec<Bit> = kept.iter().map(|&keep| graph.not(keep)).collect();
        Text { bytes }.without_gaps(graph, &gaps)
    }
}
