//! Runs all parties in memory on random columns.

use std::fmt::Debug;

use ethnum::U256;
use orq_cost::{Cost, Operation};
use orq_mpc::{Bits, Convert, Counters, Numbers, Protocol, Reason, Scheme, SharedInput};
use orq_net::{Mesh, StreamId, memory};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const STREAM: StreamId = StreamId { job: 1, shard: 0, lane: 0 };

/// Lists the schemes that keep a secret.
pub fn secret_schemes() -> impl Iterator<Item = Scheme> {
    Scheme::NAMES.iter().chain(&["dealer:5"]).map(|name| name.parse().unwrap())
}

pub fn schemes() -> impl Iterator<Item = Scheme> {
    secret_schemes().chain([Scheme::Clear])
}

pub fn any_scheme() -> impl Strategy<Value = Scheme> {
    prop::sample::select(Vec::from_iter(schemes()))
}

pub fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, failure_persistence: None, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() }
}

/// Draws sizes around the edges of bytes, words, tiles and blocks.
pub fn any_rows() -> impl Strategy<Value = usize> {
    prop_oneof![0..10usize, 60..70usize, 0..300usize, 505..520usize, 1020..1100usize]
}

pub fn any_width() -> impl Strategy<Value = u32> {
    prop_oneof![1..=40u32, 1..=256u32, prop::sample::select(vec![1, 32, 33, 56, 57, 64, 65, 128, 129, 192, 256])]
}

pub fn ring(value: U256, width: u32) -> U256 {
    value & U256::MAX >> (256 - width)
}

pub fn total(values: impl IntoIterator<Item = U256>, width: u32) -> U256 {
    ring(values.into_iter().fold(U256::ZERO, U256::wrapping_add), width)
}

pub fn to_words(bits: &[bool]) -> Vec<u64> {
    bits.chunks(64).map(|word| word.iter().rev().fold(0, |word, &bit| word << 1 | u64::from(bit))).collect()
}

/// Unpacks a plane, and checks that nothing is set past the last row.
pub fn from_words(rows: usize, words: &[u64]) -> Vec<bool> {
    let bits = Vec::from_iter((0..rows).map(|row| words[row / 64] >> (row % 64) & 1 == 1));
    assert_eq!(to_words(&bits), words);
    bits
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u64() as usize % bound
    }

    pub fn bits(&mut self, rows: usize) -> Vec<bool> {
        (0..rows).map(|_| self.below(2) == 1).collect()
    }

    pub fn planes(&mut self, count: usize, rows: usize) -> Vec<Vec<bool>> {
        (0..count).map(|_| self.bits(rows)).collect()
    }

    pub fn numbers(&mut self, rows: usize, width: u32) -> Vec<U256> {
        let mut number = || (0..4).fold(U256::ZERO, |high, _| high << 64 | U256::from(self.0.next_u64()));
        (0..rows).map(|_| ring(number(), width)).collect()
    }
}

/// Runs one thread for each member. Returns what each party returns, and every member's counters. The analyst's number
/// follows the members'.
pub fn run_on<T: Send>(
    scheme: Scheme,
    meshes: &[Mesh],
    party: impl Fn(usize, &mut dyn Protocol) -> T + Sync,
) -> (Vec<T>, Vec<Counters>) {
    /// Keeps the others from waiting for a party whose assertion failed.
    struct Abort<'a>(&'a Mesh);
    impl Drop for Abort<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                self.0.abort(STREAM.job, "a party panicked");
            }
        }
    }
    let run = |mesh: &Mesh| {
        let _abort = Abort(mesh);
        let mut protocol = scheme.start(mesh.stream(STREAM)).unwrap();
        (party(mesh.me(), &mut *protocol), protocol.counters())
    };
    let deal = |mesh: &Mesh| {
        let _abort = Abort(mesh);
        scheme.deal(mesh.stream(STREAM)).unwrap()
    };
    std::thread::scope(|scope| {
        let dealer = scheme.dealer().map(|dealer| scope.spawn(move || deal(&meshes[dealer])));
        let threads = Vec::from_iter(meshes[..scheme.parties()].iter().map(|mesh| scope.spawn(|| run(mesh))));
        let (results, mut counters): (_, Vec<_>) = threads.into_iter().map(|thread| thread.join().unwrap()).unzip();
        // The model has one count of gates for all members.
        let gates = counters[0];
        let dealt = dealer.map(|thread| thread.join().unwrap());
        counters.extend(dealt.map(|Counters { bytes_sent, rounds, .. }| Counters { bytes_sent, rounds, ..gates }));
        (results, counters)
    })
}

