//! The wire form of ring elements, which are packed to their exact width. A vector is padded with zeros to whole bytes.

use super::word::Word;
use crate::prg::Prg;

/// A value of up to this many bits fits a 64-bit word wherever in a byte it starts.
const NARROW: u32 = 56;

/// Where a party reads its share of values that another has dealt: from a PRG that both have, or from a message.
pub(crate) enum ShareReader<'a> {
    Prg(&'a mut Prg),
    Message(&'a [u8]),
}

impl ShareReader<'_> {
    /// Reads the next values, which are right in their low `width` bits.
    pub fn read<W: Word>(&mut self, width: u32, out: &mut [W]) {
        match self {
            ShareReader::Prg(prg) => prg.fill(out),
            ShareReader::Message(message) => unpack(message, width, out),
        }
    }
}

pub(crate) fn packed_bytes(rows: usize, width: u32) -> usize {
    (rows * width as usize).div_ceil(8)
}

/// Returns how many of the low `width` bits lie in limb `index`, and their mask.
#[inline]
fn limb_bits(width: u32, index: usize) -> (u32, u64) {
    let bits = width.saturating_sub(64 * index as u32).min(64);
    (bits, ((1u128 << bits) - 1) as u64)
}

/// Appends the low `width` bits of each value.
pub(crate) fn pack<W: Word>(values: &[W], width: u32, message: &mut Vec<u8>) {
    if width == W::BITS {
        return message.extend_from_slice(bytemuck::cast_slice(values));
    }
    if width <= NARROW {
        return pack_narrow(values, width, message);
    }
    // 64 values fill whole words, so that pieces join without a gap.
    let mut words = [0u64; 257];
    for piece in values.chunks(64) {
        let mut pending = 0u64;
        let mut at = 0usize;
        for value in piece {
            for index in 0..W::LIMBS {
                let (bits, mask) = limb_bits(width, index);
                let limb = value.limb(index) & mask;
                let shift = at as u32 % 64;
                pending |= limb << shift;
                words[at / 64] = pending;
                if shift + bits >= 64 {
                    pending = limb >> 1 >> (63 - shift);
                }
                at += bits as usize;
            }
        }
        words[at / 64] = pending;
        message.extend_from_slice(&bytemuck::cast_slice(&words)[..at.div_ceil(8)]);
    }
}

fn pack_narrow<W: Word>(values: &[W], width: u32, message: &mut Vec<u8>) {
    let mask = limb_bits(width, 0).1;
    let mut bytes = [0u8; 128 * 8];
    for piece in values.chunks(128) {
        let mut pending = 0u64;
        let mut filled = 0;
        let mut at = 0;
        for value in piece {
            pending |= (value.limb(0) & mask) << filled;
            bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
            filled += width;
            pending >>= filled & !7;
            at += filled as usize / 8;
            filled %= 8;
        }
        message.extend_from_slice(&bytes[..packed_bytes(piece.len(), width)]);
    }
}

/// Reads the bytes from `at` on as a little-endian number, with zeros past the end.
#[inline]
fn load(bytes: &[u8], at: usize) -> u128 {
    let rest = &bytes[at..];
    match rest.first_chunk() {
        Some(whole) => u128::from_le_bytes(*whole),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte)),
    }
}

/// Takes `values.len()` values of `width` bits off the front of a message, whose length the link has checked.
pub(crate) fn unpack<W: Word>(message: &mut &[u8], width: u32, values: &mut [W]) {
    let all = *message;
    let (bytes, rest) = all.split_at(packed_bytes(values.len(), width));
    *message = rest;
    if width == W::BITS {
        return bytemuck::cast_slice_mut(values).copy_from_slice(bytes);
    }
    // All but the last few narrow values can be read with one load each.
    let quick = if width <= NARROW { (all.len().saturating_sub(8) * 8 / width as usize).min(values.len()) } else { 0 };
    let mut at = 0;
    let mask = limb_bits(width, 0).1;
    for value in &mut values[..quick] {
        *value = W::from_u64(bytemuck::pod_read_unaligned::<u64>(&all[at / 8..at / 8 + 8]) >> (at % 8) & mask);
        at += width as usize;
    }
    for value in &mut values[quick..] {
        *value = W::from_limbs(|index| {
            let (bits, mask) = limb_bits(width, index);
            let limb = (load(all, at / 8) >> (at % 8)) as u64 & mask;
            at += bits as usize;
            limb
        });
    }
}
