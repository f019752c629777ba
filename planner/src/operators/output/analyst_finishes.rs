//! The analyst does the last steps of a query that can be undone from its result, and its last sort.
//!
//! The rule is sound because the parties send only values that the result determines: each is an output, or what is
//! left of one without steps that lose nothing. A mean is neither, so it is divided under MPC unless its sum and its
//! count are both outputs. Rows that the analyst sorts leave as those of a query with no order do, so their ties stay
//! shuffled. The parties drop gates for it, and sort by the valid bit alone.

use std::ops::Range;

use orq_catalog::{SqlError, SqlType};
use orq_circuit::Graph;

use super::delivery::{Delivery, FinalKey, Formulas, Layout, ResultColumn};
use super::layout::{encode_column, own_type};
use crate::logical::{
    self, ColumnId, Constant, Expr, Func, Names, Output, Rounding, Selection, SortKey, TextFunc, columns_of,
    power_of_ten,
};
use crate::operators::derived_table::{define_column, unnamed_table};
use crate::operators::recorder::Recorder;
use crate::operators::relation::Relation;
use crate::operators::scalar::Evaluator;
use crate::physical::Method;
use crate::rewrite::Rule;
use crate::value::{Column, Data};

/// An expression with its value.
#[derive(Clone)]
struct Evaluated {
    expr: Expr,
    column: Column,
}

/// An output, and then what is left of it as each step that loses nothing is taken off.
type Layers = Vec<Evaluated>;

/// The work on a result, split between the parties and the analyst. In the analyst's expressions, a column's id is its
/// place among those that are sent.
pub struct Split {
    sent: Vec<Evaluated>,
    outputs: Vec<Expr>,
    order: Vec<AnalystKey>,
}

struct AnalystKey {
    key: SortKey,
    ty: SqlType,
}

/// A column as it leaves the parties.
pub struct SentColumn {
    pub column: Column,
    /// The column's places among the delivered planes.
    pub planes: Range<usize>,
}

/// Splits the work on the outputs, whose expressions are now `exprs`. If the analyst takes the selection's order, that
/// is cleared. Without a selection, the analyst gets no work.
pub fn split_outputs(
    recorder: &Recorder<'_>,
    evaluator: &mut Evaluator<'_>,
    rows: &Relation,
    exprs: &[Expr],
    outputs: &[Output],
    selection: Option<&mut Selection>,
) -> Result<Split, SqlError> {
    let mut layers = Vec::new();
    for (expr, output) in exprs.iter().zip(outputs) {
        layers.push(layers_of(evaluator, rows, expr, output.ty)?);
    }
    let Some(selection) = selection else { return Ok(Split::whole(&layers)) };
    if !evaluator.rules.allows(Rule::AnalystFinishes) {
        return Ok(Split::whole(&layers));
    }
    let mut least = Split::least(&layers, &[]);
    match least.analyst_order(evaluator, rows, selection)? {
        Some(order) => least.order = order,
        None => least = Split::least(&layers, &selection.order),
    }
    let gains = least.computed().next().is_some() || !least.order.is_empty() || least.sent.len() < layers.len();
    let fits_a_table =
        |id: &ColumnId| define_column(evaluator.graph, String::new(), &least.sent[id.0 as usize].column).is_ok();
    if !gains || !columns_of(least.computed()).iter().all(fits_a_table) {
        return Ok(Split::whole(&layers));
    }
    evaluator.rules.fire(Rule::AnalystFinishes);
    let computed = outputs.iter().zip(&least.outputs).filter(|(_, expr)| expr.as_column().is_none());
    let names = Vec::from_iter(computed.map(|(output, _)| output.name.clone()));
    if !names.is_empty() {
        recorder.note(Method::AnalystComputes(names));
    }
    if !least.order.is_empty() {
        recorder.note(Method::AnalystSorts);
        selection.order.clear();
    }
    Ok(least)
}

impl Split {
    /// The parties send each output as it is.
    fn whole(layers: &[Layers]) -> Split {
        let outputs = (0..layers.len()).map(sent_column).collect();
        Split { sent: layers.iter().map(|layers| layers[0].clone()).collect(), outputs, order: Vec::new() }
    }

    /// The parties send the least. They have what they sort by anyway, so an output is not taken apart below that.
    fn least(layers: &[Layers], sorted_by: &[SortKey]) -> Split {
        let core = |output: usize| {
            let layers = &layers[output];
            let sort_key = layers.iter().find(|layer| sorted_by.iter().any(|key| key.expr == layer.expr));
            sort_key.unwrap_or(&layers[layers.len() - 1])
        };
        let mut smallest_first = Vec::from_iter(0..layers.len());
        smallest_first.sort_by_key(|&output| core(output).expr.size());
        let mut split = Split { sent: Vec::new(), outputs: vec![Expr::NULL; layers.len()], order: Vec::new() };
        for output in smallest_first {
            let whole = &layers[output][0];
            split.outputs[output] = if whole.column.as_constant().is_some() {
                // A constant has no planes to send.
                split.send(whole)
            } else if let Some(formula) = split.formula(&whole.expr) {
                formula
            } else {
                let sent = split.send(core(output));
                split.formula(&whole.expr).unwrap_or(sent)
            };
        }
        split
    }

