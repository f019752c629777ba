//! Shares of one party's bit times a shared value, for one OT, one bit from the receiver and one value from the sender.
//!
//! The receiver says whether its bit `c` differs from the OT's random choice (Beaver, Crypto 1995), and the sender
//! swaps its two blocks if so. Their hashes are pads `p[0]` and `p[1]`, of which the receiver knows `p[c]`. For its
//! share `v` of the value, the sender sends `m = p[0] - p[1] + v` and keeps `-p[0]`. The receiver takes `p[c] + c * m`,
//! and adds `c` times its own share. This is the correlated OT of Asharov, Lindell, Schneider and Zohner (CCS 2013).

use std::ops::Range;

use orq_net::Stream;
use zeroize::Zeroizing;

use crate::block::{Block, Blocks, CHUNK, HashKeys, block_if, zeros};
use crate::error::Result;
use crate::pool::OtPools;
use crate::schedule::{TransferBatch, TransferRun, batches};
use crate::wire::{PackedMessage, exchange};
use crate::word::{MAX_LIMBS, Sharing, limb_widths, masks, times_bit};

/// What a call does with its transfers. It sees each run in order, in chunks.
pub(crate) trait TransferTask {
    type Tag: Copy;

    /// Writes this party's choice bits, as the receiver.
    fn choose(&self, tag: Self::Tag, items: Range<usize>, choices: &mut [u8]);

    /// Calls [`TransferChunk::multiply`] on values that have the run's bits in all. `scratch` holds a number for each
    /// item.
    fn apply(&mut self, tag: Self::Tag, items: Range<usize>, chunk: &mut TransferChunk, scratch: &mut [u64]);
}

/// Runs the transfers a batch at a time, in both directions at once.
pub(crate) fn run<J: TransferTask>(
    pools: &mut OtPools,
    stream: &mut Stream,
    runs: Vec<TransferRun<J::Tag>>,
    task: &mut J,
) -> Result<()> {
    let me = pools.me;
    let delta = Zeroizing::new(pools.delta());
    let longest = runs.iter().map(|run| run.items.len()).max().unwrap_or(0).min(CHUNK);
    let mut pads = Pads { flipped: zeros(longest), hashes: [(); 4].map(|()| zeros(longest)) };
    let mut scratch = Zeroizing::new(vec![0; longest * MAX_LIMBS]);
    let mut chosen = zeros(0);
    let mut sent = zeros(0);
    for batches in batches(runs) {
        let mine = &batches[me];
        let theirs = &batches[1 - me];
        pools.prepare(stream, mine.count, theirs.count)?;
        let chosen = room(&mut chosen, mine.count);
        let sent = room(&mut sent, theirs.count);
        pools.receiving.draw(chosen);
        pools.sending.draw(sent);

        let mut choices = Zeroizing::new(vec![0; mine.count]);
        for ChunkRange { tag, items, ots } in chunks(mine) {
            task.choose(tag, items, &mut choices[ots]);
        }
        let flips = exchange(stream, pack_flips(chosen, &choices), theirs.flip_bytes())?;

        let mut message = PackedMessage::blank(theirs.value_bytes());
        for ChunkRange { tag, items, ots } in chunks(theirs) {
            for (block, ot) in sent[ots.clone()].iter_mut().zip(ots.clone()) {
                *block ^= block_if(*delta, (flips[ot / 8] >> (ot % 8)).into());
            }
            let blocks = &sent[ots];
            let keys = &mut pools.sending.keys;
            let role = Role::Sender { delta: &delta };
            let mut chunk = TransferChunk { role, blocks, keys, pads: &mut pads, message: &mut message };
            task.apply(tag, items, &mut chunk, &mut scratch);
        }

        let mut message = PackedMessage::received(exchange(stream, message.into_message(), mine.value_bytes())?);
        for ChunkRange { tag, items, ots } in chunks(mine) {
            let role = Role::Receiver { choices: &choices[ots.clone()] };
            let blocks = &chosen[ots];
            let keys = &mut pools.receiving.keys;
            let mut chunk = TransferChunk { role, blocks, keys, pads: &mut pads, message: &mut message };
            task.apply(tag, items, &mut chunk, &mut scratch);
        }
    }
    Ok(())
}

/// Packs one bit for each OT, which says whether the real choice differs from the random one in its block.
fn pack_flips(blocks: &[Block], choices: &[u8]) -> Vec<u8> {
    let bytes = blocks.chunks(8).zip(choices.chunks(8)).map(|(blocks, choices)| {
        blocks.iter().zip(choices).rfold(0, |flips, (&block, choice)| flips << 1 | (block as u8 ^ choice) & 1)
    });
    bytes.collect()
}

/// Returns `count` blocks of a buffer, which is replaced if it is too short.
fn room(buffer: &mut Blocks, count: usize) -> &mut [Block] {
    if buffer.len() < count {
        *buffer = zeros(count);
    }
    &mut buffer[..count]
}

/// Up to [`CHUNK`] transfers of one run.
struct ChunkRange<T> {
    tag: T,
    items: Range<usize>,
    /// The places of their OTs in the batch.
    ots: Range<usize>,
}

fn chunks<T: Copy>(batch: &TransferBatch<T>) -> impl Iterator<Item = ChunkRange<T>> {
    let chunks = batch.runs.iter().flat_map(|run| {
        run.items.clone().step_by(CHUNK).map(|first| (run.tag, first..run.items.end.min(first + CHUNK)))
    });
    chunks.scan(0, |spent, (tag, items)| {
        let ots = *spent..*spent + items.len();
        *spent = ots.end;
        Some(ChunkRange { tag, items, ots })
    })
}

enum Role<'a> {
    Sender { delta: &'a Block },
    Receiver { choices: &'a [u8] },
}

struct Pads {
    flipped: Blocks,
    /// The low and high half of this party's own pad, and then of the sender's second one.
    hashes: [Blocks; 4],
}

/// One party's side of a chunk of transfers.
pub(crate) struct TransferChunk<'a> {
    role: Role<'a>,
    blocks: &'a [Block],
    keys: &'a mut HashKeys,
    pads: &'a mut Pads,
    message: &'a mut PackedMessage,
}

impl TransferChunk<'_> {
    pub fn is_receiver(&self) -> bool {
        matches!(self.role, Role::Receiver { .. })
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
        // The message is moved into a local, so that its position stays in registers.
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
            Role::Receiver { choices } => {
                for (item, (value, &choice)) in values.iter_mut().zip(choices).enumerate() {
                    let masked = widths.map(|bits| message.read(bits));
                    *value = sharing.plus(pad(0, item), times_bit(sharing.plus(masked, *value), choice));
                }
            }
        }
        *self.message = message;
    }

    /// Hashes the blocks into pads of so many halves of 128 bits.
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
