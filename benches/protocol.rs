//! The three-party protocol over in-memory links. Times are wall-clock, with all three parties on this machine.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use orq_cost::{Keep, Route, SortAlgorithm, SortShape, Ties};
use orq_mpc::{Bits, Convert, Numbers, Permutation, Product, Protocol, Result, Scheme, sort};
use orq_net::{StreamId, memory};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 1 << 20;
const KEY_BITS: usize = 32;

/// One party, with its shares of random columns.
struct Party {
    protocol: Box<dyn Protocol>,
    planes: Vec<Bits>,
    numbers: Numbers,
    order: Permutation,
}

impl Party {
    fn key(&mut self) -> (&mut dyn Protocol, Vec<&Bits>) {
        (&mut *self.protocol, self.planes.iter().collect())
    }
}

fn parties(scheme: Scheme, rows: usize) -> Vec<Party> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut plane = || Vec::from_iter((0..rows.div_ceil(64)).map(|_| random.next_u64()));
    let planes = scheme.share_planes(rows, &Vec::from_iter((0..KEY_BITS).map(|_| plane())));
    let numbers = scheme.share_numbers((0..rows).map(|row| row as i128));
    let start = |mesh: orq_net::Mesh| {
        let mut protocol = scheme.start(mesh.stream(StreamId { job: 1, shard: 0, lane: 0 })).unwrap();
        let planes = (0..KEY_BITS).map(|index| planes[mesh.me()].plane(index, 0..rows).unwrap()).collect();
        Party {
            order: protocol.shuffle(rows),
            protocol,
            planes,
            numbers: numbers[mesh.me()].numbers(64, 0..rows).unwrap(),
        }
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(memory(scheme.parties()).into_iter().map(|mesh| scope.spawn(|| start(mesh))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn measure<T>(criterion: &mut Criterion, name: &str, rows: usize, step: impl Fn(&mut Party) -> Result<T> + Sync) {
    measure_under(criterion, Scheme::Rep3, name, rows, step);
}

fn measure_under<T>(
    criterion: &mut Criterion,
    scheme: Scheme,
    name: &str,
    rows: usize,
    step: impl Fn(&mut Party) -> Result<T> + Sync,
) {
    let mut group = criterion.benchmark_group(scheme.to_string());
    group.throughput(Throughput::Elements(rows as u64)).sampling_mode(SamplingMode::Flat);
    let mut prepared = None;
    group.bench_function(name, |bencher| {
        let parties = prepared.get_or_insert_with(|| parties(scheme, rows));
        bencher.iter_custom(|iterations| {
            let barrier = Barrier::new(scheme.parties());
            let run = |party: &mut Party| {
                barrier.wait();
                let start = Instant::now();
                for _ in 0..iterations {
                    black_box(step(party).unwrap());
                }
                start.elapsed()
            };
            std::thread::scope(|scope| {
                let threads = Vec::from_iter(parties.iter_mut().map(|party| scope.spawn(|| run(party))));
                threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
            })
        });
    });
}

fn products(criterion: &mut Criterion) {
    for (name, rows, gates) in [("and/32 planes", ROWS, 32), ("and/100000 gates of 4 rows", 4, 100_000)] {
        measure(criterion, name, rows, |party| {
            let (protocol, planes) = party.key();
            let gate = |gate: usize| Product::And(vec![(planes[gate % KEY_BITS], planes[(gate + 1) % KEY_BITS])]);
            protocol.multiply(&Vec::from_iter((0..gates).map(gate)))
        });
    }
    measure(criterion, "multiply/64 bits", ROWS, |party| {
        party.protocol.multiply(&[Product::Multiply(&party.numbers, &party.numbers)])
    });
    measure(criterion, "select/64 bits", ROWS, |party| {
        party.protocol.convert(&[Convert::Select(&party.planes[0], &party.numbers)])
    });
    measure(criterion, "bits to arithmetic/32 of 48 bits", ROWS, |party| {
        let (protocol, bits) = party.key();
        protocol.convert(&[Convert::BitsToArithmetic { bits, width: 48 }])
    });
}

fn permutations(criterion: &mut Criterion) {
    for (name, route) in [("permute", Route::Forward), ("sweep", Route::Sweep)] {
        measure(criterion, &format!("{name}/16 planes"), ROWS, |party| {
            party.protocol.permute(&party.order, route, Keep::all(ROWS), &Vec::from_iter(&party.planes[..16]), &[])
        });
        measure(criterion, &format!("{name}/64 bits"), ROWS, |party| {
            party.protocol.permute(&party.order, route, Keep::all(ROWS), &[], &[&party.numbers])
        });
    }
}

fn sorts(criterion: &mut Criterion) {
    let quick = SortAlgorithm::Quick { shallow: false };
    for (name, rows, limit, algorithm) in [
        ("sort/quick", ROWS, ROWS, quick),
        ("sort/quick by digits", ROWS, ROWS, SortAlgorithm::Digits { shallow: false }),
        ("sort/top 100", ROWS, 100, quick),
        ("sort/radix", ROWS, ROWS, SortAlgorithm::Radix { digit: 3 }),
        ("sort/network of 65536", 1 << 16, 1 << 16, SortAlgorithm::Network { shallow: true }),
    ] {
        let shape = SortShape { rows, key_bits: KEY_BITS, limit, ties: Ties::Stable, algorithm };
        measure(criterion, name, rows, |party| {
            let (protocol, key) = party.key();
            sort(protocol, &shape, &key)
        });
    }
}

/// A party with no peers has the machine to itself, so this shows how it scales with the cores that it is given.
fn one_party(criterion: &mut Criterion) {
    let rows = 4 * ROWS;
    let algorithm = SortAlgorithm::Quick { shallow: false };
    let shape = SortShape { rows, key_bits: KEY_BITS, limit: rows, ties: Ties::Stable, algorithm };
    measure_under(criterion, Scheme::Clear, "sort/quick", rows, |party| {
        let (protocol, key) = party.key();
        sort(protocol, &shape, &key)
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = products, permutations, sorts, one_party
}
criterion_main!(benches);
