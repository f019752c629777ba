//! An owner's agent. It keeps its rows, dials out to the parties, and plans and judges each query for itself.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use orq_catalog::TableData;
use orq_connectors::{Frame, Snapshot};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_planner::TableRead;
use serde::de::DeserializeOwned;

use super::upload::Padding;
use super::{Client, Event};
use crate::federation::config::Federation;
use crate::federation::id::JobId;
use crate::federation::link::{Channel, Lane, Lines, POLL, dial};
use crate::federation::online::{AgentBriefing, Count};
use crate::federation::wire::{Purpose, UploadMode};
use crate::owner::{Agent, Holding, Holdings, Pace, count_part};

const REDIAL: Duration = Duration::from_millis(500);
/// Each query holds its own copy of the rows.
const MAX_QUERIES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// The file of each table that it serves, by the table's place in the schema.
    pub sources: BTreeMap<usize, PathBuf>,
    /// The same for the tables that a Spark cluster holds.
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

enum Source<'a> {
    File(&'a Path),
    Frame(Arc<dyn Frame>),
}

impl AgentSettings {
    fn source(&self, table: usize) -> Option<Source<'_>> {
        let file = self.sources.get(&table).map(|path| Source::File(path));
        file.or_else(|| self.frames.get(&table).cloned().map(Source::Frame))
    }

    /// What the others are told of a part with so many rows.
    fn count(&self, federation: &Federation, table: usize, rows: usize) -> Result<Count> {
        let pad = self.pad.get(&table).copied();
        if let Some(pad) = pad.filter(|&pad| rows > pad) {
            let name = &federation.schema.tables[table].name;
            return Err(Error::invalid(format!("{name} has {rows} rows, which is more than --pad {name}={pad}")));
        }
        let total = Padding::of(pad, self.no_pad && pad.is_none())?.total(rows, federation.is_trial);
        Ok(Count { rows: total.unwrap_or(rows) as u64, padded: total.is_some() })
    }
}

impl Client {
    /// Serves until [`stop`](Client::stop) is set. It fails only if a source is faulty from the start, or the
    /// parties refuse this member.
    pub fn serve(&self, settings: &AgentSettings) -> Result {
        let federation = &self.home.federation;
        let schema = &federation.schema;
        let mut is_enrolled = false;
        let mut last = None;
        let mut shown_rows = 0;
        for (&table, path) in &settings.sources {
            let read = TableRead { table, columns: (0..schema.tables[table].columns.len()).collect() };
            let (part, notes) = Holding::open(path, (schema, &read), &settings.read, true)?;
            shown_rows += settings.count(federation, table, part.count())?.rows;
            tracing::info!(table = schema.tables[table].name, rows = part.count(), ?notes, "checked");
        }
        for (&table, frame) in &settings.frames {
            let rows = Snapshot::check_frame(frame.clone(), &schema.tables[table])?;
            shown_rows += settings.count(federation, table, rows)?.rows;
            tracing::info!(table = schema.tables[table].name, rows, "checked");
        }
        let period = settings.pace.unwrap_or_else(|| Pace::default_period(shown_rows));
        let settings = &AgentSettings { pace: Some(period).filter(|period| !period.is_zero()), ..settings.clone() };
        let busy = AtomicUsize::new(0);
        thread::scope(|scope| {
            while !self.stop.load(SeqCst) {
                let enrolled = if is_enrolled { Ok(()) } else { self.enrol(settings) };
                is_enrolled = enrolled.is_ok();
                let Err(error) = enrolled.and_then(|()| self.channel(0, Purpose::Agent)).and_then(|line| {
                    tracing::info!(member = self.home.name(), "standing by");
                    last = None;
                    (self.listener)(Event::StandingBy);
                    self.until_stopped(std::slice::from_ref(&line), || {
                        loop {
                            let ticket = line.receive(Lane::Replies)?;
                            let busy = &busy;
                            let attend = move || {
                                self.attend(ticket, settings, busy.fetch_add(1, SeqCst) < MAX_QUERIES);
                                busy.fetch_sub(1, SeqCst);
                            };
                            thread::Builder::new().spawn_scoped(scope, attend).map_err(Error::failed)?;
                        }
                    })
                }) as Result<std::convert::Infallible>;
                if self.stop.load(SeqCst) {
                    break;
                } else if error.kind != ErrorKind::Failed && !is_enrolled {
                    return Err(error);
                } else if last.as_ref() != Some(&error) {
                    tracing::warn!(%error, "queries cannot reach this agent; dialling again");
                }
                last = Some(error);
                thread::sleep(REDIAL);
            }
            Ok(())
        })
    }

