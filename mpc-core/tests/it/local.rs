//! Steps that need no message.

use ethnum::U256;
use orq_cost::Pattern;
use orq_mpc::{Bits, Numbers, Scheme, digest, planes_from_rows};
use proptest::prelude::*;

use crate::harness::*;

fn take<T: Copy>(values: &[T], pattern: Pattern) -> Vec<T> {
    let source = |row: usize| match pattern {
        Pattern::Stride { start, step, .. } => start + row * step,
        Pattern::Reverse => values.len() - 1 - row,
        Pattern::Repeat { times } => row / times,
        Pattern::Tile { .. } => row % values.len(),
    };
    (0..pattern.rows(values.len())).map(|row| values[source(row)]).collect()
}

fn patterns(random: &mut Random, rows: usize) -> Vec<Pattern> {
    let mut patterns = vec![Pattern::Reverse];
    for times in [0, 1, random.below(9), 64, 60 + random.below(150)].into_iter().filter(|times| times * rows < 20_000) {
        patterns.extend([Pattern::Repeat { times }, Pattern::Tile { times }]);
    }
    for step in [1, 2, 3 + random.below(70)] {
        let start = random.below(rows + 1);
        let most = (rows - start).div_ceil(step);
        patterns.extend([most, random.below(most + 1)].map(|count| Pattern::Stride { start, step, count }));
    }
    patterns
}

fn digest_of(seed: u8, planes: &[Vec<bool>], bits: usize) -> Vec<Vec<bool>> {
    let digests = [Scheme::Clear, Scheme::Rep3, Scheme::Rep4].map(|scheme| {
        let shares = share_planes(scheme, planes).into_iter().map(|planes| digest(&[seed; 32], &refs(&planes), bits));
        reveal(scheme, &Vec::from_iter(shares.map(|planes| (planes, vec![])))).0
    });
    agreed(digests.into())
}

#[test]
fn a_digest_tells_rows_apart_and_follows_from_each_row_alone() {
    // Row `i` has only bit `i % 71`, and bit 70 does not exist.
    let planes = |rows: usize| Vec::from_iter((0..70).map(|bit| Vec::from_iter((0..rows).map(|row| row % 71 == bit))));
    let rows_of = |planes: Vec<Vec<bool>>| {
        Vec::from_iter((0..planes[0].len()).map(|row| Vec::from_iter(planes.iter().map(|plane| plane[row]))))
    };
    let short = rows_of(digest_of(1, &planes(71), 48));
    assert_eq!(std::collections::HashSet::<_>::from_iter(&short).len(), 71);
    let padded = [planes(5000), vec![vec![false; 5000]; 7]].concat();
    assert!(rows_of(digest_of(1, &padded, 48)).iter().enumerate().all(|(row, digest)| *digest == short[row % 71]));
    assert_ne!(rows_of(digest_of(2, &planes(71), 48)), short);

    let dense = Random::new(3).planes(70, 1);
    let sum = |bit: usize| (0..70).fold(false, |sum, plane| sum ^ dense[plane][0] & short[plane][bit]);
    assert_eq!(digest_of(1, &dense, 48).concat(), Vec::from_iter((0..48).map(sum)));
}

