//! A tree of inner joins, taken apart.

use crate::logical::{ColumnSet, Expr, JoinKind, Plan};

/// Any order of the inputs gives the same rows.
#[derive(Clone, Default)]
pub(super) struct InnerJoins {
    pub inputs: Vec<Plan>,
    pub conditions: Vec<Expr>,
}

impl InnerJoins {
    pub fn of(plan: Plan) -> InnerJoins {
        let mut joins = InnerJoins::default();
        plan.flatten(&mut joins.inputs, &mut joins.conditions);
        joins
    }

    pub fn into_plan(self) -> Plan {
        let joined = self.inputs.into_iter().reduce(|left, right| left.join(JoinKind::Inner, right, Vec::new()));
        match joined.unwrap_or_default() {
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                left.join(JoinKind::Inner, *right, [on, self.conditions].concat())
            }
            only => only.filter(self.conditions),
        }
    }

    /// The pairs of inputs that some condition reads, and no others with them.
    pub fn linked_pairs(&self) -> Vec<[usize; 2]> {
        let outputs: Vec<ColumnSet> = self.inputs.iter().map(Plan::outputs).collect();
        let mut pairs = Vec::new();
        for condition in self.conditions.iter().filter(|condition| !condition.may_fail()) {
            let read = Vec::from_iter((0..outputs.len()).filter(|&input| !condition.avoids(&outputs[input])));
            if let [first, second] = read[..] {
                pairs.push([first, second]);
            }
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }
}
