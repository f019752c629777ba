//! Tests the mathematical functions against doubles and against exact results.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};
use orq_circuit::math::{self, Function, ScaledInt};
use orq_circuit::{Bit, Graph, Int};
use proptest::prelude::*;
use proptest::sample::select;

use crate::evaluator::{Evaluator, seeded};

const SCALE: u32 = 12;
/// The first bound is for ripple-carry circuits. The second is for shallow ones, whose division tries sixteen digits at
/// once.
const MAX_NODES: [usize; 2] = [300_000, 500_000];

#[derive(Clone, Copy, Debug)]
enum Call {
    Of(Function),
    Power,
    Atan2,
    Log,
}

type Plain = fn(f64, f64) -> f64;

const CALLS: [(Call, Plain); 21] = [
    (Call::Of(Function::Sqrt), |x, _| x.sqrt()),
    (Call::Of(Function::Cbrt), |x, _| x.cbrt()),
    (Call::Of(Function::Ln), |x, _| x.ln()),
    (Call::Of(Function::Log10), |x, _| x.log10()),
    (Call::Of(Function::Log2), |x, _| x.log2()),
    (Call::Of(Function::Exp), |x, _| x.exp()),
    (Call::Of(Function::Sin), |x, _| x.sin()),
    (Call::Of(Function::Cos), |x, _| x.cos()),
    (Call::Of(Function::Tan), |x, _| x.tan()),
    (Call::Of(Function::Cot), |x, _| x.tan().recip()),
    (Call::Of(Function::Asin), |x, _| x.asin()),
    (Call::Of(Function::Acos), |x, _| x.acos()),
    (Call::Of(Function::Atan), |x, _| x.atan()),
    (Call::Of(Function::Sinh), |x, _| x.sinh()),
    (Call::Of(Function::Cosh), |x, _| x.cosh()),
    (Call::Of(Function::Tanh), |x, _| x.tanh()),
    (Call::Of(Function::Degrees), |x, _| x.to_degrees()),
    (Call::Of(Function::Radians), |x, _| x.to_radians()),
    (Call::Power, f64::powf),
    (Call::Atan2, f64::atan2),
    (Call::Log, |base, x| if base > 0.0 { x.log(base) } else { f64::NAN }),
];

fn build(graph: &Graph, call: Call, a: (&Int, u32), b: (&Int, u32)) -> (Int, Bit) {
    let a = ScaledInt { units: a.0, scale: a.1 };
    let b = ScaledInt { units: b.0, scale: b.1 };
    match call {
        Call::Of(function) => math::apply(graph, function, a.units, a.scale, SCALE),
        Call::Power => math::power(graph, a, b, SCALE),
        Call::Atan2 => (math::atan2(graph, a, b, SCALE), Bit::ZERO),
        Call::Log => math::log(graph, a, b, SCALE),
    }
}

/// Evaluates the call on units at their scales, in ranges that reach so far to both sides. A fault gives `None`.
fn run(call: Call, args: [(i128, u32); 2], reach: [i128; 2], shallow: bool) -> Option<BigInt> {
    let eval = Evaluator::new(shallow);
    let int =
        |at: usize| eval.int(args[at].0, args[at].0.saturating_sub(reach[at]), args[at].0.saturating_add(reach[at]));
    let (value, fault) = build(&eval.graph, call, (&int(0), args[0].1), (&int(1), args[1].1));
    let nodes = eval.graph.nodes().count();
    assert!(nodes <= if reach == [0, 0] { 2 } else { MAX_NODES[usize::from(shallow)] }, "{call:?} takes {nodes} nodes");
    (!eval.read_bit(fault)).then(|| eval.read(&value))
}

