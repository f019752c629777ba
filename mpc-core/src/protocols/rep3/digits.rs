//! Compares keys of one-hot digits.
//!
//! A span of digits is less if its higher part is less, or if that is equal and its lower part is less. The terms of a
//! higher part are only added to, so they are never reshared. A ripple then sends two bits for each digit.

use orq_cost::Gate;

use super::party::{NEXT, PREVIOUS, Rep3};
use crate::error::{Error, Result};
use crate::protocol::single;
use crate::share::{Bits, DigitPairs, DigitTerms};

impl Rep3 {
    /// Each round joins the two lowest spans, or all neighbours if the comparator is `shallow`.
    pub(super) fn compare_digits(&mut self, pairs: DigitPairs, shallow: bool) -> Result<Bits> {
        let mut spans = pairs.terms();
        while spans.len() > 1 {
            let rest = spans.split_off(if shallow { spans.len() / 2 * 2 } else { 2 });
            let mut factors = Vec::new();
            for (place, [low, high]) in spans.as_chunks().0.iter().enumerate() {
                factors.extend([&high.equal, &low.less]);
                // Nothing asks whether the lowest span is equal.
                if place > 0 {
                    factors.push(&low.equal);
                }
            }
            let mut factors = self.replicate(&factors)?.into_iter();
            let mut next_factor = || factors.next().ok_or(Error::Misuse("a batch gave no result"));
            let mut joined = Vec::new();
            for DigitTerms { mut less, .. } in spans.into_iter().skip(1).step_by(2) {
                let high_is_equal = next_factor()?;
                add_product(&mut less, &high_is_equal, &next_factor()?);
                let mut equal = Bits::zero(1, if joined.is_empty() { 0 } else { pairs.count });
                if !joined.is_empty() {
                    add_product(&mut equal, &high_is_equal, &next_factor()?);
                }
                joined.push(DigitTerms { less, equal });
            }
            joined.extend(rest);
            spans = joined;
        }
        single(self.replicate(&[&single(spans)?.less])?)
    }

    /// Turns additive shares into replicated ones, under a fresh sharing of zero. This is the second half of an AND.
    fn replicate(&mut self, terms: &[&Bits]) -> Result<Vec<Bits>> {
        let mut message = Vec::from_iter(terms.iter().map(|terms| terms.bytes(0))).concat();
        self.add_zero_sharing(&mut message);
        let mut shares = Vec::with_capacity(terms.len());
        let mut own = &message[..];
        for terms in terms {
            self.session.count_gate(Gate::And { rows: terms.rows(), terms: 1 });
            let mut share = Bits::zero(2, terms.rows());
            share.read(PREVIOUS, &mut own);
            shares.push(share);
        }
        let received = self.pass_around(message)?;
        let mut received = &received[..];
        for share in &mut shares {
            share.read(NEXT, &mut received);
        }
        Ok(shares)
    }
}

/// Adds this party's terms of `x AND y` to an additive share.
fn add_product(sum: &mut Bits, x: &Bits, y: &Bits) {
    let xs = x.component(PREVIOUS).iter().zip(x.component(NEXT));
    let ys = y.component(PREVIOUS).iter().zip(y.component(NEXT));
    for (word, ((x0, x1), (y0, y1))) in sum.component_mut(0).iter_mut().zip(xs.zip(ys)) {
        *word ^= x0 & (y0 ^ y1) ^ x1 & y0;
    }
}
