//! Statements from their text to their answers.

mod federated;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orq_catalog::{Schema, TableData};
use orq_ingest::Report;
use orq_owner::Holding;
use orq_planner::{Context, Functions, Plan, TableRead, TableSize};
use orq_runtime::{Stopwatch, collect, failed_checks, measured, pieces, repeated_key, with_context};

use crate::options::Listener;
use crate::owners::{Owners, Stamp, find_table};
use crate::parties::Parties;
use crate::script::{Task, parse, tasks};
use crate::session::{Sealed, filled};
use crate::{
    Answer, Canceller, Description, Error, ErrorKind, Event, Explanation, Options, Result, Rows, Scheme, Session,
    SqlType, Stats, Table, Value, describe,
};

/// Owners, parties and an analyst in one process. Shares and permutations last from one statement to the next.
pub struct Engine {
    scheme: Scheme,
    is_federated: bool,
    options: orq_planner::Options,
    functions: Functions,
    owners: Owners,
    parties: Parties,
    tables: BTreeMap<usize, Held>,
    versions: u128,
    /// What has been done since the last answer.
    uncounted: Stats,
    listener: Listener,
}

/// A table that the parties know of.
struct Held {
    stamp: Stamp,
    size: TableSize,
    shared: BTreeSet<usize>,
    /// Whether its keys have been checked across its parts.
    is_ready: bool,
    /// At the owners: the parts with the columns that are still to be shared.
    parts: Vec<Arc<TableData>>,
}

impl Engine {
    /// An engine for the tables and views that `schema` defines in SQL. They are all empty.
    pub fn new(schema: &str, options: Options) -> Result<Engine> {
        let ((schema, functions), planning) = (options.checked(schema)?, options.for_planner());
        if options.memory_limit.is_some() {
            return Err(Error::new(ErrorKind::Invalid, "an Engine has no peers: `memory_limit` is for a Member"));
        }
        let Options { protocol, read, policy, .. } = options;
        let mut owners = Owners::new(schema, read);
        policy.map_or(Ok(()), |text| owners.adopt(&text))?;
        Ok(Engine {
            scheme: protocol,
            is_federated: options.federated,
            options: planning,
            functions,
            owners,
            parties: Parties::new(protocol),
            tables: BTreeMap::new(),
            versions: 0,
            uncounted: Stats::default(),
            listener: Listener::default(),
        })
    }

    /// Reads each table that was given no rows from `TABLE.ext` or `TABLE/OWNER.ext` in this folder, when a statement
    /// needs it and again when its files change.
    pub fn use_folder(&mut self, folder: impl Into<PathBuf>) {
        self.owners.folder = Some(folder.into());
    }

    /// Sets an owner's part of a table, in place of any earlier one. The rows are checked against the schema.
    pub fn add(&mut self, table: &str, owner: &str, rows: Rows<'_>) -> Result<()> {
        let table = find_table(&self.owners.schema, table)?;
        let data = rows.read(&self.owners.schema, table, &self.owners.options, &self.listener)?;
        self.owners.give(table, owner, data);
        Ok(())
    }

    /// Short for [`add`](Engine::add) with [`Rows::Values`].
    pub fn add_rows(&mut self, table: &str, owner: &str, rows: &[Vec<Value>]) -> Result<()> {
        self.add(table, owner, Rows::Values(rows))
    }

    /// Makes [`explain`](Engine::explain) take the table to have this many rows.
    pub fn assume_rows(&mut self, table: &str, rows: usize) -> Result<()> {
        if rows > orq_cost::MAX_ROWS {
            let message = format!("{rows} rows are over the limit of {} for a table", orq_cost::MAX_ROWS);
            return Err(Error::new(ErrorKind::Refused, message));
        }
        find_table(&self.owners.schema, table).map(|table| self.owners.assume(table, rows))
    }

