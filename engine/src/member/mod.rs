//! One member inside your own program, over that program's own links.
//!
//! Each organisation's program makes a [`Key`] and sends the others its [`Certificate`]. All list the same [`Roster`],
//! open a [`Link`] to their peers in any way that they like, and [join](Member::join). Then each owner
//! [adds](Member::add) its rows, and all run the same SQL. Follow a call:
//!
//! 1. Each member tells the others a hash of the SQL, how many rows it has in each table, and its policy.
//! 2. Each holds the SQL against all policies and plans it. They compare a hash of the plan.
//! 3. Only then do the owners share the columns that the parties lack.
//! 4. The parties run the plan, and send their shares of the result to the analyst.
//! 5. When the whole script has run, and nobody waits for it any more, the analyst reads the results.

mod call;
mod holdings;
mod keys;
mod link;
mod meeting;
mod result;
mod settings;

use std::sync::Arc;

use orq_catalog::{Schema, TableData, excerpt};
use orq_planner::Functions;
use orq_policy::{Audience, Policy};

use self::holdings::Holdings;
use self::keys::Seat;
pub use self::keys::{Certificate, Key, Roster};
pub use self::link::Link;
use self::link::Wires;
use self::meeting::{Circle, Meeting, digest};
use self::settings::Settings;
use crate::apart::apart;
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
/// on with the next. A cancel in a call's last moment may fail it at some only, and its `SET`s then hold for none.
/// Shares and sorts are kept in memory from one call to the next.
///
/// The analyst reads its results only when the call has ended at its peers. So a fault in one, such as a join past its
/// bound, or an error of its own in `stream`, fails only the analyst's call. The peers do see when it next calls or
/// leaves, which can tell them how long it took over the results.
pub struct Member {
    circle: Circle,
    schema: Arc<Schema>,
    functions: Functions,
    settings: Settings,
    memory_limit: u64,
    read: ReadOptions,
    policy: Option<String>,
    /// For each table, this member's part and how often that has been set.
    own: Vec<Option<(Arc<TableData>, u64)>>,
    holdings: Holdings,
    calls: u64,
    /// The checks of keys that have failed. It outlasts the holdings.
    collisions: u32,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// A misspelt name must not lift a limit.
fn check_names(policy: &Policy, seats: &[Seat]) -> Result<()> {
    let limited = (policy.blocks.iter().map(|rule| &rule.to))
        .chain(policy.requirements.iter().map(|rule| &rule.to))
        .chain(policy.thresholds.iter().map(|rule| &rule.to));
    let mut names = limited.filter_map(|to| if let Audience::Only(names) = to { Some(names) } else { None }).flatten();
    names.find(|&name| seats.iter().all(|(seated, _)| seated != name)).map_or(Ok(()), |stranger| {
        let fault = format!("the roster has no member {}", excerpt(stranger));
        Err(invalid(format!("{fault}, so the policy's rule that limits it would hold for nobody")))
    })
}

impl Member {
    /// Joins as the member of the roster whose key this is, and waits up to a minute for its peers.
    ///
    /// A party needs a link to every other member. A guest or the dealer needs one to each party, and no other.
    /// All must have the same release, schema, roster and options, except `read`, `policy` and `memory_limit`. A
    /// member's policy binds the tables that it has rows in; without one, it allows whatever it runs. `federated` is
    /// not offered.
    pub fn join(schema: &str, options: Options, roster: &Roster, key: &Key, links: Vec<Link>) -> Result<Member> {
        let ((parsed, functions), scheme) = (options.checked(schema)?, options.protocol);
        let (seats, analyst, owners) = roster.seats(scheme)?;
        let me = seats.iter().position(|(_, certificate)| *certificate == key.certificate());
        let me = me.ok_or_else(|| invalid("the roster does not have this key's certificate"))?;
        options.policy.iter().try_for_each(|text| check_names(&*parse_policy(text, &parsed)?, &seats))?;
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
        let wires = apart(|| Wires::connect(me, key, &seats, links))?;

        let names = seats.iter().map(|(name, _)| name.clone()).collect();
        let (listener, canceller) = (Listener::default(), Canceller::new());
        let circle = Circle { scheme, names, me, analyst, owners, peers, wires, listener, canceller };
        let roster = Vec::from_iter(seats.iter().map(|(name, certificate)| (name, certificate.0.der())));
        Meeting::hold(&circle, 0, |meeting| {
            meeting.agree("release of orq-engine", digest(&env!("CARGO_PKG_VERSION")))?;
            meeting.agree("protocol or roster", digest(&(scheme.to_string(), roster, analyst, &circle.owners)))?;
            meeting.agree("schema", digest(&(Vec::from_iter(schema.trim().lines()), options.text_bytes)))
        })?;
        let (own, settings) = (vec![None; parsed.tables.len()], Settings::new(options.for_planner()));
        let memory_limit = options.memory_limit.unwrap_or_else(|| orq_party::Settings::default().memory_limit);
        let (schema, holdings, Options { read, policy, .. }) = (Arc::new(parsed), Holdings::default(), options);
        Ok(Member {
            circle,
            schema,
            functions,
            settings,
            memory_limit,
            read,
            policy,
            own,
            holdings,
            calls: 0,
            collisions: 0,
        })
    }

    /// Sets this member's part of a table, in place of any earlier one. The rows are checked now, and are shared when a
    /// query needs them. All members learn how many there are. Only an [owner](Roster::owner) may add rows.
    pub fn add(&mut self, table: &str, rows: Rows<'_>) -> Result<()> {
        self.circle.check_owner(self.circle.me)?;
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
