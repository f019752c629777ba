//! Resharing: from additive shares that two parties hold back to replicated shares. The third is the *outsider*.
//!
//! The pair draws two masks. Their sum is the pair's new component. Each holder takes one mask off its share and sends
//! the rest to the outsider, who sees two independent uniform values. Neither holder waits.

use super::party::{NEXT, PREVIOUS, Rep3};
use crate::bundle::xor;
use crate::share::word::{Word, merge, with_word};
use crate::share::{Bits, Numbers};

impl Rep3 {
    /// `share` has this holder's additive share in the slot that it has in common with `outsider`, and zeros in the
    /// other. This makes it a replicated share, and appends the outsider's component to `message`.
    pub(super) fn reshare_numbers(&mut self, outsider: usize, share: &mut Numbers, message: &mut Vec<u8>) {
        let outer = self.slot_with(outsider);
        let rows = share.rows();
        let prg = &mut self.prgs[1 - outer];
        with_word!(share.width(), W => {
            let (previous, next) = share.all_mut::<W>().split_at_mut(rows);
            let (own, common) = if outer == PREVIOUS { (previous, next) } else { (next, previous) };
            // One holder takes off the first mask. The other puts that on, and takes off the sum of both.
            prg.fill(common);
            if outer == PREVIOUS { merge(own, common, W::minus) } else { merge(own, common, W::plus) }
            prg.mix(common, W::plus);
            if outer == NEXT {
                merge(own, common, W::minus);
            }
        });
        share.write(outer, message);
    }

    /// Does for a plane what [`Rep3::reshare_numbers`] does for numbers.
    pub(super) fn reshare_bits(&mut self, outsider: usize, share: &mut Bits, message: &mut Vec<u8>) {
        let outer = self.slot_with(outsider);
        let start = message.len();
        message.extend_from_slice(share.bytes(outer));
        let own = &mut message[start..];
        let common = &mut bytemuck::cast_slice_mut::<_, u8>(share.component_mut(1 - outer))[..own.len()];
        let prg = &mut self.prgs[1 - outer];
        prg.fill(common);
        xor(own, common);
        prg.xor_into(common);
        if outer == NEXT {
            xor(own, common);
        }
        share.trim(1 - outer);
        share.read(outer, &mut &message[start..]);
    }
}
