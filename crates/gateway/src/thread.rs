//! The threads that serve connections and run statements.

const STACK_BYTES: usize = 8 << 20;

/// Returns a builder of threads whose stack is as large as a main thread's.
pub fn builder() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}
