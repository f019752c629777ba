//! Converts boolean shares into arithmetic shares, in two rounds, and a third to multiply by a number.
//!
//! A bit is `s XOR t`, where each half of the parties knows one of the two. Each half shares its bit as a number, and
//! the result is `s + t - 2st`, as in the paper's share splitting. A half's sharing has only two components that are
//! not zero, so four pairs have a term of `st`. Deviations: those terms are summed over a number's bits before they are
//! shared, and bit `j` is shared in a ring that is `j` bits narrower.

use orq_cost::Conversion;

use super::joint::{CROSSING, HALVES};
use super::party::{Rep4, SLOTS};
use crate::error::Result;
use crate::prg::Prg;
use crate::share::operands::conversion_input;
use crate::share::wire::{ShareReader, pack, packed_bytes};
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Convert, Numbers, Product};

/// This many rows are worked on at once. It is a multiple of 64, so that packed blocks join without a gap.
const BLOCK: usize = 1024;

/// Returns the length of each half's first message for one item.
pub(super) fn split_bytes(conversion: Conversion) -> usize {
    let input = conversion_input(conversion);
    (0..input.planes).map(|place| packed_bytes(input.rows, input.width - place)).sum()
}

/// The slots of one party in a conversion.
#[derive(Clone, Copy)]
struct ConversionSlots {
    /// The component of its own half's sharing that is drawn from a PRG.
    drawn: usize,
    /// The other component of that sharing, which is the bit minus the drawn one.
    rest: usize,
    /// The one component that it holds of the other half's sharing.
    foreign: usize,
}

/// What a party has of one result after the first round.
struct SplitTerms {
    /// Its share of `s + t`.
    linear: Numbers,
    /// What each of its pairs knows of `-2st`, in the partner's slot.
    cross: Numbers,
}

impl ConversionSlots {
    /// Draws the next block of this half's sharing of a plane.
    fn split<W: Word>(self, plane: &Bits, start: usize, prg: &mut Prg, drawn: &mut [W], rest: &mut [W]) {
        let [x, y] = [self.drawn, self.rest].map(|slot| &plane.component(slot)[start / 64..]);
        prg.fill(drawn);
        for ((rest, drawn), (x, y)) in rest.chunks_mut(64).zip(drawn.chunks(64)).zip(x.iter().zip(y)) {
            let rows = rest.iter_mut().zip(drawn).enumerate();
            for (row, (rest, &drawn)) in rows {
                *rest = W::from_u64((x ^ y) >> row & 1).minus(drawn);
            }
        }
    }

    /// Appends this half's message for one item.
    fn write<W: Word>(self, planes: &[&Bits], width: u32, prg: &mut Prg, message: &mut Vec<u8>) {
        let rows = planes[0].rows();
        let mut drawn = vec![W::zeroed(); rows.min(BLOCK)];
        let mut rest = drawn.clone();
        for (start, count) in blocks(rows) {
            for (plane, place) in planes.iter().zip(0..) {
                self.split(plane, start, prg, &mut drawn[..count], &mut rest[..count]);
                pack(&rest[..count], width - place, message);
            }
        }
    }

