//! What the operators of one plan share.

use std::collections::BTreeMap;

use orq_catalog::Schema;
use orq_circuit::{Bit, Graph};

use super::derived_table::DerivedTable;
use super::recorder::Recorder;
use super::relation::Relation;
use super::scalar::Evaluator;
use super::scan::Scanner;
use super::sort::{HasAgent, Sorter};
use crate::context::Context;
use crate::logical::Names;
use crate::physical::Optimizer;
use crate::rewrite::Rules;
use crate::schedule::StoredView;
use crate::value::Column;

/// An operator that needs several of these parts takes them all. Any other takes just what it needs.
pub struct Lowering<'a> {
    pub graph: &'a Graph,
    pub context: &'a Context<'a>,
    pub rules: &'a Rules,
    pub optimizer: &'a Optimizer<'a>,
    /// The recorder has the physical plan so far.
    pub recorder: &'a Recorder<'a>,
    /// The scanner knows the tables, and which of them have been read.
    pub scanner: Scanner<'a>,
    /// The evaluator has the columns' names, and the faults that the query may raise.
    pub evaluator: Evaluator<'a>,
    /// The sorter has the sorts so far, for reuse.
    pub sorter: Sorter<'a>,
    /// Each release so far has its rows and its columns, under its number.
    pub releases: BTreeMap<usize, (Relation, Vec<Column>)>,
    /// These are the materialized views so far.
    pub views: Vec<StoredView>,
    /// Each of these is set if some join has more rows than the stated bound.
    pub overflows: Vec<Bit>,
}

impl<'a> Lowering<'a> {
    /// The schema ends with the `derived` tables.
    pub fn new(
        recorder: &'a Recorder<'a>,
        optimizer: &'a Optimizer<'a>,
        context: &'a Context<'a>,
        schema: &'a Schema,
        derived: &'a [DerivedTable],
        has_agent: &'a HasAgent<'a>,
        names: Names,
    ) -> Lowering<'a> {
        let graph = recorder.graph;
        let rules = optimizer.rules;
        Lowering {
            graph,
            context,
            rules,
            optimizer,
            recorder,
            scanner: Scanner::new(graph, rules, schema, context, derived),
            evaluator: Evaluator { graph, rules, schema, names: names.knowing_dates(schema), faults: Vec::new() },
            sorter: Sorter::new(recorder, optimizer, schema, context, has_agent),
            releases: BTreeMap::new(),
            views: Vec::new(),
            overflows: Vec::new(),
        }
    }
}
