//! The stored columns that a query reads.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::OWNER;

use crate::logical::Plan;

/// The columns that a query needs of one table, by their places in the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRead {
    pub table: usize,
    pub columns: BTreeSet<usize>,
}

/// The stored columns that a plan scans, in the order of the schema.
pub(crate) fn reads_of(plan: &Plan) -> Vec<TableRead> {
    reads_of_all([plan])
}

pub(crate) fn reads_of_all<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> Vec<TableRead> {
    let mut reads: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    let mut unvisited = Vec::from_iter(plans);
    while let Some(plan) = unvisited.pop() {
        if let Plan::Scan { table, columns, .. } = plan {
            reads
                .entry(*table)
                .or_default()
                .extend(columns.iter().map(|(_, place)| *place).filter(|&place| place != OWNER));
        }
        unvisited.extend(plan.inputs());
    }
    reads.into_iter().map(|(table, columns)| TableRead { table, columns }).collect()
}
