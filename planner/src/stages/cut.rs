//! Cuts a logical plan into steps, each of which makes a derived table, and a rest that reads those.

use std::collections::BTreeSet;

use orq_policy::Leak;

use super::lineage::{Lineage, PADDING};
use super::members::{Disclosure, Holders, LivePart};
use super::public::Share;
use super::site::{Hoister, Site};
use crate::logical::{ColumnId, ColumnSet, Expr, JoinKind, Names, Plan, columns_of};
use crate::rewrite::pre_aggregate::Aggregates;
use crate::rewrite::{Rule, Rules};

/// What owners compute on their own rows.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub plan: Plan,
    pub columns: Vec<ColumnId>,
    pub site: Site,
    /// Whether each owner's rows are its own groups.
    pub is_partial: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// With a disclosure, the owners' outputs are not padded.
    Local(Task),
    /// Two owners join their rows. Each side's keys are its first columns.
    Match {
        sides: [Task; 2],
        keys: usize,
        is_blind: bool,
        is_padded: bool,
    },
    /// Owners publish their keys. Unless their rows are aligned, each makes a table of its own.
    Publish {
        shares: Vec<Share>,
        is_aligned: bool,
    },
    /// A further table of the publication before it.
    Published,
    Trim {
        plan: Plan,
        columns: Vec<ColumnId>,
    },
    Groups {
        plan: Plan,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Aggregates,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub action: Action,
    pub columns: Vec<ColumnId>,
    pub lineage: Lineage,
    pub disclosure: Option<Disclosure>,
}

/// A decision that the search may reverse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Choice {
    pub kind: Kind,
    /// The scans below the place where it is made, and how many such choices came before.
    place: (Vec<(usize, Option<ColumnId>)>, usize),
}

/// In the order in which the search tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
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

impl Choice {
    pub fn everywhere(kind: Kind) -> Choice {
        Choice { kind, place: Default::default() }
    }
}

pub(super) struct Cutter<'a> {
    pub holders: Holders<'a>,
    pub names: Names,
    pub rules: Rules,
    pub reversed: &'a BTreeSet<Choice>,
    pub offered: BTreeSet<Choice>,
    pub steps: Vec<Step>,
}

fn scans(plan: &Plan, found: &mut Vec<(usize, Option<ColumnId>)>) {
    if let Plan::Scan { table, columns } = plan {
        found.push((*table, columns.first().map(|(id, _)| *id)));
    }
    for input in plan.inputs() {
        scans(input, found);
    }
}

fn has_join(plan: &Plan) -> bool {
    matches!(plan, Plan::Join { .. } | Plan::GroupJoin { .. }) || plan.inputs().into_iter().any(has_join)
}

pub(super) fn read_of(exprs: &[Expr], plan: &Plan) -> Vec<ColumnId> {
    columns_of(exprs).intersection(&plan.outputs()).copied().collect()
}

