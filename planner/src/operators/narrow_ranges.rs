//! What a filter tells about the rows that pass it: columns that are not NULL, dependencies, and narrower domains.
//!
//! Sound because ranges and domains bind only valid rows. A number keeps its planes, so that an alignment on it stays
//! the same whatever the query's constants are.

use num_integer::Integer;
use orq_circuit::Bit;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnId, ColumnSet, Constant, Expr, Func, power_of_ten};
use crate::rewrite::Rule;
use crate::value::{Column, Data};

/// A longer `IN` list gains too little as a domain.
const MAX_LISTED: usize = 64;

fn column_and_constant(condition: &Expr, func: Func) -> Option<(ColumnId, &Constant, bool)> {
    match condition.as_call().filter(|(found, _)| *found == func)?.1 {
        [Expr::Column(id), Expr::Constant(constant)] => Some((*id, constant, true)),
        [Expr::Constant(constant), Expr::Column(id)] => Some((*id, constant, false)),
        _ => None,
    }
}

impl Lowering<'_> {
    /// Records that `condition` is true on every valid row.
    pub(super) fn learn(&mut self, relation: &mut Relation, condition: &Expr) -> Result<()> {
        self.narrow_to_list(relation, condition)?;
        self.narrow_range(relation, condition);
        for id in condition.columns() {
            let Some(column) = relation.columns.get_mut(&id).filter(|column| column.null.as_constant().is_none())
            else {
                continue;
            };
            if condition.with_nulls(&ColumnSet::from([id])).as_condition() == Expr::FALSE {
                column.null = Bit::ZERO;
            }
        }
        if let Some((Func::Equal | Func::Same, [a, b])) = condition.as_call() {
            for (from, to) in [(a, b), (b, a)] {
                relation.facts.add(from.columns(), to.as_column());
            }
        }
        Ok(())
    }

    fn narrow_range(&self, relation: &mut Relation, condition: &Expr) {
        let (comparison, negated) = match condition.as_call() {
            Some((Func::Not, [inner])) => (inner, true),
            _ => (condition, false),
        };
        let Some((id, Constant::Number(units, scale), column_first)) = column_and_constant(comparison, Func::Less)
        else {
            return;
        };
        let Some(Column { data: Data::Number(number), .. }) = relation.columns.get_mut(&id) else { return };
        let units = units * power_of_ten(number.scale);
        let unit = power_of_ten(*scale);
        let (low, high) = match (column_first, negated) {
            (true, false) => (number.low.clone(), units.div_ceil(&unit) - 1),
            (true, true) => (units.div_ceil(&unit), number.high.clone()),
            (false, false) => (units.div_floor(&unit) + 1, number.high.clone()),
            (false, true) => (number.low.clone(), units.div_floor(&unit)),
        };
        if self.rules.fire(Rule::NarrowRanges) {
            *number = number.narrowed(&low, &high);
        }
    }

    /// Text that is one of a few constants becomes a code.
    fn narrow_to_list(&mut self, relation: &mut Relation, condition: &Expr) -> Result<()> {
        let tests = condition.terms(Func::Or);
        let Some(listed) = tests.iter().map(|test| column_and_constant(test, Func::Equal)).collect::<Option<Vec<_>>>()
        else {
            return Ok(());
        };
        let Some(&(id, Constant::Text(_), column_first)) = listed.first().filter(|_| listed.len() <= MAX_LISTED) else {
            return Ok(());
        };
        // Tests of one form differ in their constants, so at most one is true.
        let alike = listed.iter().all(|&(other, _, side)| other == id && side == column_first);
        if alike && relation.columns[&id].domain() > listed.len() && self.rules.fire(Rule::NarrowRanges) {
            let graph = self.graph;
            let passed: Vec<Bit> =
                self.evaluate_all(relation, &tests)?.iter().map(|test| test.is_true(graph)).collect();
            let plane =
                |values: &[bool]| graph.parity(passed.iter().zip(values).filter(|(_, set)| **set).map(|(&bit, _)| bit));
            let constants: Vec<Constant> = listed.iter().map(|&(_, constant, _)| constant.clone()).collect();
            relation.columns.insert(id, Column::by_case(&constants, &plane));
        }
        Ok(())
    }

    /// The condition, simplified by knowing which columns of these relations are never NULL.
    pub(super) fn knowing_nulls(condition: &Expr, relations: [&Relation; 2]) -> Expr {
        let never_null = |expr: &Expr| {
            let column =
                expr.as_column().and_then(|id| relations.iter().find_map(|relation| relation.columns.get(&id)));
            column.is_some_and(|column| column.null == Bit::ZERO)
        };
        condition.replace(&mut |part| match part.as_call()? {
            (Func::IsNull, [value]) if never_null(value) => Some(Expr::FALSE),
            (Func::Same, [a, b]) if never_null(a) && never_null(b) => Some(a.with(Func::Equal, b)),
            _ => None,
        })
    }
}
