//! Chooses how to sort: the algorithm, the width of a hashed key, and whether a merge will do.

use orq_cost::{MAX_ROWS, SortAlgorithm, SortShape, Ties, bits_for};
use orq_meter::spend;

use super::optimizer::Optimizer;
use super::prices::{PricedSort, Prices, SortFacts};
use crate::options::SortChoice;
use crate::rewrite::{Rule, Rules};

/// Any two of `n` keys collide under a hash of `2 log n` plus this many bits with a chance below `2^-49`, which
/// leaves `2^-40` for a query with 512 hashed sorts.
const HASH_SECURITY_BITS: u32 = 48;

/// The steps of planning that it takes to price one algorithm, besides one for each bit of the key.
const STEPS_FOR_PRICE: usize = 200;

/// The cheapest of the sorting algorithms that the analyst allows.
pub fn choose_sort(optimizer: &Optimizer<'_>, facts: SortFacts) -> PricedSort {
    let mut chosen = optimizer.chosen_sorts.borrow_mut();
    *chosen.entry(facts).or_insert_with(|| cheapest(&optimizer.prices, facts, &algorithms(optimizer)))
}

fn algorithms(optimizer: &Optimizer<'_>) -> Vec<SortAlgorithm> {
    let mut quick = Vec::from([false, true].map(|shallow| SortAlgorithm::Quick { shallow }));
    if optimizer.prices.compares_digits {
        quick.extend([false, true].map(|shallow| SortAlgorithm::Digits { shallow }));
    }
    let network = [false, true].map(|shallow| SortAlgorithm::Network { shallow });
    let radix = [1, 2, 3, 4, 5].map(|digit| SortAlgorithm::Radix { digit });
    match optimizer.options.sort {
        SortChoice::Auto => [&quick[..], &radix, &network].concat(),
        SortChoice::Quick => quick,
        SortChoice::Radix => radix.to_vec(),
        SortChoice::Network => network.to_vec(),
    }
}

/// Of equally cheap algorithms, the first wins.
fn cheapest(prices: &Prices<'_>, facts: SortFacts, algorithms: &[SortAlgorithm]) -> PricedSort {
    spend(algorithms.len() * (STEPS_FOR_PRICE + facts.key_bits));
    let mut best = prices.sort(facts, algorithms[0]);
    for &algorithm in &algorithms[1..] {
        let priced = prices.sort(facts, algorithm);
        if priced.price < best.price {
            best = priced;
        }
    }
    best
}

/// The price of a stable sort of all rows.
pub(super) fn sort_price(optimizer: &Optimizer<'_>, rows: usize, key_bits: usize) -> f64 {
    // Sizes past the limit are refused later, and here need only look dear.
    let sortable = rows.min(MAX_ROWS);
    let excess = rows.max(1) as f64 / sortable.max(1) as f64;
    choose_sort(optimizer, SortFacts::stable(sortable, key_bits)).price * excess
}

/// What a sort costs beyond its price if it waits for another, and so shares no rounds with it.
pub(super) fn sort_delay(optimizer: &Optimizer<'_>, rows: usize, key_bits: usize) -> f64 {
    let sort = choose_sort(optimizer, SortFacts::stable(rows.min(MAX_ROWS), key_bits));
    optimizer.prices.unshared_rounds(sort.rounds as f64)
}

/// The bits by which `rows` keys of `width` bits are matched. They are fewer where a hash is shorter than the key.
pub fn hashed_width(rules: &Rules, width: usize, rows: usize) -> usize {
    if !rules.allows(Rule::HashKeys) {
        return width;
    }
    width.min((HASH_SECURITY_BITS + 2 * bits_for(rows)) as usize)
}

/// An alignment whose points are sorted already.
pub struct MergeFacts {
    /// The rows of the whole alignment.
    pub rows: usize,
    pub key_bits: usize,
    /// The planes that each row carries through the merge.
    pub planes: usize,
    /// The openers and closers of the brackets, which must be sorted first.
    pub bracket_rows: usize,
    /// Whether an online member sorts the brackets in the clear, which costs next to nothing.
    pub agent_sorts_brackets: bool,
}

