//! Views, permutations and sorts on vectors in blocks, against the same on whole ones.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Barrier, Mutex};

use orq_cost::{Keep, Operation, Pattern, Route, SortAlgorithm, SortShape, Ties, Workspace};
use orq_mpc::blocks::{Blocked, Rows, SharedRows, Space, Vector, interleaved, joined, taken};
use orq_mpc::{Bits, Numbers, Payload, Permutation, Protocol, Reason, Scheme, permute_in, sort_in};
use orq_net::memory;
use orq_spill::Medium;
use proptest::prelude::*;

use crate::harness::*;
use crate::permutations::{permute_all, sources};
use crate::sorts::{ALGORITHMS, BY_DIGITS, assert_sorted};

/// A medium in memory that notes what it is asked, and is full after so many blocks.
#[derive(Clone, Default)]
struct Shelf(Arc<Mutex<ShelfState>>);

#[derive(Default)]
struct ShelfState {
    blocks: HashMap<u64, Vec<u8>>,
    /// Each write has its length, and the blocks that were read since the one before, in any order.
    trace: Vec<(usize, BTreeMap<u64, usize>)>,
    reads: BTreeMap<u64, usize>,
    room: Option<u64>,
}

impl Medium for Shelf {
    fn put(&self, block: u64, bytes: &[u8]) -> orq_error::Result {
        let state = &mut *self.0.lock().unwrap();
        if state.room.is_some_and(|room| block >= room) {
            return Err(orq_error::Error::failed("the shelf is full"));
        }
        state.trace.push((bytes.len(), std::mem::take(&mut state.reads)));
        state.blocks.insert(block, bytes.to_vec());
        Ok(())
    }

    fn get(&self, block: u64, bytes: &mut [u8]) -> orq_error::Result {
        let mut state = self.0.lock().unwrap();
        *state.reads.entry(block).or_default() += 1;
        bytes.copy_from_slice(&state.blocks[&block]);
        Ok(())
    }

    fn delete(&self, block: u64) {
        self.0.lock().unwrap().blocks.remove(&block);
    }
}

fn workspace(scheme: Scheme, block_rows: usize) -> Workspace {
    Workspace::of_small_blocks(block_rows, &*scheme.cost_model())
}

fn space(workspace: Workspace) -> Space<'static> {
    Space::new(workspace, None, Box::new(Shelf::default()), &|_| {})
}

fn readers<T: Vector>(vectors: &[T]) -> Vec<&dyn Rows<T>> {
    vectors.iter().map(|vector| vector as &dyn Rows<T>).collect()
}

/// A sort by no key with random ties is a shuffle.
fn shuffle(protocol: &mut dyn Protocol, space: &Space, rows: usize) -> Permutation {
    let shape = SortShape { rows, key_bits: 0, limit: rows, ties: Ties::Random, algorithm: ALGORITHMS[0] };
    sort_in(protocol, space, &shape, &[]).unwrap()
}

fn moved(by: &Permutation, space: &Space) -> Permutation {
    Permutation::read(&by.to_bytes().unwrap(), space).unwrap()
}

