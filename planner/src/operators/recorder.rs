//! Records the physical plan while its gates are emitted.

use std::cell::RefCell;

use orq_circuit::Graph;

use super::relation::Relation;
use crate::logical::{ColumnId, Expr, Names};
use crate::physical::{Method, Operator, OperatorKind, PhysicalPlan};

pub struct Recorder<'a> {
    pub(super) graph: &'a Graph,
    plan: RefCell<PhysicalPlan>,
}

impl<'a> Recorder<'a> {
    pub fn new(graph: &'a Graph) -> Recorder<'a> {
        Recorder { graph, plan: RefCell::default() }
    }

    pub fn into_plan(self) -> PhysicalPlan {
        self.plan.into_inner()
    }

    /// Adds an operator, which is charged for all gates until the next one begins.
    pub(super) fn begin(&self, kind: OperatorKind, inputs: &[&Relation]) {
        let mut plan = self.plan.borrow_mut();
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.operator));
        plan.operators.push(Operator::new(kind, &inputs));
        self.graph.set_owner(plan.root() as u32);
    }

    /// Records an algorithm that the current operator uses.
    pub(super) fn note(&self, method: Method) {
        let mut plan = self.plan.borrow_mut();
        if !plan.operators[plan.root()].methods.contains(&method) {
            plan.note_at_root(method);
        }
    }

    /// Records the output of the current operator.
    pub(super) fn end(&self, mut output: Relation) -> Relation {
        let mut plan = self.plan.borrow_mut();
        output.operator = plan.root();
        let operator = &mut plan.operators[output.operator];
        operator.rows = output.rows;
        operator.width = output.width();
        output
    }

    /// Runs a trial, and forgets the operators that it has added.
    pub(super) fn unrecorded<T>(&self, trial: impl FnOnce() -> T) -> T {
        let before = self.plan.borrow().operators.len();
        let outcome = trial();
        self.plan.borrow_mut().operators.truncate(before);
        outcome
    }
}

/// The names of the columns that an operator defines, as the plan lists them.
pub fn describe_columns<T>(names: &Names, columns: &[(ColumnId, T)]) -> String {
    let exprs = Vec::from_iter(columns.iter().map(|(id, _)| Expr::from(*id)));
    names.describe_all(&exprs, ", ")
}
