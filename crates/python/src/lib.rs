//! The native part of the Python package, which `python/orq_sql` wraps.
//!
//! Every call that may take long releases the interpreter. The Python side makes it on a thread of its own, so that the
//! caller's thread stays free for Ctrl-C. Tables come in as the bytes of a Parquet file, and never touch a disk.

mod consent;
mod deputy;
mod failure;
mod log;
mod owner;
mod ray;
mod session;
mod spark_frame;
mod upload_mode;
mod values;

use mimalloc::MiMalloc;
use orq_engine::CountingAllocator;
use pyo3::prelude::*;

/// This allocator serves this library alone, and does not take the place of the process's `malloc`.
#[global_allocator]
static ALLOCATOR: CountingAllocator<MiMalloc> = CountingAllocator(MiMalloc);

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<session::Session>()?;
    module.add_class::<owner::Owner>()?;
    module.add_class::<deputy::Checker>()?;
    module.add_class::<ray::RayParty>()?;
    module.add_class::<ray::RayWorker>()?;
    module.add_function(wrap_pyfunction!(deputy::send_block, module)?)
}
