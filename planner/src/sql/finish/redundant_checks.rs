//! Removes the range check of each step that the types and `CHECK`s show cannot fail. Such a step then costs nothing,
//! and a policy need not fear it.

use std::collections::BTreeMap;

use orq_catalog::{Encoding, Schema};
use orq_circuit::Graph;
use rustc_hash::FxHashMap;

use crate::logical::{
    ColumnId, Constant, DOUBLE_DIGITS, Expr, Func, NumericRange, Plan, Query, RangeAnalysis, power_of_ten,
};
use crate::value::folded;

/// A cast is tried on each text that a `CHECK` lists while that takes no more steps than this.
const MAX_TRIED_STEPS: usize = 20_000;

pub fn remove_redundant_checks(query: &mut Query, schema: &Schema) {
    let mut remover = CheckRemover {
        ranges: RangeAnalysis::of_plan(&query.plan, schema),
        listed: BTreeMap::new(),
        done: FxHashMap::default(),
    };
    remover.add_lists(&query.plan, schema);
    query.change_exprs(&mut |expr| remover.without_redundant_checks(expr));
}

struct CheckRemover<'a> {
    ranges: RangeAnalysis,
    /// The texts that a `CHECK` allows in a stored column.
    listed: BTreeMap<ColumnId, &'a [String]>,
    /// Each call that has been met has its outcome here.
    done: FxHashMap<Expr, Expr>,
}

impl<'a> CheckRemover<'a> {
    fn add_lists(&mut self, plan: &Plan, schema: &'a Schema) {
        if let Plan::Scan { table, columns, .. } = plan {
            for &(id, position) in columns {
                if let Encoding::Texts(texts) = &schema.tables[*table].columns[position].encoding {
                    self.listed.insert(id, texts);
                }
            }
        }
        for input in plan.inputs() {
            self.add_lists(input, schema);
        }
    }

    fn without_redundant_checks(&mut self, expr: &Expr) -> Expr {
        let Some((func, args)) = expr.as_call() else { return expr.clone() };
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let is_needless = match func {
            Func::Fit(_) => self.always_fits(args),
            Func::Checked(_) => self.stays_a_double(&args[0]) || self.passes_on_each_text(expr),
            Func::Statistic(_) => true,
            _ => false,
        };
        let done = if is_needless {
            self.without_redundant_checks(&args[0])
        } else {
            expr.map_args(&mut |arg| self.without_redundant_checks(arg))
        };
        self.done.insert(expr.clone(), done.clone());
        done
    }

    /// A count past the limit of a step's rows may pass the range all the same. It is then shown as it is.
    fn always_fits(&self, args: &[Expr]) -> bool {
        let allowed = NumericRange::around([self.ranges.of(&args[1]), self.ranges.of(&args[2])]);
        allowed.zip(self.ranges.of(&args[0])).is_some_and(|(allowed, value)| allowed.contains(&value))
    }

    fn stays_a_double(&self, result: &Expr) -> bool {
        let most = power_of_ten(DOUBLE_DIGITS);
        let range = result.as_call().and_then(|(func, args)| self.ranges.of_unclamped(func, args));
        range.is_some_and(|range| !range.counts_rows && NumericRange::whole(-&most, most).contains(&range))
    }

    /// Whether the step reads at most one column, whose `CHECK` lists texts, and fails on none of those.
    fn passes_on_each_text(&self, step: &Expr) -> bool {
        let Some((_, [result, operand])) = step.as_call() else { return false };
        let fails = Expr::all([operand.is_present(), result.apply(Func::IsNull)]);
        let passes = |fails: Expr| folded(&Graph::new(0, 1), &fails) == Some(Constant::Boolean(false));
        match Vec::from_iter(step.columns())[..] {
            [] => step.size() <= MAX_TRIED_STEPS && passes(fails),
            [column] => self.listed.get(&column).is_some_and(|texts| {
                let mut values = texts.iter().map(Expr::text).chain([Expr::NULL]);
                texts.len().saturating_mul(step.size()) <= MAX_TRIED_STEPS
                    && values.all(|value| passes(fails.substitute(&[(column, value)])))
            }),
            _ => false,
        }
    }
}
