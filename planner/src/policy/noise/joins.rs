//! The proof for joins and subqueries: rows meet only if they belong to the same person, or one of them to nobody.

use orq_catalog::SqlError;

use super::person::{Equality, PersonPart, Personal, equalities_in, equated};
use super::proof::{Proven, Prover, without_side_caps};
use crate::logical::{
    Aggregate, Aggregates, Cap, ColumnId, ColumnSet, Expr, Func, JoinKind, NULL_CHECK, Plan, PrivacyStep,
};
use crate::policy::unique_keys::{covers_a_key, unique_keys};

const JOIN_HELP: &str = "join on plain equality of all the person's columns, or aggregate one side across people first";
const OUTER_JOIN_HELP: &str =
    "use an inner join, since a public domain shows the empty groups anyway, or aggregate the people's side first";
const SUBQUERY_HELP: &str = "match it on plain equality of all the person's columns, or make it an aggregate that reads nothing of the outer query";

impl Prover<'_> {
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        on: Vec<Expr>,
        enforced: &[Equality],
    ) -> Result<Proven, SqlError> {
        let matching = [enforced, &equalities_in(&on)].concat();
        let enforced_on_left = match kind {
            JoinKind::Inner => &matching[..],
            JoinKind::Left => enforced,
            JoinKind::Full => &[],
        };
        let mut left = self.relation(left, enforced_on_left)?;
        // The right side may get a cap, so all its rows must be proven, and not just those that find a match.
        let mut right = self.relation(right, &[])?;
        let matching = if kind == JoinKind::Full { equalities_in(&on) } else { matching };
        let finds_one_left = self.finds_one(&left.plan, &matching);
        let finds_one_right = self.finds_one(&right.plan, &matching);

        // An outer join keeps a public row where a person has none, so that row then belongs to the person.
        let is_unmatched = |side: &Proven, other: &Proven| side.people.is_none() && other.people.is_some();
        if kind != JoinKind::Inner && is_unmatched(&left, &right) {
            left = self
                .adopted(left.plan, &mut right, &matching)
                .ok_or_else(|| self.across("an outer join", &on, OUTER_JOIN_HELP))?;
        }
        if kind == JoinKind::Full && is_unmatched(&right, &left) {
            right = self
                .adopted(right.plan, &mut left, &matching)
                .ok_or_else(|| self.across("an outer join", &on, OUTER_JOIN_HELP))?;
        }

        let mut copies = Vec::new();
        let people = match (left.people, right.people) {
            (None, None) => None,
            (Some(people), None) => {
                Some(Personal { has_one_row_each: people.has_one_row_each && finds_one_right, ..people })
            }
            (None, Some(people)) => {
                Some(Personal { has_one_row_each: people.has_one_row_each && finds_one_left, ..people })
            }
            (Some(ours), Some(theirs)) => {
                let paired = ours.clone().given(&matching).paired_with(&theirs.clone().given(&matching));
                let mut paired = paired.ok_or_else(|| self.across("a join", &on, JOIN_HELP))?;
                paired.has_one_row_each |=
                    (ours.has_one_row_each && finds_one_right) || (theirs.has_one_row_each && finds_one_left);
                let repeats_on_both =
                    !(ours.has_one_row_each || theirs.has_one_row_each || finds_one_left || finds_one_right);
                if repeats_on_both && right.plan.outer_columns().is_empty() {
                    // The pairs then have a public bound, so the join cannot fail.
                    let cap = Cap { person: theirs.person(), rows: self.terms.max_rows };
                    right.plan = right.plan.privacy(PrivacyStep::Cap(cap));
                }
                Some(match kind {
                    JoinKind::Inner => paired,
                    JoinKind::Left => of_left_join(ours, &paired, &right.plan.outputs()),
                    JoinKind::Full => {
                        let sides = [left.plan.outputs(), right.plan.outputs()];
                        self.of_full_join([&ours, &theirs], &sides, &mut copies)
                    }
                })
            }
        };
        let joined = Plan::Join { kind, left: Box::new(left.plan), right: Box::new(right.plan), on };
        Ok(Proven {
            plan: joined.extend(copies),
            people: people.map(|people| if kind == JoinKind::Inner { people.given(&matching) } else { people }),
        })
    }

    pub(super) fn subquery(
        &mut self,
        left: Plan,
        right: Plan,
        on: Vec<Expr>,
        aggregates: Aggregates,
        enforced: &[Equality],
    ) -> Result<Proven, SqlError> {
        let mut left = self.relation(left, enforced)?;
        let mut right = self.relation(right, &[])?;
        let matching = [enforced, &equalities_in(&on)].concat();
        if let Some(theirs) = right.people.clone() {
            if let Some(constants) = self.null_checks(&aggregates, &right.plan, left.people.as_ref(), &theirs) {
                return Ok(Proven { plan: left.plan.extend(constants), people: left.people });
            }
            if left.people.is_none() {
                left = self
                    .adopted(left.plan, &mut right, &matching)
                    .ok_or_else(|| self.across("a subquery", &on, SUBQUERY_HELP))?;
            }
            let paired =
                left.people.clone().and_then(|ours| ours.given(&matching).paired_with(&theirs.given(&matching)));
            if paired.is_none() {
                return Err(self.across("a subquery", &on, SUBQUERY_HELP));
            }
            right.plan = without_side_caps(right.plan);
        }
        Ok(Proven { plan: left.plan.group_join(right.plan, on, aggregates), people: left.people })
    }

    fn across(&self, step: &str, on: &[Expr], help: &str) -> SqlError {
        match on {
            [] => self.mixes_people(step, help),
            _ => self.mixes_people(&format!("{step} on {}", self.names.describe_all(on, " AND ")), help),
        }
    }

    /// Whether each row of the other side matches at most one of this side.
    fn finds_one(&self, side: &Plan, matching: &[Equality]) -> bool {
        covers_a_key(&equated(matching, &side.outputs()), &unique_keys(side, self.terms.schema))
    }

    /// Makes each public row that of the one person whose rows on the other side it can match, if there is just one.
    fn adopted(&mut self, public: Plan, other: &mut Proven, matching: &[Equality]) -> Option<Proven> {
        let theirs = other.people.clone()?.given(matching);
        let own = public.outputs();
        let outer = other.plan.outer_columns();
        let mut parts = Vec::new();
        let mut copies = Vec::new();
        for named in &theirs.parts {
            let source = named.column_among(&own).or_else(|| named.column_among(&outer))?;
            let column = if own.contains(&source) { source } else { self.copy(&source.into(), &mut copies) };
            let mut part = PersonPart::new(column, named.ty);
            part.same.push(source.into());
            parts.push(part);
        }
        let mut people = Personal { parts, has_one_row_each: false, may_outlive: true };
        people.has_one_row_each = covers_a_key(&people.person(), &unique_keys(&public, self.terms.schema));
        Some(Proven { plan: public.extend(copies), people: Some(people) })
    }

    /// A row of a full join belongs to the person of whichever side it has.
    fn of_full_join(
        &mut self,
        people: [&Personal; 2],
        sides: &[ColumnSet; 2],
        copies: &mut Vec<(ColumnId, Expr)>,
    ) -> Personal {
        let [ours, theirs] = people;
        let mut parts = Vec::new();
        for (left, right) in ours.parts.iter().zip(&theirs.parts) {
            let either = Expr::from(left.column).with(Func::Coalesce, &right.column.into());
            let mut part = PersonPart::new(self.copy(&either, copies), left.ty);
            for a in left.same.iter().filter(|expr| expr.with_nulls(&sides[0]) == Expr::NULL) {
                for b in right.same.iter().filter(|expr| expr.with_nulls(&sides[1]) == Expr::NULL) {
                    part.same.extend([a.with(Func::Coalesce, b), b.with(Func::Coalesce, a)]);
                }
            }
            part.learn_of_optional(left, &sides[0]);
            part.learn_of_optional(right, &sides[1]);
            parts.push(part);
        }
        Personal { parts, has_one_row_each: false, may_outlive: ours.may_outlive || theirs.may_outlive }
    }

    /// `NOT IN` asks whether its subquery has any row, and any NULL. Of a protected table, that would let one person
    /// decide for all. But no person is NULL, and the table is taken to have rows, so the counts are constants.
    fn null_checks(
        &self,
        aggregates: &Aggregates,
        right: &Plan,
        ours: Option<&Personal>,
        theirs: &Personal,
    ) -> Option<Vec<(ColumnId, Expr)>> {
        let present = [ours, Some(theirs)].into_iter().flatten().filter(|people| !people.may_outlive);
        let never_null = Vec::from_iter(present.flat_map(|people| &people.parts).flat_map(|part| &part.same));
        let is_false = |condition: &Expr| {
            let simpler = condition.replace(&mut |part| match part.as_call()? {
                (Func::IsNull, [value]) if never_null.contains(&value) => Some(Expr::FALSE),
                _ => None,
            });
            simpler == Expr::FALSE
        };
        let is_empty = matches!(right, Plan::Filter { conditions, .. } if conditions.iter().any(is_false));
        let mut constants = Vec::new();
        for (id, count) in aggregates {
            if !self.names.calls(*id).iter().any(|call| call.function == NULL_CHECK) {
                return None;
            } else if is_empty || is_false(&count.filter) {
                constants.push((*id, Expr::integer(0)));
            } else if *count == Aggregate::count() && right.clone().outer_columns().is_empty() {
                constants.push((*id, Expr::integer(1)));
            } else {
                return None;
            }
        }
        Some(constants)
    }
}

/// A row of a left join belongs to the person of its left side. `paired` is what is known of the rows with a match.
fn of_left_join(mut ours: Personal, paired: &Personal, right: &ColumnSet) -> Personal {
    for (part, matched) in ours.parts.iter_mut().zip(&paired.parts) {
        part.learn_of_optional(matched, right);
    }
    Personal { has_one_row_each: paired.has_one_row_each && ours.has_one_row_each, ..ours }
}
