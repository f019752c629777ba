//! The shares of every call add up to the right values.

use ethnum::U256;
use orq_cost::Cost;
use orq_net::memory;
use orq_ot::{Column, OtSimulator, Product, Sharing, limbs};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Party, on_both};

/// Both parties' shares, with noise in the bits that mean nothing.
type Shares = [Vec<u64>; 2];

fn random(rng: &mut ChaCha8Rng, words: usize) -> Shares {
    [(); 2].map(|()| (0..words).map(|_| rng.next_u64()).collect())
}

fn mask(width: u32) -> U256 {
    U256::MAX >> (256 - width)
}

fn numbers(words: &[u64], width: u32) -> impl Iterator<Item = U256> {
    words
        .chunks(limbs(width))
        .map(|limbs| limbs.iter().rfold(U256::ZERO, |number, &limb| number << 64 | U256::from(limb)))
}

fn open([zero, one]: [&Vec<u64>; 2], sharing: Sharing, width: u32) -> Vec<U256> {
    let combine = |(x, y): (U256, U256)| if sharing == Sharing::Xor { x ^ y } else { x.wrapping_add(y) } & mask(width);
    numbers(zero, width).zip(numbers(one, width)).map(combine).collect()
}

fn open_result(shares: [&Vec<u64>; 2], sharing: Sharing, width: u32) -> Vec<U256> {
    assert!(shares.iter().flat_map(|share| numbers(share, width)).all(|share| share <= mask(width)));
    open(shares, sharing, width)
}

fn open_bit([zero, one]: &Shares, row: usize) -> U256 {
    U256::from((zero[row / 64] ^ one[row / 64]) >> (row % 64) & 1)
}

fn ones(words: impl Iterator<Item = u64>) -> usize {
    words.map(|word| word.count_ones() as usize).sum()
}

#[test]
fn triples_are_products_of_random_bits() {
    let counts = [0, 1, 63, 64, 65, 831, 1, 961, 20_000, 120_000, 2_500_001, 3];
    let [zero, one] = on_both(memory(2), |stream| {
        let mut party = Party::new(stream);
        counts.map(|count| party.triples(count))
    });
    for ((zero, one), count) in zero.iter().zip(&one).zip(counts) {
        let words = 0..count.div_ceil(64);
        let planes = [&zero.a, &zero.b, &zero.c, &one.a, &one.b, &one.c];
        assert!(planes.iter().all(|plane| plane.len() == words.end));
        assert!(count % 64 == 0 || planes.iter().all(|plane| plane[count / 64] >> (count % 64) == 0));
        assert!(words.clone().all(|i| (zero.a[i] ^ one.a[i]) & (zero.b[i] ^ one.b[i]) == zero.c[i] ^ one.c[i]));
        // Any five of the six shares are independent, so every XOR of them is balanced, within eight deviations.
        for subset in 1..32 {
            let picked = || planes.iter().enumerate().filter(|(index, _)| subset >> index & 1 == 1);
            let set = ones(words.clone().map(|i| picked().fold(0, |sum, (_, plane)| sum ^ plane[i])));
            assert!(set.abs_diff(count / 2) <= 4 * count.isqrt(), "{set} of {count} in subset {subset}");
        }
    }
}

/// Runs one batch of all three products for each `(rows, width, planes)`.
fn check_products(sizes: &[(usize, u32, u32)]) {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let inputs = Vec::from_iter(sizes.iter().map(|&(rows, width, planes)| {
        let x = random(rng, rows * limbs(width));
        let y = random(rng, rows * limbs(width));
        (rows, width, x, y, Vec::from_iter((0..planes).map(|_| random(rng, rows.div_ceil(64)))))
    }));
    let [zero, one] = on_both(memory(2), |stream| {
        let me = stream.me();
        let products = inputs.iter().flat_map(|&(rows, width, ref x, ref y, ref planes)| {
            [
                Product::Multiply { width, x: &x[me], y: &y[me] },
                Product::Select { width, bits: &planes[0][me], numbers: &y[me] },
                Product::BitsToArithmetic { width, rows, planes: planes.iter().map(|plane| &plane[me][..]).collect() },
            ]
        });
        Party::new(stream).products(&Vec::from_iter(products))
    });
    for (index, &(rows, width, ref x, ref y, ref planes)) in inputs.iter().enumerate() {
        let [x, y] = [x, y].map(|shares| open(shares.each_ref(), Sharing::Add, width));
        let expected: [&dyn Fn(usize) -> U256; 3] =
            [&|row| x[row].wrapping_mul(y[row]) & mask(width), &|row| open_bit(&planes[0], row) * y[row], &|row| {
                planes.iter().rfold(U256::ZERO, |number, plane| number << 1 | open_bit(plane, row))
            }];
        for (kind, expected) in expected.into_iter().enumerate() {
            let result = open_result([&zero[3 * index + kind], &one[3 * index + kind]], Sharing::Add, width);
            assert!(result == Vec::from_iter((0..rows).map(expected)), "product {kind}, {rows} rows of {width} bits");
        }
    }
}

