//! Estimates the comparisons and levels of a quicksort, from a table of simulated runs.
//!
//! When a change to the partitioning makes the table wrong, the test of its predictions fails and prints a new one.

use super::partition::{all_pairs, last_level_pairs};

/// The work of one quicksort, or the mean of many. The comparisons of a level are made in one batch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct QuicksortWork {
    pub comparisons: f64,
    pub levels: f64,
}

/// The simulated means for one number of rows. Each list is for a limit of all the rows, of half, of a quarter, and so
/// on.
#[derive(Clone, Copy)]
struct Entry {
    rows: usize,
    comparisons_per_100_rows: &'static [u16],
    levels_per_10_sorts: &'static [u16],
}

const fn entry(rows: usize, comparisons: &'static [u16], levels: &'static [u16]) -> Entry {
    Entry { rows, comparisons_per_100_rows: comparisons, levels_per_10_sorts: levels }
}

/// The entries are dense where the pivots' sample grows by a large step.
#[rustfmt::skip]
const TABLE: &[Entry] = &[
    entry(33, &[938, 833, 609, 538, 529, 529, 308], &[30, 30, 30, 30, 30, 30, 30]),
    entry(35, &[997, 885, 627, 566, 560, 318, 318], &[30, 30, 30, 30, 30, 30, 30]),
    entry(36, &[1011, 872, 608, 573, 572, 385, 253], &[30, 30, 30, 30, 30, 30, 30]),
    entry(41, &[1111, 968, 661, 628, 427, 427, 269], &[31, 30, 30, 30, 30, 30, 30]),
    entry(46, &[1064, 915, 662, 634, 449, 448, 288], &[34, 33, 31, 31, 30, 30, 30]),
    entry(53, &[926, 794, 656, 609, 473, 466, 303], &[41, 38, 33, 33, 31, 31, 30]),
    entry(64, &[906, 741, 611, 537, 457, 438, 317], &[52, 44, 37, 36, 33, 33, 31]),
    entry(74, &[830, 701, 583, 496, 437, 411, 314, 308], &[61, 51, 41, 39, 36, 36, 32, 32]),
    entry(85, &[836, 683, 567, 469, 416, 379, 310, 300], &[65, 56, 45, 42, 39, 38, 33, 33]),
    entry(86, &[841, 708, 570, 454, 431, 372, 287, 282], &[66, 54, 45, 41, 37, 35, 31, 31]),
    entry(128, &[814, 621, 500, 405, 342, 325, 267, 255], &[85, 71, 58, 50, 42, 42, 35, 35]),
    entry(166, &[806, 600, 465, 386, 325, 296, 248, 242, 228], &[95, 83, 68, 56, 50, 47, 39, 39, 38]),
    entry(167, &[807, 606, 469, 379, 319, 295, 245, 240, 230], &[94, 82, 68, 53, 47, 44, 37, 36, 36]),
    entry(256, &[836, 582, 428, 343, 285, 253, 220, 205, 194], &[114, 101, 86, 67, 56, 51, 43, 42, 41]),
    entry(512, &[910, 595, 405, 311, 251, 218, 195, 177, 167, 161],
        &[139, 127, 112, 94, 73, 63, 57, 48, 46, 46]),
    entry(1024, &[1005, 627, 408, 292, 223, 194, 170, 164, 152, 146, 143],
        &[165, 154, 140, 121, 97, 80, 67, 62, 54, 51, 51]),
    entry(4096, &[1209, 714, 442, 284, 203, 170, 152, 140, 130, 128, 126, 124, 123],
        &[210, 200, 189, 170, 148, 128, 106, 83, 68, 64, 59, 57, 57]),
    entry(16384, &[1415, 810, 475, 294, 203, 160, 141, 130, 123, 121, 116, 116, 115, 114, 114],
        &[248, 237, 227, 210, 191, 168, 146, 120, 98, 82, 70, 67, 61, 60, 60]),
    entry(65536, &[1621, 906, 519, 313, 212, 162, 136, 126, 119, 116, 114, 113, 111, 110, 109, 109, 109],
        &[280, 272, 260, 241, 224, 203, 178, 156, 128, 106, 89, 77, 69, 65, 62, 62, 62]),
    entry(262144, &[1824, 1002, 556, 328, 216, 162, 135, 122, 115, 113, 111, 110, 109, 108, 107, 107, 107, 107, 107],
        &[310, 300, 289, 269, 251, 230, 207, 183, 157, 132, 110, 91, 79, 75, 68, 64, 64, 64, 64]),
    entry(1048576, &[2027, 1095, 602, 350, 225, 164, 135, 121, 115, 111, 110, 108, 108, 107, 106, 105, 104, 105, 105, 105, 105],
        &[340, 327, 318, 297, 278, 256, 234, 206, 183, 156, 132, 106, 86, 77, 71, 70, 62, 58, 58, 58, 58]),
];

