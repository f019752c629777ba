//! Choosing a scheme, and how the schemes' costs compare.

use orq_cost::{Conversion, Gate, Keep, Operation, Route, SortAlgorithm, SortShape, Ties};
use orq_mpc::Scheme;

use crate::harness::*;

#[test]
fn names_read_back_and_bad_ones_are_refused() {
    for scheme in secret_schemes() {
        assert_eq!(scheme.to_string().parse(), Ok(scheme));
    }
    assert_eq!(Scheme::new("rep3", Some(3)), Ok(Scheme::default()));
    let dealer = Scheme::new("dealer", Some(8)).unwrap();
    assert_eq!((dealer.parties(), dealer.dealer(), dealer.members()), (8, Some(8), 9));
    for bad in ["", "clear", "rep5", "rep3:4", "dealer:1", "dealer:9", "dealer:258", "dealer:", "dealer:-2"] {
        assert!(bad.parse::<Scheme>().is_err(), "{bad}");
    }
}

#[test]
fn rep4_is_balanced_and_within_four_times_rep3() {
    for rows in [1, 100, 100_000] {
        let sort = |algorithm| SortShape { rows, key_bits: 20, limit: rows, ties: Ties::Random, algorithm };
        let moved =
            |route| Operation::ApplyPermutation { rows, route, keep: Keep::all(rows), planes: 9, widths: vec![40] };
        for operation in [
            Operation::Gates(vec![Gate::And { rows, terms: 2 }, Gate::Multiply { rows, width: 40 }]),
            Operation::Convert(vec![Conversion::Select { rows, width: 40 }; 3]),
            Operation::Convert(vec![Conversion::BitsToArithmetic { rows, bits: 20, width: 40 }; 3]),
            Operation::ArithmeticToBits(vec![(rows, 40); 3]),
            moved(Route::Forward),
            moved(Route::Sweep),
            Operation::Sort(sort(SortAlgorithm::Quick { shallow: true })),
            Operation::Sort(sort(SortAlgorithm::Radix { digit: 3 })),
        ] {
            let [three, four] = [Scheme::Rep3, Scheme::Rep4].map(|scheme| scheme.cost_model().price(&operation));
            let busiest = *four.bytes.iter().max().unwrap() as f64;
            assert!(four.mean_bytes() <= 4.0 * three.mean_bytes(), "{operation:?}: {three:?}, {four:?}");
            assert!(rows < 100_000 || busiest <= 1.12 * four.mean_bytes(), "{operation:?}: {four:?}");
        }
    }
}
