//! Inner joins: those within one owner, those that two owners match, and those whose size is opened.

use orq_policy::Leak;

use super::decision::DecisionKind;
use super::fragmenter::{Fragmenter, columns_read};
use super::fragments::{Action, Fragment, MatchTask};
use super::hoister::is_computable;
use super::inner_joins::InnerJoins;
use crate::context::Disclosure;
use crate::logical::{Expr, Func, JoinKind, Plan};
use crate::stages::lineage::Lineage;
use crate::stages::site::Site;

/// The conditions of a join, as two of its inputs see them.
#[derive(Default)]
struct EquiJoin {
    /// For each of the two, its side of the equalities between them.
    keys: [Vec<Expr>; 2],
    other_conditions: Vec<Expr>,
}

/// A way for two owners to match their rows that they both allow.
struct Matching {
    sides: [Plan; 2],
    /// The filters that wait until after the match, since their columns may not show in it.
    later_filters: Vec<Expr>,
    disclosure: Disclosure,
    is_padded: bool,
}

impl Fragmenter<'_> {
    /// Takes the plan's inner joins apart. The tables that one owner can join become one input.
    pub fn inner_joins(&mut self, plan: Plan) -> InnerJoins {
        let mut joins = InnerJoins::of(plan);
        while self.allows(DecisionKind::LocalJoins) && self.allows(DecisionKind::LocalWork) {
            let sites: Vec<Site> = joins.inputs.iter_mut().map(|input| self.site(input)).collect();
            let is_local = |a: usize, b: usize| sites[a].row_by_row(sites[b]).is_local();
            let local_pair = joins.linked_pairs().into_iter().find(|&[a, b]| is_local(a, b) || is_local(b, a));
            let Some([first, second]) = local_pair else { break };
            let right = joins.inputs.remove(second);
            let left = std::mem::take(&mut joins.inputs[first]);
            let both = &left.outputs() | &right.outputs();
            let on =
                joins.conditions.extract_if(.., |condition| condition.within(&both) && !condition.may_fail()).collect();
            joins.inputs[first] = left.join(JoinKind::Inner, right, on);
        }
        joins
    }

    pub fn place_joins(&mut self, mut joins: InnerJoins, reads: &mut [Expr]) -> Plan {
        let whole = joins.clone().into_plan();
        let disclosure =
            self.members.permit_to_all(Leak::JoinSize, &self.lineage(&whole).rows, "how many rows a join has");
        let opens_size =
            disclosure.is_some() && joins.inputs.len() > 1 && self.decide(DecisionKind::JoinSize, [&whole], false);
        self.use_public_keys(&mut joins, reads);
        // A match changes the inputs, so the pairs are then tried from the start.
        let mut tried = 0;
        while let Some(&pair) = joins.linked_pairs().get(tried) {
            tried = if self.match_at_owners(&mut joins, pair, reads) { 0 } else { tried + 1 };
        }
        let mut exprs = [&*reads, &joins.conditions[..]].concat();
        let inputs = joins.inputs.into_iter().map(|input| self.place(input, &mut exprs)).collect();
        let plan = InnerJoins { inputs, conditions: exprs.split_off(reads.len()) }.into_plan();
        reads.clone_from_slice(&exprs);
        if !opens_size {
            return plan;
        }
        let columns = columns_read(reads, &plan);
        let lineage = self.lineage(&plan);
        self.add(Fragment { action: Action::Trim { plan, columns: columns.clone() }, columns, lineage, disclosure })
    }

    /// Has the owners of two inputs join them, if they allow that and it is chosen. Returns whether they do.
    fn match_at_owners(&mut self, joins: &mut InnerJoins, pair: [usize; 2], reads: &mut [Expr]) -> bool {
        let sites = pair.map(|input| self.site(&mut joins.inputs[input]));
        let [Site::Agent(first), Site::Agent(second)] = sites else { return false };
        let sides = pair.map(|input| &joins.inputs[input]);
        let EquiJoin { keys, other_conditions } = EquiJoin::of(sides, &joins.conditions);
        if keys[0].is_empty() || first == second {
            return false;
        }
        let mut owners = [first, second].map(|agent| self.members.online.agents[agent].clone());
        owners.sort();
        let Some(matching) = self.choose_matching(sides, &keys, &owners) else { return false };
        let Matching { sides: [left, right], later_filters, disclosure, is_padded } = matching;

        let mut exprs = [&*reads, &other_conditions[..], &[Expr::all(later_filters)]].concat();
        let mut lineage = Lineage::default();
        let mut task = |side: usize, plan: Plan| {
            let (plan, key_columns) = self.with_key_columns(plan, &keys[side]);
            let plan = self.extended(plan, &mut exprs);
            let own = self.lineage(&plan);
            lineage.rows.extend(own.behind(&keys[side]));
            lineage.columns.extend(own.columns);
            self.keyed_task(plan, sites[side], &key_columns, &exprs)
        };
        let sides = [task(0, left), task(1, right)];
        let columns = [&sides[0].columns[..], &sides[1].columns].concat();
        let is_blind = disclosure.what != Leak::Values;
        let action = Action::Match(MatchTask { sides, keys: keys[0].len(), is_blind, is_padded });
        joins.inputs[pair[0]] = self.add(Fragment { action, columns, lineage, disclosure: Some(disclosure) });
        joins.inputs.remove(pair[1]);
        joins.conditions = Expr::all(exprs.split_off(reads.len())).as_condition().terms(Func::And);
        reads.clone_from_slice(&exprs);
        true
    }

    /// The owners show each other their keys, or else only which of them match.
    fn choose_matching(&mut self, sides: [&Plan; 2], keys: &[Vec<Expr>; 2], owners: &[String]) -> Option<Matching> {
        for (what, kind) in [(Leak::Values, DecisionKind::OpenMatch), (Leak::JoinMatches, DecisionKind::BlindMatch)] {
            if let Some(matching) = self.permitted_matching(what, sides, keys, owners)
                && self.decide(kind, sides, false)
            {
                return Some(matching);
            }
        }
        None
    }

    /// The cheapest match that is permitted. It is cheaper to open the size than to pad, and to filter first than later.
    fn permitted_matching(
        &self,
        what: Leak,
        sides: [&Plan; 2],
        keys: &[Vec<Expr>; 2],
        owners: &[String],
    ) -> Option<Matching> {
        let about = match what {
            Leak::Values => "the keys of a join, to its two owners",
            _ => "which keys of a join match and how often, to its two owners",
        };
        for is_padded in [false, true] {
            for filters_wait in [false, true] {
                let mut later_filters = Vec::new();
                let mut sides = sides.map(Plan::clone);
                if filters_wait {
                    sides = sides.map(|side| without_top_filters(side, &mut later_filters));
                }
                let sources = &self.lineage(&sides[0]).behind(&keys[0]) | &self.lineage(&sides[1]).behind(&keys[1]);
                let disclosure = if is_padded {
                    self.members.permit(what, &sources, owners, about)
                } else {
                    self.members.permit_to_all(what, &sources, &format!("{about}, and its size to all"))
                };
                if let Some(disclosure) = disclosure {
                    return Some(Matching { sides, later_filters, disclosure, is_padded });
                }
            }
        }
        None
    }
}

impl EquiJoin {
    fn of(sides: [&Plan; 2], conditions: &[Expr]) -> EquiJoin {
        let outputs = sides.map(Plan::outputs);
        let is_in_order =
            |[left, right]: &[&Expr; 2]| is_computable(left, &outputs[0]) && is_computable(right, &outputs[1]);
        let mut join = EquiJoin::default();
        for condition in conditions {
            if let Some((Func::Equal, [a, b])) = condition.as_call()
                && let Some([left, right]) = [[a, b], [b, a]].into_iter().find(is_in_order)
            {
                join.keys[0].push(left.clone());
                join.keys[1].push(right.clone());
            } else {
                join.other_conditions.push(condition.clone());
            }
        }
        join
    }
}

/// The plan without the filters at its top, whose conditions are added to `removed`.
fn without_top_filters(plan: Plan, removed: &mut Vec<Expr>) -> Plan {
    match plan {
        Plan::Filter { input, conditions } => {
            let plan = without_top_filters(*input, removed);
            removed.extend(conditions);
            plan
        }
        Plan::Extend { input, columns } => without_top_filters(*input, removed).extend(columns),
        other => other,
    }
}