/// The levels that a doubling of the rows adds to a full sort, past the table's end.
const LEVELS_PER_DOUBLING: f64 = 1.5;

/// This logarithm is good to 0.01, and unlike the system's it is the same on every party's machine.
fn log2(value: f64) -> f64 {
    let whole = (value as u64).ilog2();
    let fraction = value / (1u64 << whole) as f64 - 1.0;
    f64::from(whole) + fraction * (4.0 - fraction) / 3.0
}

fn interpolate(from: f64, to: f64, weight: f64) -> f64 {
    from + (to - from) * weight
}

fn halved(rows: usize, halvings: usize) -> usize {
    rows.div_ceil(1 << halvings)
}

/// Returns the comparisons for each row and the levels, for a limit that lies `part` of the way from one row to all.
fn read(entry: Entry, part: f64) -> (f64, f64) {
    let Entry { rows, comparisons_per_100_rows: comparisons, levels_per_10_sorts: levels } = entry;
    let limit = interpolate(1.0, rows as f64, part);
    let at = (1..levels.len()).find(|&at| halved(rows, at) as f64 <= limit).unwrap_or(levels.len() - 1);
    let fewer = halved(rows, at) as f64;
    let more = halved(rows, at - 1) as f64;
    let read =
        |entries: &[u16]| interpolate(entries[at].into(), entries[at - 1].into(), (limit - fewer) / (more - fewer));
    (read(comparisons) / 100.0, read(levels) / 10.0)
}

/// Estimates the mean work for at least two rows, of which at least one is wanted.
pub(super) fn mean(rows: usize, limit: usize) -> QuicksortWork {
    if all_pairs(rows) <= last_level_pairs(rows) {
        return QuicksortWork { comparisons: all_pairs(rows) as f64, levels: 1.0 };
    }
    let limit = limit.min(rows) as f64;
    let part = (limit - 1.0) / (rows - 1) as f64;
    let below = TABLE.partition_point(|entry| entry.rows <= rows) - 1;
    let doublings = |rows: usize| log2(rows as f64 / TABLE[below].rows as f64);
    let (comparisons, levels) = read(TABLE[below], part);
    let (comparisons, levels) = match TABLE.get(below + 1) {
        Some(&above) => {
            let weight = doublings(rows) / doublings(above.rows);
            let (more_comparisons, more_levels) = read(above, part);
            (interpolate(comparisons, more_comparisons, weight), interpolate(levels, more_levels, weight))
        }
        None => {
            // A limit far below the square root of the rows is found in a constant number of levels.
            let depth = (2.0 * log2(limit) / log2(rows as f64)).min(1.0);
            (comparisons + doublings(rows) * part, levels + doublings(rows) * LEVELS_PER_DOUBLING * depth * depth)
        }
    };
    QuicksortWork { comparisons: comparisons * rows as f64, levels }
}

