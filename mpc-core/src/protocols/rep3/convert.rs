//! Converts boolean shares into arithmetic shares, in two rounds.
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

use super::party::{NEXT, PREVIOUS, Rep3, dealer_of, next, previous};
use crate::error::Result;
use crate::prg::Prg;
use crate::share::operands::{conversion_input, conversion_output, is_selection};
use crate::share::wire::{ShareReader, pack, packed_bytes};
use crate::share::word::{Word, sum, with_word};
use crate::share::{Bits, Convert, Numbers};

/// This many rows are worked on at once. It is a multiple of 8, so that packed blocks join without a gap.
const BLOCK: usize = 1024;

/// Returns the length of the dealer's message for one item.
pub(super) fn dealt_bytes(conversion: Conversion) -> usize {
    let input = conversion_input(conversion);
    let bits: usize = (0..input.planes).map(|place| packed_bytes(input.rows, input.width - place)).sum();
    if is_selection(conversion) { bits + packed_bytes(input.rows, input.width) } else { bits }
}

impl Rep3 {
    pub(super) fn convert_batch(&mut self, items: &[Convert]) -> Result<Vec<Numbers>> {
        self.session.count_conversions(items);
        let me = self.me;
        let mut results = Vec::new();
        // For each party, these are the items that it deals and the length of its message.
        let mut dealt_by: [Vec<usize>; 3] = Default::default();
        let mut dealt = [0; 3];
        for (index, conversion) in items.iter().map(Convert::conversion).enumerate() {
            let dealer = dealer_of(index, conversion_input(conversion).rows);
            dealt_by[dealer].push(index);
            dealt[dealer] += dealt_bytes(conversion);
            let (rows, width) = conversion_output(conversion);
            results.push(Numbers::zero(2, rows, width));
        }

        // The first round deals. Each key serves one dealer here, so that its two holders draw in the same order.
        let mut message = Vec::with_capacity(dealt[me]);
        for &index in &dealt_by[me] {
            let width = results[index].width();
            with_word!(width, W => deal::<W>(&items[index], width, &mut self.prgs[NEXT], &mut message));
        }
        self.session.send(previous(me), message)?;
        let mut reader = ShareReader::Prg(&mut self.prgs[PREVIOUS]);
        for &index in &dealt_by[previous(me)] {
            additive_result(&items[index], &mut reader, PREVIOUS, &mut results[index]);
        }
        let message = self.session.receive(next(me), dealt[next(me)])?;
        let mut reader = ShareReader::Message(&message);
        for &index in &dealt_by[next(me)] {
            additive_result(&items[index], &mut reader, NEXT, &mut results[index]);
        }
        drop(message);

        // The second round reshares each result to its dealer.
        for dealer in [previous(me), next(me)] {
            let mut message = Vec::new();
            for &index in &dealt_by[dealer] {
                self.reshare_numbers(dealer, &mut results[index], &mut message);
            }
            self.session.send(dealer, message)?;
        }
        let length = dealt_by[me].iter().map(|&index| results[index].packed_bytes()).sum();
        for holder in [previous(me), next(me)] {
            let message = self.session.receive(holder, length)?;
            let mut message = &message[..];
            for &index in &dealt_by[me] {
                results[index].read(self.slot_with(holder), &mut message);
            }
        }
        Ok(results)
    }
}

fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(BLOCK).map(move |start| start..rows.min(start + BLOCK))
}

/// Writes one byte for each row of a block: the XOR of the components of its bit in these slots.
fn spread_bits(out: &mut [u8], bit: &Bits, slots: Range<usize>, first_row: usize) {
    for (index, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let byte = slots.clone().fold(0, |byte, slot| byte ^ bit.bytes(slot)[first_row / 8 + index]);
        let chosen = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        *out = ((chosen + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101).to_le_bytes();
    }
}

/// Appends the previous party's shares of `r` and of `r` times the dealer's sum. `prg` gives the next party's.
fn deal<W: Word>(item: &Convert, width: u32, prg: &mut Prg, message: &mut Vec<u8>) {
    let (bits, factor) = item.operands();
    let rows = bits[0].rows();
    let mut shares = vec![W::zeroed(); rows.min(BLOCK)];
    let mut r = [0; BLOCK];
    for block in blocks(rows) {
        let shares = &mut shares[..block.len()];
        let r = &mut r[..block.len().next_multiple_of(8)];
        for (bit, place) in bits.iter().zip(0..) {
            spread_bits(r, bit, 0..2, block.start);
            prg.fill(shares);
            for (share, &r) in shares.iter_mut().zip(&*r) {
                *share = W::from_u64(r.into()).minus(*share);
            }
            pack(shares, width - place, message);
        }
        if let Some(factor) = factor {
            let [x, y] = [PREVIOUS, NEXT].map(|slot| &factor.component::<W>(slot)[block.clone()]);
            prg.fill(shares);
            for ((share, &r), (&x, &y)) in shares.iter_mut().zip(&*r).zip(x.iter().zip(y)) {
                *share = x.plus(y).times_bit(r.into()).minus(*share);
            }
            pack(shares, width, message);
        }
    }
}

/// Computes this party's additive share of the result, into slot `outer`, which it has in common with the dealer.
fn additive_result(item: &Convert, reader: &mut ShareReader, outer: usize, result: &mut Numbers) {
    let width = result.width();
    with_word!(width, W => combine::<W>(item, reader, outer, width, result.component_mut(outer)));
}

fn combine<W: Word>(item: &Convert, reader: &mut ShareReader, outer: usize, width: u32, out: &mut [W]) {
    let (bits, factor) = item.operands();
    let rows = bits[0].rows();
    let inner = 1 - outer;
    // Of the terms that both parties know, only one of them counts its own.
    let adds_common = u64::from(outer == PREVIOUS);
    let size = rows.min(BLOCK);
    let mut buffer = vec![W::zeroed(); 2 * size];
    let mut m = [0; BLOCK];
    let (values, shares) = buffer.split_at_mut(size);
    for block in blocks(rows) {
        let values = &mut values[..block.len()];
        let shares = &mut shares[..block.len()];
        let m = &mut m[..block.len().next_multiple_of(8)];
        values.fill(W::zeroed());
        for (bit, place) in bits.iter().zip(0..) {
            spread_bits(m, bit, inner..inner + 1, block.start);
            reader.read(width - place, shares);
            for ((value, &r), &m) in values.iter_mut().zip(&*shares).zip(&*m) {
                let bit = r.negated_if(m.into()).plus(W::from_u64(u64::from(m) & adds_common));
                *value = value.plus(bit.shifted(place));
            }
        }
        if let Some(factor) = factor {
            let [common, own] = [inner, outer].map(|slot| &factor.component::<W>(slot)[block.clone()]);
            reader.read(width, shares);
            let rows = values.iter_mut().zip(&*shares).zip(&*m).zip(common.iter().zip(own));
            for (((bit, &dealt), &m), (&common, &own)) in rows {
                *bit = bit.times(common).plus(own.times_bit(m.into())).plus(dealt.negated_if(m.into()));
            }
        }
        match item {
            Convert::BitsToArithmetic { .. } | Convert::Select(..) => out[block].copy_from_slice(values),
            Convert::SelectTotal(..) | Convert::Count { .. } => out[0] = out[0].plus(sum(values.iter().copied())),
        }
    }
}
