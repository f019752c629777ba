//! Tests of what one malicious party can do and see. They fix the keys, which nothing outside the crate can.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use orq_cost::{Keep, Route, SortAlgorithm, SortShape, Ties};
use orq_net::{Mesh, StreamId, Tapped, memory_with_tap};

use super::keys::{CONTRIBUTION_BYTES, KEY_HASH_BYTES};
use super::party::{PARTIES, Rep4};
use crate::blocks::Space;
use crate::bundle::xor;
use crate::error::{Error, Result};
use crate::input::{Form, SharedInput};
use crate::input_check::InputCheck;
use crate::permutation::Permutation;
use crate::prg::{SEED_BYTES, fix_seeds};
use crate::protocol::{Protocol, multiply_bits, single};
use crate::scheme::Scheme;
use crate::share::{Bits, Convert, Numbers, Product};
use crate::sort::sort;

const ROWS: usize = 64;
const WIDTH: u32 = 16;
const STREAM: StreamId = StreamId { job: 1, shard: 0, lane: 0 };
const ANALYST: usize = PARTIES;
const QUICK: SortAlgorithm = SortAlgorithm::Quick { shallow: true };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    from: usize,
    to: usize,
    lane: u32,
}

type Transcript = BTreeMap<Link, Vec<Vec<u8>>>;

/// A change to the bytes of a message or a stored share.
type Change = fn(&mut Vec<u8>);
const FLIP_FIRST: Change = |bytes| bytes[0] ^= 1;
const FLIP_LAST: Change = |bytes| *bytes.last_mut().unwrap() ^= 0x80;
const CUT: Change = |bytes| bytes.truncate(bytes.len() - 1);

#[derive(Clone, Copy)]
enum Cheat {
    Message {
        link: Link,
        index: usize,
        change: Change,
    },
    /// A column is changed as the owner sends it, or after it was checked.
    Column {
        party: usize,
        column: usize,
        checked: bool,
        change: Change,
    },
    Permutation {
        party: usize,
        change: Change,
    },
}

#[derive(Clone, Copy)]
struct Scenario {
    /// The three planes of the input, from which the numbers follow too.
    planes: [u64; 3],
    algorithm: SortAlgorithm,
    cheat: Option<Cheat>,
    /// The pair is a party and a variant of the key that it lacks. Nothing else varies with it.
    varied: (usize, u8),
}

struct Outcome {
    transcript: Transcript,
    parties: Vec<Result<()>>,
    answer: Result<Vec<Vec<u64>>>,
}

const HONEST: Scenario = Scenario {
    planes: [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb],
    algorithm: QUICK,
    cheat: None,
    varied: (0, 0),
};

impl Scenario {
    fn column(self, party: usize, column: usize, checked: bool, mut bytes: Vec<u8>) -> Result<SharedInput> {
        if let Some(Cheat::Column { party: p, column: c, checked: k, change }) = self.cheat
            && (p, c, k) == (party, column, checked)
        {
            change(&mut bytes);
        }
        SharedInput::from_bytes(Scheme::Rep4, party, ROWS, [Form::Planes(3), Form::Numbers][column], bytes)
    }

    /// Scenarios an upload, then every operation, with a stored permutation and a fork.
    fn party(self, mesh: &Mesh, uploads: &[Vec<SharedInput>]) -> Result<()> {
        let me = mesh.me();
        let mut stream = mesh.stream(STREAM);
        let mut columns = Vec::new();
        let mut check = InputCheck::new(Scheme::Rep4, me);
        for (column, upload) in uploads.iter().enumerate() {
            let sent = self.column(me, column, false, upload[me].to_bytes()?)?;
            check.add(&sent)?;
            columns.push(self.column(me, column, true, sent.to_bytes()?)?);
        }
        check.finish(&mut stream)?;
        let [a, b, c] = [0, 1, 2].map(|plane| columns[0].plane(plane, 0..ROWS).unwrap());
        let x = columns[1].numbers(WIDTH, 0..ROWS)?;

        fix_seeds(move |key| [me as u8, key, if usize::from(key) == self.varied.0 { self.varied.1 } else { 0 }]);
        let protocol = &mut *Scheme::Rep4.start(stream)?;
        let ab = single(multiply_bits(protocol, &[Product::And(vec![(&a, &b)])])?)?;
        let abc = single(multiply_bits(protocol, &[Product::And(vec![(&ab, &c)])])?)?;
        let shape = SortShape { rows: ROWS, key_bits: 1, limit: ROWS, ties: Ties::Stable, algorithm: self.algorithm };
        let mut stored = sort(protocol, &shape, &[&abc])?.to_bytes()?;
        if let Some(Cheat::Permutation { party, change }) = self.cheat
            && party == me
        {
            change(&mut stored);
        }
        let by = Permutation::read(&stored, &Space::UNLIMITED)?;
        let (swept, sums) = protocol.permute(&by, Route::Sweep, Keep::all(ROWS), &[&a], &[&x])?;
        let mut forks = protocol.fork(1);
        let planes = summarise(&mut *forks[0], &swept[0], &sums[0].add(&x))?;
        protocol.join(forks);
        protocol.coin_toss()?;
        let share = protocol.result_share(&Vec::from_iter(&planes));
        Ok(mesh.stream(STREAM).send(ANALYST, share)?)
    }

