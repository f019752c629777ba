//! From a logical plan to a graph of gates: each relational operator as an oblivious algorithm.
//!
//! Operators are lowered from the tables up, so each choice between algorithms sees the true rows, widths and keys of
//! its inputs.

mod aggregate;
mod analyst_finishes;
mod band_join;
mod block;
mod common_subplans;
mod condition;
mod deliver;
mod dependencies;
mod derived;
mod dual_sharing;
mod evaluate;
mod evaluate_at_source;
mod expansion;
mod group_both_sides;
mod group_by_domain;
mod group_join;
mod hash_keys;
mod join;
mod join_order;
mod key_check;
mod late_fetch;
mod lookup;
mod matcher;
mod merge_runs;
mod narrow_ranges;
mod order;
mod partial;
mod prices;
mod pull_up_predicates;
mod rank_text;
mod reduce_keys;
mod relation;
mod scan;
mod shallow_circuits;
mod sort_reuse;
mod top_k;
mod trim;
mod unique_join;
mod window;

use std::collections::BTreeSet;

use orq_catalog::{Schema, SqlError};
use orq_circuit::{Bit, Graph, Permutation};
use orq_cost::MAX_ROWS;

pub use analyst_finishes::{FinalKey, Finish, Formulas};
pub use deliver::{Delivery, Fault, Layout, ResultColumn};
pub use derived::Derived;
pub use order::FullSort;
pub use prices::Prices;
pub use shallow_circuits::shallow_rows;

use crate::context::Context;
use crate::explain::Operator;
use crate::logical::{ColumnId, ColumnSet, Expr, JoinKind, Names, Plan, columns_of};
use crate::rewrite::Rules;
use crate::rewrite::pre_aggregate::Aggregates;
use crate::value;
use relation::Relation;

type Result<T> = std::result::Result<T, SqlError>;

/// What is read of a relation. Lowering may rewrite it to read columns that it has prepared.
#[derive(Clone, Debug)]
struct Demand {
    exprs: Vec<Expr>,
    /// If given, the rows are only grouped by `exprs` and aggregated, so they need not all be formed.
    aggregates: Option<Aggregates>,
}

impl Demand {
    fn columns(&self) -> ColumnSet {
        let arguments = self.aggregates.iter().flatten().flat_map(|(_, aggregate)| aggregate.exprs());
        columns_of(self.exprs.iter().chain(arguments))
    }
}

pub struct Lowering<'a> {
    graph: &'a Graph,
    schema: &'a Schema,
    context: &'a Context<'a>,
    rules: &'a Rules,
    prices: Prices<'a>,
    names: Names,
    /// The rows of the largest table read so far or later.
    largest_table: usize,
    scanned: BTreeSet<usize>,
    /// Each stable sort with its key, for reuse.
    sorts: Vec<FullSort>,
    faults: Vec<(SqlError, Bit)>,
    current: usize,
    pub operators: Vec<Operator>,
    /// Sorts that a later query may need again.
    pub reusable: Vec<Permutation>,
    /// The schema's last tables, which earlier stages of the query have made.
    pub derived: &'a [Derived],
    /// Whether an online member may sort by this key in the clear.
    pub has_sorter: &'a dyn Fn(&orq_circuit::Nodes, &[Bit]) -> bool,
}

impl<'a> Lowering<'a> {
    pub fn new(
        graph: &'a Graph,
        schema: &'a Schema,
        context: &'a Context<'a>,
        rules: &'a Rules,
        prices: Prices<'a>,
        names: Names,
    ) -> Self {
        Lowering {
            graph,
            schema,
            context,
            rules,
            prices,
            names: names.knowing_dates(schema),
            largest_table: 0,
            scanned: BTreeSet::new(),
            sorts: Vec::new(),
            faults: Vec::new(),
            current: 0,
            operators: Vec::new(),
            reusable: Vec::new(),
            derived: &[],
            has_sorter: &|_, _| false,
        }
    }

    /// Runs `build` as one operator of the explained plan, which is charged for the nodes that it makes.
    fn operator(
        &mut self,
        name: &'static str,
        detail: String,
        inputs: &[usize],
        build: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        self.current = self.operators.len();
        self.operators.push(Operator::new(name, detail, inputs));
        self.graph.set_owner(self.current as u32);
        let mut relation = build(self)?;
        relation.operator = self.current;
        let operator = &mut self.operators[self.current];
        operator.rows = relation.rows;
        operator.width = relation.width();
        Ok(relation)
    }

    /// Names an algorithm that the current operator uses.
    fn note(&mut self, method: impl Into<String>) {
        let methods = &mut self.operators[self.current].methods;
        let method = method.into();
        if !methods.contains(&method) {
            methods.push(method);
        }
    }

    /// The plan's rows with the `wanted` columns.
    fn lower(&mut self, plan: Plan, wanted: &ColumnSet) -> Result<Relation> {
        let mut demand = Demand { exprs: wanted.iter().map(|&column| column.into()).collect(), aggregates: None };
        Ok(self.lower_for(plan, &mut demand)?.keeping(wanted))
    }

