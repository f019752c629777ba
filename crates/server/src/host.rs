//! What a party's process lends to the life of one query: the owners' consent, the audit log, agents and memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use orq_engine::federation::config::Role;
use orq_engine::federation::facts::{PublicFacts, QueryRequest, UncheckedKey};
use orq_engine::federation::id::Digest;
use orq_engine::federation::link::Channel;
use orq_engine::federation::online::LiveParts;
use orq_engine::federation::wire::{JobState, QueryRecord, RELEASE, Reply, RunMode};
use orq_engine::query::{Host, Task};
use orq_error::{Error, Result};
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan};
use orq_policy::Governance;

use crate::gate::Pass;
use crate::peers::PeerGroup;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::standing::{self, Phase};
use crate::store::Manifest;
use crate::transaction::Transaction;
use crate::{agents, audit, consent};

pub(crate) struct ServerHost<'a> {
    pub session: &'a Session<'a>,
    pub peers: &'a PeerGroup<'a>,
    pub query_request: &'a QueryRequest,
    pub run_mode: RunMode,
    pub snapshot: Snapshot,
    /// The basis grows as the query is judged.
    pub facts: PublicFacts,
    /// The channel to each of the plan's agents.
    pub agents: Vec<Channel>,
    /// The table in which the parties have opened a collision.
    collision: Cell<Option<usize>>,
    /// The tables that the query names.
    tables: &'a [usize],
    /// While the query's keys are checked, no other check of those tables runs. So each sees the count of the last.
    turns: RefCell<Vec<Pass<'a>>>,
}

impl<'a> ServerHost<'a> {
    /// Has the parties agree on what they hold of the task's tables.
    pub(crate) fn new(
        session: &'a Session<'a>,
        peers: &'a PeerGroup<'a>,
        query_request: &'a QueryRequest,
        run_mode: RunMode,
        task: &'a Task,
    ) -> Result<ServerHost<'a>> {
        let snapshot = Snapshot::take(session, peers, task.tables())?;
        let facts = snapshot.facts(session.federation);
        Ok(ServerHost {
            session,
            peers,
            query_request,
            run_mode,
            snapshot,
            facts,
            agents: Vec::new(),
            collision: Cell::new(None),
            tables: task.tables(),
            turns: RefCell::default(),
        })
    }

    fn manifest(&self) -> &Manifest {
        &self.snapshot.tables.manifest
    }

    pub(crate) fn live_parts(&self, prepared: &Prepared) -> LiveParts {
        self.manifest().live_parts(&self.session.federation.schema, prepared.reads.iter().map(|read| read.table))
    }

    fn owners_of(&self, table: usize) -> BTreeSet<&str> {
        let uploads = self.manifest().uploads(&self.session.federation.schema.tables[table].name);
        uploads.iter().map(|upload| upload.owner.as_str()).collect()
    }

    fn unchecked_keys(&self, table: usize, prepared: &Prepared) -> Vec<UncheckedKey> {
        let Session { federation, caller, .. } = *self.session;
        let definition = &federation.schema.tables[table];
        let owners = self.owners_of(table);
        // Whoever takes part in the query, or reads of it in the audit log, sees it stop at a collision.
        let mut learners = prepared.trusted();
        let logged = prepared.reads.iter().map(|read| read.table).chain(self.tables.iter().copied());
        learners.extend(logged.flat_map(|table| self.owners_of(table)));
        learners.extend((0..federation.scheme.members()).map(|member| federation.name(member)));
        learners.insert(&caller.name);
        // Uploads are compared when they come, if their owners allow that. Only an agent's rows are compared in a query.
        let is_live = self.manifest().uploads(&definition.name).iter().any(|upload| upload.live);
        let registry = &self.manifest().registry;
        let is_revealable = |key: usize| {
            let allows = |owner: &&str| registry.revealable_keys(federation, owner, table, &learners).contains(&key);
            is_live && (owners.len() == 1 || owners.iter().all(allows))
        };
        let is_granted = federation.is_trial || definition.may_insert(&caller.name);
        let analyst_may_upload = owners.contains(&*caller.name) || (caller.has(Role::Owner) && is_granted);
        let doubt = |key| UncheckedKey { table, key, may_reveal_collision: is_revealable(key), analyst_may_upload };
        (0..definition.keys.len())
            .filter(|&key| !self.manifest().is_key_verified(&definition.name, key))
            .map(doubt)
            .collect()
    }

    /// The owners who could use the check of this table's keys to probe another's rows.
    fn probers(&self, table: usize) -> Vec<&String> {
        let uploads = self.manifest().uploads(&self.session.federation.schema.tables[table].name);
        let live = uploads.iter().filter(|it| it.live && uploads.iter().any(|other| other.owner != it.owner));
        live.map(|upload| &upload.owner).collect()
    }

    /// If the query has ended in an opened collision, all parties count that before the analyst is told.
    pub(crate) fn count_collision(&self) -> Result {
        let Some(table) = self.collision.take() else { return Ok(()) };
        let owners = self.probers(table);
        let transaction = Transaction::begin(self.session, self.peers)?;
        let next = transaction.edited(|manifest| {
            for &owner in &owners {
                *manifest.key_collisions.entry(owner.clone()).or_default() += 1;
            }
        });
        transaction.commit(&next)?;
        let table = &self.session.federation.schema.tables[table].name;
        tracing::warn!(job = %self.session.job.id, table, ?owners, "a key collided");
        // An abort must not overtake another party's commit.
        self.peers.barrier()
    }

    /// Has every later change of consent checked against the query, and checks those since the snapshot.
    fn watch_consent(&self) -> Result {
        let Session { federation, job, party, .. } = *self.session;
        let query_record = Arc::new(self.query_record());
        job.set_query(query_record.clone());
        standing::check(federation, &party.store.tables().manifest, &query_record, Phase::Running)
    }

    /// All that the query was judged and planned by.
    pub(crate) fn query_record(&self) -> QueryRecord {
        let federation = self.session.federation;
        QueryRecord {
            query_request: self.query_request.clone(),
            schema_sql: federation.schema_sql.clone(),
            text_bytes: federation.schema.text_bytes,
            facts: self.facts.clone(),
        }
    }
}

