//! Scalar expressions. They carry no types: the binder has made every conversion explicit.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use orq_catalog::Decimal;
use orq_meter::spend;
use rustc_hash::FxBuildHasher;

use super::constant::Constant;
use super::func::Func;

/// Names one column for the whole of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(pub u32);

pub type ColumnSet = BTreeSet<ColumnId>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Column(ColumnId),
    Constant(Constant),
    Call(Arc<Call>),
}

/// A function with its arguments. Calls are shared between expressions, and cache what would take a walk to find.
#[derive(Debug, Eq)]
pub struct Call {
    hash: u64,
    size: usize,
    may_fail: bool,
    has_fallible_step: bool,
    pub func: Func,
    pub args: Vec<Expr>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        spend(1);
        self.hash == other.hash && self.func == other.func && self.args == other.args
    }
}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl From<ColumnId> for Expr {
    fn from(column: ColumnId) -> Expr {
        Expr::Column(column)
    }
}

impl From<Decimal> for Expr {
    fn from(number: Decimal) -> Expr {
        Expr::Constant(Constant::Number(number.units, number.scale))
    }
}

impl Expr {
    pub const NULL: Expr = Expr::Constant(Constant::Null);
    pub const TRUE: Expr = Expr::Constant(Constant::Boolean(true));
    pub const FALSE: Expr = Expr::Constant(Constant::Boolean(false));

    pub fn integer(value: impl Into<BigInt>) -> Expr {
        Expr::Constant(Constant::Number(value.into(), 0))
    }

    pub fn text(value: impl Into<String>) -> Expr {
        Expr::Constant(Constant::Text(value.into()))
    }

    /// Makes a call as it stands. [`Expr::call`] simplifies it first.
    pub(super) fn plain_call(func: Func, args: Vec<Expr>) -> Expr {
        spend(20 + args.iter().map(Expr::copying_steps).sum::<usize>());
        let size = args.iter().fold(1usize, |size, arg| size.saturating_add(arg.size()));
        let may_fail = matches!(func, Func::Single | Func::Raise(_)) || args.iter().any(Expr::may_fail);
        let has_fallible_step = func.is_fallible() || args.iter().any(Expr::has_fallible_step);
        let hash = FxBuildHasher.hash_one((func, &args));
        Expr::Call(Arc::new(Call { hash, size, may_fail, has_fallible_step, func, args }))
    }

    pub fn as_call(&self) -> Option<(Func, &[Expr])> {
        spend(1);
        match self {
            Expr::Call(call) => Some((call.func, &call.args)),
            _ => None,
        }
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        match self {
            Expr::Column(column) => Some(*column),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<&BigInt> {
        match self {
            Expr::Constant(Constant::Number(units, 0)) => Some(units),
            _ => None,
        }
    }

    /// Returns the nodes of the expression as a tree, with shared parts counted each time.
    pub fn size(&self) -> usize {
        if let Expr::Call(call) = self { call.size } else { 1 }
    }

    /// Returns the steps of planning that it takes to copy, hash or compare it. A call is shared and not copied.
    pub fn copying_steps(&self) -> usize {
        if let Expr::Constant(constant) = self { constant.copying_steps() } else { 4 }
    }

    /// Whether evaluating it on a row can fail the query, so that it must not move below a filter.
    pub fn may_fail(&self) -> bool {
        matches!(self, Expr::Call(call) if call.may_fail)
    }

    /// Whether it has a step that [`Func::is_fallible`]. Such a step may move, since its error is raised later.
    pub fn has_fallible_step(&self) -> bool {
        matches!(self, Expr::Call(call) if call.has_fallible_step)
    }

    /// Returns the terms of an `AND` or `OR`, or else the expression alone.
    pub fn terms(&self, connective: Func) -> Vec<Expr> {
        match self.as_call() {
            Some((func, args)) if func == connective => args.to_vec(),
            _ if *self == Expr::Constant(Constant::Boolean(connective == Func::And)) => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    pub fn collect_columns(&self, into: &mut ColumnSet) {
        spend(4);
        match self {
            Expr::Column(column) => {
                into.insert(*column);
            }
            Expr::Constant(_) => {}
            Expr::Call(call) => {
                for arg in &call.args {
                    arg.collect_columns(into);
                }
            }
        }
    }

    pub fn columns(&self) -> ColumnSet {
        columns_of([self])
    }

    /// Whether every column that it reads passes the test.
    pub fn only(&self, test: &impl Fn(ColumnId) -> bool) -> bool {
        spend(4);
        match self {
            Expr::Column(column) => test(*column),
            Expr::Constant(_) => true,
            Expr::Call(call) => call.args.iter().all(|arg| arg.only(test)),
        }
    }

    /// Whether it reads only these columns.
    pub fn within(&self, columns: &ColumnSet) -> bool {
        self.only(&|column| columns.contains(&column))
    }

    /// Whether it reads none of these columns.
    pub fn avoids(&self, columns: &ColumnSet) -> bool {
        self.only(&|column| !columns.contains(&column))
    }

    pub fn is_constant(&self) -> bool {
        self.only(&|_| false)
    }
}

pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    for expr in exprs {
        expr.collect_columns(&mut columns);
    }
    columns
}

pub fn exprs_of<'a>(columns: impl IntoIterator<Item = &'a ColumnId>) -> Vec<Expr> {
    columns.into_iter().map(|&column| column.into()).collect()
}
