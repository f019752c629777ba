//! The analyst does the last steps of a query that can be undone from its result, and its last sort.
//!
//! Sound because the parties send only values that the result determines: each is an output, or what is left of one
//! without steps that lose nothing. A mean is neither, so it is divided under MPC unless its sum and its count are both
//! outputs. Rows that the analyst sorts leave as those of a query with no order do, so their ties stay shuffled.
//! The parties drop gates for it, and sort by the valid bit alone.

use orq_catalog::{Schema, SqlError, SqlType, Table};

use super::deliver::{Layout, ResultColumn};
use super::derived::stored;
use super::relation::Relation;
use super::{Lowering, Result};
use crate::context::Context;
use crate::logical::{
    self, ColumnId, Constant, Expr, Func, Names, Output, Rounding, Selection, SortKey, TextFunc, columns_of,
    power_of_ten,
};
use crate::plan::Plan;
use crate::rewrite::{Rule, Rules};
use crate::schedule::Ending;
use crate::value::{Column, Data};

/// What is left to the analyst once the planes have arrived.
#[derive(Clone, Debug, Default)]
pub struct Finish {
    pub formulas: Option<Box<Formulas>>,
    pub order: Vec<FinalKey>,
}

/// The values of [`Layout::Computed`], as a query of one table.
#[derive(Clone, Debug)]
pub struct Formulas {
    pub table: Table,
    /// How each of the table's columns is read from the planes.
    pub operands: Vec<ResultColumn>,
    query: logical::Query,
}

#[derive(Clone, Debug)]
pub struct FinalKey {
    pub column: ResultColumn,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Formulas {
    /// For the context's one table. It delivers each row in its place.
    pub fn plan(&self, context: &Context<'_>) -> std::result::Result<Plan, SqlError> {
        let (views, indexes, text_bytes) = Default::default();
        let schema = Schema { tables: vec![self.table.clone()], views, indexes, text_bytes };
        let query = &self.query;
        context.budget.within(|| {
            crate::plan::build(&schema, context, &Rules::default(), query.names.clone(), Ending::Deliver, |lowering| {
                lowering.deliver(query.plan.clone(), &query.outputs, None)
            })
        })
    }
}

/// An output, and then what is left of it as each step that loses nothing is taken off.
type Layers = Vec<(Expr, Column)>;

/// A result as the columns that the parties send, and expressions that name those by their places.
#[derive(Default)]
pub(super) struct Division {
    sent: Vec<(Expr, Column)>,
    outputs: Vec<Expr>,
    order: Vec<(SortKey, SqlType)>,
}

/// The one argument of a step that gives different values for different ones, if that has at most so many digits
/// after the point.
fn undone(expr: &Expr) -> Option<(&Expr, u32)> {
    use Expr::Constant as Is;
    let (inner, digits) = match expr.as_call().filter(|_| !expr.may_fail())? {
        (Func::Add | Func::Subtract | Func::Text(TextFunc::Concat), [inner, Is(_)] | [Is(_), inner])
        | (Func::Not | Func::Midnight | Func::Within, [inner, ..]) => (inner, u32::MAX),
        (Func::Multiply, [inner, Is(Constant::Number(by, _))] | [Is(Constant::Number(by, _)), inner])
            if by.bits() > 0 =>
        {
            (inner, u32::MAX)
        }
        (Func::Round { digits, .. }, [inner]) => (inner, u32::try_from(digits).ok()?),
        (Func::Text(TextFunc::FromNumber { scale }), [inner]) => (inner, scale),
        // Dividends one unit apart must give quotients at least one unit apart.
        (Func::Divide { scale, .. }, [inner, Is(Constant::Number(by, own))]) if by.bits() > 0 => {
            let is_apart = |digits: &u32| by.magnitude() <= power_of_ten(scale + own - digits).magnitude();
            (inner, (0..=scale + own).rfind(is_apart)?)
        }
        _ => return None,
    };
    Some((inner, digits))
}

/// The type that shows a column's values as they are.
pub(super) fn own_type(column: &Column) -> SqlType {
    match &column.data {
        Data::Absent | Data::Boolean(_) => SqlType::Boolean,
        Data::Coded(entries, _) if matches!(entries.first(), Some(Constant::Number(..))) => {
            SqlType::Numeric { scale: column.scale() }
        }
        Data::Number(number) => SqlType::Numeric { scale: number.scale },
        Data::Coded(..) | Data::Text(_) | Data::Ranked(..) => SqlType::Text { max_bytes: u32::MAX },
    }
}

impl Division {
    /// The parties send each output as it is.
    fn whole(layers: &[Layers]) -> Division {
        let outputs = (0..layers.len() as u32).map(|place| ColumnId(place).into()).collect();
        Division { sent: layers.iter().map(|layers| layers[0].clone()).collect(), outputs, order: Vec::new() }
    }

