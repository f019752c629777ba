//! Who can compute a relation alone.

use super::members::Members;
use crate::logical::{JoinKind, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Site {
    /// Anyone can, since it reads no table.
    Public,
    Agent(usize),
    /// Each owner of this table computes its own rows, and the relation is all of theirs.
    Parts(usize),
    Parties,
}

impl Site {
    pub fn is_local(self) -> bool {
        matches!(self, Site::Agent(_) | Site::Parts(_))
    }

    /// The site of an operator that needs all rows of both.
    fn beside(self, other: Site) -> Site {
        match (self, other) {
            (Site::Parts(_), _) | (_, Site::Parts(_)) => Site::Parties,
            (Site::Public, site) | (site, Site::Public) => site,
            _ if self == other => self,
            _ => Site::Parties,
        }
    }

    /// The site of an operator that treats each row of `self` on its own, with all rows of `other`.
    pub fn row_by_row(self, other: Site) -> Site {
        if other == Site::Public { self } else { self.beside(other) }
    }

    pub fn of(plan: &mut Plan, members: &Members<'_>, owners_may_join: bool) -> Site {
        // Only the analyst may see a fault, and an owner would.
        if may_fail(plan) {
            return Site::Parties;
        }
        let mut inputs = Vec::new();
        for input in plan.inputs_mut() {
            match Site::of(input, members, owners_may_join) {
                Site::Parties => return Site::Parties,
                site => inputs.push(site),
            }
        }
        match plan {
            Plan::Scan { table, .. } => match members.live_parts(*table)[..] {
                [] => Site::Parties,
                [only] => Site::Agent(only.agent),
                _ => Site::Parts(*table),
            },
            Plan::Privacy { .. } => Site::Parties,
            Plan::Filter { .. } | Plan::Extend { .. } => inputs[0],
            Plan::Join { .. } | Plan::GroupJoin { .. } if !owners_may_join => Site::Parties,
            Plan::Join { kind: JoinKind::Inner, .. } if inputs[0] == Site::Public => inputs[1],
            Plan::Join { kind: JoinKind::Inner | JoinKind::Left, .. } | Plan::GroupJoin { .. } => {
                inputs[0].row_by_row(inputs[1])
            }
            Plan::Values { .. }
            | Plan::Join { kind: JoinKind::Full, .. }
            | Plan::Aggregate { .. }
            | Plan::Window { .. }
            | Plan::Limit { .. }
            | Plan::Union { .. } => inputs.into_iter().fold(Site::Public, Site::beside),
        }
    }
}

/// Whether one of the top operator's own expressions can fail the query.
pub(super) fn may_fail(plan: &mut Plan) -> bool {
    plan.exprs_mut().iter().any(|expr| expr.may_fail())
}
