//! Finds, from the filters of a bound plan, which parts of its table each scan must read.
//!
//! The walk hands a condition down from each operator to its inputs. A row on which that condition cannot be true,
//! whatever the columns that the row lacks hold, has no effect on the answer, present or absent. Dropping any term of
//! the condition keeps that true, so whatever is not understood here only reads more.

use std::collections::BTreeMap;

use orq_catalog::{Schema, Table};

use super::constant::Constant;
use super::expr::{ColumnId, ColumnSet, Expr};
use super::func::Func;
use super::part_filter::{OwnerSet, PartFilter};
use super::plan::{JoinKind, Plan};

/// A term is dropped once putting definitions into it has made it larger than this.
const MAX_TERM_SIZE: usize = 100_000;

/// Gives each scan of a table with an owner's column or partitions its filter.
pub fn prune_parts(plan: Plan, schema: &Schema) -> Plan {
    let has_labels = |table: &Table| table.owner_column.is_some() || table.partition_column.is_some();
    if !schema.tables.iter().any(has_labels) || !plan.tables().iter().any(|&table| has_labels(&schema.tables[table])) {
        return plan;
    }
    let mut pruner = Pruner { schema, filters: BTreeMap::new() };
    pruner.walk(&plan, Expr::TRUE);
    plan.rewrite(&mut |mut plan| {
        if let Plan::Scan { columns, parts, .. } = &mut plan
            && let Some(filter) = columns.first().and_then(|(id, _)| pruner.filters.get(id))
        {
            *parts = filter.clone();
        }
        plan
    })
}

struct Pruner<'a> {
    schema: &'a Schema,
    /// A scan goes by its first column. Its copies, such as those of grouping sets, get one filter and so stay equal.
    filters: BTreeMap<ColumnId, PartFilter>,
}

impl Pruner<'_> {
    fn walk(&mut self, plan: &Plan, condition: Expr) {
        match plan {
            Plan::Scan { table, columns, .. } => self.scan(&self.schema.tables[*table], columns, &condition),
            Plan::Values { .. } => {}
            Plan::Filter { input, conditions } => self.walk(input, together(condition, conditions)),
            Plan::Extend { input, columns } => self.walk(input, substituted(&condition, columns)),
            Plan::Join { kind: JoinKind::Inner, left, right, on } => {
                let condition = together(condition, on);
                self.walk(left, condition.clone());
                self.walk(right, condition);
            }
            Plan::Join { kind: JoinKind::Left, left, right, on } => {
                let right_columns = right.outputs();
                let of_left = self.preserved_side(left, &right_columns, &condition);
                let of_right = rejecting_nulls(&condition, &right_columns);
                self.walk(right, together(Expr::all([of_left, of_right]), on));
            }
            Plan::GroupJoin { left, right, on, .. } => {
                let of_left = self.preserved_side(left, &right.outputs(), &condition);
                self.walk(right, together(of_left, on));
            }
            Plan::Join { kind: JoinKind::Full, left, right, .. } => {
                self.walk(left, rejecting_nulls(&condition, &left.outputs()));
                self.walk(right, rejecting_nulls(&condition, &right.outputs()));
            }
            Plan::Aggregate { input, keys, .. } => {
                let of_keys = implied_on(&condition, &keys.iter().map(|(id, _)| *id).collect());
                self.walk(input, substituted(&of_keys, keys));
            }
            Plan::Window { input, partition, .. } => {
                self.walk(input, implied_on(&condition, &partition.iter().filter_map(Expr::as_column).collect()));
            }
            Plan::Limit { input, .. } | Plan::Privacy { input, .. } => self.walk(input, Expr::TRUE),
            Plan::Union { columns, inputs } => {
                let condition = implied_on(&condition, &columns.iter().copied().collect());
                for (input, exprs) in inputs {
                    let definitions = Vec::from_iter(columns.iter().copied().zip(exprs.iter().cloned()));
                    self.walk(input, substituted(&condition, &definitions));
                }
            }
        }
    }

    /// Walks the side whose rows a join keeps. Returns what holds of those of its rows that matter.
    fn preserved_side(&mut self, left: &Plan, right_columns: &ColumnSet, condition: &Expr) -> Expr {
        let of_left = implied_on(condition, &(&left.outputs() - right_columns));
        self.walk(left, of_left.clone());
        of_left
    }

    fn scan(&mut self, table: &Table, columns: &[(ColumnId, usize)], condition: &Expr) {
        let Some(&(first, _)) = columns.first() else { return };
        let id_at = |place: Option<usize>| columns.iter().find(|(_, at)| Some(*at) == place).map(|(id, _)| *id);
        let mut filter = PartFilter::ALL;
        if let Some(owner) = id_at(table.owner_column) {
            filter.owners = owners_where(condition, owner);
        }
        if let Some(value) = id_at(table.partition_column) {
            let of_value = implied(condition, &|term| term.only(&|column| column == value) && is_exact(term));
            filter.partitions = of_value.substitute(&[(value, PartFilter::VALUE.into())]);
        }
        if let Some(of_copy) = self.filters.get(&first) {
            filter = filter.or(of_copy);
        }
        self.filters.insert(first, filter);
    }
}

