//! Vectors that are not kept: any range of them is made when it is read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use orq_cost::Pattern;

use super::vector::{Rows, ShareVector, SharedRows, Vector, refs};
use crate::error::Result;

struct Computed<F> {
    rows: usize,
    compute: F,
}

impl<T: Vector, F: Fn(Range<usize>) -> Result<T> + Send + Sync> Rows<T> for Computed<F> {
    fn row_count(&self) -> usize {
        self.rows
    }

    fn read(&self, rows: Range<usize>) -> Result<Cow<'_, T>> {
        (self.compute)(rows).map(Cow::Owned)
    }
}

/// Makes the vector of which `compute` gives any range, also an empty one.
pub fn computed<'a, T: Vector>(
    rows: usize,
    compute: impl Fn(Range<usize>) -> Result<T> + Send + Sync + 'a,
) -> SharedRows<'a, T> {
    Arc::new(Computed { rows, compute })
}

/// Puts the rows of one part after those of another. There is at least one part.
pub fn joined<'a, T: Vector>(parts: Vec<SharedRows<'a, T>>) -> SharedRows<'a, T> {
    computed(parts.iter().map(|part| part.row_count()).sum(), move |rows| {
        let mut pieces = Vec::new();
        let mut start = 0;
        for part in &parts {
            let end = start + part.row_count();
            if rows.start.max(start) < rows.end.min(end) {
                pieces.push(part.read(rows.start.max(start) - start..rows.end.min(end) - start)?);
            }
            start = end;
        }
        if pieces.is_empty() {
            pieces.push(parts[0].read(0..0)?);
        }
        Ok(join(pieces))
    })
}

/// Takes rows from `even` and `odd` in turn.
pub fn interleaved<'a, T: ShareVector>(even: SharedRows<'a, T>, odd: SharedRows<'a, T>) -> SharedRows<'a, T> {
    computed(even.row_count() + odd.row_count(), move |rows| {
        let evens = even.read(rows.start.div_ceil(2)..rows.end.div_ceil(2))?;
        let odds = odd.read(rows.start / 2..rows.end / 2)?;
        Ok(if rows.start.is_multiple_of(2) { T::interleave(&evens, &odds) } else { T::interleave(&odds, &evens) })
    })
}

/// Rearranges rows by a public pattern. No more than `block_rows` rows, or those that are asked for, are read at once.
pub fn taken<'a, T: ShareVector>(from: SharedRows<'a, T>, pattern: Pattern, block_rows: usize) -> SharedRows<'a, T> {
    let length = from.row_count();
    computed(pattern.rows(length), move |rows| {
        if rows.is_empty() {
            return Ok(from.read(0..0)?.into_owned());
        }
        match pattern {
            Pattern::Stride { start, step: 1, .. } => Ok(from.read(start + rows.start..start + rows.end)?.into_owned()),
            Pattern::Stride { start, step, .. } => {
                stride(&*from, start + rows.start * step, step, rows.len(), block_rows)
            }
            Pattern::Reverse => Ok(from.read(length - rows.end..length - rows.start)?.take(Pattern::Reverse)),
            Pattern::Repeat { times } => repeat(&*from, times, rows),
            Pattern::Tile { .. } => tile(&*from, rows),
        }
    })
}

fn join<T: Vector>(mut pieces: Vec<Cow<T>>) -> T {
    if pieces.len() == 1 { pieces.remove(0).into_owned() } else { T::join(&refs(&pieces)) }
}

fn stride<T: ShareVector>(from: &dyn Rows<T>, start: usize, step: usize, count: usize, block_rows: usize) -> Result<T> {
    let most = (block_rows / step.max(1)).max(1);
    let mut pieces = Vec::new();
    for done in (0..count).step_by(most) {
        let first = start + done * step;
        let count = most.min(count - done);
        let span = from.read(first..first + (count - 1) * step + 1)?;
        pieces.push(Cow::Owned(span.take(Pattern::Stride { start: 0, step, count })));
    }
    Ok(join(pieces))
}

/// A range is the end of one row's copies, then all copies of some rows, and then the start of another's.
fn repeat<T: ShareVector>(from: &dyn Rows<T>, times: usize, rows: Range<usize>) -> Result<T> {
    let mut pieces = Vec::new();
    let mut done = rows.start;
    while done < rows.end {
        let row = done / times;
        let copies = (times - done % times).min(rows.end - done);
        let count = if copies == times { (rows.end - done) / times } else { 1 };
        pieces.push(Cow::Owned(from.read(row..row + count)?.take(Pattern::Repeat { times: copies })));
        done += count * copies;
    }
    Ok(join(pieces))
}

/// A range is the end of one copy, then whole copies, and then the start of another.
fn tile<T: ShareVector>(from: &dyn Rows<T>, rows: Range<usize>) -> Result<T> {
    let length = from.row_count();
    let mut pieces = Vec::new();
    let mut done = rows.start;
    while done < rows.end {
        let first = done % length;
        let count = (length - first).min(rows.end - done);
        let times = if count == length { (rows.end - done) / length } else { 1 };
        let piece = from.read(first..first + count)?;
        pieces.push(if times == 1 { piece } else { Cow::Owned(piece.take(Pattern::Tile { times })) });
        done += times * count;
    }
    Ok(join(pieces))
}
