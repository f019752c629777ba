//! Oblivious transfer between two threads in memory: `payload bench -p orq-ot`.
//!
//! Each case also prints what it sends, from a new fork, so that the start of Ferret is included.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use orq_net::{Stream, StreamId, memory};
use orq_ot::{Column, Factor, Ot, Product, Sharing, WaksmanNetwork, limbs};
use rand::SeedableRng;
use rand::seq::SliceRandom;

struct Measurement {
    time: Duration,
    bytes: u64,
    rounds: u64,
}

/// Makes `times` calls. Returns the slower party's time, the bytes that both sent, and the rounds.
fn measure(times: u64, call: &(impl Fn(&mut Ot, &mut Stream) + Sync)) -> Measurement {
    let meshes = memory(2);
    let party = |me: usize| {
        let mut stream = meshes[me].stream(StreamId { job: 1, shard: 0, lane: 0 });
        let mut ot = Ot::new(&mut stream).unwrap();
        let start = Instant::now();
        let bytes = stream.bytes_sent();
        let clock = stream.clock();
        for _ in 0..times {
            call(&mut ot.fork(), &mut stream);
        }
        Measurement { time: start.elapsed(), bytes: stream.bytes_sent() - bytes, rounds: stream.clock() - clock }
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| party(1));
        let zero = party(0);
        let one = other.join().unwrap();
        Measurement {
            time: zero.time.max(one.time),
            bytes: zero.bytes + one.bytes,
            rounds: zero.rounds.max(one.rounds),
        }
    })
}

fn case(criterion: &mut Criterion, name: &str, items: usize, call: impl Fn(&mut Ot, &mut Stream) + Sync) {
    let mut traffic = None;
    criterion.benchmark_group("ot").throughput(Throughput::Elements(items as u64)).bench_function(name, |bencher| {
        traffic.get_or_insert_with(|| measure(1, &call));
        bencher.iter_custom(|times| measure(times, &call).time);
    });
    if let Some(Measurement { bytes, rounds, .. }) = traffic {
        println!(
            "{name}: {bytes} bytes from both parties, {:.2} an item, {rounds} rounds\n",
            bytes as f64 / items as f64
        );
    }
}

fn benchmarks(criterion: &mut Criterion) {
    case(criterion, "setup", 1, |_, stream| drop(Ot::new(stream).unwrap()));
    for count in [1000, 60_000, 10_000_000] {
        case(criterion, &format!("triples/{count}"), count, |ot, stream| drop(ot.triples(stream, count).unwrap()));
    }

    let rows = 100_000;
    let width = 64;
    let words = vec![1; rows];
    for (name, product) in [
        ("multiply", Product::Multiply { width, x: &words, y: &words }),
        ("select", Product::Select { width, bits: &words, numbers: &words }),
        ("bits to arithmetic", Product::BitsToArithmetic { width, rows, planes: vec![&words; 16] }),
    ] {
        let products = [product];
        case(criterion, &format!("{name}/{rows}x{width}"), rows, |ot, stream| {
            drop(ot.products(stream, &products).unwrap())
        });
    }

    for (rows, widths) in [(100_000, &[1, 32, 200][..]), (1_000_000, &[32])] {
        let mut order = Vec::from_iter(0..rows as u32);
        order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
        criterion.bench_function(&format!("ot/route/{rows}"), |bencher| {
            bencher.iter(|| WaksmanNetwork::route(black_box(&order)))
        });
        let network = WaksmanNetwork::route(&order).unwrap();
        for &width in widths {
            case(criterion, &format!("permute/{rows}x{width}"), rows, |ot, stream| {
                let factor = if stream.me() == 0 { Factor::Mine(&network) } else { Factor::Theirs };
                let column = Column { sharing: Sharing::Add, width, limbs: &mut vec![0; rows * limbs(width)] };
                ot.permute(stream, factor, rows, false, &mut [column]).unwrap();
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = benchmarks
}
criterion_main!(benches);
