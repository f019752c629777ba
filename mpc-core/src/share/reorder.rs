//! Reordering rows by positions that this party knows.

use rayon::prelude::*;

use super::word::Word;
use crate::error::{Error, Result};
use crate::processor::prefetch;

/// From this many rows on, a gather is spread over threads.
const PARALLEL_ROWS: usize = 1 << 21;
const ROWS_PER_TASK: usize = 1 << 16;

/// The kernels prefetch what they will touch this many rows ahead.
const AHEAD: usize = 48;

/// Two positions whose rows trade places.
pub(crate) type Swap = [u32; 2];

/// Returns the inverse of `order`, or an error if that is no permutation.
pub(crate) fn invert(order: &[u32]) -> Result<Vec<u32>> {
    let mut inverse = vec![u32::MAX; order.len()];
    for (position, &row) in order.iter().enumerate() {
        *inverse.get_mut(row as usize).ok_or(Error::Malformed("order"))? = position as u32;
    }
    if inverse.contains(&u32::MAX) { Err(Error::Malformed("order")) } else { Ok(inverse) }
}

/// Sets `out[i]` to `from[order[i]]`.
pub(crate) fn gather<W: Word>(out: &mut [W], from: &[W], order: &[u32]) {
    if out.len() < PARALLEL_ROWS {
        gather_serially(out, from, order);
    } else {
        let tasks = out.par_chunks_mut(ROWS_PER_TASK).zip(order.par_chunks(ROWS_PER_TASK));
        tasks.for_each(|(out, order)| gather_serially(out, from, order));
    }
}

#[inline]
fn gather_serially<W: Word>(out: &mut [W], from: &[W], order: &[u32]) {
    for (position, (x, &row)) in out.iter_mut().zip(order).enumerate() {
        if let Some(&later) = order.get(position + AHEAD) {
            prefetch(from, later as usize);
        }
        *x = from[row as usize];
    }
}

/// Sets `out[order[i]]` to `from[i]`.
pub(crate) fn scatter<W: Word>(out: &mut [W], from: &[W], order: &[u32]) {
    for (position, (&x, &row)) in from.iter().zip(order).enumerate() {
        if let Some(&later) = order.get(position + AHEAD) {
            prefetch(out, later as usize);
        }
        out[row as usize] = x;
    }
}

/// Exchanges these pairs of rows, one after another.
#[inline]
pub(crate) fn swap_all<T>(rows: &mut [T], swaps: &[Swap]) {
    for (index, &[first, second]) in swaps.iter().enumerate() {
        if let Some(&[later_first, later_second]) = swaps.get(index + AHEAD) {
            prefetch(rows, later_first as usize);
            prefetch(rows, later_second as usize);
        }
        rows.swap(first as usize, second as usize);
    }
}
