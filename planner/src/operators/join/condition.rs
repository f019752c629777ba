//! A join's condition, taken apart into what a sort can match and what is left.

use orq_catalog::SqlError;

use crate::logical::{ColumnId, Expr, Func, Names};
use crate::operators::relation::Relation;
use crate::operators::scalar::{Evaluator, knowing_nulls};
use crate::physical::{JoinKey, JoinPredicate, LEFT, RIGHT, by_side};
use crate::rewrite::{Rule, Rules};

#[derive(Clone, Debug, Default)]
pub struct JoinCondition {
    pub keys: Vec<JoinKey>,
    /// For each side, the conditions that read it alone.
    pub one_sided: [Vec<Expr>; 2],
    /// The other conditions on both sides.
    pub residual: Vec<Expr>,
}

impl JoinCondition {
    /// Takes `on` apart. Keys that are expressions become columns of their sides.
    pub fn analyse(
        evaluator: &mut Evaluator<'_>,
        left: &mut Relation,
        right: &mut Relation,
        on: &[Expr],
    ) -> Result<JoinCondition, SqlError> {
        let sides = [left.ids(), right.ids()];
        let mut condition = JoinCondition::default();
        let whole = Expr::all(on.iter().map(|term| knowing_nulls(term, [left, right]))).as_condition();
        for term in whole.terms(Func::And) {
            if term.may_fail() {
                condition.residual.push(term);
            } else if term.within(&sides[RIGHT]) {
                condition.one_sided[RIGHT].push(term);
            } else if term.within(&sides[LEFT]) {
                condition.one_sided[LEFT].push(term);
            } else if let Some((func @ (Func::Equal | Func::Same), args)) = term.as_call()
                && let Some([left_key, right_key]) = by_side(args, &sides)
            {
                let columns = [evaluator.column_of(left, left_key)?, evaluator.column_of(right, right_key)?];
                condition.keys.push(JoinKey { columns, nulls_match: func == Func::Same });
            } else {
                condition.residual.push(term);
            }
        }
        Ok(condition)
    }

    pub fn key_columns(&self, side: usize) -> Vec<ColumnId> {
        self.keys.iter().map(|key| key.columns[side]).collect()
    }

    /// The most rows of `relation`, which is on `side`, that one row of the other side can match.
    pub fn most_matches(&self, relation: &Relation, side: usize) -> usize {
        let present = Vec::from_iter(self.keys.iter().filter(|key| !key.nulls_match).map(|key| key.columns[side]));
        relation.most_alike(&self.key_columns(side), &present)
    }

    /// Whether a row of the other side matches at most one row of `relation`, which is on `side`.
    pub fn finds_one(&self, relation: &Relation, side: usize) -> bool {
        self.most_matches(relation, side) <= 1
    }

    /// Whether the rows of one side can look their matches up, so that no pairs are needed.
    pub fn is_lookup(&self, left: &Relation, right: &Relation) -> bool {
        self.finds_one(right, RIGHT) || self.finds_one(left, LEFT)
    }

    pub fn swapped(&self) -> JoinCondition {
        let mut swapped = self.clone();
        swapped.one_sided.reverse();
        for key in &mut swapped.keys {
            key.columns.reverse();
        }
        swapped
    }

    /// The condition for sides that have been filtered by their own parts of it.
    pub fn without_one_sided(&self) -> JoinCondition {
        JoinCondition { keys: self.keys.clone(), one_sided: Default::default(), residual: self.residual.clone() }
    }

    pub fn equalities(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.as_expr()).collect()
    }

    /// The conditions on both sides.
    pub fn across(&self) -> Vec<Expr> {
        [&self.equalities()[..], &self.residual].concat()
    }

    /// The rule `pull-up-predicates`: equalities beyond those that find one right row are tested after the join, as a
    /// filter. That makes a shorter sort, and one that other joins and queries need too.
    ///
    /// The rule is sound because the keys that stay already leave at most one candidate, on which the others are then
    /// checked.
    pub fn with_fewest_keys(&self, rules: &Rules, right: &Relation) -> JoinCondition {
        let mut condition = self.clone();
        for index in (0..condition.keys.len()).rev() {
            let key = condition.keys.remove(index);
            if condition.finds_one(right, RIGHT) && rules.fire(Rule::PullUpPredicates) {
                condition.residual.push(key.as_expr());
            } else {
                condition.keys.insert(index, key);
            }
        }
        condition
    }
}

/// The condition as the physical plan records it.
pub fn describe_predicate(names: &Names, on: &[Expr]) -> JoinPredicate {
    let mut equated_columns = Vec::new();
    for term in on {
        if let Some((Func::Equal, operands)) = term.as_call()
            && !operands.iter().any(|operand| matches!(operand, Expr::Constant(_)))
        {
            let columns = operands.iter().filter(|operand| operand.as_column().is_some());
            equated_columns.extend(columns.map(|column| names.describe(column)));
        }
    }
    JoinPredicate { text: names.describe_all(on, " AND "), equated_columns }
}
