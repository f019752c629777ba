//! Chooses the algorithm of a grouping.

use super::join::alignment_price;
use super::optimizer::Optimizer;
use super::orders::{SideOrder, range_price};
use crate::rewrite::{Rule, Rules};

/// One-hot grouping makes a circuit for each group and aggregate, and this bounds them.
const MAX_ONE_HOT_CELLS: usize = 4096;

/// From this many sums on, converting each selector once and taking cheap inner products beats selecting each.
const SUMS_FOR_INNER_PRODUCTS: usize = 3;

/// A guess at the bits of the count that tells whether a group exists.
const COUNT_BITS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupingAlgorithm {
    /// There are no keys, so all rows make one group.
    Total,
    /// The keys are unique, so each row is a group.
    EachRow,
    /// The output has a row for each value that the keys can take. [`choose_domain_grouping`] picks how it is filled.
    Domain,
    /// A sort brings each group together, and a segmented scan aggregates it.
    Sort,
}

pub struct GroupingFacts {
    pub rows: usize,
    pub has_keys: bool,
    /// Whether no two valid rows agree in the keys.
    pub keys_are_unique: bool,
    /// How many values the keys can take together, NULL included.
    pub key_domain: usize,
}

pub fn choose_grouping(rules: &Rules, facts: &GroupingFacts) -> GroupingAlgorithm {
    if !facts.has_keys {
        GroupingAlgorithm::Total
    } else if facts.rows == 0 || (facts.keys_are_unique && rules.allows(Rule::ReduceKeys)) {
        GroupingAlgorithm::EachRow
    } else if facts.key_domain <= facts.rows.max(2) && rules.allows(Rule::GroupByDomain) {
        GroupingAlgorithm::Domain
    } else {
        GroupingAlgorithm::Sort
    }
}

/// How the rows of a key's domain get their aggregates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainGrouping {
    /// Each group selects its rows by one plane of the key's one-hot encoding.
    OneHot,
    /// The domain is joined with the input.
    Collect,
}

/// The widths are known only once the aggregates' arguments have been emitted.
pub struct DomainFacts {
    pub rows: usize,
    pub groups: usize,
    pub key_bits: usize,
    /// The orders are those of the domain and of the input.
    pub orders: [SideOrder; 2],
    /// The bits of each aggregate that is a sum or a count.
    pub sum_widths: Vec<usize>,
    /// The bits of each other aggregate.
    pub extreme_widths: Vec<usize>,
}

pub fn choose_domain_grouping(optimizer: &Optimizer<'_>, facts: &DomainFacts) -> DomainGrouping {
    let prices = &optimizer.prices;
    let sum_bits: usize = facts.sum_widths.iter().sum();
    let extreme_bits: usize = facts.extreme_widths.iter().sum();
    let mut selected_bits = sum_bits as f64;
    if prices.has_cheap_inner_products {
        let widest = facts.sum_widths.iter().copied().max().unwrap_or(0);
        selected_bits = (selected_bits / 2.0).min(widest as f64);
    }
    let for_row_and_group = selected_bits * prices.select + (2 + 2 * extreme_bits) as f64 * prices.gate;
    let one_hot = (facts.rows * facts.groups) as f64 * for_row_and_group;
    let carried_bits = sum_bits + 3 * extreme_bits + COUNT_BITS;
    let rows = [facts.groups, facts.rows];
    let aligning = alignment_price(optimizer, rows, facts.key_bits, carried_bits);
    let collect =
        range_price(optimizer, rows, facts.orders, carried_bits).map_or(aligning, |price| price.min(aligning));
    let cells = facts.groups * (facts.sum_widths.len() + facts.extreme_widths.len() + 1);
    if one_hot <= collect && cells <= MAX_ONE_HOT_CELLS { DomainGrouping::OneHot } else { DomainGrouping::Collect }
}

/// Whether a one-hot grouping with this many sums of secret values takes them as inner products.
pub fn prefers_inner_products(optimizer: &Optimizer<'_>, secret_sums: usize) -> bool {
    optimizer.prices.has_cheap_inner_products && secret_sums >= SUMS_FOR_INNER_PRODUCTS
}
