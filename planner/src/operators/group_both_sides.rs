//! Groups a many-to-many join by keys from several of its tables, where all but one table's keys have small domains.
//!
//! The table that keeps its keys is repeated for each value of a foreign key, and so is each table on the way there.
//! Those copies are joined on that value too, which moves the key to one side and lets the others be pre-aggregated.
//! Sound because each joined row has one value of the key, and so meets exactly one copy of each repeated row.

use orq_cost::Pattern;

use super::block::Block;
use super::join_order::Choice;
use super::relation::Relation;
use super::{Demand, Lowering, Result, within_row_limit};
use crate::logical::{ColumnId, Expr, Func};
use crate::rewrite::Rule;
use crate::value::{Column, Movement};

/// The most copies of a table.
const MAX_COPIES: usize = 1024;
/// Each table that could keep its keys takes a search for a join order.
const MAX_TABLES: usize = 8;

impl Lowering<'_> {
    /// Rewrites the block and the demand if that beats `best`, and gives the join tree to use.
    pub(super) fn group_both_sides(
        &mut self,
        block: &mut Block,
        demand: &mut Demand,
        mut best: Choice,
    ) -> Result<Choice> {
        let applies = best.forms_pairs && demand.aggregates.is_some() && block.tables.len() <= MAX_TABLES;
        if !applies || !self.rules.allows(Rule::GroupBothSides) {
            return Ok(best);
        }
        let mut chosen = None;
        let operators = self.operators.len();
        for root in 0..block.tables.len() {
            let trial = self.with_keys_at(root, block.clone(), demand.clone())?;
            self.operators.truncate(operators);
            let choice = trial.map(|(block, demand)| self.join_order(&block, &demand));
            if let Some(choice) = choice.filter(|choice| choice.price < best.price) {
                chosen = Some(root);
                best = choice;
            }
        }
        if let Some(root) = chosen.filter(|_| self.rules.fire(Rule::GroupBothSides))
            && let Some(rewritten) = self.with_keys_at(root, block.clone(), demand.clone())?
        {
            (*block, *demand) = rewritten;
        }
        Ok(best)
    }

    fn with_keys_at(&mut self, root: usize, mut block: Block, mut demand: Demand) -> Result<Option<(Block, Demand)>> {
        let nearer = block.ways_to(root);
        let mut copies = 1usize;
        for id in crate::logical::columns_of(&demand.exprs) {
            let in_class = |class: &super::block::Class| {
                class.members.iter().any(|it| it.1 == id) && class.member_in(root).is_some()
            };
            let holder = block.tables.iter().position(|table| table.columns.contains_key(&id));
            let Some(mut table) = holder.filter(|&table| table != root && !block.classes.iter().any(in_class)) else {
                continue;
            };
            let key = block.tables[table].columns[&id].clone();
            copies = copies.saturating_mul(key.domain().saturating_add(1));
            let fits = |table: &Relation| table.rows.saturating_mul(copies) <= orq_cost::MAX_ROWS;
            if copies > MAX_COPIES || !block.tables.iter().all(fits) {
                return Ok(None);
            }
            let mut value = id;
            while table != root {
                table = nearer[table];
                let copy = self.names.holding(&id.into());
                block.tables[table] = self.for_each_value(&block.tables[table], copy, &key)?;
                self.add_to_class(&mut block, &Expr::from(copy).with(Func::Same, &value.into()))?;
                value = copy;
            }
            for expr in demand.exprs.iter_mut() {
                *expr = expr.substitute(&[(id, value.into())]);
            }
        }
        Ok((copies > 1).then_some((block, demand)))
    }

    /// A copy of the rows for each value that `key` can take, with that value as the column `id`.
    fn for_each_value(&mut self, input: &Relation, id: ColumnId, key: &Column) -> Result<Relation> {
        self.operator("Repeat", format!("for each {}", self.names.describe(&id.into())), &[input.operator], |this| {
            let (values, count) = this.each_value(key);
            let rows = within_row_limit(input.rows as u128 * count as u128)?;
            let copies = input.moved(this.graph, Movement::Take(Pattern::Tile { times: count }), rows);
            let mut output = Relation { bound: input.bound * count, facts: this.relation(rows).facts, ..copies };
            output.facts.absorb(&input.facts);
            output.facts.add_key(vec![input.facts.row, id], Vec::new());
            output.facts.domains.push((id, count));
            output.add(id, values.moved(this.graph, Movement::Take(Pattern::Repeat { times: input.rows })));
            Ok(output)
        })
    }
}

impl Block {
    /// For each table, the next one on a shortest way of equalities to `root`, or the root itself if there is none.
    fn ways_to(&self, root: usize) -> Vec<usize> {
        let mut nearer = vec![root; self.tables.len()];
        let mut reached = vec![root];
        let mut next = 0;
        while let Some(&table) = reached.get(next) {
            let classes = self.classes.iter().filter(|class| class.member_in(table).is_some());
            for &(other, _) in classes.flat_map(|class| &class.members) {
                if !reached.contains(&other) {
                    nearer[other] = table;
                    reached.push(other);
                }
            }
            next += 1;
        }
        nearer
    }
}