    fn play(self) -> Outcome {
        let transcript = Arc::new(Mutex::new(Transcript::new()));
        let log = transcript.clone();
        let tap = move |Tapped { from, to, stream, message }: Tapped<'_>| {
            let mut log = log.lock().unwrap();
            let this_link = Link { from, to, lane: stream.lane };
            let messages = log.entry(this_link).or_default();
            if let Some(Cheat::Message { link, index, change }) = self.cheat
                && link == this_link
                && index == messages.len()
            {
                change(message);
            }
            messages.push(message.clone());
        };
        let meshes = memory_with_tap(PARTIES + 1, Arc::new(tap));
        fix_seeds(|count| [ANALYST as u8, count, 0]);
        let numbers = (0..ROWS).map(|row| (self.planes[0] >> row).into());
        let uploads =
            [Scheme::Rep4.share_planes(ROWS, &self.planes.map(|word| vec![word])), Scheme::Rep4.share_numbers(numbers)];
        let party = |mesh: &Mesh| {
            self.party(mesh, &uploads).inspect_err(|error| {
                mesh.abort(STREAM.job, &orq_error::Error::from(error.clone()).to_anonymous_reason())
            })
        };
        let (answer, parties) = std::thread::scope(|scope| {
            let threads = Vec::from_iter(meshes[..PARTIES].iter().map(|mesh| scope.spawn(|| party(mesh))));
            let receive = |party| Ok(meshes[ANALYST].stream(STREAM).receive_at_most(party, usize::MAX)?);
            let shares: Result<Vec<_>> = (0..PARTIES).map(receive).collect();
            let answer = shares.and_then(|shares| Scheme::Rep4.reconstruct(&shares, &[ROWS, 1, 1, 1]));
            (answer, threads.into_iter().map(|thread| thread.join().unwrap()).collect())
        });
        Outcome { transcript: transcript.lock().unwrap().clone(), parties, answer }
    }
}

/// Returns the lowest bits of the results of each conversion, one of them after a product.
fn summarise(protocol: &mut dyn Protocol, bit: &Bits, x: &Numbers) -> Result<Vec<Bits>> {
    let mut numbers = protocol.convert(&[
        Convert::Select(bit, x),
        Convert::SelectTotal(bit, x),
        Convert::Count { bit, width: WIDTH },
        Convert::BitsToArithmetic { bits: vec![bit, bit], width: WIDTH },
    ])?;
    numbers[3] = single(protocol.multiply(&[Product::Dot(&numbers[3], x)])?)?.into_numbers();
    let summands = protocol.arithmetic_to_bits(&Vec::from_iter(&numbers))?;
    Ok(summands.iter().map(|summands| summands[0][0].xor(&summands[1][0])).collect())
}

/// Whether the analyst hears of the cheat. Checks that it otherwise gets the right answer, and that the cheater was
/// sent only the beginning of the honest run.
fn is_caught(cheater: usize, cheat: Cheat, honest: &Outcome) -> bool {
    let outcome = Scenario { cheat: Some(cheat), ..HONEST }.play();
    match &outcome.answer {
        Ok(answer) => assert_eq!(Some(answer), honest.answer.as_ref().ok()),
        Err(error) => assert!(error.is_cheating(), "{error}"),
    }
    assert!(outcome.parties.iter().all(|party| party.as_ref().err().is_none_or(Error::is_cheating)));
    for (link, messages) in outcome.transcript.iter().filter(|(link, _)| link.to == cheater) {
        // A wrong part of a key changes the hash that comes back, which covers only keys that the cheater holds.
        let is_key =
            matches!(cheat, Cheat::Message { link: Link { to, lane: 0, .. }, index: 1, .. } if to == link.from);
        assert!(is_key || honest.transcript[link].starts_with(messages), "{link:?} left the honest run");
    }
    outcome.answer.is_err()
}

#[test]
fn each_altered_message_is_caught_before_the_cheater_sees_anything_of_it() {
    let honest = HONEST.play();
    assert!(honest.answer.is_ok() && honest.transcript == HONEST.play().transcript);
    let mut counts = [0; PARTIES];
    for (&link, messages) in &honest.transcript {
        for index in 0..messages.len() {
            // A message begins with values and ends with a voucher.
            for change in [FLIP_FIRST, FLIP_LAST, CUT].into_iter().take(if index % 8 == 1 { 3 } else { 2 }) {
                assert!(is_caught(link.from, Cheat::Message { link, index, change }, &honest), "{link:?} {index}");
            }
            counts[link.from] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 50), "only {counts:?} messages");
}

