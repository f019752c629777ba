//! A client's messages, in the simple and the extended protocol.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use orq_engine::Value;
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{self as extended, BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::ReadyForQuery;
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};

use crate::catalog::{Catalog, Identity};
use crate::decode::Parameter;
use crate::execute::Portal;
use crate::fault::{Fault, PROTOCOL_VIOLATION, Result, SYNTAX};
use crate::pool::Pool;
use crate::server::Ticket;
use crate::settings::Settings;
use crate::statement::Statement;
use crate::transaction::Transaction;
use crate::types::{Type, UNKNOWN};
use crate::wire::{Formats, Received, Wire};
use crate::{decode, script};

pub struct Connection<'a> {
    pub wire: &'a mut Wire,
    pub pool: &'a Pool,
    pub ticket: &'a Ticket,
    pub transaction: Transaction,
    /// The unnamed statement and portal have an empty name. A cursor is a portal.
    pub statements: BTreeMap<String, Rc<Statement>>,
    pub portals: BTreeMap<String, Portal>,
    /// Made when it is first asked.
    pub catalog: Option<Catalog>,
    identity: Identity,
    reported: Vec<(&'static str, String)>,
}

/// Answers a client that has logged in, until it leaves.
pub fn serve(wire: &mut Wire, pool: &Pool, ticket: &Ticket, parameters: &BTreeMap<String, String>) -> Result {
    let transaction = Transaction::new(Settings::at_startup(parameters)?);
    let user = parameters.get("user").cloned().unwrap_or_default();
    let identity = Identity { database: parameters.get("database").unwrap_or(&user).clone(), user, id: ticket.id };
    wire.trust()?;
    wire.send(Reply::Authentication(Authentication::Ok))?;
    wire.send(Reply::BackendKeyData(BackendKeyData::new(
        ticket.id,
        SecretKey::I32(i32::from_be_bytes(ticket.secret)),
    )))?;
    let (statements, portals, catalog, reported) = Default::default();
    Connection { wire, pool, ticket, transaction, statements, portals, catalog, identity, reported }.serve()
}

