//! The public facts from which the parties and the analyst each make the same plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_catalog::{Partition, RowOrder, Schema, Table};
use orq_circuit::Fingerprint;
use orq_cost::Network;
use orq_error::{Error, Result, excerpt};
use orq_mpc::Scheme;
use orq_planner::{
    Budget, Context, EarlierCodes, Options, PartLabel, PartyMemory, PlanMemory, PlanningInputs, QueryPlan, Script,
    Settled, Statement, StoredPart, TableParts, TableSize, UnverifiedKey, spelled_bytes,
};
use orq_policy::{Epsilon, MAX_ROWS_PER_PERSON};
use serde::{Deserialize, Serialize};

use super::config::schema_mismatch;
use super::consent::{Invocation, Proposal, QueryRules};
use super::id::{Digest, Id};
use super::online::OnlineAgents;
use crate::exec::with_context;
use crate::query::{BindContext, Excerpt, Mode, Task};

/// The most workers that a party may have.
pub const MAX_WORKERS: usize = 64;

/// One query, with the options that hold for it. `sql` may have settings before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRequest {
    sql: String,
    /// The query's place among the statements of `sql`.
    statement: usize,
    network: String,
    sort: String,
    disabled: Vec<String>,
    max_join_rows: Option<usize>,
    #[serde(default)]
    epsilon: Option<Epsilon>,
    #[serde(default)]
    max_rows_per_person: Option<u32>,
    #[serde(default)]
    require_all_owners: bool,
    /// This is what `now()` gives, in seconds since 1970.
    #[serde(default)]
    pub time: u64,
    pub invocation: Option<Invocation>,
}

impl QueryRequest {
    pub(crate) fn new(sql: &str, statement: usize, options: &Options, time: u64) -> QueryRequest {
        QueryRequest {
            sql: sql.into(),
            statement,
            network: options.network.to_string(),
            sort: options.sort.to_string(),
            disabled: options.disabled.iter().map(|rule| rule.name().into()).collect(),
            max_join_rows: options.max_join_rows,
            epsilon: options.epsilon,
            max_rows_per_person: options.max_rows_per_person,
            require_all_owners: options.require_all_owners,
            time,
            invocation: None,
        }
    }

    /// Makes the requests that run a proposal, each with its place in the script. The proposal's own settings take the
    /// place of those in `options`.
    pub fn of_proposal(
        proposal: &Proposal,
        values: &BTreeMap<String, String>,
        options: &Options,
        time: u64,
    ) -> Result<Vec<(QueryRequest, Excerpt)>> {
        let parameters = proposal.parameters.clone();
        let first = Invocation { proposal: proposal.id, parameters, values: values.clone(), query: 0 };
        let template = proposal.template();
        let mut requests = Vec::new();
        for (query, proposed) in template.queries(options, &first.arguments()?)?.into_iter().enumerate() {
            let mut request = QueryRequest::new(proposed.sql, proposed.excerpt.statement, &proposed.options, time);
            request.invocation = Some(Invocation { query, ..first.clone() });
            requests.push((request, proposed.excerpt));
        }
        Ok(requests)
    }

    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            network: self.network.parse().map_err(Error::invalid)?,
            sort: self.sort.parse().map_err(Error::invalid)?,
            disabled: self.disabled.iter().map(|rule| rule.parse().map_err(Error::invalid)).collect::<Result<_>>()?,
            max_join_rows: self.max_join_rows.map(|rows| rows.min(orq_cost::MAX_ROWS)),
            epsilon: self.epsilon.map(|epsilon| epsilon.max(Epsilon(1))),
            max_rows_per_person: self.max_rows_per_person.map(|rows| rows.clamp(1, MAX_ROWS_PER_PERSON)),
            require_all_owners: self.require_all_owners,
        })
    }

    /// Binds the query as `analyst` asks it. Unless it `runs`, it is only explained.
    pub fn task(
        &self,
        scheme: Scheme,
        schema: &Arc<Schema>,
        budget: &Budget,
        analyst: &str,
        runs: bool,
    ) -> Result<Task> {
        let options = self.options()?;
        let script = Script::parse_within(&self.sql, budget).map_err(|error| error.in_source(&self.sql))?;
        let arguments = match &self.invocation {
            Some(invocation) => invocation.arguments()?,
            None => Default::default(),
        };
        let (query, mode_if_run) = match script.statements.into_iter().nth(self.statement) {
            Some(Statement::Query(query)) => (query.with_arguments(arguments), Mode::Run),
            Some(Statement::Explain { query, .. }) => (query, Mode::Analyze),
            _ => return Err(Error::invalid("the statement is not a query")),
        };
        let mode = if runs { mode_if_run } else { Mode::Explain };
        let context = BindContext { scheme, schema, functions: &Default::default(), budget, analyst, time: self.time };
        let mut task = Task::new(context, self.sql.as_str().into(), query, mode, options)?;
        task.excerpt.statement = self.statement;
        Ok(task)
    }
}

