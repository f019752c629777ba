//! Gives each quotient the digits that its uses need.
//!
//! A quotient that is only shown is rounded once, to its type. One that is only compared with exact numbers is cut
//! just past their digits, and made odd if that lost anything, so it compares as the true quotient does. All others
//! get one number of digits for the whole query, so that equal quotients stay equal. A `DOUBLE PRECISION` that is
//! computed from keeps more digits in the same way.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_traits::Zero;
use orq_catalog::{DOUBLE_SCALE, Schema, SqlType};
use orq_circuit::Quotient;
use orq_cost::MAX_RING_BITS;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::logical::{
    Aggregate, ColumnId, ColumnSet, Constant, Expr, FallibleStep, Func, Plan, Query, RangeAnalysis, Reducer, Rounding,
    TextFunc, WindowCall, power_of_ten,
};

/// The digits after the point of a value that is computed from: the most of these that keep the query's numbers
/// within a ring.
const WORKING_SCALES: [u32; 3] = [20, 16, 13];

/// Dividing by a small quotient magnifies its error, so a query that does that tries this many first.
const DIVISOR_SCALE: u32 = 30;

/// A circuit may know less of a number's range than the types tell, so some bits of a ring stay free.
const SPARE_BITS: u64 = 24;

/// A factor passes a comparison on to a quotient if its reciprocal ends within this many digits.
const MAX_RECIPROCAL_DIGITS: u32 = 6;

pub fn keep_enough_digits(query: &mut Query, schema: &Schema) {
    let mut analysis = PrecisionAnalysis {
        ranges: RangeAnalysis::of_plan(&query.plan, schema),
        inexact: ColumnSet::new(),
        columns: BTreeMap::new(),
        steps: FxHashMap::default(),
        divides_by_inexact: false,
    };
    analysis.find_inexact(&query.plan);
    for output in &query.outputs {
        analysis.mark(&output.expr, Usage::shown(output.ty.scale()));
    }
    for key in &query.selection.order {
        analysis
            .mark(&key.expr, if analysis.keeps_values_apart(&key.expr) { Usage::default() } else { Usage::COMPUTED });
    }
    analysis.mark_plan(&mut query.plan);
    if analysis.steps.is_empty() {
        return;
    }
    let excess = excess_bits(query, schema);
    let refined = |scales: Scales| {
        let mut finer = query.clone();
        finer.change_exprs(&mut |expr| analysis.refined(expr, scales));
        finer
    };
    let fits = |scales: Scales| excess_bits(&mut refined(scales), schema) <= excess;
    let mut tried = WORKING_SCALES.to_vec();
    if analysis.divides_by_inexact {
        tried.insert(0, DIVISOR_SCALE);
    }
    let quotients = tried.iter().copied().find(|&quotients| fits(Scales { quotients, doubles: 0 })).unwrap_or(0);
    let doubles = tried.iter().copied().find(|&doubles| fits(Scales { quotients, doubles })).unwrap_or(0);
    *query = refined(Scales { quotients, doubles });
}

/// The digits after the point of values that are computed from, unless their types have more.
#[derive(Clone, Copy)]
struct Scales {
    quotients: u32,
    doubles: u32,
}

/// By how many bits the query's numbers might be too wide, in all.
fn excess_bits(query: &mut Query, schema: &Schema) -> u64 {
    let ranges = RangeAnalysis::of_plan(&query.plan, schema);
    let mut seen = FxHashSet::default();
    let mut excess = 0;
    query.change_exprs(&mut |expr| {
        expr.replace(&mut |part| {
            if !seen.insert(part.clone()) {
                return Some(part.clone());
            }
            let bits = ranges.of(part).map_or(0, |range| range.bits());
            excess += (bits + SPARE_BITS).saturating_sub(MAX_RING_BITS.into());
            None
        })
    });
    excess
}

/// All that is done with a value.
#[derive(Clone, Copy, Default, PartialEq)]
struct Usage {
    /// It is shown with this many digits after the point.
    shown: Option<u32>,
    /// It is compared with exact numbers of this many digits after the point.
    compared: Option<u32>,
    is_computed: bool,
}

impl Usage {
    const COMPUTED: Usage = Usage { shown: None, compared: None, is_computed: true };

    fn shown(digits: u32) -> Usage {
        Usage { shown: Some(digits), ..Usage::default() }
    }

    fn compared(digits: u32) -> Usage {
        Usage { compared: Some(digits), ..Usage::default() }
    }

    fn add(&mut self, other: Usage) {
        self.shown = self.shown.max(other.shown);
        self.compared = self.compared.max(other.compared);
        self.is_computed |= other.is_computed;
    }
}

/// Finds what is done with each quotient, and so how many digits it needs.
struct PrecisionAnalysis {
    ranges: RangeAnalysis,
    /// The columns whose values depend on how many digits are kept.
    inexact: ColumnSet,
    columns: BTreeMap<ColumnId, Usage>,
    /// The uses of quotients, and of the steps that round a `DOUBLE PRECISION`.
    steps: FxHashMap<Expr, Usage>,
    divides_by_inexact: bool,
}

