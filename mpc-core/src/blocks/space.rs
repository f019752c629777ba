//! The memory, the disk and the lanes that a party has for one plan.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use orq_cost::Workspace;
use orq_spill::{Medium, Pool};

use super::blocked::Blocked;
use super::crew::Crew;
use super::notice::{Portable, gather};
use super::vector::Vector;
use crate::error::{Error, Result};

const PANICKED: Error = Error::Misuse("a party met an internal fault");

#[derive(Clone)]
pub struct Space<'a> {
    pub workspace: Workspace,
    /// Without a pool, whatever is kept stays in memory.
    pool: Option<Arc<Pool>>,
    pub(crate) site: Option<&'a Site>,
    failed: &'a (dyn Fn(&Error) + Sync),
}

/// One process's part in a plan that is spread. It is a worker, or all of a party that has none.
pub struct Site {
    /// The lanes that run here.
    pub lanes: Range<usize>,
    /// For each of those lanes, this names where it runs at each party.
    pub ends: Vec<Vec<String>>,
    pub crew: Option<Arc<Crew>>,
}

impl<'a> Space<'a> {
    /// The space in which every vector is whole and in memory.
    pub const UNLIMITED: Space<'static> =
        Space { workspace: Workspace::UNLIMITED, pool: None, site: None, failed: &|_| {} };

