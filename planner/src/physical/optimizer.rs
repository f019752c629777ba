//! What every chooser goes by: the prices, the rules that are on, and the analyst's options.

use std::cell::RefCell;

use orq_cost::CostModel;
use rustc_hash::FxHashMap;

use super::prices::{PricedSort, Prices, SortFacts};
use crate::options::Options;
use crate::rewrite::{Rule, Rules};

pub struct Optimizer<'a> {
    pub prices: Prices<'a>,
    pub rules: &'a Rules,
    pub options: &'a Options,
    /// Pricing a sort is slow, so each answer is remembered.
    pub(super) chosen_sorts: RefCell<FxHashMap<SortFacts, PricedSort>>,
}

impl<'a> Optimizer<'a> {
    /// A step is charged `round_share` of its rounds.
    pub fn new(model: &'a dyn CostModel, options: &'a Options, rules: &'a Rules, round_share: f64) -> Optimizer<'a> {
        let prices = Prices::new(model, options.network, round_share);
        Optimizer { prices, rules, options, chosen_sorts: RefCell::default() }
    }

    /// The rows below which a round is worth more than a gate for each row. Circuits on so few rows get logarithmic
    /// depth at the price of more gates.
    ///
    /// The rule is sound because both forms of each circuit compute the same function.
    pub fn shallow_rows(&self) -> usize {
        if !self.rules.allows(Rule::ShallowCircuits) {
            return 0;
        }
        (self.prices.rounds(1.0) / self.prices.gate.max(f64::MIN_POSITIVE)) as usize
    }
}
