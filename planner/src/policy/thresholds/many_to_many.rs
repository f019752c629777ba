//! Counting people over a join whose keys repeat on both sides, without forming its pairs.
//!
//! Such a join is summed onto one of its tables, the anchor, and only there can repeats be dropped. The people of
//! another table are counted as the pairs in which the person has its first row, and each other table has its first row
//! for that key and group. No person has two such pairs in a group, so this never counts too many. It is exact for two
//! tables where each person has one value of the key.

use std::cell::RefCell;

use orq_catalog::Schema;

use super::row_numbers::is_first;
use crate::logical::{
    Aggregate, Aggregates, ColumnId, ColumnSet, Expr, Frame, Func, JoinKind, Names, Plan, Reducer, WindowCall,
    columns_of,
};
use crate::policy::unique_keys::{covers_a_key, unique_keys};

pub(super) struct JoinGraph {
    tables: Vec<JoinedTable>,
    edges: Vec<Edge>,
    /// The columns that the anchor must have: the group's keys, and what is counted without repeats so far.
    pinned: ColumnSet,
    /// A left join can be summed onto its left side alone.
    is_outer: bool,
}

struct JoinedTable {
    columns: ColumnSet,
    unique: Vec<ColumnSet>,
    conditions: Vec<Expr>,
    group_keys: Vec<Expr>,
}

/// One direction of an equality between two tables.
struct Edge {
    from: usize,
    to: usize,
    /// This is the operand in the table `to`.
    key: Expr,
}

/// A block of inner joins, or one left join.
#[derive(Default)]
struct JoinBlock<'a> {
    tables: Vec<&'a mut Plan>,
    conditions: Vec<Expr>,
    outer_conditions: Option<Vec<Expr>>,
}

impl<'a> JoinBlock<'a> {
    fn of(plan: &'a mut Plan) -> JoinBlock<'a> {
        let mut block = JoinBlock::default();
        block.add(plan, true);
        block
    }

    fn add(&mut self, plan: &'a mut Plan, is_top: bool) {
        let has_tables = match plan {
            Plan::Filter { .. } | Plan::Join { kind: JoinKind::Inner, .. } => true,
            Plan::Join { kind: JoinKind::Left, .. } => is_top,
            _ => false,
        };
        if !has_tables {
            return self.tables.push(plan);
        }
        match plan {
            Plan::Filter { input, conditions } => {
                self.conditions.extend(conditions.iter().cloned());
                self.add(input, is_top);
            }
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                self.conditions.extend(on.iter().cloned());
                self.add(left, false);
                self.add(right, false);
            }
            Plan::Join { left, right, on, .. } => {
                self.outer_conditions = Some(on.clone());
                self.tables.extend([&mut **left, &mut **right]);
            }
            _ => unreachable!("anything else is a table"),
        }
    }
}

impl JoinGraph {
    /// Returns the join that a grouping is over, if its keys repeat on both sides and it can be summed without its
    /// pairs.
    pub fn of(
        plan: &mut Plan,
        keys: &[(ColumnId, Expr)],
        aggregates: &Aggregates,
        schema: &Schema,
    ) -> Option<JoinGraph> {
        let mut block = JoinBlock::of(plan);
        if block.tables.len() < 2 || block.tables.iter_mut().any(|table| !table.outer_columns().is_empty()) {
            return None;
        }
        let table = |plan: &&mut Plan| JoinedTable {
            columns: plan.outputs(),
            unique: unique_keys(plan, schema),
            conditions: Vec::new(),
            group_keys: Vec::new(),
        };
        let distinct = aggregates.iter().flat_map(|(_, call)| &call.distinct);
        let mut graph = JoinGraph {
            tables: block.tables.iter().map(table).collect(),
            edges: Vec::new(),
            pinned: columns_of(keys.iter().map(|(_, key)| key).chain(distinct)),
            is_outer: block.outer_conditions.is_some(),
        };
        for condition in block.outer_conditions.iter().flatten() {
            graph.add_condition(condition)?;
        }
        // A left row that fails a condition of the ON clause stays all the same.
        if graph.is_outer && !graph.tables[0].conditions.is_empty() {
            return None;
        }
        for condition in &block.conditions {
            graph.add_condition(condition)?;
        }
        for (_, key) in keys {
            let table = graph.table_of([key])?;
            graph.tables[table].group_keys.push(key.clone());
        }
        let has_lookups_only =
            (0..graph.tables.len()).any(|table| graph.lookups_from(table).len() == graph.tables.len());
        (!has_lookups_only).then_some(graph)
    }

    /// Returns nothing for a condition that is neither on one table nor an equality between two.
    fn add_condition(&mut self, condition: &Expr) -> Option<()> {
        if let Some(table) = self.table_of([condition]) {
            self.tables[table].conditions.push(condition.clone());
            return Some(());
        }
        let (Func::Equal, [a, b]) = condition.as_call()? else { return None };
        let first = self.table_of([a])?;
        let second = self.table_of([b])?;
        self.edges.push(Edge { from: second, to: first, key: a.clone() });
        self.edges.push(Edge { from: first, to: second, key: b.clone() });
        Some(())
    }

