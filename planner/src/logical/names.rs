//! Column ids, and how columns and expressions read in messages and plans.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::{Decimal, Schema, SqlError, SqlType, Value};
use orq_error::{ErrorCode, escape_controls};
use orq_meter::spend;

use super::aggregate::{Aggregate, Estimate, Reducer};
use super::built_in::is_ordered_set;
use super::constant::{Constant, DOUBLE_DIGITS, MONTHS_RADIX};
use super::expr::{ColumnId, ColumnSet, Expr};
use super::func::{FallibleStep, Func};
use super::materialized::MaterializedView;
use super::user_function::Functions;

/// Descriptions stop at about this many characters.
const MAX_DESCRIPTION: usize = 120;

// How tightly each kind of operator binds. A function's arguments stand in brackets of their own.
const FUNCTION: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const COMPARISON: u8 = 3;
const SUM: u8 = 4;
const PRODUCT: u8 = 5;

/// An error names at most this many columns.
const MAX_NAMED_COLUMNS: usize = 3;

/// What a query's column ids stand for, and the other tables that its expressions refer to by position.
#[derive(Clone, Debug, Default)]
pub struct Names {
    names: Vec<String>,
    /// A stored column has its table here, and its position in that table.
    sources: Vec<Option<(usize, usize)>>,
    /// The types of the tables' columns that hold dates and timestamps, which expressions carry as numbers.
    dates: BTreeMap<(usize, usize), SqlType>,
    /// An aggregate's column has here each SQL function that is made of it.
    calls: BTreeMap<ColumnId, Vec<SqlCall>>,
    /// The binder has met so many calls of aggregate functions.
    calls_begun: usize,
    /// If the binder was asked to mark views, each use of one is here under the column that marks it.
    pub views: BTreeMap<ColumnId, ViewUse>,
    /// The query scans these as the tables after those of the schema.
    pub materialized: Arc<Vec<MaterializedView>>,
    pub functions: Functions,
    /// Whether the query calls `now()` or its kin, also in a part that has been folded away.
    pub reads_clock: bool,
    /// What the analyst is told if a step fails.
    pub errors: Vec<SqlError>,
}

/// A call of an aggregate function as the analyst wrote it. The binder may write it in several aggregates.
#[derive(Clone, Debug)]
pub struct SqlCall {
    pub function: String,
    /// The call has this number whenever the query is bound.
    pub number: usize,
    /// The condition that its arguments are not NULL.
    pub present: Expr,
}

/// One place where a query reads a view. An `Extend` there defines the marking column and the view's own.
#[derive(Clone, Debug)]
pub struct ViewUse {
    /// This is the view's place in the schema.
    pub view: usize,
    pub columns: Vec<(ColumnId, String)>,
}

impl SqlCall {
    /// Whether the call's result is a count, and does not just divide by one.
    pub fn is_count(&self) -> bool {
        self.function == "count" || self.function == "regr_count"
    }
}

impl Names {
    /// Makes a new column.
    pub fn fresh(&mut self, name: impl Into<String>) -> ColumnId {
        let name = name.into();
        spend(30 + name.len() / 16);
        self.names.push(name);
        self.sources.push(None);
        ColumnId(self.names.len() as u32 - 1)
    }

    /// Makes a new column that reads a table's.
    pub fn stored(&mut self, name: &str, table: usize, column: usize) -> ColumnId {
        let id = self.fresh(name);
        self.sources[id.0 as usize] = Some((table, column));
        id
    }

    /// Makes a new column that is named after the expression that it holds.
    pub fn holding(&mut self, expr: &Expr) -> ColumnId {
        let id = self.fresh(self.describe(expr));
        self.sources[id.0 as usize] = expr.as_column().and_then(|column| self.source(column));
        id
    }

    /// Makes a new column that is named after the aggregate that it holds.
    pub fn aggregating(&mut self, aggregate: &Aggregate) -> ColumnId {
        self.fresh(self.describe_aggregate(aggregate))
    }

    /// Returns the steps of planning that it takes to copy all of this.
    pub fn copying_steps(&self) -> usize {
        30 * (self.names.len() + self.calls.len())
    }

    /// Returns the number of the next call of an aggregate function.
    pub fn begin_call(&mut self) -> usize {
        self.calls_begun += 1;
        self.calls_begun
    }

    /// Records that the column is a part of the latest call, which is of this SQL function.
    pub fn note_call(&mut self, column: &Expr, function: &str, present: &Expr) {
        if let Some(column) = column.as_column() {
            let call = SqlCall { function: function.to_owned(), number: self.calls_begun, present: present.clone() };
            self.calls.entry(column).or_default().push(call);
        }
    }

    pub fn calls(&self, column: ColumnId) -> &[SqlCall] {
        self.calls.get(&column).map_or(&[], Vec::as_slice)
    }

