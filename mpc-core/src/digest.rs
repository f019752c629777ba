//! A universal hash that shortens shared keys. It is a public random linear map, so it needs no message.

use std::ops::Range;

use crate::prg::{Prg, SEED_BYTES, seed_from};
use crate::share::Bits;

/// This many words of each plane are worked on at once, so that the tables and the outputs stay in cache.
const BLOCK: usize = 64;
/// The sums of this many planes are tabulated together (the method of the four Russians).
const GROUP: usize = 4;

/// Multiplies each row's bits by a random matrix over GF(2) that follows from `seed`. Two different rows that were
/// fixed before the seed get the same `bits` bits with probability `2^-bits`.
///
/// Further planes of zeros do not change the result. There is at least one plane.
pub fn digest(seed: &[u8; 32], planes: &[&Bits], bits: usize) -> Vec<Bits> {
    let rows = planes[0].rows();
    let components = planes[0].components();
    assert!(planes.iter().all(|plane| plane.rows() == rows), "planes differ in rows");
    let mut matrix = vec![0u8; planes.len().div_ceil(GROUP) * bits];
    for (half, nonce) in seed.chunks(SEED_BYTES).zip(0..) {
        Prg::new(&seed_from(half), nonce).xor_into(&mut matrix);
    }

    let mut out: Vec<Bits> = (0..bits).map(|_| Bits::zero(components, rows)).collect();
    let mut sums = [[0u64; BLOCK]; 1 << GROUP];
    let words = rows.div_ceil(64);
    for slot in 0..components {
        for start in (0..words).step_by(BLOCK) {
            let span = start..words.min(start + BLOCK);
            for (group, choices) in planes.chunks(GROUP).zip(matrix.chunks(bits.max(1))) {
                tabulate_subsets(&mut sums, group, slot, span.clone());
                for (plane, &choice) in out.iter_mut().zip(choices) {
                    let sum = &sums[usize::from(choice) % (1 << group.len())];
                    for (x, y) in plane.component_mut(slot)[span.clone()].iter_mut().zip(sum) {
                        *x ^= y;
                    }
                }
            }
        }
    }
    out
}

/// Sets `sums[subset]` to the XOR of the planes whose bits are set in `subset`, over a span of one component's words.
#[inline]
fn tabulate_subsets(sums: &mut [[u64; BLOCK]; 1 << GROUP], group: &[&Bits], slot: usize, span: Range<usize>) {
    for subset in 1..1usize << group.len() {
        let plane = &group[subset.trailing_zeros() as usize].component(slot)[span.clone()];
        let (smaller, rest) = sums.split_at_mut(subset);
        let terms = smaller[subset & (subset - 1)].iter().zip(plane);
        for (sum, (x, y)) in rest[0].iter_mut().zip(terms) {
            *sum = x ^ y;
        }
    }
}
