//! Orders shuffled rows with distinct keys by opened comparisons.
//!
//! Rows that fit a lane's memory are quicksorted there. More are first divided into *buckets* by *splitters*, which
//! take the place of quicksort's first levels. The splitters come from the first rows after the shuffle, so the buckets'
//! sizes tell nothing of the keys. No row is ever compared with itself, which would open a function of its key.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::compare::{Comparator, Comparer, Pairs};
use super::digits;
use super::partition::{Partition, rank_past, separate};
use crate::blocks::{Blocked, NoticeReader, NoticeWriter, Portable, Rows, SharedRows, Space, Vector};
use crate::error::Result;
use crate::opening::Reason;
use crate::protocol::{Protocol, single};
use crate::share::reorder::{Swap, swap_all};
use crate::share::{Layout, RowMajorBits};

/// With so many sampled rows for each bucket, few buckets are much larger than their mean.
const SAMPLE_PER_BUCKET: usize = 128;
const MIN_SAMPLE: usize = 4096;

/// A chunk's part of a bucket is one block, which should have this many rows. That bounds the buckets of one pass.
const MIN_RUN_ROWS: usize = 1024;
const MAX_BUCKETS: usize = 256;

/// A lane holds at least so many rows, so that a sample has a splitter with rows on both sides.
const MIN_HELD_ROWS: usize = 4;

/// A large quicksort in memory goes on in a lane for each so many rows. All parties divide alike, whatever their cores.
const LANE_ROWS: usize = 1 << 19;
const MIN_LANES: usize = 4;
const MAX_LANES: usize = 32;

/// Rows whose keys lie between two splitters, or all rows.
pub(super) struct Bucket {
    pub keys: Vec<SharedRows<'static, RowMajorBits>>,
    /// A party that knows the shuffle's last factor has each row's source in it.
    pub sources: Option<Blocked<Vec<u32>>>,
    /// The first rows are a sample that is in order. The others are in a random order.
    pub sorted: usize,
    /// Only this many of the smallest rows need come first and in order.
    pub wanted: usize,
}

/// Some rows of a bucket in memory.
struct Table {
    keys: Vec<RowMajorBits>,
    sources: Option<Vec<u32>>,
}

/// Some rows on their way into a bucket.
struct Run {
    keys: Vec<Blocked<RowMajorBits>>,
    sources: Option<Blocked<Vec<u32>>>,
}

/// Rows of a chunk that are yet to be compared with these splitters.
struct Search {
    rows: Range<usize>,
    splitters: Range<usize>,
}

pub(super) struct BucketSort {
    comparator: Comparator,
    /// The memory that a row takes while it is sorted.
    row_bytes: usize,
    lane_rows: usize,
}

impl BucketSort {
    pub fn new(key_bits: usize, layout: Layout, comparator: Comparator) -> BucketSort {
        let component_bytes = if comparator.by_digits {
            12 * digits::limbs_for(key_bits) + key_bits / 16
        } else {
            12 * key_bits.div_ceil(64) + key_bits.min(64) / 3 + if comparator.shallow { key_bits / 2 } else { 0 }
        };
        BucketSort { comparator, row_bytes: layout.components() * component_bytes + 20, lane_rows: LANE_ROWS }
    }

    /// Returns the sources of the bucket's rows, in the order of their keys.
    pub fn sort(
        &self,
        protocol: &mut dyn Protocol,
        space: &Space,
        bucket: Bucket,
    ) -> Result<Option<Blocked<Vec<u32>>>> {
        if bucket.wanted == 0 {
            return Ok(bucket.sources);
        }
        let rows = bucket.keys[0].row_count();
        let held_rows = space.workspace.chunk_rows(self.row_bytes).max(MIN_HELD_ROWS);
        if rows <= held_rows && !space.workspace.is_spread {
            let sources = self.sort_in_memory(protocol, space, bucket)?;
            return sources.map(|sources| space.keep(sources)).transpose();
        }
        let buckets = self.divide(protocol, space, bucket, held_rows)?;
        let lane = space.of_one_lane();
        let mut all: Option<Blocked<Vec<u32>>> = None;
        for sources in space.on_lanes(protocol, buckets, |protocol, bucket| self.sort(protocol, &lane, bucket))? {
            append(&mut all, sources);
        }
        Ok(all)
    }

