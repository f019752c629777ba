//! Grants on views.
//!
//! An owner whose grants on a table fall short gets a second check, in which each view that it has granted stands as
//! a table. That check only replaces the question of grants. Blocks, required steps, thresholds and noise are held
//! against the query as it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::{Column, Schema, Table};
use orq_policy::{
    Audience, BlockRule, ColumnRef, Counted, Governance, NoiseRule, Operation, Owner, Policy, Threshold, Use,
};

use super::checker::{AnswerKind, PolicyChecker, scanned_columns};
use super::uses;
use crate::logical::{ColumnId, ColumnSet, Expr, Plan, Query, RangeAnalysis, ViewUse};

/// A query with a mark at each view.
pub(super) struct MarkedQuery<'a> {
    pub query: Query,
    pub schema: &'a Schema,
    pub analyst: &'a str,
    pub answer: AnswerKind,
    /// The aggregate calls with these numbers are over one protected person's rows.
    pub personal_calls: BTreeSet<usize>,
}

impl MarkedQuery<'_> {
    /// Says which grants the owner lacks for its table, in which case the list is not empty. There is no list if the
    /// query reads that table through no view that the owner has granted.
    pub fn missing_grants(&self, owner: &Owner, table: usize) -> Option<Vec<String>> {
        let mut policy = Policy::clone(&owner.policy);
        policy.grants.retain(|grant| grant.to.includes(self.analyst));
        let mut stand_ins =
            StandIns { analyst: self.analyst, schema: self.schema.clone(), policy, table, places: BTreeMap::new() };
        let mut query = self.query.clone();
        query.plan = stand_ins.replace_views(query.plan, &query.names.views);
        if stand_ins.places.is_empty() {
            return None;
        }

        let tables = stand_ins.places.values().copied().chain([table]).collect();
        let owner = Owner { tables, policy: Arc::new(stand_ins.policy), ..owner.clone() };
        let governance = Governance { analyst: self.analyst.to_owned(), owners: vec![owner] };
        let mut checker = PolicyChecker::new(&stand_ins.schema, &governance, &query.plan, self.answer);
        let personal: ColumnSet = query.names.columns_of_calls(&self.personal_calls);
        uses::report(&mut query, RangeAnalysis::of_plan(&self.query.plan, self.schema), &personal, &mut checker);
        Some(checker.described_missing_grants())
    }
}

/// A schema and a policy in which views are tables, under the same protection as one stored table.
struct StandIns<'a> {
    analyst: &'a str,
    schema: Schema,
    policy: Policy,
    table: usize,
    /// Each view that has been met has the place of its table.
    places: BTreeMap<usize, usize>,
}

impl StandIns<'_> {
    /// Puts a scan in the place of each outermost granted view that reads the table.
    fn replace_views(&mut self, plan: Plan, views: &BTreeMap<ColumnId, ViewUse>) -> Plan {
        if let Plan::Extend { input, columns } = &plan
            && let Some((mark, used)) = columns.iter().find_map(|(id, _)| views.get_key_value(id))
            && self.policy.granted_views().contains(&used.view)
            && input.tables().contains(&self.table)
        {
            let mut read = Vec::new();
            for (position, (id, _)) in used.columns.iter().enumerate() {
                if columns.iter().any(|(defined, _)| defined == id) {
                    read.push((*id, position));
                }
            }
            let table = self.table_for(used, input);
            // Only the view's own order can read its inner columns.
            let inner = input.outputs().into_iter().chain([*mark]).map(|id| (id, Expr::NULL));
            return Plan::scan(table, read).extend(inner.collect());
        }
        plan.map_inputs(&mut |input| self.replace_views(input, views))
    }

    /// Returns the place of the table that stands for a view. `body` is what this use of the view computes.
    fn table_for(&mut self, used: &ViewUse, body: &Plan) -> usize {
        let table = match self.places.get(&used.view) {
            Some(&place) => place,
            None => self.add_table(used),
        };
        // A grant of `select` makes every use free, unless the values must stay hidden or pass some steps first.
        let mut read = scanned_columns(body).into_iter().filter(|column| column.table == self.table);
        if read.any(|column| self.policy.keeps_back(self.analyst, column)) {
            let columns = (0..used.columns.len()).map(|column| ColumnRef { table, column }).collect();
            let operations = [Operation::Use(Use::Select)].into();
            self.policy.blocks.push(BlockRule { columns, to: Audience::Everyone, operations, line: 0 });
        }
        table
    }

    fn add_table(&mut self, used: &ViewUse) -> usize {
        let place = self.schema.tables.len();
        self.places.insert(used.view, place);

        // The checker reads only names from the schema.
        let stored = &self.schema.tables[self.table];
        let named = |name: &String| Column { name: name.clone(), ..stored.columns[0].clone() };
        let columns = used.columns.iter().map(|(_, name)| named(name)).collect();
        self.schema.tables.push(Table { name: self.schema.views[used.view].name.clone(), columns, ..stored.clone() });

        for grant in &mut self.policy.grants {
            for (column, (_, name)) in used.columns.iter().enumerate() {
                if grant.view_columns.iter().any(|granted| granted.view == used.view && granted.include(name)) {
                    grant.columns.insert(ColumnRef { table: place, column });
                }
            }
        }
        if let Some(rule) = self.policy.noise_on(self.table) {
            self.policy.noise.push(NoiseRule { table: place, ..rule.clone() });
        }
        // Only whether the table has a threshold matters here, and not what it counts.
        for rule in self.policy.thresholds.clone().into_iter().filter(|rule| rule.counted.table() == self.table) {
            self.policy.thresholds.push(Threshold { counted: Counted::Owners { table: place }, ..rule });
        }
        place
    }
}