    /// The parties send the least. They have what they sort by anyway, so an output is not taken apart below that.
    fn least(layers: &[Layers], sorted_by: &[SortKey]) -> Division {
        let core = |output: usize| {
            let is_key = |(expr, _): &&(Expr, Column)| sorted_by.iter().any(|key| key.expr == *expr);
            layers[output].iter().find(is_key).unwrap_or(&layers[output][layers[output].len() - 1])
        };
        let mut smallest_first = Vec::from_iter(0..layers.len());
        smallest_first.sort_by_key(|&output| core(output).0.size());
        let mut division = Division { outputs: vec![Expr::NULL; layers.len()], ..Division::default() };
        for output in smallest_first {
            let (expr, column) = &layers[output][0];
            // A constant has no planes to send.
            let is_constant = column.as_constant().is_some();
            if is_constant || division.formula(expr).is_none() {
                division.sent.push(if is_constant { &layers[output][0] } else { core(output) }.clone());
            }
            let last = ColumnId(division.sent.len().saturating_sub(1) as u32).into();
            division.outputs[output] = division.formula(expr).filter(|_| !is_constant).unwrap_or(last);
        }
        division
    }

    /// The expression on the columns that are sent, if it reads no others.
    fn formula(&self, expr: &Expr) -> Option<Expr> {
        let mut is_known = true;
        let formula = expr.replace(&mut |part| {
            let found = self.sent.iter().position(|(sent, _)| sent == part);
            is_known &= found.is_some() || part.as_column().is_none();
            found.map(|place| self.sent[place].1.as_constant().map_or(ColumnId(place as u32).into(), Expr::Constant))
        });
        (is_known && !formula.may_fail()).then_some(formula)
    }

