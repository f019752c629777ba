//! Secret permutations.

use std::collections::HashMap;

use ethnum::U256;
use orq_cost::{Keep, Operation, Route};
use orq_mpc::{Numbers, Permutation, Protocol, Reason, Scheme, compose};
use proptest::prelude::*;

use crate::harness::*;

fn shuffles(scheme: Scheme, rows: usize) -> Vec<Permutation> {
    run(scheme, |_, protocol| protocol.shuffle(rows))
}

/// Returns, for each position, the row that the permutation takes there.
pub fn sources(scheme: Scheme, by: &[Permutation]) -> Vec<usize> {
    agreed(run(scheme, |me, protocol| open_sources(protocol, &by[me])))
}

fn open_sources(protocol: &mut dyn Protocol, by: &Permutation) -> Vec<usize> {
    let rows = by.rows();
    let numbers = Numbers::row_numbers(protocol.layout(), 0..rows, 32);
    let (_, moved) = protocol.permute(by, Route::Forward, Keep::all(rows), &[], &[&numbers]).unwrap();
    let opened = protocol.open(Reason::AllowedLeak, &[], &[&moved[0]]).unwrap();
    let sources = Vec::from_iter(opened.numbers[0].to_vec().iter().map(|row| row.as_usize()));
    let mut sorted = sources.clone();
    sorted.sort();
    assert!(sorted.into_iter().eq(0..rows), "not a permutation");
    sources
}

/// Applies a permutation to plain planes, and to numbers with their widths.
pub fn permute_all(
    bits: &[Vec<bool>],
    values: &[(Vec<U256>, u32)],
    order: &[usize],
    route: Route,
    keep: Keep,
) -> Plain {
    let xor = |x: bool, y: bool| x ^ y;
    let moved = |(values, width): &(Vec<U256>, u32)| {
        let moved = permute_plain(values, order, route, keep, [&U256::wrapping_add, &U256::wrapping_sub]);
        Vec::from_iter(moved.into_iter().map(|value| ring(value, *width)))
    };
    let planes = bits.iter().map(|plane| permute_plain(plane, order, route, keep, [&xor, &xor])).collect();
    (planes, values.iter().map(moved).collect())
}

/// Applies a permutation to plain values.
fn permute_plain<T: Copy>(
    values: &[T],
    order: &[usize],
    route: Route,
    keep: Keep,
    [add, sub]: [&dyn Fn(T, T) -> T; 2],
) -> Vec<T> {
    let mut rows = values.to_vec();
    if route != Route::Backward {
        rows = order.iter().map(|&row| values[row]).collect();
    }
    if route == Route::Sweep {
        for row in 1..rows.len() {
            rows[row] = add(rows[row - 1], rows[row]);
        }
    }
    if route != Route::Forward {
        for (value, &row) in rows.clone().into_iter().zip(order) {
            rows[row] = value;
        }
    }
    match keep {
        Keep::Span { start, count } => rows[start..start + count].to_vec(),
        Keep::Ends { count } => (0..count).map(|row| sub(rows[rows.len() - count + row], rows[row])).collect(),
    }
}

fn read(bytes: &[u8]) -> orq_mpc::Result<Permutation> {
    Permutation::read(&bytes.to_vec(), &orq_mpc::blocks::Space::UNLIMITED)
}

#[test]
fn shuffles_are_uniform() {
    // The clear scheme has one factor, so that a bias cannot hide in a product.
    let orders =
        run(Scheme::Clear, |_, protocol| Vec::from_iter((0..24_000).map(|_| protocol.shuffle(4).to_bytes().unwrap())));
    let mut counts = HashMap::<_, u32>::new();
    for order in &orders[0] {
        *counts.entry(order).or_default() += 1;
    }
    assert_eq!(counts.len(), 24);
    assert!(counts.values().all(|count| (780..1220).contains(count)), "{counts:?}");
}

#[test]
fn damaged_or_foreign_permutations_are_refused() {
    let by = shuffles(Scheme::Rep3, 20);
    let bytes = by[0].to_bytes().unwrap();
    assert_eq!(by[0].held_bytes(), 160);
    assert!((0..bytes.len()).all(|length| read(&bytes[..length]).is_err()));
    assert!(read(&[&bytes[..], &[0]].concat()).is_err());
    for (at, change) in (0..bytes.len()).flat_map(|at| [(at, 2), (at, 0x80)]) {
        let mut damaged = bytes.clone();
        damaged[at] ^= change;
        assert!(read(&damaged).is_err(), "byte {at}");
    }
    run(Scheme::Rep3, |me, protocol| {
        assert!(protocol.permute(&by[(me + 1) % 3], Route::Forward, Keep::all(20), &[], &[]).is_err());
    });
}

proptest! {
    #![proptest_config(cases(180))]

    #[test]
    fn rows_are_permuted_along_routes(
        scheme in any_scheme(),
        seed: u64,
        rows in any_rows(),
        planes in prop_oneof![0..4usize, 0..70usize, 250..330usize],
        widths in prop::collection::vec(any_width(), 0..3),
        route in prop::sample::select(vec![Route::Forward, Route::Backward, Route::Sweep]),
    ) {
        let mut random = Random::new(seed);
        let count = random.below(rows + 1);
        let span = Keep::Span { start: random.below(rows - count + 1), count };
        let keep = [Keep::all(rows), span, Keep::Ends { count }][random.below(3)];
        let bits = random.planes(planes, rows);
        let values = Vec::from_iter(widths.iter().map(|&width| (random.numbers(rows, width), width)));
        let operation = Operation::ApplyPermutation { rows, route, keep, planes, widths };
        let (orders, by): (Vec<_>, Vec<_>) = run(scheme, |_, protocol| {
            let by = protocol.shuffle(rows);
            (open_sources(protocol, &by), by)
        }).into_iter().unzip();
        let planes = share_planes(scheme, &bits);
        let order = agreed(orders);
        let numbers = Vec::from_iter(values.iter().map(|(values, width)| share_numbers(scheme, values, *width)));
        // It runs twice, so that the second run starts from uneven clocks.
        let shares = run_priced(scheme, &[operation.clone(), operation.clone()], |me, protocol| {
            let numbers = Vec::from_iter(numbers.iter().map(|numbers| &numbers[me]));
            protocol.permute(&by[me], route, keep, &refs(&planes[me]), &numbers).unwrap();
            protocol.permute(&by[me], route, keep, &refs(&planes[me]), &numbers).unwrap()
        });
        prop_assert_eq!(reveal(scheme, &shares), permute_all(&bits, &values, &order, route, keep));
    }

    #[test]
    fn permutations_are_inverted_stored_and_composed(scheme in any_scheme(), rows in 0..200usize) {
        let [first, second, then, both] = agreed(run(scheme, |_, protocol| {
            let first = protocol.shuffle(rows);
            let second = protocol.shuffle(rows);
            let then = read(&second.inverse().to_bytes().unwrap()).unwrap();
            let both = compose(protocol, &first, &then).unwrap();
            [first, second, then, both].map(|by| open_sources(protocol, &by))
        }));
        prop_assert!(then.iter().map(|&row| second[row]).eq(0..rows));
        prop_assert!(then.iter().map(|&row| first[row]).eq(both));
    }
}
