//! Evaluates expressions on the rows of a relation, and collects the faults that they may raise.

use std::cell::Cell;
use std::collections::BTreeMap;

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Graph, Int};
use orq_cost::MAX_RING_BITS;
use orq_error::ErrorCode;
use orq_meter::spend;
use rustc_hash::FxHashMap;

use super::cross_multiply::cross_multiplied;
use crate::logical::{ColumnId, Constant, Expr, Func, Names};
use crate::operators::relation::Relation;
use crate::rewrite::{Rule, Rules};
use crate::value::{self, Column, Data};

/// An expression of one coded column is evaluated for each entry while that takes no more steps than this.
const MAX_TABULATED_STEPS: usize = 200_000;

/// An equality with a constant is not tabulated over more entries than this.
const LONG_DICTIONARY: usize = 256;

pub struct Evaluator<'a> {
    pub graph: &'a Graph,
    pub rules: &'a Rules,
    pub schema: &'a Schema,
    pub names: Names,
    pub faults: Vec<SecretFault>,
}

/// An error that the analyst gets in place of a result.
pub struct SecretFault {
    pub error: SqlError,
    /// The one row of this plane says whether it happened.
    pub happened: Bit,
}

/// The columns of some rows, and what has been computed from them.
struct Scope<'a> {
    columns: &'a BTreeMap<ColumnId, Column>,
    rows: usize,
    known: FxHashMap<Expr, Column>,
}

impl<'a> Scope<'a> {
    fn new(columns: &'a BTreeMap<ColumnId, Column>, rows: usize) -> Scope<'a> {
        Scope { columns, rows, known: FxHashMap::default() }
    }
}

impl Evaluator<'_> {
    pub fn evaluate_all(&mut self, relation: &Relation, exprs: &[Expr]) -> Result<Vec<Column>, SqlError> {
        let mut scope = Scope::new(&relation.columns, relation.rows);
        let mut columns = Vec::new();
        for expr in exprs {
            let column = self.evaluate_in(&mut scope, expr, relation.valid)?;
            self.check_width(&column, expr)?;
            columns.push(column);
        }
        Ok(columns)
    }

    pub fn evaluate(&mut self, relation: &Relation, expr: &Expr) -> Result<Column, SqlError> {
        Ok(self.evaluate_all(relation, std::slice::from_ref(expr))?.remove(0))
    }

    /// The rows, valid or not, on which all the conditions are true.
    pub fn holds(&mut self, relation: &Relation, conditions: &[Expr]) -> Result<Bit, SqlError> {
        let graph = self.graph;
        let values = self.evaluate_all(relation, conditions)?;
        Ok(graph.all(values.iter().map(|value| value.is_true(graph))))
    }

    /// Adds the expression to the relation as the column `id`.
    pub fn define(&mut self, relation: &mut Relation, id: ColumnId, expr: &Expr) -> Result<(), SqlError> {
        let column = self.evaluate(relation, expr)?;
        relation.add(id, column);
        relation.dependencies.add(expr.columns(), [id]);
        if let Some(source) = recoverable_column(expr) {
            relation.dependencies.add([id], [source]);
        }
        Ok(())
    }

    /// The column that holds `expr`, which is added if need be.
    pub fn column_of(&mut self, relation: &mut Relation, expr: &Expr) -> Result<ColumnId, SqlError> {
        if let Some(id) = expr.as_column()
            && relation.columns.contains_key(&id)
        {
            return Ok(id);
        }
        let id = self.names.holding(expr);
        self.define(relation, id, expr)?;
        Ok(id)
    }

    pub fn columns_for<'e>(
        &mut self,
        relation: &mut Relation,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<ColumnId>, SqlError> {
        exprs.into_iter().map(|expr| self.column_of(relation, expr)).collect()
    }

    /// The analyst gets this error in place of a result if the one row of `happened` is set.
    pub fn fail_if(&mut self, happened: Bit, error: SqlError) {
        if happened != Bit::ZERO {
            self.faults.push(SecretFault { error, happened });
        }
    }

    /// Refuses a number that no ring holds.
    pub fn check_width(&self, column: &Column, expr: &Expr) -> Result<(), SqlError> {
        spend(column.copying_steps());
        let bits_of = |entry: &Constant| if let Constant::Number(units, _) = entry { units.bits() } else { 0 };
        let bits = match &column.data {
            Data::Number(number) => number.ring_bits(),
            Data::Coded(entries, _) => entries.iter().map(bits_of).max().unwrap_or(0),
            _ => 0,
        };
        if bits <= u64::from(MAX_RING_BITS) {
            return Ok(());
        }
        let message = format!("{} needs {bits} bits, over the limit of {MAX_RING_BITS}", self.names.describe(expr));
        Err(SqlError::limit(message).help(self.how_to_narrow(expr)))
    }

    /// Names the widest of the stored columns that the expression reads.
    fn how_to_narrow(&self, expr: &Expr) -> String {
        let sources = expr.columns().into_iter().filter_map(|id| self.names.source(id));
        let widest = sources.max_by_key(|&(table, place)| self.schema.tables[table].columns[place].encoding.width());
        let Some((table, place)) = widest else {
            return "bound its columns with CHECK (... BETWEEN ... AND ...), or CAST a part of it to a narrower type"
                .to_owned();
        };
        let table = &self.schema.tables[table];
        format!("bound it with CHECK ({} BETWEEN ... AND ...) on the table {}", table.columns[place].name, table.name)
    }

