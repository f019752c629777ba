//! Faults: the conditions that say where a step has failed.

use std::collections::BTreeMap;

use crate::logical::{ColumnId, Expr, Func, Plan};

/// One way to fail.
#[derive(Clone, PartialEq)]
pub struct Fault {
    /// The error is at this position in `Names::errors`.
    pub error: usize,
    /// This is true where the fault has happened, and else false or NULL.
    pub happened: Expr,
}

/// The faults of a relation, as conditions on its columns.
#[derive(Clone, Default)]
pub struct Faults {
    /// Where one of these has happened, nobody can say whether the row belongs to the relation.
    pub rows: Vec<Fault>,
    /// Where one of a column's has happened, its value means nothing.
    pub columns: BTreeMap<ColumnId, Vec<Fault>>,
}

/// Adds the faults that are new and can happen.
pub fn add_all(faults: &mut Vec<Fault>, more: impl IntoIterator<Item = Fault>) {
    for fault in more {
        if fault.happened != Expr::FALSE && !faults.contains(&fault) {
            faults.push(fault);
        }
    }
}

/// Returns the value, with the query failing wherever it is evaluated and one of the faults has happened.
pub fn raising(faults: &[Fault], value: Expr) -> Expr {
    faults.iter().rev().fold(value, |value, fault| fault.happened.with(Func::Raise(fault.error), &value))
}

/// Returns the plan's rows, with the query failing if any of them has one of the faults.
pub fn raised(plan: Plan, faults: &[Fault]) -> Plan {
    plan.filter(faults.iter().map(|fault| fault.happened.with(Func::Raise(fault.error), &Expr::TRUE)))
}
