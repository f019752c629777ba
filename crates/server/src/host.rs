//! What a party's process lends to the life of one query: the owners' consent, the audit log, agents and memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use orq_engine::federation::basis::{Basis, KeyInDoubt, Question};
use orq_engine::federation::config::Role;
use orq_engine::federation::id::Digest;
use orq_engine::federation::link::Channel;
use orq_engine::federation::presence::LiveParts;
use orq_engine::federation::wire::{JobState, Manner, RELEASE, Recalled, Reply};
use orq_engine::query::{Host, Task};
use orq_error::{Error, Result};
use orq_planner::{Disclosure, PlanningInputs, Prepared, QueryPlan};
use orq_policy::Governance;

use crate::change::Change;
use crate::gate::Pass;
use crate::meeting::Meeting;
use crate::session::Session;
use crate::snapshot::Snapshot;
use crate::standing::{self, Phase};
use crate::store::Manifest;
use crate::{agents, audit, consent};

pub(crate) struct ServerHost<'a> {
    pub session: &'a Session<'a>,
    pub meeting: &'a Meeting<'a>,
    pub question: &'a Question,
    pub manner: Manner,
    pub snapshot: Snapshot,
    /// The basis grows as the query is judged.
    pub basis: Basis,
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
        meeting: &'a Meeting<'a>,
        question: &'a Question,
        manner: Manner,
        task: &'a Task,
    ) -> Result<ServerHost<'a>> {
        let snapshot = Snapshot::take(session, meeting, task.tables())?;
        let basis = snapshot.basis(session.federation);
        Ok(ServerHost {
            session,
            meeting,
            question,
            manner,
            snapshot,
            basis,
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

    fn keys_in_doubt(&self, table: usize, prepared: &Prepared) -> Vec<KeyInDoubt> {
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
        let docket = &self.manifest().docket;
        let is_revealable = |key: usize| {
            let allows = |owner: &&str| docket.revealable_keys(federation, owner, table, &learners).contains(&key);
            is_live && (owners.len() == 1 || owners.iter().all(allows))
        };
        let is_granted = federation.is_trial || definition.may_insert(&caller.name);
        let analyst_may_upload = owners.contains(&*caller.name) || (caller.has(Role::Owner) && is_granted);
        let doubt = |key| KeyInDoubt { table, key, may_reveal_collision: is_revealable(key), analyst_may_upload };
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
        let change = Change::begin(self.session, self.meeting)?;
        let next = change.edited(|manifest| {
            for &owner in &owners {
                *manifest.key_collisions.entry(owner.clone()).or_default() += 1;
            }
        });
        change.commit(&next)?;
        let table = &self.session.federation.schema.tables[table].name;
        tracing::warn!(job = %self.session.job.id, table, ?owners, "a key collided");
        // An abort must not overtake another party's commit.
        self.meeting.barrier()
    }

    /// Has every later change of consent checked against the query, and checks those since the snapshot.
    fn watch_consent(&self) -> Result {
        let Session { federation, job, party, .. } = *self.session;
        let recalled = Arc::new(self.recalled());
        job.set_query(recalled.clone());
        standing::check(federation, &party.store.tables().manifest, &recalled, Phase::Running)
    }

    /// All that the query was judged and planned by.
    pub(crate) fn recalled(&self) -> Recalled {
        let federation = self.session.federation;
        Recalled {
            question: self.question.clone(),
            schema_sql: federation.schema_sql.clone(),
            text_bytes: federation.schema.text_bytes,
            basis: self.basis.clone(),
        }
    }
}

impl Host for ServerHost<'_> {
    fn governance(&mut self, task: &Task) -> Result<Option<Governance>> {
        let rules = consent::rules(self.session, &self.snapshot, self.question)?;
        Ok(self.basis.rules.insert(rules).governance(task.schema()))
    }

    fn audit(&mut self, task: &Task, verdict: Result<Arc<Prepared>>) -> Result<Arc<Prepared>> {
        let rules = self.basis.rules.as_ref();
        let verdict = verdict.map_err(|error| match rules {
            Some(rules) => rules.with_remarks(error, task),
            None => error,
        });
        // An explanation is made from public facts, unless it has to ask agents for theirs.
        let reaches_agents = verdict.as_ref().is_ok_and(|prepared| !self.live_parts(prepared).is_empty());
        if task.mode.runs() || reaches_agents {
            let uses = verdict.as_ref().map(|prepared| prepared.verdict.clone()).unwrap_or_default();
            let (act, tables) = consent::query_entry(task, self.question, rules, uses);
            audit::begin((self.session, self.meeting, &self.snapshot), &tables, act, verdict.as_ref().err())?;
        }
        verdict
    }

    fn inputs(&mut self, prepared: &Prepared) -> Result<PlanningInputs> {
        let federation = self.session.federation;
        for read in &prepared.reads {
            let absent = federation.schema.tables[read.table].inserters.named_except(self.owners_of(read.table));
            self.basis.absent_owners.insert(read.table, absent.into_iter().map(String::from).collect());
            let doubts = self.keys_in_doubt(read.table, prepared);
            self.basis.unverified_keys.extend(doubts);
        }
        self.watch_consent()?;
        if let Some((presence, channels)) = agents::connect(self, prepared)? {
            self.basis.presence = Some(presence);
            self.agents = channels;
            self.watch_consent()?;
        }
        self.session.reply(Reply::Basis(self.basis.clone()));
        self.basis.inputs(&federation.schema)
    }

    fn digest(&self) -> Digest {
        Digest::of("query", &(self.snapshot.digest(), self.question, self.manner, &self.session.caller.name, RELEASE))
    }

    fn check(&mut self, plan: &QueryPlan) -> Result {
        self.basis.within_limit(plan.explanation.memory(), "this query")?;
        let limit = self.session.federation.max_key_collisions.max(1);
        let mut probed = BTreeSet::from_iter(plan.checked_keys().iter().map(|key| key.table));
        probed.retain(|&table| !self.probers(table).is_empty());
        for &table in &probed {
            let turn = self.meeting.lock(&self.session.party.uploads[table])?;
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
        let Some(rules) = &self.basis.rules else { return Ok(()) };
        let judged = Vec::from_iter(prepared.verdict.tables.iter().copied());
        consent::spend((self.session, self.meeting), self.question, rules, &judged)
    }

    fn memory_limit(&self) -> u64 {
        self.basis.memory_limit.0
    }

    fn with_memory<T>(&self, bytes: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.session.job.set_progress(JobState::Queued { bytes });
        let _memory = self.meeting.enter(&self.session.party.memory, bytes, self.memory_limit())?;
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
        self.session.job.shield();
        self.collision.set(Some(table));
    }
}
