//! Joins whose keys repeat on both sides and whose rows must be formed: all pairs, or an oblivious expansion.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Vector};
use orq_cost::{Keep, Pattern, bits_for};

use super::condition::JoinCondition;
use super::matcher::{JoinSide, Matcher, align, encode_band, encode_keys};
use super::slots::{SlotRuns, require_at_most};
use super::split_or::BranchJoins;
use crate::logical::{ColumnSet, Names, columns_of};
use crate::operators::limits::within_row_limit;
use crate::operators::lowering::Lowering;
use crate::operators::reduce::Partial;
use crate::operators::relation::Relation;
use crate::operators::scalar::{assume, filter};
use crate::operators::sort::{cut_to_bound, trimmed};
use crate::physical::{
    Band, Disjunction, LEFT, Method, Pairing, PairingAlgorithm, PairingFacts, Payload, RIGHT, Sweep, choose_pairing,
};
use crate::rewrite::Rule;
use crate::value::Movement;

/// How a join would form its pairs if its condition were not taken apart.
pub struct PairingPlan {
    facts: PairingFacts,
    band: Option<Band>,
    pub pairing: Pairing,
}

impl PairingPlan {
    pub fn new(cx: &Lowering<'_>, left: &Relation, right: &Relation, condition: &JoinCondition) -> PairingPlan {
        let by_left = left.bound.saturating_mul(condition.most_matches(right, RIGHT));
        let by_right = right.bound.saturating_mul(condition.most_matches(left, LEFT));
        let sides = [left.ids(), right.ids()];
        let mut band = [RIGHT, LEFT].into_iter().find_map(|side| Band::of(&condition.residual, &sides, side));
        if !cx.rules.allows(Rule::BandJoin) {
            band = None;
        }
        // Under a stated bound, a cross join is an expansion in which every valid row matches.
        let is_bounded_product = condition.residual.is_empty() && cx.optimizer.options.max_join_rows.is_some();
        let facts = PairingFacts {
            rows: [left.rows, right.rows],
            public_bound: by_left.min(by_right),
            is_sortable: !condition.keys.is_empty() || band.is_some() || is_bounded_product,
        };
        let pairing = choose_pairing(cx.optimizer, &facts);
        PairingPlan { facts, band, pairing }
    }
}

pub fn many_to_many(
    cx: &mut Lowering<'_>,
    left: Relation,
    right: Relation,
    condition: &JoinCondition,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    if let Some(branches) = BranchJoins::plan(cx, &left, &right, condition)? {
        return branches.emit(cx, &left, &right, wanted);
    }
    let PairingPlan { mut facts, band, pairing } = PairingPlan::new(cx, &left, &right, condition);
    let wanted = &columns_of(&condition.across()) | wanted;
    match pairing.algorithm {
        None => {
            // A stated bound would let the branches of an OR be sorted too.
            let sides = [left.ids(), right.ids()];
            facts.is_sortable |= Disjunction::of_equalities(cx.rules, &condition.residual, &sides).is_some();
            Err(too_many_pairs(&cx.evaluator.names, condition, &facts, pairing.limit))
        }
        Some(PairingAlgorithm::Expansion) => match band {
            Some(band) if band.point_side == LEFT => {
                let band = Band { point_side: RIGHT, ..band };
                expand(cx, [&right, &left], &condition.swapped(), Some(&band), pairing.bound, &wanted)
            }
            _ => expand(cx, [&left, &right], condition, band.as_ref(), pairing.bound, &wanted),
        },
        Some(PairingAlgorithm::AllPairs) => {
            let pairs = all_pairs(cx, &left.keeping(&wanted), &right.keeping(&wanted))?;
            let mut joined = filter(&mut cx.evaluator, pairs, &condition.across())?;
            joined.bound = joined.bound.min(pairing.bound);
            if !pairing.is_stated {
                return trimmed(&mut cx.sorter, joined);
            }
            cut_to_stated_bound(cx, joined, pairing.bound)
        }
    }
}

/// Keeps as many rows as the analyst has allowed, and fails the query if more are valid.
pub fn cut_to_stated_bound(cx: &mut Lowering<'_>, mut joined: Relation, bound: usize) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    let matches = graph.total(graph.bits_to_arithmetic(&[joined.valid]), joined.rows);
    require_at_most(cx, matches, &joined.rows.into(), bound);
    joined.bound = joined.bound.min(bound);
    cut_to_bound(&mut cx.sorter, &joined)
}

fn too_many_pairs(names: &Names, condition: &JoinCondition, facts: &PairingFacts, limit: usize) -> SqlError {
    let on = names.describe_all(&condition.across(), " AND ");
    let join = if on.is_empty() { "a cross join".to_owned() } else { format!("the join on {on}") };
    let help = if facts.is_sortable {
        "declare a key on one side, aggregate the join, or bound its rows first with SET max_join_rows = N"
    } else {
        "join on an equality, or allow that many pairs with SET max_join_rows = N"
    };
    SqlError::limit(format!("{join} would form {} pairs of rows, over the limit of {limit}", facts.pairs())).help(help)
}

