//! Joins whose keys repeat on both sides and whose rows must be formed: all pairs, or an oblivious expansion.

use num_bigint::BigInt;
use orq_catalog::SqlError;
use orq_circuit::{Bit, Int, Num, Vector};
use orq_cost::{Keep, Pattern, bits_for};

use super::band_join::{Band, BandWords};
use super::condition::Condition;
use super::matcher::{Cargo, Link, Matcher, Side};
use super::relation::Relation;
use super::{Lowering, Result, within_row_limit};
use crate::limits::MAX_PAIRS;
use crate::logical::{ColumnSet, columns_of};
use crate::rewrite::Rule;
use crate::value::Movement;

/// Up to this many pairs are all formed even under a stated bound, which then counts just the rows that match.
const FEW_PAIRS: u128 = 1 << 18;

/// An expansion costs about as much for each row as this many pairs do.
pub const EXPANSION_OVERHEAD: usize = 32;

impl Lowering<'_> {
    pub(super) fn many_to_many(
        &mut self,
        left: Relation,
        right: Relation,
        condition: &Condition,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let pairs = left.rows as u128 * right.rows as u128;
        let by_keys =
            |one: &Relation, other: &Relation, side| one.bound.saturating_mul(condition.most_matches(other, side));
        let public = by_keys(&left, &right, 1).min(by_keys(&right, &left, 0));
        let stated = self.context.options.max_join_rows.filter(|&stated| stated < public);
        let bound = stated.unwrap_or(public);
        let sides = [left.ids(), right.ids()];
        let mut bands = (0..2).filter_map(|side| Band::of(&condition.residual, &sides, side));
        let band = bands.next_back().filter(|_| self.rules.allows(Rule::BandJoin));
        let sortable = !condition.keys.is_empty() || band.is_some();
        let allowed = MAX_PAIRS.max(self.context.options.max_join_rows.unwrap_or(0));
        let expansion = (bound as u128 + left.rows as u128 + right.rows as u128) * EXPANSION_OVERHEAD as u128;
        let prefers_expansion = pairs > allowed as u128 || (pairs > FEW_PAIRS && expansion < pairs);
        let wanted: ColumnSet = columns_of(&condition.across()).union(wanted).copied().collect();
        if sortable && prefers_expansion && (stated.is_some() || bound <= allowed || expansion < pairs) {
            return match band {
                Some(band) if band.point_side == 0 => self.expand(
                    &right,
                    &left,
                    &condition.swapped(),
                    Some(&Band { point_side: 1, ..band }),
                    bound,
                    &wanted,
                ),
                _ => self.expand(&left, &right, condition, band.as_ref(), bound, &wanted),
            };
        }
        if pairs > allowed as u128 {
            let on = Some(self.names.describe_all(&condition.across(), " AND ")).filter(|on| !on.is_empty());
            let join = on.map_or("a cross join".to_owned(), |on| format!("the join on {on}"));
            let error =
                SqlError::limit(format!("{join} would form {pairs} pairs of rows, over the limit of {allowed}"));
            return Err(error.help(match sortable {
                true => {
                    "declare a key on one side, aggregate the join, or bound its rows first with SET max_join_rows = N"
                }
                false => "join on an equality, or allow that many pairs with SET max_join_rows = N",
            }));
        }
        let all = self.all_pairs(&left.keeping(&wanted), &right.keeping(&wanted))?;
        let mut joined = self.filter(all, &condition.across())?;
        joined.bound = joined.bound.min(bound);
        if stated.is_none() {
            return self.trimmed(joined);
        }
        let formed = self.graph.total(self.graph.bits_to_arithmetic(&[joined.valid]), joined.rows);
        self.require_at_most(&Int::from_num(self.graph, formed, &BigInt::ZERO, &pairs.into()), bound);
        self.cut_to_bound(joined)
    }

    fn require_at_most(&mut self, rows: &Int, bound: usize) {
        let message =
            format!("a join has more rows than max_join_rows allows ({bound}); raise it with SET max_join_rows = N");
        self.fail_if(Int::constant(bound).less(self.graph, rows), SqlError::limit(message));
    }

    /// A relation of `rows` rows that are each a left and a right row.
    fn pairs_of(&mut self, left: &Relation, right: &Relation, rows: usize) -> Relation {
        let mut pairs = self.relation(rows);
        pairs.facts.absorb(&left.facts);
        pairs.facts.absorb(&right.facts);
        pairs.facts.add_key(vec![left.facts.row, right.facts.row], Vec::new());
        pairs
    }

    /// A block of all the left rows for each right row.
    pub(super) fn all_pairs(&mut self, left: &Relation, right: &Relation) -> Result<Relation> {
        let rows = within_row_limit(left.rows as u128 * right.rows as u128)?;
        self.note(crate::explain::ALL_PAIRS);
        let mut pairs = self.pairs_of(left, right, rows);
        pairs.bound = left.bound * right.bound;
        for (side, pattern) in
            [(left, Pattern::Tile { times: right.rows }), (right, Pattern::Repeat { times: left.rows })]
        {
            let copies = side.moved(self.graph, Movement::Take(pattern), rows);
            pairs.valid = self.graph.and(pairs.valid, copies.valid);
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
        &mut self,
        left: &Relation,
        right: &Relation,
        condition: &Condition,
        band: Option<&Band>,
        slots: usize,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let graph = self.graph;
        let slots = within_row_limit(slots as u128)?;
        self.note("expansion");
        let (mut sides, _) = self.sides([left, right], &condition.keys);
        let band = band.map(|band| self.band_words([left, right], band, &mut sides)).transpose()?;
        let alignment = self.align(&sides[0], &sides[1], band.as_ref())?;
        let [takes_part, counts] = [graph.and(left.valid, sides[0].usable), graph.and(right.valid, sides[1].usable)];
        let swept = |keep| alignment.sweep_points(graph, graph.bits_to_arithmetic(&[counts]), keep);
        let right_number = swept(alignment.point_rows());
        let before = swept(Keep::all(left.rows));
        let matches = swept(Keep::Ends { count: left.rows }).masked(graph, takes_part);
        let run_end = graph.running_sum(matches, left.rows);
        let run_start = graph.subtract(run_end, matches);
        let most = BigInt::from(left.bound) * condition.most_matches(right, 1);
        self.require_at_most(&Int::from_num(graph, graph.total(matches, left.rows), &BigInt::ZERO, &most), slots);

        let word = |num: Num, values: usize| graph.arithmetic_to_bits(num, bits_for(values) as usize);
        let no_key = |rows, usable| Side { rows, word: Vec::new(), usable };
        let first = word(run_start, slots + 1);
        let after = word(run_end, slots + 1);
        let has_run = graph.less_words(&first, &after);
        let mut point = graph.row_bits(slots);
        point.resize(first.len(), Bit::ZERO);
        let receiver = no_key(slots, Bit::ONE);
        let sender = no_key(left.rows, has_run);
        let runs = self.align(&sender, &receiver, Some(&BandWords { point, ends: [(first, false), (after, true)] }))?;
        let from_left = Matcher { link: Link::Spread(runs), receiver, sender };

        let shift = from_left.sum(graph, &super::partial::Partial::of_sum(graph.subtract(before, run_start))).sum;
        let wanted_number = graph.shift(graph.add(graph.row_numbers(slots), shift), &BigInt::from(1));
        let numbered = |num, rows, usable| Side { rows, word: word(num, right.rows + 1), usable };
        let by_number = [numbered(wanted_number, slots, Bit::ONE), numbered(right_number, right.rows, counts)];
        let from_right = self.matcher_of(by_number, usize::MAX, Cargo::Sums)?;

        let mut joined = self.pairs_of(left, right, slots);
        joined.valid = from_left.found(graph);
        for (side, matcher) in [(left, &from_left), (right, &from_right)] {
            let columns = side.columns.iter().filter(|(id, _)| wanted.contains(id));
            joined.columns.extend(columns.map(|(&id, column)| (id, matcher.fetch(graph, column))));
        }
        for term in condition.across().iter().filter(|term| band.is_some() || !condition.residual.contains(term)) {
            self.learn(&mut joined, term)?;
        }
        self.filter(joined, if band.is_some() { &[] } else { &condition.residual })
    }
}
