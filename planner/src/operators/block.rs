//! A tree of inner joins as one block: its tables, the classes of columns that it equates, and its other conditions.

use std::collections::BTreeMap;

use super::join_order::Tree;
use super::relation::Relation;
use super::{Demand, Lowering, Result};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Constant, Expr, Func, JoinKind, Plan, columns_of, power_of_ten};
use crate::rewrite::Rule;
use crate::rewrite::pre_aggregate::{Aggregates, Splitter};

/// Columns that are equal in every row of the block's result, so that any one can stand for the rest.
#[derive(Clone)]
pub struct Class {
    /// Each with its table.
    pub members: Vec<(usize, ColumnId)>,
    pub nulls_match: bool,
}

impl Class {
    pub fn member_in(&self, table: usize) -> Option<ColumnId> {
        self.members.iter().find(|(own, _)| *own == table).map(|(_, id)| *id)
    }
}

#[derive(Clone)]
pub struct Block {
    pub tables: Vec<Relation>,
    pub classes: Vec<Class>,
    /// The conditions that no class expresses and that are still to be applied.
    pub conditions: Vec<Expr>,
}

/// Some of a block's tables, joined.
struct Part {
    relation: Relation,
    tables: Vec<usize>,
    /// For each class that it has, the column that stands for it.
    classes: BTreeMap<usize, ColumnId>,
}

/// Splits the aggregates over the first of the `candidates` for the reduced side's columns that allows it.
pub fn split_over(
    candidates: [&ColumnSet; 2],
    aggregates: &Aggregates,
    fresh: &mut dyn FnMut(&Aggregate) -> ColumnId,
) -> Option<(Aggregates, Aggregates, Expr)> {
    candidates.into_iter().find_map(|inner| {
        let mut splitter = Splitter::new(inner, fresh);
        let outer = splitter.split_all(aggregates)?;
        let has_match = splitter.has_match();
        Some((outer, splitter.partials, has_match))
    })
}