pub fn run_counted<T: Send>(
    scheme: Scheme,
    party: impl Fn(usize, &mut dyn Protocol) -> T + Sync,
) -> (Vec<T>, Vec<Counters>) {
    run_on(scheme, &memory(scheme.members() + 1), party)
}

pub fn run<T: Send>(scheme: Scheme, party: impl Fn(usize, &mut dyn Protocol) -> T + Sync) -> Vec<T> {
    run_counted(scheme, party).0
}

/// Returns a scheme with the same shares and openings, for the steps around those under test. It spares the base OTs.
fn stand_in(scheme: Scheme) -> Scheme {
    if scheme == Scheme::Two { "dealer:2".parse().unwrap() } else { scheme }
}

/// Returns each party's shares of some planes.
pub fn share_planes(scheme: Scheme, planes: &[Vec<bool>]) -> Vec<Vec<Bits>> {
    let inputs = Vec::from_iter(planes.iter().map(|plane| scheme.share_planes(plane.len(), &[to_words(plane)])));
    (0..scheme.parties())
        .map(|party| inputs.iter().map(|input| input[party].plane(0, 0..input[party].rows()).unwrap()).collect())
        .collect()
}

/// Returns each party's shares of some numbers. Rings wider than an owner's are reached through bits.
pub fn share_numbers(scheme: Scheme, values: &[U256], width: u32) -> Vec<Numbers> {
    if width <= 128 {
        let inputs = scheme.share_numbers(values.iter().map(|value| value.as_i128()));
        return inputs.iter().map(|input: &SharedInput| input.numbers(width, 0..values.len()).unwrap()).collect();
    }
    let planes = Vec::from_iter((0..width).map(|bit| values.iter().map(|&value| value >> bit & 1 == 1).collect()));
    let planes = share_planes(scheme, &planes);
    run(stand_in(scheme), |me, protocol| {
        protocol.convert(&[Convert::BitsToArithmetic { bits: refs(&planes[me]), width }]).unwrap().remove(0)
    })
}

pub fn refs<T>(items: &[T]) -> Vec<&T> {
    items.iter().collect()
}

/// Returns the one value that all parties have.
pub fn agreed<T: PartialEq + Debug>(mut results: Vec<T>) -> T {
    assert!(results.windows(2).all(|pair| pair[0] == pair[1]), "the parties disagree");
    results.remove(0)
}

pub type Shares = (Vec<Bits>, Vec<Numbers>);
pub type Plain = (Vec<Vec<bool>>, Vec<Vec<U256>>);

/// Every party opens from another pair of components, so that they agree only if the replicas do.
pub fn reveal(scheme: Scheme, shares: &[Shares]) -> Plain {
    agreed(run(stand_in(scheme), |me, protocol| {
        let opened = protocol.open(Reason::AllowedLeak, &refs(&shares[me].0), &refs(&shares[me].1)).unwrap();
        let planes = opened.planes.iter().map(|(rows, words)| from_words(*rows, words)).collect();
        (planes, opened.numbers.iter().map(|values| values.to_vec()).collect())
    }))
}

pub fn price(scheme: Scheme, operations: &[Operation]) -> Cost {
    let model = scheme.cost_model();
    let mut cost = Cost::new(model.senders());
    scheme.charge_start(&mut cost);
    for operation in operations {
        model.charge(operation, &mut cost);
    }
    cost
}

pub fn predicted(cost: &Cost) -> Vec<Counters> {
    let Cost { and_gates, multiplications, .. } = *cost;
    let party = |(&bytes_sent, &rounds)| Counters { bytes_sent, rounds, and_gates, multiplications };
    cost.bytes.iter().zip(&cost.clocks).map(party).collect()
}

/// Does what [`run`] does, and checks that every party's counters are just what the model says of `operations`.
pub fn run_priced<T: Send>(
    scheme: Scheme,
    operations: &[Operation],
    party: impl Fn(usize, &mut dyn Protocol) -> T + Sync,
) -> Vec<T> {
    let (results, counters) = run_counted(scheme, party);
    assert_eq!(counters, predicted(&price(scheme, operations)), "{scheme:?} {operations:?}");
    results
}