    /// Returns the columns that the calls with these numbers are made of.
    pub fn columns_of_calls(&self, numbers: &BTreeSet<usize>) -> ColumnSet {
        let is_wanted = |calls: &Vec<SqlCall>| calls.iter().any(|call| numbers.contains(&call.number));
        self.calls.iter().filter(|(_, calls)| is_wanted(calls)).map(|(id, _)| *id).collect()
    }

    /// Whether the column is a part of a median, a percentile or a mode. The binder writes those as windows that number
    /// each group's values, under aggregates that pick by number.
    pub fn is_ordered_set(&self, column: ColumnId) -> bool {
        self.calls(column).iter().any(|call| is_ordered_set(&call.function))
    }

    pub(super) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.calls.values_mut().flatten().map(|call| &mut call.present)
    }

    /// Describes a step that can fail, such as "the CAST of pay to SMALLINT".
    pub fn describe_step(&self, step: FallibleStep, operand: &Expr) -> String {
        let columns = Vec::from_iter(operand.columns().into_iter().map(Expr::from));
        let source = match columns.len() {
            0 => "a constant".to_owned(),
            1..=MAX_NAMED_COLUMNS => self.describe_all(&columns, ", "),
            _ => self.describe_all(&columns[..MAX_NAMED_COLUMNS], ", ") + " and more",
        };
        match step {
            FallibleStep::Cast(ty) if columns.len() > 1 => format!("the CAST to {ty} of a value from {source}"),
            FallibleStep::Cast(ty) => format!("the CAST of {source} to {ty}"),
            FallibleStep::Range(ty) => format!("a {ty} that is computed from {source}"),
            FallibleStep::Interval => format!("an INTERVAL that is computed from {source}"),
        }
    }

    /// Returns the position in `errors` of this step's error, which is added if it is new.
    pub fn error_of(&mut self, step: FallibleStep, operand: &Expr) -> usize {
        let what = self.describe_step(step, operand);
        let try_cast = |ty: &dyn std::fmt::Display| {
            format!("write it in TRY_CAST(... AS {ty}) to get NULL for such values, or filter them out")
        };
        let error = match step {
            FallibleStep::Cast(_) => SqlError::new(format!("{what} met a value that does not fit"))
                .help("write TRY_CAST in place of CAST to get NULL for such values, or filter them out"),
            FallibleStep::Range(SqlType::Double) => {
                SqlError::new(format!("{what} is out of range, past 10^{DOUBLE_DIGITS}"))
                    .help(try_cast(&SqlType::Double))
            }
            FallibleStep::Range(ty) => {
                SqlError::new(format!("{what} is out of range, past the years 1 to 9999")).help(try_cast(&ty))
            }
            FallibleStep::Interval => {
                SqlError::new(format!("{what} is out of range, past {} months", MONTHS_RADIX / 2 - 1))
                    .help(try_cast(&"INTERVAL"))
            }
        };
        let error = error.code(ErrorCode::OutOfRange);
        if let Some(known) = self.errors.iter().position(|known| *known == error) {
            return known;
        }
        self.errors.push(error);
        self.errors.len() - 1
    }

    /// Returns the table of a stored column, and the column's position in it.
    pub fn source(&self, column: ColumnId) -> Option<(usize, usize)> {
        self.sources[column.0 as usize]
    }

    /// Has constants that are compared with a table's dates written as dates.
    pub fn knowing_dates(mut self, schema: &Schema) -> Names {
        self.dates.clear();
        for &(table, position) in self.sources.iter().flatten() {
            let ty = schema.tables[table].columns[position].ty;
            if matches!(ty, SqlType::Date | SqlType::Timestamp) {
                self.dates.insert((table, position), ty);
            }
        }
        self
    }

    fn dated(&self, expr: &Expr, ty: SqlType) -> Expr {
        match (expr.as_integer(), expr.as_call()) {
            (Some(units), _) => Expr::text(Value::from_units(ty, units.clone()).to_string()),
            (_, Some((func @ (Func::AddMonths | Func::Add | Func::Subtract), [start, rest @ ..]))) => {
                Expr::plain_call(func, [&[self.dated(start, ty)], rest].concat())
            }
            _ => expr.clone(),
        }
    }

    pub fn describe(&self, expr: &Expr) -> String {
        let mut text = String::new();
        self.write(expr, FUNCTION, &mut text);
        match text.char_indices().nth(MAX_DESCRIPTION) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text,
        }
    }

    pub fn describe_all<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>, separator: &str) -> String {
        let exprs: Vec<&Expr> = exprs.into_iter().collect();
        let part = |expr: &&Expr| match expr.as_call() {
            Some((Func::Or, _)) if separator == " AND " && exprs.len() > 1 => format!("({})", self.describe(expr)),
            _ => self.describe(expr),
        };
        exprs.iter().map(part).collect::<Vec<_>>().join(separator)
    }

    pub fn describe_aggregate(&self, aggregate: &Aggregate) -> String {
        let distinct = if aggregate.distinct.is_empty() { "" } else { "distinct " };
        match aggregate.reducer {
            Reducer::Count | Reducer::Noisy(Estimate::Count) if !aggregate.distinct.is_empty() => {
                format!("count(distinct {})", self.describe_all(&aggregate.distinct, ", "))
            }
            Reducer::Count | Reducer::Noisy(Estimate::Count) => "count".to_owned(),
            Reducer::Noisy(estimate) => format!("{}({})", estimate.name(), self.describe(&aggregate.argument)),
            Reducer::Only => self.describe(&aggregate.argument),
            Reducer::User(position) => {
                format!("{}({distinct}{})", self.functions.get(position).name, self.describe(&aggregate.argument))
            }
            reducer => {
                format!("{}({distinct}{})", format!("{reducer:?}").to_lowercase(), self.describe(&aggregate.argument))
            }
        }
    }

    /// Writes `expr`, in brackets if it binds less tightly than `context`.
    fn write(&self, expr: &Expr, context: u8, out: &mut String) {
        if out.len() > 4 * MAX_DESCRIPTION {
            return;
        }
        let (func, args) = match expr {
            Expr::Column(column) => return out.push_str(&escape_controls(&self.names[column.0 as usize])),
            Expr::Constant(constant) => return out.push_str(&literal(constant)),
            Expr::Call(call) => (call.func, call.args.as_slice()),
        };
        let (mut operator, binding, args) = match (func, args.first().and_then(Expr::as_call)) {
            (Func::Or, _) => (" OR ", OR, args),
            (Func::And, _) => (" AND ", AND, args),
            (Func::Not, Some((Func::Equal, inner))) => (" <> ", COMPARISON, inner),
            (Func::Not, Some((Func::Less, inner))) => (" >= ", COMPARISON, inner),
            (Func::Equal, _) => (" = ", COMPARISON, args),
            (Func::Less, _) => (" < ", COMPARISON, args),
            (Func::Same, _) => (" IS NOT DISTINCT FROM ", COMPARISON, args),
            (Func::Add, _) => (" + ", SUM, args),
            (Func::Subtract, _) => (" - ", SUM, args),
            (Func::Multiply, _) => (" * ", PRODUCT, args),
            (Func::Divide { .. } | Func::Average { .. }, _) => (" / ", PRODUCT, args),
            (Func::Midnight | Func::Fit(_) | Func::Checked(_) | Func::Statistic(_), _) => {
                return self.write(&args[0], context, out);
            }
            _ => (", ", FUNCTION, args),
        };
        spend(40 + args.iter().map(Expr::copying_steps).sum::<usize>());
        let mut args = args.to_vec();
        // A comparison reads best with its constant last.
        if binding == COMPARISON && args.first().is_some_and(Expr::is_constant) {
            args.reverse();
            operator = match operator {
                " < " => " > ",
                " >= " => " <= ",
                symmetric => symmetric,
            };
        }
        if binding == COMPARISON
            && let [Expr::Column(column), other] = &mut args[..]
            && let Some(&ty) = self.source(*column).and_then(|source| self.dates.get(&source))
        {
            *other = self.dated(other, ty);
        }
        let brackets = binding == FUNCTION || binding < context;
        if binding == FUNCTION {
            out.push_str(&function_name(func, &self.functions));
        }
        if brackets {
            out.push('(');
        }
        for (index, arg) in args.iter().enumerate() {
            if index > 0 {
                out.push_str(operator);
            }
            // `a - (b - c)` needs its brackets, and `a AND (b AND c)` does not.
            let is_right_operand = index > 0 && binding > AND;
            self.write(arg, binding + u8::from(is_right_operand), out);
        }
        if brackets {
            out.push(')');
        }
    }
}

fn function_name(func: Func, functions: &Functions) -> String {
    let name = match func {
        Func::User(position) => return functions.get(position).name.clone(),
        Func::Text(func) => format!("{func:?}"),
        Func::Math(func) => format!("{func:?}"),
        Func::Extract(field) => format!("{field:?}"),
        _ => format!("{func:?}"),
    };
    name.chars().take_while(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

pub(super) fn literal(constant: &Constant) -> String {
    spend(10 * constant.copying_steps());
    match constant {
        Constant::Null => "NULL".to_owned(),
        Constant::Boolean(value) => value.to_string(),
        Constant::Number(units, scale) => Decimal::new(units.clone(), *scale).to_string(),
        Constant::Text(text) => format!("'{}'", escape_controls(text)),
    }
}