    fn send(&mut self, value: &Evaluated) -> Expr {
        self.sent.push(value.clone());
        sent_column(self.sent.len() - 1)
    }

    /// The expression on the columns that are sent, if it reads no others.
    fn formula(&self, expr: &Expr) -> Option<Expr> {
        let mut reads_others = false;
        let formula = expr.replace(&mut |part| {
            let Some(place) = self.sent.iter().position(|sent| sent.expr == *part) else {
                reads_others |= part.as_column().is_some();
                return None;
            };
            Some(self.sent[place].column.as_constant().map_or(sent_column(place), Expr::Constant))
        });
        (!reads_others && !formula.may_fail()).then_some(formula)
    }

    /// The outputs and keys that are not just sent.
    fn computed(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.order.iter().map(|key| &key.key.expr);
        self.outputs.iter().chain(keys).filter(|expr| expr.as_column().is_none())
    }

    /// The selection's order for the analyst, if the selection drops no rows and its keys follow from what is sent.
    fn analyst_order(
        &self,
        evaluator: &mut Evaluator<'_>,
        rows: &Relation,
        selection: &Selection,
    ) -> Result<Option<Vec<AnalystKey>>, SqlError> {
        let mut order = Vec::new();
        for key in &selection.order {
            if selection.drops_rows() || rows.rows <= 1 || key.expr.may_fail() {
                return Ok(None);
            }
            let Some(expr) = self.formula(&key.expr) else { return Ok(None) };
            let ty = own_type(&evaluator.evaluate(rows, &key.expr)?);
            order.push(AnalystKey { key: SortKey { expr, ..key.clone() }, ty });
        }
        Ok(Some(order))
    }

    /// Makes each value that is sent a column of the rows, and returns those columns.
    pub fn add_sent_columns(&self, names: &mut Names, rows: &mut Relation) -> Vec<Expr> {
        let mut columns = Vec::new();
        for Evaluated { expr, column } in &self.sent {
            if expr.as_column().is_some() {
                columns.push(expr.clone());
            } else {
                let id = names.holding(expr);
                rows.add(id, column.clone());
                columns.push(id.into());
            }
        }
        columns
    }

    /// Tells the delivery its columns, and what the analyst does to get them.
    pub fn describe(
        &self,
        graph: &Graph,
        query_names: &Names,
        outputs: &[Output],
        sent: &[SentColumn],
        delivery: &mut Delivery,
    ) -> Result<(), SqlError> {
        let mut reader = ColumnReader { graph, sent, formulas: Vec::new() };
        for (output, expr) in outputs.iter().zip(&self.outputs) {
            delivery.columns.push(reader.read(&output.name, output.ty, expr));
        }
        for AnalystKey { key, ty } in &self.order {
            let column = reader.read("", *ty, &key.expr);
            delivery.finish.order.push(FinalKey { column, descending: key.descending, nulls_first: key.nulls_first });
        }

        // The formulas are a query of a table that has the columns which they read.
        let ids = columns_of(self.computed());
        let mut names = Names::default();
        names.functions = query_names.functions.clone();
        for value in &self.sent {
            names.fresh(query_names.describe(&value.expr));
        }
        let mut columns = Vec::new();
        let mut operands = Vec::new();
        for &id in &ids {
            let column = define_column(graph, names.describe(&id.into()), &sent[id.0 as usize].column)?;
            operands.push(reader.read(&column.name, column.ty, &id.into()));
            columns.push(column);
        }
        if !reader.formulas.is_empty() {
            let plan = logical::Plan::scan(0, ids.into_iter().zip(0..).collect());
            let query = logical::Query { plan, outputs: reader.formulas, selection: Selection::default(), names };
            delivery.finish.formulas = Some(Box::new(Formulas { table: unnamed_table(columns), operands, query }));
        }
        Ok(())
    }
}

fn sent_column(place: usize) -> Expr {
    ColumnId(place as u32).into()
}

/// Says how the analyst gets each value, and collects the formulas that this takes.
struct ColumnReader<'a> {
    graph: &'a Graph,
    sent: &'a [SentColumn],
    formulas: Vec<Output>,
}

