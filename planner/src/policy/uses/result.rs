//! Starts the walk, and finds the uses that the query's result makes.

use std::collections::BTreeMap;

use orq_policy::Operation;

use super::finder::UseFinder;
use crate::logical::{ColumnSet, Query, RangeAnalysis};
use crate::policy::checker::PolicyChecker;

/// Tells the checker all that the query does with stored columns.
pub fn report(query: &mut Query, ranges: RangeAnalysis, personal: &ColumnSet, checker: &mut PolicyChecker<'_>) {
    let wanted = query.wanted();
    let Query { plan, outputs, selection, names, .. } = query;
    let mut finder =
        UseFinder { names, ranges, checker, personal, lineages: BTreeMap::new(), outer: ColumnSet::new(), scans: 0 };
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
            finder.note_passing(Operation::Limit, &column.into());
        }
    }
}