/// What the parties hold, as far as plans depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicFacts {
    /// The tables are in the order of the schema.
    pub tables: Vec<TableFacts>,
    /// The permutations that every party has.
    pub stored: BTreeSet<Digest>,
    pub memory_limit: MemoryLimit,
    /// For a query, this is what the owners allow of it.
    pub rules: Option<QueryRules>,
    /// A query has this if it reads live parts. `tables` does not count their rows.
    #[serde(rename = "presence")]
    pub online: Option<OnlineAgents>,
    /// For a query, these are the keys of its tables that two owners may have in common.
    #[serde(default)]
    pub unverified_keys: Vec<UncheckedKey>,
    /// For each table of a query, these owners are granted `INSERT` by name and have no rows there.
    #[serde(default)]
    pub absent_owners: BTreeMap<usize, Vec<String>>,
    /// For a query, these are the owners' rows that it reads and that could be withdrawn a partition at a time.
    #[serde(default)]
    pub partitions_read: Vec<PartitionsRead>,
    /// The analyst is told these beside the answer.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The parties have measured their links as this profile.
    #[serde(default)]
    pub network: Option<String>,
    /// This has every party if one of them has workers.
    #[serde(default)]
    pub parties: Vec<PartyMemory>,
}

/// The partitions of one owner that a query reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionsRead {
    pub table: String,
    pub owner: String,
    /// The owner had so many times withdrawn partitions of the table.
    pub withdrawals: u32,
    /// `None` stands for all of them.
    pub partitions: Option<BTreeSet<Partition>>,
}

/// An [`UnverifiedKey`], by its place among its table's keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UncheckedKey {
    pub table: usize,
    pub key: usize,
    pub may_reveal_collision: bool,
    pub analyst_may_upload: bool,
}

/// The least of the parties' limits on memory. Stored results hold it as a pair.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u64, String)", into = "(u64, String)")]
pub struct MemoryLimit {
    pub bytes: u64,
    /// The name of the party whose limit it is.
    pub party: String,
}

/// The public size and version of a table's uploaded rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableFacts {
    pub rows: u32,
    pub padded: bool,
    pub version: Id,
    #[serde(default)]
    pub parts: Vec<PartFacts>,
    #[serde(default)]
    pub settled: Option<SettledRows>,
    /// These cover all the rows, or none if the table is not read.
    #[serde(default)]
    pub labels: Vec<LabelFacts>,
    #[serde(default)]
    pub earlier_codes: Vec<EarlierCodes>,
}

/// Consecutive rows of one owner, with their partition if they have one and it may be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelFacts {
    pub rows: u32,
    pub owner: String,
    pub partition: Option<Partition>,
}

/// An upload or one of its blocks, with the orders that the parties have verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartFacts {
    pub rows: u32,
    pub orders: Vec<RowOrder>,
}

/// The first uploads of a table, after which only a few rows have come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SettledRows {
    pub rows: u32,
    /// The table had this version while these were all its uploads.
    pub version: Id,
}

impl TableFacts {
    /// Leaves out where one part ends and the next begins. A plan then counts on no owner's order.
    pub fn forget_parts(&mut self) {
        self.parts = Vec::new();
        self.settled = None;
    }

    /// Gives the labels as the planner takes them, if they fit the rows.
    fn labels_of(&self, table: &Table) -> Option<Vec<PartLabel>> {
        let mut labels = Vec::new();
        for LabelFacts { rows, owner, partition } in &self.labels {
            labels.push(PartLabel::new(*rows as usize, owner).in_partition(table, partition.as_ref()));
        }
        let rows: u64 = self.labels.iter().map(|label| u64::from(label.rows)).sum();
        (labels.is_empty() || rows == u64::from(self.rows)).then_some(labels)
    }

    /// Gives the parts as the planner takes them, if they fit the table.
    fn parts_of(&self, table: &Table) -> Option<TableParts> {
        let mut parts = Vec::new();
        let mut ends = Vec::new();
        for part in &self.parts {
            let rows = part.rows as usize;
            if !part.orders.iter().all(|order| order.fits(table, rows)) {
                return None;
            }
            ends.push(part.rows.checked_add(ends.last().copied().unwrap_or(0))?);
            parts.push(StoredPart { rows, orders: part.orders.clone() });
        }
        let is_whole = ends.last().is_none_or(|&end| end == self.rows);
        let is_cut_between_parts = self.settled.is_none_or(|settled| settled.rows > 0 && ends.contains(&settled.rows));
        let settled = self
            .settled
            .map(|settled| Settled { rows: settled.rows as usize, version: u128::from_le_bytes(settled.version.0) });
        (is_whole && is_cut_between_parts).then_some(TableParts { parts, settled })
    }
}

