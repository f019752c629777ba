//! From bits to arithmetic shares: two rounds, and a third to multiply by a number.
//!
//! A bit is `s XOR t`, where each half of the parties knows one of the two. Each half shares its bit as a number, and
//! the result is `s + t - 2st`, as in the paper's share splitting. A half's sharing has only two components that are
//! not zero, so four pairs have a term of `st`. Deviations: those terms are summed over a number's bits before they are
//! shared, and bit `j` is shared in a ring that is `j` bits narrower.

use orq_cost::Conversion;

use super::relay::Relay;
use super::{CROSSING, HALVES, Rep4, SLOTS};
use crate::error::Result;
use crate::prg::{Part, Prg};
use crate::protocol::{Convert, Product, Share, conversion_input};
use crate::share::wire::{pack, packed_bytes};
use crate::share::word::{Word, with_word};
use crate::share::{Bits, Numbers};

/// Rows that are worked on at once. A multiple of 64, so that packed blocks join without a gap.
const BLOCK: usize = 1024;

/// The length of each half's first message for one item.
pub(super) fn split_bytes(conversion: Conversion) -> usize {
    let (rows, bits, width) = conversion_input(conversion);
    (0..bits).map(|place| packed_bytes(rows, width - place)).sum()
}

/// The slots of one party in a conversion.
#[derive(Clone, Copy)]
struct Slots {
    /// The two components of its own half's sharing.
    drawn: usize,
    rest: usize,
    /// The one component that it holds of the other half's sharing.
    foreign: usize,
}

impl Slots {
    /// Draws the next block of this half's sharing of a plane.
    fn split<W: Word>(self, plane: &Bits, start: usize, prg: &mut Prg, drawn: &mut [W], rest: &mut [W]) {
        let [x, y] = [self.drawn, self.rest].map(|slot| &plane.component(slot)[start / 64..]);
        prg.fill(drawn);
        for ((rest, drawn), (x, y)) in rest.chunks_mut(64).zip(drawn.chunks(64)).zip(x.iter().zip(y)) {
            let rows = rest.iter_mut().zip(drawn).enumerate();
            for (row, (rest, &drawn)) in rows {
                *rest = W::small((x ^ y) >> row & 1).minus(drawn);
            }
        }
    }

    fn write<W: Word>(self, planes: &[&Bits], width: u32, prg: &mut Prg, message: &mut Vec<u8>) {
        let rows = planes[0].rows();
        let [mut drawn, mut rest] = [(); 2].map(|()| vec![W::zeroed(); rows.min(BLOCK)]);
        for (start, count) in blocks(rows) {
            for (plane, place) in planes.iter().zip(0..) {
                self.split(plane, start, prg, &mut drawn[..count], &mut rest[..count]);
                pack(&rest[..count], width - place, message);
            }
        }
    }

    /// Shares of `s + t`, and by the partner's slot what this party's pairs know of `-2st`.
    fn combine<W: Word>(self, planes: &[&Bits], width: u32, prg: &mut Prg, part: &mut Part) -> (Numbers, Numbers) {
        let rows = planes[0].rows();
        let [mut linear, mut terms] = [(); 2].map(|()| Numbers::zero(SLOTS, rows, width));
        let [mut drawn, mut rest, mut foreign] = [(); 3].map(|()| vec![W::zeroed(); rows.min(BLOCK)]);
        for (start, count) in blocks(rows) {
            for (plane, place) in planes.iter().zip(0..) {
                self.split(plane, start, prg, &mut drawn[..count], &mut rest[..count]);
                part.take(width - place, &mut foreign[..count]);
                for (slot, values) in [(self.drawn, &drawn), (self.rest, &rest), (self.foreign, &foreign)] {
                    let sums = &mut linear.component_mut::<W>(slot)[start..start + count];
                    for (sum, value) in sums.iter_mut().zip(values) {
                        *sum = sum.plus(value.shifted(place));
                    }
                }
                // The party that lacks one of the two components holds the other.
                for (partner, values) in [(self.rest, &drawn), (self.drawn, &rest)] {
                    let sums = &mut terms.component_mut::<W>(partner)[start..start + count];
                    for (sum, (own, &foreign)) in sums.iter_mut().zip(values.iter().zip(&foreign)) {
                        *sum = sum.minus(own.times(foreign.plus(foreign)).shifted(place));
                    }
                }
            }
        }
        (linear, terms)
    }
}

fn blocks(rows: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(BLOCK).map(move |start| (start, BLOCK.min(rows - start)))
}

impl Rep4 {
    pub(super) fn convert_batch(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        for item in items.iter() {
            self.session.count_conversion(item.conversion());
        }
        let (linear, mut terms) = self.share_halves(items)?;
        self.reshare(CROSSING, &mut [], &mut Vec::from_iter(&mut terms))?;
        let mut results = Vec::from_iter(linear.into_iter().zip(terms).map(|(linear, terms)| linear.add(&terms)));

        let products = items.iter().zip(&results).filter_map(|(item, flags)| match item {
            Convert::Select(_, numbers) => Some(Product::Multiply(flags, numbers)),
            Convert::SelectTotal(_, numbers) => Some(Product::Dot(flags, numbers)),
            Convert::BitsToArithmetic { .. } | Convert::Count { .. } => None,
        });
        let products = self.products(&Vec::from_iter(products))?;
        let selections = results.iter_mut().zip(items).filter(|(_, item)| item.operands().1.is_some());
        for ((result, _), product) in selections.zip(products) {
            *result = Share::into_numbers(product);
        }
        Ok(results)
    }

    /// The first round. Gives what [`Slots::combine`] does, for each item.
    fn share_halves(&mut self, items: &[Convert]) -> Result<(Vec<Numbers>, Vec<Numbers>)> {
        let me = self.me;
        let half = self.me / 2;
        let own: Relay = HALVES[half];
        let other: Relay = HALVES[1 - half];
        let slots = Slots { drawn: self.slot(own.to), rest: self.slot(own.fourth()), foreign: self.slot(me ^ 1) };
        let width = |item: &Convert| conversion_input(item.conversion()).2;

        // The half's components are drawn twice, to send and to use, which spares their memory in between.
        let seed = self.prgs[slots.drawn].seed();
        let length = items.iter().map(|item| split_bytes(item.conversion())).sum();
        let mut messages = vec![Vec::new(); HALVES.len()];
        let mut prg = Prg::new(&seed, 0);
        messages[half].reserve_exact(length);
        for item in items {
            with_word!(width(item), W => slots.write::<W>(item.operands().0, width(item), &mut prg, &mut messages[half]));
        }
        let received = self.relay(HALVES, length, messages)?;

        let mut foreign = (me != other.to).then(|| self.prgs[slots.foreign].child());
        let mut part = foreign.as_mut().map_or(Part::Sent(&received[1 - half]), Part::Drawn);
        let mut prg = Prg::new(&seed, 0);
        let combine = |item: &Convert| {
            let planes = item.operands().0;
            let width = width(item);
            let (linear, terms) = with_word!(width, W => slots.combine::<W>(planes, width, &mut prg, &mut part));
            if matches!(item, Convert::Count { .. }) { (linear.total(), terms.total()) } else { (linear, terms) }
        };
        Ok(items.iter().map(combine).unzip())
    }
}
