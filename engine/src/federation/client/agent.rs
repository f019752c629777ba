//! An owner's agent. It keeps its rows, dials out to the parties, and plans and judges each query for itself.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, Scope};
use std::time::Duration;

use orq_connectors::{Frame, Snapshot};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_planner::{Prepared, TableRead};
use serde::de::DeserializeOwned;

use super::base::{Client, Event};
use super::upload::Padding;
use crate::federation::clock::check_time;
use crate::federation::config::Federation;
use crate::federation::facts::AgentBriefing;
use crate::federation::id::JobId;
use crate::federation::link::{AgentLinks, Channel, LEADER, Lane, POLL, REDIAL, dial};
use crate::federation::online::RowCount;
use crate::federation::units;
use crate::federation::wire::{Purpose, UploadMode};
use crate::owner::{Agent, Holding, Holdings, Pace, count_part};

/// An agent works on at most this many queries at once, since each holds its own copy of the rows.
const MAX_QUERIES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// The file of each table that it serves, by the table's place in the schema.
    pub sources: BTreeMap<usize, PathBuf>,
    /// The frame of each table that a Spark cluster holds, by the table's place.
    pub frames: BTreeMap<usize, Arc<dyn Frame>>,
    pub read: ReadOptions,
    /// It installs this policy, and works under no other.
    pub policy: Option<String>,
    /// What becomes of rows that the owner has uploaded to those tables, if it has any.
    pub uploads: Option<UploadMode>,
    /// The rows up to which it fills a table with dummies, by the table's place.
    pub pad: BTreeMap<usize, usize>,
    /// The tables that `pad` does not name show their true row counts, also outside a trial.
    pub no_pad: bool,
    /// Each piece of work on its rows seems to take a whole number of these. Zero hides no time, and `None` is a period
    /// that suits the rows that the agent starts with.
    pub pace: Option<Duration>,
}

enum RowSource<'a> {
    File(&'a Path),
    Frame(Arc<dyn Frame>),
}

impl AgentSettings {
    fn source(&self, table: usize) -> Option<RowSource<'_>> {
        let file = self.sources.get(&table).map(|path| RowSource::File(path));
        file.or_else(|| self.frames.get(&table).cloned().map(RowSource::Frame))
    }

    /// Returns what the others are told of a part with so many rows.
    fn count(&self, federation: &Federation, table: usize, rows: usize) -> Result<RowCount> {
        let pad = self.pad.get(&table).copied();
        if let Some(pad) = pad.filter(|&pad| rows > pad) {
            let name = &federation.schema.tables[table].name;
            return Err(Error::invalid(format!("{name} has {rows} rows, which is more than --pad {name}={pad}")));
        }
        let total = Padding::of(pad, self.no_pad && pad.is_none())?.total(rows, federation.is_trial);
        Ok(RowCount { rows: total.unwrap_or(rows) as u64, padded: total.is_some() })
    }
}

impl Client {
    /// Serves until [`stop`](Client::stop) is set. It fails only if a source is faulty from the start, or the
    /// parties refuse this member.
    pub fn serve(&self, settings: &AgentSettings) -> Result {
        let shown_rows = self.check_sources(settings)?;
        let period = settings.pace.unwrap_or_else(|| Pace::default_period(shown_rows));
        let settings = &AgentSettings { pace: Some(period).filter(|period| !period.is_zero()), ..settings.clone() };
        let running = AtomicUsize::new(0);
        thread::scope(|scope| self.stand_by(scope, settings, &running))
    }

    /// Reads every source once, and returns how many rows the others will be told of.
    fn check_sources(&self, settings: &AgentSettings) -> Result<u64> {
        let federation = &self.home.federation;
        let schema = &*federation.schema.of_owner(self.home.name());
        let mut shown_rows = 0;
        for (&table, path) in &settings.sources {
            let read = TableRead { table, columns: (0..schema.tables[table].columns.len()).collect() };
            let (part, notes) = Holding::open(path, schema, &read, &settings.read, true)?;
            shown_rows += settings.count(federation, table, part.count())?.rows;
            tracing::info!(table = schema.tables[table].name, rows = part.count(), ?notes, "checked");
        }
        for (&table, frame) in &settings.frames {
            let rows = Snapshot::check_frame(frame.clone(), &schema.tables[table])?;
            shown_rows += settings.count(federation, table, rows)?.rows;
            tracing::info!(table = schema.tables[table].name, rows, "checked");
        }
        Ok(shown_rows)
    }

