//! Sharing a value that two parties know, which is the paper's INP, and the multiplication that is built on it.

use super::joint::{JointSend, PAIRS};
use super::party::{Rep4, SLOTS};
use crate::bundle::{Bundle, BundleShape};
use crate::column::Sign;
use crate::error::Result;
use crate::share::operands::by_kind;
use crate::share::{Bits, Numbers, Product, Share, Terms, local_products};

/// A pair computes the terms of a product in the two components that both hold. The index is the partner's slot.
const TERMS: [Terms; SLOTS] = [Terms::Both([1, 2]), Terms::Cross([0, 2]), Terms::Both([0, 1])];

/// Returns a bundle of zeros for each slot.
pub(super) fn zero_components(shape: &BundleShape) -> [Bundle; SLOTS] {
    std::array::from_fn(|_| shape.zero())
}

impl Rep4 {
    /// Multiplies without counting gates, so that conversions can use it.
    pub(super) fn multiply_uncounted(&mut self, products: &[Product]) -> Result<Vec<Share>> {
        let mut shares = local_products(products, SLOTS, &TERMS);
        let (mut planes, mut numbers) = by_kind(&mut shares);
        self.reshare(&PAIRS, &mut planes, &mut numbers)?;
        Ok(shares)
    }

    /// Replaces what `pairs` know, which is in the partners' slots, by shares of its sum.
    pub(super) fn reshare(
        &mut self,
        pairs: &[JointSend],
        planes: &mut [&mut Bits],
        numbers: &mut [&mut Numbers],
    ) -> Result<()> {
        let mut sums = [zero_components(&BundleShape::of(planes, numbers))];
        self.share_known(pairs, |slot| Bundle::of(planes, numbers, slot..slot + 1), &mut sums)?;
        for (slot, sum) in sums[0].iter().enumerate() {
            sum.store(planes, numbers, slot);
        }
        Ok(())
    }

    /// Runs INP for several pairs in one round. Each shares a value that both its parties know, and that `known` gives
    /// by the partner's slot. The sharings are added to `sums`: all to one, or each to its own.
    ///
    /// A sharing has two components that are not zero. The one that the receiver lacks is a mask from the key that it
    /// lacks. The one that the fourth party lacks is the masked value, and the receiver is sent that.
    pub(super) fn share_known(
        &mut self,
        pairs: &[JointSend],
        mut known: impl FnMut(usize) -> Bundle,
        sums: &mut [[Bundle; SLOTS]],
    ) -> Result<()> {
        let me = self.me;
        let shape = sums[0][0].shape();
        let mut messages = vec![Vec::new(); pairs.len()];
        for (index, pair) in pairs.iter().enumerate() {
            if pair.to == me {
                continue;
            }
            let sum = &mut sums[index % sums.len()];
            let mask_slot = self.slot(pair.to);
            let Some(partner) = pair.partner(me) else {
                // This is the fourth party, which holds only the mask.
                sum[mask_slot].mask(Sign::Plus, &mut self.prgs[mask_slot]);
                continue;
            };
            let mut masked = known(self.slot(partner));
            let mask = shape.random(&mut self.prgs[mask_slot]);
            masked.add(Sign::Minus, &mask);
            sum[mask_slot].add(Sign::Plus, &mask);
            sum[self.slot(pair.fourth())].add(Sign::Plus, &masked);
            messages[index] = masked.message();
        }
        let received = self.send_jointly(pairs, shape.length(), messages)?;
        for (index, (pair, message)) in pairs.iter().zip(received).enumerate() {
            if pair.to == me {
                let sum = &mut sums[index % sums.len()];
                sum[self.slot(pair.fourth())].add(Sign::Plus, &shape.read(&message));
            }
        }
        Ok(())
    }
}
