//! What a worker tells the others of its party after a step: small values whole, and where its vectors are.

use std::sync::Arc;

use super::crew::{Crew, OUT_OF_STEP};
use super::vector::Vector;
use crate::error::Result;
use crate::share::{Bits, Numbers};

/// The result of a task, which all workers of a party can be given.
pub trait Portable: Sized + Send {
    fn pack(self, notice: &mut NoticeWriter);

    fn unpack(notice: &mut NoticeReader) -> Result<Self>;
}

pub struct NoticeWriter<'a> {
    pub(super) crew: &'a Arc<Crew>,
    bytes: Vec<u8>,
}

pub struct NoticeReader<'a> {
    pub(super) crew: &'a Arc<Crew>,
    rest: &'a [u8],
}

/// Gives every worker's value, in their order.
pub(super) fn gather<T: Portable>(crew: &Arc<Crew>, own: T) -> Result<Vec<T>> {
    let mut notice = NoticeWriter { crew, bytes: Vec::new() };
    own.pack(&mut notice);
    let mut all = Vec::new();
    for notice in crew.gather(notice.bytes)? {
        all.push(NoticeReader { crew, rest: &notice }.take()?);
    }
    crew.free_released();
    Ok(all)
}

impl NoticeWriter<'_> {
    pub fn put(&mut self, value: impl Portable) {
        value.pack(self);
    }

    /// Puts a vector in whole.
    pub fn put_vector(&mut self, vector: &impl Vector) {
        for number in vector.shape() {
            self.put(number);
        }
        self.put(vector.length());
        self.bytes.extend_from_slice(vector.memory());
    }
}

impl NoticeReader<'_> {
    pub fn take<T: Portable>(&mut self) -> Result<T> {
        T::unpack(self)
    }

    pub fn take_vector<T: Vector>(&mut self) -> Result<T> {
        let mut vector = T::empty([self.take()?, self.take()?]).zeros(self.take()?);
        let memory = vector.memory_mut();
        memory.copy_from_slice(self.rest.split_off(..memory.len()).ok_or(OUT_OF_STEP)?);
        Ok(vector)
    }
}

impl Portable for u64 {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.bytes.extend(self.to_le_bytes());
    }

    fn unpack(notice: &mut NoticeReader) -> Result<u64> {
        Ok(bytemuck::pod_read_unaligned(notice.rest.split_off(..8).ok_or(OUT_OF_STEP)?))
    }
}

impl Portable for usize {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self as u64);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<usize> {
        Ok(notice.take::<u64>()? as usize)
    }
}

impl Portable for () {
    fn pack(self, _: &mut NoticeWriter) {}

    fn unpack(_: &mut NoticeReader) -> Result<()> {
        Ok(())
    }
}

impl<A: Portable, B: Portable> Portable for (A, B) {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.0);
        notice.put(self.1);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<(A, B)> {
        Ok((notice.take()?, notice.take()?))
    }
}

impl<T: Portable> Portable for Vec<T> {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(self.len());
        for item in self {
            notice.put(item);
        }
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Vec<T>> {
        (0..notice.take::<usize>()?).map(|_| notice.take()).collect()
    }
}

impl<T: Portable> Portable for Option<T> {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put(Vec::from_iter(self));
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Option<T>> {
        Ok(notice.take::<Vec<T>>()?.pop())
    }
}

impl Portable for Bits {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put_vector(&self);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Bits> {
        notice.take_vector()
    }
}

impl Portable for Numbers {
    fn pack(self, notice: &mut NoticeWriter) {
        notice.put_vector(&self);
    }

    fn unpack(notice: &mut NoticeReader) -> Result<Numbers> {
        notice.take_vector()
    }
}
