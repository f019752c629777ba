//! Aggregates over a join without forming its rows: one side is reduced to partial aggregates for each row of the
//! other, and the outer aggregates combine those (Yannakakis, 1981; Yan and Larson, 1995).
//!
//! Sound because sums distribute: over the matches of one row, the sum of `f(row) * g(match)` is `f(row)` times the
//! sum of `g(match)`, which is NULL exactly when no product is there to add. A minimum is the least of the minima,
//! and an aggregate that ignores repeats needs only to know that there is a match.

use super::rule::{Rule, Rules};
use crate::logical::{
    Aggregate, Aggregates, ColumnId, ColumnSet, Expr, Func, JoinKind, Names, Plan, Reducer, columns_of,
};

/// Multiplying sums out may give at most this many terms.
const MAX_TERMS: usize = 32;

/// A term of a sum, as a factor from the side that stays and one from the side that is reduced.
struct Product {
    outer: Expr,
    inner: Expr,
}

/// Rewrites aggregates over a join as aggregates over one side and the partial aggregates of the other.
pub struct Splitter<'a> {
    /// The columns of the side that is reduced.
    inner: &'a ColumnSet,
    fresh: &'a mut dyn FnMut(&Aggregate) -> ColumnId,
    /// Whether a row with no match stays, beside NULLs.
    keeps_unmatched: bool,
    pub partials: Aggregates,
}

impl<'a> Splitter<'a> {
    pub fn new(inner: &'a ColumnSet, fresh: &'a mut dyn FnMut(&Aggregate) -> ColumnId) -> Splitter<'a> {
        Splitter { inner, fresh, keeps_unmatched: false, partials: Vec::new() }
    }

    /// Returns the aggregates that combine the partial ones, unless one cannot be split.
    pub fn split_all(&mut self, aggregates: &[(ColumnId, Aggregate)]) -> Option<Aggregates> {
        aggregates.iter().map(|(id, aggregate)| Some((*id, self.split(aggregate)?))).collect()
    }

    /// Returns the condition that a row has a match on the reduced side.
    pub fn has_match(&mut self) -> Expr {
        self.column(Aggregate::count()).is_positive()
    }

    fn column(&mut self, partial: Aggregate) -> Expr {
        if let Some((id, _)) = self.partials.iter().find(|(_, known)| *known == partial) {
            return (*id).into();
        }
        let id = (self.fresh)(&partial);
        self.partials.push((id, partial));
        id.into()
    }

    fn partial(&mut self, reducer: Reducer, argument: Expr, filter: &Expr) -> Expr {
        let partial = Aggregate::of(reducer, argument).filtered(filter.clone());
        let over_nulls = partial.map(&mut |expr| expr.with_nulls(self.inner)).over_one_row(&Expr::TRUE);
        let column = self.column(partial);
        let over_nothing = if reducer == Reducer::Count { Expr::integer(0) } else { Expr::NULL };
        if self.keeps_unmatched && over_nulls != over_nothing {
            return Expr::when(self.has_match(), column, over_nulls);
        }
        column
    }

    fn split(&mut self, aggregate: &Aggregate) -> Option<Aggregate> {
        let (outer, inner): (Vec<Expr>, Vec<Expr>) =
            aggregate.filter.terms(Func::And).into_iter().partition(|term| term.avoids(self.inner));
        if !inner.iter().all(|term| term.within(self.inner)) || aggregate.exprs().any(Expr::may_fail) {
            return None;
        }
        let guard = Expr::all(inner);
        let mut result = Aggregate { filter: Expr::all(outer), ..aggregate.clone() };
        let outside = aggregate.distinct.iter().chain([&aggregate.argument]).all(|expr| expr.avoids(self.inner));
        result.argument = match aggregate.reducer {
            _ if aggregate.ignores_repeats() && outside => {
                let has_row = if guard == Expr::TRUE {
                    Expr::TRUE
                } else {
                    self.partial(Reducer::Count, Expr::integer(1), &guard).is_positive()
                };
                return Some(result.filtered(has_row));
            }
            _ if !aggregate.distinct.is_empty() => return None,
            reducer @ (Reducer::Min | Reducer::Max | Reducer::User(_)) if aggregate.argument.within(self.inner) => {
                self.partial(reducer, aggregate.argument.clone(), &guard)
            }
            reducer @ (Reducer::Sum | Reducer::Count) => self.sum(reducer, &aggregate.argument, &guard)?,
            _ => return None,
        };
        Some(result)
    }

    /// Returns the sum of `value` over a row's matches that pass `guard`.
    fn sum(&mut self, reducer: Reducer, value: &Expr, guard: &Expr) -> Option<Expr> {
        if value.within(self.inner) {
            return Some(self.partial(reducer, value.clone(), guard));
        }
        if let Some((Func::Case, args)) = value.as_call().filter(|_| !value.avoids(self.inner)) {
            let mut summed = Vec::new();
            for (index, arg) in args.iter().enumerate() {
                let is_condition = index % 2 == 0 && index + 1 < args.len();
                if !is_condition {
                    summed.push(self.sum(reducer, arg, guard)?);
                } else if arg.avoids(self.inner) {
                    summed.push(arg.clone());
                } else {
                    return None;
                }
            }
            return Some(Expr::call(Func::Case, summed));
        }
        let terms = self.products(value)?;
        // A match counts in no term unless it counts in all.
        let mut conditions = Vec::new();
        if terms.len() > 1 {
            conditions.extend(terms.iter().map(|term| term.inner.is_present()));
        }
        conditions.push(guard.clone());
        let guard = Expr::all(conditions);
        let mut sum = Expr::integer(0);
        for Product { outer, inner } in terms {
            let partial = self.partial(reducer, inner, &guard);
            sum = sum.with(Func::Add, &outer.with(Func::Multiply, &partial));
        }
        Some(sum)
    }

    /// Returns the value as a sum of products of an outer and an inner factor.
    fn products(&self, value: &Expr) -> Option<Vec<Product>> {
        let one = Expr::integer(1);
        let terms = match value.as_call() {
            _ if value.avoids(self.inner) => vec![Product { outer: value.clone(), inner: one }],
            _ if value.within(self.inner) => vec![Product { outer: one, inner: value.clone() }],
            Some((func @ (Func::Add | Func::Subtract), [a, b])) => {
                let right = self.products(b)?;
                let mut terms = self.products(a)?;
                for Product { outer, inner } in right {
                    terms.push(Product { outer: Expr::integer(0).with(func, &outer), inner });
                }
                terms
            }
            Some((Func::Multiply, [a, b])) => {
                let left = self.products(a)?;
                let right = self.products(b)?;
                let mut terms = Vec::new();
                for x in &left {
                    for y in &right {
                        let outer = x.outer.with(Func::Multiply, &y.outer);
                        let inner = x.inner.with(Func::Multiply, &y.inner);
                        terms.push(Product { outer, inner });
                    }
                }
                terms
            }
            _ => return None,
        };
        (terms.len() <= MAX_TERMS).then_some(terms)
    }
}

