//! Column ids, and how columns and expressions read in messages and plans.

use std::collections::BTreeMap;

use orq_catalog::{Decimal, Schema, SqlError, SqlType, Value};
use orq_error::{ErrorCode, escape_controls};
use orq_meter::spend;

use super::aggregate::{Aggregate, Reducer};
use super::built_in::is_ordered_set;
use super::constant::{Constant, DOUBLE_DIGITS, MONTHS_RADIX};
use super::expr::{ColumnId, Expr};
use super::func::{Func, Step};
use super::user_function::Functions;

/// Descriptions stop at about this many characters.
const MAX_DESCRIPTION: usize = 120;

/// An error names at most this many columns.
const MAX_NAMED_COLUMNS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Names {
    names: Vec<String>,
    /// For a table's column, the table and the column's place in it.
    sources: Vec<Option<(usize, usize)>>,
    /// The types of the tables' columns that hold dates and timestamps, which expressions carry as numbers.
    dates: BTreeMap<(usize, usize), SqlType>,
    /// For an aggregate's column, each SQL function that is made of it, and the condition that its arguments are not NULL.
    calls: BTreeMap<ColumnId, Vec<(String, Expr)>>,
    pub functions: Functions,
    /// What the analyst is told if a step fails.
    pub errors: Vec<SqlError>,
}

impl Names {
    pub fn fresh(&mut self, name: impl Into<String>) -> ColumnId {
        let name = name.into();
        spend(30 + name.len() / 16);
        self.names.push(name);
        self.sources.push(None);
        ColumnId(self.names.len() as u32 - 1)
    }

    pub fn stored(&mut self, name: &str, table: usize, column: usize) -> ColumnId {
        let id = self.fresh(name);
        self.sources[id.0 as usize] = Some((table, column));
        id
    }

    /// A new column that is named after the expression that it holds.
    pub fn holding(&mut self, expr: &Expr) -> ColumnId {
        let id = self.fresh(self.describe(expr));
        self.sources[id.0 as usize] = expr.as_column().and_then(|column| self.source(column));
        id
    }

    pub fn aggregating(&mut self, aggregate: &Aggregate) -> ColumnId {
        self.fresh(self.describe_aggregate(aggregate))
    }

    pub fn note_call(&mut self, column: &Expr, function: &str, present: &Expr) {
        if let Some(column) = column.as_column() {
            self.calls.entry(column).or_default().push((function.to_owned(), present.clone()));
        }
    }

    pub fn calls(&self, column: ColumnId) -> &[(String, Expr)] {
        self.calls.get(&column).map_or(&[], Vec::as_slice)
    }

    /// Whether the column is a part of a median, a percentile or a mode. The binder writes those as windows that number
    /// each group's values, under aggregates that pick by number.
    pub fn is_ordered_set(&self, column: ColumnId) -> bool {
        self.calls(column).iter().any(|(name, _)| is_ordered_set(name))
    }

