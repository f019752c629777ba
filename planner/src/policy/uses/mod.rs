//! Finds the uses that a query makes of stored columns.
//!
//! In one walk from the scans to the result, each column gets the [`Lineage`] of the stored columns that it was made
//! from, and every place that reads one tells the checker what it does with them.
//!
//! The matches on operators, functions and reducers have no default arm: a new one does not compile until its use is
//! decided here.

mod aggregates;
mod exprs;
mod lineage;
mod operators;

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::Operation;

use super::checker::PolicyChecker;
use crate::logical::{Bounds, ColumnId, ColumnSet, Names, Query};
use lineage::Lineage;

struct UseFinder<'a, 'b> {
    names: &'a Names,
    bounds: Bounds,
    checker: &'a mut PolicyChecker<'b>,
    /// The aggregates over one protected person's rows. They are that person's values still, and no free totals.
    personal: &'a ColumnSet,
    /// The branches of grouping sets reuse ids, so an entry holds only until the next branch is walked.
    lineages: BTreeMap<ColumnId, Lineage>,
    /// The columns of enclosing queries, which stand still while a subquery runs.
    outer: ColumnSet,
    /// How many scans have been walked.
    scans: usize,
}

/// What is known of a relation's rows.
#[derive(Clone, Default)]
struct Rows {
    /// They are stored rows, or made of them without grouping.
    are_stored: bool,
    /// They are all the rows of some tables.
    are_whole: bool,
    /// Some were singled out by their place, in an order that no owner granted.
    are_picked: bool,
    /// The tables that a count of these rows tells of.
    tables: BTreeSet<usize>,
}

/// Tells the checker all that the query does with stored columns.
pub(super) fn report(query: &mut Query, schema: &Schema, personal: &ColumnSet, checker: &mut PolicyChecker<'_>) {
    let wanted = query.wanted();
    let Query { plan, outputs, selection, names, .. } = query;
    let mut finder = UseFinder {
        names,
        bounds: Bounds::of_plan(plan, schema),
        checker,
        personal,
        lineages: BTreeMap::new(),
        outer: ColumnSet::new(),
        scans: 0,
    };
    finder.plan(plan);
    for output in outputs.iter() {
        let value = finder.lineage(&output.expr);
        finder.show(&value);
    }
    for key in &selection.order {
        // The analyst could sort by what is shown without anyone's help.
        if outputs.iter().all(|output| output.expr != key.expr) {
            finder.order_by(&key.expr);
        }
    }
    if selection.drops_rows() {
        for column in wanted {
            finder.pass(Operation::Limit, &column.into());
        }
    }
}