    /// Makes a space that spills to `medium` under a key of its own. A workspace that is spread needs a `site`.
    ///
    /// `failed` hears as soon as a lane fails. It must abort the job, or the other lanes could wait for ever.
    pub fn new(
        workspace: Workspace,
        site: Option<&'a Site>,
        medium: Box<dyn Medium>,
        failed: &'a (dyn Fn(&Error) + Sync),
    ) -> Space<'a> {
        assert_eq!(workspace.is_spread, site.is_some(), "a site serves a workspace that is spread");
        let space = Space { workspace, pool: None, site, failed };
        Space { pool: Some(Pool::new(space.own_part(workspace.waiting_bytes), medium)), ..space }
    }

    /// Gives this process's part of what a whole party takes.
    pub fn own_part(&self, bytes: u64) -> u64 {
        self.site.map_or(bytes, |site| self.workspace.part_of(bytes, site.lanes.len()))
    }

    pub(crate) fn crew(&self) -> Option<&'a Arc<Crew>> {
        self.site?.crew.as_ref()
    }

    pub fn has_workers(&self) -> bool {
        self.crew().is_some()
    }

    /// Gives the value of each of this party's workers, in their order, once all have come this far.
    pub fn gather<T: Portable>(&self, own: T) -> Result<Vec<T>> {
        match self.crew() {
            Some(crew) => gather(crew, own),
            None => Ok(vec![own]),
        }
    }

    /// Puts a vector where it can wait.
    pub fn keep<T: Vector>(&self, vector: T) -> Result<Blocked<T>> {
        // A worker's local steps send nothing, so this is where they hear that the job has ended.
        if let Some(crew) = self.crew() {
            crew.check()?;
        }
        match &self.pool {
            Some(pool) => Blocked::in_pool(vector, self.workspace.block_rows, pool),
            None => Ok(Blocked::whole(vector)),
        }
    }

    pub(crate) fn keep_each<T: Vector>(&self, vectors: impl IntoIterator<Item = T>) -> Result<Vec<Blocked<T>>> {
        vectors.into_iter().map(|vector| self.keep(vector)).collect()
    }

    /// Makes a vector of so many rows, of which `block` gives any block.
    pub fn build<T: Vector>(
        &self,
        rows: usize,
        block: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<Blocked<T>> {
        Ok(self.build_each(rows, |rows| Ok(vec![block(rows)?]))?.remove(0))
    }

    /// Does what [`Space::build`] does, for several vectors at once.
    pub(crate) fn build_each<T: Vector>(
        &self,
        rows: usize,
        blocks: impl Fn(Range<usize>) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<Blocked<T>>> {
        let parts = self.on_workers(self.stretches(rows), |stretch| {
            let mut vectors = Vec::new();
            for rows in self.workspace.blocks(stretch) {
                Blocked::append_each(&mut vectors, self.keep_each(blocks(rows)?)?);
            }
            Ok(vectors)
        })?;
        Ok(Blocked::join_each(parts))
    }

    /// Makes the blocks of some rows in this process, one after another.
    pub fn build_in_order<T: Vector>(
        &self,
        rows: Range<usize>,
        mut block: impl FnMut(Range<usize>) -> Result<T>,
    ) -> Result<Blocked<T>> {
        let mut vector = Vec::new();
        for rows in self.workspace.blocks(rows) {
            Blocked::append_each(&mut vector, vec![self.keep(block(rows)?)?]);
        }
        Ok(vector.remove(0))
    }

    /// Cuts rows into those that each lane's worker holds. A party without workers has one stretch.
    pub fn stretches(&self, rows: usize) -> Vec<Range<usize>> {
        let workspace = if self.crew().is_some() { self.workspace } else { Workspace::UNLIMITED };
        workspace.chunks(rows, usize::MAX)
    }

    /// Shares out work that sends no message among this party's workers, and gives the results in order.
    pub fn on_workers<Task: Send, Done: Portable>(
        &self,
        tasks: Vec<Task>,
        work: impl Fn(Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let Some(site) = self.site.filter(|site| site.crew.is_some()) else {
            return tasks.into_iter().map(work).collect();
        };
        let hands = self.own_hands(site, tasks);
        let done = self.side_by_side(hands, |hand| hand.into_iter().map(&work).collect::<Result<Vec<Done>>>())?;
        Ok(self.gather(done)?.into_iter().flatten().flatten().collect())
    }

    /// Deals consecutive tasks to each lane, and gives those of the site's lanes. The rows that a worker makes in one
    /// step are then mostly those that it reads in the next.
    pub(crate) fn own_hands<Task>(&self, site: &Site, tasks: Vec<Task>) -> Vec<Vec<Task>> {
        let lanes = self.workspace.lanes;
        let count = tasks.len();
        let mut hands = Vec::from_iter((0..lanes).map(|_| Vec::new()));
        for (place, task) in tasks.into_iter().enumerate() {
            hands[place * lanes / count].push(task);
        }
        hands.drain(site.lanes.clone()).collect()
    }

    /// Gives each task a thread of its own.
    pub(crate) fn side_by_side<Task: Send, Done: Send>(
        &self,
        tasks: Vec<Task>,
        work: impl Fn(Task) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        let guarded = |task: Task| {
            catch_unwind(AssertUnwindSafe(|| work(task))).unwrap_or(Err(PANICKED)).inspect_err(self.failed)
        };
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for task in tasks {
                let started = thread::Builder::new().spawn_scoped(scope, || guarded(task));
                threads.push(started.map_err(|_| Error::Misuse("cannot start a thread")).inspect_err(self.failed)?);
            }
            threads.into_iter().map(|thread| thread.join().unwrap_or(Err(PANICKED))).collect()
        })
    }

    /// Gives the space for what only one step needs: the working memory if it has so many bytes, and else this one.
    pub(crate) fn for_scratch(&self, bytes: u64) -> Space<'a> {
        let pool = self.pool.clone().filter(|_| bytes > self.workspace.working_bytes || self.workspace.is_spread);
        Space { pool, ..*self }
    }

    /// Gives the part of this space that one lane has.
    pub(crate) fn of_one_lane(&self) -> Space<'a> {
        let working_bytes = self.workspace.lane_bytes();
        let workspace = Workspace { lanes: 1, working_bytes, is_spread: false, ..self.workspace };
        Space { workspace, site: None, ..self.clone() }
    }

    /// Divides a space that is not spread among another number of lanes.
    pub(crate) fn with_lanes(&self, lanes: usize) -> Space<'a> {
        Space { workspace: Workspace { lanes, ..self.workspace }, ..self.clone() }
    }

    /// Cuts rows into chunks, if the work on each row takes so many bytes.
    pub(crate) fn chunks(&self, rows: usize, row_bytes: usize) -> Vec<Range<usize>> {
        self.workspace.chunks(rows, self.workspace.chunk_rows(row_bytes))
    }
}
