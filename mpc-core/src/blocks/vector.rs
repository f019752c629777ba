//! What can be cut into blocks, and what can be read a range of rows at a time.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use orq_cost::Pattern;

use crate::error::Result;
use crate::share::word::word_bytes;
use crate::share::{Bits, Numbers, RowMajorBits};

/// Rows in memory.
pub trait Vector: Clone + Send + Sync + 'static {
    fn length(&self) -> usize;

    fn slice(&self, rows: Range<usize>) -> Self;

    /// Puts the rows of one part after those of another. There is at least one part.
    fn join(parts: &[&Self]) -> Self;

    /// Makes so many rows of zeros, which are otherwise like these.
    fn zeros(&self, rows: usize) -> Self;

    /// Gives the public numbers that say what the rows are like.
    fn shape(&self) -> [usize; 2];

    /// Makes a vector of that shape without rows.
    fn empty(shape: [usize; 2]) -> Self;

    fn memory(&self) -> &[u8];

    fn memory_mut(&mut self) -> &mut [u8];
}

/// Shares, whose rows a plan rearranges by public patterns.
pub trait ShareVector: Vector {
    fn take(&self, pattern: Pattern) -> Self;

    fn interleave(even: &Self, odd: &Self) -> Self;
}

/// A vector whose memory is one row after another.
pub(crate) trait RowMajor: Vector {
    /// Gives the size of a row, which is a multiple of four bytes.
    fn row_bytes(&self) -> usize;
}

/// A vector of which any range can be read, wherever it is kept.
pub trait Rows<T: Vector>: Send + Sync {
    fn row_count(&self) -> usize;

    fn read(&self, rows: Range<usize>) -> Result<Cow<'_, T>>;

    fn read_all(&self) -> Result<Cow<'_, T>> {
        self.read(0..self.row_count())
    }
}

pub type SharedRows<'a, T> = Arc<dyn Rows<T> + 'a>;

impl<T: Vector> Rows<T> for T {
    fn row_count(&self) -> usize {
        self.length()
    }

    fn read(&self, rows: Range<usize>) -> Result<Cow<'_, T>> {
        Ok(if rows.len() == self.length() { Cow::Borrowed(self) } else { Cow::Owned(self.slice(rows)) })
    }
}

/// Reads the same rows of several vectors.
pub(crate) fn read_each<'a, T: Vector>(vectors: &[&'a dyn Rows<T>], rows: Range<usize>) -> Result<Vec<Cow<'a, T>>> {
    vectors.iter().map(|vector| vector.read(rows.clone())).collect()
}

pub(crate) fn readers<T: Vector>(vectors: &[impl Rows<T>]) -> Vec<&dyn Rows<T>> {
    vectors.iter().map(|vector| vector as &dyn Rows<T>).collect()
}

pub fn borrowed<'a, T: Vector>(vectors: &'a [SharedRows<T>]) -> Vec<&'a dyn Rows<T>> {
    vectors.iter().map(|vector| &**vector as &dyn Rows<T>).collect()
}

pub(crate) fn refs<'a, T: Vector>(vectors: &'a [Cow<'_, T>]) -> Vec<&'a T> {
    vectors.iter().map(AsRef::as_ref).collect()
}

fn span(rows: Range<usize>) -> Pattern {
    Pattern::Stride { start: rows.start, step: 1, count: rows.len() }
}

impl Vector for Bits {
    fn length(&self) -> usize {
        self.rows()
    }

    fn slice(&self, rows: Range<usize>) -> Bits {
        self.take(span(rows))
    }

    fn join(parts: &[&Bits]) -> Bits {
        Bits::concat(parts)
    }

    fn zeros(&self, rows: usize) -> Bits {
        Bits::zero(self.components(), rows)
    }

    fn shape(&self) -> [usize; 2] {
        [self.components(), 1]
    }

    fn empty([components, _]: [usize; 2]) -> Bits {
        Bits::zero(components, 0)
    }

    fn memory(&self) -> &[u8] {
        bytemuck::cast_slice(self.words())
    }

    fn memory_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.words_mut())
    }
}

impl ShareVector for Bits {
    fn take(&self, pattern: Pattern) -> Bits {
        Bits::take(self, pattern)
    }

    fn interleave(even: &Bits, odd: &Bits) -> Bits {
        Bits::interleave(even, odd)
    }
}

impl Vector for Numbers {
    fn length(&self) -> usize {
        self.rows()
    }

    fn slice(&self, rows: Range<usize>) -> Numbers {
        self.take(span(rows))
    }

    fn join(parts: &[&Numbers]) -> Numbers {
        Numbers::concat(parts)
    }

    fn zeros(&self, rows: usize) -> Numbers {
        Numbers::zero(self.components(), rows, self.width())
    }

    fn shape(&self) -> [usize; 2] {
        [self.components(), self.width() as usize]
    }

    fn empty([components, width]: [usize; 2]) -> Numbers {
        Numbers::zero(components, 0, width as u32)
    }

    fn memory(&self) -> &[u8] {
        bytemuck::cast_slice(self.words())
    }

    fn memory_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.words_mut())
    }
}

impl ShareVector for Numbers {
    fn take(&self, pattern: Pattern) -> Numbers {
        Numbers::take(self, pattern)
    }

    fn interleave(even: &Numbers, odd: &Numbers) -> Numbers {
        Numbers::interleave(even, odd)
    }
}

impl RowMajor for Numbers {
    fn row_bytes(&self) -> usize {
        assert_eq!(self.components(), 1, "several components lie one after another");
        word_bytes(self.width())
    }
}

impl Vector for RowMajorBits {
    fn length(&self) -> usize {
        self.words().len() / self.components()
    }

    fn slice(&self, rows: Range<usize>) -> RowMajorBits {
        self.with_words(self.words().slice(rows.start * self.components()..rows.end * self.components()))
    }

    fn join(parts: &[&RowMajorBits]) -> RowMajorBits {
        parts[0].with_words(Vector::join(&Vec::from_iter(parts.iter().map(|part| part.words()))))
    }

    fn zeros(&self, rows: usize) -> RowMajorBits {
        self.with_words(vec![0; rows * self.components()])
    }

    fn shape(&self) -> [usize; 2] {
        [self.components(), self.bits()]
    }

    fn empty([components, bits]: [usize; 2]) -> RowMajorBits {
        RowMajorBits::without_rows(components, bits)
    }

    fn memory(&self) -> &[u8] {
        self.words().memory()
    }

    fn memory_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.words_mut())
    }
}

impl RowMajor for RowMajorBits {
    fn row_bytes(&self) -> usize {
        8 * self.components()
    }
}

/// Bytes and positions are vectors too.
impl<T: Pod + Send + Sync> Vector for Vec<T> {
    fn length(&self) -> usize {
        self.len()
    }

    fn slice(&self, rows: Range<usize>) -> Vec<T> {
        self[rows].to_vec()
    }

    fn join(parts: &[&Vec<T>]) -> Vec<T> {
        Vec::from_iter(parts.iter().map(|part| part.as_slice())).concat()
    }

    fn zeros(&self, rows: usize) -> Vec<T> {
        vec![T::zeroed(); rows]
    }

    fn shape(&self) -> [usize; 2] {
        [1, 8 * size_of::<T>()]
    }

    fn empty(_: [usize; 2]) -> Vec<T> {
        Vec::new()
    }

    fn memory(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn memory_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

impl RowMajor for Vec<u32> {
    fn row_bytes(&self) -> usize {
        4
    }
}
