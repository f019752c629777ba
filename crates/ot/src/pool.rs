//! The correlated OTs of one fork: made ahead as the schedule says, and handed out once.

use std::collections::VecDeque;
use std::sync::Arc;

use orq_net::Stream;

use crate::block::{Block, Blocks, HashKeys, zeros};
use crate::error::Result;
use crate::ferret::{self, Iteration};
use crate::schedule::Refill;
use crate::softspoken::ExtensionSeeds;
use crate::wire::exchange;

/// One party's OTs in both directions.
pub(crate) struct OtPools {
    pub me: usize,
    seeds: Arc<ExtensionSeeds>,
    /// The lowest bit of each block is this party's random choice.
    pub receiving: OtPool,
    pub sending: OtPool,
}

impl OtPools {
    pub fn new(stream: &mut Stream) -> Result<OtPools> {
        let (seeds, salts) = ExtensionSeeds::agree(stream)?;
        let me = stream.me();
        let [receiving, sending] = [me, 1 - me].map(|receiver| OtPool::new(HashKeys::new(salts[receiver])));
        Ok(OtPools { me, seeds: Arc::new(seeds), receiving, sending })
    }

    pub fn fork(&mut self) -> OtPools {
        let [receiving, sending] = [&mut self.receiving, &mut self.sending].map(|pool| OtPool::new(pool.keys.fork()));
        OtPools { me: self.me, seeds: self.seeds.clone(), receiving, sending }
    }

    pub fn delta(&self) -> Block {
        *self.seeds.delta
    }

    /// Sends and receives all that is needed to draw so many OTs, which must be drawn before the next call.
    pub fn prepare(&mut self, stream: &mut Stream, to_receive: usize, to_send: usize) -> Result<()> {
        let OtPools { seeds, receiving, sending, .. } = self;
        let mine = Refill::before(&mut receiving.drawn, to_receive);
        let theirs = Refill::before(&mut sending.drawn, to_send);

        let message = receiving.extend(mine, |keys, out| seeds.receive(keys, out));
        let message = exchange(stream, message, theirs.extension_bytes())?;
        sending.extend(theirs, |keys, out| seeds.send(keys, &message, out));

        let mut trees = Vec::with_capacity(theirs.tree_bytes());
        for _ in 0..theirs.iterations {
            let (iteration, message) =
                Iteration::send(std::mem::take(&mut sending.stock), &mut sending.keys, *seeds.delta);
            trees.extend(message);
            sending.begin(iteration);
        }
        for message in exchange(stream, trees, mine.tree_bytes())?.chunks(ferret::MESSAGE_BYTES) {
            let iteration = Iteration::receive(std::mem::take(&mut receiving.stock), &mut receiving.keys, message);
            receiving.begin(iteration);
        }
        Ok(())
    }
}

/// One party's OTs in one direction.
pub(crate) struct OtPool {
    pub keys: HashKeys,
    /// The place in the schedule.
    drawn: u64,
    /// The unspent OTs are those from the extension until Ferret starts, and then the next iteration's inputs.
    stock: Blocks,
    iterations: VecDeque<Iteration>,
}

impl OtPool {
    fn new(keys: HashKeys) -> OtPool {
        OtPool { keys, drawn: 0, stock: zeros(0), iterations: VecDeque::new() }
    }

    /// Lets `fill` write the OTs that a refill takes from the extension, if there are any.
    fn extend<T: Default>(&mut self, refill: Refill, fill: impl FnOnce(&mut HashKeys, &mut [Block]) -> T) -> T {
        if refill.extended == 0 {
            return T::default();
        }
        // A new vector, since growing one would leave a copy unwiped.
        let mut stock = zeros(refill.extended + self.stock.len());
        let (fresh, older) = stock.split_at_mut(refill.extended);
        older.copy_from_slice(&self.stock);
        let result = fill(&mut self.keys, fresh);
        self.stock = stock;
        result
    }

    /// Queues an iteration, and sets its first outputs aside as the next one's inputs.
    fn begin(&mut self, mut iteration: Iteration) {
        self.stock = zeros(ferret::INPUTS);
        iteration.draw(&mut self.stock);
        self.iterations.push_back(iteration);
    }

    /// Writes the next of the prepared OTs.
    pub fn draw(&mut self, mut out: &mut [Block]) {
        if self.iterations.is_empty() {
            let rest = self.stock.len() - out.len();
            for (out, block) in out.iter_mut().zip(self.stock.drain(rest..).rev()) {
                *out = block;
            }
            return;
        }
        // The last iteration stays even when it is spent, so the stock is never mistaken for the extension's.
        while out.len() > self.iterations[0].left() {
            let (piece, rest) = out.split_at_mut(self.iterations[0].left());
            self.iterations[0].draw(piece);
            self.iterations.pop_front();
            out = rest;
        }
        self.iterations[0].draw(out);
    }
}

#[cfg(test)]
mod tests {
    use orq_net::{StreamId, memory};

    use super::*;

    /// These draws end exactly on the extension's limit and on an iteration's, and pass each.
    const DRAWS: [&[usize]; 3] =
        [&[1, 1023, 1, 5000, 125_047, 1, ferret::OUTPUTS - 1, 0, 7], &[300, 2 * ferret::OUTPUTS + 5], &[300, 140_000]];

    /// Returns this party's `delta`, and its blocks as the receiver and as the sender, over a family of forks.
    fn draw_all(stream: &mut Stream) -> (Block, [Vec<Block>; 2]) {
        let mut root = OtPools::new(stream).unwrap();
        let mut child = root.fork();
        let grandchild = child.fork();
        let delta = root.delta();
        let mut all = [Vec::new(), Vec::new()];
        for (mut pools, counts) in [root, child, grandchild].into_iter().zip(DRAWS) {
            for &count in counts {
                pools.prepare(stream, count, count).unwrap();
                for (pool, all) in [&mut pools.receiving, &mut pools.sending].into_iter().zip(&mut all) {
                    let first = all.len();
                    all.resize(first + count, 0);
                    for piece in all[first..].chunks_mut(777) {
                        pool.draw(piece);
                    }
                }
            }
        }
        (delta, all)
    }

    #[test]
    fn every_ot_is_correlated_random_and_new() {
        let meshes = memory(2);
        let [zero, one] = std::thread::scope(|scope| {
            let id = StreamId { job: 1, shard: 0, lane: 0 };
            [&meshes[0], &meshes[1]]
                .map(|mesh| scope.spawn(move || draw_all(&mut mesh.stream(id))))
                .map(|party| party.join().unwrap())
        });
        for ((_, [chosen, _]), (delta, [_, sent])) in [(&zero, &one), (&one, &zero)] {
            assert!(chosen.iter().zip(sent).all(|(&t, &q)| t == q ^ crate::block::block_if(*delta, t) && q & 1 == 0));
            // Eight standard deviations. Noise alone, or a secret that is not random, would be far outside.
            for choices in chosen.chunks_exact(1 << 14) {
                assert!(choices.iter().filter(|&t| t & 1 == 1).count().abs_diff(1 << 13) < 512);
            }
        }
        let mut sent = [&zero.1[1][..], &one.1[1]].concat();
        sent.sort_unstable();
        assert!(sent.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