fn sorted(scheme: Scheme, workspace: Workspace, shape: SortShape, key: &[Vec<bool>]) -> Vec<usize> {
    let planes = share_planes(scheme, key);
    let by = run(scheme, |me, protocol| {
        moved(&sort_in(protocol, &space(workspace), &shape, &readers(&planes[me])).unwrap(), &Space::UNLIMITED)
    });
    sources(scheme, &by)
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn any_range_of_a_view_is_that_of_the_whole(seed: u64, rows in 1..300usize, block_rows in 1..100usize) {
        let mut random = Random::new(seed);
        let space = space(workspace(Scheme::Rep3, block_rows));
        let whole = share_planes(Scheme::Rep3, &random.planes(1, rows)).remove(0).remove(0);
        let kept: SharedRows<Bits> = Arc::new(space.keep(whole.clone()).unwrap());
        let start = random.below(rows);
        let step = 1 + random.below(5);
        let stride = Pattern::Stride { start, step, count: (rows - start).div_ceil(step) };
        let times = 1 + random.below(70);
        let mut pairs = Vec::new();
        for pattern in [stride, Pattern::Reverse, Pattern::Repeat { times }, Pattern::Tile { times }] {
            pairs.push((taken(kept.clone(), pattern, block_rows), whole.take(pattern)));
        }
        let (backwards, reversed) = pairs[1].clone();
        pairs.push((interleaved(kept.clone(), backwards.clone()), Bits::interleave(&whole, &reversed)));
        pairs.push((joined(vec![backwards, kept]), Bits::concat(&[&reversed, &whole])));
        for (view, whole) in pairs {
            let end = random.below(whole.rows() + 1);
            let range = random.below(end + 1)..end;
            prop_assert_eq!(view.row_count(), whole.rows());
            prop_assert_eq!(view.read(range.clone()).unwrap().memory().to_vec(), whole.slice(range).memory().to_vec());
        }
    }

    #[test]
    fn any_range_of_an_input_is_that_of_the_whole(scheme in any_scheme(), seed: u64, rows in any_rows(), width in 1..=128u32) {
        let mut random = Random::new(seed);
        let end = random.below(rows + 1);
        let range = random.below(end + 1)..end;
        let planes = Vec::from_iter(random.planes(3, rows).iter().map(|plane| to_words(plane)));
        for input in scheme.share_planes(rows, &planes) {
            let whole = input.plane(2, 0..rows).unwrap();
            prop_assert_eq!(input.plane(2, range.clone()).unwrap().memory().to_vec(), whole.slice(range.clone()).memory().to_vec());
        }
        for input in scheme.share_numbers(random.numbers(rows, 100).iter().map(|value| value.as_i128())) {
            let whole = input.numbers(width, 0..rows).unwrap();
            prop_assert_eq!(input.numbers(width, range.clone()).unwrap().memory().to_vec(), whole.slice(range.clone()).memory().to_vec());
        }
    }

    #[test]
    fn rows_in_blocks_are_permuted_along_routes(
        scheme in any_scheme(),
        seed: u64,
        rows in 0..200usize,
        block_rows in 3..40usize,
        planes in prop_oneof![0..4usize, 60..140usize],
        widths in prop::collection::vec(any_width(), 0..3),
        route in prop::sample::select(vec![Route::Forward, Route::Backward, Route::Sweep]),
    ) {
        let mut random = Random::new(seed);
        let count = random.below(rows + 1);
        let span = Keep::Span { start: random.below(rows - count + 1), count };
        let keep = [Keep::all(rows), span, Keep::Ends { count }][random.below(3)];
        let bits = random.planes(planes, rows);
        let values = Vec::from_iter(widths.iter().map(|&width| (random.numbers(rows, width), width)));
        let planes = share_planes(scheme, &bits);
        let numbers = Vec::from_iter(values.iter().map(|(values, width)| share_numbers(scheme, values, *width)));
        let (by, shares): (Vec<_>, Vec<Shares>) = run(scheme, |me, protocol| {
            let space = &space(workspace(scheme, block_rows));
            let by = moved(&shuffle(protocol, space, rows), space);
            let numbers = Vec::from_iter(numbers.iter().map(|numbers| numbers[me].clone()));
            let payload = Payload { planes: &readers(&planes[me]), numbers: &readers(&numbers) };
            let permuted = permute_in(protocol, space, &by, route, keep, payload).unwrap();
            let planes = permuted.planes.into_iter().map(|plane| plane.into_whole().unwrap()).collect();
            let numbers: Vec<Numbers> = permuted.numbers.into_iter().map(Blocked::into_whole).map(Result::unwrap).collect();
            (by.suited_to(&Space::UNLIMITED).unwrap(), (planes, numbers))
        }).into_iter().unzip();
        let order = sources(scheme, &by);
        prop_assert_eq!(reveal(scheme, &shares), permute_all(&bits, &values, &order, route, keep));
    }

    #[test]
    fn keys_in_blocks_are_sorted(
        seed: u64,
        rows in 0..90usize,
        block_rows in 3..30usize,
        key_bits in prop_oneof![6 => 0..8usize, 1 => 58..68usize],
        limit in prop_oneof![Just(usize::MAX), 0..5usize, 0..90usize],
        ties in prop::sample::select(vec![Ties::Stable, Ties::Random]),
        algorithm in prop::sample::select(ALGORITHMS.to_vec()),
        scheme in any_scheme(),
    ) {
        let key = Random::new(seed).planes(key_bits, rows);
        let shape = SortShape { rows, key_bits, limit, ties, algorithm };
        assert_sorted(shape, &key, &sorted(scheme, workspace(scheme, block_rows), shape, &key));
        let shape = SortShape { algorithm: BY_DIGITS[seed as usize % 2], ..shape };
        assert_sorted(shape, &key, &sorted(Scheme::Rep3, workspace(Scheme::Rep3, block_rows), shape, &key));
    }
}

#[test]
fn shuffles_in_blocks_are_uniform() {
    let space = space(workspace(Scheme::Clear, 1));
    let orders = run(Scheme::Clear, |_, protocol| {
        Vec::from_iter((0..6000).map(|_| shuffle(protocol, &space, 4).to_bytes().unwrap()))
    });
    let mut counts = HashMap::<_, u32>::new();
    for order in &orders[0] {
        *counts.entry(order).or_default() += 1;
    }
    assert_eq!(counts.len(), 24);
    assert!(counts.values().all(|count| (155..345).contains(count)), "{counts:?}");
}

