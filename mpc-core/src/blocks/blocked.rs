//! A vector as a list of blocks, each of which is in memory or spilled.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use orq_spill::{Pool, Reservation, Spilled};

use super::vector::{RowMajor, Rows, Vector, refs};
use crate::error::Result;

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

    fn load<'a>(&self, block: &'a Block<T>) -> Result<Cow<'a, T>> {
        match &block.content {
            Content::Memory { vector, .. } => Ok(Cow::Borrowed(vector)),
            Content::Spilled(spilled) => {
                let mut vector = self.empty.zeros(block.rows.len());
                spilled.read(vector.memory_mut())?;
                Ok(Cow::Owned(vector))
            }
        }
    }

    /// Writes over the rows from `start` on. Each block that changes is kept anew.
    pub(super) fn overwrite(&mut self, start: usize, vector: &T, pool: Option<&Arc<Pool>>) -> Result<()>
    where
        T: RowMajor,
    {
        let rows = start..start + vector.length();
        let bytes_of = |rows: &Range<usize>, first: usize| {
            (rows.start - first) * vector.row_bytes()..(rows.end - first) * vector.row_bytes()
        };
        for place in self.places(&rows) {
            let block = &self.blocks[place];
            let common = rows.start.max(block.rows.start)..rows.end.min(block.rows.end);
            let mut changed = self.load(block)?.into_owned();
            changed.memory_mut()[bytes_of(&common, block.rows.start)]
                .copy_from_slice(&vector.memory()[bytes_of(&common, start)]);
            self.blocks[place].content = Content::new(changed, pool)?;
        }
        Ok(())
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
            let whole = self.load(block)?;
            let wanted = rows.start.saturating_sub(block.rows.start)..rows.end.min(block.rows.end) - block.rows.start;
            parts.push(if wanted.len() == whole.length() { whole } else { Cow::Owned(whole.slice(wanted)) });
        }
        if parts.len() > 1 {
            return Ok(Cow::Owned(T::join(&refs(&parts))));
        }
        Ok(parts.pop().unwrap_or(Cow::Borrowed(&self.empty)))
    }
}
