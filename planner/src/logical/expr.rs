//! Scalar expressions. They carry no types: the binder has made every conversion explicit.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use orq_catalog::{Decimal, SqlType};
use orq_circuit::{Quotient, calendar, math};
use orq_meter::spend;
use rustc_hash::FxBuildHasher;

/// Names one column for the whole of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(pub u32);

pub type ColumnSet = BTreeSet<ColumnId>;

/// An interval has fewer than half as many months, in either direction.
pub const MONTHS_RADIX: i64 = 1 << 20;

/// A computed `DOUBLE PRECISION` is at most ten to this power, so that a product of two stays within a ring.
pub const DOUBLE_DIGITS: u32 = 24;

/// Dates, timestamps and intervals are numbers: days, or microseconds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Constant {
    Null,
    Boolean(bool),
    /// Units, and how many of their digits follow the point.
    Number(BigInt, u32),
    Text(String),
}

impl Constant {
    /// The steps of planning that it takes to copy, hash or compare it.
    pub fn copying_steps(&self) -> usize {
        match self {
            Constant::Text(text) => 8 + text.len() / 16,
            _ => 8,
        }
    }
}

pub fn power_of_ten(exponent: u32) -> BigInt {
    spend(8 + exponent as usize);
    BigInt::from(10).pow(exponent)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    /// As a floating-point number rounds.
    NearestEven,
    Floor,
    Ceiling,
    TowardZero,
}

/// A step that a value can make fail, as its error names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Cast(SqlType),
    /// Arithmetic or a function, whose result must lie in the range of this type.
    Range(SqlType),
    /// An interval's months must fit beside its length.
    Interval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Covariance,
    Slope,
}

/// Unless it says otherwise, a function is NULL when an argument is, and when it has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Func {
    And,
    Or,
    Not,
    IsNull,
    IsTrue,
    Equal,
    Less,
    /// `IS NOT DISTINCT FROM`.
    Same,
    /// Conditions and results in turn, then the default.
    Case,
    Coalesce,
    Greatest,
    Least,
    /// The second argument. The query fails if the first, a count of rows, is above one.
    Single,
    /// [`Func::Within`], but the step fails where that makes a NULL.
    Fit(Step),
    /// The first argument. The step fails where that is NULL and the second, its operand, is not.
    Checked(Step),
    /// The second argument. Where the first is true, the query fails with the error at this place in `Names::errors`.
    Raise(usize),
    /// The first argument, which is this statistic of the values whose sums are the other two. It only tells the
    /// binder how large the number can be, and no bound query holds it.
    Statistic(Statistic),

    Add,
    Subtract,
    Multiply,
    Abs,
    Remainder,
    /// The quotient of an integer and a positive constant, rounded down.
    FloorDivide,
    /// What [`Func::FloorDivide`] leaves.
    FloorRest,
    Divide {
        scale: u32,
        how: Quotient,
    },
    /// A sum divided by its count.
    Average {
        scale: u32,
        how: Quotient,
    },
    Round {
        digits: i32,
        how: Rounding,
    },
    /// The first argument if it lies between the other two, which are constants.
    Within,
    SquareRoot {
        scale: u32,
    },
    Math(math::Function),
    Power,
    Atan2,
    Log,
    /// The first argument over the square root of the other two's product, which is at least as large.
    Correlation,
    BitAnd,
    BitOr,
    BitXor,

    /// The timestamp at which a date begins.
    Midnight,
    /// Months and microseconds as one number: the length with months of thirty days, times `MONTHS_RADIX`, plus the
    /// months.
    Interval,
    Extract(calendar::Field),
    Truncate(calendar::Field),
    AddMonths,
    MakeDate,

    Text(TextFunc),

    /// A program's own, by its place in `Names::functions`.
    User(usize),
}

