//! A bit-sliced comparator of many pairs of rows at once: a ripple circuit, or a `shallow` tree of logarithmic depth.
//!
//! Of two different keys, the left is the smaller just if the right has a one in the highest place where they differ.
//! For equal keys the answer is some function of the key.

use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use orq_cost::Cost;

use crate::error::Result;
use crate::processor::{AlignedLines, CacheLine};
use crate::protocol::{Protocol, multiply_bits, single};
use crate::share::{Bits, ComparisonPlanes, DigitPairs, PairRun, Product, RowMajorBits};
use crate::simulation::{AndLayers, CostSimulation, TRANSPOSE_NS, need_scratch};

/// Many pairs are divided among lanes, each with a thread. All parties must divide alike, whatever cores they have.
const LANE_PAIRS: usize = 1 << 20;
const MAX_LANES: usize = 8;

/// Runs are cut to this length, so that lanes get nearly equal parts.
const MAX_RUN: usize = 1 << 16;

/// Rows to compare, by their public positions.
#[derive(Default)]
pub(super) struct Pairs {
    pub runs: Vec<PairRun>,
    pub count: usize,
}

/// The pairs that one lane compares.
#[derive(Clone, Copy)]
struct LanePairs<'a> {
    runs: &'a [PairRun],
    count: usize,
}

impl Pairs {
    pub fn clear(&mut self) {
        self.runs.clear();
        self.count = 0;
    }

    /// Pairs each of the rows `lefts` with the row `right`.
    #[inline]
    pub fn push(&mut self, mut lefts: Range<usize>, right: usize) {
        self.count += lefts.len();
        while !lefts.is_empty() {
            let rows = lefts.len().min(MAX_RUN);
            self.runs.push(PairRun { left: lefts.start as u32, rows: rows as u32, right: right as u32 });
            lefts.start += rows;
        }
    }

    /// Divides the pairs into at most `parts` nearly equal parts.
    fn divide(&self, parts: usize) -> Vec<LanePairs<'_>> {
        let mut divided = Vec::new();
        let mut first = 0;
        let mut pairs = 0;
        for (index, run) in self.runs.iter().enumerate() {
            pairs += run.rows as usize;
            if pairs * parts >= self.count || index + 1 == self.runs.len() {
                divided.push(LanePairs { runs: &self.runs[first..=index], count: pairs });
                first = index + 1;
                pairs = 0;
            }
        }
        divided
    }
}

/// The circuit that compares two keys.
#[derive(Clone, Copy)]
pub(super) struct Comparator {
    pub shallow: bool,
    /// Whether the keys have been expanded to one-hot digits.
    pub by_digits: bool,
}

impl Comparator {
    pub fn of_bits(shallow: bool) -> Comparator {
        Comparator { shallow, by_digits: false }
    }

    pub fn of_digits(shallow: bool) -> Comparator {
        Comparator { shallow, by_digits: true }
    }
}

/// Runs a comparator, and keeps its buffer from one batch of comparisons to the next.
pub(super) struct Comparer {
    comparator: Comparator,
    lane_pairs: usize,
    buffer: AlignedLines,
}

impl Comparer {
    pub fn new(comparator: Comparator) -> Comparer {
        Comparer { comparator, lane_pairs: LANE_PAIRS, buffer: AlignedLines::default() }
    }

