//! Tests the integer circuits against `i128`.

use num_bigint::BigInt;
use orq_circuit::{Int, Quotient};
use proptest::prelude::*;

use crate::evaluator::{Evaluator, seeded};

/// Draws a value with a range around it. Ranges are tiny, one-sided and wide, and values often lie at their ends.
fn ranged() -> impl Strategy<Value = [i128; 3]> {
    let size = || prop_oneof![Just(0i128), 0..4i128, 0..300i128, 0..1i128 << 40];
    (size(), any::<bool>(), size(), size()).prop_map(|(size, negative, below, above)| {
        let value = if negative { -size } else { size };
        [value, value - below, value + above]
    })
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn arithmetic([a, a_low, a_high] in ranged(), [b, b_low, b_high] in ranged(), flag: bool, shallow: bool) {
        let eval = Evaluator::new(shallow);
        let g = &eval.graph;
        let x = eval.int(a, a_low, a_high);
        let y = eval.int(b, b_low, b_high);
        let cases = [
            (x.add(g, &y), a + b),
            (x.subtract(g, &y), a - b),
            (x.multiply(g, &y), a * b),
            (x.multiply(g, &x), a * a),
            (x.times(g, &b.into()), a * b),
            (x.negate(g).subtract(g, &y.negate(g)).tight(g), b - a),
            (x.abs(g), a.abs()),
            (x.negate_if(g, eval.bit(flag)), if flag { -a } else { a }),
            (Int::select(g, eval.bit(flag), &x, &y.negate(g)), if flag { a } else { -b }),
            (x.shift_right(g, 3), a >> 3),
        ];
        for (index, (got, wanted)) in cases.iter().enumerate() {
            prop_assert_eq!(eval.read(got), BigInt::from(*wanted), "case {}", index);
        }
        prop_assert_eq!(eval.read_bit(x.less(g, &y)), a < b);
        prop_assert_eq!(eval.read_bit(x.equal(g, &y)), a == b);
        prop_assert_eq!(eval.read_bit(x.between(g, &b_low.into(), &b_high.into())), (b_low..=b_high).contains(&a));
    }

    #[test]
    fn division([a, a_low, a_high] in ranged(), [b, b_low, b_high] in ranged(), shallow: bool) {
        prop_assume!(b != 0);
        let eval = Evaluator::new(shallow);
        let g = &eval.graph;
        let x = eval.int(a, a_low, a_high);
        let y = eval.int(b, b_low, b_high);
        let rounded = (2 * a.abs() + b.abs()) / (2 * b.abs()) * (a * b).signum();
        let (floor, rest) = x.floor_divide_with_rest(g, &b.abs().into());
        let cases = [
            (x.divide(g, &y, Quotient::Truncated, None), a / b),
            (x.divide(g, &y, Quotient::Rounded, None), rounded),
            (x.divide(g, &y, Quotient::Rounded, Some(&((a / b).abs() + 1).into())), rounded),
            (x.divide(g, &y, Quotient::Odd, None), ((a / b).abs() | i128::from(a % b != 0)) * (a * b).signum()),
            (x.remainder(g, &y), a % b),
            (floor, a.div_euclid(b.abs())),
            (rest, a.rem_euclid(b.abs())),
        ];
        for (index, (got, wanted)) in cases.iter().enumerate() {
            prop_assert_eq!(eval.read(got), BigInt::from(*wanted), "case {}", index);
        }
    }

    #[test]
    fn tables(entries in prop::collection::vec(any::<bool>(), 1..70), at: prop::sample::Index, spare in 0..200usize) {
        let eval = Evaluator::new(false);
        let at = at.index(entries.len());
        let word = eval.int(at, 0, entries.len() - 1 + spare);
        prop_assert_eq!(eval.read_bit(eval.graph.table(word.bits(), &entries)), entries[at]);
        for size in [entries.len(), at] {
            let selectors = eval.graph.one_hot(word.bits(), size);
            let read: Vec<bool> = selectors.into_iter().map(|bit| eval.read_bit(bit)).collect();
            prop_assert_eq!(read, (0..size).map(|index| index == at).collect::<Vec<bool>>());
        }
    }
}
