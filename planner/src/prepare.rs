//! From a parsed query to the logical plan that the owners allow. No size is known yet.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use orq_catalog::{Schema, SqlError, with_deep_stack};
use orq_policy::{Audience, ColumnRef, Governance, Leak};

use crate::budget::Budget;
use crate::inputs::{Costs, PlanningInputs};
use crate::logical;
use crate::options::Options;
use crate::policy::{Verdict, govern};
use crate::rewrite::{Rule, Rules, rewrite};
use crate::sql::script::Query;
use crate::sql::{bind_checks, bind_query, check_view};
use crate::stages::QueryPlan;

/// The columns that a query needs of one table, by their places in the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRead {
    pub table: usize,
    pub columns: BTreeSet<usize>,
}

/// A query that makes sense over a schema.
pub struct Bound {
    schema: Arc<Schema>,
    query: Arc<Query>,
    logical: Deep<logical::Query>,
    /// The places in the schema of the tables that it names, also through views.
    pub tables: Vec<usize>,
}

/// A query that the owners' policies allow, with their thresholds in place.
pub struct Prepared {
    pub(crate) schema: Arc<Schema>,
    pub(crate) query: Arc<Query>,
    pub(crate) options: Options,
    pub(crate) logical: Deep<logical::Query>,
    /// The rules that have rewritten it.
    pub(crate) rules: Vec<Rule>,
    pub governance: Option<Governance>,
    /// The verdict is empty where no owner has a policy.
    pub verdict: Verdict,
    /// The tables come in the order of the schema.
    pub reads: Vec<TableRead>,
}

/// Checks what the catalog cannot: that the views and the general `CHECK`s make sense.
pub fn check_schema(schema: &Schema) -> Result<(), SqlError> {
    Budget::default().within(|| {
        for view in schema.views.iter() {
            check_view(schema, view)?;
        }
        for table in 0..schema.tables.len() {
            bind_checks(schema, table).map(drop)?;
        }
        Ok(())
    })
}

impl Bound {
    pub fn new(schema: &Arc<Schema>, query: Query) -> Result<Bound, SqlError> {
        Bound::of_shared(schema.clone(), Arc::new(query))
    }

    fn of_shared(schema: Arc<Schema>, query: Arc<Query>) -> Result<Bound, SqlError> {
        query.budget.within(|| {
            let logical = bind_query(&schema, &query)?;
            let tables = reads_of(&logical.plan).iter().map(|read| read.table).collect();
            Ok(Bound { schema: schema.clone(), query: query.clone(), logical: Deep::new(logical), tables })
        })
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    /// Refuses a query that the owners' policies do not allow.
    pub fn prepare(&self, options: &Options, governance: Option<Governance>) -> Result<Prepared, SqlError> {
        self.query.budget.within(|| {
            let bound = self.logical.clone();
            let (allowed, verdict) = match &governance {
                Some(governance) => govern(bound, &self.schema, governance)?,
                None => (bound, Verdict::default()),
            };
            let rules = Rules::without(&options.disabled);
            let logical = rewrite(allowed, &rules)?;
            Ok(Prepared {
                schema: self.schema.clone(),
                query: self.query.clone(),
                options: options.clone(),
                reads: reads_of(&logical.plan),
                logical: Deep::new(logical),
                rules: rules.fired(),
                governance,
                verdict,
            })
        })
    }
}

impl Prepared {
    /// Plans the query for what the members hold.
    pub fn plan(self: &Arc<Self>, costs: Costs, inputs: PlanningInputs) -> Result<QueryPlan, SqlError> {
        self.query.budget.within(|| crate::keys::plan(self, &costs, &Arc::new(inputs)))
    }

    /// The members whom an owner trusts by name with values that the query reads.
    pub fn trusted(&self) -> BTreeSet<&str> {
        let mut trusted = BTreeSet::new();
        for owner in self.governance.iter().flat_map(|governance| &governance.owners) {
            for rule in &owner.policy.relaxations {
                if let Audience::Only(members) = &rule.to
                    && rule.reveal == Leak::Values
                    && rule.columns.iter().any(|&column| self.reads_column(column))
                {
                    trusted.extend(members.iter().map(String::as_str));
                }
            }
        }
        trusted
    }

    /// Whether the two give the same answer on the same rows, although other policies may have allowed them.
    pub fn computes_same_as(&self, other: &Prepared) -> bool {
        with_deep_stack(|| self.logical.computes_same_as(&other.logical))
    }

    pub(crate) fn reads_column(&self, column: ColumnRef) -> bool {
        self.reads.iter().any(|read| read.table == column.table && read.columns.contains(&column.column))
    }

    /// The same query over a schema with other constraints.
    pub(crate) fn over(&self, schema: Schema) -> Result<Arc<Prepared>, SqlError> {
        let bound = Bound::of_shared(Arc::new(schema), self.query.clone())?;
        bound.prepare(&self.options, self.governance.clone()).map(Arc::new)
    }
}

/// The stored columns that a plan scans.
pub(crate) fn reads_of(plan: &logical::Plan) -> Vec<TableRead> {
    let mut reads: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    let mut unvisited = vec![plan];
    while let Some(plan) = unvisited.pop() {
        if let logical::Plan::Scan { table, columns } = plan {
            reads.entry(*table).or_default().extend(columns.iter().map(|(_, place)| *place));
        }
        unvisited.extend(plan.inputs());
    }
    reads.into_iter().map(|(table, columns)| TableRead { table, columns }).collect()
}

/// A tree that is dropped on a deep stack, since its holder may be on any thread.
pub(crate) struct Deep<T: Send>(Option<T>);

impl<T: Send> Deep<T> {
    pub fn new(tree: T) -> Deep<T> {
        Deep(Some(tree))
    }
}

impl<T: Send> Deref for Deep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<T: Send> DerefMut for Deep<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only dropping takes it")
    }
}

impl<T: Send> Drop for Deep<T> {
    fn drop(&mut self) {
        with_deep_stack(|| self.0 = None);
    }
}
