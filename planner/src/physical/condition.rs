//! The parts of a join's condition that a sort can match: equal keys, and bands.

use crate::logical::{ColumnId, ColumnSet, Expr, Func};

/// The sides of a join index every pair of things that belong to them.
pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

/// A column of each side, which must be equal.
#[derive(Clone, Copy, Debug)]
pub struct JoinKey {
    pub columns: [ColumnId; 2],
    pub nulls_match: bool,
}

impl JoinKey {
    pub fn as_expr(self) -> Expr {
        let func = if self.nulls_match { Func::Same } else { Func::Equal };
        Expr::from(self.columns[LEFT]).with(func, &self.columns[RIGHT].into())
    }
}

/// The two operands in the order of the sides that they read.
pub fn by_side<'e>(args: &'e [Expr], sides: &[ColumnSet; 2]) -> Option<[&'e Expr; 2]> {
    let [a, b] = args else { return None };
    [[a, b], [b, a]].into_iter().find(|[left, right]| left.within(&sides[LEFT]) && right.within(&sides[RIGHT]))
}

/// The condition `low <= point <= high`, where one end may be missing.
#[derive(Clone, Debug)]
pub struct Band {
    pub point_side: usize,
    pub point: Expr,
    pub low: Option<BandEnd>,
    pub high: Option<BandEnd>,
}

#[derive(Clone, Debug)]
pub struct BandEnd {
    /// The expression reads the side that does not have the point.
    pub expr: Expr,
    /// Whether the point must differ from the end.
    pub is_strict: bool,
}

struct Inequality<'e> {
    smaller: &'e Expr,
    larger: &'e Expr,
    is_strict: bool,
}

/// One term of a sum.
struct Summand {
    expr: Expr,
    is_positive: bool,
}

impl Band {
    /// The band that `terms` amount to, with its point on `point_side`.
    pub fn of(terms: &[Expr], sides: &[ColumnSet; 2], point_side: usize) -> Option<Band> {
        let mut band: Option<Band> = None;
        for term in terms {
            let Inequality { smaller, larger, is_strict } = as_inequality(term)?;
            // Of `smaller - larger`, the point's terms stay and the others cross over.
            let mut summands = Vec::new();
            collect_summands(smaller, true, &mut summands);
            collect_summands(larger, false, &mut summands);
            let is_own = |summand: &Summand| summand.expr.within(&sides[point_side]) && !summand.expr.is_constant();
            let (own, other): (Vec<Summand>, Vec<Summand>) = summands.into_iter().partition(is_own);
            if !other.iter().all(|summand| summand.expr.within(&sides[1 - point_side])) {
                return None;
            }
            let point_is_smaller = own.first()?.is_positive;
            let point = signed_sum(&own, point_is_smaller);
            let expr = signed_sum(&other, !point_is_smaller);
            let band = band.get_or_insert(Band { point_side, point: point.clone(), low: None, high: None });
            let end = if point_is_smaller { &mut band.high } else { &mut band.low };
            if band.point != point || end.is_some() {
                return None;
            }
            *end = Some(BandEnd { expr, is_strict });
        }
        band
    }

    pub fn is_two_sided(&self) -> bool {
        self.low.is_some() && self.high.is_some()
    }
}

fn as_inequality(term: &Expr) -> Option<Inequality<'_>> {
    if term.may_fail() {
        return None;
    }
    match term.as_call()? {
        (Func::Less, [smaller, larger]) => Some(Inequality { smaller, larger, is_strict: true }),
        (Func::Not, [inner]) => match inner.as_call()? {
            (Func::Less, [larger, smaller]) => Some(Inequality { smaller, larger, is_strict: false }),
            _ => None,
        },
        _ => None,
    }
}

fn collect_summands(expr: &Expr, is_positive: bool, summands: &mut Vec<Summand>) {
    match expr.as_call() {
        Some((func @ (Func::Add | Func::Subtract), [a, b])) => {
            collect_summands(a, is_positive, summands);
            collect_summands(b, is_positive == (func == Func::Add), summands);
        }
        _ => summands.push(Summand { expr: expr.clone(), is_positive }),
    }
}

/// The summands of the given sign less the others. One such summand alone is itself, so this serves text too.
fn signed_sum(summands: &[Summand], is_positive: bool) -> Expr {
    let mut sum = Expr::integer(0);
    for summand in summands {
        let func = if summand.is_positive == is_positive { Func::Add } else { Func::Subtract };
        sum = sum.with(func, &summand.expr);
    }
    sum
}
