//! What a party supplies to the lifecycle of one query: the owners' consent, the audit log, agents and memory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orq_engine::exec::check_disk;
use orq_engine::federation::audit::AuditEvent;
use orq_engine::federation::config::Role;
use orq_engine::federation::facts::{AgentBriefing, PublicFacts, QueryRequest, UncheckedKey};
use orq_engine::federation::id::Digest;
use orq_engine::federation::link::Channel;
use orq_engine::federation::online::LiveParts;
use orq_engine::federation::wire::{QueryRecord, RELEASE, Reply, RunMode};
use orq_engine::query::{Host, Task};
use orq_error::{Error, Result};
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan, Verdict};
use orq_policy::Governance;

use super::pruning::{PartitionPruner, skip_owners};
use super::{agents, consent};
use crate::coordination::agreement::take_snapshot;
use crate::coordination::audit;
use crate::coordination::execution::queue_for_memory;
use crate::coordination::joint::JointRequest;
use crate::coordination::snapshot::Snapshot;
use crate::coordination::transaction::Transaction;
use crate::state::context::RequestContext;
use crate::state::revalidation::{self, QueryPhase};
use crate::state::semaphore::Permit;
use crate::store::Upload;

pub(super) struct ServerHost<'a> {
    pub joint: &'a JointRequest<'a>,
    query_request: &'a QueryRequest,
    run_mode: RunMode,
    pub snapshot: Snapshot,
    /// The facts grow as the query is judged.
    facts: PublicFacts,
    /// The channel to each of the plan's agents.
    pub agents: Vec<Channel>,
    /// The table in which the parties have opened a collision.
    collision: Cell<Option<usize>>,
    /// The tables that the query names.
    tables: &'a [usize],
    /// While the query's keys are checked, no other check of those tables runs. So each sees the count of the last.
    key_check_locks: RefCell<Vec<Permit<'a>>>,
}

