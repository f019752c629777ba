//! One member inside your own program, over that program's own links.
//!
//! Each organisation's program makes a [`Key`] and sends the others its [`Certificate`]. All list the same [`Roster`],
//! open a [`Link`] to their peers in any way that they like, and [join](Member::join). Then each owner
//! [adds](Member::add) its rows, and all run the same SQL. Follow a call:
//!
//! 1. Each member tells the others a hash of the SQL, its padded row count in each table, and its policy.
//! 2. Each holds the SQL against all policies and plans it. They compare a hash of the plan.
//! 3. Only then do the owners share the columns that the parties lack.
//! 4. The parties run the plan, and send their shares of the result to the analyst.
//! 5. When the whole script has run, and nobody waits for it any more, the analyst reads the results.

mod keys;
mod link;
mod settings;

use std::borrow::Cow;
use std::sync::Arc;

use crate::owner::Holding;
use crate::query::{Answers, Source, Unread, parse_script};
use orq_error::excerpt;
use orq_planner::Functions;
use orq_policy::{Audience, Policy};

use self::keys::Seat;
pub use self::keys::{Certificate, Key, Roster};
pub use self::link::Link;
use self::link::Wires;
use self::settings::Settings;
use super::cancel::Canceller;
use super::describe;
use super::describe::{Description, Table};
use super::options::Options;
use super::owners::find_table;
use super::rows::Rows;
use super::session::Session;
use super::session::{Sealed, explanations, filled};
use crate::event::Event;
use crate::exec::Answer;
use crate::node::parse_policy;
use crate::node::{Membership, Node, NodePeers, Offer, OwnParts, Part};
use crate::outside_runtime::outside_runtime;
use orq_catalog::{SqlType, Value};
use orq_error::{Error, ErrorKind, Result};
use orq_ingest::ReadOptions;
use orq_planner::Explanation;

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
    node: Node,
    functions: Functions,
    settings: Settings,
    read: ReadOptions,
    /// What this member tells the others of its parts and its policy.
    offer: Offer,
    own: OwnParts,
    /// Counts the changes to its parts.
    changes: u64,
    calls: u64,
    canceller: Canceller,
    /// The links close when they are dropped, after the node.
    _wires: Wires,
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
        let (parsed, functions) = options.checked(schema)?;
        let scheme = options.protocol;
        let (seats, analyst, owners) = roster.seats(scheme)?;
        let me = seats.iter().position(|(_, certificate)| *certificate == key.certificate());
        let me = me.ok_or_else(|| invalid("the roster does not have this key's certificate"))?;
        if let Some(text) = &options.policy {
            check_names(&*parse_policy(text, &parsed)?, &seats)?;
        }
        if options.federated {
            return Err(invalid("members share whole columns: `federated` is for an Engine"));
        }
        let names = seats.iter().map(|(name, _)| name.clone()).collect();
        let membership = Arc::new(Membership {
            scheme,
            schema: parsed,
            names,
            analyst,
            owners,
            is_trial: false,
            is_federated: false,
        });
        let peers = membership.peers_of(me);
        let peer_of = |link: &Link| peers.iter().copied().find(|&peer| seats[peer].0 == link.peer);
        let mut given = Vec::from_iter(links.iter().map(peer_of));
        given.sort();
        if !given.into_iter().eq(peers.iter().copied().map(Some)) {
            let names = Vec::from_iter(peers.iter().map(|&peer| excerpt(&seats[peer].0))).join(", ");
            return Err(invalid(format!("{} needs one link to each of {names}", excerpt(&seats[me].0))));
        }
        let links = links.into_iter().filter_map(|link| Some((peer_of(&link)?, link))).collect();
        let wires = outside_runtime(|| Wires::connect(me, key, &seats, links))?;

        let memory_limit = options.memory_limit.unwrap_or_else(crate::exec::default_memory_limit);
        let mut member = Member {
            node: Node::new(membership.clone(), me, wires.mesh.clone(), memory_limit),
            functions,
            settings: Settings::new(options.for_planner()),
            read: options.read,
            offer: Offer { parts: Vec::new(), policy: options.policy },
            own: OwnParts::new(),
            changes: 0,
            calls: 0,
            canceller: Canceller::new(),
            _wires: wires,
        };
        let roster = Vec::from_iter(seats.iter().map(|(name, certificate)| (name, certificate.0.der())));
        let outcome = member.node.job(0, |_, peers| {
            peers.agree_on("the release of orq-engine", &env!("CARGO_PKG_VERSION"))?;
            peers.agree_on("the protocol or roster", &(scheme.to_string(), roster, analyst, &membership.owners))?;
            peers.agree_on("the schema", &(Vec::from_iter(schema.trim().lines()), options.text_bytes))
        });
        outcome.map_err(naming_origin)?;
        Ok(member)
    }

    /// Sets this member's part of a table, in place of any earlier one. The rows are checked now, and are shared when a
    /// query needs them. They are padded with dummies, and all members learn the padded count. Only an
    /// [owner](Roster::owner) may add rows.
    pub fn add(&mut self, table: &str, rows: Rows<'_>) -> Result<()> {
        let membership = &self.node.membership;
        membership.check_owner(self.node.me)?;
        let table = find_table(&membership.schema, table)?;
        let data = rows.read(&membership.schema, table, &self.read, &self.node.listener)?;
        let owner = self.name().to_owned();
        self.changes += 1;
        let rows = orq_cost::padded_rows(data.rows) as u64;
        self.offer.parts.retain(|part| part.table != table);
        self.offer.parts.push(Part { table, owner: owner.clone(), rows, padded: true, version: self.changes });
        self.own.insert((table, owner), Arc::new(Holding::Rows(data)));
        Ok(())
    }

    /// This member's name in the roster.
    pub fn name(&self) -> &str {
        &self.node.membership.names[self.node.me]
    }

    /// Has `listener` called with notes and, at a party, progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.node.listener.set(Box::new(listener));
    }

    /// Where it `only_explains`, every member is handed the explanations.
    fn call(
        &mut self,
        sql: Result<Cow<'_, str>>,
        only_explains: bool,
        take: &mut dyn FnMut(Answer) -> Result,
    ) -> Result {
        self.calls += 1;
        self.canceller.reset();
        let budget = self.canceller.budget(self.node.memory_limit);
        let armed = self.canceller.arm(std::slice::from_ref(&self.node.mesh), self.calls);
        let outcome = self.node.job(self.calls, |node, peers| {
            let sql = sql?;
            peers.agree_on("the SQL", &(&sql, only_explains))?;
            node.announce(peers, self.offer.clone())?;
            agree_on_settings(peers, &mut self.settings)?;
            let membership = node.membership.clone();
            let source = Source {
                scheme: membership.scheme,
                schema: &membership.schema,
                functions: &self.functions,
                budget: &budget,
            };
            let (mut tasks, options) = parse_script(&sql, source, self.settings.options())?;
            let governance = node.ledger.governance(&membership)?;
            for task in &mut tasks {
                task.prepare(governance.clone())?;
                if only_explains {
                    task.mode = task.mode.explained();
                }
            }
            let mut unread: Vec<Unread> = Vec::new();
            for task in tasks {
                let answer = node.answer(peers, &task, &self.own, unread.iter().map(Unread::memory).sum())?;
                if only_explains || node.me == membership.analyst {
                    unread.push(answer);
                }
            }
            // Nobody returns before its peers have done their part.
            peers.agree_on("the end of the script", &())?;
            Ok((options, unread))
        });
        drop(armed);
        let (options, unread) = outcome.map_err(naming_origin)?;
        if !only_explains {
            self.settings.advance(self.calls, options);
        }
        // From here on nothing may change what the peers see.
        let mut answers = Answers::new(take);
        let outcome = unread.into_iter().try_for_each(|unread| answers.add(unread));
        answers.finish(outcome)
    }
}

