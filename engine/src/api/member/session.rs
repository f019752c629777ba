//! One member's side of each call.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use orq_catalog::{SqlType, Value};
use orq_error::{Error, ErrorCode, ErrorKind, Result, excerpt, lock};
use orq_ingest::ReadOptions;
use orq_planner::{Explanation, Functions};

use super::keys::{Key, Roster, Seats};
use super::link::{Link, Wires};
use super::settings::Settings;
use crate::api::cancel::Canceller;
use crate::api::describe::{self, Description, Table};
use crate::api::options::Options;
use crate::api::rows::Rows;
use crate::api::session::{Sealed, Session, explanations, filled};
use crate::event::Event;
use crate::exec::{Answer, default_memory_limit};
use crate::federation::clock::check_time;
use crate::federation::config::find_table;
use crate::federation::spending::SpendingFile;
use crate::federation::units;
use crate::node::{Membership, Node, NodePeers, OwnAccount, OwnParts, TablePart};
use crate::outside_runtime::outside_runtime;
use crate::owner::Holding;
use crate::query::{BindContext, Goal, Unread, hand_out, parse_script};

/// A party, a guest or the dealer. It is a [`Session`] whose `run` and `explain` calls all members make together.
///
/// Every member must make the same calls in the same order, and each call waits for the others. `run` gives the analyst
/// the answers, and the others an empty list. When one member fails or cancels, the call fails at all, and they can go
/// on with the next. A cancel in a call's last moment may fail it at some only, and its `SET`s then hold for none.
/// Shares and sorts are kept from one call to the next.
///
/// The analyst reads its results only when the call has ended at its peers. So a fault in one, such as a join past its
/// bound, or an error of its own in `stream`, fails only the analyst's call. As in a federation, the peers see
/// when it next calls. [`run_and_leave`](Member::run_and_leave) keeps them from timing its last results.
pub struct Member {
    node: Node,
    functions: Functions,
    settings: Settings,
    read: ReadOptions,
    /// This is what the member tells the others of its rows.
    parts: Vec<TablePart>,
    own: OwnParts,
    /// This counts the changes to its parts.
    changes: u64,
    calls: u64,
    canceller: Canceller,
    /// The links close when they are dropped, after the node.
    _wires: Wires,
}

