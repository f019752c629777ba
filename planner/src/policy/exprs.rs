//! The uses that expressions make, by the place where they stand.

use num_traits::ToPrimitive;
use orq_catalog::{Column, Encoding, SqlType};
use orq_policy::{Operation, Use};

use super::Walk;
use super::trace::{Flow, Form, Size, Trace};
use crate::logical::{Constant, Expr, Func};

const USUAL_MAGNITUDE: f64 = 1e9;
/// Changes in a `DOUBLE PRECISION` below this may be rounded away, as they are in any product of two.
const DOUBLE_GRAIN: f64 = 1e-3;
/// Where a computed `DOUBLE PRECISION` turns NULL.
const DOUBLE_LIMIT: f64 = 1e24;

pub(super) fn size_of(column: &Column) -> Size {
    let (low, high) = match &column.encoding {
        Encoding::Range { low, high } => (*low, *high),
        Encoding::Numbers(list) => (list.first().copied().unwrap_or(0), list.last().copied().unwrap_or(0)),
        Encoding::Texts(_) | Encoding::Text { .. } => return Size::default(),
    };
    let unit = 10f64.powi(-(column.ty.scale() as i32));
    let most = (low as f64).abs().max((high as f64).abs()) * unit;
    Size {
        most,
        usual: most.min(USUAL_MAGNITUDE),
        grain: if column.ty == SqlType::Double { DOUBLE_GRAIN } else { unit },
    }
}

fn number(expr: &Expr) -> Option<f64> {
    let Expr::Constant(Constant::Number(units, scale)) = expr else { return None };
    Some(units.to_f64()? * 10f64.powi(-(*scale as i32)))
}

fn survives_rounding(grain: f64, digits: i32) -> bool {
    grain * 1.001 >= 10f64.powi(-digits)
}

fn lies_within(value: &Trace, bounds: &[Expr]) -> bool {
    let (Some(low), Some(high)) = (number(&bounds[0]), number(&bounds[1])) else { return false };
    let (Size { most, usual, .. }, room) = (value.size, high.min(-low));
    // Halving leaves room for the error of these floats. A stored column may fill its own type to the brim.
    most <= room / 2.0 || (room >= DOUBLE_LIMIT && usual <= room / 2.0) || (value.is_stored && most <= room + 1.0)
}

