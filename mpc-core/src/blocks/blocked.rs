//! A vector as a list of blocks, each of which is in memory, spilled, or held by one of the party's workers.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use orq_spill::{Pool, Reservation, Spilled};

use super::crew::{Crew, Fetch, Lent, OUT_OF_STEP};
use super::notice::{NoticeReader, NoticeWriter, Portable};
use super::vector::{Rows, Vector, refs};
use crate::error::Result;

/// A call to another worker costs as much as this many bytes. So a read of a block or two, which steps follow with the
/// next, fetches that much. A read of a few rows does not.
const FETCH_BYTES: usize = 1 << 18;
const MAX_WIDENING: usize = 64;

pub struct Blocked<T> {
    /// This has no rows, and says what the blocks are like.
    empty: T,
    rows: usize,
    /// No block is empty.
    blocks: Vec<Block<T>>,
}

struct Block<T> {
    rows: Range<usize>,
    content: Content<T>,
}

enum Content<T> {
    /// A vector that a step holds as part of its working memory has no reservation.
    Memory {
        vector: T,
        _reservation: Option<Reservation>,
    },
    Spilled(Spilled),
    Loan(Loan<T>),
}

/// Rows that one worker has made, and that all workers of its party can read.
struct Loan<T> {
    crew: Arc<Crew>,
    worker: usize,
    number: u64,
    /// That worker has the rows here.
    own: Option<Arc<Blocked<T>>>,
}

impl<T: Vector> Content<T> {
    fn new(mut vector: T, pool: Option<&Arc<Pool>>) -> Result<Content<T>> {
        let Some(pool) = pool else { return Ok(Content::Memory { vector, _reservation: None }) };
        Ok(match pool.reserve(vector.memory().len()) {
            Some(reservation) => Content::Memory { vector, _reservation: Some(reservation) },
            None => Content::Spilled(pool.spill(vector.memory_mut())?),
        })
    }
}

impl<T: Vector> Blocked<T> {
    /// Makes a vector without rows, to which others that are like `vector` can be appended.
    pub fn empty_like(vector: &T) -> Blocked<T> {
        Blocked { empty: vector.zeros(0), rows: 0, blocks: Vec::new() }
    }

    /// Makes a vector of one block, which stays in memory.
    pub fn whole(vector: T) -> Blocked<T> {
        let mut blocked = Blocked::empty_like(&vector);
        blocked.push(vector.length(), Content::Memory { vector, _reservation: None });
        blocked
    }

    /// Cuts a vector into blocks, and gives them to the pool.
    pub fn in_pool(vector: T, block_rows: usize, pool: &Arc<Pool>) -> Result<Blocked<T>> {
        let mut blocked = Blocked::empty_like(&vector);
        let rows = vector.length();
        if rows <= block_rows {
            blocked.push(rows, Content::new(vector, Some(pool))?);
            return Ok(blocked);
        }
        for start in (0..rows).step_by(block_rows) {
            let block = vector.slice(start..rows.min(start + block_rows));
            blocked.push(block.length(), Content::new(block, Some(pool))?);
        }
        Ok(blocked)
    }

    fn push(&mut self, rows: usize, content: Content<T>) {
        if rows > 0 {
            self.blocks.push(Block { rows: self.rows..self.rows + rows, content });
            self.rows += rows;
        }
    }

    /// Puts another vector's rows after these. Nothing is copied.
    pub fn append(&mut self, other: Blocked<T>) {
        for block in other.blocks {
            self.push(block.rows.len(), block.content);
        }
    }

    /// Appends each of the parts to the vector at its place. The first parts begin the vectors.
    pub(crate) fn append_each(vectors: &mut Vec<Blocked<T>>, parts: Vec<Blocked<T>>) {
        for (place, part) in parts.into_iter().enumerate() {
            match vectors.get_mut(place) {
                Some(vector) => vector.append(part),
                None => vectors.push(part),
            }
        }
    }

    /// Makes vectors of parts that each have some rows of all of them.
    pub(crate) fn join_each(parts: impl IntoIterator<Item = Vec<Blocked<T>>>) -> Vec<Blocked<T>> {
        let mut vectors = Vec::new();
        for part in parts {
            Blocked::append_each(&mut vectors, part);
        }
        vectors
    }

    /// Puts the rows of one part after those of another. There is at least one part.
    pub fn join(parts: Vec<Blocked<T>>) -> Blocked<T> {
        Blocked::join_each(parts.into_iter().map(|part| vec![part])).remove(0)
    }

    /// Gives all rows. One block in memory is not copied.
    pub fn into_whole(mut self) -> Result<T> {
        if let [Block { content: Content::Memory { vector, .. }, .. }] = &mut self.blocks[..] {
            return Ok(std::mem::replace(vector, self.empty));
        }
        Ok(self.read_all()?.into_owned())
    }