    /// Returns for each pair whether the left key is the smaller. The key is not empty.
    pub fn less(&mut self, protocol: &mut dyn Protocol, key: &[RowMajorBits], pairs: &Pairs) -> Result<Bits> {
        let comparator = self.comparator;
        let lanes = (pairs.count / self.lane_pairs).min(MAX_LANES);
        let parts = if lanes > 1 && protocol.forks_freely() {
            pairs.divide(lanes)
        } else {
            vec![LanePairs { runs: &pairs.runs, count: pairs.count }]
        };
        // The first limb is the widest.
        let lines =
            |part: &LanePairs| if comparator.by_digits { 0 } else { ComparisonPlanes::lines_for(&key[0], part.count) };
        let needed: usize = parts.iter().map(lines).sum();
        if self.buffer.lines().len() < needed {
            // The old buffer goes first. The margin serves later levels of about the same size.
            self.buffer = AlignedLines::default();
            self.buffer = AlignedLines::new(needed + needed / 32);
        }
        if let [part] = parts[..] {
            return less(protocol, key, part, comparator, self.buffer.lines());
        }

        let mut forks = protocol.fork(parts.len());
        let mut free = self.buffer.lines();
        let answers: Result<Vec<Bits>> = thread::scope(|scope| {
            let mut threads = Vec::with_capacity(parts.len());
            for (part, fork) in parts.iter().zip(&mut forks) {
                let buffer = free.split_off_mut(..lines(part)).expect("the buffer has room for all parts");
                threads.push(scope.spawn(move || less(&mut **fork, key, *part, comparator, buffer)));
            }
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        protocol.join(forks);
        Ok(Bits::concat(&Vec::from_iter(&answers?)))
    }
}

/// Compares the pairs of one lane.
fn less(
    protocol: &mut dyn Protocol,
    key: &[RowMajorBits],
    pairs: LanePairs,
    comparator: Comparator,
    buffer: &mut [CacheLine],
) -> Result<Bits> {
    if comparator.by_digits {
        return protocol.less_by_digits(DigitPairs { key, runs: pairs.runs, count: pairs.count }, comparator.shallow);
    }
    if comparator.shallow {
        let mut places = Vec::new();
        for limb in key {
            let planes = ComparisonPlanes::load(limb, pairs.runs, pairs.count, buffer);
            places.extend((0..planes.bits()).map(|bit| planes.planes(bit)));
        }
        return tree(protocol, places);
    }

    // The ripple starts from the right key's lowest bit, which is the answer if only that bit differs.
    let mut answer = {
        let planes = ComparisonPlanes::load(&key[0], pairs.runs, pairs.count, buffer);
        let [_, lowest] = planes.planes(0);
        protocol.ripple(&planes, 1..planes.bits(), lowest)?
    };
    for limb in &key[1..] {
        let planes = ComparisonPlanes::load(limb, pairs.runs, pairs.count, buffer);
        answer = protocol.ripple(&planes, 0..planes.bits(), answer)?;
    }
    Ok(answer)
}

/// A span of places. With `y` the right key, the answer is the XOR over all places `i` of `y[i] XOR y[i + 1]`, counted
/// only if the keys are equal above `i`. A span has its part of that sum as `sum` and the ANDs in `pending`.
struct Span {
    sum: Bits,
    pending: Vec<(Bits, Bits)>,
    /// Whether the keys are equal all along the span. The lowest span never needs it.
    equal: Option<Bits>,
}

/// Whether the ANDs of span `index` of `count` must be taken now: it is the last span, or the lower one of a pair.
/// Those of a higher span wait and join its pair's, which saves a quarter of the gates.
fn is_due(index: usize, count: usize) -> bool {
    count == 1 || index.is_multiple_of(2) && index + 1 < count
}

/// Compares in logarithmic depth. `places` gives, from the lowest up, whether the keys differ and the right key's bit.
fn tree(protocol: &mut dyn Protocol, places: Vec<[Bits; 2]>) -> Result<Bits> {
    let layout = protocol.layout();
    let mut spans: Vec<Span> = Vec::with_capacity(places.len());
    for [differs, bit] in places {
        if let Some(below) = spans.last_mut() {
            below.sum.xor_assign(&bit);
        }
        let equal = (!spans.is_empty()).then(|| differs.not(layout));
        spans.push(Span { sum: bit, pending: Vec::new(), equal });
    }
    while spans.len() > 1 {
        let count = spans.len().div_ceil(2);
        let mut halves = std::mem::take(&mut spans).into_iter();
        let mut lower_equal = Vec::new();
        while let Some(low) = halves.next() {
            let Some(mut high) = halves.next() else {
                spans.push(low);
                break;
            };
            high.pending.push((high.equal.take().expect("only the lowest span lacks it"), low.sum));
            lower_equal.push(low.equal);
            spans.push(high);
        }

        let mut products = Vec::new();
        for (index, (span, lower)) in spans.iter().zip(&lower_equal).enumerate() {
            if is_due(index, count) {
                products.push(Product::And(span.pending.iter().map(|(x, y)| (x, y)).collect()));
            }
            if let Some(lower) = lower
                && let Some((higher, _)) = span.pending.last()
            {
                products.push(Product::And(vec![(higher, lower)]));
            }
        }
        let mut results = multiply_bits(protocol, &products)?.into_iter();
        for (index, (span, lower)) in spans.iter_mut().zip(&lower_equal).enumerate() {
            if is_due(index, count)
                && let Some(result) = results.next()
            {
                span.sum.xor_assign(&result);
                span.pending.clear();
            }
            span.equal = if lower.is_some() { results.next() } else { None };
        }
    }
    Ok(single(spans)?.sum)
}

/// Charges [`Comparer::less`] on `pairs` pairs, out of `rows` keys of `bits` bits.
pub(super) fn charge(
    model: &dyn CostSimulation,
    rows: usize,
    bits: usize,
    pairs: usize,
    shallow: bool,
    cost: &mut Cost,
) {
    let words = pairs as f64 * (bits.div_ceil(64) * model.components()) as f64;
    cost.work += words * TRANSPOSE_NS * if shallow { 2.0 } else { 1.0 };
    let planes = 2 * bits.min(64) + if shallow { 3 * bits } else { 2 };
    let held = (planes * pairs.div_ceil(8) + bits.div_ceil(64) * 8 * rows) * model.components();
    // The lists of runs and of segments take memory too.
    need_scratch(cost, (held + 12 * rows) as u64);
    for layers in layers(bits, shallow) {
        model.charge_and_layers(pairs, layers, cost);
    }
}

/// Lists the batches of ANDs that compare keys of `bits` bits.
pub(super) fn layers(bits: usize, shallow: bool) -> Vec<AndLayers> {
    if !shallow {
        return vec![AndLayers { times: bits - 1, ..AndLayers::once(1) }];
    }
    let mut pending = vec![0; bits];
    let mut layers = Vec::new();
    while pending.len() > 1 {
        let mut layer = AndLayers::once(pending.len() / 2 - 1);
        pending = pending.chunks(2).map(|pair| pair.get(1).map_or(pair[0], |high| high + 1)).collect();
        let count = pending.len();
        for (index, terms) in pending.iter_mut().enumerate() {
            if is_due(index, count) {
                layer.gates += 1;
                layer.terms += std::mem::take(terms);
            }
        }
        layers.push(layer);
    }
    layers
}

#[cfg(test)]
mod tests {
    use orq_net::{StreamId, memory};

    use super::*;
    use crate::opening::Reason;
    use crate::prg::{Prg, Seed};
    use crate::scheme::Scheme;

    #[test]
    fn lanes_and_runs_of_every_length_compare_alike() {
        let rows = 6000;
        let bits = 70;
        // The keys are distinct. Their ranks lie across two limbs, with noise below.
        let mut prg = Prg::new(&Seed::default(), 0);
        let ranks = prg.permutation(rows);
        let mut planes = vec![vec![0u64; rows.div_ceil(64)]; bits];
        for plane in &mut planes[..57] {
            prg.fill(plane);
        }
        for (row, place) in (0..rows).flat_map(|row| (0..13).map(move |place| (row, place))) {
            planes[57 + place][row / 64] |= u64::from(ranks[row] >> place & 1) << (row % 64);
        }
        let mut pairs = Pairs::default();
        let mut expected = Vec::new();
        for (right, length) in [5000, 1, 511, 512, 513, 3, 1024, 0, 2500, 7].into_iter().enumerate() {
            pairs.push(100..100 + length, right);
            expected.extend((100..100 + length).map(|left| ranks[left] < ranks[right]));
        }
        let shares = Scheme::Rep3.share_planes(rows, &planes);
        let party = |mesh: orq_net::Mesh| {
            let mut protocol = Scheme::Rep3.start(mesh.stream(StreamId { job: 1, shard: 0, lane: 0 })).unwrap();
            let planes = Vec::from_iter((0..bits).map(|bit| shares[mesh.me()].plane(bit, 0..rows).unwrap()));
            let key = Vec::from_iter(planes.chunks(64).map(|limb| RowMajorBits::new(&Vec::from_iter(limb))));
            for (shallow, lane_pairs) in [(false, LANE_PAIRS), (false, 1000), (true, 3000)] {
                let mut comparer = Comparer { lane_pairs, ..Comparer::new(Comparator::of_bits(shallow)) };
                let before = protocol.counters();
                let less = comparer.less(&mut *protocol, &key, &pairs).unwrap();
                assert!(protocol.counters().rounds - before.rounds < bits as u64, "lanes add no round");
                let (count, words) = protocol.open(Reason::Verdict, &[&less], &[]).unwrap().planes.remove(0);
                assert_eq!(Vec::from_iter((0..count).map(|at| words[at / 64] >> (at % 64) & 1 == 1)), expected);
            }
        };
        thread::scope(|scope| {
            for mesh in memory(3) {
                scope.spawn(|| party(mesh));
            }
        });
    }
}