impl Host for ServerHost<'_> {
    fn governance(&mut self, task: &Task) -> Result<Option<Governance>> {
        let rules = consent::rules(self.session, &self.snapshot, self.query_request)?;
        Ok(self.facts.rules.insert(rules).governance(task.schema()))
    }

    fn audit(&mut self, task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>> {
        let rules = self.facts.rules.as_ref();
        let verdict = verdict.map_err(|error| match rules {
            Some(rules) => rules.with_remarks(error, task),
            None => error,
        });
        // An explanation is made from public facts, unless it has to ask agents for theirs.
        let reaches_agents = verdict.as_ref().is_ok_and(|prepared| !self.live_parts(prepared).is_empty());
        if task.mode.runs() || reaches_agents {
            let uses = verdict.as_ref().map(|prepared| prepared.verdict.clone()).unwrap_or_default();
            let (event, tables) = consent::query_entry(task, self.query_request, rules, uses);
            audit::begin((self.session, self.peers, &self.snapshot), &tables, event, verdict.as_ref().err())?;
        }
        verdict
    }

    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs> {
        let federation = self.session.federation;
        for read in &prepared.reads {
            let absent = federation.schema.tables[read.table].inserters.named_except(self.owners_of(read.table));
            self.facts.absent_owners.insert(read.table, absent.into_iter().map(String::from).collect());
            let doubts = self.unchecked_keys(read.table, prepared);
            self.facts.unverified_keys.extend(doubts);
        }
        self.watch_consent()?;
        if let Some((online, channels)) = agents::connect(self, prepared)? {
            self.facts.online = Some(online);
            self.agents = channels;
            self.watch_consent()?;
        }
        self.session.reply(Reply::Facts(self.facts.clone()));
        self.facts.inputs(&federation.schema)
    }

    fn digest(&self) -> Digest {
        Digest::of(
            "query",
            &(self.snapshot.digest(), self.query_request, self.run_mode, &self.session.caller.name, RELEASE),
        )
    }

    fn check(&mut self, plan: &QueryPlan) -> Result {
        self.facts.within_limit(plan.explanation.memory(), "this query")?;
        let limit = self.session.federation.max_key_collisions.max(1);
        let mut probed = BTreeSet::from_iter(plan.checked_keys().iter().map(|key| key.table));
        probed.retain(|&table| !self.probers(table).is_empty());
        for &table in &probed {
            let turn = self.peers.lock(&self.session.party.uploads[table])?;
            self.turns.get_mut().push(turn);
        }
        let manifest = self.session.party.store.tables().manifest;
        for owner in probed.into_iter().flat_map(|table| self.probers(table)) {
            if manifest.key_collisions.get(owner) >= Some(&limit) {
                return Err(Error::refused(format!(
                    "the rows of {owner} have had a key in common with others' {limit} times, and each time tells \
                     something of those: the members must raise max_key_collisions in federation.toml to allow more"
                )));
            }
        }
        Ok(())
    }

    fn charge(&mut self, prepared: &Prepared) -> Result {
        let Some(rules) = &self.facts.rules else { return Ok(()) };
        let judged = Vec::from_iter(prepared.verdict.tables.iter().copied());
        consent::spend((self.session, self.peers), self.query_request, rules, &judged)
    }

    fn memory_limit(&self) -> u64 {
        self.facts.memory_limit.0
    }

    fn with_memory<T>(&self, bytes: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.session.job.set_progress(JobState::Queued { bytes });
        let _memory = self.peers.enter(&self.session.party.memory, bytes, self.memory_limit())?;
        work()
    }

    fn disclose(&self, disclosure: &Disclosure) {
        audit::disclose(self.session, disclosure.to_string());
    }

    fn keys_verified(&self) {
        self.turns.take();
    }

    fn collided(&self, table: usize) {
        // Whoever could hang up in time would learn of a collision from the clock, and not have it counted.
        self.session.job.make_uncancellable();
        self.collision.set(Some(table));
    }
}