/// Returns a condition that is true wherever this one is, and is made of the comparisons that `keeps` picks.
fn implied(condition: &Expr, keeps: &impl Fn(&Expr) -> bool) -> Expr {
    match condition.as_call() {
        Some((func @ (Func::And | Func::Or), terms)) => {
            Expr::call(func, Vec::from_iter(terms.iter().map(|term| implied(term, keeps))))
        }
        _ if keeps(condition) => condition.clone(),
        _ => Expr::TRUE,
    }
}

fn implied_on(condition: &Expr, columns: &ColumnSet) -> Expr {
    implied(condition, &|term| term.within(columns))
}

fn substituted(condition: &Expr, definitions: &[(ColumnId, Expr)]) -> Expr {
    let terms = condition.terms(Func::And).into_iter().map(|term| term.substitute(definitions));
    Expr::all(terms.filter(|term| term.size() <= MAX_TERM_SIZE).map(|term| term.as_condition()))
}

/// Returns what the condition asks of one side of an outer join. A row that is not read may leave its match with
/// NULLs, so only terms that those fail as well are kept.
fn rejecting_nulls(condition: &Expr, columns: &ColumnSet) -> Expr {
    let terms = implied_on(condition, columns).terms(Func::And);
    Expr::all(terms.into_iter().filter(|term| term.with_nulls(columns).as_condition() == Expr::FALSE))
}

/// Adds an operator's own conditions. Where they equate two columns, each gets the other's comparisons with constants.
fn together(condition: Expr, own: &[Expr]) -> Expr {
    let mut condition = Expr::all(own.iter().cloned().chain([condition]));
    let mut equalities = Vec::new();
    for term in own {
        if let Some((Func::Equal, &[Expr::Column(a), Expr::Column(b)])) = term.as_call() {
            equalities.extend([(a, b), (b, a)]);
        }
    }
    for &(from, to) in equalities.iter().chain(equalities.iter().rev()) {
        let known = implied(&condition, &|term| compares_with_constants(term, from));
        if known != Expr::TRUE {
            condition = Expr::all([known.substitute(&[(from, to.into())]), condition]);
        }
    }
    condition
}

fn compares_with_constants(expr: &Expr, column: ColumnId) -> bool {
    match expr.as_call() {
        Some((Func::Not | Func::Equal | Func::Less | Func::Midnight, args)) => {
            args.iter().all(|arg| compares_with_constants(arg, column))
        }
        _ => expr.as_column() == Some(column) || expr.is_constant(),
    }
}

/// Whether the planner is sure to get the value that the parties would, to the last digit.
fn is_exact(expr: &Expr) -> bool {
    let Some((func, args)) = expr.as_call() else { return true };
    let is_approximate = matches!(
        func,
        Func::SquareRoot { .. } | Func::Math(_) | Func::Power | Func::Atan2 | Func::Log | Func::Correlation
    );
    !is_approximate && !expr.may_fail() && args.iter().all(is_exact)
}

/// Returns the owners for whom the condition may be true. Only plain comparisons with text narrow them, so a value that
/// stands for any, as in the review of a proposal, does not.
fn owners_where(condition: &Expr, owner: ColumnId) -> OwnerSet {
    let of_term = |term: &Expr| owners_where(term, owner);
    match condition.as_call() {
        Some((Func::And, terms)) => terms.iter().map(of_term).fold(OwnerSet::ALL, OwnerSet::intersection),
        Some((Func::Or, terms)) => terms.iter().map(of_term).fold(OwnerSet::NONE, OwnerSet::union),
        Some((Func::Not, [term])) => named_owner(term, owner).map_or(OwnerSet::ALL, OwnerSet::complement),
        _ if *condition == Expr::FALSE => OwnerSet::NONE,
        _ => named_owner(condition, owner).unwrap_or(OwnerSet::ALL),
    }
}

fn named_owner(term: &Expr, owner: ColumnId) -> Option<OwnerSet> {
    let (Func::Equal | Func::Same, [a, b]) = term.as_call()? else { return None };
    match (a, b) {
        (Expr::Column(column), Expr::Constant(Constant::Text(name)))
        | (Expr::Constant(Constant::Text(name)), Expr::Column(column)) => {
            (*column == owner).then(|| OwnerSet::of(name))
        }
        _ => None,
    }
}