impl Walk<'_> {
    pub(super) fn trace(&mut self, expr: &Expr) -> Trace {
        let call = match expr {
            Expr::Column(column) => {
                return self.traces.get(column).cloned().unwrap_or_else(|| {
                    self.judge.lose_track(self.names.describe(expr));
                    Trace::default()
                });
            }
            Expr::Constant(_) => {
                let most = number(expr).map_or(0.0, f64::abs);
                let size = Size { most, usual: most, grain: most };
                return Trace { size, is_stored: *expr == Expr::NULL, ..Trace::default() };
            }
            Expr::Call(call) => call,
        };
        let args = call.args.as_slice();
        match call.func {
            Func::Midnight | Func::Checked(_) | Func::Statistic(_) => self.trace(&args[0]),
            Func::Single | Func::Raise(_) => {
                self.test(&args[0]);
                self.trace(&args[1])
            }
            Func::Case => {
                let (branches, default) = args.as_chunks::<2>();
                branches.iter().for_each(|[condition, _]| self.test(condition));
                let results = branches.iter().map(|[_, result]| result).chain(default);
                let value = Trace::either(results.map(|result| self.trace(result)).collect());
                Trace { can_weigh: !expr.is_constant(), ..value }
            }
            Func::Add | Func::Subtract => {
                let terms = self.traces_of(args);
                let varying = args.iter().zip(&terms).filter(|(arg, _)| !arg.is_constant());
                let size = Size {
                    most: terms.iter().map(|term| term.size.most).sum(),
                    usual: terms.iter().map(|term| term.size.usual).sum(),
                    grain: varying.map(|(_, term)| term.size.grain).reduce(f64::min).unwrap_or(0.0),
                };
                Trace { size, ..Trace::of(terms) }
            }
            Func::Multiply => self.traces_of(args).into_iter().reduce(Trace::product).unwrap_or_default(),
            // Only the binder writes this, for a sum and its own count.
            Func::Average { .. } => Trace::of(self.traces_of(args)),
            Func::Round { digits, .. } => match self.trace(&args[0]) {
                value if survives_rounding(value.size.grain, digits) => value,
                value => bend(expr, vec![value]),
            },
            Func::Within | Func::Fit(_) => match self.trace(&args[0]) {
                value if lies_within(&value, &args[1..]) => value,
                value => bend(expr, vec![value]),
            },
            Func::Divide { scale, .. } => {
                let inputs = self.traces_of(args);
                let (Size { most, usual, grain }, could_weigh) = (inputs[0].size, inputs[0].can_weigh);
                match number(&args[1]).map(f64::abs).filter(|by| survives_rounding(grain / by, scale as i32)) {
                    // A change of unit treats everyone alike.
                    Some(by) => {
                        let size = Size { most: most / by, usual: usual / by, grain: grain / by };
                        Trace { can_weigh: could_weigh, size, ..bend(expr, inputs) }
                    }
                    None => bend(expr, inputs),
                }
            }
            // It may hold a CASE on any argument.
            Func::User(_) => {
                let value = bend(expr, self.traces_of(args));
                self.filter_on(&value);
                Trace { has_chosen: true, ..value }
            }
            Func::And
            | Func::Or
            | Func::Not
            | Func::IsNull
            | Func::IsTrue
            | Func::Equal
            | Func::Less
            | Func::Same
            | Func::Coalesce
            | Func::Greatest
            | Func::Least
            | Func::Abs
            | Func::Remainder
            | Func::FloorDivide
            | Func::FloorRest
            | Func::SquareRoot { .. }
            | Func::Math(_)
            | Func::Power
            | Func::Atan2
            | Func::Log
            | Func::Correlation
            | Func::BitAnd
            | Func::BitOr
            | Func::BitXor
            | Func::Interval
            | Func::Extract(_)
            | Func::Truncate(_)
            | Func::AddMonths
            | Func::MakeDate
            | Func::Text(_) => bend(expr, self.traces_of(args)),
        }
    }

    fn traces_of(&mut self, exprs: &[Expr]) -> Vec<Trace> {
        exprs.iter().map(|expr| self.trace(expr)).collect()
    }

    /// The value reaches the analyst.
    pub(super) fn show(&mut self, value: &Trace) {
        for flow in &value.flows {
            match flow.form {
                Form::Row => self.judge.demand(flow.column, Use::Select),
                Form::Per => self.judge.demand(flow.column, Use::Group),
                Form::Key | Form::Rank | Form::Total => {}
            }
            self.judge.settle(flow);
        }
    }

    /// The condition of a `CASE` or a `FILTER`.
    pub(super) fn test(&mut self, condition: &Expr) {
        self.condition(condition, false);
    }

    /// Where `may_join`, an equality of two scans' stored values is a join. All else is a filter, since the analyst may
    /// have chosen what a value is compared with.
    pub(super) fn condition(&mut self, condition: &Expr, may_join: bool) {
        match condition.as_call() {
            Some((Func::And | Func::Or | Func::IsTrue, terms)) => {
                terms.iter().for_each(|term| self.condition(term, may_join));
            }
            Some((Func::Not, [inner])) => self.condition(inner, false),
            Some((Func::IsNull, [tested])) => match self.trace(tested) {
                value if value.is_stored => value.flows.iter().for_each(|flow| self.judge.test_for_null(flow.column)),
                value => self.filter_on(&value),
            },
            Some((Func::Equal | Func::Same, [a, b])) => {
                let (a, b) = (self.trace(a), self.trace(b));
                if may_join && a.is_stored && b.is_stored && a.scans().is_disjoint(&b.scans()) {
                    a.flows.iter().chain(&b.flows).for_each(|flow| self.judge.demand(flow.column, Use::Join));
                } else {
                    self.filter_on(&Trace::of([a, b]));
                }
            }
            _ => {
                let value = self.trace(condition);
                self.filter_on(&value);
            }
        }
    }

    fn filter_on(&mut self, value: &Trace) {
        for flow in &value.flows {
            match flow.form {
                Form::Row | Form::Key => self.judge.demand(flow.column, Use::Filter),
                // A test of a total tells as much as the total, a bit at a time.
                Form::Total => self.judge.settle(flow),
                Form::Rank | Form::Per => {}
            }
        }
    }

    /// Gives the key's trace.
    pub(super) fn order_by(&mut self, key: &Expr) -> Trace {
        let value = self.trace(key);
        for flow in &value.flows {
            match flow.form {
                Form::Row => {
                    self.judge.demand(flow.column, Use::Order);
                    if value.can_probe(flow) {
                        self.judge.demand_either(flow.column, Use::Filter, Use::Select);
                    }
                }
                Form::Total => self.judge.settle(flow),
                Form::Key | Form::Rank | Form::Per => {}
            }
        }
        value
    }

    /// The value passes a construct that needs no grant, but may be blocked.
    pub(super) fn pass(&mut self, operation: Operation, expr: &Expr) {
        let flows = self.trace(expr).flows;
        flows.iter().filter(|flow| flow.form == Form::Row).for_each(|flow| self.judge.note(flow.column, operation));
    }

    /// A program's own aggregate reads the value. It could be any aggregate, or pass one row's value on.
    pub(super) fn use_in_every_way(&mut self, value: &Trace) {
        self.show(value);
        for flow in value.flows.iter().filter(|flow| flow.is_value()) {
            Use::ALL.iter().for_each(|&used| self.judge.demand(flow.column, used));
        }
    }

    /// An aggregate reads the value. `uses` are those of which one must be granted.
    pub(super) fn measure(&mut self, value: &Trace, uses: (Use, Use), are_picked: bool) {
        let most = if matches!(uses.0, Use::Min | Use::Max) { 1 } else { Flow::BENT - 1 };
        for flow in value.flows.iter().filter(|flow| flow.is_value()) {
            self.judge.demand_either(flow.column, uses.0, uses.1);
            if flow.degree > most {
                self.judge.demand(flow.column, Use::Filter);
            }
            if are_picked && flow.form == Form::Row {
                self.judge.demand_either(flow.column, Use::Order, Use::Select);
            }
        }
    }
}

fn bend(expr: &Expr, inputs: Vec<Trace>) -> Trace {
    Trace { can_weigh: !expr.is_constant(), ..Trace::of(inputs).bent() }
}
