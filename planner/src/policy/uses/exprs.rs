//! The uses that expressions make, by the place where they stand.

use num_traits::Signed;
use orq_circuit::calendar::Field;
use orq_circuit::math::Function;
use orq_policy::{Operation, Use};

use super::finder::UseFinder;
use super::lineage::{Form, Lineage, Trend};
use crate::logical::{Expr, Func};

impl UseFinder<'_, '_> {
    pub(super) fn lineage(&mut self, expr: &Expr) -> Lineage {
        let (func, args) = match expr {
            Expr::Column(column) => {
                if !self.lineages.contains_key(column) {
                    self.checker.lose_track(self.names.describe(expr));
                }
                return self.lineages.get(column).cloned().unwrap_or_default();
            }
            Expr::Constant(_) => return Lineage { is_stored: *expr == Expr::NULL, ..Lineage::default() },
            Expr::Call(call) => (call.func, call.args.as_slice()),
        };
        match func {
            Func::Midnight => self.lineage(&args[0]),
            Func::Round { digits, .. } if self.has_digits(&args[0], digits) => self.lineage(&args[0]),
            Func::Within if self.lies_within(&args[0], &args[1], &args[2]) => self.lineage(&args[0]),
            Func::Single => {
                self.test(&args[0]);
                self.lineage(&args[1])
            }
            Func::Case => {
                let (branches, default) = args.as_chunks::<2>();
                let mut results = Vec::new();
                for [condition, result] in branches {
                    self.test(condition);
                    results.push(self.lineage(result));
                }
                results.extend(self.lineages_of(default));
                Lineage::either(results)
            }
            Func::Add | Func::Subtract => self.step(func, args, Lineage::of),
            // Only the binder writes an average, for a sum and its own count. One person's average of a value and some
            // zeros is that value divided and rounded.
            Func::Average { .. } => {
                let parts = self.lineages_of(args);
                let is_mixed = parts[0].is_mixed();
                let value = Lineage::of(parts);
                if is_mixed { value.arbitrary() } else { value }
            }
            Func::Multiply => {
                self.step(func, args, |factors| factors.into_iter().reduce(Lineage::product).unwrap_or_default())
            }
            // The binder has removed those that cannot fail by the types and CHECKs.
            Func::Fit(step) | Func::Checked(step) => {
                let operand = if matches!(func, Func::Fit(_)) { &args[0] } else { &args[1] };
                self.checker.could_fail(&self.names.describe_step(step, operand));
                let value = Lineage::of(self.lineages_of(args)).arbitrary();
                self.filter_on(&value);
                value
            }
            // It may hold a CASE on any argument.
            Func::User(_) | Func::Raise(_) => {
                let value = Lineage::of(self.lineages_of(args)).arbitrary();
                self.filter_on(&value);
                Lineage { has_chosen: true, ..value }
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
            | Func::Divide { .. }
            | Func::Round { .. }
            | Func::Within
            | Func::SquareRoot { .. }
            | Func::Math(_)
            | Func::Power
            | Func::Atan2
            | Func::Log
            | Func::Correlation
            | Func::Statistic(_)
            | Func::BitAnd
            | Func::BitOr
            | Func::BitXor
            | Func::Interval
            | Func::Extract(_)
            | Func::Truncate(_)
            | Func::AddMonths
            | Func::MakeDate
            | Func::Text(_) => self.step(func, args, |inputs| Lineage::of(inputs).arbitrary()),
        }
    }

    pub(super) fn lineages_of<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Lineage> {
        exprs.into_iter().map(|expr| self.lineage(expr)).collect()
    }

    /// The lineage that `combine` makes of a call's arguments, with the call's trend.
    fn step(&mut self, func: Func, args: &[Expr], combine: impl FnOnce(Vec<Lineage>) -> Lineage) -> Lineage {
        let inputs = self.lineages_of(args);
        let varying = Vec::from_iter((0..args.len()).filter(|&place| !args[place].is_constant()));
        let trend = match varying[..] {
            [place] => inputs[place].trend.then(self.trend_in(func, args, place)),
            _ => Trend::Unknown,
        };
        // What varies without a stored value in it, such as a row number, can switch between a value and a constant.
        let is_switched = varying.len() > 1 && varying.iter().any(|&place| inputs[place].values().next().is_none());
        let value = combine(inputs);
        let has_chosen = value.has_chosen || is_switched;
        Lineage { has_chosen, trend, ..value }
    }

    /// How a call moves with its argument at `place`, when the others are constants. A call that is NULL for some
    /// values has no trend, since it can cut off the least or the greatest of them.
    fn trend_in(&self, func: Func, args: &[Expr], place: usize) -> Trend {
        match (func, place) {
            (Func::Add | Func::Least | Func::Greatest | Func::Round { .. } | Func::FloorDivide, _)
            | (Func::Subtract | Func::AddMonths | Func::Truncate(_), 0)
            | (Func::Extract(Field::Year | Field::IsoYear | Field::Decade | Field::Century | Field::Millennium), _)
            | (Func::Less, 1) => Trend::Rising,
            (Func::Subtract | Func::Less | Func::Not, _) => Trend::Falling,
            (Func::Multiply, _) | (Func::Divide { .. }, 0) => self.sign(&args[1 - place]),
            (Func::SquareRoot { .. } | Func::Abs, _) if self.sign(&args[0]) == Trend::Rising => Trend::Rising,
            (Func::Math(Function::Ln | Function::Log2 | Function::Log10), _)
                if self.bounds.of(&args[0]).is_some_and(|range| range.low.is_positive()) =>
            {
                Trend::Rising
            }
            _ => Trend::Unknown,
        }
    }

    /// The trend of multiplying by this value.
    fn sign(&self, factor: &Expr) -> Trend {
        match self.bounds.of(factor) {
            Some(range) if !range.low.is_negative() => Trend::Rising,
            Some(range) if !range.high.is_positive() => Trend::Falling,
            _ => Trend::Unknown,
        }
    }

    /// Whether rounding to so many digits changes no value.
    fn has_digits(&self, value: &Expr, digits: i32) -> bool {
        self.bounds.of(value).is_some_and(|range| i64::from(range.scale) <= i64::from(digits))
    }

    fn lies_within(&self, value: &Expr, low: &Expr, high: &Expr) -> bool {
        let room = [value.with(Func::Subtract, low), high.with(Func::Subtract, value)];
        room.iter().all(|room| self.sign(room) == Trend::Rising)
    }

    /// The value reaches the analyst.
    pub(super) fn show(&mut self, value: &Lineage) {
        for flow in &value.flows {
            match flow.form {
                Form::Row => self.checker.demand(flow.column, Use::Select),
                Form::Per => self.checker.demand(flow.column, Use::Group),
                Form::Key | Form::Rank | Form::Total => {}
            }
            self.checker.settle(flow.column, &flow.owed);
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
                for term in terms {
                    self.condition(term, may_join);
                }
            }
            Some((Func::Not, [inner])) => self.condition(inner, false),
            Some((Func::IsNull, [tested])) => {
                let value = self.lineage(tested);
                if !value.is_stored {
                    return self.filter_on(&value);
                }
                for flow in &value.flows {
                    self.checker.test_for_null(flow.column);
                }
            }
            Some((Func::Equal | Func::Same, [a, b])) => {
                let a = self.lineage(a);
                let b = self.lineage(b);
                if !(may_join && a.is_stored && b.is_stored && a.scans().is_disjoint(&b.scans())) {
                    return self.filter_on(&Lineage::of([a, b]));
                }
                for flow in a.flows.iter().chain(&b.flows) {
                    self.checker.demand(flow.column, Use::Join);
                }
            }
            _ => {
                let value = self.lineage(condition);
                self.filter_on(&value);
            }
        }
    }

    fn filter_on(&mut self, value: &Lineage) {
        for flow in &value.flows {
            match flow.form {
                Form::Row | Form::Key => self.checker.demand(flow.column, Use::Filter),
                // A test of a total tells as much as the total, a bit at a time.
                Form::Total => self.checker.settle(flow.column, &flow.owed),
                Form::Rank | Form::Per => {}
            }
        }
    }

    /// Rows are sorted by the key, whose lineage is returned.
    pub(super) fn order_by(&mut self, key: &Expr) -> Lineage {
        let value = self.lineage(key);
        for flow in &value.flows {
            match flow.form {
                Form::Row => {
                    self.checker.demand(flow.column, Use::Order);
                    if value.can_probe(flow) {
                        self.checker.demand_either(flow.column, Use::Filter, Use::Select);
                    }
                }
                Form::Total => self.checker.settle(flow.column, &flow.owed),
                Form::Key | Form::Rank | Form::Per => {}
            }
        }
        value
    }

    /// The value passes a construct that needs no grant, but may be blocked.
    pub(super) fn pass(&mut self, operation: Operation, expr: &Expr) {
        for flow in self.lineage(expr).flows {
            if flow.form == Form::Row {
                self.checker.note(flow.column, operation);
            }
        }
    }
}
