//! Column lineage: which stored columns a value was made from, and how much it still tells of them.

use std::collections::BTreeSet;

use orq_policy::ColumnRef;

use crate::policy::checker::PendingRule;

/// How much of a stored column a value still tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exposure {
    /// The value of one row, or an aggregate that may have been taken over one.
    Row,
    /// The key of a group, which may be shown.
    Key,
    /// A row's place in the column's order.
    Rank,
    /// A subquery's aggregate for each value of the column: a grouping in all but name.
    Per,
    /// An aggregate, which may be shown once it has passed its required steps.
    Total,
}

/// One way in which a stored column reaches a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flow {
    pub column: ColumnRef,
    /// The number of the scan that read it.
    pub scan: usize,
    pub exposure: Exposure,
    /// The power that it was raised to, up to [`Flow::ARBITRARY`].
    pub degree: u8,
    /// The rules of required steps that it has not met yet.
    pub pending: Vec<PendingRule>,
}

impl Flow {
    /// The degree after any step but exact adding and multiplying. Such steps can be built into a test for any value.
    pub const ARBITRARY: u8 = 3;

    pub fn is_value(&self) -> bool {
        matches!(self.exposure, Exposure::Row | Exposure::Key)
    }
}

/// How a value moves when the one stored value that it is made from rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Monotonicity {
    Increasing,
    Decreasing,
    #[default]
    Unknown,
}

impl Monotonicity {
    /// Returns the monotonicity after a further step.
    pub fn then(self, step: Monotonicity) -> Monotonicity {
        match (self, step) {
            (Monotonicity::Unknown, _) | (_, Monotonicity::Unknown) => Monotonicity::Unknown,
            _ if self == step => Monotonicity::Increasing,
            _ => Monotonicity::Decreasing,
        }
    }
}

/// What a value was made from.
#[derive(Clone, Debug, Default)]
pub(super) struct Lineage {
    pub flows: BTreeSet<Flow>,
    /// Whether each value is one that an owner stored, or NULL. The analyst has then chosen none.
    pub is_stored: bool,
    /// Whether some rows may have a value that the analyst chose, so that comparing rows is comparing with that value.
    pub has_chosen: bool,
    /// Whether an aggregate went into it. One with no pending steps leaves no flow.
    pub has_total: bool,
    pub monotonicity: Monotonicity,
}

impl Lineage {
    /// Returns the lineage of a value that is computed from these.
    pub fn of(inputs: impl IntoIterator<Item = Lineage>) -> Lineage {
        let mut merged = Lineage::default();
        for input in inputs {
            merged.flows.extend(input.flows);
            merged.has_chosen |= input.has_chosen;
            merged.has_total |= input.has_total;
        }
        merged
    }

    /// Returns the lineage of a value that is one of these.
    pub fn either(inputs: Vec<Lineage>) -> Lineage {
        let choices = inputs.iter().filter(|input| !input.is_null()).count();
        let has_chosen = inputs.iter().any(|input| input.has_chosen || (choices > 1 && !input.is_stored));
        let all_increase = inputs.iter().all(|input| input.is_null() || input.monotonicity == Monotonicity::Increasing);
        let monotonicity = if all_increase { Monotonicity::Increasing } else { Monotonicity::Unknown };
        Lineage { has_chosen, monotonicity, ..Lineage::of(inputs) }
    }

    /// Returns the lineage of a product, in which the degrees of one column add up.
    pub fn product(a: Lineage, b: Lineage) -> Lineage {
        let raised = a.map(|flow| {
            let others = b.flows.iter().filter(|other| other.is_value() && other.column == flow.column);
            let more = others.map(|other| other.degree).max().unwrap_or(0);
            flow.degree = Flow::ARBITRARY.min(flow.degree + more);
        });
        Lineage::of([raised, b])
    }

    /// Of all constants, NULL alone counts as stored.
    fn is_null(&self) -> bool {
        self.is_stored && self.flows.is_empty()
    }

    /// Whether it is made of values that the query spells out, and of nothing else.
    pub fn is_literal(&self) -> bool {
        self.flows.is_empty() && !self.has_total
    }

    /// Whether telling its rows apart can test a stored value against one that the analyst picked.
    pub fn can_probe(&self, flow: &Flow) -> bool {
        self.has_chosen || flow.degree > 1
    }

    /// Whether it may be more than one stored value that was shifted or scaled alike on all rows.
    pub fn is_mixed(&self) -> bool {
        self.has_chosen || self.monotonicity == Monotonicity::Unknown
    }

    pub fn map(mut self, mut change: impl FnMut(&mut Flow)) -> Lineage {
        for mut flow in std::mem::take(&mut self.flows) {
            change(&mut flow);
            self.flows.insert(flow);
        }
        self
    }

    /// Returns the lineage after a step that could be built into a test for any value.
    pub fn arbitrary(self) -> Lineage {
        self.map(|flow| flow.degree = Flow::ARBITRARY)
    }

    /// Returns the flows that still carry stored values.
    pub fn values(&self) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(|flow| flow.is_value())
    }

    pub fn scans(&self) -> BTreeSet<usize> {
        self.flows.iter().map(|flow| flow.scan).collect()
    }

    pub fn tables(&self) -> BTreeSet<usize> {
        self.flows.iter().map(|flow| flow.column.table).collect()
    }
}