    /// Has `listener` called with notes and progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.listener.set(Box::new(listener));
    }

    /// Runs the statements in order, and gives an answer for each query.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Answer>> {
        self.run_with(sql, &[])
    }

    /// Hands over each answer as soon as it is ready. All statements and files are checked before the first runs.
    #[doc(hidden)]
    pub fn run_each<E: From<Error>>(
        &mut self,
        sql: &str,
        mut take: impl FnMut(Answer) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.parties.canceller.reset();
        let (script, schema) = (parse(sql, &self.functions)?, self.owners.schema.clone());
        let (tasks, options) = tasks(&schema, (&script, sql), &self.options, self.owners.governance())?;
        let mut wanted: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for read in tasks.iter().filter(|task| task.runs).flat_map(|task| &task.prepared.reads) {
            wanted.entry(read.table).or_default().extend(&read.columns);
        }
        let wanted = Vec::from_iter(wanted.into_iter().map(|(table, columns)| TableRead { table, columns }));
        let online =
            if self.is_federated { Some(self.open_parts(&wanted)?) } else { self.read(wanted).map(|()| None)? };
        for task in &tasks {
            self.parties.canceller.check()?;
            let answer = match (task.runs, &online) {
                (true, Some(online)) => self.federated_answer(task, sql, online)?,
                (true, None) => self.answer(task, sql)?,
                (false, _) => Answer::of_explanation(self.explanation(task, sql)?, Stats::default()),
            };
            take(answer)?;
        }
        self.tables.values_mut().for_each(|held| held.parts.clear());
        self.options = options;
        Ok(())
    }

    /// What each query would cost and reveal if it ran next. It counts rows, and reads no value.
    pub fn explain(&mut self, sql: &str) -> Result<Vec<Explanation>> {
        let script = parse(sql, &self.functions)?;
        let (tasks, _) = tasks(&self.owners.schema, (&script, sql), &self.options, self.owners.governance())?;
        if tasks.iter().any(|task| task.explains && task.runs) {
            let answers = self.run(sql)?.into_iter();
            return Ok(answers.filter_map(|answer| answer.explanation).collect());
        }
        tasks.iter().map(|task| self.explanation(task, sql)).collect()
    }

    /// Lists the faults of a file as a part of `table`, and sends nothing.
    #[doc(hidden)]
    pub fn validate(&self, table: &str, path: impl AsRef<Path>) -> Result<(Report, Vec<String>)> {
        let (schema, table) = (&self.owners.schema, find_table(&self.owners.schema, table)?);
        if orq_database::is_source(path.as_ref()) {
            let read = TableRead { table, columns: (0..schema.tables[table].columns.len()).collect() };
            let rows = Holding::open(path.as_ref(), (schema, &read), &self.owners.options, true)?.0.count();
            let data = TableData::empty(&schema.tables[table]);
            return Ok((Report { rows, faults: Vec::new(), unlisted_faults: 0, notes: Vec::new(), data }, Vec::new()));
        }
        let report = orq_ingest::validate(path.as_ref(), &schema.tables[table], &self.owners.options)?;
        let failures = failed_checks(schema, table, &report.data, usize::MAX)?;
        Ok((report, failures.into_iter().map(|(_, message)| message).collect()))
    }

    #[doc(hidden)]
    pub fn schema(&self) -> &Schema {
        &self.owners.schema
    }

    /// Uses these links: the parties', the dealer's, and last those of the owners and the analyst.
    #[doc(hidden)]
    pub fn over(&mut self, meshes: Vec<orq_net::Mesh>) {
        self.parties.meshes = meshes;
    }

    /// Reports what is opened to one party.
    #[doc(hidden)]
    pub fn observe(&mut self, party: usize, observer: orq_mpc::Observer) {
        self.parties.observers.insert(party, observer);
    }

    fn key_columns(&self, table: usize) -> impl Iterator<Item = usize> {
        self.owners.schema.tables[table].keys.iter().flatten().copied()
    }

    /// Has the owners read the columns that the parties lack.
    fn read(&mut self, wanted: Vec<TableRead>) -> Result<()> {
        for TableRead { table, columns } in wanted {
            self.parties.canceller.check()?;
            let stamp = self.owners.stamp(table)?;
            let held = self.tables.get(&table).filter(|held| held.stamp == stamp && held.is_ready);
            if held.is_some_and(|held| held.shared.is_superset(&columns)) {
                continue;
            }
            let is_known = held.is_some();
            let parts = self.owners.open(&[TableRead { table, columns }], false, &|event| self.listener.tell(event))?;
            let parts: Vec<_> = parts.iter().flatten().map(|part| part.rows(&[])).collect::<Result<_>>()?;
            match self.tables.get_mut(&table).filter(|_| is_known) {
                Some(held) => held.parts = parts,
                None => {
                    let rows: Vec<usize> = parts.iter().map(|part| part.rows).collect();
                    self.parties.reset(table, &rows);
                    self.versions += 1;
                    let size = TableSize { rows: rows.iter().sum(), padded: false, version: self.versions };
                    self.tables.insert(table, Held { stamp, size, shared: BTreeSet::new(), is_ready: false, parts });
                }
            }
        }
        Ok(())
    }

    fn sizes(&self) -> Vec<TableSize> {
        let size = |table: usize| self.tables.get(&table).map(|held| held.size).unwrap_or_default();
        (0..self.owners.schema.tables.len()).map(size).collect()
    }

    fn plan<T>(&self, options: &orq_planner::Options, sizes: &[TableSize], plan: impl FnOnce(&Context<'_>) -> T) -> T {
        with_context(self.scheme, options, sizes, &|name| self.parties.has_stored(name), plan)
    }

    /// The plan that checks a table's keys across its parts, if that is needed.
    fn key_check(&self, table: usize, parts: usize, task: &Task<'_>, sizes: &[TableSize]) -> Result<Option<Plan>> {
        let schema = &self.owners.schema;
        let plan = || self.plan(&task.options, sizes, |context| orq_planner::plan_key_check(schema, table, context));
        let is_needed = parts > 1 && !schema.tables[table].keys.is_empty();
        is_needed.then(plan).transpose().map_err(|error| Error::in_sql(&error, ""))
    }

    fn explanation(&self, task: &Task<'_>, sql: &str) -> Result<Explanation> {
        if self.is_federated {
            return self.federated_explanation(task, sql);
        }
        let (mut sizes, mut unchecked) = (self.sizes(), Vec::new());
        for &TableRead { table, .. } in &task.prepared.reads {
            let is_current = |held: &Held| held.is_ready && self.owners.stamp(table).is_ok_and(|it| it == held.stamp);
            if self.owners.is_assumed(table) || !self.tables.get(&table).is_some_and(is_current) {
                let parts = self.owners.count(table)?;
                sizes[table] = TableSize { rows: parts.iter().sum(), ..TableSize::default() };
                unchecked.push((table, parts.len()));
            }
        }
        let mut plan = self.plan(&task.options, &sizes, |context| {
            let mut plan = task.prepared.plan(context).map_err(|error| Error::in_sql(&error, sql))?;
            task.prepared.advise(&mut plan, context);
            Ok::<Plan, Error>(plan)
        })?;
        for (table, parts) in unchecked {
            self.key_check(table, parts, task, &sizes)?.inspect(|it| plan.explanation.count_earlier(&it.explanation));
        }
        Ok(plan.explanation)
    }

    fn answer(&mut self, task: &Task<'_>, sql: &str) -> Result<Answer> {
        // Planning comes first, so that a refused query sends nothing.
        let (sizes, planning) = (self.sizes(), Stopwatch::start());
        let mut plan = self.plan(&task.options, &sizes, |context| {
            let mut plan = task.prepared.plan(context).map_err(|error| Error::in_sql(&error, sql))?;
            task.explains.then(|| task.prepared.advise(&mut plan, context));
            Ok::<Plan, Error>(plan)
        })?;
        planning.add_to(&mut self.uncounted);
        task.prepared.verdict.notices.iter().for_each(|notice| self.listener.tell(Event::Note(notice.clone())));
        for read in &task.prepared.reads {
            self.share(read, task, &sizes)?.inspect(|check| plan.explanation.count_earlier(&check.explanation));
        }

        let (scheme, listener, running) = (self.scheme, &self.listener, Stopwatch::start());
        // A fault in the result is the analyst's secret, so it does not abort the job.
        let analyst = |stream: &mut _| match collect(scheme, &plan.delivery, stream) {
            Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => Err(error),
            rows => Ok(rows),
        };
        let (executions, rows) =
            self.parties.run(&plan, &mut self.uncounted, &|event| listener.tell(event), analyst)?;
        running.add_to(&mut self.uncounted);
        let mut stats = std::mem::take(&mut self.uncounted);
        stats.input_rows = task.prepared.reads.iter().map(|read| sizes[read.table].rows as u64).sum();
        if !task.explains {
            return Ok(Answer::of_query(&plan, rows?, stats));
        }
        rows?;
        plan.explanation.set_measured(measured(&stats, &Vec::from_iter(executions.iter().map(|it| &it.batches[..]))));
        Ok(Answer::of_explanation(plan.explanation, stats))
    }

    /// Shares the columns that the parties lack. Gives the check of keys that ran, if one did.
    fn share(&mut self, read: &TableRead, task: &Task<'_>, sizes: &[TableSize]) -> Result<Option<Plan>> {
        let (index, Some(held)) = (read.table, self.tables.get(&read.table)) else { return Ok(None) };
        let check = if held.is_ready { None } else { self.key_check(index, held.parts.len(), task, sizes)? };
        let keys = self.key_columns(index).filter(|_| check.is_some());
        let columns: BTreeSet<usize> =
            read.columns.iter().copied().chain(keys).filter(|it| !held.shared.contains(it)).collect();
        let table = &self.owners.schema.tables[index];
        if !columns.is_empty() {
            let pieces = pieces(table, columns.iter().copied(), false);
            self.parties.share((index, table), &held.parts, &pieces, &mut self.uncounted)?;
        }
        if let Some(plan) = &check {
            let (listener, checking) = (&self.listener, Stopwatch::start());
            let (parties, ()) =
                self.parties.run(plan, &mut self.uncounted, &|event| listener.tell(event), |_| Ok(()))?;
            checking.add_to(&mut self.uncounted);
            repeated_key(table, &parties[0].verdicts).map_or(Ok(()), Err)?;
        }
        self.tables.entry(index).and_modify(|held| {
            held.shared.extend(columns);
            held.is_ready = true;
        });
        Ok(check)
    }
}

impl Sealed for Engine {}

impl Session for Engine {
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()> {
        self.run_each(&filled(sql, parameters)?, take)
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        self.explain(&filled(sql, parameters)?)
    }

    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>> {
        describe::statements(&self.owners.schema, &self.functions, sql, types)
    }

    fn tables(&self) -> Vec<Table> {
        describe::tables(&self.owners.schema)
    }

    fn canceller(&self) -> Canceller {
        self.parties.canceller.clone()
    }

    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>) {
        self.listener.set(listener);
    }
}
