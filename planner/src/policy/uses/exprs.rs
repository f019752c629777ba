//! The uses that expressions make, by the place where they stand.

use num_traits::Signed;
use orq_circuit::calendar::Field;
use orq_circuit::math::Function;
use orq_policy::{Operation, Use};

use super::finder::UseFinder;
use super::lineage::{Exposure, Lineage, Monotonicity};
use crate::logical::{Expr, Func};

impl UseFinder<'_, '_> {
    /// Returns the expression's lineage, and records the uses that computing it makes.
    pub(super) fn lineage(&mut self, expr: &Expr) -> Lineage {
        let (func, args) = match expr {
            Expr::Column(column) => {
                if !self.lineages.contains_key(column) {
                    self.checker.record_unknown_lineage(self.names.describe(expr));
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
            Func::Add | Func::Subtract => self.call_lineage(func, args, Lineage::of),
            // Only the binder writes an average, for a sum and its own count. One person's average of a value and some
            // zeros is that value divided and rounded.
            Func::Average { .. } => {
                let parts = self.lineages_of(args);
                let is_mixed = parts[0].is_mixed();
                let value = Lineage::of(parts);
                if is_mixed { value.arbitrary() } else { value }
            }
            Func::Multiply => self
                .call_lineage(func, args, |factors| factors.into_iter().reduce(Lineage::product).unwrap_or_default()),
            // The binder has removed those that cannot fail by the types and CHECKs.
            Func::Fit(step) | Func::Checked(step) => {
                let operand = if matches!(func, Func::Fit(_)) { &args[0] } else { &args[1] };
                self.checker.record_fallible_step(&self.names.describe_step(step, operand));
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
            | Func::Clamp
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
            | Func::Text(_) => self.call_lineage(func, args, |inputs| Lineage::of(inputs).arbitrary()),
        }
    }

    pub(super) fn lineages_of<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Lineage> {
        exprs.into_iter().map(|expr| self.lineage(expr)).collect()
    }

    /// Returns the lineage that `combine` makes of a call's arguments, with the call's monotonicity.
    fn call_lineage(&mut self, func: Func, args: &[Expr], combine: impl FnOnce(Vec<Lineage>) -> Lineage) -> Lineage {
        let inputs = self.lineages_of(args);
        let varying = Vec::from_iter((0..args.len()).filter(|&position| !args[position].is_constant()));
        let monotonicity = match varying[..] {
            [position] => inputs[position].monotonicity.then(self.monotonicity_in(func, args, position)),
            _ => Monotonicity::Unknown,
        };
        // What varies without a stored value in it, such as a row number, can switch between a value and a constant.
        let is_switched =
            varying.len() > 1 && varying.iter().any(|&position| inputs[position].values().next().is_none());
        let value = combine(inputs);
        let has_chosen = value.has_chosen || is_switched;
        Lineage { has_chosen, monotonicity, ..value }
    }

    /// How a call moves with its argument at `position`, when the others are constants. A call that is NULL for some
    /// values has no monotonicity, since it can cut off the least or the greatest of them.
    fn monotonicity_in(&self, func: Func, args: &[Expr], position: usize) -> Monotonicity {
        match (func, position) {
            (Func::Add | Func::Least | Func::Greatest | Func::Round { .. } | Func::FloorDivide, _)
            | (Func::Subtract | Func::AddMonths | Func::Truncate(_), 0)
            | (Func::Extract(Field::Year | Field::IsoYear | Field::Decade | Field::Century | Field::Millennium), _)
            | (Func::Less, 1) => Monotonicity::Increasing,
            (Func::Subtract | Func::Less | Func::Not, _) => Monotonicity::Decreasing,
            (Func::Multiply, _) | (Func::Divide { .. }, 0) => self.sign(&args[1 - position]),
            (Func::SquareRoot { .. } | Func::Abs, _) if self.sign(&args[0]) == Monotonicity::Increasing => {
                Monotonicity::Increasing
            }
            (Func::Math(Function::Ln | Function::Log2 | Function::Log10), _)
                if self.ranges.of(&args[0]).is_some_and(|range| range.low.is_positive()) =>
            {
                Monotonicity::Increasing
            }
            _ => Monotonicity::Unknown,
        }
    }

    /// Returns the monotonicity of multiplying by this value.
    fn sign(&self, factor: &Expr) -> Monotonicity {
        match self.ranges.of(factor) {
            Some(range) if !range.low.is_negative() => Monotonicity::Increasing,
            Some(range) if !range.high.is_positive() => Monotonicity::Decreasing,
            _ => Monotonicity::Unknown,
        }
    }

    /// Whether rounding to so many digits changes no value.
    fn has_digits(&self, value: &Expr, digits: i32) -> bool {
        self.ranges.of(value).is_some_and(|range| i64::from(range.scale) <= i64::from(digits))
    }

    fn lies_within(&self, value: &Expr, low: &Expr, high: &Expr) -> bool {
        let room = [value.with(Func::Subtract, low), high.with(Func::Subtract, value)];
        room.iter().all(|room| self.sign(room) == Monotonicity::Increasing)
    }

    /// Records that the value reaches the analyst.
    pub(super) fn show(&mut self, value: &Lineage) {
        for flow in &value.flows {
            match flow.exposure {
                Exposure::Row => self.checker.record_use(flow.column, Use::Select),
                Exposure::Per => self.checker.record_use(flow.column, Use::Group),
                Exposure::Key | Exposure::Rank | Exposure::Total => {}
            }
            self.checker.require_steps_passed(flow.column, &flow.pending);
        }
    }

    /// Records the uses of the condition of a `CASE` or a `FILTER`.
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
                    self.checker.record_null_test(flow.column);
                }
            }
            Some((Func::Equal | Func::Same, [a, b])) => {
                let a = self.lineage(a);
                let b = self.lineage(b);
                let is_join = may_join && a.is_stored && b.is_stored && a.scans().is_disjoint(&b.scans());
                if !is_join {
                    return self.filter_on(&Lineage::of([a, b]));
                }
                for flow in a.flows.iter().chain(&b.flows) {
                    self.checker.record_use(flow.column, Use::Join);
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
            match flow.exposure {
                Exposure::Row | Exposure::Key => self.checker.record_use(flow.column, Use::Filter),
                // A test of a total tells as much as the total, a bit at a time.
                Exposure::Total => self.checker.require_steps_passed(flow.column, &flow.pending),
                Exposure::Rank | Exposure::Per => {}
            }
        }
    }

    /// Records that rows are sorted by the key, and returns its lineage.
    pub(super) fn order_by(&mut self, key: &Expr) -> Lineage {
        let value = self.lineage(key);
        for flow in &value.flows {
            match flow.exposure {
                Exposure::Row => {
                    self.checker.record_use(flow.column, Use::Order);
                    if value.can_probe(flow) {
                        self.checker.record_either_use(flow.column, Use::Filter, Use::Select);
                    }
                }
                Exposure::Total => self.checker.require_steps_passed(flow.column, &flow.pending),
                Exposure::Key | Exposure::Rank | Exposure::Per => {}
            }
        }
        value
    }

    /// Records that the value passes a construct that needs no grant, but may be blocked.
    pub(super) fn note_passing(&mut self, operation: Operation, expr: &Expr) {
        for flow in self.lineage(expr).flows {
            if flow.exposure == Exposure::Row {
                self.checker.record_operation(flow.column, operation);
            }
        }
    }
}