    /// Gives the places of the blocks that have any of these rows.
    fn places(&self, rows: &Range<usize>) -> Range<usize> {
        let first = self.blocks.partition_point(|block| block.rows.end <= rows.start);
        let end = self.blocks.partition_point(|block| block.rows.start < rows.end);
        if rows.is_empty() { 0..0 } else { first..end }
    }

    /// Reads some rows of a block, counted from its first.
    fn load<'a>(&self, block: &'a Block<T>, rows: Range<usize>) -> Result<Cow<'a, T>> {
        match &block.content {
            Content::Memory { vector, .. } => vector.read(rows),
            Content::Spilled(spilled) => {
                let mut vector = self.empty.zeros(block.rows.len());
                spilled.read(vector.memory_mut())?;
                Ok(Cow::Owned(if rows.len() == vector.length() { vector } else { vector.slice(rows) }))
            }
            Content::Loan(Loan { own: Some(own), .. }) => own.read(rows),
            Content::Loan(loan) => loan.fetch(&self.empty, block.rows.len(), rows).map(Cow::Owned),
        }
    }
}

impl<T: Vector> Loan<T> {
    /// Fetches some of its `all_rows` rows from the worker that has them.
    fn fetch(&self, like: &T, all_rows: usize, rows: Range<usize>) -> Result<T> {
        let fetch = |rows| Fetch { worker: self.worker, loan: self.number, rows };
        let span = (FETCH_BYTES * 64 / like.zeros(64).memory().len()).next_power_of_two();
        if rows.len() >= span.min(all_rows) || rows.len() * MAX_WIDENING < span {
            return self.crew.fetch(&fetch(rows), like);
        }
        let mut parts = Vec::new();
        for start in (rows.start - rows.start % span..rows.end).step_by(span) {
            let end = all_rows.min(start + span);
            let fetched = self.crew.fetch_once(fetch(start..end), like)?;
            parts.push(fetched.slice(rows.start.max(start) - start..rows.end.min(end) - start));
        }
        Ok(T::join(&Vec::from_iter(&parts)))
    }
}

impl<T: Vector> Rows<T> for Blocked<T> {
    fn row_count(&self) -> usize {
        self.rows
    }

    fn read(&self, rows: Range<usize>) -> Result<Cow<'_, T>> {
        assert!(rows.end <= self.rows, "the rows pass the last one");
        let places = self.places(&rows);
        // Steps go through a vector from its start, so as many blocks again are read next.
        for block in self.blocks.iter().skip(places.end).take(places.len()) {
            if let Content::Spilled(spilled) = &block.content {
                spilled.read_ahead();
            }
        }
        let mut parts = Vec::with_capacity(places.len());
        for block in &self.blocks[places] {
            let wanted = rows.start.saturating_sub(block.rows.start)..rows.end.min(block.rows.end) - block.rows.start;
            parts.push(self.load(block, wanted)?);
        }
        if parts.len() > 1 {
            return Ok(Cow::Owned(T::join(&refs(&parts))));
        }
        Ok(parts.pop().unwrap_or(Cow::Borrowed(&self.empty)))
    }
}

impl<T: Vector> Lent for Blocked<T> {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        Ok(self.read(rows)?.memory().to_vec())
    }
}

/// The rows stay where they are. Each run of this worker's own blocks becomes one loan.
impl<T: Vector> Portable for Blocked<T> {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put_vector(&self.empty);
        let mut loans = Vec::new();
        let mut blocks = self.blocks.into_iter().peekable();
        while let Some(block) = blocks.next() {
            if let Content::Loan(loan) = &block.content {
                loans.push((block.rows.len(), (loan.worker, loan.number)));
                continue;
            }
            let mut run = Blocked::empty_like(&self.empty);
            run.push(block.rows.len(), block.content);
            while let Some(block) = blocks.next_if(|block| !matches!(block.content, Content::Loan(_))) {
                run.push(block.rows.len(), block.content);
            }
            loans.push((run.rows, (notice.crew.me, notice.crew.lend(Arc::new(run)))));
        }
        notice.put(loans);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Blocked<T>> {
        let mut blocked = Blocked::empty_like(&notice.take_vector()?);
        for (rows, (worker, number)) in notice.take::<Vec<(usize, (usize, u64))>>()? {
            let crew = notice.crew.clone();
            let mut own = None;
            if worker == crew.me {
                let lent: Arc<dyn Any + Send + Sync> = crew.lent(number)?;
                own = Some(lent.downcast().map_err(|_| OUT_OF_STEP)?);
            }
            blocked.push(rows, Content::Loan(Loan { crew, worker, number, own }));
        }
        Ok(blocked)
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        if self.own.is_some() {
            self.crew.release(self.number);
        }
    }
}
