//! The result as the analyst gets it, which must say nothing more than its rows do.
//!
//! Valid rows come first, with ties in the order of a fresh shuffle. Every bit of an invalid row, of a NULL, and of a
//! failed query is zero, and each value has just one encoding.

use std::sync::Arc;

use num_bigint::BigInt;
use orq_catalog::{SqlError, SqlType, Value};
use orq_circuit::{Bit, NodeId, Vector};

use super::analyst_finishes::{Division, Finish, own_type};
use super::relation::Relation;
use super::{Demand, Lowering, Result};
use crate::logical::{ColumnSet, Constant, Expr, Output, Plan, Selection, columns_of, power_of_ten};
use crate::rewrite::Rule;
use crate::value::{Column, Data};

/// How a column's planes spell its values.
#[derive(Clone, Debug)]
pub enum Layout {
    /// Units of the type's last digit are `(offset + word) * factor`.
    Units { offset: BigInt, factor: BigInt },
    /// UTF-8, eight planes a byte, with zeros after the end.
    Text,
    /// A place in a list.
    Listed(Arc<[Value]>),
    /// It has no planes, and is this one of the analyst's [`Formulas`](super::analyst_finishes::Formulas).
    Computed(usize),
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub ty: SqlType,
    pub layout: Layout,
    /// Among the delivered planes: whether the value is NULL, and then its word, lowest first.
    pub planes: std::ops::Range<usize>,
}

/// An error that only the analyst sees.
#[derive(Clone, Debug)]
pub struct Fault {
    pub error: SqlError,
    /// The delivered plane whose one row says whether it happened.
    pub plane: usize,
}

/// What the parties send to the analyst.
#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// Each plane with its rows. The first says which rows are valid.
    pub planes: Vec<(Bit, usize)>,
    pub columns: Vec<ResultColumn>,
    pub faults: Vec<Fault>,
    pub finish: Finish,
}

impl Delivery {
    pub fn rows(&self) -> usize {
        self.planes.first().map_or(0, |&(_, rows)| rows)
    }

    /// The planes that are sent. The others are constants, which the analyst knows from the plan.
    pub fn secret_planes(&self) -> impl Iterator<Item = (NodeId, usize)> + '_ {
        self.planes.iter().filter(|(bit, _)| bit.as_constant().is_none()).map(|&(bit, rows)| (bit.id(), rows))
    }
}

fn value_of(constant: &Constant, ty: SqlType) -> Value {
    match constant {
        Constant::Null => Value::Null,
        Constant::Boolean(value) => Value::Boolean(*value),
        Constant::Text(text) => Value::Text(text.clone()),
        Constant::Number(units, scale) => {
            Value::from_units(ty, orq_catalog::Decimal::new(units.clone(), *scale).round(ty.scale()).units)
        }
    }
}

fn largest_table(plan: &Plan, rows: &dyn Fn(usize) -> usize) -> usize {
    let own = if let Plan::Scan { table, .. } = plan { rows(*table) } else { 0 };
    plan.inputs().into_iter().map(|input| largest_table(input, rows)).fold(own, usize::max)
}

