//! The memory, the disk and the lanes that a party has for one plan.

use std::ops::Range;
use std::sync::Arc;

use orq_cost::Workspace;
use orq_spill::{Medium, Pool};

use super::blocked::Blocked;
use super::vector::{RowMajor, Vector};
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Space<'a> {
    pub workspace: Workspace,
    /// Without a pool, whatever is kept stays in memory.
    pool: Option<Arc<Pool>>,
    pub(crate) failed: &'a (dyn Fn(&Error) + Sync),
}

impl<'a> Space<'a> {
    /// The space in which every vector is whole and in memory.
    pub const UNLIMITED: Space<'static> = Space { workspace: Workspace::UNLIMITED, pool: None, failed: &|_| {} };

    /// Makes a space that spills to `medium` under a key of its own.
    ///
    /// `failed` hears as soon as a lane fails. It must abort the job, or the other lanes could wait for ever.
    pub fn new(workspace: Workspace, medium: Box<dyn Medium>, failed: &'a (dyn Fn(&Error) + Sync)) -> Space<'a> {
        Space { workspace, pool: Some(Pool::new(workspace.waiting_bytes, medium)), failed }
    }

    /// Puts a vector where it can wait.
    pub fn keep<T: Vector>(&self, vector: T) -> Result<Blocked<T>> {
        match &self.pool {
            Some(pool) => Blocked::in_pool(vector, self.workspace.block_rows, pool),
            None => Ok(Blocked::whole(vector)),
        }
    }

    pub(crate) fn keep_each<T: Vector>(&self, vectors: impl IntoIterator<Item = T>) -> Result<Vec<Blocked<T>>> {
        vectors.into_iter().map(|vector| self.keep(vector)).collect()
    }

    /// Makes a vector of so many rows, of which `block` gives one block after another.
    pub fn build<T: Vector>(
        &self,
        rows: usize,
        mut block: impl FnMut(Range<usize>) -> Result<T>,
    ) -> Result<Blocked<T>> {
        let mut vector = Vec::new();
        for rows in self.workspace.blocks(0..rows) {
            Blocked::append_each(&mut vector, vec![self.keep(block(rows)?)?]);
        }
        Ok(vector.remove(0))
    }

    pub(crate) fn overwrite<T: RowMajor>(&self, vector: &mut Blocked<T>, start: usize, rows: &T) -> Result<()> {
        vector.overwrite(start, rows, self.pool.as_ref())
    }

    /// Gives the space for what only one step needs: the working memory if it has so many bytes, and else this one.
    pub(crate) fn for_scratch(&self, bytes: u64) -> Space<'a> {
        let pool = self.pool.clone().filter(|_| bytes > self.workspace.working_bytes);
        Space { pool, ..*self }
    }

    /// Gives the part of this space that one lane has.
    pub(crate) fn of_one_lane(&self) -> Space<'a> {
        let workspace = Workspace { lanes: 1, working_bytes: self.workspace.lane_bytes(), ..self.workspace };
        Space { workspace, ..self.clone() }
    }

    /// Divides this space among another number of lanes.
    pub(crate) fn with_lanes(&self, lanes: usize) -> Space<'a> {
        Space { workspace: Workspace { lanes, ..self.workspace }, ..self.clone() }
    }

    /// Cuts rows into chunks, if the work on each row takes so many bytes.
    pub(crate) fn chunks(&self, rows: usize, row_bytes: usize) -> Vec<Range<usize>> {
        self.workspace.chunks(rows, self.workspace.chunk_rows(row_bytes))
    }
}
