//! Who can compute a relation alone, and the rewrites that leave more of a query to them.

use super::members::Holders;
use crate::logical::{ColumnId, ColumnSet, Expr, Func, JoinKind, Names, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Site {
    /// Anyone: it reads no table.
    Public,
    Agent(usize),
    /// Each owner of this table its own rows, and the relation is all of theirs.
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

    pub fn of(plan: &mut Plan, holders: &Holders<'_>, joins: bool) -> Site {
        // Only the analyst may see a fault, and an owner would.
        if plan.exprs_mut().iter().any(|expr| expr.may_fail()) {
            return Site::Parties;
        }
        let mut inputs = Vec::new();
        for input in plan.inputs_mut() {
            match Site::of(input, holders, joins) {
                Site::Parties => return Site::Parties,
                site => inputs.push(site),
            }
        }
        match plan {
            Plan::Scan { table, .. } => match holders.live(*table)[..] {
                [] => Site::Parties,
                [only] => Site::Agent(only.agent),
                _ => Site::Parts(*table),
            },
            Plan::Filter { .. } | Plan::Extend { .. } => inputs[0],
            Plan::Join { .. } | Plan::GroupJoin { .. } if !joins => Site::Parties,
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

/// Moves filters and computed columns into the inputs of a union, each of which may have an owner. Sound because both
/// treat each row on its own.
pub(super) fn into_unions(mut plan: Plan) -> Plan {
    let is_safe = !plan.exprs_mut().iter().any(|expr| expr.may_fail());
    let (Plan::Filter { input, .. } | Plan::Extend { input, .. }) = &mut plan else { return plan };
    let Plan::Union { columns, inputs } = &mut **input else { return plan };
    if !is_safe {
        return plan;
    }
    let mut columns = std::mem::take(columns);
    let mut inputs = std::mem::take(inputs);
    let defined = if let Plan::Extend { columns, .. } = &plan { &columns[..] } else { &[] };
    let ids: Vec<ColumnId> = columns.iter().copied().chain(defined.iter().map(|(id, _)| *id)).collect();
    for (branch, exprs) in &mut inputs {
        let known = |exprs: &[Expr]| Vec::from_iter(ids.iter().copied().zip(exprs.iter().cloned()));
        for (_, expr) in defined.iter() {
            exprs.push(expr.substitute(&known(exprs)));
        }
        if let Plan::Filter { conditions, .. } = &plan {
            let conditions = conditions.iter().map(|condition| condition.substitute(&known(exprs)));
            *branch = into_unions(std::mem::take(branch).filter(conditions));
        }
    }
    columns = ids;
    Plan::Union { columns, inputs }
}

/// Names the largest parts of expressions that read one relation alone, for its owner to compute.
pub(super) struct Hoister<'a> {
    pub columns: &'a ColumnSet,
    pub names: &'a mut Names,
    pub defined: Vec<(ColumnId, Expr)>,
}

impl Hoister<'_> {
    fn takes(&self, expr: &Expr) -> bool {
        expr.within(self.columns) && !expr.is_constant() && !expr.may_fail()
    }

    /// The column that holds an expression on the relation.
    pub fn column(&mut self, expr: &Expr) -> ColumnId {
        let known = self.defined.iter().find(|(_, known)| known == expr).map(|(id, _)| *id);
        expr.as_column().or(known).unwrap_or_else(|| {
            self.defined.push((self.names.holding(expr), expr.clone()));
            self.defined[self.defined.len() - 1].0
        })
    }

    pub fn hoist(&mut self, expr: &Expr) -> Expr {
        let Some((func, args)) = expr.as_call().filter(|_| !expr.avoids(self.columns)) else { return expr.clone() };
        if self.takes(expr) {
            return self.column(expr).into();
        }
        let mut args = args.to_vec();
        if matches!(func, Func::And | Func::Or) && !expr.may_fail() {
            let own: Vec<Expr> = args.extract_if(.., |arg| self.takes(arg)).collect();
            args.push(Expr::call(func, own));
        }
        Expr::call(func, args.iter().map(|arg| self.hoist(arg)).collect::<Vec<_>>())
    }
}
