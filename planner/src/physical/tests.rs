//! The choosers, asked directly.

use orq_cost::{SortAlgorithm, Ties};

use super::test_model::TestModel;
use super::*;
use crate::limits::MAX_PAIRS;
use crate::options::{Options, SortChoice};
use crate::rewrite::{Rule, Rules};

fn ask<T>(options: Options, question: impl FnOnce(&Optimizer<'_>) -> T) -> T {
    let rules = Rules::without(&options.disabled);
    let answer = question(&Optimizer::new(&TestModel, &options, &rules, 1.0 / 7.0));
    assert_eq!(rules.fired(), [], "a chooser must leave no trace");
    answer
}

fn without(rule: Rule) -> Options {
    Options { disabled: vec![rule], ..Options::default() }
}

fn join(rows: [usize; 2], key_bits: usize, payload: Payload) -> JoinFacts<'static> {
    JoinFacts {
        rows,
        key_bits,
        key_domain: 1 << key_bits,
        key_traits: KeyTraits::default(),
        payload,
        orders: Default::default(),
        is_aligned: &|| false,
        sort_delay: 0.0,
    }
}

fn join_algorithm(options: Options, facts: &JoinFacts<'_>) -> JoinAlgorithm {
    ask(options, |optimizer| choose_join(optimizer, facts))
}

#[test]
fn a_small_key_is_looked_up_in_a_table() {
    let facts = join([100_000, 30], 5, Payload::Planes(8));
    assert!(matches!(join_algorithm(Options::default(), &facts), JoinAlgorithm::LookupTable { entries: 32, .. }));
    assert_eq!(join_algorithm(without(Rule::LookupJoin), &facts), JoinAlgorithm::Alignment(Sweep::Spread));
}

#[test]
fn the_smaller_side_makes_the_brackets_unless_extremes_are_carried() {
    let sweep = |rows, payload| join_algorithm(Options::default(), &join(rows, 32, payload));
    assert_eq!(sweep([1000, 10], Payload::Sums), JoinAlgorithm::Alignment(Sweep::Spread));
    assert_eq!(sweep([10, 1000], Payload::Sums), JoinAlgorithm::Alignment(Sweep::Collect));
    assert_eq!(sweep([1000, 10], Payload::Extremes), JoinAlgorithm::Alignment(Sweep::Collect));
}

#[test]
fn unique_keys_meet_as_neighbours_unless_their_alignment_is_stored() {
    let mut facts = join([100_000, 100_000], 32, Payload::Planes(8));
    facts.key_traits.is_stored_unique = true;
    assert_eq!(join_algorithm(Options::default(), &facts), JoinAlgorithm::Neighbours);
    facts.is_aligned = &|| true;
    assert_eq!(join_algorithm(Options::default(), &facts), JoinAlgorithm::Alignment(Sweep::Spread));
}

#[test]
fn special_cases_do_not_ask_for_stored_sorts() {
    let plain = KeyTraits::default();
    let cases = [
        (KeyTraits { never_match: true, band_point: Some(LEFT), ..plain }, JoinAlgorithm::Empty),
        (KeyTraits { is_empty: true, ..plain }, JoinAlgorithm::Broadcast),
        (KeyTraits { is_self_join: true, ..plain }, JoinAlgorithm::Runs),
        (KeyTraits { is_empty: true, band_point: Some(LEFT), ..plain }, JoinAlgorithm::BandAlignment(Sweep::Spread)),
        (KeyTraits { band_point: Some(RIGHT), ..plain }, JoinAlgorithm::BandAlignment(Sweep::Collect)),
    ];
    for (key_traits, expected) in cases {
        let facts = JoinFacts { key_traits, is_aligned: &|| unreachable!(), ..join([50, 50], 4, Payload::Planes(8)) };
        assert_eq!(join_algorithm(Options::default(), &facts), expected);
    }
}

#[test]
fn many_pairs_take_a_bound_and_a_sort() {
    let pairing = |rows: usize, is_sortable, max_join_rows| {
        let facts = PairingFacts { rows: [rows, rows], public_bound: rows * rows, is_sortable };
        ask(Options { max_join_rows, ..Options::default() }, |optimizer| choose_pairing(optimizer, &facts)).algorithm
    };
    let many = MAX_PAIRS.isqrt() + 1;
    assert_eq!(pairing(100, true, Some(10)), Some(PairingAlgorithm::AllPairs));
    assert_eq!(pairing(many, true, None), None);
    assert_eq!(pairing(many, true, Some(many)), Some(PairingAlgorithm::Expansion));
    assert_eq!(pairing(many, false, Some(many)), None);
    assert_eq!(pairing(many, false, Some(many * many)), Some(PairingAlgorithm::AllPairs));
}

