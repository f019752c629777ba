//! All members of a trial in one process.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use orq_catalog::{Schema, SqlType, TableData, Value};
use orq_error::{Error, ErrorKind, Result, excerpt, lock};
use orq_ingest::{ColumnSummary, Report};
use orq_mpc::Observer;
use orq_net::Mesh;
use orq_planner::{Explanation, Functions, Prepared, QueryPlan, TableRead};
use orq_policy::Governance;

use super::cancel::Canceller;
use super::describe;
use super::describe::{Description, Table};
use super::options::Options;
use super::owners::Owners;
use super::rows::Rows;
use super::session::{Sealed, Session, explanations, filled};
use crate::event::{Event, Listener};
use crate::exec::{Answer, Stats, Stopwatch, default_memory_limit, evaluate_formula, failed_checks};
use crate::federation::config::find_table;
use crate::federation::units;
use crate::node::{Budgets, Ledger, Limits, Membership, Needs, Node, OwnParts, TablePart, parse_policy};
use crate::outside_runtime::outside_runtime;
use crate::owner::Holding;
use crate::query::{BindContext, Goal, Task, Unread, hand_out, parse_script};

/// The one analyst, as a policy names it.
const ANALYST: &str = "analyst";

/// Owners, parties and an analyst in one process. Shares and permutations last from one statement to the next.
pub struct Engine {
    membership: Arc<Membership>,
    options: orq_planner::Options,
    functions: Functions,
    /// These hold for the whole process.
    limits: Limits,
    owners: Owners,
    /// The parties come first, then the dealer, and last the owners with the analyst. They are linked when first needed.
    nodes: Vec<Node>,
    observers: BTreeMap<usize, Observer>,
    jobs: u64,
    listener: Listener,
    canceller: Canceller,
}

impl Engine {
    /// Makes an engine for the tables and views that `schema` defines in SQL. They are all empty.
    pub fn new(schema: &str, options: Options) -> Result<Engine> {
        let (schema, functions) = options.checked(schema)?;
        if options.ledger.is_some() {
            return Err(Error::invalid("an Engine's budgets last as long as it does: `ledger` is for a Member"));
        }
        let scheme = options.protocol;
        let mut names = Vec::from_iter((0..scheme.parties()).map(|party| format!("party{party}")));
        if scheme.dealer().is_some() {
            names.push("dealer".to_owned());
        }
        names.push(ANALYST.to_owned());
        let analyst = scheme.members();
        let mut policies = vec![None; names.len()];
        if let Some(text) = &options.policy {
            policies[analyst] = Some(parse_policy(text, &schema)?);
        }
        let membership = Membership {
            scheme,
            schema: schema.clone(),
            names,
            analyst,
            owners: BTreeSet::from([analyst]),
            policies,
            is_trial: true,
            is_federated: options.federated,
        };
        Ok(Engine {
            membership: Arc::new(membership),
            options: options.for_planner(),
            functions,
            // A party's default leaves half to other programs, and here all parties share the machine.
            limits: options.limits(default_memory_limit().saturating_mul(2)),
            owners: Owners::new(schema, options.read),
            nodes: Vec::new(),
            observers: BTreeMap::new(),
            jobs: 0,
            listener: Listener::default(),
            canceller: Canceller::new(),
        })
    }

    /// Reads each table that was given no rows from `TABLE.ext` or `TABLE/OWNER.ext` in this folder, when a statement
    /// needs it and again when its files change.
    pub fn use_folder(&mut self, folder: impl Into<PathBuf>) {
        self.owners.folder = Some(folder.into());
    }

    /// Sets an owner's part of a table, in place of any earlier one. The rows are checked against the schema.
    pub fn add(&mut self, table: &str, owner: &str, rows: Rows<'_>) -> Result<()> {
        let table = find_table(self.schema(), table)?;
        let data = rows.read(self.schema(), table, owner, &self.owners.options, &self.listener)?;
        self.owners.give(table, owner, data);
        Ok(())
    }

    /// This is short for [`add`](Engine::add) with [`Rows::Values`].
    pub fn add_rows(&mut self, table: &str, owner: &str, rows: &[Vec<Value>]) -> Result<()> {
        self.add(table, owner, Rows::Values(rows))
    }