    /// Enrols, keeps a channel to the leader open, and dials again when that breaks. `running` counts the queries.
    fn stand_by<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        settings: &'s AgentSettings,
        running: &'s AtomicUsize,
    ) -> Result {
        let mut is_enrolled = false;
        let mut last_error = None;
        while !self.is_stopped() {
            let enrolled = if is_enrolled { Ok(()) } else { self.enrol(settings) };
            is_enrolled = enrolled.is_ok();
            let error = match enrolled.and_then(|()| self.channel(LEADER, Purpose::Agent)) {
                Err(error) => error,
                Ok(leader) => {
                    tracing::info!(member = self.home.name(), "standing by");
                    last_error = None;
                    self.emit(Event::StandingBy);
                    let take_tickets = || self.take_tickets(scope, &leader, settings, running);
                    let Err(error) = self.until_stopped(std::slice::from_ref(&leader), take_tickets);
                    error
                }
            };
            if self.is_stopped() {
                break;
            }
            if error.kind != ErrorKind::Failed && !is_enrolled {
                return Err(error);
            }
            if last_error.as_ref() != Some(&error) {
                tracing::warn!(%error, "queries cannot reach this agent; dialling again");
            }
            last_error = Some(error);
            thread::sleep(REDIAL);
        }
        Ok(())
    }

    /// Starts a thread for each query that the leader sends a ticket for.
    fn take_tickets<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        leader: &Channel,
        settings: &'s AgentSettings,
        running: &'s AtomicUsize,
    ) -> Result<Infallible> {
        loop {
            let ticket = leader.receive(Lane::Replies)?;
            let attend = move || {
                let has_room = running.fetch_add(1, SeqCst) < MAX_QUERIES;
                self.attend(ticket, settings, has_room);
                running.fetch_sub(1, SeqCst);
            };
            thread::Builder::new().spawn_scoped(scope, attend).map_err(Error::failed)?;
        }
    }

    /// Has the parties list each source as a part, so that no query passes it over while the agent is away.
    fn enrol(&self, settings: &AgentSettings) -> Result {
        let own_uploads = self.own_uploads()?;
        if let Some(text) = &settings.policy
            && self.policies()?.get(self.home.name()).is_none_or(|installed| installed.text != *text)
        {
            self.set_policy(text)?;
        }
        let mode = settings.uploads.unwrap_or(UploadMode::First);
        for &table in settings.sources.keys().chain(settings.frames.keys()) {
            let name = &self.home.federation.schema.tables[table].name;
            let has_live_part = own_uploads.iter().any(|upload| upload.table == *name && upload.live);
            let has_uploaded_rows = own_uploads.iter().any(|upload| upload.table == *name && !upload.live);
            if !has_live_part || (mode == UploadMode::Replace && has_uploaded_rows) {
                self.register_live_part(table, mode)?;
            }
        }
        Ok(())
    }

    /// Does `work`, and hangs up on the channels if the agent is stopped meanwhile.
    fn until_stopped<T>(&self, channels: &[Channel], work: impl FnOnce() -> Result<T>) -> Result<T> {
        thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            let watch = move || {
                while done.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                    if self.is_stopped() {
                        hang_up(channels, &Error::failed("its agent is stopping"));
                        return;
                    }
                }
            };
            thread::Builder::new().spawn_scoped(scope, watch).map_err(Error::failed)?;
            work()
        })
    }

    fn channel(&self, party: usize, purpose: Purpose) -> Result<Channel> {
        let connection = self.runtime.block_on(dial(&self.home, party, purpose))?;
        Ok(Channel::new(&self.home, party, connection, self.runtime.handle(), None))
    }

    /// Dials every party for one query, takes part in it, and tells them if that fails.
    fn attend(&self, ticket: JobId, settings: &AgentSettings, has_room: bool) {
        let mut channels = Vec::new();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for party in 0..self.home.federation.scheme.parties() {
                channels.push(self.channel(party, Purpose::Attend(ticket))?);
            }
            if !has_room {
                let name = self.home.name();
                return Err(Error::refused(format!("{name} is at work on {MAX_QUERIES} queries, which is the limit")));
            }
            self.until_stopped(&channels, || self.take_part(ticket, settings, &channels))
        }));
        match outcome.unwrap_or_else(|_| Err(Error::failed("an internal fault stopped the agent's work"))) {
            Ok(()) => tracing::info!(%ticket, "done"),
            Err(error) => {
                tracing::warn!(%ticket, status = error.exit_status(), %error, "failed");
                // Any message but a refusal may quote a value or name a database.
                if error.kind == ErrorKind::Refused {
                    hang_up(&channels, &error);
                } else {
                    hang_up(&channels, &Error::failed("its agent has failed, and logs why"));
                }
            }
        }
        // A party takes a link that closes before it has read everything for a fault.
        _ = self.until_stopped(&channels, || {
            for channel in &channels {
                _ = channel.receive_at_most(Lane::Replies, 0);
            }
            Ok(())
        });
    }

    fn take_part(&self, ticket: JobId, settings: &AgentSettings, channels: &[Channel]) -> Result {
        let federation = &self.home.federation;
        let name = self.home.name();
        let AgentBriefing { query_request, runs, mut facts } = receive_unanimous(channels)?;
        let mut online = facts.online.take().ok_or_else(|| Error::failed("the parties name no agents"))?;
        let Some(me) = online.agents.iter().position(|agent| agent == name) else {
            return Err(Error::failed("this agent is not wanted"));
        };
        let tables = Vec::from_iter(online.parts_of(me).map(|part| part.table));

        // The agent checks the query against the policies for itself, before it reads any row.
        let other_policy = || Error::refused(format!("the agent of {name} has another policy than the parties"));
        let rules = facts.rules.as_ref().ok_or_else(other_policy)?;
        if !rules.protect(federation, name, &tables, settings.policy.as_deref()) {
            return Err(other_policy());
        }
        let task = self.task_of(&query_request, rules.analyst(), runs)?;
        check_time(&task, units::now())?;
        let prepared = rules.prepare(&task)?;
        tracing::info!(%ticket, analyst = rules.analyst(), sql = task.text(), runs, "allowed");

        let mut holdings = Holdings::new();
        let mut own_counts = Vec::new();
        for &table in &tables {
            own_counts.push(self.read_part(settings, &prepared, table, runs, &mut holdings)?);
        }
        for channel in channels {
            for count in &own_counts {
                channel.send(Lane::Requests, count)?;
            }
        }
        let all_counts: Vec<RowCount> = receive_unanimous(channels)?;
        for (part, count) in online.parts.iter_mut().zip(all_counts) {
            part.count = count;
        }
        if !online.parts_of(me).map(|part| part.count).eq(own_counts) {
            return Err(Error::failed("the parties have changed this owner's count of rows"));
        }
        if !runs {
            return Ok(());
        }

        facts.online = Some(online);
        let plan = task.plan(&prepared, facts.inputs(&federation.schema)?)?;
        for disclosure in plan.explanation.disclosures() {
            tracing::info!(%ticket, "will reveal {disclosure}");
        }
        let links = &mut AgentLinks::at_agent(channels);
        let pace = Pace(settings.pace);
        Agent { scheme: federation.scheme, plan: &plan, me, tables: &holdings, links, pace }.run()
    }

    /// Returns the row count that is shown of this owner's part of a table. If the query `runs`, the rows that it reads
    /// are added to `holdings`.
    fn read_part(
        &self,
        settings: &AgentSettings,
        prepared: &Prepared,
        table: usize,
        runs: bool,
        holdings: &mut Holdings,
    ) -> Result<RowCount> {
        let federation = &self.home.federation;
        let schema = &*federation.schema.of_owner(self.home.name());
        let read = prepared.reads.iter().find(|read| read.table == table).cloned();
        // This owner's policy has not judged a query that leaves its rows out.
        let Some(mut read) = read.filter(|_| prepared.scans.reads_owner(table, self.home.name())) else {
            return Err(Error::failed("the parties ask for a table that the query does not read"));
        };
        let definition = &schema.tables[table];
        read.columns.extend(definition.keys.iter().flatten());
        let Some(source) = settings.source(table) else {
            return Err(Error::refused(format!(
                "the agent of {} does not serve {} now: name it, or withdraw it",
                self.home.name(),
                definition.name
            )));
        };
        let count = Pace(settings.pace).hold(|| {
            let mut hold = |part| holdings.entry(table).or_insert(Arc::new(part)).count();
            let rows = match source {
                RowSource::File(path) if runs => hold(Holding::open(path, schema, &read, &settings.read, true)?.0),
                RowSource::File(path) => count_part(path, definition, &settings.read)?,
                RowSource::Frame(frame) if runs => hold(Holding::of_frame(frame, schema, &read)?),
                RowSource::Frame(frame) => Snapshot::of_frame(frame, definition, &read.columns)?.rows(),
            };
            settings.count(federation, table, rows)
        });
        // Only a refusal is passed on to the parties, and no message for them may tell of the rows.
        count.map_err(Error::failed)
    }
}

fn hang_up(channels: &[Channel], reason: &Error) {
    for channel in channels {
        channel.hang_up(reason);
    }
}

/// Receives a message that all parties must send alike, since none is trusted to speak for another.
fn receive_unanimous<T: DeserializeOwned + PartialEq>(channels: &[Channel]) -> Result<T> {
    let mut messages: Vec<T> = Vec::new();
    for channel in channels {
        messages.push(channel.receive(Lane::Replies)?);
    }
    match messages.pop() {
        Some(last) if messages.iter().all(|other| *other == last) => Ok(last),
        _ => Err(Error::failed("the parties differ on the query")),
    }
}
