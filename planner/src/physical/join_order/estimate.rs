//! Prices one join of the search. It estimates the facts of the two inputs, and asks the choosers that lowering asks.

use std::rc::Rc;

use orq_meter::spend;
use rustc_hash::FxHashMap;

use super::mask::{Mask, is_subset, mask_of, members, only_member, overlap, proper_subsets};
use crate::logical::{Aggregates, ColumnId, ColumnSet, Expr, columns_of};
use crate::physical::condition::JoinKey;
use crate::physical::demand::{Demand, split_aggregates};
use crate::physical::disjunction::Disjunction;
use crate::physical::join::{
    JoinFacts, KeyTraits, PairingFacts, Payload, ResidualMatch, alignment_price, all_pairs_price, choose_pairing,
    choose_residual, expansion_price, join_price,
};
use crate::physical::join_graph::{JoinGraph, JoinInput};
use crate::physical::optimizer::Optimizer;
use crate::physical::orders::SideOrder;
use crate::physical::sort::{hashed_width, sort_delay};
use crate::rewrite::Rule;

/// The steps of planning that it takes to price one candidate.
const STEPS_FOR_CANDIDATE: usize = 60;
/// Of a table in more classes than this, one key is sought and not all.
const MAX_KEY_CLASSES: u32 = 6;
/// A guess at the bits of one partial sum.
const SUM_BITS: usize = 40;
/// A guess at the gates that later operators spend on each row.
const GATES_FOR_LATER_ROW: f64 = 400.0;

/// Tells the search which orders exist. Tables go by their places in the join graph.
pub trait OrderLookup {
    /// Whether the alignment of two tables on these keys exists, in this query or in the parties' store.
    fn is_aligned(&self, tables: [usize; 2], keys: &[JoinKey]) -> bool;

    /// What the owners' orders give for these columns of a table.
    fn order_of(&self, table: usize, columns: &[ColumnId]) -> SideOrder;
}

#[derive(Debug)]
pub enum JoinTree {
    Table(usize),
    /// The result has the left side's rows if the right side is unique on the keys.
    Join(Rc<JoinTree>, Rc<JoinTree>),
    /// The result has the left side's rows, with partial aggregates over the right side.
    Reduce(Rc<JoinTree>, Rc<JoinTree>),
}

impl JoinTree {
    /// Whether some step reduces a side.
    pub fn reduces(&self) -> bool {
        match self {
            JoinTree::Table(_) => false,
            JoinTree::Join(left, right) => left.reduces() || right.reduces(),
            JoinTree::Reduce(..) => true,
        }
    }
}

/// One way to join some of the tables.
#[derive(Clone)]
pub struct Candidate {
    pub tree: Rc<JoinTree>,
    pub tables: Mask,
    /// The tables whose rows tell this plan's rows apart.
    pub distinguishing: Mask,
    rows: usize,
    pub price: f64,
    pub forms_pairs: bool,
}

/// What the last join of a candidate does.
struct LastJoin {
    reduces: bool,
    distinguishing: Mask,
    rows: usize,
    price: f64,
}

impl LastJoin {
    /// A join that adds columns to the left side's rows.
    fn onto(left: &Candidate, price: f64) -> LastJoin {
        LastJoin { reduces: false, distinguishing: left.distinguishing, rows: left.rows, price }
    }

    fn of(self, left: &Candidate, right: &Candidate) -> Candidate {
        let node = if self.reduces { JoinTree::Reduce } else { JoinTree::Join };
        Candidate {
            tree: Rc::new(node(left.tree.clone(), right.tree.clone())),
            tables: left.tables | right.tables,
            distinguishing: self.distinguishing,
            rows: self.rows,
            price: left.price + right.price + self.price,
            forms_pairs: left.forms_pairs || right.forms_pairs || !self.distinguishing.is_power_of_two(),
        }
    }
}

/// What is true of a set of tables however it is joined.
#[derive(Clone, Copy)]
struct SetFacts {
    classes: Mask,
    /// The other tables that a class or a condition links it to.
    neighbours: Mask,
    /// The bits that later steps read of it, outside the classes.
    outgoing_bits: usize,
    /// The bits of its partial aggregates, if it can be reduced.
    reduced_bits: Option<usize>,
}