#[test]
fn products_are_right_at_every_width() {
    check_products(&Vec::from_iter((1..=256u32).flat_map(|width| [(3, width, width), (2, width, width.div_ceil(3))])));
}

#[test]
fn products_are_right_for_few_rows() {
    check_products(&[]);
    check_products(&[(0, 9, 2)]);
    check_products(&[(1, 1, 1)]);
    check_products(&[(1, 40, 1), (0, 64, 64), (65, 7, 7), (1921, 3, 2)]);
}

#[test]
fn products_are_right_across_batches() {
    check_products(&[(60_001, 20, 5), (5000, 256, 2)]);
}

fn check_permutations(sizes: &[usize], columns: &[(Sharing, u32)]) {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let inputs = Vec::from_iter(sizes.iter().map(|&rows| {
        let mut order = Vec::from_iter(0..rows as u32);
        order.shuffle(rng);
        (order, Vec::from_iter(columns.iter().map(|&(_, width)| random(rng, rows * limbs(width)))))
    }));
    let [zero, one] = on_both(memory(2), |stream| {
        let mut party = Party::new(stream);
        Vec::from_iter(inputs.iter().map(|(order, shares)| {
            let mut mine = Vec::from_iter(shares.iter().map(|shares| shares[party.me()].clone()));
            [(0, false), (1, true)].map(|(permuter, backward)| {
                let payload =
                    columns.iter().zip(&mut mine).map(|(&(sharing, width), limbs)| Column { sharing, width, limbs });
                party.permute(permuter, order, backward, &mut Vec::from_iter(payload));
                mine.clone()
            })
        }))
    });
    for (case, (order, shares)) in inputs.iter().enumerate() {
        for (column, &(sharing, width)) in columns.iter().enumerate() {
            let before = open(shares[column].each_ref(), sharing, width);
            let [there, back] =
                [0, 1].map(|pass| open_result([&zero[case][pass][column], &one[case][pass][column]], sharing, width));
            assert!(there == Vec::from_iter(order.iter().map(|&row| before[row as usize])), "{} rows", order.len());
            assert!(back == before, "{} rows", order.len());
        }
    }
}

#[test]
fn permutations_move_any_number_of_rows() {
    let sizes = Vec::from_iter((0..40).chain([127, 128, 129, 2000]));
    check_permutations(&sizes, &[(Sharing::Xor, 1), (Sharing::Add, 37), (Sharing::Xor, 200)]);
    check_permutations(&[5], &[]);
}

#[test]
fn permutations_move_every_width() {
    let columns = (1..=256).flat_map(|width| [(Sharing::Xor, width), (Sharing::Add, width)]);
    check_permutations(&[11], &Vec::from_iter(columns));
}

#[test]
fn permutations_are_right_across_batches() {
    check_permutations(&[100_000], &[(Sharing::Add, 17)]);
    check_permutations(&[30_000], &[(Sharing::Xor, 256), (Sharing::Add, 128)]);
}

#[test]
fn traffic_stays_within_its_budget() {
    let bytes = |call: &dyn Fn(&mut OtSimulator, &mut Cost)| {
        let mut cost = Cost::new(2);
        call(&mut OtSimulator::default(), &mut cost);
        cost.bytes[0] + cost.bytes[1]
    };
    assert!(bytes(&|simulator, cost| simulator.triples(1000, cost)) < 2 * 4096);
    assert!(bytes(&|simulator, cost| simulator.triples(100_000_000, cost)) < 2 * 28_000_000);
    assert!(bytes(&|simulator, cost| simulator.permute(0, 100_000, 32, cost)) < 7_500_000);
}
