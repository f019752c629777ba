//! What the planner minimises: seconds on the chosen network, from the protocol's own cost model.

use std::cell::RefCell;

use orq_cost::{Conversion, Cost, CostModel, Gate, Keep, Network, Operation, Route, SortAlgorithm, SortShape, Ties};
use orq_meter::spend;
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::options::SortChoice;

/// Unit prices are read off operations of this many rows and bits, where framing does not count.
const SAMPLE_ROWS: usize = 1 << 20;
const SAMPLE_BITS: usize = 64;

/// With its price and its rounds.
type PricedSort = (SortShape, f64, u64);

pub struct Prices<'a> {
    model: &'a dyn CostModel,
    network: Network,
    choice: SortChoice,
    /// A step is charged this part of its rounds, because the steps that run beside it share them.
    round_share: f64,
    sorts: RefCell<FxHashMap<(usize, usize, usize, Ties), PricedSort>>,
    /// One AND gate.
    pub gate: f64,
    /// The local work of one more entry in a lookup, for one row.
    pub entry: f64,
    /// One bit of one row in a conversion to a ring, or a selection.
    pub select: f64,
    /// One bit of one row along a permutation, before it is shared again.
    pub travel: f64,
    /// Sharing that bit again.
    pub reshare: f64,
    /// Whether an inner product costs less than summing selections. It does where only its result is sent.
    pub has_cheap_inner_products: bool,
}

impl<'a> Prices<'a> {
    pub fn new(context: &Context<'a>, round_share: f64) -> Prices<'a> {
        let model = context.model;
        let network = context.options.network;
        let choice = context.options.sort;
        let [gate, entry, select, travel, reshare] = [0.0; 5];
        let mut prices = Prices {
            model,
            network,
            choice,
            round_share,
            sorts: RefCell::default(),
            gate,
            entry,
            select,
            travel,
            reshare,
            has_cheap_inner_products: false,
        };
        let rows = SAMPLE_ROWS;
        let cells = (SAMPLE_ROWS * SAMPLE_BITS) as f64;
        let unit = |operation: Operation| prices.bytes_and_work(&model.price(&operation)) / cells;
        let moved = |keep| {
            unit(Operation::ApplyPermutation {
                rows,
                route: Route::Forward,
                keep,
                planes: SAMPLE_BITS,
                widths: Vec::new(),
            })
        };
        let lookup = |entries| unit(Operation::Gates(vec![Gate::Lookup { rows, entries }]));
        let gate = unit(Operation::Gates(vec![Gate::And { rows, terms: 1 }; SAMPLE_BITS]));
        let entry = lookup(2 * SAMPLE_BITS) - lookup(SAMPLE_BITS);
        let select = unit(Operation::Convert(vec![Conversion::Select { rows, width: SAMPLE_BITS as u32 }]));
        let width = SAMPLE_BITS as u32;
        let has_cheap_inner_products = unit(Operation::Gates(vec![Gate::Dot { rows, width }]))
            < unit(Operation::Convert(vec![Conversion::SelectTotal { rows, width }]));
        let travel = moved(Keep::all(1));
        let whole = moved(Keep::all(rows));
        (prices.gate, prices.entry, prices.select, prices.travel, prices.reshare) =
            (gate, entry, select, travel, whole - travel);
        Prices { has_cheap_inner_products, ..prices }
    }

    fn bytes_and_work(&self, tally: &Cost) -> f64 {
        tally.mean_bytes() * self.network.seconds_per_byte() + tally.work / 1e9
    }

    pub fn rounds(&self, rounds: f64) -> f64 {
        rounds * self.round_share * self.network.seconds_per_round()
    }

    /// The cheapest of the allowed ways to sort, with its price.
    pub fn sort(&self, rows: usize, key_bits: usize, limit: usize, ties: Ties) -> (SortShape, f64) {
        let (shape, price, _) = self.sorts(rows, key_bits, limit, ties);
        (shape, price)
    }

    fn sorts(&self, rows: usize, key_bits: usize, limit: usize, ties: Ties) -> PricedSort {
        *self.sorts.borrow_mut().entry((rows, key_bits, limit, ties)).or_insert_with(|| {
            let both = [false, true];
            let quick = both.map(|shallow| SortAlgorithm::Quick { shallow });
            let network = both.map(|shallow| SortAlgorithm::Network { shallow });
            let radix = [1, 2, 3, 4, 5].map(|digit| SortAlgorithm::Radix { digit });
            let algorithms = match self.choice {
                SortChoice::Auto => [&quick[..], &radix, &network].concat(),
                SortChoice::Quick => quick.to_vec(),
                SortChoice::Radix => radix.to_vec(),
                SortChoice::Network => network.to_vec(),
            };
            self.cheapest(SortShape { rows, key_bits, limit, ties, algorithm: algorithms[0] }, &algorithms)
        })
    }

    fn cheapest(&self, shape: SortShape, algorithms: &[SortAlgorithm]) -> PricedSort {
        spend(algorithms.len() * (200 + shape.key_bits));
        let priced = |&algorithm: &SortAlgorithm| {
            let shape = SortShape { algorithm, ..shape };
            let tally = self.model.price(&Operation::Sort(shape));
            (shape, self.bytes_and_work(&tally) + self.rounds(tally.rounds() as f64), tally.rounds())
        };
        let cheaper = |best: PricedSort, next: PricedSort| if next.1 < best.1 { next } else { best };
        algorithms[1..].iter().map(priced).fold(priced(&algorithms[0]), cheaper)
    }

    pub fn full_sort(&self, rows: usize, key_bits: usize) -> f64 {
        // Sizes past the limit are refused later, and here need only look dear.
        let sortable = rows.min(orq_cost::MAX_ROWS);
        self.sort(sortable, key_bits, sortable, Ties::Stable).1 * (rows.max(1) as f64 / sortable.max(1) as f64)
    }

    /// What a sort costs beyond its price if it waits for another, and so shares no rounds with it.
    pub fn serial_sort(&self, rows: usize, key_bits: usize) -> f64 {
        let rows = rows.min(orq_cost::MAX_ROWS);
        let rounds = self.sorts(rows, key_bits, rows, Ties::Stable).2 as f64;
        rounds * self.network.seconds_per_round() - self.rounds(rounds)
    }

    /// Merging two runs of `planes` planes, unless the analyst chose another way to sort.
    pub fn merge(&self, rows: usize, planes: usize) -> Option<(SortShape, f64)> {
        let merges = [false, true].map(|shallow| SortAlgorithm::Merge { shallow });
        let shape = SortShape { rows, key_bits: planes, limit: rows, ties: Ties::Stable, algorithm: merges[0] };
        let (shape, price, _) = self.cheapest(shape, &merges);
        matches!(self.choice, SortChoice::Auto | SortChoice::Network).then_some((shape, price))
    }

    /// Carrying `bits` along an alignment of `rows` rows to `kept` of them.
    pub fn sweep(&self, rows: usize, kept: usize, bits: usize) -> f64 {
        (2.0 * rows as f64 * self.travel + kept as f64 * self.reshare) * bits as f64
    }
}
