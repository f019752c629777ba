//! Answers a client's messages, in the simple and the extended query protocol.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use orq_engine::Value;
use orq_planner::Parameter;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{self as extended, BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::ReadyForQuery;
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};

use super::connection::Connection;
use super::statement::Portal;
use super::transaction::Transaction;
use crate::catalog::Identity;
use crate::clients::ClientSlot;
use crate::error::{PgError, Result};
use crate::pool::Pool;
use crate::protocol::decode;
use crate::protocol::types::{Type, UNKNOWN};
use crate::protocol::wire::{Formats, Received, Wire};
use crate::settings::Settings;
use crate::sql::script::{self, StatementText};
use crate::sqlstate;

/// Answers a client that has logged in, until it leaves.
pub fn serve(wire: &mut Wire, pool: &Pool, slot: &ClientSlot<'_>, parameters: &BTreeMap<String, String>) -> Result {
    let transaction = Transaction::new(Settings::at_startup(parameters)?);
    let user = parameters.get("user").cloned().unwrap_or_default();
    let database = parameters.get("database").unwrap_or(&user).clone();
    wire.lift_login_limits()?;
    wire.send(Reply::Authentication(Authentication::Ok))?;
    let secret = SecretKey::I32(i32::from_be_bytes(slot.own.secret));
    wire.send(Reply::BackendKeyData(BackendKeyData::new(slot.own.id, secret)))?;
    let mut connection = Connection {
        wire,
        pool,
        slot,
        identity: Identity { user, database, id: slot.own.id },
        transaction,
        statements: BTreeMap::new(),
        portals: BTreeMap::new(),
        catalog: None,
        last_noise: None,
        reported: Vec::new(),
    };
    connection.answer_messages()
}

