//! The public sizes by which the parties cut up work that does not fit their memory.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::CostModel;

/// A block has a row for each so many bytes of working memory, within these bounds.
const BYTES_PER_BLOCK_ROW: u64 = 1500;
const MIN_BLOCK_ROWS: usize = 1 << 12;
const MAX_BLOCK_ROWS: usize = 1 << 20;

/// A chunk of very wide rows is less than a block, but no less than this.
const MIN_CHUNK_ROWS: usize = 512;

/// A lane with less memory would spend more on its rounds than its thread gains.
const BYTES_PER_LANE: u64 = 48_000_000;
const MAX_LANES: u64 = 32;

/// Where a plan is spread, each lane should have so many rows of its longest vector, and at least this memory.
const ROWS_PER_SPREAD_LANE: usize = 1 << 20;
const MIN_SPREAD_LANE_BYTES: u64 = 16_000_000;

/// A vector is cut among workers only between its blocks, and a lane alone sorts or permutes one block.
const MAX_SPREAD_BLOCK_ROWS: u64 = 1 << 16;
const LANE_BYTES_PER_BLOCK_ROW: u64 = 240;

/// How every party divides its memory for one plan. It follows from the least of their limits.
///
/// A *block* is the rows of one vector that wait together. A *chunk* is the rows that a lane works on at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workspace {
    pub block_rows: usize,
    pub lanes: usize,
    /// The memory for the step that is running, on all its lanes together.
    pub working_bytes: u64,
    /// The memory for blocks that wait. The others are spilled.
    pub waiting_bytes: u64,
    /// Whether the protocol can apply a permutation a block at a time.
    pub permutes_in_blocks: bool,
    /// Whether some party runs the lanes on several workers. Each lane then has consecutive rows of every vector.
    pub is_spread: bool,
}

impl Workspace {
    /// Every vector is one block, and nothing is spilled.
    pub const UNLIMITED: Workspace = Workspace {
        block_rows: usize::MAX,
        lanes: 1,
        working_bytes: u64::MAX,
        waiting_bytes: u64::MAX,
        permutes_in_blocks: false,
        is_spread: false,
    };

    /// Divides most of a party's limit. The rest is for threads, buffers, and what is held whole, such as the result.
    pub fn within(limit: u64, model: &dyn CostModel) -> Workspace {
        let (working_bytes, waiting_bytes) = divided(limit);
        let lanes = if model.has_cheap_forks() { (working_bytes / BYTES_PER_LANE).clamp(1, MAX_LANES) } else { 1 };
        let block_rows = (working_bytes / BYTES_PER_BLOCK_ROW).clamp(MIN_BLOCK_ROWS as u64, MAX_BLOCK_ROWS as u64);
        Workspace {
            block_rows: 1 << block_rows.ilog2(),
            lanes: lanes as usize,
            working_bytes,
            waiting_bytes,
            permutes_in_blocks: model.permutes_in_blocks(),
            is_spread: false,
        }
    }

    /// Counts the lanes of a plan that is spread. Each of the `workers` of the party that has most gets as many.
    pub fn spread_lanes(limit: u64, workers: usize, rows: usize) -> usize {
        let (working_bytes, _) = divided(limit);
        let wanted = (working_bytes / BYTES_PER_LANE).min((rows / ROWS_PER_SPREAD_LANE) as u64);
        workers * (wanted / workers as u64).clamp(1, MAX_LANES) as usize
    }

    /// Divides the limit of all of a party's sites together, for a plan that takes `whole_bytes` on whole vectors.
    pub fn spread(limit: u64, lanes: usize, whole_bytes: u64) -> Workspace {
        let (most_working_bytes, waiting_bytes) = divided(limit);
        let working_bytes = (whole_bytes / 4).max(lanes as u64 * MIN_SPREAD_LANE_BYTES).min(most_working_bytes);
        let block_rows = working_bytes / lanes as u64 / LANE_BYTES_PER_BLOCK_ROW;
        Workspace {
            block_rows: 1 << block_rows.clamp(MIN_BLOCK_ROWS as u64, MAX_SPREAD_BLOCK_ROWS).ilog2(),
            lanes,
            working_bytes,
            waiting_bytes: waiting_bytes + (most_working_bytes - working_bytes),
            permutes_in_blocks: true,
            is_spread: true,
        }
    }

    /// Makes a workspace for tests, in which even a small table has many blocks and every one is spilled.
    pub fn of_small_blocks(block_rows: usize, model: &dyn CostModel) -> Workspace {
        Workspace {
            block_rows,
            lanes: if model.has_cheap_forks() { 2 } else { 1 },
            working_bytes: 32 * block_rows as u64,
            waiting_bytes: 0,
            permutes_in_blocks: model.permutes_in_blocks(),
            is_spread: false,
        }
    }

    /// Whether the factors of a permutation of so many rows are held whole, as is each column that it moves.
    pub fn permutes_whole(self, rows: usize) -> bool {
        rows <= self.block_rows || !self.permutes_in_blocks
    }

    pub fn lane_bytes(self) -> u64 {
        self.working_bytes / self.lanes as u64
    }

    /// Gives the lanes that one of a party's workers runs.
    pub fn lanes_of(self, worker: usize, workers: usize) -> Range<usize> {
        worker * self.lanes / workers..(worker + 1) * self.lanes / workers
    }