/// The merge that makes an alignment, if that is cheaper than sorting all its rows and the analyst allows networks.
pub fn choose_merge(optimizer: &Optimizer<'_>, facts: &MergeFacts) -> Option<SortShape> {
    let prices = &optimizer.prices;
    let merges = [false, true].map(|shallow| SortAlgorithm::Merge { shallow });
    let merge = cheapest(prices, SortFacts::stable(facts.rows, facts.planes), &merges);
    if !matches!(optimizer.options.sort, SortChoice::Auto | SortChoice::Network) {
        return None;
    }
    let mut price = prices.permuted_bits(facts.rows * facts.planes) + merge.price;
    if !facts.agent_sorts_brackets {
        price += sort_price(optimizer, facts.bracket_rows, facts.key_bits);
    }
    let is_cheaper = price < sort_price(optimizer, facts.rows, facts.key_bits);
    (is_cheaper && optimizer.rules.allows(Rule::MergeRuns)).then_some(merge.shape)
}

/// Whether a grouping's aggregates should move back to its keys, in place of moving those to the aggregates.
pub fn prefers_keys_in_place(rules: &Rules, key_bits: usize, aggregate_bits: usize) -> bool {
    aggregate_bits + 1 < key_bits && rules.allows(Rule::KeysInPlace)
}

/// Whether the `kept` rows of a sort should fetch their text afterwards, in place of permuting that of all rows.
pub fn prefers_late_fetch(optimizer: &Optimizer<'_>, kept: usize, text_planes: usize) -> bool {
    let prices = &optimizer.prices;
    let planes = text_planes as f64;
    let fetching = kept as f64 * (prices.permute + prices.reshare + planes * prices.entry);
    kept > 0 && fetching < planes * prices.permute && optimizer.rules.allows(Rule::LateFetch)
}

/// Some columns that have come from one row of a smaller relation.
pub struct SourceFacts {
    pub rows: usize,
    pub bits: usize,
}

impl SourceFacts {
    fn number_bits(&self) -> usize {
        bits_for(self.rows) as usize
    }

    /// Whether the `kept` rows of a sort of `rows` rows should get these columns from their source by its row number.
    /// That saves the join that would have spread them.
    pub fn late_fetch_pays(&self, optimizer: &Optimizer<'_>, rows: usize, kept: usize) -> bool {
        let prices = &optimizer.prices;
        let both = self.rows + kept;
        let sorting = sort_price(optimizer, both, self.number_bits()) + sort_delay(optimizer, both, self.number_bits());
        let fetching = sorting + prices.sweep(both, kept, self.bits);
        fetching + prices.sweep(rows, rows, self.number_bits()) < prices.sweep(rows, rows, self.bits) / 2.0
    }
}

/// A sort, some of whose keys could be ranked at their sources.
pub struct RankFacts {
    pub rows: usize,
    /// So many leading rows must be in order. Without a limit, equal keys need only be adjacent.
    pub limit: Option<usize>,
    pub other_bits: usize,
    pub sources: Vec<SourceFacts>,
}

impl RankFacts {
    /// Ranks may also spare the keys their way to the sorted rows, unless something else reads them. So half of that
    /// counts.
    pub fn ranks_pay(&self, optimizer: &Optimizer<'_>) -> bool {
        let rows = self.rows.min(MAX_ROWS);
        let sorting = |rows: usize, bits: usize, limit: usize| match self.limit {
            Some(_) => choose_sort(optimizer, SortFacts { rows, key_bits: bits, limit, ties: Ties::Stable }).price,
            None => sort_price(optimizer, rows, hashed_width(optimizer.rules, bits, rows)),
        };
        let limit = self.limit.unwrap_or(rows).min(rows);
        let key_bits: usize = self.sources.iter().map(|source| source.bits).sum();
        let rank_bits: usize = self.sources.iter().map(SourceFacts::number_bits).sum();
        let by_keys =
            sorting(rows, self.other_bits + key_bits, limit) + optimizer.prices.sweep(rows, rows, key_bits) / 2.0;
        let mut by_ranks =
            sorting(rows, self.other_bits + rank_bits, limit) + optimizer.prices.sweep(rows, rows, rank_bits);
        for source in &self.sources {
            by_ranks +=
                sorting(source.rows, source.bits, source.rows) + sort_delay(optimizer, source.rows, source.bits);
        }
        by_ranks < by_keys
    }
}