struct ClassFacts {
    tables: Mask,
    bits: usize,
    domain: usize,
    is_demanded: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct AlignmentKey {
    tables: [usize; 2],
    classes: Mask,
}

pub struct Estimator<'a, T> {
    optimizer: &'a Optimizer<'a>,
    joins: &'a JoinGraph<T>,
    demand: &'a Demand,
    orders: &'a dyn OrderLookup,
    classes: Vec<ClassFacts>,
    /// For each table, the sets of classes that are a key of it. The smallest come first.
    keys: Vec<Vec<Mask>>,
    /// For each condition, the tables that it reads.
    condition_tables: Vec<Mask>,
    known_sets: FxHashMap<Mask, SetFacts>,
    known_alignments: FxHashMap<AlignmentKey, bool>,
    /// These go by a table and some of its classes.
    known_orders: FxHashMap<(usize, Mask), SideOrder>,
}

impl<'a, T: JoinInput> Estimator<'a, T> {
    pub fn new(
        optimizer: &'a Optimizer<'a>,
        joins: &'a JoinGraph<T>,
        demand: &'a Demand,
        orders: &'a dyn OrderLookup,
    ) -> Self {
        let demanded = demand.columns();
        let mut classes = Vec::new();
        for class in &joins.classes {
            let columns = class.members.iter().map(|member| &joins.tables[member.table].columns()[&member.column]);
            classes.push(ClassFacts {
                tables: mask_of(class.members.iter().map(|member| member.table)),
                bits: columns.clone().map(|column| column.width()).min().unwrap_or(0),
                domain: columns.map(|column| column.domain()).min().unwrap_or(0),
                is_demanded: class.columns().any(|id| demanded.contains(&id)),
            });
        }
        let tables_read_by = |condition: &Expr| {
            mask_of((0..joins.tables.len()).filter(|&table| !condition.avoids(&joins.tables[table].ids())))
        };
        let mut estimator = Estimator {
            optimizer,
            joins,
            demand,
            orders,
            classes,
            keys: Vec::new(),
            condition_tables: joins.conditions.iter().map(tables_read_by).collect(),
            known_sets: FxHashMap::default(),
            known_alignments: FxHashMap::default(),
            known_orders: FxHashMap::default(),
        };
        estimator.keys = (0..joins.tables.len()).map(|table| estimator.keys_of(table)).collect();
        estimator
    }

    pub fn single(&self, table: usize) -> Candidate {
        Candidate {
            tree: Rc::new(JoinTree::Table(table)),
            tables: 1 << table,
            distinguishing: 1 << table,
            rows: self.joins.tables[table].rows(),
            price: 0.0,
            forms_pairs: false,
        }
    }

    /// The best way to join `right` to the rows of `left`. Each join that is priced adds one to `priced`.
    pub fn join(&mut self, left: &Candidate, right: &Candidate, priced: &mut usize) -> Candidate {
        spend(STEPS_FOR_CANDIDATE + self.condition_tables.len());
        *priced += 1;
        let left_facts = self.set_facts(left.tables);
        let right_facts = self.set_facts(right.tables);
        let shared = left_facts.classes & right_facts.classes;
        let right_only = right_facts.classes & !shared;
        let both = left.tables | right.tables;

        if let Some(key) = self.key_among(right, shared) {
            let is_needed = |class: &ClassFacts| class.is_demanded || !is_subset(class.tables, both);
            let passed_on = mask_of(members(right_only).filter(|&class| is_needed(&self.classes[class])));
            let planes = right_facts.outgoing_bits + self.bits(passed_on | (shared & !key)) + 1;
            let price = self.keyed_price(left, right, key, Payload::Planes(planes), planes);
            return LastJoin::onto(left, if right.rows <= 1 { 0.0 } else { price }).of(left, right);
        }
        if let Some(bits) = right_facts.reduced_bits
            && !self.is_linked_outside(right.tables, right_only, both)
        {
            let price = self.reduction_price(left, right, shared, bits);
            return LastJoin { reduces: true, ..LastJoin::onto(left, price) }.of(left, right);
        }
        if self.key_among(left, shared).is_some() {
            // The join turns round and looks the left side up.
            let tree = Rc::new(JoinTree::Join(right.tree.clone(), left.tree.clone()));
            return Candidate { tree, ..self.join(right, left, priced) };
        }
        self.many_to_many(left, right, shared).of(left, right)
    }

    /// The plan's price, with a guess at what its rows will cost later.
    pub fn outlook(&self, plan: &Candidate) -> f64 {
        plan.price + plan.rows as f64 * GATES_FOR_LATER_ROW * self.optimizer.prices.gate
    }