impl<'a> ServerHost<'a> {
    /// Has the parties agree on what they hold of the task's tables.
    pub(super) fn new(
        joint: &'a JointRequest<'a>,
        query_request: &'a QueryRequest,
        run_mode: RunMode,
        task: &'a Task,
    ) -> Result<ServerHost<'a>> {
        let mut snapshot = take_snapshot(joint, task.tables())?;
        skip_owners(&mut snapshot, task);
        // The tables that the query reads get their parts once it is allowed.
        let facts = snapshot.facts_without_parts(joint.context.federation);
        Ok(ServerHost {
            joint,
            query_request,
            run_mode,
            snapshot,
            facts,
            agents: Vec::new(),
            collision: Cell::new(None),
            tables: task.tables(),
            key_check_locks: RefCell::default(),
        })
    }

    /// Returns all that the query was judged and planned by.
    pub(super) fn query_record(&self) -> QueryRecord {
        let federation = self.joint.context.federation;
        QueryRecord {
            query_request: self.query_request.clone(),
            schema_sql: federation.schema_sql.clone(),
            text_bytes: federation.schema.text_bytes,
            facts: self.facts.clone(),
        }
    }

    /// If the query has ended in an opened collision, all parties count that before the analyst is told.
    pub(super) fn count_collision(&self) -> Result {
        let Some(table) = self.collision.take() else { return Ok(()) };
        let JointRequest { context, peers } = self.joint;
        let owners = self.possible_probers(table);
        let transaction = Transaction::begin(self.joint)?;
        let next = transaction.snapshot.next_tables(|manifest| {
            for owner in &owners {
                manifest.count_key_collision(owner);
            }
        });
        transaction.commit(&next)?;
        tracing::warn!(job = %context.job.id, table = context.table(table).name, ?owners, "a key collided");
        // An abort must not overtake another party's commit.
        peers.barrier()
    }

    fn uploads(&self, table: usize) -> &[Upload] {
        self.snapshot.manifest().uploads(&self.joint.context.table(table).name)
    }

    fn owners_of(&self, table: usize) -> BTreeSet<&str> {
        self.uploads(table).iter().map(|upload| upload.owner.as_str()).collect()
    }

    fn live_parts(&self, prepared: &Prepared) -> LiveParts {
        let tables = prepared.reads.iter().map(|read| read.table);
        self.snapshot.manifest().live_parts(&self.joint.context.federation.schema, tables)
    }

    /// Returns the owners who could use the check of this table's keys to probe another's rows.
    fn possible_probers(&self, table: usize) -> Vec<&String> {
        if self.owners_of(table).len() < 2 {
            return Vec::new();
        }
        self.uploads(table).iter().filter(|upload| upload.live).map(|upload| &upload.owner).collect()
    }

    /// Returns all who take part in the query, or read of it in the audit log.
    fn learners(&self, prepared: &Prepared) -> BTreeSet<String> {
        let RequestContext { federation, caller, .. } = *self.joint.context;
        let mut learners = prepared.trusted();
        let logged_tables = prepared.reads.iter().map(|read| read.table).chain(self.tables.iter().copied());
        learners.extend(logged_tables.flat_map(|table| self.owners_of(table)));
        learners.extend(federation.server_names());
        learners.insert(&caller.name);
        learners.into_iter().map(String::from).collect()
    }

    /// Returns the keys of the table in which two owners' rows may agree. The `learners` would see the query stop at a
    /// collision.
    fn unchecked_keys(&self, table: usize, learners: &BTreeSet<&str>) -> Vec<UncheckedKey> {
        let RequestContext { federation, caller, .. } = *self.joint.context;
        let manifest = self.snapshot.manifest();
        let definition = &federation.schema.tables[table];
        let owners = self.owners_of(table);

        // Uploads are compared when they come, if their owners allow that. A query compares only an agent's rows.
        let is_live = self.uploads(table).iter().any(|upload| upload.live);
        let is_granted = federation.is_trial || definition.may_insert(&caller.name);
        let analyst_may_upload = owners.contains(&*caller.name) || (caller.has(Role::Owner) && is_granted);
        let mut keys = Vec::new();
        for key in manifest.unverified_keys(definition) {
            let allows = |owner: &&str| {
                let revealable = manifest.registry.revealable_keys(federation, owner, table, learners);
                revealable.contains(&key)
            };
            let may_reveal_collision = is_live && (owners.len() == 1 || owners.iter().all(allows));
            keys.push(UncheckedKey { table, key, may_reveal_collision, analyst_may_upload });
        }
        keys
    }

    /// Logs the query, for the owners of its tables to read. A refused query is logged with an empty verdict.
    fn log_query(&self, task: &Task, prepared: &Result<Arc<Prepared>>) -> Result {
        let verdict = match prepared {
            Ok(prepared) => &prepared.verdict,
            Err(_) => &Verdict::default(),
        };
        let tables = Vec::from_iter(task.tables().iter().chain(&verdict.tables).copied());
        let statements = match &self.facts.rules {
            Some(rules) => rules.cited_statements(&tables),
            None => BTreeMap::new(),
        };
        let proposal = self.facts.rules.as_ref().and_then(|rules| rules.proposal);
        let event = AuditEvent::query(task, verdict, statements, proposal, self.query_request.invocation.as_ref());
        audit::begin(self.joint, &self.snapshot, &tables, event, prepared.as_ref().err())
    }

    /// Has every later change of consent checked against the query, and checks those since the snapshot.
    fn watch_consent(&self) -> Result {
        let context = self.joint.context;
        let query_record = Arc::new(self.query_record());
        context.job.set_query(query_record.clone());
        revalidation::check_query(context, &query_record, QueryPhase::Running)
    }

    /// Calls the agents that hold the `live` parts, and adds their row counts to the facts.
    fn connect_agents(&mut self, prepared: &Prepared, live: &LiveParts) -> Result {
        let mut online = agents::choose(self.joint, prepared, live)?;
        if let Some(rules) = &self.facts.rules {
            online.approved = rules.approved_leaks(&judged_tables(prepared));
        }
        let channels = agents::connect(self.joint, &self.snapshot, &online.agents)?;
        let briefing = AgentBriefing {
            query_request: self.query_request.clone(),
            runs: self.run_mode.runs(),
            facts: PublicFacts { online: Some(online.clone()), ..self.facts.clone() },
        };
        agents::count_rows(self.joint, &channels, &briefing, &mut online)?;
        self.facts.online = Some(online);
        self.agents = channels;
        Ok(())
    }

    /// Takes the locks for the plan's checks of keys, and refuses it if an owner has used up its collisions.
    fn check_collision_limit(&mut self, plan: &QueryPlan) -> Result {
        let JointRequest { context, peers } = self.joint;
        let limit = context.federation.max_key_collisions.max(1);
        let mut probed_tables = BTreeSet::from_iter(plan.checked_keys().iter().map(|key| key.table));
        probed_tables.retain(|&table| !self.possible_probers(table).is_empty());
        for &table in &probed_tables {
            let permit = peers.lock(context.party.key_check_lock(&context.table(table).name))?;
            self.key_check_locks.get_mut().push(permit);
        }
        // The counts may have risen since the snapshot.
        let manifest = context.party.store.manifest();
        for owner in probed_tables.into_iter().flat_map(|table| self.possible_probers(table)) {
            if manifest.key_collisions_of(owner) >= limit {
                return Err(Error::refused(format!(
                    "the rows of {owner} have had a key in common with others' {limit} times, and each time tells \
                     something of those: the members must raise max_key_collisions in federation.toml to allow more"
                )));
            }
        }
        Ok(())
    }
}

