//! Runs a portal's statement with its values, and hands its rows out.

use orq_engine::{Event, Value};
use orq_planner::Parameter;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::connection::Connection;
use super::statement::{Action, Outcome, Portal, Statement};
use super::watchdog::{TICK, Watchdog};
use crate::error::{PgError, Result};
use crate::protocol::decode::flattened;
use crate::protocol::wire::Formats;
use crate::settings::{self, Assignment};
use crate::sql::command::Command;
use crate::sql::placeholders;
use crate::sqlstate;

type Rows = Vec<Vec<Value>>;

/// `SHOW` gives the noise of the last answer under this name, for clients that drop notices.
const NOISE: &str = "noise";

impl Connection<'_> {
    /// Sends up to `max_rows` more rows of a portal.
    pub fn execute(&mut self, name: &str, max_rows: Option<usize>) -> Result {
        let portal = self.portal(name)?;
        let statement = portal.statement.clone();
        let formats = portal.formats.clone();
        match &statement.action {
            Action::Nothing => return self.wire.send(Reply::EmptyQueryResponse(EmptyQueryResponse::new())),
            Action::Command(command) if command.ends_failure() => {}
            _ => self.transaction.check_not_failed()?,
        }
        // A copy is never suspended.
        let max_rows = max_rows.filter(|_| !matches!(statement.action, Action::Copy { .. }));
        let Outcome { tag, rows } = self.take_rows(name, max_rows.unwrap_or(usize::MAX))?;
        if let Action::Copy { query, format } = &statement.action {
            self.wire.copy_out(&rows, &query.fields, format)?;
        } else if !statement.fields.is_empty() {
            for row in &rows {
                self.wire.row(row, &statement.fields, &formats)?;
            }
        }
        if max_rows == Some(rows.len()) {
            return self.wire.send(Reply::PortalSuspended(PortalSuspended::new()));
        }
        let tag = match tag {
            "SELECT" | "FETCH" | "MOVE" | "COPY" => format!("{tag} {}", rows.len()),
            _ => tag.to_owned(),
        };
        self.wire.send(Reply::CommandComplete(CommandComplete::new(tag)))
    }

    /// Takes rows from a portal, whose statement runs first if it has not yet.
    fn take_rows(&mut self, name: &str, max_rows: usize) -> Result<Outcome> {
        let portal = self.portal(name)?;
        let statement = portal.statement.clone();
        let values = portal.values.clone();
        let mut pending = match portal.outcome.take() {
            Some(outcome) => outcome,
            None => self.run(&statement, values).map_err(|error| statement.text.locate(error))?,
        };
        let count = max_rows.min(pending.rows.len());
        let taken = Outcome { tag: pending.tag, rows: pending.rows.drain(..count).collect() };
        // The statement may have closed its own portal.
        if let Some(portal) = self.portals.get_mut(name) {
            portal.outcome = Some(pending);
        }
        Ok(taken)
    }

    fn run(&mut self, statement: &Statement, values: Vec<Parameter>) -> Result<Outcome> {
        Ok(match &statement.action {
            Action::Query { is_explained, placeholders } => {
                let text = statement.text.as_str();
                placeholders::check_length(placeholders, &values)?;
                let (sql, values) = placeholders::rewrite_to_run(text, placeholders, &values, &statement.parameters);
                let rows = self.query_engine(&sql, &values).map_err(|error| error.after_rewrite(&sql, text))?;
                Outcome::new(if *is_explained { "EXPLAIN" } else { "SELECT" }, rows)
            }
            Action::CatalogQuery(sql) => {
                let values = Vec::from_iter(values.iter().map(flattened));
                Outcome::new("SELECT", self.query_catalog(sql, statement, &values)?)
            }
            Action::Copy { query, .. } => {
                let outcome = self.run(query, values).map_err(|error| query.text.locate(error))?;
                Outcome { tag: "COPY", ..outcome }
            }
            Action::Declare { cursor, is_held, query } => {
                let mut portal = Portal::new(query.clone(), values, Formats::default());
                portal.is_held = *is_held;
                self.open_portal(cursor.clone(), portal)?;
                Outcome::new("DECLARE CURSOR", Rows::new())
            }
            Action::Command(command @ (Command::Commit | Command::Rollback)) => {
                self.close_unheld_portals();
                let is_committed = self.transaction.end(*command == Command::Commit);
                Outcome::new(if is_committed { "COMMIT" } else { "ROLLBACK" }, Rows::new())
            }
            Action::Command(command) => Outcome::new(command.tag(), self.run_command(command)?),
            Action::Nothing => Outcome::new("", Rows::new()),
        })
    }

    /// Waits for a session of the pool, and runs the query there.
    fn query_engine(&mut self, sql: &str, values: &[Value]) -> Result<Rows> {
        let settings = self.transaction.settings();
        let mut watchdog = Watchdog::new(self.wire, &self.slot.own.is_cancelled, settings);
        let engine_settings = settings.for_engine();
        let answer = loop {
            let outcome = self.pool.lend(TICK, |session| {
                let send_note = watchdog.note_sender();
                let canceller = session.canceller();
                session.set_listener(Box::new(move |event| {
                    if let Event::Note(note) = event {
                        send_note(note);
                    }
                }));
                session.run(&engine_settings)?;
                watchdog.supervise(|| canceller.cancel(), || Ok(session.run_with(sql, values)?.pop()))
            });
            match outcome {
                Some(answer) => break answer?,
                None => watchdog.check()?,
            }
        };
        let answer = answer.ok_or_else(|| PgError::new(sqlstate::INTERNAL_ERROR, "the query gave no answer"))?;
        self.last_noise = answer.noise;
        Ok(answer.rows)
    }

    fn query_catalog(&mut self, sql: &str, statement: &Statement, values: &[Value]) -> Result<Rows> {
        let Some(catalog) = &mut self.catalog else {
            return Err(PgError::new(sqlstate::INTERNAL_ERROR, "the catalog is not open"));
        };
        let settings = self.transaction.settings();
        let fields = &statement.fields;
        let interrupt = catalog.interrupt_handle();
        let mut watchdog = Watchdog::new(self.wire, &self.slot.own.is_cancelled, settings);
        let answer = watchdog.supervise(|| interrupt.interrupt(), || catalog.run(sql, values, fields, settings))?;
        for call in answer.set_config_calls {
            self.assign(&[call.assignment], call.is_local)?;
        }
        Ok(answer.rows)
    }

    fn assign(&mut self, assignments: &[Assignment], is_local: bool) -> Result {
        for Assignment { name, value } in assignments {
            self.transaction.set(name, value.as_deref(), is_local)?;
            if let Some(notice) = settings::notice_if_unknown(name)
                && self.transaction.settings().wants_notices()
            {
                self.wire.notice(&notice)?;
            }
        }
        Ok(())
    }

    fn run_command(&mut self, command: &Command) -> Result<Rows> {
        match command {
            Command::Show(Some(name)) if name == NOISE => {
                return Ok(vec![vec![
                    self.last_noise.as_ref().map_or(Value::Null, |noise| noise.to_json().as_str().into()),
                ]]);
            }
            Command::Show(Some(name)) => return Ok(vec![vec![self.transaction.settings().get(name)?.into()]]),
            Command::Show(None) => {
                let settings = self.transaction.settings().all();
                return Ok(settings.map(|(name, value)| vec![name.into(), value.into()]).collect());
            }
            Command::Fetch { cursor, rows, .. } => {
                if !matches!(self.portal(cursor)?.statement.action, Action::Query { .. } | Action::CatalogQuery(_)) {
                    return Err(PgError::new(sqlstate::FEATURE_NOT_SUPPORTED, "only a query's rows can be fetched"));
                }
                return Ok(self.take_rows(cursor, *rows)?.rows.into());
            }
            Command::Begin(modes) => {
                self.transaction.begin();
                self.assign(modes, true)?;
            }
            Command::Savepoint(name) => self.transaction.save(name)?,
            Command::Release(name) => self.transaction.release(name)?,
            Command::RollbackTo(name) => self.transaction.roll_back_to(name)?,
            Command::Set { assignments, is_local } => self.assign(assignments, *is_local)?,
            Command::Reset(Some(name)) => self.transaction.set(name, None, false)?,
            Command::Reset(None) => self.transaction.reset_all(),
            Command::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.statements.remove(name);
            }
            Command::Deallocate(None) => self.statements.clear(),
            Command::Close(Some(name)) => {
                self.portal(name)?;
                self.portals.remove(name);
            }
            Command::Close(None) => self.portals.clear(),
            Command::DiscardAll => {
                self.transaction.reset_all();
                self.statements.clear();
                self.portals.clear();
            }
            Command::Ignored(_) | Command::Commit | Command::Rollback | Command::Declare { .. } | Command::Copy => {}
        }
        Ok(Rows::new())
    }
}