#[test]
fn buckets_send_about_what_one_quicksort_would() {
    let rows = 60_000;
    let key = Random::new(1).planes(20, rows);
    let planes = share_planes(Scheme::Rep3, &key);
    let workspace = Workspace { working_bytes: 1 << 20, ..workspace(Scheme::Rep3, 1024) };
    for (limit, most) in [(rows, 1.05), (100, 1.15)] {
        let shape = SortShape { rows, key_bits: 20, limit, ties: Ties::Stable, algorithm: ALGORITHMS[0] };
        let (by, counters) = run_counted(Scheme::Rep3, |me, protocol| {
            moved(&sort_in(protocol, &space(workspace), &shape, &readers(&planes[me])).unwrap(), &Space::UNLIMITED)
        });
        assert_sorted(shape, &key, &sources(Scheme::Rep3, &by));
        let sent = counters.iter().map(|party| party.bytes_sent).sum::<u64>() as f64 / 3.0;
        let ratio = sent / price(Scheme::Rep3, &[Operation::Sort(shape)]).mean_bytes();
        assert!(ratio < most, "{ratio} times the bytes for the first {limit}");
    }
}

/// Each run has other shuffles, and so other factors and opened orders.
#[test]
fn what_a_party_writes_and_reads_follows_from_public_sizes() {
    let rows = 100;
    for scheme in [Scheme::Rep3, Scheme::Rep4] {
        for algorithm in [SortAlgorithm::Radix { digit: 2 }, SortAlgorithm::Network { shallow: true }] {
            let shape = SortShape { rows, key_bits: 5, limit: rows, ties: Ties::Random, algorithm };
            let traces = [vec![vec![false; rows]; 5], Random::new(2).planes(5, rows)].map(|key| {
                let planes = share_planes(scheme, &key);
                run(scheme, |me, protocol| {
                    let shelf = Shelf::default();
                    let space = Space::new(
                        Workspace { lanes: 1, ..workspace(scheme, 8) },
                        None,
                        Box::new(shelf.clone()),
                        &|_| {},
                    );
                    let key = readers(&planes[me]);
                    let by = sort_in(protocol, &space, &shape, &key).unwrap();
                    let payload = Payload { planes: &key, numbers: &[] };
                    permute_in(protocol, &space, &by, Route::Sweep, Keep::all(rows), payload).unwrap();
                    drop(by);
                    let state = std::mem::take(&mut *shelf.0.lock().unwrap());
                    assert!(state.blocks.is_empty() && state.trace.len() > 100);
                    state.trace
                })
            });
            assert!(traces[0] == traces[1], "{scheme} {algorithm:?}");
        }
    }
}

/// A row that met itself as a splitter would give the same answer whenever the keys are the same.
#[test]
fn buckets_open_only_comparisons_that_look_alike_for_all_keys() {
    let rows = 40;
    let shape = SortShape { rows, key_bits: 1, limit: rows, ties: Ties::Stable, algorithm: ALGORITHMS[1] };
    let shares_of_yes = [false, true].map(|bit| {
        let planes = share_planes(Scheme::Clear, &[vec![bit; rows]]).remove(0);
        let counts = Arc::new(Mutex::new([0; 2]));
        run(Scheme::Clear, |_, protocol| {
            let counts = counts.clone();
            protocol.observe(Arc::new(move |reason, opened| {
                assert_eq!(reason, Reason::ShuffledComparison);
                for answer in from_words(opened.planes[0].0, &opened.planes[0].1) {
                    counts.lock().unwrap()[usize::from(answer)] += 1;
                }
            }));
            for _ in 0..400 {
                sort_in(protocol, &space(workspace(Scheme::Clear, 6)), &shape, &readers(&planes)).unwrap();
            }
        });
        let [no, yes] = *counts.lock().unwrap();
        f64::from(yes) / f64::from(no + yes)
    });
    assert!((shares_of_yes[0] - shares_of_yes[1]).abs() < 0.02, "{shares_of_yes:?}");
}

#[test]
fn a_full_disk_fails_every_party_wherever_it_strikes() {
    let rows = 60;
    let shape = SortShape { rows, key_bits: 4, limit: rows, ties: Ties::Stable, algorithm: ALGORITHMS[0] };
    let planes = share_planes(Scheme::Rep3, &Random::new(3).planes(4, rows));
    for room in (0..130).step_by(10) {
        let meshes = memory(4);
        let started = Barrier::new(3);
        let (errors, _) = run_on(Scheme::Rep3, &meshes, |me, protocol| {
            let shelf = Shelf::default();
            started.wait();
            shelf.0.lock().unwrap().room = Some(room + 3 * me as u64);
            let failed = |_: &orq_mpc::Error| meshes[me].abort(STREAM.job, "a lane has failed");
            let space = Space::new(workspace(Scheme::Rep3, 8), None, Box::new(shelf.clone()), &failed);
            let error = sort_in(protocol, &space, &shape, &readers(&planes[me])).inspect_err(failed).err();
            assert!(shelf.0.lock().unwrap().blocks.is_empty());
            error.is_some()
        });
        assert_eq!(errors, [true; 3], "{room}");
    }
}