    /// Makes [`explain`](Engine::explain) take the table to have this many rows.
    pub fn assume_rows(&mut self, table: &str, rows: usize) -> Result<()> {
        if rows > orq_cost::MAX_ROWS {
            return Err(Error::refused(format!(
                "{rows} rows are over the limit of {} for a table",
                orq_cost::MAX_ROWS
            )));
        }
        let table = find_table(self.schema(), table)?;
        self.owners.assume(table, rows);
        Ok(())
    }

    /// Has `listener` called with notes and progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.listener.set(Box::new(listener));
    }

    /// Runs the statements in order, and gives an answer for each query.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Answer>> {
        self.run_with(sql, &[])
    }

    /// Says what each query would cost and reveal if it ran next. It counts rows, and reads no value.
    pub fn explain(&mut self, sql: &str) -> Result<Vec<Explanation>> {
        self.explain_with(sql, &[])
    }

    /// Lists the faults of a file as a part of `table`, and sends nothing.
    #[doc(hidden)]
    pub fn validate(&self, table: &str, path: impl AsRef<Path>) -> Result<(Report, Vec<String>)> {
        self.validate_for(table, None, path)
    }

    /// Does the same for a file whose `owner` may be known.
    #[doc(hidden)]
    pub fn validate_for(
        &self,
        table: &str,
        owner: Option<&str>,
        path: impl AsRef<Path>,
    ) -> Result<(Report, Vec<String>)> {
        let table = find_table(self.schema(), table)?;
        let mut schema = Cow::Borrowed(self.schema());
        if let Some(owner) = owner {
            schema.tables[table].check_owner_name(owner)?;
            schema = self.schema().of_owner(owner);
        }
        let schema = &*schema;
        if orq_connectors::is_source(path.as_ref()) {
            let read = TableRead { table, columns: (0..schema.tables[table].columns.len()).collect() };
            let rows = Holding::open(path.as_ref(), schema, &read, &self.owners.options, true)?.0.count();
            let data = TableData::empty(&schema.tables[table]);
            let report =
                Report { rows, faults: Vec::new(), unlisted_faults: 0, notes: Vec::new(), columns: Vec::new(), data };
            return Ok((report, Vec::new()));
        }
        let mut report =
            orq_ingest::validate(path.as_ref(), &schema.tables[table], &self.owners.options, evaluate_formula)?;
        let failures = failed_checks(schema, table, &report.data, usize::MAX)?;
        let mut faults = Vec::from_iter(failures.into_iter().map(|(_, message)| message));
        if let Some(place) = schema.tables[table].owner_column {
            let ColumnSummary { name, least, greatest, .. } = report.columns.remove(place);
            if least != greatest {
                let names = format!("'{}' and '{}'", excerpt(&least.to_string()), excerpt(&greatest.to_string()));
                faults.push(format!("column {name} names each row's owner, and one file cannot have both {names}"));
            }
        }
        Ok((report, faults))
    }

    #[doc(hidden)]
    pub fn schema(&self) -> &Schema {
        &self.membership.schema
    }

    /// Uses these links: the parties', the dealer's, and last those of the owners and the analyst.
    #[doc(hidden)]
    pub fn over(&mut self, meshes: Vec<Mesh>) {
        self.nodes.clear();
        for (me, mesh) in meshes.into_iter().enumerate() {
            self.nodes.push(Node::new(self.membership.clone(), me, mesh, self.limits_of(me)));
        }
    }

    /// The parties and the dealer have equal parts of the memory. The analyst has what a plan leaves of all of it.
    fn limits_of(&self, member: usize) -> Limits {
        let sharers = if member == self.membership.analyst { 1 } else { self.membership.scheme.members() };
        Limits { memory: self.limits.memory / sharers as u64, ..self.limits.clone() }
    }

    fn plan(&self, ledger: &Ledger, task: &Task, prepared: &Arc<Prepared>) -> Result<Arc<QueryPlan>> {
        let memory = self.limits.for_plans(self.limits_of(0).memory);
        task.plan(prepared, ledger.inputs(&self.membership, prepared, memory)?)
    }

    /// Reports what is opened to one party.
    #[doc(hidden)]
    pub fn observe(&mut self, party: usize, observer: Observer) {
        self.observers.insert(party, observer);
    }

    /// All statements and files are checked before the first runs.
    fn run_script(&mut self, sql: &str, goal: Goal, take: &mut dyn FnMut(Answer) -> Result) -> Result {
        self.canceller.reset();
        let membership = self.membership.clone();
        let budget = self.canceller.budget(self.limits.memory);
        let context = BindContext {
            scheme: membership.scheme,
            schema: &membership.schema,
            functions: &self.functions,
            budget: &budget,
            analyst: ANALYST,
            time: units::now(),
        };
        let script = parse_script(sql, goal, context, &self.options)?;
        self.owners.look_for_changes();
        let governance = self.governance()?;
        let mut wanted: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        for task in &script.tasks {
            let prepared = task.prepare(governance.clone())?;
            if task.mode.runs() {
                for read in prepared.possible_reads() {
                    wanted.entry(read.table).or_default().extend(&read.columns);
                }
            }
        }
        let mut own = self.open(wanted)?;

        let mut tasks_left = script.tasks.len();
        let ask = |task: Task| {
            self.canceller.check()?;
            tasks_left -= 1;
            // The last query frees the owners' rows as soon as they are shared.
            let own = if tasks_left == 0 { std::mem::take(&mut own) } else { own.clone() };
            // The query before may have spent some of a budget.
            let prepared = task.prepare(self.governance()?)?;
            if task.mode.runs() { self.answer(&task, &prepared, own) } else { self.explanation(&task, &prepared) }
        };
        let end = hand_out(script.tasks.into_iter().map(ask), take);
        if end.is_complete {
            self.options = script.options_after;
        }
        end.outcome
    }

    /// Has the owners read what they must share or work on.
    fn open(&mut self, wanted: BTreeMap<usize, BTreeSet<usize>>) -> Result<OwnParts> {
        let ledger = self.ledger_with(self.owners.parts())?;
        let mut reads = Vec::new();
        for (table, mut columns) in wanted {
            // The parties check keys across the parts.
            if self.owners.has_several_parts(table) {
                columns.extend(self.schema().tables[table].keys.iter().flatten());
            }
            if !ledger.has_shared(table, &columns) {
                reads.push(TableRead { table, columns });
            }
        }
        self.read(reads)
    }

    /// Has the owners read a table again whose columns the parties have, if the plan applies an order that they lack.
    fn open_for_orders(&mut self, ledger: &Ledger, plan: &QueryPlan, own: &mut OwnParts) -> Result {
        let mut tables = BTreeSet::from_iter(ledger.lacking_orders(plan).iter().map(|order| order.table as usize));
        tables.retain(|&table| own.keys().all(|(open, _)| *open != table));
        own.extend(self.read(plan.reads.iter().filter(|read| tables.contains(&read.table)).cloned().collect())?);
        Ok(())
    }

    /// The owners also read the columns of each order that a plan may choose for these.
    fn read(&mut self, mut reads: Vec<TableRead>) -> Result<OwnParts> {
        for read in reads.iter_mut().filter(|_| !self.membership.is_federated) {
            let mut ordered = self.schema().ordered_columns(read.table);
            ordered.retain(|columns| read.columns.contains(&columns[0]));
            read.columns.extend(ordered.into_iter().flatten());
        }
        self.canceller.check()?;
        self.owners.open(&reads, self.membership.is_federated, &self.limits, &|event| self.listener.tell(event))
    }

    /// Gives what each node announces. The last speaks for all owners.
    fn parts_by_member(&self, parts: Vec<TablePart>) -> Vec<Vec<TablePart>> {
        let mut parts_by_member = vec![Vec::new(); self.membership.analyst];
        parts_by_member.push(parts);
        parts_by_member
    }

    /// Gives the ledger as it will be once the owners have announced these parts.
    fn ledger_with(&self, parts: Vec<TablePart>) -> Result<Ledger> {
        let mut ledger = self.nodes.last().map(|node| node.ledger.clone()).unwrap_or_default();
        ledger.update(&self.membership, self.parts_by_member(parts))?;
        Ok(ledger)
    }

    fn governance(&self) -> Result<Option<Governance>> {
        let mut budgets = Budgets::default();
        for node in &self.nodes {
            budgets.raise_to(&lock(&node.budgets).spent);
        }
        Ok(self.ledger_with(self.owners.parts())?.governance(&self.membership, &budgets.spent))
    }

    fn explanation(&self, task: &Task, prepared: &Arc<Prepared>) -> Result<Unread> {
        let ledger = self.ledger_with(self.owners.counted_parts(&prepared.reads)?)?;
        let plan = self.plan(&ledger, task, prepared)?;
        Ok(Unread::new(task, plan, None))
    }

    fn answer(&mut self, task: &Task, prepared: &Arc<Prepared>, mut own: OwnParts) -> Result<Unread> {
        // Planning comes first, so that a refused query sends nothing. The nodes then find the plan made.
        let stopwatch = Stopwatch::start();
        let ledger = self.ledger_with(self.owners.parts())?;
        let plan = self.plan(&ledger, task, prepared)?;
        self.check_limits(&ledger, &plan)?;
        let mut planning = Stats::default();
        stopwatch.add_to(&mut planning);
        self.open_for_orders(&ledger, &plan, &mut own)?;

        let mut unread = self.job(task, own)?;
        unread.in_batches = self.limits.in_batches;
        // Each party has timed the whole process.
        unread.stats.cpu_seconds /= self.membership.scheme.parties() as f64;
        unread.stats.cpu_seconds += planning.cpu_seconds;
        unread.stats.seconds += planning.seconds;
        Ok(unread)
    }

    fn check_limits(&self, ledger: &Ledger, plan: &QueryPlan) -> Result {
        let needs = |member| ledger.needs(&self.membership, member, &self.limits_of(member), plan);
        self.limits.check((0..self.membership.names.len()).map(needs).fold(Needs::default(), Needs::plus))
    }

    /// Runs the task at every node. This thread plays the owners and the analyst.
    fn job(&mut self, task: &Task, own: OwnParts) -> Result<Unread> {
        let analyst = self.membership.analyst;
        if self.nodes.is_empty() {
            self.over(outside_runtime(|| orq_net::loopback(analyst, 1))?);
        }
        for node in &mut self.nodes {
            node.observer = self.observers.get(&node.me).cloned();
            if node.me == 0 || node.me == analyst {
                node.listener = self.listener.clone();
            }
        }
        self.jobs += 1;
        let job = self.jobs;
        let mut before = self.nodes[analyst].ledger.clone();
        let parts_by_member = self.parts_by_member(self.owners.parts());
        let meshes = Vec::from_iter(self.nodes.iter().map(|node| node.mesh.clone()));
        let armed = self.canceller.arm(&meshes, job);
        let take_part = |node: &mut Node, own: OwnParts| {
            node.job(job, |node, peers| {
                node.announce(peers, parts_by_member[node.me].clone())?;
                node.answer(peers, task, own, 0)
            })
        };
        let (others, client) = self.nodes.split_at_mut(analyst);
        let mut failures = Vec::new();
        let answer = thread::scope(|scope| {
            let mut threads = Vec::new();
            for node in others {
                threads.push(scope.spawn(|| take_part(node, OwnParts::new()).err()));
            }
            let answer = take_part(&mut client[0], own);
            for thread in threads {
                match thread.join() {
                    Ok(None) => {}
                    Ok(Some(error)) => failures.push(error),
                    Err(_) => failures.push(Error::failed("a member met an internal fault")),
                }
            }
            answer
        });
        drop(armed);
        match answer {
            Ok(unread) if failures.is_empty() => return Ok(unread),
            Ok(_) => {}
            Err(error) => failures.insert(0, error),
        }
        // Some nodes may have got further than others, and have made room among their permutations.
        if self.nodes.iter().any(|node| !node.ledger.stores_all_of(&before)) {
            before.forget_permutations();
        }
        for node in &mut self.nodes {
            node.ledger = before.clone();
        }
        // A cheat comes first, and then what a member found out for itself.
        failures.sort_by_key(|error| (error.kind() != ErrorKind::Cheating, error.origin().is_some()));
        Err(self.canceller.cause(failures.swap_remove(0)))
    }
}

impl Sealed for Engine {}

impl Session for Engine {
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()> {
        self.run_script(&filled(sql, parameters)?, Goal::Answers, take)
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        explanations(|take| self.run_script(&filled(sql, parameters)?, Goal::Plans, take))
    }

    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>> {
        describe::statements(self.schema(), &self.functions, sql, types)
    }

    fn tables(&self) -> Vec<Table> {
        describe::tables(self.schema())
    }

    fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>) {
        self.listener.set(listener);
    }

    fn read_in_batches(&mut self, in_batches: bool) {
        self.limits.in_batches = in_batches;
        for node in &mut self.nodes {
            node.limits.in_batches = in_batches;
        }
    }
}
