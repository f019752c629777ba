//! The faults of one expression. A part that `CASE`, `COALESCE`, `AND` or `OR` passes over has none.

use orq_catalog::SqlError;

use super::fault::{Fault, Faults, add_all};
use crate::limits::MAX_EXPRESSION_SIZE;
use crate::logical::{Expr, Func, Names};

/// What the reader of an expression needs of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Value,
    /// Only whether the expression is true matters, so NULL decides an `AND` as false does.
    Condition,
}

/// An expression that cannot fail, and the faults of the one that it stands for.
pub struct Tracked {
    /// The expression with NULL for each step that fails.
    pub value: Expr,
    pub faults: Vec<Fault>,
}

impl Tracked {
    /// Returns the condition that also keeps the rows on which it fails.
    pub fn or_failed(&self) -> Expr {
        Expr::any([self.value.clone()].into_iter().chain(self.faults.iter().map(|fault| fault.happened.clone())))
    }
}

impl Fault {
    pub fn only_if(&self, condition: &Expr) -> Fault {
        let happened = Expr::all([without_row_counts(condition), self.happened.clone()]).as_condition();
        Fault { error: self.error, happened }
    }
}

/// A fault repeats a part of its expression, and must not repeat the test that a subquery gave one row.
fn without_row_counts(expr: &Expr) -> Expr {
    expr.replace(&mut |part| match part.as_call() {
        _ if !part.may_fail() => Some(part.clone()),
        Some((Func::Single, [_, value])) => Some(without_row_counts(value)),
        _ => None,
    })
}

/// Gathers the faults of parts that are evaluated in turn, until one of them decides.
#[derive(Default)]
struct ShortCircuit {
    /// All are true where no part so far has decided.
    undecided: Vec<Expr>,
    seen: Vec<Fault>,
    faults: Vec<Fault>,
}

impl ShortCircuit {
    fn evaluate(&mut self, part: &Tracked) {
        for fault in &part.faults {
            // Wherever a later part is evaluated, the earlier one with the same fault was too.
            if !self.seen.contains(fault) {
                self.seen.push(fault.clone());
                add_all(&mut self.faults, [fault.only_if(&Expr::all(self.undecided.clone()))]);
            }
        }
    }

    fn evaluate_if(&mut self, condition: &Expr, part: &Tracked) {
        for fault in part.faults.iter().filter(|fault| !self.seen.contains(fault)) {
            let reached = Expr::all(self.undecided.iter().chain([condition]).cloned());
            add_all(&mut self.faults, [fault.only_if(&reached)]);
        }
    }
}

impl FaultTracker<'_> {
    pub(super) fn track(&mut self, expr: &Expr, position: Position, known: &Faults) -> Result<Tracked, SqlError> {
        let Some((func, args)) = expr.as_call() else {
            let faults = expr.as_column().and_then(|column| known.columns.get(&column));
            return Ok(Tracked { value: expr.clone(), faults: faults.cloned().unwrap_or_default() });
        };
        let mut parts = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            let position = match func {
                Func::And | Func::Or => position,
                Func::IsTrue => Position::Condition,
                Func::Case if index % 2 == 0 && index + 1 < args.len() => Position::Condition,
                _ => Position::Value,
            };
            parts.push(self.track(arg, position, known)?);
        }
        if !expr.has_fallible_step() && parts.iter().all(|part| part.faults.is_empty()) {
            return Ok(Tracked { value: expr.clone(), faults: Vec::new() });
        }
        let mut faults = faults_of_parts(func, &parts, position);
        let values = Vec::from_iter(parts.into_iter().map(|part| part.value));
        let (value, test) = match func {
            Func::Fit(step) => (Expr::call(Func::Within, values.clone()), Some((step, &values[0]))),
            Func::Checked(step) => (values[0].clone(), Some((step, &values[1]))),
            _ => (Expr::call(func, values.clone()), None),
        };
        if let Some((step, operand)) = test {
            let happened = without_row_counts(&Expr::all([operand.is_present(), value.apply(Func::IsNull)]));
            add_all(&mut faults, [Fault { error: self.names.error_of(step, operand), happened }]);
        }
        let size = faults.iter().map(|fault| fault.happened.size()).fold(0, usize::saturating_add);
        if size > MAX_EXPRESSION_SIZE {
            let message = format!(
                "with the tests of its steps that can fail, an expression is over the limit of {MAX_EXPRESSION_SIZE} parts"
            );
            return Err(SqlError::limit(message).help("bound its columns with CHECKs, or write it in a TRY_CAST"));
        }
        Ok(Tracked { value, faults })
    }
}

fn faults_of_parts(func: Func, parts: &[Tracked], position: Position) -> Vec<Fault> {
    let mut sequence = ShortCircuit::default();
    match func {
        Func::And | Func::Or => {
            // The terms that cannot fail go first, wherever they are written.
            let (safe, fallible): (Vec<&Tracked>, Vec<&Tracked>) =
                parts.iter().partition(|part| part.faults.is_empty());
            for part in safe.into_iter().chain(fallible) {
                sequence.evaluate(part);
                sequence.undecided.push(match (func, position) {
                    (Func::Or, _) => part.value.is_not_true(),
                    (_, Position::Condition) => part.value.clone(),
                    (_, Position::Value) => part.value.negated().is_not_true(),
                });
            }
        }
        Func::Case => {
            let (branches, default) = parts.as_chunks::<2>();
            for [condition, result] in branches {
                sequence.evaluate(condition);
                sequence.evaluate_if(&condition.value, result);
                sequence.undecided.push(condition.value.is_not_true());
            }
            for part in default {
                sequence.evaluate(part);
            }
        }
        _ => {
            for part in parts {
                sequence.evaluate(part);
                if func == Func::Coalesce {
                    sequence.undecided.push(part.value.apply(Func::IsNull));
                }
            }
        }
    }
    sequence.faults
}

/// Takes the steps that can fail out of a query, and follows their faults.
pub struct FaultTracker<'a> {
    pub names: &'a mut Names,
}