/// Returns a number of comparisons that a sort hardly ever passes, even with each level rounded up to whole bytes.
pub(super) fn bound(rows: usize, limit: usize) -> usize {
    let QuicksortWork { comparisons, levels } = mean(rows, limit);
    // An unlucky pivot costs up to another pass over the rows.
    let likely = (1.25 * comparisons) as usize + 3 * rows + 1024;
    likely.min(all_pairs(rows)) + 32 * levels as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prg::{Prg, Seed};
    use crate::share::reorder::swap_all;
    use crate::sort::compare::Pairs;
    use crate::sort::partition::Partition;

    /// Sorts fresh plain keys again and again.
    fn runs(rows: usize, limit: usize) -> impl Iterator<Item = QuicksortWork> {
        let mut prg = Prg::new(&Seed::default(), rows as u64);
        let mut pairs = Pairs::default();
        std::iter::repeat_with(move || {
            let mut keys = prg.permutation(rows);
            let mut partition = Partition::new(rows, 1, limit);
            let mut sum = QuicksortWork::default();
            while partition.next_level(&mut pairs) {
                let mut answers = vec![0; pairs.count.div_ceil(64)];
                let runs = pairs.runs.iter();
                let asked = runs.flat_map(|run| (run.left..run.left + run.rows).map(|left| (left, run.right)));
                for (at, (left, right)) in asked.enumerate() {
                    answers[at / 64] |= u64::from(keys[left as usize] < keys[right as usize]) << (at % 64);
                }
                partition.apply_answers(&answers, |swaps| swap_all(&mut keys, swaps));
                sum = QuicksortWork { comparisons: sum.comparisons + pairs.count as f64, levels: sum.levels + 1.0 };
            }
            assert!(keys[..limit].iter().copied().eq(0..limit as u32));
            sum
        })
    }

    /// Returns the mean of runs that go on until `budget` comparisons are made.
    fn simulate(rows: usize, limit: usize, budget: f64) -> QuicksortWork {
        let mut sum = QuicksortWork::default();
        let mut count = 0.0;
        for QuicksortWork { comparisons, levels } in runs(rows, limit) {
            sum = QuicksortWork { comparisons: sum.comparisons + comparisons, levels: sum.levels + levels };
            count += 1.0;
            if sum.comparisons >= budget {
                break;
            }
        }
        QuicksortWork { comparisons: sum.comparisons / count, levels: sum.levels / count }
    }

    #[test]
    fn the_table_predicts_sizes_between_and_beyond_its_entries() {
        let small = [2, 7, 32, 33, 36, 44, 57, 75, 110, 200, 700, 3000, 10_000, 40_000].into_iter();
        let limits = |rows: usize| [1, 3, 10, 100, rows / 20, rows / 3, rows * 3 / 4, rows].map(|limit| (rows, limit));
        let large = [(150_000, 150_000), (1_000_000, 10), (1_000_000, 20_000), (1_500_000, 100)];
        for (rows, limit) in small.flat_map(limits).chain(large).filter(|&(rows, limit)| (1..=rows).contains(&limit)) {
            let real = simulate(rows, limit, (2000.0 * rows as f64).min(1.5e6) + 8.0 * rows as f64);
            let model = mean(rows, limit);
            // The framing of a level's message takes as many bytes as 192 comparisons.
            let bytes = |work: QuicksortWork| work.comparisons + 192.0 * work.levels;
            let errors = [bytes(model) / bytes(real), model.levels / real.levels].map(|ratio| (ratio - 1.0).abs());
            let is_near = errors[0] < 0.05 && errors[1] < 0.15;
            assert!(is_near, "{rows} rows, {limit} wanted: {real:?}, {model:?}. A new table:\n{}", simulated_table());
        }
    }

    #[test]
    fn no_run_passes_the_bound() {
        for (rows, limit) in
            [2, 33, 50, 90, 300, 2000].into_iter().flat_map(|rows| [(rows, 1), (rows, rows / 8 + 1), (rows, rows)])
        {
            let most = runs(rows, limit)
                .take(100_000 / rows)
                .map(|run| run.comparisons + 7.0 * run.levels)
                .fold(0.0, f64::max);
            assert!(most <= bound(rows, limit) as f64, "{rows} rows, {limit} wanted: {most}");
        }
    }

    /// Prints the entries of [`TABLE`] for the same numbers of rows.
    fn simulated_table() -> String {
        let line = |&Entry { rows, .. }: &Entry| {
            let limits = (0..=orq_cost::bits_for(rows) as usize).map(|halvings| halved(rows, halvings));
            let budget = (20_000.0 * rows as f64).min(6e6) + 24.0 * rows as f64;
            let means = Vec::from_iter(limits.map(|limit| simulate(rows, limit, budget)));
            let comparisons = Vec::from_iter(means.iter().map(|mean| (mean.comparisons * 100.0 / rows as f64).round()));
            let levels = Vec::from_iter(means.iter().map(|mean| (mean.levels * 10.0).round()));
            let gap = if rows < 512 { " " } else { "\n        " };
            format!("    entry({rows}, &{comparisons:.0?},{gap}&{levels:.0?}),\n")
        };
        TABLE.iter().map(line).collect()
    }
}