/// A relation, as yet without columns, of `rows` rows that are each a left and a right row.
pub fn pairs_of(names: &mut Names, left: &Relation, right: &Relation, rows: usize) -> Relation {
    let mut pairs = Relation::new(names, rows);
    pairs.dependencies.absorb(&left.dependencies);
    pairs.dependencies.absorb(&right.dependencies);
    pairs.dependencies.add_key(vec![left.dependencies.row, right.dependencies.row], Vec::new());
    pairs
}

/// The cross product, with a block of all the left rows for each right row.
pub fn all_pairs(cx: &mut Lowering<'_>, left: &Relation, right: &Relation) -> Result<Relation, SqlError> {
    let rows = within_row_limit(left.rows as u128 * right.rows as u128)?;
    cx.recorder.note(Method::Pairing(PairingAlgorithm::AllPairs));
    let mut pairs = pairs_of(&mut cx.evaluator.names, left, right, rows);
    pairs.bound = left.bound * right.bound;
    let patterns = [Pattern::Tile { times: right.rows }, Pattern::Repeat { times: left.rows }];
    for (side, pattern) in [left, right].into_iter().zip(patterns) {
        let copies = side.moved(cx.graph, Movement::Take(pattern), rows);
        pairs.valid = cx.graph.and(pairs.valid, copies.valid);
        for (id, mut column) in copies.columns {
            column.distinct = column.distinct.min(side.bound);
            pairs.columns.insert(id, column);
        }
    }
    Ok(pairs)
}

/// The pairs that match on the keys and the band, whose point is on the right, in `slots` rows.
///
/// Each left row takes a run of slots as long as its matches. Its matches are consecutive among the sorted right
/// rows, so a slot's place in its run gives the number of its right row.
fn expand(
    cx: &mut Lowering<'_>,
    relations: [&Relation; 2],
    condition: &JoinCondition,
    band: Option<&Band>,
    slots: usize,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    let [left, right] = relations;
    let slots = within_row_limit(slots as u128)?;
    cx.recorder.note(Method::Pairing(PairingAlgorithm::Expansion));

    // Number the right rows in sorted order, and count each left row's matches.
    let mut sides = encode_keys(graph, relations, &condition.keys).sides;
    let band = match band {
        Some(band) => Some(encode_band(&mut cx.evaluator, relations, band, &mut sides)?),
        None => None,
    };
    let alignment = align(&mut cx.sorter, &sides, None, Sweep::Collect, band.as_ref())?;
    let left_counts = graph.and(left.valid, sides[LEFT].usable);
    let right_counts = graph.and(right.valid, sides[RIGHT].usable);
    let count_right_rows = |keep| alignment.sum_points(graph, graph.bits_to_arithmetic(&[right_counts]), keep);
    let right_number = count_right_rows(alignment.point_rows());
    let before_matches = count_right_rows(Keep::all(left.rows));
    let matches = count_right_rows(Keep::Ends { count: left.rows }).masked(graph, left_counts);
    let run_end = graph.running_sum(matches, left.rows);
    let run_start = graph.subtract(run_end, matches);
    let most = BigInt::from(left.bound) * condition.most_matches(right, RIGHT);
    require_at_most(cx, graph.total(matches, left.rows), &most, slots);

    let from_left = SlotRuns { rows: left.rows, lengths: matches, last_end: slots }.fill(&mut cx.sorter, slots)?;

    // Each slot finds its right row by that row's number.
    let offset = from_left.sum(graph, &Partial::of_sum(graph.subtract(before_matches, run_start))).sum;
    let wanted_number = graph.shift(graph.add(graph.row_numbers(slots), offset), &BigInt::from(1));
    let width = bits_for(right.rows + 1) as usize;
    let numbered = |number, rows, usable| JoinSide { rows, word: graph.arithmetic_to_bits(number, width), usable };
    let by_number = [numbered(wanted_number, slots, Bit::ONE), numbered(right_number, right.rows, right_counts)];
    let from_right = Matcher::on_words(cx, by_number, None, Payload::Sums)?;

    let mut joined = pairs_of(&mut cx.evaluator.names, left, right, slots);
    joined.valid = from_left.found(graph);
    for (side, matcher) in [(left, &from_left), (right, &from_right)] {
        for (&id, column) in side.columns.iter().filter(|(id, _)| wanted.contains(id)) {
            joined.columns.insert(id, matcher.fetch(graph, column));
        }
    }
    let unmatched = if band.is_some() { &[][..] } else { &condition.residual };
    for term in condition.across().iter().filter(|term| !unmatched.contains(term)) {
        assume(&mut cx.evaluator, &mut joined, term)?;
    }
    filter(&mut cx.evaluator, joined, unmatched)
}
