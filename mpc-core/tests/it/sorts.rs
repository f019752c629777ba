//! Sorts, their ties and their costs.

use std::collections::HashMap;

use orq_cost::{Cost, MAX_ROWS, Operation, SortAlgorithm, SortShape, Ties};
use orq_mpc::{Protocol, Scheme, sort};
use orq_ot::OtSimulator;
use proptest::prelude::*;

use crate::harness::*;
use crate::permutations::sources;

pub const ALGORITHMS: [SortAlgorithm; 7] = [
    SortAlgorithm::Quick { shallow: false },
    SortAlgorithm::Quick { shallow: true },
    SortAlgorithm::Radix { digit: 1 },
    SortAlgorithm::Radix { digit: 3 },
    SortAlgorithm::Radix { digit: 5 },
    SortAlgorithm::Network { shallow: false },
    SortAlgorithm::Network { shallow: true },
];

/// Only `rep3` has these.
pub const BY_DIGITS: [SortAlgorithm; 2] =
    [SortAlgorithm::Digits { shallow: false }, SortAlgorithm::Digits { shallow: true }];

/// Sorts, holds all but quicksort to the model exactly, and checks the order.
fn check(scheme: Scheme, shape: SortShape, key: &[Vec<bool>]) -> Vec<usize> {
    let planes = share_planes(scheme, key);
    let party = |me: usize, protocol: &mut dyn Protocol| sort(protocol, &shape, &refs(&planes[me])).unwrap();
    let by = match shape.algorithm {
        SortAlgorithm::Quick { .. } | SortAlgorithm::Digits { .. } => run(scheme, party),
        _ => run_priced(scheme, &[Operation::Sort(shape)], party),
    };
    let order = sources(scheme, &by);
    assert_sorted(shape, key, &order);
    order
}

pub fn assert_sorted(shape: SortShape, key: &[Vec<bool>], order: &[usize]) {
    let key_of = |&row: &usize| Vec::from_iter(key.iter().rev().map(|plane| plane[row]));
    let mut expected = Vec::from_iter(0..shape.rows);
    expected.sort_by_cached_key(key_of);
    expected.truncate(shape.limit);
    let leading = &order[..expected.len()];
    match shape.ties {
        Ties::Stable => assert_eq!(leading, expected, "{shape:?}"),
        Ties::Random => assert!(leading.iter().map(key_of).eq(expected.iter().map(key_of)), "{shape:?}"),
    }
}

#[test]
fn wide_keys_that_differ_in_one_place_are_sorted() {
    let rows = 9;
    let key_bits = 1100;
    let mut random = Random::new(5);
    let mut key = Vec::from_iter(random.bits(key_bits).into_iter().map(|bit| vec![bit; rows]));
    let flipped_bits = Vec::from_iter((0..rows).map(|_| random.below(key_bits)));
    for (row, bit) in flipped_bits.into_iter().enumerate() {
        key[bit][row] ^= true;
    }
    for algorithm in [1, 0, 4, 6].map(|index| ALGORITHMS[index]).into_iter().chain(BY_DIGITS) {
        check(Scheme::Rep3, SortShape { rows, key_bits, limit: rows, ties: Ties::Stable, algorithm }, &key);
    }
}

#[test]
fn many_rows_are_sorted() {
    let rows = 20_000;
    let key_bits = 13;
    let key = Random::new(6).planes(key_bits, rows);
    for (algorithm, limit) in [(0, rows), (1, 10), (1, 3000), (3, rows)].map(|(at, limit)| (ALGORITHMS[at], limit)) {
        check(Scheme::Rep3, SortShape { rows, key_bits, limit, ties: Ties::Stable, algorithm }, &key);
    }
}

#[test]
fn random_ties_come_in_every_order_alike() {
    let key = [vec![true, false, true, true], vec![false; 4]];
    for algorithm in [0, 2, 3, 5].map(|index| ALGORITHMS[index]) {
        let shape = SortShape { rows: 4, key_bits: 2, limit: 4, ties: Ties::Random, algorithm };
        let planes = share_planes(Scheme::Clear, &key).remove(0);
        let orders = run(Scheme::Clear, |_, protocol| {
            Vec::from_iter((0..1200).map(|_| sort(protocol, &shape, &refs(&planes)).unwrap().to_bytes().unwrap()))
        });
        let mut counts = HashMap::<_, u32>::new();
        for order in &orders[0] {
            *counts.entry(order).or_default() += 1;
        }
        assert!(
            counts.len() == 6 && counts.values().all(|count| (110..290).contains(count)),
            "{algorithm:?} {counts:?}"
        );
    }
}

#[test]
fn a_key_of_another_shape_is_refused() {
    let shape = SortShape { rows: 4, key_bits: 2, limit: 4, ties: Ties::Stable, algorithm: ALGORITHMS[0] };
    run(Scheme::Clear, |_, protocol| assert!(sort(protocol, &shape, &[]).is_err()));
}

#[test]
fn the_largest_sorts_can_be_priced() {
    for (algorithm, limit) in ALGORITHMS.into_iter().flat_map(|algorithm| [(algorithm, 1), (algorithm, MAX_ROWS)]) {
        let shape = SortShape { rows: MAX_ROWS, key_bits: 4096, limit, ties: Ties::Random, algorithm };
        for cost in secret_schemes().map(|scheme| price(scheme, &[Operation::Sort(shape)])) {
            assert!(cost.mean_bytes() > 512.0 * MAX_ROWS as f64 && cost.work.is_finite() && cost.scratch > 0);
        }
    }
}

