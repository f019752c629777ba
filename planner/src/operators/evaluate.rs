//! Expressions and filters on the rows of a relation.

use std::collections::BTreeMap;

use orq_catalog::SqlError;
use orq_circuit::{Bit, Int};
use orq_cost::MAX_RING_BITS;
use orq_error::ErrorCode;
use orq_meter::spend;
use rustc_hash::FxHashMap;

use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{ColumnId, Constant, Expr, Func};
use crate::value::{self, Column, Data};

/// An expression of one coded column is evaluated for each entry while that takes no more steps than this.
const MAX_TABULATED_STEPS: usize = 200_000;

/// An equality with a constant is not tabulated over more entries than this.
const LONG_DICTIONARY: usize = 256;

/// The columns of some rows, and what has been computed from them.
struct Rows<'a> {
    columns: &'a BTreeMap<ColumnId, Column>,
    count: usize,
    known: FxHashMap<Expr, Column>,
}

impl Lowering<'_> {
    pub(super) fn evaluate_all(&mut self, relation: &Relation, exprs: &[Expr]) -> Result<Vec<Column>> {
        let mut rows = Rows { columns: &relation.columns, count: relation.rows, known: FxHashMap::default() };
        let mut evaluate = |expr| {
            let column = self.evaluate_on(&mut rows, expr, relation.valid)?;
            self.check_width(&column, expr).map(|()| column)
        };
        exprs.iter().map(&mut evaluate).collect()
    }

    pub(super) fn evaluate(&mut self, relation: &Relation, expr: &Expr) -> Result<Column> {
        Ok(self.evaluate_all(relation, std::slice::from_ref(expr))?.remove(0))
    }

    /// Where all the conditions are true, on valid rows or not.
    pub(super) fn holds(&mut self, relation: &Relation, conditions: &[Expr]) -> Result<Bit> {
        let graph = self.graph;
        Ok(graph.all(self.evaluate_all(relation, conditions)?.iter().map(|condition| condition.is_true(graph))))
    }

    pub(super) fn filter(&mut self, mut relation: Relation, conditions: &[Expr]) -> Result<Relation> {
        let (failing, safe): (Vec<Expr>, Vec<Expr>) = conditions.iter().cloned().partition(Expr::may_fail);
        for stage in [safe, failing] {
            relation.valid = self.graph.and(relation.valid, self.holds(&relation, &stage)?);
        }
        for condition in conditions.iter() {
            self.learn(&mut relation, condition)?;
        }
        Ok(relation)
    }

    pub(super) fn define(&mut self, relation: &mut Relation, id: ColumnId, expr: &Expr) -> Result<()> {
        let column = self.evaluate(relation, expr)?;
        relation.add(id, column);
        relation.facts.add(expr.columns(), [id]);
        if let Some(source) = recoverable_column(expr) {
            relation.facts.add([id], [source]);
        }
        Ok(())
    }

    /// The column that holds `expr`, which is added if need be.
    pub(super) fn column_of(&mut self, relation: &mut Relation, expr: &Expr) -> Result<ColumnId> {
        if let Some(id) = expr.as_column().filter(|id| relation.columns.contains_key(id)) {
            return Ok(id);
        }
        let id = self.names.holding(expr);
        self.define(relation, id, expr).map(|()| id)
    }

    pub(super) fn columns_for<'e>(
        &mut self,
        relation: &mut Relation,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<ColumnId>> {
        exprs.into_iter().map(|expr| self.column_of(relation, expr)).collect()
    }

    /// `live` marks the rows on which a failure counts.
    fn evaluate_on(&mut self, rows: &mut Rows<'_>, expr: &Expr, live: Bit) -> Result<Column> {
        spend(30);
        let (func, args) = match expr {
            Expr::Constant(constant) => return Ok(Column::constant(self.graph, constant)),
            Expr::Column(id) => {
                let out_of_reach = || {
                    SqlError::new(format!("using {} here is not supported", self.names.describe(expr)))
                        .code(ErrorCode::NotSupported)
                };
                return rows.columns.get(id).cloned().ok_or_else(out_of_reach);
            }
            Expr::Call(call) => (call.func, &call.args),
        };
        if let Some(column) = rows.known.get(expr) {
            return Ok(column.clone());
        }
        let column = match self.tabulated(rows, expr)? {
            Some(column) => column,
            None => {
                let args = self.arguments(rows, func, args, live)?;
                if func == Func::Single {
                    let several = Int::constant(1).less(self.graph, &args[0].number(self.graph).int(self.graph));
                    let counted = self.graph.and_not(self.graph.and(live, several), args[0].null);
                    self.fail_if(
                        self.graph.any_row(counted, rows.count),
                        SqlError::new("a subquery used as a value gave more than one row").code(ErrorCode::Cardinality),
                    );
                }
                if let Func::Raise(error) = func {
                    let failed = self.graph.and(live, args[0].is_true(self.graph));
                    self.fail_if(self.graph.any_row(failed, rows.count), self.names.errors[error].clone());
                }
                match func {
                    Func::User(place) => self.names.functions.get(place).apply(self.graph, &args)?,
                    _ => value::apply(self.graph, func, &args)?,
                }
            }
        };
        if !expr.may_fail() {
            rows.known.insert(expr.clone(), column.clone());
        }
        Ok(column)
    }

    /// An argument that `CASE` or `COALESCE` passes over does not fail the query.
    fn arguments(&mut self, rows: &mut Rows<'_>, func: Func, args: &[Expr], mut live: Bit) -> Result<Vec<Column>> {
        let graph = self.graph;
        let guarded = args.iter().any(Expr::may_fail);
        let mut columns: Vec<Column> = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            let mut here = live;
            match (func, columns.last().filter(|_| guarded)) {
                (Func::Case, Some(condition)) if index % 2 == 1 => {
                    here = graph.and(live, condition.is_true(graph));
                    live = graph.xor(live, here);
                }
                (Func::Coalesce, Some(earlier)) => [here, live] = [graph.and(live, earlier.null); 2],
                (Func::Or, Some(earlier)) => [here, live] = [graph.and_not(live, earlier.is_true(graph)); 2],
                (Func::And, Some(earlier)) => [here, live] = [graph.and_not(live, earlier.is_false(graph)); 2],
                _ => {}
            }
            let column = self.evaluate_on(rows, arg, here)?;
            // A quotient needs no ring, so it may be wider than one on its way to being rounded or bounded.
            let is_quotient = matches!(arg.as_call(), Some((Func::Divide { .. } | Func::Round { .. }, _)));
            if !(is_quotient && matches!(func, Func::Round { .. } | Func::Within)) {
                self.check_width(&column, arg)?;
            }
            columns.push(column);
        }
        Ok(columns)
    }

    /// Any function of one coded column is a small table.
    fn tabulated(&mut self, rows: &Rows<'_>, expr: &Expr) -> Result<Option<Column>> {
        let only = std::cell::Cell::new(None);
        let is_coded = |id| matches!(rows.columns.get(&id), Some(Column { data: Data::Coded(..), .. }));
        let single = expr.only(&|id| is_coded(id) && only.replace(Some(id)).is_none_or(|other| other == id));
        let Some((id, column)) = only.get().filter(|_| single && !expr.may_fail()).map(|id| (id, &rows.columns[&id]))
        else {
            return Ok(None);
        };
        let Data::Coded(dictionary, code) = &column.data else { return Ok(None) };
        // A table for each item of a long `IN` would go through the whole dictionary each time.
        if dictionary.len() > LONG_DICTIONARY && matches!(expr.as_call(), Some((Func::Equal, [_, Expr::Constant(_)]))) {
            return Ok(None);
        }
        if dictionary.len().saturating_mul(expr.size()) > MAX_TABULATED_STEPS {
            return Ok(None);
        }
        let mut on = |entry: &Constant| {
            let columns =
                BTreeMap::from([(id, Column::new(Column::constant(self.graph, entry).decoded(self.graph), Bit::ZERO))]);
            let columns = if *entry == Constant::Null { BTreeMap::from([(id, Column::NULL)]) } else { columns };
            self.evaluate_on(&mut Rows { columns: &columns, count: 1, known: FxHashMap::default() }, expr, Bit::ZERO)
        };
        let results: Vec<Column> = dictionary.iter().map(&mut on).collect::<Result<_>>()?;
        let on_null = on(&Constant::Null)?;
        let Some(results) = results.iter().map(Column::as_constant).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let table = Column::by_case(&results, &|values| self.graph.table(code, values));
        Ok(Some(value::select(self.graph, column.null, &on_null, &table)))
    }

    /// The analyst gets this message in place of a result if the one row of `failed` is set.
    pub(super) fn fail_if(&mut self, failed: Bit, error: SqlError) {
        if failed != Bit::ZERO {
            self.faults.push((error, failed));
        }
    }

    pub(super) fn check_width(&self, column: &Column, expr: &Expr) -> Result<()> {
        spend(column.copying_steps());
        let bits = match &column.data {
            Data::Number(number) => number.ring_bits(),
            Data::Coded(entries, _) => entries
                .iter()
                .map(|it| if let Constant::Number(units, _) = it { units.bits() } else { 0 })
                .max()
                .unwrap_or(0),
            _ => 0,
        };
        if bits <= u64::from(MAX_RING_BITS) {
            return Ok(());
        }
        let message = format!("{} needs {bits} bits, over the limit of {MAX_RING_BITS}", self.names.describe(expr));
        let stored = expr.columns().into_iter().filter_map(|id| self.names.source(id));
        let widest = stored
            .map(|(table, place)| (&self.schema.tables[table], place))
            .max_by_key(|(table, place)| table.columns[*place].encoding.width());
        Err(SqlError::limit(message).help(match widest {
            Some((table, place)) => {
                format!(
                    "bound it with CHECK ({} BETWEEN ... AND ...) on the table {}",
                    table.columns[place].name, table.name
                )
            }
            None => "bound its columns with CHECK (... BETWEEN ... AND ...), or CAST a part of it to a narrower type"
                .to_owned(),
        }))
    }
}

/// The column whose value follows from the expression's.
fn recoverable_column(expr: &Expr) -> Option<ColumnId> {
    let is_number = |expr: &Expr| matches!(expr, Expr::Constant(Constant::Number(..)));
    let is_factor = |expr: &Expr| matches!(expr, Expr::Constant(Constant::Number(units, _)) if units.bits() > 0);
    match expr.as_call() {
        Some((Func::Add | Func::Subtract, [inner, constant] | [constant, inner])) if is_number(constant) => {
            recoverable_column(inner)
        }
        Some((Func::Multiply, [inner, constant] | [constant, inner])) if is_factor(constant) => {
            recoverable_column(inner)
        }
        Some((Func::Midnight, [inner])) => recoverable_column(inner),
        _ => expr.as_column(),
    }
}
