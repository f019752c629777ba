//! What public columns buy: filters that drop rows, joins that owners align, and predicate transfer.
//!
//! A column is public if all its owners show its `values` to everyone. Sound because what is published is computed from
//! public columns alone: each other filter is first taken out of the plan, and comes back as a secret bit on the rows
//! that stay. The lineage of what is left is then checked against the consent, whatever its operators are.

use orq_policy::Leak;

use super::cut::{Action, Cutter, Kind, Step, Task, read_of};
use super::joins::Block;
use super::lineage::{Lineage, Sources};
use super::members::Disclosure;
use super::site::{Hoister, Site};
use super::stage::{Equality, Role};
use crate::logical::{ColumnId, Expr, Func, JoinKind, Plan};
use crate::rewrite::Rule;

/// A local relation whose rows may be public.
#[derive(Clone)]
pub(super) struct Item {
    plan: Plan,
    /// The filters that have been taken out of it.
    later: Vec<Expr>,
    site: Site,
}

/// One relation's part in a publication.
#[derive(Clone, Debug)]
pub(super) struct Share {
    /// Its first columns are the keys.
    pub task: Task,
    pub keys: usize,
    pub role: Role,
    pub on: Vec<Equality>,
}

/// An equality between two items. Each end has its item, its expression, and whether that is public.
struct Edge {
    condition: Expr,
    ends: [(usize, Expr, bool); 2],
}

impl Edge {
    /// Both ways round.
    fn ways(&self) -> [[&(usize, Expr, bool); 2]; 2] {
        [[&self.ends[0], &self.ends[1]], [&self.ends[1], &self.ends[0]]]
    }
}

/// Relations that publish together, each after one that it is joined with.
pub(super) struct Publication {
    /// Each with its keys, and their equalities with those of earlier ones.
    members: Vec<(Item, Role, Vec<Expr>, Vec<Equality>)>,
    shares: Vec<Share>,
    filters: Vec<Expr>,
    lineages: Vec<Lineage>,
    published: Sources,
}

impl Publication {
    /// Also gives the conditions that it covers. `members` have their places among the edges' items.
    fn new(members: Vec<(usize, Item, Role)>, edges: &[Edge]) -> (Publication, Vec<Expr>) {
        let place = |item: usize| members.iter().position(|(own, ..)| *own == item);
        let mut keys = vec![Vec::new(); members.len()];
        let mut on = vec![Vec::new(); members.len()];
        let mut covered = Vec::new();
        for (edge, [ours, theirs]) in edges.iter().flat_map(|edge| edge.ways().map(|way| (edge, way))) {
            let Some((own, side)) = place(ours.0).zip(place(theirs.0)).filter(|(own, side)| side < own) else {
                continue;
            };
            if theirs.2 && members[side].2 != Role::Secret && (ours.2 || members[own].2 == Role::Secret) {
                let [column, other] = [(own, &ours.1), (side, &theirs.1)].map(|(member, key)| {
                    let keys: &mut Vec<Expr> = &mut keys[member];
                    keys.extend((!keys.contains(key)).then(|| key.clone()));
                    1 + keys.iter().take_while(|known| *known != key).count()
                });
                on[own].push(Equality { column, side, other });
                covered.push(edge.condition.clone());
            }
        }
        let members = members.into_iter().zip(keys).zip(on).map(|(((_, item, role), keys), on)| (item, role, keys, on));
        let (shares, filters, lineages, published) = Default::default();
        (Publication { members: members.collect(), shares, filters, lineages, published }, covered)
    }
}

/// The items that public keys link to `first`, each after one that it is linked with.
fn component(first: usize, edges: &[Edge]) -> Vec<usize> {
    let mut found = vec![first];
    while let Some([_, next]) = edges
        .iter()
        .flat_map(Edge::ways)
        .find(|[from, to]| from.2 && to.2 && found.contains(&from.0) && !found.contains(&to.0))
    {
        found.push(next.0);
    }
    found
}

