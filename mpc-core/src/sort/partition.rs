//! The public side of quicksort: which rows to compare next, and what the answers say of their order.

use std::ops::Range;

use super::compare::Pairs;
use crate::share::reorder::Swap;
use crate::share::window;

/// Swaps are handed over this many at a time.
const SWAPS: usize = 1024;

/// Segments of up to this many rows are finished by comparing all pairs.
const TINY: usize = 4;

/// A level that compares all remaining pairs ends the sort. It is taken once it has no more pairs than this, since the
/// last levels would otherwise be all rounds and framing.
pub(super) fn last_level_pairs(rows: usize) -> usize {
    512 + rows / 16
}

pub(super) fn all_pairs(rows: usize) -> usize {
    rows * rows.saturating_sub(1) / 2
}

/// Returns the odd size near `1.8 * cbrt(rows)` at which ranking a sample costs about what its better pivots save. All
/// parties must get the same, so this is integer arithmetic.
fn sample_size(rows: usize) -> usize {
    (1..).step_by(2).find(|size: &usize| (size + 1).pow(3) > 6 * rows).unwrap_or(1)
}

/// Positions whose rows are all greater than those before them and less than those after.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    rows: usize,
    /// The first rows are a sample that is in order.
    sorted: usize,
}

#[derive(Clone, Copy)]
enum SegmentStep {
    /// Grow the sorted sample to this many rows, by comparing all pairs that are not yet known.
    Rank(usize),
    /// Compare the rows outside the sample with this row of the sample.
    Split(usize),
}

impl Segment {
    /// Chooses the next step, if `wanted` positions from this segment's start must be filled in order.
    fn step(self, wanted: usize) -> SegmentStep {
        let Segment { rows, sorted, .. } = self;
        if rows <= TINY {
            return SegmentStep::Rank(rows);
        }
        let sample = sample_size(rows);
        if 3 * sorted < sample {
            return SegmentStep::Rank(sample);
        }
        // Below the median, the pivot aims past the wanted rows, so that all that is above it is dropped.
        SegmentStep::Split(rank_past(wanted, sorted, rows).min((sorted - 1) / 2))
    }
}

/// Returns a rank in a sample of the rows that lies a safe margin past the `wanted` smallest of them all.
pub(super) fn rank_past(wanted: usize, sample: usize, rows: usize) -> usize {
    let expected = wanted as f64 * (sample + 1) as f64 / (rows + 1) as f64;
    // Falling short costs another pass, and in a large sample more deviations of margin cost little.
    let deviations = 1.25 + f64::from((sample + 1).ilog2()) / 4.0;
    (expected + deviations * (expected.sqrt() + deviations / 5.0)) as usize
}

/// A segment and its next step, in few bytes: near the end there is one for every five rows.
#[derive(Clone, Copy)]
struct PendingSegment {
    start: u32,
    rows: u32,
    sorted: u16,
    /// A value above `sorted` is that of a [`SegmentStep::Rank`], and any other that of a [`SegmentStep::Split`].
    step: u16,
}

impl PendingSegment {
    fn new(segment: Segment, step: SegmentStep) -> PendingSegment {
        let Segment { start, rows, sorted } = segment;
        let (SegmentStep::Rank(step) | SegmentStep::Split(step)) = step;
        // A sample is far smaller than 2^16, and so is a segment of the last level.
        PendingSegment { start: start as u32, rows: rows as u32, sorted: sorted as u16, step: step as u16 }
    }

    fn segment(self) -> Segment {
        Segment { start: self.start as usize, rows: self.rows as usize, sorted: self.sorted.into() }
    }

    fn step(self) -> SegmentStep {
        if self.step > self.sorted { SegmentStep::Rank(self.step.into()) } else { SegmentStep::Split(self.step.into()) }
    }
}

/// The state of a quicksort, which is the same at every party.
pub(super) struct Partition {
    rows: usize,
    limit: usize,
    pending: Vec<PendingSegment>,
}

impl Partition {
    /// Starts on rows in a random order, but for the first `sorted`, which are a sample that is in order.
    pub fn new(rows: usize, sorted: usize, limit: usize) -> Partition {
        let mut partition = Partition { rows, limit: limit.min(rows), pending: Vec::new() };
        partition.queue(Segment { start: 0, rows, sorted });
        partition
    }

    /// Queues a segment for the next level, unless it is in order or lies past the limit.
    #[inline]
    fn queue(&mut self, segment: Segment) {
        let sorted = segment.sorted.max(1);
        if sorted < segment.rows && segment.start < self.limit {
            let segment = Segment { sorted, ..segment };
            self.pending.push(PendingSegment::new(segment, segment.step(self.limit - segment.start)));
        }
    }

