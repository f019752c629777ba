//! Prints a logical plan as an indented tree, for the golden tests.
//!
//! An operator's inputs stand below it, the left one first. A column is written as its name and its id, since names
//! repeat. Unlike the descriptions in `names`, which are for analysts, this shows every call and cuts nothing short.

use std::fmt::Write;

use orq_catalog::Schema;

use super::aggregate::Aggregate;
use super::expr::{ColumnId, Expr};
use super::func::Func;
use super::names::{Names, literal};
use super::order::{Selection, SortKey};
use super::plan::Plan;
use super::privacy::PrivacyStep;
use super::query::Query;
use super::window::{Bound, WindowCall};

/// Returns the query's result, and below it the tree of its operators.
pub fn print(query: &Query, schema: &Schema) -> String {
    let mut printer = Printer { schema, names: &query.names, text: String::new() };
    let mut details = Vec::new();
    for output in &query.outputs {
        details.push(format!("{} := {}", output.name, printer.expr(&output.expr)));
    }
    details.extend(printer.selection(&query.selection));
    printer.operator(0, "Result", &details);
    printer.plan(1, &query.plan);
    printer.text
}

struct Printer<'a> {
    schema: &'a Schema,
    names: &'a Names,
    text: String,
}

impl Printer<'_> {
    /// Writes one detail beside the operator's name, or several below it.
    fn operator(&mut self, depth: usize, name: &str, details: &[String]) {
        let indent = "  ".repeat(depth);
        if let [only] = details {
            writeln!(self.text, "{indent}{name}: {only}").unwrap();
            return;
        }
        writeln!(self.text, "{indent}{name}").unwrap();
        for detail in details {
            writeln!(self.text, "{indent}| {detail}").unwrap();
        }
    }

    fn plan(&mut self, depth: usize, plan: &Plan) {
        let name = match plan {
            Plan::Scan { table, .. } => format!("Scan {}", self.schema.tables[*table].name),
            Plan::Values { .. } => "Values".to_owned(),
            Plan::Filter { .. } => "Filter".to_owned(),
            Plan::Extend { .. } => "Extend".to_owned(),
            Plan::Join { kind, .. } => format!("{kind:?}Join"),
            Plan::GroupJoin { .. } => "GroupJoin".to_owned(),
            Plan::Aggregate { .. } => "Aggregate".to_owned(),
            Plan::Window { .. } => "Window".to_owned(),
            Plan::Limit { .. } => "Limit".to_owned(),
            Plan::Union { .. } => "Union".to_owned(),
            Plan::Privacy { step: PrivacyStep::Cap(_), .. } => "Cap".to_owned(),
            Plan::Privacy { step: PrivacyStep::Draw(_), .. } => "Draw".to_owned(),
            Plan::Privacy { step: PrivacyStep::Release(_), .. } => "Release".to_owned(),
        };
        self.operator(depth, &name, &self.details(plan));
        for input in plan.inputs() {
            self.plan(depth + 1, input);
        }
    }

    fn details(&self, plan: &Plan) -> Vec<String> {
        let mut details = Vec::new();
        match plan {
            Plan::Scan { columns, .. } if columns.is_empty() => {}
            Plan::Scan { columns, .. } => details.push(list(columns, |(id, _)| self.column(*id))),
            Plan::Values { columns, rows } => {
                let rows = list(rows, |row| format!("({})", list(row, literal)));
                details.push(format!("({}) := {rows}", list(columns, |id| self.column(*id))));
            }
            Plan::Filter { conditions, .. } => details.extend(conditions.iter().map(|term| self.expr(term))),
            Plan::Extend { columns, .. } => {
                details.extend(columns.iter().map(|(id, expr)| self.definition(*id, self.expr(expr))));
            }
            Plan::Join { on, .. } | Plan::GroupJoin { on, .. } => {
                details.extend(on.iter().map(|term| format!("on {}", self.expr(term))));
            }
            Plan::Aggregate { keys, .. } => {
                details.extend(keys.iter().map(|(id, key)| format!("by {}", self.definition(*id, self.expr(key)))));
            }
            Plan::Window { partition, order, calls, .. } => {
                details.extend(partition.iter().map(|key| format!("partition by {}", self.expr(key))));
                details.extend(order.iter().map(|key| self.sort_key(key)));
                details.extend(calls.iter().map(|(id, call)| self.definition(*id, self.window_call(call))));
            }
            Plan::Limit { selection, .. } => details = self.selection(selection),
            Plan::Privacy { step: PrivacyStep::Cap(cap), .. } => {
                details.push(format!("{} of each {}", cap.rows, list(&cap.person, |expr| self.expr(expr))));
            }
            Plan::Privacy { step: PrivacyStep::Draw(draws), .. } => {
                details.extend(
                    draws
                        .iter()
                        .map(|(id, draw)| self.definition(*id, format!("{:?} {:?}", draw.distribution, draw.scale))),
                );
            }
            Plan::Privacy { step: PrivacyStep::Release(release), .. } => {
                details.extend(release.columns.iter().map(|(id, expr)| self.definition(*id, self.expr(expr))));
            }
            Plan::Union { columns, inputs } => {
                for (position, id) in columns.iter().enumerate() {
                    let by_input = list(inputs, |(_, exprs)| self.expr(&exprs[position]));
                    details.push(self.definition(*id, format!("[{by_input}]")));
                }
            }
        }
        if let Plan::GroupJoin { aggregates, .. } | Plan::Aggregate { aggregates, .. } = plan {
            details.extend(aggregates.iter().map(|(id, call)| self.definition(*id, self.aggregate(call))));
        }
        details
    }

    fn selection(&self, selection: &Selection) -> Vec<String> {
        let mut details: Vec<String> = selection.order.iter().map(|key| self.sort_key(key)).collect();
        if selection.offset > 0 {
            details.push(format!("offset {}", selection.offset));
        }
        if let Some(count) = selection.count {
            details.push(format!("limit {count}"));
        }
        details
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let direction = if key.descending { " DESC" } else { "" };
        let nulls = if key.nulls_first { " NULLS FIRST" } else { "" };
        format!("order by {}{direction}{nulls}", self.expr(&key.expr))
    }

    fn window_call(&self, call: &WindowCall) -> String {
        let bound = |bound: &Bound| match bound {
            Bound::Value(value) => self.expr(value),
            other => format!("{other:?}"),
        };
        match call {
            WindowCall::Aggregate(aggregate, frame) => {
                format!("{} from {} to {}", self.aggregate(aggregate), bound(&frame.start), bound(&frame.end))
            }
            ranking => format!("{ranking:?}"),
        }
    }

    fn aggregate(&self, aggregate: &Aggregate) -> String {
        let mut text = format!("{:?}({})", aggregate.reducer, self.expr(&aggregate.argument));
        if !aggregate.distinct.is_empty() {
            text += &format!(" once for each {}", list(&aggregate.distinct, |expr| self.expr(expr)));
        }
        if aggregate.filter != Expr::TRUE {
            text += &format!(" where {}", self.expr(&aggregate.filter));
        }
        text
    }

    fn definition(&self, id: ColumnId, value: String) -> String {
        format!("{} := {value}", self.column(id))
    }

    /// A computed column is named after its whole expression, so only the first word of that is kept.
    fn column(&self, id: ColumnId) -> String {
        let name = self.names.describe(&id.into());
        let word = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
        format!("{word}#{}", id.0)
    }

    fn expr(&self, expr: &Expr) -> String {
        let call = match expr {
            Expr::Column(id) => return self.column(*id),
            Expr::Constant(value) => return literal(value),
            Expr::Call(call) => call,
        };
        if let Some(operator) = infix(call.func) {
            return Vec::from_iter(call.args.iter().map(|arg| self.operand(arg))).join(operator);
        }
        format!("{:?}({})", call.func, list(&call.args, |arg| self.expr(arg)))
    }

    fn operand(&self, expr: &Expr) -> String {
        match expr {
            Expr::Call(call) if infix(call.func).is_some() => format!("({})", self.expr(expr)),
            _ => self.expr(expr),
        }
    }
}

fn infix(func: Func) -> Option<&'static str> {
    Some(match func {
        Func::And => " AND ",
        Func::Or => " OR ",
        Func::Equal => " = ",
        Func::Less => " < ",
        Func::Add => " + ",
        Func::Subtract => " - ",
        Func::Multiply => " * ",
        _ => return None,
    })
}

fn list<T>(items: &[T], print: impl Fn(&T) -> String) -> String {
    Vec::from_iter(items.iter().map(print)).join(", ")
}