impl Cutter<'_> {
    /// Whether to do what is offered for these relations. `usual` holds unless the search has reversed it.
    pub fn choose<'p>(&mut self, kind: Kind, plans: impl IntoIterator<Item = &'p Plan>, usual: bool) -> bool {
        let mut choice = Choice::everywhere(kind);
        for plan in plans {
            scans(plan, &mut choice.place.0);
        }
        choice.place.0.sort_unstable();
        while !choice.place.0.is_empty() && self.offered.contains(&choice) {
            choice.place.1 += 1;
        }
        let is_reversed = self.reversed.contains(&choice);
        self.offered.insert(choice);
        usual != is_reversed
    }

    /// Whether to use a rule for these relations, which the search does where that pays.
    pub fn takes<'p>(&mut self, rule: Rule, kind: Kind, plans: impl IntoIterator<Item = &'p Plan>) -> bool {
        self.rules.allows(rule) && self.choose(kind, plans, false) && self.rules.fire(rule)
    }

    pub fn allows(&self, kind: Kind) -> bool {
        !self.reversed.contains(&Choice::everywhere(kind))
    }

    pub fn site(&self, plan: &mut Plan) -> Site {
        Site::of(plan, &self.holders, self.allows(Kind::LocalJoins))
    }

    pub fn lineage(&self, plan: &Plan) -> Lineage {
        Lineage::of(plan, &|table, columns| match table.checked_sub(self.holders.schema.tables.len()) {
            Some(step) => self.steps[step].lineage.clone(),
            None => Lineage {
                rows: self.holders.tables[table].padded.then_some((table, PADDING)).into_iter().collect(),
                columns: columns.iter().map(|&(id, place)| (id, [(table, place)].into())).collect(),
            },
        })
    }

    /// The disclosure of a size to all who take part, if its owners allow that.
    pub fn size_permit(&self, what: Leak, lineage: &Lineage, about: &str) -> Option<Disclosure> {
        self.holders.permit(what, &lineage.rows, &self.holders.members.everyone(), about)
    }

    /// Adds a step, and gives the scan of its table.
    pub fn step(&mut self, step: Step) -> Plan {
        let table = self.holders.schema.tables.len() + self.steps.len();
        let columns = step.columns.iter().copied().zip(1..).collect();
        self.steps.push(step);
        Plan::Scan { table, columns }
    }

    /// The plan that the parties run in place of this one. `reads` are all that later operators evaluate on its rows,
    /// and are rewritten to use what owners compute.
    pub fn place(&mut self, mut plan: Plan, reads: &mut [Expr]) -> Plan {
        let site = self.site(&mut plan);
        if site.is_local() {
            return self.local(plan, site, reads, false);
        }
        match plan {
            Plan::Aggregate { input, keys, aggregates } => self.aggregate(*input, keys, aggregates),
            Plan::Join { kind: JoinKind::Inner, .. } => {
                let block = self.block(plan);
                self.place_block(block, reads)
            }
            Plan::Union { columns, mut inputs } => {
                for (input, exprs) in &mut inputs {
                    *input = self.place(std::mem::take(input), exprs);
                }
                Plan::Union { columns, inputs }
            }
            _ => self.place_inputs(plan, reads),
        }
    }

    fn place_inputs(&mut self, mut plan: Plan, reads: &mut [Expr]) -> Plan {
        let mut own: Vec<Expr> = plan.exprs_mut().into_iter().map(|expr| expr.clone()).collect();
        let count = own.len();
        let is_full = matches!(plan, Plan::Join { kind: JoinKind::Full, .. });
        let mut transfer = self.transfer_to_the_right(&mut plan);
        for (side, input) in plan.inputs_mut().into_iter().enumerate() {
            // An expression on a side that may be all NULLs must wait for those NULLs.
            let keeps_rows = side == 0 && !is_full;
            match keeps_rows {
                true => own.extend_from_slice(reads),
                false => own.extend(columns_of(&*reads).into_iter().map(Expr::from)),
            }
            match &mut transfer {
                Some(publication) => self.add_share(publication, &mut own),
                None => *input = self.place(std::mem::take(input), &mut own),
            }
            let later = own.split_off(count);
            if keeps_rows {
                reads.clone_from_slice(&later);
            }
        }
        let published = transfer.map(|publication| self.publish(publication, false)).unwrap_or_default();
        for (input, published) in plan.inputs_mut().into_iter().zip(published) {
            *input = published;
        }
        for (expr, placed) in plan.exprs_mut().into_iter().zip(own) {
            *expr = placed;
        }
        plan
    }

    /// The plan with those parts of `reads` as columns that its owners can compute.
    pub fn extended(&mut self, plan: Plan, reads: &mut [Expr]) -> Plan {
        if !self.allows(Kind::LocalExpressions) {
            return plan;
        }
        let columns: ColumnSet = plan.outputs();
        let mut hoister = Hoister { columns: &columns, names: &mut self.names, defined: Vec::new() };
        for expr in reads.iter_mut() {
            *expr = hoister.hoist(expr);
        }
        if !hoister.defined.is_empty() {
            self.offered.insert(Choice::everywhere(Kind::LocalExpressions));
        }
        plan.extend(hoister.defined)
    }

    pub fn task(&mut self, plan: Plan, site: Site, columns: Vec<ColumnId>, is_partial: bool) -> Task {
        if has_join(&plan) {
            self.offered.insert(Choice::everywhere(Kind::LocalJoins));
        }
        Task { plan, columns, site, is_partial }
    }

    /// Leaves the plan to its owners.
    pub fn local(&mut self, mut plan: Plan, site: Site, reads: &mut [Expr], is_partial: bool) -> Plan {
        if !self.allows(Kind::LocalWork) {
            return plan;
        }
        let disclosure =
            self.size_permit(Leak::RowCounts, &self.lineage(&plan), "how many rows an owner's step leaves");
        let disclosure = disclosure.filter(|_| self.choose(Kind::RowCounts, [&plan], false));
        let public = if disclosure.is_none() { self.public_filters(&mut plan) } else { None };
        let (disclosure, later) = public.map_or((disclosure, Vec::new()), |(it, later)| (Some(it), later));
        let mut all = [&*reads, &[Expr::all(later)]].concat();
        let plan = self.extended(plan, &mut all);
        if matches!(plan, Plan::Scan { .. }) {
            return plan;
        }
        self.offered.insert(Choice::everywhere(Kind::LocalWork));
        reads.clone_from_slice(&all[..reads.len()]);
        let columns = read_of(&all, &plan);
        let lineage = self.lineage(&plan);
        let action = Action::Local(self.task(plan, site, columns.clone(), is_partial));
        self.step(Step { action, columns, lineage, disclosure }).filter(all.pop())
    }
}

impl Task {
    /// Who runs it, each with its rows of the table that they hold in parts.
    pub fn runners(&self, holders: &Holders<'_>) -> Vec<LivePart> {
        match self.site {
            Site::Agent(agent) => vec![LivePart { agent, rows: 0, padded: false }],
            Site::Parts(table) => holders.live(table),
            Site::Public | Site::Parties => Vec::new(),
        }
    }
}