    pub fn segment_count(&self) -> usize {
        self.pending.len()
    }

    /// Gives each segment's positions, with the quicksort that goes on with its rows alone.
    pub fn into_segments(self) -> Vec<(Range<usize>, Partition)> {
        let alone =
            |Segment { start, rows, sorted }| (start..start + rows, Partition::new(rows, sorted, self.limit - start));
        self.pending.iter().map(|pending| alone(pending.segment())).collect()
    }

    /// Lists the comparisons of the next level, and says whether there are any.
    pub fn next_level(&mut self, pairs: &mut Pairs) -> bool {
        let unknown_pairs = |segment: Segment| all_pairs(segment.rows) - all_pairs(segment.sorted);
        let remaining: usize = self.pending.iter().map(|pending| unknown_pairs(pending.segment())).sum();
        let is_last = remaining <= last_level_pairs(self.rows);
        pairs.clear();
        for pending in &mut self.pending {
            let segment @ Segment { start, rows, sorted } = pending.segment();
            if is_last {
                *pending = PendingSegment::new(segment, SegmentStep::Rank(rows));
            }
            match pending.step() {
                SegmentStep::Rank(count) => {
                    for new in start + sorted..start + count {
                        pairs.push(start..new, new);
                    }
                }
                SegmentStep::Split(pivot) => pairs.push(start + sorted..start + rows, start + pivot),
            }
        }
        !self.pending.is_empty()
    }

    /// Takes, for each pair that was asked, whether its left row is the smaller, and has `apply` move the rows to
    /// their new positions. Answers that contradict each other still leave a permutation.
    pub fn apply_answers(&mut self, answers: &[u64], mut apply: impl FnMut(&[Swap])) {
        let mut swaps = Vec::with_capacity(SWAPS);
        let mut asked = 0;
        let mut swap = |first: usize, second: usize| {
            swaps.push([first as u32, second as u32]);
            if swaps.len() == SWAPS {
                apply(&swaps);
                swaps.clear();
            }
        };
        for pending in std::mem::take(&mut self.pending) {
            let segment @ Segment { start, rows, sorted } = pending.segment();
            match pending.step() {
                SegmentStep::Rank(count) => {
                    for new in sorted..count {
                        let below = count_set(answers, asked..asked + new);
                        for row in (start + below..start + new).rev() {
                            swap(row, row + 1);
                        }
                        asked += new;
                    }
                    self.queue(Segment { sorted: count, ..segment });
                }
                SegmentStep::Split(pivot) => {
                    let first = start + sorted;
                    let others = rows - sorted;
                    let less = separate(answers, asked..asked + others, first, &mut swap);
                    // The pivot and the sample above it step over the smaller rows, and keep their order.
                    for row in (start + pivot..first).rev() {
                        swap(row, row + less);
                    }
                    asked += others;
                    let low = pivot + less;
                    self.queue(Segment { start, rows: low, sorted: pivot });
                    self.queue(Segment { start: start + low + 1, rows: rows - low - 1, sorted: sorted - pivot - 1 });
                }
            }
        }
        apply(&swaps);
    }
}

/// Moves the rows from `first` on whose answer is yes before the others, and counts them. As in Hoare's partition, each
/// row on the wrong side trades places with another.
#[inline]
pub(super) fn separate(
    answers: &[u64],
    asked: Range<usize>,
    first: usize,
    mut swap: impl FnMut(usize, usize),
) -> usize {
    let less = count_set(answers, asked.clone());
    let greater_rows = places_of(false, answers, asked.start..asked.start + less);
    for (left, right) in greater_rows.zip(places_of(true, answers, asked.start + less..asked.end)) {
        swap(first + (left - asked.start), first + (right - asked.start));
    }
    less
}

/// Returns up to 64 bits from the start of a range that is not empty, as ones where they equal `value`.
#[inline]
fn leading(value: bool, words: &[u64], range: Range<usize>) -> u64 {
    (window(words, range.start) ^ u64::from(!value).wrapping_neg()) & u64::MAX >> (64 - range.len().min(64))
}

#[inline]
fn count_set(words: &[u64], range: Range<usize>) -> usize {
    range.clone().step_by(64).map(|at| leading(true, words, at..range.end).count_ones() as usize).sum()
}

/// Lists the positions in `range` whose bit is `value`.
#[inline]
fn places_of(value: bool, words: &[u64], range: Range<usize>) -> impl Iterator<Item = usize> {
    let mut word = 0u64;
    let mut next = range.start;
    std::iter::from_fn(move || {
        while word == 0 {
            if next >= range.end {
                return None;
            }
            word = leading(value, words, next..range.end);
            next += 64;
        }
        let place = next - 64 + word.trailing_zeros() as usize;
        word &= word - 1;
        Some(place)
    })
}
