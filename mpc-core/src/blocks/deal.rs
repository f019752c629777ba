//! Reorders rows by positions that this party knows, when they lie with several workers.
//!
//! Each lane deals its rows to the *windows* of the result, and then fills its own windows from all that was dealt. How
//! many rows go from a chunk to a window would tell of the positions, and a cluster's traffic can be watched. So each
//! pile is padded to a public size. The positions are uniform to whoever does not know them, and a pile then passes that
//! size with a chance below 2^-46. If it does, as under the identity, it is sent whole all the same.

use std::ops::Range;

use orq_cost::Workspace;

use super::blocked::Blocked;
use super::space::Space;
use super::vector::{RowMajor, Rows, SharedRows, Vector};
use crate::error::Result;

/// A pile's rows are read about this many words at a time, since each read may be a call to another worker.
const READ_WORDS: usize = 1 << 18;

/// A pile has a record for each row: its place in the window, and then its words in each column.
type Pile = Blocked<Vec<u32>>;

/// No window has this place, so its records are padding.
const NOWHERE: u32 = u32::MAX;

struct Dealer<'a, T> {
    space: &'a Space<'a>,
    /// These have no rows, and say what the columns are like.
    empties: Vec<T>,
    record_words: usize,
    chunk_rows: usize,
    /// The windows count from the first wanted row.
    windows: Vec<Range<usize>>,
    first_wanted: usize,
}

/// Moves row `i` of each column to row `targets[i]`, and keeps what `convert` makes of each window of the `wanted` rows.
pub(super) fn deal<T: RowMajor, U: Vector>(
    space: &Space,
    targets: &dyn Rows<Vec<u32>>,
    columns: Vec<SharedRows<T>>,
    wanted: Range<usize>,
    convert: impl Fn(Vec<T>) -> Vec<U> + Sync,
) -> Result<Vec<Blocked<U>>> {
    let mut empties = Vec::new();
    for column in &columns {
        empties.push(column.read(0..0)?.into_owned());
    }
    let record_words = 1 + empties.iter().map(T::row_bytes).sum::<usize>() / 4;
    let chunk_rows = space.workspace.dealt_rows(4 * record_words);
    let windows = space.workspace.chunks(wanted.len(), chunk_rows);
    let dealer = Dealer { space, empties, record_words, chunk_rows, windows, first_wanted: wanted.start };
    // Rows that have been let go are freed only at a gathering, which is worth its time if they are many.
    let is_large = (4 * record_words * targets.row_count()) as u64 > space.workspace.lane_bytes() / 2;
    let free_released = || if is_large { space.gather(()).map(drop) } else { Ok(()) };

    free_released()?;
    let dealt = space.on_workers(space.stretches(targets.row_count()), |stretch| {
        let mut piles = Vec::new();
        for start in stretch.clone().step_by(chunk_rows) {
            let chunk = start..stretch.end.min(start.saturating_add(chunk_rows));
            Blocked::append_each(&mut piles, dealer.piles(targets, &columns, chunk)?);
        }
        Ok(piles)
    })?;
    drop(columns);
    free_released()?;
    let mut incoming = Vec::from_iter(dealer.windows.iter().map(|window| (window.len(), Vec::new())));
    for piles in dealt {
        for ((_, of_window), pile) in incoming.iter_mut().zip(piles) {
            of_window.push(pile);
        }
    }
    let filled = space.on_workers(incoming, |(rows, piles)| space.keep_each(convert(dealer.fill(rows, &piles)?)))?;
    Ok(Blocked::join_each(filled))
}

impl<T: RowMajor> Dealer<'_, T> {
    /// Deals one chunk's rows into a pile for each window.
    fn piles(&self, targets: &dyn Rows<Vec<u32>>, columns: &[SharedRows<T>], chunk: Range<usize>) -> Result<Vec<Pile>> {
        // Every window begins at a multiple of the unit.
        let unit = self.chunk_rows.min(self.space.workspace.block_rows);
        let mut window_of_unit = Vec::new();
        let mut piles = Vec::new();
        let padded_words = |window: &Range<usize>| {
            Workspace::pile_rows(chunk.len(), window.len(), targets.row_count()) * self.record_words
        };
        for (place, window) in self.windows.iter().enumerate() {
            window_of_unit.extend(std::iter::repeat_n(place, window.len().div_ceil(unit)));
            piles.push(Vec::with_capacity(padded_words(window)));
        }

        let mut blocks = Vec::new();
        for column in columns {
            blocks.push(column.read(chunk.clone())?);
        }
        let words = |block: &'_ T| block.row_bytes() / 4;
        let blocks = Vec::from_iter(blocks.iter().map(|block| (words(block), bytemuck::cast_slice(block.memory()))));
        let wanted_rows = self.windows[self.windows.len() - 1].end;
        for (row, &target) in targets.read(chunk.clone())?.iter().enumerate() {
            let target = target.wrapping_sub(self.first_wanted as u32);
            if target as usize >= wanted_rows {
                continue;
            }
            let window = window_of_unit[(target / unit as u32) as usize];
            let pile: &mut Vec<u32> = &mut piles[window];
            pile.push(target - self.windows[window].start as u32);
            for &(row_words, block) in &blocks {
                for &word in &block[row * row_words..][..row_words] {
                    pile.push(word);
                }
            }
        }
        for (pile, window) in piles.iter_mut().zip(&self.windows) {
            pile.resize(pile.len().max(padded_words(window)), NOWHERE);
        }
        self.space.keep_each(piles)
    }

    /// Makes the columns of a window of so many rows.
    fn fill(&self, rows: usize, piles: &[Pile]) -> Result<Vec<T>> {
        let mut columns = Vec::from_iter(self.empties.iter().map(|empty| empty.zeros(rows)));
        let read_words = READ_WORDS.next_multiple_of(self.record_words);
        for pile in piles {
            for start in (0..pile.row_count()).step_by(read_words) {
                let records = pile.read(start..pile.row_count().min(start + read_words))?;
                let mut first_word = 1;
                for column in &mut columns {
                    let row_words = column.row_bytes() / 4;
                    let window: &mut [u32] = bytemuck::cast_slice_mut(column.memory_mut());
                    for record in records.chunks_exact(self.record_words).filter(|record| record[0] != NOWHERE) {
                        let row = &mut window[record[0] as usize * row_words..][..row_words];
                        for (word, &value) in row.iter_mut().zip(&record[first_word..]) {
                            *word = value;
                        }
                    }
                    first_word += row_words;
                }
            }
        }
        Ok(columns)
    }
}
