//! One member inside your own program, over that program's own links.
//!
//! Each organisation's program makes a [`Key`] and sends the others its [`Certificate`]. All list the same [`Roster`],
//! open a [`Link`] to their peers in any way that they like, and [join](Member::join). Then each [adds](Member::add) its
//! own rows, and all run the same SQL. Follow a call:
//!
//! 1. Each member tells the others a hash of the SQL, how many rows it has in each table, and its policy.
//! 2. Each holds the SQL against all policies and plans it. They compare a hash of the plan.
//! 3. Only then do the owners share the columns that the parties lack.
//! 4. The parties run the plan, and send their shares of the result to the analyst.

mod call;
mod holdings;
mod keys;
mod link;
mod meeting;

use std::sync::Arc;

use orq_catalog::{Schema, TableData, excerpt};
use orq_planner::Functions;

use self::holdings::Holdings;
pub use self::keys::{Certificate, Key, Roster};
pub use self::link::Link;
use self::link::Wires;
use self::meeting::{Circle, Meeting, digest};
use crate::options::Listener;
use crate::owners::{find_table, parse_policy};
use crate::session::{Sealed, filled};
use crate::{
    Answer, Canceller, Description, Error, ErrorKind, Event, Explanation, Options, ReadOptions, Result, Rows, Session,
    SqlType, Table, Value, describe,
};

/// A party, a guest or the dealer. It is a [`Session`] whose `run` and `explain` calls all members make together.
///
/// Every member must make the same calls in the same order, and each call waits for the others. `run` gives the analyst
/// the answers, and the others an empty list. When one member fails or cancels, the call fails at all, and they can go
/// on with the next. Shares and sorts are kept in memory from one call to the next.
///
/// A fault in a result, such as a join past its bound, is the analyst's secret. So is an error of its own in `stream`.
/// The script then runs to its end, and only the analyst's call fails.
pub struct Member {
    circle: Circle,
    schema: Arc<Schema>,
    functions: Functions,
    options: orq_planner::Options,
    read: ReadOptions,
    policy: Option<String>,
    /// For each table, this member's part and how often that has been set.
    own: Vec<Option<(Arc<TableData>, u64)>>,
    holdings: Holdings,
    calls: u64,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Member {
    /// Joins as the member of the roster whose key this is, and waits up to a minute for its peers.
    ///
    /// A party needs a link to every other member. A guest or the dealer needs one to each party, and no other.
    /// All must have the same release, schema, roster and options, except `read` and `policy`. A member's policy binds
    /// the tables that it has rows in; without one, it allows whatever it runs. `federated` is not offered.
    pub fn join(schema: &str, options: Options, roster: &Roster, key: &Key, links: Vec<Link>) -> Result<Member> {
        let ((parsed, functions), scheme) = (options.checked(schema)?, options.protocol);
        let (seats, analyst) = roster.seats(scheme)?;
        let me = seats.iter().position(|(_, certificate)| *certificate == key.certificate());
        let me = me.ok_or_else(|| invalid("the roster does not have this key's certificate"))?;
        options.policy.as_ref().map(|text| parse_policy(text, &parsed)).transpose()?;
        if options.federated {
            return Err(invalid("members share whole columns: `federated` is for an Engine"));
        }
        let peers = Vec::from_iter((0..seats.len()).filter(|&peer| peer != me && peer.min(me) < scheme.parties()));
        let peer_of = |link: &Link| peers.iter().copied().find(|&peer| seats[peer].0 == link.peer);
        let mut given = Vec::from_iter(links.iter().map(peer_of));
        given.sort();
        if !given.into_iter().eq(peers.iter().copied().map(Some)) {
            let names = Vec::from_iter(peers.iter().map(|&peer| excerpt(&seats[peer].0))).join(", ");
            return Err(invalid(format!("{} needs one link to each of {names}", excerpt(&seats[me].0))));
        }
        let links = links.into_iter().filter_map(|link| Some((peer_of(&link)?, link))).collect();
        let wires = Wires::connect(me, key, &seats, links)?;

        let names = seats.iter().map(|(name, _)| name.clone()).collect();
        let (listener, canceller) = (Listener::default(), Canceller::new());
        let circle = Circle { scheme, names, me, analyst, peers, wires, listener, canceller };
        let roster = Vec::from_iter(seats.iter().map(|(name, certificate)| (name, certificate.0.der())));
        Meeting::hold(&circle, 0, |meeting| {
            meeting.agree("release of orq-engine", digest(&env!("CARGO_PKG_VERSION")))?;
            meeting.agree("protocol or roster", digest(&(scheme.to_string(), roster, analyst)))?;
            meeting.agree("schema", digest(&(Vec::from_iter(schema.trim().lines()), options.text_bytes)))
        })?;
        let (own, planning) = (vec![None; parsed.tables.len()], options.for_planner());
        let (schema, holdings, Options { read, policy, .. }) = (Arc::new(parsed), Holdings::default(), options);
        Ok(Member { circle, schema, functions, options: planning, read, policy, own, holdings, calls: 0 })
    }

    /// Sets this member's part of a table, in place of any earlier one. The rows are checked now, and are shared when a
    /// query needs them. All members learn how many there are.
    pub fn add(&mut self, table: &str, rows: Rows<'_>) -> Result<()> {
        if self.circle.scheme.dealer() == Some(self.circle.me) {
            return Err(invalid("the dealer owns no rows"));
        }
        let table = find_table(&self.schema, table)?;
        let data = rows.read(&self.schema, table, &self.read, &self.circle.listener)?;
        self.own[table] = Some((data, self.own[table].as_ref().map_or(0, |(_, changes)| changes + 1)));
        Ok(())
    }

    /// This member's name in the roster.
    pub fn name(&self) -> &str {
        &self.circle.names[self.circle.me]
    }

    /// Has `listener` called with notes and, at a party, progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.circle.listener.set(Box::new(listener));
    }
}

impl Sealed for Member {}

impl Session for Member {
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()> {
        self.call(filled(sql, parameters), false, take)
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        let mut explanations = Vec::new();
        self.call(filled(sql, parameters), true, &mut |answer| {
            explanations.extend(answer.explanation);
            Ok(())
        })?;
        Ok(explanations)
    }

    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>> {
        describe::statements(&self.schema, &self.functions, sql, types)
    }

    fn tables(&self) -> Vec<Table> {
        describe::tables(&self.schema)
    }

    fn canceller(&self) -> Canceller {
        self.circle.canceller.clone()
    }

    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>) {
        self.circle.listener.set(listener);
    }
}
