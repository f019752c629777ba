//! The local part of lookups. Those with the same selectors go over the rows together, so each selector is fetched once.
//!
//! No branch or address depends on a share.

use super::bits::Bits;
use super::product::Terms;
use crate::processor::with_vectors;

/// Words whose sums stay in registers while the entries pass by.
const STRIP: usize = 32;

/// About how much of the selectors is copied at once. The copy is contiguous, so that it fits the cache's sets.
const BLOCK_BYTES: usize = 256 << 10;

/// Writes `terms` of each table's lookup into that component of its result.
pub(super) fn look_up(selectors: &[&Bits], lookups: &mut [(&Bits, &mut Bits)], slot: usize, terms: Terms) {
    let words = selectors[0].rows().div_ceil(64);
    let entries = selectors.len();
    let factors = |table: &Bits| {
        let (t0, t1) = terms.of(table);
        let spread = |words: &[u64], at: usize| (words[at / 64] >> (at % 64) & 1).wrapping_neg();
        let and = terms.and();
        // The terms are linear in the selector's two components.
        let factor = |at| [(!0, 0), (0, !0)].map(|(x0, x1)| and((&x0, &x1), (&spread(t0, at), &spread(t1, at))));
        Vec::from_iter((0..entries).map(factor))
    };
    let factors = Vec::from_iter(lookups.iter().map(|(table, _)| factors(table)));

    let strips = (BLOCK_BYTES / (entries * size_of::<[[u64; STRIP]; 2]>())).min(words.div_ceil(STRIP)).max(1);
    let mut block = vec![[[0; STRIP]; 2]; strips * entries];
    for first in (0..words).step_by(strips * STRIP) {
        let span = first..words.min(first + strips * STRIP);
        for (entry, selector) in selectors.iter().enumerate() {
            for (side, component) in <[_; 2]>::from(terms.of(selector)).into_iter().enumerate() {
                for (strip, words) in component[span.clone()].chunks(STRIP).enumerate() {
                    block[strip * entries + entry][side][..words.len()].copy_from_slice(words);
                }
            }
        }
        for ((_, result), factors) in lookups.iter_mut().zip(&factors) {
            for (out, strip) in result.component_mut(slot)[span.clone()].chunks_mut(STRIP).zip(block.chunks(entries)) {
                out.copy_from_slice(&sum(strip, factors)[..out.len()]);
            }
        }
    }
}

fn sum(strip: &[[[u64; STRIP]; 2]], factors: &[[u64; 2]]) -> [u64; STRIP] {
    with_vectors(
        #[inline(always)]
        || {
            let mut sums = [0; STRIP];
            for ([x0, x1], [y0, y1]) in strip.iter().zip(factors) {
                for word in 0..STRIP {
                    sums[word] ^= x0[word] & y0 ^ x1[word] & y1;
                }
            }
            sums
        },
    )
}
