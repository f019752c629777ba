//! Times three parties that each send to the next and receive from the previous one, as a multiplication does.
//!
//! Run it with `cargo run --release -p orq-net --example ring`.

use std::thread;
use std::time::Instant;

use orq_error::NetError;
use orq_net::{Mesh, StreamId, loopback, memory};

const RUNS: [(usize, u32); 5] = [(16, 20_000), (4 << 10, 10_000), (64 << 10, 3000), (1 << 20, 300), (64 << 20, 4)];

fn main() -> Result<(), NetError> {
    for (transport, meshes) in [("TLS", loopback(3, 0)?), ("memory", memory(3))] {
        for (length, rounds) in RUNS {
            let start = Instant::now();
            let sent = thread::scope(|scope| {
                let parties: Vec<_> =
                    meshes.iter().map(|mesh| scope.spawn(move || ring(mesh, length, rounds))).collect();
                parties.into_iter().map(|party| party.join().expect("a party panicked")).sum::<Result<u64, _>>()
            })?;
            let seconds = start.elapsed().as_secs_f64();
            let micros = seconds * 1e6 / f64::from(rounds);
            let rate = sent as f64 / seconds / 1e6;
            println!("{transport:6} {length:9} bytes {micros:9.1} µs a round {rate:7.1} MB/s, {sent} bytes in all");
        }
    }
    Ok(())
}

fn ring(mesh: &Mesh, length: usize, rounds: u32) -> Result<u64, NetError> {
    let mut stream = mesh.stream(StreamId { job: 0, shard: 0, lane: 0 });
    let mut message = vec![1; length];
    for _ in 0..rounds {
        stream.send((mesh.me() + 1) % 3, message)?;
        message = stream.receive((mesh.me() + 2) % 3, length)?;
    }
    Ok(stream.bytes_sent())
}