    /// The other tables that a class or a condition links these to.
    pub fn neighbours(&mut self, tables: Mask) -> Mask {
        self.set_facts(tables).neighbours
    }

    /// About what it costs to group the rows of a plan for all tables, or else to pass them on.
    pub fn final_price(&self, plan: &Candidate) -> f64 {
        let Some(aggregates) = &self.demand.aggregates else { return self.outlook(plan) - plan.price };
        let prices = &self.optimizer.prices;
        let rows = plan.rows as f64;
        let sum_bits = aggregates.len() * SUM_BITS;
        let keys: Vec<ColumnId> = self.demand.exprs.iter().filter_map(Expr::as_column).collect();
        let is_each_row_a_group = self.tells_rows_apart(plan, &keys);
        if self.demand.exprs.is_empty() || is_each_row_a_group {
            return rows * sum_bits as f64 * prices.select / 2.0;
        }
        let sorting = |key_bits| alignment_price(self.optimizer, [1, plan.rows], key_bits, sum_bits);
        if keys.is_empty() {
            return sorting(SUM_BITS / 2);
        }
        let mut groups = 1usize;
        let mut key_bits = 0;
        for (id, column) in self.joins.tables.iter().flat_map(T::columns) {
            if keys.contains(id) {
                groups = groups.saturating_mul(column.domain());
                key_bits += column.width();
            }
        }
        let one_hot = rows * groups as f64 * (sum_bits as f64 * prices.select / 2.0 + 2.0 * prices.gate);
        sorting(key_bits).min(one_hot)
    }

    /// Whether these columns, with those that equal them, are a key of the plan's rows.
    fn tells_rows_apart(&self, plan: &Candidate, keys: &[ColumnId]) -> bool {
        let mut known = Vec::new();
        for class in &self.joins.classes {
            if class.columns().any(|id| keys.contains(&id)) {
                known.extend(class.columns());
            }
        }
        known.extend(keys);
        members(plan.distinguishing).all(|table| self.joins.tables[table].is_unique(&known, &[]))
    }

    /// The price of carrying `planes` from right to left on equal keys.
    fn keyed_price(&mut self, left: &Candidate, right: &Candidate, key: Mask, payload: Payload, planes: usize) -> f64 {
        let optimizer = self.optimizer;
        let key_bits = self.bits(key);
        let is_aligned = self.is_aligned(left, right, key);
        // A sort on a key that an earlier step must fetch cannot run beside that step's sort.
        let is_fetched =
            |plan: &Candidate| members(key).any(|class| !overlap(self.classes[class].tables, plan.distinguishing));
        let mut delay = 0.0;
        if !is_aligned && (is_fetched(left) || is_fetched(right)) {
            let sorted_bits = hashed_width(optimizer.rules, key_bits, left.rows);
            delay = sort_delay(optimizer, left.rows.saturating_add(right.rows), sorted_bits);
        }
        let facts = JoinFacts {
            rows: [left.rows, right.rows],
            key_bits,
            key_domain: members(key).map(|class| self.classes[class].domain).fold(1, usize::saturating_mul),
            key_traits: KeyTraits::default(),
            payload,
            orders: [self.order_of(left, key), self.order_of(right, key)],
            is_aligned: &|| is_aligned,
            sort_delay: delay,
        };
        join_price(optimizer, &facts, planes)
    }

    /// The price of reducing the right side to `bits` of partial aggregates for each left row.
    fn reduction_price(&mut self, left: &Candidate, right: &Candidate, shared: Mask, bits: usize) -> f64 {
        let optimizer = self.optimizer;
        let residual = self.residual(left, right);
        if residual.is_empty() {
            return self.keyed_price(left, right, shared, Payload::Sums, bits);
        }
        let rows = [left.rows, right.rows];
        let key_bits = self.bits(shared);
        let sorting = |extra_key_bits| alignment_price(optimizer, rows, key_bits + extra_key_bits, bits);
        let sides = [left.tables, right.tables].map(|side| self.columns_of(side));
        let all = self.columns_of(right.tables);
        let partials = self.partials(&[&all]).unwrap_or_default();
        match choose_residual(optimizer.rules, &residual, &sides, rows, &partials) {
            Some(ResidualMatch::KeysOnly | ResidualMatch::Band(_)) => sorting(SUM_BITS / 2),
            Some(ResidualMatch::Unequal(_)) => 2.0 * sorting(SUM_BITS / 4),
            // Each right row fetches its one left row, and tests the condition itself.
            None if self.key_among(left, shared).is_some() => {
                sorting(0) + optimizer.prices.sweep(right.rows, right.rows, self.set_facts(left.tables).outgoing_bits)
            }
            None => match self.branches(left, right) {
                Some(branches) => 2.0 * branches as f64 * sorting(SUM_BITS),
                None => 2.0 * all_pairs_price(optimizer, left.rows.saturating_mul(right.rows), key_bits),
            },
        }
    }

