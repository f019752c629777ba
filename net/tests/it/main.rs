//! The public interface, with each test run over both transports.

mod delivery;
mod endings;
mod keys;
mod transports;

use std::thread;

use orq_net::{Mesh, StreamId};

/// Turns functions that take three meshes into a test for each transport.
macro_rules! over_both_transports {
    ($($test:ident),* $(,)?) => {
        mod in_memory {
            $(#[test] fn $test() { super::$test(orq_net::memory(3).try_into().unwrap()) })*
        }
        mod over_tls {
            $(#[test] fn $test() { super::$test(orq_net::loopback(3, 0).unwrap().try_into().unwrap()) })*
        }
    };
}
use over_both_transports;

/// More than a stream's credit, so that some of it waits at the sender.
const LARGE: usize = 6_000_000;

fn lane(lane: u32) -> StreamId {
    StreamId { job: 1, shard: 0, lane }
}

/// Bytes that show a swap of frames or of messages.
fn pattern(seed: usize, length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|at| (at + seed) as u8).collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}

/// Runs `member` for each mesh at once, with the numbers of the next and the previous one.
fn in_a_ring<T: Send>(meshes: &[Mesh], member: impl Fn(&Mesh, usize, usize) -> T + Sync) -> Vec<T> {
    let count = meshes.len();
    let member = &member;
    thread::scope(|scope| {
        let run = |mesh: &Mesh| {
            let mesh = mesh.clone();
            scope.spawn(move || member(&mesh, (mesh.me() + 1) % count, (mesh.me() + count - 1) % count))
        };
        let threads: Vec<_> = meshes.iter().map(run).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
