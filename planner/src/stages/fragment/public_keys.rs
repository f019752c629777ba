//! What public columns buy: filters that drop rows, joins that owners align, and predicate transfer.
//!
//! A column is public if all its owners show its `values` to everyone. The rules are sound because what is published is
//! computed from public columns alone: each other filter is first taken out of the plan, and comes back as a secret bit
//! on the rows that stay. The lineage of what is left is then checked against the consent, whatever its operators are.

use orq_policy::Leak;

use super::decision::DecisionKind;
use super::fragmenter::Fragmenter;
use super::fragments::{Action, Fragment, PublishTask};
use super::inner_joins::InnerJoins;
use crate::context::Disclosure;
use crate::logical::{ColumnId, Expr, Func, JoinKind, Plan};
use crate::rewrite::Rule;
use crate::stages::lineage::{Lineage, Sources};
use crate::stages::site::Site;
use crate::stages::stage::{Equality, Role};

/// An input that its owners can compute, and whose rows may be public.
#[derive(Clone)]
struct LocalInput {
    plan: Plan,
    /// The filters that have been taken out of the plan.
    secret_filters: Vec<Expr>,
    site: Site,
}

/// An equality between two inputs, read in one direction. Each equality gives an edge each way.
struct Edge {
    condition: Expr,
    from: EdgeEnd,
    to: EdgeEnd,
}

#[derive(Clone)]
struct EdgeEnd {
    input: usize,
    key: Expr,
    is_public: bool,
}

/// An input that takes part in a publication.
#[derive(Clone)]
struct Publisher {
    /// The input's place among those of the join.
    place: usize,
    input: LocalInput,
    role: Role,
    keys: Vec<Expr>,
    /// The equalities of its keys with those of earlier publishers.
    on: Vec<Equality>,
}

impl Publisher {
    fn new(place: usize, input: LocalInput, role: Role) -> Publisher {
        Publisher { place, input, role, keys: Vec::new(), on: Vec::new() }
    }

    /// The place of a key in the publisher's table, where the valid bit comes first. A new key is added.
    fn key_column(&mut self, key: &Expr) -> usize {
        if let Some(index) = self.keys.iter().position(|known| known == key) {
            return 1 + index;
        }
        self.keys.push(key.clone());
        self.keys.len()
    }
}

/// Inputs that publish together, each after one that it is joined with.
#[derive(Default)]
pub(super) struct Publication {
    publishers: Vec<Publisher>,
    /// The conditions that hold in the rows of an aligned join.
    covered: Vec<Expr>,
    /// The tasks and their tables so far, which follow the order of the publishers.
    tasks: Vec<PublishTask>,
    tables: Vec<PublishedTable>,
    /// The stored columns behind all that is published.
    published: Sources,
}

#[derive(Default)]
struct PublishedTable {
    columns: Vec<ColumnId>,
    lineage: Lineage,
    /// The parties apply these to the table.
    secret_filters: Vec<Expr>,
}

impl Publication {
    fn new(mut publishers: Vec<Publisher>, edges: &[Edge]) -> Publication {
        let mut covered = Vec::new();
        for Edge { condition, from, to } in edges {
            let position = |end: &EdgeEnd| publishers.iter().position(|publisher| publisher.place == end.input);
            let Some(later) = position(from) else { continue };
            let Some(earlier) = position(to) else { continue };
            let earlier_shows_key = to.is_public && publishers[earlier].role != Role::Secret;
            let later_may_match = from.is_public || publishers[later].role == Role::Secret;
            if earlier < later && earlier_shows_key && later_may_match {
                let column = publishers[later].key_column(&from.key);
                let other = publishers[earlier].key_column(&to.key);
                publishers[later].on.push(Equality { column, side: earlier, other });
                covered.push(condition.clone());
            }
        }
        Publication { publishers, covered, ..Publication::default() }
    }
}

/// The inputs that public keys link to `first`, each after one that it is linked with.
fn public_component(first: usize, edges: &[Edge]) -> Vec<usize> {
    let mut found = vec![first];
    let public_edges = edges.iter().filter(|edge| edge.from.is_public && edge.to.is_public);
    while let Some(edge) =
        public_edges.clone().find(|edge| found.contains(&edge.from.input) && !found.contains(&edge.to.input))
    {
        found.push(edge.to.input);
    }
    found
}

