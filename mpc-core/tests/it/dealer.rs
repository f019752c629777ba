//! What the dealer gets to see, and what it does with bad requests.

use std::collections::HashSet;

use orq_cost::{Keep, Route, SortAlgorithm, SortShape, Ties};
use orq_mpc::{Bits, Error, Product, Reason, Scheme, sort};
use orq_net::memory;

use crate::harness::*;
use crate::transcript::record;

const LANE_AND_LABEL: usize = 20;

fn scheme() -> Scheme {
    "dealer:3".parse().unwrap()
}

#[test]
fn the_dealer_cannot_tell_one_quicksort_from_another() {
    let scheme = scheme();
    let rows = 700;
    let mut random = Random::new(3);
    for (limit, shallow) in [(rows, false), (10, true)] {
        let shape =
            SortShape { rows, key_bits: 6, limit, ties: Ties::Stable, algorithm: SortAlgorithm::Quick { shallow } };
        let mut between_parties = HashSet::new();
        let mut with_dealer = HashSet::new();
        for _ in 0..6 {
            let key = share_planes(scheme, &random.planes(6, rows));
            let transcript = record(scheme, |me, protocol| drop(sort(protocol, &shape, &refs(&key[me])).unwrap()));
            let sizes = |dealer: bool| {
                let links = transcript.iter().filter(|((from, to, _), _)| (*from == 3 || *to == 3) == dealer);
                Vec::from_iter(links.map(|(&link, messages)| (link, Vec::from_iter(messages.iter().map(Vec::len)))))
            };
            between_parties.insert(sizes(false));
            with_dealer.insert(sizes(true));
        }
        assert!(between_parties.len() > 1 && with_dealer.len() == 1, "{with_dealer:?}");
    }
}

#[test]
fn the_dealer_answers_one_party_and_is_sent_only_seeds_and_sizes() {
    let scheme = scheme();
    let transcript = record(scheme, |_, protocol| {
        let by = protocol.shuffle(5000);
        let bit = Bits::constant(protocol.layout(), 5000, true);
        for _ in 0..3 {
            protocol.permute(&by, Route::Sweep, Keep::all(5000), &[&bit], &[]).unwrap();
            protocol.multiply(&[Product::And(vec![(&bit, &bit)])]).unwrap();
        }
    });
    for (&(from, to, _), messages) in &transcript {
        assert!(from != 3 || to == 2);
        assert!(to != 3 || messages.iter().all(|message| message.len() < 64));
    }
    let requests = Vec::from_iter(transcript[&(0, 3, 0)].iter().filter_map(|request| request.get(..LANE_AND_LABEL)));
    assert_eq!((requests.len(), HashSet::<_>::from_iter(&requests).len()), (9, 9), "a label repeats");
}

#[test]
fn a_reserve_that_runs_out_is_renewed() {
    let scheme = scheme();
    let mut random = Random::new(4);
    let planes = random.planes(6, 100);
    let shares = share_planes(scheme, &planes);
    for bytes in [5, 30] {
        let all = run(scheme, |me, protocol| {
            protocol.reserve(bytes).unwrap();
            let and = |x: Bits, y| protocol.multiply(&[Product::And(vec![(&x, y)])]).unwrap().remove(0).into_bits();
            (vec![shares[me][1..].iter().fold(shares[me][0].clone(), and)], vec![])
        });
        assert_eq!(
            reveal(scheme, &all).0[0],
            Vec::from_iter((0..100).map(|row| planes.iter().all(|plane| plane[row])))
        );
    }
}

#[test]
fn a_large_reserve_comes_in_the_same_blocks_however_much_of_it_is_used() {
    let scheme: Scheme = "dealer:2".parse().unwrap();
    let [few, many] = [1, 9].map(|batches| {
        let transcript = record(scheme, |_, protocol| {
            // A batch straddles the end of the first block.
            let ones = Bits::constant(protocol.layout(), 8_000_000, true);
            protocol.reserve(17 << 20).unwrap();
            let and = |x: Bits, _| protocol.multiply(&[Product::And(vec![(&x, &ones)])]).unwrap().remove(0).into_bits();
            let all = (0..batches).fold(ones.clone(), and);
            protocol.reserve(0).unwrap();
            let opened = protocol.open(Reason::AllowedLeak, &[&all], &[]).unwrap();
            assert!(opened.planes[0].1.iter().all(|&word| word == u64::MAX));
        });
        Vec::from_iter(transcript[&(2, 1, 0)].iter().map(|answer| answer.len() >> 20))
    });
    assert_eq!([few, many], [[8, 8, 1]; 2]);
}

#[test]
fn malformed_requests_are_refused() {
    let ring = |width: u16, planes: u16, numbers: u8| {
        [&[1, 9, 0, 0, 0][..], &width.to_le_bytes(), &planes.to_le_bytes(), &[numbers]].concat()
    };
    let pass = |widths: &[u8]| [&[2][..], &[7; 16], &[9, 0, 0, 0, 0, 0, 0, 0], widths].concat();
    let serve = |demand: &[u8]| {
        let meshes = memory(4);
        let mut streams = Vec::from_iter(meshes.iter().map(|mesh| mesh.stream(STREAM)));
        for party in [0, 1, 2, 1, 2] {
            streams[party].send(3, vec![1; 16]).unwrap();
        }
        streams[0].send(3, [&[0; LANE_AND_LABEL], demand].concat()).unwrap();
        streams[0].send(3, Vec::new()).unwrap();
        scheme().deal(streams.remove(3))
    };
    for good in [vec![0, 1, 0, 0, 0, 0], ring(8, 8, 0), ring(256, 1, 1), pass(&[8, 0])] {
        assert!(serve(&good).is_ok_and(|counters| counters.bytes_sent > 0));
        assert!((0..good.len()).all(|length| matches!(serve(&good[..length]), Err(Error::Malformed(_)))));
    }
    let rings = [ring(0, 0, 2), ring(257, 0, 2), ring(8, 9, 0), ring(8, 0, 1), ring(8, 2, 1)];
    for bad in [vec![9], vec![0, 255, 255, 255, 255, 255], vec![0; 6], pass(&[0, 0])].iter().chain(&rings) {
        assert!(matches!(serve(bad), Err(Error::Malformed(_))), "{bad:?}");
    }
}
