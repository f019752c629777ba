//! From the owner to the parties, and from the parties to the analyst.

use orq_cost::Operation;
use orq_mpc::{Form, Scheme, SharedInput};
use orq_net::memory;
use proptest::prelude::*;

use crate::harness::*;

#[test]
fn only_the_last_component_is_sent_in_full_and_every_sharing_is_fresh() {
    let share = || {
        Vec::from_iter(
            Scheme::Rep3.share_numbers(std::iter::empty()).into_iter().map(|input| input.to_bytes().unwrap()),
        )
    };
    assert!(share().iter().zip(share()).all(|(first, second)| *first != second));
    let inputs = Scheme::Rep3.share_planes(800, &[vec![0; 13], vec![0; 13]]);
    let bytes = Vec::from_iter(inputs.into_iter().map(|input| input.to_bytes().unwrap()));
    assert_eq!(Vec::from_iter(bytes.iter().map(Vec::len)), [32, 216, 216]);
    assert_ne!(bytes[1][..16], bytes[2][..16], "a holder of the last component has both seeds");
    assert_ne!(bytes[1][16..116], bytes[1][116..], "two planes have one mask");
}

#[test]
fn inputs_of_the_wrong_length_or_party_are_refused() {
    let read = |party, rows, form, length| SharedInput::from_bytes(Scheme::Rep3, party, rows, form, vec![0; length]);
    assert!(read(1, 9, Form::Planes(2), 20).is_ok());
    assert!(read(1, 9, Form::Planes(2), 19).is_err());
    assert!(read(1, 9, Form::Planes(2), 21).is_err());
    assert!(read(0, 9, Form::Numbers, 16).is_err());
    assert!(read(3, 9, Form::Numbers, 32).is_err());
    assert!(read(1, 64, Form::Planes(usize::MAX), 16).is_err());
    assert!(read(1, usize::MAX, Form::Numbers, 0).is_err());
}

proptest! {
    #![proptest_config(cases(90))]

    #[test]
    fn planes_reach_the_analyst(scheme in any_scheme(), seed: u64, rows in any_rows(), count in 0..5usize) {
        let planes = Vec::from_iter(Random::new(seed).planes(count, rows).iter().map(|plane| to_words(plane)));
        let sent = Vec::from_iter(scheme.share_planes(rows, &planes).into_iter().map(|input| input.to_bytes().unwrap()));
        let meshes = memory(scheme.members());
        let (shares, counters) = run_on(scheme, &meshes, |me, protocol| {
            let input = SharedInput::from_bytes(scheme, me, rows, Form::Planes(count), sent[me].clone()).unwrap();
            protocol.result_share(&refs(&Vec::from_iter((0..count).map(|index| input.plane(index, 0..rows).unwrap()))))
        });
        prop_assert_eq!(&scheme.reconstruct(&shares, &vec![rows; count]).unwrap(), &planes);
        prop_assert_eq!(counters, predicted(&price(scheme, &[Operation::Deliver(vec![rows; count])])));
    }

    #[test]
    fn signed_numbers_are_shared_in_every_ring(scheme in any_scheme(), values: Vec<i128>, width in 1..=128u32) {
        let shares = scheme.share_numbers(values.iter().copied()).into_iter().enumerate().map(|(me, input)| {
            let input = SharedInput::from_bytes(scheme, me, values.len(), Form::Numbers, input.to_bytes().unwrap());
            (vec![], vec![input.unwrap().numbers(width, 0..values.len()).unwrap()])
        });
        let expected = Vec::from_iter(values.iter().map(|&value| ring((value as u128).into(), width)));
        prop_assert_eq!(reveal(scheme, &Vec::from_iter(shares)).1, [expected]);
    }
}
