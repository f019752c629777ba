//! What the owners' orders are worth to a join: a merge in place of a sort, or a way through the key's range.

use orq_cost::{MAX_ROWS, bits_for};

use super::condition::{LEFT, RIGHT};
use super::merge::merged_runs_price;
use super::optimizer::Optimizer;
use super::sort::sort_price;
use crate::rewrite::Rule;

/// What is known of the order of one side's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SideOrder {
    /// Owners have sorted enough of the rows to make their order cheaper than a sort.
    pub sorted: Option<SortedSide>,
    pub map: Option<MapFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortedSide {
    /// The price of the order of all the side's rows.
    pub price: f64,
    /// Whether the parties have verified that no key repeats.
    pub is_unique: bool,
}

/// How a side's rows are mapped to the range of their key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MapFacts {
    pub range: usize,
    /// The lengths of the owners' orders among markers, and of those into slots.
    pub marked: usize,
    pub slotted: usize,
    /// The parties must sort so many rows among markers, in so many stretches.
    pub unmapped_rows: usize,
    pub unmapped_stretches: usize,
}

/// The price of making an alignment by merging its sides' orders, if one has any. The brackets come first.
pub(super) fn merged_price(
    optimizer: &Optimizer<'_>,
    rows: [usize; 2],
    sides: [SideOrder; 2],
    key_bits: usize,
) -> Option<f64> {
    let is_too_long = rows[0].saturating_mul(2).saturating_add(rows[1]) > MAX_ROWS;
    if is_too_long || sides.iter().all(|side| side.sorted.is_none()) || !optimizer.rules.allows(Rule::OwnerOrders) {
        return None;
    }
    let mut price = merged_runs_price(optimizer, [2 * rows[0], rows[1]], key_bits + 1);
    for (side, rows) in sides.iter().zip(rows) {
        price += side.sorted.map_or_else(|| sort_price(optimizer, rows, key_bits), |sorted| sorted.price);
    }
    // Openers and closers of one key are merged first, unless each key has just one of each.
    if !sides[0].sorted.is_some_and(|sorted| sorted.is_unique) {
        price += merged_runs_price(optimizer, [rows[0], rows[0]], key_bits + 1);
    }
    Some(price)
}

/// The price of carrying `planes` from the right side to the left through the key's range, if a side is mapped to it.
pub(super) fn range_price(
    optimizer: &Optimizer<'_>,
    rows: [usize; 2],
    sides: [SideOrder; 2],
    planes: usize,
) -> Option<f64> {
    let prices = &optimizer.prices;
    let known = sides[LEFT].map.or(sides[RIGHT].map).filter(|_| optimizer.rules.allows(Rule::RangeJoin))?;
    let mut price = 0.0;
    for side in [LEFT, RIGHT] {
        let unmapped =
            MapFacts { range: known.range, unmapped_rows: rows[side], unmapped_stretches: 1, ..MapFacts::default() };
        let MapFacts { range, marked, slotted, unmapped_rows, unmapped_stretches } =
            sides[side].map.unwrap_or(unmapped);
        let markers = unmapped_stretches * (range + 1);
        let swept = marked.saturating_add(unmapped_rows).saturating_add(markers);
        if swept == 0 && slotted == 0 {
            continue;
        }
        if unmapped_rows.saturating_add(range) >= MAX_ROWS {
            return None;
        }
        let kept = if side == LEFT { rows[side] } else { range };
        price += prices.sweep(swept, kept, planes) + (slotted * planes) as f64 * prices.permute;
        if let Some(stretch_rows) = unmapped_rows.checked_div(unmapped_stretches) {
            let stretch = [range + 1, stretch_rows];
            price += unmapped_stretches as f64 * marking(optimizer, stretch, bits_for(range + 1) as usize).price;
        }
    }
    Some(price)
}

/// How the parties put rows among markers.
pub struct Marking {
    /// Whether they sort the rows alone and merge them with the markers, or sort both together.
    pub merges: bool,
    price: f64,
}

/// `rows` has the markers, and then the rows.
pub fn marking(optimizer: &Optimizer<'_>, rows: [usize; 2], key_bits: usize) -> Marking {
    let sorting = sort_price(optimizer, rows[0] + rows[1], key_bits);
    let merging = sort_price(optimizer, rows[1], key_bits) + merged_runs_price(optimizer, rows, key_bits);
    Marking { merges: merging < sorting, price: merging.min(sorting) }
}
