//! What the parties and the analyst get to see.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use ethnum::U256;
use orq_cost::{Keep, Pattern, Route, SortShape, Ties};
use orq_mpc::{Bits, Convert, Numbers, Opened, Product, Protocol, Reason, Scheme, sort};
use orq_net::{Tapped, memory_with_tap};

use crate::harness::*;
use crate::sorts::{ALGORITHMS, BY_DIGITS};

const ROWS: usize = 2048;
const WIDTH: u32 = 24;

/// A link is named by its sender, its receiver and its lane.
type Link = (usize, usize, u32);
type Transcript = BTreeMap<Link, Vec<Vec<u8>>>;

pub fn record(scheme: Scheme, party: impl Fn(usize, &mut dyn Protocol) + Sync) -> Transcript {
    let transcript = Arc::new(Mutex::new(Transcript::new()));
    let log = transcript.clone();
    let tap = move |tapped: Tapped<'_>| {
        let link = (tapped.from, tapped.to, tapped.stream.lane);
        log.lock().unwrap().entry(link).or_default().push(tapped.message.clone());
    };
    run_on(scheme, &memory_with_tap(scheme.members() + 1, Arc::new(tap)), party);
    transcript.lock().unwrap().clone()
}

/// Runs every operation that opens nothing, twice over and again in forks, on the same operands and permutation.
fn exercise(protocol: &mut dyn Protocol, bit: &Bits, x: &Numbers) -> Vec<Vec<u8>> {
    let by = protocol.identity(ROWS);
    let mut shares = Vec::new();
    let mut everything = |protocol: &mut dyn Protocol| {
        let first = |count| Pattern::Stride { start: 0, step: 1, count };
        // Many sums make a long message, however few rows each has.
        let table = bit.take(first(2));
        let few_bits = &bit.take(first(32));
        let few = &x.take(first(32));
        let products = [
            Product::And(vec![(bit, bit)]),
            Product::Lookup { selectors: vec![bit; 2], table: &table },
            Product::Tabulate { selectors: vec![few_bits; 128], value: few_bits },
            Product::Multiply(x, x),
        ];
        protocol.multiply(&products).unwrap();
        protocol.multiply(&vec![Product::Dot(few, few); 32]).unwrap();
        protocol.convert(&[Convert::BitsToArithmetic { bits: vec![bit; 5], width: WIDTH }]).unwrap();
        protocol.convert(&vec![Convert::Select(bit, x); 3]).unwrap();
        protocol.convert(&vec![Convert::SelectTotal(few_bits, few); 48]).unwrap();
        protocol.convert(&vec![Convert::Count { bit: few_bits, width: WIDTH }; 48]).unwrap();
        protocol.arithmetic_to_bits(&[x; 3]).unwrap();
        for route in [Route::Forward, Route::Backward, Route::Sweep] {
            protocol.permute(&by, route, Keep::all(ROWS), &[bit; 3], &[x]).unwrap();
            protocol.permute(&by, route, Keep::Ends { count: 512 }, &[bit], &[]).unwrap();
        }
        shares.push(protocol.result_share(&[bit]));
    };
    for _ in 0..2 {
        everything(protocol);
        let mut children = protocol.fork(1);
        everything(&mut *children[0]);
        protocol.join(children);
    }
    shares
}

/// Records the messages of [`exercise`], with the shares of results as the analyst would get them.
fn record_exercise(scheme: Scheme, operands: impl Fn(usize, &dyn Protocol) -> (Bits, Numbers) + Sync) -> Transcript {
    let results = Mutex::new(Transcript::new());
    let mut transcript = record(scheme, |me, protocol| {
        let (bit, x) = operands(me, protocol);
        let shares = exercise(protocol, &bit, &x);
        results.lock().unwrap().insert((me, scheme.members(), 0), shares);
    });
    transcript.extend(results.into_inner().unwrap());
    transcript
}

/// With every component zero, the messages are the bare masks.
fn transcript_of_zeros(scheme: Scheme) -> Transcript {
    record_exercise(scheme, |_, protocol| {
        let layout = protocol.layout();
        (Bits::constant(layout, ROWS, false), Numbers::constant(layout, ROWS, WIDTH, U256::ZERO))
    })
}

fn sizes(transcript: &Transcript) -> BTreeMap<Link, Vec<usize>> {
    transcript.iter().map(|(&link, messages)| (link, messages.iter().map(Vec::len).collect())).collect()
}

#[test]
fn sizes_do_not_depend_on_the_data() {
    for scheme in secret_schemes() {
        check_sizes(scheme);
    }
}

fn check_sizes(scheme: Scheme) {
    let mut random = Random::new(1);
    let bits = share_planes(scheme, &random.planes(1, ROWS));
    let numbers = share_numbers(scheme, &random.numbers(ROWS, WIDTH), WIDTH);
    let transcript = record_exercise(scheme, |me, _| (bits[me][0].clone(), numbers[me].clone()));
    assert_eq!(sizes(&transcript), sizes(&transcript_of_zeros(scheme)));

    for algorithm in [ALGORITHMS[3], ALGORITHMS[6]] {
        let shape = SortShape { rows: 50, key_bits: 7, limit: 50, ties: Ties::Stable, algorithm };
        let [equal, mixed] = [vec![vec![false; 50]; 7], random.planes(7, 50)].map(|key| {
            let key = share_planes(scheme, &key);
            sizes(&record(scheme, |me, protocol| drop(sort(protocol, &shape, &refs(&key[me])).unwrap())))
        });
        assert_eq!(equal, mixed);
    }
}

