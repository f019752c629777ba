//! A join's condition, taken apart into what a sort can match and what is left.

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnId, ColumnSet, Expr, Func};

/// Two columns that must be equal. Index 0 is the left side and 1 the right, here and below.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub columns: [ColumnId; 2],
    pub nulls_match: bool,
}

impl Key {
    pub fn as_expr(self) -> Expr {
        Expr::from(self.columns[0])
            .with(if self.nulls_match { Func::Same } else { Func::Equal }, &self.columns[1].into())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Condition {
    pub keys: Vec<Key>,
    /// Conditions on one side alone.
    pub one_sided: [Vec<Expr>; 2],
    pub residual: Vec<Expr>,
}

impl Condition {
    pub fn key_columns(&self, side: usize) -> Vec<ColumnId> {
        self.keys.iter().map(|key| key.columns[side]).collect()
    }

    /// The most rows of `relation`, which is on `side`, that one row of the other side can match.
    pub fn most_matches(&self, relation: &Relation, side: usize) -> usize {
        let present: Vec<ColumnId> =
            self.keys.iter().filter(|key| !key.nulls_match).map(|key| key.columns[side]).collect();
        relation.most_alike(&self.key_columns(side), &present)
    }

    pub fn swapped(&self) -> Condition {
        let keys = self.keys.iter().map(|key| Key { columns: [key.columns[1], key.columns[0]], ..*key }).collect();
        let [left, right] = self.one_sided.clone();
        Condition { keys, one_sided: [right, left], residual: self.residual.clone() }
    }

    /// The conditions on both sides.
    pub fn across(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.as_expr()).chain(self.residual.iter().cloned()).collect()
    }
}

/// The two operands in the order of the sides that they read.
pub fn by_side<'e>(args: &'e [Expr], sides: &[ColumnSet; 2]) -> Option<[&'e Expr; 2]> {
    let [a, b] = args else { return None };
    [[a, b], [b, a]].into_iter().find(|pair| pair[0].within(&sides[0]) && pair[1].within(&sides[1]))
}

impl Lowering<'_> {
    /// Takes `on` apart. Keys that are expressions become columns of their sides.
    pub(super) fn analyse(&mut self, left: &mut Relation, right: &mut Relation, on: &[Expr]) -> Result<Condition> {
        let sides = [left.ids(), right.ids()];
        let mut condition = Condition::default();
        let whole = Expr::all(on.iter().map(|term| Lowering::knowing_nulls(term, [left, right]))).as_condition();
        for term in whole.terms(Func::And) {
            let equality = term.as_call().filter(|(func, _)| matches!(func, Func::Equal | Func::Same));
            match equality.and_then(|(func, args)| Some((func, by_side(args, &sides)?))) {
                _ if term.may_fail() => condition.residual.push(term),
                _ if term.within(&sides[1]) => condition.one_sided[1].push(term),
                _ if term.within(&sides[0]) => condition.one_sided[0].push(term),
                Some((func, [a, b])) => {
                    let columns = [self.column_of(left, a)?, self.column_of(right, b)?];
                    condition.keys.push(Key { columns, nulls_match: func == Func::Same });
                }
                None => condition.residual.push(term),
            }
        }
        Ok(condition)
    }
}
