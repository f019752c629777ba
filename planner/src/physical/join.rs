//! Chooses the algorithm of a join.
//!
//! Most joins form no pairs of rows. Each row of one side, the *receiver*, gets the one row of the *sender* that matches
//! it, or aggregates over all that do. [`choose_join`] picks the way in which those values travel. Only a join whose
//! keys repeat on both sides, and whose rows are wanted, must form pairs, and [`choose_pairing`] picks how.

use orq_cost::{DIGIT_BITS, bits_for};

use super::condition::{Band, LEFT, RIGHT, by_side};
use super::optimizer::Optimizer;
use super::orders::{SideOrder, merged_price, range_price};
use super::sort::{hashed_width, sort_price};
use crate::limits::MAX_PAIRS;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, Reducer};
use crate::rewrite::{Rule, Rules};

/// A larger lookup table takes too many nodes to plan.
const MAX_TABLE_CELLS: usize = 1 << 20;

/// A nested loop makes gates for each row of its tiny side, which must have no more than these.
const MAX_LOOPED_ROWS: usize = 64;

/// Its large side must have at least these. A sort of fewer costs little, and is stored for later queries.
const MIN_ROWS_FOR_LOOP: usize = 2048;

/// A guess at the bits of the widest sum that a nested loop takes.
const LOOPED_SUM_BITS: usize = 44;

/// Up to this many pairs are all formed even under a stated bound, which then counts just the rows that match.
const FEW_PAIRS: u128 = 1 << 18;

/// An expansion costs about as much for each row as this many pairs do.
const EXPANSION_OVERHEAD: usize = 32;

/// The guesses at the gates that a pair takes beside comparing its keys, and at all those of an expansion's pair.
const GATES_FOR_PAIR: usize = 16;
const GATES_FOR_EXPANDED_PAIR: f64 = 64.0;

/// A guess at the bits of the aggregates that a join carries.
const AGGREGATE_BITS: usize = 64;

/// Pairs past the limit are priced this many times higher, so that any other join order wins.
const PENALTY_PAST_LIMIT: f64 = 1e3;

/// How values travel from the senders to the receivers that match them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinAlgorithm {
    /// Nothing matches.
    Empty,
    /// There is no key, so every sender matches every receiver.
    Broadcast,
    /// Both sides are the same rows with the same keys, which one sort gathers into runs.
    Runs,
    /// A table has an entry for each value of a small key. The key's `low_bits` pick a column, and the rest a row.
    LookupTable { entries: usize, low_bits: usize },
    /// Each row of a tiny side is compared with all rows of the other.
    NestedLoop,
    /// No key repeats on either side, so one sort of both puts each sender right before its receiver.
    Neighbours,
    /// The senders' values are collected onto the range of the key, and spread from there.
    Range,
    /// One sort puts a bracket of one side's row around the other side's rows that have its key.
    Alignment(Sweep),
    /// An alignment whose brackets open at the low end of a band and close at its high end.
    BandAlignment(Sweep),
}

/// The direction in which prefix sums carry values along an alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// The senders are the brackets.
    Spread,
    /// The receivers are the brackets.
    Collect,
}

impl Sweep {
    /// Brackets are sorted twice, so the smaller side makes them.
    pub fn cheaper(rows: [usize; 2]) -> Sweep {
        if rows[RIGHT] <= rows[LEFT] { Sweep::Spread } else { Sweep::Collect }
    }

    /// A scan for extremes works only inside brackets.
    pub fn to_carry(payload: Payload, rows: [usize; 2]) -> Sweep {
        if payload == Payload::Extremes { Sweep::Collect } else { Sweep::cheaper(rows) }
    }

    /// Takes what a receiver and a sender have, and gives that of the brackets and then that of the points.
    pub fn brackets_first<T>(self, sides: [T; 2]) -> [T; 2] {
        let [receiver, sender] = sides;
        match self {
            Sweep::Spread => [sender, receiver],
            Sweep::Collect => [receiver, sender],
        }
    }
}

/// What a join must carry to each receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// About this many planes, from at most one sender.
    Planes(usize),
    Sums,
    /// Minima, maxima or user-defined aggregates, which take a segmented scan.
    Extremes,
}

impl Payload {
    pub fn of(aggregates: &[(ColumnId, Aggregate)]) -> Payload {
        let needs_scan = |reducer| matches!(reducer, Reducer::Min | Reducer::Max | Reducer::User(_));
        if aggregates.iter().any(|(_, aggregate)| needs_scan(aggregate.reducer)) {
            Payload::Extremes
        } else {
            Payload::Sums
        }
    }
}

