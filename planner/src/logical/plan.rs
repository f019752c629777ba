//! The tree of relational operators, and the walks over it.

use std::collections::BTreeSet;

use orq_meter::spend;

use super::aggregate::Aggregate;
use super::constant::Constant;
use super::expr::{ColumnId, ColumnSet, Expr, columns_of};
use super::func::Func;
use super::order::{Selection, SortKey};
use super::part_filter::PartFilter;
use super::privacy::PrivacyStep;
use super::window::WindowCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
}

/// A relational operator with its inputs. Until the query is decorrelated, the right side of a join may read the left
/// side's columns.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    /// Reads a table. Each column comes with its position in that table.
    Scan {
        table: usize,
        columns: Vec<(ColumnId, usize)>,
        parts: PartFilter,
    },
    Values {
        columns: Vec<ColumnId>,
        rows: Vec<Vec<Constant>>,
    },
    Filter {
        input: Box<Plan>,
        conditions: Vec<Expr>,
    },
    /// Adds computed columns to those of its input.
    Extend {
        input: Box<Plan>,
        columns: Vec<(ColumnId, Expr)>,
    },
    Join {
        kind: JoinKind,
        left: Box<Plan>,
        right: Box<Plan>,
        on: Vec<Expr>,
    },
    /// Gives each left row aggregates over the right rows that match it. Every subquery becomes one.
    GroupJoin {
        left: Box<Plan>,
        right: Box<Plan>,
        on: Vec<Expr>,
        aggregates: Vec<(ColumnId, Aggregate)>,
    },
    /// Groups its input. With no keys, it always has one row.
    Aggregate {
        input: Box<Plan>,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Vec<(ColumnId, Aggregate)>,
    },
    Window {
        input: Box<Plan>,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<(ColumnId, WindowCall)>,
    },
    Limit {
        input: Box<Plan>,
        selection: Selection,
    },
    /// `UNION ALL`. Each input has an expression for each column.
    Union {
        columns: Vec<ColumnId>,
        inputs: Vec<(Plan, Vec<Expr>)>,
    },
    Privacy {
        input: Box<Plan>,
        step: PrivacyStep,
    },
}

fn ids<T>(defined: &[(ColumnId, T)]) -> impl Iterator<Item = ColumnId> + '_ {
    defined.iter().map(|(id, _)| *id)
}

impl Default for Plan {
    /// Returns one row of no columns.
    fn default() -> Plan {
        Plan::Values { columns: Vec::new(), rows: vec![Vec::new()] }
    }
}

impl Plan {
    /// Reads all parts of a table.
    pub fn scan(table: usize, columns: Vec<(ColumnId, usize)>) -> Plan {
        Plan::Scan { table, columns, parts: PartFilter::ALL }
    }

    pub fn filter(self, conditions: impl IntoIterator<Item = Expr>) -> Plan {
        let conditions = Expr::all(conditions).as_condition().terms(Func::And);
        if conditions.is_empty() { self } else { Plan::Filter { input: Box::new(self), conditions } }
    }

    pub fn extend(self, columns: Vec<(ColumnId, Expr)>) -> Plan {
        if columns.is_empty() { self } else { Plan::Extend { input: Box::new(self), columns } }
    }

    pub fn join(self, kind: JoinKind, right: Plan, on: Vec<Expr>) -> Plan {
        let on = Expr::all(on).as_condition().terms(Func::And);
        Plan::Join { kind, left: Box::new(self), right: Box::new(right), on }
    }

    pub fn group_join(self, right: Plan, on: Vec<Expr>, aggregates: Vec<(ColumnId, Aggregate)>) -> Plan {
        Plan::GroupJoin { left: Box::new(self), right: Box::new(right), on, aggregates }
    }

    pub fn aggregate(self, keys: Vec<(ColumnId, Expr)>, aggregates: Vec<(ColumnId, Aggregate)>) -> Plan {
        Plan::Aggregate { input: Box::new(self), keys, aggregates }
    }

    pub fn window(self, partition: Vec<Expr>, order: Vec<SortKey>, calls: Vec<(ColumnId, WindowCall)>) -> Plan {
        Plan::Window { input: Box::new(self), partition, order, calls }
    }

    pub fn privacy(self, step: PrivacyStep) -> Plan {
        Plan::Privacy { input: Box::new(self), step }
    }