impl Connection<'_> {
    fn serve(&mut self) -> Result {
        self.ready()?;
        // After an error in the extended protocol, all is skipped up to the next Sync.
        let mut is_skipping = false;
        loop {
            let Received { request, has_bad_text } = self.wire.receive()?;
            self.ticket.is_cancelled.store(false, Ordering::Relaxed);
            let is_last = matches!(request, Request::Sync(_)) || matches!(request, Request::Query(_)) && !is_skipping;
            let outcome = match request {
                Request::Terminate(_) => return Ok(()),
                Request::Sync(_) => Ok(()),
                _ if is_skipping => continue,
                _ if has_bad_text => {
                    Err(Fault::new("22021", "the SQL is not UTF-8, which is the only client_encoding"))
                }
                Request::Query(query) => self.simple_query(&query.query),
                Request::Parse(parse) => self.parse(parse),
                Request::Bind(bind) => self.bind(bind),
                Request::Describe(describe) => self.describe(describe),
                Request::Execute(execute) => {
                    let most = usize::try_from(execute.max_rows).ok().filter(|rows| *rows > 0);
                    self.execute(&execute.name.unwrap_or_default(), most)
                }
                Request::Close(close) => self.close(close),
                Request::Flush(_) => self.wire.flush(),
                _ => Err(Fault::fatal(PROTOCOL_VIOLATION, "unexpected message")),
            };
            is_skipping = outcome.is_err() && !is_last;
            match outcome {
                Err(fault) if fault.is_fatal => return Err(fault),
                Err(fault) => {
                    self.transaction.fail();
                    self.wire.error(&fault)?;
                }
                Ok(()) => {}
            }
            if is_last {
                self.ready()?;
            }
        }
    }

    fn ready(&mut self) -> Result {
        if !self.transaction.is_open() {
            self.portals.retain(|_, portal| portal.is_held);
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
        let mut pieces = script::split(sql)?;
        if pieces.is_empty() {
            pieces.push(script::Piece::default());
        }
        for piece in pieces {
            let statement = self.prepare(piece, &[])?;
            if !statement.parameters.is_empty() {
                return Err(Fault::new("42P02", "the statement has parameters, but no values for them"));
            } else if !statement.fields.is_empty() {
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
            return Err(Fault::new("42P05", format!("the prepared statement \"{name}\" exists already")));
        }
        let mut pieces = script::split(&parse.query)?;
        if pieces.len() > 1 {
            return Err(Fault::new(SYNTAX, "a prepared statement must be one statement"));
        }
        let declared = Vec::from_iter(parse.type_oids.iter().map(|&id| if id == 0 { UNKNOWN } else { Type(id) }));
        let statement = self.prepare(pieces.pop().unwrap_or_default(), &declared)?;
        self.statements.insert(name, statement);
        self.wire.send(Reply::ParseComplete(ParseComplete::new()))
    }

    fn bind(&mut self, bind: extended::Bind) -> Result {
        let statement = self.statement(&bind.statement_name.unwrap_or_default())?.clone();
        let given = bind.parameters.len();
        let wanted = statement.parameters.len();
        if given != wanted {
            return Err(Fault::new(
                PROTOCOL_VIOLATION,
                format!("the statement takes {wanted} parameters, not {given}"),
            ));
        }
        let formats = Formats::new(bind.parameter_format_codes, wanted)
            .zip(Formats::new(bind.result_column_format_codes, statement.fields.len()));
        let (formats, results) = formats.ok_or_else(|| Fault::new(PROTOCOL_VIOLATION, "bad format codes"))?;
        let values = bind.parameters.iter().zip(&statement.parameters).enumerate().map(|(place, (bytes, ty))| {
            bytes.as_ref().map_or(Ok(Parameter::One(Value::Null)), |bytes| {
                decode::parameter(bytes, *ty, formats.is_binary(place))
            })
        });
        let values = values.collect::<Result<_>>()?;
        self.open_portal(bind.portal_name.unwrap_or_default(), Portal::new(statement, values, results))?;
        self.wire.send(Reply::BindComplete(BindComplete::new()))
    }

    fn describe(&mut self, describe: extended::Describe) -> Result {
        let name = describe.name.unwrap_or_default();
        let (statement, formats) = if describe.target_type == extended::TARGET_TYPE_BYTE_STATEMENT {
            let statement = self.statement(&name)?.clone();
            let ids = statement.parameters.iter().map(|ty| ty.0).collect();
            self.wire.send(Reply::ParameterDescription(ParameterDescription::new(ids)))?;
            (statement, Formats::default())
        } else {
            self.portal(&name).map(|portal| (portal.statement.clone(), portal.formats.clone()))?
        };
        self.wire.describe(&statement.fields, &formats)
    }

    fn close(&mut self, close: extended::Close) -> Result {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            extended::TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
            _ => drop(self.portals.remove(&name)),
        }
        self.wire.send(Reply::CloseComplete(CloseComplete::new()))
    }

    pub fn statement(&self, name: &str) -> Result<&Rc<Statement>> {
        self.statements.get(name).ok_or_else(|| Fault::missing("26000", "prepared statement", name))
    }

    pub fn portal(&mut self, name: &str) -> Result<&mut Portal> {
        self.portals.get_mut(name).ok_or_else(|| Fault::missing("34000", "cursor", name))
    }

    pub fn open_portal(&mut self, name: String, portal: Portal) -> Result {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Fault::new("42P03", format!("the cursor \"{name}\" exists already")));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub fn catalog(&mut self) -> Result<&mut Catalog> {
        let catalog = self.catalog.take().map_or_else(|| Catalog::new(self.pool, &self.identity), Ok)?;
        Ok(self.catalog.insert(catalog))
    }
}