/// Returns the tables whose owners' policies the query was checked against.
fn judged_tables(prepared: &Prepared) -> Vec<usize> {
    prepared.verdict.tables.iter().copied().collect()
}

impl Host for ServerHost<'_> {
    fn governance(&mut self, task: &Task) -> Result<Option<Governance>> {
        let rules = consent::rules_for(self.joint.context, &self.snapshot, self.query_request, task)?;
        let governance = rules.governance(task.schema());
        self.facts.rules = Some(rules);
        Ok(governance)
    }

    fn audit(&mut self, task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>> {
        let verdict = verdict.map_err(|error| match &self.facts.rules {
            Some(rules) => rules.with_remarks(error, task),
            None => error,
        });
        // An explanation is made from public facts, unless it has to ask agents for theirs.
        let reaches_agents = verdict.as_ref().is_ok_and(|prepared| !self.live_parts(prepared).is_empty());
        let is_refused_ahead = self.run_mode == RunMode::Check && verdict.is_err();
        if task.mode.runs() || reaches_agents || is_refused_ahead {
            self.log_query(task, &verdict)?;
        }
        verdict
    }

    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs> {
        let context = self.joint.context;
        let learners = self.learners(prepared);
        let learners = &learners.iter().map(String::as_str).collect();
        let pruner = PartitionPruner { federation: context.federation, scans: &prepared.scans, learners };
        for read in &prepared.reads {
            pruner.prune(&mut self.snapshot, read.table, &mut self.facts)?;
            let unchecked = self.unchecked_keys(read.table, learners);
            self.facts.unverified_keys.extend(unchecked);
        }
        self.watch_consent()?;
        let live = self.live_parts(prepared);
        if !live.is_empty() {
            self.connect_agents(prepared, &live)?;
            self.watch_consent()?;
        }
        context.reply(Reply::Facts(Box::new(self.facts.clone())));
        self.facts.inputs(&context.federation.schema)
    }

    fn digest(&self) -> Digest {
        let analyst = &self.joint.context.caller.name;
        Digest::of("query", &(self.snapshot.digest(), self.query_request, self.run_mode, analyst, RELEASE))
    }

    fn check(&mut self, plan: &QueryPlan) -> Result {
        self.facts.memory_limit.check(plan.explanation.memory(), "this query")?;
        // Workers look at their own disks when they begin.
        let party = self.joint.context.party;
        let is_spread = plan.guessed_result().is_some_and(|result| result.program.is_spread());
        if party.workers.is_none() || !is_spread {
            check_disk(&party.temp_dir, plan.explanation.disk(), "this query")?;
        }
        self.check_collision_limit(plan)
    }

    fn charge(&mut self, prepared: &Prepared) -> Result {
        let Some(rules) = &self.facts.rules else { return Ok(()) };
        consent::charge(self.joint, rules, &judged_tables(prepared), prepared.verdict.noise.as_ref())
    }

    fn memory_limit(&self) -> u64 {
        self.facts.memory_limit.bytes
    }

    fn with_memory<T>(&self, bytes: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _memory = queue_for_memory(self.joint, &self.snapshot, bytes)?;
        work()
    }

    fn disclose(&self, disclosure: &Disclosure) {
        audit::disclose(self.joint.context, disclosure.to_string());
    }

    fn keys_verified(&self) {
        self.key_check_locks.borrow_mut().clear();
    }

    fn collided(&self, table: usize) {
        // Whoever could hang up in time would learn of a collision from the clock, and not have it counted.
        self.joint.context.job.make_uncancellable();
        self.collision.set(Some(table));
    }
}
