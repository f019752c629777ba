//! Inner joins: those within one owner, those that two owners match, and those whose size is opened.

use orq_policy::Leak;

use super::cut::{Action, Cutter, Kind, Step, read_of};
use super::lineage::Lineage;
use super::members::Disclosure;
use super::site::{Hoister, Site};
use crate::logical::{ColumnId, ColumnSet, Expr, Func, JoinKind, Plan};

/// A tree of inner joins. Any order of its items gives the same rows.
#[derive(Default)]
pub(super) struct Block {
    pub items: Vec<Plan>,
    pub conditions: Vec<Expr>,
}

impl Block {
    fn add(&mut self, plan: Plan) {
        match plan {
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                self.add(*left);
                self.add(*right);
                self.conditions.extend(on);
            }
            item => self.items.push(item),
        }
    }

    pub fn into_plan(self) -> Plan {
        let joined = self.items.into_iter().reduce(|left, right| left.join(JoinKind::Inner, right, Vec::new()));
        match joined.unwrap_or_default() {
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                left.join(JoinKind::Inner, *right, [on, self.conditions].concat())
            }
            only => only.filter(self.conditions),
        }
    }

    /// The pairs of items that some condition reads, and no others with them.
    fn linked(&self) -> Vec<[usize; 2]> {
        let outputs: Vec<ColumnSet> = self.items.iter().map(Plan::outputs).collect();
        let read = |it: &Expr| Vec::from_iter((0..outputs.len()).filter(|&item| !it.avoids(&outputs[item]))).try_into();
        let mut pairs = Vec::from_iter(self.conditions.iter().filter(|it| !it.may_fail()).flat_map(read));
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }
}

/// A relation without the filters at its top, and their conditions.
fn unfiltered(plan: Plan) -> (Plan, Vec<Expr>) {
    match plan {
        Plan::Filter { input, conditions } => {
            let (plan, below) = unfiltered(*input);
            (plan, [below, conditions].concat())
        }
        Plan::Extend { input, columns } => {
            let (plan, below) = unfiltered(*input);
            (plan.extend(columns), below)
        }
        other => (other, Vec::new()),
    }
}

/// A way for two owners to match their rows that they both allow.
struct Matching {
    sides: [Plan; 2],
    /// The filters that wait until after the match, since their columns may not show in it.
    later: Vec<Expr>,
    disclosure: Disclosure,
    is_padded: bool,
}