/// Returns the digits after the point that a quotient has by its type.
fn quotient_scale(expr: &Expr) -> Option<u32> {
    match expr.as_call()?.0 {
        Func::Divide { scale, how: Quotient::Rounded } | Func::Average { scale, .. } => Some(scale),
        _ => None,
    }
}

/// Returns the quotient that an expression rounds to the nearest, and the digits that this leaves.
fn rounded_quotient(expr: &Expr) -> Option<(&Expr, u32)> {
    let (Func::Round { digits, how: Rounding::Nearest }, [inner]) = expr.as_call()? else { return None };
    quotient_scale(inner).and(Some((inner, u32::try_from(digits).ok()?)))
}

/// Returns the value that a step rounds only because a `DOUBLE PRECISION` has no more digits.
fn rounded_to_double(expr: &Expr) -> Option<&Expr> {
    let (Func::Fit(FallibleStep::Range(SqlType::Double) | FallibleStep::Cast(SqlType::Double)), [value, ..]) =
        expr.as_call()?
    else {
        return None;
    };
    let (Func::Round { digits, how: Rounding::Nearest }, [exact]) = value.as_call()? else { return None };
    (digits == DOUBLE_SCALE as i32).then_some(exact)
}

/// Returns the digits after the point of a number with `digits` of them over the constant, if that quotient ends.
fn digits_over(digits: u32, constant: &Expr) -> Option<u32> {
    let Expr::Constant(Constant::Number(units, scale)) = constant else { return None };
    let divides = |places: &u32| !units.is_zero() && (power_of_ten(*places) % units) == BigInt::ZERO;
    Some((digits + (0..=MAX_RECIPROCAL_DIGITS).find(divides)?).saturating_sub(*scale))
}

impl PrecisionAnalysis {
    fn is_inexact(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(column) => self.inexact.contains(column),
            Expr::Constant(_) => false,
            Expr::Call(call) => {
                let exact = rounded_to_double(expr).and_then(|exact| self.ranges.of(exact));
                let drops_digits = exact.is_some_and(|range| range.scale > DOUBLE_SCALE);
                drops_digits || quotient_scale(expr).is_some() || call.args.iter().any(|arg| self.is_inexact(arg))
            }
        }
    }

    /// Whether it is a quotient by a constant that is small enough to give different values for different dividends.
    fn keeps_values_apart(&self, expr: &Expr) -> bool {
        let Some((Func::Divide { scale, .. }, [dividend, Expr::Constant(Constant::Number(by, own))])) = expr.as_call()
        else {
            return false;
        };
        let spare = self.ranges.of(dividend).and_then(|range| (scale + own).checked_sub(range.scale));
        !self.is_inexact(dividend) && spare.is_some_and(|digits| by.magnitude() <= power_of_ten(digits).magnitude())
    }

    fn find_inexact(&mut self, plan: &Plan) {
        for input in plan.inputs() {
            self.find_inexact(input);
        }
        for Definition { id, expr, .. } in definitions(plan) {
            if self.is_inexact(expr) {
                self.inexact.insert(id);
            }
        }
    }

    /// Operators are read from the last to the first, so that a column's uses are known before its definition is met.
    fn mark_plan(&mut self, plan: &mut Plan) {
        let mut marked = Vec::new();
        for Definition { id, expr, is_passed_on } in definitions(plan).into_iter().rev() {
            let used = self.columns.get(&id).copied().unwrap_or_default();
            self.mark(expr, if is_passed_on { used } else { Usage::COMPUTED });
            marked.push(expr.clone());
        }
        for expr in plan.exprs_mut() {
            if let Some(position) = marked.iter().rposition(|other| other == expr) {
                marked.remove(position);
            } else {
                self.mark(expr, Usage::COMPUTED);
            }
        }
        for input in plan.inputs_mut().into_iter().rev() {
            self.mark_plan(input);
        }
    }

    /// Records that the expression's value is used in this way, and what that asks of its parts.
    fn mark(&mut self, expr: &Expr, used: Usage) {
        if let Some(column) = expr.as_column() {
            self.columns.entry(column).or_default().add(used);
        }
        let Some((func, args)) = expr.as_call() else { return };
        if let Some(exact) = rounded_to_double(expr) {
            self.steps.entry(expr.clone()).or_default().add(used);
            return self.mark(exact, Usage::COMPUTED);
        }
        if let Some((quotient, _)) = rounded_quotient(expr) {
            return self.mark(quotient, Usage::default());
        }
        if quotient_scale(expr).is_some() {
            self.steps.entry(expr.clone()).or_default().add(used);
            self.divides_by_inexact |= self.is_inexact(&args[1]);
        }
        for (position, arg) in args.iter().enumerate() {
            let passed = match func {
                // A statistic has the digits that it needs.
                Func::IsNull | Func::Statistic(_) => Usage::default(),
                Func::Case | Func::Coalesce | Func::Greatest | Func::Least | Func::Single => used,
                Func::Fit(FallibleStep::Range(SqlType::Double)) => used,
                Func::Text(TextFunc::FromNumber { scale }) => Usage::shown(scale),
                Func::Equal | Func::Less | Func::Same => self.against(&args[1 - position]),
                Func::Multiply => match used {
                    Usage { shown: None, compared: Some(digits), is_computed: false } => {
                        digits_over(digits, &args[1 - position]).map_or(Usage::COMPUTED, Usage::compared)
                    }
                    _ => Usage::COMPUTED,
                },
                _ => Usage::COMPUTED,
            };
            self.mark(arg, passed);
        }
    }

    /// Returns the use of a value that is compared with `other`.
    fn against(&self, other: &Expr) -> Usage {
        match self.ranges.of(other) {
            Some(range) if !self.is_inexact(other) => Usage::compared(range.scale),
            _ => Usage::COMPUTED,
        }
    }

    /// Returns the expression with the digits that its uses need.
    fn refined(&self, expr: &Expr, scales: Scales) -> Expr {
        let used = self.steps.get(expr).copied().unwrap_or_default();
        if let Some(exact) = rounded_to_double(expr) {
            let needs_more = used.is_computed || used.compared.is_some();
            let digits = if needs_more { scales.doubles.max(DOUBLE_SCALE) } else { DOUBLE_SCALE };
            let how = Rounding::Nearest;
            let rounded = self.refined(exact, scales).apply(Func::Round { digits: digits as i32, how });
            return expr.map_args(&mut |arg| if arg.as_call().is_some() { rounded.clone() } else { arg.clone() });
        }
        if let Some((quotient, digits)) = rounded_quotient(expr) {
            let most = quotient_scale(quotient).unwrap_or(0).max(scales.quotients);
            return self.divided(quotient, digits.min(most), Quotient::Rounded, scales);
        }
        let Some(own) = quotient_scale(expr) else { return expr.map_args(&mut |arg| self.refined(arg, scales)) };
        let most = own.max(scales.quotients);
        // Rounding an odd last digit again is right if two digits are dropped.
        let decisive = used.compared.map(|digits| (digits + 1).max(used.shown.map_or(0, |shown| shown + 2)));
        match decisive {
            _ if used.is_computed => self.divided(expr, most, Quotient::Rounded, scales),
            Some(scale) if scale <= most => self.divided(expr, scale, Quotient::Odd, scales),
            Some(_) => self.divided(expr, most, Quotient::Rounded, scales),
            None => self.divided(expr, used.shown.unwrap_or(own).clamp(own, most), Quotient::Rounded, scales),
        }
    }

    fn divided(&self, quotient: &Expr, scale: u32, how: Quotient, scales: Scales) -> Expr {
        let Some((func, args)) = quotient.as_call() else { return quotient.clone() };
        let func = if matches!(func, Func::Average { .. }) {
            Func::Average { scale, how }
        } else {
            Func::Divide { scale, how }
        };
        Expr::call(func, Vec::from_iter(args.iter().map(|arg| self.refined(arg, scales))))
    }
}