    fn lower_for(&mut self, mut plan: Plan, demand: &mut Demand) -> Result<Relation> {
        if matches!(plan, Plan::Join { kind: JoinKind::Inner, .. }) {
            return self.block(plan, demand);
        }
        let wanted = demand.columns();
        let needed: ColumnSet = plan.reads().union(&wanted).copied().collect();
        match plan {
            Plan::Scan { table, columns } => {
                self.operator("Scan", self.schema.tables[table].name.clone(), &[], |this| {
                    Ok(this.scan_any(table, &columns))
                })
            }
            Plan::Values { columns, rows } => {
                self.operator("Values", String::new(), &[], |this| Ok(this.values(&columns, &rows)))
            }
            Plan::Filter { input, conditions } if conditions.iter().any(Expr::may_fail) => {
                // These must stay above the joins, but their parts that cannot fail need not.
                let columns = wanted.iter().map(|&column| Expr::from(column));
                let mut inner = Demand { exprs: conditions.iter().cloned().chain(columns).collect(), aggregates: None };
                let input = self.lower_for(*input, &mut inner)?;
                self.filter_operator(input, &inner.exprs[..conditions.len()], &wanted)
            }
            Plan::Filter { input, conditions } => {
                let input = self.lower(*input, &needed)?;
                self.filter_operator(input, &conditions, &wanted)
            }
            Plan::Extend { input, columns } => {
                let input = self.lower(*input, &needed)?;
                self.compute_operator(input, &columns, &wanted)
            }
            Plan::Join { kind, left, right, on } => {
                let left = self.lower(*left, &needed)?;
                let right = self.lower(*right, &needed)?;
                self.join_operator(kind, left, right, &on, &wanted)
            }
            Plan::GroupJoin { left, right, on, aggregates } => {
                let left = self.lower(*left, &needed)?;
                let mut inner = Demand { exprs: on, aggregates: Some(aggregates) };
                let right = self.lower_for(*right, &mut inner)?;
                self.group_join_operator(left, right, &inner.exprs, &inner.aggregates.unwrap_or_default(), &wanted)
            }
            Plan::Aggregate { input, keys, aggregates } => {
                let (ids, exprs): (Vec<ColumnId>, Vec<Expr>) = keys.into_iter().unzip();
                let mut inner = Demand { exprs, aggregates: Some(aggregates) };
                let input = self.lower_for(*input, &mut inner)?;
                let keys: Vec<(ColumnId, Expr)> = ids.into_iter().zip(inner.exprs).collect();
                self.aggregate_operator(input, &keys, &inner.aggregates.unwrap_or_default(), &wanted)
            }
            Plan::Window { input, partition, order, calls } => {
                let input = self.lower(*input, &needed)?;
                let detail = self.describe_columns(calls.iter().map(|(id, _)| *id));
                self.operator("Window", detail, &[input.operator], |this| {
                    Ok(this.window(input, &partition, &order, &calls)?.keeping(&wanted))
                })
            }
            Plan::Limit { input, selection } => {
                let input = self.lower(*input, &needed)?;
                self.operator("Limit", self.describe_selection(&selection), &[input.operator], |this| {
                    this.select_rows(input, &selection, &wanted)
                })
            }
            Plan::Union { columns, inputs } => self.union(&columns, inputs),
        }
    }

    fn describe_columns(&self, columns: impl Iterator<Item = ColumnId>) -> String {
        self.names.describe_all(&columns.map(Expr::from).collect::<Vec<_>>(), ", ")
    }

    fn filter_operator(&mut self, input: Relation, conditions: &[Expr], wanted: &ColumnSet) -> Result<Relation> {
        let detail = self.names.describe_all(conditions, " AND ");
        self.operator("Filter", detail, &[input.operator], |this| Ok(this.filter(input, conditions)?.keeping(wanted)))
    }

    fn compute_operator(
        &mut self,
        mut input: Relation,
        columns: &[(ColumnId, Expr)],
        wanted: &ColumnSet,
    ) -> Result<Relation> {
        let detail = self.names.describe_all(columns.iter().map(|(_, expr)| expr), ", ");
        self.operator("Compute", detail, &[input.operator], |this| {
            for (id, expr) in columns.iter() {
                this.define(&mut input, *id, expr)?;
            }
            Ok(input.keeping(wanted))
        })
    }

    fn union(&mut self, columns: &[ColumnId], inputs: Vec<(Plan, Vec<Expr>)>) -> Result<Relation> {
        let mut parts = Vec::new();
        for (input, exprs) in inputs {
            parts.push((self.lower(input, &columns_of(&exprs))?, exprs));
        }
        let operators: Vec<usize> = parts.iter().map(|(part, _)| part.operator).collect();
        self.operator("Union", String::new(), &operators, |this| {
            for (part, exprs) in &mut parts {
                part.columns = columns.iter().copied().zip(this.evaluate_all(part, exprs)?).collect();
            }
            this.concat(&parts.iter().map(|(part, _)| part).collect::<Vec<_>>())
        })
    }

    /// All the parts' rows. A column that a part lacks is NULL there.
    fn concat(&mut self, parts: &[&Relation]) -> Result<Relation> {
        let mut all = self.relation(within_row_limit(parts.iter().map(|part| part.rows as u128).sum())?);
        all.bound = parts.iter().map(|part| part.bound).sum();
        all.valid = self.graph.concat(&parts.iter().map(|part| (part.valid, part.rows)).collect::<Vec<_>>());
        for id in parts.iter().flat_map(|part| part.columns.keys()).collect::<BTreeSet<_>>() {
            let null = value::Column::NULL;
            let pieces: Vec<_> = parts.iter().map(|part| (part.columns.get(id).unwrap_or(&null), part.rows)).collect();
            let column = value::concat(self.graph, &pieces);
            self.check_width(&column, &(*id).into())?;
            all.add(*id, column);
        }
        Ok(all)
    }
}

fn within_row_limit(rows: u128) -> Result<usize> {
    let too_many = || SqlError::limit(format!("a step would have {rows} rows, over the limit of {MAX_ROWS}"));
    usize::try_from(rows).ok().filter(|&rows| rows <= MAX_ROWS).ok_or_else(too_many)
}