    /// Takes the first levels of a quicksort together, and then each segment that they leave on a lane of its own. That
    /// adds no round, and lets a party's threads move rows as well as compare them.
    fn sort_in_memory(&self, protocol: &mut dyn Protocol, space: &Space, bucket: Bucket) -> Result<Option<Vec<u32>>> {
        let rows = bucket.keys[0].row_count();
        let lanes = (rows.min(bucket.wanted) / self.lane_rows).min(MAX_LANES);
        let segments = if lanes >= MIN_LANES && protocol.forks_freely() { 1 << lanes.ilog2() } else { usize::MAX };
        let mut partition = Partition::new(rows, bucket.sorted, bucket.wanted);
        let mut table = bucket.into_table()?;
        self.quicksort(protocol, &mut table, &mut partition, segments)?;

        let segments = partition.into_segments().into_par_iter();
        let segments: Vec<_> = segments.map(|(rows, partition)| (rows.start, table.slice(rows), partition)).collect();
        let mut sources = table.sources;
        drop(table.keys);
        let sorted = space.with_lanes(segments.len()).on_forks(protocol, segments, |protocol, segment| {
            let (start, mut table, mut partition) = segment;
            self.quicksort(protocol, &mut table, &mut partition, usize::MAX)?;
            Ok((start, table.sources))
        })?;
        for (start, part) in sorted {
            if let (Some(sources), Some(part)) = (&mut sources, part) {
                sources[start..start + part.len()].copy_from_slice(&part);
            }
        }
        Ok(sources)
    }

    /// Takes levels of a quicksort until it is done, or has so many segments.
    fn quicksort(
        &self,
        protocol: &mut dyn Protocol,
        table: &mut Table,
        partition: &mut Partition,
        segments: usize,
    ) -> Result<()> {
        let mut pairs = Pairs::default();
        let mut comparer = Comparer::new(self.comparator);
        while partition.segment_count() < segments && partition.next_level(&mut pairs) {
            let answers = open_comparisons(protocol, &mut comparer, table, &pairs)?;
            // The keys move with their rows, so that the next level reads them in order.
            partition.apply_answers(&answers, |swaps| table.swap(swaps));
        }
        Ok(())
    }

