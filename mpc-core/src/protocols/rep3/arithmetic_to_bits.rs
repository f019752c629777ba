//! From arithmetic shares to two boolean-shared summands.
//!
//! The semi-honest bit decomposition of ABY3 (Mohassel and Rindal, CCS 2018): one party inputs the sum of its two
//! components, and the third component is a sharing of itself. Deviation: the caller's circuit adds the two.

use super::{NEXT, PREVIOUS, Rep3, next, previous};
use crate::error::Result;
use crate::share::{Bits, Numbers};

/// The party that has the heavier role for one item of a batch.
pub(super) fn dealer(index: usize, rows: usize) -> usize {
    (index + rows) % 3
}

impl Rep3 {
    pub(super) fn decompose_batch(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        let me = self.me;
        let mut message = Vec::new();
        let mut expected = 0;
        let mut results = Vec::with_capacity(numbers.len());
        for (index, share) in numbers.iter().enumerate() {
            let rows = share.rows();
            let dealer = dealer(index, share.rows());
            let zeros = || Vec::from_iter((0..share.width()).map(|_| Bits::zero(2, rows)));
            let (mut input, third) = match me {
                _ if me == dealer => (share.folded(0..2).to_planes(0, 2, NEXT), zeros()),
                _ if me == next(dealer) => (zeros(), share.to_planes(NEXT, 2, NEXT)),
                _ => (zeros(), share.to_planes(PREVIOUS, 2, PREVIOUS)),
            };
            for plane in &mut input {
                if me == next(dealer) {
                    expected += rows.div_ceil(8);
                    continue;
                }
                let slot = if me == dealer { PREVIOUS } else { NEXT };
                self.prgs[slot].fill(plane.component_mut(slot));
                plane.trim(slot);
                if me == dealer {
                    let masked = plane.folded();
                    plane.read(NEXT, &mut masked.bytes(0));
                    message.extend_from_slice(masked.bytes(0));
                }
            }
            results.push(vec![input, third]);
        }

        self.session.send(next(me), message)?;
        let message = self.session.receive(previous(me), expected)?;
        let mut message = &message[..];
        for (index, (share, summands)) in numbers.iter().zip(&mut results).enumerate() {
            if me == next(dealer(index, share.rows())) {
                for plane in summands[0].iter_mut() {
                    plane.read(PREVIOUS, &mut message);
                }
            }
        }
        Ok(results)
    }
}