/// Draws units and a scale for a number that a double holds exactly, so that the double's function is the truth.
fn argument() -> impl Strategy<Value = ((i128, u32), f64)> {
    let shifts = prop_oneof![8 => 0..8u32, 1 => 0..64u32];
    (any::<i32>(), 0..32u32, shifts, 0..14u32, 0..3u32).prop_map(|(bits, narrow, wide, halvings, zeros)| {
        let above = i128::from(bits >> narrow) << (wide.saturating_sub(7));
        ((above * 5i128.pow(halvings) * 10i128.pow(zeros), halvings + zeros), above as f64 / f64::from(1 << halvings))
    })
}

fn decimal(text: &str) -> (i128, u32) {
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    (text.replace('.', "").parse().unwrap(), scale as u32)
}

fn units(text: &str) -> BigInt {
    let (units, scale) = decimal(text);
    BigInt::from(units) * 10i64.pow(SCALE - scale)
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn constants_agree_with_doubles((call, plain) in select(&CALLS[..]), (a, x) in argument(), (b, y) in argument()) {
        let got = run(call, [a, b], [0, 0], false);
        let wanted = plain(x, y);
        prop_assert_eq!(got.is_some(), wanted.abs() <= 1e24, "{:?} for {}", got, wanted);
        if let Some(got) = got.and_then(|units| units.to_f64()) {
            prop_assert!((got / 1e12 - wanted).abs() <= 6e-13 + 1e-14 * wanted.abs(), "{} for {}", got, wanted);
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn secrets_agree_with_constants(
        (call, _) in select(&CALLS[..]), (a, _) in argument(), (b, _) in argument(), shallow: bool,
        reach in select(&[[9, 0], [700, 0], [700, 700], [0, 700], [1 << 20, 3], [1 << 50, 1 << 30]][..]),
    ) {
        let got = run(call, [a, b], reach, shallow);
        let wanted = run(call, [a, b], [0, 0], false);
        match (call, &got, &wanted) {
            // A constant whole exponent is exact, and a secret one is not.
            (Call::Power, Some(got), Some(wanted)) if reach[1] > 0 => {
                prop_assert!((got - wanted).abs() <= (wanted.abs() >> 50) + 1);
            }
            _ => prop_assert_eq!(got, wanted),
        }
    }

    #[test]
    fn whole_powers_are_exact(
        base in -3_000..3_000i128, scale in 0..3u32, count in -3..9i32, hidden: bool, shallow: bool,
    ) {
        let args = [(base, scale), (i128::from(count) * 10, 1)];
        let got = run(Call::Power, args, [i128::from(hidden) << 40, 0], shallow);
        let [mut above, mut below] = [base, 10i128.pow(scale)].map(|part| BigInt::from(part).pow(count.unsigned_abs()));
        if count < 0 {
            std::mem::swap(&mut above, &mut below);
        }
        let fits = below != 0.into() && above.abs() <= below.abs() * 10i128.pow(24);
        let rounded = || (above.abs() * 2 * 10i64.pow(SCALE) / below.abs() + 1) / 2 * above.signum() * below.signum();
        prop_assert_eq!(got, fits.then(rounded));
    }

    #[test]
    fn square_roots(bits: u128, shift in 2..128u32, square: bool, less in 0..2u128, reach in 0..100u32, shallow: bool) {
        let x = if square { (bits >> shift).isqrt().pow(2).saturating_sub(less) } else { bits >> shift };
        let eval = Evaluator::new(shallow);
        let root = math::floor_sqrt(&eval.graph, &eval.int(x, x.saturating_sub(1 << reach), x + (1 << reach)));
        prop_assert_eq!(eval.read(&root), BigInt::from(x.isqrt()));
    }
}

#[test]
fn exact_results() {
    let cases = [
        (Call::Of(Function::Sqrt), "6.25", "0", "2.5"),
        (Call::Of(Function::Cbrt), "-1000000000000000000000000000000", "0", "-10000000000"),
        (Call::Of(Function::Cbrt), "0", "0", "0"),
        (Call::Of(Function::Log10), "1000.00", "0", "3"),
        (Call::Of(Function::Log2), "0.125", "0", "-3"),
        (Call::Of(Function::Exp), "0", "0", "1"),
        (Call::Of(Function::Exp), "-99999999999999999999999999999999999999", "0", "0"),
        (Call::Of(Function::Cos), "0", "0", "1"),
        (Call::Of(Function::Acos), "1.0", "0", "0"),
        (Call::Of(Function::Tanh), "-99999999999999999999", "0", "-1"),
        (Call::Power, "2", "10", "1024"),
        (Call::Power, "-3", "33", "-5559060566555523"),
        (Call::Power, "10.00", "22", "10000000000000000000000"),
        (Call::Power, "1000000", "2.5", "1000000000000000"),
        (Call::Power, "0", "0", "1"),
        (Call::Power, "0.0", "0.5", "0"),
        (Call::Power, "-1.00", "99999999999999999999999999999999999999", "-1"),
        (Call::Atan2, "0", "0", "0"),
        (Call::Log, "0.5", "1024", "-10"),
    ];
    for (call, a, b, wanted) in cases {
        for reach in [0, 1 << 10] {
            assert_eq!(run(call, [a, b].map(decimal), [reach; 2], false), Some(units(wanted)), "{call:?} of {a}, {b}");
        }
    }
}

#[test]
fn faults() {
    let cases = [
        (Call::Of(Function::Sqrt), "-0.01", "0"),
        (Call::Of(Function::Ln), "0", "0"),
        (Call::Of(Function::Cot), "0", "0"),
        (Call::Of(Function::Asin), "1.000001", "0"),
        (Call::Of(Function::Exp), "55.27", "0"),
        (Call::Of(Function::Sinh), "-300", "0"),
        (Call::Power, "0", "-1"),
        (Call::Power, "-8", "0.5"),
        (Call::Power, "2", "80"),
        (Call::Log, "1.0", "1"),
        (Call::Log, "-2", "4"),
    ];
    for (call, a, b) in cases {
        for reach in [[0, 0], [5, 0], [1 << 20, 1 << 10]] {
            assert_eq!(run(call, [a, b].map(decimal), reach, false), None, "{call:?} of {a}, {b}");
        }
    }
}

/// Arguments that no double holds, where a small error in them would be a large one in the result. The truth is from
/// arithmetic with 100 digits.
#[test]
fn ill_conditioned_arguments() {
    let cases = [
        (Call::Of(Function::Sin), "99999999999999999999999999999999999999", "0", "0.973373389126"),
        (Call::Of(Function::Tan), "1.5707963267948966192313", "0", "46100710294781575050371.430534981967"),
        (
            Call::Of(Function::Cot),
            "-0.00000000000000000000000123456789012345",
            "0",
            "-810000007290004520610080.780515590380",
        ),
        (Call::Of(Function::Acos), "0.9999999999999999999876543210987654321", "0", "0.000000000157"),
        (
            Call::Of(Function::Cosh),
            "-55.123456789012345678901234567890123456",
            "0",
            "435294431251073562534962.096349921523",
        ),
        (Call::Of(Function::Sqrt), "99999999999999999999999999999999999999", "0", "10000000000000000000.000000000000"),
        (
            Call::Power,
            "1.0000000000000000000000000000000000123",
            "4000000000000000000000000000000000000",
            "2329638364412861087238.769436713355",
        ),
        (
            Call::Power,
            "0.9999999999999999999999",
            "-512345678901234567890123.45",
            "17819278575571423258015.181549120400",
        ),
        (
            Call::Log,
            "0.9999999999999999999876543210987654321",
            "12345678901234567890.123456789012345678",
            "-3560746892972126202232.374578000617",
        ),
    ];
    for (call, a, b, wanted) in cases {
        for (reach, shallow) in [(0, false), (i128::MAX, false), (i128::MAX, true)] {
            let got = run(call, [a, b].map(decimal), [reach; 2], shallow).unwrap();
            let wanted = units(wanted);
            assert!((&got - &wanted).abs() <= wanted.abs() / 10i64.pow(14) + 1, "{call:?} of {a}, {b} is {got}");
        }
    }
}