    pub(super) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.calls.values_mut().flatten().map(|(_, present)| present)
    }

    /// A step that can fail, such as "the CAST of pay to SMALLINT".
    pub fn describe_step(&self, step: Step, operand: &Expr) -> String {
        let columns = Vec::from_iter(operand.columns().into_iter().map(Expr::from));
        let source = match columns.len() {
            0 => "a constant".to_owned(),
            1..=MAX_NAMED_COLUMNS => self.describe_all(&columns, ", "),
            _ => self.describe_all(&columns[..MAX_NAMED_COLUMNS], ", ") + " and more",
        };
        match step {
            Step::Cast(ty) if columns.len() > 1 => format!("the CAST to {ty} of a value from {source}"),
            Step::Cast(ty) => format!("the CAST of {source} to {ty}"),
            Step::Range(ty) => format!("a {ty} that is computed from {source}"),
            Step::Interval => format!("an INTERVAL that is computed from {source}"),
        }
    }

    /// The place in `errors` of the one for this step.
    pub fn error_of(&mut self, step: Step, operand: &Expr) -> usize {
        let what = self.describe_step(step, operand);
        let try_cast = |ty: &dyn std::fmt::Display| {
            format!("write it in TRY_CAST(... AS {ty}) to get NULL for such values, or filter them out")
        };
        let error = match step {
            Step::Cast(_) => SqlError::new(format!("{what} met a value that does not fit"))
                .help("write TRY_CAST in place of CAST to get NULL for such values, or filter them out"),
            Step::Range(SqlType::Double) => SqlError::new(format!("{what} is out of range, past 10^{DOUBLE_DIGITS}"))
                .help(try_cast(&SqlType::Double)),
            Step::Range(ty) => {
                SqlError::new(format!("{what} is out of range, past the years 1 to 9999")).help(try_cast(&ty))
            }
            Step::Interval => SqlError::new(format!("{what} is out of range, past {} months", MONTHS_RADIX / 2 - 1))
                .help(try_cast(&"INTERVAL")),
        };
        let error = error.code(ErrorCode::OutOfRange);
        self.errors.iter().position(|known| *known == error).unwrap_or_else(|| {
            self.errors.push(error);
            self.errors.len() - 1
        })
    }

    pub fn source(&self, column: ColumnId) -> Option<(usize, usize)> {
        self.sources[column.0 as usize]
    }

    /// Has constants that are compared with a table's dates written as dates.
    pub fn knowing_dates(mut self, schema: &Schema) -> Names {
        let typed = |&(table, place): &(usize, usize)| ((table, place), schema.tables[table].columns[place].ty);
        let types = self.sources.iter().flatten().map(typed);
        self.dates = types.filter(|(_, ty)| matches!(ty, SqlType::Date | SqlType::Timestamp)).collect();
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
        self.write(expr, 0, &mut text);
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
            Reducer::Count if !aggregate.distinct.is_empty() => {
                format!("count(distinct {})", self.describe_all(&aggregate.distinct, ", "))
            }
            Reducer::Count => "count".to_owned(),
            Reducer::Only => self.describe(&aggregate.argument),
            Reducer::User(place) => {
                format!("{}({distinct}{})", self.functions.get(place).name, self.describe(&aggregate.argument))
            }
            reducer => {
                format!("{}({distinct}{})", format!("{reducer:?}").to_lowercase(), self.describe(&aggregate.argument))
            }
        }
    }

    /// Writes `expr`, in brackets if it binds less tightly than `context`.
    fn write(&self, expr: &Expr, context: u8, out: &mut String) {
        let (func, args) = match expr {
            _ if out.len() > 4 * MAX_DESCRIPTION => return,
            Expr::Column(column) => return out.push_str(&escape_controls(&self.names[column.0 as usize])),
            Expr::Constant(constant) => return out.push_str(&literal(constant)),
            Expr::Call(call) => (call.func, call.args.as_slice()),
        };
        let (operator, binding, args) = match (func, args.first().and_then(Expr::as_call)) {
            (Func::Or, _) => (" OR ", 1, args),
            (Func::And, _) => (" AND ", 2, args),
            (Func::Not, Some((Func::Equal, inner))) => (" <> ", 3, inner),
            (Func::Not, Some((Func::Less, inner))) => (" >= ", 3, inner),
            (Func::Equal, _) => (" = ", 3, args),
            (Func::Less, _) => (" < ", 3, args),
            (Func::Same, _) => (" IS NOT DISTINCT FROM ", 3, args),
            (Func::Add, _) => (" + ", 4, args),
            (Func::Subtract, _) => (" - ", 4, args),
            (Func::Multiply, _) => (" * ", 5, args),
            (Func::Divide { .. } | Func::Average { .. }, _) => (" / ", 5, args),
            (Func::Midnight | Func::Fit(_) | Func::Checked(_) | Func::Statistic(_), _) => {
                return self.write(&args[0], context, out);
            }
            _ => (", ", 0, args),
        };
        // A comparison reads best with its constant last.
        spend(40 + args.iter().map(Expr::copying_steps).sum::<usize>());
        let mut operator = operator;
        let mut args = args.to_vec();
        if binding == 3 && args.first().is_some_and(Expr::is_constant) {
            args.reverse();
            operator =
                [(" < ", " > "), (" >= ", " <= ")].iter().find(|it| it.0 == operator).map_or(operator, |it| it.1);
        }
        if let (3, [Expr::Column(column), other]) = (binding, &mut args[..])
            && let Some(&ty) = self.source(*column).and_then(|source| self.dates.get(&source))
        {
            *other = self.dated(other, ty);
        }
        let brackets = binding == 0 || binding < context;
        if binding == 0 {
            out.push_str(&function_name(func, &self.functions));
        }
        out.push_str(if brackets { "(" } else { "" });
        for (index, arg) in args.iter().enumerate() {
            out.push_str(if index > 0 { operator } else { "" });
            self.write(arg, binding + u8::from(index > 0 && binding > 2), out);
        }
        out.push_str(if brackets { ")" } else { "" });
    }
}

fn function_name(func: Func, functions: &Functions) -> String {
    let name = match func {
        Func::User(place) => return functions.get(place).name.clone(),
        Func::Text(func) => format!("{func:?}"),
        Func::Math(func) => format!("{func:?}"),
        Func::Extract(field) => format!("{field:?}"),
        _ => format!("{func:?}"),
    };
    name.chars().take_while(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

fn literal(constant: &Constant) -> String {
    spend(10 * constant.copying_steps());
    match constant {
        Constant::Null => "NULL".to_owned(),
        Constant::Boolean(value) => value.to_string(),
        Constant::Number(units, scale) => Decimal::new(units.clone(), *scale).to_string(),
        Constant::Text(text) => format!("'{}'", escape_controls(text)),
    }
}