/// A column that an operator defines, and the expression that it is made from.
struct Definition<'a> {
    id: ColumnId,
    expr: &'a Expr,
    /// Whether the column is just the expression's value in some row.
    is_passed_on: bool,
}

fn definitions(plan: &Plan) -> Vec<Definition<'_>> {
    fn of_aggregate(id: ColumnId, aggregate: &Aggregate) -> Definition<'_> {
        let computes =
            matches!(aggregate.reducer, Reducer::Sum | Reducer::Count | Reducer::User(_) | Reducer::Noisy(_));
        Definition { id, expr: &aggregate.argument, is_passed_on: !computes }
    }
    let mut all = Vec::new();
    match plan {
        Plan::Extend { columns, .. } => {
            all.extend(columns.iter().map(|(id, expr)| Definition { id: *id, expr, is_passed_on: true }))
        }
        Plan::GroupJoin { aggregates, .. } => all.extend(aggregates.iter().map(|(id, call)| of_aggregate(*id, call))),
        Plan::Aggregate { keys, aggregates, .. } => {
            all.extend(keys.iter().map(|(id, expr)| Definition { id: *id, expr, is_passed_on: false }));
            all.extend(aggregates.iter().map(|(id, call)| of_aggregate(*id, call)));
        }
        Plan::Window { calls, .. } => {
            for (id, call) in calls {
                if let WindowCall::Aggregate(aggregate, _) = call {
                    all.push(of_aggregate(*id, aggregate));
                }
            }
        }
        Plan::Union { columns, inputs } => {
            for (_, exprs) in inputs {
                for (&id, expr) in columns.iter().zip(exprs) {
                    all.push(Definition { id, expr, is_passed_on: true });
                }
            }
        }
        Plan::Scan { .. }
        | Plan::Values { .. }
        | Plan::Filter { .. }
        | Plan::Join { .. }
        | Plan::Limit { .. }
        | Plan::Privacy { .. } => {}
    }
    all
}