impl PublicFacts {
    /// Has `plan` make a plan that no analyst wrote, such as that of an index.
    pub fn plan_internal<T>(
        &self,
        scheme: Scheme,
        schema: &Schema,
        plan: impl FnOnce(&Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let inputs = self.inputs(schema)?;
        let options = Options::default().on_links(inputs.measured_network);
        let is_stored = |name: &Fingerprint| inputs.stored.contains(name);
        with_context(scheme, &options, inputs.memory, &inputs.sizes, &is_stored, |context| {
            plan(&Context {
                parts: &inputs.parts,
                labels: &inputs.labels,
                earlier_codes: &inputs.earlier_codes,
                parties: &inputs.parties,
                ..*context
            })
        })
    }

    fn sizes(&self) -> Vec<TableSize> {
        let size = |size: &TableFacts| TableSize {
            rows: size.rows as usize,
            padded: size.padded,
            version: u128::from_le_bytes(size.version.0),
        };
        self.tables.iter().map(size).collect()
    }

    /// Returns the facts as the planner takes them. They may be the parties' word, so they are checked against the
    /// schema.
    pub fn inputs(&self, schema: &Schema) -> Result<PlanningInputs> {
        if self.tables.len() != schema.tables.len() {
            return Err(schema_mismatch());
        }
        let mut inputs = PlanningInputs::new(self.sizes());
        inputs.memory = PlanMemory::of(self.memory_limit.bytes);
        if self.parties.iter().any(|party| party.workers > MAX_WORKERS) {
            return Err(Error::failed(format!("a party claims to have over {MAX_WORKERS} workers")));
        }
        inputs.parties.clone_from(&self.parties);
        let parts = self.tables.iter().zip(&schema.tables).map(|(facts, table)| facts.parts_of(table));
        inputs.parts = parts.collect::<Option<_>>().ok_or_else(schema_mismatch)?;
        let labels = self.tables.iter().zip(&schema.tables).map(|(facts, table)| facts.labels_of(table));
        inputs.labels = labels.collect::<Option<_>>().ok_or_else(schema_mismatch)?;
        for (facts, table) in self.tables.iter().zip(&schema.tables) {
            if !EarlierCodes::all_fit(&facts.earlier_codes, table, facts.rows as usize) {
                return Err(schema_mismatch());
            }
            inputs.earlier_codes.push(facts.earlier_codes.clone());
        }
        inputs.notes.clone_from(&self.notes);
        let network = self.network.as_deref().map(str::parse::<Network>);
        inputs.measured_network = network.transpose().map_err(Error::failed)?;
        inputs.stored = self.stored.iter().map(|name| Fingerprint(name.0)).collect();
        for (&table, owners) in &self.absent_owners {
            inputs.absent_owners.get_mut(table).ok_or_else(schema_mismatch)?.clone_from(owners);
        }
        for &UncheckedKey { table, key, may_reveal_collision, analyst_may_upload } in &self.unverified_keys {
            let columns =
                schema.tables.get(table).and_then(|table| table.keys.get(key)).ok_or_else(schema_mismatch)?.clone();
            inputs.unverified_keys.push(UnverifiedKey { table, columns, may_reveal_collision, analyst_may_upload });
        }
        if let Some(online) = &self.online {
            online.add_to(&mut inputs, schema)?;
        }
        Ok(inputs)
    }

    /// Checks the task against the owners' rules, and plans it as the parties do.
    pub(crate) fn plan_task(&self, task: &Task) -> Result<Arc<QueryPlan>> {
        let prepared = match &self.rules {
            Some(rules) => rules.prepare(task)?,
            None => task.prepare(None)?,
        };
        task.plan(&prepared, self.inputs(task.schema())?)
    }
}

impl MemoryLimit {
    /// Refuses `what` if it needs more bytes than the limit.
    pub fn check(&self, bytes: u64, what: &str) -> Result {
        if bytes <= self.bytes {
            return Ok(());
        }
        let needed = spelled_bytes(bytes as f64);
        let limit = spelled_bytes(self.bytes as f64);
        Err(Error::refused(format!(
            "{what} needs {needed} of memory at each party, and {} allows {limit} (its --memory-limit)",
            excerpt(&self.party)
        )))
    }
}

impl From<(u64, String)> for MemoryLimit {
    fn from(stored: (u64, String)) -> MemoryLimit {
        MemoryLimit { bytes: stored.0, party: stored.1 }
    }
}

impl From<MemoryLimit> for (u64, String) {
    fn from(limit: MemoryLimit) -> (u64, String) {
        (limit.bytes, limit.party)
    }
}

/// What each party first tells an agent. The agent answers with the rows of its parts, and is then told those of all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentBriefing {
    pub query_request: QueryRequest,
    /// A query that does not run is only explained.
    pub runs: bool,
    /// The live parts have no rows in these yet.
    pub facts: PublicFacts,
}
