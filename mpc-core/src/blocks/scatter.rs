//! Reorders rows by positions that this party knows, when they do not all fit its memory.
//!
//! The result is made a *window* at a time, and each window takes a pass over all rows. That reads more than dealing
//! the rows to their windows would, but how many go from a block to a window would tell of the positions. Here every
//! order reads and writes the same blocks.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::blocked::Blocked;
use super::deal::deal;
use super::space::Space;
use super::vector::{RowMajor, Rows, SharedRows, Vector};
use crate::error::Result;
use crate::processor::prefetch;

/// Rows are sifted this many at a time, so that the writes to the window need no branch and can be prefetched.
const BATCH_ROWS: usize = 2048;
const AHEAD: usize = 32;

/// Some consecutive rows of one column of the result. Threads write different rows of it at once.
struct Window {
    row_words: usize,
    words: Vec<AtomicU32>,
}

/// A row of a batch that goes into the window, and its place there.
#[derive(Clone, Copy, Default)]
struct Hit {
    from: u32,
    to: u32,
}

/// Moves row `i` of each column to row `targets[i]`, and gives `take` the `wanted` rows, one block after another. All
/// of it is done in this process.
///
/// The columns are let go before the last window is given, so that its blocks can have their memory.
pub(crate) fn scatter<T: RowMajor>(
    space: &Space,
    targets: &dyn Rows<Vec<u32>>,
    mut columns: Vec<SharedRows<T>>,
    wanted: Range<usize>,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let workspace = space.workspace;
    let mut empties = Vec::new();
    for column in &columns {
        empties.push(column.read(0..0)?.into_owned());
    }
    let blocks = workspace.blocks(wanted);
    let block_bytes = blocks[0].len() * empties.iter().map(T::row_bytes).sum::<usize>();
    let most_blocks = (workspace.working_bytes / block_bytes.max(1) as u64).max(1) as usize;
    let window_blocks = blocks.len().div_ceil(blocks.len().div_ceil(most_blocks));
    let windows = Vec::from_iter(empties.iter().map(|empty| Window::new(empty, window_blocks * blocks[0].len())));
    let sources = workspace.blocks(0..targets.row_count());
    // Each thread holds a block beside the window, so a party with many cores and little memory uses only some.
    let threads = (most_blocks / 4).max(2);

    for (pass, these) in blocks.chunks(window_blocks).enumerate() {
        let span = these[0].start..these[these.len() - 1].end;
        let fill = |rows: &Range<usize>| fill_from(&windows, &span, &targets.read(rows.clone())?, &columns, rows);
        sources.par_iter().with_min_len(sources.len() / threads).try_for_each(fill)?;
        if (pass + 1) * window_blocks >= blocks.len() {
            columns.clear();
        }
        for rows in these {
            let within = rows.start - span.start..rows.end - span.start;
            take(windows.iter().zip(&empties).map(|(window, empty)| window.read(empty, within.clone())).collect())?;
        }
    }
    Ok(())
}

/// Moves row `i` of a column to row `targets[i]`.
pub(crate) fn scatter_to_blocks<T: RowMajor>(
    space: &Space,
    targets: &dyn Rows<Vec<u32>>,
    column: SharedRows<T>,
) -> Result<Blocked<T>> {
    Ok(scatter_each(space, targets, vec![column], 0..targets.row_count(), |columns| columns)?.remove(0))
}

/// Moves row `i` of each column to row `targets[i]`, and keeps what `convert` makes of the `wanted` rows.
pub(crate) fn scatter_each<T: RowMajor, U: Vector>(
    space: &Space,
    targets: &dyn Rows<Vec<u32>>,
    columns: Vec<SharedRows<T>>,
    wanted: Range<usize>,
    convert: impl Fn(Vec<T>) -> Vec<U> + Sync,
) -> Result<Vec<Blocked<U>>> {
    if space.crew().is_some() {
        return deal(space, targets, columns, wanted, convert);
    }
    let mut moved = Vec::new();
    scatter(space, targets, columns, wanted, |block| {
        Blocked::append_each(&mut moved, space.keep_each(convert(block))?);
        Ok(())
    })?;
    Ok(moved)
}

/// Writes those of the `rows` whose targets lie in `span` into the windows.
fn fill_from<T: RowMajor>(
    windows: &[Window],
    span: &Range<usize>,
    targets: &[u32],
    columns: &[SharedRows<T>],
    rows: &Range<usize>,
) -> Result<()> {
    let mut blocks = Vec::new();
    for column in columns {
        blocks.push(column.read(rows.clone())?);
    }
    let mut hits = vec![Hit::default(); BATCH_ROWS.min(targets.len())];
    for (batch, targets) in targets.chunks(BATCH_ROWS).enumerate() {
        let mut count = 0;
        for (row, &target) in targets.iter().enumerate() {
            let to = target.wrapping_sub(span.start as u32);
            hits[count] = Hit { from: (batch * BATCH_ROWS + row) as u32, to };
            count += usize::from((to as usize) < span.len());
        }
        for (window, block) in windows.iter().zip(&blocks) {
            window.write(&hits[..count], bytemuck::cast_slice(block.memory()));
        }
    }
    Ok(())
}

impl Window {
    fn new(like: &impl RowMajor, rows: usize) -> Window {
        let row_words = like.row_bytes() / 4;
        Window { row_words, words: (0..rows * row_words).map(|_| AtomicU32::new(0)).collect() }
    }

    fn write(&self, hits: &[Hit], block: &[u32]) {
        // The common sizes get loops of their own.
        match self.row_words {
            1 => self.write_rows(1, hits, block),
            2 => self.write_rows(2, hits, block),
            4 => self.write_rows(4, hits, block),
            row_words => self.write_rows(row_words, hits, block),
        }
    }

    #[inline(always)]
    fn write_rows(&self, row_words: usize, hits: &[Hit], block: &[u32]) {
        for (place, hit) in hits.iter().enumerate() {
            if let Some(later) = hits.get(place + AHEAD) {
                prefetch(&self.words, later.to as usize * row_words);
            }
            let row = &block[hit.from as usize * row_words..][..row_words];
            for (word, &value) in self.words[hit.to as usize * row_words..][..row_words].iter().zip(row) {
                word.store(value, Relaxed);
            }
        }
    }

    fn read<T: RowMajor>(&self, like: &T, rows: Range<usize>) -> T {
        let mut block = like.zeros(rows.len());
        let words = &self.words[rows.start * self.row_words..rows.end * self.row_words];
        for (value, word) in bytemuck::cast_slice_mut::<u8, u32>(block.memory_mut()).iter_mut().zip(words) {
            *value = word.load(Relaxed);
        }
        block
    }
}
