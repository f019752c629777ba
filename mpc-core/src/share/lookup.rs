//! The local part of lookups. Those with the same selectors go over the rows together, so each selector is fetched
//! once.
//!
//! No branch or address depends on a share.

use super::bits::Bits;
use super::terms::Terms;
use crate::processor::with_vectors;

/// The sums of this many words stay in registers while the entries pass by.
const STRIP: usize = 32;

/// About this much of the selectors is copied at once. The copy is contiguous, so that it fits the cache's sets.
const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Lookup<'a> {
    pub table: &'a Bits,
    pub result: &'a mut Bits,
}

/// Writes `terms` of each lookup into `slot` of its result.
pub(super) fn look_up(selectors: &[&Bits], lookups: &mut [Lookup], slot: usize, terms: Terms) {
    let words = selectors[0].rows().div_ceil(64);
    let entries = selectors.len();
    let coefficients = Vec::from_iter(lookups.iter().map(|lookup| coefficients(lookup.table, terms)));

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
        for (lookup, coefficients) in lookups.iter_mut().zip(&coefficients) {
            let result = &mut lookup.result.component_mut(slot)[span.clone()];
            for (out, strip) in result.chunks_mut(STRIP).zip(block.chunks(entries)) {
                out.copy_from_slice(&sum(strip, coefficients)[..out.len()]);
            }
        }
    }
}

/// The terms are linear in a selector's two components. Returns the two coefficients for each entry of the table, as
/// words of all zeros or all ones.
fn coefficients(table: &Bits, terms: Terms) -> Vec<[u64; 2]> {
    let (table0, table1) = terms.of(table);
    let and = terms.and();
    let broadcast = |words: &[u64], entry: usize| (words[entry / 64] >> (entry % 64) & 1).wrapping_neg();
    let mut coefficients = Vec::with_capacity(table.rows());
    for entry in 0..table.rows() {
        let y = (&broadcast(table0, entry), &broadcast(table1, entry));
        coefficients.push([and((&!0, &0), y), and((&0, &!0), y)]);
    }
    coefficients
}

fn sum(strip: &[[[u64; STRIP]; 2]], coefficients: &[[u64; 2]]) -> [u64; STRIP] {
    with_vectors(
        #[inline(always)]
        || {
            let mut sums = [0; STRIP];
            for ([x0, x1], [y0, y1]) in strip.iter().zip(coefficients) {
                for word in 0..STRIP {
                    sums[word] ^= x0[word] & y0 ^ x1[word] & y1;
                }
            }
            sums
        },
    )
}
