//! No OT, pad or triple serves twice. The inputs are zeros, so messages are bare masks and any reuse is a repeat.

use std::sync::{Arc, Mutex};

use orq_net::{Tapped, memory_with_tap};
use orq_ot::{Column, Product, Sharing};

use crate::{Party, on_both};

const ROWS: usize = 256;

/// Makes each call twice, and gives the shares that came out.
fn work(party: &mut Party, triples: usize) -> Vec<Vec<u64>> {
    let zeros = vec![0; 4 * ROWS];
    let order = Vec::from_iter(0..ROWS as u32);
    let mut shares = Vec::new();
    for permuter in [0, 0, 1, 1] {
        let triples = party.triples(triples);
        shares.extend([triples.a, triples.b, triples.c].map(|plane| plane.to_vec()));
        let select = Product::Select { width: 256, bits: &zeros, numbers: &zeros };
        let multiply = Product::Multiply { width: 64, x: &zeros[..64], y: &zeros[..64] };
        let convert = Product::BitsToArithmetic { width: 64, rows: ROWS, planes: vec![&zeros] };
        party.products(&[select.clone(), select, multiply, convert]);
        let mut columns = [zeros.clone(), zeros.clone()];
        let mut payload = columns.each_mut().map(|limbs| Column { sharing: Sharing::Xor, width: 256, limbs });
        party.permute(permuter, &order, false, &mut payload);
    }
    shares
}

/// Returns all messages of a query with forks, before and after Ferret starts, and its triples.
fn query() -> (Vec<Vec<u8>>, Vec<Vec<u64>>) {
    let messages = Arc::new(Mutex::new(Vec::new()));
    let log = messages.clone();
    let tap = move |tapped: Tapped| log.lock().unwrap().push(tapped.message.to_vec());
    let shares = on_both(memory_with_tap(2, Arc::new(tap)), |stream| {
        let mut root = Party::new(stream);
        let mut forks = vec![root.fork(1), root.fork(2)];
        let grandchild = forks[0].fork(3);
        let mut shares = work(&mut root, 1024);
        // Lane 1 serves again, as after a join.
        forks.extend([grandchild, root.fork(1)]);
        for (mut fork, triples) in forks.into_iter().zip([1024, 320_000, 64_000, 1024]) {
            shares.extend(work(&mut fork, triples));
        }
        shares.extend(work(&mut root, 64_000));
        shares
    });
    (std::mem::take(&mut messages.lock().unwrap()), shares.concat())
}

fn assert_distinct(mut blocks: Vec<[u8; 16]>) {
    assert!(blocks.len() > 50_000);
    blocks.sort_unstable();
    assert!(blocks.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn nothing_repeats_across_calls_forks_or_queries() {
    let (messages, triples): (Vec<_>, Vec<_>) = [query(), query()].into_iter().unzip();
    let messages = messages.concat();
    let triples = triples.concat();
    assert_distinct(messages.iter().flat_map(|message| message.as_chunks().0).copied().collect());
    let pairs = triples.iter().flat_map(|plane| plane.windows(2));
    assert_distinct(pairs.map(|words| (u128::from(words[0]) << 64 | u128::from(words[1])).to_le_bytes()).collect());

    // The bound allows eight deviations, and the two fixed bits of each curve point.
    for message in &messages {
        let bits = 8 * message.len();
        let set = message.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
        assert!(set.abs_diff(bits / 2) <= 4 * bits.isqrt() + bits / 256, "{set} of {bits} bits are set");
    }
}