#[test]
fn shares_print_as_redacted() {
    let input = Scheme::Clear.share_numbers([987_654_321].into_iter()).remove(0);
    let plane = Bits::public(Scheme::Clear.layout(0), 32, &[987_654_321]);
    assert_eq!(
        format!("{input:?} {:?} {plane:?}", input.numbers(40, 0..1).unwrap()),
        "SharedInput(1 rows of Numbers, redacted) Numbers(1 rows of 40 bits, redacted) Bits(32 rows, redacted)"
    );
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn rows_are_rearranged(scheme in any_scheme(), seed: u64, rows in any_rows(), width in any_width()) {
        let mut random = Random::new(seed);
        let bits = random.bits(rows);
        let values = random.numbers(rows, width);
        let patterns = patterns(&mut random, rows);
        let halves = [0, 1].map(|start| Pattern::Stride { start, step: 2, count: (rows + 1 - start) / 2 });
        let mut expected: Plain = patterns.iter().map(|&pattern| (take(&bits, pattern), take(&values, pattern))).unzip();
        let picks = Vec::from_iter((0..rows * 3 / 2).map(|_| random.below(rows) as u32));
        expected.0.extend([expected.0.concat(), bits.clone(), picks.iter().map(|&row| bits[row as usize]).collect()]);
        expected.1.extend([expected.1.concat(), values.clone()]);
        let inputs = share_planes(scheme, std::slice::from_ref(&bits)).into_iter().zip(share_numbers(scheme, &values, width));
        let shares = inputs.map(|(planes, x)| {
            let take = |pattern| (planes[0].take(pattern), x.take(pattern));
            let mut taken: Shares = patterns.iter().copied().map(take).unzip();
            let [even, odd] = halves.map(take);
            taken.0.extend([Bits::concat(&refs(&taken.0)), Bits::interleave(&even.0, &odd.0)]);
            taken.0.push(planes[0].gather(&picks));
            taken.1.extend([Numbers::concat(&refs(&taken.1)), Numbers::interleave(&even.1, &odd.1)]);
            taken
        });
        prop_assert_eq!(&reveal(scheme, &Vec::from_iter(shares)), &expected);
    }

    #[test]
    fn linear_steps_are_right(scheme in any_scheme(), seed: u64, rows in any_rows(), width in any_width()) {
        let mut random = Random::new(seed);
        let planes = random.planes(2, rows);
        let x = random.numbers(rows, width);
        let y = random.numbers(rows, width);
        let constant = random.numbers(1, 256)[0];
        let narrow = 1 + random.below(width as usize) as u32;
        let bits = |bit: &dyn Fn(usize) -> bool| Vec::from_iter((0..rows).map(bit));
        let numbers = |value: &dyn Fn(usize) -> U256| Vec::from_iter((0..rows).map(|row| ring(value(row), width)));
        let expected: Plain = (
            vec![bits(&|i| planes[0][i] ^ planes[1][i]), bits(&|i| !planes[0][i]), bits(&|_| true), bits(&|i| i % 2 == 0)],
            vec![
                numbers(&|i| x[i].wrapping_add(y[i])),
                numbers(&|i| x[i].wrapping_sub(y[i])),
                numbers(&|i| x[i].wrapping_mul(constant)),
                numbers(&|i| x[i].wrapping_add(constant)),
                numbers(&|i| total(x[..=i].iter().copied(), width)),
                vec![total(x.iter().copied(), width)],
                numbers(&|i| ring(x[i], narrow)),
                numbers(&|_| constant),
                numbers(&|i| U256::from(i as u64)),
            ],
        );
        let planes = share_planes(scheme, &planes);
        let [x, y] = [&x, &y].map(|values| share_numbers(scheme, values, width));
        let shares = (0..scheme.parties()).map(|me| {
            let layout = scheme.layout(me);
            let planes = &planes[me];
            let x = &x[me];
            let y = &y[me];
            let even = Bits::public(layout, rows, &[0x5555_5555_5555_5555; 20]);
            let bits = vec![planes[0].xor(&planes[1]), planes[0].not(layout), Bits::constant(layout, rows, true), even];
            let numbers = vec![
                x.add(y),
                x.sub(y),
                x.scale(constant),
                x.add_constant(layout, constant),
                x.running_sum(),
                x.total(),
                x.narrow(narrow),
                Numbers::constant(layout, rows, width, constant),
                Numbers::row_numbers(layout, 0..rows, width),
            ];
            (bits, numbers)
        });
        prop_assert_eq!(&reveal(scheme, &Vec::from_iter(shares)), &expected);
    }

    #[test]
    fn rows_of_bytes_become_planes(seed: u64, rows in any_rows(), length in 0..20usize) {
        let mut random = Random::new(seed);
        let bytes = Vec::from_iter((0..rows * length).map(|_| random.below(256) as u8));
        let plane = |bit: usize| Vec::from_iter((0..rows).map(|row| bytes[row * length + bit / 8] >> (bit % 8) & 1 == 1));
        let expected = Vec::from_iter((0..8 * length).map(|bit| to_words(&plane(bit))));
        prop_assert_eq!(planes_from_rows(&bytes, length, rows), expected);
    }
}