    /// `live` marks the rows on which a failure counts.
    fn evaluate_in(&mut self, scope: &mut Scope<'_>, expr: &Expr, live: Bit) -> Result<Column, SqlError> {
        spend(30);
        let call = match expr {
            Expr::Constant(constant) => return Ok(Column::constant(self.graph, constant)),
            Expr::Column(id) => return scope.columns.get(id).cloned().ok_or_else(|| self.out_of_reach(expr)),
            Expr::Call(call) => call,
        };
        if let Some(column) = scope.known.get(expr) {
            return Ok(column.clone());
        }
        // A product that no ring holds leaves the division as it is.
        if self.rules.allows(Rule::CrossMultiply)
            && let Some(undivided) = cross_multiplied(expr)
            && let Ok(column) = self.evaluate_in(scope, &undivided, live)
        {
            self.rules.fire(Rule::CrossMultiply);
            scope.known.insert(expr.clone(), column.clone());
            return Ok(column);
        }
        let column = match self.tabulated(scope, expr)? {
            Some(column) => column,
            None => {
                let args = self.arguments(scope, call.func, &call.args, live)?;
                self.record_fault(call.func, &args, live, scope.rows);
                match call.func {
                    Func::User(place) => self.names.functions.get(place).apply(self.graph, &args)?,
                    func => value::apply(self.graph, func, &args)?,
                }
            }
        };
        if !expr.may_fail() {
            scope.known.insert(expr.clone(), column.clone());
        }
        Ok(column)
    }

    fn out_of_reach(&self, column: &Expr) -> SqlError {
        SqlError::new(format!("using {} here is not supported", self.names.describe(column)))
            .code(ErrorCode::NotSupported)
    }

    /// Records whether a function that can fail the query does so on some live row.
    fn record_fault(&mut self, func: Func, args: &[Column], live: Bit, rows: usize) {
        let graph = self.graph;
        match func {
            Func::Single => {
                let several = Int::constant(1).less(graph, &args[0].number(graph).int(graph));
                let failed = graph.and_not(graph.and(live, several), args[0].null);
                let error = SqlError::new("a subquery used as a value gave more than one row");
                self.fail_if(graph.any_row(failed, rows), error.code(ErrorCode::Cardinality));
            }
            Func::Raise(error) => {
                let failed = graph.and(live, args[0].is_true(graph));
                self.fail_if(graph.any_row(failed, rows), self.names.errors[error].clone());
            }
            _ => {}
        }
    }

    /// An argument that `CASE`, `COALESCE`, `AND` or `OR` passes over does not fail the query.
    fn arguments(
        &mut self,
        scope: &mut Scope<'_>,
        func: Func,
        args: &[Expr],
        live: Bit,
    ) -> Result<Vec<Column>, SqlError> {
        let graph = self.graph;
        let may_fail = args.iter().any(Expr::may_fail);
        let mut undecided = live;
        let mut columns: Vec<Column> = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            let mut branch = None;
            if may_fail && let Some(previous) = columns.last() {
                match func {
                    Func::Case if index % 2 == 1 => {
                        let taken = graph.and(undecided, previous.is_true(graph));
                        undecided = graph.xor(undecided, taken);
                        branch = Some(taken);
                    }
                    Func::Coalesce => undecided = graph.and(undecided, previous.null),
                    Func::Or => undecided = graph.and_not(undecided, previous.is_true(graph)),
                    Func::And => undecided = graph.and_not(undecided, previous.is_false(graph)),
                    _ => {}
                }
            }
            let column = self.evaluate_in(scope, arg, branch.unwrap_or(undecided))?;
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
    fn tabulated(&mut self, scope: &Scope<'_>, expr: &Expr) -> Result<Option<Column>, SqlError> {
        let graph = self.graph;
        let Some(id) = only_coded_column(scope, expr) else { return Ok(None) };
        let column = &scope.columns[&id];
        let Data::Coded(dictionary, code) = &column.data else { return Ok(None) };
        if expr.may_fail() {
            return Ok(None);
        }
        // A table for each item of a long `IN` would go through the whole dictionary each time.
        if dictionary.len() > LONG_DICTIONARY && matches!(expr.as_call(), Some((Func::Equal, [_, Expr::Constant(_)]))) {
            return Ok(None);
        }
        if dictionary.len().saturating_mul(expr.size()) > MAX_TABULATED_STEPS {
            return Ok(None);
        }
        let mut results = Vec::new();
        for entry in dictionary.iter() {
            let value = Column::new(Column::constant(graph, entry).decoded(graph), Bit::ZERO);
            results.push(self.evaluate_at(expr, id, value)?);
        }
        let on_null = self.evaluate_at(expr, id, Column::NULL)?;
        let constants: Option<Vec<Constant>> = results.iter().map(Column::as_constant).collect();
        let Some(constants) = constants else { return Ok(None) };
        let table = Column::by_case(&constants, &|values| graph.table(code, values));
        Ok(Some(value::select(graph, column.null, &on_null, &table)))
    }

    /// The expression on one row, whose one column holds a constant.
    fn evaluate_at(&mut self, expr: &Expr, id: ColumnId, value: Column) -> Result<Column, SqlError> {
        self.evaluate_in(&mut Scope::new(&BTreeMap::from([(id, value)]), 1), expr, Bit::ZERO)
    }
}

/// The column that an expression reads, if it reads no other and that one is coded.
fn only_coded_column(scope: &Scope<'_>, expr: &Expr) -> Option<ColumnId> {
    let seen = Cell::new(None);
    let is_coded = |id| matches!(scope.columns.get(&id), Some(Column { data: Data::Coded(..), .. }));
    let is_single = expr.only(&|id| is_coded(id) && seen.replace(Some(id)).is_none_or(|earlier| earlier == id));
    if is_single { seen.get() } else { None }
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