    /// Returns the one table that the expressions read. An enclosing query's columns are as good as constants.
    fn table_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<usize> {
        orq_meter::spend(self.tables.len());
        let columns = columns_of(exprs);
        let mut read = (0..self.tables.len()).filter(|&table| !self.tables[table].columns.is_disjoint(&columns));
        let first = read.next().unwrap_or(self.tables.len() - 1);
        read.next().is_none().then_some(first)
    }

    /// What the table has to equal in the tables `from`.
    fn join_keys(&self, table: usize, from: &[usize]) -> Vec<Expr> {
        orq_meter::spend(self.edges.len() + from.len());
        let edges = self.edges.iter().filter(|edge| edge.to == table && from.contains(&edge.from));
        edges.map(|edge| edge.key.clone()).collect()
    }

    fn is_lookup(&self, table: usize, from: &[usize]) -> bool {
        covers_a_key(&self.join_keys(table, from), &self.tables[table].unique)
    }

    /// Returns the table, and all those in which one of its rows finds at most one.
    fn lookups_from(&self, table: usize) -> Vec<usize> {
        let mut reached = vec![table];
        while let Some(next) =
            (0..self.tables.len()).find(|next| !reached.contains(next) && self.is_lookup(*next, &reached))
        {
            reached.push(next);
        }
        reached
    }

    /// Whether the anchor can have these columns too. If so, it must from now on.
    fn pin(&mut self, columns: &ColumnSet) -> bool {
        let wanted = &self.pinned | columns;
        let has_all = |anchor: usize| {
            let reached = self.lookups_from(anchor);
            (0..self.tables.len())
                .all(|table| reached.contains(&table) || self.tables[table].columns.is_disjoint(&wanted))
        };
        let anchors = if self.is_outer { 1 } else { self.tables.len() };
        let can_pin = (0..anchors).any(has_all);
        if can_pin {
            self.pinned = wanted;
        }
        can_pin
    }

    /// Aggregates that drop no repeats and are each at most `sum`, a count that does. There are none if `sum` is best
    /// left as it is.
    pub fn lower_bounds(&mut self, plan: &mut Plan, names: &RefCell<Names>, sum: &Aggregate) -> Option<Vec<Aggregate>> {
        let counted = || sum.distinct.iter().chain([&sum.argument]);
        if self.pin(&columns_of(counted())) {
            return None;
        }
        let root = self.table_of(counted())?;
        let mut conditions: Vec<Vec<Expr>> = self.tables.iter().map(|table| table.conditions.clone()).collect();
        for term in sum.filter.terms(Func::And) {
            conditions[self.table_of([&term])?].push(term);
        }
        let conditions: Vec<Expr> = conditions.into_iter().map(Expr::all).collect();
        let mut plans = JoinBlock::of(plan).tables;
        let all = Vec::from_iter(0..self.tables.len());

        let mut pairs = Aggregate { distinct: Vec::new(), ..sum.clone() };
        let mut visited = Vec::new();
        let mut next = Some(root);
        while let Some(table) = next {
            let identity = if table == root { sum.distinct.clone() } else { self.join_keys(table, &visited) };
            if !covers_a_key(&identity, &self.tables[table].unique) {
                let partition = [identity, self.tables[table].group_keys.clone()].concat();
                let order = self.join_keys(table, &all);
                pairs = pairs.filtered(is_first(plans[table], names, partition, &conditions[table], &order));
            }
            visited.push(table);
            // A table that is joined to a visited one comes first.
            let rest = all.iter().copied().filter(|table| !visited.contains(table));
            next = rest.min_by_key(|&table| self.join_keys(table, &visited).is_empty());
        }

        let join_keys = self.join_keys(root, &all);
        let has_one_key = join_keys.iter().all(|key| sum.distinct.contains(key));
        if has_one_key || covers_a_key(&sum.distinct, &self.tables[root].unique) {
            return Some(vec![pairs]);
        }
        // A person's first row may have no match. But the people who share a key and a group have the same matches.
        let partition = [join_keys, self.tables[root].group_keys.clone()].concat();
        let count = Aggregate::of(Reducer::Count, sum.argument.clone()).filtered(conditions[root].clone());
        let each_person = [&partition[..], &sum.distinct].concat();
        let count = count.filtered(is_first(plans[root], names, each_person, &conditions[root], &[]));
        let people = names.borrow_mut().aggregating(&count);
        let calls = vec![(people, WindowCall::Aggregate(count, Frame::PARTITION))];
        *plans[root] = std::mem::take(plans[root]).window(partition, Vec::new(), calls);
        Some(vec![pairs, Aggregate::of(Reducer::Max, people.into()).filtered(sum.filter.clone())])
    }
}
