//! Names the decisions of fragmenting, so that the search can reverse them one at a time.

use crate::logical::{ColumnId, Plan};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decision {
    kind: DecisionKind,
    /// The scans below the place where the decision is made. One that holds everywhere has none.
    scans: Vec<ScanId>,
    /// How many such decisions came before at that place.
    repetition: usize,
}

/// The kinds come in the order in which the search tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecisionKind {
    AlignPublicKeys,
    LookUpPublicKeys,
    PartialAggregate,
    OpenMatch,
    BlindMatch,
    Transfer,
    RowCounts,
    PublicFilters,
    JoinSize,
    GroupSizes,
    RankKeys,
    LocalJoins,
    LocalExpressions,
    LocalWork,
}

/// A scan's first column tells it from other scans of its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ScanId {
    table: usize,
    first_column: Option<ColumnId>,
}

impl Decision {
    pub fn everywhere(kind: DecisionKind) -> Decision {
        Decision { kind, scans: Vec::new(), repetition: 0 }
    }

    /// The first decision of this kind on these relations that has not been made yet.
    pub fn next_on<'p>(
        kind: DecisionKind,
        plans: impl IntoIterator<Item = &'p Plan>,
        is_made: impl Fn(&Decision) -> bool,
    ) -> Decision {
        let mut decision = Decision::everywhere(kind);
        for plan in plans {
            collect_scans(plan, &mut decision.scans);
        }
        decision.scans.sort_unstable();
        while !decision.scans.is_empty() && is_made(&decision) {
            decision.repetition += 1;
        }
        decision
    }
}

fn collect_scans(plan: &Plan, scans: &mut Vec<ScanId>) {
    if let Plan::Scan { table, columns, .. } = plan {
        scans.push(ScanId { table: *table, first_column: columns.first().map(|(id, _)| *id) });
    }
    for input in plan.inputs() {
        collect_scans(input, scans);
    }
}