    /// The conditions that read both plans.
    fn residual(&self, left: &Candidate, right: &Candidate) -> Vec<Expr> {
        let crosses = |tables| overlap(tables, left.tables) && overlap(tables, right.tables);
        self.conditions_where(crosses).cloned().collect()
    }

    /// The number of branches, if the plans are joined on an `OR` of equalities.
    fn branches(&self, left: &Candidate, right: &Candidate) -> Option<usize> {
        let residual = self.residual(left, right);
        if residual.is_empty() {
            return None;
        }
        let sides = [left.tables, right.tables].map(|side| self.columns_of(side));
        Some(Disjunction::of_equalities(self.optimizer.rules, &residual, &sides)?.branches.len())
    }

    fn many_to_many(&self, left: &Candidate, right: &Candidate, shared: Mask) -> LastJoin {
        let optimizer = self.optimizer;
        let rows = [left.rows, right.rows];
        let pairs = left.rows.saturating_mul(right.rows);
        let is_sortable = shared != 0 || self.branches(left, right).is_some();
        let pairing = choose_pairing(optimizer, &PairingFacts { rows, public_bound: pairs, is_sortable });
        let distinguishing = left.distinguishing | right.distinguishing;
        let all_pairs = all_pairs_price(optimizer, pairs, self.bits(shared));
        // A stated bound is unlikely to hold for a join without keys, so such a join must not look small.
        if !pairing.is_stated || !is_sortable {
            return LastJoin { reduces: false, distinguishing, rows: pairs, price: all_pairs };
        }
        // Keys and domains may yet lower the bound and so change the algorithm, so the cheaper one is assumed.
        let price = all_pairs.min(expansion_price(optimizer, rows, pairing.bound));
        LastJoin { reduces: false, distinguishing, rows: pairing.bound, price }
    }

    /// Whether one of the `classes`, or a condition on the `tables`, involves a table that is not `inside`.
    fn is_linked_outside(&self, tables: Mask, classes: Mask, inside: Mask) -> bool {
        members(classes).any(|class| !is_subset(self.classes[class].tables, inside))
            || self.condition_tables.iter().any(|&read| overlap(read, tables) && !is_subset(read, inside))
    }

    /// The fewest of `classes` that are known to find at most one row of the plan.
    fn key_among(&mut self, plan: &Candidate, classes: Mask) -> Option<Mask> {
        if let Some(table) = only_member(plan.distinguishing) {
            let direct = self.key_within(table, classes);
            if direct.is_some() || plan.tables == plan.distinguishing {
                return direct;
            }
        }
        // A key of one table finds its row, whose other classes may then be a key of the next.
        spend(plan.tables.count_ones().pow(2) as usize / 2);
        let mut known = classes;
        let mut found: Mask = 0;
        while let Some(table) = members(plan.tables & !found).find(|&table| self.key_within(table, known).is_some()) {
            found |= 1 << table;
            known |= self.set_facts(1 << table).classes;
        }
        is_subset(plan.distinguishing, found).then_some(classes)
    }

    fn key_within(&self, table: usize, classes: Mask) -> Option<Mask> {
        self.keys[table].iter().copied().find(|&key| is_subset(key, classes))
    }

    fn keys_of(&self, table: usize) -> Vec<Mask> {
        let all = self.classes_of(1 << table);
        let is_key = |key: Mask| {
            let ids = Vec::from_iter(members(key).filter_map(|class| self.joins.classes[class].column_in(table)));
            self.joins.tables[table].is_unique(&ids, &ids)
        };
        let mut keys = vec![0];
        if all.count_ones() <= MAX_KEY_CLASSES {
            keys.extend(proper_subsets(all));
        } else {
            let without = |key: Mask, class: usize| Some(key & !(1 << class)).filter(|&rest| is_key(rest));
            keys.push(members(all).fold(all, |key, class| without(key, class).unwrap_or(key)));
        }
        keys.push(all);
        keys.sort_by_key(|key| key.count_ones());
        keys.retain(|&key| is_key(key));
        keys
    }