impl Member {
    /// Joins as the member of the roster whose key this is, and waits up to a minute for its peers.
    ///
    /// A party needs a link to every other member. A guest or the dealer needs one to each party, and no other.
    /// All must have the same release, schema, roster and options, except `read`, `policy`, `ledger`, `memory_limit` and `temp_dir`. A
    /// member's policy binds the tables that it has rows in; without one, it allows whatever it runs. `federated` is
    /// not offered.
    pub fn join(schema: &str, options: Options, roster: &Roster, key: &Key, links: Vec<Link>) -> Result<Member> {
        let (parsed, functions) = options.checked(schema)?;
        let scheme = options.protocol;
        let Seats { names, certificates, analyst, owners } = roster.seats(scheme)?;
        let me = certificates.iter().position(|certificate| certificate == key.0.certificate());
        let me = me.ok_or_else(|| Error::invalid("the roster does not have this key's certificate"))?;
        let membership = Arc::new(Membership {
            scheme,
            schema: parsed,
            policies: vec![None; names.len()],
            names,
            analyst,
            owners,
            is_trial: false,
            is_federated: false,
        });
        if let Some(text) = &options.policy
            && membership.checked_policy(text)?.budget().is_some()
            && options.ledger.is_none()
        {
            let message = "a policy with [[noise]] needs the option `ledger`, or each join would refill its budget";
            return Err(Error::invalid(message));
        }
        if options.federated {
            return Err(Error::invalid("members share whole columns: `federated` is for an Engine"));
        }
        let links = number_links(&membership, me, links)?;
        let wires = outside_runtime(|| Wires::connect(me, key, &membership.names, &certificates, links))?;

        let mut member = Member {
            node: Node::new(membership.clone(), me, wires.mesh.clone(), options.limits(default_memory_limit())),
            functions,
            settings: Settings::new(options.for_planner()),
            read: options.read,
            parts: Vec::new(),
            own: OwnParts::new(),
            changes: 0,
            calls: 0,
            canceller: Canceller::new(),
            _wires: wires,
        };
        let owner = membership.names[me].clone();
        lock(&member.node.budgets).own = options.ledger.map(|path| OwnAccount { owner, file: SpendingFile(path) });
        let keys = Vec::from_iter(certificates.iter().map(orq_net::Certificate::der));
        let roster = (scheme.to_string(), &membership.names, keys, analyst, &membership.owners);
        let outcome = member.node.job(0, |node, peers| {
            peers.agree_on("the release of orq-engine", &env!("CARGO_PKG_VERSION"))?;
            peers.agree_on("the protocol or roster", &roster)?;
            peers.agree_on("the schema", &(Vec::from_iter(schema.trim().lines()), options.text_bytes))?;
            node.exchange_policies(peers, options.policy, &key.0, &certificates)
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
        let owner = self.name().to_owned();
        let data = rows.read(&membership.schema, table, &owner, &self.read, &self.node.listener)?;
        let rows = orq_cost::padded_rows(data.rows);
        self.node.prepare_orders(table, &data, rows)?;
        self.changes += 1;
        let rows = rows as u64;
        self.parts.retain(|part| part.table != table);
        self.parts.push(TablePart { table, owner: owner.clone(), rows, padded: true, version: self.changes });
        self.own.insert((table, owner), Arc::new(Holding::Rows(data)));
        Ok(())
    }

    /// Gives this member's name in the roster.
    pub fn name(&self) -> &str {
        &self.node.membership.names[self.node.me]
    }

    /// Has `listener` called with notes and, at a party, progress, from any thread.
    pub fn on_event(&mut self, listener: impl FnMut(Event) + Send + 'static) {
        self.node.listener.set(Box::new(listener));
    }

    /// Gives the lines of this member's audit log that no [writer](Member::write_audit_log_to) has taken.
    ///
    /// Every member logs each signed policy, and each query that runs or that a policy refuses, in the form of a
    /// party's `audit.log`. The lines are kept in memory, and count against the memory limit.
    pub fn audit_log(&self) -> String {
        String::from_utf8_lossy(lock(&self.node.audit).unwritten()).into_owned()
    }

    /// Writes the audit log so far to `writer`, and from now on each line as it is made.
    ///
    /// A query's entry is written and flushed at every member before any acts on it. So no query runs while the writer
    /// fails. What it has not taken is kept, and is written first once it, or another, works again.
    pub fn write_audit_log_to(&mut self, writer: impl Write + Send + 'static) -> Result<()> {
        lock(&self.node.audit).write_to(Box::new(writer))
    }

    /// Makes a last call of [`run_with`](Session::run_with), and closes the links before it reads any result.
    ///
    /// So the peers cannot tell, from when the analyst leaves, how long its results took to read. They may call
    /// `run_with` or this.
    pub fn run_and_leave(mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Answer>> {
        let results = self.call(filled(sql, parameters), Goal::Answers)?;
        drop(self);
        let mut answers = Vec::new();
        read_results(results, &mut |answer| {
            answers.push(answer);
            Ok(())
        })?;
        Ok(answers)
    }

    /// Takes this member's part in a script, and gives the results that are for it. Plans are for every member.
    fn call(&mut self, sql: Result<Cow<'_, str>>, goal: Goal) -> Result<Vec<Unread>> {
        self.calls += 1;
        self.canceller.reset();
        let budget = self.canceller.budget(self.node.limits.memory);
        let armed = self.canceller.arm(std::slice::from_ref(&self.node.mesh), self.calls);
        let mut results: Vec<Unread> = Vec::new();
        let outcome = self.node.job(self.calls, |node, peers| {
            let sql = sql?;
            peers.agree_on("the SQL", &(&sql, goal))?;
            node.announce(peers, self.parts.clone())?;
            agree_on_settings(peers, &mut self.settings)?;
            let membership = node.membership.clone();
            let context = BindContext {
                scheme: membership.scheme,
                schema: &membership.schema,
                functions: &self.functions,
                budget: &budget,
                analyst: &membership.names[membership.analyst],
                time: lock(&node.audit).agreed_time(),
            };
            let script = parse_script(&sql, goal, context, self.settings.options())?;
            for task in &script.tasks {
                check_time(task, units::now())?;
            }
            if let Err(error) = node.check_script(&script.tasks) {
                if error.code() == ErrorCode::Policy {
                    wait_for_refusals(peers);
                }
                return Err(error);
            }
            for (place, task) in script.tasks.into_iter().enumerate() {
                if place > 0 {
                    end_query(node, peers)?;
                }
                let result = node.answer(peers, &task, self.own.clone(), results.iter().map(Unread::memory).sum())?;
                if goal == Goal::Plans || node.me == membership.analyst {
                    results.push(result);
                }
            }
            end_query(node, peers)?;
            Ok(script.options_after)
        });
        drop(armed);
        let options = outcome.map_err(naming_origin)?;
        if goal == Goal::Answers {
            self.settings.advance(self.calls, options);
        }
        Ok(results)
    }
}

/// Gives each link with the number of its peer, if there is just one to each.
fn number_links(membership: &Membership, me: usize, mut links: Vec<Link>) -> Result<Vec<(usize, Link)>> {
    let names = &membership.names;
    let peers = membership.peers_of(me);
    let mut numbered = Vec::new();
    for &peer in &peers {
        if let Some(place) = links.iter().position(|link| link.peer == names[peer]) {
            numbered.push((peer, links.remove(place)));
        }
    }
    if numbered.len() < peers.len() || !links.is_empty() {
        let wanted = Vec::from_iter(peers.iter().map(|&peer| excerpt(&names[peer]))).join(", ");
        return Err(Error::invalid(format!("{} needs one link to each of {wanted}", excerpt(&names[me]))));
    }
    Ok(numbered)
}

/// Every member comes to the same refusal. The first to fail would end the job, so each waits until all have logged it.
fn wait_for_refusals(peers: &NodePeers) {
    // Guests hear of each other only through the parties, which takes a second round. A failure here hides no refusal.
    _ = peers.agree_on("a refusal", &()).and_then(|()| peers.agree_on("a refusal", &()));
}

/// Waits until the peers have done their part. Only then does a member who is no party know that the query went well.
fn end_query(node: &Node, peers: &NodePeers) -> Result {
    peers.agree_on("the end of a query", &())?;
    lock(&node.audit).end(None)
}

/// The call has ended at the peers, so nothing here changes what they see.
fn read_results(results: Vec<Unread>, take: &mut dyn FnMut(Answer) -> Result) -> Result {
    hand_out(results.into_iter().map(Ok), take).outcome
}

fn agree_on_settings(peers: &NodePeers, settings: &mut Settings) -> Result {
    settings.level_with(peers.gather(&settings.call())?.into_iter());
    let orq_planner::Options {
        network,
        sort,
        max_join_rows,
        epsilon,
        max_rows_per_person,
        require_all_owners,
        disabled,
    } = settings.options();
    let disabled = Vec::from_iter(disabled.iter().map(|rule| rule.name()));
    peers.agree_on(
        "the options",
        &(
            network.to_string(),
            sort.to_string(),
            max_join_rows,
            epsilon,
            max_rows_per_person,
            require_all_owners,
            disabled,
        ),
    )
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
        read_results(self.call(filled(sql, parameters), Goal::Answers)?, take)
    }

    fn explain_with(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Explanation>> {
        explanations(|take| read_results(self.call(filled(sql, parameters), Goal::Plans)?, take))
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