    /// Divides a bucket into smaller ones, of which most have no more than `held_rows` rows.
    fn divide(
        &self,
        protocol: &mut dyn Protocol,
        space: &Space,
        bucket: Bucket,
        held_rows: usize,
    ) -> Result<Vec<Bucket>> {
        let rows = bucket.keys[0].row_count();
        let most_buckets = (held_rows / MIN_RUN_ROWS).clamp(4, MAX_BUCKETS).min(held_rows / 2);
        let count = (5 * rows).div_ceil(4 * held_rows).next_multiple_of(space.workspace.lanes).clamp(2, most_buckets);
        let sample_rows = (count * SAMPLE_PER_BUCKET).max(MIN_SAMPLE).min(held_rows).min(rows - 1);
        // The rows past the wanted ones need no order, in the sample or outside it.
        let unwanted = rank_past(bucket.wanted.min(rows), sample_rows, rows).max(1);
        let sample = space.on_one_lane(protocol, |protocol, _| {
            let mut sample = bucket.read(0..sample_rows)?;
            let mut partition = Partition::new(sample_rows, bucket.sorted, unwanted + 1);
            self.quicksort(protocol, &mut sample, &mut partition, usize::MAX)?;
            Ok(sample)
        })?;

        // A bucket begins with its splitter.
        let mut starts = Vec::from_iter((0..count).map(|place| (place * sample_rows / count).min(unwanted)));
        starts.dedup();
        let splitters = Vec::from_iter(starts[1..].iter().map(|&rank| sample.slice(rank..rank + 1)));
        starts.push(sample_rows);
        let mut runs = Vec::new();
        for ends in starts.windows(2) {
            runs.push(sample.slice(ends[0]..ends[1]).keep(space)?);
        }

        let mut chunks = space.workspace.chunks(rows, held_rows);
        chunks.retain(|chunk| chunk.end > sample_rows);
        let divided = space.on_lanes(protocol, chunks, |protocol, chunk| {
            let chunk = bucket.read(chunk.start.max(sample_rows)..chunk.end)?;
            self.search(protocol, space, &splitters, chunk)
        })?;
        for chunk in divided {
            for (run, more) in runs.iter_mut().zip(chunk) {
                Blocked::append_each(&mut run.keys, more.keys);
                append(&mut run.sources, more.sources);
            }
        }

        let mut wanted = bucket.wanted;
        let mut buckets = Vec::new();
        for (Run { keys, sources }, ends) in runs.into_iter().zip(starts.windows(2)) {
            let rows = keys[0].row_count();
            let keys = keys.into_iter().map(|limb| Arc::new(limb) as SharedRows<RowMajorBits>).collect();
            buckets.push(Bucket { keys, sources, sorted: ends[1].min(unwanted + 1) - ends[0], wanted });
            wanted = wanted.saturating_sub(rows);
        }
        Ok(buckets)
    }

    /// Finds the bucket of each row of a chunk by binary search among the splitters. Returns each bucket's rows.
    fn search(
        &self,
        protocol: &mut dyn Protocol,
        space: &Space,
        splitters: &[Table],
        chunk: Table,
    ) -> Result<Vec<Run>> {
        let mut table = Table::join(&Vec::from_iter(splitters.iter().chain([&chunk])));
        drop(chunk);
        let middle = |search: &Search| search.splitters.start + search.splitters.len() / 2;
        let mut searches =
            vec![Search { rows: splitters.len()..table.keys[0].length(), splitters: 0..splitters.len() }];
        let mut pairs = Pairs::default();
        let mut comparer = Comparer::new(self.comparator);
        let mut swaps = Vec::new();
        while searches.len() <= splitters.len() {
            pairs.clear();
            for search in searches.iter().filter(|search| !search.splitters.is_empty()) {
                pairs.push(search.rows.clone(), middle(search));
            }
            let answers = open_comparisons(protocol, &mut comparer, &table, &pairs)?;
            let mut asked = 0;
            for search in std::mem::take(&mut searches) {
                if search.splitters.is_empty() {
                    searches.push(search);
                    continue;
                }
                let Range { start, end } = search.rows;
                let swap = |first: usize, second: usize| swaps.push([first as u32, second as u32]);
                let less = separate(&answers, asked..asked + search.rows.len(), start, swap);
                asked += search.rows.len();
                searches.push(Search { rows: start..start + less, splitters: search.splitters.start..middle(&search) });
                searches.push(Search { rows: start + less..end, splitters: middle(&search) + 1..search.splitters.end });
            }
            table.swap(&swaps);
            swaps.clear();
        }
        drop(comparer);
        searches.into_iter().map(|search| table.slice(search.rows).keep(space)).collect()
    }
}

/// Opens, for each pair, whether its left row has the smaller key.
fn open_comparisons(
    protocol: &mut dyn Protocol,
    comparer: &mut Comparer,
    table: &Table,
    pairs: &Pairs,
) -> Result<Vec<u64>> {
    if pairs.count == 0 {
        return Ok(Vec::new());
    }
    let less = comparer.less(protocol, &table.keys, pairs)?;
    let (_, answers) = single(protocol.open(Reason::ShuffledComparison, &[&less], &[])?.planes)?;
    Ok(answers)
}