    /// Whether the two plans are on the rows of tables whose alignment on these classes exists.
    fn is_aligned(&mut self, left: &Candidate, right: &Candidate, classes: Mask) -> bool {
        let Some(left) = only_member(left.distinguishing) else { return false };
        let Some(right) = only_member(right.distinguishing) else { return false };
        let tables = [left, right];
        let key_of = |class: usize| {
            let class = &self.joins.classes[class];
            Some(JoinKey { columns: [class.column_in(left)?, class.column_in(right)?], nulls_match: class.nulls_match })
        };
        *self.known_alignments.entry(AlignmentKey { tables, classes }).or_insert_with(|| {
            let keys: Option<Vec<JoinKey>> = members(classes).map(key_of).collect();
            keys.is_some_and(|keys| self.orders.is_aligned(tables, &keys))
        })
    }

    /// The owners' orders serve a plan that is on the rows of one table, if that has all these classes.
    fn order_of(&mut self, plan: &Candidate, classes: Mask) -> SideOrder {
        let Some(table) = only_member(plan.distinguishing) else { return SideOrder::default() };
        *self.known_orders.entry((table, classes)).or_insert_with(|| {
            let columns: Option<Vec<ColumnId>> =
                members(classes).map(|class| self.joins.classes[class].column_in(table)).collect();
            columns.map(|columns| self.orders.order_of(table, &columns)).unwrap_or_default()
        })
    }

    fn set_facts(&mut self, tables: Mask) -> SetFacts {
        if let Some(&known) = self.known_sets.get(&tables) {
            return known;
        }
        let classes = self.classes_of(tables);
        let class_tables = members(classes).map(|class| self.classes[class].tables);
        let mut linked = 0;
        for link in class_tables.chain(self.condition_tables.iter().copied()) {
            if overlap(link, tables) {
                linked |= link;
            }
        }
        let facts = SetFacts {
            classes,
            neighbours: linked & !tables,
            outgoing_bits: self.outgoing_bits(tables, classes),
            reduced_bits: self.reduced_bits(tables, classes),
        };
        self.known_sets.insert(tables, facts);
        facts
    }

    fn outgoing_bits(&self, tables: Mask, classes: Mask) -> usize {
        let later = self.conditions_where(|read| !is_subset(read, tables));
        let mut read = &columns_of(later) | &self.demand.columns();
        for id in members(classes).flat_map(|class| self.joins.classes[class].columns()) {
            read.remove(&id);
        }
        let columns = members(tables).flat_map(|table| self.joins.tables[table].columns());
        columns.filter(|(id, _)| read.contains(id)).map(|(_, column)| column.width()).sum()
    }

    fn reduced_bits(&self, tables: Mask, classes: Mask) -> Option<usize> {
        let all = self.columns_of(tables);
        // A column that equals one of another table can be read there.
        let mut own = all.clone();
        for class in members(classes).filter(|&class| !is_subset(self.classes[class].tables, tables)) {
            for id in self.joins.classes[class].columns() {
                own.remove(&id);
            }
        }
        let keys_are_elsewhere = self.demand.exprs.iter().all(|expr| expr.avoids(&own));
        if !keys_are_elsewhere || !self.optimizer.rules.allows(Rule::PreAggregate) {
            return None;
        }
        Some(self.partials(&[&own, &all])?.len() * SUM_BITS - SUM_BITS / 2)
    }

    /// The partial aggregates over the first of these sets of columns that has any. They are left without names.
    fn partials(&self, candidates: &[&ColumnSet]) -> Option<Aggregates> {
        let split = split_aggregates(candidates, self.demand.aggregates.as_ref()?, &mut |_| ColumnId(u32::MAX))?;
        Some(split.partials)
    }

    /// The conditions whose tables pass the test.
    fn conditions_where(&self, test: impl Fn(Mask) -> bool) -> impl Iterator<Item = &Expr> {
        let conditions = self.joins.conditions.iter().zip(&self.condition_tables);
        conditions.filter(move |(_, tables)| test(**tables)).map(|(condition, _)| condition)
    }

    fn classes_of(&self, tables: Mask) -> Mask {
        mask_of((0..self.classes.len()).filter(|&class| overlap(self.classes[class].tables, tables)))
    }

    fn columns_of(&self, tables: Mask) -> ColumnSet {
        members(tables).flat_map(|table| self.joins.tables[table].ids()).collect()
    }

    fn bits(&self, classes: Mask) -> usize {
        members(classes).map(|class| self.classes[class].bits).sum()
    }
}