impl Fragmenter<'_> {
    /// Has the owners drop the rows that public columns rule out, if that is chosen. The plan then loses its other
    /// filters to `secret_filters`.
    pub fn keep_public_filters(
        &mut self,
        plan: &mut Plan,
        secret_filters: &mut Vec<Expr>,
        about: &str,
    ) -> Option<Disclosure> {
        let input = self.local_input(plan)?;
        let disclosure = self.members.permit_to_all(Leak::Values, &self.lineage(&input.plan).rows, about)?;
        if !self.uses_rule(Rule::PublicFilters, DecisionKind::PublicFilters, [&*plan]) {
            return None;
        }
        *plan = input.plan;
        *secret_filters = input.secret_filters;
        Some(disclosure)
    }

    /// Has the owners of a join's inputs align those that public keys link, or else drop the rows with no match.
    pub fn use_public_keys(&mut self, joins: &mut InnerJoins, reads: &mut [Expr]) {
        let mut inputs = Vec::from_iter(joins.inputs.iter_mut().map(|input| self.local_input(input)));
        let edges = self.edges(&inputs, &joins.conditions);
        let mut seen = Vec::new();
        let mut merged = Vec::new();
        // Hoisting rewrites the conditions, so each keeps its place until the end.
        let mut exprs = [&*reads, &joins.conditions[..]].concat();
        for first in 0..inputs.len() {
            let public = public_component(first, &edges);
            if seen.contains(&first) || public.iter().any(|&place| inputs[place].is_none()) {
                continue;
            }
            seen.extend(&public);
            let plans = || public.iter().map(|&place| &joins.inputs[place]);
            let is_aligned =
                public.len() == 1 || self.uses_rule(Rule::AlignPublicKeys, DecisionKind::AlignPublicKeys, plans());
            let secret = if is_aligned { self.secret_lookups(joins, &inputs, &edges, &public) } else { Vec::new() };
            if public.len() + secret.len() == 1 {
                continue;
            }
            if !is_aligned && !self.uses_rule(Rule::PredicateTransfer, DecisionKind::Transfer, plans()) {
                continue;
            }

            let places = [&public[..], &secret].concat();
            let mut publishers = Vec::new();
            for &place in &places {
                let role = if secret.contains(&place) { Role::Secret } else { Role::Public };
                if let Some(input) = inputs[place].take() {
                    publishers.push(Publisher::new(place, input, role));
                }
            }
            let mut publication = Publication::new(publishers, &edges);
            for (index, condition) in joins.conditions.iter().enumerate() {
                if is_aligned && publication.covered.contains(condition) {
                    exprs[reads.len() + index] = Expr::TRUE;
                }
            }
            for _ in &places {
                self.add_next_task(&mut publication, &mut exprs);
            }
            let mut tables = self.publish(publication, is_aligned).into_iter();
            for place in places {
                match tables.next() {
                    Some(table) => joins.inputs[place] = table,
                    None => merged.push(place),
                }
            }
        }
        joins.conditions = exprs.split_off(reads.len());
        joins.conditions.retain(|condition| *condition != Expr::TRUE);
        reads.clone_from_slice(&exprs);
        merged.sort_unstable();
        for place in merged.into_iter().rev() {
            joins.inputs.remove(place);
        }
    }

    /// The further inputs that are chosen to look the keys of the `public` ones up, and to keep their own secret.
    fn secret_lookups(
        &mut self,
        joins: &InnerJoins,
        inputs: &[Option<LocalInput>],
        edges: &[Edge],
        public: &[usize],
    ) -> Vec<usize> {
        let mut chosen = Vec::new();
        for (place, input) in inputs.iter().enumerate() {
            let leads_here =
                |edge: &Edge| edge.from.is_public && public.contains(&edge.from.input) && edge.to.input == place;
            if input.is_some()
                && !public.contains(&place)
                && edges.iter().any(leads_here)
                && self.uses_rule(Rule::AlignPublicKeys, DecisionKind::LookUpPublicKeys, [&joins.inputs[place]])
            {
                chosen.push(place);
            }
        }
        chosen
    }

    /// In a subquery or a left join, the right side may drop its rows that match no public key on the left.
    pub fn transfer_to_the_right(&mut self, plan: &mut Plan) -> Option<Publication> {
        let (Plan::Join { kind: JoinKind::Left, left, right, on } | Plan::GroupJoin { left, right, on, .. }) = plan
        else {
            return None;
        };
        let inputs = [Some(self.local_input(left)?), Some(self.local_input(right)?)];
        let edges = self.edges(&inputs, on);
        let is_linked = public_component(0, &edges).len() == 2;
        if !is_linked || !self.uses_rule(Rule::PredicateTransfer, DecisionKind::Transfer, [&**left, &**right]) {
            return None;
        }
        let [left, right] = inputs;
        Some(Publication::new(
            vec![Publisher::new(0, left?, Role::Whole), Publisher::new(1, right?, Role::Public)],
            &edges,
        ))
    }

    /// Makes the next publisher's task.
    pub fn add_next_task(&mut self, publication: &mut Publication, reads: &mut [Expr]) {
        let Publisher { input, role, keys, on, .. } = publication.publishers[publication.tasks.len()].clone();
        let (mut plan, key_columns) = self.with_key_columns(input.plan, &keys);
        let mut filter = Expr::all(input.secret_filters);
        if role == Role::Secret {
            // Where the owner has no row for a key, all its bits are zero.
            let found = self.names.fresh("found");
            plan = plan.filter([filter]).extend(vec![(found, Expr::TRUE)]);
            filter = found.into();
        }
        let mut exprs = [&*reads, &[filter]].concat();
        let plan = self.extended(plan, &mut exprs);
        let mut lineage = self.lineage(&plan);
        lineage.rows = lineage.behind(&keys);
        if role != Role::Secret {
            publication.published.extend(&lineage.rows);
        }
        let task = self.keyed_task(plan, input.site, &key_columns, &exprs);
        let secret_filters = exprs.split_off(reads.len());
        reads.clone_from_slice(&exprs);
        publication.tables.push(PublishedTable { columns: task.columns.clone(), lineage, secret_filters });
        publication.tasks.push(PublishTask { task, keys: key_columns.len(), role, on });
    }

    /// The publishers' rows once they have published: one relation if they are aligned, else one for each.
    pub fn publish(&mut self, publication: Publication, is_aligned: bool) -> Vec<Plan> {
        let Publication { tasks, mut tables, published, .. } = publication;
        let about = "the keys of a join, in the rows that pass public filters";
        let disclosure = self.members.permit_to_all(Leak::Values, &published, about);
        if is_aligned {
            let mut joined = PublishedTable::default();
            for table in tables {
                joined.columns.extend(table.columns);
                joined.lineage.rows.extend(table.lineage.rows);
                joined.lineage.columns.extend(table.lineage.columns);
                joined.secret_filters.extend(table.secret_filters);
            }
            tables = vec![joined];
        }
        let mut next_action = Action::Publish { sides: tasks, is_aligned };
        let mut plans = Vec::new();
        for PublishedTable { columns, mut lineage, secret_filters } in tables {
            lineage.rows.extend(&published);
            let action = std::mem::replace(&mut next_action, Action::Published);
            let scan = self.add(Fragment { action, columns, lineage, disclosure: disclosure.clone() });
            plans.push(scan.filter(secret_filters));
        }
        plans
    }

    /// There is no such input unless owners can compute the plan.
    fn local_input(&self, plan: &mut Plan) -> Option<LocalInput> {
        let site = self.site(plan);
        if !site.is_local() || self.members.governance.is_none() || !self.allows(DecisionKind::LocalWork) {
            return None;
        }
        let mut secret_filters = Vec::new();
        let plan = self.without_secret_filters(plan.clone(), &mut secret_filters);
        Some(LocalInput { plan, secret_filters, site })
    }

    /// The plan with only its public filters, as far as the others can wait until its top. Those go to `removed`.
    fn without_secret_filters(&self, mut plan: Plan, removed: &mut Vec<Expr>) -> Plan {
        let inputs_that_commute = match plan {
            Plan::Join { kind: JoinKind::Inner, .. } => 2,
            Plan::Join { kind: JoinKind::Left, .. } | Plan::GroupJoin { .. } => 1,
            Plan::Filter { .. } | Plan::Extend { .. } => 1,
            _ => 0,
        };
        for input in plan.inputs_mut().into_iter().take(inputs_that_commute) {
            *input = self.without_secret_filters(std::mem::take(input), removed);
        }
        let Plan::Filter { input, mut conditions } = plan else { return plan };
        removed.extend(conditions.extract_if(.., |condition| !self.is_public(&input, condition)));
        input.filter(conditions)
    }

    fn is_public(&self, plan: &Plan, expr: &Expr) -> bool {
        self.members.allows(Leak::Values, &self.lineage(plan).behind([expr]), &self.members.online.everyone())
    }

    fn edges(&self, inputs: &[Option<LocalInput>], conditions: &[Expr]) -> Vec<Edge> {
        let mut edges = Vec::new();
        for condition in conditions {
            if let Some((Func::Equal, [a, b])) = condition.as_call()
                && !condition.may_fail()
                && let Some(from) = self.edge_end(inputs, a)
                && let Some(to) = self.edge_end(inputs, b)
                && from.input != to.input
            {
                edges.push(Edge { condition: condition.clone(), from: from.clone(), to: to.clone() });
                edges.push(Edge { condition: condition.clone(), from: to, to: from });
            }
        }
        edges
    }

    fn edge_end(&self, inputs: &[Option<LocalInput>], key: &Expr) -> Option<EdgeEnd> {
        for (place, input) in inputs.iter().enumerate() {
            if let Some(input) = input
                && !key.is_constant()
                && key.within(&input.plan.outputs())
            {
                return Some(EdgeEnd { input: place, key: key.clone(), is_public: self.is_public(&input.plan, key) });
            }
        }
        None
    }
}