#[test]
fn a_grouping_sorts_only_as_a_last_resort() {
    let grouping = |disabled: &[Rule], has_keys, keys_are_unique, key_domain| {
        choose_grouping(&Rules::without(disabled), &GroupingFacts { rows: 100, has_keys, keys_are_unique, key_domain })
    };
    assert_eq!(grouping(&[], false, false, 1), GroupingAlgorithm::Total);
    assert_eq!(grouping(&[], true, true, 100), GroupingAlgorithm::EachRow);
    assert_eq!(grouping(&[], true, false, 100), GroupingAlgorithm::Domain);
    assert_eq!(grouping(&[], true, false, 101), GroupingAlgorithm::Sort);
    assert_eq!(grouping(&[Rule::ReduceKeys, Rule::GroupByDomain], true, true, 100), GroupingAlgorithm::Sort);
}

#[test]
fn few_groups_are_selected_and_many_are_collected() {
    let grouping = |key_bits: usize| {
        let facts = DomainFacts {
            rows: 100_000,
            groups: 1 << key_bits,
            key_bits,
            orders: Default::default(),
            sum_widths: vec![40],
            extreme_widths: Vec::new(),
        };
        ask(Options::default(), |optimizer| choose_domain_grouping(optimizer, &facts))
    };
    assert_eq!(grouping(2), DomainGrouping::OneHot);
    assert_eq!(grouping(10), DomainGrouping::Collect);
}

#[test]
fn a_sort_is_the_cheapest_that_the_analyst_allows() {
    let facts = SortFacts { rows: 100_000, key_bits: 32, limit: 100_000, ties: Ties::Stable };
    let sort = |sort| ask(Options { sort, ..Options::default() }, |optimizer| choose_sort(optimizer, facts));
    let [quick, radix, network] = [SortChoice::Quick, SortChoice::Radix, SortChoice::Network].map(sort);
    assert!(matches!(quick.shape.algorithm, SortAlgorithm::Quick { .. }));
    assert!(matches!(radix.shape.algorithm, SortAlgorithm::Radix { .. }));
    assert!(matches!(network.shape.algorithm, SortAlgorithm::Network { .. }));
    assert_eq!(sort(SortChoice::Auto).price, quick.price.min(radix.price).min(network.price));
}

#[test]
fn only_a_long_key_is_hashed() {
    assert_eq!(hashed_width(&Rules::default(), 64, 1024), 64);
    assert_eq!(hashed_width(&Rules::default(), 800, 1024), 68);
    assert_eq!(hashed_width(&Rules::without(&[Rule::HashKeys]), 800, 1024), 800);
}

#[test]
fn a_mapped_key_goes_through_its_range_unless_that_is_sparse() {
    let mapped = |range: usize| {
        let mut facts = join([100_000, 10_000], 32, Payload::Planes(8));
        facts.orders[LEFT].map = Some(MapFacts { range, marked: 100_000 + range, ..MapFacts::default() });
        facts
    };
    assert_eq!(join_algorithm(Options::default(), &mapped(10_000)), JoinAlgorithm::Range);
    assert_eq!(join_algorithm(Options::default(), &mapped(800_000)), JoinAlgorithm::Alignment(Sweep::Spread));
    assert_eq!(join_algorithm(without(Rule::RangeJoin), &mapped(10_000)), JoinAlgorithm::Alignment(Sweep::Spread));
}

#[test]
fn only_long_runs_are_merged_in_blocks_and_the_longer_has_the_larger_ones() {
    let levels = |rows| ask(Options::default(), |optimizer| choose_block_merge(optimizer, rows, 32)).levels;
    assert!(levels([3, 2]).is_empty());
    assert_eq!(levels([1 << 20, 1 << 20])[0], [4, 4]);
    assert_eq!(levels([1 << 20, 100])[0], [16, 1]);
}

#[test]
fn parts_with_orders_are_merged_and_the_others_sorted_together() {
    let sorted = PartFacts { rows: 1 << 20, order: Some((orq_catalog::OrderForm::Sorted, 1 << 20)) };
    let unsorted = PartFacts { rows: 100, order: None };
    let tree = |parts: &[PartFacts]| ask(Options::default(), |optimizer| choose_run(optimizer, parts, 32)).tree;
    assert_eq!(tree(&[sorted]), RunTree::Owner(0));
    assert_eq!(tree(&[unsorted; 3]), RunTree::Sort(0..3));
    assert_eq!(tree(&[sorted, unsorted, unsorted]), RunTree::Merge([RunTree::Owner(0), RunTree::Sort(1..3)].into()));
}