    /// Has the parties list each source as a part, so that no query passes it over while the agent is away.
    fn enrol(&self, settings: &AgentSettings) -> Result {
        let status = self.status(false);
        let me = self.home.name();
        status.failure.map_or(Ok(()), Err)?;
        if let Some(text) = &settings.policy
            && self.policies()?.get(me).is_none_or(|installed| installed.text != *text)
        {
            self.set_policy(text)?;
        }
        for &place in settings.sources.keys().chain(settings.frames.keys()) {
            let table = &self.home.federation.schema.tables[place];
            let own = Vec::from_iter(status.uploads.iter().filter(|it| it.owner == me && it.table == table.name));
            let is_replacing = settings.uploads == Some(UploadMode::Replace) && own.iter().any(|it| !it.live);
            if is_replacing || !own.iter().any(|it| it.live) {
                let mode = settings.uploads.unwrap_or(UploadMode::First);
                self.offer(place, &TableData::empty(table), (mode, true), None)?;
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
                    if self.stop.load(SeqCst) {
                        return {
                            for it in channels.iter() {
                                it.hang_up(&Error::failed("its agent is stopping"));
                            }
                        };
                    }
                }
            };
            thread::Builder::new().spawn_scoped(scope, watch).map_err(Error::failed)?;
            work()
        })
    }

    fn channel(&self, party: usize, purpose: Purpose) -> Result<Channel> {
        let connection = self.runtime.block_on(dial(&self.home, party, purpose))?;
        Ok(Channel::new(&self.home, (party, connection), self.runtime.handle(), None))
    }

    fn attend(&self, ticket: JobId, settings: &AgentSettings, has_room: bool) {
        let parties = self.home.federation.scheme.parties();
        let mut channels = Vec::new();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for party in 0..parties {
                self.channel(party, Purpose::Attend(ticket)).map(|it| channels.push(it))?;
            }
            let full = || {
                Error::refused(format!("{} is at work on {MAX_QUERIES} queries, which is the limit", self.home.name()))
            };
            has_room.then_some(()).ok_or_else(full)?;
            self.until_stopped(&channels, || self.take_part(ticket, settings, &channels))
        }));
        match outcome.unwrap_or_else(|_| Err(Error::failed("an internal fault stopped the agent's work"))) {
            Ok(()) => tracing::info!(%ticket, "done"),
            Err(error) => {
                tracing::warn!(%ticket, status = error.exit_status(), %error, "failed");
                // Any other message may quote a value or name a database.
                let told = if error.kind == ErrorKind::Refused {
                    error
                } else {
                    Error::failed("its agent has failed, and logs why")
                };
                for channel in channels.iter() {
                    channel.hang_up(&told);
                }
            }
        }
        // A party takes a link that closes before it has read everything for a fault.
        _ = self.until_stopped(&channels, || {
            for channel in channels.iter() {
                _ = channel.receive_at_most(Lane::Replies, 0);
            }
            Ok(())
        });
    }

    fn take_part(&self, ticket: JobId, settings: &AgentSettings, channels: &[Channel]) -> Result {
        let federation = &self.home.federation;
        let name = self.home.name();
        let AgentBriefing { query_request, runs, mut facts } = unanimous(channels)?;
        let schema = &federation.schema;
        let task = self.task_of(&query_request, runs)?;
        let mut online = facts.online.take().ok_or_else(|| Error::failed("the parties name no agents"))?;
        let me =
            online.agents.iter().position(|it| it == name).ok_or_else(|| Error::failed("this agent is not wanted"))?;
        let tables = Vec::from_iter(online.parts_of(me).map(|part| part.table));
        let rules =
            facts.rules.as_ref().filter(|rules| rules.binds(federation, (name, &tables), settings.policy.as_deref()));
        let rules =
            rules.ok_or_else(|| Error::refused(format!("the agent of {name} has another policy than the parties")))?;
        let prepared = rules.prepare(&task)?;
        tracing::info!(%ticket, analyst = rules.analyst(), sql = task.text(), runs, "allowed");

        let mut holdings = Holdings::new();
        let mut counts = Vec::new();
        let pace = Pace(settings.pace);
        for &table in &tables {
            let read = prepared.reads.iter().find(|read| read.table == table);
            let mut read =
                read.ok_or_else(|| Error::failed("the parties ask for a table that the query does not read"))?.clone();
            let definition = &schema.tables[table];
            read.columns.extend(definition.keys.iter().flatten());
            let source = settings.source(table).ok_or_else(|| {
                Error::refused(format!(
                    "the agent of {name} does not serve {} now: name it, or withdraw it",
                    definition.name
                ))
            })?;
            let count = pace.hold(|| {
                let mut hold = |part| holdings.entry(table).or_insert(Arc::new(part)).count();
                let rows = match source {
                    Source::File(path) if runs => hold(Holding::open(path, (schema, &read), &settings.read, true)?.0),
                    Source::File(path) => count_part(path, definition, &settings.read)?,
                    Source::Frame(frame) if runs => hold(Holding::of_frame(frame, (schema, &read))?),
                    Source::Frame(frame) => Snapshot::of_frame(frame, definition, &read.columns)?.rows(),
                };
                settings.count(federation, table, rows)
            });
            // Only a refusal is passed on, and none may tell of the rows.
            counts.push(count.map_err(Error::failed)?);
        }
        for channel in channels.iter() {
            for rows in counts.iter() {
                channel.send(Lane::Requests, rows)?;
            }
        }
        for (part, it) in online.parts.iter_mut().zip(unanimous::<Vec<Count>>(channels)?) {
            part.count = it;
        }
        if !online.parts_of(me).map(|part| part.count).eq(counts) {
            return Err(Error::failed("the parties have changed this owner's count of rows"));
        } else if !runs {
            return Ok(());
        }
        facts.online = Some(online);
        let plan = task.plan(&prepared, facts.inputs(schema)?)?;
        for disclosure in plan.explanation.disclosures() {
            tracing::info!(%ticket, "will reveal {disclosure}");
        }
        let links = &mut Lines::new(channels, Lane::Requests);
        Agent { scheme: federation.scheme, plan: &plan, me, tables: &holdings, links, pace }.run()
    }
}

/// No party is trusted to speak for another.
fn unanimous<T: DeserializeOwned + PartialEq>(channels: &[Channel]) -> Result<T> {
    let mut all = channels.iter().map(|channel| channel.receive(Lane::Replies)).collect::<Result<Vec<T>>>()?;
    let last = all.pop().filter(|last| all.iter().all(|other| other == last));
    last.ok_or_else(|| Error::failed("the parties differ on the query"))
}
