//! Builds the join graph of a tree of inner joins, and asks for its order.

use orq_catalog::SqlError;

use super::matcher::{KeyColumns, encode_keys, is_aligned};
use crate::logical::{ColumnId, Constant, Expr, Func, power_of_ten};
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::operators::sort::Sorter;
use crate::physical::{ClassMember, Demand, JoinGraph, JoinKey, JoinOrder, OrderLookup, SideOrder, choose_join_order};

/// Adds a condition to the join graph. An equality between two tables goes into a class.
pub fn add_condition(
    evaluator: &mut Evaluator<'_>,
    joins: &mut JoinGraph<Relation>,
    condition: Expr,
) -> Result<(), SqlError> {
    if !add_equality(evaluator, joins, &condition)? {
        joins.conditions.push(condition);
    }
    Ok(())
}

/// Records an equality between two tables. Returns false if `condition` is none.
pub fn add_equality(
    evaluator: &mut Evaluator<'_>,
    joins: &mut JoinGraph<Relation>,
    condition: &Expr,
) -> Result<bool, SqlError> {
    let Some((func @ (Func::Equal | Func::Same), [a, b])) = condition.as_call() else { return Ok(false) };
    if condition.may_fail() {
        return Ok(false);
    }
    let table_of = |expr: &Expr| joins.tables.iter().position(|table| !expr.is_constant() && expr.within(&table.ids()));
    let Some(first) = table_of(a) else { return Ok(false) };
    let Some(second) = table_of(b) else { return Ok(false) };
    let mut pair = [
        ClassMember { table: first, column: evaluator.column_of(&mut joins.tables[first], a)? },
        ClassMember { table: second, column: evaluator.column_of(&mut joins.tables[second], b)? },
    ];
    let scales = pair.map(|member| joins.tables[member.table].columns[&member.column].scale());
    let common_scale = scales[0].max(scales[1]);
    let nulls_match = func == Func::Same;
    for (member, scale) in pair.iter_mut().zip(scales) {
        // Only a column of the same scale can stand for another, and a class where NULLs match must stay apart.
        let missing_digits = common_scale - scale;
        if missing_digits > 0 || nulls_match {
            let one = Expr::Constant(Constant::Number(power_of_ten(missing_digits), missing_digits));
            let original = Expr::from(member.column);
            member.column = evaluator.names.holding(&original);
            evaluator.define(&mut joins.tables[member.table], member.column, &original.with(Func::Multiply, &one))?;
        }
    }
    joins.equate(pair, nulls_match);
    Ok(true)
}

/// The best order of the joins. The search learns from the sorter which orders exist.
pub fn best_order(sorter: &Sorter<'_>, joins: &JoinGraph<Relation>, demand: &Demand) -> JoinOrder {
    choose_join_order(sorter.optimizer, joins, demand, &KnownOrders { sorter, tables: &joins.tables })
}

struct KnownOrders<'a> {
    sorter: &'a Sorter<'a>,
    tables: &'a [Relation],
}

impl OrderLookup for KnownOrders<'_> {
    fn is_aligned(&self, tables: [usize; 2], keys: &[JoinKey]) -> bool {
        let graph = self.sorter.graph;
        let relations = tables.map(|table| &self.tables[table]);
        let encoded = graph.tentatively(|| encode_keys(graph, relations, keys));
        is_aligned(self.sorter, &encoded.sides, KeyColumns::of_join(self.sorter.orders, relations, keys).as_ref())
    }

    fn order_of(&self, table: usize, columns: &[ColumnId]) -> SideOrder {
        let orders = self.sorter.orders;
        let relation = &self.tables[table];
        let mut side =
            KeyColumns::new(orders, columns.iter().map(|id| relation.columns[id].clone()).collect(), relation.rows);
        if let Some(sequence) = side.stored.as_ref().map(|key| orders.sequence(key)) {
            side = side.in_sequence(&sequence);
        }
        side.order(orders)
    }
}