impl ColumnReader<'_> {
    fn read(&mut self, name: &str, ty: SqlType, expr: &Expr) -> ResultColumn {
        let name = name.to_owned();
        if let Some(id) = expr.as_column() {
            let sent = &self.sent[id.0 as usize];
            let layout = encode_column(self.graph, &sent.column, ty).layout;
            return ResultColumn { name, ty, layout, planes: sent.planes.clone() };
        }
        self.formulas.push(Output { name: name.clone(), ty, expr: expr.clone() });
        ResultColumn { name, ty, layout: Layout::Computed(self.formulas.len() - 1), planes: 0..0 }
    }
}

fn layers_of(evaluator: &mut Evaluator<'_>, rows: &Relation, expr: &Expr, ty: SqlType) -> Result<Layers, SqlError> {
    let steps = Vec::from_iter(std::iter::successors(invertible_step(expr), |step| invertible_step(step.argument)));
    let mut exprs = vec![expr.clone()];
    exprs.extend(steps.iter().map(|step| step.argument.clone()));
    // A quotient may be too wide to stand alone.
    let columns = evaluator.evaluate_all(rows, &exprs).or_else(|_| evaluator.evaluate_all(rows, &exprs[..1]))?;
    if let Some(shown) = as_shown(evaluator.graph, expr, &columns[0], ty) {
        return Ok(vec![shown]);
    }
    let mut depth = 1;
    while depth < columns.len() && steps[depth - 1].loses_nothing(&columns[depth], &columns[depth - 1]) {
        depth += 1;
    }
    Ok(exprs.into_iter().zip(columns).take(depth).map(|(expr, column)| Evaluated { expr, column }).collect())
}

/// The output as its type shows it, if that loses something: further digits, or a day outside the calendar.
fn as_shown(graph: &Graph, expr: &Expr, column: &Column, ty: SqlType) -> Option<Evaluated> {
    let digits = ty.scale() as i32;
    let how = Rounding::Nearest;
    let has_more_digits = column.scale() > ty.scale();
    let calendar = if matches!(ty, SqlType::Date | SqlType::Timestamp) { ty.unit_range() } else { None };
    if !has_more_digits && calendar.is_none() {
        return None;
    }
    let mut expr = expr.apply(Func::Round { digits, how });
    let mut null = column.null;
    let mut number = column.number(graph).round(graph, digits, how);
    if let Some((low, high)) = calendar {
        let (fitted, fits) = number.within(graph, &low.into(), &high.into());
        expr = Expr::call(Func::Within, [expr, Expr::integer(low), Expr::integer(high)]);
        number = fitted;
        null = graph.or(null, graph.not(fits));
    }
    if !has_more_digits && null == column.null {
        return None;
    }
    Some(Evaluated { expr, column: Column::new(Data::Number(number), null) })
}

/// The last step of an expression, if it gives different values for different arguments.
struct InvertibleStep<'e> {
    argument: &'e Expr,
    /// The step is invertible only on arguments with at most this many digits after the point.
    max_scale: u32,
}

impl InvertibleStep<'_> {
    /// A step that makes NULLs of its own, as a cast that may not fit does, loses those values.
    fn loses_nothing(&self, argument: &Column, result: &Column) -> bool {
        result.null == argument.null && result.as_constant().is_none() && argument.scale() <= self.max_scale
    }
}

fn invertible_step(expr: &Expr) -> Option<InvertibleStep<'_>> {
    let step = |argument, max_scale| Some(InvertibleStep { argument, max_scale });
    if expr.may_fail() {
        return None;
    }
    match expr.as_call()? {
        (
            Func::Add | Func::Subtract | Func::Text(TextFunc::Concat),
            [argument, Expr::Constant(_)] | [Expr::Constant(_), argument],
        )
        | (Func::Not | Func::Midnight | Func::Within, [argument, ..]) => step(argument, u32::MAX),
        (
            Func::Multiply,
            [argument, Expr::Constant(Constant::Number(factor, _))]
            | [Expr::Constant(Constant::Number(factor, _)), argument],
        ) if factor.bits() > 0 => step(argument, u32::MAX),
        (Func::Round { digits, .. }, [argument]) => step(argument, u32::try_from(digits).ok()?),
        (Func::Text(TextFunc::FromNumber { scale }), [argument]) => step(argument, scale),
        (Func::Divide { scale, .. }, [argument, Expr::Constant(Constant::Number(divisor, divisor_scale))])
            if divisor.bits() > 0 =>
        {
            // Dividends one unit apart must give quotients at least one unit apart.
            let all_digits = scale + divisor_scale;
            let stay_apart = |digits: &u32| divisor.magnitude() <= power_of_ten(all_digits - digits).magnitude();
            step(argument, (0..=all_digits).rfind(stay_apart)?)
        }
        _ => None,
    }
}