proptest! {
    #![proptest_config(cases(240))]

    #[test]
    fn keys_are_sorted(
        seed: u64,
        rows in prop_oneof![0..8usize, 0..140usize],
        key_bits in prop_oneof![4 => 0..10usize, 1 => 55..70usize],
        limit in prop_oneof![Just(usize::MAX), 0..5usize, 0..100usize],
        ties in prop::sample::select(vec![Ties::Stable, Ties::Random]),
        algorithm in prop::sample::select(ALGORITHMS.to_vec()),
        scheme in any_scheme(),
    ) {
        let key = Random::new(seed).planes(key_bits, rows);
        check(scheme, SortShape { rows, key_bits, limit, ties, algorithm }, &key);
        check(Scheme::Rep3, SortShape { rows, key_bits, limit, ties, algorithm: BY_DIGITS[seed as usize % 2] }, &key);
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn a_falling_and_a_rising_run_are_merged(
        keys in prop::collection::vec(0..16usize, 2..70), cut: prop::sample::Index, shallow: bool, scheme in any_scheme(),
    ) {
        let rows = keys.len();
        let width = orq_cost::bits_for(rows) as usize;
        let mut runs = Vec::from_iter(0..rows);
        let (falling, rising) = runs.split_at_mut(cut.index(rows + 1));
        falling.sort_by_key(|&row| std::cmp::Reverse(keys[row]));
        rising.sort_by_key(|&row| keys[row]);
        let plane = |place| Vec::from_iter(runs.iter().map(|&row| (keys[row] << width | row) >> place & 1 == 1));
        let planes = share_planes(scheme, &Vec::from_iter((0..width + 4).map(plane)));
        let algorithm = SortAlgorithm::Merge { shallow };
        let shape = SortShape { rows, key_bits: width + 4, limit: rows, ties: Ties::Stable, algorithm };
        let by = run_priced(scheme, &[Operation::Sort(shape)], |me, protocol| sort(protocol, &shape, &refs(&planes[me])).unwrap());
        prop_assert!(sources(scheme, &by).iter().map(|&row| keys[row]).is_sorted());
    }
}

#[test]
fn quicksort_costs_its_predicted_mean() {
    for scheme in secret_schemes() {
        check_mean(scheme, |shallow| SortAlgorithm::Quick { shallow });
    }
    check_mean(Scheme::Rep3, |shallow| SortAlgorithm::Digits { shallow });
}

/// Whether a few more or fewer transfers than predicted would change how many blocks of them are made. A block is a
/// fifth of these sorts' bytes, and the model charges those of the mean run, which is not the mean of such a step.
fn is_near_a_refill(cost: &Cost) -> bool {
    let margin = cost.transfers[0] / 12;
    let mut sent = Cost::new(2);
    OtSimulator { drawn: cost.transfers.map(|drawn| drawn - margin) }.triples(2 * margin as usize, &mut sent);
    sent.mean_bytes() > 0.0
}

fn check_mean(scheme: Scheme, algorithm: fn(bool) -> SortAlgorithm) {
    let key_bits = 12;
    for (rows, limit, runs, shallow, ties) in [
        (2, 2, 1, false, Ties::Stable),
        (32, 5, 1, true, Ties::Random),
        (150, 150, 40, true, Ties::Stable),
        (5000, 5000, 8, false, Ties::Random),
        (20_000, 10, 60, true, Ties::Random),
    ]
    .into_iter()
    .filter(|case| case.0 < 5000 || scheme == Scheme::Rep3)
    .chain([(2000, 2000, 8, false, Ties::Random)])
    {
        let shape = SortShape { rows, key_bits, limit, ties, algorithm: algorithm(shallow) };
        let key = share_planes(scheme, &Random::new(8).planes(key_bits, rows));
        let predict = |runs| price(scheme, &vec![Operation::Sort(shape); runs]);
        let runs = (runs..).find(|&runs| runs == 1 || !is_near_a_refill(&predict(runs))).unwrap();
        let (_, real) = run_counted(scheme, |me, protocol| {
            for _ in 0..runs {
                sort(protocol, &shape, &refs(&key[me])).unwrap();
            }
        });
        let model = predicted(&predict(runs));
        // A few rows are sorted in one level, which leaves nothing to chance. Transfers are charged in one piece.
        assert!(runs > 1 || scheme == Scheme::Two || real == model, "{real:?} {model:?}");
        let near = |real: u64, model: u64, error: f64| (model as f64 / real as f64 - 1.0).abs() < error;
        // Many parties send a large opening in another way than a small one, so the mean size tells less.
        let slack = if scheme.dealer() > Some(2) { 0.1 } else { 0.05 };
        for (real, model) in real.iter().zip(model) {
            let bytes = near(real.bytes_sent, model.bytes_sent, slack) && near(real.and_gates, model.and_gates, 0.08);
            assert!(bytes && near(real.rounds, model.rounds, 0.15), "{scheme} {shape:?} {real:?} {model:?}");
        }
    }
}