    /// Gives the part of a party's bytes that so many of its lanes take.
    pub fn part_of(self, bytes: u64, lanes: usize) -> u64 {
        bytes / self.lanes as u64 * lanes as u64
    }

    /// Rounds down to the rows that a chunk may have: whole blocks, or a part that divides a block.
    pub fn round_chunk(self, rows: usize) -> usize {
        if rows >= self.block_rows {
            return rows - rows % self.block_rows;
        }
        (1 << rows.max(MIN_CHUNK_ROWS).ilog2()).min(self.block_rows)
    }

    /// Gives the rows of a lane's chunk, if the work on each takes so many bytes.
    pub fn chunk_rows(self, row_bytes: usize) -> usize {
        self.round_chunk(usize::try_from(self.lane_bytes() / row_bytes.max(1) as u64).unwrap_or(usize::MAX))
    }

    /// Gives a size of at most `chunk_rows` at which each lane gets nearly as many chunks of these rows.
    pub fn even_chunk(self, rows: usize, chunk_rows: usize) -> usize {
        let count = rows.div_ceil(chunk_rows).max(1).next_multiple_of(self.lanes);
        rows.div_ceil(count).max(1).checked_next_multiple_of(self.block_rows).unwrap_or(usize::MAX).min(chunk_rows)
    }

    /// Cuts rows into chunks of that size. There is at least one.
    pub fn chunks(self, rows: usize, chunk_rows: usize) -> Vec<Range<usize>> {
        if !self.is_spread {
            return cut(0..rows, self.even_chunk(rows, chunk_rows));
        }
        let unit = chunk_rows.min(self.block_rows);
        let units = rows.div_ceil(unit).max(1);
        let count = units.div_ceil(chunk_rows / unit).next_multiple_of(self.lanes).min(units);
        (0..count).map(|place| self.even_part(rows, chunk_rows, place, count)).collect()
    }

    /// Gives one of `count` nearly equal parts of some rows, cut where chunks of that size may be. It may be empty,
    /// unless it is the first.
    pub fn even_part(self, rows: usize, chunk_rows: usize, place: usize, count: usize) -> Range<usize> {
        let unit = chunk_rows.min(self.block_rows);
        let edge = |place: usize| rows.min((rows.div_ceil(unit) * place).div_ceil(count) * unit);
        edge(place)..edge(place + 1)
    }

    /// Bounds how many of a chunk's rows a uniform permutation takes to a window. The count is hypergeometric, and by
    /// Bernstein's inequality it passes its mean by eight deviations and 32 with a chance below `e^-32`.
    pub fn pile_rows(chunk_rows: usize, window_rows: usize, all_rows: usize) -> usize {
        let mean = (chunk_rows * window_rows).div_ceil(all_rows);
        (mean + 8 * (mean.isqrt() + 1) + 32).min(chunk_rows).min(window_rows)
    }

    /// Gives the rows that a lane deals at once, or fills a window with. A row is held as it is read, in its pile, and
    /// as that is cut into blocks.
    pub fn dealt_rows(self, record_bytes: usize) -> usize {
        self.chunk_rows(3 * record_bytes)
    }

    /// Cuts rows into blocks. There is at least one.
    pub fn blocks(self, rows: Range<usize>) -> Vec<Range<usize>> {
        cut(rows, self.block_rows)
    }
}

/// Gives the parts of a limit for the step that runs, and for the blocks that wait.
fn divided(limit: u64) -> (u64, u64) {
    let bytes = limit / 10 * 7;
    let working_bytes = bytes / 4 * 3;
    (working_bytes, bytes - working_bytes)
}

fn cut(rows: Range<usize>, most: usize) -> Vec<Range<usize>> {
    let starts = (rows.start..rows.end.max(rows.start + 1)).step_by(most);
    starts.map(|start| start..rows.end.min(start.saturating_add(most))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_whole_blocks_that_fit_and_serve_all_lanes() {
        let workspace = Workspace { block_rows: 1024, lanes: 2, working_bytes: 1 << 20, ..Workspace::UNLIMITED };
        assert_eq!([1, 100, 600, 100_000].map(|bytes| workspace.chunk_rows(bytes)), [1 << 19, 5120, 512, 512]);
        assert_eq!(workspace.chunks(11_000, 5120), [0..3072, 3072..6144, 6144..9216, 9216..11_000]);
        assert_eq!(workspace.chunks(1100, 512), [0..512, 512..1024, 1024..1100]);
        for (workspace, rows) in [(workspace, 0), (workspace, 1000), (Workspace::UNLIMITED, 1 << 32)] {
            assert_eq!(workspace.chunks(rows, workspace.chunk_rows(1)), std::slice::from_ref(&(0..rows)));
        }
    }

    #[test]
    fn a_lane_that_is_spread_has_the_same_rows_in_chunks_of_any_size() {
        let workspace = Workspace { block_rows: 100, lanes: 2, is_spread: true, ..Workspace::UNLIMITED };
        assert_eq!(workspace.chunks(1050, usize::MAX), [0..600, 600..1050]);
        assert_eq!(workspace.chunks(1050, 400), [0..300, 300..600, 600..900, 900..1050]);
        assert_eq!(workspace.chunks(70, 400), std::slice::from_ref(&(0..70)));
        assert_eq!([0, 1].map(|place| workspace.even_part(70, 400, place, 2)), [0..70, 70..70]);
    }
}
