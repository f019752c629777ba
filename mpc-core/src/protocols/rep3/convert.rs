//! From bits to arithmetic shares, in two rounds.
//!
//! A bit is `m XOR r`, where one party, the dealer, knows `r` and the other two know `m`. That is `m + (1 - 2m) r`,
//! which is linear in `r`. So the dealer shares `r` additively between the two: the next party draws its part from
//! their key, and the previous party is sent the rest. To multiply by a number, the dealer also shares `r` times the
//! sum of its two components. The pair then holds additive shares of the result, and reshares them.
//!
//! This does the job of ABY3's bit injection (Mohassel and Rindal, CCS 2018) in the manner of daBits (Rotaru and Wood,
//! Indocrypt 2019). Deviations: there is no three-party oblivious transfer, the dealer's component serves as the
//! random bit, sums are taken before resharing, and bit `j` of a number is dealt in a ring that is `j` bits narrower.

use std::ops::Range;

use orq_cost::Conversion;

use super::arithmetic_to_bits::dealer;
use super::{NEXT, PREVIOUS, Rep3, next, previous};
use crate::error::Result;
use crate::prg::{Part, Prg};
use crate::protocol::{Convert, conversion_output};
use crate::share::wire::{pack, packed_bytes};
use crate::share::word::{Word, sum, with_word};
use crate::share::{Bits, Numbers};

/// Rows that are worked on at once. A multiple of 8, so that packed blocks join without a gap.
const BLOCK: usize = 1024;

/// The dealer of one item of a batch, and the length of its message.
pub(super) fn dealing(index: usize, conversion: Conversion) -> (usize, usize) {
    let (rows, bytes) = match conversion {
        Conversion::BitsToArithmetic { rows, bits, width } => {
            (rows, (0..bits).map(|j| packed_bytes(rows, width - j)).sum())
        }
        Conversion::Select { rows, width } | Conversion::SelectTotal { rows, width } => {
            (rows, 2 * packed_bytes(rows, width))
        }
        Conversion::Count { rows, width } => (rows, packed_bytes(rows, width)),
    };
    (dealer(index, rows), bytes)
}

impl Rep3 {
    pub(super) fn convert_batch(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        let me = self.me;
        let mut dealers = Vec::new();
        let mut results = Vec::new();
        let mut dealt = [0; 3];
        for (index, conversion) in items.iter().map(Convert::conversion).enumerate() {
            self.session.count_conversion(conversion);
            let (dealer, bytes) = dealing(index, conversion);
            let (rows, width) = conversion_output(conversion);
            dealers.push(dealer);
            dealt[dealer] += bytes;
            results.push(Numbers::zero(2, rows, width));
        }
        let dealt_by = |party| {
            (0..items.len()).filter({
                let dealers = &dealers;
                move |&index| dealers[index] == party
            })
        };

        // Each key serves one dealer here, so that its two holders draw in the same order.
        let mut message = Vec::with_capacity(dealt[me]);
        for index in dealt_by(me) {
            let width = results[index].width();
            with_word!(width, W => deal::<W>(&items[index], width, &mut self.prgs[NEXT], &mut message));
        }
        self.session.send(previous(me), message)?;
        for index in dealt_by(previous(me)) {
            take_part(&items[index], &mut Part::Drawn(&mut self.prgs[PREVIOUS]), &mut results[index]);
        }
        let message = self.session.receive(next(me), dealt[next(me)])?;
        let mut part = Part::Sent(&message);
        for index in dealt_by(next(me)) {
            take_part(&items[index], &mut part, &mut results[index]);
        }
        drop(message);

        for outsider in [previous(me), next(me)] {
            let mut message = Vec::new();
            for index in dealt_by(outsider) {
                self.reshare_numbers(outsider, &mut results[index], &mut message);
            }
            self.session.send(outsider, message)?;
        }
        for holder in [previous(me), next(me)] {
            let message =
                self.session.receive(holder, dealt_by(me).map(|index| results[index].packed_bytes()).sum())?;
            let mut message = &message[..];
            for index in dealt_by(me) {
                results[index].read(self.slot_with(holder), &mut message);
            }
        }
        Ok(results)
    }
}

fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(BLOCK).map(move |start| start..rows.min(start + BLOCK))
}

/// For each row of a block, the XOR of some components of its bit.
fn spread_bits(out: &mut [u8], bit: &Bits, slots: Range<usize>, first_row: usize) {
    for (index, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let byte = slots.clone().fold(0, |byte, slot| byte ^ bit.bytes(slot)[first_row / 8 + index]);
        let chosen = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        *out = ((chosen + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101).to_le_bytes();
    }
}

fn deal<W: Word>(item: &Convert, width: u32, prg: &mut Prg, message: &mut Vec<u8>) {
    let (bits, factor) = item.operands();
    let rows = bits[0].rows();
    let mut parts = vec![W::zeroed(); rows.min(BLOCK)];
    let mut r = [0; BLOCK];
    for block in blocks(rows) {
        let parts = &mut parts[..block.len()];
        let r = &mut r[..block.len().next_multiple_of(8)];
        for (bit, place) in bits.iter().zip(0..) {
            spread_bits(r, bit, 0..2, block.start);
            prg.fill(parts);
            for (part, &r) in parts.iter_mut().zip(&*r) {
                *part = W::small(r.into()).minus(*part);
            }
            pack(parts, width - place, message);
        }
        if let Some(factor) = factor {
            let [x, y] = [PREVIOUS, NEXT].map(|slot| &factor.component::<W>(slot)[block.clone()]);
            prg.fill(parts);
            for ((part, &r), (&x, &y)) in parts.iter_mut().zip(&*r).zip(x.iter().zip(y)) {
                *part = x.plus(y).kept(r.into()).minus(*part);
            }
            pack(parts, width, message);
        }
    }
}

/// Puts this party's additive share of the result in the slot that it has in common with the dealer.
fn take_part(item: &Convert, part: &mut Part, result: &mut Numbers) {
    let outer = if matches!(part, Part::Drawn(_)) { PREVIOUS } else { NEXT };
    let width = result.width();
    with_word!(width, W => combine::<W>(item, part, outer, width, result.component_mut(outer)));
}

fn combine<W: Word>(item: &Convert, part: &mut Part, outer: usize, width: u32, out: &mut [W]) {
    let (bits, factor) = item.operands();
    let rows = bits[0].rows();
    let inner = 1 - outer;
    // Of the terms that both parties know, only one of them counts its own.
    let leads = u64::from(outer == PREVIOUS);
    let size = rows.min(BLOCK);
    let mut buffer = vec![W::zeroed(); 2 * size];
    let mut m = [0; BLOCK];
    let (values, parts) = buffer.split_at_mut(size);
    for block in blocks(rows) {
        let values = &mut values[..block.len()];
        let parts = &mut parts[..block.len()];
        let m = &mut m[..block.len().next_multiple_of(8)];
        values.fill(W::zeroed());
        for (bit, place) in bits.iter().zip(0..) {
            spread_bits(m, bit, inner..inner + 1, block.start);
            part.take(width - place, parts);
            for ((value, &r), &m) in values.iter_mut().zip(&*parts).zip(&*m) {
                let bit = r.signed(m.into()).plus(W::small(u64::from(m) & leads));
                *value = value.plus(bit.shifted(place));
            }
        }
        if let Some(factor) = factor {
            let [common, own] = [inner, outer].map(|slot| &factor.component::<W>(slot)[block.clone()]);
            part.take(width, parts);
            for (((bit, &dealt), &m), (&common, &own)) in
                values.iter_mut().zip(&*parts).zip(&*m).zip(common.iter().zip(own))
            {
                *bit = bit.times(common).plus(own.kept(m.into())).plus(dealt.signed(m.into()));
            }
        }
        match item {
            Convert::BitsToArithmetic { .. } | Convert::Select(..) => out[block].copy_from_slice(values),
            Convert::SelectTotal(..) | Convert::Count { .. } => out[0] = out[0].plus(sum(values.iter().copied())),
        }
    }
}
