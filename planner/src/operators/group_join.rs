//! For each left row, aggregates over the right rows that match it, with no pairs formed wherever a sort can do.

use num_bigint::BigInt;
use orq_circuit::{Bit, Int};

use super::band_join::Band;
use super::condition::{Condition, Key, by_side};
use super::matcher::{Cargo, Link, Matcher};
use super::partial::{Partial, Reduction};
use super::relation::Relation;
use super::{Lowering, Result};
use crate::limits::MAX_PAIRS;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func, Reducer, columns_of};
use crate::rewrite::Rule;
use crate::rewrite::pre_aggregate::Splitter;
use crate::value::{Column, Data};

/// How a sort can match a condition that has more than keys.
pub enum Shape {
    Keys,
    Band(Band),
    /// `a <> b`, as all the matches less those where they are equal.
    Unequal([Expr; 2]),
}

pub fn cargo_of(aggregates: &[(ColumnId, Aggregate)]) -> Cargo {
    let extreme = aggregates
        .iter()
        .any(|(_, aggregate)| matches!(aggregate.reducer, Reducer::Min | Reducer::Max | Reducer::User(_)));
    if extreme { Cargo::Extremes } else { Cargo::Sums }
}

fn reads(aggregates: &[(ColumnId, Aggregate)]) -> ColumnSet {
    columns_of(aggregates.iter().flat_map(|(_, aggregate)| aggregate.exprs()))
}