impl Cutter<'_> {
    fn publishing(&self, sources: &Sources, about: &str) -> Option<Disclosure> {
        self.holders.permit(Leak::Values, sources, &self.holders.members.everyone(), about)
    }

    fn is_public(&self, plan: &Plan, expr: &Expr) -> bool {
        self.holders.allows(Leak::Values, &self.lineage(plan).behind([expr]), &self.holders.members.everyone())
    }

    /// The plan with only its public filters, as far as the others can wait until its top. Those go to `later`.
    fn without_secret_filters(&self, mut plan: Plan, later: &mut Vec<Expr>) -> Plan {
        let commuting = match plan {
            Plan::Join { kind: JoinKind::Inner, .. } => 2,
            Plan::Join { kind: JoinKind::Left, .. } | Plan::GroupJoin { .. } => 1,
            Plan::Filter { .. } | Plan::Extend { .. } => 1,
            _ => 0,
        };
        for input in plan.inputs_mut().into_iter().take(commuting) {
            *input = self.without_secret_filters(std::mem::take(input), later);
        }
        let Plan::Filter { input, mut conditions } = plan else { return plan };
        later.extend(conditions.extract_if(.., |condition| !self.is_public(&input, condition)));
        input.filter(conditions)
    }

    /// Nothing, unless owners can compute the plan.
    fn item(&self, plan: &mut Plan) -> Option<Item> {
        let site = self.site(plan);
        let mut later = Vec::new();
        let may_publish = site.is_local() && self.holders.consent.is_some() && self.allows(Kind::LocalWork);
        may_publish.then(|| Item { plan: self.without_secret_filters(plan.clone(), &mut later), later, site })
    }

    /// Has the owners drop the rows that public columns rule out, if that is chosen. Gives the filters that are left.
    pub fn public_filters(&mut self, plan: &mut Plan) -> Option<(Disclosure, Vec<Expr>)> {
        let item = self.item(plan)?;
        let disclosure = self.publishing(&self.lineage(&item.plan).rows, "how many rows an owner's step leaves")?;
        self.takes(Rule::PublicFilters, Kind::PublicFilters, [&*plan]).then(|| {
            *plan = item.plan;
            (disclosure, item.later)
        })
    }

    fn edges(&self, items: &[Option<Item>], conditions: &[Expr]) -> Vec<Edge> {
        let end = |expr: &Expr| {
            let holds = |item: &Item| !expr.is_constant() && expr.within(&item.plan.outputs());
            let (place, item) =
                items.iter().enumerate().find_map(|(at, it)| Some((at, it.as_ref().filter(|it| holds(it))?)))?;
            Some((place, expr.clone(), self.is_public(&item.plan, expr)))
        };
        let edge = |condition: &Expr| {
            let (Func::Equal, [a, b]) = condition.as_call().filter(|_| !condition.may_fail())? else { return None };
            let ends = [end(a)?, end(b)?];
            (ends[0].0 != ends[1].0).then(|| Edge { condition: condition.clone(), ends })
        };
        conditions.iter().filter_map(edge).collect()
    }

    /// Makes the next member's task. Like [`place`](Cutter::place), it rewrites `reads`.
    pub fn add_share(&mut self, publication: &mut Publication, reads: &mut [Expr]) {
        let (Item { plan, later, site }, role, keys, on) = publication.members[publication.shares.len()].clone();
        let own = plan.outputs();
        let mut filter = Expr::all(later);
        let mut hoister = Hoister { columns: &own, names: &mut self.names, defined: Vec::new() };
        let ids: Vec<ColumnId> = keys.iter().map(|key| hoister.column(key)).collect();
        let mut plan = plan.extend(hoister.defined);
        let mut all = [&*reads, &[filter.clone()]].concat();
        if role == Role::Secret {
            // Where it has no row for a key, all its bits are zero.
            let found = self.names.fresh("found");
            plan = plan.filter([filter]).extend(vec![(found, Expr::TRUE)]);
            all[reads.len()] = found.into();
        }
        let plan = self.extended(plan, &mut all);
        let others = read_of(&all, &plan).into_iter().filter(|id| !ids.contains(id));
        let columns = ids.iter().copied().chain(others).collect();
        filter = all[reads.len()].clone();
        reads.clone_from_slice(&all[..reads.len()]);

        let mut lineage = self.lineage(&plan);
        lineage.rows = lineage.behind(&keys);
        if role != Role::Secret {
            publication.published.extend(&lineage.rows);
        }
        publication.shares.push(Share { task: self.task(plan, site, columns, false), keys: ids.len(), role, on });
        publication.filters.push(filter);
        publication.lineages.push(lineage);
    }

    /// The members' rows once they have published: one relation if they are aligned, else one for each.
    pub fn publish(&mut self, publication: Publication, is_aligned: bool) -> Vec<Plan> {
        let Publication { shares, filters, mut lineages, published, .. } = publication;
        let disclosure = self.publishing(&published, "the keys of a join, in the rows that pass public filters");
        let mut columns = Vec::from_iter(shares.iter().map(|share| share.task.columns.clone()));
        let mut filters = Vec::from_iter(filters.into_iter().map(|filter| vec![filter]));
        if is_aligned {
            let mut all = Lineage::default();
            for lineage in lineages {
                all.rows.extend(lineage.rows);
                all.columns.extend(lineage.columns);
            }
            columns = vec![columns.concat()];
            filters = vec![filters.concat()];
            lineages = vec![all];
        }
        let mut action = Some(Action::Publish { shares, is_aligned });
        let table = |((columns, mut lineage), filters): ((Vec<ColumnId>, Lineage), Vec<Expr>)| {
            lineage.rows.extend(&published);
            let action = action.take().unwrap_or(Action::Published);
            let disclosure = disclosure.clone();
            self.step(Step { action, columns, lineage, disclosure }).filter(filters)
        };
        columns.into_iter().zip(lineages).zip(filters).map(table).collect()
    }

    /// Has the owners of a block's items align those that public keys link, or else drop the rows with no match.
    pub fn use_public_keys(&mut self, block: &mut Block, reads: &mut [Expr]) {
        let mut items = Vec::from_iter(block.items.iter_mut().map(|item| self.item(item)));
        let edges = self.edges(&items, &block.conditions);
        let mut seen = Vec::new();
        let mut merged = Vec::new();
        // Hoisting rewrites the conditions, so each keeps its place until the end.
        let original = block.conditions.clone();
        let mut all = [&*reads, &block.conditions[..]].concat();
        for first in 0..items.len() {
            let public = component(first, &edges);
            if seen.contains(&first) || public.iter().any(|&item| items[item].is_none()) {
                continue;
            }
            seen.extend(&public);
            let plans = || public.iter().map(|&item| &block.items[item]);
            let is_aligned = public.len() == 1 || self.takes(Rule::AlignPublicKeys, Kind::AlignPublicKeys, plans());
            let mut members = Vec::from_iter(public.iter().map(|&item| (item, Role::Public)));
            for item in (0..items.len()).filter(|item| is_aligned && items[*item].is_some() && !public.contains(item)) {
                let looks_up =
                    |[from, to]: [&(usize, Expr, bool); 2]| from.2 && public.contains(&from.0) && to.0 == item;
                if edges.iter().flat_map(Edge::ways).any(looks_up)
                    && self.takes(Rule::AlignPublicKeys, Kind::LookUpPublicKeys, [&block.items[item]])
                {
                    members.push((item, Role::Secret));
                }
            }
            if members.len() == 1 || !(is_aligned || self.takes(Rule::PredicateTransfer, Kind::Transfer, plans())) {
                continue;
            }
            let taken = members.iter().filter_map(|&(item, role)| Some((item, items[item].take()?, role)));
            let (mut publication, covered) = Publication::new(taken.collect(), &edges);
            for (place, _) in original.iter().enumerate().filter(|(_, it)| is_aligned && covered.contains(it)) {
                all[reads.len() + place] = Expr::TRUE;
            }
            for _ in members.iter() {
                self.add_share(&mut publication, &mut all);
            }
            let mut plans = self.publish(publication, is_aligned).into_iter();
            for (item, _) in members {
                match plans.next() {
                    Some(plan) => block.items[item] = plan,
                    None => merged.push(item),
                }
            }
        }
        block.conditions = all.split_off(reads.len());
        block.conditions.retain(|condition| *condition != Expr::TRUE);
        reads.clone_from_slice(&all);
        merged.sort_unstable();
        for item in merged.into_iter().rev() {
            _ = block.items.remove(item);
        }
    }

    /// For a subquery or a left join: the owners of its right side drop the rows that match no public key on the left.
    pub fn transfer_to_the_right(&mut self, plan: &mut Plan) -> Option<Publication> {
        let (Plan::Join { kind: JoinKind::Left, left, right, on } | Plan::GroupJoin { left, right, on, .. }) = plan
        else {
            return None;
        };
        let items = [Some(self.item(left)?), Some(self.item(right)?)];
        let edges = self.edges(&items, on);
        let is_linked = component(0, &edges).len() == 2;
        (is_linked && self.takes(Rule::PredicateTransfer, Kind::Transfer, [&**left, &**right])).then(|| {
            let members = items.into_iter().flatten().zip([Role::Whole, Role::Public]).enumerate();
            Publication::new(members.map(|(at, (item, role))| (at, item, role)).collect(), &edges).0
        })
    }
}