fn agree_on_settings(peers: &NodePeers, settings: &mut Settings) -> Result {
    settings.level_with(peers.gather(&settings.call())?.into_iter());
    let orq_planner::Options { network, sort, max_join_rows, disabled } = settings.options();
    let disabled = Vec::from_iter(disabled.iter().map(|rule| rule.name()));
    peers.agree_on("the options", &(network.to_string(), sort.to_string(), max_join_rows, disabled))
}

/// Members have limits and options of their own, so a refusal names who made it.
fn naming_origin(error: Error) -> Error {
    match error.origin() {
        Some(origin) if !matches!(error.kind(), ErrorKind::Failed | ErrorKind::Cheating) => {
            let message = format!("{origin}: {}", error.message());
            error.with_message(message)
        }
        _ => error,
    }
}

impl Sealed for Member {}

impl Session for Member {
    fn stream(&mut self, sql: &str, parameters: &[Value], take: &mut dyn FnMut(Answer) -> Result<()>) -> Result<()> {
        self.call(filled(sql, parameters), false, take)
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        explanations(|take| self.call(filled(sql, parameters), true, take))
    }

    fn describe(&self, sql: &str, types: &[Option<SqlType>]) -> Result<Vec<Description>> {
        describe::statements(&self.node.membership.schema, &self.functions, sql, types)
    }

    fn tables(&self) -> Vec<Table> {
        describe::tables(&self.node.membership.schema)
    }

    fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    fn set_listener(&mut self, listener: Box<dyn FnMut(Event) + Send>) {
        self.node.listener.set(listener);
    }
}