#[test]
fn altered_stored_shares_are_caught_or_do_no_harm() {
    let honest = HONEST.play();
    let swap_first: Change = |bytes| bytes[10..18].rotate_left(4);
    let swap_last: Change = |bytes| bytes.rchunks_mut(8).next().unwrap().rotate_left(4);
    let last_number: Change = |bytes| *bytes.iter_mut().nth_back(15).unwrap() ^= 1;
    for party in 0..PARTIES {
        let changes = [(0, FLIP_FIRST), (0, FLIP_LAST), (1, FLIP_FIRST), (1, last_number)];
        let caught = changes
            .map(|(column, change)| is_caught(party, Cheat::Column { party, column, checked: true, change }, &honest));
        // The first bytes are a seed. One wrong bit may be multiplied by zeros, and do no harm.
        assert!(caught[0] && caught[2]);
        for change in [swap_first, swap_last] {
            assert!(is_caught(party, Cheat::Permutation { party, change }, &honest));
        }
    }
}

/// Party 3 waits for the others' parts of each key, and sends what would make their sum zero.
#[test]
fn the_party_that_speaks_last_cannot_choose_a_key() {
    let first_masks = || {
        let meshes = orq_net::memory(PARTIES);
        std::thread::scope(|scope| {
            let start = |mesh: &Mesh| Rep4::start(mesh.stream(STREAM)).map(|mut party| *party.common.seed());
            let honest = Vec::from_iter(meshes[..3].iter().map(|mesh| scope.spawn(move || start(mesh))));
            let mut stream = meshes[3].stream(STREAM);
            let mut sums = [[0; SEED_BYTES]; PARTIES + 1];
            let held_with = |party| (0..=PARTIES).filter(move |&key| key != 3 && key != party);
            for party in 0..3 {
                let parts = stream.receive(party, CONTRIBUTION_BYTES).unwrap();
                for (key, part) in held_with(party).zip(parts.chunks(SEED_BYTES)) {
                    xor(&mut sums[key], part);
                }
            }
            for party in 0..3 {
                stream.send(party, held_with(party).flat_map(|key| sums[key]).collect()).unwrap();
            }
            for party in 0..3 {
                let hash = stream.receive(party, KEY_HASH_BYTES).unwrap();
                stream.send(party, hash).unwrap();
            }
            Vec::from_iter(honest.into_iter().map(|party| party.join().unwrap().unwrap()))
        })
    };
    assert_ne!(first_masks()[0], first_masks()[0]);
}

#[test]
fn an_owner_who_sends_unequal_copies_is_caught_before_any_computation() {
    for (party, column) in (0..PARTIES).flat_map(|party| [(party, 0), (party, 1)]) {
        for change in [FLIP_FIRST, FLIP_LAST] {
            let outcome =
                Scenario { cheat: Some(Cheat::Column { party, column, checked: false, change }), ..HONEST }.play();
            assert!(outcome.answer.is_err_and(|error| error.is_cheating() && error.to_string().contains("upload")));
        }
    }
}

/// With all that a party knows held fixed, the key that it lacks moves every bit that it is sent, but for its own
/// keys. A cheater is sent the beginning of the same messages, so it learns nothing of the inputs either.
#[test]
fn what_a_party_is_sent_does_not_depend_on_the_inputs() {
    for party in 0..PARTIES {
        let [zeros, mixed] = [[0; 3], HONEST.planes].map(|planes| {
            let view = |variant| {
                let algorithm = SortAlgorithm::Radix { digit: 1 };
                let transcript =
                    Scenario { planes, algorithm, cheat: None, varied: (party, variant) }.play().transcript;
                let links = transcript.into_iter().filter(|(link, _)| link.to == party);
                // The first message is the hash of the upload's components that the party itself holds.
                links.flat_map(|(link, messages)| messages[usize::from(link.lane == 0)..].concat()).collect()
            };
            let views: Vec<Vec<u8>> = (0..32).map(view).collect();
            let fixed_bits = |at: usize| {
                let (all, any) = views.iter().fold((0xff, 0), |(all, any), view| (all & view[at], any | view[at]));
                (all, !any)
            };
            Vec::from_iter((0..views[0].len()).map(fixed_bits))
        });
        assert_eq!(zeros, mixed);
        let fixed = zeros.iter().filter(|&&bits| bits != (0, 0)).count();
        assert!(fixed == 3 * (CONTRIBUTION_BYTES + KEY_HASH_BYTES) && zeros.len() > 1000, "{fixed} bytes");
    }
}
