//! From a parsed query to the logical plan that the owners allow. No size is known yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use orq_catalog::{Schema, SqlError, with_deep_stack};
use orq_policy::{Audience, ColumnRef, Governance, Leak};

use super::deep::Deep;
use super::materialize::{WithViews, is_unchanged, with_views};
use super::scans::Scans;
use crate::budget::Budget;
use crate::context::{PlanningInputs, TableRead, reads_of};
use crate::logical;
use crate::options::Options;
use crate::policy::{Request, Verdict, among_owners_read, govern};
use crate::rewrite::{Rule, Rules, rewrite};
use crate::sql::script::Query;
use crate::sql::{bind_checks, bind_query, bind_variant, bind_view};

/// A query that makes sense over a schema.
pub struct Bound {
    schema: Arc<Schema>,
    query: Arc<Query>,
    logical: Deep<logical::Query>,
    /// The places in the schema of the tables that it names, also through views.
    pub tables: Vec<usize>,
    pub scans: Arc<Scans>,
}

/// A query that the owners' policies allow, with their thresholds or noise in place.
pub struct Prepared {
    pub(super) schema: Arc<Schema>,
    pub(super) query: Arc<Query>,
    pub(super) options: Options,
    pub(super) logical: Deep<logical::Query>,
    /// The rules that have rewritten it.
    pub(super) rules: Vec<Rule>,
    /// This is the same query for when its materialized views can be kept.
    pub(super) with_views: Option<WithViews>,
    pub scans: Arc<Scans>,
    /// Each owner is bound here only to the tables in which the query reads its rows.
    pub governance: Option<Governance>,
    /// The verdict is empty where no owner has a policy.
    pub verdict: Verdict,
    /// The tables come in the order of the schema.
    pub reads: Vec<TableRead>,
}

