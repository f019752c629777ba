//! Takes apart a join's condition that has an `OR`, into conditions that a sort can match.

use std::collections::{BTreeMap, BTreeSet};

use super::condition::{LEFT, RIGHT, by_side};
use super::existence::ExtremeTest;
use super::join::choose_residual;
use crate::logical::{Aggregate, ColumnId, ColumnSet, Expr, Func};
use crate::rewrite::{Rule, Rules};

/// An `OR` of more branches than this is not split.
const MAX_BRANCHES: usize = 16;

/// Inclusion and exclusion may take this many joins, which any five branches keep to.
const MAX_INTERSECTIONS: usize = 31;

/// The condition `(branches[0] OR branches[1] OR ...) AND rest`.
pub struct Disjunction {
    pub branches: Vec<Expr>,
    pub rest: Vec<Expr>,
}

/// The pairs that pass some of the branches, and how often they count in a sum over the pairs that pass any.
pub struct Intersection {
    pub condition: Expr,
    pub weight: i64,
}

impl Disjunction {
    /// Each way to read the `residual` conditions as an `OR` and the rest.
    pub fn all(rules: &Rules, residual: &[Expr]) -> Vec<Disjunction> {
        let mut found = Vec::new();
        if !rules.allows(Rule::SplitOr) || residual.iter().any(Expr::may_fail) {
            return found;
        }
        for term in residual {
            let branches = term.terms(Func::Or);
            if (2..=MAX_BRANCHES).contains(&branches.len()) {
                let rest = residual.iter().filter(|other| *other != term).cloned().collect();
                found.push(Disjunction { branches, rest });
            }
        }
        found
    }

    /// The first `OR` that has an equality between the sides in each of its branches.
    pub fn of_equalities(rules: &Rules, residual: &[Expr], sides: &[ColumnSet; 2]) -> Option<Disjunction> {
        let has_key = |branch: &Expr| branch.terms(Func::And).iter().any(|term| is_key(term, sides));
        Disjunction::all(rules, residual).into_iter().find(|found| found.branches.iter().all(has_key))
    }

    /// The whole condition, with `part` in place of the `OR`.
    pub fn with(&self, part: &Expr) -> Vec<Expr> {
        [&part.terms(Func::And)[..], &self.rest].concat()
    }

    /// The terms of the principle of inclusion and exclusion, unless they are too many. Those that are the same
    /// condition are merged, so "any two of three keys" takes four joins and not seven.
    pub fn intersections(&self) -> Option<Vec<Intersection>> {
        let terms = Expr::all(self.branches.iter().cloned()).terms(Func::And);
        // A conjunction is the set of its terms' places.
        let mut weights: BTreeMap<BTreeSet<usize>, i64> = BTreeMap::new();
        for branch in &self.branches {
            let own_terms = branch.terms(Func::And);
            let own = BTreeSet::from_iter((0..terms.len()).filter(|&place| own_terms.contains(&terms[place])));
            for (earlier, weight) in weights.clone() {
                *weights.entry(&earlier | &own).or_default() -= weight;
            }
            *weights.entry(own).or_default() += 1;
            weights.retain(|_, weight| *weight != 0);
            if weights.len() > MAX_INTERSECTIONS {
                return None;
            }
        }
        let conjunction = |places: BTreeSet<usize>| Expr::all(places.into_iter().map(|place| terms[place].clone()));
        Some(
            weights
                .into_iter()
                .map(|(places, weight)| Intersection { condition: conjunction(places), weight })
                .collect(),
        )
    }
}

fn is_one_sided(term: &Expr, sides: &[ColumnSet; 2]) -> bool {
    term.within(&sides[LEFT]) || term.within(&sides[RIGHT])
}

fn is_key(term: &Expr, sides: &[ColumnSet; 2]) -> bool {
    let Some((Func::Equal | Func::Same, operands)) = term.as_call() else { return false };
    !is_one_sided(term, sides) && by_side(operands, sides).is_some()
}

/// The conditions that are neither keys nor filters of one side.
pub fn residual_of(on: &[Expr], sides: &[ColumnSet; 2]) -> Vec<Expr> {
    let is_residual = |term: &&Expr| term.may_fail() || !(is_one_sided(term, sides) || is_key(term, sides));
    on.iter().filter(is_residual).cloned().collect()
}

/// Whether a sort can carry these aggregates of the right side under the condition as it stands, whatever the keys of
/// the sides are.
pub fn is_sortable(rules: &Rules, on: &[Expr], sides: &[ColumnSet; 2], aggregates: &[(ColumnId, Aggregate)]) -> bool {
    let residual = residual_of(on, sides);
    // The rows only decide between ways that all work.
    choose_residual(rules, &residual, sides, [0, 0], aggregates).is_some()
        || ExtremeTest::find(rules, &residual, sides, aggregates).is_some()
}