/// The public facts of a join. The left side receives, and the right side sends.
pub struct JoinFacts<'a> {
    pub rows: [usize; 2],
    pub key_bits: usize,
    /// How many values the key can take.
    pub key_domain: usize,
    pub key_traits: KeyTraits,
    pub payload: Payload,
    pub orders: [SideOrder; 2],
    /// Whether the alignment of the sides is free, because this query has it already or the parties have stored it.
    /// Finding out takes planning time, so it is asked only where the answer matters.
    pub is_aligned: &'a dyn Fn() -> bool,
    /// What an alignment costs beyond its price because it must wait for an earlier join to fetch its key.
    pub sort_delay: f64,
}

/// What is known of the keys once they are encoded. The search for a join order comes earlier, and assumes none of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyTraits {
    /// One side has no row whose key could match.
    pub never_match: bool,
    /// The key has no planes.
    pub is_empty: bool,
    /// Both sides are the same rows with the same keys.
    pub is_self_join: bool,
    /// Each side's key is a stored key of a table without padding, so it is unique among all rows, valid or not.
    pub is_stored_unique: bool,
    /// The side that has the point, if the sides must match in a band too.
    pub band_point: Option<usize>,
}

/// The algorithm of a join that forms no pairs. Those that a special case allows come first, and an alignment serves
/// every case.
pub fn choose_join(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>) -> JoinAlgorithm {
    let rules = optimizer.rules;
    let traits = facts.key_traits;
    if traits.never_match {
        return JoinAlgorithm::Empty;
    }
    if let Some(side) = traits.band_point {
        return JoinAlgorithm::BandAlignment(if side == LEFT { Sweep::Spread } else { Sweep::Collect });
    }
    if traits.is_empty {
        return JoinAlgorithm::Broadcast;
    }
    let planes = if let Payload::Planes(planes) = facts.payload { planes } else { AGGREGATE_BITS };
    let through_range = range_price(optimizer, facts.rows, facts.orders, planes)
        .filter(|&price| price < aligned_price(optimizer, facts, facts.key_bits, planes));
    if traits.is_self_join && through_range.is_none() && rules.allows(Rule::SortReuse) {
        return JoinAlgorithm::Runs;
    }
    let looping = nested_loop_price(optimizer, facts, planes);
    let by_order = || through_range.unwrap_or_else(|| aligned_price(optimizer, facts, facts.key_bits, planes));
    if let Payload::Planes(planes) = facts.payload
        && let Some(table) = best_table(optimizer, facts, planes)
        && table.price < by_order().min(looping.unwrap_or(f64::INFINITY))
    {
        return JoinAlgorithm::LookupTable { entries: facts.key_domain, low_bits: table.low_bits };
    }
    if looping.is_some_and(|price| price < by_order()) {
        return JoinAlgorithm::NestedLoop;
    }
    if through_range.is_some() {
        return JoinAlgorithm::Range;
    }
    if matches!(facts.payload, Payload::Planes(_)) && traits.is_stored_unique {
        let key_bits = hashed_width(rules, facts.key_bits, facts.rows[LEFT] + facts.rows[RIGHT]);
        let price = neighbours_price(optimizer, facts.rows, key_bits, planes);
        if price < aligned_price(optimizer, facts, key_bits, planes) && rules.allows(Rule::UniqueJoin) {
            return JoinAlgorithm::Neighbours;
        }
    }
    JoinAlgorithm::Alignment(Sweep::to_carry(facts.payload, facts.rows))
}

/// Whether an alignment is made by merging its sides' orders. The brackets come first.
pub fn prefers_merge(optimizer: &Optimizer<'_>, rows: [usize; 2], sides: [SideOrder; 2], key_bits: usize) -> bool {
    merged_price(optimizer, rows, sides, key_bits).is_some_and(|price| {
        let all = 2 * rows[0] + rows[1];
        price < sort_price(optimizer, all, hashed_width(optimizer.rules, key_bits, all))
    })
}

/// The price of carrying `planes` by the algorithm that [`choose_join`] picks. An alignment's price bounds that of the
/// special cases, which only [`KeyTraits`] reveal.
pub(super) fn join_price(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>, planes: usize) -> f64 {
    match choose_join(optimizer, facts) {
        JoinAlgorithm::LookupTable { low_bits, .. } => table_price(optimizer, facts, planes, low_bits),
        JoinAlgorithm::NestedLoop => nested_loop_price(optimizer, facts, planes).unwrap_or(f64::INFINITY),
        JoinAlgorithm::Range => range_price(optimizer, facts.rows, facts.orders, planes).unwrap_or(f64::INFINITY),
        _ => aligned_price(optimizer, facts, facts.key_bits, planes),
    }
}

