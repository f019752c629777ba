//! Products, and conversions in both directions.

use ethnum::U256;
use orq_cost::{Conversion, Gate, Operation};
use orq_mpc::{Convert, Product, Scheme, Share};
use proptest::prelude::*;

use crate::harness::*;

fn parity(bits: impl Iterator<Item = bool>) -> bool {
    bits.fold(false, |sum, bit| sum ^ bit)
}

fn spelled(planes: &[Vec<bool>], row: usize) -> U256 {
    planes.iter().rev().fold(U256::ZERO, |high, plane| high << 1 | U256::from(plane[row]))
}

fn check_products(scheme: Scheme, seed: u64, rows: usize, entries: usize, width: u32) {
    let mut random = Random::new(seed);
    let selectors = random.planes(entries, rows);
    let others = random.planes(entries, rows);
    let table = random.bits(entries);
    let x = random.numbers(rows, width);
    let y = random.numbers(rows, width);
    let products = Vec::from_iter(x.iter().zip(&y).map(|(x, &y)| ring(x.wrapping_mul(y), width)));
    let planes = vec![
        (0..rows).map(|i| parity((0..entries).map(|j| selectors[j][i] & others[j][i]))).collect(),
        (0..rows).map(|i| parity((0..entries).map(|j| selectors[j][i] & table[j]))).collect(),
        (0..entries).map(|j| parity((0..rows).map(|i| selectors[j][i] & others[0][i]))).collect(),
    ];
    let sums = x.iter().map(|&x| ring(x.wrapping_mul(x), width)).collect();
    let expected: Plain = (planes, vec![products.clone(), vec![total(products, width)], sums]);
    let gates = vec![
        Gate::And { rows, terms: entries },
        Gate::Multiply { rows, width },
        Gate::Lookup { rows, entries },
        Gate::Dot { rows, width },
        Gate::Tabulate { rows, entries },
        Gate::Multiply { rows, width },
    ];
    let [selectors, others, table] =
        [&selectors[..], &others, std::slice::from_ref(&table)].map(|planes| share_planes(scheme, planes));
    let [x, y] = [&x, &y].map(|values| share_numbers(scheme, values, width));
    let operations = [Operation::Gates(vec![]), Operation::Gates(gates.clone())];
    let shares = run_priced(scheme, &operations, |me, protocol| {
        assert!(protocol.multiply(&[]).unwrap().is_empty());
        let x = &x[me];
        let y = &y[me];
        let batch = [
            Product::And(selectors[me].iter().zip(&others[me]).collect()),
            Product::Multiply(x, y),
            Product::Lookup { selectors: refs(&selectors[me]), table: &table[me][0] },
            Product::Dot(x, y),
            Product::Tabulate { selectors: refs(&selectors[me]), value: &others[me][0] },
            Product::MultiplyAdd(vec![(x, x)]),
        ];
        let mut shares = Shares::default();
        for share in protocol.multiply(&batch).unwrap() {
            match share {
                Share::Bits(bits) => shares.0.push(bits),
                Share::Numbers(numbers) => shares.1.push(numbers),
            }
        }
        shares
    });
    assert_eq!(reveal(scheme, &shares), expected);
}

#[test]
fn products_span_several_cache_blocks() {
    for scheme in schemes() {
        check_products(scheme, 1, if scheme == Scheme::Two { 9000 } else { 70_001 }, 3, 20);
    }
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn products_are_right(
        scheme in any_scheme(),
        seed: u64, rows in any_rows(), entries in 1..80usize, width in any_width(),
    ) {
        check_products(scheme, seed, rows, entries, width);
    }

    #[test]
    fn sums_of_products_are_right(scheme in any_scheme(), seed: u64, rows in 0..70usize, width in 1..=128u32) {
        let [x, y] = [0, 1].map(|column| Random::new(seed ^ column).numbers(rows, width));
        let sums = Vec::from_iter(x.iter().zip(&y).map(|(&x, &y)| total([x.wrapping_mul(y), x.wrapping_mul(x)], width)));
        let [x, y] = [&x, &y].map(|values| share_numbers(scheme, values, width));
        let shares = run(scheme, |me, protocol| {
            let product = Product::MultiplyAdd(vec![(&x[me], &y[me]), (&x[me], &x[me])]);
            (vec![], vec![protocol.multiply(&[product]).unwrap().remove(0).into_numbers()])
        });
        prop_assert_eq!(&reveal(scheme, &shares).1[0], &sums);
    }

    #[test]
    fn conversions_are_right(
        scheme in any_scheme(),
        seed: u64,
        rows in any_rows(),
        width in any_width(),
        kinds in prop::collection::vec(0..4usize, 0..7),
    ) {
        let mut random = Random::new(seed);
        let bits = 1 + random.below(width as usize);
        let planes = random.planes(bits, rows);
        let x = random.numbers(rows, width);
        let selected = Vec::from_iter(x.iter().zip(&planes[0]).map(|(x, &bit)| x * U256::from(bit)));
        let answers = [
            (0..rows).map(|row| spelled(&planes, row)).collect(),
            selected.clone(),
            vec![total(selected, width)],
            vec![total(planes[0].iter().map(|&bit| bit.into()), width)],
        ];
        let shapes = [
            Conversion::BitsToArithmetic { rows, bits: bits as u32, width },
            Conversion::Select { rows, width },
            Conversion::SelectTotal { rows, width },
            Conversion::Count { rows, width },
        ];
        let operation = Operation::Convert(kinds.iter().map(|&kind| shapes[kind]).collect());
        let planes = share_planes(scheme, &planes);
        let x = share_numbers(scheme, &x, width);
        let shares = run_priced(scheme, std::slice::from_ref(&operation), |me, protocol| {
            let bit = &planes[me][0];
            let x = &x[me];
            let items = [
                Convert::BitsToArithmetic { bits: refs(&planes[me]), width },
                Convert::Select(bit, x),
                Convert::SelectTotal(bit, x),
                Convert::Count { bit, width },
            ];
            (vec![], protocol.convert(&Vec::from_iter(kinds.iter().map(|&kind| items[kind].clone()))).unwrap())
        });
        prop_assert_eq!(reveal(scheme, &shares).1, Vec::from_iter(kinds.iter().map(|&kind| answers[kind].clone())));
    }

    #[test]
    fn summands_add_up(
        scheme in any_scheme(),
        seed: u64, shapes in prop::collection::vec((any_rows(), any_width()), 0..4),
    ) {
        let mut random = Random::new(seed);
        let values = Vec::from_iter(shapes.iter().map(|&(rows, width)| random.numbers(rows, width)));
        let inputs = Vec::from_iter(values.iter().zip(&shapes).map(|(x, shape)| share_numbers(scheme, x, shape.1)));
        let shares = run_priced(scheme, &[Operation::ArithmeticToBits(shapes.clone())], |me, protocol| {
            let summands = protocol.arithmetic_to_bits(&Vec::from_iter(inputs.iter().map(|input| &input[me]))).unwrap();
            (summands.concat().concat(), vec![])
        });
        let mut planes = &reveal(scheme, &shares).0[..];
        for (x, &(rows, width)) in values.iter().zip(&shapes) {
            let summands = planes.split_off(..scheme.cost_model().summands() * width as usize).unwrap();
            let sum = |row| total(summands.chunks(width as usize).map(|summand| spelled(summand, row)), width);
            prop_assert_eq!(&Vec::from_iter((0..rows).map(sum)), x);
        }
        prop_assert!(planes.is_empty());
    }
}
