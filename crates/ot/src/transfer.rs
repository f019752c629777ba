//! Shares of one party's bit times a shared value, for one OT, one bit from the chooser and one value from the sender.
//!
//! The chooser says whether its bit `c` differs from the OT's random choice (Beaver, Crypto 1995), and the sender swaps
//! its two blocks if so. Their hashes are pads `p[0]` and `p[1]`, of which the chooser knows `p[c]`. For its share `v`
//! of the value, the sender sends `m = p[0] - p[1] + v` and keeps `-p[0]`. The chooser takes `p[c] + c * m`, and adds
//! `c` times its own share. This is the correlated OT of Asharov, Lindell, Schneider and Zohner (CCS 2013).

use std::ops::Range;

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::block::{Block, Blocks, CHUNK, Keys, kept, zeros};
use crate::error::Result;
use crate::schedule::{Batch, Strip, batches};
use crate::supply::Supplies;
use crate::wire::{Packed, exchange};
use crate::word::{MAX_LIMBS, Sharing, limb_widths, masks, times};

/// What a call does with its transfers. It sees each strip in order, in chunks.
pub(crate) trait Job {
    type Tag: Copy;

    /// This party's bits, as the chooser.
    fn choose(&self, tag: Self::Tag, items: Range<usize>, choices: &mut [u8]);

    /// Calls [`Step::multiply`] on values that have the strip's bits in all. `scratch` holds a number for each item.
    fn apply(&mut self, tag: Self::Tag, items: Range<usize>, step: &mut Step, scratch: &mut [u64]);
}

pub(crate) fn run<J: Job>(
    supplies: &mut Supplies,
    stream: &mut Stream,
    strips: Vec<Strip<J::Tag>>,
    job: &mut J,
) -> Result<()> {
    let me = supplies.me;
    let delta = Zeroizing::new(supplies.delta());
    let longest = strips.iter().map(|strip| strip.items.len()).max().unwrap_or(0).min(CHUNK);
    let mut pads = Pads { flipped: zeros(longest), hashes: [(); 4].map(|()| zeros(longest)) };
    let mut scratch = Zeroizing::new(vec![0; longest * MAX_LIMBS]);
    let mut chosen = zeros(0);
    let mut sent = zeros(0);
    for batches in batches(strips) {
        let mine = &batches[me];
        let theirs = &batches[1 - me];
        supplies.prepare(stream, mine.count, theirs.count)?;
        let chosen = room(&mut chosen, mine.count);
        let sent = room(&mut sent, theirs.count);
        supplies.choosing.draw(chosen);
        supplies.sending.draw(sent);

        let mut choices = Zeroizing::new(vec![0; mine.count]);
        for (tag, items, ots) in chunks(mine) {
            job.choose(tag, items, &mut choices[ots]);
        }
        let flips = chosen.chunks(8).zip(choices.chunks(8)).map(|(blocks, choices)| {
            blocks.iter().zip(choices).rfold(0, |flips, (&block, choice)| flips << 1 | (block as u8 ^ choice) & 1)
        });
        let flips = exchange(stream, flips.collect(), theirs.flip_bytes())?;

        let mut message = Packed::blank(theirs.value_bytes());
        for (tag, items, ots) in chunks(theirs) {
            for (block, ot) in sent[ots.clone()].iter_mut().zip(ots.clone()) {
                *block ^= kept(*delta, (flips[ot / 8] >> (ot % 8)).into());
            }
            let blocks = &sent[ots];
            let keys = &mut supplies.sending.keys;
            let role = Role::Sender { delta: &delta };
            job.apply(
                tag,
                items,
                &mut Step { role, blocks, keys, pads: &mut pads, message: &mut message },
                &mut scratch,
            );
        }

        let mut message = Packed::received(exchange(stream, message.into_message(), mine.value_bytes())?);
        for (tag, items, ots) in chunks(mine) {
            let role = Role::Chooser { choices: &choices[ots.clone()] };
            let blocks = &chosen[ots];
            let keys = &mut supplies.choosing.keys;
            job.apply(
                tag,
                items,
                &mut Step { role, blocks, keys, pads: &mut pads, message: &mut message },
                &mut scratch,
            );
        }
    }
    Ok(())
}

