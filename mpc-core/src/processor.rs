//! Vector instructions, prefetching and streaming stores, with all the unsafe code of this crate.
//!
//! Each has a portable fallback with the same results.

/// Runs `kernel` with the widest vectors that this processor has. Only code that is inlined into it gains.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn with_vectors<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the function needs only AVX2, which this processor has.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}

/// Starts to fetch `items[index]` into the cache. The index may be past the end.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it reads nothing and never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, index);
}

/// A cache line of words.
pub(crate) type CacheLine = [u64; 8];

/// Zeroed lines that each lie within one line of the cache.
#[derive(Default)]
pub(crate) struct AlignedLines {
    words: Vec<u64>,
}

impl AlignedLines {
    pub fn new(lines: usize) -> AlignedLines {
        AlignedLines { words: vec![0; 8 * lines + 7] }
    }

    pub fn lines(&mut self) -> &mut [CacheLine] {
        let skipped = self.words.as_ptr().addr().wrapping_neg() % size_of::<CacheLine>() / 8;
        self.words.get_mut(skipped..).unwrap_or_default().as_chunks_mut().0
    }
}

/// Writes lines in any order. They are not read until this is dropped.
pub(crate) struct LineWriter<'a> {
    lines: &'a mut [CacheLine],
    /// The lines would leave the cache before they are read, so their old contents are not even fetched.
    is_streamed: bool,
}

impl<'a> LineWriter<'a> {
    const CACHED_BYTES: usize = 2 << 20;

    pub fn new(lines: &'a mut [CacheLine]) -> LineWriter<'a> {
        let is_aligned = lines.as_ptr().addr().is_multiple_of(size_of::<CacheLine>());
        LineWriter { is_streamed: is_aligned && size_of_val(lines) > LineWriter::CACHED_BYTES, lines }
    }

    /// Writes one line. Each index is written once at most.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn write(&mut self, index: usize, line: &CacheLine) {
        let target = &mut self.lines[index];
        #[cfg(target_arch = "x86_64")]
        if self.is_streamed {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
            let from = line.as_ptr().cast::<__m128i>();
            let to = target.as_mut_ptr().cast::<__m128i>();
            for part in 0..4 {
                // SAFETY: a line is four such vectors, the target is aligned, and `drop` has a fence before any read.
                unsafe { _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part))) };
            }
            return;
        }
        *target = *line;
    }
}

impl Drop for LineWriter<'_> {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if self.is_streamed {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 has the instruction.
            unsafe {
                std::arch::x86_64::_mm_sfence();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_and_cached_lines_hold_what_was_written() {
        for (count, is_streamed) in [(100, false), (40_000, true)] {
            let mut buffer = AlignedLines::new(count);
            let mut output = LineWriter::new(buffer.lines());
            assert_eq!(output.is_streamed, is_streamed);
            for index in (0..count).rev() {
                output.write(index, &std::array::from_fn(|at| (8 * index + at) as u64));
            }
            drop(output);
            assert!(buffer.lines().as_flattened().iter().copied().eq(0..8 * count as u64));
        }
    }
}