fn aligned_price(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>, key_bits: usize, planes: usize) -> f64 {
    if (facts.is_aligned)() {
        return optimizer.prices.sweep(alignment_rows(facts.rows), facts.rows[LEFT], planes);
    }
    let by_sorting = facts.sort_delay + alignment_price(optimizer, facts.rows, key_bits, planes);
    let sweep = Sweep::to_carry(facts.payload, facts.rows);
    let merging =
        merged_price(optimizer, sweep.brackets_first(facts.rows), sweep.brackets_first(facts.orders), facts.key_bits);
    let carrying = optimizer.prices.sweep(alignment_rows(facts.rows), facts.rows[LEFT], planes);
    merging.map_or(by_sorting, |merging| by_sorting.min(merging + carrying))
}

/// The price of making an alignment and carrying `planes` along it to the left side.
pub(super) fn alignment_price(optimizer: &Optimizer<'_>, rows: [usize; 2], key_bits: usize, planes: usize) -> f64 {
    let all = alignment_rows(rows);
    let sort = sort_price(optimizer, all, hashed_width(optimizer.rules, key_bits, all));
    sort + optimizer.prices.sweep(all, rows[LEFT], planes)
}

/// The smaller side counts twice, as it opens and closes the brackets.
fn alignment_rows(rows: [usize; 2]) -> usize {
    rows[LEFT].saturating_add(rows[RIGHT]).saturating_add(rows[LEFT].min(rows[RIGHT]))
}

fn neighbours_price(optimizer: &Optimizer<'_>, rows: [usize; 2], key_bits: usize, planes: usize) -> f64 {
    let prices = &optimizer.prices;
    let all = rows[LEFT] + rows[RIGHT];
    let permuting = prices.permuted_bits(all * (key_bits + 2 * planes));
    let comparing = (all * key_bits) as f64 * prices.gate;
    sort_price(optimizer, all, key_bits) + permuting + comparing
}

/// The price of a nested loop, if one side is tiny. It carries sums only to that side, and no extremes.
fn nested_loop_price(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>, planes: usize) -> Option<f64> {
    let prices = &optimizer.prices;
    let tiny = facts.rows[LEFT].min(facts.rows[RIGHT]);
    let large = facts.rows[LEFT].max(facts.rows[RIGHT]);
    if tiny > MAX_LOOPED_ROWS || large < MIN_ROWS_FOR_LOOP || !optimizer.rules.allows(Rule::LookupJoin) {
        return None;
    }
    let lookup = |entries: usize| prices.gate + entries as f64 * prices.entry;
    let carrying = match facts.payload {
        Payload::Planes(_) => planes as f64 * lookup(tiny),
        Payload::Sums if tiny == facts.rows[LEFT] && prices.has_cheap_inner_products => {
            (tiny * LOOPED_SUM_BITS) as f64 * prices.convert
        }
        Payload::Sums | Payload::Extremes => return None,
    };
    let values = 1 << DIGIT_BITS;
    let for_digit = (values - DIGIT_BITS - 1 + tiny) as f64 * prices.gate + tiny as f64 * lookup(values);
    Some(large as f64 * (facts.key_bits.div_ceil(DIGIT_BITS) as f64 * for_digit + carrying))
}

struct PricedTable {
    low_bits: usize,
    price: f64,
}

/// The lookup table whose split of the key takes the fewest gates, unless no table is allowed.
fn best_table(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>, planes: usize) -> Option<PricedTable> {
    let entries = facts.key_domain;
    if entries.saturating_mul(planes) > MAX_TABLE_CELLS || !optimizer.rules.allows(Rule::LookupJoin) {
        return None;
    }
    let low_bits = (0..=bits_for(entries) as usize).min_by_key(|&low_bits| table_gates(entries, planes, low_bits))?;
    Some(PricedTable { low_bits, price: table_price(optimizer, facts, planes, low_bits) })
}

/// The gates that one row takes to write into a lookup table or to read it.
fn table_gates(entries: usize, planes: usize, low_bits: usize) -> usize {
    entries.min(1 << low_bits) + entries.div_ceil(1 << low_bits) * (planes + 1)
}

fn table_price(optimizer: &Optimizer<'_>, facts: &JoinFacts<'_>, planes: usize, low_bits: usize) -> f64 {
    let prices = &optimizer.prices;
    let rows = facts.rows[LEFT] as f64 + facts.rows[RIGHT] as f64;
    let cells = (facts.key_domain * planes) as f64;
    let gates = rows * table_gates(facts.key_domain, planes, low_bits) as f64 + cells;
    gates * prices.gate + rows * cells * prices.entry
}

/// How a many-to-many join forms its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairingAlgorithm {
    /// A nested-loop join tests every pair.
    AllPairs,
    /// An oblivious expansion forms only the pairs that match, in a public number of rows.
    Expansion,
}

/// The public facts of a many-to-many join.
pub struct PairingFacts {
    pub rows: [usize; 2],
    /// Keys and domains allow at most this many pairs to match.
    pub public_bound: usize,
    /// Whether a sort can find the matches, by keys or by a band.
    pub is_sortable: bool,
}