impl Connection<'_> {
    fn answer_messages(&mut self) -> Result {
        self.ready_for_query()?;
        // After an error in the extended protocol, every message is skipped up to the next Sync.
        let mut is_skipping = false;
        loop {
            let Received { request, has_bad_text } = self.wire.receive()?;
            self.slot.own.is_cancelled.store(false, Ordering::Relaxed);
            let ends_cycle =
                matches!(request, Request::Sync(_)) || (matches!(request, Request::Query(_)) && !is_skipping);
            let outcome = match request {
                Request::Terminate(_) => return Ok(()),
                Request::Sync(_) => Ok(()),
                _ if is_skipping => continue,
                _ if has_bad_text => {
                    let message = "the SQL is not UTF-8, which is the only client_encoding";
                    Err(PgError::new(sqlstate::CHARACTER_NOT_IN_REPERTOIRE, message))
                }
                Request::Query(query) => self.simple_query(&query.query),
                Request::Parse(parse) => self.parse(parse),
                Request::Bind(bind) => self.bind(bind),
                Request::Describe(describe) => self.describe(describe),
                Request::Execute(execute) => {
                    let max_rows = usize::try_from(execute.max_rows).ok().filter(|rows| *rows > 0);
                    self.execute(&execute.name.unwrap_or_default(), max_rows)
                }
                Request::Close(close) => self.close(close),
                Request::Flush(_) => self.wire.flush(),
                _ => Err(PgError::fatal(sqlstate::PROTOCOL_VIOLATION, "unexpected message")),
            };
            is_skipping = outcome.is_err() && !ends_cycle;
            if let Err(error) = outcome {
                if error.is_fatal {
                    return Err(error);
                }
                self.transaction.fail();
                self.wire.error(&error)?;
            }
            if ends_cycle {
                self.ready_for_query()?;
            }
        }
    }

    fn ready_for_query(&mut self) -> Result {
        if !self.transaction.is_open() {
            self.close_unheld_portals();
        }
        let reported = self.transaction.settings().reported();
        for (name, value) in reported.iter().filter(|setting| !self.reported.contains(setting)) {
            self.wire.send(Reply::ParameterStatus(ParameterStatus::new(name.to_string(), value.clone())))?;
        }
        self.reported = reported;
        self.wire.send(Reply::ReadyForQuery(ReadyForQuery::new(self.transaction.status())))?;
        self.wire.flush()
    }

    fn simple_query(&mut self, sql: &str) -> Result {
        let mut texts = script::split(sql)?;
        if texts.is_empty() {
            texts.push(StatementText::default());
        }
        for text in texts {
            let statement = self.prepare(text, &[])?;
            if !statement.parameters.is_empty() {
                let message = "the statement has parameters, but no values for them";
                return Err(PgError::new(sqlstate::UNDEFINED_PARAMETER, message));
            }
            if !statement.fields.is_empty() {
                self.wire.describe(&statement.fields, &Formats::default())?;
            }
            self.portals.insert(String::new(), Portal::new(statement, Vec::new(), Formats::default()));
            self.execute("", None)?;
        }
        Ok(())
    }

    fn parse(&mut self, parse: extended::Parse) -> Result {
        let name = parse.name.unwrap_or_default();
        self.statements.remove("");
        if self.statements.contains_key(&name) {
            let message = format!("the prepared statement \"{name}\" exists already");
            return Err(PgError::new(sqlstate::DUPLICATE_PREPARED_STATEMENT, message));
        }
        let mut texts = script::split(&parse.query)?;
        if texts.len() > 1 {
            return Err(PgError::new(sqlstate::SYNTAX_ERROR, "a prepared statement must be one statement"));
        }
        let declared = Vec::from_iter(parse.type_oids.iter().map(|&oid| if oid == 0 { UNKNOWN } else { Type(oid) }));
        let statement = self.prepare(texts.pop().unwrap_or_default(), &declared)?;
        self.statements.insert(name, statement);
        self.wire.send(Reply::ParseComplete(ParseComplete::new()))
    }

    fn bind(&mut self, bind: extended::Bind) -> Result {
        let statement = self.statement(&bind.statement_name.unwrap_or_default())?.clone();
        let given = bind.parameters.len();
        let wanted = statement.parameters.len();
        if given != wanted {
            let message = format!("the statement takes {wanted} parameters, not {given}");
            return Err(PgError::new(sqlstate::PROTOCOL_VIOLATION, message));
        }
        let parameter_formats = Formats::new(bind.parameter_format_codes, wanted)?;
        let result_formats = Formats::new(bind.result_column_format_codes, statement.fields.len())?;
        let mut values = Vec::new();
        for (index, bytes) in bind.parameters.iter().enumerate() {
            values.push(match bytes {
                Some(bytes) => {
                    decode::parameter(bytes, statement.parameters[index], parameter_formats.is_binary(index))?
                }
                None => Parameter::One(Value::Null),
            });
        }
        self.open_portal(bind.portal_name.unwrap_or_default(), Portal::new(statement, values, result_formats))?;
        self.wire.send(Reply::BindComplete(BindComplete::new()))
    }

    fn describe(&mut self, describe: extended::Describe) -> Result {
        let name = describe.name.unwrap_or_default();
        if describe.target_type == extended::TARGET_TYPE_BYTE_STATEMENT {
            let statement = self.statement(&name)?.clone();
            let oids = statement.parameters.iter().map(|ty| ty.0).collect();
            self.wire.send(Reply::ParameterDescription(ParameterDescription::new(oids)))?;
            return self.wire.describe(&statement.fields, &Formats::default());
        }
        let portal = self.portal(&name)?;
        let statement = portal.statement.clone();
        let formats = portal.formats.clone();
        self.wire.describe(&statement.fields, &formats)
    }

    fn close(&mut self, close: extended::Close) -> Result {
        let name = close.name.unwrap_or_default();
        if close.target_type == extended::TARGET_TYPE_BYTE_STATEMENT {
            self.statements.remove(&name);
        } else {
            self.portals.remove(&name);
        }
        self.wire.send(Reply::CloseComplete(CloseComplete::new()))
    }
}