impl Lowering<'_> {
    pub(super) fn block(&mut self, plan: Plan, demand: &mut Demand) -> Result<Relation> {
        let mut plans = Vec::new();
        let mut conditions = Vec::new();
        plan.flatten(&mut plans, &mut conditions);
        let needed: ColumnSet = demand.columns().union(&columns_of(&conditions)).copied().collect();
        let tables = plans.into_iter().map(|plan| self.lower(plan, &needed)).collect::<Result<_>>()?;
        let tables = self.evaluate_at_source(tables, &mut conditions, demand)?;
        let mut block = Block { tables, classes: Vec::new(), conditions: Vec::new() };
        for condition in conditions {
            if !self.add_to_class(&mut block, &condition)? {
                block.conditions.push(condition);
            }
        }
        let choice = self.join_order(&block, demand);
        let tree = self.group_both_sides(&mut block, demand, choice)?.tree;
        Ok(self.build(&mut block, &tree, demand)?.relation)
    }

    /// Records an equality between two tables, if `condition` is one.
    pub(super) fn add_to_class(&mut self, block: &mut Block, condition: &Expr) -> Result<bool> {
        let Some((func @ (Func::Equal | Func::Same), [a, b])) = condition.as_call().filter(|_| !condition.may_fail())
        else {
            return Ok(false);
        };
        let table_of =
            |expr: &Expr| block.tables.iter().position(|table| !expr.is_constant() && expr.within(&table.ids()));
        let (Some(first), Some(second)) = (table_of(a), table_of(b)) else { return Ok(false) };
        let mut members = Vec::new();
        for (table, expr) in [(first, a), (second, b)] {
            members.push((table, self.column_of(&mut block.tables[table], expr)?));
        }
        let scales: Vec<u32> = members.iter().map(|(table, id)| block.tables[*table].columns[id].scale()).collect();
        let nulls_match = func == Func::Same;
        for (index, (table, id)) in members.iter_mut().enumerate() {
            // Only a column of the same scale can stand for another, and a class where NULLs match must stay apart.
            let missing = scales[1 - index].saturating_sub(scales[index]);
            if missing > 0 || nulls_match {
                let one = Expr::Constant(Constant::Number(power_of_ten(missing), missing));
                let copy = self.names.holding(&(*id).into());
                let original = Expr::from(*id);
                self.define(&mut block.tables[*table], copy, &original.with(Func::Multiply, &one))?;
                *id = copy;
            }
        }
        let overlapping =
            block.classes.extract_if(.., |class| class.members.iter().any(|member| members.contains(member)));
        let mut members: Vec<(usize, ColumnId)> =
            overlapping.flat_map(|class| class.members).chain(members.clone()).collect();
        members.sort_unstable();
        members.dedup();
        block.classes.push(Class { members, nulls_match });
        Ok(true)
    }

    fn build(&mut self, block: &mut Block, tree: &Tree, demand: &mut Demand) -> Result<Part> {
        let (left, right, reduces) = match tree {
            Tree::Table(table) => return self.single_table(block, *table),
            Tree::Join(left, right) => (left, right, false),
            Tree::Reduce(left, right) => (left, right, true),
        };
        let left = self.build(block, left, demand)?;
        let right = self.build(block, right, demand)?;
        let tables = [&left.tables[..], &right.tables].concat();
        let mut on = Vec::new();
        let mut classes = left.classes.clone();
        let mut replaced = ColumnSet::new();
        for (&index, &theirs) in &right.classes {
            let class = &block.classes[index];
            let ours = *classes.entry(index).or_insert(theirs);
            if ours != theirs {
                on.push(
                    Expr::from(ours).with(if class.nulls_match { Func::Same } else { Func::Equal }, &theirs.into()),
                );
                replaced
                    .extend(class.members.iter().filter(|(table, _)| right.tables.contains(table)).map(|(_, id)| *id));
            }
        }
        let present: ColumnSet = left.relation.ids().union(&right.relation.ids()).copied().collect();
        on.extend(block.conditions.extract_if(.., |condition| condition.within(&present)));

        let names = &mut self.names;
        let inner = right.relation.ids();
        let candidates = [&inner.difference(&replaced).copied().collect(), &inner];
        let split = demand
            .aggregates
            .as_ref()
            .filter(|_| reduces)
            .and_then(|it| split_over(candidates, it, &mut |partial| names.aggregating(partial)));
        let reduction = split.filter(|_| self.rules.fire(Rule::PreAggregate)).map(|(outer, partials, has_match)| {
            demand.aggregates = Some(outer);
            (partials, has_match)
        });

        let mut wanted: ColumnSet = demand.columns().union(&columns_of(&block.conditions)).copied().collect();
        for (&index, &standing) in &classes {
            let members = &block.classes[index].members;
            let needed = members.iter().any(|(table, id)| !tables.contains(table) || wanted.contains(id));
            wanted.retain(|id| !members.iter().any(|(_, member)| member == id));
            wanted.extend(needed.then_some(standing));
        }
        let mut relation = match reduction {
            Some((partials, has_match)) => {
                let with_partials = wanted.iter().copied().chain(partials.iter().map(|(id, _)| *id)).collect();
                let reduced =
                    self.group_join_operator(left.relation, right.relation, &on, &partials, &with_partials)?;
                self.filter(reduced, &[has_match])?.keeping(&wanted)
            }
            None => self.join_operator(JoinKind::Inner, left.relation, right.relation, &on, &wanted)?,
        };
        classes.retain(|_, standing| relation.columns.contains_key(standing));
        for (&index, &standing) in &classes {
            for &(_, id) in
                block.classes[index].members.iter().filter(|(table, id)| tables.contains(table) && *id != standing)
            {
                relation.columns.insert(id, relation.columns[&standing].clone());
                relation.facts.add_equal(id, standing);
            }
        }
        Ok(Part { relation, tables, classes })
    }

    /// One table, with the conditions that read it alone and the equalities among its own columns.
    fn single_table(&mut self, block: &mut Block, table: usize) -> Result<Part> {
        let mut relation = block.tables[table].clone();
        let own = relation.ids();
        let mut classes = BTreeMap::new();
        let mut conditions: Vec<Expr> = block.conditions.extract_if(.., |condition| condition.within(&own)).collect();
        for (index, class) in block.classes.iter().enumerate() {
            let Some(first) = class.member_in(table) else { continue };
            let func = if class.nulls_match { Func::Same } else { Func::Equal };
            let others = class.members.iter().filter(|&&(own, id)| own == table && id != first);
            conditions.extend(others.map(|&(_, id)| Expr::from(first).with(func, &id.into())));
            classes.insert(index, first);
        }
        if !conditions.is_empty() {
            relation = self.filter_operator(relation, &conditions, &own)?;
        }
        Ok(Part { relation, tables: vec![table], classes })
    }
}