pub struct Pairing {
    /// There is no algorithm for a join that is past the limit.
    pub algorithm: Option<PairingAlgorithm>,
    /// The most pairs that may match.
    pub bound: usize,
    /// Whether that bound is the analyst's `max_join_rows`, so that the query must check it.
    pub is_stated: bool,
    /// The most pairs that any join may form.
    pub limit: usize,
}

impl PairingFacts {
    pub fn pairs(&self) -> u128 {
        self.rows[LEFT] as u128 * self.rows[RIGHT] as u128
    }
}

pub fn choose_pairing(optimizer: &Optimizer<'_>, facts: &PairingFacts) -> Pairing {
    let max_join_rows = optimizer.options.max_join_rows;
    let stated = max_join_rows.filter(|&stated| stated < facts.public_bound);
    let bound = stated.unwrap_or(facts.public_bound);
    let limit = MAX_PAIRS.max(max_join_rows.unwrap_or(0));

    let pairs = facts.pairs();
    let too_many_pairs = pairs > limit as u128;
    let expanded_rows = bound as u128 + facts.rows[LEFT] as u128 + facts.rows[RIGHT] as u128;
    let expansion_is_cheaper = expanded_rows * (EXPANSION_OVERHEAD as u128) < pairs;
    let prefers_expansion = too_many_pairs || (pairs > FEW_PAIRS && expansion_is_cheaper);
    let may_expand = facts.is_sortable && (stated.is_some() || bound <= limit || expansion_is_cheaper);
    let algorithm = if prefers_expansion && may_expand {
        Some(PairingAlgorithm::Expansion)
    } else if too_many_pairs {
        None
    } else {
        Some(PairingAlgorithm::AllPairs)
    };
    Pairing { algorithm, bound, is_stated: stated.is_some(), limit }
}

/// Whether a condition that takes several sorts to match is worth them. With a tiny side, all pairs are cheaper.
pub fn prefers_several_sorts(rows: [usize; 2]) -> bool {
    let [left, right] = rows.map(|rows| rows as u128);
    let pairs = left * right;
    pairs > MAX_PAIRS as u128 || pairs > (left + right) * EXPANSION_OVERHEAD as u128
}

pub(super) fn all_pairs_price(optimizer: &Optimizer<'_>, pairs: usize, key_bits: usize) -> f64 {
    let penalty = if pairs > MAX_PAIRS { PENALTY_PAST_LIMIT } else { 1.0 };
    pairs as f64 * (key_bits + GATES_FOR_PAIR) as f64 * optimizer.prices.gate * penalty
}

pub(super) fn expansion_price(optimizer: &Optimizer<'_>, rows: [usize; 2], bound: usize) -> f64 {
    let pairs = (bound as f64 + rows[LEFT] as f64 + rows[RIGHT] as f64) * EXPANSION_OVERHEAD as f64;
    pairs * GATES_FOR_EXPANDED_PAIR * optimizer.prices.gate
}

/// The price of repeating rows into so many slots, which takes one of an expansion's two sorts.
pub fn repeating_price(optimizer: &Optimizer<'_>, slots: usize) -> f64 {
    expansion_price(optimizer, [0, 0], slots) / 2.0
}

/// How a sort matches what a condition asks beyond equal keys.
#[derive(Debug)]
pub enum ResidualMatch {
    /// The condition asks nothing more.
    KeysOnly,
    Band(Band),
    /// The matches of `left <> right` are all the matches less those where the two are equal.
    Unequal([Expr; 2]),
}

/// The way to match the `residual` condition by sorting and to carry these aggregates, if there is one.
pub fn choose_residual(
    rules: &Rules,
    residual: &[Expr],
    sides: &[ColumnSet; 2],
    rows: [usize; 2],
    aggregates: &[(ColumnId, Aggregate)],
) -> Option<ResidualMatch> {
    if residual.is_empty() {
        return Some(ResidualMatch::KeysOnly);
    }
    let has_distinct = aggregates.iter().any(|(_, aggregate)| !aggregate.distinct.is_empty());
    if has_distinct || !rules.allows(Rule::BandJoin) {
        return None;
    }
    let has_extremes = Payload::of(aggregates) == Payload::Extremes;
    if let [term] = residual
        && let Some((Func::Not, [inner])) = term.as_call()
        && !has_extremes
        && !term.may_fail()
        && let Some((Func::Equal, args)) = inner.as_call()
    {
        return Some(ResidualMatch::Unequal(by_side(args, sides)?.map(Expr::clone)));
    }
    // The larger side is better sorted once, as the points. But only senders that are points allow a scan for extremes.
    let point_sides = if has_extremes || rows[LEFT] <= rows[RIGHT] { [RIGHT, LEFT] } else { [LEFT, RIGHT] };
    point_sides.into_iter().find_map(|side| Band::of(residual, sides, side)).map(ResidualMatch::Band)
}