    /// Combines this half's sharing, which `prg` gives once more, with the other half's component in `reader`.
    fn combine<W: Word>(self, planes: &[&Bits], width: u32, prg: &mut Prg, reader: &mut ShareReader) -> SplitTerms {
        let rows = planes[0].rows();
        let mut linear = Numbers::zero(SLOTS, rows, width);
        let mut cross = Numbers::zero(SLOTS, rows, width);
        let mut drawn = vec![W::zeroed(); rows.min(BLOCK)];
        let mut rest = drawn.clone();
        let mut foreign = drawn.clone();
        for (start, count) in blocks(rows) {
            for (plane, place) in planes.iter().zip(0..) {
                self.split(plane, start, prg, &mut drawn[..count], &mut rest[..count]);
                reader.read(width - place, &mut foreign[..count]);
                for (slot, values) in [(self.drawn, &drawn), (self.rest, &rest), (self.foreign, &foreign)] {
                    let sums = &mut linear.component_mut::<W>(slot)[start..start + count];
                    for (sum, value) in sums.iter_mut().zip(values) {
                        *sum = sum.plus(value.shifted(place));
                    }
                }
                // The party that lacks one of the two components holds the other.
                for (partner, values) in [(self.rest, &drawn), (self.drawn, &rest)] {
                    let sums = &mut cross.component_mut::<W>(partner)[start..start + count];
                    for (sum, (own, &foreign)) in sums.iter_mut().zip(values.iter().zip(&foreign)) {
                        *sum = sum.minus(own.times(foreign.plus(foreign)).shifted(place));
                    }
                }
            }
        }
        SplitTerms { linear, cross }
    }
}

/// Lists each block's first row and its number of rows.
fn blocks(rows: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(BLOCK).map(move |start| (start, BLOCK.min(rows - start)))
}

impl Rep4 {
    pub(super) fn convert_batch(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.session.count_conversions(items);
        let mut terms = self.share_halves(items)?;
        self.reshare(CROSSING, &mut [], &mut Vec::from_iter(terms.iter_mut().map(|terms| &mut terms.cross)))?;
        let mut results = Vec::from_iter(terms.into_iter().map(|terms| terms.linear.add(&terms.cross)));

        // A selection now multiplies its converted bit by its number.
        let mut selections = Vec::new();
        let mut products = Vec::new();
        for (index, (item, bit)) in items.iter().zip(&results).enumerate() {
            products.push(match item {
                Convert::Select(_, numbers) => Product::Multiply(bit, numbers),
                Convert::SelectTotal(_, numbers) => Product::Dot(bit, numbers),
                Convert::BitsToArithmetic { .. } | Convert::Count { .. } => continue,
            });
            selections.push(index);
        }
        let products = self.multiply_uncounted(&products)?;
        for (index, product) in selections.into_iter().zip(products) {
            results[index] = product.into_numbers();
        }
        Ok(results)
    }

    /// Runs the first round, in which each half shares its bits as numbers.
    fn share_halves(&mut self, items: &[Convert]) -> Result<Vec<SplitTerms>> {
        let me = self.me;
        let half = me / 2;
        let own = HALVES[half];
        let other = HALVES[1 - half];
        let slots =
            ConversionSlots { drawn: self.slot(own.to), rest: self.slot(own.fourth()), foreign: self.slot(me ^ 1) };

        // The half's components are drawn twice, to send and to use, which spares their memory in between.
        let seed = self.prgs[slots.drawn].seed();
        let length = items.iter().map(|item| split_bytes(item.conversion())).sum();
        let mut messages = vec![Vec::new(); HALVES.len()];
        let mut prg = Prg::new(&seed, 0);
        messages[half].reserve_exact(length);
        for item in items {
            let (planes, _) = item.operands();
            let width = conversion_input(item.conversion()).width;
            with_word!(width, W => slots.write::<W>(planes, width, &mut prg, &mut messages[half]));
        }
        let received = self.send_jointly(HALVES, length, messages)?;

        let mut foreign_prg;
        let mut reader = if me == other.to {
            ShareReader::Message(&received[1 - half])
        } else {
            foreign_prg = self.prgs[slots.foreign].child();
            ShareReader::Prg(&mut foreign_prg)
        };
        let mut prg = Prg::new(&seed, 0);
        let mut results = Vec::with_capacity(items.len());
        for item in items {
            let (planes, _) = item.operands();
            let width = conversion_input(item.conversion()).width;
            let mut terms = with_word!(width, W => slots.combine::<W>(planes, width, &mut prg, &mut reader));
            if matches!(item, Convert::Count { .. }) {
                terms = SplitTerms { linear: terms.linear.total(), cross: terms.cross.total() };
            }
            results.push(terms);
        }
        Ok(results)
    }
}
