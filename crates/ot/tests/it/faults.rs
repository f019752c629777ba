//! Bad messages and bad calls end in errors.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orq_error::NetError;
use orq_net::{Stream, Tapped, memory, memory_with_tap};
use orq_ot::{Column, Error, Factor, Ot, Product, Result, Sharing, WaksmanNetwork};

use crate::{Party, STREAM, on_both};

/// Sends every kind of message: points, seed trees, extension, flips, values, and Ferret's start and trees.
fn every_message(mut stream: Stream) -> Result<()> {
    let mut ot = Ot::new(&mut stream)?;
    ot.products(&mut stream, &[Product::Multiply { width: 9, x: &[1, 2], y: &[3, 4] }])?;
    ot.triples(&mut stream, 140_000).map(drop)
}
const MESSAGES: usize = 7;

/// Returns what party 0 makes of it when party 1's message number `target` is altered.
fn altered(target: usize, alter: fn(&mut Vec<u8>)) -> Result<()> {
    let sent = AtomicUsize::new(0);
    let tap = move |tapped: Tapped| {
        if tapped.from == 1 && sent.fetch_add(1, Ordering::Relaxed) == target {
            alter(tapped.message);
        }
    };
    let [zero, _] = on_both(memory_with_tap(2, Arc::new(tap)), every_message);
    zero
}

#[test]
fn a_message_of_the_wrong_length_is_the_peers_fault() {
    for target in 0..MESSAGES {
        let result = altered(target, |message| message.truncate(message.len() - 1));
        assert!(matches!(result, Err(Error::Net(NetError::Protocol { peer: 1, .. }))), "{target}: {result:?}");
    }
    assert_eq!(altered(MESSAGES, Vec::clear), Ok(()));
}

#[test]
fn no_content_panics() {
    assert_eq!(altered(0, |message| message.fill(0xff)), Err(Error::Malformed("curve point")));
    assert_eq!(altered(0, |message| message.fill(0)), Err(Error::Malformed("curve point")));
    // Any other bytes could be honest, and give wrong shares.
    for target in 1..MESSAGES {
        assert_eq!(altered(target, |message| message.fill(0xff)), Ok(()));
    }
}

#[test]
fn nothing_is_drawn_after_a_failure() {
    on_both(memory(2), |stream| {
        let Party { mut ot, mut stream, .. } = Party::new(stream);
        if stream.me() == 0 {
            assert!(matches!(ot.triples(&mut stream, 5), Err(Error::Net(_))));
            assert!(matches!(ot.triples(&mut stream, 5), Err(Error::Misuse(_))));
            assert!(matches!(ot.fork().triples(&mut stream, 5), Err(Error::Misuse(_))));
        }
    });
}

#[test]
fn bad_calls_are_refused_before_anything_is_sent() {
    assert!(matches!(Ot::new(&mut memory(3)[2].stream(STREAM)), Err(Error::Misuse(_))));
    for order in [&[0, 0][..], &[1], &[0, u32::MAX]] {
        assert!(matches!(WaksmanNetwork::route(order), Err(Error::Misuse(_))));
    }
    on_both(memory(2), |stream| {
        let mut party = Party::new(stream);
        let Party { ot, stream, .. } = &mut party;
        for product in [
            Product::Multiply { width: 0, x: &[], y: &[] },
            Product::Multiply { width: 257, x: &[], y: &[] },
            Product::Multiply { width: 8, x: &[1], y: &[] },
            Product::Multiply { width: 65, x: &[1], y: &[1] },
            Product::Select { width: 8, bits: &[], numbers: &[1] },
            Product::BitsToArithmetic { width: 1, rows: 1, planes: vec![&[1], &[1]] },
            Product::BitsToArithmetic { width: 8, rows: 65, planes: vec![&[1]] },
        ] {
            assert!(matches!(ot.products(stream, &[product]), Err(Error::Misuse(_))));
        }
        let network = WaksmanNetwork::route(&[1, 0]).unwrap();
        for (factor, rows, width) in [(Factor::Mine(&network), 3, 8), (Factor::Theirs, 2, 8), (Factor::Theirs, 3, 0)] {
            let column = Column { sharing: Sharing::Add, width, limbs: &mut [0; 3] };
            assert!(matches!(ot.permute(stream, factor, rows, false, &mut [column]), Err(Error::Misuse(_))));
        }
        party.triples(10);
    });
}

#[test]
fn secrets_print_as_redacted() {
    let [printed, _] = on_both(memory(2), |stream| {
        let mut party = Party::new(stream);
        let triples = party.triples(64);
        let network = WaksmanNetwork::route(&[1, 0]).unwrap();
        let product = Product::Multiply { width: 8, x: &[77], y: &[77] };
        let column = Column { sharing: Sharing::Xor, width: 8, limbs: &mut [77] };
        format!("{:?} {triples:?} {:?} {product:?} {column:?}", party.ot, Factor::Mine(&network))
    });
    let expected = "Ot(party 0, redacted) Triples(1 words, redacted) Mine(Network(2 rows, redacted)) \
        Product(Multiply { rows: 1, width: 8 }, redacted) Column(Xor, 8 bits, redacted)";
    assert_eq!(printed, expected);
}