    /// Takes a tree of inner joins apart.
    pub fn flatten(self, tables: &mut Vec<Plan>, conditions: &mut Vec<Expr>) {
        match self {
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                left.flatten(tables, conditions);
                right.flatten(tables, conditions);
                conditions.extend(on);
            }
            table => tables.push(table),
        }
    }

    pub fn inputs(&self) -> Vec<&Plan> {
        spend(8);
        match self {
            Plan::Scan { .. } | Plan::Values { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Extend { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window { input, .. }
            | Plan::Limit { input, .. }
            | Plan::Privacy { input, .. } => vec![input],
            Plan::Join { left, right, .. } | Plan::GroupJoin { left, right, .. } => vec![left, right],
            Plan::Union { inputs, .. } => inputs.iter().map(|(input, _)| input).collect(),
        }
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        spend(8);
        match self {
            Plan::Scan { .. } | Plan::Values { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Extend { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window { input, .. }
            | Plan::Limit { input, .. }
            | Plan::Privacy { input, .. } => vec![input],
            Plan::Join { left, right, .. } | Plan::GroupJoin { left, right, .. } => vec![left, right],
            Plan::Union { inputs, .. } => inputs.iter_mut().map(|(input, _)| input).collect(),
        }
    }

    pub fn map_inputs(mut self, change: &mut dyn FnMut(Plan) -> Plan) -> Plan {
        for input in self.inputs_mut() {
            *input = change(std::mem::take(input));
        }
        self
    }

    /// Changes every operator, inputs first.
    pub fn rewrite(self, change: &mut dyn FnMut(Plan) -> Plan) -> Plan {
        let plan = self.map_inputs(&mut |input| input.rewrite(change));
        change(plan)
    }

    /// This operator's own expressions.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Plan::Scan { .. } | Plan::Values { .. } => Vec::new(),
            Plan::Filter { conditions, .. } | Plan::Join { on: conditions, .. } => conditions.iter_mut().collect(),
            Plan::Extend { columns, .. } => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Plan::GroupJoin { on, aggregates, .. } => {
                on.iter_mut().chain(aggregates.iter_mut().flat_map(|(_, call)| call.exprs_mut())).collect()
            }
            Plan::Aggregate { keys, aggregates, .. } => {
                let arguments = aggregates.iter_mut().flat_map(|(_, call)| call.exprs_mut());
                keys.iter_mut().map(|(_, key)| key).chain(arguments).collect()
            }
            Plan::Window { partition, order, calls, .. } => {
                let mut exprs: Vec<&mut Expr> =
                    partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)).collect();
                for (_, call) in calls {
                    if let WindowCall::Aggregate(aggregate, frame) = call {
                        exprs.extend(aggregate.exprs_mut().chain(frame.values_mut()));
                    }
                }
                exprs
            }
            Plan::Limit { selection, .. } => selection.order.iter_mut().map(|key| &mut key.expr).collect(),
            Plan::Union { inputs, .. } => inputs.iter_mut().flat_map(|(_, exprs)| exprs).collect(),
            Plan::Privacy { step, .. } => step.exprs_mut(),
        }
    }

    /// Returns the columns that this operator's own expressions read.
    pub fn reads(&mut self) -> ColumnSet {
        columns_of(self.exprs_mut().into_iter().map(|expr| &*expr))
    }

    /// Changes this operator's own expressions.
    pub fn map_exprs(mut self, change: &mut dyn FnMut(&Expr) -> Expr) -> Plan {
        for expr in self.exprs_mut() {
            *expr = change(expr);
        }
        self
    }

    /// Returns the columns that the plan's rows have.
    pub fn outputs(&self) -> ColumnSet {
        let mut columns = Vec::new();
        self.gather_outputs(&mut columns);
        spend(10 + 2 * columns.len());
        columns.into_iter().collect()
    }

    fn gather_outputs(&self, into: &mut Vec<ColumnId>) {
        spend(2);
        match self {
            Plan::Scan { columns, .. } => into.extend(ids(columns)),
            Plan::Values { columns, .. } | Plan::Union { columns, .. } => into.extend(columns),
            Plan::Aggregate { keys, aggregates, .. } => into.extend(ids(keys).chain(ids(aggregates))),
            Plan::Filter { input, .. } | Plan::Limit { input, .. } => input.gather_outputs(into),
            Plan::Extend { input, columns } => {
                input.gather_outputs(into);
                into.extend(ids(columns));
            }
            Plan::Join { left, right, .. } => {
                left.gather_outputs(into);
                right.gather_outputs(into);
            }
            Plan::GroupJoin { left, aggregates, .. } => {
                left.gather_outputs(into);
                into.extend(ids(aggregates));
            }
            Plan::Window { input, calls, .. } => {
                input.gather_outputs(into);
                into.extend(ids(calls));
            }
            Plan::Privacy { input, step: PrivacyStep::Cap(_) } => input.gather_outputs(into),
            Plan::Privacy { input, step: PrivacyStep::Draw(draws) } => {
                input.gather_outputs(into);
                into.extend(ids(draws));
            }
            Plan::Privacy { step: PrivacyStep::Release(release), .. } => into.extend(ids(&release.columns)),
        }
    }

    /// Returns the columns that the plan reads from an enclosing query.
    pub fn outer_columns(&mut self) -> ColumnSet {
        let mut outer = self.reads();
        let inputs = self.inputs_mut();
        let supplied: Vec<ColumnSet> = inputs.iter().map(|input| input.outputs()).collect();
        outer.retain(|column| !supplied.iter().any(|outputs| outputs.contains(column)));
        let mut below: Vec<ColumnSet> = inputs.into_iter().map(Plan::outer_columns).collect();
        if matches!(self, Plan::Join { .. } | Plan::GroupJoin { .. }) {
            below[1].retain(|column| !supplied[0].contains(column));
        }
        outer.extend(below.into_iter().flatten());
        outer
    }

    /// Counts the operators in the plan.
    pub fn operators(&self) -> usize {
        1 + self.inputs().into_iter().map(Plan::operators).sum::<usize>()
    }

    /// Returns the tables that the plan reads, by their positions in the schema.
    pub fn tables(&self) -> BTreeSet<usize> {
        match self {
            Plan::Scan { table, .. } => [*table].into(),
            _ => self.inputs().into_iter().flat_map(Plan::tables).collect(),
        }
    }

    /// Whether the plan's shape alone shows that it has no second row.
    pub fn has_at_most_one_row(&self) -> bool {
        match self {
            Plan::Aggregate { keys, .. } => keys.is_empty(),
            Plan::Limit { input, selection } => {
                selection.count.is_some_and(|count| count <= 1) || input.has_at_most_one_row()
            }
            Plan::Values { rows, .. } => rows.len() <= 1,
            Plan::Filter { input, .. } | Plan::Extend { input, .. } | Plan::GroupJoin { left: input, .. } => {
                input.has_at_most_one_row()
            }
            _ => false,
        }
    }
}