impl Func {
    /// Whether a value can make it fail. In a bound query, the types and `CHECK`s do not rule that out.
    pub fn is_fallible(self) -> bool {
        matches!(self, Func::Fit(_) | Func::Checked(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextFunc {
    Like { escape: Option<char>, ignore_case: bool },
    Length,
    OctetLength,
    Substring,
    Left,
    Right,
    Concat,
    Trim { leading: bool, trailing: bool },
    Lower,
    Upper,
    Initcap,
    Position,
    StartsWith,
    EndsWith,
    Replace,
    SplitPart,
    FromNumber { scale: u32 },
    FromDate,
    FromTimestamp,
    ToNumber { scale: u32, digits: u32, point: bool },
    ToDate,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Column(ColumnId),
    Constant(Constant),
    Call(Arc<Call>),
}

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

    /// A call, simplified where that needs no knowledge of the columns.
    pub fn call(func: Func, args: impl Into<Vec<Expr>>) -> Expr {
        spend(10);
        super::simplify::simplified(func, args.into())
    }

    pub(super) fn plain_call(func: Func, args: Vec<Expr>) -> Expr {
        spend(20 + args.iter().map(Expr::copying_steps).sum::<usize>());
        let size = args.iter().fold(1usize, |size, arg| size.saturating_add(arg.size()));
        let may_fail = matches!(func, Func::Single | Func::Raise(_)) || args.iter().any(Expr::may_fail);
        let has_fallible_step = func.is_fallible() || args.iter().any(Expr::has_fallible_step);
        let hash = FxBuildHasher.hash_one((func, &args));
        Expr::Call(Arc::new(Call { hash, size, may_fail, has_fallible_step, func, args }))
    }

    pub fn all(terms: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::call(Func::And, terms.into_iter().collect::<Vec<_>>())
    }

    pub fn any(terms: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::call(Func::Or, terms.into_iter().collect::<Vec<_>>())
    }

    /// `then` where the condition is true, else `otherwise`.
    pub fn when(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::call(Func::Case, [condition, then, otherwise])
    }

    pub fn apply(&self, func: Func) -> Expr {
        Expr::call(func, [self.clone()])
    }

    pub fn with(&self, func: Func, other: &Expr) -> Expr {
        Expr::call(func, [self.clone(), other.clone()])
    }

    pub fn negated(&self) -> Expr {
        self.apply(Func::Not)
    }

    pub fn is_present(&self) -> Expr {
        self.apply(Func::IsNull).negated()
    }

    pub fn is_positive(&self) -> Expr {
        Expr::integer(0).with(Func::Less, self)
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

    /// The nodes of the expression as a tree, with shared parts counted each time.
    pub fn size(&self) -> usize {
        if let Expr::Call(call) = self { call.size } else { 1 }
    }

    /// The steps of planning that it takes to copy, hash or compare it. A call is shared and not copied.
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

    /// The terms of an `AND` or `OR`, or else the expression alone.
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
            Expr::Column(column) => drop(into.insert(*column)),
            Expr::Constant(_) => {}
            Expr::Call(call) => {
                for arg in call.args.iter() {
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

    pub fn within(&self, columns: &ColumnSet) -> bool {
        self.only(&|column| columns.contains(&column))
    }

    pub fn avoids(&self, columns: &ColumnSet) -> bool {
        self.only(&|column| !columns.contains(&column))
    }

    pub fn is_constant(&self) -> bool {
        self.only(&|_| false)
    }

    /// Replaces the largest parts for which `replacement` has something.
    pub fn replace(&self, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        spend(self.copying_steps());
        if let Some(replaced) = replacement(self) {
            return replaced;
        }
        self.map_args(&mut |arg| arg.replace(replacement))
    }

    /// The same call on changed arguments.
    pub fn map_args(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Expr {
        let Some((func, args)) = self.as_call() else { return self.clone() };
        let changed: Vec<Expr> = args.iter().map(change).collect();
        if changed == args { self.clone() } else { Expr::call(func, changed) }
    }

    pub fn substitute(&self, definitions: &[(ColumnId, Expr)]) -> Expr {
        self.replace(&mut |part| {
            let column = part.as_column()?;
            spend(definitions.len() / 4);
            definitions.iter().find(|(id, _)| *id == column).map(|(_, definition)| definition.clone())
        })
    }

    /// The expression on a row where all these columns are NULL.
    pub fn with_nulls(&self, columns: &ColumnSet) -> Expr {
        self.replace(&mut |part| part.as_column().filter(|column| columns.contains(column)).map(|_| Expr::NULL))
    }

    /// An expression that is true on the same rows, for a place where false and NULL are alike.
    pub fn as_condition(&self) -> Expr {
        match self.as_call() {
            Some((func @ (Func::And | Func::Or), args)) => {
                Expr::call(func, args.iter().map(Expr::as_condition).collect::<Vec<_>>())
            }
            Some((Func::IsTrue, [inner])) => inner.as_condition(),
            _ if *self == Expr::NULL => Expr::FALSE,
            _ => self.clone(),
        }
    }
}

pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    for expr in exprs {
        expr.collect_columns(&mut columns);
    }
    columns
}
