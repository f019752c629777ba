//! Joins whose rows are wanted.

use orq_circuit::Bit;

use super::condition::Condition;
use super::matcher::Cargo;
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, ColumnSet, Expr, JoinKind, columns_of};
use crate::value::Column;

impl Lowering<'_> {
    pub(super) fn join_operator(
        &mut self,
        kind: JoinKind,
        left: Relation,
        right: Relation,
        on: &[Expr],
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let name = match kind {
            JoinKind::Inner => "Join",
            JoinKind::Left => "Left join",
            JoinKind::Full => "Full join",
        };
        self.operator(name, self.names.describe_all(on, " AND "), &[left.operator, right.operator], |this| {
            Ok(this.join(kind, left, right, on, wanted)?.keeping(wanted))
        })
    }

    fn join(
        &mut self,
        kind: JoinKind,
        mut left: Relation,
        mut right: Relation,
        on: &[Expr],
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let condition = self.analyse(&mut left, &mut right, on)?;
        if kind == JoinKind::Inner {
            return self.inner_join(left, right, &condition, wanted);
        }
        if kind == JoinKind::Full && condition.most_matches(&right, 1) > 1 && condition.most_matches(&left, 0) <= 1 {
            return self.join(kind, right, left, on, wanted);
        }
        let mut parts = Vec::new();
        if condition.most_matches(&right, 1) <= 1 {
            parts.push(self.left_lookup(&left, &right, &condition, wanted)?);
        } else {
            parts.push(self.inner_join(left.clone(), right.clone(), &condition, wanted)?.keeping(wanted));
            parts.push(self.unmatched(&left, &right, on, wanted)?);
        }
        if kind == JoinKind::Full {
            parts.push(self.unmatched(&right, &left, on, wanted)?);
        }
        if parts.len() == 1 { Ok(parts.remove(0)) } else { self.concat(&parts.iter().collect::<Vec<_>>()) }
    }

    /// The rows of `kept` that match no row of `other`.
    fn unmatched(&mut self, kept: &Relation, other: &Relation, on: &[Expr], wanted: &ColumnSet) -> Result<Relation> {
        let matches = self.names.fresh("matches");
        let counted = self.group_join(kept.clone(), other.clone(), on, &[(matches, Aggregate::count())])?;
        Ok(self.filter(counted, &[Expr::from(matches).is_positive().negated()])?.keeping(wanted))
    }

    pub(super) fn inner_join(
        &mut self,
        left: Relation,
        right: Relation,
        condition: &Condition,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let left = self.filter(left, &condition.one_sided[0])?;
        let right = self.filter(right, &condition.one_sided[1])?;
        let condition = Condition { one_sided: Default::default(), ..condition.clone() };
        if condition.most_matches(&right, 1) <= 1 {
            self.inner_lookup(left, right, &condition, wanted)
        } else if condition.most_matches(&left, 0) <= 1 {
            self.inner_lookup(right, left, &condition.swapped(), wanted)
        } else {
            self.many_to_many(left, right, &condition, wanted)
        }
    }

    fn inner_lookup(
        &mut self,
        left: Relation,
        right: Relation,
        condition: &Condition,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let most = right.bound.saturating_mul(condition.most_matches(&left, 0));
        let (mut joined, matched) = self.look_up(left, &right, condition, wanted)?;
        joined.valid = matched;
        joined.bound = joined.bound.min(most);
        joined.facts.absorb(&right.facts);
        for term in condition.across().iter() {
            self.learn(&mut joined, term)?;
        }
        Ok(joined)
    }

    fn left_lookup(
        &mut self,
        left: &Relation,
        right: &Relation,
        condition: &Condition,
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let (mut joined, matched) = self.look_up(left.clone(), right, condition, wanted)?;
        let mut decided_by = columns_of(condition.across().iter().chain(&condition.one_sided[0]));
        decided_by.retain(|id| left.columns.contains_key(id));
        for (id, column) in joined.columns.iter_mut().filter(|(id, _)| right.columns.contains_key(id)) {
            *column = column.or_null(self.graph, self.graph.not(matched));
            joined.facts.add(decided_by.iter().copied(), [*id]);
        }
        Ok(joined.keeping(wanted))
    }

    /// The left rows with the `wanted` columns of the one right row that each can match, and which valid rows do.
    pub(super) fn look_up(
        &mut self,
        mut left: Relation,
        right: &Relation,
        condition: &Condition,
        wanted: &ColumnSet,
    ) -> Result<(Relation, Bit)> {
        let graph = self.graph;
        let right = self.filter(right.clone(), &condition.one_sided[1])?;
        let condition = self.with_fewest_keys(condition, &right);
        let mut cargo = right.clone().keeping(&columns_of(&condition.residual).union(wanted).copied().collect());
        self.rank_texts(&mut cargo, left.rows)?;
        let matcher = self.matcher([&left, &right], &condition.keys, None, Cargo::Planes(cargo.width() + 1))?;
        for (&id, column) in &cargo.columns {
            left.add(id, Column { distinct: column.distinct.min(right.bound), ..matcher.fetch(graph, column) });
        }
        let found = Relation { valid: graph.and(left.valid, matcher.found(graph)), ..left.clone() };
        let matched = self.filter(found, &[&condition.one_sided[0][..], &condition.residual].concat())?.valid;
        Ok((left, matched))
    }
}
