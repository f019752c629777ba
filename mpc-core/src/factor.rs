//! A plain permutation that this party knows, held whole or in blocks.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::blocks::{Blocked, Rows, SharedRows, Space, computed, scatter_to_blocks};
use crate::error::{Error, Result};
use crate::prg::{Prg, Seed};
use crate::share::reorder::gather;

/// A shuffle draws a row's bucket from 16 bits.
const MAX_BUCKETS: usize = 1 << 16;

/// A factor gives its *sources*: for each row that comes out, the row that went in.
#[derive(Clone)]
pub(crate) enum Factor {
    Whole(Vec<u32>),
    Blocked(Arc<BlockedFactor>),
}

pub(crate) struct BlockedFactor {
    sources: Blocked<Vec<u32>>,
    /// The inverse is made when it is first needed.
    targets: OnceLock<Blocked<Vec<u32>>>,
}

impl Factor {
    /// Makes the factor in the form that the space gives one of its size.
    pub fn new(space: &Space, sources: Blocked<Vec<u32>>) -> Result<Factor> {
        if space.workspace.permutes_whole(sources.row_count()) {
            return Ok(Factor::Whole(sources.into_whole()?));
        }
        Ok(Factor::Blocked(Arc::new(BlockedFactor { sources, targets: OnceLock::new() })))
    }

    pub fn identity(space: &Space, rows: usize) -> Result<Factor> {
        Factor::new(space, space.build(rows, |rows| Ok((rows.start as u32..rows.end as u32).collect()))?)
    }

    /// Expands a uniform factor from a seed, by Rao's and Sandelius's method: each row draws a bucket, and each bucket
    /// is shuffled alone. The buckets' sizes tell nothing of the result.
    pub fn shuffle(space: &Space, seed: &Seed, rows: usize) -> Result<Factor> {
        let workspace = space.workspace;
        let buckets = rows.div_ceil(workspace.chunk_rows(12)).max(workspace.lanes).next_power_of_two().min(MAX_BUCKETS);
        let draw = |bucket: usize| shuffled_bucket(seed, rows, bucket, buckets);
        if space.crew().is_some() {
            let buckets = space.on_workers((0..buckets).collect(), |bucket| space.keep(draw(bucket)))?;
            return Factor::new(space, Blocked::join(buckets));
        }
        // A bucket is drawn on each lane's thread, and they are cut into whole blocks.
        let batches = (0..buckets).step_by(workspace.lanes).map(|first| first..buckets.min(first + workspace.lanes));
        let mut drawn = batches.flat_map(|batch| batch.into_par_iter().map(draw).collect::<Vec<_>>()).flatten();
        let sources = space.build_in_order(0..rows, |block| {
            let mut sources = Vec::with_capacity(block.len());
            sources.extend(drawn.by_ref().take(block.len()));
            Ok(sources)
        })?;
        Factor::new(space, sources)
    }

    pub fn sources(&self) -> &dyn Rows<Vec<u32>> {
        match self {
            Factor::Whole(sources) => sources,
            Factor::Blocked(factor) => &factor.sources,
        }
    }

    /// Gives the sources, without a copy if the factor is whole.
    pub fn into_sources(self) -> Result<Blocked<Vec<u32>>> {
        match self {
            Factor::Whole(sources) => Ok(Blocked::whole(sources)),
            Factor::Blocked(factor) => {
                Ok(Arc::into_inner(factor).ok_or(Error::Misuse("the factor is still in use"))?.sources)
            }
        }
    }

    /// Returns the factor that applies this one and then `next`, which has the same form.
    pub fn then(&self, space: &Space, next: &Factor) -> Result<Factor> {
        match (self, next) {
            (Factor::Whole(first), Factor::Whole(next)) => {
                let mut sources = vec![0; next.len()];
                gather(&mut sources, first, next);
                Ok(Factor::Whole(sources))
            }
            (_, Factor::Blocked(next)) => self.then_to(space, next.targets(space, false)?),
            (Factor::Blocked(_), Factor::Whole(_)) => unreachable!("factors of one size have one form"),
        }
    }

    /// Returns the factor that applies this one and then moves each row `i` to `targets[i]`.
    pub fn then_to(&self, space: &Space, targets: &dyn Rows<Vec<u32>>) -> Result<Factor> {
        let sources = computed(targets.row_count(), |rows| Ok(self.sources().read(rows)?.into_owned()));
        Factor::new(space, scatter_to_blocks(space, targets, sources)?)
    }
}

impl BlockedFactor {
    /// Gives the row to which each row goes, when the factor is applied or, `backward`, undone.
    pub fn targets(&self, space: &Space, backward: bool) -> Result<&dyn Rows<Vec<u32>>> {
        if backward {
            return Ok(&self.sources);
        }
        if let Some(targets) = self.targets.get() {
            return Ok(targets);
        }
        let numbers: SharedRows<Vec<u32>> =
            computed(self.sources.row_count(), |rows| Ok((rows.start as u32..rows.end as u32).collect()));
        let targets = scatter_to_blocks(space, &self.sources, numbers)?;
        Ok(self.targets.get_or_init(|| targets))
    }
}

/// Lists the rows that draw one of a power of two of buckets, in a uniform order.
fn shuffled_bucket(seed: &Seed, rows: usize, bucket: usize, buckets: usize) -> Vec<u32> {
    const BATCH: usize = 1024;
    let mut prg = Prg::new(seed, 0);
    let mut draws = [0u16; BATCH];
    let mut found = [0u32; BATCH];
    let mut members = Vec::with_capacity(rows / buckets + rows / buckets / 16);
    for first in (0..rows).step_by(BATCH) {
        prg.fill(&mut draws);
        let mut count = 0;
        for (row, &draw) in (first..rows).zip(&draws) {
            found[count] = row as u32;
            count += usize::from(usize::from(draw) & (buckets - 1) == bucket);
        }
        members.extend_from_slice(&found[..count]);
    }
    Prg::new(seed, 1 + bucket as u64).shuffled(members)
}
