//! Chooses how to merge sorted runs, and how to get a table's order from those of its parts.

use std::ops::Range;

use orq_catalog::OrderForm;
use orq_cost::bits_for;
use orq_meter::spend;

use super::optimizer::Optimizer;
use super::sort::sort_price;

/// These are the rows in a block of the shorter run, and of the longer one.
const BLOCK_ROWS: [[usize; 2]; 6] = [[4, 4], [2, 4], [1, 4], [2, 8], [1, 8], [1, 16]];

/// A level takes about this many rounds beside its comparisons.
const LEVEL_ROUNDS: usize = 16;

/// Each level takes thousands of nodes to plan, and the later ones gain little.
const MAX_LEVELS: usize = 4;

/// Parts are merged in a tree of at most this depth. More parts than fit it are sorted together.
const MAX_DEPTH: usize = 3;

const STEPS_FOR_LEVEL: usize = 600;

/// How two sorted runs are merged. Each level cuts them into blocks, whose first rows are the runs of the next. Those
/// of the last level are sorted.
#[derive(Clone, Debug, PartialEq)]
pub struct MergePlan {
    /// Each level has the rows in a block of each run.
    pub levels: Vec<[usize; 2]>,
    pub price: f64,
}

/// The cheapest way to find each row's position in the merge of runs of these rows, with the permutation that takes it
/// there.
pub fn choose_block_merge(optimizer: &Optimizer<'_>, mut rows: [usize; 2], key_bits: usize) -> MergePlan {
    let sorting = |rows: [usize; 2]| sort_price(optimizer, rows[0] + rows[1], key_bits);
    let position_bits = bits_for(rows[0] + rows[1]) as usize;
    let mut best = MergePlan { levels: Vec::new(), price: sorting(rows) };
    let mut levels = Vec::new();
    let mut levels_price = 0.0;
    while levels.len() < MAX_LEVELS && rows[0].min(rows[1]) > 0 {
        spend(STEPS_FOR_LEVEL);
        let price_of = |rows, block_rows| level_price(optimizer, rows, block_rows, key_bits, position_bits);
        // What a level leaves is guessed to take levels of the first kind.
        let outlook = |block_rows: [usize; 2]| {
            let left = blocks_of(rows, block_rows);
            let half = (left[0] + left[1]).div_ceil(2);
            price_of(rows, block_rows) + 4.0 / 3.0 * price_of([half, half], BLOCK_ROWS[0])
        };
        let choices = BLOCK_ROWS.map(|[short, long]| if rows[0] <= rows[1] { [short, long] } else { [long, short] });
        let Some(block_rows) = choices.into_iter().min_by(|&a, &b| outlook(a).total_cmp(&outlook(b))) else { break };
        levels_price += price_of(rows, block_rows) + optimizer.prices.place(rows[0] + rows[1]);
        levels.push(block_rows);
        rows = blocks_of(rows, block_rows);
        let price = levels_price + sorting(rows) + optimizer.prices.permuted_bits((rows[0] + rows[1]) * position_bits);
        if price < best.price {
            best = MergePlan { levels: levels.clone(), price };
        }
    }
    best
}

fn blocks_of(rows: [usize; 2], block_rows: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|side| rows[side].div_ceil(block_rows[side]))
}

/// Each block fetches the keys of one of the other run, compares all pairs, and sends counts back.
fn level_price(
    optimizer: &Optimizer<'_>,
    rows: [usize; 2],
    block_rows: [usize; 2],
    key_bits: usize,
    position_bits: usize,
) -> f64 {
    let prices = &optimizer.prices;
    let blocks = blocks_of(rows, block_rows);
    let all_blocks = blocks[0] + blocks[1];
    let slots = block_rows[0].max(block_rows[1]) - 1;
    let mut price = prices.sweep(all_blocks, 0, slots * (key_bits + position_bits));
    for side in [0, 1] {
        let own = block_rows[side];
        let others = block_rows[1 - side] - 1;
        let counts = if others == 0 { 0 } else { own + others };
        let for_block = (others * key_bits + (own - 1) * position_bits) as f64 * prices.reshare
            + (own * others * (key_bits + 2)) as f64 * prices.gate
            + (counts * position_bits) as f64 * prices.select;
        price += blocks[side] as f64 * for_block;
    }
    let depth = if all_blocks < optimizer.shallow_rows() { bits_for(key_bits) as usize } else { key_bits };
    price + prices.rounds((LEVEL_ROUNDS + depth) as f64)
}

/// One part of the rows that are to be put in order.
#[derive(Clone, Copy, Debug)]
pub struct PartFacts {
    pub rows: usize,
    /// The form and the length of an order of its owner in which the rows are sorted, if there is one.
    pub order: Option<(OrderForm, usize)>,
}

/// How the rows of some parts get their order. The parts go by their places.
#[derive(Clone, Debug, PartialEq)]
pub enum RunTree {
    Owner(usize),
    Sort(Range<usize>),
    Merge(Box<[RunTree; 2]>),
}

pub struct RunPlan {
    pub tree: RunTree,
    pub price: f64,
}

/// The cheapest way to sort all these parts' rows. There is at least one part.
pub fn choose_run(optimizer: &Optimizer<'_>, parts: &[PartFacts], key_bits: usize) -> RunPlan {
    spend(parts.len());
    run_of(optimizer, parts, 0..parts.len(), key_bits, MAX_DEPTH)
}

fn run_of(optimizer: &Optimizer<'_>, all: &[PartFacts], span: Range<usize>, key_bits: usize, depth: usize) -> RunPlan {
    let prices = &optimizer.prices;
    let parts = &all[span.clone()];
    let rows: usize = parts.iter().map(|part| part.rows).sum();
    let position_bits = bits_for(rows) as usize;
    if let [PartFacts { order: Some((form, length)), .. }] = *parts {
        // A sweep along markers ranks the rows.
        let ranking = || prices.sweep(length, rows, position_bits) + prices.place(rows);
        return RunPlan {
            tree: RunTree::Owner(span.start),
            price: if form == OrderForm::Sorted { 0.0 } else { ranking() },
        };
    }
    let sort = RunPlan { tree: RunTree::Sort(span.clone()), price: sort_price(optimizer, rows, key_bits) };
    if depth == 0 || parts.iter().all(|part| part.order.is_none()) {
        return sort;
    }
    // The first run takes the parts that begin in the first half of the rows, and leaves at least one.
    let mut middle = span.start;
    let mut first_rows = 0;
    while middle == span.start || (middle + 1 < span.end && 2 * first_rows + all[middle].rows < rows) {
        first_rows += all[middle].rows;
        middle += 1;
    }
    let first = run_of(optimizer, all, span.start..middle, key_bits, depth - 1);
    let second = run_of(optimizer, all, middle..span.end, key_bits, depth - 1);
    let price = first.price + second.price + merged_runs_price(optimizer, [first_rows, rows - first_rows], key_bits);
    if price < sort.price { RunPlan { tree: RunTree::Merge(Box::new([first.tree, second.tree])), price } } else { sort }
}

/// The price of merging two runs whose rows have not yet been moved into their orders.
pub(super) fn merged_runs_price(optimizer: &Optimizer<'_>, rows: [usize; 2], key_bits: usize) -> f64 {
    let all = rows[0] + rows[1];
    let moving = optimizer.prices.permuted_bits(all * (key_bits + bits_for(all) as usize));
    moving + choose_block_merge(optimizer, rows, key_bits).price
}