#[test]
fn masks_and_correlations_never_repeat_and_look_uniform() {
    for scheme in secret_schemes() {
        check_masks(scheme);
    }
}

fn check_masks(scheme: Scheme) {
    let mut seen = HashSet::new();
    for transcript in [transcript_of_zeros(scheme), transcript_of_zeros(scheme)] {
        for (&(from, to, _), messages) in transcript.iter().filter(|((_, to, _), _)| Some(*to) != scheme.dealer()) {
            // Two may send one value to be compared, and the two shares of a result of zero are equal.
            let is_twice = scheme.is_maliciously_secure() || (scheme.parties(), to) == (2, scheme.members());
            let viewer = (to, is_twice.then_some(from));
            for message in messages {
                let mut pieces = message.as_chunks::<12>().0.iter();
                assert!(pieces.all(|piece| seen.insert((viewer, *piece))), "a mask repeats under {scheme}");
                let bits = 8.0 * message.len() as f64;
                let ones: f64 = message.iter().map(|byte| f64::from(byte.count_ones())).sum();
                assert!((ones - bits / 2.0).abs() < 3.5 * bits.sqrt(), "{scheme}: {ones} ones in {bits} bits");
            }
            let bytes = messages.concat();
            let mut counts = [0.0; 256];
            for &byte in &bytes {
                counts[usize::from(byte)] += 1.0;
            }
            let mean = bytes.len() as f64 / 256.0;
            let chi_square: f64 = counts.iter().map(|count| (count - mean) * (count - mean) / mean).sum();
            assert!(chi_square < 480.0, "{scheme}: {chi_square}");
        }
    }
}

/// Returns what party 0 sees opened in a sort of 64 equal keys.
fn openings(scheme: Scheme, shape: SortShape) -> Vec<(Reason, Opened)> {
    let log = Arc::new(Mutex::new(Vec::new()));
    run(scheme, |me, protocol| {
        let log = log.clone();
        if me == 0 {
            protocol.observe(Arc::new(move |reason, opened| log.lock().unwrap().push((reason, opened.clone()))));
        }
        let zero = Bits::constant(protocol.layout(), shape.rows, false);
        sort(protocol, &shape, &vec![&zero; shape.key_bits]).unwrap();
    });
    log.lock().unwrap().clone()
}

/// On equal keys, a digit's products that went without a fresh mask would repeat or lean towards zero.
#[test]
fn comparisons_by_digits_send_only_fresh_masks() {
    let rows = 2048;
    let key = share_planes(Scheme::Rep3, &vec![vec![false; rows]; 16]);
    let mut seen = HashSet::new();
    for algorithm in BY_DIGITS.repeat(2) {
        let shape = SortShape { rows, key_bits: 16, limit: rows, ties: Ties::Stable, algorithm };
        let transcript = record(Scheme::Rep3, |me, protocol| drop(sort(protocol, &shape, &refs(&key[me])).unwrap()));
        for (link, messages) in transcript {
            let pieces = Vec::from_iter(messages.iter().flat_map(|message| message.as_chunks::<64>().0).copied());
            let ones: u32 = pieces.as_flattened().iter().map(|byte| byte.count_ones()).sum();
            assert!(pieces.len() < 100 || (48..52).contains(&(ones as usize * 100 / (512 * pieces.len()))), "{link:?}");
            assert!(pieces.into_iter().all(|piece| seen.insert((link.1, piece))), "{link:?}");
        }
    }
    assert!(seen.len() > 5000);
}

#[test]
fn a_sort_of_equal_keys_opens_only_fresh_orders() {
    for scheme in secret_schemes() {
        check_openings(scheme);
    }
}

fn check_openings(scheme: Scheme) {
    let algorithms = ALGORITHMS.into_iter().chain(BY_DIGITS.into_iter().filter(|_| scheme == Scheme::Rep3));
    for (algorithm, ties) in algorithms.flat_map(|sort| [(sort, Ties::Stable), (sort, Ties::Random)]) {
        let shape = SortShape { rows: 64, key_bits: 4, limit: 64, ties, algorithm };
        let [first, second] = [(); 2].map(|()| openings(scheme, shape));
        let values =
            |opened: &Opened| (opened.planes.clone(), Vec::from_iter(opened.numbers.iter().map(|x| x.to_vec())));
        let all = Vec::from_iter(first.iter().chain(&second).map(|(_, opened)| values(opened)));
        if matches!(algorithm, orq_cost::SortAlgorithm::Quick { .. } | orq_cost::SortAlgorithm::Digits { .. }) {
            assert!(first.iter().all(|(reason, _)| *reason == Reason::ShuffledComparison));
            assert_ne!(all[..first.len()], all[first.len()..]);
        } else {
            assert!(first.iter().all(|(reason, _)| *reason == Reason::ShuffledPermutation));
            assert_eq!(HashSet::<_>::from_iter(&all).len(), all.len(), "an order repeats");
        }
    }
}