/// Pre-aggregates the optional side of a left join that stands right below a grouping. Inner joins are left to the
/// search for a join order.
pub fn apply_to_outer_joins(mut plan: Plan, names: &mut Names, rules: &Rules) -> Plan {
    if let Plan::Aggregate { input, keys, aggregates } = &mut plan {
        let needed = columns_of(keys.iter().map(|(_, key)| key));
        reduce_optional_sides(input, needed, aggregates, names, rules);
    }
    plan.map_inputs(&mut |input| apply_to_outer_joins(input, names, rules))
}

fn reduce_optional_sides(
    plan: &mut Plan,
    mut needed: ColumnSet,
    aggregates: &mut Aggregates,
    names: &mut Names,
    rules: &Rules,
) {
    let Plan::Join { kind: JoinKind::Left, left, right, on } = plan else { return };
    let inner = right.outputs();
    let mut fresh = |partial: &Aggregate| names.aggregating(partial);
    let mut splitter = Splitter { keeps_unmatched: true, ..Splitter::new(&inner, &mut fresh) };
    let Some(split) = splitter.split_all(aggregates) else { return };
    if needed.is_disjoint(&inner) && rules.fire(Rule::PreAggregate) {
        let partials = splitter.partials;
        *aggregates = split;
        needed.extend(columns_of(on.iter()));
        reduce_optional_sides(left, needed, aggregates, names, rules);
        *plan = std::mem::take(&mut **left).group_join(std::mem::take(right), std::mem::take(on), partials);
    }
}
