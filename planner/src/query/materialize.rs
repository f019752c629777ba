//! Cuts the materialized views out of a query, so that each is computed whole and can be kept.
//!
//! This changes only cost. The policies have judged the query with its views written out, and that form is planned
//! wherever this one cannot be.

use std::sync::Arc;

use orq_catalog::{Schema, SqlError, SqlType};

use super::deep::Deep;
use crate::context::{TableRead, reads_of, reads_of_all};
use crate::logical::{ColumnId, Expr, MaterializedView, Names, Output, Plan, Query, Selection, Variant};
use crate::rewrite::{Rule, Rules, eager_projection, rewrite};
use crate::sql::{bind_variant, script};

/// A query whose materialized views are scans.
pub(super) struct WithViews {
    pub query: Deep<Query>,
    pub rules: Vec<Rule>,
    /// It reads all that its views do, also for columns that it does not use.
    pub reads: Vec<TableRead>,
}

/// A view's rows before any rewrite.
struct CutView {
    place: usize,
    plan: Plan,
    columns: Vec<ColumnId>,
}

/// Whether the policies have left the query as it is written. Thresholds and noise reach inside its views.
pub(super) fn is_unchanged(written: &Query, allowed: &Query) -> bool {
    pruned(written).computes_same_as(&pruned(allowed))
}

fn pruned(query: &Query) -> Query {
    let plan = eager_projection::apply(query.plan.clone(), &query.wanted(), &Rules::default());
    Query { plan, ..query.clone() }
}

/// Gives `None` if the query reads no view that can be kept.
pub(super) fn with_views(schema: &Schema, query: &script::Query, rules: &Rules) -> Result<Option<WithViews>, SqlError> {
    let mut query = bind_variant(schema, query, &Variant { marks_materialized: true, ..Variant::default() })?;
    let mut cut = Vec::new();
    query.plan = query.plan.rewrite(&mut |plan| cut_out(plan, schema, &query.names, &mut cut));
    if cut.is_empty() {
        return Ok(None);
    }
    let mut views = Vec::new();
    for mut view in cut {
        let meaning = meaning_of(schema, &mut view);
        // No rewrite reads an output's type or name.
        let output = |&id: &ColumnId| Output { name: String::new(), ty: SqlType::Boolean, expr: id.into() };
        let outputs = view.columns.iter().map(output).collect();
        let names = std::mem::take(&mut query.names);
        let Query { plan, outputs, names, .. } =
            rewrite(Query { plan: view.plan, outputs, selection: Selection::default(), names }, rules)?;
        query.names = names;
        let outputs = outputs.into_iter().map(|output| output.expr).collect();
        views.push(MaterializedView { name: schema.views[view.place].name.clone(), plan, outputs, meaning });
    }
    let mut query = rewrite(query, rules)?;
    let mut reads = reads_of_all(views.iter().map(|view| &view.plan).chain([&query.plan]));
    reads.retain(|read| read.table < schema.tables.len());
    query.names.materialized = Arc::new(views);
    Ok(Some(WithViews { query: Deep::new(query), rules: rules.fired(), reads }))
}

/// Puts a scan in the place of a marked view. One with a step that may fail stays, since rows and columns that the query
/// leaves out must raise nothing.
fn cut_out(plan: Plan, schema: &Schema, names: &Names, cut: &mut Vec<CutView>) -> Plan {
    let Plan::Filter { mut input, conditions } = plan else { return plan };
    let mark = if let [Expr::Column(mark)] = conditions[..] { names.views.get(&mark) } else { None };
    let Some(used) = mark else { return Plan::Filter { input, conditions } };
    let mut may_fail = false;
    for_each_expr(&mut input, &mut |expr| may_fail |= expr.may_fail() || expr.has_fallible_step());
    if may_fail {
        return *input;
    }
    let columns = Vec::from_iter(used.columns.iter().map(|(id, _)| *id));
    let scan = Plan::scan(schema.tables.len() + cut.len(), columns.iter().copied().zip(1..).collect());
    cut.push(CutView { place: used.view, plan: *input, columns });
    scan
}

/// Hashes the view's SQL, the tables that it reads, and each step as it is bound: the query around a view decides how
/// many digits its quotients keep.
fn meaning_of(schema: &Schema, view: &mut CutView) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    let mut add = |fact: String| _ = hasher.update(fact.as_bytes()).update(&[0]);
    for earlier in &schema.views[..=view.place] {
        add(format!("{:?} {:?} AS {}", earlier.name, earlier.columns, earlier.query));
    }
    for read in reads_of(&view.plan) {
        let table = &schema.tables[read.table];
        add(format!("{:?} {:?} {:?} {:?}", table.name, table.columns, table.keys, table.owner_column));
    }
    for_each_expr(&mut view.plan, &mut |expr| {
        let mut unvisited = vec![expr];
        while let Some(expr) = unvisited.pop() {
            orq_meter::spend(20);
            if let Some((func, args)) = expr.as_call() {
                add(format!("{func:?}"));
                unvisited.extend(args);
            }
        }
    });
    hasher.finalize().into()
}

fn for_each_expr(plan: &mut Plan, visit: &mut dyn FnMut(&Expr)) {
    for expr in plan.exprs_mut() {
        visit(expr);
    }
    for input in plan.inputs_mut() {
        for_each_expr(input, visit);
    }
}
