//! Runs a statement with its values, and hands its rows out.

use std::collections::VecDeque;
use std::rc::Rc;

use orq_engine::{Event, Value};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use crate::command::{Changes, Command};
use crate::connection::Connection;
use crate::decode::Parameter;
use crate::fault::{Fault, INTERNAL, NOT_SUPPORTED, Result};
use crate::mentions;
use crate::settings::{self, MAX_JOIN_ROWS};
use crate::statement::{Action, Statement};
use crate::watch::{TICK, Watch};
use crate::wire::Formats;

type Rows = Vec<Vec<Value>>;

pub struct Portal {
    pub statement: Rc<Statement>,
    pub formats: Formats,
    /// It outlasts its transaction.
    pub is_held: bool,
    values: Vec<Parameter>,
    /// Once it has run: its tag, and the rows that are still to be sent.
    outcome: Option<(&'static str, VecDeque<Vec<Value>>)>,
}

impl Portal {
    pub fn new(statement: Rc<Statement>, values: Vec<Parameter>, formats: Formats) -> Portal {
        Portal { statement, formats, is_held: false, values, outcome: None }
    }
}

impl Connection<'_> {
    /// Sends up to `most` more rows of a portal.
    pub fn execute(&mut self, name: &str, most: Option<usize>) -> Result {
        let portal = self.portal(name)?;
        let statement = portal.statement.clone();
        let formats = portal.formats.clone();
        match &statement.action {
            Action::Nothing => return self.wire.send(Reply::EmptyQueryResponse(EmptyQueryResponse::new())),
            Action::Command(command) if command.ends_failure() => {}
            _ => self.transaction.check()?,
        }
        let (tag, rows) = self.advance(name, most.unwrap_or(usize::MAX))?;
        if !statement.fields.is_empty() {
            for row in rows.iter() {
                self.wire.row(row, &statement.fields, &formats)?;
            }
        }
        self.wire.send(match tag {
            _ if most == Some(rows.len()) => Reply::PortalSuspended(PortalSuspended::new()),
            "SELECT" | "FETCH" | "MOVE" => {
                Reply::CommandComplete(CommandComplete::new(format!("{tag} {}", rows.len())))
            }
            _ => Reply::CommandComplete(CommandComplete::new(tag.to_owned())),
        })
    }

    /// Takes rows from a portal, which runs if it has not yet.
    fn advance(&mut self, name: &str, most: usize) -> Result<(&'static str, Rows)> {
        let portal = self.portal(name)?;
        let statement = portal.statement.clone();
        let values = portal.values.clone();
        let (tag, mut rows) = match portal.outcome.take() {
            Some(outcome) => outcome,
            None => {
                let (tag, rows) = self.run(&statement, values).map_err(|fault| statement.piece.locate(fault))?;
                (tag, rows.into())
            }
        };
        let taken = rows.drain(..most.min(rows.len())).collect();
        // The statement may have closed its own portal.
        if let Some(portal) = self.portals.get_mut(name) {
            portal.outcome = Some((tag, rows));
        }
        Ok((tag, taken))
    }

    fn run(&mut self, statement: &Statement, values: Vec<Parameter>) -> Result<(&'static str, Rows)> {
        Ok(match &statement.action {
            Action::Query { is_explained, mentions } => {
                let text = statement.piece.text();
                mentions::check_length(mentions, &values)?;
                let (sql, values) = mentions::to_run(text, mentions, &values, &statement.parameters);
                let rows = self.query(&sql, &values).map_err(|fault| fault.in_place_of(&sql, text))?;
                (if *is_explained { "EXPLAIN" } else { "SELECT" }, rows)
            }
            Action::Lookup(sql) => {
                ("SELECT", self.look_up(sql, statement, &Vec::from_iter(values.iter().map(Parameter::flattened)))?)
            }
            Action::Declare { cursor, is_held, query } => {
                let portal = Portal::new(query.clone(), values, Formats::default());
                self.open_portal(cursor.clone(), Portal { is_held: *is_held, ..portal })?;
                ("DECLARE CURSOR", Rows::new())
            }
            Action::Command(command @ (Command::Commit | Command::Rollback)) => {
                self.portals.retain(|_, portal| portal.is_held);
                (if self.transaction.end(*command == Command::Commit) { "COMMIT" } else { "ROLLBACK" }, Rows::new())
            }
            Action::Command(command) => (command.tag(), self.obey(command)?),
            Action::Nothing => ("", Rows::new()),
        })
    }

    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Rows> {
        let settings = self.transaction.settings();
        let mut watch = Watch::new(self.wire, &self.ticket.is_cancelled, settings);
        let bound = settings.max_join_rows().map_or("DEFAULT".to_owned(), |rows| rows.to_string());
        let answer = loop {
            let outcome = self.pool.lend(TICK, |session| {
                let take_note = watch.note_taker();
                let canceller = session.canceller();
                session.set_listener(Box::new(move |event| {
                    if let Event::Note(note) = event {
                        take_note(note);
                    }
                }));
                session.run(&format!("SET {MAX_JOIN_ROWS} = {bound}"))?;
                watch.during(|| canceller.cancel(), || Ok(session.run_with(sql, values)?.pop()))
            });
            match outcome {
                Some(answer) => break answer,
                None => watch.check()?,
            }
        };
        answer?.map(|answer| answer.rows).ok_or_else(|| Fault::new(INTERNAL, "the query gave no answer"))
    }

    fn look_up(&mut self, sql: &str, statement: &Statement, values: &[Value]) -> Result<Rows> {
        let catalog = self.catalog.as_mut().ok_or_else(|| Fault::new(INTERNAL, "the catalog is not open"))?;
        let settings = self.transaction.settings();
        let fields = &statement.fields;
        let interrupt = catalog.interrupt();
        let mut watch = Watch::new(self.wire, &self.ticket.is_cancelled, settings);
        let (rows, changes) = watch.during(|| interrupt.interrupt(), || catalog.run(sql, values, fields, settings))?;
        for (name, value, is_local) in changes {
            self.change(&vec![(name, value)], is_local)?;
        }
        Ok(rows)
    }

    fn change(&mut self, changes: &Changes, is_local: bool) -> Result {
        for (name, value) in changes {
            self.transaction.set(name, value.as_deref(), is_local)?;
            if let Some(remark) = settings::remark(name).filter(|_| self.transaction.settings().wants_notices()) {
                self.wire.notice(&remark)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, command: &Command) -> Result<Rows> {
        match command {
            Command::Show(Some(name)) => return Ok(vec![vec![self.transaction.settings().get(name)?.into()]]),
            Command::Show(None) => {
                return Ok(self.transaction.settings().all().map(|(name, it)| vec![name.into(), it.into()]).collect());
            }
            Command::Fetch { cursor, rows, .. } => {
                return match self.portal(cursor)?.statement.action {
                    Action::Query { .. } | Action::Lookup(_) => Ok(self.advance(cursor, *rows)?.1),
                    _ => Err(Fault::new(NOT_SUPPORTED, "only a query's rows can be fetched")),
                };
            }
            Command::Begin(modes) => {
                self.transaction.begin();
                self.change(modes, true)?;
            }
            Command::Savepoint(name) => self.transaction.save(name)?,
            Command::Release(name) => self.transaction.release(name)?,
            Command::RollbackTo(name) => self.transaction.roll_back_to(name)?,
            Command::Set { changes, is_local } => self.change(changes, *is_local)?,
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
            Command::Ignored(_) | Command::Commit | Command::Rollback | Command::Declare { .. } => {}
        }
        Ok(Rows::new())
    }
}
