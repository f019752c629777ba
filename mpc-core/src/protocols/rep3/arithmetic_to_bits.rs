//! Converts arithmetic shares into two boolean-shared summands, in one round.
//!
//! The semi-honest bit decomposition of ABY3 (Mohassel and Rindal, CCS 2018): one party inputs the sum of its two
//! components, and the third component is a sharing of itself. Deviation: the caller's circuit adds the two.

use super::party::{NEXT, PREVIOUS, Rep3, dealer_of, next, previous};
use crate::error::Result;
use crate::share::{Bits, Numbers};

impl Rep3 {
    pub(super) fn arithmetic_to_bits_batch(&mut self, numbers: &[&Numbers]) -> Result<Vec<Vec<Vec<Bits>>>> {
        let me = self.me;
        let mut message = Vec::new();
        let mut expected_bytes = 0;
        let mut results = Vec::with_capacity(numbers.len());
        for (index, share) in numbers.iter().enumerate() {
            let rows = share.rows();
            let dealer = dealer_of(index, rows);
            let zeros = || Vec::from_iter((0..share.width()).map(|_| Bits::zero(2, rows)));
            if me == dealer {
                // The dealer masks its sum with the key that the next party lacks, and sends it to that party.
                let mut input = share.sum_components(0..2).to_planes(0, 2, NEXT);
                for plane in &mut input {
                    self.draw_component(plane, PREVIOUS);
                    let masked = plane.sum_components();
                    plane.read(NEXT, &mut masked.bytes(0));
                    message.extend_from_slice(masked.bytes(0));
                }
                results.push(vec![input, zeros()]);
            } else if me == next(dealer) {
                expected_bytes += share.width() as usize * rows.div_ceil(8);
                results.push(vec![zeros(), share.to_planes(NEXT, 2, NEXT)]);
            } else {
                // The dealer's mask is this party's component of the input.
                let mut input = zeros();
                for plane in &mut input {
                    self.draw_component(plane, NEXT);
                }
                results.push(vec![input, share.to_planes(PREVIOUS, 2, PREVIOUS)]);
            }
        }

        self.session.send(next(me), message)?;
        let message = self.session.receive(previous(me), expected_bytes)?;
        let mut message = &message[..];
        for (index, (share, summands)) in numbers.iter().zip(&mut results).enumerate() {
            if me == next(dealer_of(index, share.rows())) {
                for plane in &mut summands[0] {
                    plane.read(PREVIOUS, &mut message);
                }
            }
        }
        Ok(results)
    }

    /// Fills one slot of a plane from that slot's PRG.
    fn draw_component(&mut self, plane: &mut Bits, slot: usize) {
        self.prgs[slot].fill(plane.component_mut(slot));
        plane.trim(slot);
    }
}