fn room(buffer: &mut Blocks, count: usize) -> &mut [Block] {
    if buffer.len() < count {
        *buffer = zeros(count);
    }
    &mut buffer[..count]
}

/// Each chunk's tag, its items, and the places of its OTs in the batch.
fn chunks<T: Copy>(batch: &Batch<T>) -> impl Iterator<Item = (T, Range<usize>, Range<usize>)> {
    let chunks = batch.strips.iter().flat_map(|strip| {
        strip.items.clone().step_by(CHUNK).map(|first| (strip.tag, first..strip.items.end.min(first + CHUNK)))
    });
    chunks.scan(0, |spent, (tag, items)| {
        let ots = *spent..*spent + items.len();
        *spent = ots.end;
        Some((tag, items, ots))
    })
}

enum Role<'a> {
    Sender { delta: &'a Block },
    Chooser { choices: &'a [u8] },
}

struct Pads {
    flipped: Blocks,
    /// The low and high half of this party's own pad, and then of the sender's second one.
    hashes: [Blocks; 4],
}

/// One party's side of a chunk of transfers.
pub(crate) struct Step<'a> {
    role: Role<'a>,
    blocks: &'a [Block],
    keys: &'a mut Keys,
    pads: &'a mut Pads,
    message: &'a mut Packed,
}

impl Step<'_> {
    pub fn is_chooser(&self) -> bool {
        matches!(self.role, Role::Chooser { .. })
    }

    /// Replaces shares of values by shares of the choices times the values, right in the low `width` bits.
    ///
    /// Each call hashes under new keys, so several columns can follow the same choices.
    pub fn multiply<const N: usize>(&mut self, sharing: Sharing, width: u32, values: &mut [[u64; N]]) {
        self.hash(width.div_ceil(Block::BITS) as usize);
        let widths = limb_widths::<N>(width);
        let masks = masks::<N>(width);
        let hashes = self.pads.hashes.each_ref().map(|hashes| &hashes[..values.len()]);
        let pad = |which: usize, item: usize| -> [u64; N] {
            std::array::from_fn(|limb| (hashes[2 * which + limb / 2][item] >> (limb % 2 * 64)) as u64)
        };
        // A local, so that its position stays in registers.
        let mut message = std::mem::take(self.message);
        match self.role {
            Role::Sender { .. } => {
                for (item, value) in values.iter_mut().enumerate() {
                    let masked = sharing.plus(sharing.minus(pad(0, item), pad(1, item)), *value);
                    for limb in 0..N {
                        message.write(masked[limb] & masks[limb], widths[limb]);
                    }
                    *value = sharing.minus([0; N], pad(0, item));
                }
            }
            Role::Chooser { choices } => {
                for (item, (value, &choice)) in values.iter_mut().zip(choices).enumerate() {
                    let masked = widths.map(|bits| message.read(bits));
                    *value = sharing.plus(pad(0, item), times(sharing.plus(masked, *value), choice));
                }
            }
        }
        *self.message = message;
    }

    fn hash(&mut self, halves: usize) {
        let Pads { flipped, hashes } = &mut *self.pads;
        let count = self.blocks.len();
        for half in 0..halves {
            let cipher = self.keys.cipher();
            cipher.hash(self.blocks, &mut hashes[half][..count]);
            if let Role::Sender { delta } = self.role {
                for (flipped, block) in flipped.iter_mut().zip(self.blocks) {
                    *flipped = block ^ delta;
                }
                cipher.hash(&flipped[..count], &mut hashes[2 + half][..count]);
            }
        }
    }
}