/// Checks what the catalog cannot: that the views and the general `CHECK`s make sense.
pub fn check_schema(schema: &Schema) -> Result<(), SqlError> {
    Budget::default().within(|| {
        for view in &schema.views {
            bind_view(schema, view)?;
        }
        for table in 0..schema.tables.len() {
            bind_checks(schema, table)?;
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
            let mut logical = bind_query(&schema, &query)?;
            let scans = Arc::new(Scans::of(&mut logical.plan, &schema, &query.budget));
            let tables = reads_of(&logical.plan).iter().map(|read| read.table).collect();
            Ok(Bound { schema: schema.clone(), query: query.clone(), logical: Deep::new(logical), tables, scans })
        })
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    /// Whether it calls `now()` or its kin, also through a view.
    pub fn reads_clock(&self) -> bool {
        self.logical.names.reads_clock
    }

    pub fn computes_same_as(&self, other: &Bound) -> bool {
        with_deep_stack(|| self.logical.computes_same_as(&other.logical))
    }

    /// Refuses a query that the owners' policies do not allow.
    pub fn prepare(&self, options: &Options, governance: Option<Governance>) -> Result<Prepared, SqlError> {
        self.query.budget.within(|| {
            let bound = self.logical.clone();
            let reads_owner = |table, owner: &str| self.scans.reads_owner(table, owner);
            let governance = governance.map(|governance| among_owners_read(governance, &reads_owner));
            let (allowed, verdict) = match &governance {
                Some(governance) => {
                    let rebind = &|variant: &logical::Variant| {
                        let mut query = bind_variant(&self.schema, &self.query, variant)?;
                        Scans::of(&mut query.plan, &self.schema, &self.query.budget);
                        Ok(query)
                    };
                    govern(bound, &Request { schema: &self.schema, governance, options, rebind })?
                }
                None => (bound, Verdict::default()),
            };
            let rules = Rules::without(&options.disabled);
            let has_views = self.schema.views.iter().any(|view| view.is_materialized);
            // The scans in a kept view read all owners' rows, whatever the query around it filters.
            let skips_owners = self.tables.iter().any(|&table| self.scans.skips_owners(table));
            let may_keep_views =
                has_views && !skips_owners && verdict.noise.is_none() && is_unchanged(&self.logical, &allowed);
            let logical = rewrite(allowed, &rules)?;
            let reads = reads_of(&logical.plan);
            let cut = || with_views(&self.schema, &self.query, &Rules::without(&options.disabled)).ok().flatten();
            let tables = |reads: &[TableRead]| Vec::from_iter(reads.iter().map(|read| read.table));
            // The checks of keys and the owners that are online are found by the tables that the query reads.
            let with_views = may_keep_views.then(|| orq_meter::optional(cut)).flatten().flatten();
            let with_views = with_views.filter(|cut| tables(&cut.reads) == tables(&reads));
            Ok(Prepared {
                schema: self.schema.clone(),
                query: self.query.clone(),
                options: options.clone(),
                reads,
                with_views,
                logical: Deep::new(logical),
                rules: rules.fired(),
                scans: self.scans.clone(),
                governance,
                verdict,
            })
        })
    }
}

impl Prepared {
    /// All that any of its plans may read. One that computes a materialized view reads the view's other columns too.
    pub fn possible_reads(&self) -> impl Iterator<Item = &TableRead> {
        self.reads.iter().chain(self.with_views.iter().flat_map(|cut| &cut.reads))
    }

    /// The members whom an owner trusts by name with values of its own that the query reads.
    pub fn trusted(&self) -> BTreeSet<&str> {
        let mut trusted = BTreeSet::new();
        if self.verdict.noise.is_some() {
            return trusted;
        }
        for owner in self.governance.iter().flat_map(|governance| &governance.owners) {
            for relaxation in &owner.policy.relaxations {
                if let Audience::Only(members) = &relaxation.to
                    && relaxation.reveal == Leak::Values
                    && relaxation
                        .columns
                        .iter()
                        .any(|&column| owner.tables.contains(&column.table) && self.reads_column(column))
                {
                    trusted.extend(members.iter().map(String::as_str));
                }
            }
        }
        trusted
    }

    /// Whether it calls `now()` or its kin, also through a view.
    pub fn reads_clock(&self) -> bool {
        self.logical.names.reads_clock
    }

    /// Whether the two give the same answer on the same rows, although other policies may have allowed them.
    pub fn computes_same_as(&self, other: &Prepared) -> bool {
        with_deep_stack(|| self.logical.computes_same_as(&other.logical))
    }

    /// Names the granted owners whose rows the answer lacks, in a line for each table.
    pub(super) fn absences(&self, inputs: &PlanningInputs) -> Vec<String> {
        let mut lines = Vec::new();
        for read in &self.reads {
            let absent = &inputs.absent_owners[read.table];
            if !absent.is_empty() {
                let table = &self.schema.tables[read.table].name;
                let scope = if self.scans.skips_partitions(read.table) { " that pass the query's filters" } else { "" };
                lines.push(format!("{table} has no rows from {}{scope}", absent.join(", ")));
            }
        }
        lines
    }

    /// Refuses inputs that lack an owner whom the analyst requires, or the labels that a scan must obey.
    pub(super) fn check_parts(&self, inputs: &PlanningInputs) -> Result<(), SqlError> {
        for &TableRead { table, .. } in &self.reads {
            let labelled_rows: usize = inputs.labels[table].iter().map(|label| label.rows).sum();
            if self.scans.skips_owners(table) && labelled_rows != inputs.sizes[table].rows {
                return Err(SqlError::new(format!("the owners of {} are not known", self.schema.tables[table].name)));
            }
        }
        let absences = self.absences(inputs);
        if !self.options.require_all_owners || absences.is_empty() {
            return Ok(());
        }
        Err(SqlError::policy(format!("refused by require_all_owners: {}", absences.join("; ")))
            .help("ask again once they have uploaded; no run or budget was spent"))
    }

    pub(super) fn reads_column(&self, column: ColumnRef) -> bool {
        self.reads.iter().any(|read| read.table == column.table && read.columns.contains(&column.column))
    }

    /// The same query over a schema with other constraints.
    pub(super) fn over(&self, schema: Schema) -> Result<Arc<Prepared>, SqlError> {
        let bound = Bound::of_shared(Arc::new(schema), self.query.clone())?;
        bound.prepare(&self.options, self.governance.clone()).map(Arc::new)
    }
}