fn append(all: &mut Option<Blocked<Vec<u32>>>, more: Option<Blocked<Vec<u32>>>) {
    match (all.as_mut(), more) {
        (Some(all), Some(more)) => all.append(more),
        (_, more) => *all = more,
    }
}

impl Bucket {
    fn read(&self, rows: Range<usize>) -> Result<Table> {
        let mut table = Table { keys: Vec::new(), sources: None };
        for limb in &self.keys {
            table.keys.push(limb.read(rows.clone())?.into_owned());
        }
        if let Some(sources) = &self.sources {
            table.sources = Some(sources.read(rows)?.into_owned());
        }
        Ok(table)
    }

    fn into_table(self) -> Result<Table> {
        let mut keys = Vec::new();
        for limb in self.keys {
            keys.push(limb.read_all()?.into_owned());
        }
        Ok(Table { keys, sources: self.sources.map(Blocked::into_whole).transpose()? })
    }
}

impl Table {
    fn swap(&mut self, swaps: &[Swap]) {
        for limb in &mut self.keys {
            limb.swap(swaps);
        }
        if let Some(sources) = &mut self.sources {
            swap_all(sources, swaps);
        }
    }

    fn slice(&self, rows: Range<usize>) -> Table {
        let keys = self.keys.iter().map(|limb| limb.slice(rows.clone())).collect();
        Table { keys, sources: self.sources.as_ref().map(|sources| sources.slice(rows)) }
    }

    fn join(parts: &[&Table]) -> Table {
        let limb = |place: usize| RowMajorBits::join(&Vec::from_iter(parts.iter().map(|part| &part.keys[place])));
        let sources: Option<Vec<&Vec<u32>>> = parts.iter().map(|part| part.sources.as_ref()).collect();
        Table { keys: (0..parts[0].keys.len()).map(limb).collect(), sources: sources.map(|parts| Vector::join(&parts)) }
    }

    fn keep(self, space: &Space) -> Result<Run> {
        Ok(Run {
            keys: space.keep_each(self.keys)?,
            sources: self.sources.map(|sources| space.keep(sources)).transpose()?,
        })
    }
}

impl Portable for Table {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.keys.len());
        for limb in &self.keys {
            notice.put_vector(limb);
        }
        notice.put_vector(&self.sources.unwrap_or_default());
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Table> {
        let keys = (0..notice.take::<usize>()?).map(|_| notice.take_vector()).collect::<Result<_>>()?;
        let sources: Vec<u32> = notice.take_vector()?;
        Ok(Table { keys, sources: (!sources.is_empty()).then_some(sources) })
    }
}

impl Portable for Run {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.keys);
        notice.put(self.sources);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Run> {
        Ok(Run { keys: notice.take()?, sources: notice.take()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prg::{Prg, Seed};
    use crate::scheme::Scheme;
    use crate::share::Numbers;

    #[test]
    fn segments_on_lanes_of_their_own_end_in_order() {
        let rows = 5000;
        let ranks = Prg::new(&Seed::default(), 0).permutation(rows);
        let mut keys = Numbers::zero(1, rows, 13);
        keys.all_mut().copy_from_slice(&ranks);
        let keys = RowMajorBits::new(&Vec::from_iter(&keys.to_planes(0, 1, 0)));
        for wanted in [rows, 3000] {
            let sorter =
                BucketSort { lane_rows: 500, ..BucketSort::new(13, Layout::PLAIN, Comparator::of_bits(false)) };
            let sources = Some(Blocked::whole(ranks.clone()));
            let bucket = Bucket { keys: vec![Arc::new(keys.clone())], sources, sorted: 1, wanted };
            let sorted = sorter.sort(&mut *Scheme::start_alone(), &Space::UNLIMITED, bucket).unwrap();
            let mut sorted = sorted.unwrap().into_whole().unwrap();
            sorted[wanted..].sort_unstable();
            assert!(sorted.into_iter().eq(0..rows as u32));
        }
    }
}