    /// The outputs and keys that are not just sent.
    fn computed(&self) -> impl Iterator<Item = &Expr> {
        self.outputs.iter().chain(self.order.iter().map(|(key, _)| &key.expr)).filter(|it| it.as_column().is_none())
    }
}

impl Lowering<'_> {
    /// The output as its type shows it, if that loses something: further digits, or a day outside the calendar.
    fn as_shown(&self, expr: &Expr, column: &Column, ty: SqlType) -> Option<(Expr, Column)> {
        let graph = self.graph;
        let digits = ty.scale() as i32;
        let how = Rounding::Nearest;
        let calendar = ty.unit_range().filter(|_| matches!(ty, SqlType::Date | SqlType::Timestamp));
        if column.scale() <= ty.scale() && calendar.is_none() {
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
        (column.scale() > ty.scale() || null != column.null).then(|| (expr, Column::new(Data::Number(number), null)))
    }

    fn layers(&mut self, rows: &Relation, expr: &Expr, ty: SqlType) -> Result<Layers> {
        let steps = Vec::from_iter(std::iter::successors(undone(expr), |(inner, _)| undone(inner)));
        let exprs = Vec::from_iter([expr].into_iter().chain(steps.iter().map(|(inner, _)| *inner)).cloned());
        // A quotient may be too wide to stand alone.
        let columns = self.evaluate_all(rows, &exprs).or_else(|_| self.evaluate_all(rows, &exprs[..1]))?;
        if let Some(shown) = self.as_shown(expr, &columns[0], ty) {
            return Ok(vec![shown]);
        }
        // A step that makes NULLs of its own, as a cast that may not fit does, loses those values.
        let loses_nothing = |(pair, (_, digits)): &(&[Column], &(&Expr, u32))| {
            pair[0].null == pair[1].null && pair[0].as_constant().is_none() && pair[1].scale() <= *digits
        };
        let depth = columns.windows(2).zip(&steps).take_while(loses_nothing).count();
        Ok(exprs.into_iter().zip(columns).take(1 + depth).collect())
    }

    /// Divides the outputs between the parties and the analyst, who also takes the selection's order if it can. Gives
    /// the columns to send, which are added to the rows.
    pub(super) fn divide(
        &mut self,
        rows: &mut Relation,
        (exprs, outputs): (&[Expr], &[Output]),
        selection: Option<&mut Selection>,
    ) -> Result<(Vec<Expr>, Division)> {
        let layers = exprs.iter().zip(outputs).map(|(expr, output)| self.layers(rows, expr, output.ty));
        let layers: Vec<Layers> = layers.collect::<Result<_>>()?;
        let mut division = Division::whole(&layers);
        if let Some(selection) = selection.filter(|_| self.rules.allows(Rule::AnalystFinishes)) {
            let least = self.with_order(rows, Division::least(&layers, &[]), selection)?;
            let least = least.unwrap_or_else(|| Division::least(&layers, &selection.order));
            let fits = |id: &ColumnId| stored(String::new(), &least.sent[id.0 as usize].1, self.graph).is_ok();
            let gains = least.computed().count() + least.order.len() + layers.len() - least.sent.len() > 0;
            if gains && columns_of(least.computed()).iter().all(fits) && self.rules.fire(Rule::AnalystFinishes) {
                let computed = outputs.iter().zip(&least.outputs).filter(|(_, expr)| expr.as_column().is_none());
                let names = Vec::from_iter(computed.map(|(output, _)| orq_error::escape_controls(&output.name)));
                if !names.is_empty() {
                    self.note(format!("the analyst computes {}", names.join(", ")));
                }
                if !least.order.is_empty() {
                    self.note("the analyst sorts");
                    selection.order.clear();
                }
                division = least;
            }
        }
        let add = |(expr, column): &(Expr, Column)| {
            expr.as_column().map(Expr::from).unwrap_or_else(|| {
                let id = self.names.holding(expr);
                rows.add(id, column.clone());
                id.into()
            })
        };
        Ok((division.sent.iter().map(add).collect(), division))
    }

    /// The division with the selection's order, if that drops no rows and follows from what is sent.
    fn with_order(&mut self, rows: &Relation, division: Division, selection: &Selection) -> Result<Option<Division>> {
        let mut order = Vec::new();
        for key in &selection.order {
            let may_move = !selection.drops_rows() && rows.rows > 1 && !key.expr.may_fail();
            let Some(expr) = division.formula(&key.expr).filter(|_| may_move) else { return Ok(None) };
            let column = self.evaluate(rows, &key.expr)?;
            order.push((SortKey { expr, ..key.clone() }, own_type(&column)));
        }
        Ok(Some(Division { order, ..division }))
    }

    /// The result's columns, and what the analyst does to get them. `sent` are the columns as they leave, each with
    /// its place among the planes.
    pub(super) fn finish(
        &self,
        division: &Division,
        outputs: &[Output],
        sent: &[(Column, std::ops::Range<usize>)],
    ) -> Result<(Vec<ResultColumn>, Finish)> {
        let mut computed = Vec::new();
        let mut read = |name: &str, ty: SqlType, expr: &Expr| {
            let (layout, planes) = match expr.as_column().map(|id| &sent[id.0 as usize]) {
                Some((column, planes)) => (self.layout(column, ty).0, planes.clone()),
                None => {
                    computed.push(Output { name: name.to_owned(), ty, expr: expr.clone() });
                    (Layout::Computed(computed.len() - 1), 0..0)
                }
            };
            ResultColumn { name: name.to_owned(), ty, layout, planes }
        };
        let columns = outputs.iter().zip(&division.outputs).map(|(it, expr)| read(&it.name, it.ty, expr)).collect();
        let key = |&(SortKey { ref expr, descending, nulls_first }, ty): &(SortKey, SqlType)| FinalKey {
            column: read("", ty, expr),
            descending,
            nulls_first,
        };
        let order = division.order.iter().map(key).collect();

        let ids = columns_of(division.computed());
        let mut names = Names::default();
        names.functions = self.names.functions.clone();
        for (expr, _) in division.sent.iter() {
            _ = names.fresh(self.names.describe(expr));
        }
        let mut stored_columns = Vec::new();
        let mut operands = Vec::new();
        for &id in &ids {
            let column = stored(names.describe(&id.into()), &sent[id.0 as usize].0, self.graph)?;
            operands.push(read(&column.name, column.ty, &id.into()));
            stored_columns.push(column);
        }
        let (name, keys, checks, foreign_keys, inserters) = Default::default();
        let table = Table { name, columns: stored_columns, keys, checks, foreign_keys, inserters };
        let plan = logical::Plan::Scan { table: 0, columns: ids.into_iter().zip(0..).collect() };
        let query = logical::Query { plan, outputs: computed, selection: Selection::default(), names };
        let formulas = (!query.outputs.is_empty()).then(|| Box::new(Formulas { table, operands, query }));
        Ok((columns, Finish { formulas, order }))
    }
}