impl Lowering<'_> {
    pub(super) fn group_join_operator(
        &mut self,
        left: Relation,
        right: Relation,
        on: &[Expr],
        aggregates: &[(ColumnId, Aggregate)],
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let what = self.describe_columns(aggregates.iter().map(|(id, _)| *id));
        let on_text = self.names.describe_all(on, " AND ");
        let detail = if on.is_empty() { what } else { format!("{what} over {on_text}") };
        self.operator("Group join", detail, &[left.operator, right.operator], |this| {
            Ok(this.group_join(left, right, on, aggregates)?.keeping(wanted))
        })
    }

    pub(super) fn group_join(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        on: &[Expr],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Relation> {
        let mut decided_by: ColumnSet = columns_of(on).union(&reads(aggregates)).copied().collect();
        decided_by.retain(|id| left.columns.contains_key(id));
        let mut condition = self.analyse(&mut left, &mut right, on)?;
        let right = self.filter(right, &std::mem::take(&mut condition.one_sided[1]))?;
        for (column, (id, _)) in self.over_matches(&left, right, condition, aggregates)?.into_iter().zip(aggregates) {
            left.add(*id, column);
        }
        left.facts.add(decided_by, aggregates.iter().map(|(id, _)| *id));
        Ok(left)
    }

    /// The shape of a residual condition, if a sort can match it and carry these aggregates.
    pub(super) fn shape(
        &self,
        residual: &[Expr],
        sides: &[ColumnSet; 2],
        rows: [usize; 2],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Option<Shape> {
        if residual.is_empty() {
            return Some(Shape::Keys);
        }
        if aggregates.iter().any(|(_, aggregate)| !aggregate.distinct.is_empty()) || !self.rules.allows(Rule::BandJoin)
        {
            return None;
        }
        let extremes = cargo_of(aggregates) == Cargo::Extremes;
        if let [term] = residual
            && let Some((Func::Not, [inner])) = term.as_call().filter(|_| !extremes && !term.may_fail())
            && let Some((Func::Equal, args)) = inner.as_call()
        {
            return by_side(args, sides).map(|pair| Shape::Unequal(pair.map(Expr::clone)));
        }
        // The larger side is better sorted once, as the points. Overlapping bands have no scan for extremes.
        let point_sides = if rows[0] <= rows[1] { [1, 0] } else { [0, 1] };
        let mut bands = point_sides.into_iter().filter_map(|side| Band::of(residual, sides, side));
        bands.find(|band| !extremes || (band.point_side == 1 && !band.is_two_sided())).map(Shape::Band)
    }

    fn over_matches(
        &mut self,
        left: &Relation,
        right: Relation,
        condition: Condition,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Vec<Column>> {
        let sides = [left.ids(), right.ids()];
        if right.valid != Bit::ZERO && condition.most_matches(&right, 1) <= 1 {
            let (mut joined, matched) = self.look_up(left.clone(), &right, &condition, &reads(aggregates))?;
            let exists = self.names.fresh("matches");
            joined.add(exists, Column::boolean(matched));
            let exprs: Vec<Expr> =
                aggregates.iter().map(|(_, aggregate)| aggregate.over_one_row(&exists.into())).collect();
            return self.evaluate_all(&joined, &exprs);
        }
        let shape = self.shape(&condition.residual, &sides, [left.rows, right.rows], aggregates);
        if let Some(shape) = shape {
            if reads(aggregates).is_subset(&sides[1]) {
                return self.by_sorting(left.clone(), right, condition, shape, aggregates);
            }
            if let Some(columns) = self.by_splitting(left, &right, &condition, aggregates)? {
                return Ok(columns);
            }
        }
        let left_filtered = self.filter(left.clone(), &condition.one_sided[0])?;
        let needed: ColumnSet = reads(aggregates).union(&columns_of(&condition.across())).copied().collect();
        if condition.most_matches(&left_filtered, 0) <= 1 {
            // Each right row has one left row, so it can fetch that and decide for itself.
            let (mut pairs, matched) = self.look_up(right, left, &condition.swapped(), &needed)?;
            pairs.valid = matched;
            return self.by_sorting(
                left.clone(),
                pairs,
                Condition { residual: Vec::new(), ..condition },
                Shape::Keys,
                aggregates,
            );
        }
        self.by_pairs(
            left_filtered,
            right,
            Condition { one_sided: Default::default(), ..condition },
            aggregates,
            needed,
        )
    }

    /// Aggregates that read both sides, as the left row's factors times partial aggregates of the right.
    fn by_splitting(
        &mut self,
        left: &Relation,
        right: &Relation,
        condition: &Condition,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Option<Vec<Column>>> {
        let inner = right.ids();
        let names = &mut self.names;
        let mut fresh = |partial: &Aggregate| names.aggregating(partial);
        let mut splitter = Splitter::new(&inner, &mut fresh);
        let (Some(split), exists) = (splitter.split_all(aggregates), splitter.has_match()) else { return Ok(None) };
        let partials = splitter.partials;
        let mut joined = left.clone();
        for (column, (id, _)) in
            self.over_matches(left, right.clone(), condition.clone(), &partials)?.into_iter().zip(&partials)
        {
            joined.add(*id, column);
        }
        let exprs: Vec<Expr> = split.iter().map(|(_, aggregate)| aggregate.over_one_row(&exists)).collect();
        self.evaluate_all(&joined, &exprs).map(Some)
    }

    fn by_sorting(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        condition: Condition,
        shape: Shape,
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<Vec<Column>> {
        let graph = self.graph;
        let cargo = cargo_of(aggregates);
        let keys = &condition.keys;
        let aggregates = self.without_repeats(&mut right, &condition.key_columns(1), aggregates)?;
        let disjoint = matches!(shape, Shape::Keys) && condition.most_matches(&left, 0) <= 1;
        let mut matchers = match &shape {
            Shape::Keys => vec![self.matcher([&left, &right], keys, None, cargo)?],
            Shape::Band(band) => vec![self.matcher([&left, &right], keys, Some(band), cargo)?],
            Shape::Unequal([a, b]) => {
                let columns = [self.column_of(&mut left, a)?, self.column_of(&mut right, b)?];
                // The longer key first, so that its sort can serve the shorter.
                let equal = self.matcher(
                    [&left, &right],
                    &[keys, &[Key { columns, nulls_match: false }][..]].concat(),
                    None,
                    cargo,
                )?;
                let mut all = self.matcher([&left, &right], keys, None, cargo)?;
                all.receiver.usable = graph.and_not(all.receiver.usable, left.columns[&columns[0]].null);
                all.sender.usable = graph.and_not(all.sender.usable, right.columns[&columns[1]].null);
                vec![all, equal]
            }
        };
        if !matches!(shape, Shape::Keys) {
            self.rules.fire(Rule::BandJoin);
        }
        let receives = self.holds(&left, &condition.one_sided[0])?;
        for matcher in matchers.iter_mut() {
            matcher.receiver.usable = graph.and(matcher.receiver.usable, receives);
        }
        let most = condition.most_matches(&right, 1);
        let mut columns = Vec::new();
        for (_, aggregate) in &aggregates {
            let reduction = self.reduction(&right, aggregate)?;
            columns.push(self.finished(
                &reduction,
                &self.transfer(&matchers, &reduction, most),
                most,
                disjoint.then_some(right.bound),
            )?);
        }
        Ok(columns)
    }

    /// A reduction over what the first matcher matches and the second, if there is one, does not. No receiver has
    /// more than `most` matches.
    pub(super) fn transfer(&self, matchers: &[Matcher], reduction: &Reduction, most: usize) -> Partial {
        let graph = self.graph;
        let through = |matcher: &Matcher, partial: &dyn Fn(Bit) -> Partial| {
            matcher.carried(graph, &partial(matcher.sender.usable)).masked(graph, matcher.receiver.usable)
        };
        let difference = |partial: &dyn Fn(Bit) -> Partial| {
            let less = |all: Partial, equal: Partial| {
                all.then(graph, &Partial { sum: graph.subtract(graph.num(0), equal.sum), ..equal })
            };
            matchers[1..].iter().fold(through(&matchers[0], partial), |all, equal| less(all, through(equal, partial)))
        };
        let result = difference(&|sends| reduction.start(graph, sends));
        // Trees and scans keep track of whether there was a row. A running sum does not, so the rows are counted.
        if result.choice.needs_scan() || matches!(matchers, [Matcher { link: Link::Everything, .. }]) {
            return result;
        }
        let count =
            difference(&|sends| Partial::of_sum(graph.bits_to_arithmetic(&[graph.and(sends, reduction.counts)]))).sum;
        Partial {
            present: graph.not(Int::from_num(graph, count, &BigInt::ZERO, &most.into()).is_zero(graph)),
            ..result
        }
    }

    /// Any condition and any aggregate, at the price of forming the pairs. `left` has lost the rows that fail its own
    /// conditions, and those get the aggregates of no rows.
    fn by_pairs(
        &mut self,
        left: Relation,
        right: Relation,
        condition: Condition,
        aggregates: &[(ColumnId, Aggregate)],
        mut needed: ColumnSet,
    ) -> Result<Vec<Column>> {
        let graph = self.graph;
        let mut left = left;
        let number = self.names.fresh("row_number");
        left.add(
            number,
            Column::new(
                Data::Number(crate::value::Number::from_int(Int::unsigned(graph.row_bits(left.rows)), 0)),
                Bit::ZERO,
            ),
        );
        left.facts.add_key(vec![number], Vec::new());
        needed.insert(number);
        let most = condition.most_matches(&right, 1);
        if left.rows.saturating_mul(right.rows) > MAX_PAIRS {
            let mut pairs = self.many_to_many(left.clone(), right, &condition, &needed)?;
            let copy = self.names.fresh("row_number");
            self.define(&mut pairs, copy, &number.into())?;
            let by_number =
                Condition { keys: vec![Key { columns: [number, copy], nulls_match: false }], ..Condition::default() };
            return self.by_sorting(left, pairs, by_number, Shape::Keys, aggregates);
        }
        let rows = left.rows;
        let blocks = right.rows;
        let all = self.all_pairs(&left.keeping(&needed), &right.keeping(&needed))?;
        let mut pairs = self.filter(all, &condition.across())?;
        let mut columns = Vec::new();
        for (_, aggregate) in &self.without_repeats(&mut pairs, &[number], aggregates)? {
            let reduction = self.reduction(&pairs, aggregate)?;
            columns.push(self.finished(
                &reduction,
                &reduction.start(graph, pairs.valid).folded(graph, blocks, rows),
                most,
                None,
            )?);
        }
        Ok(columns)
    }
}