impl Cutter<'_> {
    /// The plan as a block, in which the tables that one owner can join are one item.
    pub fn block(&mut self, plan: Plan) -> Block {
        let mut block = Block::default();
        block.add(plan);
        while self.allows(Kind::LocalJoins) && self.allows(Kind::LocalWork) {
            let sites: Vec<Site> = block.items.iter_mut().map(|item| self.site(item)).collect();
            let is_local = |&[a, b]: &[usize; 2]| {
                sites[a].row_by_row(sites[b]).is_local() || sites[b].row_by_row(sites[a]).is_local()
            };
            let Some([a, b]) = block.linked().into_iter().find(is_local) else { break };
            let right = block.items.remove(b);
            let left = std::mem::take(&mut block.items[a]);
            let both = &left.outputs() | &right.outputs();
            let on = block.conditions.extract_if(.., |it| it.within(&both) && !it.may_fail()).collect();
            block.items[a] = left.join(JoinKind::Inner, right, on);
        }
        block
    }

    pub fn place_block(&mut self, mut block: Block, reads: &mut [Expr]) -> Plan {
        let is_join = block.items.len() > 1;
        let whole = Block { items: block.items.clone(), conditions: block.conditions.clone() }.into_plan();
        let disclosure = self.size_permit(Leak::JoinSize, &self.lineage(&whole), "how many rows a join has");
        let disclosure = disclosure.filter(|_| is_join && self.choose(Kind::JoinSize, [&whole], false));
        self.use_public_keys(&mut block, reads);
        let mut tried = 0;
        while let Some(&pair) = block.linked().get(tried) {
            tried = if self.matched(&mut block, pair, reads) { 0 } else { tried + 1 };
        }
        let mut all = [&*reads, &block.conditions[..]].concat();
        let items = block.items.into_iter().map(|item| self.place(item, &mut all)).collect();
        let plan = Block { items, conditions: all.split_off(reads.len()) }.into_plan();
        reads.clone_from_slice(&all);
        if disclosure.is_none() {
            return plan;
        }
        let columns = read_of(reads, &plan);
        let lineage = self.lineage(&plan);
        self.step(Step { action: Action::Trim { plan, columns: columns.clone() }, columns, lineage, disclosure })
    }

    fn matching(&self, what: Leak, sides: [&Plan; 2], keys: &[Vec<Expr>; 2], owners: &[String]) -> Option<Matching> {
        let about = match what {
            Leak::Values => "the keys of a join, to its two owners",
            _ => "which keys of a join match and how often, to its two owners",
        };
        let everyone = self.holders.members.everyone();
        let ways = [(false, false), (true, false), (false, true), (true, true)];
        ways.into_iter().find_map(|(filters_wait, is_padded)| {
            let side = |plan: &Plan| if filters_wait { unfiltered(plan.clone()) } else { (plan.clone(), Vec::new()) };
            let [(left, first), (right, second)] = sides.map(side);
            let sources = &self.lineage(&left).behind(&keys[0]) | &self.lineage(&right).behind(&keys[1]);
            let disclosure = match is_padded {
                true => self.holders.permit(what, &sources, owners, about),
                false => self.holders.permit(what, &sources, &everyone, &format!("{about}, and its size to all")),
            }?;
            Some(Matching { sides: [left, right], later: [first, second].concat(), disclosure, is_padded })
        })
    }

    /// Has the owners of two items join them, if they allow that and it is chosen.
    fn matched(&mut self, block: &mut Block, [a, b]: [usize; 2], reads: &mut [Expr]) -> bool {
        let sites = [a, b].map(|item| self.site(&mut block.items[item]));
        let [Site::Agent(first), Site::Agent(second)] = sites else { return false };
        let sides = [&block.items[a], &block.items[b]];
        let mut keys = [Vec::new(), Vec::new()];
        let mut rest = Vec::new();
        let outputs = sides.map(Plan::outputs);
        let is_on = |expr: &Expr, side: usize| expr.within(&outputs[side]) && !expr.is_constant() && !expr.may_fail();
        for condition in &block.conditions {
            let pair = match condition.as_call() {
                Some((Func::Equal, [x, y])) => [[x, y], [y, x]].into_iter().find(|[x, y]| is_on(x, 0) && is_on(y, 1)),
                _ => None,
            };
            match pair {
                Some(pair) => {
                    for (keys, key) in keys.iter_mut().zip(pair) {
                        keys.push(key.clone());
                    }
                }
                None => rest.push(condition.clone()),
            }
        }
        if keys[0].is_empty() || first == second {
            return false;
        }
        let mut owners = [first, second].map(|agent| self.holders.members.agents[agent].clone());
        owners.sort();
        let offers = [(Leak::Values, Kind::OpenMatch), (Leak::JoinMatches, Kind::BlindMatch)];
        let chosen = offers.into_iter().find_map(|(what, kind)| {
            self.matching(what, sides, &keys, &owners).filter(|_| self.choose(kind, sides, false))
        });
        let Some(Matching { sides, later, disclosure, is_padded }) = chosen else { return false };

        let mut all = [&*reads, &rest[..], &[Expr::all(later)]].concat();
        let mut lineage = Lineage::default();
        let mut task = |side: usize, plan: Plan| {
            let mut hoister = Hoister { columns: &outputs[side], names: &mut self.names, defined: Vec::new() };
            let ids: Vec<ColumnId> = keys[side].iter().map(|key| hoister.column(key)).collect();
            let plan = plan.extend(hoister.defined);
            let plan = self.extended(plan, &mut all);
            let own = self.lineage(&plan);
            lineage.rows.extend(own.behind(&keys[side]));
            lineage.columns.extend(own.columns);
            let others = read_of(&all, &plan).into_iter().filter(|id| !ids.contains(id));
            let columns = ids.iter().copied().chain(others).collect();
            self.task(plan, sites[side], columns, false)
        };
        let [left, right] = sides;
        let sides = [task(0, left), task(1, right)];
        let columns = [&sides[0].columns[..], &sides[1].columns].concat();
        let action = Action::Match { sides, keys: keys[0].len(), is_blind: disclosure.what != Leak::Values, is_padded };
        block.items[a] = self.step(Step { action, columns, lineage, disclosure: Some(disclosure) });
        block.items.remove(b);
        block.conditions = Expr::all(all.split_off(reads.len())).as_condition().terms(Func::And);
        reads.clone_from_slice(&all);
        true
    }
}
