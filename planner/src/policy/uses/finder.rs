//! The state of the walk that finds the uses.

use std::collections::{BTreeMap, BTreeSet};

use super::lineage::Lineage;
use crate::logical::{ColumnId, ColumnSet, Names, RangeAnalysis};
use crate::policy::checker::PolicyChecker;

/// Walks a plan, and tells the checker of each use of a stored column.
pub(super) struct UseFinder<'a, 'b> {
    pub names: &'a Names,
    pub ranges: RangeAnalysis,
    pub checker: &'a mut PolicyChecker<'b>,
    /// The aggregates over one protected person's rows. They are that person's values still, and no free totals.
    pub personal: &'a ColumnSet,
    /// The branches of grouping sets reuse ids, so an entry holds only until the next branch is walked.
    pub lineages: BTreeMap<ColumnId, Lineage>,
    /// The columns of enclosing queries, which stand still while a subquery runs.
    pub outer: ColumnSet,
    /// How many scans have been walked.
    pub scans: usize,
}

/// What is known of a relation's rows.
#[derive(Clone, Default)]
pub(super) struct RowFacts {
    /// They are stored rows, or made of them without grouping.
    pub are_stored: bool,
    /// They are all the rows of some tables.
    pub are_whole: bool,
    /// Some were singled out by their position in an order that no owner granted.
    pub are_picked: bool,
    /// The tables that a count of these rows tells of.
    pub tables: BTreeSet<usize>,
}