impl Lowering<'_> {
    /// Lowers a whole query. Without a `selection`, every row is delivered in its place, which is for an owner that
    /// checks its own rows.
    pub fn deliver(&mut self, plan: Plan, outputs: &[Output], selection: Option<&Selection>) -> Result<Delivery> {
        self.largest_table = largest_table(&plan, &|table| self.context.tables[table].rows);
        let mut exprs: Vec<Expr> = outputs.iter().map(|output| output.expr.clone()).collect();
        let mut selection = selection.cloned();
        // An output must not fail on a row that the limit drops.
        let is_late = self.rules.allows(Rule::LateFetch) || exprs.iter().any(Expr::may_fail);
        let waits = selection.as_ref().is_some_and(Selection::drops_rows) && is_late;
        let early = if waits { columns_of(&exprs).into_iter().map(Expr::from).collect() } else { exprs.clone() };
        let keys = selection.iter().flat_map(|it| &it.order).map(|key| key.expr.clone());
        let mut demand = Demand { exprs: keys.chain(early).collect(), aggregates: None };
        let input = self.lower_for(plan, &mut demand)?;
        let mut rewritten = demand.exprs.into_iter();
        for (key, expr) in selection.iter_mut().flat_map(|it| &mut it.order).zip(rewritten.by_ref()) {
            key.expr = expr;
        }
        if !waits {
            exprs = rewritten.collect();
        }

        let detail = selection.as_ref().map(|selection| self.describe_selection(selection)).unwrap_or_default();
        let mut delivery = Delivery::default();
        self.operator("Result", detail, &[input.operator], |this| {
            let mut rows = input;
            let mut exprs = exprs;
            let mut division = Division::default();
            if !waits {
                (exprs, division) = this.divide(&mut rows, (&exprs, outputs), selection.as_mut())?;
            }
            if let Some(selection) = &selection {
                let keys;
                (rows, keys) = this.sorted_rows(rows, selection, &columns_of(&exprs))?;
                let sorted_by = |part: &Expr| keys.iter().find(|(key, _)| key == part).map(|(_, id)| Expr::from(*id));
                exprs = exprs.iter().map(|expr| expr.replace(&mut |part| sorted_by(part))).collect();
            }
            if waits {
                (exprs, division) = this.divide(&mut rows, (&exprs, outputs), Some(&mut Selection::default()))?;
            }
            let columns = this.evaluate_all(&rows, &exprs)?;
            delivery = this.encode_result(&rows, (outputs, &division), columns)?;
            Ok(rows.keeping(&columns_of(&exprs).into_iter().collect::<ColumnSet>()))
        })?;
        Ok(delivery)
    }

    fn encode_result(
        &mut self,
        relation: &Relation,
        (outputs, division): (&[Output], &Division),
        columns: Vec<Column>,
    ) -> Result<Delivery> {
        let graph = self.graph;
        let rows = relation.rows;
        let failed = graph.any(self.faults.iter().map(|&(_, failed)| failed));
        let valid = graph.and_not(relation.valid, graph.take(failed, orq_cost::Pattern::Repeat { times: rows }));
        let mut delivery = Delivery { planes: vec![(valid, rows)], ..Delivery::default() };
        let mut sent = Vec::new();
        for column in columns {
            let (_, word) = self.layout(&column, own_type(&column));
            let start = delivery.planes.len();
            let shown = graph.and_not(valid, column.null);
            delivery.planes.push((graph.xor(valid, shown), rows));
            delivery.planes.extend(word.into_iter().map(|bit| (graph.and(bit, shown), rows)));
            sent.push((column, start..delivery.planes.len()));
        }
        (delivery.columns, delivery.finish) = self.finish(division, outputs, &sent)?;
        // Only the first fault is told: later ones may have been computed from its garbage.
        let mut earlier = Bit::ZERO;
        for (error, failed) in std::mem::take(&mut self.faults) {
            delivery.faults.push(Fault { error, plane: delivery.planes.len() });
            delivery.planes.push((graph.and_not(failed, earlier), 1));
            earlier = graph.or(earlier, failed);
        }
        Ok(delivery)
    }

    /// The type has at least the column's digits after the point.
    pub(super) fn layout(&self, column: &Column, ty: SqlType) -> (Layout, Vec<Bit>) {
        let graph = self.graph;
        if let Data::Coded(dictionary, code) = &column.data {
            return (Layout::Listed(dictionary.iter().map(|entry| value_of(entry, ty)).collect()), code.clone());
        }
        // A rank would tell of rows that the result does not have, so it becomes its text.
        match column.decoded(graph) {
            Data::Text(text) => (Layout::Text, text.planes()),
            Data::Number(number) => {
                let int = number.int(graph);
                let factor = power_of_ten(ty.scale() - number.scale);
                (Layout::Units { offset: int.offset().clone(), factor }, int.bits().to_vec())
            }
            Data::Boolean(bit) => (Layout::Listed(Arc::new([Value::Boolean(false), Value::Boolean(true)])), vec![bit]),
            _ => (Layout::Listed(Arc::new([Value::Null])), Vec::new()),
        }
    }
}
